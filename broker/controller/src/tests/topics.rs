//! Creating, growing and deleting topics.

use kraftd_protocol::create_partitions_request::CreatePartitionsTopic;

use super::*;

fn grow(cluster: &mut Cluster, count: i32) -> ErrorCode {
    let topics = vec![CreatePartitionsTopic { name: "t".into(), count, assignments: None, ..Default::default() }];
    cluster.call(&CreatePartitionsRequest { topics, ..Default::default() }).results[0].error_code
}

#[test]
fn a_fenced_broker_can_hold_a_new_replica_but_is_not_in_its_isr() {
    let mut cluster = Cluster::new(WITH_ELR, 2, &[("default.replication.factor", "2")]);
    cluster.fence(&[1]);
    assert_eq!(cluster.create(topic_on("only", &[1], &[])), ErrorCode::INVALID_REPLICA_ASSIGNMENT);
    assert_eq!(cluster.create(topic_of("t", -1, -1)), ErrorCode::NONE);
    assert_eq!((cluster.state().as_str(), &cluster.partition().replicas), ("leader 2 isr [2]", &ids(&[2, 1])));
}

#[test]
fn replicas_spread_over_the_racks_that_brokers_registered() {
    let mut cluster = Cluster::new(WITH_ELR, 0, &[]);
    for (id, rack) in [(1, "a"), (2, "a"), (3, "a"), (4, "b")] {
        let registration = BrokerRegistrationRequest { rack: Some(rack.into()), ..cluster.registration(id) };
        cluster.call(&registration);
        cluster.unfence(id);
    }
    cluster.create(topic_of("t", 6, 2));
    assert_eq!(grow(&mut cluster, 12), ErrorCode::NONE);
    let topic = cluster.controller.image().topic("t").unwrap();
    assert_eq!(topic.partitions().filter(|(_, partition)| partition.replicas.contains(&NodeId(4))).count(), 12);
}

#[test]
fn a_request_too_large_for_one_batch_changes_nothing() {
    let mut cluster = Cluster::with_topic(WITH_ELR, &[1], &[]);
    let end = cluster.log.log_end_offset();
    for partitions in [10_000, i32::MAX] {
        assert_eq!(cluster.create(topic_of("large", partitions, 1)), ErrorCode::POLICY_VIOLATION);
    }
    assert_eq!(grow(&mut cluster, i32::MAX), ErrorCode::POLICY_VIOLATION);
    let long_value = vec!["0:1"; 8000].join(",");
    let heavy =
        (0..300).map(|n| topic_on(&format!("t{n}"), &[1], &[("leader.replication.throttled.replicas", &long_value)]));
    let response = cluster.call(&CreateTopicsRequest { topics: heavy.collect(), ..Default::default() });
    assert_eq!(response.topics[0].error_code, ErrorCode::POLICY_VIOLATION);
    assert_eq!(cluster.log.log_end_offset(), end);
}

#[test]
fn validating_only_answers_in_full_and_writes_nothing() {
    let mut cluster = Cluster::new(WITH_ELR, 1, &[]);
    let response = cluster.call(&CreateTopicsRequest {
        topics: vec![topic_of("t", 3, 1)],
        validate_only: true,
        ..Default::default()
    });
    assert_eq!((response.topics[0].error_code, response.topics[0].num_partitions), (ErrorCode::NONE, 3));
    assert!(cluster.controller.image().topic("t").is_none());
}

#[test]
fn names_that_differ_only_in_dots_and_underscores_collide_within_a_request_too() {
    let mut cluster = Cluster::new(WITH_ELR, 1, &[]);
    let topics = vec![topic_of("a.b", 1, 1), topic_of("a_b", 1, 1)];
    let codes: Vec<_> = cluster
        .call(&CreateTopicsRequest { topics, ..Default::default() })
        .topics
        .iter()
        .map(|it| it.error_code)
        .collect();
    assert_eq!(codes, [ErrorCode::NONE, ErrorCode::INVALID_TOPIC_EXCEPTION]);
}

#[test]
fn a_topic_created_again_has_a_new_id_and_none_of_the_old_configs() {
    let mut cluster = Cluster::with_topic(WITH_ELR, &[1], &[("retention.ms", "5")]);
    let deleted = cluster.call(&DeleteTopicsRequest { topic_names: vec!["t".into()], ..Default::default() });
    assert_eq!(cluster.create(topic_on("t", &[1], &[])), ErrorCode::NONE);
    assert_ne!(cluster.controller.image().topic("t").unwrap().id, deleted.responses[0].topic_id);
    assert!(cluster.controller.image().configs(&ConfigResource::topic("t")).is_empty());
}

#[test]
fn deletion_can_be_turned_off() {
    let mut cluster = Cluster::new(WITH_ELR, 1, &[("delete.topic.enable", "false")]);
    cluster.create(topic_of("t", 1, 1));
    let refused = cluster.call(&DeleteTopicsRequest { topic_names: vec!["t".into()], ..Default::default() });
    assert_eq!(refused.responses[0].error_code, ErrorCode::TOPIC_DELETION_DISABLED);
    assert!(cluster.controller.image().topic("t").is_some());
}
