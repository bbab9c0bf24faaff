//! Making a log durable, with the syncs done away from its lock.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use bytes::Bytes;
use kraftd_wire::{Offset, Uuid};

use super::Log;
use crate::checkpoint::encode_topic_id;
use crate::disk::{parent, unless_missing, with_suffix};
use crate::error::{LogError, Result};
use crate::folder::{Folder, LEADER_EPOCHS, LOG, Name, PARTITION_METADATA, SNAPSHOT, STAGED, SYNCED, TRUNCATED};
use crate::seals::STAGED_SEALS;
use crate::storage::LazyFile;

/// How long a flush that found no room or no descriptor waits before it asks again.
const RETRY_MS: i64 = 1000;

/// What the next flush has to do, beside syncing dirty files.
#[derive(Default)]
pub(super) struct Unflushed {
    /// The segments changed.
    pub wanted: bool,
    pub in_flight: bool,
    pub garbage: Vec<PathBuf>,
    /// The offsets that have a `.truncated` file.
    pub truncations: BTreeSet<Offset>,
    /// Those that have a `.synced` file.
    pub synced: BTreeSet<Offset>,
    /// The directory's own name and `partition.metadata` may not be durable. An empty log can do without them.
    pub is_new: bool,
    /// The epochs in `leader-epoch-checkpoint`.
    pub stored_epochs: Option<Vec<u8>>,
    /// The transactions below this have markers that are durable. Compaction relies on no other.
    pub decided_to: Offset,
    pub last_flush_ms: i64,
    pub retry_at_ms: i64,
}

/// The blocking part of a flush.
pub struct FlushJob {
    garbage: Vec<PathBuf>,
    files: Vec<Arc<LazyFile>>,
    outcome: Flushed,
}

/// The result of a [`FlushJob`], for [`Log::finish_flush`].
#[must_use]
pub struct Flushed {
    folder: Arc<Folder>,
    generation: u64,
    end: Offset,
    decided_to: Offset,
    is_new: bool,
    seals: Option<Vec<u8>>,
    epochs: Option<Vec<u8>>,
    snapshots: Vec<(Offset, Bytes)>,
    synced: bool,
    error: Option<LogError>,
}

impl Log {
    /// Writes `partition.metadata`, which becomes durable with the first flush.
    pub fn set_topic_id(&mut self, id: Uuid) -> Result<()> {
        if self.topic_id == Some(id) { Ok(()) } else { self.write_topic_id(id) }
    }

    pub(super) fn write_topic_id(&mut self, id: Uuid) -> Result<()> {
        LazyFile::new(&self.folder.storage, self.dir().join(PARTITION_METADATA), false)
            .append(&[encode_topic_id(id).as_bytes()], 0)?;
        self.folder.names_dirty.store(true, SeqCst);
        (self.topic_id, self.unflushed.is_new) = (Some(id), true);
        Ok(())
    }

    /// Whether a flush has made the name of the directory durable, which a new or a moved log waits for.
    pub fn is_named_durably(&self) -> bool {
        !self.unflushed.is_new
    }

    /// Whether `flush.messages` has been reached, so that a write may be acknowledged only once it is durable.
    pub fn must_flush_before_ack(&self) -> bool {
        self.end - self.recovery_point >= self.settings.flush_messages.max(1)
    }

    /// Whether a flush should begin: after an epoch's first append, a roll, a truncation or a deletion, or as the settings say.
    pub fn wants_flush(&self, now_ms: i64) -> bool {
        let unflushed = &self.unflushed;
        let base = self.active().base;
        let frees_segment = self.settings.rules.compacted && unflushed.decided_to < base && base <= self.decided_to();
        let is_due = unflushed.is_new
            || frees_segment
            || now_ms.saturating_sub(unflushed.last_flush_ms) >= self.settings.flush_ms;
        let is_backing_off = (1..=RETRY_MS).contains(&unflushed.retry_at_ms.saturating_sub(now_ms));
        let is_needed = unflushed.wanted || self.must_flush_before_ack() || (is_due && self.recovery_point < self.end);
        is_needed && !unflushed.in_flight && !is_backing_off && self.folder.check_sound().is_ok()
    }

    pub(super) fn decided_to(&self) -> Offset {
        self.producers.first_open_offset().unwrap_or(self.end)
    }

    /// Hands out the work of making everything durable, unless there is none or another such job is out.
    pub fn begin_flush(&mut self) -> Option<FlushJob> {
        if self.unflushed.in_flight || !(self.unflushed.wanted || self.recovery_point < self.end) {
            return None;
        }
        (self.unflushed.in_flight, self.unflushed.wanted) = (true, false);
        // A snapshot vouches for the indexes below it. The active segment's are rebuilt by recovery, and can wait.
        let vouched = self.snapshots.pending.last_key_value().map_or(Offset(0), |(&offset, _)| offset);
        let vouched = vouched.max(self.active().base);
        let mut below = self.segments.iter_mut().take_while(|segment| segment.base < vouched);
        let error = below.try_for_each(|segment| segment.write_indexes(&self.folder)).err();

        // A file that is gone must not hold up the seals, which are all that would tell of it after a crash.
        let is_gone = |file: &LazyFile| matches!(file.check_named(), Err(LogError::Corrupt { .. }));
        let files = self.segments.iter().flat_map(|segment| {
            segment.files().into_iter().filter(move |file| file.is_dirty() && !(segment.is_damaged() && is_gone(file)))
        });
        let mut files = Vec::from_iter(files.cloned());
        if self.unflushed.is_new && self.topic_id.is_some() {
            files.push(LazyFile::new(&self.folder.storage, self.dir().join(PARTITION_METADATA), true));
            files[files.len() - 1].mark_dirty();
        }
        let seals = self.seals().and_then(|seals| self.seals_file.stage(&seals));
        let outcome = Flushed {
            seals,
            folder: self.folder.clone(),
            generation: self.folder.generation(),
            end: self.end,
            decided_to: self.decided_to(),
            is_new: self.unflushed.is_new,
            epochs: Some(self.epochs.encode()).filter(|epochs| self.unflushed.stored_epochs.as_ref() != Some(epochs)),
            snapshots: self.snapshots.pending.clone().into_iter().collect(),
            synced: false,
            error,
        };
        Some(FlushJob { garbage: std::mem::take(&mut self.unflushed.garbage), files, outcome })
    }

    /// Takes in the result of a job. On a full disk the records may be durable although this fails.
    pub fn finish_flush(&mut self, flushed: Flushed, now_ms: i64) -> Result<()> {
        if !Arc::ptr_eq(&self.folder, &flushed.folder) {
            return Ok(());
        }
        self.unflushed.in_flight = false;
        self.folder.check_sound()?;
        if flushed.generation != self.folder.generation() {
            self.unflushed.wanted = true;
            return Ok(());
        }
        if flushed.synced {
            // A write that came during this flush may be waiting for the next, though too few are left to ask for one.
            self.unflushed.wanted |= flushed.end < self.end && self.must_flush_before_ack();
            (self.recovery_point, self.unflushed.decided_to) = (flushed.end, flushed.decided_to);
            self.unflushed.is_new &= !flushed.is_new;
            self.unflushed.last_flush_ms = now_ms;
        }
        let installed =
            flushed.error.map_or_else(|| self.install(flushed.seals, flushed.epochs, flushed.snapshots), Err);
        let installed = installed.and_then(|()| self.remove_sealed_marks(flushed.end));
        installed.map_err(|error| {
            (self.unflushed.wanted, self.unflushed.retry_at_ms) = (true, now_ms.saturating_add(RETRY_MS));
            if error.is_disk_failure() { self.folder.fail(error) } else { error }
        })
    }

    /// Gives the staged files their names. This waits for the lock, so that a truncation cannot slip in before it.
    fn install(
        &mut self,
        seals: Option<Vec<u8>>,
        epochs: Option<Vec<u8>>,
        snapshots: Vec<(Offset, Bytes)>,
    ) -> Result<()> {
        if epochs.is_some() {
            let path = self.dir().join(LEADER_EPOCHS);
            self.folder.rename(&with_suffix(&path, STAGED), &path)?;
            self.unflushed.stored_epochs = epochs;
        }
        // After the epochs, for which they vouch, and before the snapshots, below which a recovery reads nothing.
        if let Some(seals) = seals {
            self.seals_file.install(&self.folder, &seals)?;
        }
        for (offset, bytes) in snapshots {
            let name = Name::new(offset, SNAPSHOT);
            let staged = self.folder.path(name.at_stage(STAGED));
            if self.snapshots.pending.get(&offset) == Some(&bytes) {
                self.folder.rename(&staged, &self.folder.path(name))?;
                self.snapshots.pending.remove(&offset);
                self.snapshots.stored.insert(offset);
            } else {
                self.folder.remove(&staged)?;
            }
        }
        for (markers, stage) in [(&mut self.unflushed.synced, SYNCED), (&mut self.unflushed.truncations, TRUNCATED)] {
            while let Some(offset) = markers.pop_last() {
                self.folder.remove(&self.folder.path(Name::new(offset, LOG).at_stage(stage)))?;
            }
        }
        Ok(())
    }

    /// The seals know of the epochs that began below `end`, but not that the last of them goes on.
    fn remove_sealed_marks(&mut self, end: Offset) -> Result<()> {
        let Some(last) = self.epoch_marks.at(end - 1) else { return Ok(()) };
        self.epoch_marks.remove(&self.folder, ..last.start)
    }

    /// Makes everything durable, and blocks until it is.
    pub fn flush(&mut self, now_ms: i64) -> Result<()> {
        if self.unflushed.in_flight {
            self.cancel_jobs();
            self.unflushed.wanted = true;
        }
        match self.begin_flush() {
            Some(job) => self.finish_flush(job.run(), now_ms),
            None => self.folder.check_sound(),
        }
    }

    /// Leaves the files so that they can be opened with `clean_shutdown`, which reads none of the records.
    pub fn close(&mut self, now_ms: i64) -> Result<()> {
        self.unflushed.wanted |= self.unflushed.in_flight;
        self.cancel_jobs();
        if self.end > Offset(0) && !self.snapshots.stored.contains(&self.end) {
            self.active_mut().index_peak();
            self.snapshots.take(self.end, &self.producers);
            self.unflushed.wanted = true;
        }
        self.flush(now_ms)?;
        self.epoch_marks.remove(&self.folder, ..)?;
        if self.unflushed.is_new { Ok(()) } else { self.folder.sync_names() }
    }
}

impl FlushJob {
    /// Unlinks deleted segments, syncs, and stages the epochs and the snapshots.
    pub fn run(mut self) -> Flushed {
        let folder = self.outcome.folder.clone();
        let _running = folder.flushing.lock();
        let result = self.remove_garbage().and_then(|()| self.sync_and_stage());
        self.outcome.error = result.err().or(self.outcome.error);
        self.outcome
    }

    fn remove_garbage(&self) -> Result<()> {
        let remove =
            |path: &PathBuf| unless_missing(self.outcome.folder.disk().remove_file(path)).map_err(LogError::at(path));
        self.garbage.iter().try_for_each(|path| remove(path).map(drop))
    }

    fn sync_and_stage(&mut self) -> Result<()> {
        let folder = &*self.outcome.folder.clone();
        folder.check_sound()?;
        if self.outcome.generation != folder.generation() {
            return Ok(());
        }
        // First, so that no truncation is durable while a snapshot beyond it could come back.
        folder.sync_names()?;
        for file in &self.files {
            file.sync()?.map_err(|error| folder.fail(error))?;
        }
        if self.outcome.is_new {
            folder.sync_dir(parent(&folder.dir))?;
        }
        self.outcome.synced = true;
        if self.outcome.error.is_some() {
            return Ok(());
        }
        if let Some(seals) = &self.outcome.seals {
            write_synced(folder, &folder.dir.join(STAGED_SEALS), seals)?;
        }
        if let Some(epochs) = &self.outcome.epochs {
            stage(folder, &folder.dir.join(LEADER_EPOCHS), epochs)?;
        }
        let mut snapshots = self.outcome.snapshots.iter();
        snapshots.try_for_each(|(offset, bytes)| stage(folder, &folder.path(Name::new(*offset, SNAPSHOT)), bytes))
    }
}

fn stage(folder: &Folder, path: &Path, contents: &[u8]) -> Result<()> {
    write_synced(folder, &with_suffix(path, STAGED), contents)
}

fn write_synced(folder: &Folder, path: &Path, contents: &[u8]) -> Result<()> {
    let write = || {
        let file = folder.disk().create(path)?;
        file.write_all_at(&[contents], 0)?;
        file.sync()
    };
    write().map_err(LogError::at(path))
}
