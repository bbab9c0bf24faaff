//! What a partition remembers of idempotent and transactional producers, as a function of the batches in its log.

mod admission;
mod snapshot;

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use admission::Verification;
pub use admission::{TransactionCheck, VerificationGuard};
use kraftd_wire::batch::{Header, Marker, Producer};
use kraftd_wire::{LeaderEpoch, Offset, ProducerId};

use crate::index::AbortedTransaction;

/// A producer has at most this many batches in flight to one leader.
const REMEMBERED_BATCHES: usize = 5;
/// How far a producer's sequence gets before an inherited batch is forgotten: long before sequences wrap onto it.
const INHERITED_SEQUENCES: i32 = 1 << 24;

/// A partition takes no further producer while it remembers this many.
const MAX_PRODUCERS: usize = 100_000;
/// From half as many, it forgets those that have been silent for this long, which is far longer than clients retry.
const CROWDED_EXPIRATION_MS: i64 = 15 * 60 * 1000;

/// A producer's state in one partition, for DescribeProducers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ActiveProducer {
    pub producer: Producer,
    /// -1 if it has written nothing at this epoch.
    pub last_sequence: i32,
    /// The end of its last batch at this epoch.
    pub last_offset: Option<Offset>,
    pub last_timestamp: i64,
    pub coordinator_epoch: i32,
    /// The first offset of its open transaction.
    pub transaction_start: Option<Offset>,
}

/// A batch that its producer might send again.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Remembered {
    last_sequence: i32,
    pub last_offset: Offset,
    pub offset_delta: i32,
    pub timestamp: i64,
    /// Apache Kafka would no longer know it, so only `late_retries` recognises its retry.
    is_late: bool,
}

#[derive(Debug)]
struct State {
    epoch: i16,
    coordinator_epoch: i32,
    last_timestamp: i64,
    /// The first check for expiry since its last batch, whose own timestamp may be any age.
    silent_since_ms: Option<i64>,
    transaction_start: Option<Offset>,
    batches: VecDeque<Remembered>,
    /// That of the last batch, unless the state is from a snapshot.
    leader_epoch: Option<LeaderEpoch>,
    /// The last batches that the two leaders before wrote. A producer goes on sending to a new leader while these are
    /// still unanswered by the old one, so their retries can come after any number of later batches.
    inherited: VecDeque<Remembered>,
}

impl State {
    fn remember(&mut self, header: Header<'_>) {
        let last_sequence = header.last_sequence();
        if self.leader_epoch.replace(header.leader_epoch()) != Some(header.leader_epoch()) {
            self.inherited.retain(|old| self.batches.iter().all(|it| it.last_offset != old.last_offset));
            self.inherited.extend(&self.batches);
            self.inherited.drain(..self.inherited.len().saturating_sub(2 * REMEMBERED_BATCHES));
        }
        self.inherited.retain(|old| last_sequence.wrapping_sub(old.last_sequence) & i32::MAX < INHERITED_SEQUENCES);
        if self.batches.len() == REMEMBERED_BATCHES {
            self.batches.pop_front();
        }
        self.batches.push_back(Remembered {
            last_sequence,
            last_offset: header.last_offset(),
            offset_delta: header.last_offset_delta(),
            timestamp: header.max_timestamp(),
            is_late: false,
        });
    }

    fn last_sequence(&self) -> i32 {
        self.batches.back().map_or(-1, |batch| batch.last_sequence)
    }
}

#[derive(Debug, Default)]
pub(crate) struct Producers {
    states: BTreeMap<ProducerId, State>,
    /// The first offsets of open transactions.
    open: BTreeSet<Offset>,
    /// The first offsets of transactions whose markers are not replicated yet.
    unreplicated: BTreeSet<Offset>,
    /// Those markers in order, each with its transaction's first offset.
    markers: VecDeque<(Offset, Offset)>,
    verifications: BTreeMap<ProducerId, Verification>,
    guards_issued: u64,
    /// No batch from this offset on has changed the state.
    settled_from: Offset,
}

impl Producers {
    /// Takes in a batch that is now in the log. Returns the transaction that it aborts, if any.
    pub fn apply(&mut self, header: Header<'_>, marker: Option<Marker>) -> Option<AbortedTransaction> {
        if !header.has_producer() {
            return None;
        }
        let Producer { id, epoch } = header.producer();
        self.settled_from = header.next_offset();
        self.end_verification(header);
        let state = self.states.entry(id).or_insert_with(|| State {
            epoch,
            coordinator_epoch: -1,
            last_timestamp: -1,
            silent_since_ms: None,
            transaction_start: None,
            batches: VecDeque::new(),
            leader_epoch: None,
            inherited: VecDeque::new(),
        });
        if state.epoch != epoch {
            state.epoch = epoch;
            state.batches.clear();
            state.inherited.clear();
        }
        (state.last_timestamp, state.silent_since_ms) = (header.max_timestamp(), None);

        if !header.is_control() {
            state.remember(header);
            if header.is_transactional() && state.transaction_start.is_none() {
                state.transaction_start = Some(header.base_offset());
                self.open.insert(header.base_offset());
            }
            return None;
        }

        let marker = marker?;
        state.coordinator_epoch = marker.coordinator_epoch;
        let first_offset = state.transaction_start.take()?;
        self.open.remove(&first_offset);
        self.unreplicated.insert(first_offset);
        self.markers.push_back((header.last_offset(), first_offset));
        (!marker.commit).then(|| AbortedTransaction {
            producer_id: id,
            first_offset,
            last_offset: header.last_offset(),
            last_stable_offset: self.open.first().copied().unwrap_or(header.next_offset()),
        })
    }

    /// Leaves each producer with what Apache Kafka knows after a snapshot or a restart: its last batch.
    pub fn mark_earlier_batches_late(&mut self) {
        let earlier = self.states.values_mut().flat_map(|state| state.batches.iter_mut().rev().skip(1));
        earlier.for_each(|batch| batch.is_late = true);
    }

    /// Lets go of the transactions whose markers are below `high_watermark`.
    pub fn replicated_to(&mut self, high_watermark: Offset) {
        while let Some((_, first_offset)) = self.markers.pop_front_if(|(marker, _)| *marker < high_watermark) {
            self.unreplicated.remove(&first_offset);
        }
    }

    /// The start of the first transaction that is open, or whose marker is not replicated.
    pub fn first_unstable_offset(&self) -> Option<Offset> {
        self.open.first().into_iter().chain(self.unreplicated.first()).min().copied()
    }

    /// Ends the open transactions that began below `began_below` and have no batch from `log_start` on.
    pub fn close_transactions(&mut self, began_below: Offset, log_start: Offset) {
        if self.open.first().is_none_or(|&first| first >= began_below.min(log_start)) {
            return;
        }
        for state in
            self.states.values_mut().filter(|it| it.batches.back().is_none_or(|last| last.last_offset < log_start))
        {
            if let Some(first) = state.transaction_start.take_if(|first| *first < began_below) {
                self.open.remove(&first);
            }
        }
    }

    /// Whether any producer has a transaction open, or has ended one.
    pub fn knows_transactions(&self) -> bool {
        !self.open.is_empty() || self.states.values().any(|state| state.coordinator_epoch >= 0)
    }

    pub fn first_open_offset(&self) -> Option<Offset> {
        self.open.first().copied()
    }

    /// Whether truncating to `offset` would undo something.
    pub fn depends_on(&self, offset: Offset) -> bool {
        offset < self.settled_from
    }

    /// Snapshots do not say which markers are unreplicated, so one at `offset` takes those before it from `known`.
    pub fn inherit_unreplicated(&mut self, known: &Self, offset: Offset) {
        self.markers = known.markers.iter().copied().filter(|&(marker, _)| marker < offset).collect();
        self.unreplicated = self.markers.iter().map(|&(_, first_offset)| first_offset).collect();
    }

    /// Becomes `other`. Guards that were given out stay invalid.
    pub fn replace_with(&mut self, other: Self) {
        *self = Self { guards_issued: self.guards_issued, ..other };
    }

    /// Forgets producers that have been silent for `expiration_ms`, unless they are in a transaction.
    pub fn expire(&mut self, expiration_ms: i64, now_ms: i64) {
        let is_crowded = self.states.len() + self.verifications.len() >= MAX_PRODUCERS / 2;
        let is_kept = |since_ms: i64| !is_crowded || now_ms.saturating_sub(since_ms) < CROWDED_EXPIRATION_MS;
        let cutoff_ms = now_ms.saturating_sub(expiration_ms);
        self.states.retain(|_, state| {
            let is_recent = state.last_timestamp > cutoff_ms && is_kept(*state.silent_since_ms.get_or_insert(now_ms));
            is_recent || state.transaction_start.is_some()
        });
        self.verifications.retain(|_, it| it.began_ms > cutoff_ms && is_kept(it.began_ms));
    }

    pub fn active(&self) -> impl Iterator<Item = ActiveProducer> {
        self.states.iter().map(|(&id, state)| ActiveProducer {
            producer: Producer { id, epoch: state.epoch },
            last_sequence: state.last_sequence(),
            last_offset: state.batches.back().map(|batch| batch.last_offset),
            last_timestamp: state.last_timestamp,
            coordinator_epoch: state.coordinator_epoch,
            transaction_start: state.transaction_start,
        })
    }
}
