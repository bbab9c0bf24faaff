//! The Services by which a cluster is reached.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kraftd_api::{Listener, ListenerType};
use kraftd_wire::NodeId;
use serde_json::{Value, json};

use super::logins::unguarded;
use super::metadata;
use crate::layout::Layout;
use crate::names::{Pool, annotation, label};
use crate::node_ports::service_id;
use crate::observe::Observed;
use crate::plan::Note;

const NODE_PORT: &str = "/spec/ports/0/nodePort";
/// No pod has a port of this name, so a Service that targets it gets its address and leads nowhere.
const NO_PORT: &str = "awaiting-login";

/// For each node and for bootstrapping: one Service inside Kubernetes, and one for each listener that goes outside.
///
/// A node's Service has a cluster IP, since DNS would go on giving a pod's old address after a restart. It does not wait
/// for readiness, since voters must reach each other to become ready.
pub fn services(
    layout: &Layout,
    observed: &Observed,
    pods: &BTreeMap<NodeId, Pod>,
    owner: &OwnerReference,
) -> Vec<Value> {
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
        for listener in outside {
            let mut service = outside_service(layout, node, listener, observed, owner);
            if unguarded(listener, pods).iter().any(|&broker| node.is_none_or(|node| node == broker)) {
                service["spec"]["ports"][0]["targetPort"] = json!(NO_PORT);
            }
            services.push(service);
        }
    }
    // Those that ask for a port come first, before Kubernetes can give it to one that does not.
    services.sort_by_key(|service| service.pointer(NODE_PORT).is_none());
    services
}

/// What to create when a Service is refused the node port that it once had, as a copy beside its original is.
pub fn with_any_node_port(layout: &Layout, mut service: Value, refusal: &kube::Error) -> Option<Value> {
    let is_taken =
        matches!(refusal, kube::Error::Api(status) if status.code == 422 && status.message.contains(".nodePort"));
    if !is_taken || layout.pins_node_port(service["metadata"]["name"].as_str()?) {
        return None;
    }
    service.pointer_mut(NODE_PORT)?.take();
    Some(service)
}

/// Tells that a Service did not get the node port that it asked for.
pub fn node_port_changed(service: &Value) -> Note {
    let name = service["metadata"]["name"].as_str().unwrap_or_default();
    let port = service.pointer(NODE_PORT).unwrap_or(&Value::Null);
    let message = format!(
        "The Service {name} has a new node port, since its former one, {port}, is not to be had. Tell clients and \
         firewalls, or free that port and pin it with bootstrapNodePort or firstNodePort"
    );
    Note::new("NodePortChanged", message)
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

fn outside_service(
    layout: &Layout,
    node: Option<NodeId>,
    listener: &Listener,
    observed: &Observed,
    owner: &OwnerReference,
) -> Value {
    let name = layout.names.outside_service(node, listener);
    let mut service = service(layout, node, name, vec![port(&listener.name, listener.port)], owner);
    let id = service_id(node);
    let annotations = listener.annotations.iter().map(|(key, value)| (key.as_str(), value.replace("{id}", &id)));
    let mut annotations: BTreeMap<_, _> = annotations.collect();
    annotations.insert(annotation::ANNOTATIONS, listener.annotations.keys().cloned().collect::<Vec<_>>().join(","));
    service["metadata"]["annotations"] = json!(annotations);
    service["spec"]["type"] = json!(listener.kind);
    service["spec"]["loadBalancerSourceRanges"] = json!(Some(&listener.source_ranges).filter(|it| !it.is_empty()));
    if let Some(port) = layout.node_port(node, listener, observed) {
        service["spec"]["ports"][0]["nodePort"] = json!(port);
    }
    // Without one in the spec, a cloud's webhook may choose the class.
    if let Some(class) = &listener.load_balancer_class {
        service["spec"]["loadBalancerClass"] = json!(class);
    }
    service
}
