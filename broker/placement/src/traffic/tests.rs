//! Seeded clusters, against the true optimum where it can be found and a lower bound where it cannot.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::*;

const MIB: u64 = 1 << 20;
const RACKS: [&str; 3] = ["a", "b", "c"];

#[derive(Clone, Debug)]
struct Part {
    topic: &'static str,
    replicas: Vec<NodeId>,
    bytes: u64,
    flow: Flow,
}

#[derive(Clone, Debug)]
struct Cluster {
    takers: Vec<Taker<'static>>,
    parts: Vec<Part>,
}

impl Cluster {
    fn of(brokers: i32) -> Self {
        let taker = |id| Taker { broker: Candidate { id: NodeId(id), rack: None, fenced: false }, room: u64::MAX };
        Self { takers: (0..brokers).map(taker).collect(), parts: Vec::new() }
    }

    fn add(&mut self, topic: &'static str, replicas: &[i32], bytes: u64, traffic: u64) {
        let flow = Flow { written: traffic / 3, read: traffic - traffic / 3 };
        self.parts.push(Part { topic, replicas: replicas.iter().copied().map(NodeId).collect(), bytes, flow });
    }

    /// Broker 0 of five has 60% of the traffic. All followers are among the first `reach` brokers.
    fn skewed(rng: &mut Rng, partitions: usize, factor: usize, reach: i32) -> Self {
        let mut cluster = Self::of(5);
        let hot = partitions * 3 / 5;
        for (count, percent) in [(hot, 60), (partitions - hot, 40)] {
            let shares = Vec::from_iter((0..count).map(|_| rng.u64(20..100)));
            for (index, share) in shares.iter().enumerate() {
                let leader = if percent == 60 { 0 } else { 1 + index as i32 % 4 };
                let mut replicas = Vec::from_iter((0..reach).filter(|id| *id != leader));
                rng.shuffle(&mut replicas);
                replicas.insert(0, leader);
                let bytes = rng.u64(100 * MIB..200 * MIB) << rng.u32(..6);
                cluster.add("t", &replicas[..factor], bytes, percent * MIB * share / shares.iter().sum::<u64>());
            }
        }
        cluster
    }

    fn loaded(&self) -> Vec<Loaded<'_>> {
        let parts = self.parts.iter();
        parts.map(|it| Loaded { topic: it.topic, replicas: &it.replicas, bytes: it.bytes, flow: it.flow }).collect()
    }

    fn balance(&self) -> Balance {
        balance(&self.takers, &self.loaded())
    }

    fn spread_quiet(&self) -> Vec<Move> {
        spread_quiet(&Vec::from_iter(self.takers.iter().map(|taker| taker.broker)), &self.loaded())
    }

    /// Gives the bytes that were copied.
    fn apply(&mut self, moves: &[Move]) -> u64 {
        let mut copied = 0;
        for (index, replicas) in moves {
            let part = &mut self.parts[*index];
            assert_eq!(BTreeSet::from_iter(replicas).len(), part.replicas.len(), "{replicas:?} for {part:?}");
            copied += part.bytes * replicas.iter().filter(|id| !part.replicas.contains(id)).count() as u64;
            part.replicas.clone_from(replicas);
        }
        copied
    }

    fn mean(&self) -> f64 {
        self.parts.iter().map(|it| it.flow.total() as f64).sum::<f64>() / self.takers.len() as f64
    }

    /// Each broker's traffic, as a multiple of the mean.
    fn shares(&self) -> Vec<f64> {
        let mut loads = vec![0.0; self.takers.len()];
        self.parts.iter().for_each(|it| loads[it.replicas[0].0 as usize] += it.flow.total() as f64);
        let mean = self.mean();
        loads.into_iter().map(|load| load / mean).collect()
    }

    fn is_even(&self) -> bool {
        self.shares().iter().all(|share| (share - 1.0).abs() <= 0.150_01)
    }

    /// The fewest bytes that any even placement copies, by trying all. A broker cannot lead without a replica.
    fn optimum(&self) -> Option<u64> {
        fn search(parts: &[(f64, &Part)], loads: &mut [f64], copied: u64, best: &mut Option<u64>) {
            let lacking: f64 = loads.iter().map(|load| (0.85 - load).max(0.0)).sum();
            if best.is_some_and(|best| copied >= best) || lacking > parts.iter().map(|it| it.0).sum() {
                return;
            }
            let Some(((share, part), rest)) = parts.split_first() else { return *best = Some(copied) };
            for broker in 0..loads.len() {
                let before = loads[broker];
                if before + share <= 1.15 {
                    let cost = if part.replicas.contains(&NodeId(broker as i32)) { 0 } else { part.bytes };
                    loads[broker] += share;
                    search(rest, loads, copied + cost, best);
                    loads[broker] = before;
                }
            }
        }
        let mut parts = Vec::from_iter(self.parts.iter().map(|it| (it.flow.total() as f64 / self.mean(), it)));
        parts.sort_by(|a, b| b.0.total_cmp(&a.0));
        let mut best = None;
        search(&parts, &mut vec![0.0; self.takers.len()], 0, &mut best);
        best
    }

    /// Of the partitions that lie wholly within a set of brokers, what the set may not keep must be copied. Nothing does
    /// that for less than those with the most traffic for their size, even if the last could be cut in two.
    fn lower_bound(&self) -> f64 {
        let brokers = self.takers.len() as f64;
        let mean = self.mean();
        let of_set = |set: u32| {
            let is_within = |it: &&Part| it.replicas.iter().all(|id| set >> id.0 & 1 == 1);
            let within = self.parts.iter().filter(is_within);
            let mut within = Vec::from_iter(within.map(|it| (it.flow.total() as f64 / mean, it.bytes as f64)));
            within.sort_by(|a, b| (a.1 / a.0).total_cmp(&(b.1 / b.0)));
            let size = f64::from(set.count_ones());
            let kept = (1.15 * size).min(brokers - 0.85 * (brokers - size));
            let mut excess = within.iter().map(|it| it.0).sum::<f64>() - kept;
            let mut copied = 0.0;
            for (share, bytes) in within {
                copied += bytes * (excess / share).clamp(0.0, 1.0);
                excess -= share;
            }
            copied
        };
        (1..(1 << self.takers.len()) - 1).map(of_set).fold(0.0, f64::max)
    }

    /// Another measurement of the same traffic.
    fn wobbled(&self, rng: &mut Rng, percent: u64) -> Self {
        let mut cluster = self.clone();
        for Part { flow, .. } in &mut cluster.parts {
            let factor = rng.u64(100 - percent..=100 + percent);
            *flow = Flow { written: flow.written * factor / 100, read: flow.read * factor / 100 };
        }
        cluster
    }
}

#[test]
fn a_small_cluster_copies_at_most_half_more_than_the_optimum_and_nothing_where_leadership_suffices() {
    let mut free = 0;
    let mut paid = 0;
    for seed in 0..300 {
        let rng = &mut Rng::with_seed(seed);
        let (factor, reach) = [(1, 5), (2, 2), (2, 5), (3, 3), (3, 5), (3, 5)][seed as usize % 6];
        let partitions = rng.usize(10..=16);
        let mut cluster = Cluster::skewed(rng, partitions, factor, reach);
        let Some(optimum) = cluster.optimum() else { continue };
        let plan = cluster.balance();
        let copied = cluster.apply(&plan.moves);
        assert!(cluster.is_even() && plan.obstacle.is_none(), "seed {seed}: {:?}", cluster.shares());
        assert!(2 * copied <= 3 * optimum, "seed {seed}: {copied} bytes where {optimum} would do");
        *(if optimum == 0 { &mut free } else { &mut paid }) += 1;
    }
    assert!(free >= 30 && paid >= 100, "{free} needed no copy, and {paid} did");
}

#[test]
fn a_large_cluster_copies_at_most_half_more_than_a_lower_bound() {
    for seed in 0..60 {
        let rng = &mut Rng::with_seed(seed);
        let (factor, reach) = [(1, 5), (2, 2), (3, 3), (3, 5)][seed as usize % 4];
        let mut cluster = Cluster::skewed(rng, [100, 400, 3000][seed as usize % 3], factor, reach);
        let bound = cluster.lower_bound();
        assert_eq!(bound == 0.0, (factor, reach) == (3, 5), "seed {seed}");
        let copied = cluster.apply(&cluster.balance().moves);
        assert!(cluster.is_even(), "seed {seed}: {:?}", cluster.shares());
        assert!(copied as f64 <= 1.5 * bound, "seed {seed}: {copied} bytes, and the bound is {bound}");
    }
}

#[test]
fn leadership_is_not_passed_around_for_each_copy() {
    let rng = &mut Rng::with_seed(0);
    let mut cluster = Cluster::of(30);
    for index in 0..10_000 {
        let mut replicas = Vec::from_iter(if index % 5 < 3 { 0..6 } else { 6..30 });
        rng.shuffle(&mut replicas);
        cluster.add("t", &replicas[..3], MIB << rng.u32(..8), rng.u64(1000..2000) << rng.u32(..8));
    }
    let moves = cluster.balance().moves;
    let copies = moves.iter().filter(|(index, new)| !cluster.parts[*index].replicas.contains(&new[0])).count();
    assert!(2 * moves.len() < 3 * copies, "{} moves, of which {copies} copy", moves.len());
}

#[test]
fn leadership_moves_first_and_a_partition_keeps_its_racks() {
    for seed in 0..20 {
        let rng = &mut Rng::with_seed(seed);
        let mut cluster = Cluster::skewed(rng, 60, 3, 3);
        cluster.takers.iter_mut().for_each(|it| it.broker.rack = Some(RACKS[it.broker.id.0 as usize % 3]));
        let racks = |replicas: &[NodeId]| BTreeSet::from_iter(replicas.iter().map(|id| id.0 % 3)).len();
        let moves = cluster.balance().moves;
        let copies = |(index, new): &Move| new.iter().any(|id| !cluster.parts[*index].replicas.contains(id));
        assert!(moves.is_sorted_by_key(copies) && moves.iter().any(copies), "seed {seed}");
        assert!(moves.iter().all(|(index, new)| racks(new) >= racks(&cluster.parts[*index].replicas)), "seed {seed}");
        cluster.apply(&moves);
        assert!(cluster.is_even(), "seed {seed}");
    }
}

#[test]
fn a_plan_that_was_carried_out_leads_to_no_other_and_noise_relieves_no_broker() {
    for seed in 0..60 {
        let rng = &mut Rng::with_seed(seed);
        let partitions = [6, 8, 12, 50][seed as usize % 4];
        let mut cluster = Cluster::skewed(rng, partitions, 1 + seed as usize % 3, 3);
        let plan = cluster.balance();
        assert_eq!(cluster.balance(), plan, "seed {seed}");
        assert_eq!(plan.relieved.first(), Some(&NodeId(0)), "seed {seed}");
        cluster.apply(&plan.moves);
        assert_eq!(cluster.balance().moves, [], "seed {seed}");
        assert_eq!(cluster.wobbled(rng, 2).balance().relieved, [], "seed {seed}");
    }
}

#[test]
fn an_oversized_partition_gets_a_broker_to_itself_and_is_named() {
    let mut cluster = Cluster::of(5);
    cluster.add("t", &[0, 1], MIB, 60 * MIB);
    (0..40).for_each(|index| cluster.add("t", &[index % 2, 2 + index % 3], MIB, MIB));
    let plan = cluster.balance();
    assert_eq!((cluster.apply(&plan.moves), plan.obstacle), (0, Some(Obstacle::Oversized(0))));
    let mut shares = cluster.shares();
    shares.sort_by(f64::total_cmp);
    assert!(shares[0] >= 0.35 && shares[3] <= 1.15 && shares[4] <= 3.11, "{shares:?}");
    let rng = &mut Rng::with_seed(0);
    assert!((0..20).all(|_| cluster.wobbled(rng, 5).balance().moves.is_empty()));
}

#[test]
fn partitions_that_cannot_be_shared_out_are_not_passed_around() {
    let mut cluster = Cluster::of(5);
    (0..6).for_each(|_| cluster.add("t", &[0], MIB, MIB));
    let plan = cluster.balance();
    assert_eq!((cluster.apply(&plan.moves), plan.obstacle), (4 * MIB, Some(Obstacle::TooCoarse)));
    let rng = &mut Rng::with_seed(0);
    assert!((0..20).all(|_| cluster.wobbled(rng, 3).balance().moves.is_empty()));
}

#[test]
fn no_broker_is_sent_more_than_it_has_room_for() {
    let mut cluster = Cluster::of(3);
    (0..30).for_each(|_| cluster.add("t", &[0], MIB, MIB));
    cluster.takers[2].room = 4 * MIB;
    let plan = cluster.balance();
    assert!((1..=4).contains(&plan.moves.iter().filter(|(_, replicas)| *replicas == [NodeId(2)]).count()));
    assert_eq!(plan.obstacle, Some(Obstacle::TooCoarse));
}

#[test]
fn a_new_leader_replaces_the_replica_on_the_fullest_broker() {
    let mut cluster = Cluster::of(3);
    (0..3).for_each(|_| cluster.add("t", &[0, 1], MIB, MIB));
    cluster.add("archive", &[1], 100 * MIB, 0);
    assert_eq!(cluster.balance().moves.last().unwrap().1, [NodeId(2), NodeId(0)]);
}

#[test]
fn quiet_topics_are_spread_by_count_and_busy_ones_by_traffic_and_neither_undoes_the_other() {
    let mut cluster = Cluster::skewed(&mut Rng::with_seed(1), 40, 2, 2);
    (0..20).for_each(|_| cluster.add("quiet", &[0, 1], MIB, 10));
    let by_traffic = cluster.balance().moves;
    let by_count = cluster.spread_quiet();
    assert!(by_traffic.iter().all(|(index, _)| *index < 40) && by_count.iter().all(|(index, _)| *index >= 40));
    cluster.apply(&[by_traffic, by_count].concat());
    let quiet_on = |id| cluster.parts[40..].iter().filter(|it| it.replicas.contains(&NodeId(id))).count();
    assert_eq!([0, 1, 2, 3, 4].map(quiet_on), [8; 5]);
    assert_eq!((cluster.balance().moves, cluster.spread_quiet()), (vec![], vec![]));
}

#[test]
fn a_trickle_is_no_traffic() {
    let mut cluster = Cluster::of(2);
    (0..4).for_each(|_| cluster.add("t", &[0], MIB, 100));
    assert_eq!((cluster.balance(), cluster.spread_quiet().len()), (Balance::default(), 2));
}

#[test]
fn absurd_input_gives_a_plan_and_no_panic() {
    for brokers in 0..4 {
        let mut cluster = Cluster::of(brokers);
        for replicas in [&[0][..], &[0], &[0], &[0, 1], &[], &[7]] {
            cluster.add("t", replicas, u64::MAX, u64::MAX);
        }
        assert!(cluster.balance().moves.iter().all(|(index, _)| *index < 4));
    }
}
