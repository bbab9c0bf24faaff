//! What pods and claims ask of the Kubernetes around them.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kraftd_wire::NodeId;
use serde_json::{Value, json};

use super::world::World;
use crate::quantity::bytes;
use crate::volume::Order;

const ZONE: &str = "topology.kubernetes.io/zone";

fn pod(world: &World, node: i32) -> Value {
    let layout = world.plan().layout.unwrap();
    json!(crate::model::objects::pod::pod(&layout, NodeId(node), &Order::Inspect, &OwnerReference::default()))
}

fn over_zones(world: &World, node: i32) -> Vec<Value> {
    let all = pod(world, node)["spec"]["topologySpreadConstraints"].take();
    all.as_array().unwrap().iter().filter(|it| it["topologyKey"] == ZONE).cloned().collect()
}

fn strictness(world: &World, node: i32) -> Value {
    over_zones(world, node).iter().map(|it| it["whenUnsatisfiable"].clone()).collect()
}

#[test]
fn only_a_pod_that_has_no_disk_yet_is_spread_strictly_over_racks() {
    let mut world = World::running(json!({"replicas": 3, "rack": {"topologyKey": ZONE}}));
    for node in [1, 9001] {
        assert_eq!(strictness(&world, node), json!(["ScheduleAnyway"]));
        world.volume(node).bound = false;
        assert_eq!(strictness(&world, node), json!(["DoNotSchedule"]));
    }
}

#[test]
fn the_users_own_constraint_over_racks_is_kept() {
    for (when, with_a_disk, without) in [
        ("DoNotSchedule", json!(["DoNotSchedule", "ScheduleAnyway"]), json!(["DoNotSchedule", "ScheduleAnyway"])),
        ("ScheduleAnyway", json!(["ScheduleAnyway"]), json!(["ScheduleAnyway", "DoNotSchedule"])),
    ] {
        let own = json!({"topologyKey": ZONE, "whenUnsatisfiable": when, "maxSkew": 2});
        let template = json!({"topologySpreadConstraints": [own]});
        let mut world = World::running(json!({"replicas": 3, "rack": {"topologyKey": ZONE}, "podTemplate": template}));
        assert_eq!((&over_zones(&world, 1)[0], strictness(&world, 1)), (&own, with_a_disk));
        world.volume(1).bound = false;
        assert_eq!((&over_zones(&world, 1)[0], strictness(&world, 1)), (&own, without));
    }
}

#[test]
fn a_new_controllers_claim_has_4gi_and_an_older_one_of_2gi_is_not_grown() {
    let mut world = World::dedicated();
    assert_eq!(world.volume(9000).requested_bytes, bytes("4Gi"));
    world.volume(9000).requested_bytes = bytes("2Gi");
    world.settle();
    assert_eq!(world.history, []);
    assert_eq!(world.cluster.status.unwrap().warnings, [""; 0]);
}

#[test]
fn the_autoscaler_may_evict_a_pod_unless_the_manifest_says_no() {
    let key = "cluster-autoscaler.kubernetes.io/safe-to-evict";
    let world = World::running(json!({"replicas": 3, "podTemplate": {"annotations": {key: "false"}}}));
    assert_eq!(pod(&world, 9000)["metadata"]["annotations"][key], "true");
    assert_eq!(pod(&world, 0)["metadata"]["annotations"][key], "false");
}

#[test]
fn where_ids_are_assigned_a_pod_names_none_and_none_restarts_for_that() {
    let mut world = World::dedicated();
    let ids = |world: &World| {
        let security = pod(world, 0)["spec"]["securityContext"].take();
        json!([security["runAsUser"], security["runAsGroup"], security["fsGroup"], security["runAsNonRoot"]])
    };
    assert_eq!(ids(&world), json!([1000, 1000, 1000, true]));
    world.site.platform.assigned_user_ids = true;
    assert_eq!(ids(&world), json!([null, null, null, true]));
    world.settle();
    assert_eq!(world.history, []);
}

#[test]
fn every_container_has_requests_that_fit_the_spec_and_any_limit_range() {
    let resources = |world: &World| -> Vec<Value> {
        let spec = pod(world, 0)["spec"].take();
        let all = ["initContainers", "containers"].into_iter().flat_map(|list| spec[list].as_array().unwrap());
        all.map(|container| container["resources"].clone()).collect()
    };
    let mut world = World::running(json!({"replicas": 3, "engine": "ApacheKafka"}));
    let defaults = json!({"requests": {"cpu": "50m", "memory": "1Gi"}});
    world.site.platform.default_resources = serde_json::from_value(defaults.clone()).unwrap();
    world.settle();
    assert_eq!(world.history, []);
    let probes = json!({"requests": {"cpu": "100m", "memory": "128Mi"}});
    assert_eq!(resources(&world), [defaults.clone(), defaults.clone(), defaults, probes]);

    world.site.ranged.insert("cpu".to_owned());
    assert!(resources(&world).iter().all(|it| it["requests"]["cpu"].is_null() && it["requests"]["memory"].is_string()));

    world.site.ranged.clear();
    world.edit(json!({"resources": {"limits": {"memory": "512Mi"}}}));
    assert_eq!(resources(&world)[0], json!({"requests": {"cpu": "50m"}, "limits": {"memory": "512Mi"}}));
}
