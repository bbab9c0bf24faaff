//! Removing records from the end of a log.
//!
//! A file that was cut is never appended to again, because a socket may still be sending a region of it: the reader
//! must find the old bytes or none, and never newer batches in their place.

use kraftd_wire::Offset;

use super::Log;
use crate::cursor::SCAN_BYTES;
use crate::disk::with_suffix;
use crate::error::{LogError, Result};
use crate::folder::{LOG, Name, STAGED, TRUNCATED};
use crate::producers::Producers;
use crate::segment::Segment;
use crate::storage::LazyFile;
use crate::tiered::TieredPast;

impl Log {
    /// Removes the batches that hold `offset` or later offsets.
    pub fn truncate_to(&mut self, offset: Offset, now_ms: i64) -> Result<()> {
        self.truncate(offset, false, now_ms)
    }

    /// The same for records that were committed, and that a leader has lost. They stay in files `OFFSET.cut`.
    pub fn truncate_committed(&mut self, offset: Offset, now_ms: i64) -> Result<()> {
        self.truncate(offset, true, now_ms)
    }

    fn truncate(&mut self, offset: Offset, keeps: bool, now_ms: i64) -> Result<()> {
        if offset >= self.end {
            self.epochs.truncate_end(self.end);
            return Ok(());
        }
        if offset < self.segments[0].base {
            // The tiered records before `offset` stay in the log, so it is copied again from its start.
            return self.truncate_fully(offset.min(self.earliest), now_ms);
        }
        let new_end = self.rehearse_truncation(offset)?;
        self.cut(offset, |log| {
            let kept = log.segment_at(offset) + 1;
            log.seals_file.forget_from(&log.folder, new_end)?;
            log.snapshots.remove(&log.folder, |snapshot| snapshot > offset)?;
            if keeps {
                log.keep_from(offset)?;
            }
            log.discard_from(kept)?;
            let end = log.active_mut().truncate(offset)?;
            log.active_mut().index_peak();
            log.snapshots.remove(&log.folder, |snapshot| snapshot > end)?;
            log.epochs.truncate_end(end);
            log.epoch_marks.remove(&log.folder, end..)?;
            if log.producers.depends_on(end) {
                log.reload_producers(end)?;
                log.expire_producers(now_ms);
            }
            if log.active().size > 0 {
                // One left by a clean stop would come to lie at a base, and vouch for a cut that is not durable yet.
                log.snapshots.remove(&log.folder, |snapshot| snapshot == end)?;
            }
            let next = if log.active().size > 0 {
                Segment::create(&log.folder, end, "", now_ms)?
            } else {
                log.renew_active()?
            };
            log.restart_with(next, now_ms);
            Ok(())
        })
    }

    /// Does a truncation's reading on a view of what it will leave, and gives the new end. Damage that is met halfway would fail the log.
    fn rehearse_truncation(&self, offset: Offset) -> Result<Offset> {
        let at = self.segment_at(offset);
        let (last, end) = self.segments[at].prefix(offset)?;
        // A log that ended below `offset` only because batches are missing would have lost committed records.
        if last.size == self.segments[at].size && end < offset {
            self.segments[at].check_end(end..self.segment_end(at), self.sparse_to)?;
        }
        if self.producers.depends_on(end) {
            self.read_producers(&self.segments[..at], &last, end)?;
        }
        Ok(end)
    }

    /// Removes everything, and goes on at `start_at`.
    pub fn truncate_fully(&mut self, start_at: Offset, now_ms: i64) -> Result<()> {
        self.start_over(start_at, None, now_ms)
    }

    pub(super) fn start_over(&mut self, start_at: Offset, past: Option<TieredPast>, now_ms: i64) -> Result<()> {
        self.cut(start_at, |log| {
            log.seals_file.forget_from(&log.folder, Offset(0))?;
            log.snapshots.remove(&log.folder, |_| true)?;
            (0..log.segments.len()).rev().try_for_each(|at| log.discard_files(at))?;
            log.epoch_marks.remove(&log.folder, ..)?;
            if let Some(past) = &past {
                // Before the segment, so that no crash leaves a log that has forgotten its open transactions.
                log.store_past(start_at, past)?;
            }
            let next = Segment::create(&log.folder, start_at, "", now_ms)?;
            let past = past.unwrap_or_else(|| TieredPast::none(start_at));
            log.segments.clear();
            log.epochs = past.epochs;
            log.producers.replace_with(past.producers);
            log.earliest = past.log_start;
            log.start = start_at;
            log.copied_to = Offset(0);
            log.recovery_point = log.recovery_point.min(start_at);
            log.cleaned_to = start_at;
            log.high_watermark = start_at;
            log.sparse_to = Offset(0);
            log.is_stale = false;
            log.restart_with(next, now_ms);
            Ok(())
        })
    }

    /// Goes on empty where the log that this one copies starts, if this one ends just there with records that may never
    /// have been committed. Nothing is left to compare them with, and they would stay in the producers' state, and show
    /// again if a crash took the log's start back.
    pub fn drop_unprovable(&mut self, source_start: Offset, now_ms: i64) -> Result<()> {
        let is_unprovable = self.high_watermark < self.end && self.end == source_start;
        if is_unprovable { self.truncate_fully(source_start, now_ms) } else { Ok(()) }
    }

    /// Starts the active segment anew. It holds no records, so whatever is wrong with its files costs nothing.
    pub(super) fn renew_empty_segment(&mut self, now_ms: i64) -> Result<()> {
        let end = self.end;
        self.cut(end, |log| {
            log.active_mut().truncate(end)?;
            let renewed = log.renew_active()?;
            log.restart_with(renewed, now_ms);
            Ok(())
        })
    }

    /// Runs a change of several steps, which leaves the log unusable if it stops halfway.
    fn cut(&mut self, offset: Offset, change: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.folder.check_sound()?;
        if offset.0 < 0 {
            return Err(LogError::OutOfRange { offset, start: self.start, end: self.end });
        }
        self.folder.cancel_jobs();
        match self.mark_truncation(offset) {
            // Nothing has changed yet.
            Err(error) if error.is_transient() => Err(error),
            marked => marked.and_then(|()| change(self)).map_err(|error| self.folder.fail(error)),
        }
    }

    fn mark_truncation(&mut self, offset: Offset) -> Result<()> {
        let path = self.folder.path(Name::new(offset, LOG).at_stage(TRUNCATED));
        self.folder.disk().create(&path).map_err(LogError::at(&path))?;
        self.unflushed.truncations.insert(offset);
        Ok(())
    }

    /// Discards the segments from this place on, the latest first, so that a crash leaves no hole.
    pub(super) fn discard_from(&mut self, first: usize) -> Result<()> {
        while self.segments.len() > first {
            self.discard_files(self.segments.len() - 1)?;
            self.segments.pop();
        }
        Ok(())
    }

    /// Takes out the emptied active segment, and gives it a new file in one step, so that a crash cannot lose its base.
    fn renew_active(&mut self) -> Result<Segment> {
        let path = self.active().data.path.clone();
        let staged = with_suffix(&path, STAGED);
        self.folder.disk().create(&staged).map_err(LogError::at(&staged))?;
        self.active().data.retire();
        self.folder.rename(&staged, &path)?;
        let mut renewed = self.segments.pop().expect("a log has a segment");
        renewed.data = LazyFile::new(&self.folder.storage, path, true);
        Ok(renewed)
    }

    fn restart_with(&mut self, next: Segment, now_ms: i64) {
        let end = next.base;
        self.start_segment(next, true, now_ms);
        let marks = [&mut self.start, &mut self.high_watermark, &mut self.recovery_point, &mut self.cleaned_to];
        for offset in marks.into_iter().chain([&mut self.sparse_to, &mut self.earliest, &mut self.copied_to]) {
            *offset = end.min(*offset);
        }
        self.close_forgotten_transactions();
        self.unflushed.decided_to = self.unflushed.decided_to.min(self.decided_to());
        self.producers.replicated_to(self.high_watermark);
    }

    /// Rebuilds the producers' state at `end`, where the last segment's batches end, from the nearest snapshot.
    pub(super) fn reload_producers(&mut self, end: Offset) -> Result<()> {
        let producers = self.read_producers(&self.segments[..self.segments.len() - 1], self.active(), end)?;
        self.producers.replace_with(producers);
        Ok(())
    }

    pub(super) fn read_producers(&self, earlier: &[Segment], last: &Segment, end: Offset) -> Result<Producers> {
        let first = self.segments[0].base;
        let snapshot = self.snapshots.latest(&self.folder, |offset| (first..=end).contains(&offset))?;
        let (from, mut producers) = snapshot.unwrap_or((first, Producers::default()));
        producers.inherit_unreplicated(&self.producers, from);
        for segment in earlier.iter().chain([last]).skip(self.segment_at(from)).filter(|_| from < end) {
            let mut cursor = segment.seek(from, SCAN_BYTES)?;
            while let Some(header) = cursor.header()? {
                if !header.is_control() {
                    producers.apply(header, None);
                } else if let Some(batch) = cursor.batch()? {
                    producers.apply(*batch, batch.marker()?);
                    producers.replicated_to(self.high_watermark);
                }
                cursor.advance()?;
            }
        }
        Ok(producers)
    }
}
