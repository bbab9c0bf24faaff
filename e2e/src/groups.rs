//! Requests of consumer groups, for tests to send as they are or to alter.

use std::collections::BTreeMap;

use bytes::Bytes;
use kraftd_protocol::join_group_request::JoinGroupRequestProtocol;
use kraftd_protocol::offset_commit_request::{OffsetCommitRequestPartition, OffsetCommitRequestTopic};
use kraftd_protocol::offset_fetch_request::{
    OffsetFetchRequestGroup, OffsetFetchRequestTopic, OffsetFetchRequestTopics,
};
use kraftd_protocol::sync_group_request::SyncGroupRequestAssignment;
use kraftd_protocol::{
    ConsumerGroupHeartbeatRequest, ConsumerProtocolSubscription, FindCoordinatorRequest, HeartbeatRequest,
    JoinGroupRequest, JoinGroupResponse, Message, OffsetCommitRequest, OffsetFetchRequest, SyncGroupRequest,
};
use kraftd_wire::{ErrorCode, LeaderEpoch, NodeId, Offset};

use crate::{Client, Cluster, Topic, eventually};

/// The running broker that has loaded `group`.
#[track_caller]
pub fn coordinator(cluster: &Cluster, group: &str) -> NodeId {
    eventually(&format!("group {group} has a coordinator"), || {
        let found = cluster.client().try_call(&find(group, 0)).ok()?.coordinators.pop()?.node_id;
        found.known().filter(|id| cluster.node(*id).is_running())?;
        let fetched = cluster.connect(found).try_call(&fetch(group, None)).ok()?;
        fetched.groups.first()?.error_code.is_ok().then_some(found)
    })
}

/// What `group` has committed for the first `partitions` of `topic`, with -1 for nothing.
#[track_caller]
pub fn committed(cluster: &Cluster, group: &str, topic: &Topic, partitions: i32) -> Vec<i64> {
    let request = fetch(group, Some((topic, &(0..partitions).collect::<Vec<_>>())));
    eventually(&format!("group {group} gives its offsets"), || {
        let topic = cluster.connect(coordinator(cluster, group)).call(&request).groups.pop()?.topics.pop()?;
        Some(topic.partitions.iter().map(|partition| partition.committed_offset.0).collect())
    })
}

/// A connection to each broker, for a test that has many groups. Each has one member, under KIP-848.
pub struct Brokers(BTreeMap<NodeId, Client>);

impl Brokers {
    const MEMBER: &str = "member";

    pub fn connect(cluster: &Cluster) -> Self {
        Self(cluster.brokers().into_iter().map(|id| (id, cluster.connect(id))).collect())
    }

    /// Asks the group's coordinator until it agrees.
    #[track_caller]
    pub fn ask<T>(&mut self, group: &str, mut ask: impl FnMut(&mut Client) -> (ErrorCode, T)) -> T {
        eventually(&format!("the coordinator of {group} agrees"), || {
            let found = self.0.values_mut().next().expect("there is a broker").call(&find(group, 0)).coordinators;
            let (error, answer) = ask(self.0.get_mut(&found[0].node_id).ok_or(found[0].error_code)?);
            error.into_result().map(|()| answer)
        })
    }

    /// Gives the member's epoch.
    #[track_caller]
    pub fn join(&mut self, group: &str, topic: &Topic) -> i32 {
        self.heartbeat(&consumer_join(group, Self::MEMBER, topic))
    }

    #[track_caller]
    pub fn leave(&mut self, group: &str) {
        self.heartbeat(&consumer_heartbeat(group, Self::MEMBER, -1));
    }

    #[track_caller]
    fn heartbeat(&mut self, request: &ConsumerGroupHeartbeatRequest) -> i32 {
        self.ask(&request.group_id, |client| {
            let answer = client.call(request);
            (answer.error_code, answer.member_epoch)
        })
    }

    #[track_caller]
    pub fn commit(&mut self, group: &str, generation_id_or_member_epoch: i32, topic: &Topic) {
        let member_id = Self::MEMBER.to_owned();
        let request = OffsetCommitRequest { generation_id_or_member_epoch, member_id, ..commit(group, topic, 0, 0) };
        self.ask(group, |client| (client.call(&request).topics[0].partitions[0].error_code, ()));
    }
}

pub fn find(key: &str, key_type: i8) -> FindCoordinatorRequest {
    FindCoordinatorRequest {
        key: key.to_owned(),
        key_type,
        coordinator_keys: vec![key.to_owned()],
        ..Default::default()
    }
}

/// The first join of a classic consumer of `topic`.
pub fn join(group: &str, topic: &Topic) -> JoinGroupRequest {
    let subscription = ConsumerProtocolSubscription { topics: vec![topic.name.clone()], ..Default::default() };
    let metadata = subscription.encode_prefixed(1);
    JoinGroupRequest {
        group_id: group.to_owned(),
        session_timeout_ms: 300_000,
        rebalance_timeout_ms: 300_000,
        protocol_type: "consumer".to_owned(),
        protocols: vec![JoinGroupRequestProtocol { name: "range".to_owned(), metadata, ..Default::default() }],
        ..Default::default()
    }
}

/// The sync of a member that gives itself `assignment`.
pub fn sync(group: &str, member: &JoinGroupResponse, assignment: impl Into<Bytes>) -> SyncGroupRequest {
    let member_id = member.member_id.clone();
    SyncGroupRequest {
        group_id: group.to_owned(),
        generation_id: member.generation_id,
        member_id: member_id.clone(),
        protocol_type: Some("consumer".to_owned()),
        protocol_name: Some("range".to_owned()),
        assignments: vec![SyncGroupRequestAssignment {
            member_id,
            assignment: assignment.into(),
            ..Default::default()
        }],
        ..Default::default()
    }
}

pub fn heartbeat(group: &str, member: &JoinGroupResponse) -> HeartbeatRequest {
    let (generation_id, member_id) = (member.generation_id, member.member_id.clone());
    HeartbeatRequest { group_id: group.to_owned(), generation_id, member_id, ..Default::default() }
}

/// The heartbeat with which a consumer of `topic` joins under KIP-848.
pub fn consumer_join(group: &str, member_id: &str, topic: &Topic) -> ConsumerGroupHeartbeatRequest {
    ConsumerGroupHeartbeatRequest {
        rebalance_timeout_ms: 300_000,
        subscribed_topic_names: Some(vec![topic.name.clone()]),
        topic_partitions: Some(Vec::new()),
        ..consumer_heartbeat(group, member_id, 0)
    }
}

/// A heartbeat of KIP-848 in which nothing has changed.
pub fn consumer_heartbeat(group: &str, member_id: &str, member_epoch: i32) -> ConsumerGroupHeartbeatRequest {
    let (group_id, member_id) = (group.to_owned(), member_id.to_owned());
    ConsumerGroupHeartbeatRequest { group_id, member_id, member_epoch, ..Default::default() }
}

/// A commit from a client that is no member.
pub fn commit(group: &str, topic: &Topic, partition_index: i32, offset: i64) -> OffsetCommitRequest {
    let partitions = vec![OffsetCommitRequestPartition {
        partition_index,
        committed_offset: Offset(offset),
        committed_leader_epoch: LeaderEpoch(0),
        committed_metadata: Some("note".to_owned()),
        ..Default::default()
    }];
    let topic =
        OffsetCommitRequestTopic { name: topic.name.clone(), topic_id: topic.id, partitions, ..Default::default() };
    OffsetCommitRequest { group_id: group.to_owned(), topics: vec![topic], ..Default::default() }
}

/// A fetch, at any version, of some partitions or of all that are committed.
pub fn fetch(group: &str, wanted: Option<(&Topic, &[i32])>) -> OffsetFetchRequest {
    let older = wanted.map(|(topic, indexes)| {
        vec![OffsetFetchRequestTopic {
            name: topic.name.clone(),
            partition_indexes: indexes.into(),
            ..Default::default()
        }]
    });
    let topics = wanted.map(|(topic, indexes)| {
        let (name, topic_id) = (topic.name.clone(), topic.id);
        vec![OffsetFetchRequestTopics { name, topic_id, partition_indexes: indexes.into(), ..Default::default() }]
    });
    let groups = vec![OffsetFetchRequestGroup { group_id: group.to_owned(), topics, ..Default::default() }];
    OffsetFetchRequest { group_id: group.to_owned(), topics: older, groups, ..Default::default() }
}
