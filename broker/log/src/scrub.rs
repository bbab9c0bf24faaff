//! Checking one segment from end to end, away from the log's lock: every batch, and both indexes against the batches.

use std::sync::Arc;

use kraftd_wire::Offset;
use kraftd_wire::batch::NO_TIMESTAMP;

use crate::cursor::{Cursor, SCAN_BYTES};
use crate::error::{LogError, Result};
use crate::folder::Folder;
use crate::index::{Entries, OffsetEntry, TimeEntry};
use crate::segment::Segment;

/// How a scrub ends.
#[derive(Debug)]
pub enum Verdict {
    Sound,
    /// The segment changed meanwhile, or holds a format that cannot be checked.
    Unknown,
    /// The batches are sound, so [`crate::Log::reindex`] mends this.
    BadIndex(LogError),
    BadRecords(LogError),
}

/// The check of one segment, as it was when the job began.
pub struct ScrubJob {
    folder: Arc<Folder>,
    generation: u64,
    segment: Segment,
    /// No batch reaches this offset.
    end: Offset,
    is_closed: bool,
    cursor: Cursor,
    next: Offset,
    offsets: Entries<OffsetEntry>,
    /// The relative offset after that of the last entry.
    indexed_to: i64,
    times: Entries<TimeEntry>,
    /// The largest timestamp so far: of the batches that have records, and of all. The two programs index one each.
    peaks: [i64; 2],
    /// The first fault of an index. Damaged records would explain it, so it counts only at the end.
    index_fault: Option<LogError>,
}

impl ScrubJob {
    pub(crate) fn new(folder: &Arc<Folder>, segment: &Segment, end: Offset, is_closed: bool) -> Self {
        let (offsets, times) = segment.entries();
        Self {
            folder: folder.clone(),
            generation: folder.generation(),
            segment: segment.clone(),
            end,
            is_closed,
            cursor: segment.scan(),
            next: segment.base,
            offsets,
            indexed_to: 0,
            times,
            peaks: [NO_TIMESTAMP; 2],
            index_fault: None,
        }
    }

    /// The base offset of the segment.
    pub fn base_offset(&self) -> Offset {
        self.segment.base
    }

    /// Reads some more, and gives how many bytes that was, and at the end the verdict.
    pub fn step(&mut self) -> (u64, Option<Verdict>) {
        let from = self.cursor.position();
        let verdict = match self.check_to(from + SCAN_BYTES as u64) {
            Ok(true) => None,
            Ok(false) => Some(self.finish()),
            Err(_) if self.cursor.is_at_legacy_message().is_ok_and(|is| is) => Some(Verdict::Unknown),
            Err(error) => Some(self.blame(error).map_or(Verdict::Unknown, Verdict::BadRecords)),
        };
        let is_void = self.generation != self.folder.generation() || self.segment.data.is_retired();
        (self.cursor.position() - from, if is_void { Some(Verdict::Unknown) } else { verdict })
    }

    /// A sector that cannot be read is damage too. It need not take the whole directory offline.
    fn blame(&self, error: LogError) -> Option<LogError> {
        match error {
            _ if error.is_transient() => None,
            LogError::Io { path, source } => {
                Some(LogError::Corrupt { path, position: self.cursor.position(), cause: source.to_string() })
            }
            other => Some(other),
        }
    }

    /// Returns whether batches are left.
    fn check_to(&mut self, limit: u64) -> Result<bool> {
        while self.cursor.position() < limit {
            let position = self.cursor.position();
            let Some(batch) = self.cursor.batch()? else { return Ok(false) };
            if batch.base_offset() < self.next || batch.last_offset() >= self.end {
                return Err(self.segment.data.corrupt(position, "the batch's offsets are out of order"));
            }
            let (base, time, has_records) = (batch.base_offset(), batch.max_timestamp(), batch.record_count() > 0);
            self.next = batch.next_offset();
            self.peaks = [self.peaks[0].max(if has_records { time } else { NO_TIMESTAMP }), self.peaks[1].max(time)];
            if self.index_fault.is_none() {
                self.index_fault = self.check_entries(position, base).err();
            }
            self.cursor.advance()?;
        }
        Ok(true)
    }

    /// Checks the entries that name the batch at `position`, or anything before it.
    fn check_entries(&mut self, position: u64, base: Offset) -> Result<()> {
        let (first, next) = (base - self.segment.base, self.next - self.segment.base);
        while let Some(entry) = self.offsets.next_if(|entry| u64::from(entry.position) <= position)? {
            // Kafka may name a later batch of the same write.
            if u64::from(entry.position) != position || i64::from(entry.offset) < first.max(self.indexed_to) {
                return Err(self.offsets.fault("it points beside its batch"));
            }
            self.indexed_to = i64::from(entry.offset) + 1;
        }
        while let Some(entry) = self.times.next_if(|entry| i64::from(entry.offset) < next)? {
            if !self.peaks.contains(&entry.timestamp) {
                return Err(self.times.fault("it has another time than its batch"));
            }
        }
        Ok(())
    }

    fn finish(&mut self) -> Verdict {
        // Compaction leaves gaps too, but no entries for what is gone.
        if self.next < self.end && self.segment.is_indexed_past_its_end(self.next).is_ok_and(|is| is) {
            let cause = format!("offsets {} up to {} are missing", self.next, self.end);
            return Verdict::BadRecords(self.segment.data.corrupt(self.segment.size, cause));
        }
        match self.index_fault.take().map_or_else(|| self.check_ends(), Err) {
            Ok(()) => Verdict::Sound,
            Err(error) => self.blame(error).map_or(Verdict::Unknown, Verdict::BadIndex),
        }
    }

    fn check_ends(&mut self) -> Result<()> {
        if self.offsets.next_if(|_| true)?.is_some() || self.indexed_to > self.next - self.segment.base {
            return Err(self.offsets.fault("it points past the last batch"));
        }
        // Kafka gives an empty segment an entry.
        if self.times.next_if(|entry| entry.timestamp > self.peaks[1] || entry.offset > 0)?.is_some() {
            return Err(self.times.fault("it has a time that no batch has"));
        }
        // Retention judges a closed segment by this.
        if self.is_closed && self.segment.max_timestamp()? < self.peaks[0] {
            return Err(self.times.fault("it lacks the segment's largest time"));
        }
        Ok(())
    }
}
