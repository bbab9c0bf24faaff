//! What a backup needs of the cluster that it follows. All of it is what any client may ask.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use kraftd_wire::{LeaderEpoch, NodeId, Offset, TopicPartition};

use crate::format::{Catalog, PartitionId};

/// Why the cluster gave no answer, for people. Every call can be made again.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct SourceError(pub String);

pub type Offsets = BTreeMap<PartitionId, Offset>;
/// Some partitions may be answered while others are refused.
pub type Answers<T> = Result<BTreeMap<PartitionId, Result<T, SourceError>>, SourceError>;

/// The cluster, and the clock that stamps its restore points. Each call ends within a limit of time.
pub trait Source {
    fn now_ms(&self) -> i64;

    fn pause(&self, duration: Duration) -> impl Future<Output = ()>;

    /// It fails if the coordinators' topics are there and hidden from this client.
    fn layout(&self) -> impl Future<Output = Result<Layout, SourceError>>;

    /// The partitions as one broker knows them.
    fn layout_at(&self, broker: NodeId) -> impl Future<Output = Result<Layout, SourceError>>;

    /// With those of the topics in `layout` that are still there.
    fn catalog(&self, layout: &Layout) -> impl Future<Output = Result<Catalog, SourceError>>;

    fn offsets(&self, leader: NodeId, partitions: &[&Partition], edge: Edge) -> impl Future<Output = Answers<Offset>>;

    /// Reads below the high watermark, whether or not transactions are open. It does not wait for records.
    fn fetch(&self, leader: NodeId, wanted: &[Wanted], max_bytes: usize) -> impl Future<Output = Answers<Fetched>>;
}

#[derive(Debug, Clone, Default)]
pub struct Layout {
    pub cluster_id: String,
    /// The brokers' advertised addresses.
    pub addresses: BTreeMap<NodeId, String>,
    pub partitions: BTreeMap<PartitionId, Partition>,
}

#[derive(Debug, Clone)]
pub struct Partition {
    pub id: PartitionId,
    pub name: TopicPartition,
    pub leader: Option<NodeId>,
    pub leader_epoch: LeaderEpoch,
    pub replicas: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Edge {
    Start,
    HighWatermark,
}

#[derive(Debug, Clone, Copy)]
pub struct Wanted {
    pub id: PartitionId,
    pub leader_epoch: LeaderEpoch,
    pub offset: Offset,
    /// That of the batch before `offset`.
    pub last_epoch: LeaderEpoch,
}

#[derive(Debug, Clone)]
pub enum Fetched {
    /// There may be none, and the last may be cut short.
    Batches {
        bytes: Bytes,
        high_watermark: Offset,
    },
    /// The leader's last epoch up to the one that was given, and where that ends in its log.
    Diverged {
        epoch: LeaderEpoch,
        end: Offset,
    },
    OutOfRange,
}
