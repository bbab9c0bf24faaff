//! The names, labels, annotations and ports by which a cluster's objects are found.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use kraftd_api::{KafkaCluster, Listener, TOP_LEVEL_POOL};
use kraftd_wire::{Endpoint, NodeId};
use kube::ResourceExt;

use crate::volume::{DATA, Home, Member, Mount, Role, Roster};

pub const OPERATOR: &str = "kraftd-operator";

pub const CONTROLLER_PORT: u16 = 9090;
pub const REPLICATION_PORT: u16 = 9091;
pub const HTTP_PORT: u16 = 9404;

/// Argo CD 2 takes whatever has its `app.kubernetes.io/instance` and no owner for its own, and would prune it.
pub const NEVER_PRUNE: [(&str, &str); 2] = [
    ("argocd.argoproj.io/sync-options", "Prune=false,Delete=false"),
    ("argocd.argoproj.io/compare-options", "IgnoreExtraneous"),
];

/// The containers of a node's pod.
pub mod container {
    /// It runs the node. Beside Apache Kafka it answers the probes, and has the tools.
    pub const MAIN: &str = "kraftd";
    /// It formats or inspects the volume, before the others start.
    pub const VOLUME: &str = "volume";
    /// It runs a node whose engine is Apache Kafka.
    pub const KAFKA: &str = "kafka";
    /// It copies this program to where that container can run it.
    pub const LENDING: &str = "kraftd-agent";

    /// No pod template may use these names.
    pub fn is_own(name: &str) -> bool {
        [MAIN, VOLUME, KAFKA, LENDING].contains(&name)
    }
}

pub mod label {
    pub const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
    pub const CLUSTER: &str = "kraftd.io/cluster";
    pub const POOL: &str = "kraftd.io/pool";
    /// `broker` or `controller`, whatever the pool; or [`BACKUP`].
    pub const ROLE: &str = "app.kubernetes.io/component";
    pub const BACKUP: &str = "backup";
    /// On the claim of a further volume: that volume's name.
    pub const VOLUME: &str = "kraftd.io/volume";
    pub const NODE_ID: &str = "kraftd.io/node-id";
    /// On pods with the controller role.
    pub const VOTER: &str = "kraftd.io/voter";
}

pub mod annotation {
    pub const PREFIX: &str = "kraftd.io/";
    /// On a KafkaCluster, followed by a namespace and set to its UID by a person: it may have what is under its prefix.
    pub const HAND_OVER: &str = "tenant.kraftd.io/";
    /// On a KafkaCluster, set to a URL by a person: the tiered objects have been copied there.
    pub const TIERED_OBJECTS_AT: &str = "kraftd.io/tiered-objects-at";
    /// On a claim: its [`crate::volume::Record`].
    pub const RECORD: &str = "kraftd.io/record";
    /// On a claim: its copy of the cluster's [`crate::volume::Ledger`].
    pub const LEDGER: &str = "kraftd.io/ledger";
    /// On a claim, set to `true` by a person: the quorum is lost, and is to be founded anew from this node's log.
    pub const RECOVER_QUORUM: &str = "kraftd.io/recover-quorum";
    /// On a pod, set to `true` by a person: give up its volumes, and rebuild the node on new ones.
    /// On a claim: the same for that volume alone.
    pub const REPLACE_DISK: &str = "kraftd.io/replace-disk";
    /// On a claim, set to `true` by a person: its broker may start empty although records are lost by that.
    /// On a KafkaTopic: it may go on with another topic than the one that it had.
    pub const ACCEPT_DATA_LOSS: &str = "kraftd.io/accept-data-loss";
    /// On a KafkaTopic: the id of its topic, which unlike its status comes back in a restore.
    pub const TOPIC_ID: &str = "kraftd.io/topic-id";
    /// On a KafkaTopic: the cluster in which that topic was last looked for.
    pub const CLUSTER_ID: &str = "kraftd.io/cluster-id";
    /// On a pod: its [`crate::volume::Order`]. On the backup's: its [`crate::volume::Permit`].
    pub const ORDER: &str = "kraftd.io/order";
    /// On a broker's pod: it has no listener for clients, since deleted users are still to be removed.
    pub const CLOSED: &str = "kraftd.io/closed-to-clients";
    /// On a pod: when it was last told to serve.
    pub const RELEASED_AT: &str = "kraftd.io/released-at";
    /// On a pod: when its Secret last changed. Any change of a pod makes the kubelet refresh its files.
    pub const RENEWED_AT: &str = "kraftd.io/renewed-at";
    /// On a Service: the keys of the annotations that came from the spec, so that they can leave with it.
    pub const ANNOTATIONS: &str = "kraftd.io/annotations";
    /// On a pod: its settings. Here, unlike in a ConfigMap, an edit cannot reach a node before its turn in the roll.
    pub const PROPERTIES: &str = "kraftd.io/server.properties";
    /// On a pod: its [`crate::revision::Revision`].
    pub const REVISION: &str = "kraftd.io/revision";
    /// On a pod, set to `true` by a person: restart it now, whatever that costs.
    pub const FORCE_RESTART: &str = "kraftd.io/force-restart";
}

impl Role {
    /// Where such a node always answers other nodes, whether it votes or not.
    pub fn port(self) -> u16 {
        match self {
            Self::Broker => REPLICATION_PORT,
            Self::Controller => CONTROLLER_PORT,
        }
    }
}

/// The names of one cluster's objects.
#[derive(Clone, Debug)]
pub struct Names {
    pub cluster: String,
    pub namespace: String,
    /// Each with its names filled in.
    nodes: Arc<Roster>,
}

impl Names {
    /// It knows no node yet.
    pub fn new(namespace: &str, cluster: &str) -> Self {
        Self { cluster: cluster.to_owned(), namespace: namespace.to_owned(), nodes: Arc::default() }
    }

    pub fn of(cluster: &KafkaCluster) -> Self {
        Self::new(&cluster.namespace().unwrap_or_default(), &cluster.name_any())
    }

    pub fn with(&self, roster: &Roster) -> Self {
        let home = self.home();
        let nodes = roster.iter().map(|(&node, member)| (node, member.resolve(&home, node))).collect();
        Self { nodes: Arc::new(nodes), ..self.clone() }
    }

    pub fn home(&self) -> Home {
        Home { namespace: self.namespace.clone(), cluster: self.cluster.clone() }
    }

    /// A node, with its names filled in.
    pub fn node(&self, node: NodeId) -> Cow<'_, Member> {
        self.nodes.get(&node).map_or_else(|| Cow::Owned(Member::unknown().resolve(&self.home(), node)), Cow::Borrowed)
    }

    pub fn role(&self, node: NodeId) -> Role {
        self.nodes.get(&node).map_or(Role::Broker, |member| member.role)
    }

    pub fn is_broker(&self, node: NodeId) -> bool {
        self.role(node) == Role::Broker
    }

    pub fn pool(&self, node: NodeId) -> &str {
        self.nodes.get(&node).map_or(TOP_LEVEL_POOL, |member| &member.pool)
    }

    /// The name of a role's PodDisruptionBudget.
    pub fn budget(&self, role: Role) -> String {
        match role {
            Role::Broker => self.cluster.clone(),
            Role::Controller => format!("{}-controllers", self.cluster),
        }
    }

    /// For a map of clusters.
    pub fn key(&self) -> (String, String) {
        (self.namespace.clone(), self.cluster.clone())
    }

    /// The name of a node's pod, and of its Service.
    pub fn pod(&self, node: NodeId) -> String {
        self.node(node).pod.clone()
    }

    /// The name of the claim of a node's first volume.
    pub fn claim(&self, node: NodeId) -> String {
        self.mount(node, DATA).claim
    }

    /// One of a node's volumes, or one that it is to get.
    pub fn mount(&self, node: NodeId, volume: &str) -> Mount {
        let member = self.node(node);
        let known = member.volumes().find(|(name, _)| *name == volume).map(|(_, mount)| mount.clone());
        known.unwrap_or_else(|| {
            Member { data: Mount::standard(volume), ..(*member).clone() }.resolve(&self.home(), node).data
        })
    }

    pub fn bootstrap_service(&self) -> String {
        format!("{}-bootstrap", self.cluster)
    }

    pub fn bootstrap_host(&self) -> String {
        format!("{}.{}.svc", self.bootstrap_service(), self.namespace)
    }

    /// The Service by which a listener's clients reach a broker from outside; without one, any broker.
    pub fn outside_service(&self, broker: Option<NodeId>, listener: &Listener) -> String {
        format!("{}-{}", broker.map_or(self.bootstrap_service(), |broker| self.pod(broker)), listener.name)
    }

    /// What a pod's token must be for, to log in to this cluster.
    pub fn audience(&self) -> String {
        format!("kraftd.io/{}/{}", self.namespace, self.cluster)
    }

    /// No cluster's name has a dot, so this is no other cluster's policy.
    pub fn egress_policy(&self) -> String {
        format!("{}.egress", self.cluster)
    }

    pub fn backup_egress_policy(&self) -> String {
        format!("{}.backup-egress", self.cluster)
    }

    pub fn backup_pod(&self) -> String {
        format!("{}-backup", self.cluster)
    }

    /// The Secret with the backup's login to the cluster.
    pub fn backup_secret(&self) -> String {
        format!("{}-backup-tls", self.cluster)
    }

    pub fn node_secret(&self, node: NodeId) -> String {
        format!("{}-tls", self.pod(node))
    }

    /// The Secret with the `ca.crt` that clients trust.
    pub fn public_ca(&self) -> String {
        format!("{}-ca", self.cluster)
    }

    /// The Secret that lists the users who were deleted while the cluster was gone or stopped.
    pub fn removed_users(&self) -> String {
        format!("{}-removed-users", self.cluster)
    }

    pub fn endpoint(&self, node: NodeId, port: u16) -> Endpoint {
        Endpoint::new(self.node(node).host.clone(), port)
    }

    /// The labels that mark an object as this cluster's.
    pub fn selector(&self) -> Labels {
        Labels::default().with(label::MANAGED_BY, OPERATOR).with(label::CLUSTER, &self.cluster)
    }

    /// The labels of every object. None comes from the KafkaCluster: a GitOps tool would prune claims that bore its own.
    pub fn labels(&self) -> Labels {
        self.selector().with("app.kubernetes.io/name", "kraftd").with("app.kubernetes.io/instance", &self.cluster)
    }

    pub fn node_labels(&self, node: NodeId) -> Labels {
        let labels = self.labels().with(label::ROLE, self.role(node).name());
        labels.with(label::POOL, self.pool(node)).with(label::NODE_ID, node)
    }

    pub fn claim_labels(&self, node: NodeId, volume: &str) -> Labels {
        if volume == DATA { self.node_labels(node) } else { self.node_labels(node).with(label::VOLUME, volume) }
    }
}

/// A set of labels.
#[derive(Clone, Debug, Default, serde::Serialize)]
pub struct Labels(pub BTreeMap<String, String>);

impl Labels {
    pub fn with(mut self, key: &str, value: impl ToString) -> Self {
        self.0.insert(key.to_owned(), value.to_string());
        self
    }

    /// As a label selector's text.
    pub fn query(&self) -> String {
        self.0.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(",")
    }
}

/// "broker 0", or "brokers 0, 2". An id with no noun of its own number reads like a count.
pub fn numbered<'a>(noun: &str, nodes: impl IntoIterator<Item = &'a NodeId>) -> String {
    let nodes = Vec::from_iter(nodes);
    format!("{noun}{} {}", if nodes.len() == 1 { "" } else { "s" }, first_few(&nodes))
}

/// Names the first few of `items`, and counts the rest.
pub fn first_few<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    let mut items = items.into_iter();
    let shown = items.by_ref().take(5).map(|item| item.to_string()).collect::<Vec<_>>().join(", ");
    match items.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}
