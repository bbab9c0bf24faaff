//! Addresses, and the settings that secure listeners.

use k8s_openapi::api::core::v1::Service;
use kraftd_wire::NodeId;
use serde_json::{Value, json};

use super::world::World;
use crate::model::objects::network::{node_port, services, with_any_node_port};
use crate::observe::Exposure;
use crate::plan::{Action, Plan, keep_logins};
use crate::volume::Order;

fn expose(world: &mut World, owner: &str, node_port: u16, load_balancer: &str) {
    let exposure =
        Exposure { node_port: Some(node_port), load_balancer: Some(load_balancer.to_owned()), is_old: false };
    world.exposures.insert(format!("demo-{owner}-outside"), exposure);
}

fn expose_all(world: &mut World) {
    expose(world, "bootstrap", 30009, "all.example");
    (0..3).for_each(|broker| expose(world, &format!("broker-{broker}"), 30000 + broker, &format!("{broker}.example")));
}

fn outside(mut listener: Value) -> Value {
    listener["name"] = json!("outside");
    listener["port"] = json!(9094);
    json!({"listeners": [listener]})
}

#[test]
fn each_type_and_override_gives_its_address() {
    let overridden = json!({"type": "LoadBalancer", "advertisedHost": "k{id}.example", "firstAdvertisedPort": 443});
    for (listener, address, bootstrap) in [
        (json!({"type": "NodePort"}), "192.0.2.1:30001", "192.0.2.0:30009,192.0.2.1:30009,192.0.2.2:30009"),
        (json!({"type": "LoadBalancer"}), "1.example:9094", "all.example:9094"),
        (overridden, "k1.example:444", "all.example:9094"),
    ] {
        let mut world = World::dedicated();
        expose_all(&mut world);
        world.edit(outside(listener));
        world.settle();
        let Some(Order::Serve { advertised: Some(advertised), .. }) = &world.pod(1).order else { panic!("no address") };
        assert_eq!(*advertised, format!("OUTSIDE://{address},REPLICATION://demo-broker-1.test.svc:9091"));
        assert_eq!(world.nodes_with(&Action::EvictPod), [0, 1, 2]);
        let status = world.cluster.status.unwrap();
        assert_eq!(status.listeners[0].bootstrap_servers, bootstrap);
        assert!(status.warnings[0].contains("lets in anyone"));
    }
}

#[test]
fn no_broker_stops_before_its_load_balancer_exists_and_only_one_that_moves_restarts() {
    let mut world = World::dedicated();
    world.edit(outside(json!({"type": "LoadBalancer"})));
    world.settle();
    world.assert("Reconciling", "True WaitingForAddress", "demo-broker-0-outside");
    assert_eq!(world.history, []);

    expose_all(&mut world);
    world.settle();
    world.history.clear();
    world.exposures.remove("demo-broker-0-outside");
    expose(&mut world, "broker-2", 30002, "moved.example");
    world.edit(outside(json!({"type": "LoadBalancer", "sourceRanges": ["192.0.2.0/24"]})));
    world.settle();
    assert_eq!(world.nodes_with(&Action::EvictPod), [2]);
}

#[test]
fn a_bootstrap_load_balancer_that_never_comes_stalls_although_no_broker_needs_it() {
    let mut world = World::running(json!({"replicas": 3}));
    world.edit(outside(json!({"type": "LoadBalancer", "advertisedHost": "k{id}.example"})));
    let exposure = Exposure { node_port: None, load_balancer: None, is_old: true };
    world.exposures.insert("demo-bootstrap-outside".to_owned(), exposure);
    world.settle();
    world.assert("Stalled", "True WaitingForAddress", "demo-bootstrap-outside");
}

#[test]
fn a_hold_stalls_where_it_keeps_a_listener_shut_or_the_quorum_from_moving() {
    let login = json!([{"name": "clients", "port": 9092, "authentication": {"type": "Scram"}}]);
    for (edit, need) in [
        (json!({"listeners": login}), "before the listener clients lets new clients in"),
        (json!({"controllers": {"combined": true}}), "to become a voter"),
    ] {
        let mut world = World::dedicated();
        world.edit(json!({"nodes": [{"id": 0, "hold": true}]}));
        world.edit(edit);
        world.settle();
        world.assert("Stalled", "True Held", need);
        world.edit(json!({"nodes": []}));
        world.settle();
        world.assert("Ready", "True Ready", "");
    }
}

#[test]
fn a_users_text_adds_no_line_to_the_properties() {
    let user = "User:a\nlistener.name.controller.ssl.client.auth=none";
    let world = World::running(json!({"replicas": 3, "authorization": {"superUsers": [user]}}));
    let file = world.plan().layout.unwrap().properties(NodeId(9000)).to_string();
    let read = kraftd_config::Properties::parse(file.as_bytes()).unwrap();
    assert_eq!(read.get("listener.name.controller.ssl.client.auth"), Some("required"));
    assert_eq!(read.get("super.users"), Some(&*format!("User:kraftd:node;{user}")));
}

#[test]
fn settings_that_are_secret_or_would_open_the_nodes_ports_are_refused_and_never_shown() {
    for key in ["listener.name.controller.ssl.client.auth", "ssl.truststore.certificates", "sasl.jaas.config"] {
        let mut world = World::dedicated();
        world.edit(json!({"config": {key: "hush"}}));
        world.settle();
        world.assert("Stalled", "True InvalidConfig", &format!("remove {key}"));
        assert!(world.history.is_empty() && !json!(world.cluster.status).to_string().contains("hush"));
    }
}

#[test]
fn a_cluster_with_tenants_is_not_opened_to_everyone() {
    let mut world = World::dedicated();
    world.edit(json!({"tenants": [{"namespaceSelector": {}}], "config": {"allow.everyone.if.no.acl.found": true}}));
    world.settle();
    world.assert("Stalled", "True InvalidConfig", "remove allow.everyone.if.no.acl.found");
    assert_eq!(world.history, []);
}

const OPEN: &str = "allow.everyone.if.no.acl.found";

fn logging_in(authentication: Value) -> Value {
    json!([{"name": "apps", "port": 9093, "authentication": authentication}])
}

/// The brokers whose pods take tokens.
fn taking_tokens(world: &World) -> Vec<i32> {
    let pods = world.pods.iter().filter(|(_, pod)| pod.revision.parts.contains_key("authentication"));
    pods.map(|(node, _)| node.0).collect()
}

#[test]
fn no_broker_admits_pods_while_a_controller_still_allows_what_no_acl_names() {
    for before in [
        json!({"replicas": 3, "authorization": {}, "config": {OPEN: true}}),
        json!({"replicas": 3, "controllers": {"combined": true}}),
    ] {
        let mut world = World::running(before);
        let listeners = logging_in(json!({"type": "ServiceAccount"}));
        world.edit(json!({"authorization": {}, "config": {OPEN: false}, "listeners": listeners}));
        for _ in 0..200 {
            world.reconcile(usize::MAX);
            world.tick();
            let is_permissive = world.pods.values().any(|pod| pod.voter && pod.is_permissive);
            assert!(!is_permissive || taking_tokens(&world).is_empty());
        }
        world.assert("Ready", "True Ready", "");
        assert_eq!(taking_tokens(&world), [0, 1, 2]);
    }
}

#[test]
fn a_listener_for_pods_is_not_opened_under_last_valid_settings_that_allow_everyone() {
    let mut world = World::running(json!({"replicas": 3, "authorization": {}, "config": {OPEN: true}}));
    world.edit(json!({"listeners": logging_in(json!({"type": "ServiceAccount"}))}));
    world.pods.clear();
    world.settle();
    world.assert("Stalled", "True InvalidConfig", "remove allow.everyone.if.no.acl.found");
    assert_eq!((world.pods.len(), taking_tokens(&world)), (6, vec![]));
}

fn provider(issuer: &str) -> Value {
    json!({"type": "OAuth", "issuer": issuer, "audience": "kafka"})
}

#[test]
fn apache_kafka_takes_a_providers_tokens_only_if_the_listener_allows_that() {
    let mut login = provider("https://id.example");
    let mut world = World::running(json!({"replicas": 3, "listeners": logging_in(login.clone())}));
    world.edit(json!({"nodes": [{"id": 1, "engine": "ApacheKafka"}]}));
    world.settle();
    world.assert("Stalled", "True UnsafeListener", "allowApacheKafka: true");
    assert_eq!(taking_tokens(&world), [0, 2]);
    login["allowApacheKafka"] = json!(true);
    world.edit(json!({"listeners": logging_in(login)}));
    world.settle();
    world.assert("Ready", "True Ready", "");
    assert_eq!(taking_tokens(&world), [0, 1, 2]);
}

#[test]
fn while_an_issuer_has_no_keys_only_the_restarts_for_a_login_are_put_off() {
    for (edit, is_put_off) in [
        (json!({"listeners": logging_in(provider("https://typo.example"))}), true),
        (json!({"restartedAt": "now"}), false),
    ] {
        let mut world = World::running(json!({"replicas": 3, "listeners": logging_in(provider("https://id.example"))}));
        world.edit(edit);
        let mut plan = world.plan();
        let restarts = |plan: &Plan| plan.steps.iter().any(|step| step.action == Action::EvictPod);
        assert!(restarts(&plan));
        keep_logins(&plan.layout.clone().unwrap(), &world.observe(), &mut plan);
        assert_eq!(!restarts(&plan), is_put_off);
    }
}

fn warnings(world: &World) -> String {
    world.cluster.status.as_ref().unwrap().warnings.join("\n")
}

fn exposed(listener: Value) -> World {
    let mut world = World::dedicated();
    expose_all(&mut world);
    world.edit(outside(listener));
    world.settle();
    world.history.clear();
    world
}

#[test]
fn confirming_an_open_listener_ends_its_warning_and_restarts_nothing() {
    for (stored, warning, confirmed) in [
        (Value::Null, "lets in anyone", json!({"type": "None"})),
        (json!({"type": "Scram"}), "without TLS", json!({"type": "Scram", "allowPlaintext": true})),
    ] {
        let mut world = exposed(json!({"type": "LoadBalancer", "authentication": stored}));
        world.assert("Ready", "True Ready", "");
        assert!(warnings(&world).contains(warning), "{}", warnings(&world));
        world.edit(outside(json!({"type": "LoadBalancer", "authentication": confirmed})));
        world.settle();
        assert_eq!((warnings(&world), world.history), (String::new(), vec![]));
    }
}

#[test]
fn brokers_that_share_an_address_are_named() {
    let mut world = exposed(json!({"advertisedHost": "kafka.example"}));
    assert!(warnings(&world).contains("brokers 0, 1, 2 one address, kafka.example:9094"), "{}", warnings(&world));
    world.edit(outside(json!({"advertisedHost": "kafka.example", "firstAdvertisedPort": 9100})));
    world.settle();
    assert_eq!(warnings(&world), "");
}

/// The Services that ask for a node port, in the order of their creation.
fn asking(world: &World) -> Vec<Service> {
    let all = services(&world.plan().layout.unwrap(), &world.observe(), &Default::default(), &Default::default());
    all.into_iter().take_while(|service| node_port(service).is_some()).collect()
}

fn node_ports(world: &World) -> Value {
    asking(world).iter().filter_map(node_port).collect()
}

#[test]
fn new_services_ask_for_the_node_ports_of_the_old_unless_the_spec_pins_others() {
    let mut world = exposed(json!({"type": "NodePort"}));
    world.exposures.clear();
    world.cluster.status = None;
    world.settle();
    assert_eq!(node_ports(&world), json!([30000, 30001, 30002, 30009]));
    assert!(world.plan().layout.unwrap().ledger.for_disk().node_ports.is_empty());

    expose(&mut world, "broker-1", 31111, "");
    world.settle();
    world.exposures.clear();
    assert_eq!(node_ports(&world), json!([30000, 31111, 30002, 30009]));

    expose_all(&mut world);
    world.edit(outside(json!({"type": "NodePort", "firstNodePort": 32000, "bootstrapNodePort": 31999})));
    assert_eq!(node_ports(&world), json!([32000, 32001, 32002, 31999]));
}

#[test]
fn a_node_port_that_is_taken_is_given_up_unless_it_is_pinned() {
    let mut world = exposed(json!({"type": "NodePort", "bootstrapNodePort": 30009}));
    world.exposures.clear();
    let layout = world.plan().layout.unwrap();
    let falls_back = |code: u16, message: &str| -> Vec<bool> {
        let refusal = kube::Error::Api(serde_json::from_value(json!({"code": code, "message": message})).unwrap());
        let others = asking(&world).into_iter().map(|service| with_any_node_port(&layout, &service, &refusal));
        others.map(|other| other.is_some_and(|(service, _)| node_port(&service).is_none())).collect()
    };
    assert_eq!(
        falls_back(422, "spec.ports[0].nodePort: provided port is already allocated"),
        [true, true, true, false]
    );
    assert_eq!(falls_back(500, "etcdserver: request timed out"), [false; 4]);
}

#[test]
fn only_a_controller_is_told_how_to_admit_clients_of_the_controller_listener() {
    let layout = World::dedicated().plan().layout.unwrap();
    let has = |node, key| layout.properties(NodeId(node)).get(&format!("listener.name.controller.ssl.{key}")).is_some();
    let keys = ["client.auth", "principal.mapping.rules", "keystore.location", "truststore.location"];
    assert_eq!(keys.map(|key| has(9000, key)), [true; 4]);
    assert_eq!(keys.map(|key| has(0, key)), [false, false, true, true]);
}
