//! Lost and foreign volumes.

use kraftd_wire::NodeId;
use serde_json::json;

use super::world::World;
use crate::observe::Phase;
use crate::plan::Action;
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
fn a_wiped_voter_stays_down_until_every_other_has_a_record_from_after_the_loss() {
    let mut world = World::running(json!({"replicas": 3, "controllers": {"replicas": 5}}));
    world.lagging.insert(NodeId(9004));
    world.wipe_disk(9000);
    world.settle();
    world.assert("Reconciling", "True WaitingToFormat", "the voters 9004 have a record committed after its loss");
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
    assert!(!has_disk(&world, 0));

    world.volume(0).data_loss_accepted = true;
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
    assert_eq!((world.nodes_with(&Action::GrowVolume), world.history.len()), (vec![0, 2], 2));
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
