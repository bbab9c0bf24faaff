//! The cluster that is wanted, with every default filled in: its nodes and their settings.

use std::collections::{BTreeMap, BTreeSet};

use kraftd_api::{KafkaClusterSpec, NodeOverride, Setting};
use kraftd_config::{NodeConfig, Properties};
use kraftd_wire::NodeId;

use crate::names::{CONTROLLER_PORT, Names};
use crate::observe::Volume;
use crate::observe::stores::Keys;
use crate::revision::digest;
use crate::settings::{
    self, BOOTSTRAP_SERVERS, DEFAULT_FACTOR, LOG_DIRS, MIN_ISR, STATIC_VOTERS, changes_at_run_time, is_owned,
};
use crate::site::Site;
use crate::volume::{FIRST_CONTROLLER_ID, Founding, Home, Ledger, Restoration, Roster, State};

/// Kafka's settings by their names.
pub type Config = BTreeMap<String, String>;

/// The cluster that is wanted.
#[derive(Clone, Debug)]
pub struct Layout {
    /// What each node is. Its volumes are those that its `log.dirs` are to name.
    pub roster: Roster,
    /// They know those nodes.
    pub names: Names,
    /// With the pools that have left it and still have brokers.
    pub spec: KafkaClusterSpec,
    pub founding: Founding,
    /// The last valid `spec.config`, over the founding's defaults.
    pub config: Config,
    /// The last valid `config` of each pool.
    pub pool_configs: BTreeMap<String, Config>,
    /// The newest that any volume has.
    pub ledger: Ledger,
    /// Every node that there is, or that is to be created now.
    pub nodes: BTreeSet<NodeId>,
    pub wanted_brokers: BTreeSet<NodeId>,
    pub wanted_voters: BTreeSet<NodeId>,
    /// The nodes whose claims have their disks.
    pub bound: BTreeSet<NodeId>,
    /// The further volumes that a pod goes without, since they have no claim or no disk to look at.
    pub unmounted: BTreeSet<(NodeId, String)>,
    /// The most bytes that any claim asks for, by pool and by the volume's name.
    pub largest: BTreeMap<(String, String), u64>,
    pub site: Site,
    /// The stores' Secrets, by name.
    pub secrets: BTreeMap<String, Keys>,
    /// Brokers run with no listener for clients, since deleted users are still to be removed.
    pub closed: bool,
    /// Some controller still allows what no ACL names, and it decides on the requests that brokers forward.
    pub has_permissive_voter: bool,
    /// The first volumes are being filled from a backup. No node has served.
    pub is_restoring: bool,
    /// Some node serves from a pod that a sidecar keeps unready.
    pub has_unwell_sidecar: bool,
}

/// The image of new clusters that name none.
pub(super) const APACHE_KAFKA_IMAGE: &str = "apache/kafka:4.4.0";

const SECRET_ENDINGS: [&str; 10] = [
    ".password",
    ".secret",
    ".secret.key",
    "sasl.jaas.config",
    "ssl.keystore.key",
    "aws.secret.access.key",
    "azure.account.key",
    "azure.connection.string",
    "azure.sas.token",
    "gcs.credentials.json",
];

impl Founding {
    /// Resolves the defaults that depend on the cluster's first size or on the operator's version.
    pub fn resolve(spec: &KafkaClusterSpec, home: Home, cluster_id: &str, default_image: &str) -> Self {
        let replicated = spec.brokers() >= 3;
        Self {
            cluster_id: cluster_id.to_owned(),
            controllers: spec.controllers.replicas.unwrap_or(if replicated { 3 } else { 1 }),
            combined: spec.controllers.combined,
            replication_factor: spec.brokers().min(3),
            min_isr: if replicated { 2 } else { 1 },
            default_image: default_image.to_owned(),
            default_apache_kafka_image: APACHE_KAFKA_IMAGE.to_owned(),
            metadata_version: spec.metadata_version.clone(),
            features: spec.features.clone(),
            home: Some(home),
            restore: spec.restore.as_ref().map(|restore| Restoration {
                store: restore.store.clone(),
                time: restore.time.clone(),
                shape: shape(spec),
                cut: None,
            }),
        }
    }

    pub fn voters(&self) -> impl Iterator<Item = NodeId> + use<> {
        let first = if self.combined { 0 } else { FIRST_CONTROLLER_ID };
        (first..first + self.controllers.clamp(1, 7)).map(NodeId)
    }

    /// `spec.config` over the replication settings that the cluster was founded with.
    pub fn config(&self, spec: &KafkaClusterSpec) -> Config {
        let defaults = [
            (DEFAULT_FACTOR, self.replication_factor),
            ("offsets.topic.replication.factor", self.replication_factor),
            ("transaction.state.log.replication.factor", self.replication_factor),
            (MIN_ISR, self.min_isr),
            ("transaction.state.log.min.isr", self.min_isr),
        ];
        let defaults = defaults.into_iter().map(|(key, value)| (key.to_owned(), value.to_string()));
        defaults.chain(as_text(&spec.config)).collect()
    }
}

/// A digest of what decides where restored partitions go, whether they fit, and whether the id may be used. Releases may
/// place them differently.
fn shape(spec: &KafkaClusterSpec) -> String {
    let pools = Vec::from_iter(spec.pools.iter().map(|pool| (&pool.name, pool.replicas, &pool.storage)));
    let retired = Vec::from_iter(spec.nodes.iter().filter(|node| node.retire).map(|node| node.id));
    let volumes = (spec.replicas, &spec.storage, pools, &spec.controllers.storage);
    digest(&(volumes, &spec.rack, retired, &spec.images.kraftd, &spec.cluster_id))
}

pub fn as_text(config: &BTreeMap<String, Setting>) -> Config {
    config.iter().map(|(key, value)| (key.clone(), value.to_string())).collect()
}

impl Layout {
    pub fn image(&self) -> &str {
        self.spec.images.kraftd.as_deref().unwrap_or(&self.founding.default_image)
    }

    pub fn apache_kafka_image(&self) -> &str {
        self.spec.images.apache_kafka.as_deref().unwrap_or(&self.founding.default_apache_kafka_image)
    }

    /// Whether the nodes still run the image of release 0.1.0, which recorded no home when it founded the cluster.
    pub fn has_first_image(&self) -> bool {
        self.founding.home.is_none() && self.image() == self.founding.default_image
    }

    /// The backup that the first volumes are being filled from.
    pub fn restoring(&self) -> Option<&Restoration> {
        self.founding.restore.as_ref().filter(|_| self.is_restoring)
    }

    /// What a claim's record says, if this cluster wrote it.
    pub fn own_state<'a>(&self, volume: &'a Volume) -> Option<&'a State> {
        volume.record.as_ref().filter(|it| it.founding.cluster_id == self.founding.cluster_id).map(|it| &it.state)
    }

    /// Whether the node has the controller role: it votes, is about to, or has only just ceased to.
    pub fn is_voter(&self, node: NodeId) -> bool {
        !self.names.is_broker(node) || self.ledger.controllers.contains(&node)
    }

    /// Whether the volumes were last used somewhere else, or the metadata may still have that place's addresses.
    pub fn is_arriving(&self) -> bool {
        let is_foreign = self.ledger.home.as_ref().is_some_and(|home| *home != self.names.home());
        is_foreign || self.ledger.recovery.is_some_and(|recovery| recovery.moves)
    }

    /// Whether a claim comes from another copy of this cluster, and so from another quorum.
    pub fn is_stranger(&self, volume: &Volume) -> bool {
        let home = volume.ledger.as_ref().and_then(|ledger| ledger.home.as_ref());
        home.is_some_and(|home| *home != self.names.home()) && !self.is_arriving()
    }

    pub fn is_leaving(&self, node: NodeId) -> bool {
        !self.wanted_brokers.contains(&node) && !self.wanted_voters.contains(&node)
    }

    /// What the spec asks for this node alone.
    pub fn wishes(&self, node: NodeId) -> Option<&NodeOverride> {
        self.spec.nodes.iter().find(|wishes| wishes.id == node.0)
    }

    pub fn brokers(&self) -> impl Iterator<Item = NodeId> {
        self.nodes.iter().copied().filter(|&node| self.names.is_broker(node))
    }

    pub fn roles(&self, node: NodeId) -> &'static [&'static str] {
        match (self.names.is_broker(node), self.is_voter(node)) {
            (false, _) => &["controller"],
            (true, true) => &["broker", "controller"],
            (true, false) => &["broker"],
        }
    }

    /// The label of Kubernetes nodes that gives this node's `broker.rack`.
    pub fn rack_key(&self, node: NodeId) -> Option<&str> {
        self.spec.rack.as_ref().filter(|_| self.names.is_broker(node)).map(|rack| &*rack.topology_key)
    }

    /// The setting by which a node finds the quorum, and its value.
    pub fn quorum_setting(&self) -> (&'static str, String) {
        let entry = |&id: &NodeId| match self.names.endpoint(id, CONTROLLER_PORT) {
            endpoint if self.ledger.dynamic => endpoint.to_string(),
            endpoint => format!("{id}@{endpoint}"),
        };
        let entries: Vec<_> = self.ledger.controllers.iter().map(entry).collect();
        (if self.ledger.dynamic { BOOTSTRAP_SERVERS } else { STATIC_VOTERS }, entries.join(","))
    }

    /// A node's `server.properties`.
    pub fn properties(&self, node: NodeId) -> Properties {
        // A new cluster must have its minimum ISR from its first write on.
        let founds = |key: &str| key == MIN_ISR && self.is_voter(node) && !self.ledger.dynamic;
        self.properties_with(node, |key| !changes_at_run_time(key) || founds(key))
    }

    fn properties_with(&self, node: NodeId, includes: impl Fn(&str) -> bool) -> Properties {
        let mut properties: Properties = self.config_of(node).into_iter().filter(|(key, _)| includes(key)).collect();
        properties.set("node.id", node.to_string());
        properties.set("process.roles", self.roles(node).join(","));
        let (key, controllers) = self.quorum_setting();
        properties.set(key, controllers);
        self.configure_listeners(node, &mut properties);
        self.configure_tiering(node, &mut properties);
        properties.set(LOG_DIRS, self.log_dirs(node).join(","));
        properties
    }

    /// Checks `spec.config` as the nodes would at their start. Gives their warnings, or the first error.
    pub fn check_config(&self) -> Result<Vec<String>, String> {
        let warnings = check_each("spec.config", &self.spec.config)?;
        // Some rules hold for one role only.
        self.ledger.controllers.iter().take(1).try_for_each(|&controller| self.check(controller))?;
        self.check_broker(Config::new())?;
        Ok(warnings)
    }

    /// The same for a pool's `config`, over the cluster's.
    pub fn check_pool_config(&self, pool: &kraftd_api::Pool) -> Result<Vec<String>, String> {
        if let Some(key) = pool.config.keys().find(|key| settings::is_for_whole_cluster(key)) {
            return Err(format!("move {key} to spec.config: it has one value for the whole cluster"));
        }
        let warnings = check_each(&format!("spec.pools[{}].config", pool.name), &pool.config)?;
        self.check_broker(as_text(&pool.config))?;
        Ok(warnings)
    }

    /// Tries further settings on a broker that need not exist, so that none is made with bad ones.
    fn check_broker(&self, mut further: Config) -> Result<(), String> {
        let mut trial = self.clone();
        trial.config.append(&mut further);
        let tiers = self.spec.tiered_storage.is_some() || self.tiering().is_some();
        if let Some(key) = trial.config.keys().find(|key| tiers && settings::follows_from_store(key)) {
            return Err(format!("remove {key}: it follows from spec.tieredStorage"));
        }
        let admits_pods = self.spec.listeners.iter().any(|it| it.login() == kraftd_api::Login::ServiceAccount);
        if settings::is_open_by_default(&trial.config) && (admits_pods || !self.spec.tenants.is_empty()) {
            return Err(format!(
                "remove {}: tenants, and any pod on a ServiceAccount listener, could use every topic that no ACL names",
                settings::OPEN_BY_DEFAULT
            ));
        }
        trial.check(NodeId(FIRST_CONTROLLER_ID - 1))
    }

    /// By the rules that tie settings together.
    fn check(&self, node: NodeId) -> Result<(), String> {
        NodeConfig::new(&self.properties_with(node, |_| true), "").map(drop).map_err(|error| error.to_string())
    }
}

fn check_each(field: &str, config: &BTreeMap<String, Setting>) -> Result<Vec<String>, String> {
    let mut warnings = Vec::new();
    for (key, value) in config {
        if !value.is_scalar() {
            return Err(format!("{key} must be a string, a number or a boolean; write a list as \"a,b\""));
        }
        if is_owned(key) {
            return Err(format!("remove {key}: the operator manages it"));
        }
        if SECRET_ENDINGS.iter().any(|ending| key.ends_with(ending)) {
            return Err(format!("remove {key}: it is a secret, and would show in status and on the pods"));
        }
        if key.starts_with("config.providers") {
            return Err(format!(
                "remove {key}: a config provider could show the pods' secrets, and hide a value from the operator"
            ));
        }
        let warning = kraftd_config::check_setting(key, &value.to_string()).map_err(|error| error.to_string())?;
        settings::check_reachable(key, &value.to_string())?;
        warnings.extend(warning.map(|warning| format!("{field}: {warning}")));
    }
    Ok(warnings)
}
