//! Before a transaction's first write to a partition, the leader asks the coordinator whether the transaction includes
//! it, or has it added (KIP-890). Otherwise a late write would open a transaction that no marker ever ends.

use std::collections::BTreeMap;
use std::sync::Arc;

use kraftd_config::broker as key;
use kraftd_coordinator::runtime::partition_for;
use kraftd_coordinator::transaction::Protocol;
use kraftd_log::TransactionCheck;
use kraftd_protocol::AddPartitionsToTxnRequest;
use kraftd_protocol::add_partitions_to_txn_request::{AddPartitionsToTxnTopic, AddPartitionsToTxnTransaction};
use kraftd_protocol::add_partitions_to_txn_response::AddPartitionsToTxnTopicResult;
use kraftd_wire::batch::Producer;
use kraftd_wire::{ApiError, ErrorCode, TopicPartition, millis};

use super::requests::Transactions;
use crate::broker_signals::BrokerSignals;
use crate::internal_topics::TRANSACTIONS_TOPIC;
use crate::peer::Dialer;
use crate::replicas::Partition;
use crate::shared::Shared;
use crate::to_brokers::ToBrokers;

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

type Answer = Result<Vec<AddPartitionsToTxnTopicResult>, ErrorCode>;

pub(crate) struct Verifier {
    shared: Arc<Shared>,
    signals: Arc<BrokerSignals>,
    local: Arc<Transactions>,
    to_coordinators: ToBrokers,
}

impl Verifier {
    pub fn new(dialer: &Dialer, signals: &Arc<BrokerSignals>, local: &Arc<Transactions>) -> Self {
        Self {
            shared: dialer.shared.clone(),
            signals: signals.clone(),
            local: local.clone(),
            to_coordinators: ToBrokers::new(dialer, "verification"),
        }
    }

    /// For each claim, the terms on which its batch may be appended, or the error as Produce gives it.
    pub async fn verify(
        &self,
        id: &str,
        claims: &[Claim<'_>],
        verification: Verification,
    ) -> Vec<Result<TransactionCheck, ApiError>> {
        let adds = verification == Verification::Add;
        if !adds && !self.signals.settings.peek().verifies_transactions {
            return vec![Ok(TransactionCheck::None); claims.len()];
        }
        let mut checks: Vec<_> = claims.iter().map(|claim| self.begin(claim, adds)).collect();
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
            let answer = self.ask_patiently(transaction).await;
            for index in indexes {
                let code = answer
                    .as_ref()
                    .map_or_else(|error| *error, |topics| code_for(topics, &claims[index].partition.name));
                if code.is_error() {
                    checks[index] = Err(explain(code, verification));
                }
            }
        }
        checks
    }

    fn begin(&self, claim: &Claim<'_>, adds: bool) -> Result<TransactionCheck, ApiError> {
        let Claim { partition, producer, base_sequence } = *claim;
        partition.leader_epoch().ok_or(ErrorCode::NOT_LEADER_OR_FOLLOWER)?;
        let now_ms = self.shared.now().unix_ms;
        let guard = partition.with_log(|log| log.begin_verification(producer, base_sequence, adds, now_ms));
        Ok(TransactionCheck::Verified(guard.ok_or(ErrorCode::NOT_LEADER_OR_FOLLOWER)??))
    }

    /// The producer's previous transaction is often still writing its markers, and waiting here beats its retry.
    async fn ask_patiently(&self, transaction: AddPartitionsToTxnTransaction) -> Answer {
        let shared = &self.shared;
        let settings = &shared.config.settings;
        let longest_backoff = millis(settings.get(key::ADD_PARTITIONS_TO_TXN_RETRY_BACKOFF_MS));
        let give_up_at = shared.after(millis(settings.get(key::ADD_PARTITIONS_TO_TXN_RETRY_BACKOFF_MAX_MS)));
        let mut backoff = millis(1);
        loop {
            let topics = self.ask(&transaction).await?;
            let mut results = topics.iter().flat_map(|topic| &topic.results_by_partition);
            let is_busy = results.any(|result| result.partition_error_code == ErrorCode::CONCURRENT_TRANSACTIONS);
            if transaction.verify_only || !is_busy || shared.now().instant >= give_up_at {
                return Ok(topics);
            }
            shared.sleep(backoff).await;
            backoff = (backoff * 2).min(longest_backoff);
        }
    }

    async fn ask(&self, transaction: &AddPartitionsToTxnTransaction) -> Answer {
        let metadata = self.shared.metadata.get();
        let topic = metadata.image.topic(TRANSACTIONS_TOPIC);
        let state =
            topic.and_then(|it| it.partition(partition_for(&transaction.transactional_id, it.partition_count())));
        let coordinator = state.and_then(|state| state.leader.known()).ok_or(ErrorCode::COORDINATOR_NOT_AVAILABLE)?;
        let deadline = self.shared.after(millis(self.shared.config.settings.get(key::REQUEST_TIMEOUT_MS)));
        if coordinator == self.shared.id {
            let added = self.local.add_partitions(transaction, Protocol::EpochBump);
            return self.shared.until(deadline, added).await.ok_or(ErrorCode::NETWORK_EXCEPTION);
        }
        let request = AddPartitionsToTxnRequest { transactions: vec![transaction.clone()], ..Default::default() };
        let mut response = self.to_coordinators.call(coordinator, &request, deadline).await?;
        response.error_code.into_result()?;
        Ok(response.results_by_transaction.pop().map(|result| result.topic_results).unwrap_or_default())
    }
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
