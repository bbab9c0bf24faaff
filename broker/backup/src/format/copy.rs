//! What a backup has of one partition. Its size does not depend on how many records that is.

use std::ops::Range;

use kraftd_wire::batch::Header;
use kraftd_wire::{LeaderEpoch, Offset};
use serde::{Deserialize, Serialize};

use super::ids::{AsEpoch, AsOffset};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Saved {
    pub copy: Copy,
    /// A second copy of a compacted partition, which replaces the first once it has caught up.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub renewal: Option<Copy>,
    /// In a restore point, unless that takes the copy just as it is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cut: Option<Cut>,
}

/// The batches of a partition from `start` to `end`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Copy {
    #[serde(with = "AsOffset")]
    pub start: Offset,
    #[serde(with = "AsOffset")]
    pub end: Offset,
    /// Each reaches to the next, and the last is still written.
    pub stretches: Vec<Stretch>,
    pub epochs: Vec<EpochStart>,
    /// A cut below this could lack a key's value, which compaction removed for a later one.
    #[serde(with = "AsOffset")]
    pub whole_from: Offset,
    pub began_ms: i64,
    /// How many copies before this one were given up, one after another, for being slower than the tombstones.
    pub slow_passes: u32,
    pub bytes: u64,
    /// `bytes` when the copy first caught up.
    pub first_bytes: Option<u64>,
}

/// From `from` on, the copy's batches are in the chunks that carry `tag`. A truncation begins a new stretch.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stretch {
    pub tag: u64,
    #[serde(with = "AsOffset")]
    pub from: Offset,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct EpochStart {
    #[serde(with = "AsEpoch")]
    pub epoch: LeaderEpoch,
    #[serde(with = "AsOffset")]
    pub from: Offset,
    /// That of the batch there.
    pub checksum: u32,
}

/// Where a restore point ends a partition.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Cut {
    #[serde(with = "AsOffset")]
    pub end: Offset,
    /// In `__consumer_offsets`, only transactions' records count from here on.
    #[serde(with = "AsOffset")]
    pub plain_end: Offset,
    /// The producer ids whose open transactions are committed at the end. All others are aborted.
    pub commits: Vec<i64>,
}

impl Cut {
    pub fn at(end: Offset) -> Self {
        Self { end, plain_end: end, commits: Vec::new() }
    }
}

impl Saved {
    pub fn cut(&self) -> Cut {
        self.cut.clone().unwrap_or_else(|| Cut::at(self.copy.end))
    }

    /// Whether this state, or one that goes on from it, can need a chunk.
    pub(crate) fn needs(&self, tag: u64, offsets: &Range<Offset>) -> bool {
        let overlaps = |stretch: Range<Offset>| stretch.start.max(offsets.start) < stretch.end.min(offsets.end);
        [&self.copy].into_iter().chain(&self.renewal).any(|copy| copy.stretch(tag).is_some_and(overlaps))
    }
}

impl Copy {
    pub(crate) fn new(start: Offset, tag: u64, now_ms: i64) -> Self {
        Self {
            start,
            end: start,
            stretches: vec![Stretch { tag, from: start }],
            epochs: Vec::new(),
            whole_from: start,
            began_ms: now_ms,
            slow_passes: 0,
            bytes: 0,
            first_bytes: None,
        }
    }

    /// The tag of the chunks that are written now.
    pub(crate) fn tag(&self) -> u64 {
        self.stretches.last().expect("a copy has a stretch").tag
    }

    /// The offsets for which chunks with `tag` count.
    pub(crate) fn stretch(&self, tag: u64) -> Option<Range<Offset>> {
        let at = self.stretches.iter().position(|stretch| stretch.tag == tag)?;
        let end = self.stretches.get(at + 1).map_or(self.end, |next| next.from);
        Some(self.stretches[at].from.max(self.start)..end)
    }

    /// That of the last batch, which the leader compares with its own log.
    pub(crate) fn last_epoch(&self) -> LeaderEpoch {
        self.epochs.last().filter(|_| self.start < self.end).map_or(LeaderEpoch::NONE, |last| last.epoch)
    }

    pub(crate) fn note_epoch(&mut self, batch: &Header) {
        let epoch = batch.leader_epoch();
        if epoch.known().is_some() && self.epochs.last().is_none_or(|last| last.epoch < epoch) {
            self.epochs.push(EpochStart { epoch, from: batch.base_offset(), checksum: batch.crc() });
        }
    }

    /// Where the batches of epochs above `epoch` begin.
    pub(crate) fn end_of_epoch(&self, epoch: LeaderEpoch) -> Offset {
        self.epochs.iter().find(|later| later.epoch > epoch).map_or(self.end, |later| later.from)
    }

    pub(crate) fn advance_start(&mut self, start: Offset) {
        self.start = self.start.max(start);
        self.end = self.end.max(self.start);
        let begun = self.stretches.partition_point(|stretch| stretch.from <= self.start);
        self.stretches.drain(..begun.saturating_sub(1));
        let begun = self.epochs.partition_point(|epoch| epoch.from <= self.start);
        self.epochs.drain(..begun.saturating_sub(1));
    }

    /// Earlier restore points keep what is cut off, so what follows gets a new tag.
    pub(crate) fn truncate(&mut self, end: Offset, tag: u64) {
        self.end = end;
        self.whole_from = self.whole_from.min(end);
        self.epochs.retain(|epoch| epoch.from < end);
        self.stretches.retain(|stretch| stretch.from < end);
        self.stretches.push(Stretch { tag, from: end });
    }
}
