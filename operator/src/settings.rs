//! What the operator must know of Kafka's settings and feature levels.

use kraftd_api::OWNED_SETTINGS;
use kraftd_config::{Scope, Stance, Update};

/// The one setting that is applied at run time. A cluster's first controller copies it into the metadata, and from then
/// on Kafka ignores what the properties files say.
pub const MIN_ISR: &str = "min.insync.replicas";

pub const DEFAULT_FACTOR: &str = "default.replication.factor";
pub const STATIC_VOTERS: &str = "controller.quorum.voters";
pub const BOOTSTRAP_SERVERS: &str = "controller.quorum.bootstrap.servers";

pub const METADATA_VERSION: &str = "metadata.version";
pub const KRAFT_VERSION: &str = "kraft.version";

/// A topic's settings that name the replicas whose sending, and whose fetching, is throttled.
pub const THROTTLED_REPLICAS: [&str; 2] =
    ["leader.replication.throttled.replicas", "follower.replication.throttled.replicas"];
pub const THROTTLED_RATES: [&str; 2] = ["leader.replication.throttled.rate", "follower.replication.throttled.rate"];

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
    (29, "4.2-IV1"),
    (CORDONS_SINCE, "4.3-IV0"),
    (31, "4.4-IV0"),
    (32, "4.4-IV1"),
    (UNREGISTERS_CONTROLLERS_SINCE, "4.4-IV2"),
];
pub const CORDONS_SINCE: i16 = 30;
pub const UNREGISTERS_CONTROLLERS_SINCE: i16 = 33;

/// Fewer connections than this are too few for the nodes and the operator alone.
const LEAST_CONNECTIONS: u32 = 20;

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

/// Whether kraftd takes no notice of a key: it is no setting, or one that has no effect there.
pub fn is_ignored(key: &str) -> bool {
    !kraftd_config::is_setting(key)
        || Scope::Broker.find(key).is_some_and(|setting| matches!(setting.stance, Stance::Ignored(_)))
}

/// Refuses a limit that would reach all nodes at once, and then keep the operator from taking it back.
pub fn check_reachable(key: &str, value: &str) -> Result<(), String> {
    let limits = ["max.connections", "max.connections.per.ip", "max.connection.creation.rate"];
    match limits.contains(&key) && value.trim().parse().is_ok_and(|limit: u32| limit < LEAST_CONNECTIONS) {
        true => Err(format!("raise {key} to {LEAST_CONNECTIONS} or more: the nodes and the operator must connect too")),
        false => Ok(()),
    }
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
