//! One partition's log. It lives behind its partition's lock, so nothing here syncs except `open`, `flush` and `close`:
//! slow work is handed out as jobs, whose results are handed back.

mod append;
mod compaction;
mod damage;
mod excerpt;
mod flush;
mod outline;
mod read;
mod rebuilding;
mod recovery;
mod relocation;
mod restored;
mod retention;
mod salvage;
mod sealing;
mod search;
mod tiering;
mod truncation;
mod view;

use std::collections::VecDeque;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

pub use append::Appended;
pub use excerpt::{Excerpt, Unconfirmed};
use flush::Unflushed;
pub use flush::{FlushJob, Flushed};
use kraftd_wire::{LeaderEpoch, Offset, Uuid};
pub use outline::{Outline, OutlinedBatch};
pub use read::Fetched;
pub use recovery::Checkpointed;
pub use search::Found;
pub use view::View;

use crate::epoch_marks::EpochMarks;
use crate::epochs::Epochs;
use crate::error::LogError;
use crate::folder::Folder;
use crate::producers::{ActiveProducer, Producers};
use crate::seals::SealsFile;
use crate::segment::{Place, Segment};
use crate::settings::LogSettings;
use crate::snapshots::Snapshots;

/// How far a read may go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bound {
    /// For followers.
    LogEnd,
    /// For consumers.
    HighWatermark,
    /// For `read_committed` consumers.
    LastStable,
}

/// A segment, as seen from outside.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SegmentSummary {
    pub base_offset: Offset,
    pub size: u64,
}

/// A partition's records, in Kafka's files.
pub struct Log {
    folder: Arc<Folder>,
    settings: LogSettings,
    topic_id: Option<Uuid>,
    /// Never empty. The last is the active one.
    segments: Vec<Segment>,
    tail: Tail,
    /// The log's start. From here up to `start`, its records are only in tiered storage.
    earliest: Offset,
    /// The first offset that can be read from `segments`.
    start: Offset,
    /// From `start` up to here, tiered storage is known to have the records too.
    copied_to: Offset,
    end: Offset,
    high_watermark: Offset,
    recovery_point: Offset,
    /// Below this, compaction has left each key once.
    cleaned_to: Offset,
    /// When compaction can next drop a tombstone or a marker, as far as the last round saw.
    next_horizon_ms: Option<i64>,
    /// From here on the log must have every offset.
    sparse_to: Offset,
    is_stale: bool,
    /// How often segments were rebuilt since the log was opened. A copy has its source's count.
    rebuilds: u64,
    seals_file: SealsFile,
    epochs: Epochs,
    epoch_marks: EpochMarks,
    producers: Producers,
    snapshots: Snapshots,
    unflushed: Unflushed,
    /// What was found when the log was opened.
    damage: Vec<LogError>,
}

/// What is known of the active segment alone.
#[derive(Clone)]
struct Tail {
    began_ms: i64,
    first_timestamp: Option<i64>,
    /// The latest batches, so that readers who keep up need no index.
    recent: VecDeque<Place>,
    /// The log's end before the first of those.
    recent_from: Offset,
    /// The log's end before the appends of the latest moments, and when the first of those came.
    fresh: [(Offset, i64); 2],
}

/// Appends count as fresh for at least this long, and at most twice as long.
const FRESH_MS: i64 = 1000;

impl Tail {
    fn new(end: Offset, now_ms: i64) -> Self {
        Self {
            began_ms: now_ms,
            first_timestamp: None,
            recent: VecDeque::new(),
            recent_from: end,
            fresh: [(end, now_ms); 2],
        }
    }

    /// Notes an append to a log that ends at `end`.
    fn freshen(&mut self, end: Offset, now_ms: i64) {
        if !(0..FRESH_MS).contains(&now_ms.saturating_sub(self.fresh[1].1)) {
            self.fresh = [self.fresh[1], (end, now_ms)];
        }
    }

    /// Whether all from `offset` on was written a moment ago.
    fn is_fresh(&self, offset: Offset, now_ms: i64) -> bool {
        let is_since =
            |&(from, since_ms): &(Offset, i64)| offset >= from && now_ms.saturating_sub(since_ms) < 2 * FRESH_MS;
        offset >= self.recent_from && self.fresh.iter().any(is_since)
    }
}

impl Log {
    /// The partition's directory.
    pub fn dir(&self) -> &Path {
        &self.folder.dir
    }

    /// The settings in force.
    pub fn settings(&self) -> &LogSettings {
        &self.settings
    }

    /// Takes effect from the next operation.
    pub fn set_settings(&mut self, settings: LogSettings) {
        self.settings = settings;
        if settings.tiering.is_none() {
            self.earliest = self.start;
            self.copied_to = Offset(0);
        }
    }

    /// The id in `partition.metadata`.
    pub fn topic_id(&self) -> Option<Uuid> {
        self.topic_id
    }

    /// The bytes of all batches.
    pub fn size(&self) -> u64 {
        self.segments.iter().map(|segment| segment.size).sum()
    }

    /// The segments, oldest first.
    pub fn segments(&self) -> impl Iterator<Item = SegmentSummary> {
        self.segments.iter().map(|segment| SegmentSummary { base_offset: segment.base, size: segment.size })
    }

    /// The first offset that can be read, from here or from tiered storage.
    pub fn start_offset(&self) -> Offset {
        self.earliest
    }

    /// The first offset that can be read from this log's own files.
    pub fn local_start_offset(&self) -> Offset {
        self.start
    }

    /// The offset that the next record gets.
    pub fn end_offset(&self) -> Offset {
        self.end
    }

    /// The records below this are committed.
    pub fn high_watermark(&self) -> Offset {
        self.high_watermark
    }

    /// The records below this are committed, and so is the outcome of their transactions.
    pub fn last_stable_offset(&self) -> Offset {
        let unstable = self.producers.first_unstable_offset();
        unstable.map_or(self.high_watermark, |offset| offset.clamp(self.earliest, self.high_watermark))
    }

    /// The records below this are durable.
    pub fn recovery_point(&self) -> Offset {
        self.recovery_point
    }

    /// The offset at which reads up to `bound` stop.
    pub fn bound(&self, bound: Bound) -> Offset {
        match bound {
            Bound::LogEnd => self.end,
            Bound::HighWatermark => self.high_watermark,
            Bound::LastStable => self.last_stable_offset(),
        }
    }

    /// Whether a read from `offset` is answered from memory.
    pub fn is_recent(&self, offset: Offset) -> bool {
        offset >= self.tail.recent_from
    }

    /// Whether compaction may have removed records. Its gaps outlast the policy.
    pub fn may_have_gaps(&self) -> bool {
        self.settings.rules.compacted || self.start < self.sparse_to
    }

    /// What the log directory's checkpoint files should hold for this log.
    pub fn checkpoint(&self) -> Checkpointed {
        Checkpointed {
            clean_shutdown: false,
            recovery_point: self.recovery_point,
            log_start: self.earliest,
            high_watermark: self.high_watermark,
            cleaned_to: self.cleaned_to,
            synced_to: None,
        }
    }

    /// Moves a leader's high watermark, but only forward. Returns whether it moved.
    pub fn advance_high_watermark(&mut self, offset: Offset) -> bool {
        offset > self.high_watermark && self.set_high_watermark(offset)
    }

    /// Sets a follower's high watermark, as far as the log reaches. Returns whether it moved.
    pub fn set_high_watermark(&mut self, offset: Offset) -> bool {
        let before = std::mem::replace(&mut self.high_watermark, offset.clamp(self.start, self.end));
        self.producers.replicated_to(self.high_watermark);
        self.high_watermark != before
    }

    /// The latest leader epoch that has records here, or that `begin_epoch` announced.
    pub fn latest_epoch(&self) -> Option<LeaderEpoch> {
        self.epochs.latest()
    }

    /// The leader epoch that `offset` falls in.
    pub fn epoch_at(&self, offset: Offset) -> Option<LeaderEpoch> {
        self.epochs.at(offset)
    }

    /// Records that this replica leads from now on, and returns where `epoch` starts.
    pub fn begin_epoch(&mut self, epoch: LeaderEpoch) -> Offset {
        self.epochs.record(epoch, self.end)
    }

    /// The latest known epoch that is not above `epoch`, and where it ends. `None` for an epoch above all known ones.
    pub fn end_of_epoch(&self, epoch: LeaderEpoch) -> Option<(LeaderEpoch, Offset)> {
        self.epochs.end_of(epoch, self.earliest..self.end)
    }

    /// The producers that have state here.
    pub fn active_producers(&self) -> impl Iterator<Item = ActiveProducer> {
        self.producers.active()
    }

    /// Forgets producers that have been silent for `producer.id.expiration.ms`, unless they are in a transaction.
    pub fn expire_producers(&mut self, now_ms: i64) {
        self.producers.expire(self.settings.producer_id_expiration_ms, now_ms);
    }

    /// Cancels the jobs that are out and waits for any that is running, so that the directory can be moved or removed.
    pub fn cancel_jobs(&mut self) {
        self.folder.cancel_jobs();
        drop(self.folder.flushing.lock());
        drop(self.folder.cleaning.lock());
        self.unflushed.in_flight = false;
    }

    /// How far back the history of epochs is kept. A crash can take the start back as far as the first segment.
    fn history_start(&self) -> Offset {
        self.earliest.min(self.segments[0].base)
    }

    fn active(&self) -> &Segment {
        self.segments.last().expect("a log has a segment")
    }

    fn active_mut(&mut self) -> &mut Segment {
        self.segments.last_mut().expect("a log has a segment")
    }

    /// The place in `segments` of the one that `offset` falls in, or else of the first.
    fn segment_at(&self, offset: Offset) -> usize {
        self.segments.partition_point(|segment| segment.base <= offset).saturating_sub(1)
    }

    /// The offset after all that the segment at this place may hold.
    fn segment_end(&self, at: usize) -> Offset {
        self.segments.get(at + 1).map_or(self.end, |next| next.base)
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        self.folder.cancel_jobs();
        // The directory may be deleted next, and its name used again.
        self.segments.iter().for_each(|segment| segment.data.withdraw());
    }
}

impl fmt::Debug for Log {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the log in {} with offsets {}..{}", self.dir().display(), self.start, self.end)
    }
}
