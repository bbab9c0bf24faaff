//! A leader's request to change its ISR.

use std::collections::BTreeSet;

use kraftd_metadata::{Image, Partition};
use kraftd_protocol::alter_partition_request::PartitionData as Proposal;
use kraftd_protocol::alter_partition_response::{PartitionData, TopicData};
use kraftd_protocol::{AlterPartitionRequest, AlterPartitionResponse};
use kraftd_wire::{ApiError, BrokerEpoch, ErrorCode, NodeId, Uuid};

use crate::controller::{Call, ControllerRequest};
use crate::draft::Draft;
use crate::election::Election;

impl ControllerRequest for AlterPartitionRequest {
    const ATOMIC: bool = false;

    fn refuse(&self, _: i16, error: &ApiError) -> AlterPartitionResponse {
        AlterPartitionResponse { error_code: error.code, ..Default::default() }
    }

    fn decide(&self, draft: &mut Draft, _: Call) -> Result<AlterPartitionResponse, ApiError> {
        if !self.topics.is_empty() {
            draft.broker_at(self.broker_id, self.broker_epoch)?;
        }
        let mut proposals = self.topics.iter().flat_map(|topic| &topic.partitions);
        if proposals.any(|proposal| !matches!(proposal.leader_recovery_state, 0 | 1)) {
            return Err(ErrorCode::UNKNOWN_SERVER_ERROR.with("A leader recovery state must be 0 or 1."));
        }
        let topics = self.topics.iter().map(|topic| {
            let partitions = topic.partitions.iter().map(|proposal| {
                let altered = alter(draft, self.broker_id, topic.topic_id, proposal);
                let result = altered.unwrap_or_else(|error_code| PartitionData { error_code, ..Default::default() });
                PartitionData { partition_index: proposal.partition_index, ..result }
            });
            TopicData { topic_id: topic.topic_id, partitions: partitions.collect(), ..Default::default() }
        });
        Ok(AlterPartitionResponse { topics: topics.collect(), ..Default::default() })
    }
}

fn alter(draft: &mut Draft, sender: NodeId, topic_id: Uuid, proposal: &Proposal) -> Result<PartitionData, ErrorCode> {
    let index = proposal.partition_index;
    let topic = draft.image().topic_by_id(topic_id).ok_or(ErrorCode::UNKNOWN_TOPIC_ID)?;
    let partition = topic.partition(index).ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)?;
    check_epochs(partition, sender, proposal)?;
    let isr = checked_isr(draft.image(), partition, proposal)?;
    let rules = draft.rules(topic, Election::AsConfigured);
    draft.change_partition(topic_id, index, rules, |partition| {
        partition.isr = isr;
        partition.recovering = proposal.leader_recovery_state == 1;
    });
    // The change can finish a reassignment that removes the sender.
    let altered = draft.image().topic_by_id(topic_id).and_then(|topic| topic.partition(index));
    let altered = altered.filter(|partition| partition.leader == sender).ok_or(ErrorCode::NEW_LEADER_ELECTED)?;
    Ok(PartitionData {
        leader_id: altered.leader,
        leader_epoch: altered.leader_epoch,
        isr: altered.isr.clone(),
        leader_recovery_state: altered.recovering.into(),
        partition_epoch: altered.partition_epoch,
        ..Default::default()
    })
}

fn check_epochs(partition: &Partition, sender: NodeId, proposal: &Proposal) -> Result<(), ErrorCode> {
    if proposal.leader_epoch > partition.leader_epoch || proposal.partition_epoch > partition.partition_epoch {
        // The sender has seen metadata that this controller has not, so another one has taken over.
        Err(ErrorCode::NOT_CONTROLLER)
    } else if proposal.leader_epoch < partition.leader_epoch {
        Err(ErrorCode::FENCED_LEADER_EPOCH)
    } else if sender != partition.leader {
        Err(ErrorCode::INVALID_REQUEST)
    } else if proposal.partition_epoch < partition.partition_epoch {
        Err(ErrorCode::INVALID_UPDATE_VERSION)
    } else {
        Ok(())
    }
}

fn checked_isr(image: &Image, partition: &Partition, proposal: &Proposal) -> Result<Vec<NodeId>, ErrorCode> {
    // A version has only one of the two lists.
    let members = (proposal.new_isr.iter().map(|&id| (id, BrokerEpoch::NONE)))
        .chain(proposal.new_isr_with_epochs.iter().map(|member| (member.broker_id, member.broker_epoch)));
    let isr: Vec<_> = members.clone().map(|(id, _)| id).collect();
    let well_formed = isr.iter().all(|id| partition.replicas.contains(id))
        && BTreeSet::from_iter(&isr).len() == isr.len()
        && isr.contains(&partition.leader);
    let state_allowed = proposal.leader_recovery_state == 0 || (partition.recovering && isr.len() == 1);
    if !well_formed || !state_allowed {
        return Err(ErrorCode::INVALID_REQUEST);
    }
    // KIP-903: what a replica fetched before it restarted says nothing of its disk now.
    // A leader that does not know a replica's epoch sends none.
    let eligible = |(id, epoch)| {
        image.broker(id).is_some_and(|b| b.is_active() && [BrokerEpoch::NONE, b.epoch()].contains(&epoch))
    };
    if members.into_iter().all(eligible) { Ok(isr) } else { Err(ErrorCode::INELIGIBLE_REPLICA) }
}
