//! What a user asks for, and the rules by which the API server refuses a manifest.
#![expect(clippy::duplicated_attributes, reason = "printer columns of one type look like duplicates")]

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::ResourceRequirements;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::values::{any_object, is_default};
use crate::{
    Authorization, Backup, BrokerStorage, Certificates, Engine, KafkaClusterStatus, Listener, ObjectStore, PodTemplate,
    Pool, Rebalance, Restore, Setting, Storage, TOP_LEVEL_POOL, Tenants,
};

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

    /// The levels of Kafka's other features, such as share.version. A new cluster gets Kafka's defaults for the rest. A
    /// level rises only when this is edited, and cannot be lowered.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("maxProperties" = 16))]
    pub features: BTreeMap<String, i32>,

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

    /// Other namespaces that may have topics and users here. The first entry that matches a namespace counts.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 64))]
    pub tenants: Vec<Tenants>,

    /// Where topics with remote.storage.enable keep their closed segments. A change rolls the nodes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tiered_storage: Option<ObjectStore>,

    /// Present: a pod copies records, topics, ACLs and offsets to this store as they come. It restarts no node.
    #[serde(default, skip_serializing_if = "is_default")]
    pub backup: Option<Backup>,

    /// The backup that a new cluster starts from. It changes nothing in one that exists.
    #[serde(default, skip_serializing_if = "is_default")]
    pub restore: Option<Restore>,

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

impl KafkaClusterSpec {
    /// The name and the number of brokers of each pool, the top level's first.
    pub fn pool_sizes(&self) -> impl Iterator<Item = (&str, i32)> {
        [(TOP_LEVEL_POOL, self.replicas)].into_iter().chain(self.pools.iter().map(|pool| (&*pool.name, pool.replicas)))
    }

    /// The number of brokers in all pools.
    pub fn brokers(&self) -> i32 {
        self.pool_sizes().fold(0, |sum, (_, replicas)| sum.saturating_add(replicas))
    }

    /// One of `pools`.
    pub fn pool(&self, name: &str) -> Option<&Pool> {
        self.pools.iter().find(|pool| pool.name == name)
    }
}

fn plain_listener() -> Vec<Listener> {
    vec![Listener { name: "plain".to_owned(), port: 9092, ..Listener::default() }]
}
