//! What a user can add to a node's pod.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{
    Affinity, Container, EnvVar, LocalObjectReference, PodSecurityContext, Toleration, TopologySpreadConstraint,
    Volume, VolumeMount,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::values::{OBJECT_NAME, is_default};

/// Additions to a node's pod. A change rolls the pods.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PodTemplate {
    /// Further labels. The operator's own win.
    #[serde(default, skip_serializing_if = "is_default")]
    pub labels: BTreeMap<String, String>,

    /// Further annotations. Those under kraftd.io/ are left out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub annotations: BTreeMap<String, String>,

    /// As in a pod.
    #[serde(default, skip_serializing_if = "is_default")]
    pub node_selector: Option<BTreeMap<String, String>>,

    /// As in a pod.
    #[serde(default, skip_serializing_if = "is_default")]
    pub affinity: Option<Affinity>,

    /// As in a pod.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tolerations: Option<Vec<Toleration>>,

    /// Replaces the default, which prefers different Kubernetes nodes and zones.
    #[serde(default, skip_serializing_if = "is_default")]
    pub topology_spread_constraints: Option<Vec<TopologySpreadConstraint>>,

    /// As in a pod.
    #[serde(default, skip_serializing_if = "is_default")]
    pub priority_class_name: Option<String>,

    /// As in a pod.
    #[serde(default, skip_serializing_if = "is_default")]
    pub image_pull_secrets: Option<Vec<LocalObjectReference>>,

    /// Replaces the default, which runs under the runtime's seccomp profile as user and group 1000, or as those that
    /// OpenShift assigns.
    #[serde(default, skip_serializing_if = "is_default")]
    pub security_context: Option<PodSecurityContext>,

    /// Further variables for the node's process.
    #[serde(default, skip_serializing_if = "is_default")]
    pub env: Vec<EnvVar>,

    /// How long a node may take to hand over its partitions and close its logs. By default 120.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(range(min = 1))]
    pub termination_grace_period_seconds: Option<i64>,

    /// Sidecars, as in a pod. One with no securityContext gets no privileges.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 16), transform = crate::additions::containers)]
    pub containers: Vec<Container>,

    /// As in a pod. They run before the operator's own. With restartPolicy: Always, one stays as a sidecar.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 16), transform = crate::additions::containers)]
    pub init_containers: Vec<Container>,

    /// Further volumes, as in a pod. They hold no logs.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 64), transform = crate::additions::volumes)]
    pub volumes: Vec<Volume>,

    /// Further mounts for the container that runs the node.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 64), transform = crate::additions::mounts)]
    pub volume_mounts: Vec<VolumeMount>,

    /// The pod's ServiceAccount, whose token is mounted unless that account says no. By default a pod has no token.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 253), regex(pattern = OBJECT_NAME))]
    pub service_account_name: Option<String>,
}
