//! What may be answered about a transaction whose last record is not yet committed.
//!
//! Transactional ids have nothing to do with each other, so an answer waits for the log only if its own id has such a
//! record.

use std::time::Duration;

use kraftd_wire::batch::Producer;
use kraftd_wire::{ErrorCode, Instant, Now, millis};

use crate::runtime::{Outcome, Round, STALL};

use super::TransactionShard;

/// The uncommitted records of one transactional id.
pub(super) struct Write {
    /// Of the last.
    pub round: Round,
    since: Instant,
    /// How long requests wait for it: as long as the transaction may last.
    patience: Duration,
    /// Who held the id before.
    holder: Option<Producer>,
}

impl Write {
    fn is_stuck(&self, now: Now) -> bool {
        (self.since + STALL..self.since + self.patience).contains(&now.instant)
    }
}

impl TransactionShard {
    /// Runs a request about `id`. Its answer waits for the log only if it rests on an uncommitted record.
    pub fn serve<T, Check>(
        &mut self,
        id: &str,
        now: Now,
        request: impl FnOnce(&mut Self) -> Result<T, ErrorCode>,
    ) -> Outcome<Result<T, ErrorCode>, Check> {
        let answer = request(self);
        match self.uncommitted.get(id) {
            None => Outcome::AtOnce(answer),
            // An inherited record can still be lost. A refusal then does no harm, but a partition that was said to be
            // added would never get its marker.
            Some(write) if answer.is_err() && (write.round == Round::INHERITED || write.is_stuck(now)) => {
                Outcome::AtOnce(answer)
            }
            Some(_) if self.log.is_under_min_isr => Outcome::AtOnce(Err(ErrorCode::COORDINATOR_NOT_AVAILABLE)),
            Some(write) => Outcome::Patiently { answer, patience: write.patience },
        }
    }

    /// Whether all records of `id` are committed.
    pub fn is_committed(&self, id: &str) -> bool {
        !self.uncommitted.contains_key(id)
    }

    /// Refuses a change while the one before waits for a replica. A `claimant` is first compared with the id's holder.
    pub(super) fn check_not_stuck(&self, id: &str, claimant: Option<Producer>, now: Now) -> Result<(), ErrorCode> {
        let Some(write) = self.uncommitted.get(id).filter(|write| write.is_stuck(now)) else { return Ok(()) };
        Err(match claimant.zip(write.holder) {
            Some((claimant, holder)) if claimant.id != holder.id => ErrorCode::INVALID_PRODUCER_ID_MAPPING,
            Some((claimant, holder)) if claimant.epoch != holder.epoch => ErrorCode::PRODUCER_FENCED,
            _ => ErrorCode::CONCURRENT_TRANSACTIONS,
        })
    }

    /// Call it before the transaction changes.
    pub(super) fn note_write(&mut self, id: &str, timeout_ms: i32, now: Now) {
        let holder = self.transactions.get(id).map(|transaction| transaction.producer);
        let write = Write { round: self.log.open, since: now.instant, patience: millis(timeout_ms), holder };
        self.uncommitted.insert(id.to_owned(), write);
    }

    pub(super) fn note_replay(&mut self, id: &str, round: Round) {
        if !self.log.is_committed(round) {
            let write = Write { round, since: Instant::ZERO, patience: Duration::ZERO, holder: None };
            self.uncommitted.insert(id.to_owned(), write);
        }
    }
}
