//! What the ledger holds of balancing by traffic.

use kraftd_api::Rebalance;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Balancing {
    /// The last `requestedAt` that was taken up.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requested_at: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub round: Option<Round>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Outcome>,
}

/// One measurement and the moves that follow from it, while they are under way.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Round {
    /// That of the first ledger to hold it.
    pub serial: u64,
    /// False if `continuous` began it.
    pub is_requested: bool,
}

/// What the last round came to. It is put into words once, so that status does not change with the traffic.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    pub is_even: bool,
    pub message: String,
}

impl Balancing {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Whether the spec has a request that has not been taken up.
    pub fn is_asked(&self, rebalance: &Rebalance) -> bool {
        rebalance.requested_at.is_some() && rebalance.requested_at != self.requested_at
    }
}
