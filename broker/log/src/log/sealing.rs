//! Sealing what a log has written, and holding the files that it finds to those seals.

use kraftd_wire::{LeaderEpoch, Offset};

use super::Log;
use crate::error::{LogError, Result};
use crate::listing::Listing;
use crate::seals::{Contents, Seal, Seals};
use crate::segment::{Damage, Segment};

impl Log {
    /// What the seals should say now, or `None` for a log in which nothing could go missing unnoticed. The active segment
    /// is sealed only by a clean stop.
    pub(super) fn seals(&self) -> Option<Seals> {
        let active = self.active();
        let epochs = self.epochs.within(Offset(0)..self.end);
        let is_plain = self.segments.len() == 1
            && epochs.latest() <= Some(LeaderEpoch(0))
            && self.sparse_to <= active.base
            && !self.settings.rules.compacted
            && active.aborted.is_empty()
            && !active.is_damaged();
        if !self.settings.keeps_seals || (is_plain && !self.seals_file.exists()) {
            return None;
        }
        let is_closing = self.snapshots.has(self.end) && self.end > active.base;
        let seal = |segment: &Segment| {
            let aborted = Some(segment.aborted.sums.clone()).filter(|_| !segment.aborted.is_doubted);
            // A wrong size is found again at each start, and the right file can be put back.
            let damage = segment.damage.filter(|_| segment.sealed_size.is_none());
            let contents = Contents {
                size: segment.sealed_size.unwrap_or(segment.size),
                gap_sum: segment.gap_sum,
                damage,
                aborted,
            };
            Seal { base: segment.base, contents: (segment.base < active.base || is_closing).then_some(contents) }
        };
        let segments = self.segments.iter().map(seal).collect();
        Some(Seals {
            sparse_to: self.sparse_to,
            is_stale: self.is_stale,
            cleaned_to: self.cleaned_to,
            closed_to: active.base,
            epochs,
            segments,
        })
    }

    /// For a log that lost its first segment before it had seals. Taking that for retention's work would move the start of
    /// every replica that follows this one.
    pub(super) fn stand_for_lost_first(&mut self, base: Offset, log_start: Offset, now_ms: i64) -> Result<()> {
        let next = &self.segments[0];
        if log_start < next.base {
            let cause = format!("offsets {base} up to {} are missing", next.base);
            let mut lost = Segment::create(&self.folder, base, "", now_ms)?;
            lost.damage = Some(Damage::End);
            self.damage.push(lost.data.corrupt(0, cause));
            self.segments.insert(0, lost);
        }
        Ok(())
    }

    /// Compares the segments that were found with their seals. A segment that is gone gets an empty one in its place, to
    /// stand for what is lacking. Returns the offset below which every segment was closed and synced.
    pub(super) fn check_seals(
        &mut self,
        listing: &Listing,
        seals: Option<Seals>,
        clean_shutdown: bool,
        now_ms: i64,
    ) -> Result<Offset> {
        if seals.is_none() {
            self.doubt_overlaps()?;
        }
        self.cleaned_to = seals.as_ref().map_or(self.cleaned_to, |seals| seals.cleaned_to.min(self.cleaned_to));
        let Seals { sparse_to, is_stale, closed_to, segments: mut sealed, .. } = seals.unwrap_or_default();
        self.sparse_to = sparse_to;
        self.is_stale = is_stale;
        // Appends do not take the last segment's seal back.
        if let Some(last) = sealed.last_mut().filter(|_| !clean_shutdown) {
            last.contents = None;
        }
        for seal in &sealed {
            if let Err(at) = self.segments.binary_search_by_key(&seal.base, |segment| segment.base) {
                let modified_ms = self.segments.get(at).map_or(now_ms, |next| next.modified_ms);
                self.segments.insert(at, listing.stand_in(&self.folder, seal.base, modified_ms)?);
            }
        }
        for segment in &mut self.segments {
            let seal = sealed.binary_search_by_key(&segment.base, |seal| seal.base).ok();
            let Some(contents) = seal.and_then(|at| sealed[at].contents.clone()) else {
                segment.aborted.trust()?;
                // Compaction has just written it, and the crash came before its seal.
                if segment.base < sparse_to.min(closed_to) && is_cut_short(segment)? {
                    segment.damage = Some(Damage::All);
                    self.damage.push(segment.data.corrupt(segment.size, "its indexes name batches that it lacks"));
                }
                continue;
            };
            segment.gap_sum = contents.gap_sum;
            segment.damage = contents.damage;
            segment.aborted.is_doubted = contents.aborted.is_none();
            segment.aborted.sums = contents.aborted.unwrap_or_default();
            if segment.size != contents.size {
                // Compaction changes a file throughout, so one of another size need not be a part of the right one.
                let damage = if segment.base < sparse_to { Damage::All } else { Damage::End };
                segment.sealed_size = segment.damage.is_none().then_some(contents.size);
                segment.damage = segment.damage.max(Some(damage));
                let cause = format!("it should have {} bytes", contents.size);
                self.damage.push(segment.data.corrupt(segment.size, cause));
            } else if let Err(error) = segment.aborted.check_length() {
                segment.aborted.is_doubted = true;
                self.damage.push(error);
            }
        }
        self.remove_intruders(&sealed)?;
        Ok(closed_to)
    }

    /// A segment that lies within a sealed one was merged into that by compaction, and has come back from a backup.
    fn remove_intruders(&mut self, sealed: &[Seal]) -> Result<()> {
        for at in (1..self.segments.len()).rev() {
            let Err(next) = sealed.binary_search_by_key(&self.segments[at].base, |seal| seal.base) else { continue };
            if next == 0 || next == sealed.len() {
                continue;
            }
            if self.segments[self.segment_at(sealed[next - 1].base)].damage.is_some() {
                self.segments[at].damage = Some(Damage::All);
            } else {
                self.keep_whole(at)?;
                self.discard_files(at)?;
                self.segments.remove(at);
            }
        }
        Ok(())
    }

    /// Without seals, it cannot be told which of two compacted segments that overlap is the right one.
    fn doubt_overlaps(&mut self) -> Result<()> {
        for at in 1..self.segments.partition_point(|segment| segment.base < self.cleaned_to) {
            let end = match self.segments[at - 1].end_before(Offset(i64::MAX)) {
                Err(LogError::Corrupt { .. }) => continue,
                end => end?,
            };
            if end > Some(self.segments[at].base) {
                self.segments[at - 1..=at].iter_mut().for_each(|segment| segment.damage = Some(Damage::All));
                self.damage.push(self.segments[at].data.corrupt(0, "the segment before it has the same offsets"));
            }
        }
        Ok(())
    }
}

fn is_cut_short(segment: &Segment) -> Result<bool> {
    let end = segment.end_before(Offset(i64::MAX));
    match end.and_then(|end| segment.is_indexed_past_its_end(end.unwrap_or(segment.base))) {
        Err(LogError::Corrupt { .. }) => Ok(true),
        other => other,
    }
}
