//! Volumes that come back: older than the others, or in another place.

use kraftd_wire::{NodeId, Offset};
use serde_json::json;

use super::world::World;
use crate::observe::Phase;
use crate::volume::{Home, Reach};

const VOTERS: [i32; 3] = [9000, 9001, 9002];

/// These nodes' pods are deleted, and their volumes replaced by copies from the cluster's first moments.
fn put_back(world: &mut World, nodes: &[i32]) {
    for &node in nodes {
        world.pods.remove(&NodeId(node));
        world.kafka.log_ends.insert(NodeId(node), Offset(1));
    }
    world.kafka.leader = None;
}

/// The claim that the stall's command annotates.
fn advised(world: &World) -> i32 {
    let message = world.condition("Stalled").1;
    let claim = message.split('`').nth(1).unwrap().split(' ').nth(5).unwrap();
    claim.rsplit('-').next().unwrap().parse().unwrap()
}

fn restore_into(world: &mut World, namespace: &str, name: &str) {
    world.cluster.metadata.namespace = Some(namespace.to_owned());
    world.cluster.metadata.name = Some(name.to_owned());
    world.cluster.status = None;
    world.pods.clear();
    world.kafka.leader = None;
}

fn forget_home(world: &mut World) {
    for volume in world.volumes.values_mut() {
        volume.ledger.as_mut().unwrap().home = None;
        volume.record.as_mut().unwrap().founding.home = None;
    }
    world.disks.values_mut().for_each(|(_, founding)| founding.home = None);
    world.ledgers_on_disks.values_mut().for_each(|ledger| ledger.home = None);
}

#[test]
fn voters_that_are_older_than_the_brokers_do_not_start_and_the_advice_keeps_the_newest_metadata() {
    for brokers_run in [true, false] {
        let mut world = World::dedicated();
        world.pods.retain(|_, _| brokers_run);
        put_back(&mut world, &VOTERS);
        world.settle();
        world.assert("Stalled", "True MetadataOlder", "data-demo-controller-9000, data-demo-controller-9001");
        assert!(VOTERS.iter().all(|&voter| !world.is_ready(NodeId(voter))));

        let founder = advised(&world);
        assert!(founder < 9000);
        world.volume(founder).recovery_asked = true;
        world.settle();
        world.assert("Ready", "True Ready", "");
        assert_eq!(world.kafka.voter_ids(), VOTERS);
    }
}

#[test]
fn older_voters_follow_the_one_that_has_it_all_unasked() {
    for survivor_runs in [true, false] {
        let mut world = World::dedicated();
        world.pods.retain(|node, _| survivor_runs || node.0 != 9002);
        put_back(&mut world, &VOTERS[..2]);
        world.settle();
        world.assert("Ready", "True Ready", "");
        assert_eq!(world.told("RecoveringQuorum"), [""; 0]);
    }
}

#[test]
fn a_quorum_is_founded_from_an_incomplete_log_only_with_consent() {
    let mut world = World::dedicated();
    put_back(&mut world, &VOTERS);
    // It is annotated before any pod has reported.
    world.volume(9000).recovery_asked = true;
    world.settle();
    world.assert(
        "Stalled",
        "True RecoveryRefused",
        "data-demo-controller-9000 may lack metadata that data-demo-broker-",
    );

    world.volume(9000).data_loss_accepted = true;
    world.kafka.may_lose_metadata = true;
    world.settle();
    world.assert("Ready", "True Ready", "");
}

#[test]
fn a_node_that_does_not_report_delays_a_cold_start_for_a_while_only() {
    let mut world = World::dedicated();
    world.pods.clear();
    world.kafka.leader = None;
    world.run_until(|world| world.pods.values().all(|pod| pod.phase == Phase::Starting));
    world.tick();
    world.pod(2).finding = None;
    world.pod(2).reach = None;
    assert!(world.plan().steps.iter().all(|step| !step.action.lets_serve()));
    world.pods.values_mut().for_each(|pod| pod.is_new = false);
    assert_eq!(world.plan().steps.iter().filter(|step| step.action.lets_serve()).count(), 5);
}

#[test]
fn a_node_that_has_met_an_older_quorum_is_named_with_the_way_out_that_loses_least() {
    let diverge = |world: &mut World, node| {
        world.pod(node).phase = Phase::Failing("the quorum has less".to_owned());
        world.pod(node).reach =
            Some(Reach { epoch: 1, end: 900 + i64::from(node), committed: Some(900), diverged: true });
    };
    let mut world = World::dedicated();
    diverge(&mut world, 1);
    world.settle();
    world.assert("Stalled", "True MetadataOlder", "`kubectl -n test annotate pod demo-broker-1 kraftd.io/replace-disk");
    diverge(&mut world, 2);
    world.settle();
    world.assert("Stalled", "True MetadataOlder", "`kubectl -n test annotate pvc data-demo-broker-2 kraftd.io/recover");
}

#[test]
fn a_copy_founds_its_quorum_anew_before_any_pod_serves() {
    for (namespace, name) in [("drill", "demo"), ("test", "copy")] {
        for marks in ["kept", "stripped", "of the first release"] {
            let mut world = World::dedicated();
            restore_into(&mut world, namespace, name);
            match marks {
                "stripped" => world.volumes.values_mut().for_each(|it| (it.record, it.ledger) = (None, None)),
                "of the first release" => forget_home(&mut world),
                _ => {}
            }
            world.settle();
            world.assert("Ready", "True Ready", "");
            assert_eq!(world.kafka.voter_ids(), VOTERS);
            let ledger = world.volume(0).ledger.clone().unwrap();
            let home = Home { namespace: namespace.to_owned(), cluster: name.to_owned() };
            assert_eq!((ledger.home, ledger.recovery), (Some(home), None), "{marks}");
        }
    }
}

#[test]
fn a_copy_waits_for_all_its_volumes_and_for_an_image_that_can_move() {
    let mut world = World::dedicated();
    restore_into(&mut world, "drill", "demo");
    let late = world.volumes.remove(&NodeId(1)).unwrap();
    world.settle();
    world.assert("Stalled", "True WaitingForVolumes", "come from test/demo");
    assert!(!world.volumes.contains_key(&NodeId(1)));

    world.volumes.insert(NodeId(1), late);
    world.hides_reach = true;
    world.ledgers_on_disks.values_mut().for_each(|ledger| (ledger.home, ledger.serial) = (None, 1));
    world.settle();
    world.assert("Stalled", "True CopyRefused", "images.kraftd");
    world.hides_reach = false;
    world.edit(json!({"images": {"kraftd": "kraftd:2"}}));
    world.settle();
    world.assert("Ready", "True Ready", "");
}

#[test]
fn a_copy_whose_claims_have_no_annotations_waits_for_a_missing_broker_too() {
    let mut world = World::dedicated();
    restore_into(&mut world, "drill", "demo");
    world.volumes.remove(&NodeId(2));
    world.volumes.values_mut().for_each(|it| (it.record, it.ledger) = (None, None));
    world.settle();
    world.assert("Stalled", "True WaitingForVolumes", "Restore data-demo-broker-2 too");
}

#[test]
fn the_first_releases_volumes_get_their_home_with_no_restart_and_start_in_place_on_its_image() {
    let mut world = World::dedicated();
    forget_home(&mut world);
    world.settle();
    assert!(world.history.is_empty() && world.volume(0).ledger.as_ref().unwrap().home.is_some());

    forget_home(&mut world);
    restore_into(&mut world, "test", "demo");
    world.hides_reach = true;
    world.settle();
    world.assert("Ready", "True Ready", "");
}

#[test]
fn one_claim_of_a_copy_does_not_move_the_original() {
    let mut world = World::dedicated();
    world.pods.remove(&NodeId(9001));
    let ledger = world.volume(9001).ledger.as_mut().unwrap();
    ledger.serial += 100;
    ledger.home = Some(Home { namespace: "drill".to_owned(), cluster: "demo".to_owned() });
    world.settle();
    world.assert("Stalled", "True ForeignVolume", "data-demo-controller-9001 comes from another copy");
    assert_eq!(world.history, []);
}
