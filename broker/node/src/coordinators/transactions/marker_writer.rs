//! A partition's leader writes the marker that commits or aborts a transaction.

use std::sync::Arc;

use futures::future::join_all;
use kraftd_config::broker::REQUEST_TIMEOUT_MS;
use kraftd_coordinator::runtime::{Outcome, ProducerWrite};
use kraftd_log::TransactionCheck;
use kraftd_protocol::write_txn_markers_request::WritableTxnMarker;
use kraftd_protocol::write_txn_markers_response::{
    WritableTxnMarkerPartitionResult, WritableTxnMarkerResult, WritableTxnMarkerTopicResult,
};
use kraftd_replication::Acks;
use kraftd_wire::batch::{Marker, Producer, ValidBatch};
use kraftd_wire::{ErrorCode, millis};

use crate::coordinators::groups::Groups;
use crate::coordinators::runtime::Address;
use crate::internal_topics::OFFSETS_TOPIC;
use crate::replicas::{Append, Replicas};
use crate::shared::Shared;

pub(crate) struct MarkerWriter {
    shared: Arc<Shared>,
    replicas: Arc<Replicas>,
    groups: Arc<Groups>,
}

impl MarkerWriter {
    pub fn new(shared: &Arc<Shared>, replicas: &Arc<Replicas>, groups: &Arc<Groups>) -> Self {
        Self { shared: shared.clone(), replicas: replicas.clone(), groups: groups.clone() }
    }

    /// Writes one marker to all its partitions at once, and waits until each has replicated it.
    pub async fn write(&self, marker: &WritableTxnMarker) -> WritableTxnMarkerResult {
        let deadline = self.shared.after(millis(self.shared.config.settings.get(REQUEST_TIMEOUT_MS)));
        let mut writes = Vec::new();
        for topic in &marker.topics {
            for &index in &topic.partition_indexes {
                writes.push(self.shared.until(deadline, self.write_to(&topic.name, index, marker)));
            }
        }
        let mut outcomes = join_all(writes).await.into_iter();
        let mut of_partition = |&partition_index: &i32| {
            let outcome = outcomes.next().flatten().unwrap_or(Err(ErrorCode::REQUEST_TIMED_OUT));
            WritableTxnMarkerPartitionResult {
                partition_index,
                error_code: outcome.err().unwrap_or_default(),
                ..Default::default()
            }
        };
        let topics = marker.topics.iter().map(|topic| WritableTxnMarkerTopicResult {
            name: topic.name.clone(),
            partitions: topic.partition_indexes.iter().map(&mut of_partition).collect(),
            ..Default::default()
        });
        WritableTxnMarkerResult { producer_id: marker.producer_id, topics: topics.collect(), ..Default::default() }
    }

    async fn write_to(&self, topic: &str, index: i32, order: &WritableTxnMarker) -> Result<(), ErrorCode> {
        let partition = self.replicas.get(topic, index).ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)?;
        let producer = Producer { id: order.producer_id, epoch: order.producer_epoch };
        let marker = Marker { commit: order.transaction_result, coordinator_epoch: order.coordinator_epoch };
        let batch = marker.to_batch(producer, self.shared.now().unix_ms);
        let check = TransactionCheck::Marker { transaction_version: order.transaction_version.into() };
        if topic == OFFSETS_TOPIC {
            return self.write_among_offsets(index, ProducerWrite { batch, check }).await;
        }
        let batch = ValidBatch::trusted(batch).map_err(|error| error.code())?;
        let terms = Append { acks: Acks::All, transaction: check, leader_epoch: None };
        partition.append(batch, terms).await.map_err(|error| error.code)?.ack.await.into_result()
    }

    /// It goes through the group coordinator, which must see it at its place among its own records.
    async fn write_among_offsets(&self, index: i32, write: ProducerWrite<TransactionCheck>) -> Result<(), ErrorCode> {
        match self.groups.run(Address::Partition(index), move |_, _| Outcome::OnceAppended((), write)).await {
            Err(
                ErrorCode::NOT_COORDINATOR
                | ErrorCode::COORDINATOR_LOAD_IN_PROGRESS
                | ErrorCode::COORDINATOR_NOT_AVAILABLE,
            ) => Err(ErrorCode::NOT_LEADER_OR_FOLLOWER),
            outcome => outcome,
        }
    }
}
