//! The quorum's settings, from the node's.

use kraftd_config::broker as key;
use kraftd_raft::{Limits, RaftConfig, ReplicaKey, Timeouts, Voter};
use kraftd_wire::{Endpoint, NodeId, Uuid, millis};

use crate::shared::Shared;

pub(super) fn raft_config(shared: &Shared, directory_id: Uuid) -> RaftConfig {
    let config = &shared.config;
    let settings = &shared.config.settings;
    let listener_name = config.controller_listener_name.clone();
    let static_voter = |(id, endpoint): (&NodeId, &Endpoint)| {
        Voter::new(ReplicaKey::any_directory(*id), [(listener_name.clone(), endpoint.clone())].into())
    };
    let listeners = config.controller_listeners.iter();
    // Kafka allows 0, with which a timer would never let the thread rest.
    let timeout = |key| millis(settings.get::<i32>(key).max(1));
    RaftConfig {
        cluster_id: shared.cluster_id.clone(),
        local: ReplicaKey { id: shared.id, directory_id },
        may_vote: config.roles.is_controller(),
        listeners: listeners
            .filter_map(|listener| Some((listener.name.clone(), listener.advertised.clone()?)))
            .collect(),
        static_voters: config.voters.iter().map(static_voter).collect(),
        listener_name,
        bootstrap_servers: config.bootstrap_servers.clone(),
        auto_join: settings.get(key::CONTROLLER_QUORUM_AUTO_JOIN_ENABLE),
        timeouts: Timeouts {
            fetch: timeout(key::CONTROLLER_QUORUM_FETCH_TIMEOUT_MS),
            election: timeout(key::CONTROLLER_QUORUM_ELECTION_TIMEOUT_MS),
            election_backoff_max: timeout(key::CONTROLLER_QUORUM_ELECTION_BACKOFF_MAX_MS),
            request: timeout(key::CONTROLLER_QUORUM_REQUEST_TIMEOUT_MS),
            retry_backoff: timeout(key::CONTROLLER_QUORUM_RETRY_BACKOFF_MS),
        },
        limits: Limits {
            fetch_bytes: settings.get(key::CONTROLLER_QUORUM_FETCH_MAX_BYTES),
            fetch_snapshot_bytes: settings.get(key::CONTROLLER_QUORUM_FETCH_SNAPSHOT_MAX_BYTES),
            segment_bytes: settings.get(key::METADATA_LOG_SEGMENT_BYTES).unsigned_abs(),
            segment_ms: settings.get(key::METADATA_LOG_SEGMENT_MS),
            retention_bytes: settings.get(key::METADATA_MAX_RETENTION_BYTES).try_into().ok(),
            retention_ms: Some(settings.get(key::METADATA_MAX_RETENTION_MS)).filter(|ms| *ms >= 0),
        },
    }
}
