//! The spec's switches.

use std::collections::BTreeSet;
use std::process::Command;

use kraftd_e2e::kubernetes::{Clients, KafkaCluster, Namespace, in_time, kubectl, text};
use kraftd_e2e::{attempt, e2e_dir, eventually, run};
use serde_json::{Value, json};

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
    cluster.kubectl(r#"patch pvc/data-demo-broker-0 --patch {"spec":{"resources":{"requests":{"storage":"30Gi"}}}}"#);
    cluster.edit(&json!({"storage": {"size": "25Gi"}}));
    cluster.wait_until_ready();
    assert_eq!((size(), cluster.events("GrowingVolume").len()), (json!("30Gi"), 1));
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

#[test]
fn run_time_settings_and_feature_levels_change_with_no_restart() {
    let mut spec = json!({"replicas": 1, "controllers": {"combined": true}, "metadataVersion": "4.1-IV1"});
    spec["features"] = json!({"transaction.version": 1});
    let cluster = KafkaCluster::start(&spec);
    let clients = Clients::start(&cluster);
    let before = cluster.processes();
    let configs = |verb: &str| clients.tool("ConfigCommand", &format!("--entity-type brokers --entity-default {verb}"));
    let version = || cluster.status()["effective"]["metadataVersion"].take();
    assert_eq!(version(), "4.1-IV1");
    let level = |feature: &str| cluster.status()["effective"]["features"][feature].take();
    assert_eq!([level("transaction.version"), level("group.version")], [1, 1]);

    configs("--alter --add-config compression.type=lz4");
    cluster.edit(&json!({"config": {"log.retention.ms": 123_456_789}, "metadataVersion": "4.4-IV2"}));
    cluster.wait_until_ready();
    assert!(configs("--describe").contains("log.retention.ms=123456789") && version() == "4.4-IV2");

    cluster.edit(&json!({"config": null, "features": {"transaction.version": 2}}));
    cluster.wait_until_ready();
    assert_eq!(level("transaction.version"), 2);
    let left = configs("--describe");
    assert!(!left.contains("log.retention.ms") && left.contains("compression.type=lz4"), "{left}");
    assert_eq!(cluster.processes(), before);
}

/// Services of the test's own stand in for DNS: two lead to the wrong node, and one has no address.
#[test]
fn a_cluster_whose_names_lead_astray_delays_no_other_and_forms_once_they_are_right() {
    let namespace = Namespace::create();
    let ports = json!([{"name": "controller", "port": 9090}, {"name": "replication", "port": 9091}]);
    for (node, reached) in [(0, "1"), (1, "2"), (2, "none")] {
        let selector = json!({"kraftd.io/node-id": reached});
        let address = (reached == "none").then_some("None");
        let spec =
            json!({"selector": selector, "ports": ports, "clusterIP": address, "publishNotReadyAddresses": true});
        let metadata = json!({"name": format!("demo-broker-{node}")});
        namespace.apply(&json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec}));
    }
    let cluster = KafkaCluster::create_in(namespace, &combined());
    in_time("a node is refused under another's name", || {
        let message = cluster.wait_for("Available", "False", "NoQuorum");
        if message.contains("certificate not valid for name") { Ok(()) } else { Err(message) }
    });
    KafkaCluster::start(&json!({"replicas": 1, "controllers": {"combined": true}}));
    assert!(cluster.status()["quorum"].is_null() && cluster.status()["readyReplicas"] == 0);

    cluster.kubectl("delete service demo-broker-0 demo-broker-1 demo-broker-2");
    cluster.wait_until_settled();
}

/// A LimitRange is admission that changes every pod, as a webhook would.
#[test]
fn pods_that_admission_has_changed_are_not_restarted_and_end_with_their_namespace() {
    let namespace = Namespace::create();
    let limits = json!({"limits": [{"type": "Container", "defaultRequest": {"memory": "11Mi"}}]});
    namespace.apply(&json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "all"}, "spec": limits}));
    let patient = json!({"terminationGracePeriodSeconds": 3600});
    let spec = json!({"replicas": 3, "podTemplate": patient, "controllers": {"podTemplate": patient}});
    let cluster = KafkaCluster::create_in(namespace, &spec);
    cluster.wait_until_settled();
    assert!(cluster.pods().iter().all(|pod| pod["spec"]["containers"][0]["resources"]["requests"]["memory"] == "11Mi"));
    assert_eq!(rolled(&cluster), [""; 0]);

    write(&Clients::start(&cluster), 1_000);
    run(&mut kubectl(&format!("delete namespace {} --wait=false", cluster.name)));
    cluster.kubectl("wait pods -l kraftd.io/cluster --for delete --timeout 170s");
}

fn lua(value: &Value) -> String {
    let table = |entries: Vec<String>| format!("{{{}}}", entries.join(","));
    match value {
        Value::Null => "nil".to_owned(),
        Value::Array(items) => table(items.iter().map(lua).collect()),
        Value::Object(fields) => {
            table(fields.iter().map(|(key, it)| format!("[{}]={}", json!(key), lua(it))).collect())
        }
        scalar => scalar.to_string(),
    }
}

/// Runs the health check as Argo CD does: in Lua 5.1, with the resource in `obj`.
fn argo_health(object: &Value) -> String {
    let file = std::fs::read_to_string(e2e_dir().with_file_name("examples").join("argocd/health.yaml")).unwrap();
    let (_, script) = file.split_once("KafkaCluster: |").unwrap();
    let program = format!("obj = {}\nio.write((function() {script} end)().status)", lua(object));
    let outcome = attempt(Command::new("lua5.1").arg("-"), &program);
    assert!(outcome.status.success(), "{outcome:?}");
    outcome.stdout
}

#[test]
fn argo_cd_sees_no_health_in_a_status_that_is_about_an_older_spec() {
    let cluster = KafkaCluster::start(&json!({"replicas": 1, "controllers": {"combined": true}}));
    assert_eq!(argo_health(&cluster.get("kfc/demo")), "Healthy");
    let edited = cluster.kubectl(r#"patch kfc/demo --type merge --patch {"spec":{"restartedAt":"now"}} -o json"#);
    assert_eq!(argo_health(&serde_json::from_str(&edited).unwrap()), "Progressing");

    for (edit, reason, health) in [
        (json!({"stopped": true}), "Stopped", "Suspended"),
        (json!({"stopped": false, "config": {"num.partitions": "many"}}), "InvalidConfig", "Degraded"),
    ] {
        cluster.edit(&edit);
        cluster.wait_for("Ready", "False", reason);
        assert_eq!(argo_health(&cluster.get("kfc/demo")), health);
    }
}
