//! What to change so that a topic matches its KafkaTopic. It does no I/O.

use std::collections::BTreeMap;

use kraftd_api::KafkaTopicSpec;
use kraftd_placement::{Candidate, Placed, resize};
use kraftd_protocol::metadata_response::{MetadataResponseBroker, MetadataResponseTopic};
use kraftd_wire::NodeId;

use super::item::Obstacle;
use crate::names::annotation;
use crate::settings::is_shown_as;

/// The next change to an existing topic's partitions.
#[derive(Debug, PartialEq)]
pub enum Reshape {
    Nothing,
    Grow(i32),
    Move(Vec<(i32, Vec<NodeId>)>),
}

/// Where a KafkaTopic's topic id comes from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Recorded {
    /// In this cluster, or in one that this has replaced while empty.
    Binding,
    /// In another cluster, which stood here until this one was restored.
    BeforeRestore,
}

impl Recorded {
    /// `seen_in` is the cluster in which the topic was last looked for, and `restored` this one, if it was restored.
    pub fn of(seen_in: Option<&str>, restored: Option<&str>) -> Self {
        match seen_in.zip(restored) {
            Some((seen_in, restored)) if seen_in != restored => Self::BeforeRestore,
            _ => Self::Binding,
        }
    }
}

/// A topic that a KafkaTopic had is lost if Kafka has none of its name, or one with another id. But a restored cluster
/// brings its own topics, and another cluster's ids say nothing against them.
pub fn loss(name: &str, known_id: &str, recorded: Recorded, found_id: Option<&str>) -> Option<Obstacle> {
    let consent = format!("annotate this KafkaTopic {}=true", annotation::ACCEPT_DATA_LOSS);
    let message = match found_id {
        Some(id) if id == known_id || recorded == Recorded::BeforeRestore => return None,
        Some(id) => format!(
            "The topic {name} with the id {known_id} is gone, and something has made another, with the id {id}. That \
             one is left as it is. Restore the cluster's volumes, or to manage the new topic, {consent}."
        ),
        None => format!(
            "The topic {name} with the id {known_id} is gone. Restore the cluster's volumes, or to make it anew and \
             empty, {consent}."
        ),
    };
    Some(Obstacle::lasting("TopicLost", message))
}

/// New partitions take the replication factor of the old, so that changes first.
pub fn reshape(
    spec: &KafkaTopicSpec,
    topic: &MetadataResponseTopic,
    brokers: &[MetadataResponseBroker],
    is_moving: bool,
) -> Result<Reshape, Obstacle> {
    let count = topic.partitions.len() as i32;
    if let Some(fewer) = spec.partitions.filter(|&wanted| wanted < count) {
        let message = format!(
            "The topic has {count} partitions, and Kafka cannot reduce that to {fewer}. Set partitions to {count}."
        );
        return Err(Obstacle::lasting("FewerPartitions", message));
    }
    let factor = spec.replicas.and_then(|it| usize::try_from(it).ok());
    let factor = factor.filter(|&factor| topic.partitions.iter().any(|it| it.replica_nodes.len() != factor));
    let growth = spec.partitions.filter(|&wanted| wanted > count);
    match (factor, growth) {
        (None, None) => Ok(Reshape::Nothing),
        _ if is_moving => Err(Obstacle::passing("Reassigning", "Replicas are being moved.")),
        (None, Some(count)) => Ok(Reshape::Grow(count)),
        (Some(factor), _) => moves(topic, brokers, factor).map(Reshape::Move),
    }
}

fn moves(
    topic: &MetadataResponseTopic,
    brokers: &[MetadataResponseBroker],
    factor: usize,
) -> Result<Vec<(i32, Vec<NodeId>)>, Obstacle> {
    if let Some(offline) = topic.partitions.iter().find(|it| it.leader_id == NodeId::NONE) {
        let message = format!("Partition {} has no leader, so its replicas stay as they are.", offline.partition_index);
        return Err(Obstacle::passing("PartitionOffline", message));
    }
    let mut candidates: Vec<_> =
        brokers.iter().map(|it| Candidate { id: it.node_id, rack: it.rack.as_deref(), fenced: false }).collect();
    // Brokers list these in any order, and the next look must choose the replicas that this one has throttled.
    candidates.sort_by_key(|candidate| candidate.id);
    let mut partitions: Vec<_> = topic.partitions.iter().collect();
    partitions.sort_by_key(|partition| partition.partition_index);
    let placed =
        partitions.iter().map(|it| Placed { replicas: &it.replica_nodes, isr: &it.isr_nodes, leader: it.leader_id });
    let too_few = || {
        let message = format!(
            "{factor} replicas need as many brokers, and {} are up. Add brokers, or lower replicas.",
            brokers.len()
        );
        Obstacle::lasting("TooFewBrokers", message)
    };
    let resized = resize(&candidates, &placed.collect::<Vec<_>>(), factor).ok_or_else(too_few)?;
    let changed = partitions.iter().zip(resized).filter(|(old, new)| old.replica_nodes != *new);
    Ok(changed.map(|(old, new)| (old.partition_index, new)).collect())
}

/// The settings to set, and with `None` those to reset: only what the resource has `managed`, so that adopting a
/// topic never shortens its retention.
pub fn config_edits(
    spec: &KafkaTopicSpec,
    managed: &[String],
    actual: &BTreeMap<String, String>,
) -> BTreeMap<String, Option<String>> {
    let wanted = spec.config.iter().map(|(key, value)| (key.clone(), value.to_string()));
    let differing = wanted.filter(|(key, value)| !actual.get(key).is_some_and(|it| is_shown_as(value, it)));
    let dropped = managed.iter().filter(|key| !spec.config.contains_key(*key) && actual.contains_key(*key));
    differing.map(|(key, value)| (key, Some(value))).chain(dropped.map(|key| (key.clone(), None))).collect()
}

/// Whether an edit could delete restored records, while the cluster still holds their retention back. A topic that has
/// been released by itself has its limits again.
pub fn would_undo_hold(key: &str, actual: &BTreeMap<String, String>) -> bool {
    let is_lifted = |key: &str| actual.get(key).is_some_and(|value| value == "-1");
    key == "cleanup.policy" || ["retention.ms", "retention.bytes"].contains(&key) && is_lifted(key)
}

#[cfg(test)]
mod tests {
    use kraftd_protocol::metadata_response::MetadataResponsePartition;
    use serde_json::{Value, json};

    use super::*;

    fn spec(mut fields: Value) -> KafkaTopicSpec {
        fields["cluster"] = json!({"name": "demo"});
        serde_json::from_value(fields).unwrap()
    }

    /// On two brokers, for a topic with two partitions that have one replica each.
    fn next(fields: Value, is_moving: bool) -> Result<Reshape, &'static str> {
        let partitions = [0, 1].map(|id| MetadataResponsePartition {
            partition_index: id,
            leader_id: NodeId(id),
            replica_nodes: vec![NodeId(id)],
            isr_nodes: vec![NodeId(id)],
            ..Default::default()
        });
        let topic = MetadataResponseTopic { partitions: partitions.into(), ..Default::default() };
        let brokers = [0, 1].map(|id| MetadataResponseBroker { node_id: NodeId(id), ..Default::default() });
        reshape(&spec(fields), &topic, &brokers, is_moving).map_err(|obstacle| obstacle.reason)
    }

    #[test]
    fn only_a_restored_clusters_own_topic_takes_the_place_of_another_clusters() {
        let is_lost =
            |seen_in, restored, found| loss("orders", "old", Recorded::of(seen_in, restored), found).is_some();
        assert!(!is_lost(Some("empty"), Some("restored"), Some("other")));
        assert!(is_lost(Some("empty"), Some("restored"), None));
        // A producer has made it anew: in an empty cluster, and in the one where it was missed.
        assert!(is_lost(Some("gone"), None, Some("other")));
        assert!(is_lost(Some("restored"), Some("restored"), Some("other")));
        assert!(is_lost(None, Some("restored"), Some("other")));
        assert!(!is_lost(Some("gone"), None, Some("old")));
    }

    #[test]
    fn a_hold_covers_the_limits_that_the_restore_lifted_and_the_policy() {
        let actual = [("retention.ms", "-1"), ("retention.bytes", "5")].map(|(k, v)| (k.into(), v.into())).into();
        let keys = ["retention.ms", "cleanup.policy", "retention.bytes", "segment.ms"];
        assert_eq!(keys.map(|key| would_undo_hold(key, &actual)), [true, true, false, false]);
    }

    #[test]
    fn what_the_spec_leaves_out_stays() {
        assert_eq!(next(json!({}), true), Ok(Reshape::Nothing));
    }

    #[test]
    fn what_kafka_cannot_do_is_refused() {
        assert_eq!(next(json!({"partitions": 1, "replicas": 2}), false), Err("FewerPartitions"));
        assert_eq!(next(json!({"replicas": 3}), false), Err("TooFewBrokers"));
    }

    #[test]
    fn replicas_change_before_partitions_grow_and_one_move_at_a_time() {
        let both = vec![(0, vec![NodeId(0), NodeId(1)]), (1, vec![NodeId(1), NodeId(0)])];
        assert_eq!(next(json!({"partitions": 3, "replicas": 2}), false), Ok(Reshape::Move(both)));
        assert_eq!(next(json!({"partitions": 3, "replicas": 2}), true), Err("Reassigning"));
        assert_eq!(next(json!({"partitions": 3, "replicas": 1}), false), Ok(Reshape::Grow(3)));
    }

    #[test]
    fn only_settings_that_the_resource_has_set_are_reset() {
        let actual =
            [("a", "1"), ("b", "1"), ("mine", "1"), ("theirs", "1")].map(|(k, v)| (k.to_owned(), v.to_owned())).into();
        let edits =
            config_edits(&spec(json!({"config": {"a": 1, "b": 2}})), &["mine".to_owned(), "gone".to_owned()], &actual);
        assert_eq!(edits, [("b".to_owned(), Some("2".to_owned())), ("mine".to_owned(), None)].into());
    }
}
