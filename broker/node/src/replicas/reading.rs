//! How every read of a partition's files goes: planned under its lock, and answered under it.
//!
//! A read of recent records does all in that one hold of the lock. Any other takes an excerpt of the log, and waits for
//! the disk on the directory's pool while the lock is free. If the log was cut, compacted or moved meanwhile, what it has
//! found counts for nothing, and it starts over.

use std::ops::RangeInclusive;
use std::sync::Arc;

use bytes::Bytes;
use kraftd_log::{Bound, Excerpt, LogError, View};
use kraftd_wire::{ApiError, ErrorCode, LeaderEpoch, Now, Offset};

use super::open::Open;
use super::partition::Partition;

/// After so many, a read keeps the lock, so that a log which changes all the time cannot starve it.
const TRIES_OUTSIDE_THE_LOCK: usize = 3;

/// What a read will do.
pub(super) struct Plan<S> {
    pub steps: S,
    pub bound: Bound,
    /// The offsets that it needs files for, unless it waits for no disk.
    pub cold: Option<RangeInclusive<Offset>>,
}

/// One kind of read.
pub(super) trait Reading: Send + 'static {
    type Steps: Copy + Send + 'static;
    type Outcome: Send + 'static;
    type Answer: Send + 'static;

    /// Under the lock, with no I/O.
    fn plan(&mut self, open: &mut Open, partition: &Partition, now: Now) -> Result<Plan<Self::Steps>, ErrorCode>;

    fn read(steps: Self::Steps, view: View<'_>) -> Result<Self::Outcome, LogError>;

    /// Further work for the disk. It is called only where the lock is free anyway.
    fn check(outcome: Self::Outcome) -> Self::Outcome {
        outcome
    }

    /// Under the lock, in the plan's leader epoch, on a log that has at most grown since.
    fn answer(
        &mut self,
        open: &mut Open,
        partition: &Arc<Partition>,
        steps: Self::Steps,
        outcome: Self::Outcome,
        now: Now,
    ) -> Result<Self::Answer, ErrorCode>;
}

enum Begun<R: Reading> {
    Answered(R::Answer),
    Cold { steps: R::Steps, epoch: LeaderEpoch, excerpt: Box<Excerpt> },
}

impl Partition {
    pub(super) async fn perform<R: Reading>(self: &Arc<Self>, mut reading: R) -> Result<R::Answer, ApiError> {
        for _ in 0..TRIES_OUTSIDE_THE_LOCK {
            let (steps, epoch, excerpt) = match self.change(|open, now| self.begin(open, &mut reading, now))? {
                Begun::Answered(answer) => return Ok(answer),
                Begun::Cold { steps, epoch, excerpt } => (steps, epoch, excerpt),
            };
            let read = self.dir().run(move || excerpt.read(|view| R::read(steps, view).map(R::check))).await;
            let finish = |open: &mut Open, now| {
                let outcome = open.log.confirm(read).filter(|_| open.replica.epoch() == epoch);
                outcome.map(|outcome| self.finish(open, &mut reading, steps, outcome, now)).transpose()
            };
            if let Some(answer) = self.change(finish)? {
                return Ok(answer);
            }
        }
        let partition = self.clone();
        let read_locked = move || {
            partition.change(|open, now| {
                let Plan { steps, bound, .. } = reading.plan(open, &partition, now)?;
                let outcome = R::read(steps, open.log.view(bound));
                partition.finish(open, &mut reading, steps, outcome, now)
            })
        };
        self.dir().run(read_locked).await
    }

    fn begin<R: Reading>(self: &Arc<Self>, open: &mut Open, reading: &mut R, now: Now) -> Result<Begun<R>, ApiError> {
        let Plan { steps, bound, cold } = reading.plan(open, self, now)?;
        if let Some(offsets) = cold {
            let excerpt = Box::new(open.log.excerpt(offsets, bound));
            return Ok(Begun::Cold { steps, epoch: open.replica.epoch(), excerpt });
        }
        let outcome = R::read(steps, open.log.view(bound));
        self.finish(open, reading, steps, outcome, now).map(Begun::Answered)
    }

    fn finish<R: Reading>(
        self: &Arc<Self>,
        open: &mut Open,
        reading: &mut R,
        steps: R::Steps,
        outcome: Result<R::Outcome, LogError>,
        now: Now,
    ) -> Result<R::Answer, ApiError> {
        let outcome = outcome.map_err(|error| self.report(error))?;
        Ok(reading.answer(open, self, steps, outcome, now)?)
    }

    /// Whole, checked batches from `offset` on, where 0 stands for the log's start: about `max_bytes`, and at least
    /// one. Empty at the log's end. The directory has been told of any error.
    pub(crate) async fn read_bytes(self: &Arc<Self>, offset: Offset, max_bytes: usize) -> Result<Bytes, ApiError> {
        self.perform(Batches { offset, max_bytes }).await
    }
}

#[derive(Clone, Copy)]
struct Batches {
    offset: Offset,
    max_bytes: usize,
}

impl Reading for Batches {
    type Steps = Self;
    type Outcome = Bytes;
    type Answer = Bytes;

    fn plan(&mut self, open: &mut Open, _: &Partition, _: Now) -> Result<Plan<Self>, ErrorCode> {
        // A reader whom the start has overtaken must not go on as if nothing had been in between.
        let offset = if self.offset == Offset(0) { open.log.local_start_offset() } else { self.offset };
        Ok(Plan { steps: Self { offset, ..*self }, bound: Bound::LogEnd, cold: Some(offset..=offset) })
    }

    fn read(Self { offset, max_bytes }: Self, view: View<'_>) -> Result<Bytes, LogError> {
        view.read_bytes(offset, max_bytes)
    }

    fn answer(&mut self, _: &mut Open, _: &Arc<Partition>, _: Self, bytes: Bytes, _: Now) -> Result<Bytes, ErrorCode> {
        Ok(bytes)
    }
}
