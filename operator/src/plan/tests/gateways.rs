//! Gateway listeners: their routes, and what status says until a gateway has accepted those.

use kraftd_wire::NodeId;
use serde_json::{Value, json};

use super::world::World;
use crate::model::objects::maintained::Maintained;
use crate::model::objects::{network, policies, routes};
use crate::model::routes::Standing;
use crate::observe::routes::{Answer, Obstacle, Route};
use crate::plan::Action;
use crate::volume::{Home, Order};

fn edge(host: &str) -> Value {
    json!({"listeners": [{
        "name": "edge", "port": 9095, "type": "Gateway", "advertisedHost": host,
        "parentRefs": [{"name": "public", "namespace": "gateways"}],
        "tls": {}, "authentication": {"type": "Scram"}, "annotations": {"dns": "{id}"},
    }]})
}

/// The routes that may be written are, and the gateway gives each this answer.
fn answer(world: &mut World, answer: &Answer) {
    let layout = world.plan().layout.unwrap();
    let observed = world.observe();
    let written = layout.routes(&observed).into_iter().filter(|route| !route.is_withheld()).map(|route| {
        let title = format!("test/{}", route.name);
        (
            route.name,
            Route { title, is_owned: true, hosts: vec![route.host], parents: route.parents, answer: answer.clone() },
        )
    });
    world.routes.own = written.collect();
    world.settle();
}

fn reachable() -> World {
    let mut world = World::dedicated();
    world.edit(edge("kafka-{id}.example"));
    answer(&mut world, &Answer::Accepted);
    world.assert("Ready", "True Ready", "");
    world.history.clear();
    world
}

fn refused() -> Answer {
    Answer::Refused { gateway: "gateways/public".to_owned(), why: "NotAllowedByListeners".to_owned() }
}

#[test]
fn each_broker_has_a_host_a_route_and_a_certificate_that_also_names_the_bootstrap_host() {
    let mut world = reachable();
    let Some(Order::Serve { advertised: Some(advertised), .. }) = &world.pod(1).order else { panic!("no address") };
    assert!(advertised.starts_with("EDGE://kafka-1.example:443,"), "{advertised}");
    let status = json!(world.cluster.status);
    assert_eq!(status["listeners"][0]["bootstrapServers"], "kafka-bootstrap.example:443");
    assert_eq!(status["routes"], json!({"total": 4, "accepted": 4}));

    let layout = world.plan().layout.unwrap();
    let observed = world.observe();
    let names = layout.certificate_names(NodeId(1), &layout.spec.listeners[0], &observed);
    assert_eq!(Vec::from_iter(names), ["kafka-1.example", "kafka-bootstrap.example"]);

    let owner = &Default::default();
    let route = routes::route(&layout, &layout.routes(&observed)[2], owner).to_patch();
    assert_eq!(route["metadata"]["annotations"]["dns"], "1");
    let parent = json!({
        "group": "gateway.networking.k8s.io", "kind": "Gateway", "namespace": "gateways", "name": "public",
        "sectionName": null, "port": null,
    });
    let rule = json!({"backendRefs": [{"name": "demo-broker-1-edge", "port": 9095}]});
    assert_eq!(route["spec"], json!({"parentRefs": [parent], "hostnames": ["kafka-1.example"], "rules": [rule]}));

    let services = json!(network::services(&layout, &observed, &Default::default(), owner));
    let service = services.as_array().unwrap().iter().find(|it| it["metadata"]["name"] == "demo-broker-1-edge");
    assert_eq!(service.unwrap()["spec"]["type"], "ClusterIP");
    let policy = json!(policies::policies(&layout, &Default::default(), &[], owner)[0]);
    assert_eq!(policy["spec"]["ingress"][2], json!({"ports": [{"port": 9095}]}));
}

#[test]
fn no_broker_stops_and_no_address_is_given_out_until_the_routes_are_accepted() {
    let mut world = World::dedicated();
    world.edit(edge("kafka-{id}.example"));
    world.routes.obstacle = Some(Obstacle::NotInstalled);
    world.settle();
    world.assert("Stalled", "True NoGatewayApi", "Install the CRDs of Gateway API 1.5");

    world.routes.obstacle = None;
    for (is_late, kind) in [(false, "Reconciling"), (true, "Stalled")] {
        answer(&mut world, &Answer::Silent { gateway: "gateways/public".to_owned(), is_late });
        world.assert(
            kind,
            "True WaitingForGateway",
            "gateways/public has not accepted the TLSRoute demo-bootstrap-edge",
        );
    }
    answer(&mut world, &refused());
    world.assert("Stalled", "True RouteRefused", "demo-bootstrap-edge: NotAllowedByListeners");
    assert_eq!(world.history, []);
    assert_eq!(world.cluster.status.as_ref().unwrap().listeners, []);

    answer(&mut world, &Answer::Accepted);
    world.assert("Ready", "True Ready", "");
    assert_eq!(world.nodes_with(&Action::EvictPod), [0, 1, 2]);
}

#[test]
fn a_gateway_that_turns_against_its_routes_holds_up_no_roll_no_lost_pod_and_takes_no_address_away() {
    let mut world = reachable();
    answer(&mut world, &refused());
    world.pods.remove(&NodeId(1));
    world.settle();
    world.edit(json!({"restartedAt": "now"}));
    world.settle();
    assert_eq!(world.nodes_with(&Action::EvictPod).len(), 6);
    world.assert("Stalled", "True RouteRefused", "");
    assert_eq!(world.cluster.status.unwrap().listeners.len(), 1);
}

#[test]
fn status_remembers_routes_until_the_last_one_of_a_removed_listener_is_gone() {
    let mut world = reachable();
    world.edit(json!({"listeners": null}));
    world.settle();
    assert!(world.cluster.status.as_ref().unwrap().routes.is_some());
    world.routes.own.clear();
    world.routes.obstacle = Some(Obstacle::Passing("timed out".to_owned()));
    world.settle();
    assert!(world.cluster.status.as_ref().unwrap().routes.is_some());
    world.routes.obstacle = None;
    world.settle();
    assert_eq!(world.cluster.status.unwrap().routes, None);
}

#[test]
fn a_copy_gets_no_route_while_it_arrives_nor_afterwards_while_its_original_has_the_hosts() {
    let mut world = reachable();
    world.routes.others = std::mem::take(&mut world.routes.own).into_values().collect();
    let mut arriving = world.plan().layout.unwrap();
    arriving.ledger.home = Some(Home { namespace: "original".to_owned(), cluster: "demo".to_owned() });
    assert!(arriving.routes(&world.observe()).iter().all(|route| matches!(route.standing, Standing::Early)));

    answer(&mut world, &Answer::Accepted);
    world.assert("Stalled", "True HostTaken", "of another cluster has the host kafka-bootstrap.example");
    assert!(world.routes.own.is_empty());

    world.edit(edge("copy-{id}.example"));
    answer(&mut world, &Answer::Accepted);
    world.assert("Ready", "True Ready", "");
}

#[test]
fn a_route_that_stands_is_not_given_up_for_a_later_one_with_its_host() {
    let mut world = reachable();
    world.routes.others = world.routes.own.values().cloned().collect();
    world.settle();
    world.assert("Ready", "True Ready", "");
}
