//! Telling a replica's log which of its segments retention may remove. Each replica asks the store itself, since the
//! metadata can list copies that are not there, as after a change of the bucket.

use std::sync::Arc;

use kraftd_log::Log;
use kraftd_remote::archive::{ArchiveError, IndexKind};
use kraftd_remote::metadata::{Copies, Stretch};

use super::parts::Parts;
use super::read::note;
use crate::remote::{TieringReason, lineage};
use crate::replicas::Partition;

/// Whether the metadata lists copies of local segments that have yet to be confirmed. It does no I/O.
pub(super) fn review_copies(parts: &Parts, partition: &Arc<Partition>) -> bool {
    let review = |log: &mut Log, copies: &Copies| {
        let earlier = copies.earlier_epochs(log.start_offset(), lineage(log));
        if !earlier.is_empty() {
            log.learn_earlier_epochs(&earlier);
        }
        log.set_copied_to(log.copied_to().min(copies.copied_to(log.local_start_offset(), lineage(log))));
        log.settings().tiering.is_some() && !unconfirmed(log, copies).is_empty()
    };
    let journal = &parts.remote.journal;
    partition.with_log(|log| journal.look(partition.key(), |copies| review(log, copies))).flatten() == Some(true)
}

/// One that is missing is doubted, and so the leader makes it again.
pub(super) async fn confirm_copies(parts: &Parts, partition: &Arc<Partition>) {
    // Another cluster may delete its copies at any time.
    while parts.remote.ownership.confirm().await.is_ok() {
        let next = parts.view(partition, unconfirmed).unwrap_or_default();
        let Some(end) = next.last().map(|stretch| stretch.offsets.end) else { return };
        if !has_earlier_copy(parts, partition).await {
            return;
        }
        for stretch in &next {
            let found = look_for(parts, stretch).await;
            parts.remote.journal.judge(&stretch.segment.id, &found);
            if found.is_err() {
                return;
            }
        }
        let confirm = |log: &mut Log| {
            let is_unchanged = parts.remote.journal.look(partition.key(), |copies| unconfirmed(log, copies) == next);
            log.set_copied_to(if is_unchanged == Some(true) { end } else { log.copied_to() });
            log.copied_to() == end
        };
        if partition.with_log(confirm) != Some(true) {
            return;
        }
    }
}

/// A store that lacks the last copy before the new ones may be an empty stand-in, like the mount point of a volume.
async fn has_earlier_copy(parts: &Parts, partition: &Arc<Partition>) -> bool {
    let earlier = |log: &Log, copies: &Copies| {
        let offset = Some(log.copied_to() - 1).filter(|offset| *offset >= log.start_offset())?;
        Some((offset, copies.stretch_at(offset, lineage(log))?))
    };
    let Ok(earlier) = parts.view(partition, earlier) else { return false };
    let Some((offset, stretch)) = earlier else { return true };
    let found = look_for(parts, &stretch).await;
    parts.remote.journal.judge(&stretch.segment.id, &found);
    match found {
        Ok(()) | Err(ArchiveError::Damaged(_)) => true,
        Err(ArchiveError::Store(_)) => false,
        Err(error @ ArchiveError::Missing(_)) => {
            let text = format!("{error}. No later segment leaves the disk meanwhile");
            note::<()>(parts, partition, offset, &Err(TieringReason::SegmentUnreadable.with(text).into()));
            false
        }
    }
}

/// The next copies, up to the first that a new replica can go on from. None if there is no such one.
fn unconfirmed(log: &Log, copies: &Copies) -> Vec<Stretch> {
    let run = || copies.run_from(log.copied_to(), lineage(log));
    run().position(|stretch| stretch.is_whole()).map_or_else(Vec::new, |whole| run().take(whole + 1).collect())
}

/// Reads a little of each of the copy's objects.
async fn look_for(parts: &Parts, stretch: &Stretch) -> Result<(), ArchiveError> {
    let _turn = parts.expiring.enter().await;
    let segment = stretch.segment.clone();
    let look = parts.remote.store.write(|archive| async move {
        archive.index(&segment, IndexKind::Epochs).await?;
        if segment.size > 0 {
            archive.read(&segment, segment.size - 1..segment.size).await?;
        }
        // Nobody is about to read it.
        archive.forget(&segment);
        Ok(())
    });
    look.await
}
