//! A transactional producer, which commits, aborts, and sometimes walks away from a transaction.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use kraftd_protocol::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use kraftd_protocol::txn_offset_commit_request::{TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic};
use kraftd_protocol::{
    AddOffsetsToTxnRequest, AddPartitionsToTxnRequest, EndTxnRequest, InitProducerIdRequest, ProduceRequest,
    TxnOffsetCommitRequest,
};
use kraftd_wire::batch::{BatchBuilder, Producer};
use kraftd_wire::{ErrorCode, LeaderEpoch, Offset, ProducerId, TopicPartition};
use tracing::debug;

use super::client::Client;
use super::coordinator::Coordinator;
use super::{Shift, offsets, producer, table};
use crate::checks::{Entry, Event, Fate, Invariant, RecordId, TransactionId};

const TIMEOUT: Duration = Duration::from_secs(5);

/// The errors by which a producer learns that its transaction has been aborted for it. A deposed coordinator, which
/// answers from what it last knew, can give them too.
const ABORTED: [ErrorCode; 5] = [
    ErrorCode::INVALID_PRODUCER_ID_MAPPING,
    ErrorCode::PRODUCER_FENCED,
    ErrorCode::INVALID_PRODUCER_EPOCH,
    ErrorCode::INVALID_TXN_STATE,
    ErrorCode::TRANSACTION_ABORTABLE,
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Intent {
    Commit,
    /// Commit after the timeout, when the coordinator may have aborted.
    CommitLate,
    Abort,
    /// Start over as a new instance would.
    Abandon,
}

pub struct Transactor {
    client: Client,
    writer: u32,
    coordinator: Coordinator,
    /// Whether it speaks transaction version 2.
    bumps_epochs: bool,
    producer: Producer,
    sequences: BTreeMap<TopicPartition, i32>,
    records_written: u32,
}

impl Transactor {
    pub fn new(mut client: Client, writer: u32) -> Self {
        let bumps_epochs = client.cluster.plan.release.is_none() && client.rng.u8(..4) != 0;
        let coordinator = Coordinator::of_transactions(format!("transactor-{writer}"));
        let producer = Producer::NONE;
        let sequences = BTreeMap::new();
        Self { client, writer, coordinator, bumps_epochs, producer, sequences, records_written: 0 }
    }

    pub async fn run(mut self, shift: Shift) {
        self.init().await;
        while shift.goes_on(&mut self.client, 2000).await {
            let intent = match self.client.rng.u8(..20) {
                0 => Intent::Abandon,
                1 => Intent::CommitLate,
                2..6 => Intent::Abort,
                _ => Intent::Commit,
            };
            let started = self.client.cluster.executor.now();
            let ending = self.transact(intent).await;
            debug!(id = self.coordinator.key, "{intent:?} ended with {ending:?}");
            if let Some(error) = ending.err().filter(|error| !ABORTED.contains(error)) {
                self.client.violate(Invariant::ClientsGetSaneAnswers, format!("a transaction ended with {error}"));
            }
            // Before version 2, an EndTxn that was sent twice could end the next transaction (KAFKA-17754).
            let may_have_retried = self.client.cluster.executor.now() - started > Duration::from_millis(500);
            if ending.is_err() || intent == Intent::Abandon || (may_have_retried && !self.bumps_epochs) {
                self.init().await;
            }
        }
        if let Err(error) = self.transact(Intent::Commit).await {
            self.client.violate(Invariant::Recovers, format!("without any fault, a transaction ended with {error}"));
        }
    }

    pub async fn init(&mut self) {
        let request = InitProducerIdRequest {
            transactional_id: Some(self.coordinator.key.clone()),
            transaction_timeout_ms: TIMEOUT.as_millis() as i32,
            ..Default::default()
        };
        match self.coordinator.call(&mut self.client, &request, 4, |given| Some(given.error_code)).await {
            Ok(given) => self.adopt(given.producer_id, given.producer_epoch),
            Err(error) => self.client.tolerate(error, "InitProducerId"),
        }
    }

    fn adopt(&mut self, id: ProducerId, epoch: i16) {
        self.producer = Producer { id, epoch };
        self.sequences.clear();
    }

    async fn transact(&mut self, intent: Intent) -> Result<(), ErrorCode> {
        let cluster = self.client.cluster.clone();
        let transaction = self.begin().await?;
        if cluster.plan.table.is_some() {
            let entries = table::draw(&mut self.client, Some(transaction));
            self.write_table(&entries).await?;
        }
        if self.client.rng.u8(..3) == 0 {
            self.commit_offset(transaction).await?;
        }
        match intent {
            Intent::Abandon => return Ok(()),
            Intent::CommitLate => cluster.executor.sleep(2 * TIMEOUT).await,
            Intent::Commit | Intent::Abort => {}
        }
        self.finish(transaction, intent != Intent::Abort).await
    }

    /// Starts with some records that stay. They tell in the end whether it committed, which compaction could hide.
    pub async fn begin(&mut self) -> Result<TransactionId, ErrorCode> {
        let transaction = self.client.cluster.history.lock().transactions.begin();
        for _ in 0..self.client.rng.u8(1..=3) {
            let partition = self.client.any_partition();
            self.write(transaction, &partition).await?;
        }
        Ok(transaction)
    }

    pub async fn finish(&mut self, transaction: TransactionId, commit: bool) -> Result<(), ErrorCode> {
        let cluster = self.client.cluster.clone();
        if commit {
            cluster.history.lock().transactions.decide(transaction, Fate::Unknown);
        }
        self.end(commit).await?;
        if commit {
            cluster.history.lock().transactions.decide(transaction, Fate::Committed);
        }
        cluster.findings.reach(if commit { Event::TransactionCommitted } else { Event::TransactionAborted });
        Ok(())
    }

    async fn write(&mut self, transaction: TransactionId, partition: &TopicPartition) -> Result<(), ErrorCode> {
        let batch = self.begin_batch(partition, 1).await?;
        let id = RecordId { writer: self.writer, number: self.records_written };
        self.records_written += 1;
        self.client.cluster.history.lock().transactions.add_record(transaction, id);
        let batch = producer::fill(&mut self.client, batch, id.writer, id.number..id.number + 1);
        let base = self.send(partition, batch).await?;
        producer::acknowledge(&self.client, partition, base, id.writer, id.number..id.number + 1);
        Ok(())
    }

    pub async fn write_table(&mut self, entries: &[Entry]) -> Result<(), ErrorCode> {
        let batch = self.begin_batch(&table::partition(), entries.len() as i32).await?;
        let (batch, ids) = table::fill(&self.client, batch, entries);
        let base = self.send(&table::partition(), batch).await?;
        table::acknowledge(&self.client, base, &ids);
        Ok(())
    }

    async fn begin_batch(&mut self, partition: &TopicPartition, records: i32) -> Result<BatchBuilder, ErrorCode> {
        if !self.bumps_epochs {
            self.add_partition(partition).await?;
        }
        let sequence = self.sequences.entry(partition.clone()).or_default();
        let batch = BatchBuilder::new(Offset(0), LeaderEpoch::NONE).producer(self.producer, *sequence).transactional();
        *sequence += records;
        Ok(batch)
    }

    async fn send(&mut self, partition: &TopicPartition, batch: Bytes) -> Result<Offset, ErrorCode> {
        let transactional_id = Some(self.coordinator.key.clone());
        let request = ProduceRequest { transactional_id, ..producer::request(partition, batch) };
        producer::send(&mut self.client, partition, &request, if self.bumps_epochs { 12 } else { 11 }).await
    }

    async fn add_partition(&mut self, partition: &TopicPartition) -> Result<(), ErrorCode> {
        let name = partition.topic.to_string();
        let partitions = vec![partition.partition];
        let request = AddPartitionsToTxnRequest {
            v3_and_below_transactional_id: self.coordinator.key.clone(),
            v3_and_below_producer_id: self.producer.id,
            v3_and_below_producer_epoch: self.producer.epoch,
            v3_and_below_topics: vec![AddPartitionsToTxnTopic { name, partitions, ..Default::default() }],
            ..Default::default()
        };
        let adding = self.coordinator.call(&mut self.client, &request, 3, |response| {
            Some(response.results_by_topic_v3_and_below.first()?.results_by_partition.first()?.partition_error_code)
        });
        adding.await.map(drop)
    }

    async fn commit_offset(&mut self, transaction: TransactionId) -> Result<(), ErrorCode> {
        let group_id = self.client.cluster.history.lock().transactions.add_group(transaction);
        let transactional_id = self.coordinator.key.clone();
        let producer = self.producer;
        if !self.bumps_epochs {
            let request = AddOffsetsToTxnRequest {
                transactional_id: transactional_id.clone(),
                producer_id: producer.id,
                producer_epoch: producer.epoch,
                group_id: group_id.clone(),
                ..Default::default()
            };
            self.coordinator.call(&mut self.client, &request, 3, |response| Some(response.error_code)).await?;
        }
        let partitions =
            vec![TxnOffsetCommitRequestPartition { committed_offset: offsets::OFFSET, ..Default::default() }];
        let request = TxnOffsetCommitRequest {
            transactional_id,
            group_id: group_id.clone(),
            producer_id: producer.id,
            producer_epoch: producer.epoch,
            topics: vec![TxnOffsetCommitRequestTopic {
                name: offsets::topic(&self.client),
                partitions,
                ..Default::default()
            }],
            ..Default::default()
        };
        let mut group = Coordinator::of_group(group_id);
        let version = if self.bumps_epochs { 5 } else { 4 };
        let committing =
            group.call(&mut self.client, &request, version, |r| Some(r.topics.first()?.partitions.first()?.error_code));
        committing.await.map(drop)
    }

    async fn end(&mut self, committed: bool) -> Result<(), ErrorCode> {
        let request = EndTxnRequest {
            transactional_id: self.coordinator.key.clone(),
            producer_id: self.producer.id,
            producer_epoch: self.producer.epoch,
            committed,
            ..Default::default()
        };
        let version = if self.bumps_epochs { 5 } else { 4 };
        let ended = self.coordinator.call(&mut self.client, &request, version, |ended| Some(ended.error_code)).await?;
        if self.bumps_epochs {
            self.adopt(ended.producer_id, ended.producer_epoch);
        }
        Ok(())
    }
}
