//! Edits of a running cluster.

use std::collections::BTreeSet;

use kraftd_e2e::kubernetes::{Clients, KafkaCluster};
use serde_json::json;

use super::{TOPIC, assert_unharmed, combined, dedicated, rolled, steady_load};

#[test]
fn a_fourth_broker_comes_and_goes_and_no_other_restarts() {
    let cluster = KafkaCluster::start(&combined());
    let clients = Clients::start(&cluster);
    let before = cluster.processes();

    cluster.kubectl("scale kfc/demo --replicas 4");
    cluster.wait_until_ready();
    let after = cluster.processes();
    assert!(after.len() == 4 && before.iter().all(|(pod, process)| after[pod] == *process), "{before:?} {after:?}");
    clients.topics(&format!("--create --topic {TOPIC} --replica-assignment 3:0:1"));
    let written = clients.produce(TOPIC, |load| load.records(1_000)).finish();
    assert_eq!(clients.leader(TOPIC), 3);
    let status = cluster.status();
    assert_eq!((&status["readyReplicas"], &status["quorum"]["voters"]), (&json!(4), &json!([0, 1, 2])));

    cluster.edit(&json!({"replicas": 2}));
    assert!(cluster.wait_for("Stalled", "True", "TooFewBrokers").contains("Nothing was removed"));
    cluster.edit(&json!({"replicas": 4, "config": {"log.retention.hours": "long"}}));
    assert!(cluster.wait_for("Stalled", "True", "InvalidConfig").contains("log.retention.hours"));
    assert_eq!(cluster.processes(), after);

    cluster.edit(&json!({"replicas": 3, "config": null}));
    cluster.wait_until_ready();
    assert_eq!(cluster.processes(), before);
    written.check(&clients.read(TOPIC));
}

#[test]
fn changed_resources_roll_every_pod_with_no_failed_write() {
    let cluster = KafkaCluster::start(&dedicated());
    let clients = Clients::start(&cluster);
    let producer = steady_load(&clients);
    let leader = cluster.pod(cluster.quorum_leader());

    let resources = json!({"requests": {"cpu": "20m", "memory": "100Mi"}});
    cluster.edit(&json!({"resources": resources, "controllers": {"resources": resources}}));
    cluster.wait_until_ready();

    let pods = cluster.pods();
    assert!(pods.len() == 6 && pods.iter().all(|pod| pod["spec"]["containers"][0]["resources"] == resources));
    let order = rolled(&cluster);
    assert_eq!((order.len(), BTreeSet::from_iter(&order).len(), order.last()), (6, 6, Some(&leader)), "{order:?}");
    assert_eq!(cluster.events("UnderMinIsrPartitions"), [""; 0]);
    assert_eq!(cluster.events("OfflinePartitions"), [""; 0]);
    assert_unharmed(producer, &clients);
}
