//! Adding partitions to a transaction, for a client or for a partition's leader.

use std::collections::BTreeSet;
use std::sync::Arc;

use kraftd_config::broker::OFFSETS_TOPIC_NUM_PARTITIONS;
use kraftd_coordinator::runtime::partition_for;
use kraftd_coordinator::transaction::{Protocol, error_at_version};
use kraftd_protocol::add_partitions_to_txn_request::{AddPartitionsToTxnTopic, AddPartitionsToTxnTransaction};
use kraftd_protocol::add_partitions_to_txn_response::{
    AddPartitionsToTxnPartitionResult, AddPartitionsToTxnResult, AddPartitionsToTxnTopicResult,
};
use kraftd_protocol::{
    AddOffsetsToTxnRequest, AddOffsetsToTxnResponse, AddPartitionsToTxnRequest, AddPartitionsToTxnResponse,
};
use kraftd_wire::batch::Producer;
use kraftd_wire::{ErrorCode, TopicPartition};

use super::FENCED_VERSION;
use crate::broker::Broker;
use crate::call::Call;
use crate::coordination::Coordinator;
use crate::groups::Groups;

/// From this version on the request comes from brokers, which add only under transaction version 2.
const BROKERS_VERSION: i16 = 4;

pub(crate) async fn add_partitions_to_txn(
    broker: &Arc<Broker>,
    call: &Call,
    request: AddPartitionsToTxnRequest,
) -> AddPartitionsToTxnResponse {
    let mut response = AddPartitionsToTxnResponse::default();
    if call.version() >= BROKERS_VERSION {
        for transaction in request.transactions {
            let topic_results = add(broker, &transaction, call.version()).await;
            let transactional_id = transaction.transactional_id;
            response.results_by_transaction.push(AddPartitionsToTxnResult {
                transactional_id,
                topic_results,
                ..Default::default()
            });
        }
    } else {
        let transaction = AddPartitionsToTxnTransaction {
            transactional_id: request.v3_and_below_transactional_id,
            producer_id: request.v3_and_below_producer_id,
            producer_epoch: request.v3_and_below_producer_epoch,
            topics: request.v3_and_below_topics,
            ..Default::default()
        };
        response.results_by_topic_v3_and_below = add(broker, &transaction, call.version()).await;
    }
    response
}

/// Adds all the partitions or none, or with `verify_only` says of each whether it has been added.
pub(super) async fn add(
    broker: &Broker,
    transaction: &AddPartitionsToTxnTransaction,
    version: i16,
) -> Vec<AddPartitionsToTxnTopicResult> {
    let AddPartitionsToTxnTransaction { transactional_id: id, topics, .. } = transaction;
    let producer = Producer { id: transaction.producer_id, epoch: transaction.producer_epoch };
    let metadata = broker.shared.metadata.get();
    let is_unknown = |name: &TopicPartition| metadata.image.partition(&name.topic, name.partition).is_none();
    let partitions: BTreeSet<TopicPartition> = topics.iter().flat_map(partitions_of).collect();
    if partitions.iter().any(is_unknown) {
        let errors = [ErrorCode::OPERATION_NOT_ATTEMPTED, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION];
        return results(topics, version, |name| Err(errors[usize::from(is_unknown(name))]));
    }
    let answer = if transaction.verify_only {
        let topics = topics.clone();
        broker
            .transactions
            .read(id, move |shard, id| results(&topics, version, |name| shard.verify_partition(id, producer, name)))
            .await
    } else {
        let protocol = if version >= BROKERS_VERSION { Protocol::EpochBump } else { Protocol::Classic };
        let added = broker
            .transactions
            .run(id, move |shard, id, now| shard.add_partitions(id, producer, &partitions, protocol, now));
        added.await.map(|()| results(topics, version, |_| Ok(())))
    };
    answer.unwrap_or_else(|error| results(topics, version, |_| Err(error)))
}

fn partitions_of(topic: &AddPartitionsToTxnTopic) -> impl Iterator<Item = TopicPartition> {
    let name: Arc<str> = topic.name.as_str().into();
    topic.partitions.iter().map(move |index| TopicPartition::new(name.clone(), *index))
}

fn results(
    topics: &[AddPartitionsToTxnTopic],
    version: i16,
    outcome: impl Fn(&TopicPartition) -> Result<(), ErrorCode>,
) -> Vec<AddPartitionsToTxnTopicResult> {
    let of_partition = |name: TopicPartition| AddPartitionsToTxnPartitionResult {
        partition_index: name.partition,
        partition_error_code: error_at_version(outcome(&name).err().unwrap_or_default(), version >= FENCED_VERSION),
        ..Default::default()
    };
    let of_topic = |topic: &AddPartitionsToTxnTopic| AddPartitionsToTxnTopicResult {
        name: topic.name.clone(),
        results_by_partition: partitions_of(topic).map(of_partition).collect(),
        ..Default::default()
    };
    topics.iter().filter(|topic| !topic.partitions.is_empty()).map(of_topic).collect()
}

pub(crate) async fn add_offsets_to_txn(
    broker: &Arc<Broker>,
    call: &Call,
    request: AddOffsetsToTxnRequest,
) -> AddOffsetsToTxnResponse {
    let (id, producer) =
        (&request.transactional_id, Producer { id: request.producer_id, epoch: request.producer_epoch });
    // A producer may name its group before anyone has had the topic created.
    let configured = || broker.shared.config.settings.get(OFFSETS_TOPIC_NUM_PARTITIONS).try_into().unwrap_or(1);
    let count =
        broker.shared.metadata.peek().image.topic(Groups::TOPIC).map_or_else(configured, |it| it.partition_count());
    let partitions = [TopicPartition::new(Groups::TOPIC, partition_for(&request.group_id, count))].into();
    let added = broker
        .transactions
        .run(id, move |shard, id, now| shard.add_partitions(id, producer, &partitions, Protocol::Classic, now));
    let error_code = error_at_version(added.await.err().unwrap_or_default(), call.version() >= FENCED_VERSION);
    AddOffsetsToTxnResponse { error_code, ..Default::default() }
}
