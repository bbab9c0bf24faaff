//! The coordinator sends a decided transaction's markers to the leaders of its partitions.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use kraftd_config::broker::REQUEST_TIMEOUT_MS;
use kraftd_coordinator::transaction::Markers;
use kraftd_protocol::WriteTxnMarkersRequest;
use kraftd_protocol::write_txn_markers_request::{WritableTxnMarker, WritableTxnMarkerTopic};
use kraftd_protocol::write_txn_markers_response::WritableTxnMarkerResult;
use kraftd_wire::{ErrorCode, LeaderEpoch, NodeId, TopicPartition, millis};
use tracing::{debug, warn};

use super::marker_writer::MarkerWriter;
use super::requests::Transactions;
use crate::peer::Dialer;
use crate::shared::Shared;
use crate::to_brokers::ToBrokers;

const FIRST_BACKOFF: Duration = Duration::from_millis(5);
const LONGEST_BACKOFF: Duration = Duration::from_millis(500);

pub(in crate::coordinators) struct MarkerSender {
    shared: Arc<Shared>,
    transactions: Arc<Transactions>,
    local: Arc<MarkerWriter>,
    /// Not shared with the verifier, since a check that waits for markers must not keep them from being sent.
    to_leaders: ToBrokers,
}

impl MarkerSender {
    pub fn new(dialer: &Dialer, transactions: &Arc<Transactions>, local: &Arc<MarkerWriter>) -> Self {
        Self {
            shared: dialer.shared.clone(),
            transactions: transactions.clone(),
            local: local.clone(),
            to_leaders: ToBrokers::new(dialer, "markers"),
        }
    }

    /// Sends the markers until all are written or another coordinator has taken over.
    pub async fn send(self: Arc<Self>, markers: Markers, coordinator_epoch: LeaderEpoch) {
        let id = &markers.transactional_id;
        let mut unwritten = markers.partitions.clone();
        let mut unreported = Vec::new();
        let mut backoff = FIRST_BACKOFF;
        while markers.is_awaited() {
            for (partition, error) in self.send_once(&markers, coordinator_epoch, &unwritten).await {
                match error {
                    // A partition that has seen a later epoch of the producer has already left this transaction behind.
                    ErrorCode::NONE | ErrorCode::INVALID_PRODUCER_EPOCH => {
                        unreported.extend(unwritten.take(&partition))
                    }
                    ErrorCode::TRANSACTION_COORDINATOR_FENCED => return,
                    _ if error.is_retriable() => {
                        debug!(transactional_id = id, %partition, %error, "a marker must be sent again")
                    }
                    _ => warn!(transactional_id = id, %partition, %error, "a marker was refused; still trying"),
                }
            }
            if !unreported.is_empty() && self.transactions.markers_written(&markers, &unreported).await.is_ok() {
                unreported.clear();
            }
            self.shared.sleep(backoff).await;
            backoff = (backoff * 2).min(LONGEST_BACKOFF);
        }
    }

    /// What the leaders answered. A deleted partition counts as written, and one that no leader answered for is left
    /// out.
    async fn send_once(
        &self,
        markers: &Markers,
        coordinator_epoch: LeaderEpoch,
        partitions: &BTreeSet<TopicPartition>,
    ) -> Vec<(TopicPartition, ErrorCode)> {
        let mut answers = Vec::new();
        let mut by_leader = BTreeMap::<NodeId, BTreeMap<&str, Vec<i32>>>::new();
        let metadata = self.shared.metadata.get();
        for name in partitions {
            match metadata.image.partition(&name.topic, name.partition).map(|state| state.leader) {
                None => answers.push((name.clone(), ErrorCode::NONE)),
                Some(NodeId::NONE) => {}
                Some(leader) => {
                    by_leader.entry(leader).or_default().entry(&name.topic).or_default().push(name.partition)
                }
            }
        }
        let mut calls = Vec::new();
        for (leader, topics) in by_leader {
            calls.push(self.deliver(leader, writable(markers, coordinator_epoch, topics)));
        }
        for topic in join_all(calls).await.into_iter().flatten().flat_map(|result| result.topics) {
            let name: Arc<str> = topic.name.into();
            for result in topic.partitions {
                answers.push((TopicPartition::new(name.clone(), result.partition_index), result.error_code));
            }
        }
        answers
    }

    async fn deliver(&self, leader: NodeId, marker: WritableTxnMarker) -> Option<WritableTxnMarkerResult> {
        if leader == self.shared.id {
            return Some(self.local.write(&marker).await);
        }
        let request = WriteTxnMarkersRequest { markers: vec![marker], ..Default::default() };
        let deadline = self.shared.after(millis(self.shared.config.settings.get(REQUEST_TIMEOUT_MS)));
        self.to_leaders.call(leader, &request, deadline).await.ok()?.markers.pop()
    }
}

fn writable(markers: &Markers, coordinator_epoch: LeaderEpoch, topics: BTreeMap<&str, Vec<i32>>) -> WritableTxnMarker {
    let topic = |(name, partition_indexes): (&str, _)| WritableTxnMarkerTopic {
        name: name.into(),
        partition_indexes,
        ..Default::default()
    };
    WritableTxnMarker {
        producer_id: markers.producer.id,
        producer_epoch: markers.producer.epoch,
        transaction_result: markers.commit,
        topics: topics.into_iter().map(topic).collect(),
        coordinator_epoch: coordinator_epoch.0,
        transaction_version: markers.protocol.transaction_version(),
        ..Default::default()
    }
}
