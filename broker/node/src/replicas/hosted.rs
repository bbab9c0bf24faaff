//! The set of a broker's partitions, and what they share.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use imbl::OrdMap;
use kraftd_config::broker::MAX_INCREMENTAL_FETCH_SESSION_CACHE_SLOTS;
use kraftd_metadata::Topic;
use kraftd_replication::PartitionKey;
use kraftd_replication::session::Cache;
use kraftd_replication::throttle::Throttle;
use kraftd_wire::{ErrorCode, Instant, LeaderEpoch};

use super::copies::Copies;
use super::counters::Counters;
use super::partition::{IsrChanges, Partition};
use super::repair::Repairs;
use super::session::Interest;
use crate::broker_signals::BrokerSignals;
use crate::logdirs::{LogDir, LogDirs};
use crate::peer::Dialer;
use crate::shared::{Metadata, Shared};
use crate::to_brokers::ToBrokers;

/// How long a request waits for a partition that the metadata has given to this broker to be opened.
const OPENING_WAIT: Duration = Duration::from_secs(1);

/// The partitions of one broker. Finding one takes no lock.
pub struct Replicas {
    pub(crate) shared: Arc<Shared>,
    pub(super) dialer: Dialer,
    pub(super) signals: Arc<BrokerSignals>,
    pub(super) log_dirs: Arc<LogDirs>,
    /// `None` for a partition whose log could not be opened.
    pub(super) hosted: ArcSwap<OrdMap<PartitionKey, Option<Arc<Partition>>>>,
    pub(super) isr_changes: Arc<IsrChanges>,
    to_followers: ToBrokers,
    pub(crate) sessions: Cache<Interest>,
    pub(crate) leader_throttle: Throttle,
    pub(super) follower_throttle: Arc<Throttle>,
    pub(super) copies: Arc<Copies>,
    pub(super) repairs: Arc<Repairs>,
    pub(crate) counters: Counters,
}

impl Replicas {
    pub(crate) fn new(
        shared: &Arc<Shared>,
        dialer: &Dialer,
        signals: &Arc<BrokerSignals>,
        log_dirs: &Arc<LogDirs>,
    ) -> Arc<Self> {
        let max_sessions = shared.config.settings.get(MAX_INCREMENTAL_FETCH_SESSION_CACHE_SLOTS);
        let copies = Arc::new(Copies::new(shared, dialer));
        Arc::new(Self {
            shared: shared.clone(),
            dialer: dialer.clone(),
            signals: signals.clone(),
            log_dirs: log_dirs.clone(),
            hosted: ArcSwap::default(),
            isr_changes: Arc::default(),
            to_followers: ToBrokers::new(dialer, "leadership"),
            sessions: Cache::new(max_sessions.try_into().unwrap_or(0), shared.rng()),
            leader_throttle: Throttle::default(),
            follower_throttle: Arc::default(),
            repairs: Repairs::new(shared, signals, log_dirs, &copies),
            copies,
            counters: Counters::default(),
        })
    }

    pub fn get(&self, topic: &str, index: i32) -> Option<Arc<Partition>> {
        self.find(self.shared.metadata.peek().image.topic(topic), index).ok()
    }

    pub(crate) fn by_key(&self, key: PartitionKey) -> Option<Arc<Partition>> {
        self.hosted.load().get(&key).cloned().flatten()
    }

    pub fn all(&self) -> Vec<Arc<Partition>> {
        self.hosted.load().values().flatten().cloned().collect()
    }

    /// The partitions whose logs are in `dir`.
    pub(crate) fn in_dir(&self, dir: &LogDir) -> Vec<Arc<Partition>> {
        self.hosted.load().values().flatten().filter(|partition| partition.dir().id == dir.id).cloned().collect()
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

    /// Has whatever is wrong with the replica repaired, unless that is under way.
    pub(crate) fn repair(&self, partition: &Arc<Partition>) {
        self.repairs.start(partition);
    }

    /// Whether no other replica had taken a write as this one's successor when the call began. `false` if that is
    /// not known by `deadline`.
    pub(crate) async fn still_leads(&self, partition: &Arc<Partition>, epoch: LeaderEpoch, deadline: Instant) -> bool {
        partition.still_leads(epoch, &self.to_followers, deadline).await
    }
}

/// Finds the partitions of one request. Clients learn of a new leader from the same metadata that this broker is
/// still acting on, and a moment's wait spares them an error and a backoff.
pub(crate) struct Finder<'a> {
    replicas: &'a Replicas,
    metadata: Arc<Metadata>,
    deadline: Option<Instant>,
}

impl<'a> Finder<'a> {
    pub fn new(replicas: &'a Replicas, metadata: &Arc<Metadata>) -> Self {
        Self { replicas, metadata: metadata.clone(), deadline: None }
    }

    pub async fn find(&mut self, topic: Option<&Topic>, index: i32) -> Result<Arc<Partition>, ErrorCode> {
        let replicas = self.replicas;
        let shared = &replicas.shared;
        let applied = &replicas.signals.applied;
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
