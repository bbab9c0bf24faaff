//! The files that a log finds in its directory, once whatever a crash interrupted is finished or undone.

use std::collections::{BTreeMap, BTreeSet};

use kraftd_wire::Offset;

use crate::cursor::{Cursor, SCAN_BYTES};
use crate::disk::DirEntry;
use crate::epoch_marks::{EpochMark, EpochMarks};
use crate::error::{LogError, Result};
use crate::folder::{
    self, CLEANED, DELETED, Folder, LOG, Name, SEGMENT_FILES, SNAPSHOT, SWAP, SYNCED, TRANSACTION_INDEX, TRUNCATED,
};
use crate::index::{AbortedTransaction, Entry, OffsetEntry, TimeEntry};
use crate::seals::SealsName;
use crate::segment::Segment;
use crate::storage::LazyFile;

pub(crate) struct Listing(BTreeMap<Name, DirEntry>);

/// What a directory holds beside its segments and snapshots.
pub(crate) struct Traces {
    pub seals: Vec<SealsName>,
    pub epoch_marks: EpochMarks,
    /// The base of a segment, before the first, of which only the offset index was left.
    pub lost_first: Option<Offset>,
}

impl Listing {
    pub fn read(folder: &Folder) -> Result<(Self, Traces)> {
        let entries = folder.disk().list(&folder.dir).map_err(LogError::at(&folder.dir))?;
        let seals = Vec::from_iter(entries.iter().filter_map(|entry| SealsName::parse(&entry.name)));
        let epoch_marks = entries.iter().filter_map(|entry| EpochMark::parse(&entry.name)).collect();
        let mut listing =
            Self(entries.into_iter().filter_map(|entry| Some((Name::parse(&entry.name)?, entry))).collect());
        for base in BTreeSet::from_iter(listing.0.keys().filter(|name| name.stage == SWAP).map(|name| name.offset)) {
            listing.settle_swap(folder, base)?;
        }
        let bases = BTreeSet::from_iter(listing.offsets(LOG));
        let lost_first = listing.offsets(folder::OFFSET_INDEX).next().filter(|base| Some(base) < bases.first());
        // Retention renames a segment's files one by one, and a crash can come between them.
        let lost_first = lost_first.filter(|&base| !listing.0.contains_key(&Name::new(base, LOG).at_stage(DELETED)));
        // The aborted transactions of a segment that is lost outlast it: see `remove_unused`.
        let is_orphan =
            |name: &Name| ![SNAPSHOT, TRANSACTION_INDEX].contains(&name.kind) && !bases.contains(&name.offset);
        listing.remove(folder, |name| {
            ![TRUNCATED, SYNCED].contains(&name.stage) && (!name.stage.is_empty() || is_orphan(name))
        })?;
        Ok((listing, Traces { seals, epoch_marks, lost_first }))
    }

    /// A compacted segment takes its place if all its files, and those of the segments before it, had become `.swap`.
    fn settle_swap(&mut self, folder: &Folder, base: Offset) -> Result<()> {
        if self.0.keys().any(|name| name.offset <= base && name.stage == CLEANED) {
            return self.remove(folder, |name| (name.offset, name.stage) == (base, SWAP));
        }
        let data = Name::new(base, LOG).at_stage(SWAP);
        if let Some(entry) = self.0.get(&data) {
            let file = LazyFile::new(&folder.storage, folder.path(data), true);
            let mut cursor = Cursor::new(&file, 0, entry.size, SCAN_BYTES);
            let mut end = base;
            while let Some(header) = cursor.header()? {
                end = header.next_offset();
                cursor.advance()?;
            }
            self.remove(folder, |name| name.stage.is_empty() && base < name.offset && name.offset < end)?;
        }
        for name in SEGMENT_FILES.map(|kind| Name::new(base, kind)) {
            if let Some(entry) = self.0.remove(&name.at_stage(SWAP)) {
                folder.rename(&folder.path(name.at_stage(SWAP)), &folder.path(name))?;
                self.0.insert(name, entry);
            }
        }
        Ok(())
    }

    /// Removes the indexes of aborted transactions that none of `segments` has taken.
    pub fn remove_unused(&mut self, folder: &Folder, segments: &[Segment]) -> Result<()> {
        let is_used = |base| segments.binary_search_by_key(&base, |segment| segment.base).is_ok();
        self.remove(folder, |name| name.kind == TRANSACTION_INDEX && !is_used(name.offset))
    }

    /// An empty segment in the place of one that is lost.
    pub fn stand_in(&self, folder: &Folder, base: Offset, modified_ms: i64) -> Result<Segment> {
        let aborted = self.segment(folder, base, modified_ms).aborted;
        let mut segment = Segment::create(folder, base, "", modified_ms)?;
        segment.aborted = aborted;
        Ok(segment)
    }

    fn remove(&mut self, folder: &Folder, unwanted: impl Fn(&Name) -> bool) -> Result<()> {
        self.0.extract_if(.., |name, _| unwanted(name)).try_for_each(|(name, _)| folder.remove(&folder.path(name)))
    }

    /// The offsets that have a file of this kind, in order.
    pub fn offsets(&self, kind: &'static str) -> impl Iterator<Item = Offset> {
        self.0.keys().filter(move |name| name.kind == kind && name.stage.is_empty()).map(|name| name.offset)
    }

    /// The offsets that have a marker of this stage.
    pub fn markers(&self, stage: &str) -> BTreeSet<Offset> {
        self.0.keys().filter(|name| name.stage == stage).map(|name| name.offset).collect()
    }

    pub fn segment(&self, folder: &Folder, base: Offset, now_ms: i64) -> Segment {
        let modified_ms = self.0.get(&Name::new(base, LOG)).and_then(|entry| entry.modified_ms);
        Segment::describe(folder, base, "", modified_ms.unwrap_or(now_ms), |kind| self.size(base, kind))
    }

    /// Whether the segment's indexes are there, and hold whole entries.
    pub fn has_indexes(&self, base: Offset) -> bool {
        let is_whole = |kind, len: usize| self.size(base, kind).map(|size| size % len as u64 == 0);
        is_whole(folder::OFFSET_INDEX, OffsetEntry::LEN) == Some(true)
            && is_whole(folder::TIME_INDEX, TimeEntry::LEN) == Some(true)
            && is_whole(folder::TRANSACTION_INDEX, AbortedTransaction::LEN) != Some(false)
    }

    pub fn size(&self, base: Offset, kind: &'static str) -> Option<u64> {
        self.0.get(&Name::new(base, kind)).map(|entry| entry.size)
    }
}
