//! Addresses, and the settings that secure listeners.

use kraftd_wire::NodeId;
use serde_json::{Value, json};

use super::world::World;
use crate::observe::Exposure;
use crate::plan::Action;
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
    (listener["name"], listener["port"]) = (json!("outside"), json!(9094));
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
