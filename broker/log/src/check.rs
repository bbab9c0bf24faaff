//! Checking the batches that a read is about to send, away from the log's lock.

use std::sync::Arc;

use crate::error::{LogError, Result};
use crate::folder::Folder;
use crate::walk::Walk;

/// A stretch of one segment, and the walk that leads to it from a batch that is known.
pub(crate) struct Stretch {
    pub walk: Walk,
    pub bytes: std::ops::Range<u64>,
}

/// What stands between a reader and batches that have changed on the disk. Many clients verify no checksum, and none can
/// tell a wrong offset from a gap.
#[must_use]
pub struct ReadCheck {
    pub(crate) folder: Arc<Folder>,
    pub(crate) generation: u64,
    /// The end of an earlier segment, which the read takes to hold nothing more.
    pub(crate) passed_over: Option<Stretch>,
    pub(crate) sent: Stretch,
    /// The batches were written a moment ago, so they are in memory and only their headers are read.
    pub(crate) is_fresh: bool,
}

/// A check that has failed.
#[derive(Debug)]
pub struct Unsound {
    /// How many bytes at the start of the region may be sent all the same.
    pub sound_bytes: usize,
    /// `None` if the log was cut or compacted meanwhile.
    pub error: Option<LogError>,
}

impl ReadCheck {
    /// Whether it may have to wait for the disk.
    pub fn may_block(&self) -> bool {
        !self.is_fresh
    }

    pub fn run(mut self) -> Result<(), Unsound> {
        let passed_over = self.passed_over.as_mut().map_or(Ok(()), |stretch| stretch.check(true));
        let Err(error) = passed_over.and_then(|()| self.sent.check(!self.is_fresh)) else { return Ok(()) };
        let is_void = self.generation != self.folder.generation() || error.is_overtaken();
        let sound_bytes = self.sent.walk.position().saturating_sub(self.sent.bytes.start) as usize;
        Err(Unsound { sound_bytes, error: Some(error).filter(|_| !is_void) })
    }
}

impl Stretch {
    pub fn check(&mut self, verifies: bool) -> Result<()> {
        let walk = &mut self.walk;
        while walk.position() < self.bytes.end {
            let position = walk.position();
            let Some(size) = walk.header()?.map(|header| header.size() as u64) else { break };
            let is_sent = position >= self.bytes.start;
            // Readers drop a last batch that is cut short, but one that is first is sent whole.
            if position > self.bytes.start && position + size > self.bytes.end {
                break;
            }
            if !is_sent && position + size > self.bytes.start {
                return Err(walk.fault("the batch overlaps the next"));
            }
            if (verifies && (is_sent || walk.may_hide_records())) || position + size > self.bytes.end {
                walk.batch()?;
            }
            walk.advance()?;
        }
        Ok(())
    }
}
