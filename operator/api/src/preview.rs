//! The question that `kubectl kraftd preview` puts to the operator, and the answer.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::values::any_object;

/// What to preview.
#[derive(CustomResource, Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "kraftd.io",
    version = "v1alpha1",
    kind = "KafkaPreview",
    doc = "Asks what a spec would do to a KafkaCluster. `kubectl kraftd preview` creates it, and deletes it again.",
    namespaced,
    status = "KafkaPreviewStatus"
)]
#[serde(rename_all = "camelCase")]
pub struct KafkaPreviewSpec {
    /// The name of a KafkaCluster in this namespace. It need not exist.
    #[schemars(regex(pattern = "^[a-z]([-a-z0-9]{0,34}[a-z0-9])?$"))]
    pub cluster: String,

    /// The whole spec that it would have.
    #[schemars(schema_with = "any_object")]
    pub proposed: serde_json::Value,
}

/// The operator's answer. It is given once.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct KafkaPreviewStatus {
    /// What would happen.
    #[schemars(schema_with = "any_object")]
    pub forecast: Forecast,
}

/// What would happen if a spec were applied now.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Forecast {
    /// There is no such KafkaCluster yet.
    pub is_new: bool,
    /// The paths of the fields that differ from the stored spec.
    pub edited: Vec<String>,
    /// In the order in which they begin.
    pub changes: Vec<Change>,
    /// What the changes that are held wait for.
    pub held_by: Vec<Cause>,
    pub refusals: Vec<Cause>,
    /// Why there may be more changes than these.
    pub incomplete: Option<String>,
    /// What could not be known, and what was taken for granted in its place.
    pub assumptions: Vec<String>,
    /// Those that the status would gain.
    pub warnings: Vec<String>,
}

/// One thing that the operator would do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Change {
    pub action: Deed,
    /// The pod, claim or setting.
    pub object: String,
    pub message: String,
    /// What a move copies.
    pub bytes: u64,
    /// `Safe`, `Irreversible` or `Destructive`.
    pub risk: Verdict,
    /// It happens only once [`Forecast::held_by`] is out of the way.
    pub is_held: bool,
}

/// The kinds of change.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Deed {
    SetLive,
    SetByRestart,
    AddPod,
    StartPod,
    RestartPod,
    StopPod,
    RemovePod,
    CreateVolume,
    GrowVolume,
    RetainVolume,
    ReuseVolume,
    DeleteVolume,
    MoveBetweenBrokers,
    MoveBetweenVolumes,
    AddVoter,
    RemoveVoter,
    RaiseFeature,
    ReplaceCa,
    DeleteRecords,
    RemoveTenants,
    /// Also one that only a newer operator knows.
    #[serde(other)]
    Other,
}

/// A reason and a message, as a condition has them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cause {
    pub reason: String,
    pub message: String,
}

/// From the mildest to the gravest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Verdict {
    Safe,
    /// It cannot be undone, and loses nothing.
    Irreversible,
    /// It deletes a disk or records.
    Destructive,
    Incomplete,
    Refused,
}

impl Forecast {
    pub fn incomplete(why: impl Into<String>) -> Self {
        Self { incomplete: Some(why.into()), ..Self::default() }
    }

    /// The gravest that applies. Changes that are held count, since nothing will ask again before they happen.
    pub fn verdict(&self) -> Verdict {
        let refused = (!self.refusals.is_empty()).then_some(Verdict::Refused);
        let incomplete = self.incomplete.as_ref().map(|_| Verdict::Incomplete);
        self.changes.iter().map(|change| change.risk).chain(refused).chain(incomplete).max().unwrap_or(Verdict::Safe)
    }

    pub fn bytes_moved(&self) -> u64 {
        self.changes.iter().fold(0, |sum, change| sum.saturating_add(change.bytes))
    }

    /// The objects of the changes of one kind, in order.
    pub fn objects(&self, action: Deed) -> Vec<&str> {
        self.changes.iter().filter(|change| change.action == action).map(|change| &*change.object).collect()
    }
}
