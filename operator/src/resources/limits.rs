//! Keeps a tenant's topics within its limits, and to the settings that cost no other tenant anything. It does no I/O.

use std::collections::BTreeMap;

use kraftd_api::{KafkaTopicSpec, Setting, Tenants};

use super::item::Obstacle;
use crate::quantity;

const RETENTION: &str = "retention.bytes";
const SEGMENT: &str = "segment.bytes";
const POLICY: &str = "cleanup.policy";
/// The settings that bound a topic's size.
pub const SIZE_SETTINGS: [&str; 3] = [RETENTION, SEGMENT, POLICY];

/// A setting that Kafka adds later is not a tenant's until it is listed.
const ALLOWED: [&str; 13] = [
    POLICY,
    RETENTION,
    SEGMENT,
    "delete.retention.ms",
    "max.message.bytes",
    "min.cleanable.dirty.ratio",
    "min.compaction.lag.ms",
    "min.insync.replicas",
    "remote.log.delete.on.disable",
    "remote.storage.enable",
    "retention.ms",
    "segment.jitter.ms",
    "unclean.leader.election.enable",
];
const ALLOWED_FAMILIES: [&str; 3] = ["compression.", "local.retention.", "message.timestamp."];
/// These begin a new segment by time, and each segment takes files.
const ROLLING: [&str; 2] = ["segment.ms", "max.compaction.lag.ms"];
const LEAST_ROLL_MS: i64 = 60_000;

pub type Settings = BTreeMap<String, String>;

/// What decides how much a topic can take.
#[derive(Clone, Debug, Default)]
pub struct Shape {
    pub partitions: i32,
    pub replicas: i32,
    /// Those of [`SIZE_SETTINGS`] that are set on it.
    pub settings: Settings,
}

/// What is left to one tenant.
pub struct Budget<'a> {
    terms: &'a Tenants,
    /// The cluster's `spec.config`, as it is in force.
    defaults: &'a Settings,
    /// All under its prefix, also those that no resource names.
    topics: BTreeMap<String, Shape>,
    partitions: i64,
    /// Of the topics that have a bound.
    bytes: u128,
}

fn over(message: String) -> Obstacle {
    Obstacle::lasting("OverLimit", message)
}

fn number(settings: &Settings, key: &str) -> Option<i64> {
    settings.get(key)?.trim().parse().ok()
}

fn check_settings(spec: &KafkaTopicSpec) -> Result<(), Obstacle> {
    for (key, value) in &spec.config {
        let figure = value.to_string().trim().parse::<i64>().ok();
        let message = if ROLLING.contains(&key.as_str()) {
            figure
                .is_none_or(|ms| ms < LEAST_ROLL_MS)
                .then(|| format!("A tenant's {key} must be at least {LEAST_ROLL_MS}."))
        } else if [SEGMENT, RETENTION].contains(&key.as_str()) {
            figure.is_none().then(|| format!("Give {key} as a plain number of bytes."))
        } else {
            let is_allowed =
                ALLOWED.contains(&key.as_str()) || ALLOWED_FAMILIES.iter().any(|family| key.starts_with(family));
            (!is_allowed).then(|| format!("A tenant cannot set {key}. Remove it, or check its spelling."))
        };
        message.map_or(Ok(()), |message| Err(Obstacle::lasting("Forbidden", message)))?;
    }
    Ok(())
}

impl<'a> Budget<'a> {
    pub fn new(terms: &'a Tenants, defaults: &'a Settings, topics: BTreeMap<String, Shape>) -> Self {
        let mut budget = Self { terms, defaults, topics: BTreeMap::new(), partitions: 0, bytes: 0 };
        topics.into_iter().for_each(|(name, shape)| budget.put(name, shape));
        budget
    }

    /// Counts what `spec` asks of the topic `name`, or refuses it. What makes a topic no larger always passes.
    ///
    /// It fills in the defaults that it has counted on. `managed` are the settings that the resource has set before.
    pub fn take(&mut self, name: &str, spec: &mut KafkaTopicSpec, managed: &[String]) -> Result<(), Obstacle> {
        check_settings(spec)?;
        let old = self.topics.get(name).cloned();
        if old.is_none() {
            let default = |key| number(self.defaults, key).and_then(|it| i32::try_from(it).ok()).unwrap_or(1);
            spec.partitions.get_or_insert(default("num.partitions"));
            spec.replicas.get_or_insert(default("default.replication.factor"));
        }
        let retention = spec.config.get(RETENTION).and_then(|it| it.to_string().trim().parse::<i64>().ok());
        if let Some(retention) = retention.filter(|_| self.terms.max_bytes.is_some()) {
            // A partition overshoots by a segment, and Kafka's are a gibibyte.
            spec.config.entry(SEGMENT.to_owned()).or_insert(Setting((retention / 4).clamp(1 << 20, 1 << 30).into()));
        }
        let mut new = old.clone().unwrap_or_default();
        new.partitions = new.partitions.max(spec.partitions.unwrap_or(0));
        new.replicas = spec.replicas.unwrap_or(new.replicas);
        new.settings.retain(|key, _| !managed.contains(key));
        new.settings.extend(spec.config.iter().map(|(key, value)| (key.clone(), value.to_string())));
        self.check_partitions(old.as_ref(), &new)?;
        self.check_bytes(name, old.as_ref(), &new)?;
        // Kafka may take one part of an edit and refuse another, so what shrinks counts only once it has.
        let mut largest = new.clone();
        for settings in old.iter().flat_map(|old| [&new.settings, &old.settings]) {
            let replicas = new.replicas.max(old.as_ref().map_or(0, |old| old.replicas));
            let halfway = Shape { partitions: new.partitions, replicas, settings: settings.clone() };
            let bound = self.bound(&halfway);
            if bound.is_some() {
                self.check_bytes(name, old.as_ref(), &halfway)?;
            }
            if bound.is_none() || bound > self.bound(&largest) {
                largest = halfway;
            }
        }
        self.put(name.to_owned(), largest);
        Ok(())
    }

    fn put(&mut self, name: String, shape: Shape) {
        self.partitions += i64::from(shape.partitions);
        self.bytes += self.bound(&shape).unwrap_or(0);
        if let Some(old) = self.topics.insert(name, shape) {
            self.partitions -= i64::from(old.partitions);
            self.bytes -= self.bound(&old).unwrap_or(0);
        }
    }

    /// The most that all replicas of a topic hold after a check of their retention. Of a tiered topic they may hold
    /// all, so its local retention does not count.
    fn bound(&self, shape: &Shape) -> Option<u128> {
        let policy = shape.settings.get(POLICY).or(self.defaults.get("log.cleanup.policy"));
        let deletes = policy.is_none_or(|policy| policy.split(',').any(|it| it.trim() == "delete"));
        let retention = u128::try_from(number(&shape.settings, RETENTION)?).ok().filter(|_| deletes)?;
        let segment =
            number(&shape.settings, SEGMENT).or(number(self.defaults, "log.segment.bytes")).unwrap_or(1 << 30);
        let replicas = u128::from(shape.partitions.unsigned_abs()) * u128::from(shape.replicas.unsigned_abs());
        Some(replicas * (retention + u128::from(segment.unsigned_abs())))
    }

    fn check_partitions(&self, old: Option<&Shape>, new: &Shape) -> Result<(), Obstacle> {
        let added = i64::from(new.partitions - old.map_or(0, |old| old.partitions));
        match self.terms.max_partitions.filter(|&most| added > 0 && self.partitions + added > most.into()) {
            Some(most) => Err(over(format!(
                "This needs {added} more partitions, and the topics under this namespace's prefix have {} of their \
                 maxPartitions, {most}. A topic counts until it is deleted in Kafka, as with whenDeleted: Delete.",
                self.partitions
            ))),
            None => Ok(()),
        }
    }

    fn check_bytes(&self, name: &str, old: Option<&Shape>, new: &Shape) -> Result<(), Obstacle> {
        let Some(most) = &self.terms.max_bytes else { return Ok(()) };
        let Some(wanted) = self.bound(new) else {
            return Err(over(format!(
                "This namespace has a maxBytes, so the topic needs a bound. Set {RETENTION} in config, with a {POLICY} \
                 of delete or \"compact,delete\"."
            )));
        };
        let present = old.map_or(Some(0), |old| self.bound(old));
        let Some(present) = present.filter(|present| wanted > *present) else { return Ok(()) };
        if let Some((other, _)) =
            self.topics.iter().find(|(other, shape)| *other != name && self.bound(shape).is_none())
        {
            return Err(over(format!(
                "The topic {other} has no bound, and so may fill the maxBytes alone. Give it a KafkaTopic with {RETENTION}."
            )));
        }
        let others = self.bytes - present;
        if others + wanted > quantity::bytes(most).unwrap_or(0).into() {
            return Err(over(format!(
                "The topic could hold {} MiB, which is partitions times replicas times the sum of {RETENTION} and \
                 {SEGMENT}. This namespace's others could hold {} MiB, and its maxBytes is {most}.",
                wanted >> 20,
                others >> 20
            )));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    const MIB: i64 = 1 << 20;

    /// The verdict on each spec in turn, beside a topic `old` with four partitions of one replica, and these settings.
    fn verdicts(mut terms: Value, old: &[(&str, i64)], specs: &[(&str, Value)]) -> Vec<&'static str> {
        terms["namespaceSelector"] = json!({});
        let terms = serde_json::from_value(terms).unwrap();
        let defaults =
            [("num.partitions", "3"), ("default.replication.factor", "2")].map(|(k, v)| (k.into(), v.into())).into();
        let settings = old.iter().map(|(key, value)| ((*key).to_owned(), value.to_string())).collect();
        let mut budget =
            Budget::new(&terms, &defaults, [("old".to_owned(), Shape { partitions: 4, replicas: 1, settings })].into());
        let verdict = |(name, spec): &(&str, Value)| {
            let mut spec = spec.clone();
            spec["cluster"] = json!({"name": "demo"});
            let managed = [RETENTION.to_owned()];
            budget
                .take(name, &mut serde_json::from_value(spec).unwrap(), &managed)
                .map_or_else(|it| it.reason, |()| "ok")
        };
        specs.iter().map(verdict).collect()
    }

    #[test]
    fn partitions_count_with_those_of_topics_that_no_resource_names_and_with_the_default() {
        let specs =
            [("a", json!({})), ("b", json!({})), ("b", json!({"partitions": 2})), ("old", json!({"partitions": 5}))];
        assert_eq!(verdicts(json!({"maxPartitions": 9}), &[], &specs), ["ok", "OverLimit", "ok", "OverLimit"]);
        assert_eq!(verdicts(json!({"maxPartitions": 1}), &[], &[("old", json!({"partitions": 4}))]), ["ok"]);
    }

    #[test]
    fn bytes_count_every_replica_and_a_segment_and_need_a_bound() {
        let sized = |mib: i64| json!({"partitions": 2, "config": {RETENTION: mib * MIB}});
        let compacted = json!({"config": {RETENTION: MIB, POLICY: "compact"}});
        let specs = [
            ("a", sized(13)),
            ("a", sized(12)),
            ("a", json!({})),
            ("b", sized(-1)),
            ("b", compacted),
            ("b", json!({"config": {RETENTION: i64::MAX}})),
            ("a", json!({"replicas": 3, "config": {RETENTION: 12 * MIB}})),
            ("a", sized(4)),
        ];
        let found = verdicts(json!({"maxBytes": "100Mi"}), &[(RETENTION, 9 * MIB), (SEGMENT, MIB)], &specs);
        assert_eq!(found, ["OverLimit", "ok", "OverLimit", "OverLimit", "OverLimit", "OverLimit", "OverLimit", "ok"]);
        let beside_a_boundless = [("a", sized(1)), ("old", sized(4)), ("a", sized(1))];
        assert_eq!(verdicts(json!({"maxBytes": "100Mi"}), &[], &beside_a_boundless), ["OverLimit", "ok", "OverLimit"]);
    }

    #[test]
    fn a_tiered_topic_counts_with_its_whole_retention_however_little_stays_local() {
        let tiered = |retention: Value| {
            let config = json!({"remote.storage.enable": true, "local.retention.bytes": MIB, RETENTION: retention});
            ("a", json!({"partitions": 1, "config": config}))
        };
        let specs = [tiered(json!(-1)), tiered(json!(1000 * MIB)), tiered(json!(8 * MIB))];
        let found = verdicts(json!({"maxBytes": "100Mi"}), &[(RETENTION, MIB), (SEGMENT, MIB)], &specs);
        assert_eq!(found, ["OverLimit", "OverLimit", "ok"]);
    }

    #[test]
    fn a_lower_retention_frees_nothing_until_kafka_has_it() {
        let lower = |partitions| json!({"partitions": partitions, "config": {RETENTION: MIB}});
        let specs = [("old", lower(5)), ("old", lower(4)), ("a", lower(1))];
        let found = verdicts(json!({"maxBytes": "40Mi"}), &[(RETENTION, 9 * MIB), (SEGMENT, MIB)], &specs);
        assert_eq!(found, ["OverLimit", "ok", "OverLimit"]);
    }

    #[test]
    fn no_setting_passes_that_could_reach_another_tenant() {
        let keys = [
            "follower.replication.throttled.replicas",
            "leader.replication.throttled.replicas",
            "errors.deadletterqueue.group.enable",
            "remote.log.copy.disable",
            "preallocate",
            "flush.messages",
            "segment.ms",
        ];
        let specs = keys.map(|key| ("a", json!({"config": {key: 1}})));
        assert_eq!(verdicts(json!({}), &[], &specs), ["Forbidden"; 7]);
        let as_java_trims = ["segment.ms", SEGMENT].map(|key| ("a", json!({"config": {key: "\u{1}1"}})));
        assert_eq!(verdicts(json!({}), &[], &as_java_trims), ["Forbidden"; 2]);
        assert_eq!(
            verdicts(json!({}), &[], &[("a", json!({"config": {"segment.ms": 60_000, "compression.type": "lz4"}}))]),
            ["ok"]
        );
    }
}
