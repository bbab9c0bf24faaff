//! The shape that both coordinators have, so that one runtime drives them.
//!
//! A shard is the state of one partition of an internal topic, on that partition's leader. An operation changes the
//! state at once and leaves records and effects in the [`Outbox`]. The runtime appends the records, and releases the
//! operation's answer and its effects only when everything written so far is committed. These leave at once: a
//! refusal, an answer that rests on no uncommitted record, and the steps of a classic rebalance, which take a loaded
//! group as it is. When a disk fails a write or leadership moves, the shard is dropped and loaded anew from the log.

use std::time::Duration;

use kraftd_metadata::Image;
use kraftd_wire::{DecodeError, Instant, Now, ProducerId};

use super::record::Record;

/// What the log of an internal topic holds.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Entry {
    Record(Record),
    /// A record that counts only if its producer's transaction commits.
    Transactional {
        producer_id: ProducerId,
        record: Record,
    },
    /// The end of a producer's transaction.
    Marker {
        producer_id: ProducerId,
        commit: bool,
    },
}

/// How long a record waits for its replicas before others should stop waiting behind it.
pub const STALL: Duration = Duration::from_millis(500);

/// Numbers a shard's appends, which are committed in order. The default stands for what was committed before the load.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Round(u64);

impl Round {
    /// What the load found beyond the high watermark.
    pub const INHERITED: Self = Self(1);

    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

/// How far a shard's log has come.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct LogState {
    /// The round of the records that are replayed, or left in the outbox, from now on.
    pub open: Round,
    pub committed: Round,
    /// Whether fewer replicas are in sync than the minimum. Records are appended even then, and wait for the replicas,
    /// so a shard that would rather refuse must leave none.
    pub is_under_min_isr: bool,
}

/// What a shard has left for the runtime.
#[derive(Debug)]
pub struct Outbox<Effect> {
    /// To append, in one batch if they fit.
    pub records: Vec<Record>,
    /// To release once those records, and all before them, are committed.
    pub effects: Vec<Effect>,
}

impl<Effect> Default for Outbox<Effect> {
    fn default() -> Self {
        Self { records: Vec::new(), effects: Vec::new() }
    }
}

/// A coordinator's state machine for one partition.
pub trait Shard: Send + 'static {
    /// What the shard wants done besides answering the operation at hand.
    type Effect: Send + 'static;

    /// Applies an entry of the log. Records of unknown types are skipped.
    fn replay(&mut self, entry: Entry) -> Result<(), DecodeError>;

    /// Ends the load: starts timers, and resumes what the last coordinator left unfinished.
    fn activate(&mut self, image: &Image, now: Now);

    /// Takes a newer image of the cluster.
    fn update_image(&mut self, image: &Image, now: Now);

    /// Takes the log's state. The runtime calls it after each commit, and before any call that may write.
    fn update_log(&mut self, log: LogState, now: Now);

    /// When [`Shard::expire`] has work to do next.
    fn next_deadline(&self) -> Option<Instant>;

    /// Acts on every deadline up to `now`.
    fn expire(&mut self, now: Now);

    /// Empties the outbox. The runtime calls it after every other call.
    fn take_outbox(&mut self) -> Outbox<Self::Effect>;
}
