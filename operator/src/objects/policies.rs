//! The NetworkPolicies that say who may reach a cluster's nodes, and what the nodes may reach.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kraftd_api::{Listener, ListenerType};
use kraftd_wire::NodeId;
use kube::ResourceExt;
use kube::core::SelectorExt;
use serde_json::{Value, json};

use super::logins::unguarded;
use super::metadata;
use crate::layout::Layout;
use crate::names::{CONTROLLER_PORT, HTTP_PORT, OPERATOR, REPLICATION_PORT, annotation, label};

const NAMESPACE_NAME: &str = "kubernetes.io/metadata.name";

/// In Istio's ambient mode, all traffic between pods arrives at this port.
const TUNNEL_PORT: u16 = 15008;
/// There the kubelet's probes come from these addresses, and not from the machine, which no policy keeps out.
const AMBIENT_PROBES: [&str; 2] = ["169.254.7.127/32", "fd16:9254:7127:1337:ffff:ffff:ffff:ffff/128"];

/// `in_force` is the spec of the present ingress policy. It matters only while a broker is [`unguarded`].
pub fn policies(layout: &Layout, pods: &BTreeMap<NodeId, Pod>, in_force: &Value, owner: &OwnerReference) -> Vec<Value> {
    if !layout.site.platform.network_policies {
        return Vec::new();
    }
    let policy = |name: String, spec: Value| {
        let mut metadata = metadata(name, layout.names.labels(), owner);
        // Rules are compared field by field, which would miss a label that has left a selector.
        metadata["annotations"] = json!({annotation::REVISION: crate::revision::digest(spec.clone())});
        json!({"metadata": metadata, "spec": spec})
    };
    let mut policies = vec![policy(layout.names.cluster.clone(), ingress(layout, pods, in_force))];
    policies.extend(egress(layout, pods).map(|spec| policy(layout.names.egress_policy(), spec)));
    policies
}

/// Pods of the policy's own namespace.
fn neighbours(selector: Value) -> Value {
    json!({"podSelector": selector, "namespaceSelector": null})
}

fn nodes(layout: &Layout) -> Value {
    json!({"matchLabels": layout.names.selector()})
}

/// These ports, and with `tunnel` that of the mesh.
fn ports(numbers: &[u16], tunnel: bool) -> Value {
    numbers.iter().chain(tunnel.then_some(&TUNNEL_PORT)).map(|port| json!({"port": port})).collect()
}

fn ingress(layout: &Layout, pods: &BTreeMap<NodeId, Pod>, in_force: &Value) -> Value {
    let platform = &layout.site.platform;
    let ambient = platform.istio_ambient;
    let operator = json!({
        "namespaceSelector": {"matchLabels": {NAMESPACE_NAME: layout.site.operator_namespace}},
        "podSelector": {"matchLabels": {"app.kubernetes.io/name": OPERATOR}},
    });
    let members = [neighbours(nodes(layout)), operator.clone()];
    let readers: Vec<_> = [operator].into_iter().chain(platform.metrics_peers.iter().map(|it| json!(it))).collect();
    let mut rules = vec![
        json!({"ports": ports(&[CONTROLLER_PORT, REPLICATION_PORT], ambient), "from": members}),
        json!({"ports": ports(&[HTTP_PORT], ambient), "from": readers}),
    ];
    let admitted = |listener: &Listener| match unguarded(listener, pods).is_empty() {
        true => peers(listener),
        false => present_peers(in_force, listener.port),
    };
    // The tunnel leads to every port, so it is opened to everyone only if every listener is.
    let all_open = layout.spec.listeners.iter().all(|listener| admitted(listener).is_none());
    for listener in &layout.spec.listeners {
        let peers = admitted(listener);
        let tunnel = ambient && (peers.is_some() || all_open);
        rules.push(json!({"ports": ports(&[listener.port], tunnel), "from": peers}));
    }
    if ambient {
        let probes = AMBIENT_PROBES.map(|cidr| json!({"ipBlock": {"cidr": cidr}}));
        rules.push(json!({"ports": ports(&[HTTP_PORT], false), "from": probes}));
    }
    json!({"podSelector": nodes(layout), "policyTypes": ["Ingress"], "ingress": rules})
}

/// Who may reach a listener, unless everyone may.
fn peers(listener: &Listener) -> Option<Value> {
    if !listener.network_policy_peers.is_empty() {
        return Some(json!(listener.network_policy_peers));
    }
    let is_private = listener.kind == ListenerType::Internal && listener.credential().is_none();
    is_private.then(|| json!([neighbours(json!({}))]))
}

/// Who may reach a port now, unless everyone may. With no rule for it, the cluster's own namespace.
fn present_peers(in_force: &Value, port: u16) -> Option<Value> {
    match in_force["ingress"].as_array().into_iter().flatten().find(|rule| rule["ports"][0]["port"] == port) {
        Some(rule) => Some(rule["from"].clone()).filter(|from| !from.is_null()),
        None => Some(json!([neighbours(json!({}))])),
    }
}

/// A pod that any egress policy selects can reach only what such policies allow. So this one selects only the nodes
/// that another has confined already, and takes nothing from a sidecar or a plugin.
fn egress(layout: &Layout, pods: &BTreeMap<NodeId, Pod>) -> Option<Value> {
    let is_confined = |labels| layout.site.confined.iter().any(|selector| selector.matches(labels));
    let coming: Vec<_> = layout.nodes.iter().map(|&node| (node, super::pod::labels(layout, node).0)).collect();
    let present = pods.iter().map(|(node, pod)| (node, pod.labels()));
    let all = coming.iter().map(|(node, labels)| (node, labels)).chain(present);
    let ids: BTreeSet<_> = all.filter(|(_, labels)| is_confined(*labels)).map(|(node, _)| node.to_string()).collect();
    if ids.is_empty() {
        return None;
    }
    let mut selector = nodes(layout);
    selector["matchExpressions"] = json!([{"key": label::NODE_ID, "operator": "In", "values": ids}]);
    let node_ports = ports(&[CONTROLLER_PORT, REPLICATION_PORT], layout.site.platform.istio_ambient);
    let mut rules = vec![json!({"ports": node_ports, "to": [neighbours(nodes(layout))]})];
    rules.extend(dns());
    Some(json!({"podSelector": selector, "policyTypes": ["Egress"], "egress": rules}))
}

/// The resolver may be a pod, a cache on the machine or the cloud's. A policy sees the port behind a Service, which for
/// a pod need not be 53.
fn dns() -> [Value; 2] {
    let kube_dns = json!({
        "namespaceSelector": {"matchLabels": {NAMESPACE_NAME: "kube-system"}},
        "podSelector": {"matchLabels": {"k8s-app": "kube-dns"}},
    });
    let openshift = json!({"namespaceSelector": {"matchLabels": {NAMESPACE_NAME: "openshift-dns"}}});
    [
        json!({"ports": [{"port": 53, "protocol": "UDP"}, {"port": 53, "protocol": "TCP"}], "to": null}),
        json!({"ports": null, "to": [kube_dns, openshift]}),
    ]
}
