//! Appending as the leader, and waiting until what was appended is safe.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures::FutureExt;
use futures::channel::oneshot;
use kraftd_log::{Appended, Log, TransactionCheck};
use kraftd_metadata::Image;
use kraftd_replication::Leader;
use kraftd_wire::batch::ValidBatch;
use kraftd_wire::{ApiError, ErrorCode, LeaderEpoch, Offset};

use super::partition::{Open, Partition, Role};
use crate::shared::Shared;

/// When an append is acknowledged.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Acks {
    /// Once this broker has it.
    Local,
    /// Once the ISR has it. Below the minimum ISR it is refused.
    All,
    /// Once it is committed, however long the ISR stays below its minimum.
    Committed,
}

/// The terms of an append.
pub struct Append {
    pub acks: Acks,
    pub transaction: TransactionCheck,
    /// Refuse it unless this broker still leads in this epoch.
    pub leader_epoch: Option<LeaderEpoch>,
}

/// A batch that is in the leader's log.
pub struct Written {
    pub appended: Appended,
    pub log_start: Offset,
    pub ack: Ack,
}

/// Ends with [`ErrorCode::NONE`] once what was asked for holds, or with the reason why it never will.
/// It has no timeout of its own.
pub struct Ack(Result<ErrorCode, oneshot::Receiver<ErrorCode>>);

impl Ack {
    /// The outcome, if it was known from the start.
    pub fn immediate(&self) -> Option<ErrorCode> {
        self.0.as_ref().ok().copied()
    }
}

impl Future for Ack {
    type Output = ErrorCode;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<ErrorCode> {
        match &mut self.0 {
            Ok(code) => Poll::Ready(*code),
            Err(outcome) => outcome.poll_unpin(context).map(|code| code.unwrap_or(ErrorCode::NOT_LEADER_OR_FOLLOWER)),
        }
    }
}

/// What an [`Ack`] waits for.
#[derive(Debug, Clone, Copy)]
pub(super) enum Until {
    /// All below `end` is on every member of the ISR, on this broker's disk, or both.
    Safe { end: Offset, acks: Acks, flushed: bool },
    /// Every live replica has deleted all below this offset.
    Deleted(Offset),
}

impl Until {
    fn outcome(self, log: &Log, role: &Role, shared: &Shared) -> Option<ErrorCode> {
        match (self, role) {
            // A follower's log was cut, so no flush would end the wait, which holds up its fetcher.
            (Self::Safe { end, .. }, _) if log.end_offset() < end => Some(ErrorCode::NOT_LEADER_OR_FOLLOWER),
            (Self::Safe { end, flushed: true, .. }, _) if log.recovery_point() < end => None,
            (Self::Safe { acks: Acks::Local, .. }, _) => Some(ErrorCode::NONE),
            (_, Role::Follower(_)) => Some(ErrorCode::NOT_LEADER_OR_FOLLOWER),
            (Self::Safe { end, .. }, _) if log.high_watermark() < end => None,
            (Self::Safe { acks: Acks::All, .. }, Role::Leader(leader)) if leader.is_under_min_isr() => {
                Some(ErrorCode::NOT_ENOUGH_REPLICAS_AFTER_APPEND)
            }
            (Self::Safe { .. }, _) => Some(ErrorCode::NONE),
            (Self::Deleted(offset), Role::Leader(leader)) => {
                (low_watermark(log, leader, &shared.metadata.peek().image) >= offset).then_some(ErrorCode::NONE)
            }
        }
    }
}

/// The least log start offset among the live replicas.
pub(super) fn low_watermark(log: &Log, leader: &Leader, image: &Image) -> Offset {
    let live = leader.followers().iter().filter(|it| image.broker(it.id).is_some_and(|broker| !broker.is_fenced()));
    live.map(|it| it.last_fetch.map_or(Offset::NONE, |fetch| fetch.log_start)).fold(log.start_offset(), Offset::min)
}

/// The acknowledgements that a partition owes.
#[derive(Default)]
pub(super) struct Waiters(VecDeque<(Until, oneshot::Sender<ErrorCode>)>);

impl Waiters {
    pub fn settle(&mut self, log: &Log, role: &Role, shared: &Shared) {
        for _ in 0..self.0.len() {
            let Some((until, waiter)) = self.0.pop_front() else { break };
            match until.outcome(log, role, shared) {
                Some(code) => drop(waiter.send(code)),
                None => self.0.push_back((until, waiter)),
            }
        }
    }

    pub fn fail(&mut self, error: ErrorCode) {
        for (_, waiter) in self.0.drain(..) {
            let _gone = waiter.send(error);
        }
    }
}

impl Open {
    pub(super) fn ack(&mut self, until: Until, shared: &Shared) -> Ack {
        Ack(until.outcome(&self.log, &self.role, shared).ok_or_else(|| {
            let waiters = &mut self.waiters.0;
            if waiters.len() == waiters.capacity() {
                waiters.retain(|(_, waiter)| !waiter.is_canceled());
            }
            let (waiter, outcome) = oneshot::channel();
            waiters.push_back((until, waiter));
            outcome
        }))
    }
}

impl Partition {
    /// Gives `batch` its offsets and writes it: on this thread while the disk is fast.
    pub async fn append(self: &Arc<Self>, batch: ValidBatch, terms: Append) -> Result<Written, ApiError> {
        let (partition, bytes, records) = (self.clone(), batch.header().size(), batch.header().record_count());
        let written = self.dir().run_hot(move || partition.append_now(batch, terms)).await;
        if written.is_ok() {
            self.counters.note_append(bytes, records)
        } else {
            self.counters.note_refusal()
        }
        written
    }

    /// Ends once all below `end` is committed.
    pub fn committed_to(self: &Arc<Self>, end: Offset) -> Ack {
        let until = Until::Safe { end, acks: Acks::Committed, flushed: false };
        self.change(|open, _| Ok(open.ack(until, &self.shared))).unwrap_or_else(|code| Ack(Ok(code)))
    }

    fn append_now(self: &Arc<Self>, batch: ValidBatch, terms: Append) -> Result<Written, ApiError> {
        self.change(|open, now| {
            let leader = open.leader()?;
            let epoch = leader.epoch();
            if terms.leader_epoch.is_some_and(|expected| expected != epoch) {
                return Err(ErrorCode::NOT_LEADER_OR_FOLLOWER.into());
            }
            if terms.acks == Acks::All && leader.is_under_min_isr() {
                return Err(ErrorCode::NOT_ENOUGH_REPLICAS.with(format!(
                    "{} has the in-sync replicas {:?}, but min.insync.replicas asks for {}",
                    self.name,
                    leader.assignment().isr,
                    leader.min_isr(),
                )));
            }
            if batch.is_from_client() && self.is_disk_full() {
                return Err(ErrorCode::KAFKA_STORAGE_ERROR.with(format!(
                    "The disk that holds {} on broker {} is full. Grow it, delete a topic or lower its retention.",
                    self.name, self.shared.id,
                )));
            }
            let previous_end = open.log.end_offset();
            let appended = open.log.append_as_leader(batch, epoch, terms.transaction, now.unix_ms);
            let appended = appended.map_err(|error| self.report(error))?;
            open.leader_mut()?.on_append(previous_end, now.instant);
            open.advance_high_watermark(&self.shared.metadata.peek().image, now);
            let flushed = open.log.must_flush_before_ack();
            let until = Until::Safe { end: appended.last_offset + 1, acks: terms.acks, flushed };
            Ok(Written { appended, log_start: open.log.start_offset(), ack: open.ack(until, &self.shared) })
        })
    }
}
