//! A topic as a resource.
#![expect(clippy::duplicated_attributes, reason = "printer columns of one type look like duplicates")]

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Setting;
use crate::values::{NAMESPACE_NAME, OBJECT_NAME, any_object, is_default};

/// The KafkaCluster that a resource belongs to. It cannot change.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "self == oldSelf",
    "message": "a resource cannot move to another cluster: create a new one there",
}]))]
pub struct ClusterReference {
    /// The name of a KafkaCluster.
    #[schemars(length(min = 1, max = 36))]
    pub name: String,

    /// Its namespace, by default this one. A cluster elsewhere must have this namespace among its `tenants`.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 63), regex(pattern = NAMESPACE_NAME))]
    pub namespace: Option<String>,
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
    printcolumn(name = "Topic", type_ = "string", json_path = ".status.topicName", priority = "1"),
    printcolumn(name = "Bytes", type_ = "integer", json_path = ".status.sizeBytes", priority = "1"),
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

    /// The topic's name in Kafka, if it is not the resource's. A tenant's prefix is put before it. It cannot change.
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

    /// KafkaUsers of this cluster that may read the topic. They need the right to their own groups.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 200))]
    pub readers: Vec<UserReference>,

    /// KafkaUsers of this cluster that may write to it.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 200))]
    pub writers: Vec<UserReference>,
}

/// A KafkaUser. It need not exist yet.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct UserReference {
    /// By default the topic's.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 63), regex(pattern = NAMESPACE_NAME))]
    pub namespace: Option<String>,

    /// The KafkaUser's name.
    #[schemars(length(max = 253), regex(pattern = OBJECT_NAME))]
    pub user: String,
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
    /// The topic's name in Kafka.
    pub topic_name: Option<String>,
    /// For a tenant: its prefix and its limits.
    pub tenancy: Option<String>,
    /// On a tenant's first KafkaTopic by name: the topics under its prefix that have no KafkaTopic. At most 100.
    pub kept_topics: Option<Vec<String>>,
    /// The readers and writers in this namespace that are no KafkaUsers of this cluster, as NAMESPACE/NAME.
    pub unknown_users: Option<Vec<String>>,
    /// For a tenant: the size of all replicas together, to two digits.
    pub size_bytes: Option<u64>,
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
