//! What a user can say about nodes that come and go.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::values::is_default;

/// How partitions are moved: when brokers come and go, and to even out their traffic.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Rebalance {
    /// By default true: partitions are spread evenly after each change of the brokers, and when this turns true.
    /// A leaving broker is drained either way.
    #[serde(default, skip_serializing_if = "is_default")]
    pub enabled: Option<bool>,

    /// How fast each broker sends, and receives, the replicas that move. By default 50Mi.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 16), extend("x-kubernetes-validations" = [{
        "rule": "self.matches('^[1-9][0-9]{0,5}(k|Ki|Mi?|Gi?)$')",
        "message": "give bytesPerSecond as a whole number and a unit, such as 500Ki, 50Mi or 1Gi",
    }]))]
    pub bytes_per_second: Option<String>,

    /// Any change of this text spreads the partitions once: busy topics by their traffic, and the others by count and
    /// size. The current time is a good value. Removing it cancels the moves that have not begun.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 64))]
    pub requested_at: Option<String>,

    /// If true, partitions are spread by traffic whenever a broker stays a quarter above the mean for five minutes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub continuous: bool,
}

impl Rebalance {
    pub fn is_enabled(&self) -> bool {
        self.enabled != Some(false)
    }
}

/// When claims are deleted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Retention {
    /// When the KafkaCluster is deleted. By default Retain.
    #[serde(default, skip_serializing_if = "is_default")]
    pub when_deleted: Option<Fate>,

    /// When a node has been emptied and has left. By default Delete.
    #[serde(default, skip_serializing_if = "is_default")]
    pub when_scaled: Option<Fate>,
}

/// What becomes of a claim: `Retain` or `Delete`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Fate {
    Retain,
    Delete,
}
