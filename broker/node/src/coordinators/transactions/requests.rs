//! What producers, administrators and partitions' leaders ask of the transaction coordinator.

use std::collections::BTreeSet;
use std::sync::Arc;

use kraftd_config::broker::OFFSETS_TOPIC_NUM_PARTITIONS;
use kraftd_coordinator::runtime::{Outcome, View, partition_for};
use kraftd_coordinator::transaction::{ListFilter, Markers, Protocol, TransactionShard};
use kraftd_protocol::add_partitions_to_txn_request::{AddPartitionsToTxnTopic, AddPartitionsToTxnTransaction};
use kraftd_protocol::add_partitions_to_txn_response::{
    AddPartitionsToTxnPartitionResult, AddPartitionsToTxnTopicResult,
};
use kraftd_protocol::{describe_transactions_response, list_transactions_response};
use kraftd_wire::batch::Producer;
use kraftd_wire::{ErrorCode, Now, TopicPartition};

use crate::coordinators::producer_ids::ProducerIds;
use crate::coordinators::runtime::{Address, Shards};
use crate::internal_topics::OFFSETS_TOPIC;
use crate::shared::Shared;

/// The transactional ids that this broker coordinates.
pub(crate) struct Transactions {
    shared: Arc<Shared>,
    pub(in crate::coordinators) shards: Arc<Shards<TransactionShard>>,
    producer_ids: Arc<ProducerIds>,
}

impl Transactions {
    pub(in crate::coordinators) fn new(
        shared: &Arc<Shared>,
        shards: Arc<Shards<TransactionShard>>,
        producer_ids: &Arc<ProducerIds>,
    ) -> Self {
        Self { shared: shared.clone(), shards, producer_ids: producer_ids.clone() }
    }

    /// A producer without a transactional `id` is only idempotent, and any broker gives it an id.
    pub async fn init_producer_id(
        &self,
        id: Option<&str>,
        timeout_ms: i32,
        current: Option<Producer>,
    ) -> Result<Producer, ErrorCode> {
        self.producer_ids.stock_up().await;
        let Some(id) = id else {
            let id = self.producer_ids.take().ok_or(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS)?;
            return Ok(Producer { id, epoch: 0 });
        };
        self.run(id, move |shard, id, now| shard.init_producer_id(id, timeout_ms, current, now)).await
    }

    /// Adds all the partitions or none, or with `verify_only` says of each whether it has been added.
    pub async fn add_partitions(
        &self,
        transaction: &AddPartitionsToTxnTransaction,
        protocol: Protocol,
    ) -> Vec<AddPartitionsToTxnTopicResult> {
        let AddPartitionsToTxnTransaction { transactional_id: id, topics, .. } = transaction;
        let producer = Producer { id: transaction.producer_id, epoch: transaction.producer_epoch };
        let metadata = self.shared.metadata.get();
        let is_unknown = |name: &TopicPartition| metadata.image.partition(&name.topic, name.partition).is_none();
        let partitions: BTreeSet<TopicPartition> = topics.iter().flat_map(partitions_of).collect();
        if partitions.iter().any(is_unknown) {
            return results(topics, |name| {
                Err(if is_unknown(name) {
                    ErrorCode::UNKNOWN_TOPIC_OR_PARTITION
                } else {
                    ErrorCode::OPERATION_NOT_ATTEMPTED
                })
            });
        }
        let answer = if transaction.verify_only {
            let topics = topics.clone();
            self.read(id, move |shard, id| results(&topics, |name| shard.verify_partition(id, producer, name))).await
        } else {
            let added =
                self.run(id, move |shard, id, now| shard.add_partitions(id, producer, &partitions, protocol, now));
            added.await.map(|()| results(topics, |_| Ok(())))
        };
        answer.unwrap_or_else(|error| results(topics, |_| Err(error)))
    }

    /// Adds the partition that holds a group's offsets.
    pub async fn add_offsets(&self, id: &str, producer: Producer, group_id: &str) -> Result<(), ErrorCode> {
        // A producer may name its group before anyone has had the topic created.
        let configured = || self.shared.config.settings.get(OFFSETS_TOPIC_NUM_PARTITIONS).try_into().unwrap_or(1);
        let created = self.shared.metadata.peek().image.topic(OFFSETS_TOPIC).map(|topic| topic.partition_count());
        let index = partition_for(group_id, created.unwrap_or_else(configured));
        let partitions = [TopicPartition::new(OFFSETS_TOPIC, index)].into();
        self.run(id, move |shard, id, now| shard.add_partitions(id, producer, &partitions, Protocol::Classic, now))
            .await
    }

    /// Commits or aborts. The answer is the id and epoch for the producer's next transaction.
    pub async fn end(
        &self,
        id: &str,
        producer: Producer,
        commit: bool,
        protocol: Protocol,
    ) -> Result<Producer, ErrorCode> {
        self.run(id, move |shard, id, now| shard.end(id, producer, commit, protocol, now)).await
    }

    pub(super) async fn markers_written(&self, markers: &Markers, written: &[TopicPartition]) -> Result<(), ErrorCode> {
        let address = Address::Key(&markers.transactional_id);
        let markers = markers.clone();
        let written = written.to_vec();
        let noted = self.shards.run(address, move |shard, now| {
            shard.markers_written(&markers, &written, now);
            Outcome::OnceCommitted(())
        });
        noted.await
    }

    pub async fn describe(&self, id: &str) -> Result<describe_transactions_response::TransactionState, ErrorCode> {
        self.read(id, TransactionShard::describe).await?
    }

    pub async fn list(
        &self,
        filter: ListFilter,
    ) -> Result<Vec<list_transactions_response::TransactionState>, ErrorCode> {
        let filter = Arc::new(filter);
        let listed = self.shards.read_each(View::WithInherited, move |shard, now| shard.list(&filter, now));
        Ok(listed.await?.concat())
    }

    /// Runs `operation` on the shard of a transactional id, which it is given, and answers once that id's records are
    /// committed.
    async fn run<T: Send + 'static>(
        &self,
        id: &str,
        operation: impl FnOnce(&mut TransactionShard, &str, Now) -> Result<T, ErrorCode> + Send + 'static,
    ) -> Result<T, ErrorCode> {
        let address = address_of(id)?;
        let id = id.to_owned();
        self.shards.run(address, move |shard, now| shard.serve(&id, now, |shard| operation(shard, &id, now))).await?
    }

    /// Looks at what is committed of a transactional id, which `look` is given. Other ids' records do not hold it up.
    async fn read<T: Send + 'static>(
        &self,
        id: &str,
        look: impl Fn(&TransactionShard, &str) -> T + Send + Sync + 'static,
    ) -> Result<T, ErrorCode> {
        let address = address_of(id)?;
        let question = Arc::new(Question { id: id.to_owned(), look });
        let first = question.clone();
        let at_once = self.shards.run(address, move |shard, _| {
            Outcome::AtOnce(shard.is_committed(&first.id).then(|| (first.look)(shard, &first.id)))
        });
        if let Some(seen) = at_once.await? {
            return Ok(seen);
        }
        self.shards.read(address, View::WithInherited, move |shard, _| (question.look)(shard, &question.id)).await
    }
}

struct Question<F> {
    id: String,
    look: F,
}

fn address_of(id: &str) -> Result<Address<'_>, ErrorCode> {
    if id.is_empty() { Err(ErrorCode::INVALID_REQUEST) } else { Ok(Address::Key(id)) }
}

fn partitions_of(topic: &AddPartitionsToTxnTopic) -> impl Iterator<Item = TopicPartition> {
    let name: Arc<str> = topic.name.as_str().into();
    topic.partitions.iter().map(move |index| TopicPartition::new(name.clone(), *index))
}

fn results(
    topics: &[AddPartitionsToTxnTopic],
    outcome: impl Fn(&TopicPartition) -> Result<(), ErrorCode>,
) -> Vec<AddPartitionsToTxnTopicResult> {
    let of_partition = |name: TopicPartition| AddPartitionsToTxnPartitionResult {
        partition_index: name.partition,
        partition_error_code: outcome(&name).err().unwrap_or_default(),
        ..Default::default()
    };
    let of_topic = |topic: &AddPartitionsToTxnTopic| AddPartitionsToTxnTopicResult {
        name: topic.name.clone(),
        results_by_partition: partitions_of(topic).map(of_partition).collect(),
        ..Default::default()
    };
    topics.iter().filter(|topic| !topic.partitions.is_empty()).map(of_topic).collect()
}
