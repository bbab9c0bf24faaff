//! Deciding when a log is compacted, and swapping compacted segments in.

use std::ops::Range;
use std::sync::Arc;

use super::Log;
use crate::cleaner::{CleanJob, Output, Plan};
use crate::error::Result;
use crate::folder::{CLEANED, Name, Rewriting, SEGMENT_FILES, SWAP};

impl Log {
    /// If the log is due for compaction, the share of it that is not compacted yet.
    pub fn compaction_urgency(&self, now_ms: i64) -> Result<Option<f64>> {
        let Some(plan) = self.plan_compaction(now_ms)? else { return Ok(None) };
        let is_due = self.is_dirty_enough(&plan)? || self.has_passed_horizon(now_ms);
        Ok(is_due.then(|| self.dirty_ratio(&plan)))
    }

    fn dirty_ratio(&self, plan: &Plan) -> f64 {
        let bytes = |range: Range<usize>| self.segments[range].iter().map(|segment| segment.size).sum::<u64>() as f64;
        bytes(plan.dirty.clone()) / bytes(0..plan.dirty.end).max(1.0)
    }

    fn is_dirty_enough(&self, plan: &Plan) -> Result<bool> {
        let oldest_dirty = match self.segments[plan.dirty.clone()].first() {
            Some(segment) if self.settings.max_compaction_lag_ms < i64::MAX => segment.first_timestamp()?,
            _ => None,
        };
        let is_overdue = |time: i64| plan.now_ms.saturating_sub(time) > self.settings.max_compaction_lag_ms;
        Ok(self.dirty_ratio(plan) > self.settings.min_cleanable_dirty_ratio || oldest_dirty.is_some_and(is_overdue))
    }

    fn has_passed_horizon(&self, now_ms: i64) -> bool {
        self.next_horizon_ms.is_some_and(|horizon| horizon <= now_ms)
    }

    /// What a damaged or stale log says of its keys and transactions may be wrong.
    fn may_compact(&self) -> bool {
        self.settings.rules.compacted && !self.is_stale && !self.segments.iter().any(|segment| segment.is_damaged())
    }

    /// Only whole segments are compacted, and only those that are durable and below the last stable offset.
    fn plan_compaction(&self, now_ms: i64) -> Result<Option<Plan>> {
        if !self.may_compact() {
            return Ok(None);
        }
        let durable = self.snapshots.stored.last().copied().unwrap_or_default().min(self.unflushed.decided_to);
        let limit = self.segment_at(self.last_stable_offset().min(durable));
        let first_dirty = self.cleaned_to.max(self.start);
        let mut dirty = self.segment_at(first_dirty)..self.segment_at(first_dirty);
        let lag = self.settings.min_compaction_lag_ms;
        while dirty.end < limit && (lag == 0 || self.segments[dirty.end].age_basis_ms()? <= now_ms.saturating_sub(lag))
        {
            dirty.end += 1;
        }
        // A round that ran out of memory left off inside a segment, which the next one has to rewrite too.
        let rewrites = dirty.end + usize::from(first_dirty > self.segments[dirty.end].base);
        Ok((1..=limit).contains(&rewrites).then_some(Plan { first_dirty, dirty, now_ms, merges: true }))
    }

    /// Starts a round of compaction whose table of keys takes at most `memory_bytes`, if any segment allows it.
    pub fn begin_clean(&self, now_ms: i64, memory_bytes: usize) -> Result<Option<CleanJob>> {
        self.folder.check_sound()?;
        let Some(mut plan) = self.plan_compaction(now_ms)? else { return Ok(None) };
        // Newer tombstones would get a horizon too, and so each round would call for the next, however little is dirty.
        if self.has_passed_horizon(now_ms) && !self.is_dirty_enough(&plan)? {
            plan.dirty.end = plan.dirty.start;
            plan.merges = false;
        }
        Ok(Rewriting::begin(&self.folder).map(|rewriting| {
            let contents = (self.segments.clone(), self.epochs.clone());
            CleanJob::new((rewriting, self.settings), contents, self.producers.active(), plan, memory_bytes)
        }))
    }

    /// Takes in what the job's last step finished, and returns whether it should take another.
    pub fn continue_clean(&mut self, job: &mut CleanJob) -> Result<bool> {
        self.folder.check_sound()?;
        if !Arc::ptr_eq(&self.folder, &job.rewriting.folder) || job.is_void() || !self.may_compact() {
            return Ok(false);
        }
        if let Some((output, replaced)) = job.ready.take() {
            let first = self.segment_at(job.segments[replaced.start].base);
            self.swap_in_cleaned(output, first..first + replaced.len()).map_err(|error| self.folder.fail(error))?;
        }
        let Some((cleaned_to, next_horizon_ms)) = job.outcome() else { return Ok(true) };
        (self.cleaned_to, self.next_horizon_ms) = (cleaned_to, next_horizon_ms);
        self.unflushed.wanted = true;
        Ok(false)
    }

    fn swap_in_cleaned(&mut self, output: Output, replaced: Range<usize>) -> Result<()> {
        let end = self.segments[replaced.end].base;
        self.sparse_to = self.sparse_to.max(end);
        self.seals_file.forget_below(&self.folder, end)?;
        // An earlier snapshot may hold a transaction as open whose marker is about to go.
        self.snapshots.remove(&self.folder, |offset| offset < end)?;
        self.swap_in(&[output], replaced, false)
    }

    /// Follows Kafka's steps, so that either broker can finish a swap that a crash cut short: a `.swap` file counts once no
    /// file at its offset or below ends in `.cleaned`. The first segment is renamed last, so all count at once.
    pub(super) fn swap_in(&mut self, outputs: &[Output], replaced: Range<usize>, keeps_old: bool) -> Result<()> {
        let folder = self.folder.clone();
        let rename_all = |output: &Output, from, to| {
            let path = |kind, stage| folder.path(Name::new(output.segment.base, kind).at_stage(stage));
            SEGMENT_FILES.into_iter().try_for_each(|kind| folder.rename(&path(kind, from), &path(kind, to)))
        };
        outputs.iter().flat_map(|output| output.segment.files()).for_each(|file| file.retire());
        outputs.iter().rev().try_for_each(|output| rename_all(output, CLEANED, SWAP))?;
        replaced.clone().filter(|_| keeps_old).try_for_each(|at| self.keep_whole(at))?;
        replaced.clone().try_for_each(|at| self.discard_files(at))?;
        outputs.iter().try_for_each(|output| rename_all(output, SWAP, ""))?;
        self.segments.splice(replaced, outputs.iter().map(|output| output.segment.renamed(&folder)));
        Ok(())
    }
}
