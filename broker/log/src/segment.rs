//! One segment: a file of batches, and its indexes.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use kraftd_wire::Offset;
use kraftd_wire::batch::{Header, NO_TIMESTAMP};

use crate::cursor::{Cursor, LOOKUP_BYTES, SCAN_BYTES};
use crate::error::{LogError, Result};
use crate::folder::{self, Folder, Name};
use crate::index::{AbortedTransaction, Entries, Entry, Index, OffsetEntry, TimeEntry};
use crate::settings::LogSettings;
use crate::storage::LazyFile;

/// Indexes hold positions and relative offsets as signed 32-bit numbers.
pub(crate) const MAX_SPAN: i64 = i32::MAX as i64;

/// Where a batch lies in its segment.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Place {
    pub last_offset: Offset,
    pub position: u32,
    pub size: u32,
}

#[derive(Clone)]
pub(crate) struct Segment {
    pub base: Offset,
    pub size: u64,
    pub data: Arc<LazyFile>,
    pub aborted: Index<AbortedTransaction>,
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
            aborted: Index::new(file(folder::TRANSACTION_INDEX), size(folder::TRANSACTION_INDEX)),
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

    /// In the order of [`folder::SEGMENT_FILES`].
    pub fn files(&self) -> [&Arc<LazyFile>; 4] {
        [&self.offsets.file, &self.times.file, &self.aborted.file, &self.data]
    }

    /// Follows the renaming of the directory.
    pub fn move_to(&mut self, dir: &Path) {
        for file in [&mut self.offsets.file, &mut self.times.file, &mut self.aborted.file, &mut self.data] {
            *file = file.moved_to(dir);
        }
    }

    /// The size of one of the segment's files, once the indexes are written out.
    pub fn file_size(&self, kind: &str) -> u64 {
        match kind {
            folder::OFFSET_INDEX => (self.offsets.len() * OffsetEntry::LEN) as u64,
            folder::TIME_INDEX => (self.times.len() * TimeEntry::LEN) as u64,
            folder::TRANSACTION_INDEX => (self.aborted.len() * AbortedTransaction::LEN) as u64,
            _ => self.size,
        }
    }

    pub fn scan(&self) -> Cursor {
        Cursor::new(&self.data, 0, self.size, SCAN_BYTES)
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
        if self.size - self.indexed.0 > settings.index_interval_bytes.into() {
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
        self.offsets.has_full_block() || self.times.has_full_block() || self.aborted.has_full_block()
    }

    pub fn write_indexes(&mut self, folder: &Folder) -> Result<()> {
        let creates_file = self.aborted.len() > 0 && !self.aborted.file.exists();
        let written = self.offsets.write_out().and(self.times.write_out()).and(self.aborted.write_out());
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
        (self.size, self.peak, self.indexed) = (0, None, (0, NO_TIMESTAMP));
        Ok(cursor)
    }

    /// Works the offset and time indexes out anew. The old ones stay if the batches cannot be read.
    pub fn reindex(&mut self, settings: &LogSettings, is_closed: bool) -> Result<()> {
        let (offsets, times) = (Index::new(self.offsets.file.clone(), 0), Index::new(self.times.file.clone(), 0));
        let mut rebuilt = Self { size: 0, offsets, times, peak: None, indexed: (0, NO_TIMESTAMP), ..self.clone() };
        let mut cursor = self.scan();
        while let Some(header) = cursor.header()? {
            rebuilt.note(header, settings);
            cursor.advance()?;
        }
        if is_closed {
            rebuilt.index_peak();
        }
        *self = rebuilt;
        self.offsets.file.truncate(0).and(self.times.file.truncate(0))
    }

    /// Counts the damaged bytes up to `position` in. An index entry leads readers past them to `next_offset`.
    pub fn step_over(&mut self, position: u64, next_offset: Option<Offset>) {
        self.size = position;
        if let Some(offset) = next_offset {
            self.indexed.0 = position;
            self.offsets.push(OffsetEntry { offset: (offset - self.base) as u32, position: position as u32 });
        }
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
        Ok(end)
    }

    /// Removes the batches that end at `offset` or later. Returns the offset after the last one that remains.
    pub fn truncate(&mut self, offset: Offset) -> Result<Offset> {
        if offset <= self.base {
            // Without a look at the files, which may be damaged.
            (self.size, self.peak, self.indexed) = (0, None, (0, NO_TIMESTAMP));
            self.data.truncate(0)?;
            return self.offsets.clear().and(self.times.clear()).and(self.aborted.clear()).map(|()| self.base);
        }
        if let Some(place) = self.locate(offset)? {
            self.size = place.position.into();
            self.data.truncate(self.size)?;
        }
        let kept = offset - self.base;
        self.offsets.truncate(|entry| i64::from(entry.offset) < kept)?;
        self.times.truncate(|entry| i64::from(entry.offset) < kept)?;
        self.aborted.truncate(|aborted| aborted.last_offset < offset)?;
        self.resume()
    }

    /// A view of the batches that `truncate` would leave, and the offset after them. The files stay as they are.
    pub fn prefix(&self, offset: Offset) -> Result<(Self, Offset)> {
        if offset <= self.base {
            let (offsets, times) = (Index::new(self.offsets.file.clone(), 0), Index::new(self.times.file.clone(), 0));
            return Ok((Self { size: 0, offsets, times, ..self.clone() }, self.base));
        }
        let kept = offset - self.base;
        let mut prefix = Self {
            size: self.locate(offset)?.map_or(self.size, |place| place.position.into()),
            offsets: self.offsets.prefix(|entry| i64::from(entry.offset) < kept)?,
            times: self.times.prefix(|entry| i64::from(entry.offset) < kept)?,
            ..self.clone()
        };
        prefix.resume().map(|end| (prefix, end))
    }
}

/// The aborted transactions that overlap `from..to`. `segments` runs from the one that holds `from` to the log's end.
pub(crate) fn aborted_between(segments: &[Segment], from: Offset, to: Offset) -> Result<Vec<AbortedTransaction>> {
    let mut found = Vec::new();
    for index in segments.iter().map(|segment| &segment.aborted) {
        let mut at = index.partition_point(|aborted| aborted.last_offset < from)?;
        while at < index.len() {
            for aborted in index.block(at)? {
                at += 1;
                if aborted.first_offset < to {
                    found.push(aborted);
                }
                if aborted.last_stable_offset >= to {
                    return Ok(found);
                }
            }
        }
    }
    Ok(found)
}
