//! The NetworkPolicies that say who may reach a cluster's nodes, and what the nodes may reach.

use std::collections::{BTreeMap, BTreeSet};

use hyper::Uri;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::networking::v1::{
    IPBlock, NetworkPolicy, NetworkPolicyEgressRule, NetworkPolicyIngressRule, NetworkPolicyPeer, NetworkPolicyPort,
    NetworkPolicySpec,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement, OwnerReference};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kraftd_api::{Cloud, Listener, ListenerType, ObjectStore, Tenants};
use kraftd_wire::NodeId;
use kube::ResourceExt;
use kube::core::SelectorExt;

use super::logins::unguarded;
use super::maintained::Maintained;
use super::{matching, metadata};
use crate::model::layout::Layout;
use crate::names::{CONTROLLER_PORT, HTTP_PORT, Labels, OPERATOR, REPLICATION_PORT, annotation, label};
use crate::revision::digest;

/// In Istio's ambient mode, all traffic between pods arrives at this port.
const TUNNEL_PORT: u16 = 15008;
/// There the kubelet's probes come from these addresses, and not from the machine, which no policy keeps out.
const AMBIENT_PROBES: [&str; 2] = ["169.254.7.127/32", "fd16:9254:7127:1337:ffff:ffff:ffff:ffff/128"];

const HTTPS_PORT: u16 = 443;
const EKS_IDENTITY_AGENT: [&str; 2] = ["169.254.170.23/32", "fd00:ec2::23/128"];
const GKE_IDENTITY_AGENT: [&str; 2] = ["169.254.169.254/32", "169.254.169.252/32"];

/// Whom a rule is about. `None` is everyone.
type Peers = Option<Vec<NetworkPolicyPeer>>;

/// `in_force` are the rules of the present ingress policy. They matter only while a broker is [`unguarded`].
pub fn policies(
    layout: &Layout,
    pods: &BTreeMap<NodeId, Pod>,
    in_force: &[NetworkPolicyIngressRule],
    owner: &OwnerReference,
) -> Vec<NetworkPolicy> {
    if !layout.site.platform.network_policies {
        return Vec::new();
    }
    let policy = |name: String, spec: NetworkPolicySpec| {
        let mut policy = NetworkPolicy { metadata: metadata(name, layout.names.labels(), owner), spec: Some(spec) };
        // Rules are compared field by field, which would miss a label that has left a selector.
        let revision = digest(&policy.to_patch()["spec"]);
        policy.annotations_mut().insert(annotation::REVISION.to_owned(), revision);
        policy
    };
    let mut policies = vec![policy(layout.names.cluster.clone(), ingress(layout, pods, in_force))];
    policies.extend(egress(layout, pods).map(|spec| policy(layout.names.egress_policy(), spec)));
    policies.extend(backup_egress(layout).map(|spec| policy(layout.names.backup_egress_policy(), spec)));
    policies
}

/// Pods of the policy's own namespace.
fn neighbours(selector: LabelSelector) -> NetworkPolicyPeer {
    NetworkPolicyPeer { pod_selector: Some(selector), ..Default::default() }
}

fn own_namespace() -> Peers {
    Some(vec![neighbours(LabelSelector::default())])
}

/// The pods of a namespace: those with this label, or all.
fn pods_in(namespace: &str, label: Option<(&str, &str)>) -> NetworkPolicyPeer {
    NetworkPolicyPeer {
        namespace_selector: Some(matching(Labels::default().with("kubernetes.io/metadata.name", namespace))),
        pod_selector: label.map(|(key, value)| matching(Labels::default().with(key, value))),
        ip_block: None,
    }
}

fn network(cidr: &str) -> NetworkPolicyPeer {
    NetworkPolicyPeer { ip_block: Some(IPBlock { cidr: cidr.to_owned(), except: None }), ..Default::default() }
}

fn nodes(layout: &Layout) -> LabelSelector {
    matching(layout.names.selector())
}

fn port(number: u16) -> NetworkPolicyPort {
    NetworkPolicyPort { port: Some(IntOrString::Int(number.into())), ..Default::default() }
}

/// These ports, and with `tunnel` that of the mesh.
fn ports(numbers: &[u16], tunnel: bool) -> Vec<NetworkPolicyPort> {
    numbers.iter().copied().chain(tunnel.then_some(TUNNEL_PORT)).map(port).collect()
}

fn ingress(layout: &Layout, pods: &BTreeMap<NodeId, Pod>, in_force: &[NetworkPolicyIngressRule]) -> NetworkPolicySpec {
    let platform = &layout.site.platform;
    let ambient = platform.istio_ambient;
    let rule = |ports, from: Peers| NetworkPolicyIngressRule { ports: Some(ports), from };
    let operator = pods_in(&layout.site.operator_namespace, Some(("app.kubernetes.io/name", OPERATOR)));
    let members = vec![neighbours(nodes(layout)), operator.clone()];
    let readers = [operator].into_iter().chain(platform.metrics_peers.clone()).collect();
    let mut rules = vec![
        rule(ports(&[CONTROLLER_PORT, REPLICATION_PORT], ambient), Some(members)),
        rule(ports(&[HTTP_PORT], ambient), Some(readers)),
    ];
    let admitted = |listener: &Listener| match unguarded(listener, pods).is_empty() {
        true => peers(listener, &layout.spec.tenants),
        false => present_peers(in_force, listener.port),
    };
    // The tunnel leads to every port, so it is opened to everyone only if every listener is.
    let all_open = layout.spec.listeners.iter().all(|listener| admitted(listener).is_none());
    for listener in &layout.spec.listeners {
        let peers = admitted(listener);
        let tunnel = ambient && (peers.is_some() || all_open);
        rules.push(rule(ports(&[listener.port], tunnel), peers));
    }
    if ambient {
        rules.push(rule(ports(&[HTTP_PORT], false), Some(AMBIENT_PROBES.map(network).into())));
    }
    NetworkPolicySpec {
        pod_selector: Some(nodes(layout)),
        policy_types: Some(vec!["Ingress".to_owned()]),
        ingress: Some(rules),
        egress: None,
    }
}

/// Who may reach a listener.
fn peers(listener: &Listener, tenants: &[Tenants]) -> Peers {
    if !listener.network_policy_peers.is_empty() {
        let serves_tenants = listener.kind == ListenerType::Internal && listener.credential().is_some();
        let tenants = tenants.iter().filter(|_| serves_tenants).map(|tenants| NetworkPolicyPeer {
            namespace_selector: Some(tenants.namespace_selector.clone()),
            ..Default::default()
        });
        return Some(listener.network_policy_peers.iter().cloned().chain(tenants).collect());
    }
    let is_private = listener.kind == ListenerType::Internal && !listener.has_login();
    if is_private { own_namespace() } else { None }
}

/// Who may reach a port now. With no rule for it, the cluster's own namespace.
fn present_peers(in_force: &[NetworkPolicyIngressRule], port: u16) -> Peers {
    let first_port = |rule: &NetworkPolicyIngressRule| rule.ports.as_ref()?.first()?.port.clone();
    match in_force.iter().find(|rule| first_port(rule) == Some(IntOrString::Int(port.into()))) {
        Some(rule) => rule.from.clone(),
        None => own_namespace(),
    }
}

/// A pod that any egress policy selects can reach only what such policies allow. So this one selects only the nodes
/// that another has confined already, and takes nothing from a sidecar or a plugin.
fn egress(layout: &Layout, pods: &BTreeMap<NodeId, Pod>) -> Option<NetworkPolicySpec> {
    let is_confined = |labels| layout.site.confined.iter().any(|selector| selector.matches(labels));
    let coming: Vec<_> = layout.nodes.iter().map(|&node| (node, super::pod::labels(layout, node).0)).collect();
    let present = pods.iter().map(|(node, pod)| (node, pod.labels()));
    let all = coming.iter().map(|(node, labels)| (node, labels)).chain(present);
    let ids: BTreeSet<_> = all.filter(|(_, labels)| is_confined(*labels)).map(|(node, _)| node.to_string()).collect();
    if ids.is_empty() {
        return None;
    }
    let confined = LabelSelectorRequirement {
        key: label::NODE_ID.to_owned(),
        operator: "In".to_owned(),
        values: Some(ids.into_iter().collect()),
    };
    let selector = LabelSelector { match_expressions: Some(vec![confined]), ..nodes(layout) };
    let stores = layout.tiering().into_iter().chain(layout.restoring().map(|restore| &restore.store));
    Some(way_out(layout, selector, &[CONTROLLER_PORT, REPLICATION_PORT], stores))
}

/// The same for the backup's pod.
fn backup_egress(layout: &Layout) -> Option<NetworkPolicySpec> {
    let backup = layout.spec.backup.as_ref()?;
    let labels = super::backup::labels(layout);
    layout.site.confined.iter().any(|selector| selector.matches(&labels.0)).then(|| {
        let selector = matching(layout.names.selector().with(label::ROLE, label::BACKUP));
        way_out(layout, selector, &[REPLICATION_PORT], [&backup.store])
    })
}

/// Lets these pods reach the nodes' ports, DNS, and their stores.
fn way_out<'a>(
    layout: &Layout,
    pods: LabelSelector,
    node_ports: &[u16],
    stores: impl IntoIterator<Item = &'a ObjectStore>,
) -> NetworkPolicySpec {
    let mut rules = vec![NetworkPolicyEgressRule {
        ports: Some(ports(node_ports, layout.site.platform.istio_ambient)),
        to: Some(vec![neighbours(nodes(layout))]),
    }];
    rules.extend(dns());
    rules.extend(stores.into_iter().flat_map(to_store));
    NetworkPolicySpec {
        pod_selector: Some(pods),
        policy_types: Some(vec!["Egress".to_owned()]),
        ingress: None,
        egress: Some(rules),
    }
}

/// A policy knows no host names, so it opens a store's port to every address, unless that is a Service's.
fn to_store(store: &ObjectStore) -> Vec<NetworkPolicyEgressRule> {
    let rule = |numbers: &[u16], to: Peers| NetworkPolicyEgressRule { ports: Some(ports(numbers, false)), to };
    let endpoint = store.endpoint.as_ref().and_then(|endpoint| endpoint.parse::<Uri>().ok()).unwrap_or_default();
    let number = endpoint.port_u16().unwrap_or(if endpoint.scheme_str() == Some("http") { 80 } else { HTTPS_PORT });
    let mut rules = vec![match Vec::from_iter(endpoint.host().unwrap_or_default().split('.'))[..] {
        // A policy sees the port behind a Service, which may be any.
        [_, namespace, "svc", ..] => NetworkPolicyEgressRule { ports: None, to: Some(vec![pods_in(namespace, None)]) },
        _ => rule(&[number], None),
    }];
    // A ServiceAccount's token is exchanged at the cloud, or at its agent on the machine.
    if store.secret_name.is_none() || store.cloud() == Cloud::Azure {
        rules.push(rule(&[HTTPS_PORT], None));
    }
    match store.cloud() {
        _ if store.secret_name.is_some() => {}
        Cloud::Amazon => rules.push(rule(&[80], Some(EKS_IDENTITY_AGENT.map(network).into()))),
        Cloud::Google => rules.push(rule(&[80, 988], Some(GKE_IDENTITY_AGENT.map(network).into()))),
        Cloud::Azure => {}
    }
    rules.dedup();
    rules
}

/// The resolver may be a pod, a cache on the machine or the cloud's. A policy sees the port behind a Service, which for
/// a pod need not be 53.
fn dns() -> [NetworkPolicyEgressRule; 2] {
    let over = |protocol: &str| NetworkPolicyPort { protocol: Some(protocol.to_owned()), ..port(53) };
    let resolvers = vec![pods_in("kube-system", Some(("k8s-app", "kube-dns"))), pods_in("openshift-dns", None)];
    [
        NetworkPolicyEgressRule { ports: Some(vec![over("UDP"), over("TCP")]), to: None },
        NetworkPolicyEgressRule { ports: None, to: Some(resolvers) },
    ]
}
