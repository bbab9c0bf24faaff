//! Builds the Kubernetes objects of a cluster, with no client.

pub mod pod;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kraftd_wire::NodeId;
use serde_json::{Value, json};

use crate::layout::Layout;
use crate::names::{CLIENT_PORT, Labels, Pool, annotation, label};
use crate::volume::Record;

fn metadata(name: String, labels: Labels, owner: &OwnerReference) -> Value {
    json!({"name": name, "labels": labels, "ownerReferences": [owner]})
}

fn service_ports(listeners: &[(&str, u16)]) -> Value {
    listeners.iter().map(|(name, port)| json!({"name": name, "port": port, "targetPort": port})).collect()
}

/// The bootstrap Service, and one for each node.
///
/// A node's Service has a cluster IP, since DNS would go on giving a pod's old address after a restart. It does not wait
/// for readiness, since voters must reach each other to become ready.
pub fn services(layout: &Layout, owner: &OwnerReference) -> Vec<Value> {
    let names = &layout.names;
    let bootstrap = json!({
        "metadata": metadata(names.bootstrap_service(), names.labels(), owner),
        "spec": {
            "selector": names.selector().with(label::POOL, Pool::Broker.name()),
            "ports": service_ports(&[("plain", CLIENT_PORT)]),
        },
    });
    let of_node = |&node: &NodeId| {
        json!({
            "metadata": metadata(names.pod(node), names.node_labels(node), owner),
            "spec": {
                "selector": names.selector().with(label::NODE_ID, node),
                "ports": service_ports(&layout.listeners(node)),
                "publishNotReadyAddresses": true,
            },
        })
    };
    layout.nodes.iter().map(of_node).chain([bootstrap]).collect()
}

/// The ConfigMap from which applications take the cluster's address.
pub fn connection(layout: &Layout, owner: &OwnerReference) -> Value {
    let names = &layout.names;
    json!({
        "metadata": metadata(format!("{}-connection", names.cluster), names.labels(), owner),
        "data": {"bootstrap.servers": names.bootstrap_servers(), "cluster.id": layout.founding.cluster_id},
    })
}

/// The one PodDisruptionBudget over brokers and controllers, which rolls and drains share.
pub fn budget(layout: &Layout, owner: &OwnerReference, min_available: usize) -> Value {
    let names = &layout.names;
    json!({
        "metadata": metadata(names.cluster.clone(), names.labels(), owner),
        "spec": {
            "selector": {"matchLabels": names.selector()},
            "minAvailable": min_available,
            "unhealthyPodEvictionPolicy": "AlwaysAllow",
        },
    })
}

/// A node's claim. It has no owner, so it outlives the KafkaCluster.
pub fn claim(layout: &Layout, node: NodeId, record: &Record) -> Value {
    json!({
        "metadata": {
            "name": layout.names.claim(node),
            "labels": layout.names.node_labels(node),
            "annotations": {annotation::RECORD: json!(record).to_string()},
        },
        "spec": {
            "accessModes": ["ReadWriteOnce"],
            "storageClassName": layout.volume_class(node),
            "resources": {"requests": {"storage": layout.volume_size(node)}},
        },
    })
}
