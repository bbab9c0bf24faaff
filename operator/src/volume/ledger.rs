//! What the operator has decided or learnt since the founding, and could not ask a stopped cluster for.
//!
//! Every claim holds a copy, and the highest serial counts. A decision is acted on only once all claims have it, so it
//! outlives the loss of any of them. A node also stores the ledger that it starts under, for restores that bring back
//! claims without annotations.

use std::collections::{BTreeMap, BTreeSet};

use kraftd_api::Rebalance;
use kraftd_wire::NodeId;
use serde::{Deserialize, Serialize};

use super::{Balancing, Founding, Home, Owner, Roster, Tiering};

/// What the operator has decided or learnt since the founding.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Ledger {
    pub cluster_id: String,
    pub serial: u64,
    /// Where the quorum's voters are found, as its log has them. Release 0.1.0 did not record that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub home: Option<Home>,
    /// What each node is. Release 0.1.0 did not record that.
    #[serde(with = "super::roster::grouped", skip_serializing_if = "BTreeMap::is_empty")]
    pub nodes: Roster,
    /// `kraft.version` 1 is committed.
    pub dynamic: bool,
    /// The voters that were last seen committed.
    pub voters: Vec<Seat>,
    /// The nodes with the controller role. A node enters before it can be a voter, and leaves after it has been one.
    #[serde(with = "ids")]
    pub controllers: BTreeSet<NodeId>,
    /// The brokers that have joined.
    #[serde(with = "ids")]
    pub brokers: BTreeSet<NodeId>,
    /// The brokers that the operator may have cordoned.
    #[serde(with = "ids")]
    pub draining: BTreeSet<NodeId>,
    /// The nodes that hold nothing any more, and are being removed.
    #[serde(with = "ids")]
    pub retiring: BTreeSet<NodeId>,
    /// The brokers have changed since the partitions were last spread.
    pub uneven: bool,
    #[serde(skip_serializing_if = "Balancing::is_empty")]
    pub balancing: Balancing,
    /// The brokers that move replicas between their own volumes, and so may have one cordoned.
    #[serde(with = "ids", skip_serializing_if = "BTreeSet::is_empty")]
    pub shuffling: BTreeSet<NodeId>,
    /// The cluster-wide settings that the operator may have set, and so may remove.
    pub settings: BTreeSet<String>,
    /// The same for the brokers of each pool.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub pool_settings: BTreeMap<String, BTreeSet<String>>,
    /// The ports that NodePort listeners last had: by the listener's name, and then by node id or `bootstrap`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub node_ports: BTreeMap<String, BTreeMap<String, u16>>,
    pub recovery: Option<Recovery>,
    /// The serial at which the quorum was last founded anew. A volume that comes back with an older one has the log of
    /// another quorum.
    pub founded_at: u64,
    /// From when the cluster first uses a store.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<Owner>,
    /// It follows `spec.tieredStorage`, as far as no tiered records are lost by that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tiering: Option<Tiering>,
}

/// A voter.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Seat {
    pub node_id: i32,
    pub directory_id: Option<String>,
}

/// The decision to found the quorum anew from one node's log: a person's, or the operator's for a copy.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Recovery {
    pub node_id: i32,
    /// That of the first ledger to hold the decision.
    pub serial: u64,
    /// The volumes have come from another home, whose addresses the metadata has until every broker has registered.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub moves: bool,
}

impl Ledger {
    pub fn first(founding: &Founding) -> Self {
        Self {
            cluster_id: founding.cluster_id.clone(),
            home: founding.home.clone(),
            voters: founding.voters().map(|voter| Seat { node_id: voter.0, directory_id: None }).collect(),
            controllers: founding.voters().collect(),
            ..Self::default()
        }
    }

    pub fn has_voter(&self, node: NodeId) -> bool {
        self.voters.iter().any(|seat| seat.node_id == node.0)
    }

    /// Whether the operator has a reason to move partitions.
    pub fn moves_partitions(&self, rebalance: &Rebalance) -> bool {
        !self.draining.is_empty() || self.spreads_partitions(rebalance)
    }

    /// Whether it has one other than a broker that leaves.
    pub fn spreads_partitions(&self, rebalance: &Rebalance) -> bool {
        let is_asked = self.balancing.is_asked(rebalance) && !self.brokers.is_empty();
        self.uneven && rebalance.is_enabled() || self.balancing.round.is_some() || is_asked
    }

    /// Without what grows with the brokers, since it comes back in a termination message of at most 4 KiB.
    pub fn for_disk(&self) -> Box<Self> {
        Box::new(Self {
            nodes: Roster::default(),
            brokers: BTreeSet::new(),
            draining: BTreeSet::new(),
            retiring: BTreeSet::new(),
            shuffling: BTreeSet::new(),
            node_ports: BTreeMap::new(),
            uneven: false,
            balancing: Balancing::default(),
            ..self.clone()
        })
    }
}

mod ids {
    use serde::{Deserializer, Serializer};

    use super::*;

    pub fn serialize<S: Serializer>(ids: &BTreeSet<NodeId>, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(ids.iter().map(|id| id.0))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<BTreeSet<NodeId>, D::Error> {
        Ok(Vec::deserialize(deserializer)?.into_iter().map(NodeId).collect())
    }
}
