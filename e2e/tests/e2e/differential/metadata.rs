//! What a broker tells of the cluster and its topics, and changes to the cluster's members and features.

use kraftd_e2e::differential::{Side, compare, versions};
use kraftd_e2e::eventually;
use kraftd_protocol::describe_topic_partitions_request::{Cursor, TopicRequest};
use kraftd_protocol::metadata_request::MetadataRequestTopic;
use kraftd_protocol::metadata_response::MetadataResponseTopic;
use kraftd_protocol::update_features_request::FeatureUpdateKey;
use kraftd_protocol::*;
use kraftd_wire::{NodeId, Uuid};

use super::unknown_topic;

const LATEST: i16 = MetadataRequest::VERSIONS.max;

fn asking(topics: impl IntoIterator<Item = (Option<String>, Uuid)>) -> MetadataRequest {
    let topics =
        topics.into_iter().map(|(name, topic_id)| MetadataRequestTopic { name, topic_id, ..Default::default() });
    MetadataRequest { topics: Some(topics.collect()), allow_auto_topic_creation: false, ..Default::default() }
}

pub fn by_names(names: &[&str]) -> MetadataRequest {
    asking(names.iter().map(|&name| (Some(name.to_owned()), Uuid::ZERO)))
}

/// Not recorded.
pub fn topic_metadata(side: &mut Side, name: &str) -> MetadataResponseTopic {
    side.client().call(&by_names(&[name])).topics.remove(0)
}

fn order_is_free(side: &mut Side) {
    side.unordered("topics");
    side.unordered("partitions");
}

#[test]
fn metadata_by_name() {
    compare(|side| {
        order_is_free(side);
        let name = side.topic(2, &[]).name;
        side.call(0, &by_names(&[&name, &name, "a b", ""]));
        for version in [4, 8, 10, LATEST] {
            let request = by_names(&[&name, &name, &unknown_topic().name, "a b", "", "__share_group_state"]);
            side.call(version, &request);
            let (include_cluster_authorized_operations, include_topic_authorized_operations) = (true, true);
            side.call(
                version,
                &MetadataRequest {
                    include_cluster_authorized_operations,
                    include_topic_authorized_operations,
                    ..request
                },
            );
            side.call(version, &by_names(&[]));
        }
    });
}

#[test]
fn metadata_by_id() {
    compare(|side| {
        order_is_free(side);
        let (topic, other) = (side.topic(1, &[]), side.topic(1, &[]));
        for version in [10, 11, 12, LATEST] {
            side.call(version, &asking([(None, topic.id), (None, unknown_topic().id)]));
            side.call(version, &asking([(Some(String::new()), topic.id), (Some(other.name.clone()), Uuid::ZERO)]));
        }
        for version in [10, LATEST] {
            side.call(version, &asking([(None, Uuid::ZERO)]));
        }
    });
}

#[test]
fn metadata_of_all_topics() {
    compare(|side| {
        let name = Some(side.topic(1, &[]).name);
        for (version, topics) in [(0, Some(vec![])), (1, None), (LATEST, None)] {
            let all = side.client().call_at(version, &MetadataRequest { topics, ..Default::default() });
            side.note("the case's topic", &all.topics.iter().find(|topic| topic.name == name));
        }
    });
}

#[test]
fn metadata_creates_a_missing_topic_if_allowed() {
    compare(|side| {
        for version in versions::<MetadataRequest>() {
            let name = side.name("automatic");
            side.call(version, &MetadataRequest { allow_auto_topic_creation: true, ..by_names(&[&name]) });
            eventually("the topic appears", || topic_metadata(side, &name).error_code.is_ok());
            side.call(version, &by_names(&[&name]));
        }
    });
}

#[test]
fn describe_topic_partitions() {
    compare(|side| {
        let [a, b] = [3, 2].map(|partitions| side.topic(partitions, &[]).name);
        let unknown = unknown_topic().name;
        let pages = [
            (2000, None),
            (0, None),
            (2, None),
            (3, None),
            (2, Some((&a, 2))),
            (9, Some((&a, 7))),
            (9, Some((&b, 1))),
            (9, Some((&a, -1))),
            (9, Some((&"other".to_owned(), 0))),
        ];
        for (response_partition_limit, cursor) in pages {
            let topics =
                [&b, &a, &a, &unknown, "a b"].map(|name| TopicRequest { name: name.into(), ..Default::default() });
            let cursor = cursor.map(|(name, partition_index)| Cursor {
                topic_name: name.clone(),
                partition_index,
                ..Default::default()
            });
            side.call(
                0,
                &DescribeTopicPartitionsRequest {
                    topics: topics.into(),
                    response_partition_limit,
                    cursor,
                    ..Default::default()
                },
            );
        }
        let cursor = Some(Cursor { topic_name: a.clone(), partition_index: 1, ..Default::default() });
        side.call(0, &DescribeTopicPartitionsRequest { response_partition_limit: 1, cursor, ..Default::default() });
    });
}

#[test]
fn describe_cluster_on_both_listeners() {
    compare(|side| {
        let mut controller = side.cluster().connect_controller(NodeId(1));
        let controllers = DescribeClusterRequest { endpoint_type: 2, ..Default::default() };
        eventually("the controller registers", || !controller.call(&controllers).brokers.is_empty());
        for (version, endpoint_type, asks) in
            [(0, 1, false), (0, 1, true), (2, 1, true), (2, 2, true), (2, 0, false), (2, 9, false)]
        {
            let request = DescribeClusterRequest {
                endpoint_type,
                include_cluster_authorized_operations: asks,
                include_fenced_brokers: asks,
                ..Default::default()
            };
            side.call(version, &request);
            side.note("from the controller", &controller.call_at(version, &request));
        }
    });
}

#[test]
fn update_features() {
    compare(|side| {
        let updates = [
            ("metadata.version", 33, 1),
            ("metadata.version", 34, 1),
            ("metadata.version", 32, 1),
            ("metadata.version", 32, 2),
            ("metadata.version", 32, 3),
            ("metadata.version", 0, 2),
            ("group.version", 1, 1),
            ("group.version", 1, 9),
            ("group.version", 2, 1),
            ("group.version", -1, 2),
            ("group.version", 0, 1),
            ("group.version", 0, 2),
            ("kraft.version", 0, 2),
            ("no.such.feature", 0, 2),
            ("no.such.feature", 1, 1),
        ];
        for version in 0..=UpdateFeaturesRequest::VERSIONS.max {
            for (feature, max_version_level, upgrade_type) in updates {
                let update =
                    FeatureUpdateKey { feature: feature.into(), max_version_level, upgrade_type, ..Default::default() };
                // Version 0 cannot validate only, but neither can it ask for a downgrade, so nothing changes.
                side.call(
                    version,
                    &UpdateFeaturesRequest { feature_updates: vec![update], validate_only: true, ..Default::default() },
                );
            }
            side.call(version, &UpdateFeaturesRequest::default());
        }
    });
}

#[test]
fn unregistering_what_cannot_be() {
    compare(|side| {
        side.call(0, &UnregisterBrokerRequest { broker_id: NodeId(77), ..Default::default() });
        for id in [1, 77] {
            side.call(0, &UnregisterControllerRequest { controller_id: NodeId(id), ..Default::default() });
        }
    });
}
