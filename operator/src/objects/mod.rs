//! Builds the Kubernetes objects of a cluster, with no client.

pub mod logins;
pub mod network;
pub mod pod;
pub mod policies;
pub mod scheduling;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kraftd_wire::NodeId;
use serde_json::{Value, json};

use crate::layout::Layout;
use crate::names::{Labels, NEVER_PRUNE, Pool, annotation, label};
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

/// A pool's PodDisruptionBudget, which rolls and drains share.
pub fn budget(layout: &Layout, owner: &OwnerReference, pool: Pool, min_available: usize) -> Value {
    let names = &layout.names;
    json!({
        "metadata": metadata(names.budget(pool), names.labels(), owner),
        "spec": {
            "selector": {"matchLabels": names.selector().with(label::POOL, pool.name())},
            "minAvailable": min_available,
            "unhealthyPodEvictionPolicy": "AlwaysAllow",
        },
    })
}

/// The labels and annotations that every claim has.
pub fn claim_marks(layout: &Layout, node: NodeId) -> Value {
    json!({"labels": layout.names.node_labels(node), "annotations": Value::from_iter(NEVER_PRUNE)})
}

/// A node's claim. It has no owner, so it outlives the KafkaCluster.
pub fn claim(layout: &Layout, node: NodeId, record: &Record) -> Value {
    let mut metadata = claim_marks(layout, node);
    metadata["name"] = json!(layout.names.claim(node));
    metadata["annotations"][annotation::RECORD] = json!(json!(record).to_string());
    metadata["annotations"][annotation::LEDGER] = json!(json!(layout.ledger).to_string());
    json!({
        "metadata": metadata,
        "spec": {
            "accessModes": ["ReadWriteOnce"],
            "storageClassName": layout.volume_class(node),
            "resources": {"requests": {"storage": layout.volume_size(node)}},
        },
    })
}
