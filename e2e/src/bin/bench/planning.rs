//! How long the operator computes for a request to balance by traffic. The planner is optimised in every profile.

use fastrand::Rng;
use kraftd_placement::{Candidate, Flow, Loaded, Taker, balance, spread_quiet};
use kraftd_wire::NodeId;
use rustix::time::{ClockId, clock_gettime};

use crate::table::{Figures, Measure};

const RACKS: [&str; 3] = ["a", "b", "c"];
const PARTITIONS_OF_A_TOPIC: usize = 50;

/// A cluster in three racks, in which a fifth of the brokers lead 60% of the partitions.
#[derive(Clone, Copy)]
struct Case {
    /// Whether the followers of those partitions are on the same fifth.
    is_confined: bool,
    has_room: bool,
    has_quiet_topics: bool,
}

pub fn measure(brokers: i32, partitions: u32, repeats: u64) -> Figures {
    let open = Case { is_confined: false, has_room: true, has_quiet_topics: false };
    let confined = Case { is_confined: true, ..open };
    let mut figures = Figures::default();
    for (measure, case) in [
        (Measure::PlanLeaders, open),
        (Measure::PlanCopies, confined),
        (Measure::PlanNoRoom, Case { has_room: false, ..confined }),
        (Measure::PlanQuiet, Case { has_quiet_topics: true, ..confined }),
    ] {
        (0..repeats).for_each(|seed| figures.add(measure, case.seconds(brokers, partitions as usize, seed)));
    }
    figures
}

impl Case {
    fn seconds(self, brokers: i32, partitions: usize, seed: u64) -> f64 {
        let rng = &mut Rng::with_seed(seed);
        let candidate = |id: i32| Candidate { id: NodeId(id), rack: Some(RACKS[id as usize % 3]), fenced: false };
        let candidates = Vec::from_iter((0..brokers).map(candidate));
        let room = if self.has_room { u64::MAX } else { 1 << 30 };
        let takers = Vec::from_iter(candidates.iter().map(|&broker| Taker { broker, room }));
        let topics = Vec::from_iter((0..partitions.div_ceil(PARTITIONS_OF_A_TOPIC)).map(|it| format!("topic-{it}")));
        let replicas = Vec::from_iter((0..partitions).map(|_| self.replicas(brokers, rng)));
        let loaded = Vec::from_iter(replicas.iter().enumerate().map(|(index, replicas)| {
            let topic = index / PARTITIONS_OF_A_TOPIC;
            let is_quiet = self.has_quiet_topics && topic.is_multiple_of(2);
            let written = if is_quiet { 0 } else { rng.u64(1000..2000) << rng.u32(..8) };
            let flow = Flow { written, read: written * rng.u64(..4) };
            Loaded { topic: &topics[topic], replicas, bytes: rng.u64(10 << 20..20 << 20) << rng.u32(..8), flow }
        }));

        let began = cpu_seconds();
        let plan = balance(&takers, &loaded);
        let quiet = spread_quiet(&candidates, &loaded);
        let seconds = cpu_seconds() - began;
        assert_eq!(plan.obstacle.is_none(), self.has_room, "the plan leaves {:?}", plan.traffic);
        eprintln!("  {} moves for traffic, and {} for count and size", plan.moves.len(), quiet.len());
        seconds
    }

    fn replicas(self, brokers: i32, rng: &mut Rng) -> Vec<NodeId> {
        let fifth = brokers / 5;
        let leader = if rng.u32(..100) < 60 { rng.i32(0..fifth) } else { rng.i32(fifth..brokers) };
        let reach = if self.is_confined && leader < fifth { fifth } else { brokers };
        let mut replicas = vec![NodeId(leader)];
        while replicas.len() < RACKS.len() {
            let follower = rng.i32(0..reach);
            if replicas.iter().all(|other| other.0 % 3 != follower % 3) {
                replicas.push(NodeId(follower));
            }
        }
        replicas
    }
}

fn cpu_seconds() -> f64 {
    let used = clock_gettime(ClockId::ThreadCPUTime);
    used.tv_sec as f64 + used.tv_nsec as f64 / 1e9
}
