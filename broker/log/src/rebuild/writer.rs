//! Writing a rebuild's batches into new segments.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use kraftd_wire::batch::Batch;
use kraftd_wire::{LeaderEpoch, Offset};

use super::{Built, Original, Replay};
use crate::cleaner::Output;
use crate::error::Result;
use crate::folder::Folder;
use crate::producers::Producers;
use crate::settings::LogSettings;
use crate::walk::is_thinned;

/// Every old segment gets a new one of the same name, so that finishing a swap after a crash leaves none of the old.
pub(super) struct Writer {
    folder: Arc<Folder>,
    settings: LogSettings,
    /// The old segments that have no successor yet, with their times.
    bases: VecDeque<(Offset, i64)>,
    next: Offset,
    built: Built,
    pub keeps_old: bool,
}

impl Writer {
    pub fn new(folder: &Arc<Folder>, original: &Original, replaced: Range<usize>, replay: Replay) -> Self {
        let offsets = original.segments[replaced.start].base..original.segments[replaced.end].base;
        Self {
            folder: folder.clone(),
            settings: original.settings,
            bases: original.segments[replaced].iter().map(|segment| (segment.base, segment.modified_ms)).collect(),
            next: offsets.start,
            built: Built {
                outputs: Vec::new(),
                offsets,
                sparse_to: Offset(0),
                epoch_runs: Vec::new(),
                replay,
                keeps_old: false,
            },
            keeps_old: false,
        }
    }

    pub fn push(&mut self, batch: Batch<'_>) -> Result<()> {
        self.reach(batch.base_offset())?;
        // A replica that has compacted less can have more than a segment holds.
        let roomy = LogSettings { segment_bytes: u32::MAX, segment_index_bytes: u32::MAX, ..self.settings };
        if let Some(full) = self.built.outputs.last().filter(|it| !it.segment.has_room(0, *batch, &roomy)) {
            self.begin(self.next, full.segment.modified_ms)?;
        }
        if batch.base_offset() > self.next || is_thinned(*batch) {
            self.built.sparse_to = batch.next_offset();
        }
        self.next = batch.next_offset();
        self.note_epoch(batch.leader_epoch(), batch.base_offset()..batch.next_offset());
        let aborted = self.built.replay.apply(*batch, batch.marker()?);
        let output = self.built.outputs.last_mut().expect("no batch lies before the first segment");
        aborted.into_iter().for_each(|aborted| output.segment.aborted.push(aborted));
        output.push(batch.bytes(), &self.settings)
    }

    /// The producers' state after the batches so far.
    pub fn producers(&self) -> &Producers {
        &self.built.replay.producers
    }

    fn note_epoch(&mut self, epoch: LeaderEpoch, offsets: Range<Offset>) {
        match self.built.epoch_runs.last_mut() {
            Some((latest, run)) if *latest == epoch => run.end = offsets.end,
            _ => self.built.epoch_runs.push((epoch, offsets)),
        }
    }

    /// Begins the successor of each old segment that starts at `offset` or before.
    fn reach(&mut self, offset: Offset) -> Result<()> {
        while let Some((base, modified_ms)) = self.bases.pop_front_if(|(base, _)| *base <= offset) {
            self.begin(base, modified_ms)?;
        }
        Ok(())
    }

    fn begin(&mut self, base: Offset, modified_ms: i64) -> Result<()> {
        self.built.outputs.last_mut().map_or(Ok(()), Output::seal)?;
        self.built.outputs.push(Output::create(&self.folder, base, modified_ms)?);
        Ok(())
    }

    pub fn finish(mut self) -> Result<Built> {
        let end = self.built.offsets.end;
        self.reach(end)?;
        self.built.outputs.last_mut().map_or(Ok(()), Output::seal)?;
        if self.next < end {
            self.built.sparse_to = end;
        }
        self.built.keeps_old = self.keeps_old;
        Ok(self.built)
    }
}
