//! DescribeQuorum: the leader's view of the voters and the observers.

use kraftd_protocol::describe_quorum_response::{self as response, ReplicaState};
use kraftd_protocol::{DescribeQuorumRequest, DescribeQuorumResponse};
use kraftd_wire::{ErrorCode, NodeId, Now, Offset};

use crate::role::{Leader, Progress, Role};
use crate::voters::listeners_to;
use crate::{Raft, ReplicaKey, Voter};

impl Raft {
    pub(crate) fn serve_describe_quorum(&self, request: &DescribeQuorumRequest, now: Now) -> DescribeQuorumResponse {
        if only_partition!(request).is_none() {
            return refuse(request, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
        }
        let Role::Leader(leader) = &self.role else { return refuse(request, ErrorCode::NOT_LEADER_OR_FOLLOWER) };
        let voter_state = |voter: &Voter| match voter.key.names(self.config.local) {
            true => self.own_state(voter.key, now),
            false => replica_state(voter.key, leader.replicas.of(voter.key)),
        };
        let node = |voter: &Voter| response::Node {
            node_id: voter.key.id,
            listeners: listeners_to!(response::Listener, voter.listeners),
            ..Default::default()
        };
        DescribeQuorumResponse {
            topics: topics!(response {
                leader_id: self.config.local.id,
                leader_epoch: self.state.epoch,
                high_watermark: leader.high_watermark.unwrap_or(Offset::NONE),
                current_voters: self.voters().iter().map(voter_state).collect(),
                observers: self.observer_states(leader, now),
            }),
            nodes: self.voters().iter().map(node).collect(),
            ..Default::default()
        }
    }

    /// How many records each voter lacks, if this replica leads. One that has not fetched from it lacks all.
    pub fn voter_lags(&self) -> Vec<(NodeId, i64)> {
        let Role::Leader(leader) = &self.role else { return Vec::new() };
        let end_of = |key: ReplicaKey| match key.names(self.config.local) {
            true => self.end_offset(),
            false => leader.replicas.of(key).and_then(|progress| progress.end_offset).unwrap_or_default(),
        };
        self.voters().iter().map(|voter| (voter.key.id, self.end_offset() - end_of(voter.key))).collect()
    }

    fn observer_states(&self, leader: &Leader, now: Now) -> Vec<ReplicaState> {
        let others = leader.replicas.observers(self.voters()).map(|(key, progress)| replica_state(key, Some(progress)));
        others.chain((!self.is_voter()).then(|| self.own_state(self.config.local, now))).collect()
    }

    fn own_state(&self, key: ReplicaKey, now: Now) -> ReplicaState {
        ReplicaState {
            log_end_offset: self.end_offset(),
            last_fetch_timestamp: now.unix_ms,
            last_caught_up_timestamp: now.unix_ms,
            ..replica_state(key, None)
        }
    }
}

fn replica_state(key: ReplicaKey, progress: Option<&Progress>) -> ReplicaState {
    ReplicaState {
        replica_id: key.id,
        replica_directory_id: key.directory_id,
        log_end_offset: progress.and_then(|progress| progress.end_offset).unwrap_or(Offset::NONE),
        last_fetch_timestamp: progress.map_or(-1, |progress| progress.last_fetch.unix_ms),
        last_caught_up_timestamp: progress.and_then(|progress| progress.caught_up).map_or(-1, |at| at.unix_ms),
        ..Default::default()
    }
}

fn refuse(request: &DescribeQuorumRequest, error_code: ErrorCode) -> DescribeQuorumResponse {
    let topics = request.topics.iter().map(|topic| response::TopicData {
        topic_name: topic.topic_name.clone(),
        partitions: (topic.partitions.iter().map(|partition| partition.partition_index))
            .map(|partition_index| response::PartitionData { partition_index, error_code, ..Default::default() })
            .collect(),
        ..Default::default()
    });
    DescribeQuorumResponse { topics: topics.collect(), ..Default::default() }
}
