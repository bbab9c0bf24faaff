//! Finds the brokers that have yet to be rolled to a listener's new login. Nobody new may reach them meanwhile.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::Pod;
use kraftd_api::Listener;
use kraftd_config::Properties;
use kraftd_wire::NodeId;

use crate::observe::kubernetes::properties;

/// The nodes whose pods serve the listener's port with no login, although it asks for one.
pub fn unguarded(listener: &Listener, pods: &BTreeMap<NodeId, Pod>) -> BTreeSet<NodeId> {
    let lags = |pod: &Pod| listener.credential().is_some() && admits_anyone(&properties(pod), listener.port);
    pods.iter().filter(|(_, pod)| lags(pod)).map(|(&node, _)| node).collect()
}

/// The port counts, since the listener may have had another name.
fn admits_anyone(properties: &Properties, port: u16) -> bool {
    let list = |key: &str| properties.get(key).unwrap_or_default().split(',');
    let ending = format!("://:{port}");
    let Some(name) = list("listeners").find_map(|entry| entry.strip_suffix(ending.as_str())) else { return false };
    let by_password = format!("{name}:SASL_");
    let by_certificate = format!("listener.name.{}.ssl.client.auth", name.to_lowercase());
    !list("listener.security.protocol.map").any(|entry| entry.starts_with(&by_password))
        && properties.get(&by_certificate) != Some("required")
}
