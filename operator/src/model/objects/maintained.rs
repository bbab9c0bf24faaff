//! The objects that are kept equal to the spec by merge patches.
//!
//! Kubernetes and other controllers add fields of their own, so a field that an object leaves out is left alone. Where
//! its absence means something, the patch has a null, which `k8s-openapi`'s types cannot express.

use k8s_openapi::api::core::v1::{ConfigMap, Service};
use k8s_openapi::api::networking::v1::NetworkPolicy;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use serde::Serialize;
use serde_json::{Value, json};

use crate::gateway_api::TlsRoute;
use crate::names::label;

pub trait Maintained: Serialize {
    /// Puts a null in `spec` for each field that must be absent.
    fn mark_absent(&self, _spec: &mut Value) {}

    /// The merge patch that makes an existing object equal to this one.
    fn to_patch(&self) -> Value {
        let mut patch = json!(self);
        if let Some(fields) = patch.as_object_mut() {
            fields.remove("apiVersion");
            fields.remove("kind");
        }
        if let Some(spec) = patch.get_mut("spec") {
            self.mark_absent(spec);
        }
        patch
    }
}

impl Maintained for ConfigMap {}

impl Maintained for PodDisruptionBudget {
    fn mark_absent(&self, spec: &mut Value) {
        select_every_pool(&mut spec["selector"]["matchLabels"]);
    }
}

impl Maintained for Service {
    fn mark_absent(&self, spec: &mut Value) {
        select_every_pool(&mut spec["selector"]);
        null_unless_set(spec, "publishNotReadyAddresses");
        let goes_outside = self.spec.as_ref().is_some_and(|spec| spec.type_.is_some());
        if goes_outside {
            null_unless_set(spec, "loadBalancerSourceRanges");
        }
    }
}

impl Maintained for NetworkPolicy {
    fn mark_absent(&self, spec: &mut Value) {
        for (direction, peers) in [("ingress", "from"), ("egress", "to")] {
            for rule in items(spec, direction) {
                null_unless_set(rule, "ports");
                null_unless_set(rule, peers);
                for peer in items(rule, peers).filter(|peer| peer.get("podSelector").is_some()) {
                    null_unless_set(peer, "namespaceSelector");
                }
            }
        }
    }
}

impl Maintained for TlsRoute {
    fn mark_absent(&self, spec: &mut Value) {
        for parent in items(spec, "parentRefs") {
            null_unless_set(parent, "sectionName");
            null_unless_set(parent, "port");
        }
    }
}

/// The objects of release 0.1.0 selected a role's pods by their pool.
fn select_every_pool(labels: &mut Value) {
    if labels.get(label::ROLE).is_some() {
        null_unless_set(labels, label::POOL);
    }
}

fn null_unless_set(object: &mut Value, field: &str) {
    if let Some(fields) = object.as_object_mut() {
        fields.entry(field).or_insert(Value::Null);
    }
}

fn items<'a>(object: &'a mut Value, list: &str) -> impl Iterator<Item = &'a mut Value> + use<'a> {
    object.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten()
}
