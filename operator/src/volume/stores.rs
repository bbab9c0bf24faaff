//! What a cluster must remember of its object stores, also while it is down.

use std::collections::BTreeSet;

use kraftd_api::ObjectStore;
use serde::{Deserialize, Serialize};

/// What tells this cluster from a copy of it, to a store. A copy has the same cluster id, but other claims.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Owner {
    pub text: String,
    /// The UIDs of some of the claims. On claims of which none is listed, the text is another cluster's.
    pub claims: BTreeSet<String>,
}

/// The store that the nodes tier to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Tiering {
    pub store: ObjectStore,
    pub tenure: Tenure,
    /// It has left the spec. It is remembered for a topic that begins to use it before the last node has restarted.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_off: bool,
}

/// How a cluster stands to the path that it tiers to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Tenure {
    /// No node has been seen to work with it.
    Untried,
    /// A node has found it to be this cluster's.
    Claimed,
    /// The volumes are a copy of the cluster that chose it, or a node has found it to be another's.
    Foreign,
}

/// Lets one pod use the stores as their owner. A backup tool may restore a pod with its annotations, but not its UID.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Permit {
    pub owner: String,
    pub pod_uid: String,
}

/// The backup that a cluster is founded from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Restoration {
    pub store: ObjectStore,
    /// As the spec has it.
    pub time: Option<String>,
    /// A digest of the brokers and their volumes. With others, the restore must start over.
    pub shape: String,
    /// No volume is filled until every claim has it.
    pub cut: Option<Cut>,
}

/// What all nodes must agree on, since each restores by itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Cut {
    /// That of the restore point.
    pub time: String,
    /// As `kraftd storage restore --brokers` takes them.
    pub brokers: String,
}
