//! Copying a leader's closed segments to the store.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use kraftd_log::LogError;
use kraftd_log::tiered::SegmentCopy;
use kraftd_remote::archive::Indexes;
use kraftd_remote::metadata::{Listed, State};
use kraftd_remote::store::StoreError;
use kraftd_remote::{RemoteSegment, SegmentId};
use kraftd_wire::{LeaderEpoch, Offset, Uuid};
use parking_lot::Mutex;

use super::confirm::confirm_copies;
use super::expire::remove;
use super::parts::Parts;
use crate::remote::{Halt, TieringReason, lineage};
use crate::replicas::Partition;

/// With so many failed copies of a segment that cannot even be deleted, no further one is begun.
const MOST_FAILED_COPIES: usize = 8;

/// Copies the first segment that is due, and returns whether there was one.
pub(super) async fn copy_next(
    parts: &Arc<Parts>,
    partition: &Arc<Partition>,
    epoch: LeaderEpoch,
) -> Result<bool, Halt> {
    let Some(from) = first_uncopied(parts, partition)? else { return Ok(false) };
    let _turn = parts.copying.enter().await;
    parts.remote.ownership.confirm().await?;
    if partition.leader_epoch() != Some(epoch) {
        return Err(Halt::Quietly);
    }
    let Some((copy, indexes)) = prepare(partition, from).await? else { return Ok(false) };
    let is_failed_copy = |it: &&Listed| it.state == State::Deleting && it.segment.start == copy.base;
    if parts.view(partition, |_, copies| copies.all().filter(is_failed_copy).count())? >= MOST_FAILED_COPIES {
        return Err(Halt::Quietly);
    }
    let mut segment = describe(parts, partition, &copy, &indexes);
    parts.remote.journal.add(&segment).await?;
    let source = Source { parts: parts.clone(), partition: partition.clone(), halt: Arc::default() };
    segment.custom = match source.upload(&segment, copy, indexes).await {
        Ok(custom) => custom,
        Err(halt) => {
            parts.remote.ownership.doubt();
            // Nobody else would finish it, so it can go at once. If it cannot, it goes with a later round.
            let _left = remove(parts, vec![segment.into()]).await;
            return Err(halt);
        }
    };
    finish(parts, partition, segment.into()).await.map(|()| true)
}

/// `None` if that offset lies in the active segment.
fn first_uncopied(parts: &Parts, partition: &Partition) -> Result<Option<Offset>, Halt> {
    parts.view(partition, |log, copies| {
        log.settings().tiering.filter(|tiering| tiering.copies)?;
        let from = copies.wholly_copied_to(log.local_start_offset(), lineage(log));
        log.segments().last().filter(|active| from < active.base_offset).map(|_| from)
    })
}

async fn prepare(partition: &Arc<Partition>, from: Offset) -> Result<Option<(SegmentCopy, Indexes)>, Halt> {
    let dir = partition.dir();
    let now_ms = dir.now_ms();
    let owned = partition.clone();
    let prepare = move || {
        let Some(copy) = owned.inspect(|log| log.begin_copy(from, now_ms)).transpose()?.flatten() else {
            return Ok(None);
        };
        let [offset, time] = copy.indexes()?;
        let aborted = copy.aborted()?;
        let indexes =
            Indexes { offset, time, producers: copy.snapshot.clone(), epochs: copy.checkpoint.clone(), aborted };
        Ok(Some((copy, indexes)))
    };
    dir.run(prepare).await.map_err(|error| local_failure(partition, &error))
}

/// The files were read while the lock was free, so only the scrub can tell damage from a change of the log.
fn local_failure(partition: &Partition, error: &LogError) -> Halt {
    match error {
        LogError::Refused(_) => return Halt::Quietly,
        LogError::Corrupt { .. } => partition.dir().report(error),
        _ => {}
    }
    TieringReason::SegmentUnreadable.with(error.to_string()).into()
}

fn describe(parts: &Parts, partition: &Partition, copy: &SegmentCopy, indexes: &Indexes) -> RemoteSegment {
    let name = &partition.name;
    let id = Uuid(parts.shared.entropy());
    RemoteSegment {
        id: SegmentId { topic: name.topic.clone(), topic_id: partition.topic_id, partition: name.partition, id },
        start: copy.base,
        last: copy.end - 1,
        broker: parts.shared.id,
        max_timestamp_ms: copy.max_timestamp_ms,
        event_time_ms: parts.shared.now().unix_ms,
        epochs: copy.epochs.clone(),
        size: copy.size,
        custom: None,
        aborts_nothing: indexes.aborted.is_none(),
    }
}

/// The copy counts only if the record that finishes it was not dropped. Another broker may have given it up meanwhile.
async fn finish(parts: &Parts, partition: &Arc<Partition>, segment: Arc<RemoteSegment>) -> Result<(), Halt> {
    let journal = &parts.remote.journal;
    journal.update(std::slice::from_ref(&segment), State::Copied).await?;
    let state = journal.look(partition.key(), |copies| copies.get(segment.id.id).map(|listed| listed.state));
    if state.ok_or(Halt::Quietly)? != Some(State::Copied) {
        parts.remote.store.write(|archive| async move { archive.delete(&segment).await }).await?;
        return Err(Halt::Quietly);
    }
    parts.copied_bytes.fetch_add(segment.size, Relaxed);
    tracing::debug!(partition = %partition.name, from = %segment.start, to = %segment.last, "copied a segment");
    confirm_copies(parts, partition).await;
    let is_counted = first_uncopied(parts, partition)?.is_none_or(|from| from > segment.last);
    if is_counted { Ok(()) } else { Err(Halt::Quietly) }
}

/// Where an upload gets its bytes.
#[derive(Clone)]
struct Source {
    parts: Arc<Parts>,
    partition: Arc<Partition>,
    /// Why it has stopped giving any, which is then no fault of the store's.
    halt: Arc<Mutex<Option<Halt>>>,
}

impl Source {
    async fn upload(
        &self,
        segment: &RemoteSegment,
        copy: SegmentCopy,
        indexes: Indexes,
    ) -> Result<Option<Bytes>, Halt> {
        let segment = segment.clone();
        let pieces = self.clone().pieces(copy);
        let store = &self.parts.remote.store;
        let uploaded = store.write(|archive| async move { archive.upload(&segment, pieces, indexes).await }).await;
        let custom = uploaded.map_err(|error| {
            self.halt.lock().take().unwrap_or_else(|| TieringReason::StoreFailing.with(error.to_string()).into())
        })?;
        let most = self.parts.limits.peek().custom_metadata_bytes;
        match custom.as_ref().map(Bytes::len).filter(|&len| len > most) {
            None => Ok(custom),
            Some(len) => Err(Halt::from(TieringReason::MetadataUnavailable.with(format!(
                "its custom metadata has {len} bytes, and remote.log.metadata.custom.metadata.max.bytes is {most}"
            )))),
        }
    }

    fn pieces(self, copy: SegmentCopy) -> BoxStream<'static, Result<Bytes, StoreError>> {
        let next = |(source, copy): (Self, SegmentCopy)| async move {
            match source.next_piece(copy).await {
                Ok((piece, copy)) => Ok(piece.map(|piece| (piece, (source, copy)))),
                Err(halt) => {
                    *source.halt.lock() = Some(halt);
                    Err(StoreError::Failed("the segment was not read to its end".to_owned()))
                }
            }
        };
        stream::try_unfold((self, copy), next).fuse().boxed()
    }

    async fn next_piece(&self, mut copy: SegmentCopy) -> Result<(Option<Bytes>, SegmentCopy), Halt> {
        let Self { parts, partition, .. } = self;
        parts.await_rate(&parts.copy_rate).await;
        if partition.leader_epoch().is_none() {
            return Err(Halt::Quietly);
        }
        let (piece, copy) = partition.dir().run(move || (copy.next_piece(), copy)).await;
        let piece = piece.map_err(|error| local_failure(partition, &error))?;
        parts.copy_rate.charge(piece.as_ref().map_or(0, Bytes::len), parts.shared.now().instant);
        Ok((piece, copy))
    }
}
