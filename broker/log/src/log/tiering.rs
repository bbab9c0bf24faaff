//! A log's part in tiered storage (KIP-405): what is due to be copied, and going on after records that are only there.

use bytes::Bytes;
use kraftd_wire::{LeaderEpoch, Offset};

use super::Log;
use super::view::View;
use crate::aborted;
use crate::epochs::Epochs;
use crate::error::{LogError, Result};
use crate::folder::{LEADER_EPOCHS, Name, SNAPSHOT};
use crate::index::AbortedTransaction;
use crate::producers::Producers;
use crate::settings::Tiering;
use crate::tiered::{SegmentCopy, TieredPast};

impl Log {
    /// Where each leader epoch starts, in order. It reaches back into the tiered records.
    pub fn epoch_starts(&self) -> &[(LeaderEpoch, Offset)] {
        self.epochs.starts()
    }

    /// Puts the epochs of tiered records before a history that begins later than the log.
    pub fn learn_earlier_epochs(&mut self, earlier: &[(LeaderEpoch, Offset)]) {
        let Some((first, start)) = self.epochs.first() else { return };
        let fitting = earlier.iter().filter(|&&(epoch, from)| epoch <= first && from < start);
        let mut whole = Epochs::from_starts(fitting.chain(self.epochs.starts()).copied());
        whole.truncate_start(self.history_start());
        self.unflushed.wanted |= whole != self.epochs;
        self.epochs = whole;
    }

    /// The offset after the records that tiered storage is known to have. It is the log's start if there are none.
    pub fn copied_to(&self) -> Offset {
        self.copied_to.max(self.start)
    }

    /// Lets retention remove the local segments below `offset`.
    pub fn set_copied_to(&mut self, offset: Offset) {
        if self.settings.tiering.is_some() {
            self.copied_to = offset.min(self.end);
        }
    }

    /// The bytes of the closed segments that have yet to be copied.
    pub fn uncopied_bytes(&self) -> u64 {
        let copies = self.settings.tiering.is_some_and(|tiering| tiering.copies);
        if copies { self.bytes_from(self.copied_to()).saturating_sub(self.active().size) } else { 0 }
    }

    /// The bytes from `offset` on. Within a segment, it takes the records to be of one size.
    pub fn bytes_from(&self, offset: Offset) -> u64 {
        let at = self.segment_at(offset);
        let first = &self.segments[at];
        let end = self.segment_end(at);
        let wanted = (end - offset.max(first.base)).max(0) as u128;
        let share = u128::from(first.size) * wanted / (end - first.base).max(1) as u128;
        share as u64 + self.segments[at + 1..].iter().map(|segment| segment.size).sum::<u64>()
    }

    /// Starts to copy the segment that holds `offset`, if it is closed, stable, sound and due. It reads from the disk.
    pub fn begin_copy(&self, offset: Offset, now_ms: i64) -> Result<Option<SegmentCopy>> {
        self.folder.check_sound()?;
        let at = self.segment_at(offset.max(self.start));
        let segment = &self.segments[at];
        let end = self.segment_end(at);
        let is_ready = at + 1 < self.segments.len() && end <= self.last_stable_offset() && !segment.is_damaged();
        let Some(tiering) = self.settings.tiering.filter(|tiering| tiering.copies && is_ready) else { return Ok(None) };
        if !self.is_due_for_copy(at, tiering, now_ms)? {
            return Ok(None);
        }
        // A snapshot that is missing is made again from the batches.
        let producers = self.read_producers(&self.segments[..at], segment, end)?;
        SegmentCopy::new(segment, end, self.sparse_to, &self.epochs.within(self.history_start()..end), &producers)
            .map(Some)
    }

    fn is_due_for_copy(&self, at: usize, tiering: Tiering, now_ms: i64) -> Result<bool> {
        if tiering.copy_lag_ms == Some(0) {
            return Ok(true);
        }
        let segment = &self.segments[at];
        let age_ms = now_ms.saturating_sub(segment.age_basis_ms()?.min(segment.modified_ms));
        let newer_bytes = self.bytes_from(self.segment_end(at));
        Ok(tiering.copy_lag_ms.is_some_and(|lag| age_ms >= lag)
            || tiering.copy_lag_bytes.is_some_and(|lag| newer_bytes >= lag))
    }

    /// Removes everything, and goes on at `end`, where a tiered segment ends. It syncs what it must not forget.
    pub fn start_after_tiered(&mut self, end: Offset, past: TieredPast, now_ms: i64) -> Result<()> {
        self.start_over(end, Some(past), now_ms)?;
        self.expire_producers(now_ms);
        Ok(())
    }

    pub(super) fn store_past(&mut self, end: Offset, past: &TieredPast) -> Result<()> {
        let epochs = past.epochs.encode();
        let files = [
            (self.dir().join(LEADER_EPOCHS), Bytes::from(epochs.clone())),
            (self.folder.path(Name::new(end, SNAPSHOT)), past.producers.encode()),
        ];
        // A flush that was cancelled may still be staging files of the same names.
        let _no_flush = self.folder.flushing.lock();
        for (path, contents) in files {
            self.folder.disk().replace(&path, &contents).map_err(LogError::at(&path))?;
        }
        self.unflushed.stored_epochs = Some(epochs);
        self.snapshots.stored.insert(end);
        Ok(())
    }

    /// What the records that are only in tiered storage have left behind, if there are any.
    pub(super) fn tiered_past(&self) -> Result<Option<TieredPast>> {
        if self.earliest == self.start {
            return Ok(None);
        }
        let snapshot = self.snapshots.latest(&self.folder, |offset| offset == self.start)?;
        Ok(Some(TieredPast {
            log_start: self.earliest,
            epochs: self.epochs.within(self.earliest..self.start),
            producers: snapshot.map_or_else(Producers::default, |(_, producers)| producers),
        }))
    }
}

impl View<'_> {
    /// The aborted transactions that begin below `before`, and whose markers lie at `from` or later.
    pub fn aborted_between(&self, from: Offset, before: Offset) -> Result<Vec<AbortedTransaction>> {
        aborted::between(self.aborted_from(self.segment_at(from)), from, before)
    }
}
