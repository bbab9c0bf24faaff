//! Builds the Kubernetes objects of a cluster, with no client.

pub mod network;
pub mod pod;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kraftd_wire::NodeId;
use serde_json::{Value, json};

use crate::layout::Layout;
use crate::names::{Labels, annotation};
use crate::volume::Record;

fn metadata(name: String, labels: Labels, owner: &OwnerReference) -> Value {
    json!({"name": name, "labels": labels, "ownerReferences": [owner]})
}

/// The ConfigMap from which applications take the cluster's address.
pub fn connection(layout: &Layout, owner: &OwnerReference, bootstrap_servers: &str) -> Value {
    let names = &layout.names;
    json!({
        "metadata": metadata(format!("{}-connection", names.cluster), names.labels(), owner),
        "data": {"bootstrap.servers": bootstrap_servers, "cluster.id": layout.founding.cluster_id},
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
            "annotations": {
                annotation::RECORD: json!(record).to_string(),
                annotation::LEDGER: json!(layout.ledger).to_string(),
            },
        },
        "spec": {
            "accessModes": ["ReadWriteOnce"],
            "storageClassName": layout.volume_class(node),
            "resources": {"requests": {"storage": layout.volume_size(node)}},
        },
    })
}
