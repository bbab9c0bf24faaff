//! The repair of one replica: whom it asks for what it lacks, and what it does when nobody has it.
//!
//! No byte is destroyed until another copy is proved whole. A repair builds new segments beside the old ones, and only
//! [`Action::Swap`] removes any. So the replica keeps its place in the ISR or the ELR throughout.

mod reading;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::fmt;
use std::time::Duration;

use kraftd_wire::{Instant, NodeId, Offset};
pub use reading::{Reader, Reading, Retry};

use crate::membership::Standing;

const FIRST_PAUSE: Duration = Duration::from_millis(250);
/// Each attempt reads the damaged segment again.
const LONGEST_PAUSE: Duration = Duration::from_secs(300);
/// While another replica may answer at any moment.
const LONGEST_PAUSE_FOR_AN_ANSWER: Duration = Duration::from_secs(20);
/// A tombstone's retention counts from the start of a round of compaction, which is taken to last no longer than this.
const LONGEST_ROUND: Duration = Duration::from_secs(3600);

/// Whether a replica that read a compacted log from its start, from one other replica and in so much time, has every
/// tombstone and marker that belongs to a record which it got. They outlive their records by `delete_retention`.
pub fn cannot_have_missed_deletes(took: Duration, delete_retention: Duration) -> bool {
    took.saturating_add(LONGEST_ROUND) <= delete_retention
}

/// Another replica.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Source {
    pub id: NodeId,
    pub standing: Standing,
}

impl Source {
    pub fn has_all_committed(self) -> bool {
        self.standing != Standing::Outside
    }
}

/// What the metadata says of the partition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Situation {
    pub own: Standing,
    pub others: Vec<Source>,
    /// `unclean.leader.election.enable`: the topic's owner would rather lose records than wait for them.
    pub accepts_loss: bool,
    pub delete_retention: Duration,
}

/// What the replica needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// Nothing from others: its records are sound, and what follows from them is not.
    Indexes,
    /// Some batches as they were written, which any replica may have.
    Batches,
    /// All that compaction has reached, from one replica that has all that is committed.
    CompactedPart,
    /// The same from the leader, since it may hold records whose tombstone or marker it has missed.
    Refresh,
}

/// Why a source has not given what was asked of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    Unreachable,
    /// It does not have those offsets, or its own copy is damaged.
    Lacks,
    /// Retention or a request has deleted them there, and its log starts at this offset.
    Deleted(Offset),
    /// Its log ends just there, or goes on with other records.
    Parts,
    Compacted,
}

/// How the last action ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// `None` if there is nothing to repair.
    Surveyed(Option<Need>),
    /// The source has given everything, with so many tombstones and markers.
    Read {
        passing: u64,
    },
    Refused(Refusal),
    Done,
    /// This replica could not do it: it has no room, or its log has changed.
    Failed,
}

/// What to do next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Survey,
    /// Reads the source's copy, and keeps none of it.
    Count(Source, Need),
    /// Builds new segments with the source's copy.
    Copy(Source, Need),
    /// Builds new segments from what this replica's own checksums prove. They leave out a batch's epoch, which it
    /// `may_guess` only if no other replica can have that batch.
    Salvage {
        may_guess: bool,
    },
    /// The same, leaving out what is lost. The old segment is kept under another name.
    GiveUp,
    /// Checks the new segments against the old, and swaps them in.
    Swap,
    /// Swaps in what was built, and cuts the log where it parts from the leader's.
    SwapAndCut,
    /// Moves the log's start to where that of a replica in sync is.
    Trim(Offset),
    HandOver,
    /// Until then, or until the situation changes.
    Wait(Obstacle, Instant),
    Finish,
}

/// Why a repair waits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    NoAnswer,
    NoCopy,
    Local,
    /// The metadata has yet to show that a stale replica cannot be elected.
    StillNeeded,
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NoAnswer => "a replica that may have a sound copy does not answer",
            Self::NoCopy => {
                "no other replica has a sound copy. Put the file back from a backup, or set \
                 unclean.leader.election.enable=true on the topic to go on without the damaged records"
            }
            Self::Local => "new segments cannot be built here",
            Self::StillNeeded => "it has yet to leave the ISR",
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Surveying,
    /// Compaction goes on at the source. A copy is whole if no tombstone or marker has gone since this count began.
    Counting {
        source: Source,
    },
    Copying {
        source: Source,
        began: Instant,
        counted: Option<u64>,
    },
    Salvaging,
    GivingUp,
    Swapping {
        source: Option<Source>,
    },
    /// The damage is in records that only this leader has, and its followers cannot get past them.
    HandingOver,
    Waiting,
}

/// One look at the damage, and one question to each source.
#[derive(Clone, Debug)]
struct Attempt {
    need: Need,
    unasked: VecDeque<Source>,
    refusals: Vec<(Source, Refusal)>,
}

/// One replica's repair. It begins with [`Action::Survey`].
#[derive(Clone, Debug)]
pub struct Repair {
    state: State,
    attempt: Attempt,
    pause: Duration,
    /// Whether a replica that could lead was found to end at the damage in the attempt before.
    has_successor: bool,
}

impl Default for Repair {
    fn default() -> Self {
        let attempt = Attempt::new(Need::Indexes, &[]);
        Self { state: State::Surveying, attempt, pause: FIRST_PAUSE, has_successor: false }
    }
}

impl Attempt {
    fn new(need: Need, others: &[Source]) -> Self {
        let can_serve = |source: &&Source| match need {
            Need::Indexes => false,
            Need::Batches => true,
            Need::CompactedPart => source.has_all_committed(),
            Need::Refresh => source.standing == Standing::Leader,
        };
        let mut unasked = Vec::from_iter(others.iter().filter(can_serve).copied());
        unasked.sort_by_key(|source| source.standing);
        Self { need, unasked: unasked.into(), refusals: Vec::new() }
    }

    fn has(&self, refusal: Refusal, from: impl Fn(Source) -> bool) -> bool {
        self.refusals.iter().any(|&(source, given)| given == refusal && from(source))
    }

    /// Whether a source that has compacted the batches could give its whole compacted part instead.
    fn can_widen(&self) -> bool {
        self.need == Need::Batches && self.has(Refusal::Compacted, Source::has_all_committed)
    }

    fn takes_compacted_part(&self) -> bool {
        matches!(self.need, Need::CompactedPart | Need::Refresh)
    }
}

impl Repair {
    pub fn step(&mut self, event: Event, situation: &Situation, now: Instant) -> Action {
        match (self.state, event) {
            (State::Surveying, Event::Surveyed(None)) => Action::Finish,
            (State::Surveying, Event::Surveyed(Some(need))) => {
                if need == Need::Refresh && situation.own != Standing::Outside {
                    return self.wait(Obstacle::StillNeeded, now);
                }
                self.attempt = Attempt::new(need, &situation.others);
                self.ask_next(situation, now)
            }
            (State::Counting { source }, Event::Read { passing }) => self.copy(source, Some(passing), now),
            (State::Copying { source, began, counted }, Event::Read { passing }) => {
                let is_whole = !self.attempt.takes_compacted_part()
                    || counted == Some(passing)
                    || cannot_have_missed_deletes(now - began, situation.delete_retention);
                if is_whole { self.swap(Some(source), Action::Swap) } else { self.copy(source, Some(passing), now) }
            }
            (State::Copying { source, .. }, Event::Refused(Refusal::Parts)) if source.standing == Standing::Leader => {
                self.swap(None, Action::SwapAndCut)
            }
            (State::Counting { source }, Event::Refused(Refusal::Parts)) if source.standing == Standing::Leader => {
                self.copy(source, None, now)
            }
            (
                State::Counting { source } | State::Copying { source, .. } | State::Swapping { source: Some(source) },
                Event::Refused(refusal),
            ) => {
                self.attempt.refusals.push((source, refusal));
                self.ask_next(situation, now)
            }
            (State::Salvaging | State::GivingUp, Event::Done) => self.swap(None, Action::Swap),
            (State::Salvaging, Event::Refused(_)) => self.without_a_copy(situation, now),
            (State::Swapping { .. }, Event::Done) => {
                *self = Self::default();
                Action::Survey
            }
            (State::HandingOver | State::Waiting, Event::Done) => {
                self.state = State::Surveying;
                Action::Survey
            }
            _ => self.wait(Obstacle::Local, now),
        }
    }

    fn ask_next(&mut self, situation: &Situation, now: Instant) -> Action {
        let is_quick_enough = cannot_have_missed_deletes(Duration::ZERO, situation.delete_retention);
        match self.attempt.unasked.pop_front() {
            Some(source) if self.attempt.takes_compacted_part() && !is_quick_enough => {
                self.state = State::Counting { source };
                Action::Count(source, self.attempt.need)
            }
            Some(source) => self.copy(source, None, now),
            None if self.attempt.need == Need::Refresh => self.wait(Obstacle::NoAnswer, now),
            None => {
                self.state = State::Salvaging;
                let have_all_answered = !self.attempt.has(Refusal::Unreachable, |_| true);
                Action::Salvage { may_guess: have_all_answered && !self.attempt.can_widen() }
            }
        }
    }

    fn copy(&mut self, source: Source, counted: Option<u64>, now: Instant) -> Action {
        self.state = State::Copying { source, began: now, counted };
        Action::Copy(source, self.attempt.need)
    }

    fn swap(&mut self, source: Option<Source>, action: Action) -> Action {
        self.state = State::Swapping { source };
        action
    }

    fn without_a_copy(&mut self, situation: &Situation, now: Instant) -> Action {
        let attempt = &self.attempt;
        if attempt.can_widen() {
            self.attempt = Attempt::new(Need::CompactedPart, &situation.others);
            return self.ask_next(situation, now);
        }
        // What such a replica lacks was never committed. It gets a second look, in case it was only slow.
        let has_successor = situation.own == Standing::Leader && attempt.has(Refusal::Parts, Source::has_all_committed);
        if std::mem::replace(&mut self.has_successor, has_successor) && has_successor {
            self.has_successor = false;
            self.state = State::HandingOver;
            return Action::HandOver;
        }
        if has_successor {
            // Writes are waiting.
            self.pause = FIRST_PAUSE;
        }
        if has_successor || attempt.has(Refusal::Unreachable, |_| true) {
            return self.wait(Obstacle::NoAnswer, now);
        }
        let starts = attempt.refusals.iter().filter_map(|refusal| match *refusal {
            (source, Refusal::Deleted(start)) if source.has_all_committed() => Some(start),
            _ => None,
        });
        if let Some(start) = starts.min() {
            return self.swap(None, Action::Trim(start));
        }
        if situation.accepts_loss {
            self.state = State::GivingUp;
            return Action::GiveUp;
        }
        self.wait(Obstacle::NoCopy, now)
    }

    fn wait(&mut self, obstacle: Obstacle, now: Instant) -> Action {
        let longest = if obstacle == Obstacle::NoAnswer { LONGEST_PAUSE_FOR_AN_ANSWER } else { LONGEST_PAUSE };
        let until = now + self.pause.min(longest);
        self.pause = (self.pause * 2).min(LONGEST_PAUSE);
        self.state = State::Waiting;
        Action::Wait(obstacle, until)
    }
}
