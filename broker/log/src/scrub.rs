//! Checking one segment from end to end, away from the log's lock: every batch, and the indexes against the batches.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kraftd_wire::batch::NO_TIMESTAMP;
use kraftd_wire::{Offset, ProducerId};

use crate::cursor::SCAN_BYTES;
use crate::epochs::Epochs;
use crate::error::{LogError, Result};
use crate::folder::Folder;
use crate::index::{Entries, OffsetEntry, TimeEntry};
use crate::segment::{Damage, Segment};
use crate::walk::{Gaps, Walk};

/// How a scrub ends.
#[derive(Debug)]
pub enum Verdict {
    Sound,
    /// The segment changed meanwhile, or holds a format that cannot be checked.
    Unknown,
    /// The batches are sound, and the offset or the time index is not.
    BadIndex(LogError),
    /// The batches are sound, and the index of aborted transactions is not.
    BadAborted(LogError),
    BadRecords(LogError),
}

/// The check of one segment, as it was when the job began.
pub struct ScrubJob {
    pub(crate) folder: Arc<Folder>,
    generation: u64,
    segment: Segment,
    /// No batch reaches this offset.
    end: Offset,
    is_closed: bool,
    is_dense: bool,
    walk: Walk,
    damage: Damage,
    next: Offset,
    offsets: Entries<OffsetEntry>,
    /// The relative offset after that of the last entry.
    indexed_to: i64,
    times: Entries<TimeEntry>,
    /// The largest timestamp so far: of the batches that have records, and of all. The two programs index one each.
    peaks: [i64; 2],
    /// The first fault of an index. Damaged records would explain it, so it counts only at the end.
    index_fault: Option<LogError>,
    /// The producers that have a transaction open, each with its first batch in this segment.
    open: BTreeMap<ProducerId, Offset>,
    /// The transactions that were seen to be aborted: their producers, first batches and markers.
    aborted: BTreeSet<(ProducerId, Offset, Offset)>,
}

impl ScrubJob {
    pub(crate) fn new(
        folder: &Arc<Folder>,
        segment: &Segment,
        end: Offset,
        is_closed: bool,
        sparse_to: Offset,
        epochs: &Epochs,
    ) -> Self {
        let is_dense = segment.is_dense(sparse_to);
        let (offsets, times) = segment.entries();
        Self {
            folder: folder.clone(),
            generation: folder.generation(),
            segment: segment.clone(),
            end,
            is_closed,
            is_dense,
            walk: segment.walk(end, if is_dense { Gaps::None } else { Gaps::InOrder }, epochs),
            damage: Damage::Batches,
            next: segment.base,
            offsets,
            indexed_to: 0,
            times,
            peaks: [NO_TIMESTAMP; 2],
            index_fault: None,
            open: BTreeMap::new(),
            aborted: BTreeSet::new(),
        }
    }

    /// The base offset of the segment.
    pub fn base_offset(&self) -> Offset {
        self.segment.base
    }

    /// Reads some more, and gives how many bytes that was, and at the end the verdict.
    pub fn step(&mut self) -> (u64, Option<Verdict>) {
        let from = self.walk.position();
        let verdict = match self.check_to(from + SCAN_BYTES as u64) {
            Ok(true) => None,
            Ok(false) => Some(self.finish()),
            Err(_) if self.walk.cursor.is_at_legacy_message().is_ok_and(|is| is) => Some(Verdict::Unknown),
            Err(error) => Some(self.blame(error).map_or(Verdict::Unknown, Verdict::BadRecords)),
        };
        (self.walk.position() - from, if self.is_void() { Some(Verdict::Unknown) } else { verdict })
    }

    pub(crate) fn is_void(&self) -> bool {
        self.generation != self.folder.generation() || self.segment.data.is_retired()
    }

    /// How bad the records are, if they are.
    pub(crate) fn damage(&self) -> Damage {
        self.damage
    }

    /// A sector that cannot be read is damage too. It need not take the whole directory offline.
    fn blame(&self, error: LogError) -> Option<LogError> {
        match error {
            _ if error.is_transient() => None,
            LogError::Io { path, source } => {
                Some(LogError::Corrupt { path, position: self.walk.position(), cause: source.to_string() })
            }
            other => Some(other),
        }
    }

    /// Returns whether batches are left.
    fn check_to(&mut self, limit: u64) -> Result<bool> {
        while self.walk.position() < limit {
            let position = self.walk.position();
            let Some(batch) = self.walk.batch()? else { return Ok(false) };
            if let Some(marker) = batch.marker().map_err(|error| self.segment.data.corrupt(position, error))? {
                let first = self.open.remove(&batch.producer().id).filter(|_| !marker.commit);
                self.aborted.extend(first.map(|first| (batch.producer().id, first, batch.last_offset())));
            } else if batch.is_transactional() && !batch.is_control() {
                self.open.entry(batch.producer().id).or_insert(batch.base_offset());
            }
            let base = batch.base_offset();
            let time = batch.max_timestamp();
            let has_records = batch.record_count() > 0;
            let follows_gap = std::mem::replace(&mut self.next, batch.next_offset()) < base;
            self.peaks = [self.peaks[0].max(if has_records { time } else { NO_TIMESTAMP }), self.peaks[1].max(time)];
            if self.index_fault.is_none() {
                self.index_fault = self.check_entries(position, base, follows_gap).err();
            }
            self.walk.advance()?;
        }
        Ok(true)
    }

    /// Checks the entries that name the batch at `position`, or anything before it.
    fn check_entries(&mut self, position: u64, base: Offset, follows_gap: bool) -> Result<()> {
        let (first, next) = (base - self.segment.base, self.next - self.segment.base);
        let is_own = self.segment.gap_sum.is_some();
        while let Some(entry) = self.offsets.next_if(|entry| u64::from(entry.position) <= position)? {
            // Kafka may name a later batch of the same write.
            let names_it = if is_own { i64::from(entry.offset) == next - 1 } else { i64::from(entry.offset) >= first };
            if u64::from(entry.position) != position || !names_it || i64::from(entry.offset) < self.indexed_to {
                return Err(self.offsets.fault("it points beside its batch"));
            }
            self.indexed_to = i64::from(entry.offset) + 1;
        }
        if is_own && follows_gap && self.indexed_to != next {
            return Err(self.offsets.fault("it lacks the batch after a gap"));
        }
        while let Some(entry) = self.times.next_if(|entry| i64::from(entry.offset) < next)? {
            if !self.peaks.contains(&entry.timestamp) {
                return Err(self.times.fault("it has another time than its batch"));
            }
        }
        Ok(())
    }

    fn finish(&mut self) -> Verdict {
        if let Err(error) = self.check_whole() {
            return Verdict::BadRecords(error);
        }
        let [offsets, times, aborted, data] = self.segment.files().map(|file| file.check_named());
        // A file from before a truncation has records that were never committed, and Apache Kafka would serve them.
        let ending = || if self.is_closed { self.segment.data.check_ends_by(self.segment.size) } else { Ok(()) };
        if let Err(error) = data.and_then(|()| ending()) {
            return self.blame(error).map_or(Verdict::Unknown, Verdict::BadRecords);
        }
        if let Err(error) = aborted.and_then(|()| self.check_aborted()) {
            return self.blame(error).map_or(Verdict::Unknown, Verdict::BadAborted);
        }
        match self.index_fault.take().map_or_else(|| self.check_ends(), Err).and(offsets).and(times) {
            Ok(()) => Verdict::Sound,
            Err(error) => self.blame(error).map_or(Verdict::Unknown, Verdict::BadIndex),
        }
    }

    fn check_whole(&mut self) -> Result<()> {
        let segment = &self.segment;
        // Compaction leaves gaps too, but no entries for what is gone.
        let is_indexed = || segment.gap_sum.is_none() && segment.is_indexed_past_its_end(self.next).is_ok_and(|is| is);
        if self.next < self.end && (self.is_dense || is_indexed()) {
            self.damage = Damage::End;
            return Err(self.walk.fault(format!("offsets {} up to {} are missing", self.next, self.end)));
        }
        if !self.is_dense && segment.gap_sum.is_some_and(|sum| sum != self.walk.gap_sum) {
            self.damage = Damage::All;
            return Err(segment.data.corrupt(0, "its batches are not at the offsets at which they were written"));
        }
        segment.damage.map_or(Ok(()), |_| Err(segment.data.corrupt(0, "it waits to be repaired")))
    }

    /// An index that kraftd has only found has no sums from before, so it is also compared with the markers.
    fn check_aborted(&mut self) -> Result<()> {
        let index = &self.segment.aborted;
        index.verify()?;
        for entry in index.entries_from(Offset::NONE) {
            let entry = entry?;
            let covered = (entry.producer_id, entry.first_offset, Offset::NONE)
                ..=(entry.producer_id, entry.last_offset, Offset::NONE);
            if entry.first_offset <= entry.last_offset {
                self.aborted.extract_if(covered, |&(_, _, marker)| marker == entry.last_offset).for_each(drop);
            }
        }
        let lacks = |&(_, _, marker): &(ProducerId, Offset, Offset)| {
            Err(index.fault(0, format!("it lacks the abort at offset {marker}")))
        };
        self.aborted.first().map_or(Ok(()), lacks)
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
