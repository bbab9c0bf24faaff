//! Removes what only expired restore points needed.
//!
//! Every later state goes on from the earliest point, and adds only later packs. So that point alone says which chunks of
//! the packs up to its own are still needed.

use futures::stream::{self, StreamExt, TryStreamExt};

use crate::archive::Listed;
use crate::format::pack::{self, Entry};
use crate::format::{History, State, state_key};
use crate::reader::PACKS_AT_ONCE;
use crate::{Archive, Error};

const DELETIONS_AT_ONCE: usize = 16;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Swept {
    pub states: usize,
    pub pack_bytes: u64,
}

/// `history` must be that of a stored state. It is safe beside a run that goes on, and at any point of a kill.
pub async fn sweep(archive: &Archive, history: &History) -> Result<Swept, Error> {
    let Some(earliest) = history.earliest else { return Ok(Swept::default()) };
    let base = archive.stored(earliest.number).await?.base;
    let point = archive.state(earliest.number).await?;

    let mut expired = archive.state_numbers().await?;
    expired.retain(|number| *number < earliest.number && Some(*number) != base);
    let delete = async |number: &u64| archive.store.delete(&state_key(*number)).await;
    stream::iter(&expired).map(delete).buffer_unordered(DELETIONS_AT_ONCE).try_collect::<()>().await?;

    let current_run = history.packs.keys().next_back().copied().unwrap_or_default();
    let sweep_pack = async |pack: Listed| match pack.id {
        id if point.history.counts(id) => thin(archive, &point, pack).await,
        // Written after the last state of a run that has ended.
        id if id.run < current_run && !history.counts(id) => remove(archive, pack).await,
        _ => Ok(0),
    };
    let freed = stream::iter(archive.packs().await?).map(sweep_pack).buffer_unordered(PACKS_AT_ONCE);
    let pack_bytes = freed.try_fold(0, async |sum, bytes| Ok(sum + bytes)).await?;
    Ok(Swept { states: expired.len(), pack_bytes })
}

async fn remove(archive: &Archive, pack: Listed) -> Result<u64, Error> {
    archive.store.delete(&pack.id.key()).await?;
    Ok(pack.size)
}

/// Gives the bytes that it has freed. A pack that is half dead is written anew, or one long-lived topic would keep all.
async fn thin(archive: &Archive, point: &State, pack: Listed) -> Result<u64, Error> {
    let is_needed = |Entry { chunk, .. }: &Entry| {
        point.partitions.get(&chunk.partition).is_some_and(|saved| saved.needs(chunk.tag, &chunk.offsets))
    };
    let thinning = async {
        let index = archive.index(pack).await?;
        let needed_bytes: u64 = index.iter().filter(|entry| is_needed(entry)).map(Entry::size).sum();
        if needed_bytes == 0 {
            return remove(archive, pack).await;
        }
        if needed_bytes * 2 > index.iter().map(Entry::size).sum() {
            return Ok(0);
        }
        let kept = archive.chunks(pack, is_needed).await?;
        let object = pack::encode(pack.id, kept.into_iter().map(|(entry, batches)| (entry.chunk, batches)).collect());
        let freed = pack.size.saturating_sub(object.len() as u64);
        archive.store.put(&pack.id.key(), object).await?;
        Ok(freed)
    };
    match thinning.await {
        Err(error) if error.is_loss() => {
            tracing::warn!("A pack was left as it is, since {error}");
            Ok(0)
        }
        outcome => outcome,
    }
}
