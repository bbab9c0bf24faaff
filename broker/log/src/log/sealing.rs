//! Sealing what a log has written, and holding the files that it finds to those seals.

use kraftd_wire::Offset;

use super::Log;
use crate::error::Result;
use crate::seals::{Contents, Seal, Seals};
use crate::segment::{Damage, Segment};

impl Log {
    /// What the seals should say now, or `None` for a log in which nothing could go missing unnoticed. The active segment
    /// is sealed only by a clean stop.
    pub(super) fn seals(&self) -> Option<Seals> {
        let active = self.active();
        let is_plain = self.segments.len() == 1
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
            let contents = Contents { size: segment.size, gap_sum: segment.gap_sum, damage: segment.damage, aborted };
            Seal { base: segment.base, contents: (segment.base < active.base || is_closing).then_some(contents) }
        };
        let segments = self.segments.iter().map(seal).collect();
        Some(Seals {
            sparse_to: self.sparse_to,
            is_stale: self.is_stale,
            cleaned_to: self.cleaned_to,
            closed_to: active.base,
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
    pub(super) fn check_seals(&mut self, seals: Option<Seals>, clean_shutdown: bool, now_ms: i64) -> Result<Offset> {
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
                self.segments.insert(at, Segment::create(&self.folder, seal.base, "", modified_ms)?);
            }
        }
        for segment in &mut self.segments {
            let seal = sealed.binary_search_by_key(&segment.base, |seal| seal.base).ok();
            let Some(contents) = seal.and_then(|at| sealed[at].contents.clone()) else {
                segment.aborted.trust()?;
                continue;
            };
            segment.gap_sum = contents.gap_sum;
            segment.damage = contents.damage;
            segment.aborted.is_doubted = contents.aborted.is_none();
            segment.aborted.sums = contents.aborted.unwrap_or_default();
            if segment.size != contents.size {
                // Compaction changes a file throughout, so one of another size need not be a part of the right one.
                let damage = if segment.base < sparse_to { Damage::All } else { Damage::End };
                segment.damage = segment.damage.max(Some(damage));
                let cause = format!("it should have {} bytes", contents.size);
                self.damage.push(segment.data.corrupt(segment.size, cause));
            } else if let Err(error) = segment.aborted.check_length() {
                segment.aborted.is_doubted = true;
                self.damage.push(error);
            }
        }
        Ok(closed_to)
    }
}
