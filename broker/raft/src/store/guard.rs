//! Keeps committed metadata from a quorum that has lost it, across restarts.
//!
//! Two small files beside the log serve that, which Apache Kafka passes over. One says how far the log is committed.
//! The other says that the quorum was found to lack some of it, and keeps the node from starting: that quorum's log
//! grows, and could soon be taken for a continuation of this one.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kraftd_log::{Disk, DiskFile, unless_missing};
use kraftd_wire::batch::{self, crc32c};
use kraftd_wire::{LeaderEpoch, Offset};
use tracing::warn;

use super::{Debt, LogEnd, METADATA_DIRECTORY, Store};
use crate::error::{RaftError, Result};
use crate::{SnapshotId, quorum_state};

const COMMITTED_FILE: &str = "kraftd-committed";
const DIVERGED_FILE: &str = "kraftd-diverged";

/// How far the log has been committed, in this process or an earlier one.
#[derive(Default)]
pub(super) struct Guard {
    committed: Offset,
    file: Option<Arc<dyn DiskFile>>,
    is_failing: bool,
}

/// The last committed batch, which the leader must have too. Epochs and offsets cannot show that, since a quorum that
/// has started over uses the same ones again.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Witness {
    /// Where the log ends without it.
    pub before: LogEnd,
    pub crc: u32,
}

/// What the two files say.
#[derive(Debug, Clone, Copy)]
pub struct Guarded {
    /// All before this offset was committed.
    pub committed: Option<Offset>,
    /// The quorum was found to lack some of that.
    pub has_diverged: bool,
}

/// Reads the guard of the replica in `log_dir`, which may be running.
pub fn guarded(disk: &dyn Disk, log_dir: &Path) -> io::Result<Guarded> {
    let read = |name| disk.read(&log_dir.join(METADATA_DIRECTORY).join(name));
    let committed = read(COMMITTED_FILE)?.as_deref().and_then(decode).map(|end| end.offset);
    Ok(Guarded { committed, has_diverged: read(DIVERGED_FILE)?.is_some() })
}

/// Lets the stopped replica in `log_dir` follow a quorum that lacks metadata which it saw committed. It starts empty,
/// since nothing shows how much of its log that quorum shares. Gives the folder to which its files went, if it had any.
pub fn accept_loss(disk: &dyn Disk, log_dir: &Path, may_vote: bool, unix_ms: i64) -> Result<Option<PathBuf>> {
    let dir = log_dir.join(METADATA_DIRECTORY);
    let accept = || -> io::Result<Option<PathBuf>> {
        let entries = unless_missing(disk.list(&dir))?.unwrap_or_default();
        let files: Vec<_> = entries.iter().filter(|entry| !entry.is_dir).map(|entry| &*entry.name).collect();
        if files.is_empty() {
            return Ok(None);
        }
        let aside = dir.join(format!("abandoned-{unix_ms}"));
        disk.create_dir_all(&aside)?;
        // Nothing starts on half of the files.
        if !files.contains(&DIVERGED_FILE) {
            disk.replace(&dir.join(DIVERGED_FILE), b"0\n")?;
        }
        // A vote is never forgotten. But an observer's epoch would only keep it from a quorum that is in an earlier one.
        let stays = |name: &str| name == DIVERGED_FILE || (may_vote && name == quorum_state::FILE);
        for name in files.into_iter().filter(|name| !stays(name)) {
            disk.rename(&dir.join(name), &aside.join(name))?;
        }
        disk.sync_dir(&aside)?;
        disk.sync_dir(&dir)?;
        if may_vote {
            // The quorum may count on records that have just been moved.
            Debt::Unknown.save(disk, &dir)?;
        }
        forget_divergence(disk, &dir).map(|()| Some(aside))
    };
    accept().map_err(RaftError::at(&dir))
}

pub(crate) fn forget_divergence(disk: &dyn Disk, dir: &Path) -> io::Result<()> {
    unless_missing(disk.remove_file(&dir.join(DIVERGED_FILE)))?;
    disk.sync_dir(dir)
}

/// Refuses a log that the quorum was found to have left.
pub(crate) fn check_not_diverged(disk: &dyn Disk, log_dir: &Path) -> Result<()> {
    let path = log_dir.join(METADATA_DIRECTORY).join(DIVERGED_FILE);
    match disk.read(&path).map_err(RaftError::at(&path))? {
        Some(text) => Err(RaftError::StillDiverged { at: String::from_utf8_lossy(&text).trim().to_owned() }),
        None => Ok(()),
    }
}

/// Always of one length, so that it is written in place and needs no room.
pub(super) fn encode(end: LogEnd) -> String {
    let text = format!("{:010} {:020}", end.epoch.0, end.offset.0);
    format!("{text} {:08x}\n", crc32c(text.as_bytes()))
}

pub(super) fn decode(bytes: &[u8]) -> Option<LogEnd> {
    let mut fields = std::str::from_utf8(bytes).ok()?.split(' ');
    let epoch = LeaderEpoch(fields.next()?.parse().ok()?);
    let end = LogEnd { epoch, offset: Offset(fields.next()?.parse().ok()?) };
    (encode(end).as_bytes() == bytes).then_some(end)
}

impl Store {
    /// Takes up what an earlier process knew to be committed, as far as this log is still that one. A power loss may
    /// have cut it, and Apache Kafka may have run on it since.
    pub fn recall_committed(&mut self) -> Result<Option<Witness>> {
        let path = self.dir.join(COMMITTED_FILE);
        let Some(noted) = self.disk.read(&path).map_err(RaftError::at(&path))?.as_deref().and_then(decode) else {
            return Ok(None);
        };
        self.guard.file = Some(self.disk.open(&path).map_err(RaftError::at(&path))?);
        let offset = noted.offset.min(self.end().offset);
        if offset <= self.high_watermark() || self.epoch_before(offset) != Some(noted.epoch) {
            return Ok(None);
        }
        self.guard.committed = offset;
        let bytes = self.read(offset - 1, 1)?;
        let last = batch::batches(&bytes).next().and_then(std::result::Result::ok);
        Ok(last.and_then(|last| {
            let before = LogEnd { epoch: self.epoch_before(last.base_offset())?, offset: last.base_offset() };
            Some(Witness { before, crc: last.crc() })
        }))
    }

    /// Notes the high watermark for the next process. It is synced only at the end, since an older one is true too.
    pub fn note_committed(&mut self) {
        let offset = self.high_watermark();
        let Some(epoch) = self.epoch_before(offset).filter(|_| offset > self.guard.committed) else { return };
        self.guard.committed = offset;
        let written = self.write_committed(LogEnd { epoch, offset });
        if let (false, Err(error)) = (std::mem::replace(&mut self.guard.is_failing, written.is_err()), written) {
            warn!("Cannot note in {COMMITTED_FILE} how far the metadata log is committed: {error}");
        }
    }

    fn write_committed(&mut self, end: LogEnd) -> io::Result<()> {
        let file = match self.guard.file.take() {
            Some(file) => file,
            None => self.disk.create(&self.dir.join(COMMITTED_FILE))?,
        };
        self.guard.file.insert(file).write_all_at(&[encode(end).as_bytes()], 0)
    }

    pub(super) fn sync_committed(&self) {
        let synced = self.guard.file.as_ref().map(|file| file.sync().and_then(|()| self.disk.sync_dir(&self.dir)));
        if let Some(Err(error)) = synced {
            warn!("Cannot sync {COMMITTED_FILE}: {error}");
        }
    }

    fn committed(&self) -> Offset {
        self.guard.committed.max(self.high_watermark())
    }

    /// Fails unless the log may be given up from `offset` on.
    pub(super) fn check_uncommitted(&mut self, offset: Offset, now_ms: i64) -> Result<()> {
        if offset < self.committed() { Err(self.diverge(offset, now_ms)) } else { Ok(()) }
    }

    /// Fails unless the leader's snapshot `id` can stand for all that is committed here.
    pub fn check_snapshot(&mut self, id: SnapshotId, now_ms: i64) -> Result<()> {
        if self.epoch_before(self.committed()).is_some_and(|epoch| id.epoch < epoch) {
            return Err(self.diverge(self.first_offset_after(id.epoch).min(id.end_offset), now_ms));
        }
        self.check_uncommitted(id.end_offset, now_ms)
    }

    /// Makes the copy and the finding durable, and gives the error to stop with.
    pub fn diverge(&mut self, diverges_at: Offset, now_ms: i64) -> RaftError {
        let text = format!("{diverges_at}\n");
        if let Err(error) = self.disk.replace(&self.dir.join(DIVERGED_FILE), text.as_bytes()) {
            warn!("Cannot write {DIVERGED_FILE}, so the next start has to find this out again: {error}");
        }
        if let Err(error) = self.flush(now_ms) {
            warn!("Cannot sync the metadata log: {error}");
        }
        self.sync_committed();
        RaftError::CommittedDataLost { diverges_at, committed: self.committed() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_note_with_any_bit_flipped_or_cut_short_says_nothing() {
        let end = LogEnd { epoch: LeaderEpoch(7), offset: Offset(1234) };
        let sound = encode(end).into_bytes();
        assert_eq!(decode(&sound), Some(end));
        for bit in 0..8 * sound.len() {
            let mut damaged = sound.clone();
            damaged[bit / 8] ^= 1 << (bit % 8);
            assert_eq!([decode(&damaged), decode(&sound[..bit / 8])], [None, None]);
        }
    }
}
