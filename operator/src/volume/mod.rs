//! How a volume gets its identity and keeps it.
//!
//! The operator keeps a [`Record`] on each claim and puts an [`Order`] on each pod. The agent in the pod carries
//! out the order and answers with a [`Finding`]. A node serves only under [`Order::Serve`], which is given only after
//! the claim says [`State::Formed`]; so a volume that has held data is never formatted without a new decision.
//!
//! These types are stored, and cross between versions of the operator and of the image: only add optional fields.

mod balancing;
mod ledger;
mod roster;
mod stores;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

pub use balancing::{Balancing, Outcome, Round};
pub use ledger::{Ledger, Recovery, Seat};
pub use roster::{CONTROLLER_POOL, DATA, FIRST_CONTROLLER_ID, Member, Mount, Role, Roster};
pub use stores::{Cut, Owner, Permit, Restoration, Tenure, Tiering};

/// Where a cluster runs. Its metadata holds host names that are made of these, so volumes that turn up elsewhere are a
/// copy, whose nodes would dial the original's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Home {
    pub namespace: String,
    pub cluster: String,
}

impl std::fmt::Display for Home {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.namespace, self.cluster)
    }
}

/// What is decided once, when a cluster is founded. Every claim and every volume holds a copy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Founding {
    pub cluster_id: String,
    pub controllers: i32,
    pub combined: bool,
    pub replication_factor: i32,
    pub min_isr: i32,
    /// The image for as long as the spec names none.
    pub default_image: String,
    pub default_apache_kafka_image: String,
    /// The first `metadata.version`; by default the newest that the image knows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub metadata_version: Option<String>,
    /// The first levels of other features, where the spec had any.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub features: BTreeMap<String, i32>,
    /// Where it was founded. The ledger says where it has run since.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub home: Option<Home>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restore: Option<Restoration>,
}

/// What the operator knows of a volume.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    #[serde(flatten)]
    pub state: State,
    pub founding: Founding,
}

/// Where a volume is in its life.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "state", rename_all_fields = "camelCase")]
pub enum State {
    /// It holds nothing, and the cluster may remember more of its node than that.
    Empty {
        /// For a voter: where the metadata log ended once the loss was known.
        lost_at: Option<i64>,
    },
    /// It may be formatted. No node has served from it.
    Granted,
    /// It is formatted, and its node may have served from it.
    Formed { directory_id: String },
    /// It has left its node, or its node the cluster. It is taken up again if they return. One with an empty id is
    /// about to be deleted.
    Retired { directory_id: String },
}

/// The ids in a volume's `meta.properties`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Stamp {
    pub cluster_id: String,
    pub node_id: i32,
    pub directory_id: String,
}

impl Stamp {
    /// Says how this differs from the ids that are expected, if it does.
    pub fn mismatch(&self, cluster_id: &str, node_id: i32, directory_id: Option<&str>) -> Option<String> {
        if self.cluster_id != cluster_id {
            return Some(format!("belongs to cluster {}, but this is cluster {cluster_id}", self.cluster_id));
        }
        if self.node_id != node_id {
            return Some(format!("belongs to node {}, but this is node {node_id}", self.node_id));
        }
        let expected = directory_id.filter(|expected| *expected != self.directory_id)?;
        Some(format!("has the directory id {}, but this node's volume has {expected}", self.directory_id))
    }
}

/// What a pod may do with its volume.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "order")]
pub enum Order {
    /// Report what it holds, and wait.
    Inspect,
    /// Format it if it is empty, report, and wait.
    Format { founding: Founding },
    /// The same for those of a node's several volumes that have these log directories. An image that knows of only one
    /// volume does not know this order either, and so formats nothing.
    FormatSome { founding: Founding, directories: Vec<String> },
    /// Fill all its volumes from the founding's backup, report, and wait. While the founding has no cut, only report the
    /// restore point that it would use. An image that cannot restore does not know this order, and so formats nothing.
    Restore { founding: Founding },
    /// Run the node, if the volume bears this stamp. Its rack and addresses are known only once it is scheduled.
    Serve {
        stamp: Stamp,
        rack: Option<String>,
        advertised: Option<String>,
        founding: Founding,
        ledger: Option<Box<Ledger>>,
        /// Its other volumes, by name.
        #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
        further: BTreeMap<String, Companion>,
        /// That of a broker which tiers.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        permit: Option<Permit>,
    },
}

/// A further volume of a node that is to serve.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Companion {
    pub directory: String,
    /// Without one, the node runs with this directory offline.
    pub directory_id: Option<String>,
}

/// How long the list of replicas in a report may be.
pub const MOST_LISTED_BYTES: usize = 768 << 10;

/// What a pod reports beside its [`Finding`], in the same message.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Further {
    /// What the other volumes hold, by log directory.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub holdings: BTreeMap<String, Holding>,
    /// The names of the further volumes that the node last served with, as its first volume has them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub served_with: Vec<String>,
    /// The folders of the replicas on those volumes, by log directory. They are told only if the first volume is empty.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub replicas: BTreeMap<String, BTreeSet<String>>,
    /// The time of the restore point that it was asked to look for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub point: Option<String>,
}

/// What a pod found on a further volume.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Holding {
    Empty,
    Formatted(Stamp, Logs),
    Unusable(String),
}

/// The most that a formatted volume would cost if it left.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Logs {
    None,
    Strays,
    Replicas,
}

/// What a pod found on its volume. It travels as a container's termination message.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "found")]
pub enum Finding {
    Empty,
    Formatted { stamp: Stamp, founding: Option<Box<Founding>>, ledger: Option<Box<Ledger>>, reach: Option<Reach> },
    Unusable { reason: String },
}

/// How far a volume's metadata log reaches, as `kraftd storage recover-quorum --dry-run --json` prints it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reach {
    pub epoch: i32,
    pub end: i64,
    /// Apache Kafka keeps no note of this.
    pub committed: Option<i64>,
    /// The node has met a quorum that lacks some of it, and will not start.
    pub diverged: bool,
}
