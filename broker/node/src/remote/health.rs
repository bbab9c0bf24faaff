//! What is wrong with tiering just now. Each problem is logged once, as it begins and as it ends.

use std::collections::BTreeMap;
use std::fmt;

use kraftd_remote::archive::ArchiveError;
use kraftd_replication::PartitionKey;
use kraftd_wire::Offset;
use parking_lot::Mutex;

/// The names are shown as they are, on the page `/tiering` and in metrics.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum TieringReason {
    NotOwner,
    SegmentUnreadable,
    StoreFailing,
    MetadataUnavailable,
}

impl TieringReason {
    pub const ALL: [Self; 4] = [Self::NotOwner, Self::SegmentUnreadable, Self::StoreFailing, Self::MetadataUnavailable];

    pub(crate) fn with(self, text: impl Into<String>) -> TieringProblem {
        TieringProblem { reason: self, text: text.into() }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct TieringProblem {
    pub reason: TieringReason,
    pub text: String,
}

impl fmt::Display for TieringProblem {
    /// On one line, whatever a store has said.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} {}", self.reason, self.text.replace(char::is_control, " "))
    }
}

/// Why some work of tiering has stopped short.
#[derive(Debug, Clone)]
pub(crate) enum Halt {
    Problem(TieringProblem),
    /// The partition has changed meanwhile, or what is wrong is told elsewhere.
    Quietly,
}

impl From<TieringProblem> for Halt {
    fn from(problem: TieringProblem) -> Self {
        Self::Problem(problem)
    }
}

impl From<ArchiveError> for Halt {
    fn from(error: ArchiveError) -> Self {
        let reason = match error {
            ArchiveError::Store(_) => TieringReason::StoreFailing,
            ArchiveError::Missing(_) | ArchiveError::Damaged(_) => TieringReason::SegmentUnreadable,
        };
        reason.with(error.to_string()).into()
    }
}

/// What can have a problem. Only its own success ends that.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Activity {
    Claiming,
    ClearingDeletedTopics,
    /// Looking for the copies of local segments.
    Confirming(PartitionKey),
    Copying(PartitionKey),
    Expiring(PartitionKey),
    /// As a follower, going on after the tiered records.
    Starting(PartitionKey),
    Reading(PartitionKey, Offset),
}

#[derive(Default)]
pub(crate) struct Health(Mutex<BTreeMap<Activity, TieringProblem>>);

impl Health {
    /// Takes note of how `activity` went. `doing` names it in a message, as in "copy orders-0".
    pub fn note<T>(&self, activity: Activity, doing: &dyn fmt::Display, outcome: &Result<T, Halt>) {
        let mut problems = self.0.lock();
        match outcome {
            Ok(_) if problems.remove(&activity).is_some() => tracing::info!("Tiering can {doing} again"),
            Ok(_) | Err(Halt::Quietly) => {}
            Err(Halt::Problem(TieringProblem { reason, text })) => {
                // Readers choose the offsets, so a partition keeps only that of its latest failure.
                let mut earlier = None;
                if let Activity::Reading(key, _) = activity {
                    let all = Activity::Reading(key, Offset(i64::MIN))..=Activity::Reading(key, Offset(i64::MAX));
                    earlier = problems.extract_if(all, |_, _| true).last().map(|(_, problem)| problem);
                }
                let problem = reason.with(format!("cannot {doing}: {text}"));
                if problems.insert(activity, problem.clone()).or(earlier).is_none_or(|it| it.reason != *reason) {
                    tracing::warn!("Tiering {}", problem.text);
                }
            }
        }
    }

    pub fn failing(&self) -> Vec<Activity> {
        self.0.lock().keys().copied().collect()
    }

    /// For an activity that this broker has given up.
    pub fn forget(&self, activity: Activity) {
        self.0.lock().remove(&activity);
    }

    /// The worst first.
    pub fn problems(&self) -> Vec<TieringProblem> {
        let mut problems = Vec::from_iter(self.0.lock().values().cloned());
        problems.sort();
        problems
    }
}
