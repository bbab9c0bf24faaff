//! Moving a log to another disk: a second log copies it, and then takes its place.

use std::path::Path;
use std::sync::atomic::Ordering::SeqCst;

use kraftd_wire::LeaderEpoch;

use super::{Bound, Log};
use crate::error::{LogError, Result};
use crate::folder::Folder;

impl Log {
    /// Copies about `max_bytes` more of `source`, and returns how many that was. Zero means that the two are the same.
    pub fn copy_from(&mut self, source: &Log, max_bytes: usize, now_ms: i64) -> Result<usize> {
        // A repair may have replaced what was copied.
        if std::mem::replace(&mut self.rebuilds, source.rebuilds) != source.rebuilds {
            self.start_like(source, now_ms)?;
        }
        if self.has_diverged_from(source) {
            self.truncate_to(self.high_watermark.min(source.end), now_ms)?;
        }
        if self.has_diverged_from(source) || self.end < source.start || self.start > source.start {
            self.start_like(source, now_ms)?;
        }
        if self.high_watermark < self.end && self.end == source.start {
            // Nothing is left to compare its last records with, and they may never have been committed.
            self.start_like(source, now_ms)?;
        }
        let records = source.read_bytes(self.end, Bound::LogEnd, max_bytes)?;
        let copied = self.append_as_follower(&records, LeaderEpoch(i32::MAX), now_ms)?;
        if copied == 0 && self.end < source.end {
            self.sparse_to = source.end;
            self.roll(source.end, now_ms)?;
        }
        self.move_local_start(source.start);
        self.earliest = source.earliest;
        self.set_high_watermark(source.high_watermark);
        Ok(copied)
    }

    /// Goes on empty where `source` has its first local record, knowing what that knows of the tiered ones.
    fn start_like(&mut self, source: &Log, now_ms: i64) -> Result<()> {
        self.start_over(source.start, source.tiered_past()?, now_ms)
    }

    fn has_diverged_from(&self, source: &Log) -> bool {
        let last = self.end - 1;
        self.end > source.end || (last >= self.start.max(source.start) && self.epoch_at(last) != source.epoch_at(last))
    }

    /// Renames this finished copy's directory to `dir`, and exchanges it with `source`, which is then the copy.
    /// The new place is durable after the next flush; until then the old directory must stay.
    pub fn take_over(&mut self, source: &mut Log, dir: &Path) -> Result<()> {
        self.folder.check_sound()?;
        self.cancel_jobs();
        self.folder.disk().rename(self.dir(), dir).map_err(LogError::at(dir))?;
        self.folder = Folder::new(&self.folder.storage, dir);
        self.folder.names_dirty.store(true, SeqCst);
        self.segments.iter_mut().for_each(|segment| segment.move_to(dir));
        self.unflushed.garbage.iter_mut().for_each(|path| *path = dir.join(path.file_name().unwrap_or_default()));
        (self.unflushed.is_new, self.unflushed.wanted) = (true, true);

        // These hold more than the records say: a new leader's epoch, verifications, producers that outlived retention.
        std::mem::swap(&mut self.epochs, &mut source.epochs);
        std::mem::swap(&mut self.producers, &mut source.producers);
        (self.settings, self.cleaned_to) = (source.settings, source.start);
        self.copied_to = source.copied_to;
        // The source is not compacted while it is copied, so the copy has missed nothing that it has.
        self.is_stale = source.is_stale;
        source.folder.cancel_jobs();
        std::mem::swap(self, source);
        Ok(())
    }
}
