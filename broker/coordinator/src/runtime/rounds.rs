//! What is committed. This is the only place that compares anything with the high watermark.

use std::collections::VecDeque;
use std::time::Duration;

use kraftd_wire::{Instant, Offset};

/// How long a record waits for its replicas before others should stop waiting behind it.
pub const STALL: Duration = Duration::from_millis(500);

/// An outage can last for any number of appends. Past this many, the last ones count as committed only together.
const MAX_UNCOMMITTED_ROUNDS: usize = 1024;

/// Numbers a shard's appends, which are committed in order. A record has its round before it has an offset.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Round(u64);

impl Round {
    /// What a load found below the high watermark.
    pub const SETTLED: Self = Self(0);
    /// What a load found beyond it. An earlier coordinator may have acknowledged any part of that.
    pub const INHERITED: Self = Self(1);

    pub(crate) fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

/// How far a shard's log has come.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct LogState {
    /// The round of the records that are left in the outbox from now on.
    pub open: Round,
    pub committed: Round,
    /// Whether fewer replicas are in sync than the minimum. Records are appended even then, and wait for the replicas,
    /// so a shard that would rather refuse must leave none.
    pub is_under_min_isr: bool,
}

impl LogState {
    pub fn is_committed(&self, round: Round) -> bool {
        round <= self.committed
    }
}

/// A round that is in the log and waits for its replicas.
struct Appended {
    round: Round,
    end: Offset,
    since: Instant,
}

/// The rounds of one loaded shard.
pub(super) struct Rounds {
    log: LogState,
    last_written: Round,
    uncommitted: VecDeque<Appended>,
    acknowledged_end: Offset,
}

impl Rounds {
    /// After a load that read up to `end`.
    pub fn new(end: Offset, now: Instant) -> Self {
        let mut rounds = Self {
            log: LogState { open: Round::INHERITED, ..LogState::default() },
            last_written: Round::INHERITED,
            uncommitted: VecDeque::new(),
            acknowledged_end: end,
        };
        rounds.close(end, now);
        rounds
    }

    pub fn log(&self) -> LogState {
        self.log
    }

    /// The round that commits everything the shard's present state rests on.
    pub fn last_written(&self) -> Round {
        self.last_written
    }

    /// All that a client may have been told is stored lies below this offset.
    pub fn acknowledged_end(&self) -> Offset {
        self.acknowledged_end
    }

    /// From when the log counts as stalled, unless a commit comes first.
    pub fn stalls_at(&self) -> Instant {
        self.uncommitted.front().map_or(Instant::NEVER, |oldest| oldest.since + STALL)
    }

    pub fn set_under_min_isr(&mut self, is_under_min_isr: bool) {
        self.log.is_under_min_isr = is_under_min_isr;
    }

    /// Notes that the open round has records.
    pub fn note_write(&mut self) {
        self.last_written = self.log.open;
    }

    /// Notes that the open round is in the log, below `end`, and opens the next.
    pub fn close(&mut self, end: Offset, now: Instant) {
        let merged = if self.uncommitted.len() == MAX_UNCOMMITTED_ROUNDS { self.uncommitted.pop_back() } else { None };
        let since = merged.map_or(now, |earlier| earlier.since);
        self.uncommitted.push_back(Appended { round: self.log.open, end, since });
        self.log.open = self.log.open.next();
    }

    pub fn commit_below(&mut self, high_watermark: Offset) {
        while let Some(oldest) = self.uncommitted.front().filter(|oldest| oldest.end <= high_watermark) {
            self.log.committed = oldest.round;
            self.acknowledged_end = self.acknowledged_end.max(oldest.end);
            self.uncommitted.pop_front();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outage_takes_bounded_memory_and_commits_no_round_early() {
        let mut rounds = Rounds::new(Offset(0), Instant::ZERO);
        for end in 1..=5000 {
            rounds.note_write();
            rounds.close(Offset(end), Instant::ZERO);
        }
        assert_eq!(rounds.uncommitted.len(), MAX_UNCOMMITTED_ROUNDS);
        rounds.commit_below(Offset(4999));
        assert!(!rounds.log().is_committed(rounds.last_written()));
        rounds.commit_below(Offset(5000));
        assert!(rounds.log().is_committed(rounds.last_written()));
        assert_eq!(rounds.stalls_at(), Instant::NEVER);
    }
}
