//! Restarts.

use kraftd_wire::NodeId;
use serde_json::json;

use super::world::{BAD_IMAGE, World};
use crate::observe::Phase;
use crate::plan::Action;
use crate::revision::Revision;

#[test]
fn a_roll_takes_followers_then_brokers_then_the_quorums_leader() {
    let mut world = World::dedicated();
    world.edit(json!({"config": {"log.retention.hours": 1}}));
    world.settle();
    assert_eq!(world.nodes_with(&Action::EvictPod), [9001, 9002, 0, 1, 2, 9000]);
    assert_eq!(world.history[0].why.message, "Restarting demo-controller-9001 (config changed); 5 more to go");
}

#[test]
fn only_the_pool_that_changed_is_rolled() {
    let mut world = World::dedicated();
    world.edit(json!({"resources": {"requests": {"cpu": 1}}}));
    world.settle();
    assert_eq!(world.nodes_with(&Action::EvictPod), [0, 1, 2]);
}

#[test]
fn a_roll_goes_on_only_once_a_broker_leads_its_partitions_again() {
    let mut world = World::dedicated();
    world.add_topic("spread", 6, &[0, 1, 2]);
    world.edit(json!({"restartedAt": "now"}));
    let leads_as_preferred = |world: &World| world.partitions.iter().all(|it| it.leader == Some(it.replicas[0]));
    for _ in 0..6 {
        world.run_until(|world| world.history.last().is_some_and(|step| step.action == Action::EvictPod));
        let stopped = world.history.last().unwrap().node;
        assert!(world.partitions.iter().all(|it| it.leader == Some(it.replicas[0]) || it.replicas[0] == stopped));
        world.tick();
    }
    world.run_until(|world| world.condition("Ready").0 == "True Ready");
    assert!(leads_as_preferred(&world) && world.nodes_with(&Action::EvictPod).len() == 6);
}

#[test]
fn a_held_node_is_passed_over_and_named() {
    let mut world = World::dedicated();
    world.edit(json!({"restartedAt": "now", "nodes": [{"id": 1, "hold": true}]}));
    world.settle();
    assert_eq!(world.nodes_with(&Action::EvictPod), [9001, 9002, 0, 2, 9000]);
    assert_eq!(world.cluster.status.unwrap().warnings, ["demo-broker-1 is held, and keeps its old restartedAt"]);
}

#[test]
fn a_node_that_recovers_its_logs_for_hours_is_left_alone() {
    let mut world = World::dedicated();
    world.pod(1).phase = Phase::Running;
    world.kafka.recovering.insert(NodeId(1));
    world.now += k8s_openapi::jiff::SignedDuration::from_hours(5);
    world.settle();
    world.assert("Reconciling", "True NodeDown", "demo-broker-1 to be ready: it has the metadata, and is registering");
    assert_eq!(world.history, []);
}

#[test]
fn a_replica_outside_the_isr_holds_up_rolls_and_evictions_until_it_is_back() {
    let mut world = World::dedicated();
    world.lagging.insert(NodeId(2));
    world.tick();
    world.edit(json!({"restartedAt": "now"}));
    world.settle();
    world.assert("Reconciling", "True Rolling", "broker 2 is not in the ISR of orders-0");
    assert!(world.history.is_empty() && !world.evict(NodeId(0)));

    world.lagging.clear();
    world.settle();
    world.assert("Ready", "True Ready", "");
}

#[test]
fn a_lagging_voter_holds_up_a_roll_but_not_a_forced_restart() {
    let mut world = World::dedicated();
    world.lagging.insert(NodeId(9002));
    world.edit(json!({"restartedAt": "now"}));
    world.pod(9002).restart_forced = true;
    world.settle();
    world.assert("Reconciling", "True Rolling", "voter 9002 is behind");
    assert_eq!((world.nodes_with(&Action::DeletePod), world.nodes_with(&Action::EvictPod)), (vec![9002], vec![]));
}

#[test]
fn an_unready_pod_is_replaced_only_if_the_partitions_and_the_quorum_can_spare_it() {
    for (lagging, unready, blocker) in [(1, 0, "orders-0 would fall below"), (9001, 9002, "lose its majority")] {
        let mut world = World::running(json!({"replicas": 3}));
        world.lagging.insert(NodeId(lagging));
        world.tick();
        world.pod(unready).phase = Phase::Running;
        world.edit(json!({"restartedAt": "now"}));
        world.reconcile(usize::MAX);
        world.assert("Reconciling", "True Rolling", blocker);
        assert_eq!(world.history, []);
    }
}

#[test]
fn what_can_never_be_spared_is_a_warning_and_does_not_block() {
    let mut world = World::running(json!({"replicas": 3, "controllers": {"replicas": 1}}));
    world.add_partition("lone", &[1], 1);
    world.edit(json!({"restartedAt": "now"}));
    world.settle();
    assert_eq!(world.nodes_with(&Action::EvictPod), [0, 1, 2, 9000]);
    let warnings = world.cluster.status.unwrap().warnings;
    assert!(warnings[0].contains("one voter") && warnings[1].ends_with(": lone"), "{warnings:?}");
}

#[test]
fn a_bad_image_takes_one_pod_and_reverting_heals_it() {
    let mut world = World::dedicated();
    world.edit(json!({"images": {"kraftd": BAD_IMAGE}}));
    world.settle();
    world.assert("Stalled", "True PodFailing", "demo-controller-9001 does not start: no such image");
    world.edit(json!({"images": null}));
    world.settle();
    world.assert("Ready", "True Ready", "");
    assert!(world.history.iter().all(|step| step.node == NodeId(9001)));
}

#[test]
fn an_invalid_setting_rolls_nothing_and_a_lost_pod_keeps_the_last_valid_ones() {
    let mut world = World::running(json!({"replicas": 3, "config": {"log.retention.hours": 9000}}));
    let before = world.pods.remove(&NodeId(0)).unwrap().revision;
    world.edit(json!({"config": {"log.retention.hours": "9000h"}}));
    world.settle();
    world.assert("Stalled", "True InvalidConfig", "log.retention.hours");
    assert_eq!((world.pod(0).revision.clone(), world.history.len()), (before, 1));
}

#[test]
fn a_new_operator_restarts_nothing() {
    let mut world = World::dedicated();
    world.operator_image = "kraftd:2";
    world.settle();
    assert_eq!(world.history, []);
    assert!(world.cluster.status.as_ref().unwrap().warnings[0].contains("Set images.kraftd"));

    // If this changes, upgrading the operator rolls every cluster.
    let released = json!({"config": "3a2f6a4407dcfd83", "roles": "dc02ce0171f9f814", "image": "e3b14f5a5c4275e0", "listeners": "c8dca8a50a43fc19"});
    assert_eq!(json!(Revision::of(&world.plan().layout.unwrap(), NodeId(0))), released);
}

#[test]
fn a_pod_that_does_not_stop_is_reported_and_never_doubled() {
    let mut world = World::dedicated();
    world.pod(1).phase = Phase::Terminating { overdue: true };
    world.settle();
    world.assert("Stalled", "True PodStuck", "host-1 is off for good");
    assert_eq!(world.history, []);
}

#[test]
fn brokers_stop_before_controllers() {
    let mut world = World::dedicated();
    world.edit(json!({"stopped": true}));
    world.reconcile(usize::MAX);
    world.reconcile(usize::MAX);
    assert_eq!(world.nodes_with(&Action::DeletePod), [0, 1, 2]);
    world.settle();
    world.assert("Ready", "False Stopped", "");
    assert_eq!((world.pods.len(), world.volumes.len()), (0, 6));
}

#[test]
fn a_broker_serves_only_once_its_rack_is_known() {
    let mut world = World::running(json!({"replicas": 3, "rack": {"topologyKey": "zone"}}));
    assert_eq!(world.cluster.status.as_ref().unwrap().nodes[1].rack.as_deref(), Some("rack-1"));
    world.pods.remove(&NodeId(1));
    world.reconcile(usize::MAX);
    world.tick();
    world.pod(1).host_rack = Some(Err("no label".to_owned()));
    world.settle();
    world.assert("Stalled", "True RackUnknown", "no label");
    assert_eq!(world.pod(1).phase, Phase::Running);
}
