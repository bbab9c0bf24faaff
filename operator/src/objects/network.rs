//! The Services by which a cluster is reached, and the NetworkPolicy that says by whom.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kraftd_api::{Listener, ListenerType};
use kraftd_wire::NodeId;
use serde_json::{Value, json};

use super::metadata;
use crate::layout::Layout;
use crate::names::{CONTROLLER_PORT, HTTP_PORT, OPERATOR, Pool, REPLICATION_PORT, annotation, label};

/// For each node and for bootstrapping: one Service inside Kubernetes, and one for each listener that goes outside.
///
/// A node's Service has a cluster IP, since DNS would go on giving a pod's old address after a restart. It does not wait
/// for readiness, since voters must reach each other to become ready.
pub fn services(layout: &Layout, owner: &OwnerReference) -> Vec<Value> {
    let mut services = Vec::new();
    for node in layout.nodes.iter().copied().map(Some).chain([None]) {
        let listeners = node.map_or(&*layout.spec.listeners, |node| layout.client_listeners(node));
        let (inside, outside): (Vec<_>, Vec<_>) = listeners.iter().partition(|it| it.kind == ListenerType::Internal);
        let mut ports: Vec<_> = inside.iter().map(|listener| port(&listener.name, listener.port)).collect();
        ports
            .extend(node.into_iter().flat_map(|node| layout.node_ports(node)).map(|(name, number)| port(name, number)));
        if !ports.is_empty() {
            let name = node.map_or(layout.names.bootstrap_service(), |node| layout.names.pod(node));
            services.push(service(layout, node, name, ports, owner));
        }
        services.extend(outside.into_iter().map(|listener| outside_service(layout, node, listener, owner)));
    }
    services
}

fn port(name: &str, number: u16) -> Value {
    json!({"name": name, "port": number, "targetPort": number})
}

fn service(layout: &Layout, node: Option<NodeId>, name: String, ports: Vec<Value>, owner: &OwnerReference) -> Value {
    let names = &layout.names;
    let (labels, selector) = match node {
        Some(node) => (names.node_labels(node), names.selector().with(label::NODE_ID, node)),
        None => (names.labels(), names.selector().with(label::POOL, Pool::Broker.name())),
    };
    json!({
        "metadata": metadata(name, labels, owner),
        "spec": {"selector": selector, "ports": ports, "publishNotReadyAddresses": node.map(|_| true)},
    })
}

fn outside_service(layout: &Layout, node: Option<NodeId>, listener: &Listener, owner: &OwnerReference) -> Value {
    let name = layout.names.outside_service(node, listener);
    let mut service = service(layout, node, name, vec![port(&listener.name, listener.port)], owner);
    let id = node.map_or("bootstrap".to_owned(), |node| node.to_string());
    let annotations = listener.annotations.iter().map(|(key, value)| (key.as_str(), value.replace("{id}", &id)));
    let mut annotations: BTreeMap<_, _> = annotations.collect();
    annotations.insert(annotation::ANNOTATIONS, listener.annotations.keys().cloned().collect::<Vec<_>>().join(","));
    service["metadata"]["annotations"] = json!(annotations);
    service["spec"]["type"] = json!(listener.kind);
    service["spec"]["loadBalancerSourceRanges"] = json!(Some(&listener.source_ranges).filter(|it| !it.is_empty()));
    // Without one in the spec, a cloud's webhook may choose the class.
    if let Some(class) = &listener.load_balancer_class {
        service["spec"]["loadBalancerClass"] = json!(class);
    }
    service
}

/// Closes the ports 9090 and 9091 to all but the cluster's nodes and the operator.
pub fn policy(layout: &Layout, owner: &OwnerReference, operator_namespace: &str) -> Value {
    let nodes = json!({"matchLabels": layout.names.selector()});
    let operator = json!({
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": operator_namespace}},
        "podSelector": {"matchLabels": {"app.kubernetes.io/name": OPERATOR}},
    });
    let own = [
        json!({"ports": [{"port": CONTROLLER_PORT}, {"port": REPLICATION_PORT}], "from": [{"podSelector": nodes}, operator]}),
        json!({"ports": [{"port": HTTP_PORT}], "from": null}),
    ];
    let of_listener = |listener: &Listener| json!({"ports": [{"port": listener.port}], "from": Some(&listener.network_policy_peers).filter(|it| !it.is_empty())});
    let rules: Vec<_> = own.into_iter().chain(layout.spec.listeners.iter().map(of_listener)).collect();
    let mut metadata = metadata(layout.names.cluster.clone(), layout.names.labels(), owner);
    // Rules are compared field by field, which would miss a label that has left a selector.
    metadata["annotations"] = json!({annotation::REVISION: crate::revision::digest(json!(rules))});
    json!({"metadata": metadata, "spec": {"podSelector": nodes, "policyTypes": ["Ingress"], "ingress": rules}})
}
