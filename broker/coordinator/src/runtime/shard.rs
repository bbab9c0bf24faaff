//! What a coordinator provides: the state machine of one partition of its topic.

use kraftd_metadata::Image;
use kraftd_wire::{DecodeError, Instant, Now, ProducerId};

use super::record::Record;
use super::rounds::{LogState, Round};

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

/// What a shard has left for the driver.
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
///
/// Its operations are its own methods. Each changes the state at once, and leaves records and effects in the
/// [`Outbox`]. Nothing is ever undone: when the log refuses a record or leadership moves, the shard is dropped and
/// another is loaded. The methods with a default are for shards that have timers or look at the cluster or the log.
pub trait Shard: Send + 'static {
    /// The internal topic.
    const TOPIC: &'static str;

    /// Whether an effect is of no use once its client has given up, so that a long stall may drop it.
    const EFFECTS_ARE_ANSWERS: bool = false;

    /// What the shard wants done besides answering the operation at hand.
    type Effect: Send + 'static;

    /// Applies an entry of the log, which is committed with `round`. Records of unknown types are skipped.
    fn replay(&mut self, entry: Entry, round: Round) -> Result<(), DecodeError>;

    /// Empties the outbox.
    fn take_outbox(&mut self) -> Outbox<Self::Effect>;

    /// Ends the load: starts timers, and resumes what the last coordinator left unfinished.
    fn activate(&mut self, _image: &Image, _now: Now) {}

    /// Takes a newer image of the cluster.
    fn update_image(&mut self, _image: &Image, _now: Now) {}

    /// Takes the log's state. It comes before [`Shard::activate`], and after a change before any call that may write.
    fn update_log(&mut self, _log: LogState, _now: Now) {}

    /// When [`Shard::expire`] has work to do next.
    fn next_deadline(&self) -> Option<Instant> {
        None
    }

    /// Acts on every deadline up to `now`.
    fn expire(&mut self, _now: Now) {}
}
