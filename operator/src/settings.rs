//! What the operator must know of Kafka's settings and feature levels.

use std::collections::{BTreeMap, BTreeSet};

use kraftd_api::OWNED_SETTINGS;
use kraftd_config::{Properties, Scope, Stance, Update};
pub use kraftd_metadata::feature::{KRAFT_VERSION, METADATA_VERSION};

/// A cluster's first controller copies it into the metadata, and from then on Kafka ignores what the properties files say.
pub const MIN_ISR: &str = "min.insync.replicas";

pub const DEFAULT_FACTOR: &str = "default.replication.factor";
pub const STATIC_VOTERS: &str = "controller.quorum.voters";
pub const BOOTSTRAP_SERVERS: &str = "controller.quorum.bootstrap.servers";

/// A topic's settings that name the replicas whose sending, and whose fetching, is throttled.
pub const THROTTLED_REPLICAS: [&str; 2] =
    ["leader.replication.throttled.replicas", "follower.replication.throttled.replicas"];
pub const THROTTLED_RATES: [&str; 2] = ["leader.replication.throttled.rate", "follower.replication.throttled.rate"];

/// How fast a broker copies replicas between its own volumes.
pub const SHUFFLE_RATE: &str = "replica.alter.log.dirs.io.max.bytes.per.second";
pub const CORDONED: &str = "cordoned.log.dirs";
pub const LOG_DIRS: &str = "log.dirs";

/// A topic's setting that has its closed segments copied to the cluster's store.
pub const TIERED: &str = "remote.storage.enable";
/// The topic in which brokers record what they have tiered.
pub const TIERING_TOPIC: &str = "__remote_log_metadata";
pub const TIERING_ENABLED: &str = "remote.log.storage.system.enable";
/// Before the settings with which Apache Kafka reads and writes that topic.
pub const TIERING_CLIENT: &str = "rlmm.config.remote.log.metadata.common.client.";
pub const LOCAL_RETENTION: &str = "log.local.retention.ms";
pub const SKIP_TIERED: &str = "follower.fetch.last.tiered.offset.enable";
pub const TIERING_OWNER: &str = "rsm.config.owner";
pub const TIERING_BACKEND: &str = "rsm.config.storage.backend.class";

/// While a restored cluster has this topic, it holds its topics' retention back.
pub const HELD_RETENTION_TOPIC: &str = "__kraftd_held_retention";

/// The levels of `metadata.version` that kraftd runs at.
pub const METADATA_VERSIONS: [(i16, &str); 13] = [
    (21, "3.9-IV0"),
    (22, "4.0-IV0"),
    (23, "4.0-IV1"),
    (24, "4.0-IV2"),
    (25, "4.0-IV3"),
    (26, "4.1-IV0"),
    (27, "4.1-IV1"),
    (28, "4.2-IV0"),
    (SKIPS_TIERED_SINCE, "4.2-IV1"),
    (CORDONS_SINCE, "4.3-IV0"),
    (31, "4.4-IV0"),
    (32, "4.4-IV1"),
    (UNREGISTERS_CONTROLLERS_SINCE, "4.4-IV2"),
];
/// From here on, a follower can ask where the records begin that are still to be tiered.
pub const SKIPS_TIERED_SINCE: i16 = 29;
pub const CORDONS_SINCE: i16 = 30;
pub const UNREGISTERS_CONTROLLERS_SINCE: i16 = 33;

/// With less than these, the nodes and the operator cannot even talk to each other.
const FLOORS: [(&str, u32); 6] = [
    ("broker.session.timeout.ms", 1000),
    ("connections.max.idle.ms", 1000),
    ("max.connection.creation.rate", 20),
    ("max.connections", 20),
    ("max.connections.per.ip", 20),
    ("socket.request.max.bytes", 65536),
];

/// Whether `spec.features` may name it. Of the other two, one has a field of its own and the operator manages one.
pub fn is_users_feature(name: &str) -> bool {
    ![METADATA_VERSION, KRAFT_VERSION].contains(&name)
}

pub fn level_of(version: &str) -> Option<i16> {
    METADATA_VERSIONS.iter().find(|(_, name)| *name == version).map(|(level, _)| *level)
}

pub fn name_of(level: i16) -> String {
    let known = METADATA_VERSIONS.iter().find(|(known, _)| *known == level);
    known.map_or_else(|| format!("level {level}"), |(_, name)| (*name).to_owned())
}

/// Whether a setting is applied to the running cluster. Counts of threads are not, since Kafka refuses to more than
/// double or halve what a node started with.
pub fn changes_at_run_time(key: &str) -> bool {
    let counts_threads = key.contains("thread") || key == "num.replica.fetchers";
    Scope::Broker.find(key).is_some_and(|setting| setting.update == Update::ClusterWide) && !counts_threads
}

/// Whether the operator manages a setting. No setting may weaken or break the ports that the nodes talk on.
pub fn is_owned(key: &str) -> bool {
    let prefixes = ["listener.name.controller.", "listener.name.replication.", "ssl.endpoint.identification."];
    let listeners_own = ["ssl.keystore.", "ssl.truststore.", "ssl.client.auth", "sasl.enabled.mechanisms"];
    OWNED_SETTINGS.contains(&key)
        || prefixes.iter().any(|prefix| key.starts_with(prefix))
        || listeners_own.iter().any(|part| key.contains(part))
}

/// Whether a setting follows from `spec.tieredStorage`, so that `spec.config` may not hold it beside that.
pub fn follows_from_store(key: &str) -> bool {
    let prefixes = ["remote.log.storage.manager.", "remote.log.metadata.manager.", TIERING_CLIENT];
    let endings = [".bucket.name", ".container.name", ".endpoint.url", ".region", ".root"];
    [TIERING_ENABLED, TIERING_BACKEND, TIERING_OWNER, "rsm.config.key.prefix"].contains(&key)
        || prefixes.iter().any(|prefix| key.starts_with(prefix))
        || key.starts_with("rsm.config.storage.") && endings.iter().any(|ending| key.ends_with(ending))
}

/// Whether it is a setting of the plug-ins for tiering, and not of Kafka itself.
pub fn is_for_plugin(key: &str) -> bool {
    key.starts_with("rsm.config.") || key.starts_with("rlmm.config.")
}

/// Whether a setting has one value in a cluster, since the controller or whichever broker is asked first decides by it.
pub fn is_for_whole_cluster(key: &str) -> bool {
    let of_controllers = [
        "auto.leader.rebalance.enable",
        "broker.session.timeout.ms",
        "delete.topic.enable",
        "leader.imbalance.check.interval.seconds",
        "unclean.leader.election.enable",
        MIN_ISR,
    ];
    of_controllers.contains(&key)
        || ["replication.factor", "num.partitions", "min.isr"].iter().any(|it| key.ends_with(it))
}

/// Whether kraftd takes no notice of a key: it is no setting, or one that has no effect there.
pub fn is_ignored(key: &str) -> bool {
    !kraftd_config::is_setting(key) && !is_for_plugin(key)
        || Scope::Broker.find(key).is_some_and(|setting| matches!(setting.stance, Stance::Ignored(_)))
}

/// Refuses a limit that would reach all nodes at once, and then keep the operator from taking it back.
pub fn check_reachable(key: &str, value: &str) -> Result<(), String> {
    match FLOORS.iter().find(|(name, floor)| *name == key && value.trim().parse().is_ok_and(|it: u32| it < *floor)) {
        Some((_, floor)) => Err(format!("raise {key} to {floor} or more: it binds the nodes and the operator too")),
        None => Ok(()),
    }
}

pub fn log_dirs(properties: &Properties) -> impl Iterator<Item = &str> {
    properties.get(LOG_DIRS).unwrap_or_default().split_terminator(',')
}

/// The ports on which a node with these settings asks for no login. Ports count, since a listener can be renamed.
pub fn anonymous_ports(properties: &Properties) -> BTreeSet<u16> {
    let list = |key: &str| properties.get(key).unwrap_or_default().split(',');
    let admits_anyone = |name: &str| {
        let by_password = format!("{name}:SASL_");
        let by_certificate = format!("listener.name.{}.ssl.client.auth", name.to_lowercase());
        !list("listener.security.protocol.map").any(|entry| entry.starts_with(&by_password))
            && properties.get(&by_certificate) != Some("required")
    };
    let listeners = list("listeners").filter_map(|entry| entry.split_once("://:"));
    listeners.filter(|(name, _)| admits_anyone(name)).filter_map(|(_, port)| port.parse().ok()).collect()
}

/// Whether Kafka `shows` the value that was `set`. It parses a value, and prints it in its own way.
pub fn is_shown_as(set: &str, shows: &str) -> bool {
    let is_same = |set: &str, shows: &str| match (set.parse::<i64>(), shows.parse::<i64>()) {
        (Ok(set), Ok(shows)) => set == shows,
        _ if ["true", "false"].contains(&shows) => set.eq_ignore_ascii_case(shows),
        _ => set == shows || set.parse::<f64>().is_ok_and(|set| shows.parse() == Ok(set)),
    };
    let [set, shows] = [set, shows].map(|list| Vec::from_iter(list.split(',').map(str::trim)));
    set.len() == shows.len() && set.into_iter().zip(shows).all(|(set, shows)| is_same(set, shows))
}

pub const OPEN_BY_DEFAULT: &str = "allow.everyone.if.no.acl.found";

/// Whether any client that can log in may use whatever no ACL names.
pub fn is_open_by_default(config: &BTreeMap<String, String>) -> bool {
    config.get(OPEN_BY_DEFAULT).is_some_and(|it| is_true(it))
}

/// The same of one node, which may also have no authorizer at all.
pub fn is_permissive(properties: &Properties) -> bool {
    properties.get("authorizer.class.name").is_none() || properties.get(OPEN_BY_DEFAULT).is_some_and(is_true)
}

fn is_true(value: &str) -> bool {
    value.trim_matches(|it| it <= ' ').eq_ignore_ascii_case("true")
}

#[cfg(test)]
mod tests {
    use kraftd_metadata::MetadataVersion;

    use super::is_shown_as;

    #[test]
    fn a_value_that_kafka_prints_in_its_own_way_is_the_same_value() {
        let same =
            [("0.50", "0.5"), ("1", "1.0"), ("0.0001", "1.0E-4"), ("+07 ", "7"), ("True", "true"), ("a, b", "a,b")];
        let other = [("0.5", "0.6"), ("9223372036854775807", "9223372036854775806"), ("a", "a,b"), ("a", "A")];
        assert_eq!(same.map(|(set, shows)| is_shown_as(set, shows)), [true; 6]);
        assert_eq!(other.map(|(set, shows)| is_shown_as(set, shows)), [false; 4]);
    }

    #[test]
    fn the_metadata_versions_are_the_brokers() {
        let levels = MetadataVersion::MINIMUM.level()..=MetadataVersion::LATEST.level();
        let brokers: Vec<_> = levels.map(|it| (it, MetadataVersion::from_level(it).unwrap().to_string())).collect();
        assert_eq!(super::METADATA_VERSIONS.map(|(level, name)| (level, name.to_owned())).to_vec(), brokers);
    }
}
