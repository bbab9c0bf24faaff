//! Moving partitions to other brokers (KIP-455). A move ends in `election`, once the new replicas are in sync.

use kraftd_config::topic;
use kraftd_metadata::{Partition, Topic};
use kraftd_protocol::alter_partition_reassignments_request::ReassignablePartition;
use kraftd_protocol::alter_partition_reassignments_response::{
    ReassignablePartitionResponse, ReassignableTopicResponse,
};
use kraftd_protocol::list_partition_reassignments_response::{OngoingPartitionReassignment, OngoingTopicReassignment};
use kraftd_protocol::{
    AlterPartitionReassignmentsRequest, AlterPartitionReassignmentsResponse, ListPartitionReassignmentsRequest,
    ListPartitionReassignmentsResponse,
};
use kraftd_wire::{ApiError, ErrorCode, NodeId};

use crate::assignment::{check_replicas, invalid_assignment};
use crate::controller::{Call, ControllerRequest};
use crate::directories::initial_directory;
use crate::draft::Draft;
use crate::election::{Election, end_reassignment};

impl ControllerRequest for AlterPartitionReassignmentsRequest {
    const ATOMIC: bool = true;

    fn refuse(&self, _: i16, error: &ApiError) -> AlterPartitionReassignmentsResponse {
        let response = respond(self, |_, _| Err(error.clone()));
        AlterPartitionReassignmentsResponse { error_code: error.code, error_message: error.message.clone(), ..response }
    }

    fn decide(&self, draft: &mut Draft, _: Call) -> Result<AlterPartitionReassignmentsResponse, ApiError> {
        Ok(respond(self, |name, asked| {
            let index = asked.partition_index;
            let topic = draft.image().topic(name).ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)?.clone();
            let partition = topic.partition(index).ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)?;
            let (election, target) = match &asked.replicas {
                Some(replicas) => {
                    (Election::Clean, started(draft, partition, replicas, self.allow_replication_factor_change)?)
                }
                None => (Election::AsConfigured, cancelled(draft, &topic, partition)?),
            };
            draft.change_partition(topic.id, index, draft.rules(&topic, election), |partition| *partition = target);
            Ok(())
        }))
    }
}

fn respond(
    request: &AlterPartitionReassignmentsRequest,
    mut alter: impl FnMut(&str, &ReassignablePartition) -> Result<(), ApiError>,
) -> AlterPartitionReassignmentsResponse {
    let responses = request.topics.iter().map(|topic| {
        let partitions = topic.partitions.iter().map(|asked| {
            let ApiError { code: error_code, message: error_message } =
                alter(&topic.name, asked).err().unwrap_or_default();
            let partition_index = asked.partition_index;
            ReassignablePartitionResponse { partition_index, error_code, error_message, ..Default::default() }
        });
        ReassignableTopicResponse { name: topic.name.clone(), partitions: partitions.collect(), ..Default::default() }
    });
    AlterPartitionReassignmentsResponse {
        allow_replication_factor_change: request.allow_replication_factor_change,
        error_message: None,
        responses: responses.collect(),
        ..Default::default()
    }
}

fn without(replicas: &[NodeId], dropped: &[NodeId]) -> Vec<NodeId> {
    replicas.iter().copied().filter(|id| !dropped.contains(id)).collect()
}

/// `partition`, on its way to `wanted`. This replaces a move that is under way.
fn started(draft: &Draft, partition: &Partition, wanted: &[NodeId], may_resize: bool) -> Result<Partition, ApiError> {
    check_replicas(draft.image(), wanted)?;
    let factor = without(&partition.replicas, &partition.removing).len();
    if !may_resize && wanted.len() != factor {
        let message = format!("The replication factor would change from {factor} to {}.", wanted.len());
        return Err(ErrorCode::INVALID_REPLICATION_FACTOR.with(message));
    }
    let mut adding = without(wanted, &without(&partition.replicas, &partition.adding));
    let mut removing = without(&partition.replicas, wanted);
    adding.sort();
    removing.sort();
    let replicas = [wanted, &removing].concat();
    let directory = |&id: &NodeId| partition.directory(id).unwrap_or_else(|| initial_directory(draft.image(), id));
    let directories = replicas.iter().map(directory).collect();
    Ok(Partition { replicas, directories, adding, removing, ..partition.clone() })
}

/// `partition`, without the replicas that it was gaining.
fn cancelled(draft: &Draft, topic: &Topic, partition: &Partition) -> Result<Partition, ApiError> {
    if !partition.is_reassigning() {
        return Err(ErrorCode::NO_REASSIGNMENT_IN_PROGRESS.into());
    }
    let mut target = partition.clone();
    end_reassignment(&mut target, without(&partition.replicas, &partition.adding));
    let may_lose_records = || draft.topic_config(&topic.name).get(topic::UNCLEAN_LEADER_ELECTION_ENABLE);
    if target.replicas.is_empty() || target.isr.is_empty() && !may_lose_records() {
        return Err(invalid_assignment(
            "None of the old replicas is in sync, so cancelling would need an unclean leader election.",
        ));
    }
    Ok(target)
}

impl ControllerRequest for ListPartitionReassignmentsRequest {
    const ATOMIC: bool = true;

    fn refuse(&self, _: i16, error: &ApiError) -> ListPartitionReassignmentsResponse {
        let error_message = error.message.clone();
        ListPartitionReassignmentsResponse { error_code: error.code, error_message, ..Default::default() }
    }

    fn decide(&self, draft: &mut Draft, _: Call) -> Result<ListPartitionReassignmentsResponse, ApiError> {
        let image = draft.image();
        let topics = match &self.topics {
            None => image.topics().filter_map(|topic| ongoing(topic, topic.partitions())).collect(),
            Some(topics) => (topics.iter())
                .filter_map(|asked| {
                    let topic = image.topic(&asked.name)?;
                    ongoing(
                        topic,
                        asked.partition_indexes.iter().filter_map(|&index| Some((index, topic.partition(index)?))),
                    )
                })
                .collect(),
        };
        Ok(ListPartitionReassignmentsResponse { topics, error_message: None, ..Default::default() })
    }
}

fn ongoing<'a>(
    topic: &Topic,
    partitions: impl Iterator<Item = (i32, &'a Partition)>,
) -> Option<OngoingTopicReassignment> {
    let moving = partitions.filter(|(_, partition)| partition.is_reassigning());
    let partitions: Vec<_> = moving
        .map(|(partition_index, partition)| OngoingPartitionReassignment {
            partition_index,
            replicas: partition.replicas.clone(),
            adding_replicas: partition.adding.clone(),
            removing_replicas: partition.removing.clone(),
            ..Default::default()
        })
        .collect();
    (!partitions.is_empty()).then(|| OngoingTopicReassignment {
        name: topic.name.to_string(),
        partitions,
        ..Default::default()
    })
}
