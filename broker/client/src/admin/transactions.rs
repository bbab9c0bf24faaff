//! Transactions as their coordinators know them, and producers as partitions do (KIP-664).

use kraftd_protocol::describe_producers_request::TopicRequest;
pub use kraftd_protocol::describe_producers_response::ProducerState;
pub use kraftd_protocol::list_transactions_response::TransactionState as ListedTransaction;
use kraftd_protocol::write_txn_markers_request::{WritableTxnMarker, WritableTxnMarkerTopic};
use kraftd_protocol::{
    ApiKey, DescribeProducersRequest, DescribeTransactionsRequest, InitProducerIdRequest, ListTransactionsRequest,
    WriteTxnMarkersRequest,
};
use kraftd_wire::{Endpoint, ErrorCode, NodeId, ProducerId, TopicPartition};

use super::{Verdict, accept, by_topic};
use crate::{Connection, Error};

const TRANSACTION_KEY: i8 = 1;

/// What a coordinator knows of a transactional id.
#[derive(Debug)]
pub struct Transaction {
    pub state: String,
    pub producer_id: ProducerId,
    pub producer_epoch: i16,
    pub timeout_ms: i32,
    /// When its latest transaction began.
    pub start_time_ms: Option<i64>,
    /// Those that the coordinator has yet to send a marker to.
    pub partitions: Vec<TopicPartition>,
}

impl Connection {
    /// Any broker can say.
    pub async fn find_transaction_coordinator(&mut self, id: &str) -> Result<(NodeId, Endpoint), Error> {
        self.find_coordinator_of(TRANSACTION_KEY, id).await
    }

    /// The transactional ids that this broker coordinates, and that pass `filter`.
    pub async fn list_transactions(
        &mut self,
        filter: &ListTransactionsRequest,
    ) -> Result<Vec<ListedTransaction>, Error> {
        // An older version would leave a filter out, and list too much.
        let oldest = if filter.transactional_id_pattern.is_some() { 2 } else { i16::from(filter.duration_filter >= 0) };
        if self.version::<ListTransactionsRequest>()? < oldest {
            return Err(self.error(crate::Cause::Unsupported { api: ApiKey::ListTransactions }));
        }
        let answer = self.call(filter).await?;
        self.accept(ApiKey::ListTransactions, answer.error_code, None)?;
        if let Some(state) = answer.unknown_state_filters.first() {
            let message = format!("{state:?} is not a state, as Ongoing and CompleteCommit are.");
            self.accept(ApiKey::ListTransactions, ErrorCode::INVALID_REQUEST, Some(message))?;
        }
        Ok(answer.transaction_states)
    }

    /// `None` if the coordinator does not know the id.
    pub async fn describe_transaction(&mut self, id: &str) -> Result<Option<Transaction>, Error> {
        let request = DescribeTransactionsRequest { transactional_ids: vec![id.to_owned()], ..Default::default() };
        let answer = self.call(&request).await?;
        let found = self.only(answer.transaction_states)?;
        if found.error_code == ErrorCode::TRANSACTIONAL_ID_NOT_FOUND {
            return Ok(None);
        }
        self.accept(ApiKey::DescribeTransactions, found.error_code, None)?;
        let mut partitions = Vec::new();
        for topic in found.topics {
            partitions.extend(topic.partitions.iter().map(|index| TopicPartition::new(topic.topic.as_str(), *index)));
        }
        Ok(Some(Transaction {
            state: found.transaction_state,
            producer_id: found.producer_id,
            producer_epoch: found.producer_epoch,
            timeout_ms: found.transaction_timeout_ms,
            start_time_ms: Some(found.transaction_start_time_ms).filter(|ms| *ms >= 0),
            partitions,
        }))
    }

    /// Takes the id over as a new producer would, which aborts its transaction and fences its producer. It is refused
    /// with `CONCURRENT_TRANSACTIONS` until the abort is complete.
    pub async fn fence_producer(&mut self, id: &str, transaction_timeout_ms: i32) -> Result<(), Error> {
        let transactional_id = Some(id.to_owned());
        let request = InitProducerIdRequest { transactional_id, transaction_timeout_ms, ..Default::default() };
        let answer = self.call(&request).await?;
        self.accept(ApiKey::InitProducerId, answer.error_code, None)
    }

    /// The producers that this broker's replicas remember.
    pub async fn producers(
        &mut self,
        names: &[&TopicPartition],
    ) -> Result<Vec<(TopicPartition, Verdict<Vec<ProducerState>>)>, Error> {
        let topic = |(name, partition_indexes)| TopicRequest { name, partition_indexes, ..Default::default() };
        let topics = by_topic(names.iter().map(|name| (*name, name.partition))).into_iter().map(topic).collect();
        let mut verdicts = Vec::new();
        for topic in self.call(&DescribeProducersRequest { topics, ..Default::default() }).await?.topics {
            for it in topic.partitions {
                let name = TopicPartition::new(topic.name.as_str(), it.partition_index);
                verdicts.push((name, accept(it.error_code, it.error_message).map(|()| it.active_producers)));
            }
        }
        Ok(verdicts)
    }

    /// Has the partition's leader abort the producer's open transaction there, behind its coordinator's back.
    pub async fn write_abort_marker(&mut self, name: &TopicPartition, producer: &ProducerState) -> Result<(), Error> {
        let partition_indexes = vec![name.partition];
        let topic = WritableTxnMarkerTopic { name: name.topic.to_string(), partition_indexes, ..Default::default() };
        let marker = WritableTxnMarker {
            producer_id: producer.producer_id,
            producer_epoch: producer.producer_epoch.try_into().unwrap_or(-1),
            transaction_result: false,
            topics: vec![topic],
            // No later than any that the partition has seen, so that the real coordinator is not fenced.
            coordinator_epoch: producer.coordinator_epoch.max(0),
            ..Default::default()
        };
        let answer = self.call(&WriteTxnMarkersRequest { markers: vec![marker], ..Default::default() }).await?;
        let topics = answer.markers.into_iter().flat_map(|marker| marker.topics);
        let result = self.only(topics.flat_map(|topic| topic.partitions))?;
        self.accept(ApiKey::WriteTxnMarkers, result.error_code, None)
    }
}
