//! BeginQuorumEpoch and EndQuorumEpoch, with which a leader says that it has come and that it is going.

use std::time::Duration;

use kraftd_protocol::{
    BeginQuorumEpochRequest, BeginQuorumEpochResponse, EndQuorumEpochRequest, EndQuorumEpochResponse,
    begin_quorum_epoch_request as begin_request, begin_quorum_epoch_response as begin_response,
    end_quorum_epoch_request as end_request, end_quorum_epoch_response as end_response,
};
use kraftd_wire::{Endpoint, ErrorCode, NodeId, Now};

use super::Verdict;
use crate::error::Result;
use crate::role::{News, Role};
use crate::voters::{listeners_from, listeners_to};
use crate::{Answer, Failure, Question, QuorumRequest, QuorumResponse, Raft, ReplicaKey};

impl Raft {
    pub(crate) fn begin_epoch_question(&self, voter: ReplicaKey) -> Question {
        Question::Quorum(QuorumRequest::BeginQuorumEpoch(BeginQuorumEpochRequest {
            cluster_id: self.cluster_id(),
            voter_id: voter.id,
            topics: topics!(begin_request {
                voter_directory_id: voter.directory_id,
                leader_id: self.config.local.id,
                leader_epoch: self.state.epoch,
            }),
            leader_endpoints: listeners_to!(begin_request::LeaderEndpoint, self.config.listeners),
            ..Default::default()
        }))
    }

    pub(crate) fn serve_begin_epoch(
        &mut self,
        request: &BeginQuorumEpochRequest,
        listener: &str,
        now: Now,
    ) -> Result<BeginQuorumEpochResponse> {
        let begin = match self.admit(request.cluster_id.as_deref(), only_partition!(request)) {
            Ok(begin) => begin,
            Err(error_code) => return Ok(BeginQuorumEpochResponse { error_code, ..Default::default() }),
        };
        let mut checked = self.admit_sender(begin.leader_id, begin.leader_epoch, now);
        if checked.is_ok() {
            // Even if it was meant for this node's former disk, it says truly who leads.
            let listeners = listeners_from!(request.leader_endpoints);
            self.adopt(News { epoch: begin.leader_epoch, leader: Some(begin.leader_id), listeners }, now)?;
            if matches!(self.role, Role::Prospective(_)) {
                self.follow_or_search(now);
            }
            checked = self.check_addressee(request.voter_id, begin.voter_directory_id);
        }
        let (error_code, leader) = (checked.err().unwrap_or(ErrorCode::NONE), self.named_leader(listener));
        Ok(BeginQuorumEpochResponse {
            topics: topics!(begin_response { error_code, leader_id: leader.id, leader_epoch: leader.epoch }),
            node_endpoints: node_endpoints!(begin_response, leader),
            ..Default::default()
        })
    }

    pub(crate) fn on_begin_epoch(
        &mut self,
        voter: NodeId,
        peer: &Endpoint,
        response: &BeginQuorumEpochResponse,
        now: Now,
    ) -> Result<Verdict> {
        if let Role::Leader(leader) = &mut self.role {
            leader.unaware.remove(&voter);
        }
        if let Some(partition) = self.accept(peer, response.error_code, only_partition!(response)) {
            self.learn(news!(self, response, partition), now)?;
        }
        Ok(Verdict::Proceed)
    }

    pub(crate) fn end_epoch_question(&self, successors: &[ReplicaKey]) -> Question {
        let candidate = |key: &ReplicaKey| end_request::ReplicaInfo {
            candidate_id: key.id,
            candidate_directory_id: key.directory_id,
            ..Default::default()
        };
        Question::Quorum(QuorumRequest::EndQuorumEpoch(EndQuorumEpochRequest {
            cluster_id: self.cluster_id(),
            topics: topics!(end_request {
                leader_id: self.config.local.id,
                leader_epoch: self.state.epoch,
                preferred_successors: successors.iter().map(|key| key.id.0).collect(),
                preferred_candidates: successors.iter().map(candidate).collect(),
            }),
            leader_endpoints: listeners_to!(end_request::LeaderEndpoint, self.config.listeners),
            ..Default::default()
        }))
    }

    pub(crate) fn serve_end_epoch(
        &mut self,
        request: &EndQuorumEpochRequest,
        listener: &str,
        now: Now,
    ) -> Result<EndQuorumEpochResponse> {
        let end = match self.admit(request.cluster_id.as_deref(), only_partition!(request)) {
            Ok(end) => end,
            Err(error_code) => return Ok(EndQuorumEpochResponse { error_code, ..Default::default() }),
        };
        let checked = self.admit_sender(end.leader_id, end.leader_epoch, now);
        if checked.is_ok() {
            let listeners = listeners_from!(request.leader_endpoints);
            self.adopt(News { epoch: end.leader_epoch, leader: Some(end.leader_id), listeners }, now)?;
            if self.state.leader == Some(end.leader_id) {
                self.dismiss_leader(self.turn_to_stand(end), now);
            }
        }
        let (error_code, leader) = (checked.err().unwrap_or(ErrorCode::NONE), self.named_leader(listener));
        Ok(EndQuorumEpochResponse {
            topics: topics!(end_response { error_code, leader_id: leader.id, leader_epoch: leader.epoch }),
            node_endpoints: node_endpoints!(end_response, leader),
            ..Default::default()
        })
    }

    /// The first successor stands at once, and the others at even steps up to the longest backoff.
    fn turn_to_stand(&self, end: &end_request::PartitionData) -> Duration {
        let by_id = end.preferred_successors.iter().map(|id| ReplicaKey::any_directory(NodeId(*id)));
        let by_key = (end.preferred_candidates.iter())
            .map(|candidate| ReplicaKey { id: candidate.candidate_id, directory_id: candidate.candidate_directory_id });
        let successors: Vec<_> = by_key.chain(by_id).collect();
        let before = successors.iter().take_while(|key| !key.names(self.config.local)).count();
        self.config.timeouts.election_backoff_max.mul_f64(before as f64 / successors.len().max(1) as f64)
    }

    pub(crate) fn on_end_epoch(
        &mut self,
        voter: NodeId,
        peer: &Endpoint,
        answer: std::result::Result<Answer, Failure>,
        now: Now,
    ) -> Result<Verdict> {
        // A voter that is down does not hold up a shutdown.
        let settled = answer.is_ok() || (self.stopping && answer != Err(Failure::Lost));
        if let (true, Role::Resigned(resigned)) = (settled, &mut self.role) {
            resigned.untold.remove(&voter);
        }
        if let Ok(Answer::Quorum(QuorumResponse::EndQuorumEpoch(response))) = answer
            && let Some(partition) = self.accept(peer, response.error_code, only_partition!(response))
        {
            self.learn(news!(self, response, partition), now)?;
        }
        Ok(Verdict::Pause)
    }
}
