//! Reading old segments away from the log's lock.
//!
//! An excerpt is taken under the lock, with no I/O, and read outside it. Appends do not disturb it. But the log may be cut,
//! compacted or moved meanwhile, and then the files can hold anything. So what a read has found, even an error, is locked
//! up until the log itself confirms that none of that has happened.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use kraftd_wire::Offset;

use super::view::{Extent, View};
use super::{Bound, Log, Tail};
use crate::aborted::Aborted;
use crate::epochs::Epochs;
use crate::folder::Folder;
use crate::segment::Segment;

/// The state of a log that an excerpt was taken from.
struct Edition {
    folder: Arc<Folder>,
    extent: Extent,
    removals: u64,
    rebuilds: u64,
}

/// The handles and bounds that reads from some offsets need. The fields are those of a [`View`].
pub struct Excerpt {
    edition: Edition,
    epochs: Epochs,
    segments: Vec<Segment>,
    has_first: bool,
    segments_end: Offset,
    later_aborted: Vec<Aborted>,
    tail: Option<Tail>,
}

/// What was read from an excerpt. [`Log::confirm`] gives it out.
#[must_use]
pub struct Unconfirmed<T> {
    edition: Edition,
    found: T,
}

impl Log {
    /// Takes what is needed to read from any of `offsets`, up to `bound`. A search by time needs all of the log's offsets,
    /// and [`View::vouched_to`] those from its start on.
    pub fn excerpt(&self, offsets: RangeInclusive<Offset>, bound: Bound) -> Excerpt {
        let first = self.segment_at(*offsets.start());
        let last = self.segment_at(*offsets.end()).max(first);
        // Compaction may have left nothing of the last one, and a read then goes on to the next that has a batch.
        let next = (last + 1..self.segments.len()).find(|&at| self.segments[at].size > 0);
        let last = next.unwrap_or(self.segments.len() - 1);
        let later = &self.segments[last + 1..];
        let aborting = if bound == Bound::LastStable { later } else { &[] };
        Excerpt {
            edition: Edition {
                folder: self.folder.clone(),
                extent: self.extent(bound),
                removals: self.folder.removals.load(SeqCst),
                rebuilds: self.rebuilds,
            },
            epochs: self.epochs.clone(),
            segments: self.segments[first..=last].to_vec(),
            has_first: first == 0,
            segments_end: self.segment_end(last),
            later_aborted: aborting.iter().map(|it| &it.aborted).filter(|it| !it.is_empty()).cloned().collect(),
            tail: later.is_empty().then(|| self.tail.clone()),
        }
    }

    /// What was read, if the log has only grown since the excerpt was taken. Otherwise read again.
    pub fn confirm<T>(&self, read: Unconfirmed<T>) -> Option<T> {
        let Edition { folder, extent, removals, rebuilds } = read.edition;
        let has_same_files = Arc::ptr_eq(&folder, &self.folder)
            && extent.generation == folder.generation()
            && removals == folder.removals.load(SeqCst)
            && rebuilds == self.rebuilds;
        let has_same_offsets = extent.start == self.start && extent.limit <= self.bound(extent.bound);
        (has_same_files && has_same_offsets).then_some(read.found)
    }
}

impl Excerpt {
    /// It may wait for the disk.
    pub fn read<T>(self, read: impl FnOnce(View<'_>) -> T) -> Unconfirmed<T> {
        let found = read(View {
            extent: self.edition.extent,
            folder: &self.edition.folder,
            epochs: &self.epochs,
            segments: &self.segments,
            has_first: self.has_first,
            segments_end: self.segments_end,
            later_aborted: &self.later_aborted,
            tail: self.tail.as_ref(),
        });
        Unconfirmed { edition: self.edition, found }
    }
}
