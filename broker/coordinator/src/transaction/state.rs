//! What is known of one transactional id, and each step that it can take.

use std::collections::BTreeSet;

use kraftd_wire::batch::Producer;
use kraftd_wire::{ErrorCode, ProducerId, TopicPartition};

use super::ProducerIds;

/// The last epoch that a producer is given. One more remains, so that it can always be fenced.
pub(super) const LAST_EPOCH: i16 = i16::MAX - 1;

/// How a transaction ends. It follows from the request's version, not from the cluster's feature level.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Protocol {
    /// Transaction versions 0 and 1: one epoch serves for many transactions.
    Classic,
    /// Transaction version 2: every commit and abort bumps the epoch, so a late request cannot reach a later
    /// transaction.
    EpochBump,
}

impl Protocol {
    pub fn from_transaction_version(version: i16) -> Self {
        if version >= 2 { Self::EpochBump } else { Self::Classic }
    }

    /// The number that stands for this protocol in records and markers.
    pub fn transaction_version(self) -> i8 {
        match self {
            Self::Classic => 0,
            Self::EpochBump => 2,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    Empty,
    Ongoing,
    /// The outcome is decided, and markers are being written.
    Prepare {
        commit: bool,
    },
    Complete {
        commit: bool,
    },
}

impl Phase {
    /// Each phase with Kafka's name for it, at the index that is its number in a record.
    pub const ALL: [(Self, &str); 6] = [
        (Self::Empty, "Empty"),
        (Self::Ongoing, "Ongoing"),
        (Self::Prepare { commit: true }, "PrepareCommit"),
        (Self::Prepare { commit: false }, "PrepareAbort"),
        (Self::Complete { commit: true }, "CompleteCommit"),
        (Self::Complete { commit: false }, "CompleteAbort"),
    ];

    pub fn number(self) -> usize {
        Self::ALL.iter().position(|(phase, _)| *phase == self).expect("the table has every phase")
    }

    pub fn name(self) -> &'static str {
        Self::ALL[self.number()].1
    }
}

/// What a valid EndTxn amounts to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Ending {
    New,
    /// A retry of the one that ended the last transaction.
    Repeated,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Transaction {
    pub producer: Producer,
    /// The producer id before the last step. It differs only just after the epochs of that id ran out.
    pub previous_producer_id: Option<ProducerId>,
    /// The id that takes over when the markers of the last epoch are written.
    pub next_producer_id: Option<ProducerId>,
    /// The epoch whose holder may ask again for the current one. Kafka's record has no place for it.
    pub previous_epoch: Option<i16>,
    pub timeout_ms: i32,
    pub phase: Phase,
    /// While markers are being written, the partitions that still lack theirs.
    pub partitions: BTreeSet<TopicPartition>,
    /// -1 before the producer's first transaction.
    pub started_ms: i64,
    pub updated_ms: i64,
    pub protocol: Protocol,
}

fn allocate(producer_ids: &mut ProducerIds) -> Result<ProducerId, ErrorCode> {
    producer_ids().ok_or(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS)
}

impl Transaction {
    pub fn first(producer_ids: &mut ProducerIds) -> Result<Self, ErrorCode> {
        let id = allocate(producer_ids)?;
        Ok(Self {
            producer: Producer { id, epoch: 0 },
            previous_producer_id: Some(id),
            next_producer_id: None,
            previous_epoch: None,
            timeout_ms: 0,
            phase: Phase::Empty,
            partitions: BTreeSet::new(),
            started_ms: -1,
            updated_ms: 0,
            protocol: Protocol::Classic,
        })
    }

    pub fn is_idle(&self) -> bool {
        matches!(self.phase, Phase::Empty | Phase::Complete { .. })
    }

    pub fn has_timed_out(&self, now_ms: i64) -> bool {
        // The longest timeout marks a two-phase commit (KIP-939), which only its owner may end.
        self.phase == Phase::Ongoing
            && self.timeout_ms != i32::MAX
            && self.started_ms.saturating_add(self.timeout_ms.into()) < now_ms
    }

    /// Whether `producer` has this id, or the one that has just run out of epochs.
    pub fn has_issued(&self, producer: Producer) -> bool {
        producer.id == self.producer.id
            || (Some(producer.id) == self.previous_producer_id && producer.epoch >= LAST_EPOCH)
    }

    pub fn check_producer(&self, producer: Producer) -> Result<(), ErrorCode> {
        if producer.id != self.producer.id {
            Err(ErrorCode::INVALID_PRODUCER_ID_MAPPING)
        } else if producer.epoch != self.producer.epoch {
            Err(ErrorCode::PRODUCER_FENCED)
        } else {
            Ok(())
        }
    }

    pub fn check_not_ending(&self) -> Result<(), ErrorCode> {
        if let Phase::Prepare { .. } = self.phase { Err(ErrorCode::CONCURRENT_TRANSACTIONS) } else { Ok(()) }
    }

    pub fn judge_end(&self, producer: Producer, commit: bool, protocol: Protocol) -> Result<Ending, ErrorCode> {
        let completed_alike = self.phase == Phase::Complete { commit };
        let ending = match protocol {
            Protocol::Classic => {
                self.check_producer(producer)?;
                self.check_not_ending()?;
                if self.phase == Phase::Ongoing {
                    Some(Ending::New)
                } else {
                    completed_alike.then_some(Ending::Repeated)
                }
            }
            Protocol::EpochBump if self.was_completed_by(producer) => completed_alike.then_some(Ending::Repeated),
            Protocol::EpochBump => {
                self.check_not_ending()?;
                self.check_producer(producer)?;
                // A producer that cannot tell whether its writes began a transaction aborts all the same.
                (self.phase == Phase::Ongoing || !commit).then_some(Ending::New)
            }
        };
        ending.ok_or(ErrorCode::INVALID_TXN_STATE)
    }

    /// Whether `producer` is one bump behind a transaction that is complete.
    fn was_completed_by(&self, producer: Producer) -> bool {
        let bumped = producer.id == self.producer.id && producer.epoch.checked_add(1) == Some(self.producer.epoch);
        let overflowed =
            Some(producer.id) == self.previous_producer_id && producer.epoch == LAST_EPOCH && self.producer.epoch == 0;
        matches!(self.phase, Phase::Complete { .. }) && (bumped || overflowed)
    }

    fn stepped(&self, phase: Phase) -> Self {
        Self { phase, previous_producer_id: Some(self.producer.id), ..self.clone() }
    }

    /// The state after InitProducerId on an idle id.
    pub fn reinitialized(&self, current: Option<Producer>, producer_ids: &mut ProducerIds) -> Result<Self, ErrorCode> {
        let empty = Self { started_ms: -1, ..self.stepped(Phase::Empty) };
        let held_epoch = current.map(|producer| producer.epoch);
        if current.is_some_and(|producer| producer != self.producer) {
            // Only a retry may name an older epoch, and it gets the first answer again.
            let retried = Self { previous_producer_id: self.previous_producer_id, ..empty };
            return if held_epoch == self.previous_epoch { Ok(retried) } else { Err(ErrorCode::PRODUCER_FENCED) };
        }
        let producer = match self.producer {
            Producer { epoch: LAST_EPOCH.., .. } => Producer { id: allocate(producer_ids)?, epoch: 0 },
            Producer { id, epoch } => Producer { id, epoch: epoch + 1 },
        };
        Ok(Self { producer, previous_epoch: held_epoch, ..empty })
    }

    pub fn extended(&self, partitions: &BTreeSet<TopicPartition>, protocol: Protocol, now_ms: i64) -> Self {
        let mut next = Self { protocol, started_ms: self.start_or(now_ms), ..self.stepped(Phase::Ongoing) };
        next.partitions.extend(partitions.iter().cloned());
        next
    }

    fn start_or(&self, now_ms: i64) -> i64 {
        if self.phase == Phase::Ongoing { self.started_ms } else { now_ms }
    }

    pub fn prepared(
        &self,
        commit: bool,
        protocol: Protocol,
        producer_ids: &mut ProducerIds,
        now_ms: i64,
    ) -> Result<Self, ErrorCode> {
        let mut next = Self { protocol, started_ms: self.start_or(now_ms), ..self.stepped(Phase::Prepare { commit }) };
        if protocol == Protocol::EpochBump {
            if self.producer.epoch >= LAST_EPOCH {
                next.next_producer_id = Some(allocate(producer_ids)?);
            }
            next.previous_epoch = Some(self.producer.epoch);
            next.producer.epoch = self.producer.epoch.saturating_add(1);
        }
        Ok(next)
    }

    /// An abort that bumps the epoch once, under either protocol.
    pub fn fenced(&self, protocol: Protocol, producer_ids: &mut ProducerIds, now_ms: i64) -> Result<Self, ErrorCode> {
        let mut next = self.prepared(false, protocol, producer_ids, now_ms)?;
        if protocol == Protocol::Classic {
            next.previous_epoch = None;
            next.producer.epoch = self.producer.epoch.saturating_add(1);
        }
        Ok(next)
    }

    /// Who writes the transaction after this prepared one.
    pub fn successor(&self) -> Producer {
        self.next_producer_id.map_or(self.producer, |id| Producer { id, epoch: 0 })
    }

    pub fn completed(&self) -> Self {
        let commit = self.phase == Phase::Prepare { commit: true };
        Self { producer: self.successor(), next_producer_id: None, ..self.stepped(Phase::Complete { commit }) }
    }

    /// The partitions, gathered by topic.
    pub fn topics(&self) -> Vec<(String, Vec<i32>)> {
        let mut topics: Vec<(String, Vec<i32>)> = Vec::new();
        for TopicPartition { topic, partition } in &self.partitions {
            match topics.last_mut() {
                Some((name, indexes)) if **name == **topic => indexes.push(*partition),
                _ => topics.push((topic.to_string(), vec![*partition])),
            }
        }
        topics
    }
}
