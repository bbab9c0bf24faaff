//! What a follower does to its log with its leader's answers.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Weak};

use kraftd_log::{Log, LogError};
use kraftd_protocol::fetch_request::FetchPartition;
use kraftd_protocol::fetch_response::PartitionData;
use kraftd_replication::repair::cannot_have_missed_deletes;
use kraftd_replication::{OutOfRange, recover_out_of_range, truncation_point};
use kraftd_wire::batch::Batch;
use kraftd_wire::{ApiError, ErrorCode, LeaderEpoch, Offset, Records, millis};

use super::append::{Ack, Acks, Until};
use super::fetcher::Inbox;
use super::partition::{Open, Partition, Role};

/// The high watermark in a fetch that gives none.
pub(super) const UNTOLD: Offset = Offset(i64::MAX);

/// What a fetch was sent from. Its answer counts only while that still holds.
#[derive(Debug, Clone, Copy)]
pub(super) struct Position {
    pub epoch: LeaderEpoch,
    pub offset: Offset,
    /// The epoch of the record before `offset`.
    pub last_epoch: LeaderEpoch,
}

/// An answer that has been acted on.
pub(super) struct Taken {
    /// The bytes that count against the rate for throttled replicas.
    pub throttled_bytes: usize,
    /// Whether the rate may hold this replica back: it is throttled, and behind what has been committed.
    pub may_be_held: bool,
    /// Whether the log may have become damaged or stale, or ceased to be.
    pub may_have_changed_condition: bool,
    pub needs_repair: bool,
    /// The next fetch tells the leader that these records are safe, so it waits for this.
    pub flushed: Ack,
}

impl Open {
    fn check_following(&self, epoch: LeaderEpoch) -> Result<(), ErrorCode> {
        let follows = matches!(self.role, Role::Follower(own) if own == epoch);
        if follows { Ok(()) } else { Err(ErrorCode::FENCED_LEADER_EPOCH) }
    }

    fn check_position(&self, position: Position) -> Result<(), ErrorCode> {
        self.check_following(position.epoch)?;
        if self.log.end_offset() == position.offset { Ok(()) } else { Err(ErrorCode::FENCED_LEADER_EPOCH) }
    }

    /// A fetcher that has given the partition up can still get a late answer. By then the log may have been cut, and have
    /// grown to the same end with committed records.
    fn check_same_records(&self, position: Position) -> Result<(), ErrorCode> {
        if last_epoch(&self.log) == position.last_epoch { Ok(()) } else { Err(ErrorCode::FENCED_LEADER_EPOCH) }
    }
}

impl Partition {
    /// Hands the partition to the fetcher that is to follow it in that epoch, if any.
    pub(super) fn set_fetcher(self: &Arc<Self>, next: Option<(Weak<Inbox>, LeaderEpoch)>) {
        let mut fetcher = self.fetcher.lock();
        if let Some(inbox) = std::mem::replace(&mut *fetcher, next).and_then(|(inbox, _)| inbox.upgrade()) {
            inbox.order(self.key(), None);
        }
        drop(fetcher);
        self.remind_fetcher();
    }

    /// Has the fetcher follow the partition from where its log now ends.
    pub(super) fn remind_fetcher(self: &Arc<Self>) {
        if let Some((inbox, epoch)) = &*self.fetcher.lock()
            && let Some(inbox) = inbox.upgrade()
        {
            inbox.order(self.key(), Some((self.clone(), *epoch)));
        }
    }

    /// What to ask the leader of `epoch` for, unless this replica no longer follows it.
    ///
    /// A fetch vouches for all below its offset, so there is none while that must still be synced, as after a change of
    /// leader.
    pub(super) fn next_fetch(
        self: &Arc<Self>,
        epoch: LeaderEpoch,
        max_bytes: i32,
    ) -> Result<Option<FetchPartition>, ErrorCode> {
        self.change(|open, _| {
            open.check_following(epoch)?;
            let last_fetched_epoch = last_epoch(&open.log);
            // The leader may have gaps at the end of an earlier epoch, even if the topic is no longer compacted.
            let may_be_doubted = open.log.settings().rules.compacted || last_fetched_epoch < epoch;
            Ok((!open.log.must_flush_before_ack()).then(|| FetchPartition {
                partition: self.name.partition,
                current_leader_epoch: epoch,
                fetch_offset: open.log.end_offset(),
                last_fetched_epoch,
                log_start_offset: open.log.start_offset(),
                high_watermark: if may_be_doubted { open.log.high_watermark() } else { UNTOLD },
                partition_max_bytes: max_bytes,
                ..Default::default()
            }))
        })
    }

    /// Truncates where the logs diverge, or else appends what came.
    pub(super) async fn take_fetched(self: &Arc<Self>, from: Position, data: PartitionData) -> Result<Taken, ApiError> {
        let diverges = data.diverging_epoch.end_offset.known().is_some();
        let (partition, dir) = (self.clone(), self.dir());
        let work = move || partition.take_fetched_now(from, &data);
        if diverges { dir.run(work).await } else { dir.run_hot(work).await }
    }

    fn take_fetched_now(self: &Arc<Self>, from: Position, data: &PartitionData) -> Result<Taken, ApiError> {
        self.change(|open, now| {
            open.check_position(from)?;
            let was_cut = data.diverging_epoch.end_offset.known().is_some();
            if was_cut {
                open.check_same_records(from)?;
            }
            let log = &mut open.log;
            if log.start_offset() == log.end_offset() {
                open.copying_since = Some(now.instant);
            }
            let taken = match data.diverging_epoch.end_offset.known() {
                Some(leader_end) => {
                    let epoch = data.diverging_epoch.epoch;
                    let point = truncation_point((epoch, leader_end), log.end_of_epoch(epoch), log.end_offset());
                    self.truncate(log, point, now.unix_ms).map(|()| 0)
                }
                None => append(log, data, from.epoch, now.unix_ms),
            };
            let bytes = taken.map_err(|error| self.report(error))?;
            // The comparison with the leader waits until the log has all that compaction can have reached.
            let has_arrived = log.is_stale() && log.end_offset() >= data.high_watermark;
            let retention = millis(log.settings().delete_retention_ms);
            let was_quick = |since| cannot_have_missed_deletes(now.instant - since, retention);
            if has_arrived && open.copying_since.is_some_and(was_quick) {
                log.forget_staleness_below(log.end_offset());
            }
            let may_have_changed_condition = was_cut || log.is_stale() != self.is_stale.load(SeqCst);
            let needs_repair = (has_arrived && log.is_stale()) || (was_cut && log.is_damaged());
            let (end, flushed) = (log.end_offset(), log.must_flush_before_ack());
            let throttled = open.throttled.follower_rate.is_some();
            Ok(Taken {
                throttled_bytes: if throttled { bytes } else { 0 },
                may_have_changed_condition,
                needs_repair,
                may_be_held: throttled && end < data.high_watermark,
                flushed: open.ack(Until::Safe { end, acks: Acks::Local, flushed }, &self.shared),
            })
        })
    }

    /// Moves a log that ends outside its leader's to the nearer end of that.
    pub(super) async fn rejoin(self: &Arc<Self>, from: Position, [start, end]: [Offset; 2]) -> Result<(), ApiError> {
        let partition = self.clone();
        let work = move || {
            partition.change(|open, now| {
                open.check_position(from)?;
                open.check_same_records(from)?;
                let moved = match recover_out_of_range(from.offset, start, end) {
                    OutOfRange::TruncateTo(offset) => partition.truncate(&mut open.log, offset, now.unix_ms),
                    OutOfRange::StartOverAt(offset) => {
                        tracing::info!(partition = %partition.name, %offset, "starting over where the leader's log starts");
                        open.log.truncate_fully(offset, now.unix_ms)
                    }
                    // Only damage gives a batch an epoch that has yet to begin, and no leader can place that.
                    OutOfRange::FetchAgain => match open.log.end_of_epoch(from.epoch) {
                        Some((_, end)) if end < from.offset => partition.truncate(&mut open.log, end, now.unix_ms),
                        _ => return Err(ErrorCode::OFFSET_OUT_OF_RANGE.into()),
                    },
                };
                moved.map_err(|error| partition.report(error))
            })
        };
        self.dir().run(work).await
    }

    fn truncate(&self, log: &mut Log, to: Offset, now_ms: i64) -> Result<(), LogError> {
        let (partition, from, high_watermark) = (&self.name, log.end_offset(), log.high_watermark());
        if to < high_watermark {
            tracing::warn!(%partition, %from, %to, %high_watermark, "truncating committed records that the leader lacks");
            return log.truncate_committed(to, now_ms);
        }
        tracing::info!(%partition, %from, %to, "truncating records that the leader lacks");
        log.truncate_to(to, now_ms)
    }
}

fn last_epoch(log: &Log) -> LeaderEpoch {
    let end = log.end_offset();
    log.epoch_at(end - 1).filter(|_| end > log.start_offset()).unwrap_or(LeaderEpoch::NONE)
}

fn append(log: &mut Log, data: &PartitionData, epoch: LeaderEpoch, now_ms: i64) -> Result<usize, LogError> {
    let mut appended = Ok(0);
    if data.log_start_offset == log.end_offset() && log.epoch_at(log.end_offset() - 1) != Some(epoch) {
        log.drop_unprovable(data.log_start_offset, now_ms)?;
    }
    if let Some(Records::Memory(records)) = data.records.as_ref().filter(|records| !records.is_empty()) {
        // DeleteRecords can leave the leader's start inside a batch, and an empty log must then take all of it.
        let base = Batch::parse(records).map(|batch| batch.base_offset()).ok();
        if let Some(base) = base.filter(|&base| base < log.start_offset() && log.start_offset() == log.end_offset()) {
            log.truncate_fully(base, now_ms)?;
        }
        appended = match log.append_as_follower(records, epoch, now_ms) {
            // Retention and DeleteRecords, which make room, go by the two offsets below.
            Err(error) if error.is_disk_full() => Err(error),
            other => Ok(other?),
        };
    }
    log.set_high_watermark(data.high_watermark);
    log.advance_start_offset(data.log_start_offset.min(log.high_watermark()))?;
    appended
}
