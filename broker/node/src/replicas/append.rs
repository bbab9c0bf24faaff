//! Appending as the leader, and waiting until what was appended is safe.

use std::sync::Arc;

use kraftd_log::{Appended, TransactionCheck};
use kraftd_replication::{Acks, Leader, Until};
use kraftd_wire::batch::ValidBatch;
use kraftd_wire::{ApiError, ErrorCode, LeaderEpoch, Offset};

use super::partition::Partition;
use super::waiters::Ack;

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

impl Partition {
    /// Gives `batch` its offsets and writes it: on this thread while the disk is fast.
    pub async fn append(self: &Arc<Self>, batch: ValidBatch, terms: Append) -> Result<Written, ApiError> {
        let bytes = batch.header().size();
        let records = batch.header().record_count();
        let partition = self.clone();
        let written = self.dir().run_hot(move || partition.append_now(batch, terms)).await;
        if written.is_ok() {
            self.client_bytes.note_append(bytes);
            self.counters.note_append(bytes, records)
        } else {
            self.counters.note_refusal()
        }
        written
    }

    /// Ends once all below `end` is committed.
    pub fn committed_to(self: &Arc<Self>, end: Offset) -> Ack {
        let until = Until::Safe { end, acks: Acks::Committed, flushed: false };
        self.change(|open, _| Ok(open.ack(until, &self.shared))).unwrap_or_else(Ack::known)
    }

    fn append_now(self: &Arc<Self>, batch: ValidBatch, terms: Append) -> Result<Written, ApiError> {
        self.change(|open, now| {
            let leader = open.replica.leader()?;
            let epoch = leader.epoch();
            leader.admit_append(terms.acks, terms.leader_epoch).map_err(|code| self.explain_refusal(code, leader))?;
            if batch.is_from_client() && self.is_disk_full() {
                return Err(ErrorCode::KAFKA_STORAGE_ERROR.with(format!(
                    "The disk that holds {} on broker {} is full. Grow it, delete a topic or lower its retention.",
                    self.name, self.shared.id,
                )));
            }
            let previous_end = open.log.end_offset();
            let appended = open.log.append_as_leader(batch, epoch, terms.transaction, now.unix_ms);
            let appended = appended.map_err(|error| self.report(error))?;
            open.replica.leader_mut()?.on_append(previous_end, now.instant);
            open.advance_high_watermark(&self.shared.metadata.peek().image, now);
            let flushed = open.log.must_flush_before_ack();
            let until = Until::Safe { end: appended.last_offset + 1, acks: terms.acks, flushed };
            Ok(Written { appended, log_start: open.log.start_offset(), ack: open.ack(until, &self.shared) })
        })
    }

    fn explain_refusal(&self, code: ErrorCode, leader: &Leader) -> ApiError {
        if code != ErrorCode::NOT_ENOUGH_REPLICAS {
            return code.into();
        }
        code.with(format!(
            "{} has the in-sync replicas {:?}, but min.insync.replicas asks for {}",
            self.name,
            leader.assignment().isr,
            leader.min_isr(),
        ))
    }
}
