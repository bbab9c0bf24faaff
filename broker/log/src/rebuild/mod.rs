//! Building sound segments beside those that are damaged or stale, away from the log's lock.
//!
//! Where compaction has never been, a log has every record, so only what cannot be read is taken from another replica.
//! Elsewhere no two replicas hold the same records, and a mixture could have a value without the tombstone or the marker
//! that ends it. Then all that compaction has reached is taken from one of them.

mod proof;
mod replay;
mod salvage;
mod survey;
mod writer;

use std::collections::VecDeque;
use std::ops::Range;

use kraftd_wire::batch::{self, Batch, Scratch};
use kraftd_wire::{LeaderEpoch, Offset};
pub(crate) use replay::Replay;
use survey::Piece;
use writer::Writer;

use crate::cleaner::Output;
use crate::cursor::{Cursor, SCAN_BYTES};
use crate::epochs::Epochs;
use crate::error::{LogError, Result};
use crate::folder::Rewriting;
use crate::segment::Segment;
use crate::settings::LogSettings;
use crate::snapshots::Snapshots;
use crate::walk::is_thinned;

/// What a rebuild needs of another replica.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lack {
    /// The records are sound, and only what follows from them is wrong.
    Nothing,
    /// Some batches, exactly as they were written.
    Batches,
    /// Its copy of all that compaction has reached.
    CompactedPart,
}

/// How far a rebuild goes with no other replica.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Salvage {
    /// It mends what the checksums and the history of epochs prove.
    Certain,
    /// Where a batch and the history disagree, it also chooses the likelier epoch.
    Likely,
    /// It also leaves out whatever is lost.
    GivingUp,
}

/// Why another replica's batches were not taken.
#[derive(Debug, thiserror::Error)]
pub enum Unfit {
    #[error("its log has other records at offset {0}")]
    Diverges(Offset),
    #[error("it has compacted offset {0}")]
    Compacted(Offset),
    #[error("its copy is not whole: {0}")]
    Broken(String),
    /// The fault is this replica's.
    #[error(transparent)]
    Local(#[from] LogError),
}

/// The log as it was when a rebuild began.
pub(crate) struct Original {
    pub settings: LogSettings,
    /// All of the log's. The last is the active one, which is never replaced.
    pub segments: Vec<Segment>,
    pub snapshots: Snapshots,
    pub epochs: Epochs,
    pub start: Offset,
    pub high_watermark: Offset,
    pub sparse_to: Offset,
    /// Where the transactions begin that are open at the log's end.
    pub open_transactions: Vec<Offset>,
    /// The place of the first damaged segment, or `None` for a log that is stale.
    pub damaged: Option<usize>,
    pub memory_bytes: usize,
    pub now_ms: i64,
}

/// What takes the place of some of a log's segments.
pub(crate) struct Built {
    pub outputs: Vec<Output>,
    pub offsets: Range<Offset>,
    pub sparse_to: Offset,
    pub epoch_runs: Vec<(LeaderEpoch, Range<Offset>)>,
    pub replay: Replay,
    /// Whether the old files may hold records that the new ones lack.
    pub keeps_old: bool,
}

/// The rebuild of a log's first damaged segment, or of its compacted part. Every call blocks.
pub struct Rebuild {
    // Dropped before the right to have such files.
    writer: Option<Writer>,
    pub(crate) built: Option<Built>,
    pub(crate) rewriting: Rewriting,
    original: Original,
    lack: Lack,
    /// The places of the segments that are replaced.
    replaced: Range<usize>,
    plan: Vec<Piece>,
    /// What remains of the plan in the pass that is under way.
    remaining: VecDeque<Piece>,
    /// The tombstones and markers that this pass has been given.
    passing: u64,
    scratch: Scratch,
}

impl Rebuild {
    pub(crate) fn new(rewriting: Rewriting, original: Original) -> Self {
        Self {
            writer: None,
            built: None,
            rewriting,
            original,
            lack: Lack::Nothing,
            replaced: 0..0,
            plan: Vec::new(),
            remaining: VecDeque::new(),
            passing: 0,
            scratch: Scratch::default(),
        }
    }

    /// Finds out what is lacking. This comes first.
    pub fn survey(&mut self) -> Result<Lack> {
        let original = &self.original;
        let Some(at) = original.damaged else { return Ok(self.want_compacted_part()) };
        self.replaced = at..at + 1;
        self.plan = survey::pieces(original, at)?;
        self.lack = match self.plan.iter().any(Piece::is_lost) {
            false => Lack::Nothing,
            true if original.segments[at].base < original.sparse_to => self.want_compacted_part(),
            true => Lack::Batches,
        };
        Ok(self.lack)
    }

    /// Goes over to taking all that compaction has reached, here or in the damaged segment of another replica.
    pub fn want_compacted_part(&mut self) -> Lack {
        let Original { segments, sparse_to, damaged, .. } = &self.original;
        let compacted = segments.partition_point(|segment| segment.base < *sparse_to);
        self.replaced = 0..compacted.max(damaged.map_or(0, |at| at + 1)).min(segments.len() - 1);
        self.plan = vec![Piece::Lost { offsets: self.offsets(), at: 0, bytes: 0..0 }];
        self.lack = Lack::CompactedPart;
        self.lack
    }

    /// The offsets of the segments that are replaced.
    pub fn offsets(&self) -> Range<Offset> {
        self.original.segments[self.replaced.start].base..self.original.segments[self.replaced.end].base
    }

    /// Starts over, for another replica or another look at the same. A pass that does not write only counts.
    pub fn begin_pass(&mut self, writes: bool) -> Result<()> {
        self.writer = None;
        self.built = None;
        self.passing = 0;
        self.remaining = self.plan.iter().cloned().collect();
        if writes {
            let _running = self.rewriting.step()?;
            let replay = Replay::up_to(&self.rewriting, &self.original, self.replaced.start)?;
            self.writer = Some(Writer::new(&self.rewriting.folder, &self.original, self.replaced.clone(), replay));
        }
        Ok(())
    }

    /// The offset to ask the other replica for, or `None` once this pass has all that it needs.
    pub fn wanted(&self) -> Option<Offset> {
        self.remaining.iter().find_map(|piece| piece.wanted(self.original.start))
    }

    /// How many tombstones and markers the other replica has given in this pass.
    pub fn passing_records(&self) -> u64 {
        self.passing
    }

    /// Takes the other replica's answer for [`Rebuild::wanted`]. One that `is_in_sync` has every committed record.
    pub fn take(&mut self, records: &[u8], is_in_sync: bool) -> Result<(), Unfit> {
        let folder = self.rewriting.folder.clone();
        let _running = folder.cleaning.lock();
        self.copy_sound_pieces()?;
        let (Some(asked), Some(Piece::Lost { offsets, .. })) = (self.wanted(), self.remaining.front()) else {
            return Ok(());
        };
        let end = offsets.end;
        for batch in batch::batches(records) {
            let batch = batch.and_then(|batch| batch.verify().map(|()| batch));
            let reached = self.take_batch(batch.map_err(|error| Unfit::Broken(error.to_string()))?, is_in_sync)?;
            if let Some(Piece::Lost { offsets, .. }) = self.remaining.front_mut() {
                offsets.start = reached;
            }
            if reached == end {
                return Ok(());
            }
        }
        if self.wanted() == Some(asked) {
            return Err(Unfit::Broken(format!("it sends no whole batch for offset {asked}")));
        }
        Ok(())
    }

    /// Gives the offset up to which the stretch that is being filled is then whole.
    fn take_batch(&mut self, batch: Batch<'_>, is_in_sync: bool) -> Result<Offset, Unfit> {
        let (Some(wanted), Some(Piece::Lost { offsets, .. })) = (self.wanted(), self.remaining.front()) else {
            return Err(LogError::overtaken().into());
        };
        let base = batch.base_offset();
        if self.lack == Lack::Batches && (base > wanted || is_thinned(*batch)) {
            return Err(Unfit::Compacted(wanted));
        }
        if base >= offsets.end {
            return Ok(offsets.end);
        }
        self.check_lineage(batch, is_in_sync)?;
        // This log has a batch or its end there, so the two have parted, even if the damage has taken the epochs that say so.
        if batch.last_offset() >= offsets.end {
            return Err(Unfit::Diverges(base));
        }
        if base < offsets.start || batch.last_offset() < wanted {
            return Err(Unfit::Broken(format!("its batch at offset {base} does not fit")));
        }
        self.accept(batch).map(|()| batch.next_offset())
    }

    /// An offset and a leader epoch name one record, and so does an offset that is committed.
    fn check_lineage(&self, batch: Batch<'_>, is_in_sync: bool) -> Result<(), Unfit> {
        let Original { epochs, high_watermark, .. } = &self.original;
        let is_committed = is_in_sync && batch.next_offset() <= *high_watermark;
        let is_same = is_committed || epochs.at(batch.base_offset()).is_none_or(|it| it == batch.leader_epoch());
        if is_same { Ok(()) } else { Err(Unfit::Diverges(batch.base_offset())) }
    }

    fn accept(&mut self, batch: Batch<'_>) -> Result<(), Unfit> {
        if self.lack == Lack::CompactedPart {
            let broken = |error: batch::BatchError| Unfit::Broken(error.to_string());
            for record in batch.records(&mut self.scratch).map_err(broken)? {
                self.passing += u64::from(batch.is_control() || record.map_err(broken)?.value.is_none());
            }
        }
        self.writer.as_mut().map_or(Ok(()), |writer| Ok(writer.push(batch)?))
    }

    /// Writes the replica's own batches, up to the next ones that are wanted from elsewhere.
    fn copy_sound_pieces(&mut self) -> Result<()> {
        self.rewriting.check()?;
        while let Some(piece) = self.remaining.pop_front_if(|piece| piece.wanted(self.original.start).is_none()) {
            let (Piece::Sound { at, bytes }, Some(writer)) = (piece, &mut self.writer) else { continue };
            let mut cursor = Cursor::new(&self.original.segments[at].data, bytes.start, bytes.end, SCAN_BYTES);
            while let Some(batch) = cursor.batch()? {
                self.rewriting.check()?;
                writer.push(batch)?;
                cursor.advance()?;
            }
        }
        Ok(())
    }

    /// Makes a pass with no other replica, and returns whether it got through.
    pub fn salvage(&mut self, salvage: Salvage) -> Result<bool> {
        let gives_up = salvage == Salvage::GivingUp;
        let Some(at) = self.original.damaged else { return Ok(false) };
        let pieces = survey::pieces(&self.original, at)?;
        let mend = |piece: &Piece| salvage::mend(&self.original, piece, salvage);
        let mended = pieces.iter().map(mend).collect::<Result<Vec<_>>>()?;
        let is_whole =
            |(piece, mended): (&Piece, &Option<_>)| piece.wanted(self.original.start).is_none() || mended.is_some();
        if !gives_up && !pieces.iter().zip(&mended).all(is_whole) {
            return Ok(false);
        }
        self.replaced = at..at + 1;
        self.lack = Lack::Batches;
        self.plan = pieces;
        self.begin_pass(true)?;
        let folder = self.rewriting.folder.clone();
        let _running = folder.cleaning.lock();
        for (piece, mended) in std::mem::take(&mut self.remaining).into_iter().zip(mended) {
            let Some(writer) = self.writer.as_mut().filter(|_| piece.is_lost()) else {
                self.remaining.push_back(piece);
                self.copy_sound_pieces()?;
                continue;
            };
            let filling = match mended {
                Some(bytes) => bytes,
                None => salvage::stand_ins(&self.original, &piece, writer.producers())?,
            };
            batch::batches(&filling).try_for_each(|batch| writer.push(batch?))?;
        }
        if let Some(writer) = &mut self.writer {
            writer.keeps_old = gives_up;
        }
        Ok(true)
    }

    /// Wants nothing more, and keeps nothing from the wanted offset on. The log must be cut there right after the swap.
    pub fn end_early(&mut self) -> Result<()> {
        let folder = self.rewriting.folder.clone();
        let _running = folder.cleaning.lock();
        self.copy_sound_pieces()?;
        self.remaining.clear();
        self.lack = Lack::Batches;
        Ok(())
    }

    /// Syncs the swap.
    pub fn make_durable(&self) -> Result<()> {
        // A log that was cut has a flush due, and one that was closed has had it.
        self.rewriting.step().map_or(Ok(()), |_running| self.rewriting.folder.sync_dir(&self.rewriting.folder.dir))
    }

    /// Ends a pass that wants nothing more. Then the job is ready for [`crate::Log::swap_in_rebuilt`].
    pub fn finish(&mut self) -> Result<(), Unfit> {
        let folder = self.rewriting.folder.clone();
        let _running = folder.cleaning.lock();
        self.copy_sound_pieces()?;
        let writer = self.writer.take().filter(|_| self.remaining.is_empty());
        let mut built = writer.ok_or_else(|| Unfit::Broken("the copy is unfinished".to_owned()))?.finish()?;
        // A stale replica cannot be elected, and its purpose is to drop what the leader has dropped.
        if self.lack == Lack::CompactedPart && self.original.damaged.is_some() {
            built.keeps_old =
                !proof::has_every_key(&self.rewriting, &self.original, self.replaced.clone(), &built.outputs)?;
        }
        built.replay.catch_up(&self.rewriting, &self.original, self.replaced.end)?;
        self.built = Some(built);
        Ok(())
    }
}
