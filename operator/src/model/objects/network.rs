//! The Services by which a cluster is reached.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Pod, Service, ServicePort, ServiceSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kraftd_api::{Listener, ListenerType};
use kraftd_wire::NodeId;
use kube::ResourceExt;

use super::logins::unguarded;
use super::metadata;
use crate::model::layout::Layout;
use crate::model::node_ports::service_id;
use crate::names::{annotation, label};
use crate::note::Note;
use crate::observe::Observed;
use crate::volume::Role;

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
) -> Vec<Service> {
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
            let mut port = port(&listener.name, listener.port);
            port.node_port = layout.node_port(node, listener, observed).map(i32::from);
            if unguarded(listener, pods).iter().any(|&broker| node.is_none_or(|node| node == broker)) {
                port.target_port = Some(IntOrString::String(NO_PORT.to_owned()));
            }
            services.push(outside_service(layout, node, listener, port, owner));
        }
    }
    // Those that ask for a port come first, before Kubernetes can give it to one that does not.
    services.sort_by_key(|service| node_port(service).is_none());
    services
}

/// The node port that a Service asks for.
pub fn node_port(service: &Service) -> Option<i32> {
    service.spec.as_ref()?.ports.as_ref()?.first()?.node_port
}

/// What to create when a Service is refused the node port that it once had, as a copy beside its original is; and the
/// note that tells of it.
pub fn with_any_node_port(layout: &Layout, service: &Service, refusal: &kube::Error) -> Option<(Service, Note)> {
    let name = service.name_any();
    let is_taken =
        matches!(refusal, kube::Error::Api(status) if status.code == 422 && status.message.contains(".nodePort"));
    if !is_taken || layout.pins_node_port(&name) {
        return None;
    }
    let mut service = service.clone();
    let port = service.spec.as_mut()?.ports.as_mut()?.first_mut()?.node_port.take()?;
    let message = format!(
        "The Service {name} has a new node port, since its former one, {port}, is not to be had. Tell clients and \
         firewalls, or free that port and pin it with bootstrapNodePort or firstNodePort"
    );
    Some((service, Note::new("NodePortChanged", message)))
}

fn port(name: &str, number: u16) -> ServicePort {
    ServicePort {
        name: Some(name.to_owned()),
        port: number.into(),
        target_port: Some(IntOrString::Int(number.into())),
        ..Default::default()
    }
}

fn service(
    layout: &Layout,
    node: Option<NodeId>,
    name: String,
    ports: Vec<ServicePort>,
    owner: &OwnerReference,
) -> Service {
    let names = &layout.names;
    let labels = node.map_or_else(|| names.labels(), |node| names.node_labels(node));
    let selector = match node {
        Some(node) => names.selector().with(label::NODE_ID, node),
        None => names.selector().with(label::ROLE, Role::Broker.name()),
    };
    Service {
        metadata: metadata(name, labels, owner),
        spec: Some(ServiceSpec {
            selector: Some(selector.0),
            ports: Some(ports),
            publish_not_ready_addresses: node.map(|_| true),
            ..Default::default()
        }),
        status: None,
    }
}

/// The listener's annotations for a broker's Service or route, and the list by which they can leave with the spec.
pub(super) fn annotations(node: Option<NodeId>, listener: &Listener) -> BTreeMap<String, String> {
    let id = service_id(node);
    let own = listener.annotations.iter().map(|(key, value)| (key.clone(), value.replace("{id}", &id)));
    let keys: Vec<_> = listener.annotations.keys().map(String::as_str).collect();
    own.chain([(annotation::ANNOTATIONS.to_owned(), keys.join(","))]).collect()
}

fn outside_service(
    layout: &Layout,
    node: Option<NodeId>,
    listener: &Listener,
    port: ServicePort,
    owner: &OwnerReference,
) -> Service {
    let mut service = service(layout, node, layout.names.outside_service(node, listener), vec![port], owner);
    service.metadata.annotations = Some(annotations(node, listener));

    let kind = match listener.kind {
        ListenerType::Internal | ListenerType::Gateway => "ClusterIP",
        ListenerType::NodePort => "NodePort",
        ListenerType::LoadBalancer => "LoadBalancer",
    };
    let spec = service.spec.get_or_insert_default();
    spec.type_ = Some(kind.to_owned());
    spec.load_balancer_source_ranges = Some(listener.source_ranges.clone()).filter(|ranges| !ranges.is_empty());
    // Without one in the spec, a cloud's webhook may choose the class.
    spec.load_balancer_class = listener.load_balancer_class.clone();
    service
}
