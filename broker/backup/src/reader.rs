//! Reads a restore point's batches, each partition's in order, and proves that none is missing.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use bytes::Bytes;
use futures::stream::{self, StreamExt};
use kraftd_wire::Offset;
use kraftd_wire::batch::{self, Batch};

use crate::format::pack::Chunk;
use crate::format::{PartitionId, State};
use crate::{Archive, Error};

pub(crate) const PACKS_AT_ONCE: usize = 4;

/// How far a pass over the packs has come.
#[derive(Debug, Clone, Copy)]
pub struct Progress {
    pub done_bytes: u64,
    pub total_bytes: u64,
}

/// Gives `take` the batches of `wanted`, many at a time. They are whole, and their checksums are right.
pub(crate) async fn read<E: From<Error>>(
    archive: &Archive,
    point: &State,
    wanted: &BTreeSet<PartitionId>,
    progress: &dyn Fn(Progress),
    mut take: impl AsyncFnMut(PartitionId, Bytes) -> Result<(), E>,
) -> Result<(), E> {
    let bounds = point.partitions.iter().filter(|(id, _)| wanted.contains(id));
    let bounds = bounds.map(|(id, saved)| (*id, saved.copy.start..saved.cut().end));
    let mut unread = BTreeMap::from_iter(bounds.filter(|(_, offsets)| !offsets.is_empty()));
    if unread.is_empty() {
        return Ok(());
    }
    let mut packs = archive.packs().await?;
    packs.retain(|pack| point.history.counts(pack.id));
    let mut far = Progress { done_bytes: 0, total_bytes: packs.iter().map(|pack| pack.size).sum() };
    let share_of = |chunk: &Chunk| wanted.contains(&chunk.partition).then(|| share(point, chunk)).flatten();
    let read_pack = async |pack| (pack, archive.chunks(pack, |entry| share_of(&entry.chunk).is_some()).await);
    let mut reads = stream::iter(packs).map(read_pack).buffered(PACKS_AT_ONCE);
    // Whether a lost pack mattered shows only in what the others lack.
    let mut last_loss = None;
    while let Some((pack, outcome)) = reads.next().await {
        let chunks = match outcome {
            Ok(chunks) => chunks,
            Err(error) if error.is_loss() => {
                tracing::warn!("{error}");
                last_loss = Some(error);
                Vec::new()
            }
            Err(error) => return Err(error.into()),
        };
        for (entry, batches) in chunks {
            let id = entry.chunk.partition;
            let Some((offsets, unread)) = share_of(&entry.chunk).zip(unread.get_mut(&id)) else { continue };
            if offsets.start != unread.start {
                return Err(incomplete(point, id, unread.start..offsets.start, last_loss).into());
            }
            unread.start = offsets.end;
            take(id, within(&batches, &offsets).map_err(|error| Error::damaged(&pack.id.key(), error))?).await?;
        }
        far.done_bytes += pack.size;
        progress(far);
    }
    match unread.into_iter().find(|(_, offsets)| !offsets.is_empty()) {
        Some((id, offsets)) => Err(incomplete(point, id, offsets, last_loss).into()),
        None => Ok(()),
    }
}

/// The batches that [`read`] has given.
pub(crate) fn each_batch(batches: &[u8]) -> impl Iterator<Item = Batch<'_>> {
    batch::batches(batches).map_while(Result::ok)
}

/// The offsets for which a point takes its batches from `chunk`.
fn share(point: &State, chunk: &Chunk) -> Option<Range<Offset>> {
    let saved = point.partitions.get(&chunk.partition)?;
    let stretch = saved.copy.stretch(chunk.tag)?;
    let end = saved.cut.as_ref().map_or(stretch.end, |cut| cut.end.min(stretch.end));
    Some(stretch.start.max(chunk.offsets.start)..end.min(chunk.offsets.end)).filter(|offsets| !offsets.is_empty())
}

/// A log may start inside a batch, which is then kept whole.
fn within(batches: &Bytes, offsets: &Range<Offset>) -> Result<Bytes, batch::BatchError> {
    let mut kept = 0..0;
    for batch in batch::batches(batches) {
        let batch = batch?;
        if batch.base_offset() >= offsets.end {
            break;
        }
        kept.end += batch.size();
        if batch.next_offset() <= offsets.start {
            kept.start = kept.end;
        }
    }
    Ok(batches.slice(kept))
}

fn incomplete(point: &State, id: PartitionId, offsets: Range<Offset>, loss: Option<Error>) -> Error {
    let cause = loss.map_or("an object is missing".to_owned(), |error| error.to_string());
    Error::Incomplete(format!(
        "The backup lacks offsets {} to {} of {}, since {cause}. `kraftd backup verify` tells which restore points are whole.",
        offsets.start,
        offsets.end - 1,
        point.catalog.name_of(id)
    ))
}
