//! The batches that a log has committed, on whichever replica they were seen.

use std::collections::BTreeMap;

use kraftd_log::Log;
use kraftd_wire::batch::{Batch, crc32c};
use kraftd_wire::{LeaderEpoch, Offset};

use super::{Checked, Invariant};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Fingerprint {
    base_offset: Offset,
    epoch: LeaderEpoch,
    /// `None` where compaction may rewrite the batch.
    digest: Option<u32>,
}

/// Every batch that some replica has held below its high watermark, by its last offset.
#[derive(Default)]
pub struct Committed {
    batches: BTreeMap<Offset, Fingerprint>,
    epoch_starts: BTreeMap<LeaderEpoch, Offset>,
    pub is_compacted: bool,
}

impl Committed {
    /// The offset after the last of them.
    pub fn end(&self) -> Offset {
        self.batches.keys().next_back().map_or(Offset(0), |last| *last + 1)
    }

    pub fn contradicts(&self, batch: Batch<'_>) -> bool {
        self.overlapping(batch).is_some_and(|known| known != self.fingerprint(batch))
    }

    fn fingerprint(&self, batch: Batch<'_>) -> Fingerprint {
        let digest = (!self.is_compacted).then(|| crc32c(batch.bytes()));
        Fingerprint { base_offset: batch.base_offset(), epoch: batch.leader_epoch(), digest }
    }

    fn overlapping(&self, batch: Batch<'_>) -> Option<Fingerprint> {
        let next = self.batches.range(batch.base_offset()..).next().map(|(_, known)| *known);
        next.filter(|known| known.base_offset <= batch.last_offset())
    }

    pub fn admit(&mut self, batch: Batch<'_>, owner: impl Fn() -> String) -> Checked {
        let found = self.fingerprint(batch);
        match self.overlapping(batch) {
            Some(known) if known != found => {
                Err((Invariant::LogsMatch, format!("{} has committed {found:?} in place of {known:?}", owner())))
            }
            Some(_) => Ok(()),
            None => {
                self.batches.insert(batch.last_offset(), found);
                let first = self.epoch_starts.entry(found.epoch).or_insert(found.base_offset);
                *first = found.base_offset.min(*first);
                Ok(())
            }
        }
    }

    /// Whether the history that followers truncate by has each epoch's first batch, below `end`, in that epoch.
    pub fn check_epochs(&self, log: &Log, end: Offset) -> Result<(), String> {
        // A crash can take a tiered log's start back to records that retention had removed, with their epochs.
        let known_from = log.epoch_starts().first().map_or(end, |(_, start)| *start).min(log.local_start_offset());
        let held = |start: &Offset| !self.is_compacted && (log.start_offset().max(known_from)..end).contains(start);
        let wrong =
            self.epoch_starts.iter().find(|(epoch, start)| held(start) && log.epoch_at(**start) != Some(**epoch));
        wrong.map_or(Ok(()), |(epoch, start)| {
            let known = log.epoch_starts();
            let first = log.start_offset();
            let local = log.local_start_offset();
            Err(format!(
                " does not know that epoch {epoch} starts at {start}: {known:?} from {first}, local from {local}"
            ))
        })
    }
}
