//! Opening a log: at once after a clean stop, and otherwise by reading what may not have been durable.

use std::path::Path;
use std::sync::atomic::Ordering::SeqCst;

use kraftd_wire::batch::Header;
use kraftd_wire::{LeaderEpoch, Offset};

use super::{Log, Snapshots, Tail, Unflushed};
use crate::checkpoint::read_topic_id;
use crate::cursor::Cursor;
use crate::epochs::Epochs;
use crate::error::{LogError, Result};
use crate::folder::{Folder, LEADER_EPOCHS, LOG, Name, SNAPSHOT, SYNCED, TRUNCATED};
use crate::listing::Listing;
use crate::producers::Producers;
use crate::seals::SealsFile;
use crate::segment::{Damage, MAX_SPAN, Segment};
use crate::settings::LogSettings;
use crate::storage::Storage;
use crate::walk::is_thinned;

/// What the log directory's own files say about a log. The default trusts nothing, and has every record read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Checkpointed {
    /// Whether [`Log::close`] succeeded, and nothing was written since.
    pub clean_shutdown: bool,
    pub recovery_point: Offset,
    pub log_start: Offset,
    pub high_watermark: Offset,
    pub cleaned_to: Offset,
    /// For a log that is read whole because it has no recovery point: an offset up to which it was synced. If this is
    /// set, every producer snapshot proves as much of its own offset.
    pub synced_to: Option<Offset>,
}

/// What a recovery can rely on.
#[derive(Clone, Copy)]
struct Proven<'a> {
    /// The indexes and snapshots below this need not be rebuilt.
    trusted_to: Offset,
    durable_to: Offset,
    /// Below this no write can have been torn, so damage there is left in place, and costs no record after it.
    synced_to: Offset,
    /// The segments below this were closed, and are held to their seals.
    sealed_to: Offset,
    /// Whether gaps may be rightful that no seal knows of, as in a log that another program has written.
    allows_gaps: bool,
    /// Whether batches may have come from a leader since the last flush.
    has_unsealed_copies: bool,
    /// The history that was stored.
    epochs: &'a Epochs,
    /// The same if it comes from the seals, and otherwise empty.
    sealed_epochs: &'a Epochs,
}

impl Log {
    /// Opens the log in `dir`, creating or recovering it. Files that are not a log's are left alone.
    pub fn open(
        storage: &Storage,
        dir: &Path,
        settings: LogSettings,
        known: Checkpointed,
        now_ms: i64,
    ) -> Result<Self> {
        let disk = storage.disk().as_ref();
        disk.create_dir_all(dir).map_err(LogError::at(dir))?;
        let folder = Folder::new(storage, dir);
        let (mut listing, traces) = Listing::read(&folder)?;
        let (seals_file, seals) = SealsFile::open(&folder, traces.seals)?;
        let epochs_path = dir.join(LEADER_EPOCHS);
        let stored_epochs = disk.read(&epochs_path).map_err(LogError::at(&epochs_path))?;
        let mut sealed_epochs = seals.as_ref().map(|seals| seals.epochs.clone()).unwrap_or_default();
        let truncations = listing.markers(TRUNCATED);
        if let Some(&cut) = truncations.first() {
            sealed_epochs.truncate_end(cut);
        }
        let epochs = match sealed_epochs.latest() {
            Some(_) => Some(sealed_epochs.clone()),
            None => stored_epochs.as_deref().and_then(Epochs::decode),
        };
        // An empty history beside records is the file as it was before them.
        let is_empty = || listing.offsets(LOG).all(|base| listing.size(base, LOG) == Some(0));
        let has_epochs = epochs.as_ref().is_some_and(|epochs| epochs.latest().is_some() || is_empty());
        let mut log = Self {
            settings,
            topic_id: read_topic_id(disk, dir)?,
            segments: listing.offsets(LOG).map(|base| listing.segment(&folder, base, now_ms)).collect(),
            tail: Tail::new(Offset(0), now_ms),
            earliest: Offset(0),
            start: Offset(0),
            copied_to: Offset(0),
            end: Offset(0),
            high_watermark: known.high_watermark,
            recovery_point: Offset(0),
            cleaned_to: known.cleaned_to,
            next_horizon_ms: None,
            sparse_to: Offset(0),
            is_stale: false,
            rebuilds: 0,
            seals_file,
            epochs: epochs.unwrap_or_default(),
            epoch_marks: traces.epoch_marks,
            producers: Producers::default(),
            snapshots: Snapshots { stored: listing.offsets(SNAPSHOT).collect(), ..Snapshots::default() },
            unflushed: Unflushed {
                stored_epochs,
                truncations,
                synced: listing.markers(SYNCED),
                last_flush_ms: now_ms,
                ..Unflushed::default()
            },
            damage: Vec::new(),
            folder,
        };
        let is_sealed = seals.is_some();
        let unindexed = log.segments.iter().map(|segment| segment.base).find(|&base| !listing.has_indexes(base));
        let sealed_to = log.check_seals(&listing, seals, known.clean_shutdown, now_ms)?;
        listing.remove_unused(&log.folder, &log.segments)?;
        if let Some(base) = traces.lost_first.filter(|_| !is_sealed && settings.keeps_seals) {
            log.stand_for_lost_first(base, known.log_start, now_ms)?;
        }
        if log.segments.is_empty() {
            log.segments.push(Segment::create(&log.folder, known.log_start.max(Offset(0)), "", now_ms)?);
        }
        let allows_gaps = !is_sealed && (settings.rules.compacted || !settings.keeps_seals);

        let intact_to = if has_epochs { unindexed } else { Some(Offset::NONE) };
        let resumed = known.clean_shutdown && intact_to.is_none() && log.resume(known.recovery_point, now_ms)?;
        if !resumed {
            // Below the cleaner's checkpoint, records were durable before they were compacted.
            let durable_to =
                if known.clean_shutdown { log.active().base } else { known.recovery_point.max(known.cleaned_to) };
            let uncut = |offset: Offset| log.unflushed.truncations.first().map_or(offset, |&cut| cut.min(offset));
            let sealed_to = uncut(sealed_to);
            let durable_to = uncut(durable_to).max(sealed_to);
            // A recovery point can outlive a truncation, and a snapshot cannot.
            let proofs = log.snapshots.stored.union(&log.unflushed.synced).copied();
            let most = uncut(known.synced_to.map_or(known.recovery_point, |_| Offset(i64::MAX))).max(durable_to);
            let synced_to = proofs.chain(known.synced_to).filter(|&offset| offset <= most).max().unwrap_or_default();
            let trusted_to = intact_to.map_or(durable_to, |offset| offset.min(durable_to));
            let synced_to = synced_to.max(sealed_to);
            let has_unsealed_copies = settings.keeps_seals && !known.clean_shutdown;
            let epochs = &log.epochs.clone();
            let proven = Proven {
                trusted_to,
                durable_to,
                synced_to,
                sealed_to,
                allows_gaps,
                has_unsealed_copies,
                epochs,
                sealed_epochs: &sealed_epochs,
            };
            log.recover(proven, now_ms)?;
        }
        if !is_sealed {
            let committed = if settings.rules.compacted { known.high_watermark } else { Offset(0) };
            log.sparse_to = log.sparse_to.max(committed).max(known.cleaned_to);
            log.unflushed.wanted |= log.seals().is_some();
        }
        log.settle(known, now_ms)?;
        Ok(log)
    }

    /// Picks up after a clean stop. Returns false if the files are not as one leaves them.
    fn resume(&mut self, recovery_point: Offset, now_ms: i64) -> Result<bool> {
        let resumed = self.active_mut().resume().and_then(|end| {
            // A clean stop leaves both at the log's end.
            let is_proven = self.snapshots.stored.last() == Some(&recovery_point);
            if self.active().damage.is_some() || (is_proven && end != recovery_point) {
                let active = self.active();
                return Err(active.data.corrupt(active.size, format!("it should end at offset {recovery_point}")));
            }
            if end > self.active().base && !self.snapshots.stored.contains(&end) {
                let active = self.active();
                return Err(active.data.corrupt(active.size, "no producer snapshot marks its end"));
            }
            self.reload_producers(end)?;
            self.tail = Tail { first_timestamp: self.active().first_timestamp()?, ..Tail::new(end, now_ms) };
            (self.end, self.recovery_point) = (end, end);
            // An empty log is closed without a sync of its name or of `partition.metadata`.
            if self.size() == 0 {
                self.unflushed.is_new = true;
                self.folder.names_dirty.store(true, SeqCst);
            }
            Ok(())
        });
        match resumed {
            Err(error @ LogError::Corrupt { .. }) => {
                tracing::warn!("Recovering a log that was shut down cleanly, because {error}");
                Ok(false)
            }
            other => other.map(|()| true),
        }
    }

    /// Reads every batch from the last snapshot that is at a segment's base and not above `trusted_to`, and rebuilds the
    /// indexes, the epochs and the producers from there. The log ends at the first batch that is torn or missing.
    fn recover(&mut self, proven: Proven<'_>, now_ms: i64) -> Result<()> {
        let Proven { trusted_to, durable_to, synced_to, sealed_to, .. } = proven;
        let is_base = |offset| self.segments[self.segment_at(offset)].base == offset;
        // Nothing is left from which the first segment's snapshot could be made again.
        let trusted_to = trusted_to.max(self.segments[0].base);
        let snapshot = self.snapshots.latest(&self.folder, |offset| offset <= trusted_to && is_base(offset))?;
        // Compaction leaves gaps between segments. Anywhere else, a gap is a tail that was lost.
        let vouched = self.snapshots.stored.range(..=durable_to).rfind(|&&offset| is_base(offset));
        let gaps_below = vouched.map_or(durable_to, |&offset| offset.max(self.cleaned_to.min(durable_to)));
        let gaps_below = gaps_below.max(sealed_to);
        let from = snapshot.as_ref().map_or(self.segments[0].base, |&(offset, _)| offset);
        if from < synced_to {
            self.mark_synced(synced_to)?;
        }
        let has_past = from > self.segments[0].base || self.settings.tiering.is_some();
        self.epochs.truncate_end(if has_past { from } else { Offset(0) });
        self.snapshots.remove(&self.folder, |offset| offset > from || (offset == from && snapshot.is_none()))?;
        self.producers = snapshot.map(|(_, producers)| producers).unwrap_or_default();
        (self.end, self.recovery_point) = (from, from);

        let mut later = self.segments.split_off(self.segment_at(from)).into_iter().peekable();
        let mut is_whole = true;
        while let Some(segment) = later.next_if(|next| is_whole && (next.base == self.end || next.base <= gaps_below)) {
            let (base, next_base) = (segment.base, later.peek().map(|next| next.base));
            let wants_snapshot = base > Offset(0) && (base == from || next_base.is_none() || self.is_snapshot_due());
            if wants_snapshot || !self.unflushed.truncations.is_empty() {
                self.snapshots.take(base, &self.producers);
                self.unflushed.wanted = true;
            }
            self.segments.push(segment);
            (self.end, self.tail) = (base, Tail::new(base, now_ms));
            is_whole = self.replay_active(next_base, proven)?;
        }
        // The batches cannot tell of an epoch that began in a gap, or in damage that was stepped over.
        self.epochs.defer_to(proven.sealed_epochs);
        if self.end < synced_to && self.settings.keeps_seals && later.peek().is_none() {
            self.leave_missing_end(synced_to, now_ms)?;
        }
        let kept = self.segments.len();
        if let Some(next) = later.peek() {
            tracing::warn!("Dropping the segments of {self:?} from offset {}, which follow lost records", next.base);
        }
        self.segments.extend(later);
        if kept < self.segments.len() || proven.sealed_epochs.settled_at(self.end).is_some() {
            self.seals_file.forget_from(&self.folder, self.end)?;
        }
        self.segments[kept..].iter().for_each(|segment| self.keep_aside(segment, 0..segment.size, segment.base));
        self.discard_from(kept)?;
        if !self.damage.is_empty() {
            self.close_segment(self.active().base, now_ms)?;
        }
        self.unflushed.is_new = true;
        self.folder.names_dirty.store(true, SeqCst);
        Ok(())
    }

    /// Goes on at `synced_to`, though the batches before it are gone. Other replicas may hold them as committed, and a
    /// log that simply ended sooner could lead and make them cut theirs.
    fn leave_missing_end(&mut self, synced_to: Offset, now_ms: i64) -> Result<()> {
        self.note_missing_end(synced_to);
        self.roll(synced_to, now_ms)
    }

    fn note_missing_end(&mut self, end: Offset) {
        let cause = format!("offsets {} up to {end} are missing", self.end);
        let active = self.active_mut();
        active.damage = active.damage.max(Some(Damage::End));
        let error = active.data.corrupt(active.size, cause);
        self.damage.push(error);
    }

    /// Keeps the proof for the next recovery, should this one be cut short.
    fn mark_synced(&mut self, offset: Offset) -> Result<()> {
        let path = self.folder.path(Name::new(offset, LOG).at_stage(SYNCED));
        match self.folder.disk().create(&path).map_err(LogError::at(&path)) {
            Err(error) if !error.is_disk_full() => return Err(error),
            Err(_) => {}
            Ok(_) => self.unflushed.synced.extend([offset]),
        }
        self.unflushed.wanted = true;
        Ok(())
    }

    /// Takes in the last segment's batches and cuts off whatever follows them. Returns whether the log can go on.
    fn replay_active(&mut self, next_base: Option<Offset>, proven: Proven<'_>) -> Result<bool> {
        let synced_to = proven.synced_to;
        let active = self.active_mut();
        let (file_size, modified_ms) = (active.size, active.modified_ms);
        let sealed_gaps = active.gap_sum.filter(|_| file_size > 0);
        let allows_gaps = proven.allows_gaps || (next_base.is_some() && sealed_gaps.is_none());
        let had_aborted = !active.aborted.is_empty();
        // Nothing better can be worked out from a segment that lacks its batches.
        let keeps_aborted = active.sealed_size.is_some() && file_size == 0;
        let mut cursor = active.start_reindexing()?;
        if !keeps_aborted {
            active.aborted.clear()?;
        }
        // What was only in the page cache when the process died is still not durable.
        active.data.mark_dirty();
        let synced_to = next_base.map_or(synced_to, |next_base| next_base.min(synced_to));
        let damage = loop {
            match self.replay(&mut cursor, next_base, Proven { synced_to, allows_gaps, ..proven }, modified_ms) {
                Err(LogError::Corrupt { .. }) if cursor.is_at_legacy_message()? => {
                    return Err(LogError::LegacyFormat { path: self.active().data.path.clone() });
                }
                Err(error @ LogError::Corrupt { .. }) if self.end < synced_to => {
                    self.step_over(error, &mut cursor, synced_to)?;
                }
                Err(error @ LogError::Corrupt { .. }) => break Some(error),
                other => break other.map(|()| None)?,
            }
        };
        if let Some(damage) = &damage {
            tracing::warn!("Cutting off what may be an unfinished write, from offset {}: {damage}", self.end);
            self.keep_sound_remains(&mut cursor, file_size)?;
        }
        if self.active().damage == Some(Damage::All) && next_base.is_some() {
            self.active_mut().step_over(file_size);
        }
        self.unflushed.wanted |= self.active().size < file_size;
        let active = self.active_mut();
        if active.size < file_size {
            active.data.truncate(active.size)?;
        }
        if next_base.is_some() {
            active.index_peak();
        }
        if sealed_gaps.is_some() && active.gap_sum != sealed_gaps {
            active.gap_sum = sealed_gaps;
            active.damage = active.damage.or(Some(Damage::All));
        }
        let is_as_found = sealed_gaps.is_none() && active.damage.is_none() && damage.is_none();
        if let Some(next_base) = next_base.filter(|&it| is_as_found && self.end < it && it <= proven.durable_to) {
            self.judge_unsealed_gap(next_base, proven);
        }
        // Transactions were worked out without the batches that could not be read.
        let has_transactions = had_aborted || self.producers.knows_transactions();
        let mut replayed = self.segments.iter().rev().take_while(|segment| segment.base >= self.recovery_point);
        let follows_doubt = self
            .segments
            .iter()
            .rev()
            .nth(1)
            .is_some_and(|previous| previous.damage.is_none() && previous.aborted.is_doubted);
        if has_transactions && !keeps_aborted && (follows_doubt || replayed.any(|segment| segment.damage.is_some())) {
            self.active_mut().aborted.is_doubted = true;
        }
        Ok(damage.is_none() || next_base == Some(self.end))
    }

    /// The active segment ends before the next begins, and no seal says whether it should.
    fn judge_unsealed_gap(&mut self, next_base: Offset, proven: Proven<'_>) {
        let was_compacted = proven.allows_gaps || self.sparse_to.max(self.cleaned_to) > self.segments[0].base;
        if was_compacted || next_base <= proven.sealed_to {
            self.sparse_to = self.sparse_to.max(next_base);
        } else if next_base <= proven.synced_to {
            self.note_missing_end(next_base);
        }
    }

    fn replay(
        &mut self,
        cursor: &mut Cursor,
        next_base: Option<Offset>,
        proven: Proven<'_>,
        modified_ms: i64,
    ) -> Result<()> {
        loop {
            let successor = cursor.successor()?;
            let Some(batch) = cursor.batch()? else { return Ok(()) };
            let active = self.active();
            if !self.is_in_place(*batch, successor, proven) {
                return Err(active.data.corrupt(active.size, "the batch's offsets or epoch are out of order"));
            }
            // The remains of a truncation that the crash undid.
            if next_base.is_some_and(|next_base| batch.last_offset() >= next_base) {
                return Ok(());
            }
            let marker = batch.marker().map_err(|error| active.data.corrupt(active.size, error))?;
            if batch.next_offset() > self.sparse_to && (batch.base_offset() > self.end || is_thinned(*batch)) {
                self.sparse_to = batch.next_offset();
                self.is_stale |=
                    proven.has_unsealed_copies && self.end > self.segments[0].base && self.end >= proven.sealed_to;
            }
            self.note(*batch, marker, modified_ms);
            self.producers.replicated_to(self.high_watermark);
            cursor.advance()?;
        }
    }

    /// The checksum leaves out the base offset and the epoch, which a torn write may have zeroed and damage changed. The
    /// seals or the marks tell, or else the batches on both sides.
    fn is_in_place(&self, header: Header<'_>, successor: Option<(Offset, LeaderEpoch)>, proven: Proven<'_>) -> bool {
        let base = header.base_offset();
        let last = header.last_offset();
        let leaps = self.end < proven.synced_to.min(base) && last >= proven.synced_to;
        let may_have_gaps = self.end < self.sparse_to || proven.allows_gaps;
        let gap_is_rightful = may_have_gaps && successor.is_none_or(|(following, _)| following > last);
        let offsets_fit = base == self.end || (base > self.end && gap_is_rightful && !leaps);

        let epoch = header.leader_epoch();
        let marked = || self.epoch_marks.at(base).map(|mark| mark.epoch);
        let epoch_fits = match proven.sealed_epochs.settled_at(base).or_else(marked) {
            Some(known) => epoch == known,
            None => !self.epoch_stands_out(header, successor.map(|(_, epoch)| epoch), proven),
        };
        offsets_fit && last - self.active().base <= MAX_SPAN && (epoch_fits || epoch == LeaderEpoch::NONE)
    }

    fn epoch_stands_out(&self, header: Header<'_>, successor: Option<LeaderEpoch>, proven: Proven<'_>) -> bool {
        let base = header.base_offset();
        let epoch = header.leader_epoch();
        let stored = || proven.epochs.at(base).filter(|_| base < proven.synced_to);
        let later = successor.or_else(stored);
        let latest = self.epochs.latest().max(proven.sealed_epochs.at(base)).unwrap_or(LeaderEpoch(0));
        let dips = epoch < latest && (epoch.0 <= 0 || later.is_none_or(|later| later >= latest));
        let peaks = later.is_some_and(|later| (latest..epoch).contains(&later));
        // Nothing confirms this one, and with a wrong epoch a leader would take the batch for another.
        let is_unproven = later.is_none() && epoch > latest && proven.epochs.at(base) != Some(epoch);
        dips || peaks || (is_unproven && self.settings.is_spare)
    }

    /// Takes the history of epochs back to the log's first batch, if its file says that it begins later.
    fn learn_first_epoch(&mut self) -> Result<()> {
        let Some((first, start)) = self.epochs.first().filter(|&(_, start)| start > self.start) else { return Ok(()) };
        let mut cursor = self.segments[self.segment_at(self.start)].scan();
        match cursor.header() {
            Ok(Some(header)) if header.leader_epoch() <= first && header.base_offset() < start => {
                self.epochs.learn(header.leader_epoch(), header.base_offset()..header.next_offset());
                self.unflushed.wanted = true;
                Ok(())
            }
            Ok(_) | Err(LogError::Corrupt { .. }) => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// Whether `leader-epoch-checkpoint`, which is all that Apache Kafka goes by, has the history of these records.
    fn are_epochs_stored(&self) -> bool {
        let mut stored = self.unflushed.stored_epochs.as_deref().and_then(Epochs::decode).unwrap_or_default();
        stored.truncate_end(self.end);
        stored.truncate_start(self.history_start());
        stored == self.epochs
    }

    /// Brings the checkpointed offsets within the log, and makes what recovery did durable.
    fn settle(&mut self, known: Checkpointed, now_ms: i64) -> Result<()> {
        self.epochs.truncate_end(self.end);
        self.epoch_marks.remove(&self.folder, self.end..)?;
        self.high_watermark = self.high_watermark.min(self.end);
        self.cleaned_to = self.cleaned_to.min(self.end);
        self.sparse_to = self.sparse_to.min(self.end);
        self.tail.fresh = [(self.end, now_ms); 2];
        if known.log_start > self.end {
            self.truncate_fully(known.log_start, now_ms)?;
        }
        let first = self.segments[0].base;
        self.move_start(if self.settings.tiering.is_some() { known.log_start } else { known.log_start.max(first) });
        self.move_local_start(first);
        self.epochs.truncate_start(self.history_start());
        self.close_forgotten_transactions();
        self.learn_first_epoch()?;
        self.unflushed.wanted |= !self.are_epochs_stored();
        self.unflushed.decided_to = self.decided_to().min(self.recovery_point);
        self.producers.replicated_to(self.high_watermark);
        self.expire_producers(now_ms);
        self.producers.mark_earlier_batches_late();
        let (segments, end) = (&self.segments, self.end);
        let is_base = |offset| segments.binary_search_by_key(&offset, |segment| segment.base).is_ok();
        self.snapshots.remove(&self.folder, |offset| offset != end && !is_base(offset))?;
        let flushed = self.flush(now_ms);
        self.active().files().into_iter().for_each(|file| file.close());
        flushed.or_else(|error| if error.is_disk_full() { Ok(()) } else { Err(error) })
    }
}
