//! The copies of one partition's segments. Replicas roll at different offsets, so copies can overlap.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use kraftd_wire::{LeaderEpoch, Offset, Uuid};

use super::lineage::Lineage;
use super::record::State;
use crate::segment::RemoteSegment;

/// A copy that has not been deleted.
#[derive(Debug, Clone)]
pub struct Listed {
    pub segment: Arc<RemoteSegment>,
    pub state: State,
    /// The partition of the metadata's topic that has its first record, and the offset of that.
    pub shard: i32,
    pub recorded_at: Offset,
    /// Whether this broker has last found it missing or damaged in the store.
    pub is_doubted: bool,
}

/// Some of a log's offsets, and a finished copy that has them.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Stretch {
    pub offsets: Range<Offset>,
    pub segment: Arc<RemoteSegment>,
}

impl Stretch {
    /// Whether the copy is the log's own to its end, so that a replica can go on from there.
    pub fn is_whole(&self) -> bool {
        self.offsets.end > self.segment.last
    }

    /// Its share of the copy's bytes, taking the records to be of one size.
    pub fn bytes(&self) -> u64 {
        let all = (self.segment.last + 1 - self.segment.start).max(1);
        (u128::from(self.segment.size) * (self.offsets.end - self.offsets.start) as u128 / all as u128) as u64
    }
}

#[derive(Debug, Default)]
pub struct Copies {
    by_start: BTreeMap<(Offset, Uuid), Listed>,
    starts: BTreeMap<Uuid, Offset>,
    /// No copy spans more offsets, which bounds the search for those that hold an offset.
    longest: i64,
    deleted_to: Offset,
}

impl Copies {
    pub(super) const NONE: Self =
        Self { by_start: BTreeMap::new(), starts: BTreeMap::new(), longest: 0, deleted_to: Offset(0) };

    pub(super) fn add(&mut self, listed: Listed) {
        let segment = &listed.segment;
        if let Entry::Vacant(start) = self.starts.entry(segment.id.id) {
            start.insert(segment.start);
            self.longest = self.longest.max(segment.last - segment.start);
            self.by_start.insert((segment.start, segment.id.id), listed);
        }
    }

    /// A move that is not allowed is dropped, as it is by Apache Kafka.
    pub(super) fn update(&mut self, id: Uuid, state: State, custom: Option<Bytes>) {
        let Some(key) = self.starts.get(&id).map(|&start| (start, id)) else { return };
        let Some(listed) = self.by_start.get_mut(&key).filter(|listed| listed.state.may_become(state)) else { return };
        if listed.state == State::Copied && state == State::Deleting {
            self.deleted_to = self.deleted_to.max(listed.segment.last + 1);
        }
        listed.state = state;
        if listed.segment.custom != custom {
            // Otherwise it would keep the whole fetch that brought it.
            Arc::make_mut(&mut listed.segment).custom = custom.as_deref().map(Bytes::copy_from_slice);
        }
        if state == State::Deleted {
            self.by_start.remove(&key);
            self.starts.remove(&id);
        }
    }

    pub(super) fn forget_shard(&mut self, shard: i32) {
        self.by_start.retain(|_, listed| listed.shard != shard);
        self.starts.retain(|&id, &mut start| self.by_start.contains_key(&(start, id)));
    }

    pub(super) fn set_doubted(&mut self, id: Uuid, is_doubted: bool) {
        if let Some(listed) = self.starts.get(&id).and_then(|&start| self.by_start.get_mut(&(start, id))) {
            listed.is_doubted = is_doubted;
        }
    }

    pub fn is_empty(&self) -> bool {
        self.by_start.is_empty()
    }

    /// In the order of their first offsets.
    pub fn all(&self) -> impl Iterator<Item = &Listed> {
        self.by_start.values()
    }

    pub fn get(&self, id: Uuid) -> Option<&Listed> {
        self.by_start.get(&(*self.starts.get(&id)?, id))
    }

    /// The offset after the finished copies that are known to have been deleted.
    pub fn deleted_to(&self) -> Offset {
        self.deleted_to
    }

    /// The finished copies that span `offset`, whichever log they are of. Those that begin later come first.
    pub fn spanning(&self, offset: Offset) -> impl Iterator<Item = &Listed> {
        let near = self.by_start.range((offset - self.longest, Uuid(0))..=(offset, Uuid(u128::MAX))).rev();
        near.map(|(_, listed)| listed).filter(move |it| it.state == State::Copied && it.segment.last >= offset)
    }

    /// The copy that has the most of the log from `offset` on. One that is doubted is the last resort.
    pub fn stretch_at(&self, offset: Offset, lineage: Lineage<'_>) -> Option<Stretch> {
        let ranked = |listed: &Listed| {
            let offsets = offset..lineage.shares_to(&listed.segment, offset);
            let stretch = Stretch { offsets, segment: listed.segment.clone() };
            ((!listed.is_doubted, stretch.offsets.end, stretch.is_whole(), listed.recorded_at), stretch)
        };
        let own = self.spanning(offset).map(ranked).filter(|(_, stretch)| !stretch.offsets.is_empty());
        own.max_by_key(|(rank, _)| *rank).map(|(_, stretch)| stretch)
    }

    /// The log's copies from `offset` on, for as long as they join.
    pub fn run_from(&self, offset: Offset, lineage: Lineage<'_>) -> impl Iterator<Item = Stretch> {
        let first = self.stretch_at(offset, lineage);
        std::iter::successors(first, move |before| self.stretch_at(before.offsets.end, lineage))
    }

    /// The first of the log's copies from `offset` on, even if it begins later.
    pub fn first_from(&self, offset: Offset, lineage: Lineage<'_>) -> Option<Stretch> {
        let later = self.by_start.range((offset, Uuid(0))..).map(|(&(start, _), _)| start);
        [offset].into_iter().chain(later).find_map(|start| self.stretch_at(start, lineage))
    }

    /// All the log's copies from `offset` on, past any holes.
    pub fn all_from(&self, offset: Offset, lineage: Lineage<'_>) -> impl Iterator<Item = Stretch> {
        let first = self.first_from(offset, lineage);
        std::iter::successors(first, move |before| self.first_from(before.offsets.end, lineage))
    }

    /// How far the log is copied from `offset` on, without a hole.
    pub fn copied_to(&self, offset: Offset, lineage: Lineage<'_>) -> Offset {
        self.run_from(offset, lineage).last().map_or(offset, |stretch| stretch.offsets.end)
    }

    /// The same by copies that are not doubted, up to one that a new replica can go on from.
    pub fn wholly_copied_to(&self, offset: Offset, lineage: Lineage<'_>) -> Offset {
        let is_trusted = |stretch: &Stretch| self.get(stretch.segment.id.id).is_some_and(|it| !it.is_doubted);
        let whole = self.run_from(offset, lineage).take_while(is_trusted).filter(Stretch::is_whole);
        whole.last().map_or(offset, |stretch| stretch.offsets.end)
    }

    /// The epochs of the copies from `offset` on that lie before the lineage's first.
    pub fn earlier_epochs(&self, offset: Offset, lineage: Lineage<'_>) -> Vec<(LeaderEpoch, Offset)> {
        let Some(&(_, known_from)) = lineage.epochs.first().filter(|(_, start)| *start > offset) else {
            return Vec::new();
        };
        let earlier = self.all_from(offset, lineage).take_while(|stretch| stretch.offsets.start < known_from);
        let earlier = Vec::from_iter(earlier);
        // Any epoch may have begun in a hole, so what lies before one tells nothing.
        let joined = earlier.chunk_by(|a, b| a.offsets.end >= b.offsets.start).next_back();
        let joined = joined.filter(|run| run.last().is_some_and(|last| last.offsets.end >= known_from));
        joined.into_iter().flatten().flat_map(|stretch| stretch.segment.epochs.clone()).collect()
    }
}
