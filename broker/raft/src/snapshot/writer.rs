//! Writes a snapshot under a temporary name, so that one with its real name is always whole.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use kraftd_log::{Disk, DiskFile};
use kraftd_protocol::{Message, SnapshotFooterRecord, SnapshotHeaderRecord};
use kraftd_wire::batch::{BatchBuilder, ControlType};
use kraftd_wire::{LeaderEpoch, Offset};

use super::{SnapshotError, SnapshotId, SnapshotReader};
use crate::{VoterSet, record};

/// A batch is closed before it would grow past this.
const BATCH_BYTES: usize = 1 << 20;

/// Turns records into the batches of a snapshot.
pub(super) struct Encoder {
    epoch: LeaderEpoch,
    timestamp_ms: i64,
    batch: BatchBuilder,
}

impl Encoder {
    /// The encoder, and the batch that opens the file.
    pub fn start(epoch: LeaderEpoch, timestamp_ms: i64, voters: Option<&VoterSet>) -> (Self, Bytes) {
        let mut encoder = Self { epoch, timestamp_ms, batch: BatchBuilder::new(Offset(0), epoch) };
        let header = SnapshotHeaderRecord { last_contained_log_timestamp: timestamp_ms, ..Default::default() };
        encoder.batch.push_control(timestamp_ms, ControlType::SnapshotHeader, &header.encode(0));
        if let Some(voters) = voters {
            record::push_version_and_voters(&mut encoder.batch, voters, timestamp_ms);
        }
        let header = encoder.close_batch();
        (encoder, header)
    }

    /// Adds a record, and yields the batch before it if that one is full.
    pub fn push(&mut self, record: &[u8]) -> Option<Bytes> {
        let full = !self.batch.is_empty() && self.batch.size() + record.len() > BATCH_BYTES;
        let closed = full.then(|| self.close_batch());
        self.batch.push(self.timestamp_ms, None, Some(record));
        closed
    }

    /// The batches that end the file.
    pub fn finish(mut self) -> impl Iterator<Item = Bytes> {
        let last = (!self.batch.is_empty()).then(|| self.close_batch());
        let footer = SnapshotFooterRecord::default().encode(0);
        self.batch.push_control(self.timestamp_ms, ControlType::SnapshotFooter, &footer);
        last.into_iter().chain([self.batch.finish()])
    }

    fn close_batch(&mut self) -> Bytes {
        let next = BatchBuilder::new(self.batch.next_offset(), self.epoch);
        std::mem::replace(&mut self.batch, next).finish()
    }
}

/// A snapshot that is not whole yet. Dropping it removes the file.
pub(crate) struct PartFile {
    disk: Arc<dyn Disk>,
    dir: PathBuf,
    path: PathBuf,
    file: Arc<dyn DiskFile>,
    pub id: SnapshotId,
    pub size: u64,
}

impl PartFile {
    /// `origin` keeps a download and a local write of the same snapshot apart.
    pub fn create(disk: Arc<dyn Disk>, dir: &Path, id: SnapshotId, origin: &str) -> io::Result<Self> {
        let path = dir.join(id.file_name()).with_extension(format!("{origin}.checkpoint.part"));
        Ok(Self { file: disk.create(&path)?, disk, dir: dir.to_owned(), path, id, size: 0 })
    }

    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all_at(&[bytes], self.size)?;
        self.size += bytes.len() as u64;
        Ok(())
    }

    /// Reads the file through to its footer.
    pub fn verify(&self) -> Result<(), SnapshotError> {
        let mut reader = SnapshotReader::new(self.file.clone(), self.size)?;
        while reader.next_batch()?.is_some() {}
        Ok(())
    }

    /// Makes the snapshot durable under its real name.
    pub fn publish(self) -> io::Result<()> {
        self.file.sync()?;
        self.disk.rename(&self.path, &self.dir.join(self.id.file_name()))?;
        self.disk.sync_dir(&self.dir)
    }
}

impl Drop for PartFile {
    fn drop(&mut self) {
        // It is gone if it was published, and what cannot be removed now is removed at the next start.
        self.disk.remove_file(&self.path).ok();
    }
}

/// Leave to write one snapshot of committed metadata. It touches no state of the quorum's, so it can run on any thread.
pub struct SnapshotWriter {
    pub(crate) disk: Arc<dyn Disk>,
    pub(crate) dir: PathBuf,
    pub(crate) id: SnapshotId,
    pub(crate) last_timestamp_ms: i64,
    pub(crate) voters: Option<VoterSet>,
}

impl SnapshotWriter {
    /// Writes `records` durably. Hand the id to [`Raft::handle_snapshot_written`](crate::Raft::handle_snapshot_written).
    pub fn write(self, records: impl IntoIterator<Item = Bytes>) -> io::Result<SnapshotId> {
        let mut file = PartFile::create(self.disk, &self.dir, self.id, "local")?;
        let (mut encoder, header) = Encoder::start(self.id.epoch, self.last_timestamp_ms, self.voters.as_ref());
        file.append(&header)?;
        records.into_iter().filter_map(|record| encoder.push(&record)).try_for_each(|batch| file.append(&batch))?;
        encoder.finish().try_for_each(|batch| file.append(&batch))?;
        file.publish()?;
        Ok(self.id)
    }
}
