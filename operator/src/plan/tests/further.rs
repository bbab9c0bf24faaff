//! Brokers with several volumes.

use kraftd_api::VolumeState;
use kraftd_wire::NodeId;
use serde_json::json;

use super::directories::key;
use super::world::{BAD_CLASS, World};
use crate::plan::Action;
use crate::volume::{DATA, State};

/// Each broker has six replicas on `data` and six on `more`.
fn with_two_volumes() -> World {
    let mut world = World::running(json!({"replicas": 3, "storage": {"volumes": [{"name": "more"}]}}));
    world.add_topic("load", 11, &[0, 1, 2]);
    world.settle();
    assert_eq!(world.shelved(0), [6, 6]);
    world.history.clear();
    world
}

/// Settles, and no partition refuses a write meanwhile.
fn settle_available(world: &mut World) {
    world.run_until(|world| {
        assert!(world.is_available());
        world.condition("Ready").0 == "True Ready" && world.condition("Rebalancing").0 == "False Idle"
    });
    world.settle();
    world.assert("Ready", "True Ready", "");
}

fn states(world: &World, node: usize) -> Vec<VolumeState> {
    world.cluster.status.as_ref().unwrap().nodes[node].volumes.iter().map(|volume| volume.state).collect()
}

/// Gives the broker 0 a partition with no other replica on each of its volumes.
fn add_lone_partitions(world: &mut World) {
    world.add_partition("lone", &[0], 1);
    world.add_partition("lone", &[0], 1);
    world.settle();
    assert_eq!(world.shelved(0), [7, 7]);
}

#[test]
fn a_new_volume_costs_one_roll_and_gets_its_share() {
    let mut world = World::dedicated();
    world.add_topic("load", 11, &[0, 1, 2]);
    world.settle();
    world.edit(json!({"storage": {"volumes": [{"name": "more", "size": "20Gi", "className": "fast"}]}}));
    settle_available(&mut world);
    assert_eq!(world.nodes_with(&Action::EvictPod), [0, 1, 2]);
    assert_eq!([0, 1, 2].map(|node| world.shelved(node)), [[6, 6]; 3]);
    assert_eq!(world.claim(1, "more").requested_bytes, Some(20 << 30));
    assert_eq!(world.kafka.defaults.len(), 1, "the throttle has gone");
}

#[test]
fn a_volume_is_drained_before_it_goes_although_topics_come_meanwhile() {
    let mut world = with_two_volumes();
    world.edit(json!({"storage": null}));
    world.run_until(|world| world.shelved(2) == [12, 0] && world.directories.cordoned.is_empty());
    world.add_topic("late", 2, &[0, 1, 2]);
    settle_available(&mut world);
    assert_eq!([0, 1, 2].map(|node| world.shelved(node)), [[14]; 3]);
    assert!(world.directories.rebuilt == 0 && world.directories.stamps.is_empty());
}

#[test]
fn a_drained_volume_is_kept_for_its_strays_or_by_retention_and_is_used_again() {
    let mut world = with_two_volumes();
    let stamps = world.directories.stamps.clone();
    world.directories.with_strays.insert(key(1, "more"));
    world.edit(json!({"storage": null}));
    settle_available(&mut world);
    assert!(world.directories.stamps.keys().eq([&key(1, "more")]));

    world.edit(json!({"storage": {"volumes": [{"name": "more"}]}}));
    settle_available(&mut world);
    assert_eq!(world.directories.stamps[&key(1, "more")], stamps[&key(1, "more")]);
    assert_eq!(world.shelved(1), [6, 6]);

    world.edit(json!({"storage": {"retention": {"whenScaled": "Retain"}}}));
    settle_available(&mut world);
    assert_eq!(world.directories.stamps.len(), 3);
}

#[test]
fn a_volume_stays_while_the_others_have_no_room_for_its_replicas() {
    let mut world = with_two_volumes();
    world.kafka.replica_bytes = 100;
    world.kafka.free_bytes = Some(500);
    world.edit(json!({"storage": null}));
    world.settle();
    world.assert("Stalled", "True NoRoom", "The volumes that stay with demo-broker-0 have no room");
    assert_eq!(states(&world, 0), [VolumeState::InUse, VolumeState::Leaving]);

    world.edit(json!({"storage": {"volumes": [{"name": "more"}]}}));
    settle_available(&mut world);
    assert!(world.directories.cordoned.is_empty() && world.nodes_with(&Action::EvictPod).is_empty());
}

#[test]
fn a_lost_volume_is_rebuilt_and_costs_only_its_own_replicas() {
    for lose in [World::wipe_volume, World::lose_volume] {
        let mut world = with_two_volumes();
        let disks = world.disks.clone();
        lose(&mut world, 0, "more");
        settle_available(&mut world);
        assert!(world.directories.rebuilt == 6 && world.disks == disks);
        assert!(world.history.iter().all(|step| step.node.0 == 0 || step.why.reason == "Rebalancing"));
    }
}

#[test]
fn a_broker_serves_without_a_volume_that_had_a_last_copy_until_a_person_gives_that_up() {
    let mut world = with_two_volumes();
    add_lone_partitions(&mut world);
    world.lose_volume(0, "more");
    world.settle();
    world.assert("Stalled", "True DataLoss", "more-demo-broker-0 is empty, and no other broker leads lone-1.");
    world.assert("UnderReplicatedPartitions", "True VolumeOffline", "");
    assert_eq!(states(&world, 0), [VolumeState::InUse, VolumeState::Offline]);

    world.kafka.may_lose_records = true;
    world.claim(0, "more").data_loss_accepted = true;
    world.settle();
    world.assert("Ready", "True Ready", "");
}

#[test]
fn a_lost_volume_needs_no_consent_for_the_last_copies_on_another() {
    let mut world = with_two_volumes();
    world.add_partition("lone", &[0], 1);
    world.settle();
    world.wipe_volume(0, "more");
    world.settle();
    world.assert("Ready", "True Ready", "");
    assert_eq!(world.directories.rebuilt, 6);
}

/// The broker 0 is alone in the ISR of `thin-0`, on `data`, and of `thin-1`, on `more`. The broker 1 has stale copies.
fn with_last_copies() -> World {
    let mut world = with_two_volumes();
    world.add_partition("thin", &[0, 1], 1);
    world.add_partition("thin", &[0, 1], 1);
    world.settle();
    assert_eq!(world.shelved(0), [7, 7]);
    world.partitions.iter_mut().filter(|it| &*it.name.topic == "thin").for_each(|it| it.isr = vec![NodeId(0)]);
    world
}

#[test]
fn a_lost_first_volume_puts_no_partition_at_stake_whose_last_copy_is_on_another() {
    for lose in [World::wipe_disk, World::lose_claim] {
        let mut world = with_last_copies();
        lose(&mut world, 0);
        world.run_until(|world| world.volumes.get(&NodeId(0)).is_some_and(|it| !it.is_formed()));
        // Consent that comes before the pod has looked elects no more than that which comes later.
        world.volume(0).data_loss_accepted = true;
        world.settle();
        world.assert("Ready", "True Ready", "");
        assert_eq!(
            world.told("ElectingSurvivors"),
            ["Letting the other replicas of thin-0 lead, before data-demo-broker-0 is formatted"]
        );
    }
}

#[test]
fn a_lost_first_volume_needs_no_consent_for_the_last_copies_on_another() {
    let mut world = with_last_copies();
    world.partitions.retain(|it| it.name.to_string() != "thin-0");
    world.lose_claim(0);
    world.settle();
    world.assert("Ready", "True Ready", "");
    assert_eq!(world.told("ElectingSurvivors"), [""; 0]);
}

#[test]
fn a_last_copy_that_is_lost_after_the_first_volumes_grant_is_not_formatted_unasked() {
    let mut world = with_last_copies();
    world.partitions.retain(|it| it.name.to_string() != "thin-0");
    world.lose_claim(0);
    world.run_until(|world| world.volumes.get(&NodeId(0)).is_some_and(|it| it.state() == Some(&State::Granted)));
    world.lose_volume(0, "more");
    world.settle();
    world.assert("Stalled", "True DataLoss", "more-demo-broker-0 is empty, and no other broker leads thin-1.");
}

#[test]
fn a_failed_volume_is_named_and_is_replaced_once_its_claim_is_annotated() {
    for restarts in [false, true] {
        let mut world = with_two_volumes();
        world.directories.failed.insert(key(1, "more"));
        if restarts {
            world.crash(1);
        }
        world.settle();
        world.assert("Stalled", "True VolumeFailed", "annotate pvc more-demo-broker-1 kraftd.io/replace-disk=true");
        world.assert("Available", "True Available", "");

        let disks = world.disks.clone();
        world.claim(1, "more").replacement_asked = true;
        settle_available(&mut world);
        assert!(world.directories.rebuilt == 6 && world.disks == disks);
    }
}

#[test]
fn a_failed_volume_with_a_last_copy_is_kept() {
    let mut world = with_two_volumes();
    add_lone_partitions(&mut world);
    world.directories.failed.insert(key(0, "more"));
    world.replicate();
    world.claim(0, "more").replacement_asked = true;
    world.settle();
    world.assert("Stalled", "True DiskNeeded", "no other broker has an in-sync copy of lone-1.");
}

#[test]
fn an_annotated_pod_gives_up_all_its_volumes_and_an_annotated_claim_only_its_own() {
    let mut world = with_two_volumes();
    let stamps = world.directories.stamps.clone();
    world.claim(0, DATA).replacement_asked = true;
    settle_available(&mut world);
    assert!(
        world.told("ReplacingDisk")[0].starts_with("Deleting data-demo-broker-0") && world.directories.stamps == stamps
    );

    world.pod(2).new_disk_asked = true;
    settle_available(&mut world);
    assert_eq!(world.nodes_with(&Action::DeleteVolume), [0, 2, 2]);
}

#[test]
fn a_deleted_claim_keeps_its_pod() {
    let mut world = with_two_volumes();
    world.claim(1, "more").terminating = true;
    world.edit(json!({"restartedAt": "now"}));
    for _with_and_without_its_record in 0..2 {
        world.settle();
        world.assert("Stalled", "True VolumeDeleted", "more-demo-broker-1");
        assert!(world.history.is_empty() && !world.evict(NodeId(1)));
        world.claim(1, "more").record = None;
    }
}

#[test]
fn a_backup_from_before_a_volume_was_added_is_restored_under_the_newer_spec() {
    let mut world = World::dedicated();
    world.pods.clear();
    world.cluster.status = None;
    for volume in world.volumes.values_mut() {
        volume.record = None;
        volume.ledger = None;
    }
    world.edit(json!({"storage": {"volumes": [{"name": "more"}]}}));
    world.run_until(|world| world.volumes.values().all(|volume| volume.is_formed()));
    assert_eq!(world.told("Remounting"), [""; 0]);
    world.settle();
    world.assert("Ready", "True Ready", "");
}

#[test]
fn moves_to_a_volume_that_has_filled_are_called_off() {
    let mut world = World::dedicated();
    world.add_topic("load", 3, &[0, 1, 2]);
    world.kafka.moves_stall = true;
    world.edit(json!({"storage": {"volumes": [{"name": "more"}]}}));
    world.settle();
    world.assert("Rebalancing", "True Rebalancing", "2 replicas are moving");
    world.kafka.free_bytes = Some(0);
    world.settle();
    world.assert("Rebalancing", "False Idle", "");
}

#[test]
fn a_volume_that_could_not_work_restarts_no_broker() {
    let mut world = World::dedicated();
    world.edit(json!({"storage": {"volumes": [{"name": "more", "className": BAD_CLASS}]}}));
    world.settle();
    world.assert("Stalled", "True NoStorageClass", "the className of the volume more");

    world.edit(json!({"storage": null}));
    settle_available(&mut world);
    world.volumes.values_mut().for_each(|volume| volume.record.as_mut().unwrap().founding.home = None);
    world.edit(json!({"storage": {"volumes": [{"name": "more"}]}}));
    world.settle();
    world.assert("Stalled", "True ImageTooOld", "Set images.kraftd");
    assert!(world.nodes_with(&Action::EvictPod).is_empty() && world.further.values().all(|it| it.is_empty()));
}

#[test]
fn a_restore_that_leaves_out_a_volume_starts_no_broker_without_it() {
    let mut world = with_two_volumes();
    let further = world.further.clone();
    world.further.values_mut().for_each(|volumes| volumes.clear());
    world.pods.clear();
    world.replicate();
    world.cluster.status = None;
    for volume in world.volumes.values_mut() {
        volume.record = None;
        volume.ledger = None;
    }
    world.edit(json!({"storage": null}));
    world.settle();
    world.assert("Stalled", "True WaitingForVolumes", "demo-broker-0 last ran with the volumes more");

    world.further = further;
    world.further.values_mut().flat_map(|it| it.values_mut()).for_each(|volume| volume.record = None);
    world.edit(json!({"storage": {"volumes": [{"name": "more"}]}}));
    world.settle();
    world.assert("Ready", "True Ready", "");
    assert!(world.directories.rebuilt == 0 && matches!(world.claim(0, "more").state(), Some(State::Formed { .. })));
}

#[test]
fn a_broker_that_leaves_takes_all_its_claims_with_it() {
    let mut world = World::running(json!({"replicas": 4, "storage": {"volumes": [{"name": "more"}]}}));
    world.edit(json!({"replicas": 3}));
    settle_available(&mut world);
    assert!(world.further[&NodeId(3)].is_empty() && !world.volumes.contains_key(&NodeId(3)));
}
