//! Doing to a follower's log what [`kraftd_replication::follower`] makes of its leader's answers.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use kraftd_log::{Log, LogError};
use kraftd_protocol::fetch_request::FetchPartition;
use kraftd_protocol::fetch_response::PartitionData;
use kraftd_protocol::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kraftd_protocol::{ListOffsetsRequest, ListOffsetsResponse};
use kraftd_replication::fetcher::Readiness;
use kraftd_replication::follower::{Answer, Cut, Position, Staleness, Step, must_start_over_at};
use kraftd_replication::{Acks, EpochEnd, Until};
use kraftd_wire::batch::Batch;
use kraftd_wire::{ApiError, ErrorCode, LeaderEpoch, Offset, Records, millis};

use super::facts::{Stored, UNTOLD};
use super::partition::Partition;
use super::waiters::Ack;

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

impl Partition {
    /// What to ask the leader of `epoch` for.
    pub(super) fn next_fetch(self: &Arc<Self>, epoch: LeaderEpoch, max_bytes: i32) -> Readiness<FetchPartition> {
        let readiness: Result<_, ErrorCode> = self.change(|open, _| {
            let log = &open.log;
            let position = open.replica.follower_in(epoch)?.position(&Stored(log));
            if log.must_flush_before_ack() {
                return Ok(Readiness::Unflushed);
            }
            let may_be_doubted = position.may_be_doubted(log.settings().rules.compacted);
            let fetch = FetchPartition {
                partition: self.name.partition,
                current_leader_epoch: epoch,
                fetch_offset: position.offset,
                last_fetched_epoch: position.last_epoch,
                log_start_offset: log.start_offset(),
                high_watermark: if may_be_doubted { log.high_watermark() } else { UNTOLD },
                partition_max_bytes: max_bytes,
                ..Default::default()
            };
            Ok(Readiness::At(position, fetch))
        });
        readiness.unwrap_or(Readiness::Gone)
    }

    /// Asks the leader of `current_leader_epoch` for one of its offsets.
    pub(super) fn list_offset_request(&self, current_leader_epoch: LeaderEpoch, timestamp: i64) -> ListOffsetsRequest {
        let partition_index = self.name.partition;
        let partitions =
            vec![ListOffsetsPartition { partition_index, current_leader_epoch, timestamp, ..Default::default() }];
        let topics = vec![ListOffsetsTopic { name: self.name.topic.to_string(), partitions, ..Default::default() }];
        ListOffsetsRequest { replica_id: self.shared.id, topics, ..Default::default() }
    }

    /// Truncates where the logs diverge, or else appends what came.
    pub(super) async fn take_fetched(self: &Arc<Self>, from: Position, data: PartitionData) -> Result<Taken, ApiError> {
        let diverges = answer_in(&data).diverging.is_some();
        let dir = self.dir();
        let partition = self.clone();
        let work = move || partition.take_fetched_now(from, &data);
        if diverges { dir.run(work).await } else { dir.run_hot(work).await }
    }

    fn take_fetched_now(self: &Arc<Self>, from: Position, data: &PartitionData) -> Result<Taken, ApiError> {
        self.change(|open, now| {
            let log = &mut open.log;
            let follower = open.replica.follower_in(from.epoch)?;
            let step = follower.on_answer(from, answer_in(data), &Stored(log), now.instant)?;
            let taken = match step {
                Step::Cut(cut) => self.cut(log, cut, now.unix_ms).map(|()| 0),
                Step::Append => append(log, data, from.epoch, now.unix_ms),
                Step::DropUnprovenAndAppend => log
                    .drop_unprovable(data.log_start_offset, now.unix_ms)
                    .and_then(|()| append(log, data, from.epoch, now.unix_ms)),
            };
            let bytes = taken.map_err(|error| self.report(error))?;
            let end = log.end_offset();
            let retention = millis(log.settings().delete_retention_ms);
            let staleness =
                log.is_stale().then(|| follower.staleness(end, data.high_watermark, retention, now.instant));
            if staleness == Some(Staleness::Disproved) {
                log.forget_staleness_below(end);
            }
            let is_still_stale = log.is_stale() && staleness != Some(Staleness::Copying);
            let was_cut = matches!(step, Step::Cut(_));
            let is_throttled = open.throttled.follower_rate.is_some();
            let until = Until::Safe { end, acks: Acks::Local, flushed: log.must_flush_before_ack() };
            Ok(Taken {
                throttled_bytes: if is_throttled { bytes } else { 0 },
                may_have_changed_condition: was_cut || log.is_stale() != self.is_stale.load(SeqCst),
                needs_repair: is_still_stale || (was_cut && log.is_damaged()),
                may_be_held: is_throttled && end < data.high_watermark,
                flushed: open.ack(until, &self.shared),
            })
        })
    }

    /// Moves a log that ends outside its leader's, which has the offsets `leaders`, to the nearer end of that.
    pub(super) async fn rejoin(self: &Arc<Self>, from: Position, leaders: Range<Offset>) -> Result<(), ApiError> {
        let partition = self.clone();
        let work = move || {
            partition.change(|open, now| {
                let cut = open.replica.follower_in(from.epoch)?.on_out_of_range(from, leaders, &Stored(&open.log))?;
                partition.cut(&mut open.log, cut, now.unix_ms).map_err(|error| partition.report(error))
            })
        };
        self.dir().run(work).await
    }

    fn cut(&self, log: &mut Log, cut: Cut, now_ms: i64) -> Result<(), LogError> {
        let partition = &self.name;
        let from = log.end_offset();
        match cut {
            Cut::Uncommitted(to) => {
                tracing::info!(%partition, %from, %to, "truncating records that the leader lacks");
                log.truncate_to(to, now_ms)
            }
            Cut::Committed(to) => {
                let high_watermark = log.high_watermark();
                tracing::warn!(%partition, %from, %to, %high_watermark, "truncating committed records that the leader lacks");
                log.truncate_committed(to, now_ms)
            }
            Cut::StartOverAt(offset) => {
                tracing::info!(%partition, %offset, "starting over where the leader's log starts");
                log.truncate_fully(offset, now_ms)
            }
        }
    }
}

/// The answer to [`Partition::list_offset_request`].
pub(super) fn listed_offset(response: &ListOffsetsResponse) -> Result<Offset, ErrorCode> {
    let answer = response.topics.iter().flat_map(|topic| &topic.partitions).next();
    let answer = answer.ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)?;
    answer.error_code.into_result()?;
    answer.offset.known().ok_or(ErrorCode::OFFSET_NOT_AVAILABLE)
}

fn answer_in(data: &PartitionData) -> Answer {
    let epoch = data.diverging_epoch.epoch;
    let diverging = data.diverging_epoch.end_offset.known().map(|end| EpochEnd { epoch, end });
    Answer { diverging, log_start: data.log_start_offset }
}

fn append(log: &mut Log, data: &PartitionData, epoch: LeaderEpoch, now_ms: i64) -> Result<usize, LogError> {
    let mut appended = Ok(0);
    if let Some(Records::Memory(records)) = data.records.as_ref().filter(|records| !records.is_empty()) {
        let base = Batch::parse(records).map(|batch| batch.base_offset()).ok();
        if let Some(base) = base.filter(|&base| must_start_over_at(base, &Stored(log))) {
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
