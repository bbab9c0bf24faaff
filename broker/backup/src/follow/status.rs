//! How a run is doing, for those who watch it.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Fault;
use crate::Time;
use crate::format::History;

const LEAST_LAG_LIMIT_MS: i64 = 30_000;
/// Leaders change and requests fail every day. Only what lasts this long is a problem.
const PATIENCE_MS: i64 = 5000;
const MISS_SHOWN_MS: i64 = 60 * 60 * 1000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    NotOwner,
    StoreFailing,
    ClusterUnavailable,
    NoCut,
    Behind,
    RecordsMissed,
}

impl Reason {
    pub const ALL: [Self; 6] =
        [Self::NotOwner, Self::StoreFailing, Self::ClusterUnavailable, Self::NoCut, Self::Behind, Self::RecordsMissed];
}

#[derive(Debug)]
pub struct Status {
    pub history: History,
    pub pending_records: u64,
    /// Why the last sweep failed.
    pub sweep_failure: Option<String>,
    interval: Duration,
    started_ms: i64,
    failing: Option<Failing>,
}

#[derive(Debug)]
struct Failing {
    since_ms: i64,
    reason: Reason,
    message: String,
}

/// How far apart restore points may lie while a backup counts as current.
pub(super) fn lag_limit_ms(interval: Duration) -> i64 {
    i64::try_from(interval.as_millis() * 3).unwrap_or(i64::MAX).max(LEAST_LAG_LIMIT_MS)
}

impl Status {
    pub fn new(interval: Duration, now_ms: i64) -> Self {
        let history = History::default();
        Self { history, pending_records: 0, sweep_failure: None, interval, started_ms: now_ms, failing: None }
    }

    pub fn note_success(&mut self) {
        self.failing = None;
    }

    /// Gives for how long rounds have failed.
    pub fn note_fault(&mut self, fault: &Fault, now_ms: i64) -> Duration {
        let reason = match fault {
            Fault::Superseded | Fault::NotOwner(_) => Reason::NotOwner,
            Fault::Store(_) => Reason::StoreFailing,
            Fault::Cluster(_) => Reason::ClusterUnavailable,
            Fault::NoCut(_) => Reason::NoCut,
        };
        let since_ms = self.failing.as_ref().map_or(now_ms, |failing| failing.since_ms);
        self.failing = Some(Failing { since_ms, reason, message: fault.to_string() });
        Duration::from_millis((now_ms - since_ms).max(0).unsigned_abs())
    }

    /// The age of the latest restore point, or of the run if there is none.
    pub fn lag_ms(&self, now_ms: i64) -> i64 {
        (now_ms - self.history.latest.map_or(self.started_ms, |latest| latest.time_ms)).max(0)
    }

    pub fn problems(&self, now_ms: i64) -> BTreeMap<Reason, String> {
        let mut problems = BTreeMap::new();
        problems.extend(self.sweep_failure.clone().map(|message| (Reason::StoreFailing, message)));
        let lasts = |it: &&Failing| it.reason == Reason::NotOwner || now_ms - it.since_ms >= PATIENCE_MS;
        problems.extend(self.failing.as_ref().filter(lasts).map(|it| (it.reason, it.message.clone())));
        let pending = self.pending_records;
        let behind = match self.history.latest {
            None => Some("There is no restore point yet".to_owned()),
            Some(latest) if latest.time_ms - now_ms > lag_limit_ms(self.interval) => {
                Some(format!("The clock is behind the latest restore point, which is from {}", Time(latest.time_ms)))
            }
            Some(_) if self.lag_ms(now_ms) <= lag_limit_ms(self.interval) => None,
            Some(latest) => Some(format!("The latest restore point is from {}", Time(latest.time_ms))),
        };
        problems
            .extend(behind.map(|it| (Reason::Behind, format!("{it}. {pending} records are known to be uncopied."))));
        let is_recent = self.history.last_missed_ms.is_some_and(|time_ms| now_ms - time_ms < MISS_SHOWN_MS);
        if let Some(gap) = self.history.gaps.iter().rfind(|gap| is_recent && !gap.is_deliberate) {
            let message = format!(
                "Offsets {} to {} of {}-{} were removed before they were saved. Give that topic a longer retention.",
                gap.from,
                gap.to - 1,
                gap.topic,
                gap.partition
            );
            problems.insert(Reason::RecordsMissed, message);
        }
        problems
    }
}
