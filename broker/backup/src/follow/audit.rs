//! Finds where the copies part from logs that have gone back in time, as when volumes are restored from snapshots.
//!
//! Such a cluster counts the same leader epochs a second time, so a leader's word on where an epoch ends no longer says
//! that the records before are the same. But two leaders with one epoch do not write the same first batch.

use kraftd_wire::LeaderEpoch;
use kraftd_wire::batch::{self, Batch};

use super::copier::{Part, Side};
use super::scan::{about, answer_for, leader_of};
use crate::format::{EpochStart, State};
use crate::source::{Fetched, Layout, Partition, Source, SourceError, Wanted};

/// The newest epoch may have been copied after the cluster went back, so one that agrees says too little.
const AGREEING_EPOCHS: usize = 2;

/// Whether any copy was cut back. One log that has lost its end is reason to look at all.
pub async fn audit(source: &impl Source, layout: &Layout, state: &mut State) -> Result<bool, SourceError> {
    let mut has_cut = false;
    for id in Vec::from_iter(state.partitions.keys().copied()) {
        let partition = &layout.partitions[&id];
        let copy = &state.partitions[&id].copy;
        let mut parted_at = None;
        let mut agreeing = 0;
        for start in copy.epochs.iter().rev().take_while(|start| start.from >= copy.start) {
            if differs(source, partition, start).await? {
                parted_at = Some(start.from);
                agreeing = 0;
            } else {
                agreeing += 1;
            }
            if agreeing == AGREEING_EPOCHS {
                break;
            }
        }
        if let Some(end) = parted_at {
            state.partitions.entry(id).and_modify(|saved| saved.renewal = None);
            Part::of(state, partition, Side::Copy).cut_back(end, source.now_ms());
            has_cut = true;
        }
    }
    Ok(has_cut)
}

async fn differs(source: &impl Source, partition: &Partition, start: &EpochStart) -> Result<bool, SourceError> {
    let Partition { id, leader_epoch, .. } = *partition;
    let wanted = Wanted { id, leader_epoch, offset: start.from, last_epoch: LeaderEpoch::NONE };
    let mut answers = source.fetch(leader_of(partition)?, &[wanted], 1).await;
    // The copying follows a log that no longer has that offset.
    let Fetched::Batches { bytes, high_watermark } = answer_for(partition, &mut answers)? else { return Ok(false) };
    match batch::batches(&bytes).next().transpose().map_err(|error| about(partition, error))? {
        Some(batch) => Ok(is_another(&batch, start)),
        None if high_watermark <= start.from => Ok(true),
        None => Err(about(partition, "its leader gives no records now")),
    }
}

/// Compaction may have removed the batch or written it anew, and then little can be told.
fn is_another(batch: &Batch, start: &EpochStart) -> bool {
    let is_rewritten = batch.record_count() <= batch.last_offset_delta() || batch.delete_horizon().is_some();
    match batch.base_offset().cmp(&start.from) {
        std::cmp::Ordering::Less => true,
        std::cmp::Ordering::Equal => {
            batch.leader_epoch() != start.epoch || (!is_rewritten && batch.crc() != start.checksum)
        }
        std::cmp::Ordering::Greater => batch.leader_epoch() < start.epoch,
    }
}
