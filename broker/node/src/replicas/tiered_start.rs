//! A follower that lacks records which its leader has only in tiered storage. It goes on after them (KIP-405).

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use kraftd_config::broker::FOLLOWER_FETCH_LAST_TIERED_OFFSET_ENABLE;
use kraftd_log::tiered::TieredPast;
use kraftd_protocol::OffsetForLeaderEpochRequest;
use kraftd_protocol::offset_for_leader_epoch_request::{OffsetForLeaderPartition, OffsetForLeaderTopic};
use kraftd_remote::RemoteSegment;
use kraftd_remote::archive::{ArchiveError, IndexKind};
use kraftd_remote::metadata::Listed;
use kraftd_replication::follower::Position;
use kraftd_wire::{ErrorCode, NodeId, Offset};

use super::facts::Stored;
use super::follow::listed_offset;
use super::partition::Partition;
use crate::host::Lane;
use crate::peer::Dialer;
use crate::remote::{Activity, Halt, Remote, TieringReason};
use crate::special_times::{EARLIEST, EARLIEST_LOCAL, EARLIEST_UNCOPIED};
use crate::to_brokers::ToBrokers;

const PATIENCE: Duration = Duration::from_secs(15);

/// Each start is a task of its own, so that a slow store holds up no other partition of the fetcher.
pub(super) struct TieredStarts {
    remote: Arc<Remote>,
    leaders: ToBrokers,
}

impl TieredStarts {
    pub fn new(remote: &Arc<Remote>, dialer: &Dialer) -> Arc<Self> {
        Arc::new(Self { remote: remote.clone(), leaders: ToBrokers::new(dialer, "fetcher") })
    }

    /// Unless one is under way. The fetcher asks again after a failure.
    pub fn begin(self: &Arc<Self>, partition: &Arc<Partition>, leader: NodeId, from: Position) {
        if partition.is_leaping.swap(true, SeqCst) {
            return;
        }
        let start = Start { starts: self.clone(), partition: partition.clone(), leader, from };
        self.remote.shared.spawn(Lane::Data, async move {
            let outcome = start.run().await;
            let Start { starts, partition, .. } = start;
            let doing = format!("start this replica of {} after its tiered records", partition.name);
            starts.remote.health.note(Activity::Starting(partition.key()), &doing, &outcome);
            partition.is_leaping.store(false, SeqCst);
            if outcome.is_ok() {
                partition.note_condition();
                partition.remind_fetcher();
            }
        });
    }
}

struct Start {
    starts: Arc<TieredStarts>,
    partition: Arc<Partition>,
    leader: NodeId,
    from: Position,
}

impl Start {
    async fn run(&self) -> Result<(), Halt> {
        let first_wanted = self.first_wanted().await?;
        self.starts.remote.journal.catch_up(self.partition.key()).await?;
        let segment = self.segment_holding(first_wanted - 1).await?;
        let log_start = self.leaders_offset(EARLIEST).await?;
        let end = segment.last + 1;
        let copy = segment.id.clone();
        let past = self.starts.remote.store.write(|archive| async move {
            let snapshot = archive.index(&segment, IndexKind::Producers).await?.unwrap_or_default();
            let checkpoint = archive.index(&segment, IndexKind::Epochs).await?.unwrap_or_default();
            TieredPast::decode(log_start, end, snapshot, &checkpoint, &segment.epochs).ok_or_else(|| {
                archive.forget(&segment);
                ArchiveError::Damaged(format!("the producer snapshot of the copy {} is damaged", segment.id.id))
            })
        });
        let past = past.await;
        self.starts.remote.journal.judge(&copy, &past);
        self.install(end, past?).await
    }

    /// The first offset that it will fetch, at the least.
    async fn first_wanted(&self) -> Result<Offset, Halt> {
        let local_start = self.leaders_offset(EARLIEST_LOCAL).await?;
        let is_empty = self.partition.inspect(|log| log.size() == 0).ok_or(Halt::Quietly)?;
        if is_empty && self.starts.remote.shared.current_settings().get(FOLLOWER_FETCH_LAST_TIERED_OFFSET_ENABLE) {
            // Apache Kafka has no answer once all is tiered, nor has an older release any.
            return Ok(self.leaders_offset(EARLIEST_UNCOPIED).await.unwrap_or(local_start).max(local_start));
        }
        Ok(local_start)
    }

    /// A copy is of the leader's log if that has the copy's last offset in the same epoch.
    async fn segment_holding(&self, offset: Offset) -> Result<Arc<RemoteSegment>, Halt> {
        let journal = &self.starts.remote.journal;
        let candidates = journal.look(self.partition.key(), |copies| Vec::from_iter(copies.spanning(offset).cloned()));
        let mut candidates = candidates.unwrap_or_default();
        candidates.sort_by_key(|listed| listed.is_doubted);
        for Listed { segment, .. } in candidates {
            if self.is_leaders(&segment).await? {
                return Ok(segment);
            }
        }
        if self.leaders_offset(EARLIEST).await? > offset {
            return Err(Halt::Quietly);
        }
        Err(TieringReason::MetadataUnavailable.with(format!("no copy of its leader's offset {offset} is known")).into())
    }

    async fn is_leaders(&self, segment: &RemoteSegment) -> Result<bool, Halt> {
        let last_epoch = segment.epochs.iter().rfind(|(_, start)| *start <= segment.last);
        let Some(&(leader_epoch, _)) = last_epoch else { return Ok(false) };
        let name = &self.partition.name;
        let partitions = vec![OffsetForLeaderPartition {
            partition: name.partition,
            current_leader_epoch: self.from.epoch,
            leader_epoch,
            ..Default::default()
        }];
        let topics = vec![OffsetForLeaderTopic { topic: name.topic.to_string(), partitions, ..Default::default() }];
        let shared = &self.starts.remote.shared;
        let request = OffsetForLeaderEpochRequest { replica_id: shared.id, topics, ..Default::default() };
        let response = self.starts.leaders.call(self.leader, &request, shared.after(PATIENCE)).await;
        let answer = response.ok().and_then(|mut response| response.topics.pop()?.partitions.pop());
        let answer = answer.filter(|answer| answer.error_code.is_ok()).ok_or(Halt::Quietly)?;
        Ok(answer.leader_epoch == leader_epoch && answer.end_offset > segment.last)
    }

    async fn leaders_offset(&self, timestamp: i64) -> Result<Offset, Halt> {
        let shared = &self.starts.remote.shared;
        let request = self.partition.list_offset_request(self.from.epoch, timestamp);
        let response = self.starts.leaders.call(self.leader, &request, shared.after(PATIENCE)).await;
        response.and_then(|response| listed_offset(&response)).or(Err(Halt::Quietly))
    }

    async fn install(&self, end: Offset, past: TieredPast) -> Result<(), Halt> {
        let partition = self.partition.clone();
        let from = self.from;
        let install = move || {
            partition.change(|open, now| {
                open.replica.follower_in(from.epoch)?.may_leap_to(from, end, &Stored(&open.log))?;
                tracing::info!(partition = %partition.name, offset = %end, "going on after the tiered records");
                open.log.start_after_tiered(end, past, now.unix_ms).map_err(|error| partition.report(error).code)
            })
        };
        let installed: Result<(), ErrorCode> = self.partition.dir().run(install).await;
        installed.or(Err(Halt::Quietly))
    }
}
