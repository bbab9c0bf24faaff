//! Consumer groups of both protocols. A call about one group goes to its coordinator.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use bytes::Bytes;
use kraftd_protocol::describe_groups_response::DescribedGroupMember;
use kraftd_protocol::list_groups_response::ListedGroup;
use kraftd_protocol::offset_commit_request::{OffsetCommitRequestPartition, OffsetCommitRequestTopic};
use kraftd_protocol::offset_fetch_request::OffsetFetchRequestGroup;
use kraftd_protocol::{
    ApiKey, ConsumerGroupDescribeRequest, ConsumerProtocolAssignment, DeleteGroupsRequest, DescribeGroupsRequest,
    FindCoordinatorRequest, ListGroupsRequest, Message, OffsetCommitRequest, OffsetFetchRequest,
};
use kraftd_wire::{Endpoint, ErrorCode, Field, NodeId, Offset, Reader, TopicPartition};

use super::{Verdict, accept, by_topic, endpoint};
use crate::{Connection, Error};

// Earlier versions of the first two take no list of groups. Later ones of the last two name topics by id alone.
const FIND_COORDINATOR_VERSIONS: RangeInclusive<i16> = 4..=i16::MAX;
const OFFSET_FETCH_VERSIONS: RangeInclusive<i16> = 8..=9;
const OFFSET_COMMIT_VERSIONS: RangeInclusive<i16> = 0..=9;

const GROUP_KEY: i8 = 0;

/// The state of a group that does not exist.
const DEAD: &str = "Dead";

/// A group's state and members.
#[derive(Debug)]
pub struct Membership {
    pub state: String,
    pub members: Vec<Member>,
}

#[derive(Debug)]
pub struct Member {
    pub id: String,
    pub client_id: String,
    pub host: String,
    pub assigned: Vec<TopicPartition>,
}

/// A message that a classic member has wrapped in bytes, with its version. A newer one only adds to the end.
pub fn embedded<M: Message>(bytes: Bytes) -> Option<(M, i16)> {
    let mut reader = Reader::new(bytes);
    let version = i16::read(&mut reader).ok()?.min(M::VERSIONS.max);
    Some((M::read_at(&mut reader, version).ok()?, version))
}

pub(super) fn partitions(topic: &str, indexes: Vec<i32>) -> Vec<TopicPartition> {
    indexes.into_iter().map(|index| TopicPartition::new(topic, index)).collect()
}

fn classic_member(member: DescribedGroupMember, is_consumer: bool) -> Member {
    let assignment = embedded::<ConsumerProtocolAssignment>(member.member_assignment).filter(|_| is_consumer);
    let topics = assignment.into_iter().flat_map(|(assignment, _)| assignment.assigned_partitions);
    let assigned = topics.flat_map(|it| partitions(&it.topic, it.partitions)).collect();
    Member { id: member.member_id, client_id: member.client_id, host: member.client_host, assigned }
}

impl Connection {
    /// The groups that this broker coordinates.
    pub async fn list_groups(&mut self) -> Result<Vec<ListedGroup>, Error> {
        let answer = self.call(&ListGroupsRequest::default()).await?;
        self.accept(ApiKey::ListGroups, answer.error_code, None)?;
        Ok(answer.groups)
    }

    /// Any broker can say.
    pub async fn find_coordinator(&mut self, group: &str) -> Result<(NodeId, Endpoint), Error> {
        self.find_coordinator_of(GROUP_KEY, group).await
    }

    pub(super) async fn find_coordinator_of(&mut self, key_type: i8, key: &str) -> Result<(NodeId, Endpoint), Error> {
        let request = FindCoordinatorRequest { key_type, coordinator_keys: vec![key.to_owned()], ..Default::default() };
        let answer = self.call_within(FIND_COORDINATOR_VERSIONS, &request).await?;
        let found = self.only(answer.coordinators)?;
        self.accept(ApiKey::FindCoordinator, found.error_code, found.error_message)?;
        Ok((found.node_id, endpoint(found.host, found.port)))
    }

    /// A group that does not exist is `Dead`, with no members.
    pub async fn describe_group(&mut self, group: &str) -> Result<Membership, Error> {
        if let Some(classic) = self.describe_classic_group(group).await? {
            return Ok(classic);
        }
        if let Some(consumers) = self.describe_consumer_group(group).await? {
            return Ok(consumers);
        }
        let found = self.streams_membership(group).await?;
        Ok(found.unwrap_or_else(|| Membership { state: DEAD.to_owned(), members: Vec::new() }))
    }

    async fn describe_classic_group(&mut self, id: &str) -> Result<Option<Membership>, Error> {
        let answer = self.call(&DescribeGroupsRequest { groups: vec![id.to_owned()], ..Default::default() }).await?;
        let group = self.only(answer.groups)?;
        if group.error_code == ErrorCode::GROUP_ID_NOT_FOUND || group.group_state == DEAD {
            return Ok(None);
        }
        self.accept(ApiKey::DescribeGroups, group.error_code, group.error_message)?;
        let is_consumer = group.protocol_type == "consumer";
        let members = group.members.into_iter().map(|member| classic_member(member, is_consumer));
        Ok(Some(Membership { state: group.group_state, members: members.collect() }))
    }

    /// A node that does not serve the newer protocol has no such group.
    async fn describe_consumer_group(&mut self, id: &str) -> Result<Option<Membership>, Error> {
        let Ok(version) = self.version::<ConsumerGroupDescribeRequest>() else { return Ok(None) };
        let request = ConsumerGroupDescribeRequest { group_ids: vec![id.to_owned()], ..Default::default() };
        let answer = self.call_at(version, &request).await?;
        let group = self.only(answer.groups)?;
        if [ErrorCode::GROUP_ID_NOT_FOUND, ErrorCode::UNSUPPORTED_VERSION].contains(&group.error_code) {
            return Ok(None);
        }
        self.accept(ApiKey::ConsumerGroupDescribe, group.error_code, group.error_message)?;
        let members = group.members.into_iter().map(|member| {
            let topics = member.assignment.topic_partitions.into_iter();
            let assigned = topics.flat_map(|it| partitions(&it.topic_name, it.partitions)).collect();
            Member { id: member.member_id, client_id: member.client_id, host: member.client_host, assigned }
        });
        Ok(Some(Membership { state: group.group_state, members: members.collect() }))
    }

    pub async fn committed_offsets(&mut self, group: &str) -> Result<BTreeMap<TopicPartition, Offset>, Error> {
        let groups = vec![OffsetFetchRequestGroup { group_id: group.to_owned(), topics: None, ..Default::default() }];
        let request = OffsetFetchRequest { groups, ..Default::default() };
        let answer = self.call_within(OFFSET_FETCH_VERSIONS, &request).await?;
        let group = self.only(answer.groups)?;
        self.accept(ApiKey::OffsetFetch, group.error_code, None)?;
        let mut committed = BTreeMap::new();
        for topic in group.topics {
            for it in topic.partitions.into_iter().filter(|it| it.committed_offset.known().is_some()) {
                committed.insert(TopicPartition::new(topic.name.as_str(), it.partition_index), it.committed_offset);
            }
        }
        Ok(committed)
    }

    /// Commits from outside the group, which must have no members.
    pub async fn commit_offsets(
        &mut self,
        group: &str,
        offsets: &BTreeMap<TopicPartition, Offset>,
    ) -> Result<Vec<(TopicPartition, Verdict)>, Error> {
        self.commit_offsets_as(group, "", -1, offsets).await
    }

    /// Commits as a member of that generation.
    pub async fn commit_offsets_as(
        &mut self,
        group: &str,
        member: &str,
        generation: i32,
        offsets: &BTreeMap<TopicPartition, Offset>,
    ) -> Result<Vec<(TopicPartition, Verdict)>, Error> {
        let topics = by_topic(offsets.iter().map(|(name, &committed_offset)| {
            let partition_index = name.partition;
            (name, OffsetCommitRequestPartition { partition_index, committed_offset, ..Default::default() })
        }));
        let topic = |(name, partitions)| OffsetCommitRequestTopic { name, partitions, ..Default::default() };
        let topics = topics.into_iter().map(topic).collect();
        let request = OffsetCommitRequest {
            group_id: group.to_owned(),
            member_id: member.to_owned(),
            generation_id_or_member_epoch: generation,
            topics,
            ..Default::default()
        };
        let mut verdicts = Vec::new();
        for topic in self.call_within(OFFSET_COMMIT_VERSIONS, &request).await?.topics {
            for it in topic.partitions {
                let name = TopicPartition::new(topic.name.as_str(), it.partition_index);
                verdicts.push((name, accept(it.error_code, None)));
            }
        }
        Ok(verdicts)
    }

    pub async fn delete_group(&mut self, group: &str) -> Result<(), Error> {
        let request = DeleteGroupsRequest { groups_names: vec![group.to_owned()], ..Default::default() };
        let answer = self.call(&request).await?;
        let result = self.only(answer.results)?;
        self.accept(ApiKey::DeleteGroups, result.error_code, result.error_message)
    }
}
