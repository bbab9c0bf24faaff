//! A user as a resource: its credentials, rights and quotas.
#![expect(clippy::duplicated_attributes, reason = "printer columns of one type look like duplicates")]

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::ClusterReference;
use crate::values::{OBJECT_NAME, is_default};

/// The user that is wanted, under the resource's name. Deleting the resource removes the user from Kafka.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "kraftd.io",
    version = "v1alpha1",
    kind = "KafkaUser",
    doc = "A user of a KafkaCluster.",
    namespaced,
    shortname = "kfu",
    status = "KafkaUserStatus",
    annotation("helm.sh/resource-policy", "keep"),
    printcolumn(name = "Cluster", type_ = "string", json_path = ".spec.cluster.name"),
    printcolumn(name = "Authentication", type_ = "string", json_path = ".spec.authentication.type"),
    printcolumn(name = "Secret", type_ = "string", json_path = ".status.secretName"),
    printcolumn(name = "Ready", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].status"#),
    printcolumn(name = "State", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].reason"#),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
pub struct KafkaUserSpec {
    pub cluster: ClusterReference,

    pub authentication: UserAuthentication,

    /// The Secret that the operator keeps for the user's applications: by default of the resource's name.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 253), regex(pattern = OBJECT_NAME))]
    pub secret_name: Option<String>,

    /// All of the user's ACLs: any other that names the user is removed.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 1000))]
    pub acls: Vec<AclRule>,

    #[serde(default, skip_serializing_if = "is_default")]
    pub quotas: UserQuotas,
}

/// How the user proves who it is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "self.type == oldSelf.type", "message": "the type is part of the user's identity: create another KafkaUser"},
    {"rule": "self.type == 'Scram' || !has(self.passwordSecret)", "message": "only a Scram user has a password"},
    {"rule": "self.type != 'ServiceAccount' || !has(self.rotatedAt)", "message": "remove rotatedAt: Kubernetes renews a ServiceAccount's tokens"},
]))]
pub struct UserAuthentication {
    /// It cannot change.
    #[serde(rename = "type")]
    pub kind: UserCredential,

    /// Where the password comes from. That Secret needs the label `kraftd.io/password-for`, with this user's name or
    /// `ANY`. By default the operator makes one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub password_secret: Option<SecretKey>,

    /// Any change of this text replaces the password or certificate that the operator made.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 256))]
    pub rotated_at: Option<String>,
}

/// `Scram` for a password, `Tls` for a certificate from the cluster's CA for users, or `ServiceAccount` for the tokens of
/// the ServiceAccount with this name and namespace.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum UserCredential {
    #[default]
    Scram,
    Tls,
    ServiceAccount,
}

impl UserCredential {
    pub const ALL: [Self; 3] = [Self::Scram, Self::Tls, Self::ServiceAccount];
}

/// One entry of a Secret in the same namespace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SecretKey {
    /// The name of a Secret in this namespace.
    #[schemars(length(max = 253), regex(pattern = OBJECT_NAME))]
    pub name: String,
    /// By default `password`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub key: Option<String>,
}

/// Operations that the user may do on a resource, or may not.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AclRule {
    pub resource: AclResource,
    /// What the rule allows or denies.
    #[schemars(length(min = 1, max = 16))]
    pub operations: Vec<AclOperation>,
    /// The client's address, or a network in CIDR notation. By default any.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(min = 1, max = 64))]
    pub host: Option<String>,
    /// Whether this forbids, in spite of any rule that allows.
    #[serde(default, skip_serializing_if = "is_default")]
    pub deny: bool,
}

/// What a rule is about.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.name) == (self.type != 'Cluster')",
    "message": "give a name, or * for all, except for the Cluster, which has none",
}]))]
pub struct AclResource {
    #[serde(rename = "type")]
    pub kind: AclResourceType,
    /// `*` alone stands for all. It is no wildcard within a name: use `prefix`. A tenant's prefix is put before it.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(min = 1, max = 1024))]
    pub name: Option<String>,
    /// Whether the rule covers every name that starts with this one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub prefix: bool,
}

/// The kinds of resource that ACLs guard.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum AclResourceType {
    Topic = 2,
    Group = 3,
    Cluster = 4,
    TransactionalId = 5,
}

/// Kafka's operations. The one that nodes use among themselves cannot be given by name.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum AclOperation {
    All = 2,
    Read = 3,
    Write = 4,
    Create = 5,
    Delete = 6,
    Alter = 7,
    Describe = 8,
    DescribeConfigs = 10,
    AlterConfigs = 11,
    IdempotentWrite = 12,
}

/// What all of the user's clients together may use of each broker.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct UserQuotas {
    /// Bytes written a second.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(range(min = 1))]
    pub producer_byte_rate: Option<i64>,
    /// Bytes read a second.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(range(min = 1))]
    pub consumer_byte_rate: Option<i64>,
    /// Time spent on its requests, as a percentage of one thread.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(range(min = 1))]
    pub request_percentage: Option<i64>,
}

/// The user as it was last seen.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct KafkaUserStatus {
    /// The generation of the spec that this describes; -1 before the first reconcile.
    pub observed_generation: i64,
    /// The user's name in ACLs and in a cluster's superUsers.
    pub principal: Option<String>,
    /// For a tenant: its prefix and its limits.
    pub tenancy: Option<String>,
    /// On a tenant's first KafkaUser by name: the topics under its prefix that have no KafkaTopic. At most 100.
    pub kept_topics: Option<Vec<String>>,
    /// What it may do, by Kafka's names, with the topics that are shared with it. At most the first 100 are listed.
    #[serde(default)]
    pub rights: Vec<String>,
    /// For a tenant: the groups that it may join, as far as they have offsets. At most 50 are listed.
    #[serde(default)]
    pub groups: Vec<GroupLag>,
    /// The Secret that holds the user's credentials.
    pub secret_name: Option<String>,
    /// The `rotatedAt` that was last acted on.
    pub rotated_at: Option<String>,
    /// The id of the cluster in which the user has credentials.
    pub cluster_id: Option<String>,
    /// Ready: the Secret works, and the ACLs and quotas match the spec.
    #[serde(default)]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

/// How far a group is behind.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct GroupLag {
    /// Its name in Kafka.
    pub name: String,
    /// The records that it has yet to finish, to two digits.
    pub lag: u64,
}
