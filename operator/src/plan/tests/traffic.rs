//! Balancing by traffic: on request, and continuously.

use std::collections::BTreeSet;

use kraftd_placement::Flow;
use kraftd_wire::{NodeId, TopicPartition};
use serde_json::{Value, json};

use super::clients::TICK_SECONDS;
use super::world::World;
use crate::observe::traffic::Meter;
use crate::plan::{Action, Request};

const RATE: u64 = 100_000;

/// Broker 0 of five has 60% of the traffic, in 24 of 40 like partitions. Brokers 3 and 4 need four copies each.
fn skewed(rebalance: Value) -> World {
    let mut world = World::running(json!({"replicas": 5, "rebalance": rebalance}));
    world.kafka.replica_bytes = 1 << 30;
    world.clients.noise_percent = 10;
    for (count, replicas) in [(24, [0, 1, 2]), (4, [1, 2, 0]), (4, [2, 0, 1]), (4, [3, 0, 1]), (4, [4, 0, 2])] {
        (0..count).for_each(|_| world.add_partition("load", &replicas, 2));
    }
    (0..40).for_each(|index| set_rate(&mut world, index, RATE, RATE));
    world
}

fn set_rate(world: &mut World, partition: i32, written: u64, read: u64) {
    world.clients.rates.insert(TopicPartition::new("load", partition), Flow { written, read });
}

fn request(world: &mut World, text: &str) {
    world.edit(json!({"rebalance": {"requestedAt": text}}));
}

fn pass_minutes(world: &mut World, minutes: u64) {
    for _ in 0..minutes * 60 / TICK_SECONDS {
        world.reconcile(usize::MAX);
        world.tick();
    }
}

/// The partitions whose moves were started, in order.
fn moved(world: &World) -> Vec<&TopicPartition> {
    let batches = world.history.iter().filter_map(|step| match &step.action {
        Action::Ask(Request::Move { moves, .. }) => Some(moves),
        _ => None,
    });
    batches.flatten().map(|(name, _)| name).collect()
}

fn replica_sets(world: &World) -> Vec<BTreeSet<NodeId>> {
    world.partitions.iter().map(|it| it.replicas.iter().copied().collect()).collect()
}

fn is_even(world: &World) -> bool {
    let load = |broker: i32| {
        let led = world.partitions.iter().filter(|it| it.leader == Some(NodeId(broker)));
        led.filter_map(|it| world.clients.rates.get(&it.name)).map(|rate| rate.total()).sum::<u64>()
    };
    let mean = (0..5).map(load).sum::<u64>() / 5;
    (0..5).all(|broker| load(broker).abs_diff(mean) * 100 <= mean * 15)
}

/// Asserts that for so long no step is taken, and status stays as it is.
#[track_caller]
fn assert_rests(world: &mut World, minutes: u64) {
    let taken = world.taken;
    let status = world.cluster.status.clone();
    for _ in 0..minutes * 60 / TICK_SECONDS {
        world.reconcile(usize::MAX);
        world.tick();
        assert_eq!((world.taken, &world.cluster.status), (taken, &status));
    }
}

#[test]
fn a_request_evens_out_the_traffic_once_with_leaders_first_and_the_cluster_ready() {
    let mut world = skewed(json!({}));
    pass_minutes(&mut world, 2);
    assert_eq!(world.clients.readings, 0);
    let before = replica_sets(&world);

    request(&mut world, "now");
    world.reconcile(usize::MAX);
    world.assert("Rebalancing", "True Rebalancing", "measuring the traffic");
    world.run_until(|world| !moved(world).is_empty());
    assert_eq!(replica_sets(&world), before);
    world.run_until(|world| {
        world.assert("Ready", "True Ready", "");
        world.condition("Rebalancing").0 == "False Idle"
    });
    world.assert("Rebalancing", "False Idle", "of the mean of the bytes written and read");
    assert!(is_even(&world) && world.kafka.throttled.is_empty());
    let copies = replica_sets(&world).iter().zip(&before).map(|(new, old)| (new - old).len()).sum::<usize>();
    assert!((6..=9).contains(&copies), "{copies} copies, where seven partitions for each broker take six");
    assert_eq!(BTreeSet::from_iter(moved(&world)).len(), moved(&world).len());

    let readings = world.clients.readings;
    world.clients.meter = Meter::default();
    assert_rests(&mut world, 3);
    assert_eq!(world.clients.readings, readings);

    world.history.clear();
    request(&mut world, "again");
    pass_minutes(&mut world, 3);
    assert!(world.clients.readings > readings && moved(&world).is_empty());
}

#[test]
fn a_round_ends_although_the_operator_dies_in_it() {
    let mut world = skewed(json!({}));
    request(&mut world, "now");
    for round in 0..150 {
        world.reconcile(if round % 7 == 0 { round % 3 } else { usize::MAX });
        if [5, 30, 52].contains(&round) {
            world.clients.meter = Meter::default();
        }
        world.tick();
    }
    world.assert("Rebalancing", "False Idle", "within");
    assert!(is_even(&world) && world.kafka.throttled.is_empty());
}

#[test]
fn a_request_that_a_cluster_is_founded_with_moves_and_measures_nothing() {
    let mut world = skewed(json!({"requestedAt": "long ago"}));
    pass_minutes(&mut world, 3);
    assert_eq!((world.clients.readings, moved(&world).len()), (0, 0));
    world.assert("Rebalancing", "False Idle", "");
}

#[test]
fn no_move_starts_while_a_broker_lags_and_none_after_the_request_is_removed() {
    let mut world = skewed(json!({}));
    request(&mut world, "now");
    world.run_until(|world| !moved(world).is_empty());
    world.lagging.insert(NodeId(2));
    world.tick();
    world.history.clear();
    pass_minutes(&mut world, 3);
    world.assert("Rebalancing", "True Rebalancing", "balancing by traffic waits, since broker 2 is not in the ISR");

    world.edit(json!({"rebalance": null}));
    world.lagging.clear();
    pass_minutes(&mut world, 3);
    world.assert("Rebalancing", "False Idle", "");
    assert!(moved(&world).is_empty() && world.kafka.defaults.len() == 1);
}

#[test]
fn a_partition_that_someone_else_changes_meanwhile_is_left_alone() {
    let mut world = skewed(json!({}));
    request(&mut world, "now");
    world.run_until(|world| world.clients.meter.traffic().is_some());
    for partition in world.partitions.iter_mut().filter(|it| *it.name.topic == *"load") {
        partition.replicas.pop();
        partition.isr.pop();
    }
    pass_minutes(&mut world, 2);
    assert!(moved(&world).iter().all(|name| *name.topic != *"load"));
    world.assert("Rebalancing", "False Idle", "");
}

#[test]
fn a_request_waits_for_new_brokers_and_works_where_spreading_by_count_is_off() {
    for enabled in [true, false] {
        let mut world = skewed(json!({"enabled": enabled}));
        world.edit(json!({"replicas": 6, "rebalance": {"enabled": enabled, "requestedAt": "now"}}));
        pass_minutes(&mut world, 8);
        world.assert("Rebalancing", "False Idle", "within");
        assert!(world.partitions.iter().filter(|it| it.leader == Some(NodeId(5))).count() >= 6);
        assert_rests(&mut world, 2);
    }
}

#[test]
fn reads_count_only_where_the_brokers_count_them() {
    for are_uncounted in [false, true] {
        let mut world = skewed(json!({}));
        world.clients.are_uncounted = are_uncounted;
        (0..24).for_each(|index| set_rate(&mut world, index, RATE / 6, 2 * RATE - RATE / 6));
        request(&mut world, "now");
        pass_minutes(&mut world, 4);
        let message = world.condition("Rebalancing").1;
        assert_eq!((moved(&world).is_empty(), is_even(&world)), (are_uncounted, !are_uncounted), "{message}");
        assert!(message.ends_with(if are_uncounted { "bytes written" } else { "written and read" }), "{message}");
    }
}

#[test]
fn continuous_balancing_ignores_a_burst_acts_on_what_lasts_and_then_rests() {
    let mut world = skewed(json!({"continuous": true}));
    let rates = world.clients.rates.clone();
    pass_minutes(&mut world, 3);
    (0..24).for_each(|index| set_rate(&mut world, index, RATE / 6, RATE / 6));
    assert_rests(&mut world, 10);

    world.clients.rates = rates;
    pass_minutes(&mut world, 10);
    assert!(is_even(&world));
    world.clients.noise_percent = 50;
    assert_rests(&mut world, 60);

    let led = world.partitions.iter().filter(|it| *it.name.topic == *"load" && it.leader == Some(NodeId(1)));
    for index in Vec::from_iter(led.map(|it| it.name.partition)) {
        set_rate(&mut world, index, 2 * RATE, 2 * RATE);
    }
    world.clients.noise_percent = 5;
    assert_rests(&mut world, 25);
    pass_minutes(&mut world, 12);
    assert!(is_even(&world));
}

#[test]
fn one_hot_partition_ends_in_a_statement_that_goes_once_it_has_cooled() {
    let mut world = skewed(json!({"continuous": true}));
    set_rate(&mut world, 0, 60 * RATE, 60 * RATE);
    pass_minutes(&mut world, 10);
    world.assert("Rebalancing", "False TrafficUneven", "load-0 alone had 6");
    assert_rests(&mut world, 60);
    world.clients.meter = Meter::default();
    assert_rests(&mut world, 10);

    world.clients.rates.clear();
    pass_minutes(&mut world, 7);
    world.assert("Rebalancing", "False Idle", "");
}
