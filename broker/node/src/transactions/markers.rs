//! Commit and abort markers: the coordinator that sends them, and the leader that writes them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use kraftd_config::broker::REQUEST_TIMEOUT_MS;
use kraftd_coordinator::transaction::Markers;
use kraftd_log::TransactionCheck;
use kraftd_protocol::write_txn_markers_request::{WritableTxnMarker, WritableTxnMarkerTopic};
use kraftd_protocol::write_txn_markers_response::{
    WritableTxnMarkerPartitionResult, WritableTxnMarkerResult, WritableTxnMarkerTopicResult,
};
use kraftd_protocol::{WriteTxnMarkersRequest, WriteTxnMarkersResponse};
use kraftd_wire::batch::{Marker, Producer, ValidBatch};
use kraftd_wire::{ErrorCode, Instant, LeaderEpoch, NodeId, TopicPartition, millis};
use tracing::{debug, warn};

use crate::broker::Broker;
use crate::call::Call;
use crate::coordination::{Coordinator, ProducerWrite};
use crate::groups::Groups;
use crate::replicas::{Acks, Append};

const FIRST_BACKOFF: Duration = Duration::from_millis(5);
const LONGEST_BACKOFF: Duration = Duration::from_millis(500);

fn request_deadline(broker: &Broker) -> Instant {
    broker.shared.after(millis(broker.shared.config.settings.get(REQUEST_TIMEOUT_MS)))
}

/// Sends the markers to the partitions' leaders, until all are written or another coordinator has taken over.
pub(super) async fn send(broker: Arc<Broker>, markers: Markers, coordinator_epoch: LeaderEpoch) {
    let (id, mut unwritten, mut backoff) = (&markers.transactional_id, markers.partitions.clone(), FIRST_BACKOFF);
    let mut done = Vec::new();
    while markers.is_awaited() {
        for (partition, error) in send_once(&broker, &markers, coordinator_epoch, &unwritten).await {
            match error {
                // A partition that has seen a later epoch of the producer has already left this transaction behind.
                ErrorCode::NONE | ErrorCode::INVALID_PRODUCER_EPOCH => done.extend(unwritten.take(&partition)),
                ErrorCode::TRANSACTION_COORDINATOR_FENCED => return,
                _ if error.is_retriable() => {
                    debug!(transactional_id = id, %partition, %error, "a marker must be sent again")
                }
                _ => warn!(transactional_id = id, %partition, %error, "a marker was refused; still trying"),
            }
        }
        if !done.is_empty() {
            let (markers, written) = (markers.clone(), done.clone());
            let noting =
                broker.transactions.shards.run(id, move |shard, now| shard.markers_written(&markers, &written, now));
            if noting.await.is_ok() {
                done.clear();
            }
        }
        broker.shared.sleep(backoff).await;
        backoff = (backoff * 2).min(LONGEST_BACKOFF);
    }
}

/// What the leaders answered. A deleted partition counts as written, and one that no leader answered for is left out.
async fn send_once(
    broker: &Arc<Broker>,
    markers: &Markers,
    coordinator_epoch: LeaderEpoch,
    partitions: &BTreeSet<TopicPartition>,
) -> Vec<(TopicPartition, ErrorCode)> {
    let (mut answers, mut by_leader) = (Vec::new(), BTreeMap::<NodeId, BTreeMap<&str, Vec<i32>>>::new());
    let metadata = broker.shared.metadata.get();
    for name in partitions {
        match metadata.image.partition(&name.topic, name.partition).map(|state| state.leader) {
            None => answers.push((name.clone(), ErrorCode::NONE)),
            Some(NodeId::NONE) => {}
            Some(leader) => by_leader.entry(leader).or_default().entry(&name.topic).or_default().push(name.partition),
        }
    }
    let mut calls = Vec::new();
    for (leader, topics) in by_leader {
        let topic = |(name, partition_indexes): (&str, _)| WritableTxnMarkerTopic {
            name: name.into(),
            partition_indexes,
            ..Default::default()
        };
        let marker = WritableTxnMarker {
            producer_id: markers.producer.id,
            producer_epoch: markers.producer.epoch,
            transaction_result: markers.commit,
            topics: topics.into_iter().map(topic).collect(),
            coordinator_epoch: coordinator_epoch.0,
            transaction_version: markers.protocol.transaction_version(),
            ..Default::default()
        };
        calls.push(deliver(broker, leader, marker));
    }
    for topic in join_all(calls).await.into_iter().flatten().flat_map(|result| result.topics) {
        let name: Arc<str> = topic.name.into();
        answers.extend(
            topic.partitions.iter().map(|it| (TopicPartition::new(name.clone(), it.partition_index), it.error_code)),
        );
    }
    answers
}

async fn deliver(broker: &Arc<Broker>, leader: NodeId, marker: WritableTxnMarker) -> Option<WritableTxnMarkerResult> {
    if leader == broker.shared.id {
        return Some(write(broker, &marker).await);
    }
    let request = WriteTxnMarkersRequest { markers: vec![marker], ..Default::default() };
    broker.transactions.to_leaders.call(leader, &request, request_deadline(broker)).await.ok()?.markers.pop()
}

pub(crate) async fn write_txn_markers(
    broker: &Arc<Broker>,
    _: &Call,
    request: WriteTxnMarkersRequest,
) -> WriteTxnMarkersResponse {
    let writes: Vec<_> = request.markers.iter().map(|marker| write(broker, marker)).collect();
    WriteTxnMarkersResponse { markers: join_all(writes).await, ..Default::default() }
}

/// Writes one marker to all its partitions at once, and waits until each has replicated it.
async fn write(broker: &Arc<Broker>, marker: &WritableTxnMarker) -> WritableTxnMarkerResult {
    let (deadline, mut writes) = (request_deadline(broker), Vec::new());
    for topic in &marker.topics {
        for &index in &topic.partition_indexes {
            writes.push(broker.shared.until(deadline, write_to(broker, &topic.name, index, marker)));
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

async fn write_to(broker: &Arc<Broker>, topic: &str, index: i32, order: &WritableTxnMarker) -> Result<(), ErrorCode> {
    let partition = broker.replicas.get(topic, index).ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)?;
    let producer = Producer { id: order.producer_id, epoch: order.producer_epoch };
    let marker = Marker { commit: order.transaction_result, coordinator_epoch: order.coordinator_epoch };
    let batch = marker.to_batch(producer, broker.shared.now().unix_ms);
    let check = TransactionCheck::Marker { transaction_version: order.transaction_version.into() };
    if topic == Groups::TOPIC {
        // It goes through the group coordinator, which must see it at its place among its own records.
        return match broker.groups.append_on(index, move |_, _| Ok(Some(ProducerWrite { batch, check }))).await {
            Err(
                ErrorCode::NOT_COORDINATOR
                | ErrorCode::COORDINATOR_LOAD_IN_PROGRESS
                | ErrorCode::COORDINATOR_NOT_AVAILABLE,
            ) => Err(ErrorCode::NOT_LEADER_OR_FOLLOWER),
            outcome => outcome,
        };
    }
    let batch = ValidBatch::trusted(batch).map_err(|error| error.code())?;
    let terms = Append { acks: Acks::All, transaction: check, leader_epoch: None };
    partition.append(batch, terms).await.map_err(|error| error.code)?.ack.await.into_result()
}
