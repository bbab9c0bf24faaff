//! A leader's retention in the store: it moves the log's start, and then deletes the copies that nobody needs.

use std::sync::Arc;
use std::time::Duration;

use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use kraftd_config::topic::REMOTE_LOG_DELETE_ON_DISABLE;
use kraftd_log::Log;
use kraftd_metadata::ConfigResource;
use kraftd_remote::archive::StoredCopies;
use kraftd_remote::metadata::{Copies, Listed, Retention, State, TOPIC, expired_to, unwanted};
use kraftd_remote::{RemoteSegment, SegmentId};
use kraftd_wire::{LeaderEpoch, Offset, Uuid};

use super::parts::Parts;
use crate::forwarder::Forwarder;
use crate::remote::{Halt, TieringReason, lineage};
use crate::replicas::Partition;

/// What needs a listing of the store is done once in so many rounds: each hour, by default.
pub(super) const SWEEP_ROUNDS: u32 = 120;
/// So many copies' records fit in one batch of the default size, whatever their names.
pub(super) const REMOVED_AT_ONCE: usize = 500;
const DELETIONS_IN_FLIGHT: usize = 8;
const PATIENCE: Duration = Duration::from_secs(10);

pub(super) async fn expire(parts: &Parts, partition: &Arc<Partition>, epoch: LeaderEpoch) -> Result<(), Halt> {
    parts.remote.ownership.confirm().await?;
    let _turn = parts.expiring.enter().await;
    let trimmed = trim_to_first_copy(parts, partition).await;
    let now_ms = parts.shared.now().unix_ms;
    let start = parts.view(partition, |log, copies| {
        expired_to(copies, log.start_offset(), lineage(log), retention(log, copies, now_ms))
    })?;
    advance_start(partition, start)?;
    loop {
        let drops_all = has_dropped_tiering(parts, partition, epoch).await;
        let doomed: Vec<_> = parts.view(partition, |log, copies| {
            let start = if drops_all { Offset(i64::MAX) } else { log.start_offset() };
            unwanted(copies, start, lineage(log)).take(REMOVED_AT_ONCE).map(|it| it.segment.clone()).collect()
        })?;
        let is_last = doomed.len() < REMOVED_AT_ONCE;
        if partition.leader_epoch() != Some(epoch) {
            return Err(Halt::Quietly);
        }
        remove(parts, doomed).await?;
        if is_last {
            return trimmed;
        }
    }
}

fn retention(log: &Log, copies: &Copies, now_ms: i64) -> Retention {
    let settings = log.settings();
    if settings.tiering.is_none() || !settings.delete {
        return Retention::default();
    }
    Retention {
        cutoff_ms: settings.retention_ms.map(|kept| now_ms.saturating_sub(kept)),
        bytes: settings.retention_bytes,
        uncopied_bytes: log.bytes_from(copies.copied_to(log.local_start_offset(), lineage(log))),
    }
}

fn advance_start(partition: &Arc<Partition>, to: Offset) -> Result<(), Halt> {
    let advance =
        |log: &mut Log| partition.leader_epoch().map(|_| log.advance_start_offset(to.min(log.high_watermark())));
    partition.with_log(advance).flatten().map(drop).ok_or(Halt::Quietly)
}

/// Whether even the copies of local segments are to go. A successor for which tiering is on again would rely on them.
async fn has_dropped_tiering(parts: &Parts, partition: &Arc<Partition>, epoch: LeaderEpoch) -> bool {
    let is_asked_for = || {
        let metadata = parts.shared.metadata.get();
        let own = metadata.image.configs(&ConfigResource::topic(&partition.name.topic));
        parts.shared.settings(&metadata.image).topic(own.iter()).get(REMOTE_LOG_DELETE_ON_DISABLE)
    };
    !partition.is_tiered()
        && is_asked_for()
        && parts.replicas.still_leads(partition, epoch, parts.shared.after(PATIENCE)).await
        && !partition.is_tiered()
}

/// A crash or an election can take the start back below what retention has deleted. But it looks the same if the
/// metadata has been lost, and then the store still has the records.
async fn trim_to_first_copy(parts: &Parts, partition: &Arc<Partition>) -> Result<(), Halt> {
    let first_readable = || {
        parts.view(partition, |log, copies| {
            let copied = copies.first_from(log.start_offset(), lineage(log)).map(|stretch| stretch.offsets.start);
            let first = copied.into_iter().fold(log.local_start_offset(), Offset::min);
            (first > log.start_offset()).then_some(first)
        })
    };
    if first_readable()?.is_none() {
        return Ok(());
    }
    let unrecorded = unrecorded(parts, partition, stored_copies(parts, partition).await?)?;
    let Some(first) = first_readable()? else { return Ok(()) };
    let deleted_to = parts.view(partition, |_, copies| copies.deleted_to())?;
    if unrecorded.iter().any(|(start, _)| (deleted_to..first).contains(start)) {
        let text = format!(
            "the store has copies below offset {first} of which {TOPIC} has no record. Restore that topic, or give the \
             records up by deleting those below that offset"
        );
        return Err(TieringReason::MetadataUnavailable.with(text).into());
    }
    advance_start(partition, first)
}

/// Deletes what an upload has left that ended after its copy was given up. Gives the first tiered offset whose copy the
/// store does not list whole.
pub(super) async fn sweep(
    parts: &Parts,
    forwarder: &Forwarder,
    partition: &Arc<Partition>,
    epoch: LeaderEpoch,
) -> Result<Option<Offset>, Halt> {
    let _turn = parts.expiring.enter().await;
    let stored = stored_copies(parts, partition).await?;
    let missing = parts.view(partition, |log, copies| {
        let mut own = copies.all_from(log.start_offset(), lineage(log));
        own.find(|it| stored.get(&(it.segment.start, it.segment.id.id)) != Some(&true))
            .map(|stretch| stretch.offsets.start)
    })?;
    if unrecorded(parts, partition, stored.clone())?.is_empty() {
        return Ok(missing);
    }
    // To a broker that was cut off, its successor's copies look just the same.
    if !parts.replicas.still_leads(partition, epoch, parts.shared.after(PATIENCE)).await
        || !parts.remote.journal.catch_up_surely(partition.key(), forwarder.catch_up()).await
    {
        tracing::debug!(partition = %partition.name, "leaving unrecorded copies, since the metadata may be out of date");
        return Err(Halt::Quietly);
    }
    let unrecorded = unrecorded(parts, partition, stored)?;
    let needs_none =
        |log: &Log, copies: &Copies| copies.copied_to(log.start_offset(), lineage(log)) >= log.local_start_offset();
    if !parts.view(partition, needs_none)? {
        return Ok(missing);
    }
    let name = &partition.name;
    let any =
        SegmentId { topic: name.topic.clone(), topic_id: partition.topic_id, partition: name.partition, id: Uuid(0) };
    delete_unrecorded(parts, any, unrecorded).await.map(|()| missing)
}

/// The copies that have any object. A copy is recorded before its upload begins, so the metadata is read afterwards.
async fn stored_copies(parts: &Parts, partition: &Partition) -> Result<StoredCopies, Halt> {
    let topic = partition.name.topic.clone();
    let (topic_id, index) = partition.key();
    let stored =
        parts.remote.store.write(|archive| async move { archive.copies(&topic, topic_id, index).await }).await?;
    parts.remote.journal.catch_up(partition.key()).await?;
    Ok(stored)
}

fn unrecorded(parts: &Parts, partition: &Partition, stored: StoredCopies) -> Result<Vec<(Offset, Uuid)>, Halt> {
    parts.view(partition, |_, copies| stored.into_keys().filter(|&(_, id)| copies.get(id).is_none()).collect())
}

/// Deletes `copies` of the partition that `sibling` belongs to.
pub(super) async fn delete_unrecorded(
    parts: &Parts,
    sibling: SegmentId,
    copies: Vec<(Offset, Uuid)>,
) -> Result<(), Halt> {
    for (start, id) in copies {
        parts.remote.ownership.confirm().await?;
        let id = SegmentId { id, ..sibling.clone() };
        tracing::info!(topic = %id.topic, partition = id.partition, %start, "deleting a copy that nothing records");
        parts.remote.store.write(|archive| async move { archive.delete_copy(&id, start).await }).await?;
    }
    Ok(())
}

/// Deletes copies of one partition. Once it has been recorded that it has begun, any leader goes on with it.
pub(super) async fn remove(parts: &Parts, segments: Vec<Arc<RemoteSegment>>) -> Result<(), Halt> {
    let Some(first) = segments.first() else { return Ok(()) };
    let remote = &parts.remote;
    let is_untouched = |it: &&Listed| it.state < State::Deleting;
    let untouched = remote.journal.look((first.id.topic_id, first.id.partition), |copies| {
        let listed = segments.iter().filter_map(|segment| copies.get(segment.id.id)).filter(is_untouched);
        Vec::from_iter(listed.map(|listed| listed.segment.clone()))
    });
    remote.journal.update(&untouched.ok_or(Halt::Quietly)?, State::Deleting).await?;
    remote.ownership.confirm().await?;
    let doomed = segments.clone();
    let deleted = remote.store.write(|archive| {
        let delete = move |segment: Arc<RemoteSegment>| {
            let archive = archive.clone();
            async move { archive.delete(&segment).await }.boxed()
        };
        stream::iter(Vec::from_iter(doomed.into_iter().map(delete)))
            .buffered(DELETIONS_IN_FLIGHT)
            .try_collect::<()>()
            .boxed()
    });
    deleted.await?;
    remote.journal.update(&segments, State::Deleted).await
}
