//! What an operation on one group is given, and the answers that it can hold back.

use std::time::Duration;

use kraftd_config::{BrokerConfig, GroupConfig, topic};
use kraftd_metadata::{ConfigResource, Image, ResourceKind, Topic};
use kraftd_wire::batch::HEADER_LEN;
use kraftd_wire::{Instant, NodeId, Now};

use crate::runtime::{LogState, Outbox, Record};

use super::OFFSETS_TOPIC;

/// Who sent a request, and at which version.
pub struct Caller {
    pub client_id: String,
    /// The address as Kafka shows it: `/127.0.0.1`.
    pub client_host: String,
    pub version: i16,
    /// Whether the ACLs let it describe a topic. A regex matches no others.
    pub may_describe: Box<dyn Fn(&str) -> bool + Send + Sync>,
}

/// A request that waits for other members. It is dropped unanswered when the shard is.
pub struct Waiter<Response> {
    deliver: Box<dyn FnOnce(Response) + Send>,
    on_timed: Option<Box<dyn FnOnce() + Send>>,
}

impl<Response> Waiter<Response> {
    pub fn new(deliver: impl FnOnce(Response) + Send + 'static) -> Self {
        Self { deliver: Box::new(deliver), on_timed: None }
    }

    /// `tell` is called if the group itself limits how long the request waits for the log.
    pub fn on_timed(self, tell: impl FnOnce() + Send + 'static) -> Self {
        Self { on_timed: Some(Box::new(tell)), ..self }
    }

    pub(super) fn mark_timed(&mut self) {
        if let Some(tell) = self.on_timed.take() {
            tell();
        }
    }

    /// For a refusal, and for a classic group, which knows when its own records are committed.
    pub(super) fn answer(self, response: Response) {
        (self.deliver)(response);
    }
}

/// A [`Waiter`] with its response, held until the records behind that response are committed.
pub struct Answer(Box<dyn FnOnce() + Send>);

impl Answer {
    pub fn deliver(self) {
        (self.0)();
    }
}

/// What a shard knows of the cluster around it.
pub(super) struct Cluster {
    node_id: NodeId,
    pub image: Image,
    pub config: BrokerConfig,
    /// Rises when a topic appears, disappears or gains partitions.
    pub topics_version: u64,
    max_batch_bytes: usize,
}

impl Cluster {
    pub fn new(node_id: NodeId, config: BrokerConfig) -> Self {
        let mut cluster = Self { node_id, image: Image::default(), config, topics_version: 1, max_batch_bytes: 0 };
        cluster.read_configs();
        cluster
    }

    pub fn update(&mut self, image: &Image) {
        let old = std::mem::replace(&mut self.image, image.clone());
        let size = |topic: Option<&Topic>| topic.map(Topic::partition_count);
        if image.topics_changed_since(&old).any(|change| size(change.old) != size(change.new)) {
            self.topics_version += 1;
        }
        if image.configs_changed_since(&old).next().is_some() {
            self.read_configs();
        }
    }

    fn read_configs(&mut self) {
        let overrides = |resource| self.image.configs(&resource).iter();
        self.config = self
            .config
            .with_dynamic(overrides(ConfigResource::cluster()), overrides(ConfigResource::broker(self.node_id)));
        let limit = self.config.topic(overrides(ConfigResource::topic(OFFSETS_TOPIC))).get(topic::MAX_MESSAGE_BYTES);
        self.max_batch_bytes = usize::try_from(limit).unwrap_or(0);
    }

    /// Whether the offsets topic takes a batch with this many bytes of records.
    pub fn fits(&self, record_bytes: usize) -> bool {
        HEADER_LEN + record_bytes <= self.max_batch_bytes
    }
}

/// One operation on one group.
pub(super) struct Step<'a> {
    pub group_id: &'a str,
    pub now: Now,
    pub cluster: &'a Cluster,
    pub log: LogState,
    pub rng: &'a mut fastrand::Rng,
    pub outbox: &'a mut Outbox<Answer>,
}

impl Step<'_> {
    pub fn write(&mut self, record: Record) {
        self.outbox.records.push(record);
    }

    pub fn answer_once_committed<Response: Send + 'static>(&mut self, waiter: Waiter<Response>, response: Response) {
        self.outbox.effects.push(Answer(Box::new(move || waiter.answer(response))));
    }

    /// A deadline for a table of timers.
    pub fn after(&self, delay: Duration) -> Option<Instant> {
        Some(self.now.instant + delay)
    }

    /// The group's own settings, over the broker's.
    pub fn group_config(&self) -> GroupConfig {
        let resource = ConfigResource { kind: ResourceKind::GROUP, name: self.group_id.to_owned() };
        self.cluster.config.group(self.cluster.image.configs(&resource).iter())
    }
}

/// A limit on members, from a setting.
pub(super) fn size_limit(setting: i32) -> usize {
    usize::try_from(setting).unwrap_or(0)
}
