//! Pools of brokers, and the ledger's list of nodes.

use kraftd_api::Engine;
use kraftd_wire::NodeId;
use serde_json::{Value, json};

use super::world::World;
use crate::plan::Action;
use crate::volume::{DATA, Ledger, Role};

fn big(more: Value) -> Value {
    let mut pool = json!({"name": "big", "replicas": 3});
    pool.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    json!([pool])
}

#[test]
fn a_new_pool_takes_every_partition_and_the_votes_from_one_that_goes_to_nothing() {
    let mut world = World::running(json!({"replicas": 3, "controllers": {"combined": true}}));
    world.add_topic("load", 12, &[0, 1, 2]);
    world.edit(json!({"replicas": 0, "pools": big(json!({"storage": {"size": "5Gi", "className": "fast"}}))}));
    world.run_until(|world| {
        assert!(world.is_available());
        world.condition("Ready").0 == "True Ready"
    });
    assert_eq!(world.pod_names(), ["demo-big-3", "demo-big-4", "demo-big-5"]);
    assert_eq!(world.kafka.voter_ids(), [3, 4, 5]);
    assert!(
        world.volumes.values().all(|it| it.class.as_deref() == Some("fast") && it.requested_bytes == Some(5 << 30))
    );
    let status = world.cluster.status.as_ref().unwrap();
    assert_eq!([status.replicas, status.brokers, Some(status.pools[0].ready_replicas)], [0, 3, 3].map(Some));
}

#[test]
fn emptied_brokers_stay_until_idle_clients_have_learnt_of_one_that_stays() {
    let mut world = World::dedicated();
    world.edit(json!({"replicas": 0, "pools": big(json!({}))}));
    world.reconcile(usize::MAX);
    (3..6).for_each(|node| world.volume(node).is_new = true);
    world.settle();
    world.assert("Reconciling", "True RemovingNode", "until idle clients know the new brokers");
    world.volume(3).is_new = false;
    world.settle();
    assert_eq!(world.node_ids()[..3], [3, 4, 5]);
}

#[test]
fn a_cluster_is_founded_with_the_replication_and_the_voters_of_all_its_pools() {
    let pools = json!([{"name": "a", "replicas": 1}, {"name": "b", "replicas": 2}]);
    let world = World::running(json!({"replicas": 0, "pools": pools, "controllers": {"combined": true}}));
    assert_eq!(world.pod_names(), ["demo-a-0", "demo-b-1", "demo-b-2"]);
    assert_eq!(world.kafka.defaults["min.insync.replicas"], "2");
}

#[test]
fn an_id_whose_claim_one_pool_has_kept_goes_to_no_other() {
    let mut world = World::running(json!({"replicas": 4, "storage": {"retention": {"whenScaled": "Retain"}}}));
    for edit in [json!({"replicas": 3}), json!({"pools": big(json!({"replicas": 1}))}), json!({"replicas": 4})] {
        world.edit(edit);
        world.settle();
    }
    assert_eq!(world.pod_names()[3..5], ["demo-broker-3", "demo-big-4"]);
    assert_eq!(world.told("ReusingVolume"), ["data-demo-broker-3 is used again"]);
}

#[test]
fn a_pools_edit_reaches_only_its_own_brokers() {
    let mut world = World::running(json!({"replicas": 3, "pools": big(json!({"replicas": 1}))}));
    let config = json!({"log.retention.ms": 5});
    world.edit(json!({"pools": big(json!({"replicas": 1, "config": config}))}));
    world.settle();
    assert_eq!(world.told("Configuring"), ["Setting log.retention.ms to 5 on demo-big-3"]);
    assert_eq!(world.history.len(), 1);

    world.cluster.status = None;
    world.edit(json!({"pools": big(json!({"replicas": 1, "engine": "ApacheKafka", "config": {"num.io.threads": 3}}))}));
    world.settle();
    assert_eq!(world.nodes_with(&Action::EvictPod), [3]);
    assert!(world.kafka.overrides[&NodeId(3)].is_empty() && world.pod(3).engine == Engine::ApacheKafka);
    let threads = |node| world.plan().layout.unwrap().properties(NodeId(node)).get("num.io.threads").map(str::to_owned);
    assert_eq!([threads(0), threads(3)], [None, Some("3".to_owned())]);
}

#[test]
fn a_pool_with_bad_settings_gets_no_broker_and_one_that_has_brokers_keeps_its_last() {
    let mut world = World::dedicated();
    world.edit(json!({"replicas": 0, "pools": big(json!({"config": {"min.insync.replicas": 1}}))}));
    world.settle();
    world.assert("Stalled", "True InvalidConfig", "spec.pools[big].config was not applied: move min.insync.replicas");
    assert_eq!(world.history, []);

    for retention in [json!(5), json!("long")] {
        world.edit(json!({"pools": big(json!({"config": {"log.retention.ms": retention}}))}));
        world.settle();
    }
    world.assert("Stalled", "True InvalidConfig", "log.retention.ms");
    assert_eq!(world.kafka.overrides[&NodeId(3)]["log.retention.ms"], "5");
}

#[test]
fn a_pool_that_leaves_the_spec_is_drained_with_the_pods_and_the_retention_that_it_had() {
    let own = json!({"podTemplate": {"priorityClassName": "big"}, "storage": {"retention": {"whenScaled": "Retain"}}});
    let mut world = World::running(json!({"replicas": 0, "pools": big(own)}));
    world.kafka.moves_stall = true;
    world.edit(json!({"replicas": 3, "pools": null}));
    world.settle();
    let layout = world.plan().layout.unwrap();
    assert_eq!(layout.template(NodeId(0)).priority_class_name.as_deref(), Some("big"));

    world.kafka.moves_stall = false;
    world.settle();
    world.assert("Ready", "True Ready", "");
    assert_eq!(world.pod_names()[..3], ["demo-broker-3", "demo-broker-4", "demo-broker-5"]);
    assert!(world.nodes_with(&Action::DeleteVolume).is_empty() && world.cluster.status.unwrap().pools.is_empty());
}

#[test]
fn a_ledger_of_the_first_release_gets_its_nodes_and_no_pod_restarts() {
    let mut world = World::dedicated();
    let voters = json!(world.volume(0).ledger.as_ref().unwrap().voters);
    let stored = json!({
        "clusterId": "cluster-0", "serial": 40, "dynamic": true, "voters": voters, "controllers": [9000, 9001, 9002],
        "brokers": [0, 1, 2], "draining": [], "retiring": [], "uneven": false, "settings": [], "recovery": null,
        "foundedAt": 0,
    });
    let stored: Ledger = serde_json::from_value(stored).unwrap();
    world.volumes.values_mut().for_each(|volume| volume.ledger = Some(stored.clone()));
    world.settle();
    assert_eq!(world.history, []);

    let ledger = world.volume(9002).ledger.clone().unwrap();
    assert_eq!(serde_json::from_value::<Ledger>(json!(ledger)).unwrap(), ledger);
    assert_eq!(json!(ledger)["nodes"].as_array().unwrap().len(), 2, "a pool's nodes share an entry");
    let names = world.names().with(&ledger.nodes);
    assert_eq!(Vec::from_iter(ledger.nodes.keys().map(|&it| names.pod(it))), world.pod_names());
    assert_eq!(names.role(NodeId(9000)), Role::Controller);
    assert_eq!(names.mount(NodeId(0), DATA).directory(), "/var/lib/kraftd/log");
    assert_eq!(names.claim(NodeId(0)), "data-demo-broker-0");
}
