//! The program that a node runs.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The program that a node runs: `Kraftd` or `ApacheKafka`. Both use the same volume, so a change is one roll.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Engine {
    #[default]
    Kraftd,
    ApacheKafka,
}
