//! Reads a partition of an internal topic into a shard.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use kraftd_coordinator::runtime::{Entry, LogState, Record, Round, Shard};
use kraftd_log::Log;
use kraftd_wire::Offset;
use kraftd_wire::batch::{Batch, Scratch, batches};

use crate::replicas::Partition;
use crate::shared::Shared;

const CHUNK_BYTES: usize = 1 << 20;
const COMMIT_POLL: Duration = Duration::from_millis(20);

/// A shard that has replayed its whole log.
pub(super) struct Loaded<S> {
    pub shard: S,
    pub end: Offset,
    /// Whether the log is committed up to `end`.
    pub is_committed: bool,
    /// Of the topic.
    pub max_batch_bytes: usize,
}

/// Replays the whole log into `shard`.
///
/// A new leader's high watermark can lag behind writes that the old one acknowledged, so the load reads to the log's
/// end, and waits for that to be committed. Below the minimum ISR, where it may never be, it waits only for `patience`.
pub(super) async fn load<S: Shard>(
    shared: &Shared,
    partition: &Arc<Partition>,
    shard: S,
    patience: Duration,
) -> Result<Loaded<S>, String> {
    let extent = |log: &mut Log| (log.end_offset(), log.settings().rules.max_batch_bytes);
    let (end, max_batch_bytes) = with_log(partition, extent).await?;
    let mut replayed = Replayed::new(shard).catch_up(partition, Offset(0)).await?;
    replayed.shard.update_log(LogState { open: Round::INHERITED, ..LogState::default() }, shared.now());
    let Replayed { shard, .. } = replayed.read_to(end, partition).await?;
    let give_up_at = shared.after(patience);
    loop {
        let is_committed = with_log(partition, |log| log.high_watermark()).await? >= end;
        if is_committed || (partition.is_under_min_isr() && give_up_at <= shared.now().instant) {
            return Ok(Loaded { shard, end, is_committed, max_batch_bytes });
        }
        shared.sleep(COMMIT_POLL).await;
    }
}

/// A shard that has replayed its log up to `next`.
pub(super) struct Replayed<S> {
    pub shard: S,
    next: Offset,
}

impl<S: Shard> Replayed<S> {
    pub fn new(shard: S) -> Self {
        Self { shard, next: Offset(0) }
    }

    /// Replays all that is committed or below `at_least`, and no more.
    pub async fn catch_up(mut self, partition: &Arc<Partition>, at_least: Offset) -> Result<Self, String> {
        let (start, end) = with_log(partition, |log| (log.start_offset(), log.high_watermark())).await?;
        self.next = self.next.max(start);
        self.read_to(end.max(at_least), partition).await
    }

    async fn read_to(self, end: Offset, partition: &Arc<Partition>) -> Result<Self, String> {
        let Self { mut shard, mut next } = self;
        while next < end {
            let chunk = partition.read_bytes(next, CHUNK_BYTES).await.map_err(|error| error.to_string())?;
            let replayed =
                partition.dir().run(move || replay(&mut shard, &chunk, Some(end)).map(|next| (shard, next))).await?;
            (shard, next) = (replayed.0, replayed.1.unwrap_or(end));
        }
        Ok(Self { shard, next })
    }
}

async fn with_log<T: Send + 'static>(
    partition: &Arc<Partition>,
    read: impl FnOnce(&mut Log) -> T + Send + 'static,
) -> Result<T, String> {
    let owned = partition.clone();
    partition.dir().run(move || owned.with_log(read)).await.ok_or_else(|| "its log is closed".to_owned())
}

/// Replays the batches that lie wholly below `end`, and gives the offset after the last one.
pub(super) fn replay(shard: &mut impl Shard, bytes: &[u8], end: Option<Offset>) -> Result<Option<Offset>, String> {
    let (mut next, scratch) = (None, &mut Scratch::default());
    for batch in batches(bytes) {
        let batch = batch.map_err(|error| error.to_string())?;
        let unreadable = |error| format!("the batch at offset {} is unreadable: {error}", batch.base_offset());
        // First, so that a damaged last offset is not taken for the end.
        batch.verify().map_err(|error| unreadable(error.to_string()))?;
        if end.is_some_and(|end| batch.next_offset() > end) {
            break;
        }
        replay_batch(shard, batch, scratch).map_err(|error| unreadable(error.to_string()))?;
        next = Some(batch.next_offset());
    }
    Ok(next)
}

fn replay_batch(shard: &mut impl Shard, batch: Batch, scratch: &mut Scratch) -> Result<(), Box<dyn std::error::Error>> {
    let producer_id = batch.producer().id;
    if batch.is_control() {
        if let Some(marker) = batch.marker()? {
            shard.replay(Entry::Marker { producer_id, commit: marker.commit })?;
        }
        return Ok(());
    }
    for record in batch.records(scratch)? {
        let record = record?;
        // Copies, so that what the shard keeps does not hold a whole chunk in memory.
        let key = Bytes::copy_from_slice(record.key.ok_or("a record has no key")?);
        let record = Record { key, value: record.value.map(Bytes::copy_from_slice) };
        let is_transactional = batch.is_transactional();
        shard.replay(if is_transactional {
            Entry::Transactional { producer_id, record }
        } else {
            Entry::Record(record)
        })?;
    }
    Ok(())
}
