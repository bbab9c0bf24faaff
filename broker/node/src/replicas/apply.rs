//! Brings the partitions to what an image says: opens and deletes logs, sets roles, and directs the fetchers.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use kraftd_config::{BrokerConfig, broker, topic};
use kraftd_log::{LogError, LogSettings};
use kraftd_metadata::{ConfigResource, Image, ResourceKind, Topic};
use kraftd_replication::throttle::{Throttled, names_replica};
use kraftd_replication::{Change, PartitionKey, Rules};
use kraftd_wire::{ErrorCode, Instant, LeaderEpoch, NodeId, TopicPartition, Uuid, millis};

use super::facts::membership;
use super::fetcher;
use super::hosted::Replicas;
use super::mailbox::Inbox;
use super::partition::{Partition, Settings};
use super::tiered_start::TieredStarts;
use crate::logdirs::{indirectly_reconfigured, log_settings};
use crate::remote::Remote;

/// Enough to keep every directory's pool busy.
const OPENED_AT_ONCE: usize = 64;
const REOPEN_BACKOFF: Duration = Duration::from_secs(2);

/// A replica that the image gives to this broker.
struct Assigned<'a> {
    topic: &'a Topic,
    index: i32,
    state: &'a kraftd_metadata::Partition,
}

/// The only writer of a broker's set of partitions.
pub(crate) struct Applier {
    replicas: Arc<Replicas>,
    for_fetchers: fetcher::Parts,
    image: Image,
    fetchers: BTreeMap<NodeId, Arc<Inbox<Arc<Partition>>>>,
    following: BTreeMap<PartitionKey, (NodeId, LeaderEpoch)>,
    /// The partitions that could not be opened for lack of room or of descriptors.
    postponed: BTreeSet<PartitionKey>,
    /// When [`Applier::apply`] should be called to try those again, even if the image is the same.
    pub retry_at: Instant,
}

impl Applier {
    pub fn new(replicas: &Arc<Replicas>, remote: Option<&Arc<Remote>>) -> Self {
        Self {
            replicas: replicas.clone(),
            for_fetchers: fetcher::Parts {
                dialer: replicas.dialer.clone(),
                shared: replicas.shared.clone(),
                signals: replicas.signals.clone(),
                copies: replicas.copies.clone(),
                repairs: replicas.repairs.clone(),
                throttle: replicas.follower_throttle.clone(),
                tiered_starts: remote.map(|remote| TieredStarts::new(remote, &replicas.dialer)),
            },
            image: Image::default(),
            fetchers: BTreeMap::new(),
            following: BTreeMap::new(),
            postponed: BTreeSet::new(),
            retry_at: Instant::NEVER,
        }
    }

    /// Roles change first, since clients are waiting for them, and the work on the disk follows.
    pub async fn apply(&mut self, image: &Image) {
        let old = std::mem::replace(&mut self.image, image.clone());
        let replicas = self.replicas.clone();
        let id = replicas.shared.id;
        let config = replicas.shared.settings(image);
        replicas.leader_throttle.set_rate(config.get(broker::LEADER_REPLICATION_THROTTLED_RATE));
        replicas.follower_throttle.set_rate(config.get(broker::FOLLOWER_REPLICATION_THROTTLED_RATE));
        self.reconfigure(&old, &config);
        let mut gone = Vec::new();
        let mut new = Vec::new();
        for change in image.topics_changed_since(&old) {
            let topic = change.topic();
            for partition in change.partitions() {
                let index = partition.index;
                let state = partition.new.filter(|state| state.replicas.contains(&id));
                self.postponed.remove(&(topic.id, index));
                if let Some((old, new)) = partition.old.zip(state).filter(|(_, new)| new.leader == id) {
                    replicas.counters.note_isr(&old.isr, &new.isr);
                }
                match (replicas.hosted.load().get(&(topic.id, index)), state) {
                    (Some(Some(partition)), Some(state)) => self.assign(partition, state),
                    (Some(_), None) => gone.push((topic.id, index)),
                    (None | Some(None), Some(state)) => new.push(Assigned { topic, index, state }),
                    (None, None) => {}
                }
            }
        }
        new.extend(self.take_postponed(image));
        self.welcome_returning_brokers(&old);
        self.delete(&gone).await;
        self.open(new, &config).await;
    }

    fn take_postponed<'a>(&mut self, image: &'a Image) -> Vec<Assigned<'a>> {
        if self.replicas.shared.now().instant < self.retry_at {
            return Vec::new();
        }
        self.retry_at = Instant::NEVER;
        let assigned = |(id, index)| {
            let topic = image.topic_by_id(id)?;
            Some(Assigned { topic, index, state: topic.partition(index)? })
        };
        std::mem::take(&mut self.postponed).into_iter().filter_map(assigned).collect()
    }

    fn assign(&mut self, partition: &Arc<Partition>, state: &kraftd_metadata::Partition) {
        partition.assign(state, &self.image);
        // It has left the ISR, and may be elected again.
        if state.directory(self.replicas.shared.id) == Some(Uuid::DIRECTORY_LOST) {
            self.replicas.log_dirs.announce(partition.topic_id, partition.name.partition, partition.dir().id);
        }
        let leader = state.leader.known().filter(|&leader| leader != self.replicas.shared.id);
        self.follow(partition, leader.map(|leader| (leader, state.leader_epoch)));
    }

    fn follow(&mut self, partition: &Arc<Partition>, leader: Option<(NodeId, LeaderEpoch)>) {
        let key = partition.key();
        if self.following.get(&key) == leader.as_ref() {
            return;
        }
        let order = leader.map(|(leader, epoch)| {
            let inbox = self.fetchers.entry(leader).or_insert_with(|| fetcher::start(&self.for_fetchers, leader));
            (Arc::downgrade(inbox), epoch)
        });
        match leader {
            Some(leader) => self.following.insert(key, leader),
            None => self.following.remove(&key),
        };
        partition.set_fetcher(order);
    }

    /// A follower that caught up while it was fenced can join the ISR now, and its parked fetch must be told so.
    fn welcome_returning_brokers(&self, old: &Image) {
        let was_active = |id| old.broker(id).is_some_and(|broker| broker.is_active());
        if self.image.brokers().any(|broker| broker.is_active() && !was_active(broker.id())) {
            for partition in self.replicas.all().iter().filter(|it| it.leader_epoch().is_some()) {
                let _closed: Result<(), ErrorCode> = partition.change(|open, _| {
                    open.announce(Change::URGENT);
                    Ok(())
                });
            }
        }
    }

    async fn delete(&mut self, keys: &[PartitionKey]) {
        let replicas = self.replicas.clone();
        let mut hosted = imbl::OrdMap::clone(&replicas.hosted.load());
        let partitions: Vec<_> = keys.iter().filter_map(|key| hosted.remove(key).flatten()).collect();
        replicas.hosted.store(Arc::new(hosted));
        let mut deletions = Vec::new();
        for partition in partitions {
            self.follow(&partition, None);
            let log = partition.close(ErrorCode::NOT_LEADER_OR_FOLLOWER);
            deletions.extend(log.map(|log| replicas.log_dirs.delete(partition.dir(), log)));
        }
        futures::future::join_all(deletions).await;
    }

    async fn open(&mut self, assigned: Vec<Assigned<'_>>, config: &BrokerConfig) {
        let replicas = self.replicas.clone();
        let openings: Vec<_> =
            assigned.iter().map(|it| open_one(&replicas, it, self.settings(config, it.topic, it.index))).collect();
        let mut opened = futures::stream::iter(openings).buffered(OPENED_AT_ONCE);
        for Assigned { topic, index, state } in &assigned {
            let Some(outcome) = opened.next().await else { break };
            if outcome.as_ref().is_err_and(LogError::is_transient) {
                self.postponed.insert((topic.id, *index));
                self.retry_at = self.retry_at.min(replicas.shared.after(REOPEN_BACKOFF));
            }
            let partition = outcome.ok();
            if let Some(partition) = &partition {
                partition.note_condition();
                self.assign(partition, state);
            }
            let hosted = &replicas.hosted;
            hosted.store(Arc::new(hosted.load().update((topic.id, *index), partition.clone())));
            if let Some(damaged) = partition.filter(|partition| partition.is_damaged()) {
                replicas.repair(&damaged);
            }
        }
    }

    fn reconfigure(&self, old: &Image, config: &BrokerConfig) {
        let changed: Vec<_> = self.image.configs_changed_since(old).collect();
        let topics: Vec<_> = if changed.iter().any(|resource| resource.kind == ResourceKind::BROKER) {
            self.image.topics().collect()
        } else {
            let topics = changed.iter().filter(|resource| resource.kind == ResourceKind::TOPIC);
            let names = topics.map(|it| &*it.name).chain(indirectly_reconfigured(old, &self.image).iter().copied());
            names.filter_map(|name| self.image.topic(name)).collect()
        };
        let hosted = self.replicas.hosted.load_full();
        for topic in topics {
            for partition in hosted.range((topic.id, 0)..=(topic.id, i32::MAX)).filter_map(|(_, it)| it.as_ref()) {
                partition.configure(&self.settings(config, topic, partition.name.partition), &self.image);
            }
        }
    }

    fn settings(&self, config: &BrokerConfig, topic: &Topic, index: i32) -> Settings {
        let shared = &self.replicas.shared;
        let own = config.topic(self.image.configs(&ConfigResource::topic(&topic.name)).iter());
        Settings {
            log: log_settings(shared, &self.image, &topic.name),
            rules: Rules {
                min_isr: own.get(topic::MIN_INSYNC_REPLICAS).try_into().unwrap_or(1),
                max_lag: millis(config.get(broker::REPLICA_LAG_TIME_MAX_MS)),
            },
            throttled: Throttled {
                leader_rate: names_replica(&own.get(topic::LEADER_REPLICATION_THROTTLED_REPLICAS), index, shared.id)
                    .then(|| config.get(broker::LEADER_REPLICATION_THROTTLED_RATE)),
                follower_rate: names_replica(
                    &own.get(topic::FOLLOWER_REPLICATION_THROTTLED_REPLICAS),
                    index,
                    shared.id,
                )
                .then(|| config.get(broker::FOLLOWER_REPLICATION_THROTTLED_RATE)),
            },
        }
    }
}

async fn open_one(
    replicas: &Replicas,
    assigned: &Assigned<'_>,
    settings: Settings,
) -> Result<Arc<Partition>, LogError> {
    let Assigned { topic, index, state } = assigned;
    let name = TopicPartition::new(topic.name.clone(), *index);
    let directory = state.directory(replicas.shared.id).unwrap_or_default();
    let may_be_last_copy = membership(state).may_be_last_copy(replicas.shared.id);
    let is_spare = membership(state).is_spare(replicas.shared.id);
    let recovery = LogSettings { may_be_last_copy, is_spare, ..settings.log };
    match replicas.log_dirs.open(&name, topic.id, directory, recovery).await {
        Ok(stored) => {
            let counters = replicas.counters.of_topic(&name.topic);
            Ok(Partition::new(&replicas.shared, &replicas.isr_changes, counters, (name, topic.id), stored, &settings))
        }
        // Its directory has said that it is full.
        Err(error) if error.is_disk_full() => Err(error),
        Err(error) => {
            tracing::error!(partition = %name, %error, "cannot open a partition's log, so it is offline here");
            Err(error)
        }
    }
}
