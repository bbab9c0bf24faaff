//! What the operator reports.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::values::{any_object, is_default};

/// The cluster as the operator last saw it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct KafkaClusterStatus {
    /// The generation of the spec that this status is about; -1 before the first reconcile.
    #[serde(default)]
    pub observed_generation: i64,

    /// The cluster's id, once a volume has been formatted with it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cluster_id: Option<String>,

    /// Where clients connect.
    #[serde(default, skip_serializing_if = "is_default")]
    pub listeners: Vec<ListenerStatus>,

    /// Counts of the TLSRoutes of Gateway listeners. Absent if there are none.
    #[serde(default, skip_serializing_if = "is_default")]
    pub routes: Option<RouteCounts>,

    /// The number of brokers in all pools.
    #[serde(default, skip_serializing_if = "is_default")]
    pub brokers: Option<i32>,

    /// The number of those that serve clients.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ready_brokers: Option<i32>,

    /// The pools beside the one named broker, also those that have left the spec and still have brokers.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pools: Vec<PoolStatus>,

    /// The number of brokers in the pool named broker.
    #[serde(default, skip_serializing_if = "is_default")]
    pub replicas: Option<i32>,

    /// The number of those that serve clients.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ready_replicas: Option<i32>,

    /// The label selector of that pool's pods.
    #[serde(default, skip_serializing_if = "is_default")]
    pub selector: Option<String>,

    /// The metadata quorum. Absent while it has no leader.
    #[serde(default, skip_serializing_if = "is_default")]
    pub quorum: Option<QuorumStatus>,

    /// Counts of partitions. Absent while the cluster cannot be asked.
    #[serde(default, skip_serializing_if = "is_default")]
    pub partitions: Option<PartitionCounts>,

    /// Every broker and controller.
    #[serde(default, skip_serializing_if = "is_default")]
    pub nodes: Vec<NodeStatus>,

    /// The values in force, with defaults filled in.
    #[serde(default, skip_serializing_if = "is_default")]
    pub effective: Option<Effective>,

    /// The CAs that sign. An older Secret that is put back cannot take their place.
    #[serde(default, skip_serializing_if = "is_default")]
    pub certificate_authorities: Option<CertificateAuthorities>,

    /// The times that can be restored from spec.backup, once there are any.
    #[serde(default, skip_serializing_if = "is_default")]
    pub backup: Option<crate::BackupStatus>,

    /// The restore point that the cluster starts from, once it has been chosen.
    #[serde(default, skip_serializing_if = "is_default")]
    pub restore: Option<crate::RestoreStatus>,

    /// What a person should know, although it stops nothing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub warnings: Vec<String>,

    /// Available, Ready, Reconciling, Stalled, Rebalancing, QuorumHealthy, UnderReplicatedPartitions,
    /// UnderMinIsrPartitions, OfflinePartitions and DiskPressure; with their fields, TieringHealthy and BackupCurrent.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

impl KafkaClusterStatus {
    /// The condition of this type, if it has been reported.
    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.type_ == kind)
    }
}

/// A pool of brokers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PoolStatus {
    /// Its name in the spec.
    pub name: String,
    /// The number of its brokers.
    pub replicas: i32,
    /// The number of those that serve clients.
    pub ready_replicas: i32,
    /// Its last valid config. Absent if it has had none.
    #[serde(default, skip_serializing_if = "is_default")]
    pub config: Option<BTreeMap<String, String>>,
}

/// A listener for clients.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ListenerStatus {
    /// Its name in the spec.
    pub name: String,
    /// The value for a client's bootstrap.servers.
    pub bootstrap_servers: String,
}

/// Counts of TLSRoutes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RouteCounts {
    /// For each Gateway listener, one for each broker and one to bootstrap from.
    pub total: i32,
    /// Those that all their gateways have accepted.
    pub accepted: i32,
}

/// The metadata quorum, as its leader describes it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct QuorumStatus {
    pub leader_id: i32,
    pub voters: Vec<i32>,
}

/// Counts of partitions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PartitionCounts {
    /// Of all topics, the coordinators' own included.
    pub total: i32,
    /// Those with a replica outside the ISR.
    pub under_replicated: i32,
    /// Those that refuse writes at acks=all.
    pub under_min_isr: i32,
    /// Those with no leader.
    pub offline: i32,
}

/// A broker or controller.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NodeStatus {
    /// Its node.id.
    pub id: i32,
    /// Its process.roles.
    pub roles: Vec<String>,
    /// The name of its pod.
    pub pod: String,
    /// Its pool: broker, controller, or one of spec.pools.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pool: Option<String>,
    /// The name by which other nodes reach it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub host: Option<String>,
    /// Its volumes, if it has several.
    #[serde(default, skip_serializing_if = "is_default")]
    pub volumes: Vec<VolumeStatus>,
    /// Its broker.rack.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rack: Option<String>,
    /// The program that its pod runs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub engine: Option<crate::Engine>,
    /// The tag of that program's image.
    #[serde(default, skip_serializing_if = "is_default")]
    pub version: Option<String>,
    pub state: NodeState,
}

/// One of a broker's volumes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct VolumeStatus {
    /// Its name in the spec; the first is data.
    pub name: String,
    /// The name of its PersistentVolumeClaim.
    pub claim: String,
    pub state: VolumeState,
}

/// What a volume is doing. One that is Offline is lost or has failed, and its broker runs without it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum VolumeState {
    Pending,
    InUse,
    Leaving,
    Offline,
}

/// What a node is doing.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum NodeState {
    Pending,
    Starting,
    CatchingUp,
    Ready,
    Restarting,
    Leaving,
    Down,
    Stopped,
}

/// The values in force.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Effective {
    /// The number of voters.
    pub controllers: i32,
    /// Whether brokers are the voters.
    pub combined: bool,
    /// The kraftd image that the nodes get.
    pub image: String,
    /// The image of nodes whose engine is ApacheKafka.
    pub apache_kafka_image: String,
    /// The cluster's metadata.version, once it has been seen.
    #[serde(default, skip_serializing_if = "is_default")]
    pub metadata_version: Option<String>,
    /// The levels of the cluster's other features, once they have been seen.
    #[serde(default, skip_serializing_if = "is_default")]
    pub features: BTreeMap<String, i32>,
    /// The last valid spec.config, over the replication defaults that the cluster was created with.
    pub config: BTreeMap<String, String>,
    /// The fields of the spec that shape pods, as all pods last matched them. While the API server refuses the pods of
    /// a newer spec, lost ones are built from these.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(schema_with = "any_object")]
    pub pods: Option<serde_json::Value>,
}

/// The CAs that sign.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CertificateAuthorities {
    /// For the ports that nodes call each other on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub node: Option<Signer>,
    /// For listeners and users.
    #[serde(default, skip_serializing_if = "is_default")]
    pub client: Option<Signer>,
}

/// A CA that signs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Signer {
    /// The SHA-256 of its certificate.
    pub fingerprint: String,
    /// When it was made, or a replacement last took a step.
    pub since: String,
    /// Whether the CA that it replaces is still trusted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub trusts_previous: bool,
}
