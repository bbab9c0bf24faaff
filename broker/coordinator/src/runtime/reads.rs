//! The reads that wait for a commit, and the second copy of the shard that answers them while the log stalls.
//!
//! The stall may end before the copy has caught up, so a read is answered by whichever comes first.

use std::time::Duration;

use kraftd_metadata::Image;
use kraftd_wire::{ErrorCode, Instant, Now, Offset};

use super::load::Replay;
use super::request::Read;
use super::rounds::{Round, Rounds};
use super::shard::Shard;

/// How long the second copy is kept after its last read.
const LINGER: Duration = Duration::from_secs(60);

/// Why nothing is being committed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Stall {
    Replicas,
    FullDisk,
}

/// A shard that has replayed only what is committed or inherited.
enum SecondCopy<S> {
    Absent,
    CatchingUp,
    Kept { replay: Replay<S>, until: Instant },
}

struct Waiting<S> {
    read: Box<dyn Read<S>>,
    /// What it saw in the live shard is committed with this round.
    round: Round,
    /// How far a copy must have come to answer it. `None` once a copy has failed it.
    copy_end: Option<Offset>,
}

impl<S> Waiting<S> {
    /// The live shard is not shown while it has records that even this broker's log lacks.
    fn wants_copy(&self, stall: Stall) -> bool {
        self.copy_end.is_some() && !(stall == Stall::FullDisk && self.read.is_refreshed())
    }
}

pub(super) struct Reads<S> {
    /// In the order of their rounds.
    waiting: Vec<Waiting<S>>,
    copy: SecondCopy<S>,
    new_shard: Box<dyn Fn() -> S + Send>,
}

impl<S: Shard> Reads<S> {
    pub fn new(new_shard: Box<dyn Fn() -> S + Send>) -> Self {
        Self { waiting: Vec::new(), copy: SecondCopy::Absent, new_shard }
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    pub fn push(&mut self, read: Box<dyn Read<S>>, rounds: &Rounds) {
        self.waiting.push(Waiting { read, round: rounds.last_written(), copy_end: Some(rounds.acknowledged_end()) });
    }

    /// Answers the reads whose look at the live shard is committed.
    pub fn release(&mut self, rounds: &Rounds) {
        let count = self.waiting.partition_point(|waiting| rounds.log().is_committed(waiting.round));
        for waiting in self.waiting.drain(..count) {
            waiting.read.send(Ok(()));
        }
    }

    /// Answers what can be answered in a stall. If the copy must first catch up, this gives it.
    pub fn serve_around(
        &mut self,
        stall: Stall,
        rounds: &Rounds,
        live: &S,
        image: &Image,
        now: Now,
    ) -> Option<Replay<S>> {
        if !rounds.log().is_committed(Round::INHERITED) {
            for waiting in self.waiting.extract_if(.., |waiting| waiting.read.is_exact()) {
                waiting.read.send(Err(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS));
            }
        }
        self.answer_from_copy(stall, live, image, now);
        if !self.waiting.iter().any(|waiting| waiting.wants_copy(stall)) {
            return None;
        }
        let end = rounds.acknowledged_end();
        match std::mem::replace(&mut self.copy, SecondCopy::CatchingUp) {
            SecondCopy::Absent => Some(Replay::new((self.new_shard)(), end, end)),
            SecondCopy::Kept { replay, .. } => Some(replay.extended_to(end)),
            SecondCopy::CatchingUp => None,
        }
    }

    fn answer_from_copy(&mut self, stall: Stall, live: &S, image: &Image, now: Now) {
        let SecondCopy::Kept { replay, until } = &mut self.copy else { return };
        let reached = Some(replay.end());
        let is_answerable = |waiting: &Waiting<S>| waiting.wants_copy(stall) && waiting.copy_end <= reached;
        if !self.waiting.iter().any(is_answerable) {
            return;
        }
        *until = now.instant + LINGER;
        replay.shard.update_image(image, now);
        // Only the live shard writes.
        replay.shard.take_outbox();
        for mut waiting in self.waiting.extract_if(.., |waiting| is_answerable(waiting)) {
            waiting.read.look_again(&replay.shard, live, now);
            waiting.read.send(Ok(()));
        }
    }

    pub fn keep_copy(&mut self, replay: Replay<S>, now: Instant) {
        self.copy = SecondCopy::Kept { replay, until: now + LINGER };
    }

    /// The reads that wait are left to the commit. A later one tries a new copy.
    pub fn give_up_copy(&mut self) {
        self.copy = SecondCopy::Absent;
        for waiting in &mut self.waiting {
            waiting.copy_end = None;
        }
    }

    /// When [`Reads::expire`] drops the copy.
    pub fn next_deadline(&self) -> Instant {
        match self.copy {
            SecondCopy::Kept { until, .. } => until,
            SecondCopy::Absent | SecondCopy::CatchingUp => Instant::NEVER,
        }
    }

    pub fn expire(&mut self, now: Instant) {
        if self.next_deadline() <= now {
            self.copy = SecondCopy::Absent;
        }
    }

    /// Drops what no one waits for.
    pub fn prune(&mut self) {
        self.waiting.retain(|waiting| waiting.read.is_awaited());
    }

    pub fn fail(self, code: ErrorCode) {
        for waiting in self.waiting {
            waiting.read.send(Err(code));
        }
    }
}
