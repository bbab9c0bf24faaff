//! `.checkpoint` files (KIP-630): a header, the voters if the log keeps them, metadata records, and a footer.

mod reader;
mod writer;

use std::sync::Arc;
use std::{fmt, io};

use bytes::Bytes;
use kraftd_wire::{LeaderEpoch, Offset, ReadAt};

pub use reader::SnapshotReader;
use writer::Encoder;
pub(crate) use writer::PartFile;
pub use writer::SnapshotWriter;

use crate::{RecordError, VoterSet};

/// Where releases of Kafka before 4.4 keep the records that a new cluster starts from, in each log directory.
pub const BOOTSTRAP_FILE: &str = "bootstrap.checkpoint";

/// The end of the log that a snapshot stands for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct SnapshotId {
    pub end_offset: Offset,
    pub epoch: LeaderEpoch,
}

impl SnapshotId {
    /// The snapshot that formatting writes. It stands for no records and is never sent to another replica.
    pub const BOOTSTRAP: Self = Self { end_offset: Offset(0), epoch: LeaderEpoch(0) };

    pub fn file_name(&self) -> String {
        format!("{:020}-{:010}.checkpoint", self.end_offset.0, self.epoch.0)
    }

    /// The reverse of [`SnapshotId::file_name`].
    pub fn from_file_name(name: &str) -> Option<Self> {
        let (offset, epoch) = name.strip_suffix(".checkpoint")?.split_once('-')?;
        let id = Self { end_offset: Offset(offset.parse().ok()?), epoch: LeaderEpoch(epoch.parse().ok()?).known()? };
        (id.file_name() == name).then_some(id)
    }
}

impl fmt::Display for SnapshotId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "offset {} of epoch {}", self.end_offset, self.epoch)
    }
}

/// Why a snapshot cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum SnapshotError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("the batch at byte {position} is damaged: {source}")]
    Damaged { position: u64, source: RecordError },
    #[error("it does not start with a snapshot header")]
    NoHeader,
    #[error("it ends after {size} bytes, without a snapshot footer")]
    CutShort { size: u64 },
}

/// A whole bootstrap checkpoint, which is small enough to hold in memory.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Checkpoint {
    /// The first voters of a quorum at `kraft.version` 1.
    pub voters: Option<VoterSet>,
    /// Framed metadata records.
    pub records: Vec<Bytes>,
}

impl Checkpoint {
    /// The bytes of the file.
    pub fn encode(&self, unix_ms: i64) -> Bytes {
        let (mut encoder, header) = Encoder::start(SnapshotId::BOOTSTRAP.epoch, unix_ms, self.voters.as_ref());
        let mut batches = vec![header];
        batches.extend(self.records.iter().filter_map(|record| encoder.push(record)));
        batches.extend(encoder.finish());
        batches.concat().into()
    }

    pub fn decode(file: Bytes) -> Result<Self, SnapshotError> {
        let size = file.len() as u64;
        let mut reader = SnapshotReader::new(Arc::new(InMemory(file)), size)?;
        let mut records = Vec::new();
        while let Some(batch) = reader.next_batch()? {
            records.extend(batch);
        }
        Ok(Self { voters: reader.into_voters(), records })
    }
}

struct InMemory(Bytes);

impl ReadAt for InMemory {
    fn read_exact_at(&self, buffer: &mut [u8], position: u64) -> io::Result<()> {
        let rest = usize::try_from(position).ok().and_then(|position| self.0.get(position..));
        io::Read::read_exact(&mut rest.unwrap_or_default(), buffer)
    }
}

#[cfg(test)]
mod tests {
    use kraftd_wire::{Endpoint, NodeId, Uuid};

    use super::*;
    use crate::{ReplicaKey, Voter};

    fn checkpoint(record_bytes: usize) -> Checkpoint {
        let key = ReplicaKey { id: NodeId(1), directory_id: Uuid(777) };
        let voter = Voter::new(key, [("CONTROLLER".to_owned(), Endpoint::new("one", 9093))].into());
        let records = (0..5).map(|byte| vec![byte; record_bytes].into()).collect();
        Checkpoint { voters: Some([voter].into_iter().collect()), records }
    }

    #[test]
    fn checkpoints_round_trip_whatever_the_number_of_batches() {
        for checkpoint in [Checkpoint::default(), checkpoint(3), checkpoint(400_000)] {
            assert_eq!(Checkpoint::decode(checkpoint.encode(7)).unwrap(), checkpoint);
        }
    }

    #[test]
    fn a_checkpoint_that_is_cut_short_anywhere_is_refused() {
        let file = checkpoint(3).encode(7);
        for size in 0..file.len() {
            assert!(Checkpoint::decode(file.slice(..size)).is_err(), "{size} bytes");
        }
    }

    #[test]
    fn a_flipped_byte_never_changes_what_is_read() {
        let file = checkpoint(3).encode(7);
        for position in 0..file.len() {
            let mut damaged = file.to_vec();
            damaged[position] ^= 0x80;
            // The checksum does not cover a batch's offset and epoch, which a snapshot does not use.
            assert!(Checkpoint::decode(damaged.into()).ok().is_none_or(|read| read == checkpoint(3)), "{position}");
        }
    }

    #[test]
    fn only_finished_snapshots_have_an_id() {
        let id = SnapshotId { end_offset: Offset(12), epoch: LeaderEpoch(3) };
        assert_eq!(SnapshotId::from_file_name("00000000000000000012-0000000003.checkpoint"), Some(id));
        for name in ["00000000000000000012-0000000003.checkpoint.part", "12-3.checkpoint", BOOTSTRAP_FILE] {
            assert_eq!(SnapshotId::from_file_name(name), None, "{name}");
        }
    }
}
