//! Reads a partition of an internal topic into a shard.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use kraftd_coordinator::{Entry, Record, Shard};
use kraftd_log::{Bound, Log};
use kraftd_wire::Offset;
use kraftd_wire::batch::{Batch, Scratch, batches};

use crate::replicas::Partition;
use crate::shared::Shared;

const CHUNK_BYTES: usize = 1 << 20;
const COMMIT_POLL: Duration = Duration::from_millis(20);

/// Replays the whole log into `shard`, and also gives the size of the topic's largest batch.
///
/// A new leader's high watermark can lag behind writes that the old one acknowledged, so the load reads to the log's
/// end. It then waits for all of that to be committed, since the rest must not be shown.
pub(super) async fn load<S: Shard>(
    shared: &Shared,
    partition: &Arc<Partition>,
    shard: S,
) -> Result<(S, usize), String> {
    let extent = |log: &mut Log| (log.start_offset(), log.end_offset(), log.settings().rules.max_batch_bytes);
    let (next, end, max_batch_bytes) = with_log(partition, extent).await?;
    let Replayed { shard, .. } = Replayed { shard, next }.read_to(end, Bound::LogEnd, partition).await?;
    while with_log(partition, |log| log.high_watermark()).await? < end {
        shared.sleep(COMMIT_POLL).await;
    }
    Ok((shard, max_batch_bytes))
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

    /// Replays all that is committed, and no more.
    pub async fn catch_up(mut self, partition: &Arc<Partition>) -> Result<Self, String> {
        let (start, end) = with_log(partition, |log| (log.start_offset(), log.high_watermark())).await?;
        self.next = self.next.max(start);
        self.read_to(end, Bound::HighWatermark, partition).await
    }

    async fn read_to(self, end: Offset, bound: Bound, partition: &Arc<Partition>) -> Result<Self, String> {
        let Self { mut shard, mut next } = self;
        while next < end {
            let read = with_log(partition, move |log| log.read_bytes(next, bound, CHUNK_BYTES));
            let chunk = read.await?.map_err(|error| error.to_string())?;
            let replayed = partition
                .dir()
                .run(move || replay(&mut shard, &chunk, &mut Scratch::default()).map(|next| (shard, next)))
                .await?;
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

/// Replays whole batches, and gives the offset after the last one.
pub(super) fn replay(shard: &mut impl Shard, bytes: &[u8], scratch: &mut Scratch) -> Result<Option<Offset>, String> {
    let mut next = None;
    for batch in batches(bytes) {
        let batch = batch.map_err(|error| error.to_string())?;
        replay_batch(shard, batch, scratch)
            .map_err(|error| format!("the batch at offset {} is unreadable: {error}", batch.base_offset()))?;
        next = Some(batch.next_offset());
    }
    Ok(next)
}

fn replay_batch(shard: &mut impl Shard, batch: Batch, scratch: &mut Scratch) -> Result<(), Box<dyn std::error::Error>> {
    batch.verify()?;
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
