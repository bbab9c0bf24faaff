//! A controller's care of its own entry among the voters: it says where it listens, and it may join by itself.

use kraftd_protocol::{
    AddRaftVoterRequest, RemoveRaftVoterRequest, UpdateRaftVoterRequest, add_raft_voter_request,
    update_raft_voter_request,
};
use kraftd_wire::{Endpoint, ErrorCode, Instant, Now};
use tracing::debug;

use super::Verdict;
use crate::calls::Purpose;
use crate::role::Role;
use crate::voters::listeners_to;
use crate::{Answer, Failure, KRAFT_VERSIONS, Question, QuorumRequest, QuorumResponse, Raft};

impl Raft {
    pub(crate) fn tend_membership(&mut self, leader: &Endpoint) {
        if let Some(request) = self.membership_request() {
            self.call(leader.clone(), Purpose::Membership, |_| Question::Quorum(request));
        }
    }

    fn membership_request(&self) -> Option<QuorumRequest> {
        let listed = self.voters().get(self.config.local.id);
        if self.is_voter() {
            // A static entry never matches, having no directory id. Its leader needs one for the upgrade.
            return (listed != Some(&self.local_voter())).then(|| self.update_request());
        }
        // Voters that are behind the leader's could be stale, and a node must not act on those.
        let caught_up = self.quorum_high_watermark.is_some_and(|offset| offset <= self.high_watermark());
        let joins = self.config.auto_join && self.config.may_vote && !self.stopping && self.kraft_version() > 0;
        (joins && caught_up).then(|| match listed {
            Some(former_disk) => QuorumRequest::RemoveVoter(RemoveRaftVoterRequest {
                cluster_id: self.cluster_id(),
                voter_id: former_disk.key.id,
                voter_directory_id: former_disk.key.directory_id,
                ..Default::default()
            }),
            None => self.add_request(),
        })
    }

    fn update_request(&self) -> QuorumRequest {
        QuorumRequest::UpdateVoter(UpdateRaftVoterRequest {
            cluster_id: self.cluster_id(),
            current_leader_epoch: self.state.epoch,
            voter_id: self.config.local.id,
            voter_directory_id: self.config.local.directory_id,
            listeners: listeners_to!(update_raft_voter_request::Listener, self.config.listeners),
            kraft_version_feature: update_raft_voter_request::KRaftVersionFeature {
                min_supported_version: *KRAFT_VERSIONS.start(),
                max_supported_version: *KRAFT_VERSIONS.end(),
                ..Default::default()
            },
            ..Default::default()
        })
    }

    fn add_request(&self) -> QuorumRequest {
        QuorumRequest::AddVoter(AddRaftVoterRequest {
            cluster_id: self.cluster_id(),
            timeout_ms: self.config.timeouts.request.as_millis().try_into().unwrap_or(i32::MAX),
            voter_id: self.config.local.id,
            voter_directory_id: self.config.local.directory_id,
            listeners: listeners_to!(add_raft_voter_request::Listener, self.config.listeners),
            ack_when_committed: false,
            ..Default::default()
        })
    }

    /// Who leads is left for the fetches to find out.
    pub(crate) fn on_membership(&mut self, answer: Result<Answer, Failure>, now: Now) -> Verdict {
        let error = match answer {
            Ok(Answer::Quorum(QuorumResponse::UpdateVoter(response))) => response.error_code,
            Ok(Answer::Quorum(QuorumResponse::AddVoter(response))) => response.error_code,
            Ok(Answer::Quorum(QuorumResponse::RemoveVoter(response))) => response.error_code,
            Err(Failure::Unsupported) => ErrorCode::UNSUPPORTED_VERSION,
            _ => return Verdict::Pause,
        };
        debug!("The leader answered a change to this node's voter entry with {error}");
        if error == ErrorCode::REQUEST_TIMED_OUT {
            return Verdict::Pause;
        }
        // The leader of a static quorum keeps what it was told in memory, so no change will show in the log.
        let told = self.kraft_version() == 0 && matches!(error, ErrorCode::NONE | ErrorCode::UNSUPPORTED_VERSION);
        if let Role::Follower(follower) = &mut self.role {
            follower.check_membership_at = if told { Instant::NEVER } else { now.instant + self.config.timeouts.fetch };
        }
        Verdict::Proceed
    }
}
