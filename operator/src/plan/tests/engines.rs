//! Nodes that run Apache Kafka.

use kraftd_api::Engine;
use kraftd_wire::NodeId;
use serde_json::json;

use super::world::World;
use crate::plan::Action;

fn evicted_after(world: &mut World, change: impl FnOnce(&mut World)) -> Vec<i32> {
    world.history.clear();
    change(world);
    world.settle();
    world.nodes_with(&Action::EvictPod)
}

#[test]
fn a_node_is_rolled_only_when_its_own_engine_or_that_engines_image_changes() {
    let world = &mut World::dedicated();
    let mut edit = |changes| evicted_after(world, |world| world.edit(changes));
    assert_eq!(edit(json!({"images": {"apacheKafka": "kafka:1"}})), [0; 0]);
    assert_eq!(edit(json!({"nodes": [{"id": 1, "engine": "ApacheKafka"}]})), [1]);
    assert_eq!(edit(json!({"images": {"apacheKafka": "kafka:2"}})), [1]);
    assert_eq!(edit(json!({"engine": "ApacheKafka", "nodes": null})), [9001, 9002, 0, 2, 9000]);
    assert!(world.pods.values().all(|pod| pod.engine == Engine::ApacheKafka));
}

#[test]
fn a_node_that_cannot_reload_its_certificates_is_rolled() {
    let renew = |world: &mut World| world.pods.get_mut(&NodeId(2)).unwrap().certificates_outdated = true;
    assert_eq!(evicted_after(&mut World::dedicated(), renew), [2]);
}
