//! AddPartitionsToTxn, from a client or from a partition's leader, and AddOffsetsToTxn.

use kraftd_coordinator::transaction::{Protocol, error_at_version};
use kraftd_protocol::add_partitions_to_txn_request::AddPartitionsToTxnTransaction;
use kraftd_protocol::add_partitions_to_txn_response::AddPartitionsToTxnResult;
use kraftd_protocol::{
    AddOffsetsToTxnRequest, AddOffsetsToTxnResponse, AddPartitionsToTxnRequest, AddPartitionsToTxnResponse,
};
use kraftd_wire::batch::Producer;

use crate::call::Call;
use crate::coordinators::Transactions;

/// The first version of either request that knows `PRODUCER_FENCED`.
const FENCED_VERSION: i16 = 2;
/// From this version on AddPartitionsToTxn comes from brokers, which add only under transaction version 2.
const BROKERS_VERSION: i16 = 4;

pub(super) async fn add_partitions_to_txn(
    transactions: &Transactions,
    call: &Call,
    request: AddPartitionsToTxnRequest,
) -> AddPartitionsToTxnResponse {
    if call.version() < BROKERS_VERSION {
        return add_for_client(transactions, call, request).await;
    }
    let mut response = AddPartitionsToTxnResponse::default();
    for transaction in request.transactions {
        let topic_results = transactions.add_partitions(&transaction, Protocol::EpochBump).await;
        response.results_by_transaction.push(AddPartitionsToTxnResult {
            transactional_id: transaction.transactional_id,
            topic_results,
            ..Default::default()
        });
    }
    response
}

async fn add_for_client(
    transactions: &Transactions,
    call: &Call,
    request: AddPartitionsToTxnRequest,
) -> AddPartitionsToTxnResponse {
    let transaction = AddPartitionsToTxnTransaction {
        transactional_id: request.v3_and_below_transactional_id,
        producer_id: request.v3_and_below_producer_id,
        producer_epoch: request.v3_and_below_producer_epoch,
        topics: request.v3_and_below_topics,
        ..Default::default()
    };
    let mut topics = transactions.add_partitions(&transaction, Protocol::Classic).await;
    for result in topics.iter_mut().flat_map(|topic| &mut topic.results_by_partition) {
        result.partition_error_code = error_at_version(result.partition_error_code, call.version() >= FENCED_VERSION);
    }
    AddPartitionsToTxnResponse { results_by_topic_v3_and_below: topics, ..Default::default() }
}

pub(super) async fn add_offsets_to_txn(
    transactions: &Transactions,
    call: &Call,
    request: AddOffsetsToTxnRequest,
) -> AddOffsetsToTxnResponse {
    let producer = Producer { id: request.producer_id, epoch: request.producer_epoch };
    let added = transactions.add_offsets(&request.transactional_id, producer, &request.group_id).await;
    let error_code = error_at_version(added.err().unwrap_or_default(), call.version() >= FENCED_VERSION);
    AddOffsetsToTxnResponse { error_code, ..Default::default() }
}
