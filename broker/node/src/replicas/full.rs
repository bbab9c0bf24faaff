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
use kraftd_replication::{Guess, Others, Stance};
use kraftd_wire::{ErrorCode, NodeId, TopicPartition};

use super::hosted::Replicas;
use super::partition::{Key, Partition};
use crate::logdirs::{LogDir, LogDirs};
use crate::to_brokers::ToBrokers;

/// For another broker to say whether it has room.
const PATIENCE: Duration = Duration::from_secs(2);
/// Between two looks while the controller has yet to act, and otherwise.
const SHORT_PAUSE: Duration = Duration::from_millis(300);
const LONG_PAUSE: Duration = Duration::from_secs(2);

/// What another broker has said of its disks.
enum Room {
    /// For its replicas of these partitions.
    For(BTreeSet<TopicPartition>),
    /// It runs, and does not let this broker describe the cluster.
    Withheld,
    NoAnswer,
}

impl Room {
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
        Self::For(partitions)
    }
}

/// A replica that is out of the way, or is to be.
struct Yielding {
    partition: Arc<Partition>,
    /// The controller has been asked to take it out of the ISR, and has not been seen to.
    is_leaving: bool,
}

/// Runs for as long as the broker does.
pub(crate) async fn yield_while_full(replicas: Arc<Replicas>, dir: Arc<LogDir>) {
    let is_full = &dir.reserve.is_full;
    loop {
        is_full.wait_until(|is_full| **is_full).await;
        let peers = ToBrokers::new(&replicas.dialer, "room");
        let mut yielding = BTreeMap::new();
        let mut guesses = BTreeMap::new();
        while **is_full.peek() && dir.is_online() {
            let partitions = replicas.in_dir(&dir);
            let rooms = ask_for_room(&replicas, &peers, &partitions).await;
            let earlier = std::mem::take(&mut yielding);
            yielding = take_stances(&replicas, partitions, &rooms, earlier, &mut guesses);
            let pause = if yielding.values().any(|it| it.is_leaving) { SHORT_PAUSE } else { LONG_PAUSE };
            replicas.shared.until(replicas.shared.after(pause), is_full.wait_until(|is_full| !**is_full)).await;
        }
        yielding.into_values().for_each(|it| it.end(&replicas.log_dirs));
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

async fn ask_for_room(replicas: &Replicas, peers: &ToBrokers, partitions: &[Arc<Partition>]) -> BTreeMap<NodeId, Room> {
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
        calls.push(async move { (id, Room::new(peers.call(id, &request, deadline).await)) });
    }
    join_all(calls).await.into_iter().collect()
}

/// Acts for each partition, and returns those that yield.
fn take_stances(
    replicas: &Replicas,
    partitions: Vec<Arc<Partition>>,
    rooms: &BTreeMap<NodeId, Room>,
    mut earlier: BTreeMap<Key, Yielding>,
    guesses: &mut BTreeMap<Key, Guess>,
) -> BTreeMap<Key, Yielding> {
    let metadata = replicas.signals.applied.get();
    let own = replicas.shared.id;
    let mut yielding = BTreeMap::new();
    for partition in partitions {
        let Some(state) = partition.state_in(&metadata.image) else { continue };
        let mut others = Others::default();
        let mut withheld = 0;
        for id in electable(&metadata.image, state, own) {
            match rooms.get(&id) {
                Some(Room::For(partitions)) if partitions.contains(&partition.name) => others.with_room += 1,
                Some(Room::For(_)) => others.leader_is_full |= id == state.leader,
                Some(Room::Withheld) => withheld += 1,
                Some(Room::NoAnswer) | None => others.unheard += 1,
            }
        }
        let min_isr = partition.min_isr.load(SeqCst).min(state.replicas.len());
        let is_leaving = state.isr.contains(&own);
        let guess = guesses.entry(partition.key()).or_default();
        let stance = guess.stance(state.leader == own, is_leaving, others, withheld, min_isr);
        if stance == Stance::Stay {
            continue;
        }
        let was_leaving = earlier.remove(&partition.key()).is_some_and(|it| it.is_leaving);
        if is_leaving && !was_leaving {
            tracing::info!(partition = %partition.name, ?stance, "the disk is full, so replicas with room take over");
        }
        partition.stand_aside(true);
        if is_leaving {
            partition.leave_isr(&replicas.log_dirs);
        } else if was_leaving {
            partition.end_leaving(&replicas.log_dirs);
        }
        yielding.insert(partition.key(), Yielding { partition, is_leaving });
    }
    earlier.into_values().for_each(|it| it.end(&replicas.log_dirs));
    yielding
}

impl Yielding {
    fn end(self, log_dirs: &LogDirs) {
        self.partition.stand_aside(false);
        if self.is_leaving {
            self.partition.end_leaving(log_dirs);
        }
    }
}
