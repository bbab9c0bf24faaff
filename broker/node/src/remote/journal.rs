//! `__remote_log_metadata`, as this broker has read it, and writing to it. It does both as an ordinary client.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use kraftd_protocol::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kraftd_protocol::produce_request::{PartitionProduceData, TopicProduceData};
use kraftd_protocol::{ListOffsetsRequest, ProduceRequest};
use kraftd_remote::archive::ArchiveError;
use kraftd_remote::metadata::{Catalog, Copies, Event, State, TOPIC, shard_of};
use kraftd_remote::{RemoteSegment, SegmentId};
use kraftd_replication::PartitionKey;
use kraftd_wire::batch::BatchBuilder;
use kraftd_wire::{ErrorCode, Instant, LeaderEpoch, NodeId, Offset, Records, Uuid};
use parking_lot::Mutex;

use super::health::{Halt, TieringReason};
use crate::peer::Dialer;
use crate::shared::Shared;
use crate::signal::Signal;
use crate::special_times::{EARLIEST, LATEST};
use crate::to_brokers::ToBrokers;

/// For the topic to be created, a leader to be elected, or a write to be replicated.
const PATIENCE: Duration = Duration::from_secs(20);
pub(super) const PAUSE: Duration = Duration::from_millis(250);

/// How far one partition of the topic has been read.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Shard {
    pub position: Offset,
    /// Until it has once been read to its end, it passes through old states.
    pub is_loaded: bool,
}

#[derive(Default)]
pub(super) struct Read {
    pub topic_id: Uuid,
    pub shards: Vec<Shard>,
    pub catalog: Catalog,
}

impl Read {
    fn shard(&self, index: i32) -> Option<Shard> {
        self.shards.get(usize::try_from(index).ok()?).copied().filter(|shard| shard.is_loaded)
    }

    fn shard_of(&self, (topic_id, partition): PartitionKey) -> i32 {
        shard_of(topic_id, partition, self.shards.len())
    }
}

pub(crate) struct Journal {
    pub(super) shared: Arc<Shared>,
    pub(super) brokers: ToBrokers,
    /// It may be taken under a partition's lock, and never the other way round.
    pub(super) read: Mutex<Read>,
    pub(super) advanced: Signal<()>,
}

impl Journal {
    pub(super) fn new(dialer: &Dialer) -> Self {
        let brokers = ToBrokers::new(dialer, "tiering");
        Self { shared: dialer.shared.clone(), brokers, read: Mutex::default(), advanced: Signal::default() }
    }

    /// Shows a partition's copies, once they are known. They may be a moment behind.
    pub fn look<T>(&self, key: PartitionKey, look: impl FnOnce(&Copies) -> T) -> Option<T> {
        let read = self.read.lock();
        read.shard(read.shard_of(key)).map(|_| look(read.catalog.of(key)))
    }

    /// Shows the whole catalog, and how far each shard that is loaded has been read.
    pub fn survey<T>(&self, look: impl FnOnce(&mut Catalog, &dyn Fn(i32) -> Option<Offset>) -> T) -> T {
        let Read { catalog, shards, .. } = &mut *self.read.lock();
        let position = |index: i32| shards.get(index as usize).filter(|it| it.is_loaded).map(|it| it.position);
        look(catalog, &position)
    }

    /// Notes what a use of a copy has shown of it.
    pub fn judge<T>(&self, copy: &SegmentId, outcome: &Result<T, ArchiveError>) {
        if !matches!(outcome, Err(ArchiveError::Store(_))) {
            self.read.lock().catalog.set_doubted(copy, outcome.is_err());
        }
    }

    /// Ends once all is known that has been recorded of the partition by now.
    pub async fn catch_up(&self, key: PartitionKey) -> Result<(), Halt> {
        let deadline = self.shared.after(PATIENCE);
        let attempt = || async move {
            let shard = self.read.lock().shard_of(key);
            let end = self.end_of(shard, deadline).await?;
            self.reach(shard, end, deadline).await?;
            // The topic may only just have been found.
            if self.read.lock().shard_of(key) == shard { Ok(()) } else { Err(ErrorCode::LEADER_NOT_AVAILABLE) }
        };
        self.persist(deadline, attempt).await
    }

    /// As [`Self::catch_up`], with proof that the answer was not a deposed leader's, which lacks the latest records.
    pub async fn catch_up_surely(&self, key: PartitionKey, metadata_is_current: impl Future<Output = bool>) -> bool {
        let leader = || {
            let shard = self.read.lock().shard_of(key);
            self.leader_of(shard).ok()
        };
        let asked = leader();
        self.catch_up(key).await.is_ok() && metadata_is_current.await && asked.is_some() && leader() == asked
    }

    /// Records that a copy has begun, and reads that back.
    pub async fn add(&self, segment: &RemoteSegment) -> Result<(), Halt> {
        let shard = self.read.lock().shard_of((segment.id.topic_id, segment.id.partition));
        self.write(shard, &[Event::Added(segment.clone())]).await
    }

    /// Records the next state of some copies of one partition, and reads that back. A move may have been dropped.
    pub async fn update(&self, segments: &[Arc<RemoteSegment>], state: State) -> Result<(), Halt> {
        let Some(first) = segments.first() else { return Ok(()) };
        let time_ms = self.shared.now().unix_ms;
        let event = |segment: &Arc<RemoteSegment>| Event::Updated {
            id: segment.id.clone(),
            state,
            custom: segment.custom.clone(),
            broker: self.shared.id,
            time_ms,
        };
        let shard = self.read.lock().shard_of((first.id.topic_id, first.id.partition));
        self.write(shard, &Vec::from_iter(segments.iter().map(event))).await
    }

    /// A repeat of any record changes nothing, so this needs no producer id.
    async fn write(&self, shard: i32, events: &[Event]) -> Result<(), Halt> {
        let mut batch = BatchBuilder::new(Offset(0), LeaderEpoch::NONE);
        events.iter().for_each(|event| batch.push(self.shared.now().unix_ms, None, Some(&event.encode())));
        let batch = &batch.finish();
        let deadline = self.shared.after(PATIENCE);
        let attempt = || async move {
            let first = self.produce(shard, batch.clone(), deadline).await?;
            self.reach(shard, first + events.len() as i64, deadline).await
        };
        self.persist(deadline, attempt).await
    }

    async fn persist<F>(&self, deadline: Instant, attempt: impl Fn() -> F) -> Result<(), Halt>
    where
        F: Future<Output = Result<(), ErrorCode>>,
    {
        loop {
            match attempt().await {
                Ok(()) => return Ok(()),
                Err(code) if code.is_retriable() && self.shared.after(PAUSE) < deadline => {}
                Err(code) => return Err(TieringReason::MetadataUnavailable.with(self.explain(code)).into()),
            }
            self.shared.sleep(PAUSE).await;
        }
    }

    fn explain(&self, code: ErrorCode) -> String {
        if self.shared.metadata.peek().image.topic(TOPIC).is_none() {
            return format!(
                "{TOPIC} does not exist. It needs as many brokers as \
                 rlmm.config.remote.log.metadata.topic.replication.factor says"
            );
        }
        format!("{TOPIC} gives {code}")
    }

    async fn reach(&self, shard: i32, end: Offset, deadline: Instant) -> Result<(), ErrorCode> {
        let reached = self.advanced.wait_until(|_| self.read.lock().shard(shard).is_some_and(|it| it.position >= end));
        self.shared.until(deadline, reached).await.map(drop).ok_or(ErrorCode::REQUEST_TIMED_OUT)
    }

    fn leader_of(&self, shard: i32) -> Result<(NodeId, LeaderEpoch), ErrorCode> {
        let metadata = self.shared.metadata.peek();
        let topic = metadata.image.topic(TOPIC).filter(|topic| topic.id == self.read.lock().topic_id);
        let state = topic.and_then(|topic| topic.partition(shard)).ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)?;
        Ok((state.leader.known().ok_or(ErrorCode::LEADER_NOT_AVAILABLE)?, state.leader_epoch))
    }

    async fn end_of(&self, shard: i32, deadline: Instant) -> Result<Offset, ErrorCode> {
        self.list_offset(shard, LATEST, deadline).await
    }

    pub(super) async fn start_of(&self, shard: i32) -> Result<Offset, ErrorCode> {
        self.list_offset(shard, EARLIEST, self.shared.after(PATIENCE)).await
    }

    async fn list_offset(&self, shard: i32, timestamp: i64, deadline: Instant) -> Result<Offset, ErrorCode> {
        let (leader, current_leader_epoch) = self.leader_of(shard)?;
        let wanted =
            ListOffsetsPartition { partition_index: shard, current_leader_epoch, timestamp, ..Default::default() };
        let topics = vec![ListOffsetsTopic { name: TOPIC.to_owned(), partitions: vec![wanted], ..Default::default() }];
        let request = ListOffsetsRequest { replica_id: NodeId::NONE, topics, ..Default::default() };
        let response = self.brokers.call(leader, &request, deadline).await?;
        let answer = response.topics.iter().flat_map(|topic| &topic.partitions).next();
        let answer = answer.ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)?;
        answer.error_code.into_result().map(|()| answer.offset)
    }

    async fn produce(&self, shard: i32, batch: Bytes, deadline: Instant) -> Result<Offset, ErrorCode> {
        let (leader, _) = self.leader_of(shard)?;
        let data = PartitionProduceData { index: shard, records: Some(Records::Memory(batch)), ..Default::default() };
        let topic = TopicProduceData {
            name: TOPIC.to_owned(),
            topic_id: self.read.lock().topic_id,
            partition_data: vec![data],
            ..Default::default()
        };
        let timeout_ms = PATIENCE.as_millis() as i32 / 2;
        let request = ProduceRequest { acks: -1, timeout_ms, topic_data: vec![topic], ..Default::default() };
        let response = self.brokers.call(leader, &request, deadline).await?;
        let answer = response.responses.first().and_then(|topic| topic.partition_responses.first());
        let answer = answer.ok_or(ErrorCode::NETWORK_EXCEPTION)?;
        answer.error_code.into_result().map(|()| answer.base_offset)
    }
}
