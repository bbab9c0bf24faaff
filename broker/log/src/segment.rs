//! One segment: a file of batches, and its indexes.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use kraftd_wire::Offset;
use kraftd_wire::batch::{Header, NO_TIMESTAMP};

use crate::aborted::{self, Aborted};
use crate::check::Stretch;
use crate::cursor::{Cursor, LOOKUP_BYTES, SCAN_BYTES};
use crate::epochs::Epochs;
use crate::error::{LogError, Result};
use crate::folder::{self, Folder, Name};
use crate::index::{AbortedTransaction, Entries, Entry, Index, OffsetEntry, TimeEntry};
use crate::settings::LogSettings;
use crate::storage::LazyFile;
use crate::walk::{GapSum, Gaps, Walk};

/// Indexes hold positions and relative offsets as signed 32-bit numbers.
pub(crate) const MAX_SPAN: i64 = i32::MAX as i64;

/// A check reads this much at a time, which stays in a processor's cache.
pub(crate) const CHECK_BYTES: usize = 64 << 10;

/// Where a batch lies in its segment.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Place {
    pub last_offset: Offset,
    pub position: u32,
    pub size: u32,
}

/// What is wrong with a segment's batches, from the least to the worst. The numbers are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Damage {
    /// Some fail the checks that a read makes.
    Batches = 0,
    /// The last ones may be missing.
    End = 1,
    /// Any may be wrong in a way that no read would notice.
    All = 2,
}

impl Damage {
    pub const ALL: [Self; 3] = [Self::Batches, Self::End, Self::All];
}

#[derive(Clone)]
pub(crate) struct Segment {
    pub base: Offset,
    pub size: u64,
    pub data: Arc<LazyFile>,
    pub aborted: Aborted,
    /// Known for a segment that kraftd has indexed. Then the offset index names each batch that follows a gap.
    pub gap_sum: Option<GapSum>,
    pub damage: Option<Damage>,
    /// The size that its file should have, if it was found with another.
    pub sealed_size: Option<u64>,
    /// The offset after the last batch, while the segment is being written.
    next: Offset,
    offsets: Index<OffsetEntry>,
    times: Index<TimeEntry>,
    /// The largest timestamp, once the segment has been written or scanned; until then the time index has it.
    peak: Option<TimeEntry>,
    /// The position and the timestamp of the last index entries made since then.
    indexed: (u64, i64),
    /// Stands in for the timestamps of records that have none.
    pub modified_ms: i64,
}

impl Segment {
    /// A segment whose files have the sizes that `size_of` gives. Nothing is opened.
    pub fn describe(
        folder: &Folder,
        base: Offset,
        stage: &'static str,
        modified_ms: i64,
        size_of: impl Fn(&'static str) -> Option<u64>,
    ) -> Self {
        let size = |kind| size_of(kind).unwrap_or(0);
        let file = |kind| {
            LazyFile::new(&folder.storage, folder.path(Name::new(base, kind).at_stage(stage)), size_of(kind).is_some())
        };
        Self {
            base,
            size: size(folder::LOG),
            data: file(folder::LOG),
            aborted: Aborted::new(Index::new(file(folder::TRANSACTION_INDEX), size(folder::TRANSACTION_INDEX))),
            gap_sum: (size_of(folder::LOG).is_none()).then_some(GapSum::NO_GAPS),
            damage: None,
            sealed_size: None,
            next: base,
            offsets: Index::new(file(folder::OFFSET_INDEX), size(folder::OFFSET_INDEX)),
            times: Index::new(file(folder::TIME_INDEX), size(folder::TIME_INDEX)),
            peak: None,
            indexed: (0, NO_TIMESTAMP),
            modified_ms,
        }
    }

    /// Creates an empty segment. Its `.log` comes last, so that a segment never lacks its indexes.
    pub fn create(folder: &Folder, base: Offset, stage: &'static str, now_ms: i64) -> Result<Self> {
        let segment = Self::describe(folder, base, stage, now_ms, |_| None);
        for file in [&segment.offsets.file, &segment.times.file, &segment.data] {
            file.open()?;
            file.close();
        }
        folder.names_dirty.store(true, SeqCst);
        Ok(segment)
    }

    /// The segment that was written under other names, once its files have their own.
    pub fn renamed(&self, folder: &Folder) -> Self {
        let mut renamed = Self::describe(folder, self.base, "", self.modified_ms, |kind| Some(self.file_size(kind)));
        renamed.aborted.sums = self.aborted.sums.clone();
        renamed.gap_sum = self.gap_sum;
        renamed
    }

    pub fn is_damaged(&self) -> bool {
        self.damage.is_some() || self.aborted.is_doubted
    }

    /// Whether it must have every offset, in a log that compaction has reached up to `sparse_to`.
    pub fn is_dense(&self, sparse_to: Offset) -> bool {
        self.base >= sparse_to && self.gap_sum.is_some()
    }

    /// Refuses to pass over `rest`, the last of the offsets that it may hold, unless nothing can be missing there.
    pub fn check_end(&self, rest: Range<Offset>, sparse_to: Offset) -> Result<()> {
        let may_lack = self.is_dense(sparse_to) || self.damage >= Some(Damage::End);
        let first = rest.start.max(self.base);
        if may_lack && first < rest.end {
            return Err(self.data.corrupt(self.size, format!("offsets {first} up to {} are missing", rest.end)));
        }
        Ok(())
    }

    /// In the order of [`folder::SEGMENT_FILES`].
    pub fn files(&self) -> [&Arc<LazyFile>; 4] {
        [&self.offsets.file, &self.times.file, &self.aborted.index.file, &self.data]
    }

    /// Follows the renaming of the directory.
    pub fn move_to(&mut self, dir: &Path) {
        for file in [&mut self.offsets.file, &mut self.times.file, &mut self.aborted.index.file, &mut self.data] {
            *file = file.moved_to(dir);
        }
    }

    /// The size of one of the segment's files, once the indexes are written out.
    pub fn file_size(&self, kind: &str) -> u64 {
        match kind {
            folder::OFFSET_INDEX => (self.offsets.len() * OffsetEntry::LEN) as u64,
            folder::TIME_INDEX => (self.times.len() * TimeEntry::LEN) as u64,
            folder::TRANSACTION_INDEX => (self.aborted.index.len() * AbortedTransaction::LEN) as u64,
            _ => self.size,
        }
    }

    pub fn scan(&self) -> Cursor {
        Cursor::new(&self.data, 0, self.size, SCAN_BYTES)
    }

    /// A walk through all its batches, none of which reaches `end`.
    pub fn walk(&self, end: Offset, gaps: Gaps, epochs: &Epochs) -> Walk {
        Walk::new(self.scan(), Some(self.base), end, gaps, epochs.within(self.base..end))
    }

    /// The strictest rule for its gaps, for a walk that begins at the index entry at the place `entry`.
    pub fn gaps(&self, entry: usize) -> Gaps {
        if self.gap_sum.is_some() {
            Gaps::Indexed(self.base, Entries::from(&self.offsets, entry))
        } else {
            Gaps::InOrder
        }
    }

    /// The check of `bytes`, where a read from `offset` begins. It starts at an index entry before that.
    pub fn stretch(&self, offset: Offset, bytes: Range<u64>, end: Offset, epochs: &Epochs) -> Result<Stretch> {
        // Only an entry of kraftd's proves the offsets of its own batch.
        let last = if self.gap_sum.is_some() { offset } else { offset - 1 };
        let entry = self.offsets.partition_point(|entry| self.absolute(entry.offset) <= last)?.checked_sub(1);
        let position = entry.map(|at| self.offsets.get(at)).transpose()?.flatten().map_or(0, |it| it.position.into());
        if position > bytes.start {
            return Err(self.offsets.file.corrupt(0, "it points past its batch"));
        }
        let read_ahead = ((bytes.end - bytes.start) as usize + LOOKUP_BYTES).min(CHECK_BYTES);
        let cursor = Cursor::new(&self.data, position, self.size, read_ahead);
        let next = (position == 0).then_some(self.base);
        let walk = Walk::new(cursor, next, end, self.gaps(entry.unwrap_or(0)), epochs.within(self.base..end));
        Ok(Stretch { walk, bytes })
    }

    pub fn entries(&self) -> (Entries<OffsetEntry>, Entries<TimeEntry>) {
        (Entries::of(&self.offsets), Entries::of(&self.times))
    }

    /// Whether an index knows of a batch from `end` on, where the file has none.
    pub fn is_indexed_past_its_end(&self, end: Offset) -> Result<bool> {
        let by_offset = self.offsets.last()?.is_some_and(|it| u64::from(it.position) >= self.size && it.position > 0);
        let by_time = self.times.last()?.is_some_and(|it| self.absolute(it.offset) >= end && it.timestamp > 0);
        Ok(by_offset || by_time)
    }

    /// A cursor at the first batch that ends at `offset` or later.
    pub fn seek(&self, offset: Offset, read_ahead: usize) -> Result<Cursor> {
        let entry = self.offsets.floor(|entry| self.absolute(entry.offset) <= offset)?;
        let position = entry.map_or(0, |entry| entry.position.into());
        let mut cursor = Cursor::new(&self.data, position, self.size, read_ahead);
        if let Some(entry) = entry
            && cursor.header()?.is_none_or(|header| header.base_offset() > self.absolute(entry.offset))
        {
            return Err(self.offsets.file.corrupt(0, "it points past its batch"));
        }
        while cursor.header()?.is_some_and(|header| header.last_offset() < offset) {
            cursor.advance()?;
        }
        Ok(cursor)
    }

    /// The first batch that ends at `offset` or later.
    pub fn locate(&self, offset: Offset) -> Result<Option<Place>> {
        let mut cursor = self.seek(offset, LOOKUP_BYTES)?;
        let position = cursor.position() as u32;
        cursor.check_length()?;
        Ok(cursor.header()?.map(|header| Place {
            last_offset: header.last_offset(),
            position,
            size: header.size() as u32,
        }))
    }

    /// Where the last of the batches that end before `offset` ends.
    pub fn end_before(&self, offset: Offset) -> Result<Option<Offset>> {
        let entry = self.offsets.floor(|entry| self.absolute(entry.offset) < offset)?;
        let mut cursor = Cursor::new(&self.data, entry.map_or(0, |it| it.position.into()), self.size, LOOKUP_BYTES);
        let mut end = None;
        while let Some(next) = cursor.header()?.map(|header| header.next_offset()).filter(|next| *next <= offset) {
            end = Some(next);
            cursor.advance()?;
        }
        Ok(end)
    }

    /// An offset above every batch that starts before `position`, if the index knows one.
    pub fn offset_beyond(&self, position: u64) -> Result<Option<Offset>> {
        let at = self.offsets.partition_point(|entry| u64::from(entry.position) < position)?;
        Ok(self.offsets.get(at)?.map(|entry| self.absolute(entry.offset)))
    }

    /// No batch that ends before this offset reaches `timestamp`.
    pub fn offset_before_time(&self, timestamp: i64) -> Result<Offset> {
        Ok(self.absolute(self.times.floor(|entry| entry.timestamp <= timestamp)?.map_or(0, |entry| entry.offset)))
    }

    pub fn max_timestamp(&self) -> Result<i64> {
        let peak = if self.peak.is_some() { self.peak } else { self.times.last()? };
        Ok(peak.map_or(NO_TIMESTAMP, |peak| peak.timestamp))
    }

    /// The time by which retention and the compaction lag judge the segment.
    pub fn age_basis_ms(&self) -> Result<i64> {
        let latest = match self.max_timestamp()? {
            ..0 => self.first_timestamp()?,
            timestamp => Some(timestamp),
        };
        Ok(latest.filter(|&timestamp| timestamp >= 0).unwrap_or(self.modified_ms))
    }

    /// Whether all its records are from before `time`. The time index has no checksum, so two places that would
    /// contradict it are read: the batch that it names as the latest, and the last ones.
    pub fn is_older_than(&self, time: i64) -> Result<bool> {
        if self.age_basis_ms()? >= time {
            return Ok(false);
        }
        let latest = self.peak.or(self.times.last()?).map_or(0, |entry| entry.offset);
        let last = self.offsets.last()?.map_or(0, |entry| entry.offset);
        for (offset, batches) in [(latest, 1), (last, usize::MAX)] {
            match self.reaches(time, self.absolute(offset), batches) {
                Ok(true) => return Ok(false),
                // Damaged records must not keep a disk from being freed.
                Ok(false) | Err(LogError::Corrupt { .. }) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(true)
    }

    /// Whether one of so many batches from `offset` on has a record at `time` or later.
    fn reaches(&self, time: i64, offset: Offset, batches: usize) -> Result<bool> {
        let mut cursor = self.seek(offset, LOOKUP_BYTES)?;
        for _ in 0..batches {
            let Some(header) = cursor.header()? else { break };
            if header.record_count() > 0 && header.max_timestamp() >= time.max(0) {
                return cursor.batch().map(|_| true);
            }
            cursor.advance()?;
        }
        Ok(false)
    }

    /// The max timestamp of the first batch.
    pub fn first_timestamp(&self) -> Result<Option<i64>> {
        Ok(Cursor::new(&self.data, 0, self.size, 0).header()?.map(|header| header.max_timestamp()))
    }

    fn absolute(&self, relative: u32) -> Offset {
        Offset(self.base.0.saturating_add(relative.into()))
    }

    /// Whether a batch may follow `pending` bytes that are about to be appended.
    pub fn has_room(&self, pending: usize, header: Header<'_>, settings: &LogSettings) -> bool {
        let used = self.size + pending as u64;
        let max_bytes = u64::from(settings.segment_bytes).min(MAX_SPAN as u64);
        let index_bytes = self.file_size(folder::OFFSET_INDEX).max(self.file_size(folder::TIME_INDEX));
        let indexes_fit =
            index_bytes == 0 || index_bytes + 2 * TimeEntry::LEN as u64 <= settings.segment_index_bytes.into();
        header.last_offset() - self.base <= MAX_SPAN
            && (used == 0 || (used + header.size() as u64 <= max_bytes && indexes_fit))
    }

    /// Takes in a batch that has been written at the end of the file.
    pub fn note(&mut self, header: Header<'_>, settings: &LogSettings) -> Place {
        let position = self.size as u32;
        let offset = self.track_peak(header);
        let follows_gap = std::mem::replace(&mut self.next, header.next_offset()) < header.base_offset();
        if let Some(sum) = self.gap_sum.as_mut().filter(|_| follows_gap) {
            sum.add(self.size, header.base_offset());
        }
        if follows_gap || self.size - self.indexed.0 > settings.index_interval_bytes.into() {
            self.indexed.0 = self.size;
            self.offsets.push(OffsetEntry { offset, position });
            self.index_peak();
        }
        self.size += header.size() as u64;
        Place { last_offset: header.last_offset(), position, size: header.size() as u32 }
    }

    /// Returns the batch's relative last offset.
    fn track_peak(&mut self, header: Header<'_>) -> u32 {
        let offset = (header.last_offset() - self.base) as u32;
        // A batch that compaction emptied keeps its max timestamp, but no record has it.
        if header.record_count() > 0 && header.max_timestamp() > self.peak.map_or(NO_TIMESTAMP, |peak| peak.timestamp) {
            self.peak = Some(TimeEntry { timestamp: header.max_timestamp(), offset });
        }
        offset
    }

    /// Ends the time index with the largest timestamp, where a later load looks for it.
    pub fn index_peak(&mut self) {
        if let Some(peak) = self.peak.filter(|peak| peak.timestamp > self.indexed.1) {
            self.times.push(peak);
            self.indexed.1 = peak.timestamp;
        }
    }

    pub fn has_full_index_block(&self) -> bool {
        self.offsets.has_full_block() || self.times.has_full_block() || self.aborted.index.has_full_block()
    }

    pub fn write_indexes(&mut self, folder: &Folder) -> Result<()> {
        let creates_file = self.aborted.index.len() > 0 && !self.aborted.index.file.exists();
        let written = self.offsets.write_out().and(self.times.write_out()).and(self.aborted.index.write_out());
        folder.names_dirty.fetch_or(creates_file, SeqCst);
        written
    }

    /// Forgets the batches, so that they can be noted anew, and returns a cursor over them.
    pub fn start_reindexing(&mut self) -> Result<Cursor> {
        self.offsets.file.open()?;
        self.times.file.open()?;
        self.offsets.clear()?;
        self.times.clear()?;
        let cursor = self.scan();
        self.forget_batches();
        Ok(cursor)
    }

    fn forget_batches(&mut self) {
        self.size = 0;
        self.peak = None;
        self.indexed = (0, NO_TIMESTAMP);
        self.next = self.base;
        self.gap_sum = Some(GapSum::NO_GAPS);
    }

    /// Works the offset and time indexes out anew. The old ones stay if the batches cannot be read.
    pub fn reindex(&mut self, folder: &Folder, settings: &LogSettings, is_closed: bool) -> Result<()> {
        let offsets = Index::new(self.offsets.file.clone(), 0);
        let times = Index::new(self.times.file.clone(), 0);
        let mut rebuilt = Self { offsets, times, ..self.clone() };
        rebuilt.forget_batches();
        let mut cursor = self.scan();
        while let Some(header) = cursor.header()? {
            rebuilt.note(header, settings);
            cursor.advance()?;
        }
        if is_closed {
            rebuilt.index_peak();
        }
        rebuilt.gap_sum = self.gap_sum;
        *self = rebuilt;
        folder.names_dirty.store(true, SeqCst);
        self.offsets.file = self.offsets.file.renewed()?;
        self.times.file = self.times.file.renewed()?;
        Ok(())
    }

    /// Counts the damaged bytes up to `position` in. The batch after them gets an index entry, as after any gap.
    pub fn step_over(&mut self, position: u64) {
        self.size = position;
        self.damage = self.damage.max(Some(Damage::Batches));
    }

    /// Gets ready for appends by reading what follows the last index entry. Returns the offset after the last batch.
    pub fn resume(&mut self) -> Result<Offset> {
        let last = self.offsets.last()?;
        if last.is_some_and(|last| last.position == 0 && self.offsets.len() > 1) {
            return Err(self.offsets.file.corrupt(0, "it ends in unused space"));
        }
        self.peak = self.times.last()?;
        self.indexed = (last.map_or(0, |last| last.position.into()), self.max_timestamp()?);
        let mut cursor = self.seek(self.absolute(last.map_or(0, |last| last.offset)), LOOKUP_BYTES)?;
        if last.is_some() && cursor.header()?.is_none() {
            return Err(self.offsets.file.corrupt(0, "it points past the last batch"));
        }
        let mut end = self.base;
        while let Some(header) = cursor.header()? {
            if header.base_offset() < end || header.last_offset() - self.base > MAX_SPAN {
                return Err(self.data.corrupt(self.indexed.0, "the offsets that follow are out of order"));
            }
            end = header.next_offset();
            self.track_peak(header);
            cursor.advance()?;
        }
        self.next = end;
        Ok(end)
    }

    /// Where a truncation at `offset` cuts the file. It reads nothing from that offset on, which may be damaged.
    fn cut_position(&self, offset: Offset) -> Result<u64> {
        let mut cursor = self.seek(offset - 1, LOOKUP_BYTES)?;
        if cursor.header()?.is_some_and(|header| header.last_offset() < offset) {
            cursor.advance()?;
        }
        Ok(cursor.position())
    }

    /// Removes the batches that end at `offset` or later. Returns the offset after the last one that remains.
    pub fn truncate(&mut self, offset: Offset) -> Result<Offset> {
        self.sealed_size = None;
        if offset <= self.base {
            // Without a look at the files, which may be damaged.
            self.forget_batches();
            self.damage = None;
            match self.data.truncate(0) {
                Err(LogError::Corrupt { .. }) => self.data = self.data.renewed()?,
                cut => cut?,
            }
            return self.offsets.clear().and(self.times.clear()).and(self.aborted.clear()).map(|()| self.base);
        }
        let position = self.cut_position(offset)?;
        if position < self.size {
            self.size = position;
            self.data.truncate(position)?;
            self.gap_sum = self.gap_sum.filter(|&sum| sum == GapSum::NO_GAPS);
        }
        let kept = offset - self.base;
        self.offsets.truncate(|entry| i64::from(entry.offset) < kept)?;
        self.times.truncate(|entry| i64::from(entry.offset) < kept)?;
        self.aborted.truncate(offset)?;
        self.resume()
    }

    /// A view of the batches that `truncate` would leave, and the offset after them. The files stay as they are.
    pub fn prefix(&self, offset: Offset) -> Result<(Self, Offset)> {
        if offset <= self.base {
            let offsets = Index::new(self.offsets.file.clone(), 0);
            let times = Index::new(self.times.file.clone(), 0);
            return Ok((Self { size: 0, offsets, times, ..self.clone() }, self.base));
        }
        let kept = offset - self.base;
        let mut prefix = Self {
            size: self.cut_position(offset)?,
            offsets: self.offsets.prefix(|entry| i64::from(entry.offset) < kept)?,
            times: self.times.prefix(|entry| i64::from(entry.offset) < kept)?,
            ..self.clone()
        };
        prefix.resume().map(|end| (prefix, end))
    }
}

/// The aborted transactions that overlap `from..to`. `segments` runs from the one that holds `from` to the log's end.
pub(crate) fn aborted_between(segments: &[Segment], from: Offset, to: Offset) -> Result<Vec<AbortedTransaction>> {
    aborted::between(segments.iter().map(|segment| &segment.aborted), from, to)
}
