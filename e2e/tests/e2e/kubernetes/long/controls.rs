//! The spec's switches.

use std::collections::BTreeSet;

use kraftd_e2e::eventually;
use kraftd_e2e::kubernetes::{Clients, KafkaCluster, Namespace, text};
use serde_json::json;

use crate::kubernetes::{TOPIC, combined, dedicated, rolled, write};

#[test]
fn a_stopped_cluster_stops_its_brokers_first_and_resumes_with_its_records() {
    let cluster = KafkaCluster::start(&dedicated());
    let clients = Clients::start(&cluster);
    let written = write(&clients, 1_000);

    cluster.edit(&json!({"stopped": true}));
    cluster.wait_for("Ready", "False", "Stopped");
    assert_eq!((cluster.pods().len(), cluster.list("pvc").len()), (0, 6));
    let brokers: Vec<_> = cluster.events("Stopping").iter().map(|message| message.contains("broker")).collect();
    assert_eq!(brokers, [true, true, true, false, false, false]);

    cluster.edit(&json!({"stopped": false}));
    cluster.wait_until_settled();
    written.check(&clients.read(TOPIC));
}

#[test]
fn a_paused_cluster_gets_lost_pods_back_and_its_edits_only_afterwards() {
    let cluster = KafkaCluster::start(&combined());
    let before = cluster.processes();
    let config = json!({"num.partitions": 4, "log.retention.hour": 1, "min.insync.replicas": 3});
    cluster.edit(&json!({"paused": true, "replicas": 4, "config": config}));
    cluster.wait_for("Stalled", "True", "Paused");
    cluster.kubectl("delete pod demo-broker-0");
    cluster.kubectl("wait pod/demo-broker-0 --for create");
    cluster.kubectl("wait pod/demo-broker-0 --for condition=Ready --timeout 2m");
    let after = cluster.processes();
    assert_eq!((after.len(), &after["demo-broker-1"]), (3, &before["demo-broker-1"]));

    cluster.edit(&json!({"paused": false}));
    cluster.wait_until_ready();
    assert_eq!((cluster.pods().len(), rolled(&cluster).len()), (4, 2));
    assert!(cluster.status()["warnings"].to_string().contains("log.retention.hours"));
    let clients = Clients::start(&cluster);
    clients.topics(&format!("--create --topic {TOPIC}"));
    let description = clients.topics("--describe");
    assert!(
        description.contains("PartitionCount: 4") && description.contains("min.insync.replicas=3"),
        "{description}"
    );
}

#[test]
fn brokers_get_the_racks_of_their_machines() {
    let key = "topology.kubernetes.io/zone";
    let cluster = KafkaCluster::start(&json!({"replicas": 3, "rack": {"topologyKey": key}}));
    cluster.kubectl("delete pod demo-broker-0");
    cluster.kubectl("wait pod/demo-broker-0 --for create");
    cluster.wait_until_settled();

    let listed = Clients::start(&cluster).tool("BrokerApiVersionsCommand", "");
    let mut racks = BTreeSet::new();
    for broker in 0..3 {
        let rack = cluster.get(&format!("node/{}", cluster.host(broker)))["metadata"]["labels"][key].take();
        assert!(listed.contains(&format!("(id: {broker} rack: {}", text(&rack, ""))), "{listed}");
        assert_eq!(cluster.status()["nodes"][broker as usize]["rack"], rack);
        racks.insert(rack.to_string());
    }
    assert_eq!(racks.len(), 3);
}

#[test]
fn claims_grow_with_the_spec_and_never_shrink() {
    let cluster = KafkaCluster::start(&json!({"replicas": 1, "controllers": {"combined": true}}));
    let size = || cluster.get("pvc/data-demo-broker-0")["spec"]["resources"]["requests"]["storage"].take();
    let before = cluster.processes();
    for wanted in ["20Gi", "5Gi"] {
        cluster.edit(&json!({"storage": {"size": wanted}}));
        cluster.wait_until_ready();
        assert_eq!(size(), "20Gi");
    }
    assert_eq!(cluster.processes(), before);
}

#[test]
fn clusters_that_cannot_start_say_why_touch_nothing_and_delay_no_other() {
    let namespace = Namespace::create();
    namespace.kubectl("create service clusterip demo-bootstrap --tcp 80");
    let taken = namespace.get("service/demo-bootstrap");
    let cluster = KafkaCluster::create_in(namespace, &json!({"replicas": 1, "bootstrap": "Never"}));
    cluster.wait_for("Stalled", "True", "WaitingForVolumes");
    assert_eq!(cluster.list("pvc").len(), 0);

    let invalid = json!({"replicas": 1, "config": {"log.cleanup.policy": ["compact"]}});
    let invalid = KafkaCluster::create_in(Namespace::create(), &invalid);
    assert!(invalid.wait_for("Stalled", "True", "InvalidConfig").contains("a string, a number or a boolean"));
    assert_eq!(invalid.list("pvc,pods").len(), 0);

    cluster.edit(&json!({"bootstrap": "IfEmpty"}));
    assert!(cluster.wait_for("Stalled", "True", "NameTaken").contains("demo-bootstrap"));
    eventually("its broker serves all the same", || cluster.status()["readyReplicas"] == 1);
    assert_eq!(cluster.get("service/demo-bootstrap"), taken);
    cluster.kubectl("delete service demo-bootstrap");
    cluster.wait_until_ready();
}
