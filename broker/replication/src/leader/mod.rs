//! The leader of a partition, for one leader epoch: its high watermark, and the ISR changes that it proposes.

#[cfg(test)]
mod tests;

use std::time::Duration;

use kraftd_wire::{BrokerEpoch, Instant, LeaderEpoch, NodeId, Offset};

use crate::facts::Brokers;
use crate::progress::{Fetch, Progress};
use crate::proposal::{BACKOFF, Fate, Outcome, Proposal};

/// The replicas and the ISR that the controller has committed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Assignment {
    pub replicas: Vec<NodeId>,
    pub isr: Vec<NodeId>,
    pub partition_epoch: i32,
}

/// The settings that replication follows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Rules {
    /// `min.insync.replicas`.
    pub min_isr: usize,
    /// `replica.lag.time.max.ms`.
    pub max_lag: Duration,
}

impl Rules {
    /// How often to call [`Leader::drop_laggards`].
    pub fn lag_check_interval(max_lag: Duration) -> Duration {
        (max_lag / 2).max(BACKOFF)
    }
}

/// Where the leader's own log stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct LogEnds {
    pub high_watermark: Offset,
    pub end: Offset,
}

/// One partition's leader.
#[derive(Debug, Clone)]
pub struct Leader {
    id: NodeId,
    epoch: LeaderEpoch,
    epoch_start: Offset,
    committed: Assignment,
    /// At most one change is in flight, and it stays so until its fate is known.
    pending: Option<Proposal>,
    followers: Vec<Progress>,
    pub(crate) rules: Rules,
}

impl Leader {
    pub(crate) fn new(
        id: NodeId,
        (epoch, epoch_start): (LeaderEpoch, Offset),
        assignment: Assignment,
        rules: Rules,
        now: Instant,
    ) -> Self {
        let mut leader =
            Self { id, epoch, epoch_start, committed: assignment, pending: None, followers: vec![], rules };
        leader.track_followers(now);
        leader
    }

    pub fn id(&self) -> NodeId {
        self.id
    }

    pub fn epoch(&self) -> LeaderEpoch {
        self.epoch
    }

    /// Until the high watermark reaches this, it may be lower than the previous leader's was.
    pub fn epoch_start(&self) -> Offset {
        self.epoch_start
    }

    pub fn assignment(&self) -> &Assignment {
        &self.committed
    }

    pub fn followers(&self) -> &[Progress] {
        &self.followers
    }

    pub fn follower(&self, id: NodeId) -> Option<&Progress> {
        self.followers.iter().find(|follower| follower.id == id)
    }

    /// Whether the controller has committed it to the ISR.
    pub fn is_in_sync(&self, id: NodeId) -> bool {
        self.committed.isr.contains(&id)
    }

    fn is_proposed(&self, id: NodeId) -> bool {
        self.pending.as_ref().is_some_and(|proposal| proposal.followers.iter().any(|(member, _)| *member == id))
    }

    /// A `min.insync.replicas` above the number of replicas asks for all of them.
    pub fn min_isr(&self) -> usize {
        self.rules.min_isr.min(self.committed.replicas.len())
    }

    pub fn is_under_min_isr(&self) -> bool {
        self.committed.isr.len() < self.min_isr()
    }

    /// The followers of which the next leader must be one. `None` below the minimum ISR, where replicas that this leader
    /// knows nothing of can be eligible.
    pub fn possible_successors(&self) -> Option<Vec<NodeId>> {
        let followers = self.followers.iter().map(|follower| follower.id);
        (!self.is_under_min_isr())
            .then(|| followers.filter(|&id| self.is_in_sync(id) || self.is_proposed(id)).collect())
    }

    /// Takes the controller's word, unless it is old. A newer partition epoch settles the proposal in flight: the
    /// controller has either applied it already, or will refuse it.
    pub fn on_assignment(&mut self, assignment: Assignment, now: Instant) {
        if assignment.partition_epoch > self.committed.partition_epoch {
            self.committed = assignment;
            self.pending = None;
            self.track_followers(now);
            // A follower can learn before its leader that it has left the ISR, and cut its log at once.
            let has_left = |follower: &&mut Progress| !self.committed.isr.contains(&follower.id);
            self.followers.iter_mut().filter(has_left).for_each(Progress::forget_if_gone_back);
        }
    }

    fn track_followers(&mut self, now: Instant) {
        let Assignment { replicas, isr, .. } = &self.committed;
        self.followers.retain(|follower| replicas.contains(&follower.id));
        for &id in replicas {
            if id != self.id && self.followers.iter().all(|follower| follower.id != id) {
                self.followers.push(Progress::new(id, isr.contains(&id), now));
            }
        }
    }

    pub fn on_append(&mut self, previous_end: Offset, now: Instant) {
        for follower in &mut self.followers {
            follower.on_append(previous_end, now);
        }
    }

    /// Notes a fetch whose offset has been checked against the log, and proposes the follower if it has earned it.
    pub fn on_fetch(&mut self, fetch: Fetch, log: LogEnds, brokers: &impl Brokers, now: Instant) -> Option<Proposal> {
        let follower = self.followers.iter_mut().find(|follower| follower.id == fetch.follower)?;
        if fetch.log_end < follower.log_end() && !self.committed.isr.contains(&fetch.follower) {
            // It has cut its log, and writes must not wait until it has fetched all that again.
            *follower = Progress::new(fetch.follower, false, now);
        }
        follower.on_fetch(fetch, log.end, now);
        // Below the epoch's start may lie records that an earlier leader committed, unknown to this high watermark.
        let has_everything_committed = fetch.log_end >= log.high_watermark.max(self.epoch_start);
        let outside = self.pending.is_none() && !self.committed.isr.contains(&fetch.follower);
        if !(outside && has_everything_committed && is_eligible(follower, brokers)) {
            return None;
        }
        follower.on_joining(now);
        let isr = self.committed.isr.iter().copied().chain([fetch.follower]).collect();
        Some(self.propose(isr))
    }

    /// Proposes an ISR without the followers that have lagged for too long.
    pub fn drop_laggards(&mut self, log_end: Offset, now: Instant) -> Option<Proposal> {
        let lags = |id| self.follower(id).is_some_and(|it| !it.is_caught_up(log_end, self.rules.max_lag, now));
        if self.pending.is_some() || !self.committed.isr.iter().any(|&id| lags(id)) {
            return None;
        }
        let isr = self.committed.isr.iter().copied().filter(|&id| !lags(id)).collect();
        Some(self.propose(isr))
    }

    fn propose(&mut self, isr: Vec<NodeId>) -> Proposal {
        let broker_epoch =
            |follower: &Progress| follower.last_fetch.map_or(BrokerEpoch::NONE, |fetch| fetch.broker_epoch);
        let followers = isr.iter().filter_map(|&id| self.follower(id)).map(|it| (it.id, broker_epoch(it))).collect();
        let proposal =
            Proposal { leader_epoch: self.epoch, partition_epoch: self.committed.partition_epoch, followers };
        self.pending.insert(proposal).clone()
    }

    pub fn on_answer(&mut self, proposal: &Proposal, fate: Fate, now: Instant) -> Outcome {
        if self.pending.as_ref() != Some(proposal) {
            return Outcome::Done;
        }
        match fate {
            Fate::Applied { isr, partition_epoch } => {
                self.pending = None;
                self.on_assignment(Assignment { replicas: self.committed.replicas.clone(), isr, partition_epoch }, now);
            }
            Fate::Refused => self.pending = None,
            Fate::Overtaken => {}
            Fate::Unknown => return Outcome::SendAgain,
        }
        Outcome::Done
    }

    /// The least start among the logs of the live replicas. This one's is `log_start`.
    pub fn low_watermark(&self, log_start: Offset, is_live: impl Fn(NodeId) -> bool) -> Offset {
        let live = self.followers.iter().filter(|follower| is_live(follower.id));
        live.map(|it| it.last_fetch.map_or(Offset::NONE, |fetch| fetch.log_start)).fold(log_start, Offset::min)
    }

    /// How far the high watermark may go. It waits for everyone that the controller might elect, so a follower being
    /// added counts at once, and one being dropped counts until that is confirmed. It also waits for a follower that
    /// is close behind, which under steady writes could otherwise never reach it.
    pub fn replicated_to(&self, log_end: Offset, brokers: &impl Brokers, now: Instant) -> Option<Offset> {
        if self.is_under_min_isr() {
            return None;
        }
        let counts = |follower: &&Progress| {
            self.committed.isr.contains(&follower.id)
                || self.is_proposed(follower.id)
                || follower.is_caught_up(log_end, self.rules.max_lag, now) && is_eligible(follower, brokers)
        };
        self.followers.iter().filter(counts).map(Progress::log_end).fold(log_end, Offset::min).known()
    }
}

/// A fetch from before a broker's restart proves nothing about what its disk holds now (KIP-903).
fn is_eligible(follower: &Progress, brokers: &impl Brokers) -> bool {
    let epochs = follower.last_fetch.zip(brokers.active_epoch(follower.id));
    epochs
        .is_some_and(|(fetch, registered)| fetch.broker_epoch == BrokerEpoch::NONE || fetch.broker_epoch == registered)
}
