//! What a user asks for, and the rules by which the API server refuses a manifest.
#![expect(clippy::duplicated_attributes, reason = "printer columns of one type look like duplicates")]

use std::collections::BTreeMap;
use std::fmt;

use k8s_openapi::api::core::v1::{
    Affinity, Container, EnvVar, LocalObjectReference, PodSecurityContext, ResourceRequirements, Toleration,
    TopologySpreadConstraint, Volume, VolumeMount,
};
use kube::CustomResource;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use crate::{
    Authorization, BrokerStorage, Certificates, Engine, KafkaClusterStatus, Listener, Pool, Rebalance, Storage,
};

/// What Kubernetes takes for the name of a Secret, and of most other objects.
pub(crate) const OBJECT_NAME: &str = "^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$";

/// The settings that the operator derives or relies on, which `spec.config` may not hold.
pub const OWNED_SETTINGS: &[&str] = &[
    "advertised.listeners",
    "authorizer.class.name",
    "broker.id",
    "broker.rack",
    "controller.listener.names",
    "controller.quorum.auto.join.enable",
    "controller.quorum.bootstrap.servers",
    "controller.quorum.voters",
    "cordoned.log.dirs",
    "follower.replication.throttled.rate",
    "inter.broker.listener.name",
    "leader.replication.throttled.rate",
    "listener.security.protocol.map",
    "listeners",
    "log.dir",
    "log.dirs",
    "metadata.log.dir",
    "metadata.max.idle.interval.ms",
    "node.id",
    "process.roles",
    "security.inter.broker.protocol",
    "super.users",
];

/// The cluster that is wanted. Only `replicas` is required.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "kraftd.io",
    version = "v1alpha1",
    kind = "KafkaCluster",
    doc = "A Kafka cluster in KRaft mode.",
    namespaced,
    shortname = "kfc",
    status = "KafkaClusterStatus",
    annotation("helm.sh/resource-policy", "keep"),
    scale(
        spec_replicas_path = ".spec.replicas",
        status_replicas_path = ".status.replicas",
        label_selector_path = ".status.selector"
    ),
    printcolumn(name = "Ready", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].status"#),
    printcolumn(
        name = "Available",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Available")].status"#
    ),
    printcolumn(name = "Brokers", type_ = "integer", json_path = ".status.brokers"),
    printcolumn(name = "Up", type_ = "integer", json_path = ".status.readyBrokers"),
    printcolumn(name = "Leader", type_ = "integer", json_path = ".status.quorum.leaderId"),
    printcolumn(name = "Partitions", type_ = "integer", json_path = ".status.partitions.total"),
    printcolumn(name = "Under-replicated", type_ = "integer", json_path = ".status.partitions.underReplicated"),
    printcolumn(name = "Offline", type_ = "integer", json_path = ".status.partitions.offline"),
    printcolumn(name = "State", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].reason"#),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(
        name = "Message",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Ready")].message"#,
        priority = "1"
    )
)]
#[serde(rename_all = "camelCase")]
pub struct KafkaClusterSpec {
    /// The number of brokers in the pool named broker. `kubectl scale` sets it too. It may be 0 beside other pools.
    pub replicas: i32,

    /// Further brokers, with volumes, resources or settings of their own.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 32), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub pools: Vec<Pool>,

    /// The metadata quorum.
    #[serde(default, skip_serializing_if = "is_default")]
    pub controllers: Controllers,

    /// Each broker's volumes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub storage: BrokerStorage,

    /// Kafka's settings by their own names, for every node. Only those that Kafka cannot change at run time roll them.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(schema_with = "any_object")]
    pub config: BTreeMap<String, Setting>,

    /// The program that the nodes run: Kraftd, or ApacheKafka. A change rolls them, and keeps their volumes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub engine: Engine,

    /// The images of the two programs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub images: Images,

    /// The cluster's metadata.version, such as 4.4-IV2: by default the newest that its first image knows. It rises only
    /// when this is edited, and cannot be lowered.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 16), extend("x-kubernetes-validations" = [{
        "rule": "self.matches('^[0-9]+[.][0-9]+-IV[0-9]+$')",
        "message": "give a metadataVersion such as 4.4-IV2, or leave it out",
    }]))]
    pub metadata_version: Option<String>,

    /// The cluster's id, as `kraftd storage random-uuid` prints one. Random by default. It cannot change once
    /// the cluster has it.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 64), extend("x-kubernetes-validations" = [{
        "rule": "self.matches('^[A-Za-z0-9_-]{21}[AQgw]$')",
        "message": "set clusterId to the output of `kraftd storage random-uuid`, or leave it out",
    }]))]
    pub cluster_id: Option<String>,

    /// Whether to create a new cluster when no volume holds one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub bootstrap: Bootstrap,

    /// Gives each broker the rack of its Kubernetes node, and spreads the pods strictly over the racks.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rack: Option<Rack>,

    /// The ports for clients. By default there is one, named plain, on 9092, with no TLS and no login, for the
    /// cluster's own namespace.
    #[serde(default = "plain_listener")]
    #[schemars(length(min = 1, max = 16), extend(
        "x-kubernetes-list-type" = "map",
        "x-kubernetes-list-map-keys" = ["name"],
        "x-kubernetes-validations" = [{
            "rule": "self.all(a, self.exists_one(b, b.port == a.port))",
            "message": "give each listener a port of its own",
        }, {
            "rule": "self.all(a, !has(a.parentRefs) || !has(a.advertisedHost) || self.exists_one(b, has(b.parentRefs) \
                     && has(b.advertisedHost) && b.advertisedHost == a.advertisedHost \
                     && (has(b.advertisedPort) ? b.advertisedPort : 443) == (has(a.advertisedPort) ? a.advertisedPort : 443)))",
            "message": "give each Gateway listener an advertisedHost of its own",
        }],
    ))]
    pub listeners: Vec<Listener>,

    /// Present: ACLs are enforced.
    #[serde(default, skip_serializing_if = "is_default")]
    pub authorization: Option<Authorization>,

    /// The cluster's CAs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub certificates: Certificates,

    /// Each broker's CPU and memory.
    #[serde(default, skip_serializing_if = "is_default")]
    pub resources: ResourceRequirements,

    /// Additions to each broker's pod.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pod_template: PodTemplate,

    /// Overrides for single nodes.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 1024), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["id"]))]
    pub nodes: Vec<NodeOverride>,

    /// How partitions are moved when brokers come and go.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rebalance: Rebalance,

    /// Any change of this text rolls every node. The current time is a good value.
    #[serde(default, skip_serializing_if = "is_default")]
    pub restarted_at: Option<String>,

    /// While true, nothing is rolled, added, removed, moved, grown or formatted. Lost pods are still recreated.
    #[serde(default, skip_serializing_if = "is_default")]
    pub paused: bool,

    /// While true, the cluster has no pods. Its volumes stay.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stopped: bool,
}

/// The metadata quorum.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!has(self.combined) || !self.combined || !(has(self.storage) || has(self.resources) || has(self.podTemplate))",
    "message": "combined controllers run in the brokers' pods: move storage, resources and podTemplate up to spec",
}]))]
pub struct Controllers {
    /// The number of voters: by default 3, or 1 for a cluster created with fewer than 3 brokers.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "self in [1, 3, 5, 7]",
        "message": "set controllers.replicas to 1, 3, 5 or 7: an even number survives no more faults than one fewer",
    }]))]
    pub replicas: Option<i32>,

    /// Whether brokers are the voters, in place of pods of their own. A change moves the quorum while it runs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub combined: bool,

    /// Each dedicated controller's volume. Its class is by default that of the brokers.
    #[serde(default, skip_serializing_if = "is_default")]
    pub storage: Storage,

    /// Each dedicated controller's CPU and memory.
    #[serde(default, skip_serializing_if = "is_default")]
    pub resources: ResourceRequirements,

    /// Additions to each dedicated controller's pod.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pod_template: PodTemplate,
}

/// The images of the two programs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Images {
    /// The kraftd image: by default the one that the operator ran when it created the cluster.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 512), extend("x-kubernetes-validations" = [{
        "rule": "self.matches('^[^[:space:]]+$')",
        "message": "give an image such as registry.example/kraftd:0.1.0, or leave it out",
    }]))]
    pub kraftd: Option<String>,

    /// For nodes whose engine is ApacheKafka: an image with the layout of apache/kafka.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 512), extend("x-kubernetes-validations" = [{
        "rule": "self.matches('^[^[:space:]]+$')",
        "message": "give an image such as apache/kafka:4.4.0, or leave it out",
    }]))]
    pub apache_kafka: Option<String>,
}

/// What holds for one node, in place of the cluster's own fields.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NodeOverride {
    /// Its node.id.
    #[schemars(range(min = 0))]
    pub id: i32,

    /// The program that it runs: Kraftd, or ApacheKafka.
    #[serde(default, skip_serializing_if = "is_default")]
    pub engine: Option<Engine>,

    /// This node leaves, and its id stays unused. Unless there are to be fewer nodes too, a new one takes its place.
    #[serde(default, skip_serializing_if = "is_default")]
    pub retire: bool,

    /// Rolls pass this node over.
    #[serde(default, skip_serializing_if = "is_default")]
    pub hold: bool,
}

/// Whether to create a new cluster when no volume holds one: `IfEmpty`, or `Never`, which waits for restored volumes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Bootstrap {
    #[default]
    IfEmpty,
    Never,
}

/// Where a broker's rack comes from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Rack {
    /// The label of Kubernetes nodes that names their rack, such as topology.kubernetes.io/zone.
    #[schemars(length(min = 1, max = 317))]
    pub topology_key: String,
}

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

/// The value of a Kafka setting: a string, a number or a boolean.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Setting(pub serde_json::Value);

impl Setting {
    /// Whether it is of a kind that a properties file can hold. A CRD's schema cannot say "any scalar".
    pub fn is_scalar(&self) -> bool {
        self.0.is_string() || self.0.is_number() || self.0.is_boolean()
    }
}

impl fmt::Display for Setting {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            serde_json::Value::String(text) => formatter.write_str(text),
            other => other.fmt(formatter),
        }
    }
}

fn plain_listener() -> Vec<Listener> {
    vec![Listener { name: "plain".to_owned(), port: 9092, ..Listener::default() }]
}

pub(crate) fn any_object(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
