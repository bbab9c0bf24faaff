//! The TLSRoute by which a gateway sends one host's connections to a Service, without ending their TLS.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;

use super::metadata;
use super::network::annotations;
use crate::gateway_api::{Backend, RouteSpec, Rule, TlsRoute};
use crate::model::layout::Layout;
use crate::model::routes::Wanted;

pub fn route(layout: &Layout, wanted: &Wanted, owner: &OwnerReference) -> TlsRoute {
    let names = &layout.names;
    let labels = wanted.broker.map_or_else(|| names.labels(), |broker| names.node_labels(broker));
    let mut metadata = metadata(wanted.name.clone(), labels, owner);
    metadata.annotations = Some(annotations(wanted.broker, wanted.listener));
    let backend = Backend { name: wanted.name.clone(), port: wanted.listener.port };
    let spec = RouteSpec {
        parent_refs: wanted.parents.clone(),
        hostnames: vec![wanted.host.clone()],
        rules: vec![Rule { backend_refs: vec![backend] }],
    };
    TlsRoute { metadata, spec, status: None }
}
