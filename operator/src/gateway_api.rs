//! The Gateway API's TLSRoute, as far as the operator writes and reads it. Its definition is not the operator's.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kraftd_api::ParentRef;
use kube::CustomResource;
use serde::{Deserialize, Serialize};

const GROUP: &str = "gateway.networking.k8s.io";

#[derive(CustomResource, Clone, Debug, Default, Serialize, Deserialize)]
#[kube(
    group = "gateway.networking.k8s.io",
    version = "v1",
    kind = "TLSRoute",
    root = "TlsRoute",
    plural = "tlsroutes",
    namespaced,
    status = "RouteStatus",
    schema = "disabled"
)]
#[serde(rename_all = "camelCase", default)]
pub struct RouteSpec {
    pub parent_refs: Vec<ParentRef>,
    pub hostnames: Vec<String>,
    pub rules: Vec<Rule>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Rule {
    pub backend_refs: Vec<Backend>,
}

/// A Service of the route's own namespace.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Backend {
    pub name: String,
    pub port: u16,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RouteStatus {
    pub parents: Vec<ParentStatus>,
}

/// What one gateway's controller says of a route.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ParentStatus {
    pub parent_ref: ParentRef,
    pub conditions: Vec<Condition>,
}

/// A reference from a route in `namespace`, with the defaults filled in, so that two can be compared.
pub fn resolved(parent: &ParentRef, namespace: &str) -> ParentRef {
    let or = |value: &Option<String>, default: &str| Some(value.as_deref().unwrap_or(default).to_owned());
    ParentRef {
        group: or(&parent.group, GROUP),
        kind: or(&parent.kind, "Gateway"),
        namespace: or(&parent.namespace, namespace),
        ..parent.clone()
    }
}

/// Whether two resolved references may lead to the same listener of the same gateway.
pub fn overlap(one: &ParentRef, other: &ParentRef) -> bool {
    fn may_equal<T: PartialEq>(one: Option<T>, other: Option<T>) -> bool {
        one.zip(other).is_none_or(|(one, other)| one == other)
    }
    (&one.kind, &one.namespace, &one.name) == (&other.kind, &other.namespace, &other.name)
        && may_equal(one.section_name.as_ref(), other.section_name.as_ref())
        && may_equal(one.port, other.port)
}
