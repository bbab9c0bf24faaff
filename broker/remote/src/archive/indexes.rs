//! The files that are stored with a segment, each in Kafka's own format.

use bytes::Bytes;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Indexes {
    pub offset: Bytes,
    pub time: Bytes,
    /// The snapshot of producers at the segment's end.
    pub producers: Bytes,
    /// The text of a `leader-epoch-checkpoint`.
    pub epochs: Bytes,
    pub aborted: Option<Bytes>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum IndexKind {
    Offset,
    Time,
    Producers,
    Epochs,
    Aborted,
}
