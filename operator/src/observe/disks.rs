//! Asks the brokers how large their replicas are, and how much room they have.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::future::join_all;
use kraftd_protocol::describe_log_dirs_response::DescribeLogDirsResult;
use kraftd_wire::{NodeId, TopicPartition};

use super::kafka::Caller;
use super::{Directory, Disk, Room, Space};
use crate::names::REPLICATION_PORT;

/// Every reconcile asks for room, so a broker that hangs must not hold one up for long.
const ROOM_TIMEOUT: Duration = Duration::from_secs(2);

/// The room of those brokers that answer. It costs one small request each, whatever they hold.
pub async fn spaces(caller: &Caller, brokers: &[NodeId]) -> BTreeMap<NodeId, Vec<Space>> {
    let answers = brokers.iter().map(|&broker| async move {
        Some((broker, tokio::time::timeout(ROOM_TIMEOUT, spaces_of(caller, broker)).await.ok()??))
    });
    join_all(answers).await.into_iter().flatten().collect()
}

async fn spaces_of(caller: &Caller, broker: NodeId) -> Option<Vec<Space>> {
    let mut connection = caller.connect(broker, REPLICATION_PORT).await.ok()?;
    let space = |directory: DescribeLogDirsResult| {
        // Sizes that a broker does not know show no pressure.
        let [total_bytes, usable_bytes] =
            [directory.total_bytes, directory.usable_bytes].map(|bytes| bytes.try_into().unwrap_or(u64::MAX));
        let room = directory.error_code.is_ok().then(|| Room { total_bytes, usable_bytes, ..Room::default() });
        Space { path: directory.log_dir, room }
    };
    Some(connection.bare_log_dirs().await.ok()?.into_iter().map(space).collect())
}

/// Asks all at once, and leaves out those that do not answer.
pub async fn survey(caller: &Caller, brokers: &BTreeSet<NodeId>) -> BTreeMap<NodeId, Disk> {
    let answers = brokers.iter().map(|&broker| async move { Some((broker, ask(caller, broker).await?)) });
    join_all(answers).await.into_iter().flatten().collect()
}

async fn ask(caller: &Caller, broker: NodeId) -> Option<Disk> {
    let mut connection = caller.connect(broker, REPLICATION_PORT).await.ok()?;
    let online = connection.log_dirs().await.ok()?.into_iter().filter(|directory| directory.error_code.is_ok());
    Some(Disk(online.map(|it| (it.log_dir.clone(), digest(&it))).collect())).filter(|disk| !disk.0.is_empty())
}

fn digest(answer: &DescribeLogDirsResult) -> Directory {
    let mut directory = Directory {
        cordoned: answer.is_cordoned,
        total_bytes: answer.total_bytes.try_into().ok(),
        free_bytes: answer.usable_bytes.try_into().ok(),
        ..Directory::default()
    };
    for topic in &answer.topics {
        for replica in &topic.partitions {
            let name = TopicPartition::new(topic.name.as_str(), replica.partition_index);
            if replica.is_future_key {
                directory.arriving.insert(name);
            } else {
                directory.sizes.insert(name, replica.partition_size.try_into().unwrap_or(0));
            }
        }
    }
    directory
}
