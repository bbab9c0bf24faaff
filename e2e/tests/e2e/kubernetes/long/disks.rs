//! Disks that are full, given up, or lost together.

use kraftd_e2e::kubernetes::{Clients, KafkaCluster, in_time, kubectl, text};
use kraftd_e2e::run;
use serde_json::json;

use super::restores::{follow_advice, wait_for_new_quorum};
use super::rolls::Cordon;
use super::volumes::{record, wait_until_rebuilt};
use crate::kubernetes::{TOPIC, assert_unharmed, combined, dedicated, steady_load, write};

#[test]
fn a_cluster_whose_disks_are_all_full_recovers_once_they_grow() {
    let cluster =
        KafkaCluster::start(&json!({"replicas": 3, "controllers": {"combined": true}, "storage": {"size": "16Mi"}}));
    let clients = Clients::start(&cluster);
    clients.create_topic(TOPIC);
    let mut producer = clients.produce(TOPIC, |load| load.rate(500).set("delivery.timeout.ms", 600_000));
    producer.wait_for_more(500);

    (0..3).for_each(|node| cluster.fill_volume(node));
    for node in 0..3 {
        let log = || cluster.kubectl(&format!("logs {}", cluster.pod(node)));
        in_time("the node finds its disk full", || log().contains("is full"));
    }
    assert!(cluster.wait_for("Available", "False", "DiskFull").contains("Raise storage.size"));
    in_time("an Event tells of it", || cluster.events("Caution").iter().any(|it| it.contains("disks are full")));
    // The quorum goes on from its reserves.
    cluster.wait_for("QuorumHealthy", "True", "CaughtUp");

    cluster.edit(&json!({"storage": {"size": "64Mi"}}));
    let has_grown = |claim: &serde_json::Value| claim["status"]["capacity"]["storage"] == "64Mi";
    in_time("the volumes grow", || cluster.list("pvc").iter().all(has_grown));
    cluster.wait_for("Ready", "True", "Ready");
    assert_unharmed(producer, &clients);
}

#[test]
fn an_annotation_moves_a_voter_off_a_machine_that_it_cannot_return_to() {
    let cluster = KafkaCluster::start(&combined());
    let (old, host) = (record(&cluster, 1), cluster.host(1));
    let volume = text(&cluster.get("pvc/data-demo-broker-1"), "/spec/volumeName").to_owned();
    let clients = Clients::start_on(&cluster, &cluster.host(0));
    let producer = steady_load(&clients);
    let cordon = Cordon(host);
    run(&mut kubectl(&format!("cordon {}", cordon.0)));
    cluster.kubectl("delete pod demo-broker-1");
    cluster.wait_for("Reconciling", "True", "Unschedulable");

    cluster.kubectl("annotate pod demo-broker-1 kraftd.io/replace-disk=true");
    wait_until_rebuilt(&cluster, 1, &old);
    assert_ne!(cluster.host(1), cordon.0);
    cluster.kubectl(&format!("wait pv/{volume} --for delete --timeout 2m"));
    assert_unharmed(producer, &clients);
}

#[test]
fn a_quorum_that_lost_most_disks_is_founded_anew_from_the_most_complete_log() {
    let cluster = KafkaCluster::start(&dedicated());
    let clients = Clients::start(&cluster);
    let written = write(&clients, 1_000);
    let id = cluster.status()["clusterId"].take();
    let lost = [9000, 9001].map(|voter| format!("pvc/data-{0} pod/{0}", cluster.pod(voter)));
    cluster.kubectl(&format!("delete {}", lost.join(" ")));

    follow_advice(&cluster, "QuorumLost");
    wait_for_new_quorum(&cluster);
    assert_eq!(cluster.status()["clusterId"], id);
    written.check(&clients.read(TOPIC));
    clients.create_topic("after");
}
