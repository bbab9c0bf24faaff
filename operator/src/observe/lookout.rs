//! Watches a cluster's replication between two reconciles, on one connection, so that status follows it closely.

use std::time::Duration;

use kraftd_wire::NodeId;
use tokio::time::{sleep, timeout};

use super::Metadata;
use super::kafka::Caller;
use crate::names::REPLICATION_PORT;

const INTERVAL: Duration = Duration::from_secs(1);

/// The replicas that are out of sync, and the partitions that have no leader.
#[derive(Debug, Default, PartialEq, Eq)]
struct Shortfall(usize, usize);

impl Shortfall {
    fn add(self, replicas: &[NodeId], isr: &[NodeId], leader: Option<NodeId>) -> Self {
        Self(self.0 + replicas.len().saturating_sub(isr.len()), self.1 + usize::from(leader.is_none()))
    }
}

pub struct Lookout {
    caller: Caller,
    broker: NodeId,
    seen: Shortfall,
}

impl Lookout {
    pub fn new(caller: Caller, metadata: &Metadata) -> Self {
        let partitions = metadata.partitions.iter();
        let seen = partitions.fold(Shortfall::default(), |sum, it| sum.add(&it.replicas, &it.isr, it.leader));
        Self { caller, broker: metadata.source, seen }
    }

    /// Whether, within `limit`, the broker tells of another shortfall than the reconcile saw, or fails to answer.
    pub async fn sees_a_change(self, limit: Duration) -> bool {
        timeout(limit, self.until_change()).await.is_ok()
    }

    async fn until_change(self) -> Result<(), kraftd_client::Error> {
        sleep(INTERVAL).await;
        let mut connection = self.caller.connect(self.broker, REPLICATION_PORT).await?;
        loop {
            let partitions = connection.metadata().await?.topics.into_iter().flat_map(|topic| topic.partitions);
            let now = partitions
                .fold(Shortfall::default(), |sum, it| sum.add(&it.replica_nodes, &it.isr_nodes, it.leader_id.known()));
            if now != self.seen {
                return Ok(());
            }
            sleep(INTERVAL).await;
        }
    }
}
