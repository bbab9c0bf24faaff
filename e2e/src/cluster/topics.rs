//! A cluster's topics: creating them, watching their partitions, and a small driver that writes and reads them.

use std::ops::Range;
use std::time::Duration;

use kraftd_protocol::create_topics_request::{CreatableReplicaAssignment, CreatableTopic};
use kraftd_protocol::delete_topics_request::DeleteTopicState;
use kraftd_protocol::metadata_request::MetadataRequestTopic;
use kraftd_protocol::metadata_response::{MetadataResponsePartition, MetadataResponseTopic};
use kraftd_protocol::{CreateTopicsRequest, DeleteTopicsRequest, InitProducerIdRequest, MetadataRequest};
use kraftd_wire::{ErrorCode, NodeId, Offset, ProducerId, Uuid};

use crate::requests::{self, EARLIEST, LATEST};
use crate::{Batch, Client, Cluster, eventually, records, within};

/// A topic, by both of the names that requests use.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Topic {
    pub name: String,
    pub id: Uuid,
}

/// An error that a retry may cure, for `eventually`. Any other fails the test.
#[track_caller]
fn retriable(code: ErrorCode) -> Result<(), ErrorCode> {
    assert!(code.is_ok() || code.is_retriable(), "the broker answered {code}");
    code.into_result()
}

fn describe(client: &mut Client, name: &str) -> MetadataResponseTopic {
    let topics = Some(vec![MetadataRequestTopic { name: Some(name.to_owned()), ..Default::default() }]);
    client.call(&MetadataRequest { topics, allow_auto_topic_creation: false, ..Default::default() }).topics.remove(0)
}

impl Cluster {
    /// Creates a topic, and waits until every running broker knows it and every partition's leader serves it.
    #[track_caller]
    pub fn create_topic(&self, name: &str, partitions: i32, replicas: i16, configs: &[(&str, &str)]) -> Topic {
        self.create(requests::creatable_topic(name, partitions, replicas, configs), partitions)
    }

    /// As [`Cluster::create_topic`], with each partition's replicas, of which the first leads.
    #[track_caller]
    pub fn create_topic_on(&self, name: &str, replicas: &[&[i32]], configs: &[(&str, &str)]) -> Topic {
        let assignments = (0..).zip(replicas).map(|(partition_index, ids)| CreatableReplicaAssignment {
            partition_index,
            broker_ids: ids.iter().copied().map(NodeId).collect(),
            ..Default::default()
        });
        let topic = requests::creatable_topic(name, -1, -1, configs);
        self.create(CreatableTopic { assignments: assignments.collect(), ..topic }, replicas.len() as i32)
    }

    #[track_caller]
    fn create(&self, topic: CreatableTopic, partitions: i32) -> Topic {
        let request = CreateTopicsRequest { topics: vec![topic], ..Default::default() };
        let created = self.client().call(&request).topics.remove(0);
        assert!(created.error_code.is_ok(), "cannot create a topic: {created:?}");
        let topic = self.topic(&created.name);
        for partition in 0..partitions {
            self.offset(&topic, partition, LATEST);
        }
        topic
    }

    #[track_caller]
    pub fn delete_topic(&self, topic: &Topic) {
        let topics = vec![DeleteTopicState { name: Some(topic.name.clone()), ..Default::default() }];
        let answer = self.client().call(&DeleteTopicsRequest { topics, timeout_ms: 30_000, ..Default::default() });
        assert!(answer.responses[0].error_code.is_ok(), "cannot delete a topic: {answer:?}");
    }

    /// Waits until every running broker says that every replica of every topic is in sync.
    #[track_caller]
    pub fn wait_until_in_sync(&self, limit: Duration) {
        for node in self.running(self.brokers()) {
            let mut client = self.connect(node.id());
            within(limit, &format!("node {} sees every replica in sync", node.id()), || {
                let topics = client.try_metadata().map_err(|error| error.to_string())?.topics;
                let mut partitions = topics.into_iter().flat_map(|topic| topic.partitions);
                let lagging = partitions.find(|it| it.isr_nodes.len() < it.replica_nodes.len());
                lagging.map_or(Ok(()), |partition| Err(format!("{partition:?}")))
            });
        }
    }

    /// Waits until every running broker knows a topic of this name.
    #[track_caller]
    pub fn topic(&self, name: &str) -> Topic {
        let mut id = Uuid::ZERO;
        for node in self.running(self.brokers()) {
            let mut client = self.connect(node.id());
            id = eventually(&format!("node {} knows {name}", node.id()), || {
                let topic = describe(&mut client, name);
                topic.error_code.into_result().map(|()| topic.topic_id)
            });
        }
        Topic { name: name.to_owned(), id }
    }

    /// A partition, as the first running broker sees it.
    #[track_caller]
    pub fn partition(&self, topic: &Topic, partition: i32) -> MetadataResponsePartition {
        eventually(&format!("{}-{partition} exists", topic.name), || {
            let described = describe(&mut self.client(), &topic.name);
            described.partitions.into_iter().find(|found| found.partition_index == partition)
        })
    }

    /// Waits until a running broker leads the partition.
    #[track_caller]
    pub fn leader(&self, topic: &Topic, partition: i32) -> NodeId {
        eventually(&format!("{}-{partition} has a running leader", topic.name), || {
            let state = self.partition(topic, partition);
            state.leader_id.known().filter(|&leader| self.node(leader).is_running()).ok_or(state)
        })
    }

    /// Waits until the ISR is exactly `expected`, in any order.
    #[track_caller]
    pub fn wait_for_isr(&self, topic: &Topic, partition: i32, expected: &[NodeId]) {
        eventually(&format!("the ISR of {}-{partition} is {expected:?}", topic.name), || {
            let isr = self.partition(topic, partition).isr_nodes;
            if isr.len() == expected.len() && expected.iter().all(|id| isr.contains(id)) { Ok(()) } else { Err(isr) }
        });
    }

    /// Moves each of `partitions` to `replicas`, and waits until exactly those are in sync.
    #[track_caller]
    pub fn reassign(&self, topic: &Topic, partitions: Range<i32>, replicas: &[NodeId]) {
        let answer = self.client().call(&requests::reassign(topic, partitions.clone(), replicas));
        let mut moves = answer.responses.iter().flat_map(|topic| &topic.partitions);
        assert!(answer.error_code.is_ok() && moves.all(|it| it.error_code.is_ok()), "cannot reassign: {answer:?}");
        partitions.for_each(|partition| self.wait_for_isr(topic, partition, replicas));
    }

    /// What the partition's leader answers to ListOffsets for `time`.
    #[track_caller]
    pub fn offset(&self, topic: &Topic, partition: i32, time: i64) -> Offset {
        eventually(&format!("the leader of {}-{partition} lists an offset", topic.name), || {
            let answer = self.connect(self.leader(topic, partition)).list_offset(topic, partition, time);
            retriable(answer.error_code).map(|()| answer.offset)
        })
    }

    /// A new id for an idempotent producer, whose epoch is 0.
    #[track_caller]
    pub fn producer_id(&self) -> ProducerId {
        eventually("a producer id is given", || {
            let answer = self.client().call(&InitProducerIdRequest { transactional_id: None, ..Default::default() });
            retriable(answer.error_code).map(|()| answer.producer_id)
        })
    }

    /// Writes `values` as one batch at acks=all, and returns its base offset.
    #[track_caller]
    pub fn write(&self, topic: &Topic, partition: i32, values: &[impl AsRef<str>]) -> Offset {
        self.write_batch(topic, partition, &Batch::of(values))
    }

    /// Retries as a producer does, so a batch without a producer id can be written twice if its leader changes.
    #[track_caller]
    pub fn write_batch(&self, topic: &Topic, partition: i32, batch: &Batch) -> Offset {
        eventually(&format!("{}-{partition} takes a write", topic.name), || {
            let answer = self.connect(self.leader(topic, partition)).produce(topic, partition, -1, batch.encode());
            retriable(answer.error_code).map(|()| answer.base_offset)
        })
    }

    /// The values from the log start offset to the high watermark. A tombstone is the empty text.
    #[track_caller]
    pub fn read(&self, topic: &Topic, partition: i32) -> Vec<String> {
        let (mut next, end) = (self.offset(topic, partition, EARLIEST), self.offset(topic, partition, LATEST));
        let mut values = Vec::new();
        while next < end {
            let (after, stored) = eventually(&format!("{}-{partition} serves offset {next}", topic.name), || {
                let answer = self.connect(self.leader(topic, partition)).fetch(topic, partition, next);
                retriable(answer.error_code)?;
                let after = records::next_offset(&answer.records).ok_or(ErrorCode::NONE)?;
                Ok::<_, ErrorCode>((after, records::decode(&answer.records)))
            });
            let wanted = stored.into_iter().filter(|record| (next..end).contains(&record.offset));
            values.extend(wanted.map(|record| record.value.unwrap_or_default()));
            next = after;
        }
        values
    }
}
