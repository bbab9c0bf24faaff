//! Finding damage in an open log, and mending what needs no other replica.

use std::path::Path;

use kraftd_wire::Offset;

use super::Log;
use crate::cursor::SCAN_BYTES;
use crate::error::{LogError, Result};
use crate::folder::Name;
use crate::scrub::ScrubJob;

impl Log {
    /// The damage that recovery stepped over and left in place.
    pub fn take_damage(&mut self) -> Vec<LogError> {
        std::mem::take(&mut self.damage)
    }

    /// Starts to check the first segment whose base is `from` or above.
    pub fn begin_scrub(&self, from: Offset) -> Option<ScrubJob> {
        let at = self.segments.partition_point(|segment| segment.base < from);
        let (segment, is_closed) = (self.segments.get(at)?, at + 1 < self.segments.len());
        Some(ScrubJob::new(&self.folder, segment, self.segment_end(at), is_closed))
    }

    /// The base offset of the segment that `file` is part of, if the log still has it.
    pub fn segment_of(&self, file: &Path) -> Option<Offset> {
        let base = Name::parse(file.file_name()?.to_str()?)?.offset;
        (self.segments[self.segment_at(base)].base == base).then_some(base)
    }

    /// Checks the batches that a read of `max_bytes` from `offset` would send.
    pub fn verify(&self, offset: Offset, max_bytes: usize) -> Result<()> {
        let mut cursor = self.segments[self.segment_at(offset)].seek(offset, SCAN_BYTES)?;
        let limit = cursor.position().saturating_add(max_bytes as u64);
        while cursor.position() < limit && cursor.batch()?.is_some() {
            cursor.advance()?;
        }
        Ok(())
    }

    /// Writes the offset and time indexes of the segment at `base` anew, from batches that a scrub has found sound.
    pub fn reindex(&mut self, base: Offset) -> Result<()> {
        self.folder.check_sound()?;
        let at = self.segment_at(base);
        self.folder.cancel_jobs();
        let is_closed = at + 1 < self.segments.len();
        self.unflushed.wanted = true;
        self.segments[at].reindex(&self.settings, is_closed)?;
        self.segments[at].write_indexes(&self.folder)
    }

    /// Starts a new segment if the one at `base` is active. A recovery could take damage in that for a torn write.
    pub fn close_segment(&mut self, base: Offset, now_ms: i64) -> Result<()> {
        self.folder.check_sound()?;
        if self.active().base == base && self.end > base { self.roll(self.end, now_ms) } else { Ok(()) }
    }
}
