//! Whether a leader is still the leader, asked before it tells a producer that its sequence is wrong.
//!
//! Produce names no leader epoch, so old metadata can send a producer back to a leader that has been replaced without
//! knowing it. That one lacks the producer's later batches, and its refusal would make the producer give up records or
//! write them twice. The first successor to take a write was in this leader's ISR, so asking those replicas tells.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use kraftd_protocol::ListOffsetsRequest;
use kraftd_protocol::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kraftd_wire::{ErrorCode, Instant, LeaderEpoch, NodeId};

use super::lookup::DEBUGGING_REPLICA;
use super::partition::Partition;
use crate::special_times::EARLIEST;
use crate::to_brokers::ToBrokers;

/// How long a follower may take to answer. A producer that is sent away for want of it only tries again.
const PATIENCE: Duration = Duration::from_secs(2);

impl Partition {
    /// Asks the followers of which the next leader must be one.
    pub(super) async fn still_leads(
        self: &Arc<Self>,
        epoch: LeaderEpoch,
        peers: &ToBrokers,
        deadline: Instant,
    ) -> bool {
        let successors = self.change(|open, _| {
            open.replica.check_epoch(epoch)?;
            open.replica.leader()?.possible_successors().ok_or(ErrorCode::NOT_ENOUGH_REPLICAS)
        });
        let Ok(successors) = successors else { return false };
        let deadline = deadline.min(self.shared.after(PATIENCE));
        let asked = successors.into_iter().map(|id| self.knows_no_later_epoch(id, epoch, peers, deadline));
        join_all(asked).await.into_iter().all(|agrees| agrees)
    }

    /// Any replica, Apache Kafka's too, answers a debugging tool, after it has compared the epochs.
    async fn knows_no_later_epoch(&self, id: NodeId, epoch: LeaderEpoch, peers: &ToBrokers, deadline: Instant) -> bool {
        let partition = ListOffsetsPartition {
            partition_index: self.name.partition,
            current_leader_epoch: epoch,
            timestamp: EARLIEST,
            ..Default::default()
        };
        let topic =
            ListOffsetsTopic { name: self.name.topic.to_string(), partitions: vec![partition], ..Default::default() };
        let request = ListOffsetsRequest { replica_id: DEBUGGING_REPLICA, topics: vec![topic], ..Default::default() };
        let Ok(response) = peers.call(id, &request, deadline).await else { return false };
        let answer = response.topics.first().and_then(|topic| topic.partitions.first());
        answer.is_some_and(|it| matches!(it.error_code, ErrorCode::NONE | ErrorCode::UNKNOWN_LEADER_EPOCH))
    }
}
