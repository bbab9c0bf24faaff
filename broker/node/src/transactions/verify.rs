//! Before a transaction's first write to a partition, the leader asks the coordinator whether the transaction includes
//! it, or has it added (KIP-890). Otherwise a late write would open a transaction that no marker ever ends.

use std::collections::BTreeMap;
use std::sync::Arc;

use kraftd_config::broker as key;
use kraftd_coordinator::runtime::partition_for;
use kraftd_log::TransactionCheck;
use kraftd_protocol::add_partitions_to_txn_request::{AddPartitionsToTxnTopic, AddPartitionsToTxnTransaction};
use kraftd_protocol::add_partitions_to_txn_response::AddPartitionsToTxnTopicResult;
use kraftd_protocol::{AddPartitionsToTxnRequest, Message};
use kraftd_wire::batch::Producer;
use kraftd_wire::{ApiError, ErrorCode, TopicPartition, millis};

use super::{Transactions, partitions};
use crate::broker::Broker;
use crate::coordination::Coordinator;
use crate::replicas::Partition;

/// What the version of a client's request asks for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Verification {
    /// The client has added the partition itself, and does not know `TRANSACTION_ABORTABLE`.
    Legacy,
    /// The client has added the partition itself.
    Check,
    /// Transaction version 2: the leader adds the partition.
    Add,
}

/// A transactional batch that is about to be appended.
pub(crate) struct Claim<'a> {
    pub partition: &'a Arc<Partition>,
    pub producer: Producer,
    pub base_sequence: i32,
}

/// For each claim, the terms on which its batch may be appended, or the error as Produce gives it.
pub(crate) async fn verify(
    broker: &Broker,
    id: &str,
    claims: &[Claim<'_>],
    verification: Verification,
) -> Vec<Result<TransactionCheck, ApiError>> {
    let adds = verification == Verification::Add;
    if !adds && !broker.signals.settings.peek().verifies_transactions {
        return vec![Ok(TransactionCheck::None); claims.len()];
    }
    let mut checks: Vec<_> = claims.iter().map(|claim| begin(broker, claim, adds)).collect();
    let mut unverified = BTreeMap::<_, Vec<usize>>::new();
    for (index, Claim { producer, .. }) in claims.iter().enumerate() {
        if let Ok(TransactionCheck::Verified(Some(_))) = checks[index] {
            unverified.entry((producer.id, producer.epoch)).or_default().push(index);
        }
    }
    for ((producer_id, producer_epoch), indexes) in unverified {
        let transaction = AddPartitionsToTxnTransaction {
            transactional_id: id.to_owned(),
            producer_id,
            producer_epoch,
            verify_only: !adds,
            topics: by_topic(indexes.iter().map(|index| &claims[*index].partition.name)),
            ..Default::default()
        };
        let answer = ask_patiently(broker, transaction).await;
        for index in indexes {
            let code =
                answer.as_ref().map_or_else(|error| *error, |topics| code_for(topics, &claims[index].partition.name));
            if code.is_error() {
                checks[index] = Err(explain(code, verification));
            }
        }
    }
    checks
}

fn begin(broker: &Broker, claim: &Claim<'_>, adds: bool) -> Result<TransactionCheck, ApiError> {
    let Claim { partition, producer, base_sequence } = *claim;
    partition.leader_epoch().ok_or(ErrorCode::NOT_LEADER_OR_FOLLOWER)?;
    let now_ms = broker.shared.now().unix_ms;
    let guard = partition.with_log(|log| log.begin_verification(producer, base_sequence, adds, now_ms));
    Ok(TransactionCheck::Verified(guard.ok_or(ErrorCode::NOT_LEADER_OR_FOLLOWER)??))
}

fn by_topic<'a>(names: impl Iterator<Item = &'a TopicPartition>) -> Vec<AddPartitionsToTxnTopic> {
    let mut topics = BTreeMap::<&str, Vec<i32>>::new();
    names.for_each(|name| topics.entry(&name.topic).or_default().push(name.partition));
    let topic =
        |(name, partitions): (&str, _)| AddPartitionsToTxnTopic { name: name.into(), partitions, ..Default::default() };
    topics.into_iter().map(topic).collect()
}

fn code_for(topics: &[AddPartitionsToTxnTopicResult], name: &TopicPartition) -> ErrorCode {
    let mut results =
        topics.iter().filter(|topic| *topic.name == *name.topic).flat_map(|topic| &topic.results_by_partition);
    let result = results.find(|result| result.partition_index == name.partition);
    result.map_or(ErrorCode::COORDINATOR_NOT_AVAILABLE, |result| result.partition_error_code)
}

type Answer = Result<Vec<AddPartitionsToTxnTopicResult>, ErrorCode>;

/// The producer's previous transaction is often still writing its markers, and waiting here is quicker than its retry.
async fn ask_patiently(broker: &Broker, transaction: AddPartitionsToTxnTransaction) -> Answer {
    let (shared, settings) = (&broker.shared, &broker.shared.config.settings);
    let longest_backoff = millis(settings.get(key::ADD_PARTITIONS_TO_TXN_RETRY_BACKOFF_MS));
    let give_up_at = shared.after(millis(settings.get(key::ADD_PARTITIONS_TO_TXN_RETRY_BACKOFF_MAX_MS)));
    let mut backoff = millis(1);
    loop {
        let topics = ask(broker, &transaction).await?;
        let mut results = topics.iter().flat_map(|topic| &topic.results_by_partition);
        let is_busy = results.any(|result| result.partition_error_code == ErrorCode::CONCURRENT_TRANSACTIONS);
        if transaction.verify_only || !is_busy || shared.now().instant >= give_up_at {
            return Ok(topics);
        }
        shared.sleep(backoff).await;
        backoff = (backoff * 2).min(longest_backoff);
    }
}

async fn ask(broker: &Broker, transaction: &AddPartitionsToTxnTransaction) -> Answer {
    let metadata = broker.shared.metadata.get();
    let topic = metadata.image.topic(Transactions::TOPIC);
    let state = topic.and_then(|it| it.partition(partition_for(&transaction.transactional_id, it.partition_count())));
    let coordinator = state.and_then(|state| state.leader.known()).ok_or(ErrorCode::COORDINATOR_NOT_AVAILABLE)?;
    let deadline = broker.shared.after(millis(broker.shared.config.settings.get(key::REQUEST_TIMEOUT_MS)));
    if coordinator == broker.shared.id {
        let added = partitions::add(broker, transaction, AddPartitionsToTxnRequest::VERSIONS.max);
        return broker.shared.until(deadline, added).await.ok_or(ErrorCode::NETWORK_EXCEPTION);
    }
    let request = AddPartitionsToTxnRequest { transactions: vec![transaction.clone()], ..Default::default() };
    let mut response = broker.transactions.to_coordinators.call(coordinator, &request, deadline).await?;
    response.error_code.into_result()?;
    Ok(response.results_by_transaction.pop().map(|result| result.topic_results).unwrap_or_default())
}

/// Puts the coordinator's error in terms that a producer acts on rightly.
fn explain(code: ErrorCode, verification: Verification) -> ApiError {
    const NOT_ADDED: &str = "The partition was not added to the transaction";
    match code {
        ErrorCode::PRODUCER_FENCED => ErrorCode::INVALID_PRODUCER_EPOCH.into(),
        ErrorCode::TRANSACTION_ABORTABLE if verification != Verification::Legacy => code.with(NOT_ADDED),
        ErrorCode::TRANSACTION_ABORTABLE | ErrorCode::INVALID_TXN_STATE | ErrorCode::CLUSTER_AUTHORIZATION_FAILED => {
            ErrorCode::INVALID_TXN_STATE.with(NOT_ADDED)
        }
        ErrorCode::CONCURRENT_TRANSACTIONS if verification == Verification::Add => code.into(),
        // Every producer retries after this error, and does not look for the partition's leader anew.
        ErrorCode::CONCURRENT_TRANSACTIONS
        | ErrorCode::NETWORK_EXCEPTION
        | ErrorCode::NOT_COORDINATOR
        | ErrorCode::COORDINATOR_LOAD_IN_PROGRESS
        | ErrorCode::COORDINATOR_NOT_AVAILABLE
        | ErrorCode::OPERATION_NOT_ATTEMPTED => ErrorCode::NOT_ENOUGH_REPLICAS
            .with(format!("The transaction's coordinator could not confirm the write: {code}")),
        _ => code.into(),
    }
}
