//! A shard's partition: reading it, appending to it, and hearing of its high watermark.

use std::collections::VecDeque;
use std::future::pending;
use std::sync::Arc;

use kraftd_coordinator::runtime::{self, AppendError, Replay, Shard, Unreadable};
use kraftd_log::{Log, TransactionCheck};
use kraftd_replication::Acks;
use kraftd_wire::batch::ValidBatch;
use kraftd_wire::{ApiError, ErrorCode, LeaderEpoch, Offset};

use crate::replicas::{Ack, Append, Partition};

const CHUNK_BYTES: usize = 1 << 20;
/// An outage can last for any number of appends. Past this many, the newest stands for the one before it.
const MAX_ACKS: usize = 1024;

/// Why a shard cannot be read from its log now. A later try may succeed.
#[derive(Debug, thiserror::Error)]
pub(super) enum LoadError {
    #[error("its log is offline")]
    Offline,
    #[error("its log is closed")]
    Closed,
    #[error(transparent)]
    Read(#[from] ApiError),
    #[error(transparent)]
    Unreadable(#[from] Unreadable),
}

/// Runs `read` on the directory's threads.
pub(super) async fn with_log<T: Send + 'static>(
    partition: &Arc<Partition>,
    read: impl FnOnce(&mut Log) -> T + Send + 'static,
) -> Result<T, LoadError> {
    let owned = partition.clone();
    partition.dir().run(move || owned.with_log(read)).await.ok_or(LoadError::Closed)
}

/// Gives `replay` all that it asks for, on the directory's threads.
pub(super) async fn complete<S: Shard>(
    mut replay: Replay<S>,
    partition: Arc<Partition>,
) -> Result<Replay<S>, LoadError> {
    while let Some(next) = replay.next_offset() {
        let chunk = partition.read_bytes(next, CHUNK_BYTES).await?;
        replay = partition.dir().run(move || replay.handle_batches(&chunk).map(|()| replay)).await?;
    }
    Ok(replay)
}

/// The log of a partition, for as long as this broker leads it in one epoch.
pub(super) struct LeaderLog {
    pub partition: Arc<Partition>,
    leader_epoch: LeaderEpoch,
    /// Each ends when the high watermark has reached its offset. The watermark itself would not do, since a follower's
    /// passes the same offsets over other records.
    acks: VecDeque<(Offset, Ack)>,
}

impl LeaderLog {
    pub fn new(partition: Arc<Partition>, leader_epoch: LeaderEpoch) -> Self {
        Self { partition, leader_epoch, acks: VecDeque::new() }
    }

    /// Has [`LeaderLog::next_high_watermark`] report `end`, which an earlier leader appended.
    pub fn watch(&mut self, end: Offset) {
        self.acks.push_back((end, self.partition.committed_to(end)));
    }

    /// Gives the offset after the batch.
    pub async fn append(&mut self, append: runtime::Append<TransactionCheck>) -> Result<Offset, AppendError> {
        let batch = ValidBatch::trusted(append.batch).map_err(|error| AppendError::Refused(error.code()))?;
        let terms = Append {
            acks: Acks::Committed,
            transaction: append.check.unwrap_or(TransactionCheck::None),
            leader_epoch: Some(self.leader_epoch),
        };
        let written = self.partition.append(batch, terms).await.map_err(|error| self.classify(error.code))?;
        let end = written.appended.last_offset + 1;
        self.acks.truncate(MAX_ACKS - 1);
        self.acks.push_back((end, written.ack));
        Ok(end)
    }

    fn classify(&self, code: ErrorCode) -> AppendError {
        let lacks_room = self.partition.is_disk_full() && self.partition.dir().is_online();
        if code == ErrorCode::KAFKA_STORAGE_ERROR && lacks_room {
            AppendError::DiskFull
        } else {
            AppendError::Refused(code)
        }
    }

    /// Ends when the oldest append is committed, or never will be. Dropping the future loses nothing.
    pub async fn next_high_watermark(&mut self) -> Result<Offset, ErrorCode> {
        let Some((end, ack)) = self.acks.front_mut() else { return pending().await };
        let reached = ack.await.into_result().map(|()| *end);
        self.acks.pop_front();
        reached
    }
}
