//! The follower of a partition, for one leader epoch: what it does to its log with each answer of its leader.

#[cfg(test)]
mod tests;

use std::ops::Range;
use std::time::Duration;

use kraftd_wire::{ErrorCode, Instant, LeaderEpoch, Offset};

use crate::facts::{EpochEnd, History};
use crate::repair::cannot_have_missed_deletes;

/// What a fetch was sent from. Its answer counts only while that still holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Position {
    pub epoch: LeaderEpoch,
    pub offset: Offset,
    /// The epoch of the record before `offset`.
    pub last_epoch: LeaderEpoch,
}

impl Position {
    /// Whether the leader may be unable to prove the last records, so that the fetch should say how far they are
    /// committed. It may have gaps at the end of an earlier epoch, even if the topic is no longer compacted.
    pub fn may_be_doubted(self, is_compacted: bool) -> bool {
        is_compacted || self.last_epoch < self.epoch
    }

    fn check_end(self, log: &impl History) -> Result<(), ErrorCode> {
        if log.end() == self.offset { Ok(()) } else { Err(ErrorCode::FENCED_LEADER_EPOCH) }
    }

    /// A fetcher that has given the partition up can still get a late answer. By then the log may have been cut, and have
    /// grown to the same end with committed records.
    fn check_same_records(self, log: &impl History) -> Result<(), ErrorCode> {
        if log.last_epoch() == self.last_epoch { Ok(()) } else { Err(ErrorCode::FENCED_LEADER_EPOCH) }
    }
}

/// What a leader's answer without an error says, records aside.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Answer {
    /// Where the follower's last epoch ends in the leader's log, if the follower has records beyond that.
    pub diverging: Option<EpochEnd>,
    pub log_start: Offset,
}

/// What to do with an answer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Step {
    Cut(Cut),
    Append,
    /// The log ends just where the leader's starts, in an earlier epoch, so nothing is left to compare it with. Unless all
    /// of it is committed, it is emptied before the append.
    DropUnprovenAndAppend,
}

/// A way to shorten a log.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cut {
    /// To this offset.
    Uncommitted(Offset),
    /// The same, below the high watermark. The leader has lost those records, so they are kept aside.
    Committed(Offset),
    /// All goes, and the log goes on at this offset.
    StartOverAt(Offset),
}

impl Cut {
    fn to(offset: Offset, log: &impl History) -> Self {
        if offset < log.high_watermark() { Self::Committed(offset) } else { Self::Uncommitted(offset) }
    }
}

/// Whether `log` must start anew at `base`, where the first batch of an answer does. DeleteRecords can leave the leader's
/// start inside a batch, and an empty log must then take all of that batch.
pub fn must_start_over_at(base: Offset, log: &impl History) -> bool {
    base < log.start() && log.start() == log.end()
}

/// How far a stale log has come. It was given compacted batches, so it may have missed a tombstone or a marker.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Staleness {
    /// Nothing is decided until it has all that compaction can have reached.
    Copying,
    /// It has copied the whole log so quickly that it has missed nothing.
    Disproved,
    /// It must be compared with the leader's.
    NeedsRepair,
}

/// One partition's follower.
#[derive(Debug, Clone)]
pub struct Follower {
    epoch: LeaderEpoch,
    /// When its log was last empty, if it has been in this epoch.
    copying_since: Option<Instant>,
}

impl Follower {
    pub(crate) fn new(epoch: LeaderEpoch) -> Self {
        Self { epoch, copying_since: None }
    }

    pub fn epoch(&self) -> LeaderEpoch {
        self.epoch
    }

    /// Where its next fetch starts.
    pub fn position(&self, log: &impl History) -> Position {
        Position { epoch: self.epoch, offset: log.end(), last_epoch: log.last_epoch() }
    }

    /// An answer to a fetch from anywhere but the log's present end is an error.
    pub fn on_answer(
        &mut self,
        from: Position,
        answer: Answer,
        log: &impl History,
        now: Instant,
    ) -> Result<Step, ErrorCode> {
        from.check_end(log)?;
        if answer.diverging.is_some() {
            from.check_same_records(log)?;
        }
        if log.start() == log.end() {
            self.copying_since = Some(now);
        }
        Ok(match answer.diverging {
            Some(leaders) => Step::Cut(Cut::to(agreed_end(leaders, log), log)),
            None if answer.log_start == log.end() && log.epoch_at(log.end() - 1) != Some(self.epoch) => {
                Step::DropUnprovenAndAppend
            }
            None => Step::Append,
        })
    }

    /// The leader, whose log has the offsets `leaders`, has refused a fetch as out of range. An error means that it is
    /// enough to fetch again.
    pub fn on_out_of_range(
        &self,
        from: Position,
        leaders: Range<Offset>,
        log: &impl History,
    ) -> Result<Cut, ErrorCode> {
        from.check_end(log)?;
        from.check_same_records(log)?;
        // After an unclean election.
        if leaders.end < from.offset {
            return Ok(Cut::to(leaders.end, log));
        }
        if leaders.start > from.offset {
            return Ok(Cut::StartOverAt(leaders.start));
        }
        // Only damage gives a batch an epoch that has yet to begin, and no leader can place that.
        match log.end_of_epoch(self.epoch) {
            Some(own) if own.end < from.offset => Ok(Cut::to(own.end, log)),
            _ => Err(ErrorCode::OFFSET_OUT_OF_RANGE),
        }
    }

    /// Whether a log that was told, at `from`, that its next records are tiered may be emptied and go on at `end`.
    pub fn may_leap_to(&self, from: Position, end: Offset, log: &impl History) -> Result<(), ErrorCode> {
        from.check_end(log)?;
        from.check_same_records(log)?;
        if end > from.offset { Ok(()) } else { Err(ErrorCode::OFFSET_OUT_OF_RANGE) }
    }

    /// For a stale log that has taken an answer, in which the leader had `committed` so far.
    pub fn staleness(&self, log_end: Offset, committed: Offset, delete_retention: Duration, now: Instant) -> Staleness {
        match self.copying_since {
            _ if log_end < committed => Staleness::Copying,
            Some(since) if cannot_have_missed_deletes(now - since, delete_retention) => Staleness::Disproved,
            _ => Staleness::NeedsRepair,
        }
    }
}

/// How far `log` can agree with one in which an epoch ends as `leaders` says (KIP-101, KIP-279).
///
/// If the follower never knew that epoch, it drops what came after its own one before, and the next fetch asks again.
fn agreed_end(leaders: EpochEnd, log: &impl History) -> Offset {
    let agreed = match log.end_of_epoch(leaders.epoch) {
        Some(own) if own.epoch == leaders.epoch => own.end.min(leaders.end),
        Some(own) => own.end,
        None => leaders.end,
    };
    agreed.min(log.end())
}
