//! From a container's environment to a node's configuration, by the rules of the `apache/kafka` image.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};
use kraftd_config::{NodeConfig, Properties};

use crate::{config_file, input};

const PREFIX: &str = "KAFKA_";
/// The file that the variables are laid over, if it is mounted.
const MOUNTED_FILE: &str = "/mnt/shared/config/server.properties";
const SECRETS: &str = "/etc/kafka/secrets";
/// These are for the JVM and its log, and name no setting.
const NO_SETTINGS: [&str; 12] = [
    "VERSION",
    "OPTS",
    "HEAP_OPTS",
    "GC_LOG_OPTS",
    "JVM_PERFORMANCE_OPTS",
    "JMX_OPTS",
    "JMX_HOSTNAME",
    "JMX_PORT",
    "LOG4J_OPTS",
    "LOG4J_LOGGERS",
    "LOG4J_ROOT_LOGLEVEL",
    "TOOLS_LOG4J_LOGLEVEL",
];
/// Whoever sets one of these describes a cluster, and gets none of [`LONE_NODE`].
const TOPOLOGY: [&str; 6] = [
    "process.roles",
    "node.id",
    "broker.id",
    "controller.quorum.voters",
    "controller.quorum.bootstrap.servers",
    "zookeeper.connect",
];
const LONE_NODE: [(&str, &str); 12] = [
    ("process.roles", "broker,controller"),
    ("node.id", "1"),
    ("controller.quorum.voters", "1@localhost:9093"),
    ("controller.listener.names", "CONTROLLER"),
    ("listeners", "PLAINTEXT://:9092,CONTROLLER://localhost:9093"),
    ("advertised.listeners", "PLAINTEXT://localhost:9092"),
    ("log.dirs", "/tmp/kraft-combined-logs"),
    ("offsets.topic.replication.factor", "1"),
    ("share.coordinator.state.topic.replication.factor", "1"),
    ("share.coordinator.state.topic.min.isr", "1"),
    ("transaction.state.log.replication.factor", "1"),
    ("transaction.state.log.min.isr", "1"),
];

/// The variables that begin with [`PREFIX`], without it.
type Variables = BTreeMap<String, String>;

/// Lays the environment over `file`, or over the mounted one, and `overrides` over both.
pub fn load(file: Option<&Path>, overrides: &[(String, String)]) -> Result<NodeConfig> {
    let mut variables = Variables::new();
    for (name, value) in std::env::vars_os() {
        if let Some(name) = name.to_str().and_then(|name| name.strip_prefix(PREFIX)) {
            let value = value.into_string().ok().with_context(|| format!("{PREFIX}{name} is not UTF-8."))?;
            variables.insert(name.to_owned(), value);
        }
    }
    let file = file.or(Some(Path::new(MOUNTED_FILE)).filter(|path| path.exists()));
    let base = file.map(config_file::read).transpose()?.unwrap_or_default();
    let mut properties = merge(base, variables)?;
    overrides.iter().for_each(|(key, value)| properties.set(key, value));
    let origin = file.map_or("the KAFKA_* variables".to_owned(), |path| format!("{} and KAFKA_*", path.display()));
    config_file::resolve(Path::new(&origin), &properties)
}

fn merge(mut properties: Properties, mut variables: Variables) -> Result<Properties> {
    variables.retain(|name, _| !NO_SETTINGS.contains(&name.as_str()));
    // A Compose file that shares its variables among nodes empties these for some.
    variables
        .retain(|name, value| !(value.is_empty() && ["LISTENERS", "ADVERTISED_LISTENERS"].contains(&name.as_str())));
    resolve_secrets(&mut variables)?;
    for (name, value) in &variables {
        properties.set(key(name), unescaped(value).with_context(|| format!("{PREFIX}{name}"))?);
    }
    if TOPOLOGY.iter().all(|key| properties.get(key).is_none()) {
        let has_directory = properties.get("log.dir").is_some();
        let defaults = LONE_NODE.into_iter().filter(|(key, _)| !(has_directory && *key == "log.dirs"));
        return Ok(defaults.chain(properties.iter()).collect());
    }
    let is_controller = variables.get("PROCESS_ROLES").is_some_and(|roles| roles == "controller");
    if let (None, Some(advertised), false) =
        (variables.get("LISTENERS"), variables.get("ADVERTISED_LISTENERS"), is_controller)
    {
        properties.set("listeners", on_every_address(advertised));
    }
    Ok(properties)
}

/// One underscore stands for a dot, two for an underscore, and three for a dash.
fn key(name: &str) -> String {
    name.to_lowercase().replace('_', ".").replace("...", "-").replace("..", "_")
}

/// The image writes a value into a properties file, so `\n` and continued lines mean what they do there. Other lines
/// would become settings of their own there. Here they stay in the value, as PEM needs.
fn unescaped(value: &str) -> Result<String> {
    let lines = Properties::parse(format!("value={value}").as_bytes())?;
    let parsed = lines.get("value").filter(|_| lines.iter().count() == 1);
    Ok(parsed.unwrap_or(value).to_owned())
}

fn on_every_address(listeners: &str) -> String {
    let unbound = |item: &str| match item.split_once("://").zip(item.rsplit_once(':')) {
        Some(((name, _), (_, port))) => format!("{name}://0.0.0.0:{port}"),
        None => item.to_owned(),
    };
    Vec::from_iter(listeners.split(',').map(unbound)).join(",")
}

/// Turns the variables that name files among the mounted secrets into the `ssl.*` settings that they stand for.
fn resolve_secrets(variables: &mut Variables) -> Result<()> {
    if !variables.get("ADVERTISED_LISTENERS").is_some_and(|listeners| listeners.contains("SSL://")) {
        return Ok(());
    }
    let mut stores = vec!["KEYSTORE", "KEY"];
    let checks_clients =
        variables.get("SSL_CLIENT_AUTH").is_some_and(|it| ["required", "requested"].contains(&it.trim()));
    stores.extend(checks_clients.then_some("TRUSTSTORE"));
    for store in stores {
        if let Some(name) = variables.remove(&format!("SSL_{store}_FILENAME")) {
            variables.insert(format!("SSL_{store}_LOCATION"), Path::new(SECRETS).join(name).display().to_string());
        }
        let variable = format!("SSL_{store}_CREDENTIALS");
        if let Some(name) = variables.remove(&variable) {
            let text =
                input::read_text(&Path::new(SECRETS).join(name)).with_context(|| format!("{PREFIX}{variable}"))?;
            variables.insert(format!("SSL_{store}_PASSWORD"), text.trim_end_matches(['\r', '\n']).to_owned());
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn merged(file: &str, variables: &[(&str, &str)]) -> Properties {
        let variables = variables.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())).collect();
        merge(Properties::parse(file.as_bytes()).unwrap(), variables).unwrap()
    }

    #[test]
    fn underscores_stand_for_dots_underscores_and_dashes() {
        assert_eq!(key("LISTENER_NAME_A__B_SCRAM___SHA___256_X"), "listener.name.a_b.scram-sha-256.x");
    }

    #[test]
    fn with_no_settings_it_is_one_node_on_9092() {
        let config = NodeConfig::new(&merged("", &[("HEAP_OPTS", "-Xmx1G")]), "host").unwrap();
        let listener = &config.broker_listeners[0];
        assert_eq!(listener.bind.to_string(), ":9092");
        assert_eq!(listener.advertised.as_ref().unwrap().to_string(), "localhost:9092");
        assert!(config.warnings.iter().all(|warning| !warning.is_unknown_name), "{:?}", config.warnings);
    }

    #[test]
    fn the_lone_node_can_be_adjusted_but_lends_nothing_to_a_cluster() {
        let adjusted = merged("", &[("ADVERTISED_LISTENERS", "PLAINTEXT://kafka:9092"), ("LOG_DIR", "/data")]);
        let config = NodeConfig::new(&adjusted, "host").unwrap();
        assert_eq!(config.broker_listeners[0].advertised.as_ref().unwrap().host, "kafka");
        assert_eq!(config.log_dirs, [Path::new("/data")]);
        assert_eq!(Vec::from_iter(merged("", &[("NODE_ID", "2")]).iter()), [("node.id", "2")]);
    }

    #[test]
    fn variables_beat_the_file_and_missing_listeners_follow_the_advertised_ones() {
        let properties =
            merged("node.id=1\nbroker.rack=a", &[("NODE_ID", "2"), ("ADVERTISED_LISTENERS", "A://a:1,B://[::1]:2")]);
        let found = ["node.id", "broker.rack", "listeners"].map(|key| properties.get(key).unwrap());
        assert_eq!(found, ["2", "a", "A://0.0.0.0:1,B://0.0.0.0:2"]);
    }

    #[test]
    fn a_value_has_the_escapes_of_a_properties_file_and_may_have_lines() {
        for (given, expected) in [("a\\nb", "a\nb"), ("a \\\n  b\n", "a b"), ("a\nb\n", "a\nb\n"), ("", "")] {
            assert_eq!(unescaped(given).unwrap(), expected);
        }
    }
}
