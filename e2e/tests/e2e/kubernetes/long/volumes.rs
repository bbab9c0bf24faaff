//! Volumes that are lost, mixed up, left behind or restored.

use kraftd_e2e::attempt;
use kraftd_e2e::kubernetes::{Clients, KafkaCluster, Namespace, in_time, text};
use serde_json::{Value, json};

use crate::kubernetes::{TOPIC, assert_unharmed, combined, dedicated, steady_load, write};

pub fn lose_claim(cluster: &KafkaCluster, node: i64) {
    let pod = cluster.pod(node);
    cluster.kubectl(&format!("delete pvc/data-{pod} pod/{pod}"));
}

pub fn record(cluster: &KafkaCluster, node: i64) -> String {
    cluster.kubectl(&format!(
        r"get pvc/data-{} --ignore-not-found -o jsonpath={{.metadata.annotations.kraftd\.io/record}}",
        cluster.pod(node)
    ))
}

pub fn wait_until_rebuilt(cluster: &KafkaCluster, node: i64, old_record: &str) {
    in_time("the volume is formatted anew", || {
        let record = record(cluster, node);
        if record.contains("Formed") && record != old_record { Ok(()) } else { Err(record) }
    });
    cluster.wait_until_settled();
}

fn stop(cluster: &KafkaCluster) {
    cluster.edit(&json!({"stopped": true}));
    cluster.wait_for("Ready", "False", "Stopped");
}

#[test]
fn a_brokers_wiped_disk_and_the_quorum_leaders_deleted_claim_are_rebuilt_under_load() {
    let cluster = KafkaCluster::start(&dedicated());
    let clients = Clients::start(&cluster);
    let producer = steady_load(&clients);

    // The broker stops when its directory fails. Only its container restarts, so no init container sees the volume.
    let broker = clients.leader(TOPIC);
    let old = record(&cluster, broker);
    cluster.on_volume(broker, "mv log .gone");
    wait_until_rebuilt(&cluster, broker, &old);

    let voter = cluster.quorum_leader();
    let old = record(&cluster, voter);
    cluster.kubectl(&format!("delete pvc/data-{} --wait=false", cluster.pod(voter)));
    assert!(cluster.wait_for("Stalled", "True", "VolumeDeleted").contains("Deleting only the pod"));
    cluster.kubectl(&format!("delete pod/{}", cluster.pod(voter)));
    wait_until_rebuilt(&cluster, voter, &old);
    let changes = cluster.events("ChangingQuorum");
    assert_eq!(changes.last(), Some(&format!("Adding {} to the voters", cluster.pod(voter))), "{changes:?}");
    assert_unharmed(producer, &clients);
}

#[test]
fn deleted_claims_get_their_retained_volumes_back_by_the_steps_in_the_message() {
    let cluster = KafkaCluster::start(&combined());
    let clients = Clients::start(&cluster);
    let written = write(&clients, 1_000);
    let volumes = || Vec::from_iter(cluster.list("pvc").iter().map(|it| text(it, "/spec/volumeName").to_owned()));
    let before = volumes();
    cluster.kubectl("delete pvc -l kraftd.io/cluster=demo --wait=false");
    cluster.wait_for("Stalled", "True", "VolumeDeleted");

    for node in 0..3 {
        let pod = cluster.pod(node);
        let name = format!("data-{pod}");
        let spec = cluster.get(&format!("pvc/{name}"))["spec"].take();
        let volume = text(&spec, "/volumeName");
        let patch =
            |it: Value| cluster.kubectl(&format!("patch pv {volume} --type merge --patch {}", json!({"spec": it})));
        patch(json!({"persistentVolumeReclaimPolicy": "Retain"}));
        cluster.edit(&json!({"paused": true}));
        cluster.kubectl(&format!("delete pod {pod}"));
        in_time("the claim is gone", || record(&cluster, node).is_empty());
        patch(json!({"claimRef": {"uid": null}}));
        let metadata = json!({"name": name});
        cluster
            .apply(&json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec}));
        cluster.edit(&json!({"paused": false}));
        cluster.kubectl(&format!("wait pod/{pod} --for create"));
        cluster.kubectl(&format!("wait pod/{pod} --for condition=Ready --timeout 2m"));
        cluster.wait_for("UnderReplicatedPartitions", "False", "None");
        patch(json!({"persistentVolumeReclaimPolicy": "Delete"}));
    }
    cluster.wait_until_settled();
    assert_eq!(volumes(), before);
    written.check(&clients.read(TOPIC));
}

#[test]
fn a_broker_that_lost_a_partitions_last_copy_waits_for_consent() {
    let cluster = KafkaCluster::start(&combined());
    let clients = Clients::start(&cluster);
    let written = write(&clients, 1_000);
    clients.topics("--create --topic lone --replica-assignment 1");
    let old = record(&cluster, 1);

    lose_claim(&cluster, 1);
    let message = cluster.wait_for("Stalled", "True", "DataLoss");
    assert!(message.contains("no other broker leads lone-0."), "{message}");
    cluster.wait_for("OfflinePartitions", "True", "BrokerDown");
    assert!(record(&cluster, 1).contains("Empty"));

    cluster.kubectl(message.split_once("`kubectl").unwrap().1.trim_end_matches('`'));
    wait_until_rebuilt(&cluster, 1, &old);
    assert!(
        !cluster.get("pvc/data-demo-broker-1")["metadata"]["annotations"]
            .to_string()
            .contains("accept-data-loss\":\"true")
    );
    written.check(&clients.read(TOPIC));
}

#[test]
fn with_most_voters_empty_nothing_is_formatted_until_their_files_are_back() {
    let cluster = KafkaCluster::start(&combined());
    let clients = Clients::start(&cluster);
    let written = write(&clients, 1_000);
    stop(&cluster);
    for voter in [0, 1] {
        cluster.on_volume(voter, "mv log .backup");
    }

    cluster.edit(&json!({"stopped": false}));
    assert!(cluster.wait_for("Stalled", "True", "QuorumLost").contains("data-demo-broker-0, data-demo-broker-1"));
    for voter in [0, 1] {
        cluster.on_volume(voter, "[ ! -e log ]; mv .backup log");
    }
    cluster.kubectl("delete pod demo-broker-0 demo-broker-1 --ignore-not-found");
    cluster.wait_until_settled();
    written.check(&clients.read(TOPIC));
}

#[test]
fn a_wrong_cluster_id_can_be_corrected_and_the_right_one_cannot_be_changed() {
    let cluster = KafkaCluster::start(&json!({"replicas": 1, "controllers": {"combined": true}}));
    let right = cluster.status()["clusterId"].take();
    let wrong = json!("jkUlhzQmQkic54LMxrB1oA");
    for correction in [&json!(null), &right] {
        cluster.edit(&json!({"clusterId": wrong}));
        cluster.wait_for("Stalled", "True", "ForeignVolume");
        cluster.edit(&json!({"clusterId": correction}));
        cluster.wait_until_settled();
    }
    for change in [json!(null), wrong] {
        let patch = json!({"spec": {"clusterId": change}});
        let outcome = attempt(&mut cluster.command(&format!("patch kfc/demo --type merge --patch {patch}")), "");
        assert!(outcome.stderr.contains("cannot change"), "{outcome:?}");
    }
}

#[test]
fn a_volume_of_another_cluster_or_node_is_refused_and_left_as_it_is() {
    let cluster = KafkaCluster::start(&combined());
    let id = text(&cluster.status(), "/clusterId").to_owned();
    cluster.on_volume(2, "mv log/meta.properties .own");
    let foreign = "jkUlhzQmQkic54LMxrB1oA";
    for (cluster_id, node, complaint) in [
        (foreign, 2, format!("belongs to cluster {foreign}, but this is cluster {id}")),
        (&id, 7, "belongs to node 7, but this is node 2".to_owned()),
    ] {
        let stamp = format!("version=1\ncluster.id={cluster_id}\nnode.id={node}\ndirectory.id={foreign}\n");
        cluster.on_volume(2, &format!("printf '{stamp}' >log/meta.properties"));
        cluster.kubectl("delete pod demo-broker-2");
        in_time(&complaint, || cluster.wait_for("Stalled", "True", "ForeignVolume").contains(&complaint));
        cluster.wait_for("Available", "True", "Available");
        assert_eq!(cluster.on_volume(2, "grep . log/meta.properties"), stamp);
    }
    cluster.on_volume(2, "mv .own log/meta.properties");
    cluster.kubectl("delete pod demo-broker-2");
    cluster.wait_until_settled();
}

#[test]
fn a_cluster_that_is_applied_again_adopts_its_volumes_even_without_their_annotations() {
    // It has grown, so the defaults for its present size are not those that it was founded with.
    let cluster = KafkaCluster::start(&json!({"replicas": 1, "controllers": {"combined": true}}));
    cluster.edit(&json!({"replicas": 3}));
    cluster.wait_until_ready();
    let clients = Clients::start(&cluster);
    let written = write(&clients, 1_000);
    let before = cluster.status();
    let authority = cluster.secret("demo-ca", "ca.crt");

    for restored in [false, true] {
        cluster.kubectl("delete kfc/demo --cascade=foreground");
        if restored {
            cluster.kubectl("annotate pvc --all kraftd.io/record- kraftd.io/ledger-");
            cluster.kubectl("label pvc --all kraftd.io/cluster- app.kubernetes.io/managed-by-");
        }
        let mut manifest = KafkaCluster::manifest("demo", &combined());
        manifest["spec"]["bootstrap"] = json!("Never");
        manifest["metadata"]["labels"] = json!({"argocd.argoproj.io/instance": "kafka"});
        cluster.apply(&manifest);
        cluster.wait_until_settled();
        let after = cluster.status();
        assert_eq!((&after["clusterId"], &after["effective"]), (&before["clusterId"], &before["effective"]));
        assert_eq!(cluster.secret("demo-ca", "ca.crt"), authority);
        assert_eq!(cluster.kubectl("get pvc -l argocd.argoproj.io/instance -o name"), "");
        written.check(&clients.read(TOPIC));
    }

    let processes = cluster.processes();
    cluster.kubectl("delete kfc/demo --cascade=orphan");
    cluster.apply(&KafkaCluster::manifest("demo", &combined()));
    cluster.wait_until_settled();
    assert_eq!(cluster.processes(), processes);
    assert!(
        cluster
            .list("pods,services -l kraftd.io/cluster")
            .iter()
            .all(|it| it["metadata"]["ownerReferences"].is_array())
    );
}

#[test]
fn a_spec_that_cannot_be_scheduled_forms_once_it_is_corrected() {
    let spec = json!({"replicas": 5, "storage": {"className": "absent"}, "resources": {"requests": {"cpu": 9000}}});
    let cluster = KafkaCluster::create_in(Namespace::create(), &spec);
    assert!(cluster.wait_for("Reconciling", "True", "NoStorageClass").contains("no StorageClass absent"));
    let class = attempt(&mut cluster.command("get storageclass -o jsonpath={.items[0].metadata.name}"), "").stdout;

    cluster.edit(&json!({"replicas": 3, "storage": {"className": class}, "resources": null}));
    cluster.wait_until_ready();
    assert_eq!((cluster.pods().len(), cluster.list("pvc").len(), cluster.list("services").len()), (6, 6, 7));
}
