//! Which cluster it is, and which nodes it has.

use kraftd_wire::NodeId;
use serde_json::json;

use super::world::World;
use crate::plan::Action;
use crate::volume::State;

#[test]
fn the_size_picks_the_controllers() {
    for (spec, nodes) in [
        (json!({"replicas": 1}), vec![0, 9000]),
        (json!({"replicas": 3}), vec![0, 1, 2, 9000, 9001, 9002]),
        (json!({"replicas": 4, "controllers": {"combined": true}}), vec![0, 1, 2, 3]),
    ] {
        let mut world = World::new(spec);
        world.settle();
        world.assert("Ready", "True Ready", "");
        assert_eq!(world.node_ids(), nodes);
    }
}

#[test]
fn a_founding_is_on_every_volume_before_any_pod_starts_although_the_operator_keeps_dying() {
    let mut world = World::new(json!({"replicas": 3}));
    for _ in 0..6 {
        assert!(world.pods.is_empty());
        world.reconcile(1);
        world.tick();
    }
    let first = world.volume(0).record.clone();
    assert!(world.volumes.len() == 6 && world.volumes.values().all(|volume| volume.record == first));
}

#[test]
fn an_idle_cluster_has_no_steps_and_keeps_its_status() {
    let mut world = World::dedicated();
    let before = (world.taken, world.cluster.status.clone());
    world.now += k8s_openapi::jiff::SignedDuration::from_hours(1);
    world.settle();
    assert_eq!((world.taken, world.cluster.status), before);
}

#[test]
fn scaling_up_keeps_the_quorum_and_the_defaults_and_says_that_they_are_outgrown() {
    let mut world = World::new(json!({"replicas": 1}));
    world.settle();
    world.edit(json!({"replicas": 3}));
    world.settle();
    assert_eq!((world.node_ids(), world.nodes_with(&Action::EvictPod)), (vec![0, 1, 2, 9000], vec![]));
    let status = world.cluster.status.unwrap();
    assert_eq!(status.effective.unwrap().config["default.replication.factor"], "1");
    assert!(status.warnings[0].contains("outgrown"));
}

#[test]
fn brokers_that_never_had_a_disk_go_when_the_edit_is_undone() {
    let mut world = World::dedicated();
    world.schedulable = false;
    world.edit(json!({"replicas": 30}));
    world.settle();
    world.assert("Reconciling", "True Unschedulable", "no room");
    world.edit(json!({"replicas": 3}));
    world.settle();
    world.assert("Ready", "True Ready", "");
    assert_eq!((world.pods.len(), world.volumes.len()), (6, 6));
}

#[test]
fn a_cluster_that_never_had_a_disk_starts_over_from_the_corrected_spec() {
    let mut world =
        World::new(json!({"replicas": 5, "controllers": {"replicas": 5}, "storage": {"className": "typo"}}));
    world.schedulable = false;
    world.settle();
    world.edit(json!({"replicas": 3, "controllers": {"combined": true}, "storage": {"className": "fast"}}));
    world.reconcile(usize::MAX);
    world.schedulable = true;
    world.settle();
    world.assert("Ready", "True Ready", "");
    assert_eq!((world.node_ids(), world.volumes.len()), (vec![0, 1, 2], 3));
    assert_eq!(world.volume(0).class.as_deref(), Some("fast"));
}

#[test]
fn restored_volumes_give_back_the_cluster_with_or_without_their_records() {
    for keep_records in [true, false] {
        let mut world = World::running(json!({"replicas": 3, "controllers": {"combined": true, "replicas": 1}}));
        let before = world.cluster.status.take().unwrap();
        let disks = world.disks.clone();
        world.pods.clear();
        world.volumes.values_mut().filter(|_| !keep_records).for_each(|it| (it.record, it.ledger) = (None, None));
        world.edit(json!({"controllers": {"combined": true}, "bootstrap": "Never"}));
        world.settle();
        world.assert("Ready", "True Ready", "");
        let after = world.cluster.status.unwrap();
        assert_eq!((after.cluster_id, after.effective, world.disks), (before.cluster_id, before.effective, disks));
    }
}

#[test]
fn records_that_are_stripped_from_a_running_cluster_come_back_with_no_restart() {
    let mut world = World::dedicated();
    world.volumes.values_mut().for_each(|volume| volume.record = None);
    world.settle();
    assert_eq!(world.history.len(), 6);
    assert!(world.history.iter().all(|step| matches!(step.action, Action::RecordVolume(State::Formed { .. }))));
}

#[test]
fn a_claim_of_a_class_that_does_not_exist_is_replaced_when_the_class_is_removed_from_the_spec() {
    let mut world = World::new(json!({"replicas": 3, "storage": {"className": "typo"}}));
    world.schedulable = false;
    world.settle();
    world.volumes.values_mut().for_each(|volume| volume.class_missing = true);
    world.edit(json!({"storage": {}}));
    world.settle();
    assert!(world.volumes.values().all(|volume| volume.class.is_none()) && !world.volumes.is_empty());
}

#[test]
fn nothing_is_founded_under_bootstrap_never_or_in_place_of_a_cluster_that_ran() {
    let mut world = World::new(json!({"replicas": 3, "bootstrap": "Never"}));
    world.settle();
    world.assert("Stalled", "True WaitingForVolumes", "");
    assert_eq!(world.history, []);

    let mut world = World::dedicated();
    world.node_ids().into_iter().for_each(|node| world.lose_claim(node));
    world.settle();
    world.assert("Stalled", "True VolumesLost", "Restore the volumes");
    assert_eq!(world.history, []);
}

#[test]
fn a_cluster_id_that_differs_from_the_volumes_starts_nothing() {
    let mut world = World::dedicated();
    world.pods.clear();
    world.edit(json!({"clusterId": "other"}));
    world.settle();
    world.assert("Stalled", "True ForeignVolume", "belong to cluster cluster-0, but clusterId is other");
    assert_eq!(world.history, []);
}

#[test]
fn each_role_gets_properties_that_a_node_accepts() {
    let world =
        World::running(json!({"replicas": 4, "controllers": {"combined": true}, "config": {"num.partitions": 6}}));
    let layout = world.plan().layout.unwrap();
    let voter = layout.properties(NodeId(2));
    let broker = layout.properties(NodeId(3));
    assert_eq!((voter.get("process.roles"), broker.get("process.roles")), (Some("broker,controller"), Some("broker")));
    assert_eq!(broker.get("num.partitions"), Some("6"));
    assert_eq!(
        broker.get("advertised.listeners"),
        Some("PLAIN://demo-broker-3.test.svc:9092,REPLICATION://demo-broker-3.test.svc:9091")
    );
    let derived = voter.iter().map(|(key, _)| key).filter(|key| !layout.config.contains_key(*key));
    assert_eq!(derived.filter(|key| !crate::settings::is_owned(key)).collect::<Vec<_>>(), [""; 0]);
    assert_eq!(layout.check_config(), Ok(vec![]));
}
