//! A cluster that returns while deleted users are still to be removed from it.

use kraftd_wire::NodeId;
use serde_json::{Value, json};

use super::world::World;
use crate::model::objects::pod::pod;
use crate::observe::Phase;
use crate::observe::removals::serves_clients;
use crate::plan::Action;
use crate::volume::Order;

fn with_logins(mut spec: Value) -> Value {
    spec["listeners"] = json!([{"name": "scram", "port": 9093, "authentication": {"type": "Scram"}}]);
    spec
}

/// The KafkaCluster has just been applied again, and `joe` was deleted in its absence.
fn returning(spec: Value) -> World {
    let mut world = World::running(spec);
    world.pods.clear();
    world.replicate();
    world.cluster.status = None;
    world.removals = Ok(["joe".to_owned()].into());
    world
}

fn stays_closed(world: &mut World) {
    for _ in 0..40 {
        world.reconcile(usize::MAX);
        world.tick();
        assert!(!serves_clients(&world.names(), &world.pods), "a deleted user can log in");
    }
}

fn remove_users(world: &mut World) {
    world.removals = Ok(Default::default());
    world.history.clear();
    world.settle();
}

#[test]
fn no_client_gets_in_until_deleted_users_are_removed_and_then_each_broker_restarts_once() {
    for (spec, restarted) in [
        (json!({"replicas": 3}), vec![0, 1, 2]),
        (json!({"replicas": 3, "engine": "ApacheKafka"}), vec![0, 1, 2]),
        (json!({"replicas": 4, "controllers": {"combined": true}}), vec![3, 0, 1, 2]),
    ] {
        let mut world = returning(with_logins(spec));
        stays_closed(&mut world);
        assert!(world.pods.values().all(|pod| pod.phase == Phase::Ready));
        world.assert("Ready", "False RemovingUsers", "the deleted users joe");
        world.assert("Available", "False ClosedToClients", "");

        remove_users(&mut world);
        world.assert("Ready", "True Ready", "");
        assert_eq!(world.nodes_with(&Action::DeletePod), restarted);
        assert_eq!(world.nodes_with(&Action::EvictPod), [0; 0]);
    }
}

#[test]
fn a_closed_broker_listens_for_nodes_alone() {
    let layout = returning(with_logins(json!({"replicas": 3}))).plan().layout.unwrap();
    let pod = pod(&layout, NodeId(0), &Order::Inspect, &Default::default());
    assert_eq!(crate::observe::kubernetes::properties(&pod).get("listeners"), Some("REPLICATION://:9091"));
    assert_eq!(pod.metadata.annotations.unwrap()["kraftd.io/closed-to-clients"], "true");
}

#[test]
fn neither_a_pause_nor_a_hold_nor_a_node_that_lags_keeps_the_cluster_closed() {
    let mut world = returning(with_logins(json!({"replicas": 3})));
    world.edit(json!({"paused": true, "nodes": [{"id": 1, "hold": true}]}));
    stays_closed(&mut world);
    world.lagging.insert(NodeId(2));
    remove_users(&mut world);
    assert!(world.pods.values().all(|pod| pod.phase == Phase::Ready && !pod.is_closed));
}

#[test]
fn a_pod_that_was_made_before_the_list_was_written_never_serves() {
    let mut world = returning(with_logins(json!({"replicas": 3})));
    let listed = std::mem::replace(&mut world.removals, Ok(Default::default()));
    world.edit(json!({"paused": true}));
    world.reconcile(usize::MAX);
    assert!(!world.pod(0).is_closed);
    world.removals = listed;
    stays_closed(&mut world);
    assert!(world.pod(0).is_closed);
}

#[test]
fn a_list_that_cannot_be_read_starts_no_broker_and_opens_none() {
    let mut world = returning(with_logins(json!({"replicas": 3})));
    let listed = std::mem::replace(&mut world.removals, Err("forbidden".to_owned()));
    stays_closed(&mut world);
    assert!(world.plan().waits.iter().any(|wait| wait.message.ends_with("no deleted user: forbidden")));
    world.removals = listed;
    stays_closed(&mut world);
    world.removals = Err("forbidden".to_owned());
    stays_closed(&mut world);
}

#[test]
fn a_cluster_that_serves_or_has_no_login_is_never_closed() {
    let mut serving = World::running(with_logins(json!({"replicas": 3})));
    serving.removals = Ok(["joe".to_owned()].into());
    serving.pods.remove(&NodeId(1));
    for mut world in [serving, returning(json!({"replicas": 3}))] {
        world.settle();
        world.assert("Ready", "True Ready", "");
        assert_eq!(world.nodes_with(&Action::DeletePod), [0; 0]);
    }
}
