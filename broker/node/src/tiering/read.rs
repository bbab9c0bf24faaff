//! One read of a replica's tiered records, with the aborted transactions among them.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use kraftd_log::{AbortedTransaction, Bound};
use kraftd_remote::archive::ArchiveError;
use kraftd_remote::metadata::{State, Stretch, TOPIC};
use kraftd_remote::reader::{Place, Run};
use kraftd_wire::Offset;
use kraftd_wire::batch::batches;

use super::parts::Parts;
use crate::remote::{Activity, Halt, TieringReason, lineage};
use crate::replicas::Partition;

#[derive(Debug, Clone, Copy)]
pub(super) struct Wanted {
    pub offset: Offset,
    /// Where the read before this one has ended.
    pub place: Option<Place>,
    /// The first batch may exceed it.
    pub max_bytes: usize,
    pub reads_committed: bool,
}

/// Whole batches, all below the reader's bound.
#[derive(Debug, Clone, Default)]
pub(super) struct Read {
    pub records: Bytes,
    pub aborted: Vec<AbortedTransaction>,
    pub end: Offset,
    pub next: Option<Place>,
}

/// Whatever goes wrong is also noted as a problem.
pub(super) async fn read(parts: &Parts, partition: &Arc<Partition>, wanted: Wanted) -> Result<Read, Halt> {
    let _turn = parts.reading.enter().await;
    parts.await_rate(&parts.read_rate).await;
    let read = async {
        let mut read = read_batches(parts, partition, wanted).await?;
        parts.read_rate.charge(read.records.len(), parts.shared.now().instant);
        parts.read_bytes.fetch_add(read.records.len() as u64, Relaxed);
        if wanted.reads_committed && batches(&read.records).flatten().any(|batch| batch.is_transactional()) {
            read.aborted = aborted_among(parts, partition, wanted.offset, read.end).await?;
        }
        Ok(read)
    };
    let read = read.await;
    note(parts, partition, wanted.offset, &read);
    read
}

/// Reads one batch only for what that shows of the store. `None` if `offset` is not tiered.
pub(super) fn probe(
    parts: &Arc<Parts>,
    partition: &Arc<Partition>,
    offset: Offset,
) -> Option<impl Future<Output = ()> + use<>> {
    let is_tiered = partition.inspect(|log| (log.start_offset()..log.local_start_offset()).contains(&offset))?;
    let parts = parts.clone();
    let partition = partition.clone();
    let wanted = Wanted { offset, place: None, max_bytes: 0, reads_committed: true };
    is_tiered.then_some(async move { drop(read(&parts, &partition, wanted).await) })
}

pub(super) fn note<T>(parts: &Parts, partition: &Partition, offset: Offset, outcome: &Result<T, Halt>) {
    let doing = format_args!("read offset {offset} of {}", partition.name);
    parts.remote.health.note(Activity::Reading(partition.key(), offset), &doing, outcome);
}

async fn read_batches(parts: &Parts, partition: &Arc<Partition>, wanted: Wanted) -> Result<Read, Halt> {
    let mut offset = wanted.offset;
    let bound = if wanted.reads_committed { Bound::LastStable } else { Bound::HighWatermark };
    let limit = partition.inspect(|log| log.bound(bound)).ok_or(Halt::Quietly)?;
    // Compaction may once have left nothing of a segment's end.
    while let Some(mut stretch) = stretch_at(parts, partition, offset).await? {
        stretch.offsets.end = stretch.offsets.end.min(limit);
        if stretch.offsets.is_empty() {
            return Err(Halt::Quietly);
        }
        let owned = stretch.clone();
        let run =
            parts.remote.store.read(|reader| async move { reader.read(&owned, wanted.place, wanted.max_bytes).await });
        let Run { records, end, next } = unless_expired(parts, &stretch, run.await).await?;
        if !records.is_empty() {
            return Ok(Read { records, aborted: Vec::new(), end, next: Some(next) });
        }
        offset = end;
    }
    let records = partition.read_bytes(offset, wanted.max_bytes).await.or(Err(Halt::Quietly))?;
    let batches = Vec::from_iter(batches(&records).flatten().take_while(|batch| batch.next_offset() <= limit));
    let end = batches.last().ok_or(Halt::Quietly)?.next_offset();
    Ok(Read { records: records.slice(..batches.iter().map(|it| it.size()).sum::<usize>()), end, ..Read::default() })
}

/// The copy that has the log's committed records from `offset` on. `None` if those are local.
pub(super) async fn stretch_at(parts: &Parts, partition: &Partition, offset: Offset) -> Result<Option<Stretch>, Halt> {
    let find = || {
        parts.view(partition, |log, copies| {
            if offset >= log.local_start_offset() {
                return Ok(None);
            }
            let Some(mut stretch) = copies.stretch_at(offset, lineage(log)) else {
                let first = copies.first_from(log.start_offset(), lineage(log));
                return Err(first.is_some_and(|first| first.offsets.start < offset));
            };
            stretch.offsets.end = stretch.offsets.end.min(log.high_watermark());
            Ok(Some(stretch))
        })
    };
    if let Ok(Ok(found)) = find() {
        return Ok(found);
    }
    parts.remote.journal.catch_up(partition.key()).await?;
    find()?.map_err(|is_between_copies| {
        if is_between_copies {
            return TieringReason::SegmentUnreadable.with(format!("{TOPIC} has no record of a copy of it")).into();
        }
        // Retention has taken it, and the log's start has yet to follow.
        parts.round_wanted.notify_one();
        Halt::Quietly
    })
}

/// A copy that retention has just deleted is not missing.
pub(super) async fn unless_expired<T>(
    parts: &Parts,
    stretch: &Stretch,
    outcome: Result<T, ArchiveError>,
) -> Result<T, Halt> {
    let id = &stretch.segment.id;
    parts.remote.journal.judge(id, &outcome);
    if matches!(outcome, Ok(_) | Err(ArchiveError::Store(_))) {
        return Ok(outcome?);
    }
    let key = (id.topic_id, id.partition);
    parts.remote.journal.catch_up(key).await?;
    let state = parts.remote.journal.look(key, |copies| Some(copies.get(id.id)?.state)).flatten();
    if state == Some(State::Copied) { Ok(outcome?) } else { Err(Halt::Quietly) }
}

/// Their markers may lie in any later segment, tiered or local.
async fn aborted_among(
    parts: &Parts,
    partition: &Arc<Partition>,
    mut from: Offset,
    before: Offset,
) -> Result<Vec<AbortedTransaction>, Halt> {
    let mut found = Vec::new();
    loop {
        let Some(stretch) = stretch_at(parts, partition, from).await? else {
            let Some(local) = partition.aborted_between(from, before).await.or(Err(Halt::Quietly))? else { continue };
            found.extend(local);
            return Ok(found);
        };
        from = stretch.offsets.end;
        if stretch.segment.aborts_nothing {
            continue;
        }
        let owned = stretch.clone();
        let aborted = parts.remote.store.read(|reader| async move { reader.aborted(&owned).await }).await;
        for aborted in unless_expired(parts, &stretch, aborted).await? {
            found.extend((aborted.first_offset < before).then_some(aborted));
            if aborted.last_stable_offset >= before {
                return Ok(found);
            }
        }
    }
}
