//! A topic as a resource.
#![expect(clippy::duplicated_attributes, reason = "printer columns of one type look like duplicates")]

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Setting;
use crate::values::{any_object, is_default};

/// The KafkaCluster, in the same namespace, that a resource belongs to. It cannot change.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "self == oldSelf",
    "message": "a resource cannot move to another cluster: create a new one there",
}]))]
pub struct ClusterReference {
    /// The name of a KafkaCluster in this namespace.
    #[schemars(length(min = 1, max = 36))]
    pub name: String,
}

/// The topic that is wanted. One that exists already is adopted.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "kraftd.io",
    version = "v1alpha1",
    kind = "KafkaTopic",
    doc = "A topic of a KafkaCluster.",
    namespaced,
    shortname = "kft",
    status = "KafkaTopicStatus",
    annotation("helm.sh/resource-policy", "keep"),
    printcolumn(name = "Cluster", type_ = "string", json_path = ".spec.cluster.name"),
    printcolumn(name = "Partitions", type_ = "integer", json_path = ".status.partitions"),
    printcolumn(name = "Replicas", type_ = "integer", json_path = ".status.replicas"),
    printcolumn(name = "Ready", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].status"#),
    printcolumn(name = "State", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].reason"#),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.topicName) == has(oldSelf.topicName) && (!has(self.topicName) || self.topicName == oldSelf.topicName)",
    "message": "Kafka cannot rename a topic: put topicName back, and create another KafkaTopic",
}]))]
pub struct KafkaTopicSpec {
    pub cluster: ClusterReference,

    /// The topic's name in Kafka, if it is not the resource's. It cannot change.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 249), extend("x-kubernetes-validations" = [
        {"rule": "self.matches('^[A-Za-z0-9._-]+$')", "message": "a topic's name has letters, digits, dots, dashes and underscores"},
        {
            "rule": "!(self in ['__consumer_offsets', '__transaction_state', '__share_group_state', '__cluster_metadata'])",
            "message": "Kafka manages this topic itself",
        },
    ]))]
    pub topic_name: Option<String>,

    /// It can only grow. Left out, a new topic gets the cluster's default, and an existing one keeps what it has.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(range(min = 1, max = 100_000))]
    pub partitions: Option<i32>,

    /// The replication factor. A change adds or drops replicas, at the cluster's `rebalance.bytesPerSecond`.
    /// Left out, it is treated as partitions is.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(range(min = 1, max = 1000))]
    pub replicas: Option<i32>,

    /// Kafka's topic settings by their own names. One that leaves this list goes back to its default. One that was
    /// never in it is left as it is.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(schema_with = "any_object")]
    pub config: BTreeMap<String, Setting>,

    /// What deleting this resource does to the topic and its records.
    #[serde(default, skip_serializing_if = "is_default")]
    pub when_deleted: WhenDeleted,
}

/// `Retain` leaves the topic and its records in Kafka, and `Delete` deletes them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum WhenDeleted {
    #[default]
    Retain,
    Delete,
}

/// The topic as it was last seen.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct KafkaTopicStatus {
    /// The generation of the spec that this describes; -1 before the first reconcile.
    pub observed_generation: i64,
    /// Kafka's id of the topic, once this resource manages it.
    pub topic_id: Option<String>,
    /// How many partitions it has.
    pub partitions: Option<i32>,
    /// The fewest replicas that a partition has.
    pub replicas: Option<i32>,
    /// The settings that this resource has set, and so resets when they leave the spec.
    #[serde(default)]
    pub managed_config: Vec<String>,
    /// Ready: the topic matches the spec.
    #[serde(default)]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}
