//! From a log to a shard that may serve.
//!
//! A new leader's high watermark can lag behind writes that the old one acknowledged. So a load reads to the log's
//! end, and then waits for that to be committed.

use std::time::Duration;

use kraftd_wire::batch::{Batch, Scratch, batches};
use kraftd_wire::{Instant, Offset};

use super::batches::{Fault, Unreadable, replay};
use super::rounds::Round;
use super::shard::Shard;

/// A shard that is reading its log. It is a value of its own, so that the work can be done on another thread.
pub struct Replay<S> {
    pub(super) shard: S,
    next: Offset,
    high_watermark: Offset,
    end: Offset,
}

impl<S: Shard> Replay<S> {
    /// Has an empty `shard` read all below `end`.
    pub fn new(shard: S, high_watermark: Offset, end: Offset) -> Self {
        Self { shard, next: Offset(0), high_watermark, end }
    }

    /// Goes on to `end`, below which all counts as committed.
    pub(super) fn extended_to(self, end: Offset) -> Self {
        Self { high_watermark: end, end, ..self }
    }

    pub(super) fn end(&self) -> Offset {
        self.end
    }

    /// Where to read next, or `None` when the replay is complete. 0 stands for the log's start.
    pub fn next_offset(&self) -> Option<Offset> {
        (self.next < self.end).then_some(self.next)
    }

    /// Takes whole batches, as the log has them from [`Replay::next_offset`] on. No bytes mean that it has no more.
    pub fn handle_batches(&mut self, bytes: &[u8]) -> Result<(), Unreadable> {
        let before = self.next;
        let mut scratch = Scratch::default();
        for batch in batches(bytes) {
            let batch = batch.map_err(|error| Unreadable { offset: self.next, fault: error.into() })?;
            self.handle_batch(batch, &mut scratch)
                .map_err(|fault| Unreadable { offset: batch.base_offset(), fault })?;
            if self.next >= self.end {
                break;
            }
        }
        if self.next == before {
            self.next = self.end;
        }
        Ok(())
    }

    fn handle_batch(&mut self, batch: Batch, scratch: &mut Scratch) -> Result<(), Fault> {
        // First, so that a damaged last offset is not taken for the end.
        batch.verify()?;
        if batch.next_offset() <= self.end {
            let round = if batch.next_offset() <= self.high_watermark { Round::SETTLED } else { Round::INHERITED };
            replay(&mut self.shard, batch, round, scratch)?;
        }
        self.next = batch.next_offset().min(self.end);
        Ok(())
    }
}

/// A shard that has read its whole log, and waits for that to be committed.
pub struct Loaded<S> {
    pub(super) shard: S,
    end: Offset,
    give_up_at: Instant,
}

impl<S: Shard> Loaded<S> {
    /// Below the minimum ISR the log may never be committed, so there the wait ends at `give_up_at`.
    pub fn new(complete: Replay<S>, give_up_at: Instant) -> Self {
        debug_assert!(complete.next_offset().is_none(), "a shard serves only after it has read its whole log");
        Self { shard: complete.shard, end: complete.end, give_up_at }
    }

    /// The offset after the last record that it has read.
    pub fn end(&self) -> Offset {
        self.end
    }

    pub fn may_serve(&self, high_watermark: Offset, is_under_min_isr: bool, now: Instant) -> bool {
        self.end <= high_watermark || (is_under_min_isr && self.give_up_at <= now)
    }
}

/// How long to wait before a shard is loaded again.
#[derive(Debug, Clone, Copy)]
pub struct ReloadPause(Duration);

impl Default for ReloadPause {
    fn default() -> Self {
        Self(Self::SHORTEST)
    }
}

impl ReloadPause {
    const SHORTEST: Duration = Duration::from_millis(200);
    /// A load may have been slow only because it waited for a disk or for followers.
    const LONGEST_AFTER_LOAD: Duration = Duration::from_secs(3);
    const LONGEST_AFTER_FAILURE: Duration = Duration::from_secs(30);

    /// While writes keep failing, a large shard must not spend all its time loading.
    pub fn after_load(took: Duration) -> Self {
        Self(took.saturating_mul(4).clamp(Self::SHORTEST, Self::LONGEST_AFTER_LOAD))
    }

    pub fn after_failed_load(self) -> Self {
        Self((self.0 * 2).min(Self::LONGEST_AFTER_FAILURE))
    }

    pub fn duration(self) -> Duration {
        self.0
    }
}
