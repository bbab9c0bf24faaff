//! Changes to the quorum's voters (KIP-853).

use std::sync::Arc;

use kraftd_metadata::feature::KRAFT_VERSION;
use kraftd_protocol::add_raft_voter_request::Listener;
use kraftd_protocol::update_features_request::FeatureUpdateKey;
use kraftd_protocol::{AddRaftVoterRequest, RemoveRaftVoterRequest, UpdateFeaturesRequest};
use kraftd_wire::{Endpoint, ErrorCode, NodeId, Uuid};

use super::client::{Client, REQUEST_TIMEOUT_MS};
use crate::checks::Event;
use crate::cluster::Cluster;
use crate::network::endpoint;
use crate::plan::{CONTROLLER_LISTENER, CONTROLLER_PORT};

/// Makes the quorum dynamic, and then takes one voter out and puts it back, in turn.
pub async fn change(client: &mut Client, removed: &mut Option<NodeId>) {
    let cluster = client.cluster.clone();
    upgrade(client).await;
    let id = removed.unwrap_or_else(|| client.pick(&cluster.plan.controllers));
    if removed.replace(id).is_none() {
        remove(client, id, cluster.machines[&id].directory_id()).await;
    } else if add(client, id).await {
        *removed = None;
    }
}

/// Ends once every voter knows the others by their disks, which is when one may lose its own.
pub async fn make_dynamic(client: &mut Client) {
    let cluster = client.cluster.clone();
    let knows = |id| cluster.machines[id].node().is_some_and(|node| node.shared().quorum.get().kraft_version == 1);
    while !cluster.plan.controllers.iter().all(knows) {
        upgrade(client).await;
        client.back_off().await;
    }
}

/// Puts a voter's new disk in the place of the one that it lost.
pub async fn replace_disk(cluster: &Arc<Cluster>, id: NodeId, lost: Uuid) {
    let client = &mut Client::new(cluster, "operator".to_owned());
    while !(remove(client, id, lost).await && add(client, id).await) {
        client.back_off().await;
    }
    cluster.findings.reach(Event::VoterDiskReplaced);
}

async fn upgrade(client: &mut Client) {
    let feature_updates =
        vec![FeatureUpdateKey { feature: KRAFT_VERSION.into(), max_version_level: 1, ..Default::default() }];
    let request = UpdateFeaturesRequest { timeout_ms: REQUEST_TIMEOUT_MS, feature_updates, ..Default::default() };
    client.call_any(&request, 2).await;
}

async fn remove(client: &mut Client, voter_id: NodeId, voter_directory_id: Uuid) -> bool {
    let request = RemoveRaftVoterRequest { cluster_id: None, voter_id, voter_directory_id, ..Default::default() };
    let error = client.call_any(&request, 0).await.map(|response| response.error_code);
    is_done(client, error, ErrorCode::VOTER_NOT_FOUND)
}

async fn add(client: &mut Client, voter_id: NodeId) -> bool {
    let Endpoint { host, port } = endpoint(voter_id, CONTROLLER_PORT);
    let request = AddRaftVoterRequest {
        cluster_id: None,
        timeout_ms: REQUEST_TIMEOUT_MS,
        voter_id,
        voter_directory_id: client.cluster.machines[&voter_id].directory_id(),
        listeners: vec![Listener { name: CONTROLLER_LISTENER.into(), host, port, ..Default::default() }],
        ..Default::default()
    };
    let error = client.call_any(&request, 0).await.map(|response| response.error_code);
    is_done(client, error, ErrorCode::DUPLICATE_VOTER)
}

/// Whether the change has been made, by this request or by an earlier one whose answer was lost.
fn is_done(client: &Client, error: Option<ErrorCode>, done_before: ErrorCode) -> bool {
    if error == Some(ErrorCode::NONE) {
        client.cluster.findings.reach(Event::VoterChange);
    }
    error == Some(ErrorCode::NONE) || error == Some(done_before)
}
