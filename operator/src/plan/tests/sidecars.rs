//! What a pod template adds to a pod, and what a sidecar that fails costs.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kraftd_wire::NodeId;
use serde_json::{Value, json};

use super::world::{BAD_IMAGE, World};
use crate::observe::{Phase, Sidecar};
use crate::plan::Action;
use crate::volume::Order;

fn spec_of(world: &World, node: i32) -> Value {
    let layout = world.plan().layout.unwrap();
    json!(crate::model::objects::pod::pod(&layout, NodeId(node), &Order::Inspect, &OwnerReference::default()).spec)
}

fn names(list: &Value) -> Vec<&str> {
    list.as_array().unwrap().iter().map(|item| item["name"].as_str().unwrap()).collect()
}

fn with_sidecar(image: &str) -> Value {
    json!({"podTemplate": {"containers": [{"name": "shipper", "image": image}]}})
}

#[test]
fn additions_reach_the_pod_and_the_mounts_only_the_nodes_container_under_either_engine() {
    let template = json!({
        "containers": [{"name": "shipper", "image": "a"}],
        "initContainers": [{"name": "fetch", "image": "b"}],
        "volumes": [{"name": "extra", "emptyDir": {}}],
        "volumeMounts": [{"name": "extra", "mountPath": "/mnt/extra"}],
    });
    for (engine, first, running) in [
        ("Kraftd", vec!["fetch", "volume"], vec!["kraftd", "shipper"]),
        ("ApacheKafka", vec!["fetch", "volume", "kraftd-agent"], vec!["kafka", "kraftd", "shipper"]),
    ] {
        let world = World::new(json!({"replicas": 3, "engine": engine, "podTemplate": template}));
        let spec = spec_of(&world, 0);
        assert_eq!(names(&spec["initContainers"]), first);
        assert_eq!(names(&spec["containers"]), running);
        assert!(names(&spec["volumes"]).contains(&"extra"));
        assert!(names(&spec["containers"][0]["volumeMounts"]).contains(&"extra"));
        assert_eq!(spec.to_string().matches("/mnt/extra").count(), 1);
        assert!(!spec_of(&world, 9000).to_string().contains("extra"));
    }
}

#[test]
fn a_sidecar_is_unprivileged_and_has_requests_unless_it_says_otherwise() {
    let own =
        json!({"name": "b", "image": "b", "securityContext": {"runAsUser": 7}, "resources": {"limits": {"cpu": "1"}}});
    let mut world =
        World::new(json!({"replicas": 3, "podTemplate": {"containers": [{"name": "a", "image": "a"}, own]}}));
    world.site.platform.default_resources = serde_json::from_value(json!({"requests": {"cpu": "50m"}})).unwrap();
    let containers = spec_of(&world, 0)["containers"].take();
    let unprivileged = json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}});
    assert_eq!(containers[1]["securityContext"], unprivileged);
    assert_eq!(containers[1]["resources"], json!({"requests": {"cpu": "50m"}}));
    assert_eq!(containers[2]["securityContext"], own["securityContext"]);
    assert_eq!(containers[2]["resources"], own["resources"]);
}

#[test]
fn only_a_pod_that_names_a_service_account_may_get_a_token() {
    let world = World::new(json!({"replicas": 3, "podTemplate": {"serviceAccountName": "kafka"}}));
    assert_eq!(spec_of(&world, 0)["serviceAccountName"], "kafka");
    assert_eq!(spec_of(&world, 0)["automountServiceAccountToken"], Value::Null);
    assert_eq!(spec_of(&world, 9000)["automountServiceAccountToken"], false);
}

#[test]
fn a_failing_sidecar_is_named_stops_the_roll_at_one_pod_and_leaves_its_node_serving() {
    let mut world = World::dedicated();
    world.edit(with_sidecar(BAD_IMAGE));
    world.settle();
    world.assert("Stalled", "True SidecarFailing", "The container shipper of demo-broker-0 fails: no such image");
    world.assert("Available", "True Available", "");
    assert_eq!(world.cluster.status.as_ref().unwrap().ready_replicas, Some(3));
    assert_eq!(world.told("Rolling").len(), 1);

    world.edit(with_sidecar("good"));
    world.settle();
    world.assert("Ready", "True Ready", "");
    assert_eq!(world.nodes_with(&Action::DeletePod), [0]);
    assert_eq!(world.nodes_with(&Action::EvictPod), [0, 1, 2]);
}

#[test]
fn with_every_sidecar_failing_no_drain_takes_a_node_and_the_cure_is_rolled_out_one_by_one() {
    let mut world = World::dedicated();
    for node in 0..3 {
        world.pod(node).sidecar = Some(Sidecar { name: "shipper".to_owned(), failure: None, is_late: false });
    }
    world.settle();
    world.assert("Reconciling", "True SidecarFailing", "The container shipper of demo-broker-0 is not ready");
    assert!((0..3).all(|node| !world.evict(NodeId(node))));

    world.edit(with_sidecar("good"));
    world.run_until(|world| {
        assert!(world.is_available());
        world.condition("Ready").0 == "True Ready"
    });
    assert_eq!(world.nodes_with(&Action::DeletePod), [0, 1, 2]);
}

#[test]
fn an_init_container_that_does_not_end_and_a_report_that_is_lost_are_named() {
    let mut world = World::dedicated();
    let pod = world.pod(1);
    pod.phase = Phase::Starting;
    pod.is_late = true;
    pod.sidecar = Some(Sidecar { name: "fetch".to_owned(), failure: None, is_late: true });
    world.reconcile(usize::MAX);
    world.assert("Stalled", "True PodFailing", "demo-broker-1 waits for its init container fetch");

    let pod = world.pod(1);
    pod.phase = Phase::Running;
    pod.report_lost = Some("pods/log is forbidden".to_owned());
    world.reconcile(usize::MAX);
    world.assert("Stalled", "True ReportCut", "pods/log is forbidden");
}
