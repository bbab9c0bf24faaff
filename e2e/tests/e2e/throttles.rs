//! A change of a replication throttle takes effect at once, however long the earlier rate would have had a move wait.

use kraftd_e2e::Engine::Kraftd;
use kraftd_e2e::Roles::{Broker, Combined};
use kraftd_e2e::{Cluster, eventually};
use kraftd_protocol::alter_partition_reassignments_request::{ReassignablePartition, ReassignableTopic};
use kraftd_protocol::incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
use kraftd_protocol::{AlterPartitionReassignmentsRequest, IncrementalAlterConfigsRequest};
use kraftd_wire::{ErrorCode, NodeId};

const TOPIC: i8 = 2;
const BROKER: i8 = 4;
const SET: i8 = 0;
const DELETE: i8 = 1;
const BOTH: [NodeId; 2] = [NodeId(1), NodeId(2)];

fn configure(cluster: &Cluster, (resource_type, name): (i8, &str), key: &str, value: Option<&str>) {
    let config_operation = if value.is_some() { SET } else { DELETE };
    let value = value.map(str::to_owned);
    let configs = vec![AlterableConfig { name: key.into(), config_operation, value, ..Default::default() }];
    let resource = AlterConfigsResource { resource_type, resource_name: name.into(), configs, ..Default::default() };
    let request = IncrementalAlterConfigsRequest { resources: vec![resource], ..Default::default() };
    assert_eq!(cluster.client().call(&request).responses[0].error_code, ErrorCode::NONE);
}

fn every_change_wakes_a_move_that_is_held_by(side: &str) {
    let rate = format!("{side}.replication.throttled.rate");
    let replicas = format!("{side}.replication.throttled.replicas");
    for (name, resource, key, value) in [
        ("raised", (BROKER, ""), &rate, Some("100000000")),
        ("removed", (BROKER, ""), &rate, None),
        ("unlisted", (TOPIC, "unlisted"), &replicas, None),
        ("relisted", (TOPIC, "relisted"), &replicas, Some("7:7")),
    ] {
        // A parked fetch outlasts the test too.
        let cluster = Cluster::of(1, Kraftd, Combined)
            .nodes(1, Kraftd, Broker)
            .set("replica.fetch.wait.max.ms", 600_000)
            .set("replica.lag.time.max.ms", 600_000)
            .set("replica.socket.timeout.ms", 600_000)
            .start();
        let topic = cluster.create_topic_on(name, &[&[1]], &[(&replicas, "*")]);
        configure(&cluster, (BROKER, ""), &rate, Some("1"));
        for _ in 0..3 {
            cluster.write(&topic, 0, &["x".repeat(600_000)]);
        }
        let partitions = vec![ReassignablePartition { replicas: Some(BOTH.into()), ..Default::default() }];
        let topics = vec![ReassignableTopic { name: name.into(), partitions, ..Default::default() }];
        cluster.client().call(&AlterPartitionReassignmentsRequest { topics, ..Default::default() });
        eventually("the first batch is copied", || !cluster.node(NodeId(2)).stored_batches(name, 0).is_empty());
        assert_eq!(cluster.partition(&topic, 0).isr_nodes, [NodeId(1)], "the throttle holds the rest");

        configure(&cluster, resource, key, value);
        cluster.wait_for_isr(&topic, 0, &BOTH);
    }
}

#[test]
fn every_change_of_a_followers_throttle_wakes_its_move() {
    every_change_wakes_a_move_that_is_held_by("follower");
}

#[test]
fn every_change_of_a_leaders_throttle_wakes_its_move() {
    every_change_wakes_a_move_that_is_held_by("leader");
}
