//! The faults of a run, and the bounds that they keep to.
//!
//! Kafka does not sync records by default, so it promises to keep them through one lossy shutdown at a time
//! (`min.insync.replicas` - 1), and only with eligible leader replicas (KIP-966). It cannot tell a killed process from
//! a lossy one, so no other broker stops until that one is back in every ISR. A wiped disk and a damaged file count as
//! that one loss. With synced writes there is no bound on power losses, nor is there ever one for the quorum.
//! One voter at a time may lose its disk, once the quorum is dynamic, or a bit of its metadata log.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use futures::future::join_all;
use kraftd_wire::NodeId;
use parking_lot::Mutex;
use tracing::info;

use crate::checks::{self, Event, Invariant};
use crate::cluster::Cluster;
use crate::disk::DATA_ROOT;
use crate::executor::Freeze;
use crate::harm::Harm;
use crate::network::{Effect, Impairment};
use crate::plan::{CLIENT_MACHINES, Sabotage};
use crate::volumes::{Filler, METADATA_ROOT};
use crate::{crowd, rot, workload};

/// The faults of a whole run may stand in the way of replacing a voter's disk.
const REPLACEMENT_LIMIT: Duration = Duration::from_secs(180);
/// A run has at least this many faults, however long that takes.
const FEWEST_FAULTS: u64 = 5;

/// Half of the faults wait for one of these and strike within milliseconds, which chance alone would seldom do.
const DELICATE_MOMENTS: [Event; 8] = [
    Event::QuorumElection,
    Event::SnapshotFetch,
    Event::PartitionElection,
    Event::IsrChange,
    Event::SegmentRoll,
    Event::DirectoryMove,
    Event::RecordAcknowledged,
    Event::TransactionCommitted,
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Stop {
    Clean,
    /// Clean, and then a bit flips in the metadata log.
    Rot,
    Kill,
    PowerLoss,
    Wipe,
}

#[derive(Debug)]
enum Fault {
    Network(Impairment),
    Refusal(Vec<kraftd_wire::Endpoint>),
    Freeze(NodeId, Freeze),
    /// These volumes of these nodes.
    FullDisks(Vec<NodeId>, &'static [&'static str], Filler),
    Harm(NodeId, Harm),
    /// Of descriptors and memory.
    Shortage(NodeId),
    Crowd(NodeId),
    Stop(Vec<NodeId>, Stop),
}

#[derive(Default)]
struct FaultBudget {
    /// Faults that have begun and not ended.
    active: usize,
    /// Nodes that one of them has stopped or frozen.
    held: BTreeSet<NodeId>,
    /// Brokers that stopped and are not yet back in every ISR.
    recovering: BTreeSet<NodeId>,
    /// The one among them that may have lost records.
    lossy: Option<NodeId>,
    /// A voter whose new disk is not in the quorum yet, or whose damaged log is not whole again.
    lossy_voter: Option<NodeId>,
}

/// Injects random faults for the plan's duration, and ends when the last has healed.
pub async fn inject(cluster: &Arc<Cluster>) {
    let budget = Arc::new(Mutex::new(FaultBudget::default()));
    let mut rng = cluster.executor.rng();
    let end = cluster.executor.now() + cluster.plan.duration;
    let longest_gap_ms = rng.u64(2500..9000);
    // Leaving kinds out makes the rest frequent enough to meet each other.
    let one_in = rng.u8(1..=4);
    let kinds: Vec<u8> = (0..KINDS).filter(|kind| *kind == 0 || rng.u8(..one_in) == 0).collect();
    while cluster.executor.now() < end || cluster.findings.reached().count(Event::Fault) < FEWEST_FAULTS {
        let fault = std::iter::repeat_with(|| draw(cluster, &kinds, &mut rng))
            .find(|fault| budget.lock().admit(cluster, fault))
            .expect("a network fault is always admitted");
        let duration = Duration::from_millis(if rng.u8(..3) == 0 { rng.u64(..1500) } else { rng.u64(1500..14_000) });
        info!("Fault for {duration:?}: {fault:?}");
        cluster.findings.reach(Event::Fault);
        let target = cluster.clone();
        let budget = budget.clone();
        cluster.spawn(async move {
            apply(&target, &fault, duration).await;
            info!("Fault over: {fault:?}");
            budget.lock().release(&fault);
        });
        let gap = Duration::from_millis(rng.u64(..longest_gap_ms));
        match DELICATE_MOMENTS.get(rng.u32(..2 * DELICATE_MOMENTS.len() as u32) as usize) {
            Some(event) => drop(cluster.executor.within(2 * gap, cluster.findings.next(*event)).await),
            None => cluster.executor.sleep(gap).await,
        }
        cluster.executor.sleep(Duration::from_micros(rng.u64(..4000))).await;
    }
    while budget.lock().active > 0 {
        cluster.executor.sleep(Duration::from_millis(100)).await;
    }
}

/// Stalls the data of every broker for the plan's duration.
pub async fn stall_data(cluster: &Arc<Cluster>) {
    let freeze = if cluster.plan.sabotage == Some(Sabotage::SharedLanes) { Freeze::Process } else { Freeze::Data };
    let faults: Vec<_> = cluster.plan.brokers.iter().map(|broker| Fault::Freeze(*broker, freeze)).collect();
    join_all(faults.iter().map(|fault| apply(cluster, fault, cluster.plan.duration))).await;
}

/// The arms of the match in [`draw`], counted by their weight.
const KINDS: u8 = 31;

fn draw(cluster: &Cluster, kinds: &[u8], rng: &mut Rng) -> Fault {
    let nodes = cluster.plan.nodes();
    let any = nodes[rng.u32(..nodes.len() as u32) as usize];
    let leaders = cluster.quorum.lock().leaders();
    // Faults teach most when they strike a leader.
    let victim =
        if rng.bool() && !leaders.is_empty() { leaders[rng.u32(..leaders.len() as u32) as usize] } else { any };
    let network = |rng: &mut Rng, effect| Fault::Network(Impairment { sides: sides(&nodes, victim, rng), effect });
    match kinds[rng.u32(..kinds.len() as u32) as usize] {
        _ if cluster.plan.has_bad_disks && rng.bool() => Fault::Harm(victim, Harm::of_disk(rng)),
        3 if rng.bool() => Fault::Refusal(crate::balancers::some_ports(&cluster.plan, rng)),
        0..4 => network(rng, Effect::Cut),
        4 | 5 => network(rng, Effect::OneWay),
        6 | 7 => network(rng, Effect::Firewall),
        8 => {
            let most = Duration::from_millis(rng.u64(50..2500));
            network(rng, Effect::Delay(most))
        }
        9 => {
            let odds = rng.u32(2..12);
            network(rng, Effect::Break(odds))
        }
        10 => Fault::Freeze(victim, Freeze::Process),
        11 => Fault::Freeze(victim, Freeze::Data),
        12 | 13 if cluster.plan.damages_metadata && cluster.plan.controllers.contains(&victim) => {
            Fault::Stop(vec![victim], Stop::Rot)
        }
        12 | 13 => Fault::Stop(vec![victim], Stop::Clean),
        14 | 22 if cluster.plan.table.is_some() && rng.bool() => Fault::Harm(victim, Harm::of_lag(rng)),
        14 | 15 => Fault::Stop(vec![victim], Stop::Kill),
        16..19 => Fault::Stop(vec![victim], Stop::PowerLoss),
        19 => {
            let victims = nodes.iter().copied().filter(|node| *node == victim || rng.u8(..3) == 0).collect();
            let roots: [&[_]; 3] = [&[DATA_ROOT], &[METADATA_ROOT], &[DATA_ROOT, METADATA_ROOT]];
            Fault::FullDisks(
                victims,
                roots[rng.u32(..3) as usize],
                if rng.bool() { Filler::Once } else { Filler::Greedy },
            )
        }
        20 | 21 => Fault::Freeze(victim, Freeze::Disk),
        22..25 => Fault::Harm(victim, Harm::of_disk(rng)),
        25 | 26 => Fault::Stop(vec![victim], Stop::Wipe),
        29 => Fault::Shortage(victim),
        30 => Fault::Crowd(victim),
        _ => {
            let group = if rng.bool() { nodes.clone() } else { cluster.plan.controllers.clone() };
            Fault::Stop(group, if rng.u8(..4) == 0 { Stop::Kill } else { Stop::PowerLoss })
        }
    }
}

/// The victim, perhaps with company, and those who lose touch with it. Some machines stay in touch with both sides.
fn sides(nodes: &[NodeId], victim: NodeId, rng: &mut Rng) -> [Vec<NodeId>; 2] {
    let mut sides = [vec![victim], Vec::new()];
    let is_clean = rng.bool();
    for machine in nodes.iter().chain(&CLIENT_MACHINES).filter(|machine| **machine != victim) {
        match rng.u8(..4) {
            0..3 if CLIENT_MACHINES.contains(machine) => {}
            0 if !is_clean => sides[0].push(*machine),
            1 if !is_clean => {}
            _ => sides[1].push(*machine),
        }
    }
    if rng.bool() {
        sides.reverse();
    }
    sides
}

impl Fault {
    fn nodes(&self) -> &[NodeId] {
        match self {
            Self::Network(_) | Self::Refusal(_) => &[],
            Self::Freeze(node, _) | Self::Harm(node, _) | Self::Shortage(node) | Self::Crowd(node) => {
                std::slice::from_ref(node)
            }
            Self::Stop(nodes, _) | Self::FullDisks(nodes, ..) => nodes,
        }
    }
}

impl FaultBudget {
    /// Books the fault, if it is within the bounds.
    fn admit(&mut self, cluster: &Cluster, fault: &Fault) -> bool {
        if fault.nodes().iter().any(|node| self.held.contains(node)) {
            return false;
        }
        let plan = &cluster.plan;
        let lossy_voter = match fault {
            Fault::Stop(nodes, Stop::Wipe) if plan.controllers.contains(&nodes[0]) && !plan.wipes_voters => {
                return false;
            }
            Fault::Stop(nodes, Stop::Wipe | Stop::Rot) => Some(nodes[0]).filter(|node| plan.controllers.contains(node)),
            _ => None,
        };
        if lossy_voter.is_some() && self.lossy_voter.is_some() {
            return false;
        }
        let may_lose = match fault {
            Fault::Stop(nodes, Stop::Wipe) if plan.synced_writes && plan.brokers.contains(&nodes[0]) => {
                return false;
            }
            Fault::Harm(node, _) if !plan.brokers.contains(node) => return false,
            Fault::Harm(_, harm) if plan.synced_writes && harm.may_lose() == Some(true) => return false,
            // A second file of the same broker would be a second fault.
            Fault::Harm(node, Harm::Damage { .. })
                if cluster.logs.lock().is_rotten(*node, &cluster.quorum.lock().image()) =>
            {
                return false;
            }
            Fault::Stop(_, how) => Some(matches!(how, Stop::PowerLoss | Stop::Wipe)),
            Fault::Harm(_, harm) => harm.may_lose(),
            _ => None,
        };
        if let Some(may_lose) = may_lose.filter(|_| !plan.synced_writes) {
            let image = cluster.quorum.lock().image();
            self.recovering.retain(|&broker| {
                self.held.contains(&broker)
                    || checks::is_in_sync(cluster, broker).is_err()
                    || cluster.logs.lock().is_rotten(broker, &image)
            });
            self.lossy = self.lossy.filter(|broker| self.recovering.contains(broker));
            let brokers: Vec<NodeId> = fault.nodes().iter().copied().filter(|it| plan.brokers.contains(it)).collect();
            let lossy = match brokers[..] {
                [broker] if may_lose && plan.has_eligible_leader_replicas() => Some(broker),
                [_, ..] if may_lose => return false,
                _ => None,
            };
            let lossy = self.lossy.or(lossy);
            if lossy.is_some_and(|lossy| self.recovering.iter().chain(&brokers).any(|other| *other != lossy)) {
                return false;
            }
            self.lossy = lossy;
            self.recovering.extend(brokers);
        }
        self.lossy_voter = self.lossy_voter.or(lossy_voter);
        self.held.extend(fault.nodes());
        self.active += 1;
        true
    }

    fn release(&mut self, fault: &Fault) {
        self.held.retain(|node| !fault.nodes().contains(node));
        self.lossy_voter.take_if(|voter| fault.nodes().contains(voter));
        self.active -= 1;
    }
}

async fn apply(cluster: &Arc<Cluster>, fault: &Fault, duration: Duration) {
    match fault {
        Fault::Network(impairment) => cluster.network.impair(impairment.clone(), duration).await,
        Fault::Refusal(ports) => cluster.network.balancers.refuse(ports, &cluster.executor, duration).await,
        Fault::Freeze(node, freeze) => {
            cluster.executor.freeze(*node, *freeze);
            cluster.executor.sleep(duration).await;
            cluster.executor.thaw(*node, *freeze);
        }
        Fault::FullDisks(nodes, roots, filler) => {
            for machine in nodes.iter().map(|node| &cluster.machines[node]) {
                roots.iter().for_each(|root| machine.volumes.fill(&machine.disk, root, *filler));
            }
            cluster.executor.sleep(duration).await;
            nodes.iter().for_each(|node| cluster.machines[node].volumes.make_room());
        }
        Fault::Shortage(node) => {
            cluster.machines[node].shortage.set(true);
            cluster.executor.sleep(duration).await;
            cluster.machines[node].shortage.set(false);
        }
        Fault::Crowd(node) => crowd::gather(cluster, *node, duration).await,
        Fault::Harm(node, harm) => harm.strike(cluster, *node, duration).await,
        Fault::Stop(nodes, how) => {
            let mut rng = cluster.executor.rng();
            let moment = match rng.u8(..3) {
                0 => Moment::Now,
                1 => Moment::BetweenDiskOperations,
                _ => Moment::BehindSlowDisk(Duration::from_millis(rng.u64(..3000))),
            };
            join_all(nodes.iter().map(|node| restart(cluster, *node, *how, moment, duration))).await;
        }
    }
}

/// When a process that is not stopped cleanly dies.
#[derive(Clone, Copy)]
enum Moment {
    Now,
    BetweenDiskOperations,
    /// After this long, during which its flushes may have stood still.
    BehindSlowDisk(Duration),
}

async fn restart(cluster: &Arc<Cluster>, id: NodeId, how: Stop, moment: Moment, downtime: Duration) {
    let machine = &cluster.machines[&id];
    let mut rng = cluster.executor.rng();
    match moment {
        _ if matches!(how, Stop::Clean | Stop::Rot) => cluster.stop_cleanly(id).await,
        Moment::Now => {}
        Moment::BetweenDiskOperations => {
            machine.disk.crash_after(rng.u64(..30));
            if let Some(node) = machine.node().filter(|_| rng.u8(..4) == 0) {
                node.stop();
            }
            let has_died = || if machine.disk.has_stopped() { Ok(()) } else { Err(String::new()) };
            cluster.eventually(Duration::from_secs(2), has_died).await.ok();
        }
        Moment::BehindSlowDisk(duration) => {
            if rng.bool() {
                cluster.executor.freeze(id, Freeze::Disk);
            }
            cluster.executor.sleep(duration).await;
            cluster.executor.thaw(id, Freeze::Disk);
        }
    }
    cluster.kill(id);
    let directory_id = machine.directory_id();
    if how == Stop::Wipe {
        cluster.findings.reach(Event::DiskWiped);
        cluster.wipe(id);
        cluster.logs.lock().forget_tails(id);
    }
    let damaged_to = if how == Stop::Rot { rot::flip_metadata_bit(cluster, id, &mut rng) } else { None };
    if how == Stop::PowerLoss {
        cluster.findings.reach(Event::PowerLoss);
        machine.disk.crash();
        cluster.logs.lock().forget_tails(id);
        // A machine without power closes no connection and refuses none.
        let everyone = [&cluster.plan.nodes()[..], &CLIENT_MACHINES].concat();
        cluster.network.impair(Impairment { sides: [vec![id], everyone], effect: Effect::Cut }, downtime).await;
    } else {
        cluster.executor.sleep(downtime).await;
    }
    cluster.start(id);
    if let Some(last) = damaged_to {
        let is_whole = || machine.node().is_some_and(|node| node.shared().metadata.get().offset >= last);
        let check = || if is_whole() { Ok(()) } else { Err(format!("voter {id} does not get its metadata back")) };
        cluster
            .findings
            .note(cluster.eventually(REPLACEMENT_LIMIT, check).await.map_err(|it| (Invariant::Recovers, it)));
    }
    if how == Stop::Wipe && cluster.plan.controllers.contains(&id) {
        let replacing = workload::replace_disk(cluster, id, directory_id);
        if cluster.executor.within(REPLACEMENT_LIMIT, replacing).await.is_none() {
            cluster.findings.violate(Invariant::Recovers, format!("the new disk of voter {id} is not let in"));
        }
    }
}
