//! Elections that an administrator asks for.

use kraftd_protocol::elect_leaders_response::{PartitionResult, ReplicaElectionResult};
use kraftd_protocol::{ElectLeadersRequest, ElectLeadersResponse};
use kraftd_wire::{ApiError, ErrorCode, NodeId};

use crate::controller::{Call, ControllerRequest};
use crate::draft::Draft;
use crate::election::Election;

impl ControllerRequest for ElectLeadersRequest {
    const ATOMIC: bool = false;

    fn refuse(&self, _: i16, error: &ApiError) -> ElectLeadersResponse {
        let results = self
            .topic_partitions
            .iter()
            .flatten()
            .map(|topic| topic_result(&topic.topic, topic.partitions.iter().map(|&index| (index, error.clone()))));
        ElectLeadersResponse {
            error_code: error.code,
            replica_election_results: results.collect(),
            ..Default::default()
        }
    }

    fn decide(&self, draft: &mut Draft, _: Call) -> Result<ElectLeadersResponse, ApiError> {
        let election = match self.election_type {
            0 => Election::Preferred,
            1 => Election::Unclean,
            other => return Err(ErrorCode::INVALID_REQUEST.with(format!("Unknown election type {other}."))),
        };
        let image = draft.image().clone();
        let mut hold = |topic: &str, index| (index, elect(draft, topic, index, election).err().unwrap_or_default());
        let replica_election_results = match &self.topic_partitions {
            Some(topics) => (topics.iter())
                .map(|asked| {
                    topic_result(&asked.topic, asked.partitions.iter().map(|&index| hold(&asked.topic, index)))
                })
                .collect(),
            None => (image.topics())
                .map(|topic| {
                    let all = topic.partitions().map(|(index, _)| hold(&topic.name, index));
                    topic_result(&topic.name, all.filter(|(_, error)| error.code != ErrorCode::ELECTION_NOT_NEEDED))
                })
                .collect(),
        };
        Ok(ElectLeadersResponse { replica_election_results, ..Default::default() })
    }
}

fn topic_result(topic: &str, partitions: impl Iterator<Item = (i32, ApiError)>) -> ReplicaElectionResult {
    let results = partitions.map(|(partition_id, error)| PartitionResult {
        partition_id,
        error_code: error.code,
        error_message: error.message,
        ..Default::default()
    });
    ReplicaElectionResult { topic: topic.to_owned(), partition_result: results.collect(), ..Default::default() }
}

fn elect(draft: &mut Draft, name: &str, index: i32, election: Election) -> Result<(), ApiError> {
    let topic = draft.image().topic(name).ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)?;
    let partition = topic.partition(index).ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)?;
    let (needed, failure) = match election {
        Election::Preferred => {
            (partition.replicas.first() != Some(&partition.leader), ErrorCode::PREFERRED_LEADER_NOT_AVAILABLE)
        }
        _ => (partition.leader == NodeId::NONE, ErrorCode::ELIGIBLE_LEADERS_NOT_AVAILABLE),
    };
    if !needed {
        return Err(ErrorCode::ELECTION_NOT_NEEDED.into());
    }
    let (topic_id, rules) = (topic.id, draft.rules(topic, election));
    if draft.change_partition(topic_id, index, rules, |_| {}) { Ok(()) } else { Err(failure.into()) }
}
