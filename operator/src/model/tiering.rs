//! The settings by which nodes tier. They are those of Aiven's plug-in, which kraftd reads too.

use kraftd_api::{Cloud, Engine, ObjectStore};
use kraftd_config::Properties;
use kraftd_wire::NodeId;

use super::layout::{APACHE_KAFKA_IMAGE, Config, Layout};
use crate::note::Failure;
use crate::observe::Refusal;
use crate::paths::{TIERING_PLUGIN, files};
use crate::settings::{
    LOCAL_RETENTION, SKIP_TIERED, SKIPS_TIERED_SINCE, TIERING_BACKEND, TIERING_CLIENT, TIERING_ENABLED,
};
use crate::volume::Tenure;

const PLUGIN: &str = "io.aiven.kafka.tieredstorage";
const TOPIC_FACTOR: &str = "rlmm.config.remote.log.metadata.topic.replication.factor";
const TOPIC_MIN_ISR: &str = "rlmm.config.remote.log.metadata.topic.min.isr";

const CHUNK_BYTES: u32 = 4 << 20;
/// By Kafka's own default a disk keeps all that the store does.
const LOCAL_RETENTION_MS: i64 = 3_600_000;

/// How the topic of the tiering's own metadata is replicated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Replication {
    pub factor: usize,
    pub min_isr: usize,
}

impl Layout {
    /// The store that the nodes tier to.
    pub fn tiering(&self) -> Option<&ObjectStore> {
        self.ledger.tiering.as_ref().filter(|tiering| !tiering.is_off).map(|tiering| &tiering.store)
    }

    /// The same, if this node calls it.
    pub fn tiering_of(&self, node: NodeId) -> Option<&ObjectStore> {
        self.tiering().filter(|_| self.names.is_broker(node))
    }

    pub fn has_claimed_tiering(&self) -> bool {
        self.ledger.tiering.as_ref().is_some_and(|tiering| tiering.tenure == Tenure::Claimed)
    }

    /// `None` if `spec.config` has a word in that.
    pub fn tiering_topic_replication(&self) -> Option<Replication> {
        let is_stated = [TOPIC_FACTOR, TOPIC_MIN_ISR].iter().any(|key| self.config.contains_key(*key));
        (!is_stated).then(|| replication(self.wanted_brokers.len()))
    }

    /// What is known to keep a node from starting with tiering. What another image holds, only its pod can tell.
    pub fn why_cannot_tier(&self, node: NodeId) -> Option<String> {
        let mounts = &self.template(node).volume_mounts;
        let has_plugin = self.apache_kafka_image() != APACHE_KAFKA_IMAGE
            || mounts.iter().any(|mount| mount.mount_path.trim_end_matches('/') == TIERING_PLUGIN);
        if self.has_first_image() {
            Some(format!("{} has no tiered storage. Set images.kraftd to the operator's image", self.image()))
        } else if self.names.is_broker(node) && self.engine(node) == Engine::ApacheKafka && !has_plugin {
            Some(format!(
                "{APACHE_KAFKA_IMAGE} has no plug-in for tiered storage. Set images.apacheKafka to an image with the \
                 jars of Aiven's in {TIERING_PLUGIN}, or keep to engine: Kraftd"
            ))
        } else {
            None
        }
    }

    /// Why a new pod would not start with the store that is in force. The API server would take it regardless.
    pub fn tiering_refusal(&self, node: NodeId) -> Option<Refusal> {
        let store = self.tiering()?;
        let lacks_keys = || match self.keys_of(store) {
            Err(Failure::Lasting(note)) => Some(note.message),
            _ => None,
        };
        let message = self.why_cannot_tier(node).or_else(lacks_keys)?;
        Some(Refusal { node, message, is_final: true })
    }

    /// Adds what a node needs at its start. The agent adds the owner, and `spec.config` wins where it may.
    pub(super) fn configure_tiering(&self, node: NodeId, properties: &mut Properties) {
        let Some(store) = self.tiering() else { return };
        // A controller needs it to let a topic be tiered.
        properties.set(TIERING_ENABLED, "true");
        if !self.names.is_broker(node) {
            return;
        }
        properties.set("remote.log.storage.manager.class.name", format!("{PLUGIN}.RemoteStorageManager"));
        properties.set("remote.log.storage.manager.class.path", format!("{TIERING_PLUGIN}/*"));
        locate(store, properties);
        log_in_as_node(properties);

        let stated_factor = properties.get(TOPIC_FACTOR).and_then(|factor| factor.trim().parse().ok());
        let topic = replication(stated_factor.unwrap_or(self.spec.brokers().try_into().unwrap_or(1)));
        set_default(properties, TOPIC_FACTOR, topic.factor);
        set_default(properties, TOPIC_MIN_ISR, topic.min_isr);
        set_default(properties, "rsm.config.chunk.size", CHUNK_BYTES);
    }

    /// The defaults that are set in the running cluster, whose `metadata.version` has this level.
    pub fn tiering_defaults(&self, version: i16) -> Config {
        let mut defaults = Config::new();
        if self.tiering().is_none() {
            return defaults;
        }
        // Kafka refuses a local retention that is longer than the whole, or shorter than the wait for a copy.
        let configs = || self.pool_configs.values().chain([&self.config]);
        let lags = configs().filter_map(|config| config.get("log.remote.copy.lag.ms")?.trim().parse().ok());
        let local = lags.fold(LOCAL_RETENTION_MS, i64::max);
        if configs().filter_map(retention_ms).all(|whole| whole < 0 || whole >= local) {
            defaults.insert(LOCAL_RETENTION.to_owned(), local.to_string());
        }
        // Once all of a partition is tiered, Apache Kafka gives such a follower no offset to begin at.
        if version >= SKIPS_TIERED_SINCE && self.brokers().all(|broker| self.engine(broker) == Engine::Kraftd) {
            defaults.insert(SKIP_TIERED.to_owned(), true.to_string());
        }
        defaults
    }
}

fn replication(brokers: usize) -> Replication {
    Replication { factor: brokers.clamp(1, 3), min_isr: if brokers >= 3 { 2 } else { 1 } }
}

fn retention_ms(config: &Config) -> Option<i64> {
    let units = [("log.retention.ms", 1), ("log.retention.minutes", 60_000), ("log.retention.hours", 3_600_000)];
    let in_ms = |(key, unit): (&str, i64)| Some(config.get(key)?.trim().parse::<i64>().ok()?.saturating_mul(unit));
    units.into_iter().find_map(in_ms)
}

fn set_default(properties: &mut Properties, key: &str, value: impl ToString) {
    if properties.get(key).is_none() {
        properties.set(key, value.to_string());
    }
}

fn locate(store: &ObjectStore, properties: &mut Properties) {
    let (family, class, bucket_key) = match store.cloud() {
        Cloud::Amazon => ("s3", "S3Storage", "bucket.name"),
        Cloud::Google => ("gcs", "GcsStorage", "bucket.name"),
        Cloud::Azure => ("azure", "AzureBlobStorage", "container.name"),
    };
    let key = |name: &str| format!("rsm.config.storage.{family}.{name}");
    let (bucket, path) = store.bucket_and_path();
    properties.set(TIERING_BACKEND, format!("{PLUGIN}.storage.{family}.{class}"));
    properties.set(key(bucket_key), bucket);
    if !path.is_empty() {
        properties.set("rsm.config.key.prefix", format!("{path}/"));
    }
    if let Some(region) = &store.region {
        properties.set(key("region"), region);
    }
    if let Some(endpoint) = &store.endpoint {
        properties.set(key("endpoint.url"), endpoint.trim_end_matches('/'));
        // Few servers but Amazon's have a host name for each bucket.
        if store.cloud() == Cloud::Amazon {
            set_default(properties, &key("path.style.access.enabled"), true);
        }
    }
}

/// Apache Kafka reads and writes the topic of the tiering's metadata as a client.
fn log_in_as_node(properties: &mut Properties) {
    properties.set("remote.log.metadata.manager.listener.name", "REPLICATION");
    properties.set(format!("{TIERING_CLIENT}security.protocol"), "SSL");
    for (store, file) in [("keystore", files::NODE), ("truststore", files::NODE_CAS)] {
        properties.set(format!("{TIERING_CLIENT}ssl.{store}.type"), "PEM");
        properties.set(format!("{TIERING_CLIENT}ssl.{store}.location"), format!("{}/{file}", files::DIRECTORY));
    }
}
