//! Removing records from the start of a log: DeleteRecords, and retention by time and size.

use std::sync::atomic::Ordering::SeqCst;

use kraftd_wire::Offset;

use super::Log;
use crate::disk::with_suffix;
use crate::error::{LogError, Result};
use crate::folder::DELETED;

impl Log {
    /// Hides the records below `offset`, and returns whether there were any. Retention then removes their segments.
    pub fn advance_start_offset(&mut self, offset: Offset) -> Result<bool> {
        if offset > self.high_watermark {
            return Err(LogError::OutOfRange { offset, start: self.start, end: self.high_watermark });
        }
        let advances = offset > self.start;
        self.move_start(offset);
        Ok(advances)
    }

    pub(super) fn move_start(&mut self, offset: Offset) {
        self.start = self.start.max(offset);
        self.high_watermark = self.high_watermark.max(self.start);
    }

    /// Removes the segments below the start offset, and those that retention no longer keeps. Returns their number.
    /// Their files go with the next flush.
    pub fn enforce_retention(&mut self, now_ms: i64) -> Result<usize> {
        self.folder.check_sound()?;
        let mut expired = self.count_expired(now_ms)?;
        if expired == self.segments.len() || self.is_overdue_for_compaction(now_ms) {
            match self.roll(self.end, now_ms) {
                // Deleting the others is what makes room.
                Err(error) if error.is_disk_full() => expired = expired.min(self.segments.len() - 1),
                other => other?,
            }
        }
        if expired > 0 {
            self.move_start(self.segments[expired].base);
            let first = self.segments[expired].base;
            self.seals_file.forget_below(&self.folder, first).map_err(|error| self.folder.fail(error))?;
            let discarded = (0..expired).try_for_each(|at| self.discard_files(at));
            self.segments.drain(..expired);
            // Not up to the start offset, which a crash can take back as far as this.
            self.epochs.truncate_start(first);
            let removed = discarded.and_then(|()| self.snapshots.remove(&self.folder, |offset| offset < first));
            removed.map_err(|error| self.folder.fail(error))?;
        }
        Ok(expired)
    }

    fn count_expired(&self, now_ms: i64) -> Result<usize> {
        let settings = &self.settings;
        let mut size = self.size();
        for (at, segment) in self.segments.iter().enumerate() {
            let is_active = at + 1 == self.segments.len();
            if self.segment_end(at) > self.high_watermark || (is_active && segment.size == 0) {
                return Ok(at);
            }
            size -= segment.size;
            let hidden = !is_active && self.segment_end(at) <= self.start;
            let surplus = settings.delete && settings.retention_bytes.is_some_and(|kept| size >= kept);
            let expired = match settings.retention_ms.filter(|_| settings.delete) {
                _ if hidden || surplus => true,
                Some(kept) => segment.is_older_than(now_ms.saturating_sub(kept))?,
                None => false,
            };
            if !expired {
                return Ok(at);
            }
        }
        Ok(self.segments.len())
    }

    /// The active segment is never compacted, so without writes it must roll to keep `max.compaction.lag.ms`.
    fn is_overdue_for_compaction(&self, now_ms: i64) -> bool {
        let is_overdue = |first: i64| now_ms.saturating_sub(first.max(0)) > self.settings.max_compaction_lag_ms;
        self.settings.rules.compacted && self.tail.first_timestamp.is_some_and(is_overdue)
    }

    /// Takes a segment's files out of the log. Unlinking a large file is slow, so the next flush job does that.
    pub(super) fn discard_files(&mut self, at: usize) -> Result<()> {
        self.folder.removals.fetch_add(1, SeqCst);
        for file in self.segments[at].files().into_iter().rev() {
            let exists = file.exists();
            file.retire();
            if exists {
                let discarded = with_suffix(&file.path, DELETED);
                match self.folder.rename(&file.path, &discarded) {
                    Ok(()) => self.unflushed.garbage.push(discarded),
                    // A longer name can need room.
                    Err(error) if error.is_disk_full() => self.folder.remove(&file.path)?,
                    Err(error) if error.is_missing() => {}
                    Err(error) => return Err(error),
                }
            }
        }
        self.unflushed.wanted = true;
        Ok(())
    }
}
