//! One share partition at its leader: which records are locked, which are finished, and how often each was delivered.
//!
//! A change takes effect at once and is never undone. It leaves something to [save](SharePartition::next_save), and an
//! acknowledgement is answered only when that is stored. Locks are not stored, so they end with the leadership.
//!
//! A delivery waits for a save too, though it has nothing to store. The share coordinator refuses the saves of a leader
//! that has been replaced, so such a leader cannot hand out what was accepted at its successor.

mod acquire;
mod settle;

use std::ops::Range;
use std::sync::Arc;

use kraftd_wire::{Instant, Offset};

use super::acknowledgement::AckType;
use super::spans::Spans;
use super::stored::{self, Batches, StateBatch};

pub use acquire::{Acquired, LogBatch, Wish};

/// Why records are given up.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    Rejected,
    DeliveryLimit,
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum State {
    Available,
    /// Chosen for a member, whose answer waits for a save.
    Reserved,
    Locked {
        member: Arc<str>,
        until: Instant,
    },
    /// It goes to the dead-letter topic once the revision that says so is saved.
    Archiving {
        cause: Cause,
        revision: u64,
    },
    Acknowledged,
    Archived,
}

/// What is known of a record. One that was never delivered has no slot.
#[derive(Debug, Clone, PartialEq, Eq)]
struct Slot {
    state: State,
    deliveries: i16,
}

impl Slot {
    fn is_finished(&self) -> bool {
        matches!(self.state, State::Acknowledged | State::Archived)
    }
}

/// What to write to the share coordinator.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Save {
    pub revision: u64,
    pub start: Offset,
    /// How many records beyond the start are finished, from which the lag follows (KIP-1226).
    pub finished: i32,
    pub batches: Vec<StateBatch>,
}

/// Consecutive records for the dead-letter topic.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DeadLetters {
    pub offsets: Range<Offset>,
    pub deliveries: i16,
    pub cause: Cause,
}

/// Numbers of records, for the metrics.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Tally {
    /// In the order of [`AckType::ALL`].
    pub acknowledged: [u64; AckType::ALL.len()],
    pub timed_out: u64,
    /// Those that were given up at the delivery limit.
    pub exhausted: u64,
    pub dead_letters: u64,
    /// Those that were due for a dead-letter topic which could not take them.
    pub lost_dead_letters: u64,
}

impl Tally {
    /// The acknowledged records, by the name of their type.
    pub fn by_type(&self) -> impl Iterator<Item = (&'static str, u64)> {
        AckType::ALL.map(AckType::name).into_iter().zip(self.acknowledged)
    }

    pub fn add(&mut self, other: Self) {
        self.acknowledged.iter_mut().zip(other.acknowledged).for_each(|(sum, count)| *sum += count);
        self.timed_out += other.timed_out;
        self.exhausted += other.exhausted;
        self.dead_letters += other.dead_letters;
        self.lost_dead_letters += other.lost_dead_letters;
    }
}

#[derive(Debug)]
pub struct SharePartition {
    /// The first record that is not finished.
    start: Offset,
    slots: Spans<Slot>,
    /// The changes that no save has taken yet.
    unsaved: Batches,
    /// Counts the changes that must be stored.
    revision: u64,
    saved_revision: u64,
    tally: Tally,
}

impl SharePartition {
    /// A group's first visit to a partition. The start is to be saved before anything is delivered, or the next leader
    /// would choose another.
    pub fn new(start: Offset) -> Self {
        Self { revision: 1, ..Self::load(start, [], 0) }
    }

    /// From what the coordinator has. Why a record is being archived is not stored, so `delivery_limit` tells.
    pub fn load(start: Offset, batches: impl IntoIterator<Item = StateBatch>, delivery_limit: i16) -> Self {
        let mut slots = Spans::default();
        for StateBatch { offsets, state, delivery_count } in batches {
            let cause = if delivery_count >= delivery_limit { Cause::DeliveryLimit } else { Cause::Rejected };
            let state = match state {
                stored::ACKNOWLEDGED => State::Acknowledged,
                stored::ARCHIVING => State::Archiving { cause, revision: 0 },
                stored::ARCHIVED => State::Archived,
                _ => State::Available,
            };
            slots.set(offsets.start.max(start)..offsets.end, Slot { state, deliveries: delivery_count.max(0) });
        }
        let mut partition =
            Self { start, slots, unsaved: Batches::default(), revision: 0, saved_revision: 0, tally: Tally::default() };
        partition.advance_start();
        partition
    }

    pub fn start(&self) -> Offset {
        self.start
    }

    /// Once this is [saved](Self::saved_revision), so is every change so far.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    pub fn saved_revision(&self) -> u64 {
        self.saved_revision
    }

    /// Whether nothing would be lost if it were dropped.
    pub fn is_at_rest(&self) -> bool {
        let is_busy = |slot: &Slot| slot.state != State::Available && !slot.is_finished();
        self.saved_revision == self.revision && !self.slots.iter().any(|(_, slot)| is_busy(slot))
    }

    pub fn locked_count(&self) -> i64 {
        self.count(|slot| matches!(slot.state, State::Locked { .. }))
    }

    /// Asks for a save even if nothing has changed. It fails if another leader, or a reset, has taken the state over.
    pub fn verify(&mut self) {
        self.revision += 1;
    }

    /// What has happened since the last call.
    pub fn take_tally(&mut self) -> Tally {
        std::mem::take(&mut self.tally)
    }

    /// All that has changed since the last one. Write it until that succeeds, and then call [`Self::on_saved`].
    pub fn next_save(&mut self) -> Option<Save> {
        (self.saved_revision < self.revision).then(|| {
            let mut batches = std::mem::take(&mut self.unsaved);
            batches.forget_below(self.start);
            let finished = self.count(Slot::is_finished).try_into().unwrap_or(i32::MAX);
            Save { revision: self.revision, start: self.start, finished, batches: batches.list() }
        })
    }

    pub fn on_saved(&mut self, revision: u64) {
        self.saved_revision = revision;
    }

    /// The first records that are due for the dead-letter topic.
    pub fn next_dead_letters(&self) -> Option<DeadLetters> {
        self.slots.iter().find_map(|(offsets, slot)| match slot.state {
            State::Archiving { cause, revision } if revision <= self.saved_revision => {
                Some(DeadLetters { offsets, deliveries: slot.deliveries, cause })
            }
            _ => None,
        })
    }

    /// These offsets of some dead letters have been written, or never will be.
    pub fn on_dead_letters_done(&mut self, offsets: Range<Offset>, deliveries: i16, are_written: bool) {
        let count = if are_written { &mut self.tally.dead_letters } else { &mut self.tally.lost_dead_letters };
        *count += (offsets.end - offsets.start).unsigned_abs();
        self.store(offsets, Slot { state: State::Archived, deliveries });
        self.advance_start();
    }

    /// Gives up what retention or DeleteRecords has taken. Dead letters still go out, without their contents.
    /// Returns whether the start has moved.
    pub fn on_log_start(&mut self, log_start: Offset) -> bool {
        let before = self.start;
        self.slots.update(self.start..log_start, |slot| match slot {
            Some(Slot { state: State::Archiving { .. }, .. }) => None,
            _ => Some(Slot { state: State::Archived, deliveries: slot.map_or(0, |slot| slot.deliveries) }),
        });
        self.advance_start();
        self.start > before
    }

    /// The offset after the last record that has been delivered.
    fn end(&self) -> Offset {
        self.slots.end().unwrap_or(self.start)
    }

    fn count(&self, counts: impl Fn(&Slot) -> bool) -> i64 {
        self.slots.iter().filter(|(_, slot)| counts(slot)).map(|(offsets, _)| offsets.end - offsets.start).sum()
    }

    /// Sets a slot, and notes that for the next save.
    fn store(&mut self, offsets: Range<Offset>, slot: Slot) {
        let state = match slot.state {
            State::Available | State::Reserved | State::Locked { .. } => stored::AVAILABLE,
            State::Archiving { .. } => stored::ARCHIVING,
            State::Acknowledged => stored::ACKNOWLEDGED,
            State::Archived => stored::ARCHIVED,
        };
        self.revision += 1;
        self.unsaved.add(StateBatch { offsets: offsets.clone(), state, delivery_count: slot.deliveries });
        self.slots.set(offsets, slot);
    }

    fn advance_start(&mut self) {
        let pieces = self.slots.pieces(self.start..self.end());
        let finished = pieces.take_while(|(_, slot)| slot.is_some_and(Slot::is_finished)).last();
        if let Some((offsets, _)) = finished {
            self.start = offsets.end;
            self.slots.forget_below(self.start);
            self.revision += 1;
        }
    }
}
