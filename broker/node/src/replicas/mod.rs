//! The partitions that this broker holds, and everything that reads or writes them.

mod append;
mod apply;
mod aside;
mod checked;
mod copies;
mod counters;
mod delete_records;
mod describe_producers;
mod fetch;
mod fetcher;
mod follow;
mod full;
mod isr;
mod offsets;
mod partition;
mod produce;
mod read;
mod repair;
mod session;
mod session_cache;
mod still_leads;
mod throttle;
mod validate;
mod watch;
mod witness;

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use imbl::OrdMap;
use kraftd_metadata::{Image, Topic};
use kraftd_wire::{Endpoint, ErrorCode, Instant, LeaderEpoch, NodeId, Uuid};

pub use append::{Ack, Acks, Append};
pub(crate) use apply::Applier;
pub use counters::{LogGauges, TopicCounters};
pub(crate) use delete_records::delete_records;
pub(crate) use describe_producers::describe_producers;
pub(crate) use fetch::fetch;
pub(crate) use full::yield_while_full;
pub(crate) use isr::maintain_isrs;
pub(crate) use offsets::{list_offsets, offset_for_leader_epoch};
pub use partition::Partition;
pub(crate) use produce::produce;
pub(crate) use repair::repair;

use crate::broker::Broker;
use crate::shared::Shared;
use crate::to_brokers::ToBrokers;

/// How long a request waits for a partition that the metadata has given to this broker to be opened.
const OPENING_WAIT: Duration = Duration::from_secs(1);

/// A partition, by the id of its topic: a name can come back as another topic.
type Key = (Uuid, i32);

/// The partitions of one broker. Finding one takes no lock.
pub struct Replicas {
    shared: Arc<Shared>,
    /// `None` for a partition whose log could not be opened.
    hosted: ArcSwap<OrdMap<Key, Option<Arc<Partition>>>>,
    isr_changes: Arc<isr::Queue>,
    to_followers: ToBrokers,
    sessions: session_cache::Cache,
    leader_throttle: throttle::Throttle,
    follower_throttle: throttle::Throttle,
    to_copies: ToBrokers,
    repair_turns: repair::Turns,
    pub(crate) counters: counters::Counters,
}

impl Replicas {
    pub(crate) fn new(shared: &Arc<Shared>) -> Self {
        Self {
            shared: shared.clone(),
            hosted: ArcSwap::default(),
            isr_changes: Arc::default(),
            to_followers: ToBrokers::new(shared, "leadership"),
            sessions: session_cache::Cache::new(shared),
            leader_throttle: throttle::Throttle::default(),
            follower_throttle: throttle::Throttle::default(),
            to_copies: ToBrokers::new(shared, "repair"),
            repair_turns: repair::Turns::default(),
            counters: counters::Counters::default(),
        }
    }

    pub fn get(&self, topic: &str, index: i32) -> Option<Arc<Partition>> {
        self.find(self.shared.metadata.peek().image.topic(topic), index).ok()
    }

    pub fn all(&self) -> Vec<Arc<Partition>> {
        self.hosted.load().values().flatten().cloned().collect()
    }

    pub fn for_each(&self, visit: impl FnMut(&Arc<Partition>)) {
        self.hosted.load().values().flatten().for_each(visit);
    }

    /// The partition, or the error that a request for it gets.
    pub fn find(&self, topic: Option<&Topic>, index: i32) -> Result<Arc<Partition>, ErrorCode> {
        let topic = topic.filter(|topic| topic.partition(index).is_some());
        let topic = topic.ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)?;
        let hosted = self.hosted.load().get(&(topic.id, index)).cloned();
        hosted.ok_or(ErrorCode::NOT_LEADER_OR_FOLLOWER)?.ok_or(ErrorCode::KAFKA_STORAGE_ERROR)
    }
}

/// Finds the partitions of one request. Clients learn of a new leader from the same metadata that this broker is
/// still acting on, and a moment's wait spares them an error and a backoff.
struct Finder<'a> {
    broker: &'a Broker,
    metadata: Arc<crate::shared::Metadata>,
    deadline: Option<Instant>,
}

impl<'a> Finder<'a> {
    fn new(broker: &'a Broker, metadata: &Arc<crate::shared::Metadata>) -> Self {
        Self { broker, metadata: metadata.clone(), deadline: None }
    }

    async fn find(&mut self, topic: Option<&Topic>, index: i32) -> Result<Arc<Partition>, ErrorCode> {
        let Broker { shared, replicas, .. } = self.broker;
        let applied = &self.broker.signals.applied;
        let found = replicas.find(topic, index);
        let mine = topic.and_then(|topic| topic.partition(index)).filter(|state| state.leader == shared.id);
        let leads_in = found.as_ref().ok().and_then(|partition| partition.leader_epoch());
        if mine.is_none_or(|state| leads_in >= Some(state.leader_epoch)) {
            return found;
        }
        let deadline = *self.deadline.get_or_insert_with(|| shared.after(OPENING_WAIT));
        shared.until(deadline, applied.wait_until(|applied| applied.offset >= self.metadata.offset)).await;
        replicas.find(topic, index)
    }
}

/// Where a client that came to the wrong broker should go (KIP-951).
struct Redirect {
    leader: NodeId,
    epoch: LeaderEpoch,
    address: Option<(Endpoint, Option<String>)>,
}

impl Redirect {
    fn to_leader(image: &Image, topic: Option<&Topic>, index: i32, listener: &str) -> Option<Self> {
        let state = topic?.partition(index)?;
        let broker = image.broker(state.leader).filter(|broker| !broker.is_fenced());
        let address = broker.and_then(|it| Some((it.endpoint(listener)?, it.rack().map(str::to_owned))));
        Some(Self { leader: state.leader, epoch: state.leader_epoch, address })
    }
}

/// The topics that only coordinators write.
fn is_internal(topic: &str) -> bool {
    matches!(topic, "__consumer_offsets" | "__transaction_state" | "__share_group_state")
}
