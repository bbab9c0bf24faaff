//! Vote, for both rounds of an election.

use kraftd_protocol::{VoteRequest, VoteResponse, vote_request, vote_response};
use kraftd_wire::{Endpoint, ErrorCode, NodeId, Now};

use super::Verdict;
use crate::error::Result;
use crate::role::{News, Role};
use crate::store::LogEnd;
use crate::{Listeners, Question, QuorumRequest, Raft, ReplicaKey};

impl Raft {
    pub(crate) fn vote_question(&self, voter: ReplicaKey, pre_vote: bool) -> Question {
        let end = self.store.end();
        Question::Quorum(QuorumRequest::Vote(VoteRequest {
            cluster_id: self.cluster_id(),
            voter_id: voter.id,
            topics: topics!(vote_request {
                replica_epoch: self.state.epoch,
                replica_id: self.config.local.id,
                replica_directory_id: self.config.local.directory_id,
                voter_directory_id: voter.directory_id,
                last_offset_epoch: end.epoch,
                last_offset: end.offset,
                pre_vote,
            }),
            ..Default::default()
        }))
    }

    /// Neither side need be a voter as far as this replica knows: its log may lack the latest voters.
    pub(crate) fn serve_vote(&mut self, request: &VoteRequest, listener: &str, now: Now) -> Result<VoteResponse> {
        let ask = match self.admit(request.cluster_id.as_deref(), only_partition!(request)) {
            Ok(ask) => ask,
            Err(error_code) => return Ok(VoteResponse { error_code, ..Default::default() }),
        };
        let (error_code, vote_granted) = match self.check_vote(request.voter_id, ask, now) {
            Ok(()) => (ErrorCode::NONE, self.decide_vote(ask, now)?),
            Err(error_code) => (error_code, false),
        };
        let leader = self.named_leader(listener);
        Ok(VoteResponse {
            topics: topics!(vote_response {
                error_code,
                leader_id: leader.id,
                leader_epoch: leader.epoch,
                vote_granted
            }),
            node_endpoints: node_endpoints!(vote_response, leader),
            ..Default::default()
        })
    }

    fn check_vote(
        &mut self,
        voter: NodeId,
        ask: &vote_request::PartitionData,
        now: Now,
    ) -> std::result::Result<(), ErrorCode> {
        // A candidate has begun an epoch in which nothing is written yet. A prospective has not.
        let newest = if ask.pre_vote { ask.replica_epoch.0 } else { ask.replica_epoch.0.saturating_sub(1) };
        if ask.last_offset.known().is_none() || !(0..=newest).contains(&ask.last_offset_epoch.0) {
            return Err(ErrorCode::INVALID_REQUEST);
        }
        self.admit_sender(ask.replica_id, ask.replica_epoch, now)?;
        self.check_addressee(voter, ask.voter_directory_id)
    }

    fn decide_vote(&mut self, ask: &vote_request::PartitionData, now: Now) -> Result<bool> {
        self.adopt(News { epoch: ask.replica_epoch, leader: None, listeners: Listeners::new() }, now)?;
        let theirs = LogEnd { epoch: ask.last_offset_epoch, offset: ask.last_offset };
        self.note_candidate(theirs);
        if ask.pre_vote {
            return Ok(self.grant_pre_vote(ask.replica_id, theirs));
        }
        let candidate = ReplicaKey { id: ask.replica_id, directory_id: ask.replica_directory_id };
        let is_granted = self.grant_vote(candidate, theirs, now)?;
        if is_granted {
            self.note_vote_for(theirs)?;
        }
        Ok(is_granted)
    }

    pub(crate) fn on_vote(
        &mut self,
        voter: NodeId,
        peer: &Endpoint,
        response: &VoteResponse,
        now: Now,
    ) -> Result<Verdict> {
        let Some(vote) = self.accept(peer, response.error_code, only_partition!(response)) else {
            return Ok(Verdict::Pause);
        };
        let asked_in = self.state.epoch;
        self.learn(news!(self, response, vote), now)?;
        if vote.error_code.is_error() || vote.leader_epoch != asked_in {
            return Ok(Verdict::Pause);
        }
        self.record_vote(voter, vote.vote_granted, now)?;
        Ok(if vote.vote_granted { Verdict::Proceed } else { Verdict::Pause })
    }

    /// A voter from before Kafka 4.0 has no pre-vote. Only a real vote can tell what it thinks.
    pub(crate) fn on_pre_vote_unsupported(&mut self, voter: NodeId, now: Now) -> Result<Verdict> {
        if !matches!(self.role, Role::Prospective(_)) {
            return Ok(Verdict::Pause);
        }
        self.record_vote(voter, true, now)?;
        Ok(Verdict::Proceed)
    }
}
