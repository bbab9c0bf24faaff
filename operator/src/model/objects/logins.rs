//! Finds the brokers that have yet to be rolled to a listener's new login. Nobody new may reach them meanwhile.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::Pod;
use kraftd_api::Listener;
use kraftd_wire::NodeId;

use crate::observe::kubernetes::properties;
use crate::settings::anonymous_ports;

/// The nodes whose pods serve the listener's port with no login, although it asks for one.
pub fn unguarded(listener: &Listener, pods: &BTreeMap<NodeId, Pod>) -> BTreeSet<NodeId> {
    let lags = |pod: &Pod| listener.has_login() && anonymous_ports(&properties(pod)).contains(&listener.port);
    pods.iter().filter(|(_, pod)| lags(pod)).map(|(&node, _)| node).collect()
}
