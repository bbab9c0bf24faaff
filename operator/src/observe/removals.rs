//! Reads the Secret that lists the users who were deleted while their cluster could not be told.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::Secret;
use kraftd_wire::NodeId;
use kube::{Api, Client};

use super::{Phase, Pod};
use crate::api_server::explain;
use crate::names::Names;

/// The entry with the users, one a line: the cluster's own by their names in Kafka, and the tenants' as `NAMESPACE/NAME`.
pub const USERS: &str = "removed-users";

pub fn is_tenants(user: &str) -> bool {
    user.contains('/')
}

/// `None` if the Secret is no such list.
pub fn listed(secret: &Secret) -> Option<BTreeSet<String>> {
    let list = secret.data.as_ref()?.get(USERS)?;
    Some(String::from_utf8_lossy(&list.0).lines().map(str::to_owned).collect())
}

/// Whether clients can get in by any broker.
pub fn serves_clients(names: &Names, pods: &BTreeMap<NodeId, Pod>) -> bool {
    pods.iter().any(|(&node, pod)| names.is_broker(node) && pod.phase == Phase::Ready && !pod.is_closed)
}

/// The listed users. A cluster that serves clients has them removed as it runs, so for it nothing is read.
pub async fn pending(client: &Client, names: &Names, pods: &BTreeMap<NodeId, Pod>) -> Result<BTreeSet<String>, String> {
    if serves_clients(names, pods) {
        return Ok(BTreeSet::new());
    }
    let secret = Api::<Secret>::namespaced(client.clone(), &names.namespace).get_opt(&names.removed_users()).await;
    Ok(secret.map_err(|error| explain(&error))?.as_ref().and_then(listed).unwrap_or_default())
}
