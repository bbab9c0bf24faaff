//! Brokers that come and go, and the partitions that follow them.

use std::collections::{BTreeMap, BTreeSet};

use kraftd_wire::NodeId;
use serde_json::{Value, json};

use super::world::World;
use crate::observe::Phase;
use crate::plan::{Action, Request};
use crate::volume::State;

/// With 60 partitions of three replicas, striped over all brokers.
fn loaded(spec: Value) -> World {
    let mut world = World::running(spec);
    let brokers: Vec<_> = world.kafka.brokers.keys().map(|broker| broker.0).collect();
    world.add_topic("load", 59, &brokers);
    world
}

fn replicas(world: &World) -> Vec<(i32, usize)> {
    let mut counts = BTreeMap::new();
    world.partitions.iter().flat_map(|it| &it.replicas).for_each(|id| *counts.entry(id.0).or_default() += 1);
    counts.into_iter().collect()
}

fn leads(world: &World, broker: i32) -> usize {
    world.partitions.iter().filter(|partition| partition.leader == Some(NodeId(broker))).count()
}

fn is_moving(world: &World) -> bool {
    world.partitions.iter().any(|partition| partition.is_moving())
}

#[track_caller]
fn assert_at_rest(world: &World) {
    world.assert("Ready", "True Ready", "");
    world.assert("Rebalancing", "False Idle", "");
    assert_eq!(world.kafka.defaults.keys().collect::<Vec<_>>(), ["min.insync.replicas"]);
    assert!(world.kafka.throttled.is_empty() && world.kafka.cordoned.is_empty());
}

#[test]
fn a_combined_cluster_grows_and_shrinks_with_the_same_voters_and_no_restart() {
    let mut world = loaded(json!({"replicas": 3, "controllers": {"combined": true}}));
    world.edit(json!({"replicas": 5}));
    world.run_until(is_moving);
    world.run_until(|world| world.condition("Ready").0 == "True Ready");
    world.assert("Rebalancing", "True Rebalancing", "moving");
    world.assert("UnderReplicatedPartitions", "False None", "");
    world.settle();
    assert_at_rest(&world);
    assert_eq!(replicas(&world), [0, 1, 2, 3, 4].map(|broker| (broker, 36)));
    assert_eq!([0, 1, 2, 3, 4].map(|broker| leads(&world, broker)), [12; 5]);

    world.edit(json!({"replicas": 3}));
    world.run_until(is_moving);
    assert_eq!(world.kafka.cordoned, [NodeId(3), NodeId(4)].into());
    world.reconcile(usize::MAX);
    world.assert("Reconciling", "True Draining", "Still on the leaving brokers 3, 4: ");
    world.settle();
    assert_at_rest(&world);
    assert_eq!(replicas(&world), [(0, 60), (1, 60), (2, 60)]);
    assert_eq!((world.volumes.len(), world.kafka.brokers.len(), world.kafka.voter_ids()), (3, 3, vec![0, 1, 2]));
    assert_eq!((world.nodes_with(&Action::EvictPod), world.nodes_with(&Action::DeletePod)), (vec![], vec![3, 4]));
}

#[test]
fn a_broker_stays_for_as_long_as_a_move_stalls() {
    let mut world = loaded(json!({"replicas": 4, "rebalance": {"bytesPerSecond": "2Ki"}}));
    world.kafka.moves_stall = true;
    world.edit(json!({"replicas": 3}));
    world.settle();
    world.assert("Ready", "False Draining", "Still on the leaving broker 3: ");
    assert!(world.is_ready(NodeId(3)) && world.kafka.defaults["follower.replication.throttled.rate"] == "2048");

    world.kafka.moves_stall = false;
    world.settle();
    assert_at_rest(&world);
    assert_eq!(world.node_ids(), [0, 1, 2, 9000, 9001, 9002]);
}

#[test]
fn a_drain_ends_although_its_broker_and_the_operator_die_while_topics_are_created() {
    let mut world = loaded(json!({"replicas": 4}));
    world.edit(json!({"replicas": 3}));
    for round in 0..150 {
        if round % 10 == 3 && !world.holds_nothing(NodeId(3)) {
            world.pods.remove(&NodeId(3));
        }
        let open =
            world.kafka.brokers.keys().rev().filter(|it| !world.kafka.cordoned.contains(it) && world.is_ready(**it));
        world.add_topic(
            &format!("new-{}", round / 50),
            usize::from(round % 3 == 0),
            &Vec::from_iter(open.map(|it| it.0)),
        );
        world.reconcile(1 + round % 4);
        world.tick();
    }
    assert!(world.history.iter().any(|step| step.node == NodeId(3) && matches!(step.action, Action::CreatePod(_))));
    world.settle();
    assert_at_rest(&world);
    assert_eq!(world.kafka.brokers.len(), 3);
}

#[test]
fn a_replica_that_turns_up_on_a_stopped_broker_brings_it_back() {
    let mut world = loaded(json!({"replicas": 4, "metadataVersion": "4.2-IV1"}));
    world.edit(json!({"replicas": 3}));
    world.run_until(|world| world.pods[&NodeId(3)].phase != Phase::Ready);
    world.add_partition("late", &[3], 1);
    world.settle();
    assert_at_rest(&world);
    assert_eq!(world.nodes_with(&Action::DeletePod), [3, 3]);
    assert!(world.holds_nothing(NodeId(3)));
}

#[test]
fn too_few_brokers_for_a_topic_or_the_voters_remove_nothing() {
    for (combined, why) in [(false, "more replicas than that: load, orders"), (true, "3 brokers are to be voters")] {
        let mut world = loaded(json!({"replicas": 4, "controllers": {"combined": combined}}));
        world.edit(json!({"replicas": 2}));
        world.settle();
        world.assert("Stalled", "True TooFewBrokers", why);
        assert_eq!(world.history, []);
    }
}

#[test]
fn a_drain_that_would_fill_the_other_disks_does_not_start() {
    let mut world = loaded(json!({"replicas": 4}));
    world.kafka.replica_bytes = 1000;
    world.kafka.free_bytes = Some(10_000);
    world.edit(json!({"replicas": 3}));
    world.settle();
    world.assert("Stalled", "True NoRoom", "data-demo-broker-0 has no room for its share. Raise storage.size");
    assert!(!is_moving(&world));
    world.kafka.free_bytes = Some(20_000);
    world.settle();
    assert_at_rest(&world);
}

#[test]
fn a_scale_that_is_reversed_halfway_cancels_its_moves() {
    for (from, to) in [(5, 3), (3, 5)] {
        let mut world = loaded(json!({"replicas": from}));
        let disks = world.disks.clone();
        world.kafka.moves_stall = true;
        world.edit(json!({"replicas": to}));
        world.run_until(is_moving);
        world.edit(json!({"replicas": from}));
        world.run_until(|world| world.history.iter().any(|step| step.why.message.starts_with("Cancelling")));
        assert!(!is_moving(&world));
        world.kafka.moves_stall = false;
        world.settle();
        assert_at_rest(&world);
        assert_eq!(world.disks, disks);
        assert!(replicas(&world).iter().all(|&(_, count)| count == 180 / from));
    }
}

#[test]
fn with_rebalancing_off_only_a_drain_moves_anything_and_turning_it_on_spreads_the_rest() {
    let mut world = loaded(json!({"replicas": 4, "rebalance": {"enabled": false}}));
    let before = replicas(&world);
    world.edit(json!({"replicas": 6}));
    world.settle();
    assert_eq!(replicas(&world), before);
    world.edit(json!({"replicas": 5, "nodes": [{"id": 1, "retire": true}]}));
    world.settle();
    assert_at_rest(&world);
    assert_eq!(replicas(&world).len(), 5);
    assert!([0, 2, 3].iter().all(|&kept| replicas(&world).contains(&before[kept])), "{:?}", replicas(&world));

    world.edit(json!({"rebalance": null}));
    world.settle();
    assert_eq!(replicas(&world), [0, 2, 3, 4, 5].map(|broker| (broker, 36)));
}

#[test]
fn partitions_that_were_placed_by_hand_stay_while_the_brokers_do() {
    let mut world = World::running(json!({"replicas": 5}));
    world.add_topic("lopsided", 30, &[0, 1, 2]);
    world.edit(json!({"restartedAt": "now"}));
    world.settle();
    assert_eq!(replicas(&world).len(), 3);
}

#[test]
fn a_retired_broker_is_replaced_even_if_it_is_dead_and_its_id_can_be_used_again() {
    let mut world = loaded(json!({"replicas": 3}));
    world.pod(1).phase = Phase::Failing("the machine is broken".to_owned());
    world.edit(json!({"nodes": [{"id": 1, "retire": true}]}));
    world.settle();
    assert_at_rest(&world);
    assert_eq!(replicas(&world), [(0, 60), (2, 60), (3, 60)]);

    world.lose_claim(3);
    world.edit(json!({"nodes": null}));
    world.settle();
    assert_eq!(world.node_ids()[..3], [0, 2, 3]);
    world.edit(json!({"replicas": 4}));
    world.settle();
    assert_eq!(replicas(&world), [0, 1, 2, 3].map(|broker| (broker, 45)));
}

#[test]
fn a_retained_claim_stays_idle_until_its_id_is_used_again() {
    let mut world = loaded(json!({"replicas": 4, "storage": {"retention": {"whenScaled": "Retain"}}}));
    let disks = world.disks.clone();
    world.edit(json!({"replicas": 3}));
    world.settle();
    assert_at_rest(&world);
    assert!(matches!(world.volume(3).state(), Some(State::Retired { .. })) && world.pods.len() == 6);
    world.edit(json!({"replicas": 4}));
    world.settle();
    assert_eq!((replicas(&world).len(), world.disks), (4, disks));
}

#[test]
fn a_scale_down_keeps_brokers_and_voters_spread_over_the_racks() {
    let mut world = World::new(json!({"replicas": 5, "controllers": {"replicas": 5}, "rack": {"topologyKey": "zone"}}));
    let racks = ["a", "a", "b", "b", "c"].map(str::to_owned);
    world.racks = (0..5).chain(9000..9005).map(NodeId).zip(racks.iter().cloned().cycle()).collect();
    world.settle();
    world.add_topic("load", 10, &[0, 1, 2, 3, 4]);
    world.edit(json!({"replicas": 3, "controllers": {"replicas": 3}}));
    world.settle();
    assert_eq!(world.node_ids(), [0, 2, 4, 9000, 9002, 9004]);
}

#[test]
fn other_peoples_throttles_outlast_the_operators() {
    let mut world = loaded(json!({"replicas": 3}));
    let theirs = BTreeMap::from([("load".to_owned(), ["7:0,8:1".to_owned(), "*".to_owned()])]);
    world.kafka.throttled = theirs.clone();
    world.edit(json!({"replicas": 4}));
    world.settle();
    assert_eq!((replicas(&world).len(), world.kafka.throttled), (4, theirs));
}

#[test]
fn nothing_is_drained_onto_a_claim_that_is_being_deleted() {
    let mut world = loaded(json!({"replicas": 4}));
    world.volume(0).terminating = true;
    world.edit(json!({"replicas": 3}));
    world.settle();
    assert!(world.told("Draining").iter().all(|step| step.starts_with("Cordoning")));
    assert!(world.volumes.contains_key(&NodeId(3)));
}

#[test]
fn a_paused_cluster_moves_and_removes_nothing() {
    let mut world = loaded(json!({"replicas": 4}));
    world.edit(json!({"replicas": 3, "controllers": {"combined": true}, "paused": true}));
    world.settle();
    world.assert("Stalled", "True Paused", "");
    assert_eq!(world.history, []);
    world.edit(json!({"paused": false}));
    world.settle();
    let unregistered = BTreeSet::from_iter(world.nodes_with(&Action::Ask(Request::UnregisterController)));
    assert_eq!((world.node_ids(), unregistered), (vec![0, 1, 2], [9000, 9001, 9002].into()));
}
