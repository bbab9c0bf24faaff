//! Finding and checking a run of batches in a copy's bytes, a step at a time.

use std::ops::Range;

use bytes::Bytes;
use kraftd_wire::batch::{Batch, HEADER_LEN, Header};
use kraftd_wire::{Offset, Uuid};

use crate::metadata::Stretch;

/// Read beyond what was asked for, since an index leads to a place about this far before the batch.
const SLACK_BYTES: usize = 8 << 10;

/// A batch that claims more is read only once the next one has been found where it says.
const PLAUSIBLE_BYTES: usize = 4 << 20;

/// Where a batch of a copy begins, and the offset after the batch before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Place {
    copy: Uuid,
    position: u64,
    offset: Offset,
}

impl Place {
    pub(super) fn leads_to(self, stretch: &Stretch) -> bool {
        self.copy == stretch.segment.id.id && self.offset == stretch.offsets.start
    }
}

/// Consecutive batches that have passed their checks.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Run {
    pub records: Bytes,
    /// Where the next read goes on. It is the stretch's end if that has no further batch.
    pub end: Offset,
    pub next: Place,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Step {
    /// Give the next step these bytes of the segment.
    Read(Range<u64>),
    Done(Run),
}

pub(super) struct Scan<'a> {
    stretch: &'a Stretch,
    max_bytes: usize,
    /// Of the bytes that the next step is given.
    position: u64,
    /// The offset after the batch before that position, once it is known.
    expected: Option<Offset>,
    /// Until then, an offset that the index says the batch there does not begin after.
    indexed: Offset,
    large: Option<Large>,
}

/// A batch at the scan's position that is larger than is plausible.
#[derive(Clone, Copy)]
enum Large {
    /// The next step is given the header after it, which must not begin below `next`.
    Claimed {
        len: usize,
        next: Offset,
    },
    Believed,
}

/// What lies at some place in the bytes that were read.
enum Next<'a> {
    Batch(Batch<'a>),
    /// It can be judged with this many bytes from there on.
    Needs(usize),
    End,
}

impl<'a> Scan<'a> {
    pub fn from_place(stretch: &'a Stretch, place: Place, max_bytes: usize) -> Self {
        Self {
            stretch,
            max_bytes,
            position: place.position,
            expected: Some(place.offset),
            indexed: place.offset,
            large: None,
        }
    }

    /// From an entry of the offset index, or else from the segment's start.
    pub fn from_index(stretch: &'a Stretch, entry: Option<(u64, Offset)>, max_bytes: usize) -> Self {
        let start = stretch.segment.start;
        let (position, indexed) = entry.unwrap_or((0, start));
        Self { stretch, max_bytes, position, expected: (position == 0).then_some(start), indexed, large: None }
    }

    /// The first step is given no bytes. An error says what is wrong with the copy.
    pub fn step(&mut self, bytes: Bytes) -> Result<Step, String> {
        if let Some(Large::Claimed { len, next }) = self.large {
            let is_followed = Header::parse(&bytes)
                .is_ok_and(|after| (next..=self.stretch.segment.last).contains(&after.base_offset()));
            self.large = Some(Large::Believed);
            let flaw = || format!("at byte {}, a batch has a wrong length", self.position);
            return if is_followed { Ok(self.read(0, len)) } else { Err(flaw()) };
        }
        let wanted = &self.stretch.offsets;
        let mut run = 0..0;
        let end = loop {
            let batch = match self.next(&bytes[run.end..], self.position + run.end as u64)? {
                Next::Batch(batch) if batch.next_offset() <= wanted.end => batch,
                Next::Batch(_) | Next::End if run.is_empty() => break wanted.end,
                Next::Needs(len) if run.is_empty() => {
                    self.position += run.end as u64;
                    return Ok(self.ask_for(len, &bytes[run.end..]));
                }
                _ => break self.expected.unwrap_or(wanted.end),
            };
            if !run.is_empty() && run.len() + batch.size() > self.max_bytes {
                break self.expected.unwrap_or(wanted.end);
            }
            // Those that are passed over too, since a wrong last offset would hide the wanted one.
            batch.verify().map_err(|error| error.to_string())?;
            self.expected = Some(batch.next_offset());
            self.large = None;
            run.end += batch.size();
            if batch.next_offset() <= wanted.start {
                run.start = run.end;
            }
        };
        let next = Place { copy: self.stretch.segment.id.id, position: self.position + run.end as u64, offset: end };
        Ok(Step::Done(Run { records: bytes.slice(run), end, next }))
    }

    /// For `len` bytes from its position on, of which `known` are the first.
    fn ask_for(&mut self, len: usize, known: &[u8]) -> Step {
        let left = self.stretch.segment.size - self.position;
        let is_suspect = |it: &Header<'_>| it.size() > PLAUSIBLE_BYTES && (it.size() as u64) < left;
        if let Some(header) = Header::parse(known).ok().filter(|it| self.large.is_none() && is_suspect(it)) {
            self.large = Some(Large::Claimed { len, next: header.next_offset() });
            return self.read(header.size(), HEADER_LEN);
        }
        let is_at_first = self.expected == Some(self.stretch.offsets.start);
        self.read(0, len.max(self.max_bytes) + if is_at_first { HEADER_LEN } else { SLACK_BYTES })
    }

    fn read(&self, skipped: usize, len: usize) -> Step {
        let from = self.position + skipped as u64;
        Step::Read(from..self.stretch.segment.size.min(from + len as u64))
    }

    /// The checksum leaves out a batch's offset and epoch, so those are held to its neighbours and to the metadata.
    fn next<'b>(&self, bytes: &'b [u8], position: u64) -> Result<Next<'b>, String> {
        let segment = &self.stretch.segment;
        let left = segment.size.checked_sub(position).filter(|&left| left > 0 || self.expected.is_some());
        let left = left.ok_or("its offset index points past its end")?;
        if left == 0 {
            return Ok(Next::End);
        }
        let fault = |cause: &dyn std::fmt::Display| format!("at byte {position}, {cause}");
        if bytes.len() < HEADER_LEN && (bytes.len() as u64) < left {
            return Ok(Next::Needs(HEADER_LEN));
        }
        let header = Header::parse(bytes).map_err(|error| fault(&error))?;
        let after = left.checked_sub(header.size() as u64).ok_or_else(|| fault(&"a batch runs past the end"))?;
        let base = header.base_offset();
        let is_in_order = self.expected.map_or(base <= self.indexed, |expected| base >= expected);
        if !is_in_order || header.last_offset() > segment.last {
            return Err(fault(&format!("offset {base} is out of place")));
        }
        let epoch = segment.epochs.iter().rfind(|&&(_, start)| start <= base).map(|&(epoch, _)| epoch);
        if header.leader_epoch().known().zip(epoch).is_some_and(|(found, epoch)| found != epoch) {
            return Err(fault(&format!("offset {base} has the epoch {}", header.leader_epoch())));
        }
        // Only compaction leaves gaps, and then the batches after one are still in order.
        let needs_witness = self.expected != Some(base) && after > 0;
        let len = header.size() + if needs_witness { after.min(HEADER_LEN as u64) as usize } else { 0 };
        if bytes.len() < len {
            return Ok(Next::Needs(len));
        }
        if needs_witness {
            let witness = Header::parse(&bytes[header.size()..]).map_err(|error| fault(&error))?;
            if witness.base_offset() < header.next_offset() {
                return Err(fault(&format!("offset {base} is out of place")));
            }
        }
        Batch::parse(bytes).map(Next::Batch).map_err(|error| fault(&error))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use kraftd_wire::batch::{BatchBuilder, batches};
    use kraftd_wire::{LeaderEpoch, NodeId};

    use super::*;
    use crate::segment::{RemoteSegment, SegmentId};

    /// A batch of one record at each of these offsets.
    fn file(offsets: &[i64]) -> Vec<u8> {
        let batch = |&offset: &i64| {
            let mut batch = BatchBuilder::new(Offset(offset), LeaderEpoch(0));
            batch.push(0, None, Some(&[7; 100]));
            batch.finish()
        };
        offsets.iter().flat_map(batch).collect()
    }

    /// The offsets that a reader of `wanted` is given from a copy of the offsets 0 to 9, a run at a time.
    fn read(file: &[u8], wanted: Range<i64>, max_bytes: usize) -> Result<Vec<i64>, String> {
        let segment = Arc::new(RemoteSegment {
            id: SegmentId { topic: "t".into(), topic_id: Uuid(1), partition: 0, id: Uuid(2) },
            start: Offset(0),
            last: Offset(9),
            broker: NodeId(1),
            max_timestamp_ms: 0,
            event_time_ms: 0,
            epochs: vec![(LeaderEpoch(0), Offset(0))],
            size: file.len() as u64,
            custom: None,
            aborts_nothing: true,
        });
        let mut stretch = Stretch { offsets: Offset(wanted.start)..Offset(wanted.end), segment };
        let mut place = None;
        let mut offsets = Vec::new();
        while !stretch.offsets.is_empty() {
            let mut scan = match place {
                Some(place) => Scan::from_place(&stretch, place, max_bytes),
                None => Scan::from_index(&stretch, None, max_bytes),
            };
            let mut bytes = Bytes::new();
            let run = loop {
                match scan.step(bytes)? {
                    Step::Read(range) => bytes = file[range.start as usize..range.end as usize].to_vec().into(),
                    Step::Done(run) => break run,
                }
            };
            offsets.extend(batches(&run.records).map(|batch| batch.unwrap().base_offset().0));
            stretch.offsets.start = run.end;
            place = Some(run.next);
        }
        Ok(offsets)
    }

    #[test]
    fn runs_of_any_size_give_each_wanted_batch_once() {
        for max_bytes in [0, 1, 170, 400, 1 << 20] {
            assert_eq!(read(&file(&[0, 1, 2, 3, 4, 5, 6, 7, 8, 9]), 3..8, max_bytes), Ok(vec![3, 4, 5, 6, 7]));
            assert_eq!(read(&file(&[2, 5, 6]), 0..10, max_bytes), Ok(vec![2, 5, 6]));
            assert_eq!(read(&[], 0..10, max_bytes), Ok(vec![]));
        }
    }

    #[test]
    fn a_huge_batch_is_read_and_a_length_that_only_claims_to_be_is_not() {
        let mut huge = BatchBuilder::new(Offset(1), LeaderEpoch(0));
        huge.push(0, None, Some(&vec![7; 2 * PLAUSIBLE_BYTES]));
        let mut whole = [file(&[0]), huge.finish().to_vec(), file(&[2])].concat();
        assert_eq!(read(&whole, 0..10, 400), Ok(vec![0, 1, 2]));
        // The first batch's length, by four megabytes.
        whole[9] ^= 0x40;
        assert_eq!(read(&whole, 0..10, 400), Err("at byte 0, a batch has a wrong length".to_owned()));
    }

    #[test]
    fn no_flipped_bit_passes() {
        let whole = file(&[0, 1, 2, 3, 4, 5, 6, 7, 8, 9]);
        // The sign of an epoch makes it that of a batch from before there were epochs.
        let is_sign_of_epoch = |bit: &usize| bit % (whole.len() / 10 * 8) == 12 * 8 + 7;
        for bit in (0..whole.len() * 8).filter(|bit| !is_sign_of_epoch(bit)) {
            let mut damaged = whole.clone();
            damaged[bit / 8] ^= 1 << (bit % 8);
            assert!(read(&damaged, 0..10, 400).is_err(), "bit {bit}");
        }
    }
}
