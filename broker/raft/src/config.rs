//! What a replica is told at its start.

use std::time::Duration;

use kraftd_wire::Endpoint;

use crate::{Listeners, ReplicaKey, VoterSet};

/// A replica's identity, how it finds the quorum, and its limits.
#[derive(Debug, Clone)]
pub struct RaftConfig {
    pub cluster_id: String,
    pub local: ReplicaKey,
    /// Whether the node has the controller role. Without it, it only ever observes.
    pub may_vote: bool,
    /// The listener through which this replica reaches the others.
    pub listener_name: String,
    /// Where the others reach this replica. Empty on a node that is only a broker.
    pub listeners: Listeners,
    /// `controller.quorum.voters`, which count until the log or a snapshot holds voters.
    pub static_voters: VoterSet,
    /// `controller.quorum.bootstrap.servers`.
    pub bootstrap_servers: Vec<Endpoint>,
    /// `controller.quorum.auto.join.enable`.
    pub auto_join: bool,
    pub timeouts: Timeouts,
    pub limits: Limits,
}

/// The `controller.quorum.*.ms` settings. The defaults are Kafka's.
#[derive(Debug, Clone, Copy)]
pub struct Timeouts {
    pub fetch: Duration,
    pub election: Duration,
    pub election_backoff_max: Duration,
    pub request: Duration,
    pub retry_backoff: Duration,
}

impl Default for Timeouts {
    fn default() -> Self {
        Self {
            fetch: Duration::from_secs(2),
            election: Duration::from_secs(1),
            election_backoff_max: Duration::from_secs(1),
            request: Duration::from_secs(2),
            retry_backoff: Duration::from_millis(20),
        }
    }
}

/// How much is sent at once, and how much of the log is kept. The defaults are Kafka's.
#[derive(Debug, Clone, Copy)]
pub struct Limits {
    pub fetch_bytes: i32,
    pub fetch_snapshot_bytes: i32,
    pub segment_bytes: u32,
    pub segment_ms: i64,
    /// Above this size of log and snapshots, what a later snapshot covers is deleted.
    pub retention_bytes: Option<u64>,
    /// What a snapshot of this age covers is deleted.
    pub retention_ms: Option<i64>,
}

impl Default for Limits {
    fn default() -> Self {
        const WEEK_MS: i64 = 7 * 24 * 60 * 60 * 1000;
        Self {
            fetch_bytes: 1 << 20,
            fetch_snapshot_bytes: 1 << 20,
            segment_bytes: 1 << 30,
            segment_ms: WEEK_MS,
            retention_bytes: Some(100 << 20),
            retention_ms: Some(WEEK_MS),
        }
    }
}
