//! Finds the partitions that an Apache Kafka broker does not get into its store. It tells of that only in its log.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use kraftd_client::Connection;
use kraftd_client::admin::{Mark, Resource};
use kraftd_wire::{NodeId, Offset, TopicPartition};

use super::Metadata;
use super::kafka::{Caller, describe};
use crate::names::REPLICATION_PORT;

const PATIENCE: Duration = Duration::from_secs(2);
/// A segment is copied soon after it is closed, so a backlog of this many is no passing one.
const BACKLOG_SEGMENTS: i64 = 4;

const SEGMENT: &str = "segment.bytes";
const COPY_DISABLED: &str = "remote.log.copy.disable";
const COPY_LAG: &str = "remote.copy.lag.ms";

/// Of the tiered partitions that these brokers lead, those with a backlog. A broker that does not answer has none.
pub async fn backlogs(caller: &Caller, brokers: &[NodeId], metadata: &Metadata) -> BTreeSet<TopicPartition> {
    let answers = brokers.iter().map(async |&broker| {
        let led = metadata.partitions.iter().filter(|it| it.leader == Some(broker));
        let tiered = Vec::from_iter(led.map(|it| &it.name).filter(|name| metadata.tiered.contains(&*name.topic)));
        if tiered.is_empty() {
            return None;
        }
        tokio::time::timeout(PATIENCE, ask(caller, broker, &tiered)).await.ok()?
    });
    futures::future::join_all(answers).await.into_iter().flatten().flatten().collect()
}

async fn ask(caller: &Caller, broker: NodeId, partitions: &[&TopicPartition]) -> Option<Vec<TopicPartition>> {
    let mut connection = caller.connect(broker, REPLICATION_PORT).await.ok()?;
    let copied_to = offsets(&mut connection, partitions, Mark::LastTiered).await?;
    let mut local_starts = offsets(&mut connection, partitions, Mark::LocalStart).await?;
    // Only where nothing on the disk has a copy is the replica's size that of its backlog.
    local_starts.retain(|name, start| copied_to.get(name).is_some_and(|copied| copied < start));
    let topics = BTreeSet::from_iter(local_starts.keys().map(|name| name.topic.to_string()));
    if topics.is_empty() {
        return None;
    }
    let topics = Vec::from_iter(topics.into_iter().map(Resource::Topic));
    let settings = describe(&mut connection, &topics, Some(&[SEGMENT, COPY_DISABLED, COPY_LAG])).await.ok()?;
    let mut behind = Vec::new();
    for topic in connection.log_dirs().await.ok()?.into_iter().flat_map(|directory| directory.topics) {
        let Some(most) = settings.get(&topic.name).and_then(most_uncopied_bytes) else { continue };
        let large = topic.partitions.iter().filter(|replica| replica.partition_size > most);
        let large = large.map(|replica| TopicPartition::new(topic.name.as_str(), replica.partition_index));
        behind.extend(large.filter(|name| local_starts.contains_key(name)));
    }
    Some(behind)
}

async fn offsets(
    connection: &mut Connection,
    partitions: &[&TopicPartition],
    mark: Mark,
) -> Option<BTreeMap<TopicPartition, Offset>> {
    let verdicts = connection.list_offsets(partitions, mark).await.ok()?;
    Some(verdicts.into_iter().filter_map(|(name, verdict)| Some((name, verdict.ok()?))).collect())
}

/// `None` if the topic's settings put its copies off.
fn most_uncopied_bytes(settings: &BTreeMap<String, String>) -> Option<i64> {
    let is_put_off = settings.get(COPY_DISABLED).is_some_and(|it| it.eq_ignore_ascii_case("true"))
        || settings.get(COPY_LAG).is_some_and(|it| it != "0");
    let segment: i64 = settings.get(SEGMENT).filter(|_| !is_put_off)?.parse().ok()?;
    Some(segment.saturating_mul(BACKLOG_SEGMENTS))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_topic_that_puts_its_copies_off_has_no_backlog() {
        let most = |more: (&str, &str)| {
            most_uncopied_bytes(&[(SEGMENT, "100"), more].map(|(key, value)| (key.to_owned(), value.to_owned())).into())
        };
        assert_eq!([(COPY_LAG, "0"), (COPY_LAG, "-1"), (COPY_DISABLED, "true")].map(most), [Some(400), None, None]);
    }
}
