//! Where a tool connects and as whom: from Kafka's flags or, beside a node, from that node's own settings.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use clap::Args;
use kraftd_auth::{Jaas, bearer};
use kraftd_client::session::{Login, Mechanism};
use kraftd_client::{Options, TokenSource};
use kraftd_config::{Broker, BrokerConfig, Key, NodeConfig, Properties, SecurityProtocol, broker as key};
use kraftd_raft::METADATA_DIRECTORY;
use kraftd_wire::Endpoint;

use crate::config_file;
use crate::files::metadata::Loaded;
use crate::output::Output;

/// Where the operator puts a node's settings.
const POD_CONFIG: &str = "/etc/kraftd/server.properties";
/// The operator's listener between brokers, which takes a controller's certificate too.
const POD_LISTENER: &str = "REPLICATION";
const SYSTEM_CAS: [&str; 3] =
    ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem"];
/// The `ssl.*` of a client's file that mean something outside Java.
const TLS_SETTINGS: [&str; 6] =
    ["ssl.keystore.", "ssl.truststore.", "ssl.key.", "ssl.endpoint.", "ssl.enabled.protocols", "ssl.cipher.suites"];

/// Turns a listener's `ssl.*` settings into a client's TLS. The binary has it, for the node's own calls.
pub type LoadTls = fn(&str, &BrokerConfig) -> Result<Arc<rustls::ClientConfig>>;

/// The flags that every tool for a running cluster has.
#[derive(Args)]
#[command(next_help_heading = "Connection and output")]
pub struct Target {
    /// Brokers to begin at. Not needed in a node's pod
    #[arg(long, global = true, env = "KRAFTD_BOOTSTRAP_SERVER", value_name = "HOST:PORT,...", value_delimiter = ',')]
    bootstrap_server: Vec<Endpoint>,
    /// Controllers to ask directly, for doctor, quorum, features, acls, users and api-versions
    #[arg(long, global = true, value_name = "HOST:PORT,...", value_delimiter = ',')]
    bootstrap_controller: Vec<Endpoint>,
    /// A Kafka client's properties, for bootstrap.servers, security.protocol, ssl.* and sasl.*
    #[arg(long, global = true, env = "KRAFTD_COMMAND_CONFIG", value_name = "FILE")]
    #[arg(aliases = ["producer.config", "consumer.config", "admin.config"])]
    command_config: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) node: NodeFile,
    /// How long to wait for an answer, or for a leader
    #[arg(long, global = true, value_name = "SECONDS", default_value_t = 15)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    pub(super) timeout: u32,
    /// How the report is printed
    #[arg(short, long, global = true, value_name = "FORMAT", default_value = "table")]
    pub(crate) output: Output,
}

/// The node that a tool runs beside.
#[derive(Args)]
pub struct NodeFile {
    /// A node's server.properties, whose addresses, credentials and directories are then used [default: the pod's]
    #[arg(long, global = true, env = "KRAFTD_SERVER_CONFIG", value_name = "FILE")]
    server_config: Option<PathBuf>,
}

impl NodeFile {
    pub fn load(&self) -> Result<Option<NodeConfig>> {
        let path = self.server_config.as_deref().or(Some(Path::new(POD_CONFIG)).filter(|path| path.exists()));
        path.map(|path| config_file::load(path, &[])).transpose()
    }
}

pub(super) struct Routes {
    pub brokers: Option<Route>,
    pub controllers: Option<Route>,
}

/// The way to one kind of node.
pub struct Route {
    pub endpoints: Vec<Endpoint>,
    pub(super) options: Options,
    /// A metadata log on this machine, and the listener whose addresses to take from it.
    registrations: Option<(PathBuf, String)>,
}

impl Route {
    /// Whether the addresses are the user's, and not a node's own.
    pub fn was_given(&self) -> bool {
        self.registrations.is_none()
    }

    /// The brokers that the local node knows of, for when it does not answer itself.
    pub(super) fn others(&self) -> Vec<Endpoint> {
        let Some((directory, listener)) = &self.registrations else { return Vec::new() };
        match Loaded::from(directory) {
            Ok(loaded) => loaded.image().brokers().filter_map(|broker| broker.endpoint(listener)).collect(),
            Err(error) => {
                tracing::warn!("The other brokers' addresses are not known: {error:#}");
                Vec::new()
            }
        }
    }
}

impl Target {
    pub(super) fn routes(&self, tls: LoadTls) -> Result<Routes> {
        let has_addresses = !(self.bootstrap_server.is_empty() && self.bootstrap_controller.is_empty());
        if !has_addresses && self.command_config.is_none() {
            let node = self.node.load()?.context(
                "Give --bootstrap-server HOST:PORT. A cluster of `kraftd dev` is at 127.0.0.1:9092. On Kubernetes, \
                 `kubectl kraftd` runs this command in a pod, where it needs no address.",
            )?;
            return as_node(&node, tls);
        }
        let mut options = Options::default();
        let mut brokers = self.bootstrap_server.clone();
        let mut controllers = self.bootstrap_controller.clone();
        if let Some(path) = &self.command_config {
            let properties = config_file::provided(path, &config_file::read(path)?)?;
            let name = || path.display().to_string();
            options = as_client(&properties, tls).with_context(name)?;
            // A flag replaces all of the file's addresses, so that one command never reaches two clusters.
            if !has_addresses {
                brokers = addresses(&properties, "bootstrap.servers").with_context(name)?;
                controllers = addresses(&properties, "bootstrap.controllers").with_context(name)?;
                let is_empty = brokers.is_empty() && controllers.is_empty();
                ensure!(!is_empty, "{} has no bootstrap.servers. Add that, or give --bootstrap-server.", name());
            }
        }
        let route = |endpoints: Vec<Endpoint>| {
            (!endpoints.is_empty()).then(|| Route { endpoints, options: options.clone(), registrations: None })
        };
        Ok(Routes { brokers: route(brokers), controllers: route(controllers) })
    }

    /// The node that the command is about: that of `--server-config` or, as in Kafka, of `--command-config`.
    pub(crate) fn named_node(&self) -> Result<Option<NodeConfig>> {
        let path = self.node.server_config.as_deref().or(self.command_config.as_deref());
        path.map(|path| config_file::load(path, &[])).transpose()
    }
}

/// Kafka's clients let a protocol stand before an address, and take no notice of it.
fn addresses(properties: &Properties, key: &'static str) -> Result<Vec<Endpoint>> {
    let items = properties.get(key).unwrap_or_default().split(',').map(str::trim).filter(|item| !item.is_empty());
    let parse = |item: &str| item.split_once("://").map_or(item, |(_, address)| address).parse::<Endpoint>();
    items.map(|item| parse(item).context(key)).collect()
}

fn as_client(properties: &Properties, tls: LoadTls) -> Result<Options> {
    let name = properties.get("security.protocol").unwrap_or("PLAINTEXT");
    let protocol = SecurityProtocol::parse(name)
        .with_context(|| format!("security.protocol is {name:?}. Use PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL."))?;
    let mut options = Options::default();
    options.client_id = properties.get("client.id").map_or(options.client_id, str::to_owned);
    if protocol.has_tls() {
        let is_used = |name: &str| TLS_SETTINGS.iter().any(|prefix| name.starts_with(prefix));
        let mut pairs = Vec::from_iter(properties.iter().filter(|(name, _)| is_used(name)));
        if ["ssl.truststore.location", "ssl.truststore.certificates"].iter().all(|it| properties.get(it).is_none()) {
            let bundle = SYSTEM_CAS.into_iter().find(|path| Path::new(path).exists());
            pairs.extend(bundle.map(|path| ("ssl.truststore.location", path)));
        }
        options.tls = Some(tls("client", &BrokerConfig::from_pairs(pairs)?)?);
    }
    if protocol.has_sasl() {
        let mechanism = properties.get("sasl.mechanism").unwrap_or("GSSAPI").trim();
        let entry = match properties.get("sasl.jaas.config") {
            Some(entry) => Some(entry.to_owned()),
            None => crate::machine::login_entry(&["KafkaClient"])?,
        };
        match mechanism {
            bearer::NAME => options.tokens = Some(Arc::new(tokens(properties, entry.as_deref(), tls)?)),
            _ => options.login = Some(login("sasl.mechanism", mechanism, entry.as_deref())?),
        }
    }
    Ok(options)
}

/// Kafka's clients take the client's credentials from settings or, as before 4.1, from the JAAS entry.
fn tokens(properties: &Properties, jaas: Option<&str>, tls: LoadTls) -> Result<TokenSource> {
    const URL: &str = "sasl.oauthbearer.token.endpoint.url";
    let jaas: Option<Jaas> = jaas.map(str::parse).transpose().context("sasl.jaas.config")?;
    let url = properties.get(URL).with_context(|| format!("OAUTHBEARER needs {URL}: file:PATH, or the provider's."))?;
    let given = |setting: &str, option| {
        let value = properties.get(&format!("sasl.oauthbearer.{setting}")).or_else(|| jaas.as_ref()?.option(option));
        value.map(|value| value.trim().to_owned())
    };
    let id = given("client.credentials.client.id", "clientId");
    let secret = given("client.credentials.client.secret", "clientSecret");
    let stores = Vec::from_iter(jaas.iter().flat_map(Jaas::tls_options));
    let trust = (!stores.is_empty()).then(|| tls("client", &BrokerConfig::from_pairs(stores)?)).transpose()?;
    Ok(TokenSource::new(url.trim().to_owned(), id.zip(secret), given("scope", "scope"), trust))
}

fn login(setting: &str, mechanism: &str, jaas: Option<&str>) -> Result<Login> {
    let mechanism = Mechanism::from_setting(setting, mechanism)?;
    let jaas: Jaas = jaas.context("sasl.jaas.config is missing.")?.parse().context("sasl.jaas.config")?;
    let option = |name| jaas.option(name).map(str::to_owned).with_context(|| format!("sasl.jaas.config has no {name}"));
    let is_token = jaas.option("tokenauth").is_some_and(|it| it.eq_ignore_ascii_case("true"));
    let mechanism = match mechanism {
        Mechanism::Scram(scram) if is_token => Mechanism::Token(scram),
        other => other,
    };
    Ok(Login { mechanism, user: option("username")?, password: option("password")? })
}

/// Calls the others as the node itself does.
fn as_node(node: &NodeConfig, tls: LoadTls) -> Result<Routes> {
    let options = |listener: &str, mechanism: Key<String, Broker>| -> Result<Options> {
        let protocol = node.protocol(listener);
        let setting = mechanism.name();
        let name = node.settings.get(mechanism);
        let jaas = || node.settings.for_mechanism(listener, &name, key::SASL_JAAS_CONFIG);
        Ok(Options {
            tls: protocol.has_tls().then(|| tls(listener, &node.settings)).transpose()?,
            login: protocol.has_sasl().then(|| login(setting, &name, jaas().as_deref())).transpose()?,
            ..Options::default()
        })
    };
    let to_controllers = options(&node.controller_listener_name, key::SASL_MECHANISM_CONTROLLER_PROTOCOL)?;
    let between_brokers = node.inter_broker_listener_name.as_str();
    let is_in_pod = node.protocol(&node.controller_listener_name).has_tls()
        && !node.settings.is_set(key::INTER_BROKER_LISTENER_NAME);
    let (listener, to_brokers) = match !node.roles.is_broker() && is_in_pod {
        true => (POD_LISTENER, to_controllers.clone()),
        false => (between_brokers, options(between_brokers, key::SASL_MECHANISM_INTER_BROKER_PROTOCOL)?),
    };
    let own = node.broker_listeners.iter().filter(|it| it.name == listener).filter_map(|it| it.advertised.clone());
    let registrations = Some((node.metadata_log_dir.join(METADATA_DIRECTORY), listener.to_owned()));
    let voters = node.voters.values().chain(&node.bootstrap_servers).cloned().collect();
    Ok(Routes {
        brokers: Some(Route { endpoints: own.collect(), options: to_brokers, registrations }),
        controllers: Some(Route { endpoints: voters, options: to_controllers, registrations: None }),
    })
}
