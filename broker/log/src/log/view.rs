//! What a read sees of a log: the log itself, or an excerpt that was taken from it.

use std::sync::Arc;

use kraftd_wire::Offset;

use super::{Bound, Log, Tail};
use crate::aborted::Aborted;
use crate::epochs::Epochs;
use crate::folder::Folder;
use crate::segment::Segment;

/// Where a log stood at one moment.
#[derive(Clone, Copy)]
pub(super) struct Extent {
    pub start: Offset,
    pub end: Offset,
    pub bound: Bound,
    /// The offset of `bound`.
    pub limit: Offset,
    pub sparse_to: Offset,
    pub may_have_gaps: bool,
    pub generation: u64,
}

/// A log up to a bound, for reading. It borrows all that it has, so it costs nothing to make.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub(super) extent: Extent,
    pub(super) folder: &'a Arc<Folder>,
    pub(super) epochs: &'a Epochs,
    /// Consecutive, and never empty.
    pub(super) segments: &'a [Segment],
    /// Whether the first of them is the log's first.
    pub(super) has_first: bool,
    /// The offset after all that those may hold.
    pub(super) segments_end: Offset,
    /// What the segments after those abort, for [`Bound::LastStable`].
    pub(super) later_aborted: &'a [Aborted],
    /// If the last of `segments` is the active one.
    pub(super) tail: Option<&'a Tail>,
}

impl Log {
    /// The whole log, up to `bound`. A read that may wait for the disk should use a [`Log::excerpt`].
    pub fn view(&self, bound: Bound) -> View<'_> {
        View {
            extent: self.extent(bound),
            folder: &self.folder,
            epochs: &self.epochs,
            segments: &self.segments,
            has_first: true,
            segments_end: self.end,
            later_aborted: &[],
            tail: Some(&self.tail),
        }
    }

    pub(super) fn extent(&self, bound: Bound) -> Extent {
        Extent {
            start: self.start,
            end: self.end,
            bound,
            limit: self.bound(bound),
            sparse_to: self.sparse_to,
            may_have_gaps: self.may_have_gaps(),
            generation: self.folder.generation(),
        }
    }
}

impl<'a> View<'a> {
    /// The tail, if a read from `offset` is answered from memory.
    pub(super) fn tail_with(&self, offset: Offset) -> Option<&'a Tail> {
        self.tail.filter(|tail| offset >= tail.recent_from)
    }

    /// The place in `segments` of the one that `offset` falls in. The offset must lie in the log.
    pub(super) fn segment_at(&self, offset: Offset) -> usize {
        self.assert_holds(offset);
        self.segments.partition_point(|segment| segment.base <= offset).saturating_sub(1)
    }

    /// The offset after all that the segment at this place may hold.
    pub(super) fn segment_end(&self, at: usize) -> Offset {
        self.segments.get(at + 1).map_or(self.segments_end, |next| next.base)
    }

    /// All from the log's start to the one that `offset` falls in.
    pub(super) fn segments_up_to(&self, offset: Offset) -> &'a [Segment] {
        self.assert_holds(self.extent.start);
        &self.segments[..=self.segment_at(offset)]
    }

    /// All from the log's start to its end.
    pub(super) fn live_segments(&self) -> &'a [Segment] {
        self.assert_holds(self.extent.end);
        &self.segments[self.segment_at(self.extent.start)..]
    }

    /// The indexes of aborted transactions, from that of the segment at this place to the log's end.
    pub(super) fn aborted_from(&self, at: usize) -> impl Iterator<Item = &'a Aborted> + use<'a> {
        self.segments[at..].iter().map(|segment| &segment.aborted).chain(self.later_aborted)
    }

    /// What an excerpt has left out would look like a gap.
    fn assert_holds(&self, offset: Offset) {
        let is_after_first = self.has_first || self.segments[0].base <= offset;
        let is_before_last = self.tail.is_some() || offset < self.segments_end;
        assert!(is_after_first && is_before_last, "the excerpt was not taken for offset {offset}");
    }
}
