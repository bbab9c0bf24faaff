//! Whether settings may be changed while the cluster runs. Each check takes all of a resource's own values, as they
//! would be after the change.

use std::sync::Arc;

use kraftd_wire::{ApiError, ErrorCode};

use crate::describe::Source;
use crate::error::{ConfigError, excerpt, require};
use crate::layers::BrokerConfig;
use crate::providers::{check_declaration, has_reference, is_declaration};
use crate::setting::{Setting, Update};
use crate::table::{Scope, broker, group, topic};
use crate::value::Value;

const THREAD_COUNTS: [&str; 9] = [
    "background.threads",
    "num.io.threads",
    "num.network.threads",
    "num.recovery.threads.per.data.dir",
    "num.replica.fetchers",
    "remote.log.manager.copier.thread.pool.size",
    "remote.log.manager.expiration.thread.pool.size",
    "remote.log.manager.follower.thread.pool.size",
    "remote.log.reader.threads",
];

impl BrokerConfig {
    /// Checks a topic's own values.
    pub fn validate_topic<'a>(&self, own: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<(), ApiError> {
        self.check_topic(own.into_iter().collect()).map_err(|error| ErrorCode::INVALID_CONFIG.with(error.0))
    }

    /// Checks that a topic may go from some values of its own to others, which are valid.
    pub fn validate_topic_change<'a>(
        &self,
        before: impl IntoIterator<Item = (&'a str, &'a str)>,
        after: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Result<(), ApiError> {
        let checked = self.topic(after).check_tiering_since(&self.topic(before));
        checked.map_err(|error| ErrorCode::INVALID_CONFIG.with(error.0))
    }

    /// Checks a group's own values.
    pub fn validate_group<'a>(&self, own: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<(), ApiError> {
        self.check_group(own.into_iter().collect()).map_err(|error| ErrorCode::INVALID_CONFIG.with(error.0))
    }

    /// Checks the dynamic values of this broker, or the defaults of all brokers. Their references are read anew.
    pub fn validate_dynamic<'a>(
        &self,
        own: impl IntoIterator<Item = (&'a str, &'a str)>,
        per_broker: bool,
    ) -> Result<(), ApiError> {
        let refuse = |error: ConfigError| ErrorCode::INVALID_REQUEST.with(error.0);
        let changed = self.check_dynamic(own.into_iter().collect(), per_broker).map_err(refuse)?;
        self.check_thread_counts(&changed).map_err(|error| self.conceal(changed.conceal(refuse(error))))?;
        // A fault that was there before stands in the way of no other change.
        if self.check_local_limits().is_ok() {
            changed.check_local_limits().map_err(|error| changed.conceal(refuse(error)))?;
        }
        changed.check_consistency().map_err(|error| changed.conceal(refuse(error)))
    }

    /// As much of that as can be checked without the node's file. It may be an Apache Kafka node.
    pub fn validate_for_other_node<'a>(own: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<(), ApiError> {
        let own: Vec<_> =
            own.into_iter().filter(|(name, value)| is_declaration(name) || !has_reference(value)).collect();
        let checked = check_for_any_node(&own, true).and_then(|()| Self::default().with_dynamic([], own).check_times());
        checked.map_err(|error| ErrorCode::INVALID_REQUEST.with(error.0))
    }

    fn check_topic(&self, own: Vec<(&str, &str)>) -> Result<(), ConfigError> {
        check_each(Scope::Topic, "topic", &own)?;
        self.topic(own.iter().copied()).check_tiering()?;
        // Kafka compares the two lags without the broker's values.
        let config = Self::default().topic(own);
        let (least, most) = (config.get(topic::MIN_COMPACTION_LAG_MS), config.get(topic::MAX_COMPACTION_LAG_MS));
        require!(least <= most, "min.compaction.lag.ms is {least}, which is above max.compaction.lag.ms, {most}.");
        Ok(())
    }

    fn check_group(&self, own: Vec<(&str, &str)>) -> Result<(), ConfigError> {
        check_each(Scope::Group, "group", &own)?;
        self.check_share_group(&own)?;
        let config = self.group(own);
        config.check_streams()?;
        let bounds = [
            (
                group::CONSUMER_HEARTBEAT_INTERVAL_MS,
                broker::GROUP_CONSUMER_MIN_HEARTBEAT_INTERVAL_MS,
                broker::GROUP_CONSUMER_MAX_HEARTBEAT_INTERVAL_MS,
            ),
            (
                group::CONSUMER_SESSION_TIMEOUT_MS,
                broker::GROUP_CONSUMER_MIN_SESSION_TIMEOUT_MS,
                broker::GROUP_CONSUMER_MAX_SESSION_TIMEOUT_MS,
            ),
            (
                group::CONSUMER_ASSIGNMENT_INTERVAL_MS,
                broker::GROUP_CONSUMER_MIN_ASSIGNMENT_INTERVAL_MS,
                broker::GROUP_CONSUMER_MAX_ASSIGNMENT_INTERVAL_MS,
            ),
        ];
        for (key, least, most) in bounds {
            let (name, least_name, most_name) = (key.name(), least.name(), most.name());
            let (value, least, most) = (config.get(key), self.get(least), self.get(most));
            require!(
                (least..=most).contains(&value),
                "{name} is {value}, but must be from {least_name}, {least}, to {most_name}, {most}."
            );
        }
        let heartbeat = config.get(group::CONSUMER_HEARTBEAT_INTERVAL_MS);
        let session = config.get(group::CONSUMER_SESSION_TIMEOUT_MS);
        require!(
            heartbeat < session,
            "The heartbeat interval, {heartbeat}, must be below the session timeout, {session}."
        );
        Ok(())
    }

    /// Checks each value by itself, and gives the settings that they would make.
    fn check_dynamic(&self, written: Vec<(&str, &str)>, per_broker: bool) -> Result<Self, ConfigError> {
        let cluster =
            self.cluster.iter().map(|(name, it)| (name.as_str(), self.shown(Source::DynamicCluster, name, it)));
        let cluster = Vec::from_iter(cluster);
        let layers: [&[(&str, &str)]; 2] = if per_broker { [&cluster, &written] } else { [&written, &[]] };
        let has_references = written.iter().any(|(_, value)| has_reference(value));
        let resolution =
            Arc::new(if has_references { self.resolver.read(&self.file, layers) } else { Default::default() });
        let provided = if per_broker { &resolution.this_broker } else { &resolution.cluster };
        let mut own = Vec::new();
        for &(name, value) in &written {
            let outcome = provided.get(name).map_or(Ok(value), |it| it.outcome.as_deref());
            own.push((name, outcome.map_err(|fault| ConfigError(fault.clone()))?));
        }
        check_for_any_node(&own, per_broker)?;
        for (name, value) in &own {
            let Some(setting) = Scope::Broker.find(name) else { continue };
            let is_listeners = [broker::LISTENERS.name(), broker::LISTENER_SECURITY_PROTOCOL_MAP.name()].contains(name);
            require!(
                !is_listeners || self.text(setting).map(|now| setting.canonical(now)) == Some(setting.canonical(value)),
                "kraftd cannot change {name} while it runs. Change it in server.properties, and restart the node."
            );
        }
        if has_references {
            self.resolver.remember(layers, resolution.clone());
        }
        Ok(self.with_dynamic(layers[0].iter().copied(), layers[1].iter().copied()))
    }

    /// kraftd has no need of this rule, but an Apache Kafka broker of the same cluster could not follow a larger step.
    fn check_thread_counts(&self, changed: &Self) -> Result<(), ConfigError> {
        for setting in THREAD_COUNTS.into_iter().filter_map(|name| Scope::Broker.find(name)) {
            let [old, new] = [self, changed].map(|config| i64::read(config.text(setting)).unwrap_or_default());
            let name = setting.name;
            require!(
                (old / 2..=old * 2).contains(&new),
                "{name} is {old}, and can at most be halved or doubled at once."
            );
        }
        Ok(())
    }

    fn check_times(&self) -> Result<(), ConfigError> {
        let defaults = self.topic([]);
        require!(defaults.get(topic::SEGMENT_MS) >= 1, "log.roll.ms must be at least 1.");
        require!(defaults.get(topic::SEGMENT_JITTER_MS) >= 0, "log.roll.jitter.ms must be at least 0.");
        require!(
            defaults.get(topic::RETENTION_MS) != 0,
            "The retention time is 0. Set log.retention.ms, .minutes or .hours to at least 1, or to -1 for no limit."
        );
        Ok(())
    }

    /// The rules that tie one of a node's settings to another.
    pub(crate) fn check_consistency(&self) -> Result<(), ConfigError> {
        self.check_times()?;
        self.check_local_retention()?;
        let wait = self.get(broker::REPLICA_FETCH_WAIT_MAX_MS);
        let limits = [
            (broker::REPLICA_SOCKET_TIMEOUT_MS.name(), self.get(broker::REPLICA_SOCKET_TIMEOUT_MS).into()),
            (broker::REPLICA_LAG_TIME_MAX_MS.name(), self.get(broker::REPLICA_LAG_TIME_MAX_MS)),
        ];
        for (name, limit) in limits {
            require!(i64::from(wait) <= limit, "replica.fetch.wait.max.ms is {wait}, which is above {name}, {limit}.");
        }
        let (queued, request) =
            (self.get(broker::QUEUED_MAX_REQUEST_BYTES), self.get(broker::SOCKET_REQUEST_MAX_BYTES));
        require!(
            queued <= 0 || queued >= request.into(),
            "queued.max.request.bytes is {queued}, which is below socket.request.max.bytes, {request}."
        );
        let overrides = self.connection_limits_by_host()?;
        require!(
            self.get(broker::MAX_CONNECTIONS_PER_IP) > 0 || !overrides.is_empty(),
            "max.connections.per.ip is 0, so nobody could connect. Raise it, or set max.connections.per.ip.overrides."
        );
        self.check_cordoned_log_dirs()
    }

    /// `max.connections.per.ip.overrides`: a host's name or address, and its limit.
    pub fn connection_limits_by_host(&self) -> Result<Vec<(String, usize)>, ConfigError> {
        let parse = |item: &str| {
            let pair = item.rsplit_once(':').and_then(|(host, limit)| {
                Some((host.trim().trim_matches(['[', ']']).to_owned(), limit.trim().parse().ok()?))
            });
            pair.ok_or_else(|| {
                ConfigError(format!("max.connections.per.ip.overrides has {:?}, but takes HOST:COUNT.", excerpt(item)))
            })
        };
        crate::value::items(&self.get(broker::MAX_CONNECTIONS_PER_IP_OVERRIDES)).into_iter().map(parse).collect()
    }

    /// `log.dirs`, or else `log.dir`, as written.
    pub(crate) fn log_dirs(&self) -> Vec<String> {
        self.get(broker::LOG_DIRS).unwrap_or_else(|| self.get(broker::LOG_DIR))
    }

    fn check_cordoned_log_dirs(&self) -> Result<(), ConfigError> {
        let (cordoned, log_dirs) = (self.get(broker::CORDONED_LOG_DIRS), self.log_dirs());
        for directory in &cordoned {
            require!(
                cordoned == ["*"] || log_dirs.contains(directory),
                "cordoned.log.dirs has {:?}, but takes * alone, or entries of log.dirs: {}.",
                excerpt(directory),
                log_dirs.join(", ")
            );
        }
        Ok(())
    }
}

fn check_for_any_node(own: &[(&str, &str)], per_broker: bool) -> Result<(), ConfigError> {
    // Names that are not known pass, since Apache Kafka brokers of the same cluster may have plug-ins.
    for (name, value) in own {
        if is_declaration(name) {
            check_declaration(name, value).map_err(ConfigError)?;
        }
        let Some(setting) = crate::file::resolve(name) else { continue };
        require!(
            setting.update != Update::ReadOnly,
            "{name} cannot be changed while a broker runs. Set it in server.properties."
        );
        require!(
            per_broker || (setting.update == Update::ClusterWide && setting.name == *name),
            "{name} can be set only for one broker at a time. Name the broker."
        );
        require!(
            setting.name != *name
                || !["ssl.key.", "ssl.keystore.", "ssl.truststore."].iter().any(|it| name.starts_with(it)),
            "{name} can be changed only for one listener at a time, as listener.name.LISTENER.{name}."
        );
        check_one(setting, value)?;
    }
    Ok(())
}

fn check_each(scope: Scope, noun: &str, own: &[(&str, &str)]) -> Result<(), ConfigError> {
    own.iter().try_for_each(|(name, value)| match scope.find(name) {
        Some(setting) => check_one(setting, value),
        None => {
            let inheritor = scope.settings().find(|setting| setting.inherits.contains(name));
            let nearest = inheritor.map(|setting| setting.name).or_else(|| scope.nearest(name));
            let advice = nearest.map(|nearest| format!(". Did you mean {nearest}?")).unwrap_or_default();
            // Scripts match on these first words.
            Err(ConfigError(format!("Unknown {noun} config name: {}{advice}", excerpt(name))))
        }
    })
}

fn check_one(setting: &Setting, value: &str) -> Result<(), ConfigError> {
    setting.validate(value).and_then(|()| setting.support(value)).map_err(ConfigError)
}
