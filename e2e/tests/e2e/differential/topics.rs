//! Creating, growing and deleting topics, and moving and electing their replicas.

use kraftd_e2e::differential::{Side, compare, versions};
use kraftd_e2e::eventually;
use kraftd_protocol::alter_partition_reassignments_request::{ReassignablePartition, ReassignableTopic};
use kraftd_protocol::create_partitions_request::{CreatePartitionsAssignment, CreatePartitionsTopic};
use kraftd_protocol::create_topics_request::{CreatableReplicaAssignment, CreatableTopic, CreatableTopicConfig};
use kraftd_protocol::delete_topics_request::DeleteTopicState;
use kraftd_protocol::elect_leaders_request::TopicPartitions;
use kraftd_protocol::list_partition_reassignments_request::ListPartitionReassignmentsTopics;
use kraftd_protocol::*;
use kraftd_wire::{ErrorCode, NodeId, Uuid};

use super::metadata::{by_names, topic_metadata};
use super::unknown_topic;

fn ids(ids: &[i32]) -> Vec<NodeId> {
    ids.iter().copied().map(NodeId).collect()
}

fn sized(name: &str, num_partitions: i32, replication_factor: i16) -> CreatableTopic {
    CreatableTopic { name: name.into(), num_partitions, replication_factor, ..Default::default() }
}

fn assigned(name: &str, partitions: &[(i32, &[i32])]) -> CreatableTopic {
    let assignments = partitions.iter().map(|&(partition_index, brokers)| CreatableReplicaAssignment {
        partition_index,
        broker_ids: ids(brokers),
        ..Default::default()
    });
    CreatableTopic { assignments: assignments.collect(), ..sized(name, -1, -1) }
}

fn configured(name: &str, key: &str, value: Option<&str>) -> CreatableTopic {
    let config = CreatableTopicConfig { name: key.into(), value: value.map(Into::into), ..Default::default() };
    CreatableTopic { configs: vec![config], ..sized(name, 1, 1) }
}

fn create(side: &mut Side, version: i16, topics: Vec<CreatableTopic>) {
    side.call(version, &CreateTopicsRequest { topics, ..Default::default() });
}

#[test]
fn create_topics() {
    compare(|side| {
        for version in versions::<CreateTopicsRequest>() {
            let [a, b, c, d, e] = [(); 5].map(|()| side.name("topic"));
            let manual = assigned(&c, &[(1, &[1]), (0, &[1])]);
            create(
                side,
                version,
                vec![sized(&a, 3, 1), sized(&b, -1, -1), manual, configured(&d, "retention.ms", Some("7"))],
            );
            let topics = vec![sized(&e, 2, 1), sized(&a, 1, 1)];
            side.call(version, &CreateTopicsRequest { topics, validate_only: true, ..Default::default() });
            create(side, version, vec![sized(&e, 1, 1)]);
        }
    });
}

#[test]
fn create_topics_with_bad_names() {
    compare(|side| {
        for version in versions::<CreateTopicsRequest>() {
            let name = side.name("topic");
            create(side, version, vec![sized(&format!("{name}.x"), 1, 1)]);
            for bad in
                ["", ".", "..", "a b", "../up", "é", &"x".repeat(250), "__cluster_metadata", &format!("{name}_x")]
            {
                create(side, version, vec![sized(bad, 1, 1)]);
            }
            create(side, version, vec![sized(&name, 1, 1), sized(&name, 2, 1)]);
            create(side, version, vec![]);
        }
    });
}

#[test]
fn create_topics_with_bad_sizes_assignments_or_configs() {
    compare(|side| {
        let name = &side.name("topic");
        let sizes = [(0, 1), (-2, 1), (1, 0), (1, -2), (0, 0), (1, 2), (10_000, 1), (10_001, 1), (i32::MAX, 1)];
        let assignments: [&[(i32, &[i32])]; 6] =
            [&[(0, &[])], &[(0, &[7])], &[(0, &[1, 1])], &[(1, &[1])], &[(-1, &[1])], &[(0, &[1]), (0, &[1])]];
        let configs = [
            ("no.such.key", Some("1")),
            ("retention.ms", None),
            ("retention.ms", Some("soon")),
            ("segment.bytes", Some("1")),
            ("cleanup.policy", Some("shred")),
            ("min.insync.replicas", Some("0")),
            ("remote.storage.enable", Some("true")),
        ];
        let topics = (sizes.iter().map(|&(partitions, factor)| sized(name, partitions, factor)))
            .chain(assignments.iter().map(|partitions| assigned(name, partitions)))
            .chain([CreatableTopic { num_partitions: 1, ..assigned(name, &[(0, &[1])]) }])
            .chain([CreatableTopic { replication_factor: 1, ..assigned(name, &[(0, &[1])]) }])
            .chain(configs.iter().map(|&(key, value)| configured(name, key, value)));
        for topic in topics {
            versions::<CreateTopicsRequest>()
                .into_iter()
                .for_each(|version| create(side, version, vec![topic.clone()]));
        }
    });
}

#[test]
fn delete_topics_by_name() {
    compare(|side| {
        side.unordered("responses");
        for version in [DeleteTopicsRequest::VERSIONS.min, 5] {
            let [gone, kept] = [(); 2].map(|()| side.topic(2, &[]).name);
            let topic_names = vec![gone.clone(), kept.clone(), kept.clone(), unknown_topic().name, "a b".into()];
            side.call(version, &DeleteTopicsRequest { topic_names, timeout_ms: 30_000, ..Default::default() });
            eventually("the topic is gone", || topic_metadata(side, &gone).error_code.is_error());
            side.call(MetadataRequest::VERSIONS.max, &by_names(&[&kept]));
        }
    });
}

#[test]
fn delete_topics_by_name_or_id() {
    compare(|side| {
        side.unordered("responses");
        let [a, b, c] = [(); 3].map(|()| side.topic(1, &[]));
        let (name, id) = (|name: &str| (Some(name.to_owned()), Uuid::ZERO), |id| (None, id));
        for topics in [
            vec![(None, Uuid::ZERO)],
            vec![(Some(c.name.clone()), c.id)],
            vec![id(c.id), id(c.id)],
            vec![id(c.id), name(&c.name)],
            vec![id(unknown_topic().id)],
            vec![name(&a.name), id(b.id)],
            vec![name(&a.name), id(b.id), id(c.id)],
        ] {
            let topics =
                topics.into_iter().map(|(name, topic_id)| DeleteTopicState { name, topic_id, ..Default::default() });
            let request = DeleteTopicsRequest { topics: topics.collect(), timeout_ms: 30_000, ..Default::default() };
            side.call(DeleteTopicsRequest::VERSIONS.max, &request);
        }
    });
}

fn growth(name: &str, count: i32, assignments: Option<&[&[i32]]>) -> CreatePartitionsTopic {
    let assignment = |brokers: &&[i32]| CreatePartitionsAssignment { broker_ids: ids(brokers), ..Default::default() };
    let assignments = assignments.map(|partitions| partitions.iter().map(assignment).collect());
    CreatePartitionsTopic { name: name.into(), count, assignments, ..Default::default() }
}

#[test]
fn create_partitions() {
    compare(|side| {
        for version in versions::<CreatePartitionsRequest>() {
            let name = &side.topic(2, &[]).name;
            let request = |topics| CreatePartitionsRequest { topics, timeout_ms: 30_000, ..Default::default() };
            side.call(
                version,
                &CreatePartitionsRequest { validate_only: true, ..request(vec![growth(name, 9, None)]) },
            );
            side.call(version, &request(vec![growth(name, 3, None), growth(name, 4, None)]));
            side.call(version, &request(vec![growth(&unknown_topic().name, 3, None)]));
            for count in [-1, 0, 1, 2, 10_003, i32::MAX, 3] {
                side.call(version, &request(vec![growth(name, count, None)]));
            }
            let assignments: [&[&[i32]]; 6] = [&[], &[&[1], &[1]], &[&[]], &[&[7]], &[&[1, 1]], &[&[1]]];
            for assignment in assignments {
                side.call(version, &request(vec![growth(name, 4, Some(assignment))]));
            }
            eventually("the partitions appear", || topic_metadata(side, name).partitions.len() == 4);
        }
    });
}

#[test]
fn reassignments() {
    compare(|side| {
        let name = side.topic(1, &[]).name;
        for version in versions::<AlterPartitionReassignmentsRequest>() {
            let targets: [(i32, Option<&[i32]>); 7] = [
                (0, Some(&[1])),
                (0, None),
                (0, Some(&[])),
                (0, Some(&[7])),
                (0, Some(&[1, 1])),
                (1, Some(&[1])),
                (-1, None),
            ];
            let partitions = targets.map(|(partition_index, replicas)| ReassignablePartition {
                partition_index,
                replicas: replicas.map(ids),
                ..Default::default()
            });
            let topic = |name| ReassignableTopic { name, partitions: partitions.to_vec(), ..Default::default() };
            let topics = vec![topic(name.clone()), topic(unknown_topic().name)];
            let allow_replication_factor_change = version == 0;
            side.call(
                version,
                &AlterPartitionReassignmentsRequest { topics, allow_replication_factor_change, ..Default::default() },
            );
        }
        let asked =
            |name| ListPartitionReassignmentsTopics { name, partition_indexes: vec![0, 5], ..Default::default() };
        for topics in [None, Some(vec![]), Some(vec![asked(name.clone()), asked(unknown_topic().name)])] {
            side.call(0, &ListPartitionReassignmentsRequest { topics, ..Default::default() });
        }
    });
}

#[test]
fn elect_leaders() {
    compare(|side| {
        let name = side.topic(1, &[]).name;
        let asked = |topic| TopicPartitions { topic, partitions: vec![0, 1, -1], ..Default::default() };
        for (version, election_type) in [(0, 0), (2, 0), (2, 1), (2, 7)] {
            let topic_partitions = Some(vec![asked(name.clone()), asked(unknown_topic().name)]);
            side.call(version, &ElectLeadersRequest { election_type, topic_partitions, ..Default::default() });
        }
        let all = side.client().call(&ElectLeadersRequest { topic_partitions: None, ..Default::default() });
        assert_eq!(all.error_code, ErrorCode::NONE);
        side.note("of all topics", &all.replica_election_results.iter().find(|result| result.topic == name));
    });
}
