//! `spec.backup` and `spec.restore`.

use kraftd_wire::NodeId;
use kube::core::Selector;
use serde_json::{Value, json};

use super::tiering::{copy_volumes, restarted, store, with_keys};
use super::world::World;
use crate::model::objects;
use crate::observe::Phase;
use crate::observe::stores::Keys;
use crate::plan::Action;
use crate::settings::HELD_RETENTION_TOPIC;
use crate::volume::{Order, State};

const LOGIN: &str = "demo-backup-tls";

fn world(spec: Value) -> World {
    let mut world = with_keys(spec);
    world.buckets.put_secret(LOGIN, "node.pem", "first");
    world
}

fn backed_up() -> World {
    let mut world = world(json!({"replicas": 3}));
    world.settle();
    world.edit(json!({"backup": store("backup")}));
    world.settle();
    world.assert("BackupCurrent", "True Current", "s3://kafka/backup");
    assert_eq!(restarted(&mut world), [0; 0]);
    world
}

fn restoring(mut spec: Value) -> World {
    spec["restore"] = store("backup");
    world(spec)
}

fn times(world: &World) -> Value {
    json!(world.cluster.status.as_ref().unwrap().backup)
}

fn restored_nodes(world: &World) -> Vec<i32> {
    let mut nodes = Vec::from_iter(world.buckets.restored.iter().map(|(node, _)| node.0));
    nodes.sort_unstable();
    nodes
}

#[test]
fn the_backups_pod_is_replaced_for_a_new_key_certificate_or_spec_and_no_node_is() {
    let mut world = backed_up();
    world.buckets.put_secret("s3", "AWS_ACCESS_KEY_ID", "second");
    world.settle();
    world.buckets.put_secret(LOGIN, "node.pem", "renewed");
    world.settle();
    world.edit(json!({"backup": store("other")}));
    world.settle();
    assert_eq!(world.buckets.backed_up_to.len(), 4);
    assert_eq!(times(&world), json!({"url": "s3://kafka/other", "earliest": "dawn", "latest": "noon"}));

    world.edit(json!({"backup": null}));
    world.settle();
    assert!(world.buckets.backup.is_none() && times(&world).is_null());
    assert_eq!(restarted(&mut world), [0; 0]);
}

#[test]
fn a_failing_store_is_named_before_its_effect_and_the_times_stay() {
    let mut world = backed_up();
    let before = times(&world);
    world.buckets.are_down = true;
    world.settle();
    world.assert("BackupCurrent", "False StoreFailing", "Why StoreFailing");
    world.assert("Ready", "True Ready", "");
    world.edit(json!({"stopped": true}));
    world.settle();
    world.assert("BackupCurrent", "False Stopped", "");
    assert!(world.buckets.backup.is_none());
    assert_eq!(times(&world), before);
}

#[test]
fn a_backup_that_runs_outlives_its_secret_and_one_that_cannot_run_needs_a_person() {
    let mut world = backed_up();
    world.buckets.secrets.insert("s3".to_owned(), Keys::Missing);
    world.settle();
    world.assert("Stalled", "True SecretUnusable", "s3://kafka/backup");
    assert!(world.buckets.backup.is_some() && world.buckets.backed_up_to.len() == 1);

    world.buckets.put_secret("s3", "AWS_ACCESS_KEY_ID", "first");
    let pod = world.buckets.backup.as_mut().unwrap();
    pod.phase = Phase::Failing("it ended with code 1".to_owned());
    pod.report = None;
    world.settle();
    world.assert("Stalled", "True PodFailing", "demo-backup does not start");
    world.assert("BackupCurrent", "False PodFailing", "");

    world.buckets.backup.as_mut().unwrap().phase = Phase::Terminating { overdue: true };
    world.settle();
    world.assert("BackupCurrent", "True Current", "");
}

#[test]
fn a_copy_of_the_volumes_does_not_write_to_the_originals_backup_even_with_its_pod() {
    let mut world = backed_up();
    let owners = world.buckets.owners.clone();
    copy_volumes(&mut world, "test");
    let pod = world.buckets.backup.as_mut().unwrap();
    pod.uid += "-copy";
    pod.report = None;
    world.settle();
    world.assert("Stalled", "True NotOwner", "backup.url must be");
    assert!(world.buckets.owners == owners && times(&world).is_null());

    world.edit(json!({"backup": store("copy")}));
    world.settle();
    world.assert("BackupCurrent", "True Current", "");
}

#[test]
fn the_backups_pod_has_the_brokers_identity_but_none_of_their_company() {
    let template = json!({
        "serviceAccountName": "kafka",
        "labels": {"azure.workload.identity/use": "true"},
        "affinity": {"podAntiAffinity": {}},
        "containers": [{"name": "shipper", "image": "shipper"}],
        "volumes": [{"name": "ca", "configMap": {"name": "ca"}}, {"name": "disk", "persistentVolumeClaim": {"claimName": "a"}}],
        "volumeMounts": [{"name": "ca", "mountPath": "/ca"}, {"name": "disk", "mountPath": "/disk"}],
    });
    let mut world =
        world(json!({"replicas": 1, "podTemplate": template, "backup": {"url": "az://kafka", "retention": "2d"}}));
    world.site.confined = vec![Selector::default()];
    let layout = world.plan().layout.unwrap();
    let pod = json!(objects::backup::pod(&layout, layout.spec.backup.as_ref().unwrap(), &Default::default()));
    let names = |list: &Value| Vec::from_iter(list.as_array().unwrap().iter().map(|it| it["name"].clone()));
    assert_eq!(pod["metadata"]["labels"]["azure.workload.identity/use"], "true");
    assert_eq!([&pod["spec"]["serviceAccountName"], &pod["spec"]["affinity"]], [&json!("kafka"), &json!({})]);
    assert_eq!(names(&pod["spec"]["containers"]), ["kraftd"]);
    assert_eq!(names(&pod["spec"]["volumes"]), ["files", "tls", "ca"]);
    assert!(pod["spec"]["containers"][0]["command"].to_string().ends_with(r#""--url=az://kafka","--retention=2d"]"#));

    let policies = json!(objects::policies::policies(&layout, &[].into(), &[], &Default::default()));
    assert_eq!(policies[2]["spec"]["podSelector"]["matchLabels"]["app.kubernetes.io/component"], "backup");
    assert_eq!(policies[2]["spec"]["egress"][3], json!({"ports": [{"port": 443}]}));
}

#[test]
fn every_node_restores_one_point_onto_the_same_brokers_wherever_the_operator_dies() {
    for steps in [1, 2, 4, usize::MAX] {
        let storage = json!({"volumes": [{"name": "more"}]});
        let mut world = restoring(json!({"replicas": 2, "storage": storage, "rack": {"topologyKey": "zone"}}));
        for _ in 0..80 {
            world.reconcile(steps);
            world.tick();
        }
        world.settle();
        world.assert("Ready", "True Ready", "");
        assert_eq!(restored_nodes(&world), [0, 1, 9000]);
        let (_, cut) = &world.buckets.restored[0];
        assert!(world.buckets.restored.iter().all(|(_, other)| other == cut));
        assert_eq!(cut.brokers, "0:rack-0,1:rack-1");
        assert_eq!(world.cluster.status.unwrap().restore.unwrap().time, cut.time);
    }
}

#[test]
fn nothing_serves_until_the_slowest_node_is_restored_and_status_has_its_progress() {
    let mut world = restoring(json!({"replicas": 3}));
    world.buckets.mishaps.insert(NodeId(1), Phase::Starting);
    world.settle();
    world.pods.values_mut().for_each(|pod| pod.is_late = true);
    world.settle();
    world.assert("Reconciling", "True Restoring", "demo-broker-1 restores s3://kafka/backup as of point-");
    world.assert("Reconciling", "True Restoring", ": 1 of 9 GiB");
    assert!(!world.pods.values().any(|pod| pod.is_released()));

    world.buckets.mishaps.clear();
    world.settle();
    world.assert("Ready", "True Ready", "");
    let layout = world.plan().layout.unwrap();
    let pod = objects::pod::pod(&layout, NodeId(0), &Order::Inspect, &Default::default());
    assert!(!json!(pod).to_string().contains("secretRef") && restarted(&mut world).is_empty());
}

#[test]
fn a_failed_restore_says_why_and_an_edit_starts_all_nodes_over() {
    let mut later = store("backup");
    later["time"] = json!("2027-01-01T10:00:00Z");
    let volumes = json!([{"name": "more"}]);
    for edit in
        [json!({"storage": {"size": "1Ti", "volumes": volumes}}), json!({"restore": later}), json!({"replicas": 4})]
    {
        let mut world = restoring(json!({"replicas": 3, "storage": {"volumes": volumes}}));
        world.buckets.mishaps.insert(NodeId(1), Phase::Failing("No space left on device".to_owned()));
        world.settle();
        world.assert("Stalled", "True RestoreFailed", "s3://kafka/backup: No space left on device");

        world.edit(edit);
        world.run_until(|world| world.volumes.values().all(|volume| volume.terminating));
        world.buckets.mishaps.clear();
        world.buckets.restored.clear();
        world.settle();
        world.assert("Ready", "True Ready", "");
        assert_eq!(restored_nodes(&world), world.node_ids());
    }
}

#[test]
fn a_volume_that_is_lost_later_comes_back_from_its_peers_and_a_new_broker_starts_empty() {
    let mut world = restoring(json!({"replicas": 3}));
    world.settle();
    world.buckets.restored.clear();
    world.buckets.secrets.insert("s3".to_owned(), Keys::Missing);
    for node in [1, 9000] {
        world.lose_claim(node);
        world.settle();
    }
    world.edit(json!({"replicas": 4}));
    world.settle();
    world.edit(json!({"restore": null}));
    world.settle();
    world.assert("Ready", "True Ready", "");
    assert!(world.buckets.restored.is_empty() && restarted(&mut world).is_empty());
}

#[test]
fn a_cluster_that_has_served_is_never_restored_over() {
    let mut restored = restoring(json!({"replicas": 3}));
    restored.settle();
    for mut world in [restored, backed_up()] {
        world.history.clear();
        world.edit(json!({"restore": store("other")}));
        world.cluster.status = None;
        world.settle();
        world.assert("Stalled", "True RestoreRefused", "Nothing was restored from s3://kafka/other");
        world.assert("Available", "True Available", "");
        assert!(world.nodes_with(&Action::DeleteVolume).is_empty() && world.nodes_with(&Action::DeletePod).is_empty());
    }
}

#[test]
fn further_volumes_that_have_served_are_not_discarded_with_a_restore() {
    let mut world = world(json!({"replicas": 1, "storage": {"volumes": [{"name": "more"}]}}));
    world.settle();
    world.volumes.values_mut().flat_map(|it| &mut it.record).for_each(|record| record.state = State::Granted);
    world.cluster.status = None;
    world.edit(json!({"restore": store("other")}));
    assert!(!world.plan().steps.iter().any(|step| step.action == Action::DeleteVolume));
}

#[test]
fn a_restored_cluster_does_not_back_up_to_its_source() {
    let mut world = restoring(json!({"replicas": 1, "backup": store("backup/")}));
    world.settle();
    world.edit(json!({"restore": null}));
    world.settle();
    world.assert("Stalled", "True NotOwner", "the backup that this cluster is restored from");
    world.assert("BackupCurrent", "False NotOwner", "");
    assert!(world.buckets.backed_up_to.is_empty() && world.is_ready(NodeId(0)));
}

#[test]
fn a_restored_cluster_drops_the_throttles_of_its_source_and_keeps_its_other_defaults() {
    let mut world = restoring(json!({"replicas": 1}));
    let source = [("leader.replication.throttled.rate", "5"), ("log.retention.ms", "-1")];
    world.kafka.defaults.extend(source.map(|(key, value)| (key.to_owned(), value.to_owned())));
    world.settle();
    assert_eq!(source.map(|(key, _)| world.kafka.defaults.contains_key(key)), [false, true]);
}

#[test]
fn status_says_how_to_release_retention_for_as_long_as_it_is_held() {
    let mut world = World::dedicated();
    world.add_partition(HELD_RETENTION_TOPIC, &[0, 1, 2], 2);
    assert!(world.plan().warnings[0].ends_with("`kubectl kraftd -n test backup demo release-retention`"));
}
