//! The rules that tie the settings of tiered storage to each other (KIP-405, KIP-950).

use crate::error::{ConfigError, excerpt, require};
use crate::layers::{BrokerConfig, TopicConfig};
use crate::plug_in::{KEY_PAIRS_PREFIX, PLUG_IN_CLASS};
use crate::table::{broker, topic};

/// The value of a local retention that stands for the total one.
const AS_TOTAL: i64 = -2;
const UNLIMITED: i64 = -1;

#[derive(Debug, Clone, Copy)]
pub enum KeyHalf {
    Public,
    Private,
}

/// The retention of a log and the lag of its copies, in one unit.
struct Limits {
    /// What stands before the names: nothing for a topic, and `log.` for a broker.
    prefix: &'static str,
    unit: &'static str,
    total: i64,
    local: i64,
    lag: i64,
}

impl Limits {
    fn check_retention(&self) -> Result<(), ConfigError> {
        let Self { prefix, unit, total, local, .. } = *self;
        require!(
            total <= UNLIMITED || local == AS_TOTAL || (0..=total).contains(&local),
            "{prefix}local.retention.{unit} is {local}, but must be from 0 to {prefix}retention.{unit}, {total}, or -2 to \
             follow that."
        );
        Ok(())
    }

    fn check_lag(&self) -> Result<(), ConfigError> {
        let Self { prefix, unit, total, local, lag } = *self;
        let local = if local == AS_TOTAL { total } else { local };
        require!(
            local < 0 || lag <= local,
            "{prefix}remote.copy.lag.{unit} is {lag}, which is above the local retention, {local}. Lower it, or raise \
             {prefix}local.retention.{unit}."
        );
        Ok(())
    }

    fn check_without_copies(&self) -> Result<(), ConfigError> {
        let Self { unit, total, local, .. } = *self;
        require!(
            local == AS_TOTAL || local == total,
            "With remote.log.copy.disable=true nothing more is copied, so local.retention.{unit}, {local}, must be -2 or \
             equal to retention.{unit}, {total}."
        );
        Ok(())
    }
}

impl TopicConfig {
    fn limits(&self, prefix: &'static str) -> [Limits; 2] {
        let keys = [
            ("bytes", topic::RETENTION_BYTES, topic::LOCAL_RETENTION_BYTES, topic::REMOTE_COPY_LAG_BYTES),
            ("ms", topic::RETENTION_MS, topic::LOCAL_RETENTION_MS, topic::REMOTE_COPY_LAG_MS),
        ];
        keys.map(|(unit, total, local, lag)| Limits {
            prefix,
            unit,
            total: self.get(total),
            local: self.get(local),
            lag: self.get(lag),
        })
    }

    pub(crate) fn check_tiering(&self) -> Result<(), ConfigError> {
        if !self.get(topic::REMOTE_STORAGE_ENABLE) {
            return Ok(());
        }
        require!(
            self.broker.get(broker::REMOTE_LOG_STORAGE_SYSTEM_ENABLE),
            "remote.storage.enable is true, but tiered storage is off in this cluster. Set \
             remote.log.storage.system.enable=true on every node, the controllers too."
        );
        require!(
            self.get(topic::CLEANUP_POLICY).iter().all(|policy| policy == "delete"),
            "A compacted topic cannot be tiered. Set cleanup.policy=delete, or leave remote.storage.enable off."
        );
        for limits in self.limits("") {
            limits.check_retention()?;
            limits.check_lag()?;
            if self.get(topic::REMOTE_LOG_COPY_DISABLE) {
                limits.check_without_copies()?;
            }
        }
        Ok(())
    }

    pub(crate) fn check_tiering_since(&self, before: &Self) -> Result<(), ConfigError> {
        let is_turned_off = before.get(topic::REMOTE_STORAGE_ENABLE) && !self.get(topic::REMOTE_STORAGE_ENABLE);
        require!(
            !is_turned_off || self.get(topic::REMOTE_LOG_DELETE_ON_DISABLE),
            "Turning remote.storage.enable off deletes the topic's tiered records. To do that, also set \
             remote.log.delete.on.disable=true. To keep them and copy no more, leave it on, and set \
             remote.log.copy.disable=true."
        );
        Ok(())
    }
}

impl BrokerConfig {
    /// How fast this broker may copy segments to the store: the lower of Kafka's limit and the plug-in's.
    pub fn copy_bytes_per_second(&self) -> i64 {
        let of_plug_in = self.get(broker::RSM_CONFIG_UPLOAD_RATE_LIMIT_BYTES_PER_SECOND).map_or(i64::MAX, i64::from);
        self.get(broker::REMOTE_LOG_MANAGER_COPY_MAX_BYTES_PER_SECOND).min(of_plug_in)
    }

    /// The name of the setting that has the path of one half of a key pair, and that path.
    pub fn key_file(&self, pair: &str, half: KeyHalf) -> (String, Option<&str>) {
        let name = match half {
            KeyHalf::Public => format!("{KEY_PAIRS_PREFIX}{pair}.public.key.file"),
            KeyHalf::Private => format!("{KEY_PAIRS_PREFIX}{pair}.private.key.file"),
        };
        let path = self.file.get(&name).map(|path| path.trim());
        (name, path)
    }

    /// What Kafka asks of a file.
    pub(crate) fn check_local_retention(&self) -> Result<(), ConfigError> {
        if !self.get(broker::REMOTE_LOG_STORAGE_SYSTEM_ENABLE) {
            return Ok(());
        }
        self.topic([]).limits("log.").iter().try_for_each(Limits::check_retention)
    }

    /// What Kafka asks of a change, whether tiered storage is on or not.
    pub(crate) fn check_local_limits(&self) -> Result<(), ConfigError> {
        self.topic([]).limits("log.").iter().try_for_each(|limits| limits.check_retention().and(limits.check_lag()))
    }

    /// While tiered storage is off, a file may name any plug-in.
    pub(crate) fn check_plug_ins(&self) -> Result<(), ConfigError> {
        if !self.get(broker::REMOTE_LOG_STORAGE_SYSTEM_ENABLE) {
            return Ok(());
        }
        let classes = [
            (broker::REMOTE_LOG_STORAGE_MANAGER_CLASS_NAME.setting, Some(PLUG_IN_CLASS)),
            (broker::REMOTE_LOG_METADATA_MANAGER_CLASS_NAME.setting, None),
        ];
        for (setting, built_in) in classes {
            let built_in = built_in.or(setting.default).unwrap_or_default();
            let named = self.text(setting).map_or(built_in, str::trim);
            require!(
                named == built_in,
                "{} is {}, but kraftd cannot load Java plug-ins, and for tiered storage has only {built_in} built in. Run \
                 this node with Apache Kafka.",
                setting.name,
                excerpt(named)
            );
        }
        let format = self.get(broker::RSM_CONFIG_SEGMENT_FORMAT);
        require!(
            format.eq_ignore_ascii_case("kafka"),
            "rsm.config.segment.format is {}, but kraftd reads and writes only the format kafka. Run this node with Apache \
             Kafka.",
            excerpt(&format)
        );
        Ok(())
    }
}
