//! What is known of one copy of a segment.

use std::sync::Arc;

use bytes::Bytes;
use kraftd_wire::{LeaderEpoch, NodeId, Offset, Uuid};

/// Names one copy. Each attempt to copy a segment draws a new `id`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct SegmentId {
    pub topic: Arc<str>,
    pub topic_id: Uuid,
    pub partition: i32,
    pub id: Uuid,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RemoteSegment {
    pub id: SegmentId,
    pub start: Offset,
    /// The last offset that it covers.
    pub last: Offset,
    /// Who made the copy.
    pub broker: NodeId,
    pub max_timestamp_ms: i64,
    pub event_time_ms: i64,
    /// Where each leader epoch begins in it, in order. The first begins at `start`.
    pub epochs: Vec<(LeaderEpoch, Offset)>,
    /// Of the segment's file, before any compression or encryption.
    pub size: u64,
    /// What the plug-in keeps with the segment's metadata.
    pub custom: Option<Bytes>,
    /// Whether it is known to abort no transaction.
    pub aborts_nothing: bool,
}
