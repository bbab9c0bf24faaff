//! What an open log knows of its damage, and mending what needs no other replica.

use std::path::Path;

use kraftd_wire::Offset;

use super::Log;
use crate::checkpoint::read_topic_id;
use crate::error::{LogError, Result};
use crate::folder::{LEADER_EPOCHS, Name, PARTITION_METADATA};
use crate::scrub::{ScrubJob, Verdict};

impl Log {
    /// The damage that was found when the log was opened, and left in place.
    pub fn take_damage(&mut self) -> Vec<LogError> {
        std::mem::take(&mut self.damage)
    }

    /// Whether a segment is known to be damaged.
    pub fn is_damaged(&self) -> bool {
        self.first_damaged().is_some()
    }

    /// The place of the first damaged segment that is not wholly below the start.
    pub(super) fn first_damaged(&self) -> Option<usize> {
        (self.segment_at(self.start)..self.segments.len()).find(|&at| self.segments[at].is_damaged())
    }

    /// Whether the log may hold records whose tombstone or marker it has missed, because it was given compacted batches
    /// after them. Such a replica must not be elected until [`Log::begin_rebuild`] has brought it in line.
    pub fn is_stale(&self) -> bool {
        self.is_stale
    }

    /// For a log that has missed nothing below `offset`: it was rebuilt, or copied quickly, or the others now go by it.
    pub fn forget_staleness_below(&mut self, offset: Offset) {
        if self.is_stale && self.sparse_to <= offset {
            self.is_stale = false;
            self.unflushed.wanted = true;
            self.close_forgotten_transactions();
        }
    }

    /// Compaction stays below the last stable offset, so a transaction that began below its reach has ended. If retention
    /// has taken all its batches, no rebuild could find that its marker was missed.
    pub(super) fn close_forgotten_transactions(&mut self) {
        self.producers.close_transactions(self.sparse_to, self.start);
    }

    /// Compaction, here or at a leader, has reached no offset from this one on. All below it is committed.
    pub fn sparse_to(&self) -> Offset {
        self.sparse_to
    }

    /// Starts to check the first segment whose base is `from` or above.
    pub fn begin_scrub(&self, from: Offset) -> Option<ScrubJob> {
        let at = self.segments.partition_point(|segment| segment.base < from);
        let segment = self.segments.get(at)?;
        let is_closed = at + 1 < self.segments.len();
        Some(ScrubJob::new(&self.folder, segment, self.segment_end(at), is_closed, self.sparse_to, &self.epochs))
    }

    /// Has those files written anew that only a start reads, if they have changed since they were written.
    pub fn scrub_small_files(&mut self) -> Result<()> {
        self.folder.check_sound()?;
        let mut changed = Vec::new();
        if let Some(id) = self.topic_id
            && read_topic_id(self.folder.disk(), self.dir())? != Some(id)
        {
            self.write_topic_id(id)?;
            changed.push(PARTITION_METADATA);
        }
        let path = self.dir().join(LEADER_EPOCHS);
        let epochs = self.folder.disk().read(&path).map_err(LogError::at(&path))?;
        if epochs != self.unflushed.stored_epochs {
            self.unflushed.stored_epochs = epochs;
            changed.push(LEADER_EPOCHS);
        }
        if self.seals_file.doubt_if_changed(&self.folder)? {
            changed.push("The file of seals");
        }
        for name in changed {
            tracing::warn!("{name} in {} has changed on the disk, and is written anew", self.dir().display());
            self.unflushed.wanted = true;
        }
        Ok(())
    }

    /// The base offset of the segment that `file` is part of, if the log still has it.
    pub fn segment_of(&self, file: &Path) -> Option<Offset> {
        let base = Name::parse(file.file_name()?.to_str()?)?.offset;
        (self.segments[self.segment_at(base)].base == base).then_some(base)
    }

    /// Acts on a scrub's verdict: a bad offset or time index is written anew, and other damage is noted for a rebuild.
    pub fn finish_scrub(&mut self, job: &ScrubJob, verdict: &Verdict, now_ms: i64) -> Result<()> {
        self.folder.check_sound()?;
        let at = self.segment_at(job.base_offset());
        if job.is_void() || !std::sync::Arc::ptr_eq(&self.folder, &job.folder) {
            return Ok(());
        }
        let segment = &mut self.segments[at];
        match verdict {
            Verdict::Sound | Verdict::Unknown => return Ok(()),
            Verdict::BadIndex(_) => return self.reindex(at),
            Verdict::BadAborted(_) => segment.aborted.is_doubted = true,
            Verdict::BadRecords(_) => segment.damage = segment.damage.max(Some(job.damage())),
        }
        self.unflushed.wanted = true;
        self.close_segment(job.base_offset(), now_ms)
    }

    fn reindex(&mut self, at: usize) -> Result<()> {
        self.folder.cancel_jobs();
        let is_closed = at + 1 < self.segments.len();
        self.unflushed.wanted = true;
        self.segments[at].reindex(&self.folder, &self.settings, is_closed)?;
        self.segments[at].write_indexes(&self.folder)
    }

    /// Starts a new segment if the one at `base` is active. A recovery could take damage in that for a torn write.
    pub fn close_segment(&mut self, base: Offset, now_ms: i64) -> Result<()> {
        self.folder.check_sound()?;
        if self.active().base == base && self.end > base { self.roll(self.end, now_ms) } else { Ok(()) }
    }
}
