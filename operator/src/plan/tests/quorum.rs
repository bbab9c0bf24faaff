//! Voters that are added, removed, moved, replaced and lost.

use kraftd_wire::NodeId;
use serde_json::json;

use super::world::World;
use crate::observe::Phase;
use crate::plan::Action;
use crate::settings::{BOOTSTRAP_SERVERS, STATIC_VOTERS};

/// The operator dies after every step.
fn limp(world: &mut World) {
    let mut idle_rounds = 0;
    while idle_rounds < 10 {
        let taken = world.taken;
        world.reconcile(1);
        idle_rounds = if world.taken == taken { idle_rounds + 1 } else { 0 };
        assert!(world.ticks < 2000, "the operator never comes to rest");
        world.tick();
        assert!(world.is_available() || world.kafka.voters.len() < 3, "{:?}", world.history.last());
    }
    world.settle();
    world.assert("Ready", "True Ready", "");
}

fn registered(world: &World) -> Vec<i32> {
    world.kafka.controllers.iter().map(|controller| controller.0).collect()
}

#[test]
fn a_new_quorum_turns_dynamic_and_its_pods_learn_that_with_no_restart() {
    let mut world = World::new(json!({"replicas": 3}));
    world.settle();
    assert!(world.kafka.is_dynamic() && world.nodes_with(&Action::EvictPod).is_empty());
    let properties = world.plan().layout.unwrap().properties(NodeId(0));
    assert!(properties.get(STATIC_VOTERS).is_none());
    let servers = properties.get(BOOTSTRAP_SERVERS).unwrap();
    assert!(servers.starts_with("demo-controller-9000.test.svc:9090,demo-controller-9001."));
    assert!(world.pods.values().all(|pod| pod.bootstrap_servers.as_deref() == Some(servers)));
}

#[test]
fn controllers_go_from_one_to_three_five_three_and_one_with_no_restart() {
    let mut world = World::running(json!({"replicas": 3, "controllers": {"replicas": 1}}));
    for count in [3, 5, 3, 1] {
        world.edit(json!({"controllers": {"replicas": count}}));
        limp(&mut world);
        let voters: Vec<_> = (9000..9000 + count).collect();
        assert_eq!((world.kafka.voter_ids(), registered(&world)), (voters.clone(), voters));
        assert_eq!((world.pods.len(), world.volumes.len()), (3 + count as usize, 3 + count as usize));
        assert_eq!(world.cluster.status.as_ref().unwrap().effective.as_ref().unwrap().controllers, count);
    }
    assert_eq!(world.nodes_with(&Action::EvictPod), [0; 0]);
}

#[test]
fn the_quorum_moves_to_the_brokers_and_back_and_restarts_each_once() {
    let mut world = World::running(json!({"replicas": 4, "controllers": {"resources": {"requests": {"cpu": 1}}}}));
    for (combined, voters) in [(true, [0, 1, 2]), (false, [9000, 9001, 9002])] {
        world.history.clear();
        world.edit(json!({"controllers": {"combined": combined}}));
        limp(&mut world);
        assert_eq!((world.kafka.voter_ids(), registered(&world)), (voters.to_vec(), voters.to_vec()));
        let mut restarted = world.nodes_with(&Action::EvictPod);
        restarted.sort();
        assert_eq!((restarted, world.volumes.len()), (vec![0, 1, 2], if combined { 4 } else { 7 }));
    }
}

#[test]
fn a_move_of_the_quorum_can_be_undone_at_any_point() {
    for rounds in (1..60).step_by(5) {
        let mut world = World::dedicated();
        world.edit(json!({"controllers": {"combined": true}}));
        for _ in 0..rounds {
            world.reconcile(usize::MAX);
            world.tick();
        }
        world.edit(json!({"controllers": null}));
        world.settle();
        world.assert("Ready", "True Ready", "");
        assert_eq!((world.kafka.voter_ids(), registered(&world)), (vec![9000, 9001, 9002], vec![9000, 9001, 9002]));
    }
}

#[test]
fn no_voter_leaves_while_a_node_that_stays_is_down() {
    for down in [9001, 2] {
        let mut world = World::running(json!({"replicas": 3, "controllers": {"replicas": 5}}));
        world.pod(down).phase = Phase::Failing("broken".to_owned());
        world.edit(json!({"controllers": {"replicas": 3}}));
        world.settle();
        assert_eq!(world.history, []);
    }
}

#[test]
fn the_quorum_does_not_shrink_onto_a_claim_that_is_being_deleted() {
    let mut world = World::dedicated();
    world.volume(9000).terminating = true;
    world.edit(json!({"controllers": {"replicas": 1}}));
    world.settle();
    assert_eq!(world.kafka.voter_ids(), [9000, 9001, 9002]);
}

#[test]
fn a_dead_voter_can_be_retired() {
    let mut world = World::dedicated();
    world.pod(9001).phase = Phase::Failing("broken".to_owned());
    world.edit(json!({"nodes": [{"id": 9001, "retire": true}]}));
    limp(&mut world);
    assert_eq!(world.kafka.voter_ids(), [9000, 9002, 9003]);
}

#[test]
fn a_retired_broker_hands_its_vote_to_another() {
    let mut world = World::running(json!({"replicas": 4, "controllers": {"combined": true}}));
    world.edit(json!({"replicas": 3, "nodes": [{"id": 0, "retire": true}]}));
    limp(&mut world);
    assert_eq!(
        (world.kafka.voter_ids(), world.node_ids(), registered(&world)),
        (vec![1, 2, 3], vec![1, 2, 3], vec![1, 2, 3])
    );
}

#[test]
fn the_leaders_new_disk_replaces_its_old_entry_and_nothing_is_evicted_in_between() {
    let mut world = World::dedicated();
    world.wipe_disk(9000);
    world.run_until(|world| {
        assert!(world.kafka.voters.len() == 3 || world.budgets.iter().all(|budget| !budget.is_open));
        world.told("ChangingQuorum").len() == 2
    });
    let removal = "Removing demo-controller-9000 from the voters, to add it again with its new disk";
    assert_eq!(world.told("ChangingQuorum"), [removal, "Adding demo-controller-9000 to the voters"]);
    assert_eq!(world.kafka.voters[&NodeId(9000)].as_ref(), Some(&world.disks[&NodeId(9000)].0.directory_id));
}

#[test]
fn a_moved_quorum_comes_back_from_claims_without_annotations() {
    for controllers in [json!({"combined": true}), json!({"replicas": 1}), json!({"replicas": 5})] {
        let mut world = World::dedicated();
        world.edit(json!({"controllers": controllers}));
        world.settle();
        let voters = world.kafka.voters.clone();
        let nodes = world.node_ids();
        world.pods.clear();
        world.tick();
        world.cluster.status = None;
        world.volumes.values_mut().for_each(|it| (it.record, it.ledger) = (None, None));
        world.settle();
        world.assert("Ready", "True Ready", "");
        assert_eq!((world.node_ids(), world.kafka.voters), (nodes, voters));
    }
}

#[test]
fn a_lost_quorum_is_founded_anew_from_the_voter_or_broker_that_a_person_names() {
    for (lost, founder) in [(9000..9002, 9002), (9000..9003, 1)] {
        let mut world = World::dedicated();
        lost.for_each(|voter| world.lose_claim(voter));
        world.settle();
        world.assert("Stalled", "True QuorumLost", "kraftd.io/recover-quorum=true");
        world.volume(founder).recovery_asked = true;
        world.settle();
        world.assert("Ready", "True Ready", "");
        assert_eq!(world.kafka.voter_ids(), [9000, 9001, 9002]);
        assert!(!world.volume(founder).recovery_asked && world.volume(0).ledger.as_ref().unwrap().recovery.is_none());
    }
}

#[test]
fn a_quorum_that_is_only_unreachable_is_not_founded_anew() {
    let mut world = World::dedicated();
    [9000, 9001].into_iter().for_each(|voter| world.pod(voter).phase = Phase::Failing("broken".to_owned()));
    world.volume(9002).recovery_asked = true;
    world.settle();
    world.assert("Stalled", "True RecoveryRefused", "data-demo-controller-9002");
    assert_eq!(world.history, []);
}
