//! Random edits, drains, faults and deaths of the operator. The model checks each step; this checks the outcome.
//!
//! `SEEDS=1000` runs more of them.

use kraftd_wire::{NodeId, TopicPartition};
use serde_json::json;

use super::world::{BAD_IMAGE, World};

fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("SEEDS").map_or(8, |count| count.parse().unwrap())
}

fn volumes(rng: &mut fastrand::Rng) -> Vec<serde_json::Value> {
    ["a", "b"].into_iter().filter(|_| rng.bool()).map(|name| json!({"name": name})).collect()
}

/// One of a node's further volumes that is in use is wiped, loses its claim, or fails and is given up.
fn strike_volume(world: &mut World, rng: &mut fastrand::Rng, node: NodeId) -> bool {
    let formed = world.further.get(&node).into_iter().flatten().filter(|(_, it)| it.is_formed() && !it.terminating);
    let Some(volume) = rng.choice(Vec::from_iter(formed.map(|(name, _)| name.clone()))) else { return false };
    match rng.u8(..3) {
        0 => world.wipe_volume(node.0, &volume),
        1 => world.lose_volume(node.0, &volume),
        _ => {
            world.directories.failed.insert((node, volume.clone()));
            world.claim(node.0, &volume).replacement_asked = true;
            world.replicate();
        }
    }
    true
}

fn edit(world: &mut World, rng: &mut fastrand::Rng, node: NodeId) {
    let change = match rng.u8(..17) {
        0 => json!({"restartedAt": rng.u32(..).to_string()}),
        1..=3 => json!({"replicas": rng.i32(2..=6)}),
        4..=6 => json!({"controllers": {"replicas": (rng.choice([3, 3, 5])), "combined": rng.bool()}}),
        7 => json!({"images": {"kraftd": (rng.choice([BAD_IMAGE, "kraftd:2", "kraftd:3", "kraftd:4"]))}}),
        8 => json!({"paused": rng.u8(..4) == 0, "rebalance": {"enabled": rng.bool()}}),
        9 => json!({"nodes": [{"id": node.0, "retire": true}]}),
        10 => json!({"storage": {"retention": {"whenScaled": (rng.choice(["Retain", "Delete"]))}}}),
        11..=12 => json!({"storage": {"volumes": volumes(rng)}}),
        13..=14 => {
            let config = if rng.bool() { json!({"log.retention.ms": rng.u32(1..)}) } else { json!({}) };
            let pool = json!({"name": "big", "replicas": 3, "storage": {"volumes": volumes(rng)}, "config": config});
            json!({"replicas": (rng.choice([0, 2])), "pools": [pool]})
        }
        15 => json!({"replicas": 3, "pools": null}),
        _ => json!({"config": (rng.bool().then(|| json!({"log.retention.ms": rng.u32(1..)})))}),
    };
    world.edit(change);
}

fn create_topic(world: &mut World, rng: &mut fastrand::Rng, name: &str) {
    let open = world.kafka.brokers.keys().filter(|it| world.is_ready(**it) && !world.kafka.cordoned.contains(it));
    let mut brokers: Vec<_> = open.map(|broker| broker.0).collect();
    rng.shuffle(&mut brokers);
    if brokers.len() >= 3 && world.kafka.leader.is_some() {
        world.add_topic(name, rng.usize(1..4), &brokers);
    }
}

/// With `faults`, machines crash and lose disks too. Without, the cluster must stay available throughout.
fn run(seed: u64, faults: bool) {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut world = World::running(json!({"replicas": 3, "controllers": {"combined": rng.bool()}}));
    world.add_topic("load", 8, &[0, 1, 2]);
    let cluster_id = world.cluster.status.as_ref().unwrap().cluster_id.clone();
    let mut spare_disks = 1;
    for round in 0..600 {
        let node = rng.choice(world.volumes.keys().copied()).unwrap();
        match rng.u8(..100) {
            0..=2 => edit(&mut world, &mut rng, node),
            3..=5 if world.is_ready(node) => drop(world.evict(node)),
            6 => create_topic(&mut world, &mut rng, &format!("topic-{round}")),
            7 => world.kafka.moves_stall = rng.u8(..3) == 0,
            8 if rng.u8(..3) == 0 && world.pods.contains_key(&node) => world.pod(node.0).new_disk_asked = true,
            9..=10 if faults => world.crash(node.0),
            11 if faults && spare_disks > 0 && rng.u8(..3) == 0 => {
                spare_disks -= 1;
                [World::wipe_disk, World::lose_claim][rng.usize(..2)](&mut world, node.0);
            }
            12..=13 if faults && spare_disks > 0 => spare_disks -= i32::from(strike_volume(&mut world, &mut rng, node)),
            12..=49 => world.tick(),
            50..=69 => world.reconcile(rng.usize(..5)),
            _ => world.reconcile(usize::MAX),
        }
        assert!(faults || world.is_available(), "seed {seed} is unavailable after {:#?}", world.history.last());
    }

    world.kafka.moves_stall = false;
    let replicas = rng.usize(3..=5);
    let combined = rng.bool();
    let controllers = json!({"combined": combined});
    world.edit(
        json!({"replicas": replicas, "controllers": controllers, "images": null, "paused": false, "config": null, "pools": null}),
    );
    for enabled in [false, true] {
        world.edit(json!({"rebalance": {"enabled": enabled}}));
        world.settle();
    }
    assert_eq!(world.cluster.status.as_ref().unwrap().cluster_id, cluster_id, "seed {seed}");
    let (ready, message) = world.condition("Ready");
    // The one lost disk can strike when a crash or a replacement has left it the only one.
    let offline = world.offline_replicas();
    let is_lost =
        |id: &NodeId, name: &TopicPartition| !world.disks.contains_key(id) || offline.contains(&(*id, name.clone()));
    let last_copy_lost = world.partitions.iter().any(|it| it.isr.iter().all(|id| is_lost(id, &it.name)));
    let votes_lost = world.kafka.leader.is_none() && ready == "False QuorumLost";
    if spare_disks == 0 && (last_copy_lost && world.condition("Stalled").0.starts_with("True") || votes_lost) {
        return;
    }
    assert!(ready == "True Ready", "seed {seed} ends {ready}: {message}");
    assert_converged(&world, replicas, combined, seed);
}

fn assert_converged(world: &World, replicas: usize, combined: bool, seed: u64) {
    let kafka = &world.kafka;
    let held = |broker: &NodeId| world.partitions.iter().filter(|it| it.replicas.contains(broker)).count();
    let counts: Vec<_> = kafka.brokers.keys().map(held).collect();
    let spread = counts.iter().max().unwrap() - counts.iter().min().unwrap();
    assert!(counts.len() == replicas && spread <= 1, "seed {seed}: {counts:?}");
    assert!(kafka.voters.keys().all(|&voter| world.names().is_broker(voter) == combined), "seed {seed}");
    assert!(kafka.voters.len() == 3 && kafka.voters.keys().eq(&kafka.controllers), "seed {seed}");
    assert_eq!(world.pods.len(), replicas + if combined { 0 } else { 3 }, "seed {seed}");
    assert!(kafka.cordoned.is_empty() && kafka.throttled.is_empty() && kafka.defaults.len() == 1, "seed {seed}");
    let volumes = 1 + world.cluster.spec.storage.volumes.as_ref().map_or(0, Vec::len);
    assert!(kafka.brokers.keys().all(|broker| world.shelved(broker.0).len() == volumes), "seed {seed}");
    assert!(world.directories.cordoned.is_empty() && kafka.overrides.is_empty(), "seed {seed}");
    assert!(world.partitions.iter().all(|it| it.isr.len() == 3 && it.replicas.len() == 3), "seed {seed}");
}

#[test]
fn no_mix_of_edits_and_drains_makes_the_cluster_unavailable() {
    seeds().for_each(|seed| run(seed, false));
}

#[test]
fn the_cluster_converges_once_the_faults_end() {
    seeds().for_each(|seed| run(seed, true));
}
