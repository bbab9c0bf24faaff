//! One round of compaction, in steps that run away from the log's lock. It first maps the keys of the part that is not
//! yet compacted, as far as its memory goes, and then rewrites the log from the start, several small segments into one.

mod keys;
mod output;
mod sieve;

use std::ops::Range;

pub(crate) use keys::LatestOffsets;
use kraftd_wire::Offset;
use kraftd_wire::batch::{Batch, Header};
pub(crate) use output::Output;
use sieve::{Sieve, Verdict};

use crate::epochs::Epochs;
use crate::error::Result;
use crate::folder::Rewriting;
use crate::producers::ActiveProducer;
use crate::segment::{MAX_SPAN, Segment, aborted_between};
use crate::settings::LogSettings;

/// A round of compaction. Alternate [`CleanJob::step`] with [`Log::continue_clean`](crate::Log::continue_clean).
pub struct CleanJob {
    /// A finished segment, and those that it replaces. It is dropped before the right to have its files.
    pub(crate) ready: Option<(Output, Range<usize>)>,
    pub(crate) rewriting: Rewriting,
    epochs: Epochs,
    settings: LogSettings,
    /// All of the log's, as they were. The later ones are there for their aborted transactions.
    pub(crate) segments: Vec<Segment>,
    /// The segments whose keys are still to be mapped.
    unmapped: Range<usize>,
    /// The first segment that is still to be rewritten.
    next: usize,
    merges: bool,
    is_finished: bool,
    sieve: Sieve,
}

/// What a round is to compact.
pub(crate) struct Plan {
    pub first_dirty: Offset,
    /// The segments that have records from there on and may be compacted.
    pub dirty: Range<usize>,
    pub now_ms: i64,
    /// Whether small segments are joined, which rewrites them even if nothing of them is dropped.
    pub merges: bool,
}

impl CleanJob {
    pub(crate) fn new(
        (rewriting, settings): (Rewriting, LogSettings),
        (segments, epochs): (Vec<Segment>, Epochs),
        producers: impl Iterator<Item = ActiveProducer>,
        plan: Plan,
        memory_bytes: usize,
    ) -> Self {
        let most_keys = usize::try_from(segments[plan.dirty.end].base - plan.first_dirty).unwrap_or(0);
        let latest = LatestOffsets::new(most_keys, memory_bytes);
        Self {
            rewriting,
            epochs,
            settings,
            segments,
            unmapped: plan.dirty,
            next: 0,
            merges: plan.merges,
            is_finished: false,
            sieve: Sieve::new((latest, plan.first_dirty), producers, plan.now_ms, settings.delete_retention_ms),
            ready: None,
        }
    }

    /// Maps or rewrites about one segment, and returns how many bytes it read and wrote.
    pub fn step(&mut self) -> Result<u64> {
        let folder = self.rewriting.folder.clone();
        let _running = folder.cleaning.lock();
        if self.is_void() || self.ready.is_some() || self.is_finished {
            return Ok(0);
        }
        let stepped = match self.unmapped.next() {
            Some(at) => self.map(at),
            None if self.needs_rewrite(self.next) => self.rewrite(),
            None => self.finish(),
        };
        // Files that were taken away meanwhile are no fault of the disk.
        if self.is_void() { Ok(0) } else { stepped }
    }

    /// Whether the log was truncated or closed, or retention took a segment that is still to be rewritten.
    pub(crate) fn is_void(&self) -> bool {
        let first_needed = self.ready.as_ref().map_or(self.next, |(_, replaced)| replaced.start);
        self.rewriting.check().is_err() || self.segments[first_needed].data.is_retired()
    }

    /// Once all is rewritten: how far the log is now compacted, and when a tombstone or marker can next be dropped.
    pub(crate) fn outcome(&self) -> Option<(Offset, Option<i64>)> {
        self.is_finished.then_some((self.sieve.mapped_to, self.sieve.next_horizon_ms))
    }

    /// The swaps must be durable before any checkpoint says that their keys need no mapping.
    fn finish(&mut self) -> Result<u64> {
        self.rewriting.folder.sync_dir(&self.rewriting.folder.dir)?;
        self.is_finished = true;
        Ok(0)
    }

    fn needs_rewrite(&self, at: usize) -> bool {
        at + 1 < self.segments.len() && self.segments[at].base < self.sieve.mapped_to
    }

    /// Calls `visit` with the batches of a segment from `from` on, and their positions, until it returns false.
    fn walk(
        &mut self,
        at: usize,
        from: Offset,
        mut visit: impl FnMut(&mut Sieve, Batch<'_>, u64) -> Result<bool>,
    ) -> Result<bool> {
        let segment = &self.segments[at];
        let aborted = aborted_between(&self.segments[at..], segment.base, self.segments[at + 1].base)?;
        self.sieve.aborted = aborted.into_iter().map(|it| ((it.producer_id, it.first_offset), it)).collect();
        let mut walk = segment.walk(self.segments[at + 1].base, segment.gaps(0), &self.epochs);
        while walk.header()?.is_some_and(|header| header.last_offset() < from) {
            walk.advance()?;
        }
        loop {
            let position = walk.position();
            let Some(batch) = walk.batch()? else { return Ok(true) };
            if self.rewriting.check().is_err() || !visit(&mut self.sieve, batch, position)? {
                return Ok(false);
            }
            walk.advance()?;
        }
    }

    fn map(&mut self, at: usize) -> Result<u64> {
        let file = self.segments[at].data.clone();
        let visit =
            |sieve: &mut Sieve, batch: Batch<'_>, position| sieve.map(batch).map_err(|it| file.corrupt(position, it));
        if self.walk(at, self.sieve.mapped_to, visit)? {
            self.sieve.mapped_to = self.segments[at + 1].base;
        } else {
            self.unmapped = 0..0;
        }
        Ok(self.segments[at].size)
    }

    fn rewrite(&mut self) -> Result<u64> {
        let group = self.next_group();
        let settings = self.settings;
        let base = self.segments[group.start].base;
        let read: u64 = self.segments[group.clone()].iter().map(|segment| segment.size).sum();
        if group.len() == 1 && self.keeps_all_of(group.start)? {
            self.next = group.end;
            return Ok(read);
        }
        let mut output = Output::create(&self.rewriting.folder, base, self.segments[group.end - 1].modified_ms)?;
        for at in group.clone() {
            let file = self.segments[at].data.clone();
            let is_whole = self.walk(at, base, |sieve, batch, position| {
                let verdict = sieve.judge(batch).map_err(|error| file.corrupt(position, error))?;
                let kept = match &verdict {
                    Verdict::Keep => batch.bytes(),
                    Verdict::Replace(bytes) => bytes,
                    Verdict::Drop => return Ok(true),
                };
                let is_marker = batch.is_control() && Header::parse(kept)?.record_count() > 0;
                if let Some(aborted) = sieve.aborted_with(*batch).filter(|_| is_marker) {
                    output.segment.aborted.push(aborted);
                }
                output.push(kept, &settings).map(|()| true)
            })?;
            if !is_whole {
                return Ok(0);
            }
        }
        output.seal()?;
        let written = output.segment.size;
        self.next = group.end;
        self.ready = Some((output, group));
        Ok(read + written)
    }

    /// Reads up to the first batch that would change. If there is one, the sieve is as it was before.
    fn keeps_all_of(&mut self, at: usize) -> Result<bool> {
        let file = self.segments[at].data.clone();
        let in_transaction = self.sieve.in_transaction.clone();
        let keeps_all = self.walk(at, self.segments[at].base, |sieve, batch, position| {
            Ok(matches!(sieve.judge(batch).map_err(|error| file.corrupt(position, error))?, Verdict::Keep))
        })?;
        if !keeps_all {
            self.sieve.in_transaction = in_transaction;
        }
        Ok(keeps_all)
    }

    /// The next segment, and those after it that fit into one with it even if nothing is dropped.
    fn next_group(&self) -> Range<usize> {
        let first = &self.segments[self.next];
        let (mut end, mut size) = (self.next + 1, first.size);
        while self.merges
            && self.needs_rewrite(end)
            && size + self.segments[end].size <= self.settings.segment_bytes.into()
            && self.segments[end + 1].base - first.base <= MAX_SPAN
        {
            (end, size) = (end + 1, size + self.segments[end].size);
        }
        self.next..end
    }
}
