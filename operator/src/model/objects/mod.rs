//! Builds the Kubernetes objects of a cluster, with no client.

mod additions;
mod apache_kafka;
pub mod backup;
mod containers;
pub mod logins;
pub mod maintained;
pub mod network;
pub mod pod;
pub mod policies;
pub mod routes;
mod scheduling;

use k8s_openapi::api::core::v1::{
    ConfigMap, PersistentVolumeClaim, PersistentVolumeClaimSpec, VolumeResourceRequirements,
};
use k8s_openapi::api::policy::v1::{PodDisruptionBudget, PodDisruptionBudgetSpec};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta, OwnerReference};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kraftd_wire::NodeId;
use serde::Serialize;

use crate::model::layout::Layout;
use crate::names::{Labels, NEVER_PRUNE, annotation, label};
use crate::volume::{DATA, Record, Role};

fn metadata(name: String, labels: Labels, owner: &OwnerReference) -> ObjectMeta {
    ObjectMeta {
        name: Some(name),
        labels: Some(labels.0),
        owner_references: Some(vec![owner.clone()]),
        ..Default::default()
    }
}

fn matching(labels: Labels) -> LabelSelector {
    LabelSelector { match_labels: Some(labels.0), match_expressions: None }
}

/// A value as an annotation holds it.
pub fn annotation_text(value: &impl Serialize) -> String {
    serde_json::json!(value).to_string()
}

/// The ConfigMap from which applications take the cluster's address.
pub fn connection(layout: &Layout, owner: &OwnerReference, bootstrap_servers: &str) -> ConfigMap {
    let names = &layout.names;
    let data = [("bootstrap.servers", bootstrap_servers), ("cluster.id", layout.founding.cluster_id.as_str())];
    ConfigMap {
        metadata: metadata(format!("{}-connection", names.cluster), names.labels(), owner),
        data: Some(data.map(|(key, value)| (key.to_owned(), value.to_owned())).into()),
        ..Default::default()
    }
}

/// A role's PodDisruptionBudget, which rolls and drains share.
pub fn budget(layout: &Layout, owner: &OwnerReference, role: Role, min_available: usize) -> PodDisruptionBudget {
    // To Kubernetes a pod with an unready sidecar is unhealthy, although its node serves.
    let unhealthy = if layout.has_unwell_sidecar { "IfHealthyBudget" } else { "AlwaysAllow" };
    let names = &layout.names;
    PodDisruptionBudget {
        metadata: metadata(names.budget(role), names.labels(), owner),
        spec: Some(PodDisruptionBudgetSpec {
            selector: Some(matching(names.selector().with(label::ROLE, role.name()))),
            min_available: Some(IntOrString::Int(min_available.try_into().unwrap_or(i32::MAX))),
            unhealthy_pod_eviction_policy: Some(unhealthy.to_owned()),
            ..Default::default()
        }),
        status: None,
    }
}

/// The labels and annotations that every claim has.
pub fn claim_marks(layout: &Layout, node: NodeId, volume: &str) -> ObjectMeta {
    ObjectMeta {
        labels: Some(layout.names.claim_labels(node, volume).0),
        annotations: Some(NEVER_PRUNE.map(|(key, value)| (key.to_owned(), value.to_owned())).into()),
        ..Default::default()
    }
}

/// The part of a claim's spec that asks for its size.
pub fn claim_size(size: &str) -> PersistentVolumeClaimSpec {
    let requests = [("storage".to_owned(), Quantity(size.to_owned()))];
    PersistentVolumeClaimSpec {
        resources: Some(VolumeResourceRequirements { requests: Some(requests.into()), limits: None }),
        ..Default::default()
    }
}

/// A node's claim. It has no owner, so it outlives the KafkaCluster.
pub fn claim(layout: &Layout, node: NodeId, volume: &str, record: &Record) -> PersistentVolumeClaim {
    let name = Some(layout.names.mount(node, volume).claim);
    let mut metadata = ObjectMeta { name, ..claim_marks(layout, node, volume) };
    let annotations = metadata.annotations.get_or_insert_default();
    annotations.insert(annotation::RECORD.to_owned(), annotation_text(record));
    if volume == DATA {
        annotations.insert(annotation::LEDGER.to_owned(), annotation_text(&layout.ledger));
    }
    PersistentVolumeClaim {
        metadata,
        spec: Some(PersistentVolumeClaimSpec {
            access_modes: Some(vec!["ReadWriteOnce".to_owned()]),
            storage_class_name: layout.volume_class(node, volume).map(str::to_owned),
            ..claim_size(&layout.volume_size(node, volume))
        }),
        status: None,
    }
}
