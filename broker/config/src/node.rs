//! What a node must know before it starts: who it is, where it listens, where its quorum and its files are.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kraftd_wire::{Endpoint, NodeId};

use crate::error::{ConfigError, Warning, require};
use crate::layers::BrokerConfig;
use crate::listeners::{Listener, Listeners, SecurityProtocol, malformed};
use crate::machine::Machine;
use crate::properties::Properties;
use crate::provided::Resolver;
use crate::table::broker;

/// A `server.properties` that a node can start with.
#[derive(Debug, Clone)]
pub struct NodeConfig {
    pub node_id: NodeId,
    pub roles: Roles,
    pub rack: Option<String>,
    /// Empty without the broker role.
    pub broker_listeners: Vec<Listener>,
    /// Empty without the controller role. In the order of `controller.listener.names`.
    pub controller_listeners: Vec<Listener>,
    /// The listener on which controllers are reached.
    pub controller_listener_name: String,
    pub controller_protocol: SecurityProtocol,
    /// The listener on which brokers reach each other.
    pub inter_broker_listener_name: String,
    /// Empty for a dynamic quorum.
    pub voters: BTreeMap<NodeId, Endpoint>,
    pub bootstrap_servers: Vec<Endpoint>,
    pub log_dirs: Vec<PathBuf>,
    pub metadata_log_dir: PathBuf,
    pub settings: BrokerConfig,
    /// How fast each log directory is checked for damage, or 0. Kafka has no such key, so it is not in the file.
    pub scrub_bytes_per_second: u64,
    /// Whether to recognise retries that Apache Kafka has forgotten. Not in the file either.
    pub late_retries: bool,
    /// To be shown once, at the start.
    pub warnings: Vec<Warning>,
}

/// `process.roles`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Roles {
    Broker,
    Controller,
    Combined,
}

impl Roles {
    pub fn is_broker(self) -> bool {
        self != Self::Controller
    }

    pub fn is_controller(self) -> bool {
        self != Self::Broker
    }
}

impl NodeConfig {
    /// The default: a terabyte in six days.
    pub const SCRUB_BYTES_PER_SECOND: u64 = 2 << 20;

    /// Checks a whole file. `host_name` is advertised for listeners that name no host.
    pub fn new(properties: &Properties, host_name: &str) -> Result<Self, ConfigError> {
        let properties = &crate::plug_in::with_usual_prefixes(properties);
        let warnings = crate::file::check_all(properties.iter())?;
        Self::build(BrokerConfig::unchecked(properties.iter()), host_name, &warnings).map_err(|mut error| {
            // A setting that is missing may be there under a misspelt name.
            for warning in warnings.iter().filter(|warning| warning.is_unknown_name).take(5) {
                error.0 = format!("{error}\nAlso: {warning}");
            }
            error
        })
    }

    fn build(settings: BrokerConfig, host_name: &str, warnings: &[Warning]) -> Result<Self, ConfigError> {
        let roles = roles(&settings)?;
        let node_id = node_id(&settings)?;
        let listeners = Listeners::new(&settings, roles, host_name)?;
        settings.check_consistency()?;
        if roles.is_broker() {
            settings.check_plug_ins()?;
        }
        let log_dirs: Vec<PathBuf> = settings.log_dirs().iter().map(PathBuf::from).collect();
        let metadata_log_dir = settings.get(broker::METADATA_LOG_DIR).filter(|path| !path.is_empty());
        let metadata_log_dir = metadata_log_dir.map(PathBuf::from).or_else(|| log_dirs.first().cloned());
        let servers = settings.get(broker::CONTROLLER_QUORUM_BOOTSTRAP_SERVERS);
        let server = |item: &String| {
            peer(item).ok_or_else(|| malformed(broker::CONTROLLER_QUORUM_BOOTSTRAP_SERVERS.name(), item, "HOST:PORT"))
        };
        let mut config = Self {
            node_id,
            roles,
            rack: settings.get(broker::BROKER_RACK),
            broker_listeners: listeners.broker,
            controller_listeners: listeners.controller,
            controller_listener_name: listeners.controller_name,
            controller_protocol: listeners.controller_protocol,
            inter_broker_listener_name: listeners.inter_broker_name,
            voters: voters(&settings)?,
            bootstrap_servers: servers.iter().map(server).collect::<Result<_, _>>()?,
            metadata_log_dir: metadata_log_dir.expect("the table lets neither log.dirs nor log.dir be empty"),
            log_dirs,
            settings,
            scrub_bytes_per_second: Self::SCRUB_BYTES_PER_SECOND,
            late_retries: true,
            warnings: warnings.to_vec(),
        };
        config.check_quorum()?;
        config.check_log_dirs()?;
        config.warnings.extend(config.idle_lines());
        Ok(config)
    }

    /// Has the references in dynamic settings resolved on `machine`.
    pub fn resolve_on(&mut self, machine: Arc<dyn Machine>) {
        self.settings.resolver = Resolver::on(machine);
    }

    /// The names of the listeners with SASL that this node serves or calls.
    pub fn sasl_listeners(&self) -> impl Iterator<Item = &str> {
        let served = self.broker_listeners.iter().chain(&self.controller_listeners).map(|it| it.name.as_str());
        let only_called = (!self.roles.is_controller()).then_some(self.controller_listener_name.as_str());
        served.chain(only_called).filter(|name| self.protocol(name).has_sasl())
    }

    /// Gives listeners the entries of a JAAS file. As in Kafka, only a mechanism's own `sasl.jaas.config` is stronger.
    pub fn use_login_file(&mut self, entries_by_listener: &[(String, String)]) {
        let mut entries = BTreeMap::new();
        for (listener, entry) in entries_by_listener {
            for mechanism in ["plain", "scram-sha-256", "scram-sha-512"] {
                let name = format!(
                    "listener.name.{}.{mechanism}.{}",
                    listener.to_lowercase(),
                    broker::SASL_JAAS_CONFIG.name()
                );
                entries.insert(name, entry.clone());
            }
        }
        entries.retain(|name, _| !self.settings.file.contains_key(name));
        let outdated = self.idle_lines();
        self.settings.login_file = Arc::new(entries);
        self.warnings.retain(|warning| !outdated.contains(warning));
        self.warnings.extend(self.idle_lines());
    }

    /// Every directory that the node writes to, once each, the metadata log's first.
    pub fn directories(&self) -> Vec<&Path> {
        let others = self.log_dirs.iter().filter(|path| **path != self.metadata_log_dir);
        std::iter::once(&self.metadata_log_dir).chain(others).map(PathBuf::as_path).collect()
    }

    /// The protocol of one of this node's listeners, or of the controllers'.
    pub fn protocol(&self, listener: &str) -> SecurityProtocol {
        let own = self.broker_listeners.iter().chain(&self.controller_listeners).find(|own| own.name == listener);
        own.map_or(self.controller_protocol, |own| own.protocol)
    }

    fn check_quorum(&self) -> Result<(), ConfigError> {
        let Self { node_id, roles, voters, .. } = self;
        require!(
            !voters.is_empty() || !self.bootstrap_servers.is_empty(),
            "The controllers are not named. Set controller.quorum.voters=ID@HOST:PORT,... for a static quorum, or \
             controller.quorum.bootstrap.servers=HOST:PORT,... for a dynamic one."
        );
        let ids = voters.keys().map(NodeId::to_string).collect::<Vec<_>>().join(", ");
        require!(
            !roles.is_controller() || voters.is_empty() || voters.contains_key(node_id),
            "This controller's node.id is {node_id}, but controller.quorum.voters has only {ids}. Add it there, or \
             correct node.id."
        );
        require!(
            roles.is_controller() || !voters.contains_key(node_id),
            "node.id is {node_id}, which is in controller.quorum.voters, but process.roles is broker. Give this broker \
             an id of its own, or add the controller role."
        );
        require!(
            roles.is_controller() || !self.settings.get(broker::CONTROLLER_QUORUM_AUTO_JOIN_ENABLE),
            "controller.quorum.auto.join.enable is true, but process.roles is broker. Remove the setting."
        );
        Ok(())
    }

    fn check_log_dirs(&self) -> Result<(), ConfigError> {
        for (index, path) in self.log_dirs.iter().enumerate() {
            require!(!self.log_dirs[..index].contains(path), "log.dirs has {} twice. Remove one.", path.display());
        }
        Ok(())
    }
}

fn roles(settings: &BrokerConfig) -> Result<Roles, ConfigError> {
    let roles = settings.get(broker::PROCESS_ROLES).unwrap_or_default();
    match ["broker", "controller"].map(|role| roles.iter().any(|given| given == role)) {
        [true, true] => Ok(Roles::Combined),
        [true, false] => Ok(Roles::Broker),
        [false, true] => Ok(Roles::Controller),
        [false, false] if settings.explicit("zookeeper.connect").is_some() => Err(ConfigError(
            "These settings are for a cluster with ZooKeeper, and kraftd runs only with KRaft. Migrate the cluster to KRaft \
             with Apache Kafka 3.9 first, or set process.roles for a new one."
                .to_owned(),
        )),
        [false, false] => {
            Err(ConfigError("process.roles is not set. Set it to broker, controller or broker,controller.".to_owned()))
        }
    }
}

fn node_id(settings: &BrokerConfig) -> Result<NodeId, ConfigError> {
    let broker_id = settings.is_set(broker::BROKER_ID).then(|| settings.get(broker::BROKER_ID));
    let Some(id) = settings.get(broker::NODE_ID).or(broker_id).filter(|id| *id >= 0) else {
        return Err(ConfigError("node.id is not set. Set it to a number from 0 up that no other node has.".to_owned()));
    };
    let broker_id = broker_id.unwrap_or(id);
    require!(broker_id == id, "node.id is {id}, but broker.id is {broker_id}. Remove broker.id.");
    Ok(NodeId(id))
}

fn voters(settings: &BrokerConfig) -> Result<BTreeMap<NodeId, Endpoint>, ConfigError> {
    let mut voters = BTreeMap::new();
    for item in settings.get(broker::CONTROLLER_QUORUM_VOTERS) {
        let voter = item.split_once('@').and_then(|(id, address)| NodeId(id.parse().ok()?).known().zip(peer(address)));
        let (id, endpoint) =
            voter.ok_or_else(|| malformed(broker::CONTROLLER_QUORUM_VOTERS.name(), &item, "ID@HOST:PORT"))?;
        require!(voters.insert(id, endpoint).is_none(), "controller.quorum.voters has the id {id} twice. Correct one.");
    }
    Ok(voters)
}

/// Another node's address. Kafka lets a listener's name stand before it, and takes no notice of that.
fn peer(text: &str) -> Option<Endpoint> {
    let address = text.split_once("://").map_or(text, |(_, address)| address);
    address.parse().ok().filter(|endpoint: &Endpoint| !endpoint.host.is_empty())
}
