//! `__cluster_metadata-0`: the log, the snapshots that stand for its deleted beginning, and the voters that both hold.

mod debt;
mod guard;
mod open;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use kraftd_log::{Bound, Disk, DiskFile, Log, LogError};
use kraftd_wire::batch::{self, Batch};
use kraftd_wire::{LeaderEpoch, Offset};
use tracing::{info, warn};

use crate::error::{RaftError, Result};
use crate::record::{self, Control, RecordError};
use crate::snapshot::PartFile;
use crate::voters::VoterHistory;
use crate::{Limits, SnapshotId, SnapshotReader, SnapshotWriter};

pub(crate) use debt::Debt;
pub use guard::{Guarded, accept_loss, guarded};
pub(crate) use guard::{Witness, check_not_diverged, forget_divergence};

/// The partition's folder in the metadata log directory.
pub const METADATA_DIRECTORY: &str = "__cluster_metadata-0";

/// How much of the log is held in memory at once to be replayed.
const READ_BYTES: usize = 1 << 20;

/// Where a log ends, and the epoch of its last record. The greater of two is the more up to date.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct LogEnd {
    pub epoch: LeaderEpoch,
    pub offset: Offset,
}

/// How another replica's log stands to this one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Comparison {
    Prefix,
    /// It has records that this log lacks. Here, the last epoch that both may share ends like this.
    Diverges(LogEnd),
    /// What it needs next has been deleted.
    NeedsSnapshot(SnapshotId),
}

/// A committed batch. One of the quorum's own has no records.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CommittedBatch {
    /// The offset after its last record.
    pub end_offset: Offset,
    pub epoch: LeaderEpoch,
    pub timestamp_ms: i64,
    pub size: usize,
    pub records: Vec<Bytes>,
}

/// What comes next for a reader of the committed log.
pub enum Committed {
    /// Start again from this snapshot.
    Snapshot(SnapshotId, SnapshotReader),
    Batches(Vec<CommittedBatch>),
}

struct Stored {
    size: u64,
    last_timestamp_ms: i64,
}

pub(crate) struct Store {
    pub disk: Arc<dyn Disk>,
    pub dir: PathBuf,
    pub voters: VoterHistory,
    log: Log,
    snapshots: BTreeMap<SnapshotId, Stored>,
    limits: Limits,
    debt: Option<Debt>,
    guard: guard::Guard,
}

impl Store {
    /// Notes the voter sets in `batches`, which follow `offset`, and returns where they end.
    fn track_voters(&mut self, batches: &[u8], mut offset: Offset) -> Result<Offset> {
        for batch in batch::batches(batches) {
            let unreadable = |source| RaftError::Record { offset, source };
            let batch = batch.map_err(|error| unreadable(error.into()))?;
            for control in record::controls(&batch).map_err(unreadable)? {
                if let Control::Voters(voters) = control {
                    self.voters.push(batch.next_offset(), voters);
                }
            }
            offset = batch.next_offset();
        }
        Ok(offset)
    }

    pub fn start_offset(&self) -> Offset {
        self.log.start_offset()
    }

    pub fn end(&self) -> LogEnd {
        let offset = self.log.end_offset();
        LogEnd { offset, epoch: self.epoch_before(offset).unwrap_or_default() }
    }

    /// All below this is known to be committed.
    pub fn high_watermark(&self) -> Offset {
        self.log.high_watermark()
    }

    pub fn commit(&mut self, offset: Offset) {
        self.log.advance_high_watermark(offset);
    }

    fn epoch_at(&self, offset: Offset) -> Option<LeaderEpoch> {
        (self.log.start_offset()..self.log.end_offset()).contains(&offset).then(|| self.log.epoch_at(offset))?
    }

    /// The epoch of the record before `offset`, if the log or a snapshot tells it.
    fn epoch_before(&self, offset: Offset) -> Option<LeaderEpoch> {
        let from_snapshot = || self.snapshots.keys().find(|id| id.end_offset == offset).map(|id| id.epoch);
        self.epoch_at(offset - 1).or_else(from_snapshot).or((offset == Offset(0)).then_some(LeaderEpoch(0)))
    }

    /// The offset of the first record of an epoch after `epoch`, or else the end of the log.
    fn first_offset_after(&self, epoch: LeaderEpoch) -> Offset {
        let (mut low, mut high) = (self.log.start_offset(), self.log.end_offset());
        while low < high {
            let middle = low + (high - low) / 2;
            if self.epoch_at(middle).is_some_and(|found| found > epoch) {
                high = middle;
            } else {
                low = middle + 1;
            }
        }
        low
    }

    /// The newest snapshot that stands for any records.
    fn latest_snapshot(&self) -> Option<SnapshotId> {
        self.snapshots.keys().next_back().copied().filter(|id| *id != SnapshotId::BOOTSTRAP)
    }

    /// The snapshot to start from in place of the records at `offset`. An empty replica takes one if there is one.
    fn snapshot_in_place_of(&self, offset: Offset) -> Option<SnapshotId> {
        self.latest_snapshot().filter(|_| offset == Offset(0) || offset < self.log.start_offset())
    }

    pub fn compare(&self, other: LogEnd) -> Comparison {
        if let Some(id) = self.snapshot_in_place_of(other.offset) {
            return Comparison::NeedsSnapshot(id);
        }
        if other.offset == Offset(0) || self.epoch_before(other.offset) == Some(other.epoch) {
            return Comparison::Prefix;
        }
        let offset = self.first_offset_after(other.epoch);
        match (self.epoch_before(offset).filter(|epoch| *epoch <= other.epoch), self.latest_snapshot()) {
            (None, Some(id)) => Comparison::NeedsSnapshot(id),
            // It ends at this log's start, in an epoch that goes on here.
            (Some(epoch), _) if epoch == other.epoch && other.offset <= offset => Comparison::Prefix,
            (epoch, _) => Comparison::Diverges(LogEnd { epoch: epoch.unwrap_or_default(), offset }),
        }
    }

    /// Whole batches from `offset`: at least one, unless the log ends there.
    pub fn read(&self, offset: Offset, max_bytes: usize) -> Result<Bytes> {
        Ok(self.log.read_bytes(offset, Bound::LogEnd, max_bytes)?)
    }

    pub fn read_committed(&self, offset: Offset) -> Result<Option<Committed>> {
        if let Some(id) = self.snapshot_in_place_of(offset) {
            return Ok(Some(Committed::Snapshot(id, self.read_snapshot(id)?)));
        }
        if offset >= self.high_watermark() {
            return Ok(None);
        }
        let bytes = self.log.read_bytes(offset, Bound::HighWatermark, READ_BYTES)?;
        let batches: std::result::Result<Vec<_>, RecordError> =
            batch::batches(&bytes).map(|batch| CommittedBatch::decode(&batch?)).collect();
        let batches = batches.map_err(|source| RaftError::Record { offset, source })?;
        Ok((!batches.is_empty()).then_some(Committed::Batches(batches)))
    }

    /// Appends batches that this node built, at the end of the log.
    pub fn append(&mut self, batches: &[u8], epoch: LeaderEpoch, now_ms: i64) -> Result<()> {
        let offset = self.log.end_offset();
        let taken = self.log.append_as_follower(batches, epoch, now_ms)?;
        self.track_voters(&batches[..taken], offset).map(drop)
    }

    /// Appends what the leader of `epoch` sent. Returns false, with nothing appended, if that is damaged.
    pub fn append_fetched(&mut self, batches: &[u8], epoch: LeaderEpoch, now_ms: i64) -> Result<bool> {
        let mut end = self.end();
        for batch in batch::batches(batches) {
            match batch.and_then(|batch| batch.verify().map(|()| batch)) {
                Ok(batch) if batch.base_offset() == end.offset && batch.leader_epoch() >= end.epoch => {
                    end = LogEnd { epoch: batch.leader_epoch(), offset: batch.next_offset() };
                }
                found => {
                    let found = found.map(|batch| (batch.base_offset(), batch.leader_epoch()));
                    warn!("Dropping fetched metadata that does not follow {end:?}: {found:?}");
                    return Ok(false);
                }
            }
        }
        match self.append(batches, epoch, now_ms) {
            Err(RaftError::Log(LogError::Refused(error))) => {
                warn!("Dropping fetched metadata that the log refuses: {error}");
                Ok(false)
            }
            result => result.map(|()| true),
        }
    }

    /// Drops the records that cannot be in a log in which the last shared epoch ends at `theirs`.
    pub fn truncate(&mut self, theirs: LogEnd, now_ms: i64) -> Result<()> {
        let diverges_at = self.first_offset_after(theirs.epoch).min(theirs.offset);
        self.check_uncommitted(diverges_at, now_ms)?;
        info!("Truncating the metadata log from {} to {diverges_at}, to match the leader", self.log.end_offset());
        self.log.truncate_to(diverges_at, now_ms)?;
        self.voters.truncate_to(self.log.end_offset());
        self.flush(now_ms)
    }

    pub fn flush(&mut self, now_ms: i64) -> Result<()> {
        Ok(self.log.flush(now_ms)?)
    }

    /// Flushes what the log's own upkeep needs, and with `appends` also every record.
    pub fn flush_if_due(&mut self, appends: bool, now_ms: i64) -> Result<()> {
        let unsynced = self.log.recovery_point() < self.log.end_offset();
        if (appends && unsynced) || self.log.wants_flush(now_ms) { self.flush(now_ms) } else { Ok(()) }
    }

    pub fn close(&mut self, now_ms: i64) -> Result<()> {
        self.log.close(now_ms)?;
        self.sync_committed();
        Ok(())
    }

    fn path(&self, id: SnapshotId) -> PathBuf {
        self.dir.join(id.file_name())
    }

    fn open_snapshot(&self, id: SnapshotId) -> Result<(Arc<dyn DiskFile>, u64)> {
        let path = self.path(id);
        self.disk.open(&path).and_then(|file| Ok((file.clone(), file.size()?))).map_err(RaftError::at(&path))
    }

    fn read_snapshot(&self, id: SnapshotId) -> Result<SnapshotReader> {
        let (file, size) = self.open_snapshot(id)?;
        SnapshotReader::new(file, size).map_err(|source| RaftError::Snapshot { path: self.path(id), source })
    }

    /// The size of the snapshot `id`, if other replicas can fetch it.
    pub fn snapshot_size(&self, id: SnapshotId) -> Option<u64> {
        self.snapshots.get(&id).filter(|_| id != SnapshotId::BOOTSTRAP).map(|stored| stored.size)
    }

    pub fn read_snapshot_bytes(&self, id: SnapshotId, position: u64, len: usize) -> Result<Bytes> {
        let mut bytes = vec![0; len];
        self.open_snapshot(id)?.0.read_exact_at(&mut bytes, position).map_err(RaftError::at(&self.path(id)))?;
        Ok(bytes.into())
    }

    pub fn snapshot_writer(&self, end_offset: Offset, last_timestamp_ms: i64) -> Option<SnapshotWriter> {
        let covered = self.latest_snapshot().map_or(Offset(0), |id| id.end_offset);
        let epoch = self.epoch_before(end_offset)?;
        (covered < end_offset && end_offset <= self.high_watermark()).then(|| SnapshotWriter {
            disk: self.disk.clone(),
            dir: self.dir.clone(),
            id: SnapshotId { end_offset, epoch },
            last_timestamp_ms,
            voters: self.voters.stored_at(end_offset).cloned(),
        })
    }

    /// Takes note of a snapshot that has its real name.
    pub fn add_snapshot(&mut self, id: SnapshotId) -> Result<()> {
        let (_, size) = self.open_snapshot(id)?;
        self.snapshots.insert(id, Stored { size, last_timestamp_ms: self.read_snapshot(id)?.last_timestamp_ms() });
        self.voters.forget_before(id.end_offset);
        Ok(())
    }

    pub fn begin_download(&self, id: SnapshotId) -> Result<PartFile> {
        PartFile::create(self.disk.clone(), &self.dir, id, "fetched").map_err(RaftError::at(&self.dir))
    }

    /// Puts a whole, verified snapshot of the leader's in the place of the log.
    pub fn install(&mut self, download: PartFile, now_ms: i64) -> Result<()> {
        let id = download.id;
        download.publish().map_err(RaftError::at(&self.path(id)))?;
        self.add_snapshot(id)?;
        self.recover(now_ms)
    }

    /// Moves the start of the log from snapshot to snapshot while there is too much, or it is too old.
    pub fn trim(&mut self, now_ms: i64) -> Result<()> {
        // One that was being written while a newer one was fetched can lie before the start.
        self.delete_snapshots_before(self.log.start_offset())?;
        while let Some((id, next)) = self.snapshots.iter().find(|(id, _)| id.end_offset > self.log.start_offset()) {
            let size = self.log.size() + self.snapshots.values().map(|stored| stored.size).sum::<u64>();
            let too_much = self.limits.retention_bytes.is_some_and(|limit| size > limit);
            let too_old = self.limits.retention_ms.is_some_and(|ms| now_ms.saturating_sub(next.last_timestamp_ms) > ms);
            if !too_much && !too_old {
                break;
            }
            self.start_at(id.end_offset, now_ms)?;
        }
        Ok(())
    }

    /// Deletes all that the latest snapshot stands for. A segment that also holds later records goes the next time.
    pub fn shed(&mut self, now_ms: i64) -> Result<()> {
        let Some(latest) = self.latest_snapshot() else { return Ok(()) };
        if let Some(active) = self.log.segments().last() {
            self.log.close_segment(active.base_offset, now_ms)?;
        }
        self.start_at(latest.end_offset, now_ms)
    }

    fn start_at(&mut self, start: Offset, now_ms: i64) -> Result<()> {
        self.log.advance_start_offset(start)?;
        self.log.enforce_retention(now_ms)?;
        self.flush(now_ms)?;
        self.delete_snapshots_before(start)
    }

    fn delete_snapshots_before(&mut self, offset: Offset) -> Result<()> {
        while let Some(id) = self.snapshots.keys().next().copied().filter(|id| id.end_offset < offset) {
            self.disk.remove_file(&self.path(id)).map_err(RaftError::at(&self.path(id)))?;
            self.snapshots.remove(&id);
        }
        Ok(())
    }
}

impl CommittedBatch {
    fn decode(batch: &Batch<'_>) -> std::result::Result<Self, RecordError> {
        batch.verify()?;
        Ok(Self {
            end_offset: batch.next_offset(),
            epoch: batch.leader_epoch(),
            timestamp_ms: batch.max_timestamp(),
            size: batch.size(),
            records: record::values(batch)?,
        })
    }
}
