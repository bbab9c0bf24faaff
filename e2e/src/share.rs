//! Requests of share groups, for tests to send as they are or to alter.

use kraftd_protocol::describe_share_group_offsets_request::{
    DescribeShareGroupOffsetsRequestGroup, DescribeShareGroupOffsetsRequestTopic,
};
use kraftd_protocol::incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
use kraftd_protocol::share_fetch_response::PartitionData;
use kraftd_protocol::*;
use kraftd_wire::{ErrorCode, Offset, Uuid};

use crate::{Client, Cluster, Topic, eventually, groups};

pub const GAP: i8 = 0;
pub const ACCEPT: i8 = 1;
pub const RELEASE: i8 = 2;
pub const REJECT: i8 = 3;
pub const RENEW: i8 = 4;
const GROUP_RESOURCE: i8 = 32;

/// The first offset, the last, and one type for all or a type for each.
pub type Ack<'a> = (i64, i64, &'a [i8]);

pub fn join(group: &str, member_id: &str, topic: &Topic) -> ShareGroupHeartbeatRequest {
    ShareGroupHeartbeatRequest {
        subscribed_topic_names: Some(vec![topic.name.clone()]),
        ..heartbeat(group, member_id, 0)
    }
}

pub fn heartbeat(group: &str, member_id: &str, member_epoch: i32) -> ShareGroupHeartbeatRequest {
    ShareGroupHeartbeatRequest {
        group_id: group.to_owned(),
        member_id: member_id.to_owned(),
        member_epoch,
        ..Default::default()
    }
}

pub fn describe(group: &str) -> ShareGroupDescribeRequest {
    ShareGroupDescribeRequest { group_ids: vec![group.to_owned()], ..Default::default() }
}

/// Of some partitions, or of all that the group has.
pub fn offsets(group: &str, wanted: Option<(&Topic, &[i32])>) -> DescribeShareGroupOffsetsRequest {
    let topics = wanted.map(|(topic, partitions)| {
        let topic_name = topic.name.clone();
        vec![DescribeShareGroupOffsetsRequestTopic { topic_name, partitions: partitions.into(), ..Default::default() }]
    });
    let group = DescribeShareGroupOffsetsRequestGroup { group_id: group.to_owned(), topics, ..Default::default() };
    DescribeShareGroupOffsetsRequest { groups: vec![group], ..Default::default() }
}

pub fn alter(group: &str, topic: &Topic, partition_index: i32, start: i64) -> AlterShareGroupOffsetsRequest {
    use alter_share_group_offsets_request::{
        AlterShareGroupOffsetsRequestPartition, AlterShareGroupOffsetsRequestTopic,
    };
    let partition =
        AlterShareGroupOffsetsRequestPartition { partition_index, start_offset: Offset(start), ..Default::default() };
    let topic = AlterShareGroupOffsetsRequestTopic {
        topic_name: topic.name.clone(),
        partitions: vec![partition],
        ..Default::default()
    };
    AlterShareGroupOffsetsRequest { group_id: group.to_owned(), topics: vec![topic], ..Default::default() }
}

pub fn delete_offsets(group: &str, topic: &Topic) -> DeleteShareGroupOffsetsRequest {
    use delete_share_group_offsets_request::DeleteShareGroupOffsetsRequestTopic;
    let topic = DeleteShareGroupOffsetsRequestTopic { topic_name: topic.name.clone(), ..Default::default() };
    DeleteShareGroupOffsetsRequest { group_id: group.to_owned(), topics: vec![topic], ..Default::default() }
}

pub fn settings(group: &str, values: &[(&str, &str)]) -> IncrementalAlterConfigsRequest {
    let config = |&(name, value): &(&str, &str)| AlterableConfig {
        name: name.into(),
        value: Some(value.into()),
        ..Default::default()
    };
    let resource = AlterConfigsResource {
        resource_type: GROUP_RESOURCE,
        resource_name: group.to_owned(),
        configs: values.iter().map(config).collect(),
        ..Default::default()
    };
    IncrementalAlterConfigsRequest { resources: vec![resource], ..Default::default() }
}

/// Brokers have these settings once they know a topic that is created afterwards.
#[track_caller]
pub fn configure(cluster: &Cluster, group: &str, values: &[(&str, &str)]) {
    let answer = cluster.client().call(&settings(group, values));
    assert!(answer.responses[0].error_code.is_ok(), "{answer:?}");
}

/// Has a group, which is created if need be, begin at this offset of the first partition.
#[track_caller]
pub fn start_at(cluster: &Cluster, group: &str, topic: &Topic, start: i64) {
    eventually("the group's start is set", || {
        let answer = cluster.connect(coordinator(cluster, group)).call(&alter(group, topic, 0, start));
        let is_done = answer.error_code.is_ok() && answer.responses[0].partitions[0].error_code.is_ok();
        if is_done { Ok(()) } else { Err(answer) }
    });
}

/// The running broker that has loaded `group`.
#[track_caller]
pub fn coordinator(cluster: &Cluster, group: &str) -> kraftd_wire::NodeId {
    eventually(&format!("share group {group} has a coordinator"), || {
        let found = cluster.client().try_call(&groups::find(group, 0)).ok()?.coordinators.pop()?.node_id.known()?;
        let described = cluster.node(found).is_running().then(|| cluster.connect(found).call(&describe(group)))?;
        (!described.groups[0].error_code.is_retriable()).then_some(found)
    })
}

/// The start offset and the lag of each partition that the group has, in order.
#[track_caller]
pub fn standing(cluster: &Cluster, group: &str) -> Vec<(i64, i64)> {
    let answer = cluster.connect(coordinator(cluster, group)).call(&offsets(group, None));
    let mut partitions = Vec::from_iter(answer.groups.iter().flat_map(|it| &it.topics).flat_map(|it| &it.partitions));
    partitions.sort_by_key(|it| it.partition_index);
    partitions.iter().map(|it| (it.start_offset.0, it.lag)).collect()
}

/// A member's session with the leader of a topic's first partition. It needs no heartbeats.
pub struct Session {
    pub client: Client,
    pub epoch: i32,
    group: String,
    member_id: String,
    topic_id: Uuid,
}

macro_rules! batches {
    ($module:ident, $acks:ident) => {
        Vec::from_iter($acks.iter().map(|&(first, last, types)| $module::AcknowledgementBatch {
            first_offset: Offset(first),
            last_offset: Offset(last),
            acknowledge_types: types.into(),
            ..Default::default()
        }))
    };
}

impl Session {
    pub fn new(cluster: &Cluster, group: &str, member: u128, topic: &Topic) -> Self {
        let client = cluster.connect(cluster.leader(topic, 0));
        Self { client, epoch: 0, group: group.to_owned(), member_id: Uuid(member).to_string(), topic_id: topic.id }
    }

    fn next_epoch(&mut self) -> i32 {
        self.epoch += 1;
        self.epoch - 1
    }

    /// The session's next request, as a fetch.
    pub fn fetch(&mut self, acks: &[Ack]) -> ShareFetchRequest {
        use share_fetch_request::{FetchPartition, FetchTopic};
        let partition =
            FetchPartition { acknowledgement_batches: batches!(share_fetch_request, acks), ..Default::default() };
        ShareFetchRequest {
            share_session_epoch: self.next_epoch(),
            group_id: Some(self.group.clone()),
            member_id: Some(self.member_id.clone()),
            max_wait_ms: 100,
            min_bytes: 1,
            max_records: 500,
            batch_size: 500,
            topics: vec![FetchTopic { topic_id: self.topic_id, partitions: vec![partition], ..Default::default() }],
            ..Default::default()
        }
    }

    /// The session's next request, as one that only acknowledges.
    pub fn acknowledge(&mut self, acks: &[Ack]) -> ShareAcknowledgeRequest {
        use share_acknowledge_request::{AcknowledgePartition, AcknowledgeTopic};
        let acknowledgement_batches = batches!(share_acknowledge_request, acks);
        let partitions = vec![AcknowledgePartition { acknowledgement_batches, ..Default::default() }];
        ShareAcknowledgeRequest {
            share_session_epoch: self.next_epoch(),
            group_id: Some(self.group.clone()),
            member_id: Some(self.member_id.clone()),
            is_renew_ack: acks.iter().any(|(.., types)| types.contains(&RENEW)),
            topics: vec![AcknowledgeTopic { topic_id: self.topic_id, partitions, ..Default::default() }],
            ..Default::default()
        }
    }

    /// Acknowledges, and gives the partition's error.
    #[track_caller]
    pub fn say(&mut self, acks: &[Ack]) -> ErrorCode {
        let request = self.acknowledge(acks);
        let answer = self.client.call(&request);
        assert!(answer.error_code.is_ok(), "{answer:?}");
        answer.responses[0].partitions[0].error_code
    }

    /// Fetches until records come, with requests that `alter` has changed.
    #[track_caller]
    pub fn take_with(&mut self, alter: impl Fn(&mut ShareFetchRequest)) -> PartitionData {
        eventually("records are delivered", || {
            let mut request = self.fetch(&[]);
            alter(&mut request);
            let answer = self.client.call(&request);
            assert!(answer.error_code.is_ok(), "{answer:?}");
            let found = answer.responses.first().and_then(|topic| topic.partitions.first());
            found.filter(|it| !it.acquired_records.is_empty()).cloned().ok_or_else(|| format!("{answer:?}"))
        })
    }

    /// Fetches until `count` records have come. Gives the offset and the delivery count of each.
    #[track_caller]
    pub fn take(&mut self, count: usize) -> Vec<(i64, i16)> {
        let mut all = Vec::new();
        while all.len() < count {
            all.extend(deliveries(&self.take_with(|_| {})));
        }
        all.sort();
        all
    }
}

/// The offset and the delivery count of each record that was acquired.
pub fn deliveries(answer: &PartitionData) -> Vec<(i64, i16)> {
    let ranges = answer.acquired_records.iter();
    ranges.flat_map(|it| (it.first_offset.0..=it.last_offset.0).map(|offset| (offset, it.delivery_count))).collect()
}
