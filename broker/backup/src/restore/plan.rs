//! What the new cluster looks like: its topics, their settings, and where their replicas are.

use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;

use kraftd_placement::{Candidate, place};
use kraftd_wire::{LeaderEpoch, NodeId, Uuid};
use ring::digest::{SHA256, digest};

use super::held::{self, Held};
use crate::Error;
use crate::format::{Settings, Stamp, State, Topic};

const MIN_ISR: &str = "min.insync.replicas";
const HELD_REPLICAS: usize = 3;
/// These are about the old cluster's brokers, listeners or tiered storage.
const LEFT_OUT: [&str; 12] = [
    "remote.",
    "local.retention.",
    "log.local.",
    "log.remote.",
    "leader.replication.throttled.",
    "follower.replication.throttled.",
    "listener",
    "advertised.",
    "ssl.",
    "sasl.",
    "metric.reporters",
    "cordoned.",
];

/// An item of `--brokers`: `ID` or `ID:RACK`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Broker {
    pub id: NodeId,
    pub rack: Option<String>,
}

impl FromStr for Broker {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (id, rack) = text.trim().split_once(':').unwrap_or((text.trim(), ""));
        let id = id.parse().ok().and_then(|id| NodeId(id).known()).ok_or("expected ID or ID:RACK, as in 1:zone-a")?;
        Ok(Self { id, rack: (!rack.is_empty()).then(|| rack.to_owned()) })
    }
}

pub struct Plan {
    pub point: State,
    pub stamp: Stamp,
    pub brokers: Vec<Broker>,
    /// For a cluster that is given no id. Nodes that disagree about the plan then refuse each other.
    pub derived_id: Uuid,
    pub(super) topics: BTreeMap<String, Placed>,
    pub(super) broker_defaults: Settings,
    pub(super) held: BTreeMap<String, Held>,
}

pub(super) struct Placed {
    pub id: Uuid,
    pub settings: Settings,
    /// By partition.
    pub replicas: Vec<Vec<NodeId>>,
}

impl Plan {
    pub fn new(point: State, mut brokers: Vec<Broker>) -> Result<Self, Error> {
        let stamp =
            point.history.point().ok_or_else(|| Error::Refused("That state is no restore point.".to_owned()))?;
        brokers.sort();
        if BTreeSet::from_iter(brokers.iter().map(|broker| broker.id)).len() != brokers.len().max(1) {
            return Err(Error::Refused("--brokers must name each broker once.".to_owned()));
        }
        let mut rng = seeded(&point.history.cluster_id, stamp, &brokers);
        let derived_id = Uuid::random(&mut rng);
        let broker_defaults = fitted(&point.catalog.broker_defaults, brokers.len());
        let mut plan =
            Self { point, stamp, brokers, derived_id, topics: BTreeMap::new(), broker_defaults, held: BTreeMap::new() };
        for (name, topic) in plan.point.catalog.topics.clone() {
            plan.add_topic(name, &topic, &mut rng)?;
        }
        if !plan.held.is_empty() && !plan.topics.contains_key(held::TOPIC) {
            let settings = [("cleanup.policy".to_owned(), "compact".to_owned())].into();
            let replicas = plan.place(1, HELD_REPLICAS, &mut rng);
            plan.topics.insert(held::TOPIC.to_owned(), Placed { id: Uuid::random(&mut rng), settings, replicas });
        }
        Ok(plan)
    }

    fn add_topic(&mut self, name: String, topic: &Topic, rng: &mut fastrand::Rng) -> Result<(), Error> {
        // The name becomes that of a directory.
        let is_legal = kraftd_directories::names::parse(&format!("{name}-0")).is_some() && name != "__cluster_metadata";
        if !is_legal || topic.partitions < 1 || topic.id.is_reserved() {
            return Err(Error::Refused(format!("The backup has a topic {name:?}, which no cluster can have.")));
        }
        let replicas = self.place(topic.partitions.unsigned_abs() as usize, topic.replication_factor, rng);
        let mut settings = fitted(&topic.settings, self.brokers.len());
        // It may be inherited from a file, and the new cluster's default would delete what was to be compacted.
        if topic.cleanup.policy() != "delete" {
            settings.entry("cleanup.policy".to_owned()).or_insert(topic.cleanup.policy().to_owned());
        }
        let is_unlimited = held::KEYS.iter().all(|key| settings.get(*key).is_some_and(|it| it == held::NO_LIMIT));
        let may_be_held = self.point.catalog.topics.contains_key(held::TOPIC);
        if topic.cleanup.deletes && (may_be_held || !is_unlimited) {
            let lift = |key: &str| Some((key.to_owned(), settings.insert(key.to_owned(), held::NO_LIMIT.to_owned())?));
            let former = held::KEYS.into_iter().filter_map(lift).collect();
            self.held.insert(name.clone(), Held { topic_id: topic.id.to_string(), settings: former });
        }
        self.topics.insert(name, Placed { id: topic.id, settings, replicas });
        Ok(())
    }

    fn place(&self, partitions: usize, replicas: usize, rng: &mut fastrand::Rng) -> Vec<Vec<NodeId>> {
        let candidates = self.brokers.iter().map(|it| Candidate { id: it.id, rack: it.rack.as_deref(), fenced: false });
        let placed = place(&Vec::from_iter(candidates), &[], partitions, replicas.clamp(1, self.brokers.len()), rng);
        placed.expect("there are enough brokers, and none is fenced")
    }

    pub fn holds_retention(&self) -> bool {
        !self.held.is_empty()
    }

    /// That of the batches which a restore adds. The partitions start in the one after it.
    pub(super) fn own_epoch(&self) -> LeaderEpoch {
        self.point.history.leader_epoch.next()
    }
}

/// The program's version counts too, since another may place replicas otherwise.
fn seeded(source_id: &str, stamp: Stamp, brokers: &[Broker]) -> fastrand::Rng {
    let input = format!("{} {source_id} {stamp:?} {brokers:?}", env!("CARGO_PKG_VERSION"));
    let hash = digest(&SHA256, input.as_bytes());
    fastrand::Rng::with_seed(u64::from_be_bytes(*hash.as_ref().first_chunk().expect("the hash has 32 bytes")))
}

/// Settings as a cluster of `brokers` can use them.
pub fn fitted(settings: &Settings, brokers: usize) -> Settings {
    let mut settings = settings.clone();
    settings.retain(|key, _| !LEFT_OUT.iter().any(|prefix| key.starts_with(prefix)));
    if let Some(value) = settings.get_mut(MIN_ISR).filter(|it| it.parse().is_ok_and(|count: usize| count > brokers)) {
        *value = brokers.to_string();
    }
    settings
}
