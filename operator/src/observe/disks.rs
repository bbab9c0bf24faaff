//! Asks the brokers how large their replicas are, and how much room they have.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use kraftd_wire::{NodeId, TopicPartition};

use super::Disk;
use super::kafka::Caller;
use crate::names::REPLICATION_PORT;

/// Every reconcile asks for room, so a broker that hangs must not hold one up for long.
const ROOM_TIMEOUT: Duration = Duration::from_secs(2);

/// Those of the brokers that say that they have no room. It costs one small request each, whatever they hold.
pub async fn full(caller: &Caller, brokers: &[NodeId]) -> BTreeSet<NodeId> {
    let answers = brokers.iter().map(|&broker| async move {
        let is_full = tokio::time::timeout(ROOM_TIMEOUT, is_full(caller, broker)).await.ok()??;
        is_full.then_some(broker)
    });
    futures::future::join_all(answers).await.into_iter().flatten().collect()
}

/// kraftd shows no usable bytes from when it refuses producers.
async fn is_full(caller: &Caller, broker: NodeId) -> Option<bool> {
    let mut connection = caller.connect(broker, REPLICATION_PORT).await.ok()?;
    let directories = connection.bare_log_dirs().await.ok()?;
    Some(directories.iter().any(|directory| directory.error_code.is_ok() && directory.usable_bytes == 0))
}

/// Asks all at once, and leaves out those that do not answer.
pub async fn survey(caller: &Caller, brokers: &BTreeSet<NodeId>) -> BTreeMap<NodeId, Disk> {
    let answers = brokers.iter().map(|&broker| async move { Some((broker, ask(caller, broker).await?)) });
    futures::future::join_all(answers).await.into_iter().flatten().collect()
}

async fn ask(caller: &Caller, broker: NodeId) -> Option<Disk> {
    let mut connection = caller.connect(broker, REPLICATION_PORT).await.ok()?;
    let directories = connection.log_dirs().await.ok()?;
    // A node has one directory.
    let directory = directories.into_iter().find(|directory| directory.error_code.is_ok())?;
    let sizes = directory.topics.iter().flat_map(|topic| {
        topic.partitions.iter().map(|it| {
            (TopicPartition::new(topic.name.as_str(), it.partition_index), it.partition_size.try_into().unwrap_or(0))
        })
    });
    let free_bytes = directory.usable_bytes.try_into().ok();
    Some(Disk { cordoned: directory.is_cordoned, free_bytes, sizes: sizes.collect() })
}
