//! Random edits, drains, faults and deaths of the operator. The model checks each step; this checks the outcome.

use kraftd_wire::NodeId;
use serde_json::json;

use super::world::{BAD_IMAGE, World};
use crate::observe::Phase;

/// With `faults`, machines crash and lose disks too. Without, the cluster must stay available throughout.
fn run(seed: u64, faults: bool) {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut world = World::running(json!({"replicas": 3, "controllers": {"combined": rng.bool()}}));
    let cluster_id = world.cluster.status.as_ref().unwrap().cluster_id.clone();
    let mut spare_disks = 1;
    for round in 0..150 {
        let node = rng.choice(world.volumes.keys().copied()).unwrap();
        match rng.u8(..40) {
            0 => world.edit(json!({"restartedAt": round.to_string()})),
            1 => world.edit(json!({"replicas": rng.i32(3..=5)})),
            2 => world.edit(json!({"images": {"kraftd": (rng.choice([BAD_IMAGE, "kraftd:2", "kraftd:3"]))}})),
            3 => world.edit(json!({"paused": rng.u8(..3) == 0})),
            4..=9 if world.pods.get(&node).is_some_and(|pod| pod.phase == Phase::Ready) => drop(world.evict(node)),
            10..=11 if faults => world.crash(node.0),
            12 if faults && spare_disks > 0 => {
                spare_disks -= 1;
                [World::wipe_disk, World::lose_claim][rng.usize(..2)](&mut world, node.0);
            }
            13..=25 => world.tick(),
            _ => world.reconcile(rng.usize(..5)),
        }
        let serving = |node: &NodeId| world.pods.get(node).is_some_and(|pod| pod.phase == Phase::Ready);
        let orders = &world.partitions[0];
        let voters = world.pods.iter().filter(|(node, pod)| pod.voter && serving(node)).count();
        let available = voters >= 2 && orders.isr.iter().filter(|replica| serving(replica)).count() >= orders.min_isr;
        assert!(faults || available, "seed {seed} is unavailable after {:#?}", world.history.last());
    }

    world.edit(json!({"replicas": 5, "images": null, "paused": false}));
    world.settle();
    let (ready, message) = world.condition("Ready");
    let lost_for_good = ready == "False DataLoss" && !world.disks.contains_key(&world.partitions[0].isr[0]);
    assert!(ready == "True Ready" || lost_for_good, "seed {seed} ends {ready}: {message}");
    assert_eq!(world.cluster.status.unwrap().cluster_id, cluster_id, "seed {seed}");
}

#[test]
fn no_mix_of_edits_and_drains_makes_the_cluster_unavailable() {
    (0..20).for_each(|seed| run(seed, false));
}

#[test]
fn the_cluster_converges_once_the_faults_end() {
    (0..20).for_each(|seed| run(seed, true));
}
