//! What a batch of the log or of a snapshot holds: the quorum's own control records, or metadata that it only carries.

use bytes::Bytes;
use kraftd_protocol::{KRaftVersionRecord, Message, VotersRecord};
use kraftd_wire::DecodeError;
use kraftd_wire::batch::{Batch, BatchBuilder, BatchError, ControlType, Scratch};

use crate::{KRAFT_VERSIONS, VoterSet};

/// A batch that cannot be understood.
#[derive(Debug, thiserror::Error)]
pub enum RecordError {
    #[error(transparent)]
    Batch(#[from] BatchError),
    #[error("a control record is malformed: {0}")]
    Control(#[from] DecodeError),
    #[error("a record has no value")]
    NoValue,
    #[error("a record names no voters")]
    NoVoters,
    #[error("the quorum is at kraft.version {0}, and this release speaks {KRAFT_VERSIONS:?}; run a newer release")]
    KraftVersion(i16),
}

/// The control records that a reader acts on.
#[derive(Debug)]
pub(crate) enum Control {
    SnapshotHeader { last_timestamp_ms: i64 },
    SnapshotFooter,
    Voters(VoterSet),
}

/// The control records of `batch`; none if it holds metadata.
pub(crate) fn controls(batch: &Batch<'_>) -> Result<Vec<Control>, RecordError> {
    let mut found = Vec::new();
    if !batch.is_control() {
        return Ok(found);
    }
    for record in batch.records(&mut Scratch::default())? {
        let record = record?;
        let value = Bytes::copy_from_slice(record.value.ok_or(RecordError::NoValue)?);
        match ControlType::from_key(record.key)? {
            ControlType::SnapshotHeader => {
                let header = kraftd_protocol::SnapshotHeaderRecord::decode(value, 0)?;
                found.push(Control::SnapshotHeader { last_timestamp_ms: header.last_contained_log_timestamp });
            }
            ControlType::SnapshotFooter => found.push(Control::SnapshotFooter),
            ControlType::Voters => match VoterSet::from(&VotersRecord::decode(value, 0)?) {
                voters if voters.is_empty() => return Err(RecordError::NoVoters),
                voters => found.push(Control::Voters(voters)),
            },
            // Level 1 always comes in one batch with the first voters, so having those stands for it.
            ControlType::KRaftVersion => match KRaftVersionRecord::decode(value, 0)?.kraft_version {
                level if KRAFT_VERSIONS.contains(&level) => {}
                level => return Err(RecordError::KraftVersion(level)),
            },
            _ => {}
        }
    }
    Ok(found)
}

/// The metadata records of `batch`; none if it is a control batch.
pub(crate) fn values(batch: &Batch<'_>) -> Result<Vec<Bytes>, RecordError> {
    if batch.is_control() {
        return Ok(Vec::new());
    }
    let mut scratch = Scratch::default();
    let records = batch.records(&mut scratch)?;
    records.map(|record| Ok(Bytes::copy_from_slice(record?.value.ok_or(RecordError::NoValue)?))).collect()
}

/// Adds `voters` to a control batch, after the `kraft.version` that lets a log hold them.
pub(crate) fn push_version_and_voters(batch: &mut BatchBuilder, voters: &VoterSet, unix_ms: i64) {
    let version = KRaftVersionRecord { kraft_version: 1, ..Default::default() };
    batch.push_control(unix_ms, ControlType::KRaftVersion, &version.encode(0));
    push_voters(batch, voters, unix_ms);
}

pub(crate) fn push_voters(batch: &mut BatchBuilder, voters: &VoterSet, unix_ms: i64) {
    batch.push_control(unix_ms, ControlType::Voters, &VotersRecord::from(voters).encode(0));
}
