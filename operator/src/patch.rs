//! Merge patches of an object's metadata or spec.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::api::Patch;
use serde::Serialize;
use serde_json::{Value, json};

/// Annotations to set, and with `None` to remove. That takes a null, which [`ObjectMeta`] cannot hold.
pub type Annotations = BTreeMap<&'static str, Option<String>>;

/// Sets the fields that `metadata` has. A UID or a version among them is a precondition.
pub fn of_metadata(metadata: ObjectMeta) -> Patch<Value> {
    Patch::Merge(json!({"metadata": metadata}))
}

pub fn of_annotations(metadata: ObjectMeta, annotations: &Annotations) -> Patch<Value> {
    let mut metadata = json!(metadata);
    metadata["annotations"] = json!(annotations);
    Patch::Merge(json!({"metadata": metadata}))
}

pub fn of_spec(metadata: ObjectMeta, spec: impl Serialize) -> Patch<Value> {
    Patch::Merge(json!({"metadata": metadata, "spec": spec}))
}
