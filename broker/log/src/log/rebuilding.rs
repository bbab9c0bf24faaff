//! Starting the rebuild of what is damaged or stale, and swapping its segments in.

use std::sync::Arc;

use kraftd_wire::Offset;

use super::Log;
use crate::error::Result;
use crate::folder::Rewriting;
use crate::rebuild::{Built, Original, Rebuild, Replay};
use crate::segment::Segment;

impl Log {
    /// Starts to rebuild a stale log's compacted part, or else the first damaged segment. `None` while compaction is still
    /// at work, or if there is nothing to do. A table of keys takes at most `memory_bytes`.
    ///
    /// Damaged records from `preferred` on come first, so that a segment which nobody can mend holds up no other.
    pub fn begin_rebuild(&mut self, preferred: Offset, now_ms: i64, memory_bytes: usize) -> Result<Option<Rebuild>> {
        self.folder.check_sound()?;
        self.forget_staleness_below(self.start);
        let stands_alone = |segment: &Segment| {
            segment.base >= preferred.max(self.start) && segment.damage.is_some() && !segment.aborted.is_doubted
        };
        let later = self.segments.iter().position(stands_alone).filter(|_| preferred > Offset(0));
        let damaged = later.or_else(|| self.first_damaged()).filter(|_| !self.is_stale);
        if damaged.is_none() && !self.is_stale {
            return Ok(None);
        }
        let is_active = damaged == Some(self.segments.len() - 1);
        if is_active && self.end == self.active().base {
            return self.renew_empty_segment(now_ms).map(|()| None);
        }
        // What is left in the active segment may have to be read under the lock.
        if (is_active || self.is_stale || self.active().base < self.sparse_to) && self.active().base < self.end {
            self.roll(self.end, now_ms)?;
        }
        let Some(rewriting) = Rewriting::begin(&self.folder) else { return Ok(None) };
        let original = Original {
            settings: self.settings,
            segments: self.segments.clone(),
            snapshots: self.snapshots.clone(),
            epochs: self.epochs.clone(),
            start: self.start,
            high_watermark: self.high_watermark.max(self.sparse_to),
            sparse_to: self.sparse_to,
            open_transactions: self.producers.active().filter_map(|it| it.transaction_start).collect(),
            damaged,
            memory_bytes,
            now_ms,
        };
        Ok(Some(Rebuild::new(rewriting, original)))
    }

    /// Puts a finished rebuild's segments in the place of the old ones. Returns false if the log has changed under it.
    /// A stale log stays so until [`Log::forget_staleness_below`], which must wait for [`Rebuild::make_durable`].
    pub fn swap_in_rebuilt(&mut self, job: &mut Rebuild, now_ms: i64) -> Result<bool> {
        self.folder.check_sound()?;
        let is_current = Arc::ptr_eq(&self.folder, &job.rewriting.folder) && job.rewriting.check().is_ok();
        let Some(mut built) = job.built.take().filter(|_| is_current) else { return Ok(false) };
        let replaced = self.segment_at(built.offsets.start)..self.segment_at(built.offsets.end);
        if self.segments[replaced.start].base != built.offsets.start {
            return Ok(false);
        }
        if let Some(unread) = built.replay.unread {
            self.segments[self.segment_at(unread)..].iter().try_for_each(|segment| built.replay.correct(segment))?;
        }
        let Built { outputs, offsets, sparse_to, epoch_runs, replay, keeps_old } = built;
        // The seals still name the damage, so a crash before the next flush has the rebuild checked again.
        let swapped = self.snapshots.remove(&self.folder, |offset| offsets.start < offset && offset < offsets.end);
        // The new batches may be of epochs that this log has never had.
        let swapped = swapped.and_then(|()| self.epoch_marks.remove(&self.folder, ..offsets.end));
        let swapped = swapped.and_then(|()| self.swap_in(&outputs, replaced, keeps_old));
        swapped.and_then(|()| self.correct_later_segments(replay, now_ms)).map_err(|error| self.folder.fail(error))?;
        epoch_runs.into_iter().for_each(|(epoch, run)| self.epochs.learn(epoch, run));
        self.rebuilds += 1;
        self.sparse_to = self.sparse_to.max(sparse_to);
        // The new segments may hold values that the old ones had lost to later records.
        self.cleaned_to = self.cleaned_to.min(offsets.start);
        if keeps_old {
            // Taking these for damaged once more would give up more.
            self.seals_file.forget_below(&self.folder, offsets.end).map_err(|error| self.folder.fail(error))?;
        }
        Ok(true)
    }

    fn correct_later_segments(&mut self, replay: Replay, now_ms: i64) -> Result<()> {
        let Replay { corrected, mut producers, unread, .. } = replay;
        for correction in corrected {
            self.snapshots.remove(&self.folder, |offset| offset == correction.base)?;
            self.snapshots.pending.insert(correction.base, correction.snapshot);
            let at = self.segment_at(correction.base);
            let segment = &mut self.segments[at];
            if segment.damage.is_none() {
                segment.aborted.clear()?;
                correction.aborted.into_iter().for_each(|aborted| segment.aborted.push(aborted));
            }
        }
        if let Some(unread) = unread {
            let active = self.active().base.max(unread);
            self.snapshots.remove(&self.folder, |offset| offset > active)?;
            producers.replicated_to(self.high_watermark);
            self.producers.replace_with(producers);
            self.expire_producers(now_ms);
        }
        Ok(())
    }
}
