//! What is done for the sound records around damage.

use std::ops::Range;

use kraftd_wire::Offset;

use super::{Log, Tail};
use crate::cursor::{Cursor, SCAN_BYTES};
use crate::error::{LogError, Result};
use crate::segment::{Damage, MAX_SPAN, Segment};
use crate::storage::LazyFile;

impl Log {
    /// Leaves damage in the active segment, and goes on at the next sound batch, or else at `synced_to`.
    pub(super) fn step_over(&mut self, damage: LogError, cursor: &mut Cursor, synced_to: Offset) -> Result<()> {
        let last = Offset(self.active().base.0.saturating_add(MAX_SPAN));
        let next = cursor.skip_damage(self.end..=synced_to.min(last))?;
        self.active_mut().step_over(cursor.position());
        let end = next.unwrap_or(synced_to);
        if next.is_none() {
            self.active_mut().damage = self.active().damage.max(Some(Damage::End));
        }
        tracing::error!("Offsets {} up to {end} cannot be read, and those after them are kept: {damage}", self.end);
        self.tail = Tail { first_timestamp: self.tail.first_timestamp, ..Tail::new(end, self.tail.began_ms) };
        self.end = end;
        self.damage.push(damage);
        Ok(())
    }

    /// Keeps what is about to be cut from the active segment, if there is a sound batch in it.
    pub(super) fn keep_sound_remains(&self, cursor: &mut Cursor, file_size: u64) -> Result<()> {
        if self.settings.may_be_last_copy && cursor.skip_damage(self.end..=Offset(i64::MAX))?.is_some() {
            self.keep_aside(self.active(), self.active().size..file_size, self.end);
        }
        Ok(())
    }

    /// Takes a segment's batches out of the log under a name that neither program reads.
    pub(super) fn keep_whole(&mut self, at: usize) -> Result<()> {
        let segment = &self.segments[at];
        if segment.size == 0 {
            return Ok(());
        }
        let taken = self.folder.disk().list(self.dir()).map_err(LogError::at(self.dir()))?;
        let mut name = format!("{:020}.cut", segment.base.0);
        while taken.iter().any(|entry| entry.name == name) {
            name.push_str(".cut");
        }
        let path = self.dir().join(name);
        match self.folder.rename(&segment.data.path, &path) {
            Err(error) if error.is_missing() => return Ok(()),
            renamed => renamed?,
        }
        segment.data.retire();
        tracing::error!("A segment that may hold records which the log now lacks is kept in {}", path.display());
        Ok(())
    }

    /// Copies bytes that no other replica may have to a file that neither program reads. A failure, as of a full disk,
    /// must not keep the partition offline.
    pub(super) fn keep_aside(&self, segment: &Segment, bytes: Range<u64>, offset: Offset) {
        if self.settings.may_be_last_copy {
            self.copy_aside(segment, bytes, offset);
        }
    }

    /// Keeps all that a truncation to `offset` is about to remove.
    pub(super) fn keep_from(&mut self, offset: Offset) -> Result<()> {
        let at = self.segment_at(offset);
        (at + 1..self.segments.len()).rev().try_for_each(|later| self.keep_whole(later))?;
        let segment = &self.segments[at];
        self.copy_aside(segment, segment.prefix(offset)?.0.size..segment.size, offset);
        Ok(())
    }

    fn copy_aside(&self, segment: &Segment, bytes: Range<u64>, offset: Offset) {
        if bytes.is_empty() {
            return;
        }
        let file = LazyFile::new(&self.folder.storage, self.dir().join(format!("{:020}.cut", offset.0)), false);
        let copy = || {
            let mut buffer = vec![0; SCAN_BYTES];
            for at in bytes.clone().step_by(SCAN_BYTES) {
                let piece = &mut buffer[..SCAN_BYTES.min((bytes.end - at) as usize)];
                segment.data.read(piece, at)?;
                file.append(&[piece], at - bytes.start)?;
            }
            file.sync()?.and_then(|()| self.folder.sync_dir(self.dir()))
        };
        match copy() {
            Ok(()) => tracing::error!("This may be the last copy, so what is cut is kept in {}", file.path.display()),
            Err(error) => tracing::error!("This may be the last copy, and what is cut could not be kept: {error}"),
        }
    }
}
