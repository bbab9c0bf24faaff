//! The two rounds of an election: a prospective's pre-vote, which changes nothing (KIP-996), and a candidate's vote.

use std::collections::BTreeSet;

use kraftd_wire::{Instant, NodeId, Now};
use tracing::{debug, info};

use super::Role;
use crate::calls::Purpose;
use crate::error::Result;
use crate::quorum_state::QuorumState;
use crate::store::LogEnd;
use crate::{Raft, ReplicaKey};

pub(crate) struct Election {
    pub deadline: Instant,
    granted: BTreeSet<NodeId>,
    rejected: BTreeSet<NodeId>,
    /// Whether this round has been given up in favour of another's.
    yielded: bool,
}

impl Raft {
    fn new_election(&mut self, now: Now) -> Election {
        let granted = self.is_voter().then_some(self.config.local.id).into_iter().collect();
        Election { deadline: self.election_deadline(now), granted, rejected: BTreeSet::new(), yielded: false }
    }

    pub(crate) fn become_prospective(&mut self, now: Now) -> Result<()> {
        debug!("Asking for pre-votes in epoch {}", self.state.epoch);
        let election = self.new_election(now);
        self.enter(Role::Prospective(election));
        self.count_votes(now)
    }

    fn become_candidate(&mut self, now: Now) -> Result<()> {
        self.remember(QuorumState { epoch: self.state.epoch.next(), leader: None, voted: Some(self.config.local) })?;
        info!("Standing for leader of the quorum in epoch {}", self.state.epoch);
        let election = self.new_election(now);
        self.enter(Role::Candidate(election));
        self.count_votes(now)
    }

    /// Asks the voters whose answer can still change. A refused pre-vote can: its giver may be a moment from losing
    /// the leader too.
    pub(super) fn canvass(&mut self) {
        let (election, pre_vote) = match &self.role {
            Role::Prospective(election) if !election.yielded => (election, true),
            Role::Candidate(election) => (election, false),
            _ => return,
        };
        let mut voters = self.other_voters();
        voters.retain(|key| !election.granted.contains(&key.id) && (pre_vote || !election.rejected.contains(&key.id)));
        for voter in voters {
            if let Some(endpoint) = self.endpoint_of(voter.id) {
                self.call(endpoint, Purpose::Vote(voter.id), |raft| raft.vote_question(voter, pre_vote));
            }
        }
    }

    pub(crate) fn record_vote(&mut self, voter: NodeId, granted: bool, now: Now) -> Result<()> {
        let (Role::Prospective(election) | Role::Candidate(election)) = &mut self.role else { return Ok(()) };
        if granted {
            election.rejected.remove(&voter);
            election.granted.insert(voter);
        } else {
            election.rejected.insert(voter);
        }
        self.count_votes(now)
    }

    fn count_votes(&mut self, now: Now) -> Result<()> {
        let (Role::Prospective(election) | Role::Candidate(election)) = &self.role else { return Ok(()) };
        let voters = self.voters();
        let won = election.granted.len() >= voters.majority() && !election.yielded;
        let lost = voters.len().saturating_sub(election.rejected.len()) < voters.majority();
        let leader_objects = self.state.leader.is_some_and(|leader| election.rejected.contains(&leader));
        match &mut self.role {
            Role::Prospective(_) if won => self.become_candidate(now)?,
            Role::Prospective(_) if lost || leader_objects => self.follow_or_search(now),
            Role::Candidate(election) if won => {
                let granted = std::mem::take(&mut election.granted);
                self.become_leader(&granted, now)?;
            }
            Role::Candidate(election) if lost => {
                let backoff = self.config.timeouts.election_backoff_max.mul_f64(self.rng.f64());
                election.deadline = election.deadline.min(now.instant + backoff);
            }
            _ => {}
        }
        Ok(())
    }

    /// Whether `asker`, whose log ends at `theirs`, could have this replica's vote in the next epoch.
    pub(crate) fn grant_pre_vote(&mut self, asker: NodeId, theirs: LogEnd) -> bool {
        if self.must_abstain(theirs) {
            return false;
        }
        let ours = self.store.promised_end();
        match &mut self.role {
            Role::Leader(_) => false,
            Role::Follower(follower) if follower.in_touch => false,
            // Followers lose a killed leader in the same instant. If each let the other pass, the vote would split.
            Role::Prospective(election) => {
                election.yielded |= theirs > ours || (theirs == ours && asker < self.config.local.id);
                theirs >= ours
            }
            _ => theirs >= ours,
        }
    }

    /// Gives `candidate` this epoch's one vote, if it may have it.
    pub(crate) fn grant_vote(&mut self, candidate: ReplicaKey, theirs: LogEnd, now: Now) -> Result<bool> {
        if let Some(voted) = self.state.voted {
            return Ok(voted.names(candidate) && candidate.id != self.config.local.id);
        }
        if self.state.leader.is_some() || theirs < self.store.promised_end() || self.must_abstain(theirs) {
            return Ok(false);
        }
        self.remember(QuorumState { voted: Some(candidate), ..self.state })?;
        info!("Voted for {candidate} in epoch {}", self.state.epoch);
        let stand_at = self.election_deadline(now);
        self.enter(Role::Unattached { stand_at });
        Ok(true)
    }
}
