//! Reading by offset.

use bytes::Bytes;
use kraftd_wire::{FileRegion, Offset, batch};

use super::view::View;
use super::{Bound, Log, Tail};
use crate::aborted;
use crate::check::{ReadCheck, Stretch, Unsound};
use crate::cursor::Cursor;
use crate::error::{LogError, Result};
use crate::index::AbortedTransaction;
use crate::segment::{CHECK_BYTES, Damage, Place};
use crate::walk::{GapSum, Gaps, Walk};

/// Fresh batches are checked by their headers, which are read in pieces of this size.
const HEADERS_BYTES: usize = 1024;

/// What a read found.
#[derive(Clone, Debug, Default)]
pub struct Fetched {
    /// Batches of one segment, of which the last may be cut short. Reading the region can fail once they have left the
    /// log, but it never holds other records.
    pub region: Option<FileRegion>,
    /// For [`Bound::LastStable`], the aborted transactions that may have records in the region.
    pub aborted: Vec<AbortedTransaction>,
}

impl Log {
    /// [`View::read`], for a caller that may keep the log while it waits for the disk.
    pub fn read(&self, offset: Offset, bound: Bound, max_bytes: usize, at_least_one: bool) -> Result<Fetched> {
        self.view(bound).read(offset, max_bytes, at_least_one)
    }

    /// [`View::read_bytes`], for such a caller.
    pub fn read_bytes(&self, offset: Offset, bound: Bound, max_bytes: usize) -> Result<Bytes> {
        self.view(bound).read_bytes(offset, max_bytes)
    }
}

impl View<'_> {
    /// The batches from the one that holds `offset`, unchecked: see [`View::check_of`]. With `at_least_one`, the first
    /// may exceed `max_bytes`.
    pub fn read(&self, offset: Offset, max_bytes: usize, at_least_one: bool) -> Result<Fetched> {
        if !(self.extent.start..=self.extent.end).contains(&offset) {
            return Err(LogError::OutOfRange { offset, start: self.extent.start, end: self.extent.end });
        }
        let limit = self.extent.limit;
        if offset >= limit || (max_bytes == 0 && !at_least_one) {
            return Ok(Fetched::default());
        }
        let Some((at, first)) = self.locate(offset)? else {
            return self.check_gap(offset, None).map(|()| Fetched::default());
        };
        let segment = &self.segments[at];
        if segment.damage == Some(Damage::All) {
            return Err(segment.data.corrupt(0, "it waits to be repaired"));
        }
        // Callers take an empty answer for a gap up to the bound, so a damaged last offset must not give one.
        if first.last_offset >= self.segment_end(at) {
            return Err(segment.data.corrupt(first.position.into(), "the batch's offsets lie beyond its segment"));
        }
        if first.last_offset >= limit {
            return self.check_gap(offset, Some((at, first))).map(|()| Fetched::default());
        }
        if first.size as usize > max_bytes && !at_least_one {
            return Ok(Fetched::default());
        }
        let beyond = if limit < self.segment_end(at) { self.locate_in(at, limit)? } else { None };
        let position = u64::from(first.position);
        let available = beyond.map_or(segment.size, |place| place.position.into()).saturating_sub(position);
        let len = (available as usize).min(max_bytes.max(first.size as usize));

        let mut aborted = Vec::new();
        if self.extent.bound == Bound::LastStable && self.aborted_from(at).any(|index| !index.is_empty()) {
            let cut = if (len as u64) < available { segment.offset_beyond(position + len as u64)? } else { None };
            let to = cut.unwrap_or(self.segment_end(at)).min(limit);
            aborted = aborted::between(self.aborted_from(at), offset, to)?;
        }
        Ok(Fetched { region: Some(FileRegion { file: segment.data.lend()?, position, len }), aborted })
    }

    /// Makes sure that no batch whose offsets have changed lies between `offset` and the `next` one, or the log's end. An
    /// empty answer has no region whose check would find it.
    fn check_gap(&self, offset: Offset, next: Option<(usize, Place)>) -> Result<()> {
        if self.tail_with(offset).is_some() {
            return Ok(());
        }
        let check =
            |at: usize, bytes| self.segments[at].stretch(offset, bytes, self.segment_end(at), self.epochs)?.check(true);
        let asked = self.segment_at(offset);
        if next.is_none_or(|(at, _)| at > asked) {
            let size = self.segments[asked].size;
            check(asked, size..size)?;
        }
        let Some((at, place)) = next else { return Ok(()) };
        let position = u64::from(place.position);
        check(at, position..position + u64::from(place.size))
    }

    /// The check of the region that a read from `offset` has just given.
    pub fn check_of(&self, offset: Offset, region: &FileRegion, now_ms: i64) -> Result<ReadCheck> {
        let bytes = region.position..region.position + region.len as u64;
        let is_fresh = self.tail.is_some_and(|tail| tail.is_fresh(offset, now_ms));
        let asked = self.segment_at(offset);
        let stretch = |at: usize, bytes| self.segments[at].stretch(offset, bytes, self.segment_end(at), self.epochs);
        let (passed_over, sent) = if let Some(tail) = self.tail_with(offset) {
            (None, self.recent_stretch(tail, offset, bytes, if is_fresh { HEADERS_BYTES } else { CHECK_BYTES }))
        } else {
            let at = self.locate(offset)?.map_or(asked, |(at, _)| at);
            let size = self.segments[asked].size;
            ((at > asked).then(|| stretch(asked, size..size)).transpose()?, stretch(at, bytes)?)
        };
        Ok(ReadCheck { folder: self.folder.clone(), generation: self.extent.generation, passed_over, sent, is_fresh })
    }

    fn recent_stretch(&self, tail: &Tail, offset: Offset, bytes: std::ops::Range<u64>, read_ahead: usize) -> Stretch {
        let active = self.segments.last().expect("a view has a segment");
        let recent = &tail.recent;
        let before = recent.partition_point(|place| place.last_offset < offset).checked_sub(1);
        let next = before.map_or(tail.recent_from, |at| recent[at].last_offset + 1);
        let has_no_gaps = next >= self.extent.sparse_to || active.gap_sum == Some(GapSum::NO_GAPS);
        let gaps = if has_no_gaps { Gaps::None } else { Gaps::InOrder };
        let cursor = Cursor::new(&active.data, bytes.start, active.size, read_ahead);
        Stretch {
            walk: Walk::new(cursor, Some(next), self.extent.end, gaps, self.epochs.within(next..self.extent.end)),
            bytes,
        }
    }

    /// Like [`View::read`], but copies whole, checked batches, and at least one, into memory. Empty at the bound.
    pub fn read_bytes(&self, offset: Offset, max_bytes: usize) -> Result<Bytes> {
        let Some(mut region) = self.read(offset, max_bytes, true)?.region else { return Ok(Bytes::new()) };
        match self.check_of(offset, &region, i64::MAX)?.run() {
            Ok(()) => {}
            Err(Unsound { sound_bytes: 0, error: Some(error) }) => return Err(error),
            Err(Unsound { sound_bytes, .. }) => region.len = sound_bytes,
        }
        let bytes = region.read().map_err(LogError::at(&self.folder.dir))?;
        let whole: usize = batch::batches(&bytes).map_while(Result::ok).map(|batch| batch.size()).sum();
        if whole == 0 {
            // Callers take an empty answer for the end of the log, and would skip all that follows.
            let data = &self.segments[self.segment_at(offset)].data;
            return Err(data.corrupt(region.position, "the batch that was written there has lost its header"));
        }
        Ok(bytes.slice(..whole))
    }

    /// How much of a replica's log, which ends at `theirs` within an epoch that ends here at `epoch_end`, this one can
    /// vouch for. Where compaction has removed the batches around a change of leader, epochs that were rebuilt from the
    /// rest put the change too late, and the replica's last records may be ones that were never committed.
    pub fn vouched_to(&self, theirs: Offset, epoch_end: Offset) -> Result<Offset> {
        let end = theirs.min(epoch_end);
        let may_have_gap = self.extent.may_have_gaps && self.extent.start < end && epoch_end < self.extent.end;
        if !may_have_gap || self.locate(end - 1)?.is_some_and(|(_, batch)| batch.last_offset < epoch_end) {
            return Ok(end);
        }
        for segment in self.segments_up_to(end - 1).iter().rev() {
            if let Some(before) = segment.end_before(end)? {
                return Ok(before.max(self.extent.start));
            }
        }
        Ok(self.extent.start)
    }

    /// The first batch that ends at `offset` or later. Compaction may have emptied the rest of that offset's segment.
    pub(super) fn locate(&self, offset: Offset) -> Result<Option<(usize, Place)>> {
        for at in self.segment_at(offset)..self.segments.len() {
            if let Some(place) = self.locate_in(at, offset)? {
                return Ok(Some((at, place)));
            }
            let segment = &self.segments[at];
            if offset <= segment.base && segment.size > 0 {
                return Err(segment.data.corrupt(0, "its batches' offsets lie before it"));
            }
            segment.check_end(offset..self.segment_end(at), self.extent.sparse_to)?;
        }
        Ok(None)
    }

    fn locate_in(&self, at: usize, offset: Offset) -> Result<Option<Place>> {
        let Some(Tail { recent, .. }) = self.tail_with(offset).filter(|_| at + 1 == self.segments.len()) else {
            return self.segments[at].locate(offset);
        };
        Ok(recent.get(recent.partition_point(|place| place.last_offset < offset)).copied())
    }
}
