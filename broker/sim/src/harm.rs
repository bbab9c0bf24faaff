//! The faults that threaten what one broker has stored: damage, a failing disk, and falling behind compaction.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use kraftd_wire::{NodeId, TopicPartition};

use crate::checks::Event;
use crate::cluster::Cluster;
use crate::damage::{Target, Victim, Wound};
use crate::network::{Effect, Impairment};
use crate::workload::client::Client;
use crate::workload::{admin, table};

/// Added to a fault's duration, this outlasts a roll, two rounds of compaction and any plan's retention between them.
const LONG: Duration = Duration::from_secs(10);
const SLOWEST_FRAME: Duration = Duration::from_millis(1500);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Clean,
    Kill,
}

#[derive(Debug, Clone, Copy)]
pub enum Harm {
    Damage {
        target: Target,
        wound: Wound,
        /// How the node stops first, unless it runs on.
        stop: Option<Ending>,
    },
    /// Every operation in one log directory gives EIO. Then an operator mends the disk and restarts the node.
    FailingDisk(Ending),
    /// The node is down for longer than every retention.
    Absence(Ending),
    /// The compacted topic is reassigned to the node, which the other brokers reach only slowly.
    SlowCopy,
}

fn pick<T: Clone>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.u32(..choices.len() as u32) as usize].clone()
}

impl Harm {
    pub fn of_disk(rng: &mut Rng) -> Self {
        let ending = pick(rng, &[Ending::Clean, Ending::Kill]);
        if rng.u8(..6) == 0 {
            return Self::FailingDisk(ending);
        }
        let any = pick(rng, &Target::ALL);
        let target = pick(rng, &[Target::Segment, Target::Segment, Target::TransactionIndex, any, any, any]);
        let wounds = [Wound::FlippedBit, Wound::FlippedHeaderBit, Wound::Missing, Wound::CutShort, Wound::Older];
        Self::Damage { target, wound: pick(rng, &wounds), stop: rng.bool().then_some(ending) }
    }

    pub fn of_lag(rng: &mut Rng) -> Self {
        pick(rng, &[Self::Absence(Ending::Clean), Self::Absence(Ending::Kill), Self::SlowCopy])
    }

    /// Whether the node may lose records, or `None` if it does not even stop.
    pub fn may_lose(self) -> Option<bool> {
        match self {
            Self::Damage { .. } => Some(true),
            Self::FailingDisk(_) | Self::Absence(_) => Some(false),
            Self::SlowCopy => None,
        }
    }

    pub async fn strike(self, cluster: &Arc<Cluster>, node: NodeId, duration: Duration) {
        match self {
            Self::Damage { target, wound, stop } => damage(cluster, node, (target, wound), stop, duration).await,
            Self::FailingDisk(ending) => fail_disk(cluster, node, ending, duration).await,
            Self::Absence(ending) => {
                stop(cluster, node, ending).await;
                cluster.executor.sleep(LONG + duration).await;
                cluster.start(node);
                cluster.findings.reach(Event::LongAbsence);
            }
            Self::SlowCopy => copy_slowly(cluster, node, LONG + duration).await,
        }
    }
}

async fn stop(cluster: &Cluster, node: NodeId, ending: Ending) {
    if ending == Ending::Clean {
        cluster.stop_cleanly(node).await;
    }
    cluster.kill(node);
}

async fn damage(
    cluster: &Arc<Cluster>,
    node: NodeId,
    (target, wound): (Target, Wound),
    ending: Option<Ending>,
    duration: Duration,
) {
    let mut rng = cluster.executor.rng();
    let mut victim = None;
    if wound == Wound::Older {
        victim = choose(cluster, node, target, &mut rng, true);
        cluster.executor.sleep(duration / 2).await;
    }
    if let Some(ending) = ending {
        stop(cluster, node, ending).await;
    }
    let victim = victim.or_else(|| choose(cluster, node, target, &mut rng, false));
    let victim = victim.or_else(|| choose(cluster, node, Target::Segment, &mut rng, false));
    let wounded = victim.filter(|victim| victim.wound(cluster, wound, &mut rng).is_some());
    if ending.is_some() {
        cluster.executor.sleep(duration / 2).await;
        cluster.start(node);
    }
    if let Some(victim) = wounded.filter(|_| rng.bool()) {
        copy_elsewhere(cluster, node, &victim.partition, &mut rng).await;
    }
}

/// A file of one of the node's partitions, of which the coordinators' are some. Only the newest still change.
fn choose(cluster: &Cluster, node: NodeId, target: Target, rng: &mut Rng, newest: bool) -> Option<Victim> {
    let mut partitions = cluster.plan.stored_partitions();
    partitions.extend(["__consumer_offsets", "__transaction_state"].map(|topic| TopicPartition::new(topic, 0)));
    partitions.sort_by_cached_key(|_| rng.u32(..));
    let mut files = partitions.iter().map(|it| Victim::all(cluster, node, it, target)).find(|it| !it.is_empty())?;
    if newest && target != Target::Checkpoint {
        return files.pop();
    }
    Some(files.swap_remove(rng.u32(..files.len() as u32) as usize))
}

/// Has the damaged replica copied, to another directory or to other brokers, before any scrub may have found it.
async fn copy_elsewhere(cluster: &Arc<Cluster>, node: NodeId, partition: &TopicPartition, rng: &mut Rng) {
    let mut client = Client::new(cluster, "mover".to_owned());
    client.pause(pick(rng, &[10, 3000])).await;
    if cluster.machines[&node].config.log_dirs.len() > 1 && rng.bool() {
        let path = pick(rng, &cluster.machines[&node].config.log_dirs);
        admin::move_to(&mut client, partition, node, &path).await;
    } else {
        let replicas = admin::replicas_with(&mut client, node);
        admin::reassign_to(&mut client, partition, Some(replicas)).await;
    }
}

async fn fail_disk(cluster: &Arc<Cluster>, node: NodeId, ending: Ending, duration: Duration) {
    let machine = &cluster.machines[&node];
    let mut rng = cluster.executor.rng();
    // A brief fault shows whether one error alone is taken seriously.
    let failing = pick(&mut rng, &[duration, duration / 50]);
    machine.set_bad_disk(true);
    machine.disk.fail_under(Some(&pick(&mut rng, &machine.config.log_dirs)));
    cluster.executor.sleep(failing).await;
    machine.disk.fail_under(None);
    cluster.executor.sleep(duration - failing).await;
    stop(cluster, node, ending).await;
    machine.set_bad_disk(false);
    cluster.start(node);
    cluster.findings.reach(Event::DiskFailed);
}

async fn copy_slowly(cluster: &Arc<Cluster>, node: NodeId, duration: Duration) {
    let others = cluster.plan.brokers.iter().copied().filter(|broker| *broker != node).collect();
    let slowness = Impairment { sides: [vec![node], others], effect: Effect::Delay(SLOWEST_FRAME) };
    let mut client = Client::new(cluster, "mover".to_owned());
    let replicas = admin::replicas_with(&mut client, node);
    let partition = table::partition();
    let reassigning = admin::reassign_to(&mut client, &partition, Some(replicas));
    futures::future::join(cluster.network.impair(slowness, duration), reassigning).await;
}
