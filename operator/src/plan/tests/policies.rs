//! Whom the NetworkPolicies admit.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::networking::v1::NetworkPolicyIngressRule;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kraftd_wire::NodeId;
use kube::core::Selector;
use serde_json::{Value, json};

use super::world::World;
use crate::model::objects::maintained::Maintained;
use crate::model::objects::network::{services, with_any_node_port};
use crate::model::objects::policies::policies;
use crate::volume::Order;

fn specs(world: &World, pods: &BTreeMap<NodeId, Pod>) -> Vec<Value> {
    let policies = policies(&world.plan().layout.unwrap(), pods, &[], &OwnerReference::default());
    policies.into_iter().map(|policy| policy.to_patch()["spec"].take()).collect()
}

/// The `from` of each rule that names the port. Null admits everyone.
fn admitted(world: &World, port: u16) -> Vec<Value> {
    let rules = specs(world, &BTreeMap::new())[0]["ingress"].take();
    let names_it = |rule: &&Value| rule["ports"].as_array().unwrap().contains(&json!({"port": port}));
    rules.as_array().unwrap().iter().filter(names_it).map(|rule| rule["from"].clone()).collect()
}

fn with_listener(mut listener: Value) -> World {
    listener["name"] = json!("clients");
    listener["port"] = json!(9092);
    World::new(json!({"replicas": 3, "listeners": [listener]}))
}

#[test]
fn a_listener_inside_with_no_login_admits_its_own_namespace_unless_it_names_peers() {
    let own_namespace = json!([{"podSelector": {}, "namespaceSelector": null}]);
    let peers = json!([{"namespaceSelector": {"matchLabels": {"team": "a"}}}]);
    for (listener, from) in [
        (json!({}), &own_namespace),
        (json!({"tls": {}}), &own_namespace),
        (json!({"authentication": {"type": "None"}}), &own_namespace),
        (json!({"networkPolicyPeers": peers}), &peers),
        (json!({"authentication": {"type": "Scram"}}), &Value::Null),
        (json!({"type": "NodePort", "authentication": {"type": "None"}}), &Value::Null),
        (json!({"type": "LoadBalancer"}), &Value::Null),
    ] {
        assert_eq!(json!(admitted(&with_listener(listener.clone()), 9092)), json!([from]), "{listener}");
    }
}

#[test]
fn the_metrics_are_for_the_operator_and_the_charts_peers() {
    let mut world = with_listener(json!({}));
    let prometheus = json!({"namespaceSelector": {"matchLabels": {"team": "monitoring"}}});
    let operator = admitted(&world, 9090)[0][1].take();
    assert_eq!(admitted(&world, 9404), [json!([operator])]);
    world.site.platform.metrics_peers = vec![serde_json::from_value(prometheus.clone()).unwrap()];
    assert_eq!(admitted(&world, 9404), [json!([operator, prometheus])]);
}

#[test]
fn the_meshs_tunnel_is_opened_to_everyone_only_if_every_listener_is() {
    let login = json!({"name": "login", "port": 9093, "authentication": {"type": "Scram"}});
    let mut world = World::new(json!({"replicas": 3, "listeners": [login, {"name": "plain", "port": 9092}]}));
    assert!(admitted(&world, 15008).is_empty());
    world.site.platform.istio_ambient = true;
    assert_eq!(admitted(&world, 15008), [9090, 9404, 9092].map(|port| admitted(&world, port).remove(0)));
    assert_eq!(admitted(&world, 9404)[1][0]["ipBlock"]["cidr"], "169.254.7.127/32");
    world.edit(json!({"listeners": [login]}));
    assert!(admitted(&world, 15008).contains(&Value::Null));
}

#[test]
fn only_nodes_that_another_policy_confines_get_an_egress_policy() {
    let mut world = World::dedicated();
    let confined = |world: &World, pods: &BTreeMap<NodeId, Pod>| {
        specs(world, pods).get(1).map(|spec| spec["podSelector"]["matchExpressions"][0]["values"].clone())
    };
    let no_pods = &BTreeMap::new();
    assert_eq!(confined(&world, no_pods), None);
    world.site.confined = vec![Selector::from_iter([("app", "shop")])];
    assert_eq!(confined(&world, no_pods), None);
    let labelled = serde_json::from_value(json!({"metadata": {"labels": {"app": "shop"}}})).unwrap();
    assert_eq!(confined(&world, &[(NodeId(1), labelled)].into()), Some(json!(["1"])));
    world.site.confined = vec![Selector::from_iter([("kraftd.io/pool", "broker")])];
    assert_eq!(confined(&world, no_pods), Some(json!(["0", "1", "2"])));
    world.site.confined = vec![Selector::default()];
    assert_eq!(confined(&world, no_pods), Some(json!(["0", "1", "2", "9000", "9001", "9002"])));

    world.site.platform.network_policies = false;
    assert!(specs(&world, no_pods).is_empty());
}

fn pod_of(world: &World, broker: i32) -> (NodeId, Pod) {
    let layout = world.plan().layout.unwrap();
    let pod = crate::model::objects::pod::pod(&layout, NodeId(broker), &Order::Inspect, &OwnerReference::default());
    (NodeId(broker), pod)
}

#[test]
fn a_listener_that_gets_a_login_admits_nobody_new_until_every_broker_asks_for_it() {
    let owner = &OwnerReference::default();
    let shop = json!([{"namespaceSelector": {"matchLabels": {"team": "shop"}}}]);
    for (old, login) in [(json!({}), "Scram"), (json!({"tls": {}, "networkPolicyPeers": shop}), "Tls")] {
        let before = with_listener(old);
        let mut in_force = policies(&before.plan().layout.unwrap(), &BTreeMap::new(), &[], owner);
        let in_force = in_force.remove(0).spec.unwrap().ingress.unwrap();
        let listener =
            json!({"name": "new", "port": 9092, "type": "LoadBalancer", "tls": {}, "authentication": {"type": login}});
        let after = World::new(json!({"replicas": 3, "listeners": [listener]}));
        let layout = after.plan().layout.unwrap();
        let from = |pods: &BTreeMap<NodeId, Pod>, in_force: &[NetworkPolicyIngressRule]| {
            policies(&layout, pods, in_force, owner)[0].to_patch()["spec"]["ingress"][2]["from"].clone()
        };
        let leading_in = |pods: &BTreeMap<NodeId, Pod>| {
            let mut all = Vec::from_iter(services(&layout, &after.observe(), pods, owner).iter().map(|it| json!(it)));
            all.retain(|it| it["spec"]["type"] == "LoadBalancer");
            assert_eq!(all.len(), 4);
            all.retain(|it| it["spec"]["ports"][0]["targetPort"] == 9092);
            Value::from_iter(all.iter().map(|it| it["metadata"]["name"].clone()))
        };

        let mut pods = BTreeMap::from([pod_of(&before, 0), pod_of(&after, 1), pod_of(&before, 2)]);
        assert_eq!(json!([from(&pods, &in_force)]), json!(admitted(&before, 9092)));
        assert_eq!(from(&pods, &[]), json!([{"podSelector": {}, "namespaceSelector": null}]));
        assert_eq!(leading_in(&pods), json!(["demo-broker-1-new"]));

        pods.extend([pod_of(&after, 0), pod_of(&after, 2)]);
        assert_eq!(from(&pods, &in_force), Value::Null);
        assert_eq!(leading_in(&pods).as_array().unwrap().len(), 4);
    }
}

#[test]
fn a_changed_node_port_is_told_with_its_service_and_the_former_port() {
    let world = with_listener(json!({"type": "NodePort", "bootstrapNodePort": 30001}));
    let mut layout = world.plan().layout.unwrap();
    let all = services(&layout, &world.observe(), &BTreeMap::new(), &OwnerReference::default());
    layout.spec.listeners[0].bootstrap_node_port = None;
    let taken = json!({"code": 422, "message": "spec.ports[0].nodePort: provided port is already allocated"});
    let refusal = kube::Error::Api(serde_json::from_value(taken).unwrap());
    let message = with_any_node_port(&layout, &all[0], &refusal).unwrap().1.message;
    assert!(message.contains("demo-bootstrap-clients") && message.contains("30001"), "{message}");
}
