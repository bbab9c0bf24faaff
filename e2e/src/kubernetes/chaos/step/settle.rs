//! Waiting for the cluster to come to rest, and checking it there.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::Context;

use super::Step;
use crate::kubernetes::chaos::client::{Access, Contents, Placement, Session};
use crate::kubernetes::chaos::judge::progress::{self, STANDSTILL, State};
use crate::kubernetes::chaos::judge::{Violation, availability, credentials, records};
use crate::kubernetes::chaos::objects::{CLUSTER, Objects, RESOURCES, VISITOR, WRITER};

const POLL: Duration = Duration::from_millis(200);
/// A state counts once it has lasted so long, since the watches and the operator lag behind an action.
const REST: Duration = Duration::from_secs(1);
/// A person does not answer a stall at once, and one may pass by itself.
const REFLECTION: Duration = Duration::from_secs(3);

/// A value, and since when it has been the same.
struct Lasting<T> {
    value: T,
    since: Instant,
}

impl<T: PartialEq> Lasting<T> {
    fn new(value: T) -> Self {
        Self { value, since: Instant::now() }
    }

    fn see(&mut self, value: T) -> Duration {
        if self.value != value {
            *self = Self::new(value);
        }
        self.since.elapsed()
    }
}

impl Step<'_> {
    /// Follows ways out until the cluster matches its spec, or has stopped as it was told to.
    pub(super) fn settle(&mut self) -> Result<(), Violation> {
        let mut began = Instant::now();
        let waits_for_slow_stalls = self.one_in(40);
        let mut lasting = Lasting::new(State::Busy(String::new()));
        let mut agreeing = Lasting::new(true);
        let mut unreadable = Lasting::new(false);
        loop {
            thread::sleep(POLL);
            let objects = self.trial.look();
            self.apply_missing(&objects);
            let agreement = self.agreement(&objects);
            let agrees = agreement.is_ok();
            if agreeing.see(agrees) > STANDSTILL {
                agreement?;
            }
            let state = self.state(&objects);
            let unchanged = lasting.see(state.clone());
            let rested = unchanged.min(self.last_action.elapsed());
            let went_on = match &state {
                State::Stopped if agrees => return Ok(()),
                State::Matches if agrees && rested > REST => match self.check_at_rest(&objects)? {
                    Ok(()) => return Ok(()),
                    Err(error) if unreadable.see(true) > STANDSTILL => {
                        return Err(Violation::Availability(format!("everything is Ready, but {error:#}")));
                    }
                    Err(_) => {
                        thread::sleep(REST);
                        false
                    }
                },
                State::Stalling(stall) if rested > REFLECTION * 2 && !waits_for_slow_stalls => self.undo_for(stall),
                State::Stalled(stall) if agrees && rested > REFLECTION => {
                    credentials::check(&self.before, &objects, &self.asked.changes)?;
                    self.find_way_out(stall, rested)
                }
                _ => false,
            };
            if went_on {
                began = Instant::now();
                lasting.since = began;
            }
            progress::check(&state, lasting.since.elapsed(), began.elapsed())?;
        }
    }

    /// During an outage.
    pub(super) fn await_agreement(&mut self) -> Result<(), Violation> {
        let began = Instant::now();
        while !self.tools.outages.silences_operator() {
            let objects = self.trial.look();
            self.apply_missing(&objects);
            match self.agreement(&objects) {
                Ok(()) => break,
                Err(violation) if began.elapsed() > STANDSTILL => return Err(violation),
                // What the operator cannot reach, it cannot mend.
                Err(_) if self.tools.outages.cuts_off_operator() && !self.damage.is_empty() => break,
                Err(_) => thread::sleep(POLL),
            }
        }
        Ok(())
    }

    /// As a GitOps tool would.
    fn apply_missing(&mut self, objects: &Objects) {
        for resource in RESOURCES.into_iter().filter(|resource| objects.get(resource).is_null()) {
            if self.try_kubectl("create -f -", &self.trial.manifest(resource).to_string()).is_ok() {
                self.tell(format!("apply {resource}"));
            }
        }
    }

    fn may_be_locked_out(&self) -> bool {
        self.edits.iter().any(|edit| edit.may_lock_out())
    }

    /// What the load has seen since the last action.
    fn seen(&self) -> Option<Result<Placement, String>> {
        let round = self.trial.load.journal().last_round.clone();
        round.filter(|round| round.began > self.last_action).map(|round| round.outcome)
    }

    fn agreement(&self, objects: &Objects) -> Result<(), Violation> {
        let topic_or_user_is_stalled =
            matches!(self.state(objects), State::Stalled(stall) if stall.resource != CLUSTER);
        if self.may_be_locked_out() || topic_or_user_is_stalled {
            return Ok(());
        }
        let seen = self.seen().ok_or_else(|| Violation::Availability("the load has no Secret".to_owned()))?;
        availability::check(objects.get(CLUSTER), &seen, self.tools.outages.cuts_off_operator())
    }

    fn state(&self, objects: &Objects) -> State {
        let placement = self.seen().and_then(Result::ok);
        let mut damage = self.damage.iter().filter(|_| !self.may_be_locked_out()).filter_map(|it| it.remains(objects));
        match progress::state(objects, placement.as_ref()) {
            State::Matches => damage.next().map_or(State::Matches, State::Busy),
            state => state,
        }
    }

    /// The inner error is a client's, which may pass.
    fn check_at_rest(&mut self, objects: &Objects) -> Result<anyhow::Result<()>, Violation> {
        credentials::check(&self.before, objects, &self.asked.changes)?;
        if self.may_be_locked_out() {
            return Ok(Ok(()));
        }
        let acknowledged = self.trial.load.journal().acknowledged.clone();
        let mut contents = read(objects);
        // A new leader's high watermark lags for a moment.
        if contents.as_ref().is_ok_and(|it| !acknowledged.iter().all(|record| records::is_kept(record, it))) {
            thread::sleep(REST);
            contents = read(objects);
        }
        let contents = match contents {
            Ok(contents) => contents,
            Err(error) => return Ok(Err(error)),
        };
        records::check(&acknowledged, &contents, &self.asked.sacrifice)?;
        let kept: Vec<_> = acknowledged.iter().filter(|record| records::is_kept(record, &contents)).cloned().collect();
        if kept.len() < acknowledged.len() {
            self.tell(format!("{} records are gone, as asked", acknowledged.len() - kept.len()));
            self.trial.load.journal().acknowledged.splice(..acknowledged.len(), kept);
            self.trial.backup = None;
        }
        Ok(Ok(()))
    }
}

/// Both users log in afresh, and one reads the whole topic.
fn read(objects: &Objects) -> anyhow::Result<Contents> {
    let session = |user| Session::new(&Access::of(user, objects).context("its Secret is missing or incomplete")?);
    session(WRITER).and_then(|mut it| it.locate()).context(WRITER)?;
    session(VISITOR).and_then(|mut it| it.read_all()).context(VISITOR)
}
