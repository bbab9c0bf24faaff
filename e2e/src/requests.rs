//! Plain requests about one partition, valid at every version, for a test to send or to alter.

use std::ops::Range;

use bytes::Bytes;
use kraftd_protocol::alter_partition_reassignments_request::{ReassignablePartition, ReassignableTopic};
use kraftd_protocol::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use kraftd_protocol::delete_records_request::{DeleteRecordsPartition, DeleteRecordsTopic};
use kraftd_protocol::fetch_request::{FetchPartition, FetchTopic};
use kraftd_protocol::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kraftd_protocol::produce_request::{PartitionProduceData, TopicProduceData};
use kraftd_protocol::{
    AlterPartitionReassignmentsRequest, DeleteRecordsRequest, FetchRequest, ListOffsetsRequest, ProduceRequest,
};
use kraftd_wire::{NodeId, Offset};

use crate::Topic;

/// The `time` of [`list_offsets`] that asks for the high watermark.
pub const LATEST: i64 = -1;
/// The `time` of [`list_offsets`] that asks for the log start offset.
pub const EARLIEST: i64 = -2;

const TIMEOUT_MS: i32 = 20_000;

pub fn produce(topic: &Topic, partition: i32, acks: i16, batch: Bytes) -> ProduceRequest {
    let partition = PartitionProduceData { index: partition, records: Some(batch.into()), ..Default::default() };
    let topic = TopicProduceData {
        name: topic.name.clone(),
        topic_id: topic.id,
        partition_data: vec![partition],
        ..Default::default()
    };
    ProduceRequest { acks, timeout_ms: TIMEOUT_MS, topic_data: vec![topic], ..Default::default() }
}

/// A consumer's fetch that does not wait.
pub fn fetch(topic: &Topic, partition: i32, fetch_offset: Offset) -> FetchRequest {
    let partition = FetchPartition { partition, fetch_offset, partition_max_bytes: 1 << 20, ..Default::default() };
    let topic =
        FetchTopic { topic: topic.name.clone(), topic_id: topic.id, partitions: vec![partition], ..Default::default() };
    FetchRequest { topics: vec![topic], ..Default::default() }
}

pub fn list_offsets(topic: &Topic, partition: i32, time: i64) -> ListOffsetsRequest {
    let partition = ListOffsetsPartition { partition_index: partition, timestamp: time, ..Default::default() };
    let topic = ListOffsetsTopic { name: topic.name.clone(), partitions: vec![partition], ..Default::default() };
    ListOffsetsRequest { replica_id: NodeId::NONE, topics: vec![topic], timeout_ms: TIMEOUT_MS, ..Default::default() }
}

pub fn delete_records(topic: &Topic, partition: i32, offset: Offset) -> DeleteRecordsRequest {
    let partition = DeleteRecordsPartition { partition_index: partition, offset, ..Default::default() };
    let topic = DeleteRecordsTopic { name: topic.name.clone(), partitions: vec![partition], ..Default::default() };
    DeleteRecordsRequest { topics: vec![topic], timeout_ms: TIMEOUT_MS, ..Default::default() }
}

/// Moves each of `partitions` to `replicas`.
pub fn reassign(topic: &Topic, partitions: Range<i32>, replicas: &[NodeId]) -> AlterPartitionReassignmentsRequest {
    let moved = |partition_index| ReassignablePartition {
        partition_index,
        replicas: Some(replicas.to_vec()),
        ..Default::default()
    };
    let topic = ReassignableTopic {
        name: topic.name.clone(),
        partitions: partitions.map(moved).collect(),
        ..Default::default()
    };
    AlterPartitionReassignmentsRequest { topics: vec![topic], timeout_ms: TIMEOUT_MS, ..Default::default() }
}

/// One topic of a CreateTopics request.
pub fn creatable_topic(name: &str, partitions: i32, replicas: i16, configs: &[(&str, &str)]) -> CreatableTopic {
    let config = |&(name, value): &(&str, &str)| CreatableTopicConfig {
        name: name.to_owned(),
        value: Some(value.to_owned()),
        ..Default::default()
    };
    CreatableTopic {
        name: name.to_owned(),
        num_partitions: partitions,
        replication_factor: replicas,
        configs: configs.iter().map(config).collect(),
        ..Default::default()
    }
}
