//! Compares the settings that brokers run with before and after an edit, for those that make them delete records.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::jiff::SignedDuration;
use kraftd_api::{Change, Deed, KafkaCluster, Verdict};
use kraftd_config::Properties;
use kraftd_wire::NodeId;

use super::account::change;
use super::kafka::Kafka;
use crate::model::layout::Config;
use crate::observe::Observed;

const MILLISECONDS_AN_HOUR: i64 = 3_600_000;
const DEFAULT_HOURS: i64 = 168;

/// What a broker keeps of the topics that have no settings of their own. `u64::MAX` is no limit.
struct Retention {
    milliseconds: u64,
    bytes: u64,
    policies: BTreeSet<String>,
}

impl Retention {
    fn of(config: &Config) -> Self {
        let number = |key: &str| config.get(key)?.trim().parse::<i64>().ok();
        let hours = number("log.retention.hours").unwrap_or(DEFAULT_HOURS);
        let milliseconds = number("log.retention.ms")
            .or(number("log.retention.minutes").map(|minutes| minutes.saturating_mul(60_000)))
            .unwrap_or(hours.saturating_mul(MILLISECONDS_AN_HOUR));
        let policies = config.get("log.cleanup.policy").map_or("delete", String::as_str).split(',').map(str::trim);
        Self {
            milliseconds: milliseconds.try_into().unwrap_or(u64::MAX),
            bytes: number("log.retention.bytes").and_then(|bytes| bytes.try_into().ok()).unwrap_or(u64::MAX),
            policies: policies.filter(|policy| !policy.is_empty()).map(str::to_owned).collect(),
        }
    }

    /// Each setting by which `next` keeps less, and how.
    fn losses(&self, next: &Self) -> impl Iterator<Item = (&'static str, String)> {
        let deletes = next.policies.contains("delete");
        let gained = next.policies.difference(&self.policies).next();
        let losses = [
            (deletes && next.milliseconds < self.milliseconds).then(|| {
                let age = SignedDuration::from_millis(next.milliseconds.cast_signed());
                ("log.retention.ms", format!("Deleting the records that are older than {age:#}"))
            }),
            (deletes && next.bytes < self.bytes).then(|| {
                ("log.retention.bytes", format!("Deleting the records beyond {} bytes a partition", next.bytes))
            }),
            gained.map(|policy| ("log.cleanup.policy", format!("Removing records by the policy {policy}"))),
        ];
        losses.into_iter().flatten()
    }
}

/// The retention of each broker that has data.
pub struct InForce(BTreeMap<NodeId, Retention>);

impl InForce {
    pub fn of(
        cluster: &KafkaCluster,
        observed: &Observed,
        properties: &BTreeMap<NodeId, Properties>,
        kafka: &Kafka,
    ) -> Self {
        let metadata = observed.metadata.as_ref().unwrap_or(&kafka.metadata);
        let effective = cluster.status.as_ref().and_then(|status| status.effective.as_ref());
        let retention = |broker: NodeId| {
            let mut config: Config = match properties.get(&broker) {
                Some(properties) => properties.iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect(),
                None => effective.map(|effective| effective.config.clone()).unwrap_or_default(),
            };
            config.extend(metadata.defaults.clone());
            config.extend(metadata.overrides.get(&broker).cloned().unwrap_or_default());
            (broker, Retention::of(&config))
        };
        let has_data = |&node: &NodeId| observed.names.is_broker(node) && observed.directory_id(node).is_some();
        Self(observed.volumes.keys().copied().filter(has_data).map(retention).collect())
    }
}

pub fn losses(before: &InForce, after: &InForce) -> Vec<Change> {
    let mut losses = BTreeSet::new();
    for (broker, next) in &after.0 {
        match before.0.get(broker) {
            Some(last) => losses.extend(last.losses(next)),
            // A new broker that is like one of the old ones treats its partitions no worse than a move there would.
            None if before
                .0
                .iter()
                .any(|(old, last)| after.0.contains_key(old) && last.losses(next).next().is_none()) => {}
            None => losses.extend(before.0.values().flat_map(|last| last.losses(next))),
        }
    }
    let describe = |(key, how): (&str, String)| {
        let message = format!("{how}, in every topic that does not set that itself");
        Change { risk: Verdict::Destructive, ..change(Deed::DeleteRecords, key, message) }
    };
    losses.into_iter().map(describe).collect()
}
