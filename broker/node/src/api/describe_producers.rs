//! DescribeProducers: what a replica remembers of the producers that write to it.

use std::collections::{BTreeMap, BTreeSet};

use kraftd_log::Log;
use kraftd_protocol::describe_producers_response::{PartitionResponse, ProducerState, TopicResponse};
use kraftd_protocol::{DescribeProducersRequest, DescribeProducersResponse};
use kraftd_wire::{ErrorCode, Offset};

use crate::call::Call;
use crate::replicas::Replicas;

pub(super) async fn describe_producers(
    replicas: &Replicas,
    _: &Call,
    request: DescribeProducersRequest,
) -> DescribeProducersResponse {
    let metadata = replicas.shared.metadata.get();
    // Each answer can be large, so asking twice must not double it.
    let mut asked = BTreeMap::<_, BTreeSet<_>>::new();
    let topics = request.topics.into_iter().map(|mut topic| {
        let seen = asked.entry(topic.name.clone()).or_default();
        topic.partition_indexes.retain(|index| seen.insert(*index));
        let partitions = topic.partition_indexes.iter().map(|&partition_index| {
            let found = replicas.find(metadata.image.topic(&topic.name), partition_index);
            let (active_producers, error_code) = match found.and_then(|it| it.try_inspect(producers)) {
                Ok(producers) => (producers, ErrorCode::NONE),
                Err(code) => (Vec::new(), code),
            };
            PartitionResponse { partition_index, error_code, active_producers, ..Default::default() }
        });
        TopicResponse { partitions: partitions.collect(), name: topic.name, ..Default::default() }
    });
    DescribeProducersResponse { topics: topics.collect(), ..Default::default() }
}

fn producers(log: &Log) -> Vec<ProducerState> {
    let states = log.active_producers().map(|active| ProducerState {
        producer_id: active.producer.id,
        producer_epoch: active.producer.epoch.into(),
        last_sequence: active.last_sequence,
        last_timestamp: active.last_timestamp,
        coordinator_epoch: active.coordinator_epoch,
        current_txn_start_offset: active.transaction_start.unwrap_or(Offset::NONE),
        ..Default::default()
    });
    states.collect()
}
