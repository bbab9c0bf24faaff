//! Getting the replicas on a full disk out of the way of those that have room.
//!
//! A broker shows its disk as full before it asks about the others'. So of replicas that fill at the same moment, the
//! last always sees that the rest have no room, and stays.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use futures::future::join_all;
use kraftd_metadata::{Image, Partition as State};
use kraftd_protocol::describe_log_dirs_request::DescribableLogDirTopic;
use kraftd_protocol::{DescribeLogDirsRequest, DescribeLogDirsResponse};
use kraftd_replication::PartitionKey;
use kraftd_replication::yielding::{Candidate, Move, Place, Room, Yielding};
use kraftd_wire::{ErrorCode, NodeId, TopicPartition};

use super::hosted::Replicas;
use super::partition::Partition;
use crate::logdirs::{LogDir, LogDirs};
use crate::to_brokers::ToBrokers;

/// For another broker to say whether it has room.
const PATIENCE: Duration = Duration::from_secs(2);
/// Between two looks while the controller has yet to act, and otherwise.
const SHORT_PAUSE: Duration = Duration::from_millis(300);
const LONG_PAUSE: Duration = Duration::from_secs(2);

/// What another broker has said of its disks.
enum Report {
    /// It has room for its replicas of these partitions.
    RoomFor(BTreeSet<TopicPartition>),
    /// It runs, and does not let this broker describe the cluster.
    Withheld,
    NoAnswer,
}

impl Report {
    fn new(answer: Result<DescribeLogDirsResponse, ErrorCode>) -> Self {
        let Ok(answer) = answer else { return Self::NoAnswer };
        if answer.error_code.is_error() {
            return Self::Withheld;
        }
        let mut partitions = BTreeSet::new();
        let dirs = answer.results.into_iter().filter(|dir| dir.error_code.is_ok() && dir.usable_bytes != 0);
        for topic in dirs.flat_map(|dir| dir.topics) {
            let name: Arc<str> = topic.name.into();
            let current = topic.partitions.iter().filter(|it| !it.is_future_key);
            partitions.extend(current.map(|it| TopicPartition::new(name.clone(), it.partition_index)));
        }
        Self::RoomFor(partitions)
    }

    fn room_for(&self, partition: &TopicPartition) -> Room {
        match self {
            Self::RoomFor(partitions) if partitions.contains(partition) => Room::Enough,
            Self::RoomFor(_) => Room::Full,
            Self::Withheld => Room::Withheld,
            Self::NoAnswer => Room::NoAnswer,
        }
    }
}

/// The replicas that a directory has held since it filled.
type Held = BTreeMap<PartitionKey, (Arc<Partition>, Yielding)>;

/// Runs for as long as the broker does.
pub(crate) async fn yield_while_full(replicas: Arc<Replicas>, dir: Arc<LogDir>) {
    let shared = &replicas.shared;
    let is_full = &dir.reserve.is_full;
    loop {
        is_full.wait_until(|is_full| **is_full).await;
        let peers = ToBrokers::new(&replicas.dialer, "room");
        let mut held = Held::new();
        while **is_full.peek() && dir.is_online() {
            let partitions = replicas.in_dir(&dir);
            let reports = ask_for_room(&replicas, &peers, &partitions).await;
            take_stances(&replicas, partitions, &reports, &mut held);
            let pause = if held.values().any(|(_, it)| it.is_leaving()) { SHORT_PAUSE } else { LONG_PAUSE };
            shared.until(shared.after(pause), is_full.wait_until(|is_full| !**is_full)).await;
        }
        for (partition, yielding) in held.values_mut() {
            make(yielding.end(), partition, &replicas.log_dirs);
        }
        if !dir.is_online() {
            return;
        }
    }
}

/// The other members of the ISR that the controller could elect.
fn electable<'a>(image: &'a Image, state: &'a State, own: NodeId) -> impl Iterator<Item = NodeId> + 'a {
    state.isr.iter().copied().filter(move |&id| {
        let replica = image.broker(id).zip(state.directory(id));
        id != own && replica.is_some_and(|(broker, directory)| broker.is_active() && broker.has_online_dir(directory))
    })
}

async fn ask_for_room(
    replicas: &Replicas,
    peers: &ToBrokers,
    partitions: &[Arc<Partition>],
) -> BTreeMap<NodeId, Report> {
    let metadata = replicas.signals.applied.get();
    let mut questions = BTreeMap::<NodeId, BTreeMap<&str, Vec<i32>>>::new();
    for partition in partitions {
        let Some(state) = partition.state_in(&metadata.image) else { continue };
        for id in electable(&metadata.image, state, replicas.shared.id) {
            questions.entry(id).or_default().entry(&partition.name.topic).or_default().push(partition.name.partition);
        }
    }
    let deadline = replicas.shared.after(PATIENCE);
    let mut calls = Vec::new();
    for (id, topics) in questions {
        let topics = topics.into_iter().map(|(topic, partitions)| DescribableLogDirTopic {
            topic: topic.to_owned(),
            partitions,
            ..Default::default()
        });
        let request = DescribeLogDirsRequest { topics: Some(topics.collect()), ..Default::default() };
        calls.push(async move { (id, Report::new(peers.call(id, &request, deadline).await)) });
    }
    join_all(calls).await.into_iter().collect()
}

fn take_stances(
    replicas: &Replicas,
    partitions: Vec<Arc<Partition>>,
    reports: &BTreeMap<NodeId, Report>,
    held: &mut Held,
) {
    let metadata = replicas.signals.applied.get();
    let own = replicas.shared.id;
    let mut gone = std::mem::take(held);
    for partition in partitions {
        let Some(state) = partition.state_in(&metadata.image) else { continue };
        let place = Place {
            leads: state.leader == own,
            is_in_isr: state.isr.contains(&own),
            min_isr: partition.min_isr.load(SeqCst).min(state.replicas.len()),
        };
        let candidates = electable(&metadata.image, state, own).map(|id| Candidate {
            leads: id == state.leader,
            room: reports.get(&id).map_or(Room::NoAnswer, |report| report.room_for(&partition.name)),
        });
        let mut yielding = gone.remove(&partition.key()).map(|(_, yielding)| yielding).unwrap_or_default();
        make(yielding.on_look(place, candidates), &partition, &replicas.log_dirs);
        held.insert(partition.key(), (partition, yielding));
    }
    for (partition, yielding) in gone.values_mut() {
        make(yielding.end(), partition, &replicas.log_dirs);
    }
    // One that comes back has still spent its guess.
    held.append(&mut gone);
}

fn make(step: Move, partition: &Arc<Partition>, log_dirs: &LogDirs) {
    if let Move::BeginLeaving(stance) = step {
        tracing::info!(partition = %partition.name, ?stance, "the disk is full, so replicas with room take over");
    }
    match step {
        Move::Stay => {}
        Move::BeginLeaving(_) | Move::KeepLeaving => {
            partition.stand_aside(true);
            partition.leave_isr(log_dirs);
        }
        Move::FinishLeaving => {
            partition.stand_aside(true);
            partition.end_leaving(log_dirs);
        }
        Move::StayAside => partition.stand_aside(true),
        Move::CancelLeaving => {
            partition.stand_aside(false);
            partition.end_leaving(log_dirs);
        }
        Move::Return => partition.stand_aside(false),
    }
}
