//! Consumer groups of both protocols: their members and their committed offsets.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use bytes::Bytes;
use futures::future::join_all;
use kraftd_protocol::list_groups_response::ListedGroup;
use kraftd_protocol::offset_fetch_request::OffsetFetchRequestGroup;
use kraftd_protocol::{
    ConsumerGroupDescribeRequest, ConsumerProtocolAssignment, DescribeGroupsRequest, FindCoordinatorRequest,
    ListGroupsRequest, Message, OffsetFetchRequest, describe_groups_response,
};
use kraftd_wire::{ErrorCode, Field, NodeId, Reader, TopicPartition};

use super::offsets::Offsets;
use super::{Cluster, accept, endpoint, only};

pub struct Group {
    pub id: String,
    pub coordinator: NodeId,
    pub state: String,
    pub members: Vec<Member>,
    pub committed: Offsets,
}

pub struct Member {
    pub id: String,
    pub client_id: String,
    pub host: String,
    pub assigned: Vec<TopicPartition>,
}

impl Group {
    /// The member that each assigned partition has.
    pub fn owners(&self) -> BTreeMap<&TopicPartition, &Member> {
        self.members.iter().flat_map(|member| member.assigned.iter().map(move |name| (name, member))).collect()
    }
}

/// A message that a classic member has wrapped in bytes, with its version. A newer one only adds to the end.
pub fn embedded<M: Message>(bytes: Bytes) -> Option<(M, i16)> {
    let mut reader = Reader::new(bytes);
    let version = i16::read(&mut reader).ok()?.min(M::VERSIONS.max);
    Some((M::read_at(&mut reader, version).ok()?, version))
}

fn partitions(topic: &str, indexes: Vec<i32>) -> Vec<TopicPartition> {
    indexes.into_iter().map(|index| TopicPartition::new(topic, index)).collect()
}

fn classic_member(member: describe_groups_response::DescribedGroupMember, is_consumer: bool) -> Member {
    let assignment = embedded::<ConsumerProtocolAssignment>(member.member_assignment).filter(|_| is_consumer);
    let topics = assignment.into_iter().flat_map(|(assignment, _)| assignment.assigned_partitions);
    let assigned = topics.flat_map(|it| partitions(&it.topic, it.partitions)).collect();
    Member { id: member.member_id, client_id: member.client_id, host: member.client_host, assigned }
}

impl Cluster {
    /// The groups of `brokers` by name, each with its coordinator, and why any broker did not say.
    pub async fn list_groups(&self, brokers: &[NodeId]) -> (Vec<(NodeId, ListedGroup)>, Vec<String>) {
        let list = async |broker: &NodeId| -> Result<_> {
            let answer = self.call_broker(*broker, &ListGroupsRequest::default()).await?;
            accept(answer.error_code, None).with_context(|| format!("broker {broker}"))?;
            Ok(Vec::from_iter(answer.groups.into_iter().map(|group| (*broker, group))))
        };
        let (mut groups, mut failures) = (Vec::new(), Vec::new());
        for listed in join_all(brokers.iter().map(list)).await {
            match listed {
                Ok(listed) => groups.extend(listed),
                Err(error) => failures.push(format!("some groups are not listed: {error:#}")),
            }
        }
        groups.retain(|(_, group)| !["share", "streams"].contains(&group.protocol_type.as_str()));
        groups.sort_by(|(_, a), (_, b)| a.group_id.cmp(&b.group_id));
        (groups, failures)
    }

    pub async fn coordinator(&self, group: &str) -> Result<NodeId> {
        let request = FindCoordinatorRequest { coordinator_keys: vec![group.to_owned()], ..Default::default() };
        let found = only(self.call(&request).await?.coordinators)?;
        accept(found.error_code, found.error_message)?;
        self.addresses.borrow_mut().insert(found.node_id, endpoint(found.host, found.port));
        Ok(found.node_id)
    }

    /// A group that does not exist is `Dead`, with no members and no offsets.
    pub async fn group(&self, id: &str, coordinator: NodeId) -> Result<Group> {
        let (state, members) = self.members(id, coordinator).await?;
        Ok(Group { id: id.to_owned(), coordinator, state, members, committed: self.committed(id, coordinator).await? })
    }

    async fn members(&self, id: &str, coordinator: NodeId) -> Result<(String, Vec<Member>)> {
        let request = DescribeGroupsRequest { groups: vec![id.to_owned()], ..Default::default() };
        let classic = only(self.call_broker(coordinator, &request).await?.groups)?;
        if classic.error_code != ErrorCode::GROUP_ID_NOT_FOUND && classic.group_state != "Dead" {
            accept(classic.error_code, classic.error_message)?;
            let is_consumer = classic.protocol_type == "consumer";
            let members = classic.members.into_iter().map(|member| classic_member(member, is_consumer));
            return Ok((classic.group_state, members.collect()));
        }
        let request = ConsumerGroupDescribeRequest { group_ids: vec![id.to_owned()], ..Default::default() };
        let is_unserved = |error: &anyhow::Error| {
            let cause = error.downcast_ref::<kraftd_client::Error>().map(|error| &error.cause);
            matches!(cause, Some(kraftd_client::Cause::Unsupported { .. }))
        };
        let group = match self.call_broker(coordinator, &request).await {
            Err(error) if is_unserved(&error) => None,
            answer => Some(only(answer?.groups)?),
        };
        let is_absent = |code| [ErrorCode::GROUP_ID_NOT_FOUND, ErrorCode::UNSUPPORTED_VERSION].contains(&code);
        let Some(group) = group.filter(|it| !is_absent(it.error_code)) else { return Ok(("Dead".into(), Vec::new())) };
        accept(group.error_code, group.error_message)?;
        let members = group.members.into_iter().map(|member| {
            let topics = member.assignment.topic_partitions.into_iter();
            let assigned = topics.flat_map(|it| partitions(&it.topic_name, it.partitions)).collect();
            Member { id: member.member_id, client_id: member.client_id, host: member.client_host, assigned }
        });
        Ok((group.group_state, members.collect()))
    }

    pub async fn committed(&self, id: &str, coordinator: NodeId) -> Result<Offsets> {
        let groups = vec![OffsetFetchRequestGroup { group_id: id.to_owned(), topics: None, ..Default::default() }];
        let request = OffsetFetchRequest { groups, ..Default::default() };
        let group = only(self.call_broker(coordinator, &request).await?.groups)?;
        accept(group.error_code, None)?;
        let mut committed = Offsets::new();
        for topic in group.topics {
            for it in topic.partitions.into_iter().filter(|it| it.committed_offset.known().is_some()) {
                committed.insert(TopicPartition::new(topic.name.as_str(), it.partition_index), it.committed_offset);
            }
        }
        Ok(committed)
    }
}
