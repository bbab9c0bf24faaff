//! Removing records from the start of a log: DeleteRecords, and retention by time and size.

use std::sync::atomic::Ordering::SeqCst;

use kraftd_wire::Offset;

use super::Log;
use crate::disk::with_suffix;
use crate::error::{LogError, Result};
use crate::folder::DELETED;

/// How much a log keeps on its disk. `None` is no limit.
#[derive(Clone, Copy)]
struct Limits {
    ms: Option<i64>,
    bytes: Option<u64>,
    /// Whether a segment leaves only once it is in tiered storage, and its records stay in the log.
    waits_for_copies: bool,
}

impl Log {
    /// Hides the records below `offset`, and returns whether there were any. Retention then removes their segments.
    pub fn advance_start_offset(&mut self, offset: Offset) -> Result<bool> {
        if offset > self.high_watermark {
            return Err(LogError::OutOfRange { offset, start: self.earliest, end: self.high_watermark });
        }
        let advances = offset > self.earliest;
        self.move_start(offset);
        Ok(advances)
    }

    pub(super) fn move_start(&mut self, offset: Offset) {
        self.earliest = self.earliest.max(offset);
        self.move_local_start(offset);
    }

    pub(super) fn move_local_start(&mut self, offset: Offset) {
        self.start = self.start.max(offset);
        self.high_watermark = self.high_watermark.max(self.start);
    }

    /// Removes the segments below the start offset, and those that retention no longer keeps. Returns their number.
    /// Their files go with the next flush.
    pub fn enforce_retention(&mut self, now_ms: i64) -> Result<usize> {
        self.folder.check_sound()?;
        let limits = self.limits();
        let mut expired = self.count_expired(limits, now_ms)?;
        let closed = self.segments.len() - 1;
        if expired == self.segments.len() || self.is_overdue_for_compaction(now_ms) {
            match self.roll(self.end, now_ms) {
                // Deleting the others is what makes room.
                Err(error) if error.is_disk_full() => expired = expired.min(closed),
                other => other?,
            }
        }
        if limits.waits_for_copies {
            expired = expired.min(closed);
        }
        if expired > 0 {
            let first = self.segments[expired].base;
            if limits.waits_for_copies {
                self.move_local_start(first);
            } else {
                self.move_start(first);
            }
            self.seals_file.forget_below(&self.folder, first).map_err(|error| self.folder.fail(error))?;
            let discarded = (0..expired).try_for_each(|at| self.discard_files(at));
            self.segments.drain(..expired);
            self.epochs.truncate_start(self.history_start());
            let removed = discarded.and_then(|()| self.snapshots.remove(&self.folder, |offset| offset < first));
            removed.map_err(|error| self.folder.fail(error))?;
        }
        Ok(expired)
    }

    fn limits(&self) -> Limits {
        let settings = &self.settings;
        match settings.tiering.filter(|tiering| tiering.copies) {
            Some(tiering) => {
                Limits { ms: tiering.local_retention_ms, bytes: tiering.local_retention_bytes, waits_for_copies: true }
            }
            None => Limits {
                ms: settings.retention_ms.filter(|_| settings.delete),
                bytes: settings.retention_bytes.filter(|_| settings.delete),
                waits_for_copies: false,
            },
        }
    }

    /// An active segment counts before it is copied, since only a roll lets it be copied.
    fn count_expired(&self, limits: Limits, now_ms: i64) -> Result<usize> {
        let mut size = self.size();
        for (at, segment) in self.segments.iter().enumerate() {
            let is_active = at + 1 == self.segments.len();
            let end = self.segment_end(at);
            // The snapshot at its end is all that will be left of its transactions.
            let is_safe = end <= self.copied_to() && !self.snapshots.pending.contains_key(&end);
            let awaits_copy = limits.waits_for_copies && !is_active && !is_safe;
            if end > self.high_watermark || awaits_copy || (is_active && segment.size == 0) {
                return Ok(at);
            }
            size -= segment.size;
            let hidden = !is_active && end <= self.start;
            let surplus = limits.bytes.is_some_and(|kept| size >= kept);
            let expired = match limits.ms.map(|kept| now_ms.saturating_sub(kept)) {
                _ if hidden || surplus => true,
                // A timestamp in the future must not keep a segment on the disk that loses nothing by leaving it.
                Some(cutoff) if limits.waits_for_copies && segment.modified_ms < cutoff => true,
                Some(cutoff) => segment.is_older_than(cutoff)?,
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
