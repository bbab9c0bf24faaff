//! Writes batches to one topic as an idempotent producer, so that a retry repeats nothing.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use kraftd_client::admin::accept;
use kraftd_protocol::produce_request::{PartitionProduceData, TopicProduceData};
use kraftd_protocol::{InitProducerIdRequest, ProduceRequest};
use kraftd_wire::batch::{BatchBuilder, Producer};
use kraftd_wire::{ErrorCode, LeaderEpoch, NodeId, Offset, Records, TopicPartition};

use crate::remote::{Cluster, only};

pub struct Appender<'a> {
    cluster: &'a Cluster,
    topic: &'a str,
    producer: Producer,
    leaders: BTreeMap<i32, NodeId>,
    written: BTreeMap<i32, i64>,
}

impl<'a> Appender<'a> {
    pub async fn new(cluster: &'a Cluster, topic: &'a str) -> Result<Self> {
        let request = InitProducerIdRequest { transactional_id: None, ..Default::default() };
        let ask = async || {
            let answer = cluster.ask(async |it| it.call(&request).await).await??;
            accept(answer.error_code, None)?;
            Ok(Producer { id: answer.producer_id, epoch: answer.producer_epoch })
        };
        let producer = cluster.patiently(ask).await.context("the cluster gives no producer id")?;
        Ok(Self { cluster, topic, producer, leaders: BTreeMap::new(), written: BTreeMap::new() })
    }

    /// How many records this has written to a partition.
    pub fn written(&self, partition: i32) -> i64 {
        self.written.get(&partition).copied().unwrap_or_default()
    }

    /// The partition's next batch.
    pub fn builder(&self, partition: i32) -> BatchBuilder {
        let sequence = self.written(partition) as i32 & i32::MAX;
        BatchBuilder::new(Offset(0), LeaderEpoch::NONE).producer(self.producer, sequence)
    }

    /// Gives the offset of the first record.
    pub async fn append(&mut self, partition: i32, batch: BatchBuilder) -> Result<Offset> {
        let Self { cluster, topic, .. } = *self;
        let name = TopicPartition::new(topic, partition);
        let count = batch.record_count() as i64;
        let records = Some(Records::Memory(batch.finish()));
        let partition_data = vec![PartitionProduceData { index: partition, records, ..Default::default() }];
        let topic_data = vec![TopicProduceData { name: topic.to_owned(), partition_data, ..Default::default() }];
        let request = ProduceRequest { acks: -1, timeout_ms: cluster.timeout_ms(), topic_data, ..Default::default() };
        let attempt = async || {
            let leader = match self.leaders.remove(&partition) {
                Some(leader) => leader,
                None => leader_of(cluster, &name).await?,
            };
            let answer = only(only(cluster.call_leader(leader, &request).await?.responses)?.partition_responses)?;
            accept(answer.error_code, answer.error_message)?;
            self.leaders.insert(partition, leader);
            Ok(answer.base_offset)
        };
        let offset = cluster.patiently(attempt).await.with_context(|| format!("cannot write to {name}"))?;
        *self.written.entry(partition).or_default() += count;
        Ok(offset)
    }
}

/// A topic that was just created may not be known to this broker yet.
pub async fn leader_of(cluster: &Cluster, name: &TopicPartition) -> Result<NodeId> {
    let view = cluster.view_of(&[&name.topic], false).await?;
    view.partition(name).map_err(|error| ErrorCode::LEADER_NOT_AVAILABLE.with(error.to_string()))?.led_by()
}
