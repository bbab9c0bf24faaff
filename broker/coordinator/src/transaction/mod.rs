//! The transaction coordinator for one partition of `__transaction_state` (KIP-98, KIP-360, KIP-890).
//!
//! A transaction ends in two records. The first decides the outcome; once it is committed, [`Markers`] go to the
//! transaction's partitions, and when all of them have theirs the second record frees the transactional id.

mod inspect;
mod markers;
mod record;
mod state;
#[cfg(test)]
mod tests;
mod uncommitted;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use kraftd_metadata::{Image, feature};
use kraftd_wire::batch::Producer;
use kraftd_wire::{DecodeError, ErrorCode, Instant, Now, ProducerId, TopicPartition};
use tracing::info;

pub use inspect::ListFilter;
pub use markers::Markers;
pub use state::Protocol;

use crate::runtime::{Entry, LogState, Outbox, Round, Shard};
use markers::Awaited;
use state::{Ending, Phase, Transaction};
use uncommitted::Write;

/// The broker's settings for transactions.
#[derive(Debug, Clone, Copy)]
pub struct Settings {
    /// `transaction.max.timeout.ms`
    pub max_timeout_ms: i32,
    /// `transactional.id.expiration.ms`
    pub id_expiration_ms: i64,
    /// `transaction.abort.timed.out.transaction.cleanup.interval.ms`
    pub abort_interval: Duration,
    /// `transaction.remove.expired.transaction.cleanup.interval.ms`
    pub expiration_interval: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            max_timeout_ms: 900_000,
            id_expiration_ms: 604_800_000,
            abort_interval: Duration::from_secs(10),
            expiration_interval: Duration::from_secs(3600),
        }
    }
}

/// Gives an unused producer id, or `None` while the broker has none at hand.
pub type ProducerIds = Box<dyn FnMut() -> Option<ProducerId> + Send>;

/// `code` as a client understands it: those from before KIP-588 do not know `PRODUCER_FENCED`.
pub fn error_at_version(code: ErrorCode, knows_producer_fenced: bool) -> ErrorCode {
    if code == ErrorCode::PRODUCER_FENCED && !knows_producer_fenced { ErrorCode::INVALID_PRODUCER_EPOCH } else { code }
}

/// The transactional ids of one partition.
pub struct TransactionShard {
    settings: Settings,
    producer_ids: ProducerIds,
    /// The cluster's `transaction.version`.
    feature_level: i16,
    transactions: BTreeMap<String, Transaction>,
    /// The transactions whose markers are out.
    awaited: BTreeMap<String, Awaited>,
    /// Below the minimum ISR nothing is stored. Requests are refused, and the shard's own writes are put off.
    log: LogState,
    /// The transactions whose last record is not yet committed.
    uncommitted: BTreeMap<String, Write>,
    next_abort: Instant,
    next_expiration: Instant,
    outbox: Outbox<Markers>,
}

impl TransactionShard {
    pub fn new(settings: Settings, producer_ids: ProducerIds) -> Self {
        Self {
            settings,
            producer_ids,
            feature_level: 0,
            transactions: BTreeMap::new(),
            awaited: BTreeMap::new(),
            log: LogState::default(),
            uncommitted: BTreeMap::new(),
            next_abort: Instant::NEVER,
            next_expiration: Instant::NEVER,
            outbox: Outbox::default(),
        }
    }

    /// Gives the id to a new producer, or a new epoch to the `current` one, and so fences every earlier epoch.
    /// An open transaction is aborted first, while the caller retries.
    pub fn init_producer_id(
        &mut self,
        id: &str,
        timeout_ms: i32,
        current: Option<Producer>,
        now: Now,
    ) -> Result<Producer, ErrorCode> {
        if !(1..=self.settings.max_timeout_ms).contains(&timeout_ms) {
            return Err(ErrorCode::INVALID_TRANSACTION_TIMEOUT);
        }
        self.check_not_stuck(id, None, now)?;
        let next = match self.transactions.get(id) {
            None => Transaction::first(&mut self.producer_ids)?,
            Some(known) => match known.phase {
                Phase::Prepare { .. } => return Err(ErrorCode::CONCURRENT_TRANSACTIONS),
                _ if current.is_some_and(|producer| !known.has_issued(producer)) => {
                    return Err(ErrorCode::PRODUCER_FENCED);
                }
                Phase::Ongoing => {
                    self.fence(id, now)?;
                    return Err(ErrorCode::CONCURRENT_TRANSACTIONS);
                }
                Phase::Empty | Phase::Complete { .. } => known.reinitialized(current, &mut self.producer_ids)?,
            },
        };
        let producer = next.producer;
        self.store(id, Transaction { timeout_ms, ..next }, now)?;
        Ok(producer)
    }

    /// Adds partitions to the producer's transaction, which begins with its first.
    pub fn add_partitions(
        &mut self,
        id: &str,
        producer: Producer,
        partitions: &BTreeSet<TopicPartition>,
        protocol: Protocol,
        now: Now,
    ) -> Result<(), ErrorCode> {
        let known = self.transactions.get(id).ok_or(ErrorCode::INVALID_PRODUCER_ID_MAPPING)?;
        self.check_not_stuck(id, None, now)?;
        // This comes first, because the producer may already hold the id that it gets when the markers are written.
        known.check_not_ending()?;
        known.check_producer(producer)?;
        if known.phase != Phase::Ongoing || !partitions.is_subset(&known.partitions) {
            self.store(id, known.extended(partitions, protocol, now.unix_ms), now)?;
        }
        Ok(())
    }

    /// Whether the producer's open transaction includes `partition`.
    pub fn verify_partition(&self, id: &str, producer: Producer, partition: &TopicPartition) -> Result<(), ErrorCode> {
        let known = self.transactions.get(id).ok_or(ErrorCode::INVALID_PRODUCER_ID_MAPPING)?;
        known.check_producer(producer)?;
        known.check_not_ending()?;
        if known.partitions.contains(partition) { Ok(()) } else { Err(ErrorCode::TRANSACTION_ABORTABLE) }
    }

    /// Commits or aborts. The answer is the id and epoch for the producer's next transaction.
    pub fn end(
        &mut self,
        id: &str,
        producer: Producer,
        commit: bool,
        protocol: Protocol,
        now: Now,
    ) -> Result<Producer, ErrorCode> {
        let known = self.transactions.get(id).ok_or(ErrorCode::INVALID_PRODUCER_ID_MAPPING)?;
        self.check_not_stuck(id, (protocol == Protocol::Classic).then_some(producer), now)?;
        if known.judge_end(producer, commit, protocol)? == Ending::Repeated {
            return Ok(known.producer);
        }
        let prepared = known.prepared(commit, protocol, &mut self.producer_ids, now.unix_ms)?;
        let successor = prepared.successor();
        self.store(id, prepared, now)?;
        self.send_markers(id, now);
        Ok(successor)
    }

    /// Aborts an open transaction against its producer's will, under an epoch that the producer does not have.
    fn fence(&mut self, id: &str, now: Now) -> Result<(), ErrorCode> {
        let known = self.transactions.get(id).ok_or(ErrorCode::INVALID_PRODUCER_ID_MAPPING)?;
        let protocol = Protocol::from_transaction_version(self.feature_level);
        let fenced = known.fenced(protocol, &mut self.producer_ids, now.unix_ms)?;
        self.store(id, fenced, now)?;
        self.send_markers(id, now);
        Ok(())
    }

    fn store(&mut self, id: &str, mut transaction: Transaction, now: Now) -> Result<(), ErrorCode> {
        if self.log.is_under_min_isr {
            return Err(ErrorCode::COORDINATOR_NOT_AVAILABLE);
        }
        transaction.updated_ms = now.unix_ms;
        self.outbox.records.push(record::encode(id, &transaction, self.feature_level));
        self.note_write(id, transaction.timeout_ms, now);
        self.transactions.insert(id.to_owned(), transaction);
        Ok(())
    }

    fn ids_where(&self, matches: impl Fn(&Transaction) -> bool) -> Vec<String> {
        self.transactions.iter().filter(|(_, transaction)| matches(transaction)).map(|(id, _)| id.clone()).collect()
    }

    fn abort_timed_out(&mut self, now: Now) {
        for id in self.ids_where(|transaction| transaction.has_timed_out(now.unix_ms)) {
            // It fails only for want of a producer id, and then the next sweep tries again.
            if self.fence(&id, now).is_ok() {
                info!(transactional_id = id, "Aborting a transaction that has outlived its timeout");
            }
        }
    }

    fn remove_expired(&mut self, now: Now) {
        let idle_since_ms = now.unix_ms.saturating_sub(self.settings.id_expiration_ms);
        for id in self.ids_where(|transaction| transaction.is_idle() && transaction.updated_ms <= idle_since_ms) {
            self.note_write(&id, self.transactions[&id].timeout_ms, now);
            self.transactions.remove(&id);
            self.outbox.records.push(record::tombstone(&id));
        }
    }
}

impl Shard for TransactionShard {
    const TOPIC: &'static str = "__transaction_state";
    type Effect = Markers;

    fn replay(&mut self, entry: Entry, round: Round) -> Result<(), DecodeError> {
        let Entry::Record(stored) = entry else { return Ok(()) };
        match record::decode(&stored)? {
            Some((id, Some(transaction))) => {
                self.note_replay(&id, round);
                self.transactions.insert(id, transaction)
            }
            Some((id, None)) => self.transactions.remove(&id),
            None => None,
        };
        Ok(())
    }

    fn activate(&mut self, image: &Image, now: Now) {
        self.update_image(image, now);
        self.next_abort = now.instant + self.settings.abort_interval;
        self.next_expiration = now.instant + self.settings.expiration_interval;
        self.resume_endings(now);
    }

    fn update_image(&mut self, image: &Image, _: Now) {
        self.feature_level = image.feature_level(feature::TRANSACTION_VERSION);
    }

    fn update_log(&mut self, log: LogState, now: Now) {
        let before = std::mem::replace(&mut self.log, log);
        if before.committed != log.committed {
            self.uncommitted.retain(|_, write| !log.is_committed(write.round));
        }
        if before.is_under_min_isr && !log.is_under_min_isr {
            self.resume_endings(now);
        }
    }

    fn next_deadline(&self) -> Option<Instant> {
        Some(self.next_abort.min(self.next_expiration))
    }

    fn expire(&mut self, now: Now) {
        const LEAST_INTERVAL: Duration = Duration::from_millis(1);
        if self.next_abort <= now.instant {
            self.next_abort = now.instant + self.settings.abort_interval.max(LEAST_INTERVAL);
            if !self.log.is_under_min_isr {
                self.abort_timed_out(now);
            }
        }
        if self.next_expiration <= now.instant {
            self.next_expiration = now.instant + self.settings.expiration_interval.max(LEAST_INTERVAL);
            if !self.log.is_under_min_isr {
                self.remove_expired(now);
            }
        }
    }

    fn take_outbox(&mut self) -> Outbox<Markers> {
        std::mem::take(&mut self.outbox)
    }
}
