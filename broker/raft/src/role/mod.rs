//! The roles of a replica, and what moves it between them whichever it is in.
//!
//! ```text
//! Unattached --timeout--> Prospective --pre-votes--> Candidate --votes--> Leader
//!     |                    ^   ^   ^------timeout--------'                  |
//!     v                    |   '---------timeout--------- Resigned <--------'
//! Follower --leader lost---'
//! ```
//!
//! News of a later epoch makes any role a follower, or unattached if it names no leader. An observer is only ever
//! one of those two.

mod election;
mod follower;
mod leader;
mod new_disk;
mod progress;
mod resigned;
mod unattached;

use std::fmt;
use std::time::Duration;

use kraftd_wire::{Endpoint, Instant, LeaderEpoch, NodeId, Now};
use tracing::debug;

pub(crate) use election::Election;
pub(crate) use follower::Follower;
pub(crate) use leader::Leader;
pub(crate) use progress::Progress;
pub(crate) use resigned::Resigned;

use crate::calls::Purpose;
use crate::error::Result;
use crate::leaps::LAST_UNRATIONED;
use crate::quorum_state::QuorumState;
use crate::{Listeners, Raft, ReplicaKey, Voter};

pub(crate) enum Role {
    Unattached { stand_at: Instant },
    Prospective(Election),
    Candidate(Election),
    Leader(Box<Leader>),
    Follower(Follower),
    Resigned(Resigned),
}

/// What a replica is doing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RoleName {
    /// Looking for a leader.
    Unattached,
    /// Asking whether it could win an election (KIP-996).
    Prospective,
    Candidate,
    Leader,
    Follower,
    /// It led this epoch and has stepped down.
    Resigned,
}

impl fmt::Display for RoleName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

impl Role {
    pub fn name(&self) -> RoleName {
        match self {
            Self::Unattached { .. } => RoleName::Unattached,
            Self::Prospective(_) => RoleName::Prospective,
            Self::Candidate(_) => RoleName::Candidate,
            Self::Leader(_) => RoleName::Leader,
            Self::Follower(_) => RoleName::Follower,
            Self::Resigned(_) => RoleName::Resigned,
        }
    }
}

/// What a message says of the quorum.
pub(crate) struct News {
    pub epoch: LeaderEpoch,
    pub leader: Option<NodeId>,
    pub listeners: Listeners,
}

impl Raft {
    /// Takes up the role that the stored state allows.
    pub(crate) fn resume(&mut self, now: Now) -> Result<()> {
        if self.may_stand() && self.voters().len() == 1 {
            return self.become_prospective(now);
        }
        match self.state.leader {
            // What it knew of its followers is gone, so it cannot carry on as their leader.
            Some(leader) if leader == self.config.local.id => self.become_resigned(self.other_voters(), now),
            Some(leader) => {
                self.locate_leader(leader, Listeners::new());
                self.follow_or_search(now);
            }
            None => {
                // A pre-vote disturbs nobody, so a new quorum need not sit out a whole election timeout.
                let wait = self.random_between_one_and_two(self.config.timeouts.election / 10);
                self.enter(Role::Unattached { stand_at: now.instant + wait });
            }
        }
        Ok(())
    }

    pub(crate) fn enter(&mut self, role: Role) {
        self.calls.abandon_all();
        if let Role::Leader(leader) = std::mem::replace(&mut self.role, role) {
            self.release_waiters(*leader);
        }
    }

    /// Makes `state` durable before anything can act on it.
    pub(crate) fn remember(&mut self, state: QuorumState) -> Result<()> {
        if state != self.state {
            let static_voters = (self.kraft_version() == 0).then(|| self.voters());
            state.store(&*self.store.disk, &self.store.dir, static_voters)?;
            if state.leader != self.state.leader || state.epoch != self.state.epoch {
                self.leader_listeners.clear();
            }
            self.state = state;
        }
        Ok(())
    }

    /// Takes the news in an answer. An observer believes any epoch, since it passes none on.
    pub(crate) fn learn(&mut self, news: News, now: Now) -> Result<()> {
        let is_rationed = news.epoch > LAST_UNRATIONED && self.is_voter();
        if is_rationed && !self.allowance.draw(self.state.epoch, news.epoch, now.instant) {
            debug!("Ignoring an answer that leaps from epoch {} to {}", self.state.epoch, news.epoch);
            return Ok(());
        }
        self.adopt(news, now)
    }

    /// Moves to a later epoch, or to the leader of this one, if `news` tells of either.
    pub(crate) fn adopt(&mut self, news: News, now: Now) -> Result<()> {
        let later = news.epoch > self.state.epoch;
        let first_heard = news.epoch == self.state.epoch && self.state.leader.is_none() && news.leader.is_some();
        if later || first_heard {
            let voted = self.state.voted.filter(|_| !later);
            self.remember(QuorumState { epoch: news.epoch, leader: news.leader, voted })?;
        }
        let current = news.epoch == self.state.epoch && news.leader == self.state.leader;
        // Only a node that has lost its disk hears from others that it leads.
        let leader = news.leader.filter(|leader| current && *leader != self.config.local.id);
        if let Some(leader) = leader {
            self.locate_leader(leader, news.listeners);
        }
        let searching = matches!(self.role, Role::Unattached { .. });
        if later || first_heard || (leader.is_some() && searching && self.leader_endpoint().is_some()) {
            self.follow_or_search(now);
        }
        Ok(())
    }

    /// Notes where `leader` listens. In a static quorum this node's own settings know best how it reaches a voter;
    /// otherwise the leader does, since its entry among the voters may be from before it moved.
    fn locate_leader(&mut self, leader: NodeId, told: Listeners) {
        let listed = self.voters().get(leader).map(|voter| voter.listeners.clone()).unwrap_or_default();
        let former = self.leader_endpoint().cloned();
        let known = std::mem::take(&mut self.leader_listeners);
        let by_rising_trust = if self.kraft_version() == 0 { [known, told, listed] } else { [listed, known, told] };
        self.leader_listeners = by_rising_trust.into_iter().flatten().collect();
        // A late answer from the former address would be about a log end that the new one's answers have moved.
        if matches!(self.role, Role::Follower(_)) && self.leader_endpoint() != former.as_ref() {
            self.calls.abandon(Purpose::Fetch);
        }
    }

    pub(crate) fn leader_endpoint(&self) -> Option<&Endpoint> {
        let other = self.state.leader.is_some_and(|leader| leader != self.config.local.id);
        self.leader_listeners.get(&self.config.listener_name).filter(|_| other)
    }

    pub(crate) fn follow_or_search(&mut self, now: Now) {
        if self.leader_endpoint().is_some() { self.become_follower(now) } else { self.become_unattached(now) }
    }

    pub(crate) fn is_voter(&self) -> bool {
        self.config.may_vote && self.voters().contains(self.config.local)
    }

    /// Whether this replica may stand for election. One whose removal is not known to be committed still may: its log
    /// can be the only one that the others would vote for.
    pub(crate) fn may_stand(&self) -> bool {
        let history = &self.store.voters;
        let uncommitted = history.changed_at().filter(|at| *at > self.high_watermark());
        let leaving = uncommitted.and_then(|at| history.stored_at(at - 1));
        let member = self.is_voter() || leaving.is_some_and(|voters| voters.contains(self.config.local));
        let is_whole = self.store.end() == self.store.promised_end() && !self.must_abstain(self.store.end());
        member && is_whole && self.config.may_vote && !self.stopping && self.state.epoch.next() > self.state.epoch
    }

    pub(crate) fn other_voters(&self) -> Vec<ReplicaKey> {
        self.voters().iter().map(|voter| voter.key).filter(|key| key.id != self.config.local.id).collect()
    }

    pub(crate) fn endpoint_of(&self, voter: NodeId) -> Option<Endpoint> {
        self.voters().get(voter)?.listeners.get(&self.config.listener_name).cloned()
    }

    /// This node, as the voter set should list it.
    pub(crate) fn local_voter(&self) -> Voter {
        Voter::new(self.config.local, self.config.listeners.clone())
    }

    pub(crate) fn random_between_one_and_two(&mut self, times: Duration) -> Duration {
        times.saturating_add(times.mul_f64(self.rng.f64()))
    }

    pub(crate) fn election_deadline(&mut self, now: Now) -> Instant {
        now.instant + self.random_between_one_and_two(self.config.timeouts.election)
    }

    /// When the role ends unless something happens.
    fn role_expiry(&self) -> Instant {
        match &self.role {
            Role::Unattached { stand_at } if self.may_stand() => *stand_at,
            Role::Unattached { .. } => Instant::NEVER,
            Role::Prospective(election) | Role::Candidate(election) => election.deadline,
            Role::Leader(leader) => self.quorum_deadline(leader),
            Role::Follower(follower) => follower.deadline,
            Role::Resigned(resigned) => resigned.deadline,
        }
    }

    pub(crate) fn role_deadline(&self) -> Instant {
        match &self.role {
            Role::Leader(leader) => self.role_expiry().min(leader.next_deadline()),
            _ => self.role_expiry(),
        }
    }

    pub(crate) fn handle_role_timeout(&mut self, now: Now) -> Result<()> {
        if now.instant < self.role_expiry() {
            return Ok(());
        }
        match self.role {
            Role::Leader(_) => self.resign("a majority of the voters has stopped fetching", now),
            Role::Prospective(_) => self.follow_or_search(now),
            _ => self.stand_or_search(now)?,
        }
        Ok(())
    }

    pub(crate) fn stand_or_search(&mut self, now: Now) -> Result<()> {
        if self.may_stand() {
            return self.become_prospective(now);
        }
        self.become_unattached(now);
        Ok(())
    }

    /// Sends what the role has to send. The log is durable by now.
    pub(crate) fn act(&mut self, now: Now) -> Result<()> {
        // This comes first because a leader may resign in it, and then has to say so.
        self.lead(now)?;
        match self.role {
            Role::Unattached { .. } => self.search(),
            Role::Prospective(_) | Role::Candidate(_) => self.canvass(),
            Role::Follower(_) => self.follow(now),
            Role::Resigned(_) => self.announce_resignation(),
            Role::Leader(_) => {}
        }
        Ok(())
    }
}
