//! Whether a leader may append a producer's batch: epochs, sequences and the verification of transactions (KIP-890).

use kraftd_wire::ErrorCode;
use kraftd_wire::batch::{Header, Marker, Producer, ValidBatch};

use super::{MAX_PRODUCERS, Producers, Remembered, State};
use crate::error::{LogError, Result};

/// Proof that no marker for a producer has landed since its coordinator was asked about its transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct VerificationGuard(u64);

/// What a leader's append checks about transactions, beyond epochs and sequences.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TransactionCheck {
    /// Nothing: the batch is not transactional, or verification is off.
    #[default]
    None,
    /// A batch that opens a transaction needs the guard that `begin_verification` gave.
    Verified(Option<VerificationGuard>),
    /// The batch is a marker. From version 2, a marker that ends a transaction must raise the producer's epoch.
    Marker { transaction_version: i16 },
}

/// A transaction that the coordinator is being asked about.
#[derive(Debug)]
pub(super) struct Verification {
    guard: VerificationGuard,
    epoch: i16,
    /// Later batches must not overtake one whose verification failed and will be retried.
    lowest_sequence: i32,
    epoch_bumps: bool,
    pub began_ms: i64,
}

impl Producers {
    pub fn begin_verification(
        &mut self,
        producer: Producer,
        sequence: i32,
        epoch_bumps: bool,
        now_ms: i64,
    ) -> Result<Option<VerificationGuard>> {
        let state = self.states.get(&producer.id);
        check_epoch(producer, state)?;
        if is_in_transaction(producer, state) {
            return Ok(None);
        }
        self.check_room(producer)?;
        self.guards_issued += 1;
        let (guard, epoch) = (VerificationGuard(self.guards_issued), producer.epoch);
        let fresh = Verification { guard, epoch, lowest_sequence: sequence, epoch_bumps, began_ms: now_ms };
        let verification = self.verifications.entry(producer.id).or_insert(fresh);
        if epoch > verification.epoch || (epoch == verification.epoch && sequence < verification.lowest_sequence) {
            (verification.epoch, verification.lowest_sequence) = (epoch, sequence);
        }
        Ok(Some(verification.guard))
    }

    fn check_room(&self, Producer { id, .. }: Producer) -> Result<()> {
        let is_known = || self.states.contains_key(&id) || self.verifications.contains_key(&id);
        if self.states.len() + self.verifications.len() < MAX_PRODUCERS || is_known() {
            return Ok(());
        }
        let message = format!(
            "The partition has {MAX_PRODUCERS} recent producers, and takes no new one. Reuse producers, or turn off \
             enable.idempotence in those that write once."
        );
        Err(LogError::refused(ErrorCode::POLICY_VIOLATION, message))
    }

    pub(super) fn end_verification(&mut self, header: Header<'_>) {
        let Producer { id, epoch } = header.producer();
        // Where every transaction has its own epoch, a late marker shares the epoch of the transaction after its own.
        let is_for_next = |pending: &Verification| header.is_control() && pending.epoch_bumps && pending.epoch == epoch;
        if header.is_transactional() && self.verifications.get(&id).is_some_and(|pending| !is_for_next(pending)) {
            self.verifications.remove(&id);
        }
    }

    /// Checks a batch without changing anything. If it is a retry, returns the original.
    pub fn admit(&self, batch: &ValidBatch, check: TransactionCheck, late_retries: bool) -> Result<Option<Remembered>> {
        let header = batch.header();
        if !header.has_producer() {
            return Ok(None);
        }
        let producer = header.producer();
        let state = self.states.get(&producer.id);
        if batch.is_from_client()
            && let Some(original) = state.and_then(|state| find_original(header, state, late_retries))
        {
            return Ok(Some(original));
        }
        check_epoch(producer, state)?;
        if let Some(marker) = batch.marker() {
            return state.map_or(Ok(()), |state| check_marker(producer, marker, state, check)).map(|()| None);
        }

        let verification = self.verifications.get(&producer.id);
        if let TransactionCheck::Verified(guard) = check
            && header.is_transactional()
            && !is_in_transaction(producer, state)
            && verification.is_none_or(|verification| Some(verification.guard) != guard)
        {
            let message = format!("The batch of producer {} is not part of an ongoing transaction.", producer.id);
            return Err(LogError::refused(ErrorCode::INVALID_TXN_STATE, message));
        }
        if batch.is_from_client() {
            self.check_room(producer)?;
            check_sequence(header, state, verification)?;
        }
        if !header.is_transactional() && state.is_some_and(|state| state.transaction_start.is_some()) {
            let message = format!("Producer {} is in a transaction, and this batch is not transactional.", producer.id);
            return Err(LogError::refused(ErrorCode::INVALID_TXN_STATE, message));
        }
        Ok(None)
    }
}

fn is_in_transaction(producer: Producer, state: Option<&State>) -> bool {
    state.is_some_and(|state| state.epoch == producer.epoch && state.transaction_start.is_some())
}

fn find_original(header: Header<'_>, state: &State, late_retries: bool) -> Option<Remembered> {
    let sent = (header.last_sequence(), header.last_offset_delta());
    let recent = state.batches.iter().filter(|batch| late_retries || !batch.is_late);
    let inherited = state.inherited.iter().filter(|_| late_retries);
    let same = recent.chain(inherited).find(|batch| (batch.last_sequence, batch.offset_delta) == sent);
    same.copied().filter(|_| state.epoch == header.producer().epoch)
}

fn check_epoch(Producer { id, epoch }: Producer, state: Option<&State>) -> Result<()> {
    match state.map(|state| state.epoch) {
        Some(current) if epoch < current => {
            let message = format!("Producer {id} has epoch {epoch}, and this partition has seen its epoch {current}.");
            Err(LogError::refused(ErrorCode::INVALID_PRODUCER_EPOCH, message))
        }
        _ => Ok(()),
    }
}

fn check_marker(producer: Producer, marker: Marker, state: &State, check: TransactionCheck) -> Result<()> {
    let Producer { id, epoch } = producer;
    // The same epoch with no open transaction is a retry, and the last epoch cannot be raised.
    if matches!(check, TransactionCheck::Marker { transaction_version: 2.. })
        && is_in_transaction(producer, Some(state))
        && epoch != i16::MAX
    {
        let message = format!("The marker for producer {id} has epoch {epoch}, so it ends an earlier transaction.");
        return Err(LogError::refused(ErrorCode::INVALID_PRODUCER_EPOCH, message));
    }
    let (sent, current) = (marker.coordinator_epoch, state.coordinator_epoch);
    if sent < current {
        let message =
            format!("The marker for producer {id} has coordinator epoch {sent}, and the latest is {current}.");
        return Err(LogError::refused(ErrorCode::TRANSACTION_COORDINATOR_FENCED, message));
    }
    Ok(())
}

fn check_sequence(header: Header<'_>, state: Option<&State>, verification: Option<&Verification>) -> Result<()> {
    let (Producer { id, epoch }, sequence) = (header.producer(), header.base_sequence());
    let expected = match (state.filter(|state| state.epoch >= 0), verification) {
        (_, Some(verification)) if sequence > verification.lowest_sequence => verification.lowest_sequence,
        (Some(state), _) if state.epoch == epoch => state.last_sequence().wrapping_add(1) & i32::MAX,
        (Some(_), _) | (None, Some(Verification { epoch_bumps: true, .. })) => 0,
        // The producer's state may have expired, so it may go on from anywhere.
        (None, _) => sequence,
    };
    if sequence == expected {
        return Ok(());
    }
    let message = format!("Producer {id} sent sequence number {sequence} at epoch {epoch}, and {expected} is next.");
    Err(LogError::refused(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER, message))
}
