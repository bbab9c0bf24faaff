//! Reading by offset, and looking offsets up by time.

use bytes::Bytes;
use kraftd_wire::batch::{self, NO_TIMESTAMP, Record, Scratch};
use kraftd_wire::{FileRegion, LeaderEpoch, Offset};

use super::{Bound, Log};
use crate::check::{ReadCheck, Stretch, Unsound};
use crate::cursor::{Cursor, LOOKUP_BYTES};
use crate::error::{LogError, Result};
use crate::index::AbortedTransaction;
use crate::segment::{CHECK_BYTES, Damage, Place, Segment, aborted_between};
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

/// A record that was looked up by its time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Found {
    pub offset: Offset,
    pub timestamp: i64,
    pub leader_epoch: LeaderEpoch,
}

impl Log {
    /// Whether a read from `offset` is answered from memory.
    pub fn is_recent(&self, offset: Offset) -> bool {
        offset >= self.tail.recent_from
    }

    /// The batches from the one that holds `offset`, unchecked: see [`Log::check_of`]. With `at_least_one`, the first may exceed `max_bytes`.
    pub fn read(&self, offset: Offset, bound: Bound, max_bytes: usize, at_least_one: bool) -> Result<Fetched> {
        if !(self.start..=self.end).contains(&offset) {
            return Err(LogError::OutOfRange { offset, start: self.start, end: self.end });
        }
        let limit = self.bound(bound);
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
        if bound == Bound::LastStable && self.segments[at..].iter().any(|segment| !segment.aborted.is_empty()) {
            let cut = if (len as u64) < available { segment.offset_beyond(position + len as u64)? } else { None };
            let to = cut.unwrap_or(self.segment_end(at)).min(limit);
            aborted = aborted_between(&self.segments[at..], offset, to)?;
        }
        Ok(Fetched { region: Some(FileRegion { file: segment.data.lend()?, position, len }), aborted })
    }

    /// Makes sure that no batch whose offsets have changed lies between `offset` and the `next` one, or the log's end. An
    /// empty answer has no region whose check would find it.
    fn check_gap(&self, offset: Offset, next: Option<(usize, Place)>) -> Result<()> {
        if self.is_recent(offset) {
            return Ok(());
        }
        let check = |at: usize, bytes| {
            self.segments[at].stretch(offset, bytes, self.segment_end(at), &self.epochs)?.check(true)
        };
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
        let is_fresh = self.tail.is_fresh(offset, now_ms);
        let asked = self.segment_at(offset);
        let stretch = |at: usize, bytes| self.segments[at].stretch(offset, bytes, self.segment_end(at), &self.epochs);
        let (passed_over, sent) = if self.is_recent(offset) {
            (None, self.recent_stretch(offset, bytes, if is_fresh { HEADERS_BYTES } else { CHECK_BYTES }))
        } else {
            let at = self.locate(offset)?.map_or(asked, |(at, _)| at);
            let size = self.segments[asked].size;
            ((at > asked).then(|| stretch(asked, size..size)).transpose()?, stretch(at, bytes)?)
        };
        Ok(ReadCheck { folder: self.folder.clone(), generation: self.folder.generation(), passed_over, sent, is_fresh })
    }

    fn recent_stretch(&self, offset: Offset, bytes: std::ops::Range<u64>, read_ahead: usize) -> Stretch {
        let active = self.active();
        let recent = &self.tail.recent;
        let before = recent.partition_point(|place| place.last_offset < offset).checked_sub(1);
        let next = before.map_or(self.tail.recent_from, |at| recent[at].last_offset + 1);
        let has_no_gaps = next >= self.sparse_to || active.gap_sum == Some(GapSum::NO_GAPS);
        let gaps = if has_no_gaps { Gaps::None } else { Gaps::InOrder };
        let cursor = Cursor::new(&active.data, bytes.start, active.size, read_ahead);
        Stretch { walk: Walk::new(cursor, Some(next), self.end, gaps, self.epochs.within(next..self.end)), bytes }
    }

    /// Like [`Log::read`], but copies whole, checked batches, and at least one, into memory. Empty at the bound.
    pub fn read_bytes(&self, offset: Offset, bound: Bound, max_bytes: usize) -> Result<Bytes> {
        let Some(mut region) = self.read(offset, bound, max_bytes, true)?.region else { return Ok(Bytes::new()) };
        match self.check_of(offset, &region, i64::MAX)?.run() {
            Ok(()) => {}
            Err(Unsound { sound_bytes: 0, error: Some(error) }) => return Err(error),
            Err(Unsound { sound_bytes, .. }) => region.len = sound_bytes,
        }
        let bytes = region.read().map_err(LogError::at(self.dir()))?;
        let whole: usize = batch::batches(&bytes).map_while(Result::ok).map(|batch| batch.size()).sum();
        if whole == 0 {
            // Callers take an empty answer for the end of the log, and would skip all that follows.
            let data = &self.segments[self.segment_at(offset)].data;
            return Err(data.corrupt(region.position, "the batch that was written there has lost its header"));
        }
        Ok(bytes.slice(..whole))
    }

    /// Whether compaction may have removed records. Its gaps outlast the policy.
    pub fn may_have_gaps(&self) -> bool {
        self.settings.rules.compacted || self.start < self.sparse_to
    }

    /// How much of a replica's log, which ends at `theirs` within an epoch that ends here at `epoch_end`, this one can
    /// vouch for. Where compaction has removed the batches around a change of leader, epochs that were rebuilt from the
    /// rest put the change too late, and the replica's last records may be ones that were never committed.
    pub fn vouched_to(&self, theirs: Offset, epoch_end: Offset) -> Result<Offset> {
        let end = theirs.min(epoch_end);
        let may_have_gap = self.may_have_gaps() && self.start < end && epoch_end < self.end;
        if !may_have_gap || self.locate(end - 1)?.is_some_and(|(_, batch)| batch.last_offset < epoch_end) {
            return Ok(end);
        }
        for segment in self.segments[..=self.segment_at(end - 1)].iter().rev() {
            if let Some(before) = segment.end_before(end)? {
                return Ok(before.max(self.start));
            }
        }
        Ok(self.start)
    }

    /// The first batch that ends at `offset` or later. Compaction may have emptied the rest of that offset's segment.
    fn locate(&self, offset: Offset) -> Result<Option<(usize, Place)>> {
        for at in self.segment_at(offset)..self.segments.len() {
            if let Some(place) = self.locate_in(at, offset)? {
                return Ok(Some((at, place)));
            }
            let segment = &self.segments[at];
            if offset <= segment.base && segment.size > 0 {
                return Err(segment.data.corrupt(0, "its batches' offsets lie before it"));
            }
            self.check_end_of(at, offset)?;
        }
        Ok(None)
    }

    fn locate_in(&self, at: usize, offset: Offset) -> Result<Option<Place>> {
        if at + 1 < self.segments.len() || !self.is_recent(offset) {
            return self.segments[at].locate(offset);
        }
        let recent = &self.tail.recent;
        Ok(recent.get(recent.partition_point(|place| place.last_offset < offset)).copied())
    }

    /// The first record, in the order of offsets, whose time is `timestamp` or later.
    pub fn offset_for_timestamp(&self, timestamp: i64) -> Result<Option<Found>> {
        for segment in &self.segments[self.segment_at(self.start)..] {
            if segment.damage >= Some(Damage::End) {
                return Err(segment.data.corrupt(segment.size, "it waits to be repaired"));
            }
            if segment.max_timestamp()? >= timestamp
                && let Some(found) = first_reaching(segment, self.start, timestamp)?
            {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    /// The first record that has the largest timestamp.
    pub fn offset_of_max_timestamp(&self) -> Result<Option<Found>> {
        let mut best: Option<Found> = None;
        let mut candidates = Vec::new();
        for segment in &self.segments[self.segment_at(self.start)..] {
            candidates.push((segment.max_timestamp()?, segment));
        }
        candidates.sort_by_key(|&(peak, _)| std::cmp::Reverse(peak));
        for (peak, segment) in candidates {
            if peak <= NO_TIMESTAMP || best.is_some_and(|best| best.timestamp > peak) {
                break;
            }
            // The record that set the peak may have been deleted or compacted away.
            let found = match first_reaching(segment, self.start, peak)? {
                Some(found) => Some(found),
                None => latest_record(segment, self.start)?,
            };
            best = best.into_iter().chain(found).max_by_key(|found| (found.timestamp, std::cmp::Reverse(found.offset)));
        }
        Ok(best)
    }
}

fn first_reaching(segment: &Segment, from: Offset, timestamp: i64) -> Result<Option<Found>> {
    search(segment, from, timestamp, false)
}

fn latest_record(segment: &Segment, from: Offset) -> Result<Option<Found>> {
    search(segment, from, 0, true)
}

/// Finds the first record whose time is `timestamp` or later, and with `onwards` each later one that beats the last.
fn search(segment: &Segment, from: Offset, mut timestamp: i64, onwards: bool) -> Result<Option<Found>> {
    let mut cursor = segment.seek(segment.offset_before_time(timestamp)?.max(from), LOOKUP_BYTES)?;
    let mut scratch = Scratch::default();
    let mut found = None;
    while let Some(reaches) = cursor.header()?.map(|header| header.max_timestamp() >= timestamp) {
        let position = cursor.position();
        if reaches && let Some(batch) = cursor.batch()? {
            let corrupt = |error| segment.data.corrupt(position, error);
            for record in batch.records(&mut scratch).map_err(corrupt)? {
                let Record { offset, timestamp: time, .. } = record.map_err(corrupt)?;
                if offset >= from && time >= timestamp {
                    found = Some(Found { offset, timestamp: time, leader_epoch: batch.leader_epoch() });
                    match time.checked_add(1) {
                        Some(later) if onwards => timestamp = later,
                        _ => return Ok(found),
                    }
                }
            }
        }
        cursor.advance()?;
    }
    Ok(found)
}
