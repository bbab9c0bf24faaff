//! Control records: their keys, and the markers that end transactions.

use bytes::Bytes;

use super::{BatchBuilder, BatchError, Producer, Record};
use crate::{LeaderEpoch, Offset};

/// What a control record is, as its key says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ControlType {
    Abort,
    Commit,
    LeaderChange,
    SnapshotHeader,
    SnapshotFooter,
    KRaftVersion,
    Voters,
    /// From a newer Kafka; readers skip it.
    Unknown(i16),
}

impl ControlType {
    /// The record's key: a version, then the type.
    pub fn key(self) -> [u8; 4] {
        let id: i16 = match self {
            Self::Abort => 0,
            Self::Commit => 1,
            Self::LeaderChange => 2,
            Self::SnapshotHeader => 3,
            Self::SnapshotFooter => 4,
            Self::KRaftVersion => 5,
            Self::Voters => 6,
            Self::Unknown(id) => id,
        };
        let [high, low] = id.to_be_bytes();
        [0, 0, high, low]
    }

    /// Reads a control record's key. Later versions may only add to its end.
    pub fn from_key(key: Option<&[u8]>) -> Result<Self, BatchError> {
        let Some(&[0..0x80, _, high, low, ..]) = key else {
            return Err(BatchError::Record("a control record's key is not a version and a type"));
        };
        Ok(match i16::from_be_bytes([high, low]) {
            0 => Self::Abort,
            1 => Self::Commit,
            2 => Self::LeaderChange,
            3 => Self::SnapshotHeader,
            4 => Self::SnapshotFooter,
            5 => Self::KRaftVersion,
            6 => Self::Voters,
            id => Self::Unknown(id),
        })
    }
}

/// The end of a transaction in one partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Marker {
    pub commit: bool,
    pub coordinator_epoch: i32,
}

impl Marker {
    /// The batch that ends `producer`'s transaction. The log gives it its offset and leader epoch.
    pub fn to_batch(self, producer: Producer, timestamp: i64) -> Bytes {
        let mut builder = BatchBuilder::new(Offset(0), LeaderEpoch::NONE).producer(producer, -1).transactional();
        let kind = if self.commit { ControlType::Commit } else { ControlType::Abort };
        let [a, b, c, d] = self.coordinator_epoch.to_be_bytes();
        builder.push_control(timestamp, kind, &[0, 0, a, b, c, d]);
        builder.finish()
    }

    /// The marker in a control record, if it is one.
    pub fn from_record(record: &Record<'_>) -> Result<Option<Self>, BatchError> {
        let commit = match ControlType::from_key(record.key)? {
            ControlType::Commit => true,
            ControlType::Abort => false,
            _ => return Ok(None),
        };
        let Some(&[0..0x80, _, a, b, c, d, ..]) = record.value else {
            return Err(BatchError::Record("a transaction marker's value is not a version and a coordinator epoch"));
        };
        Ok(Some(Self { commit, coordinator_epoch: i32::from_be_bytes([a, b, c, d]) }))
    }
}
