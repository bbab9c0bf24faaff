//! What the Kubernetes around a cluster demands of its pods and policies. None of it restarts a pod.

use std::collections::BTreeSet;

use clap::{ArgAction, Args};
use k8s_openapi::api::core::v1::ResourceRequirements;
use k8s_openapi::api::networking::v1::NetworkPolicyPeer;
use kube::core::Selector;
use serde::de::DeserializeOwned;

/// What the chart says for all clusters.
#[derive(Args, Clone, Debug)]
pub struct Platform {
    /// Whether each cluster gets NetworkPolicies
    #[arg(long, action = ArgAction::Set, default_value_t = true)]
    pub network_policies: bool,
    /// Admit this NetworkPolicy peer, in JSON, to the nodes' metrics; may be repeated
    #[arg(long = "metrics-peer", value_parser = from_json::<NetworkPolicyPeer>)]
    pub metrics_peers: Vec<NetworkPolicyPeer>,
    /// Let Istio's ambient mode through the NetworkPolicies
    #[arg(long)]
    pub istio_ambient: bool,
    /// Whether the operator may read namespaces, without which no cluster has tenants
    #[arg(long, action = ArgAction::Set, default_value_t = true)]
    pub read_namespaces: bool,
    /// Name no user or group in pods, since admission assigns them, as on OpenShift
    #[arg(long)]
    pub assigned_user_ids: bool,
    /// The requests and limits, in JSON, of nodes for which neither the spec nor a LimitRange has any
    #[arg(long, value_parser = from_json::<ResourceRequirements>, default_value = "{}")]
    pub default_resources: ResourceRequirements,
}

impl Default for Platform {
    fn default() -> Self {
        Self {
            network_policies: true,
            metrics_peers: Vec::new(),
            istio_ambient: false,
            read_namespaces: true,
            assigned_user_ids: false,
            default_resources: ResourceRequirements::default(),
        }
    }
}

fn from_json<T: DeserializeOwned>(text: &str) -> serde_json::Result<T> {
    serde_json::from_str(text)
}

/// The platform, and the rules of one cluster's namespace.
#[derive(Clone, Debug, Default)]
pub struct Site {
    pub platform: Platform,
    pub operator_namespace: String,
    /// The pods whose egress is limited by NetworkPolicies other than the cluster's own.
    pub confined: Vec<Selector>,
    /// The resources, such as `cpu`, for which a LimitRange gives containers a default.
    pub ranged: BTreeSet<String>,
}
