//! Lost and foreign volumes.

use kraftd_wire::NodeId;
use serde_json::json;

use super::world::World;
use crate::observe::{Partition, Phase, Volume};
use crate::plan::{Action, Request};
use crate::volume::State;

fn has_disk(world: &World, node: i32) -> bool {
    world.disks.contains_key(&NodeId(node))
}

#[test]
fn a_lost_disk_or_claim_is_rebuilt_from_the_others() {
    for lose in [World::wipe_disk, World::lose_claim] {
        for node in [0, 9000] {
            let mut world = World::dedicated();
            lose(&mut world, node);
            world.settle();
            world.assert("Ready", "True Ready", "");
            assert!(world.history.iter().all(|step| step.node.0 == node));
        }
    }
}

#[test]
fn a_wiped_voter_of_a_static_quorum_stays_down_until_every_other_has_a_record_from_after_the_loss() {
    let mut world = World::new(json!({"replicas": 3, "controllers": {"replicas": 5}}));
    world.lagging.insert(NodeId(9004));
    world.settle();
    world.assert("Reconciling", "True ChangingQuorum", "kraft.version 1 needs every voter");
    world.wipe_disk(9000);
    world.settle();
    world.assert("Reconciling", "True WaitingToFormat", "a record from after its loss is committed on voter 9004");
    assert!(!has_disk(&world, 9000));

    world.lagging.clear();
    world.settle();
    world.assert("Ready", "True Ready", "");
}

#[test]
fn a_lost_majority_of_voters_is_left_to_a_person() {
    let mut world = World::dedicated();
    world.wipe_disk(9000);
    world.lose_claim(9001);
    world.settle();
    world.assert("Stalled", "True QuorumLost", "data-demo-controller-9000, data-demo-controller-9001");
    assert!(!has_disk(&world, 9000) && !world.volumes.contains_key(&NodeId(9001)));
}

#[test]
fn a_lone_combined_node_that_finds_its_volume_empty_does_not_found_a_new_cluster() {
    let mut world = World::new(json!({"replicas": 1, "controllers": {"combined": true}}));
    world.settle();
    world.wipe_disk(0);
    world.cluster.status = None;
    world.settle();
    world.assert("Stalled", "True QuorumLost", "");
    assert!(!has_disk(&world, 0));
}

#[test]
fn a_broker_that_lost_the_last_in_sync_copy_needs_consent() {
    let mut world = World::dedicated();
    world.lagging.extend([NodeId(1), NodeId(2)]);
    world.tick();
    world.wipe_disk(0);
    world.lagging.clear();
    world.settle();
    world.assert("Stalled", "True DataLoss", "no other broker leads orders-0");
    world.assert("Stalled", "True DataLoss", "A PersistentVolume that was retained still has its data");
    world.assert("Stalled", "True DataLoss", "let the running replicas of orders-0");
    assert!(!has_disk(&world, 0));

    world.volume(0).data_loss_accepted = true;
    world.run_until(|world| has_disk(world, 0));
    let is_led_by_a_survivor = |partition: &Partition| partition.leader.is_some_and(|leader| leader != NodeId(0));
    assert!(world.partitions.iter().all(is_led_by_a_survivor), "the empty broker would lead, and empty the others");
    world.settle();
    world.assert("Ready", "True Ready", "");
}

#[test]
fn the_only_broker_needs_consent_although_nobody_can_be_asked() {
    let mut world = World::new(json!({"replicas": 1}));
    world.settle();
    world.lose_claim(0);
    world.settle();
    world.assert("Stalled", "True DataLoss", "no other broker has any data");
}

#[test]
fn swapped_disks_start_neither_node() {
    let mut world = World::dedicated();
    let [first, second] = [0, 1].map(|node| world.disks[&NodeId(node)].clone());
    world.disks.extend([(NodeId(0), second), (NodeId(1), first)]);
    world.crash(0);
    world.crash(1);
    world.settle();
    world.assert("Stalled", "True ForeignVolume", "data-demo-broker-0 belongs to node 1, but this is node 0");
    assert_eq!(world.history, []);
}

#[test]
fn one_claim_from_another_cluster_is_outvoted_and_keeps_its_record() {
    let mut world = World::dedicated();
    world.pods.clear();
    world.cluster.status = None;
    world.volume(0).record.as_mut().unwrap().founding.cluster_id = "other".to_owned();
    world.disks.get_mut(&NodeId(0)).unwrap().0.cluster_id = "other".to_owned();
    world.settle();
    world.assert("Stalled", "True ForeignVolume", "belongs to cluster other, but this is cluster cluster-0");
    world.assert("Available", "True Available", "");
    assert_eq!(world.volume(0).record.as_ref().unwrap().founding.cluster_id, "other");
}

#[test]
fn a_claim_that_is_being_deleted_keeps_its_pod_through_a_roll_a_drain_and_a_stop() {
    let mut world = World::dedicated();
    world.volume(1).terminating = true;
    world.edit(json!({"restartedAt": "now"}));
    world.settle();
    world.assert("Stalled", "True VolumeDeleted", "reclaim policy");
    assert!(world.history.is_empty() && !world.evict(NodeId(1)));

    world.edit(json!({"stopped": true}));
    world.settle();
    assert_eq!(world.pod(1).phase, Phase::Ready);
}

#[test]
fn a_claim_grows_and_never_shrinks() {
    let mut world = World::dedicated();
    world.volume(1).requested_bytes = Some(1 << 40);
    world.edit(json!({"storage": {"size": "20Gi"}}));
    world.settle();
    assert_eq!((world.nodes_with(&Action::GrowVolume("20Gi".to_owned())), world.history.len()), (vec![0, 2], 2));
}

#[test]
fn a_paused_cluster_gets_lost_pods_back_but_formats_nothing() {
    let mut world = World::dedicated();
    world.edit(json!({"paused": true, "replicas": 4, "restartedAt": "now"}));
    world.pod(0).phase = Phase::Ended;
    world.wipe_disk(1);
    world.settle();
    world.assert("Stalled", "True Paused", "");
    assert_eq!((world.pod(0).phase.clone(), world.history.len()), (Phase::Ready, 2));
    assert!(matches!(world.volume(1).state(), Some(State::Formed { .. })));
}

#[test]
fn an_annotated_pod_gets_a_new_disk_whether_it_serves_or_its_machine_is_gone() {
    for (node, serves) in [(0, true), (9000, true), (1, false), (9001, false)] {
        let mut world = World::dedicated();
        let old = world.disks[&NodeId(node)].0.clone();
        if !serves {
            world.pods.remove(&NodeId(node));
            world.schedulable = false;
            world.settle();
        }
        world.pod(node).new_disk_asked = true;
        world.reconcile(usize::MAX);
        assert!(!world.evict(NodeId(2)));
        world.tick();
        world.schedulable = true;
        world.settle();
        world.assert("Ready", "True Ready", "");
        assert_ne!(world.disks[&NodeId(node)].0, old);
        assert!(world.history.iter().all(|step| step.node.0 == node));
    }
}

#[test]
fn a_disk_that_the_cluster_needs_is_not_replaced() {
    let mut world = World::running(json!({"replicas": 3, "controllers": {"replicas": 1}}));
    world.add_partition("lone", &[1], 1);
    for (node, why) in [(9000, "no live majority"), (1, "no other broker has an in-sync copy of lone-0")] {
        world.pod(node).new_disk_asked = true;
        world.settle();
        world.assert("Stalled", "True DiskNeeded", why);
        assert_eq!(world.history, []);
        world.pod(node).new_disk_asked = false;
    }
}

#[test]
fn disks_that_are_all_annotated_at_once_are_replaced_one_after_another() {
    let mut world = World::dedicated();
    world.pods.values_mut().for_each(|pod| pod.new_disk_asked = true);
    world.run_until(|world| {
        assert!(world.is_available());
        world.nodes_with(&Action::DeleteVolume).len() == 6 && world.condition("Ready").0 == "True Ready"
    });
    assert_eq!(world.history.iter().filter(|it| matches!(it.action, Action::Ask(Request::AddVoter(_)))).count(), 3);
}

#[test]
fn claims_go_with_the_cluster_only_while_retention_says_so() {
    let mut world = World::dedicated();
    let owned = |world: &World| world.volumes.values().filter(|volume| volume.owned).count();
    let keep_controllers = json!({"storage": {"retention": {"whenDeleted": "Retain"}}});
    world.edit(json!({"storage": {"retention": {"whenDeleted": "Delete"}}, "controllers": keep_controllers}));
    world.settle();
    assert_eq!(owned(&world), 3);
    world.edit(json!({"storage": null, "paused": true}));
    world.settle();
    assert_eq!(owned(&world), 0);
}

#[test]
fn following_the_message_keeps_every_disk_when_all_claims_are_deleted() {
    let mut world = World::dedicated();
    let disks = world.disks.clone();
    let cluster_id = world.cluster.status.as_ref().unwrap().cluster_id.clone();
    world.volumes.values_mut().for_each(|volume| volume.terminating = true);
    world.settle();
    world.assert("Stalled", "True VolumeDeleted", "data-demo-controller-9001 and 1 more. To keep the data");

    for &node in disks.keys() {
        world.edit(json!({"paused": true}));
        world.pods.remove(&node);
        let requested_bytes = world.volumes.remove(&node).unwrap().requested_bytes;
        world.settle();
        assert!(!world.volumes.contains_key(&node));

        world.volumes.insert(node, Volume { bound: true, unmarked: true, requested_bytes, ..Volume::default() });
        world.edit(json!({"paused": false}));
        world.run_until(|world| {
            assert_eq!(world.cluster.status.as_ref().unwrap().cluster_id, cluster_id);
            world.is_ready(node)
        });
        world.settle();
        world.assert("Available", "True Available", "");
    }
    world.assert("Ready", "True Ready", "");
    assert_eq!(world.disks, disks);
}

#[test]
fn a_stopped_cluster_with_no_claims_is_not_told_to_start_afresh() {
    let mut world = World::dedicated();
    world.edit(json!({"stopped": true}));
    world.settle();
    world.volumes.clear();
    for stopped in [true, false] {
        world.edit(json!({"stopped": stopped}));
        world.settle();
        world.assert("Stalled", "True VolumesLost", "A PersistentVolume that was retained");
        assert_eq!(world.condition("Stalled").1.contains("delete this KafkaCluster"), !stopped);
    }
}
