//! A broker's settings for tiered storage, from those of Aiven's plug-in.

mod backend;
#[cfg(test)]
mod tests;

use std::io;

use bytes::Bytes;
use kraftd_config::{BrokerConfig, KeyHalf, broker};

use crate::archive::{Compression, CustomField, Format, Keyring};
use crate::store::Location;

type ReadFile<'a> = &'a dyn Fn(&str) -> io::Result<Bytes>;

#[derive(Debug, Clone)]
pub struct TieringSettings {
    /// The whole bucket or directory. The path in it is the format's prefix.
    pub location: Location,
    pub format: Format,
    pub owner: Option<String>,
    pub metadata_topic: MetadataTopic,
}

/// How `__remote_log_metadata` is created.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct MetadataTopic {
    pub partitions: i32,
    pub replication_factor: i16,
    pub min_isr: i32,
    pub retention_ms: i64,
}

impl TieringSettings {
    /// `None` while tiered storage is off. An error is a sentence for a person.
    pub fn of(config: &BrokerConfig, read_file: ReadFile) -> Result<Option<Self>, String> {
        if !config.get(broker::REMOTE_LOG_STORAGE_SYSTEM_ENABLE) {
            return Ok(None);
        }
        Ok(Some(Self {
            location: backend::location(config)?,
            format: format(config, read_file)?,
            owner: config.get(broker::RSM_CONFIG_OWNER),
            metadata_topic: MetadataTopic::of(config),
        }))
    }
}

impl MetadataTopic {
    pub fn of(config: &BrokerConfig) -> Self {
        Self {
            partitions: config.get(broker::RLMM_CONFIG_REMOTE_LOG_METADATA_TOPIC_NUM_PARTITIONS),
            replication_factor: config.get(broker::RLMM_CONFIG_REMOTE_LOG_METADATA_TOPIC_REPLICATION_FACTOR),
            min_isr: config.get(broker::RLMM_CONFIG_REMOTE_LOG_METADATA_TOPIC_MIN_ISR),
            retention_ms: config.get(broker::RLMM_CONFIG_REMOTE_LOG_METADATA_TOPIC_RETENTION_MS),
        }
    }
}

fn format(config: &BrokerConfig, read_file: ReadFile) -> Result<Format, String> {
    let compression = match config.get(broker::RSM_CONFIG_COMPRESSION_ENABLED) {
        false => Compression::Never,
        true if config.get(broker::RSM_CONFIG_COMPRESSION_HEURISTIC_ENABLED) => Compression::UnlessCompressed,
        true => Compression::Always,
    };
    let included = config.get(broker::RSM_CONFIG_CUSTOM_METADATA_FIELDS_INCLUDE);
    let fields = [
        ("REMOTE_SIZE", CustomField::RemoteSize),
        ("OBJECT_PREFIX", CustomField::ObjectPrefix),
        ("OBJECT_KEY", CustomField::ObjectKey),
    ];
    let fields = fields.into_iter().filter(|(name, _)| included.iter().any(|it| it == name));
    // A size that was meant for a disk could be more than the memory. Nor is any cache here without a bound, as -1 asks.
    let default = Format::default();
    let is_for_disk = config.get(broker::RSM_CONFIG_FETCH_CHUNK_CACHE_CLASS).is_some_and(|it| it.contains("Disk"));
    let chunk_cache = usize::try_from(config.get(broker::RSM_CONFIG_FETCH_CHUNK_CACHE_SIZE)).ok();
    let manifests = usize::try_from(config.get(broker::RSM_CONFIG_FETCH_MANIFEST_CACHE_SIZE));
    Ok(Format {
        prefix: prefix(config)?,
        chunk_size: config.get(broker::RSM_CONFIG_CHUNK_SIZE).cast_unsigned(),
        compression,
        keyring: keyring(config, read_file)?,
        custom_fields: fields.map(|(_, field)| field).collect(),
        chunk_cache_bytes: chunk_cache.filter(|_| !is_for_disk).unwrap_or(default.chunk_cache_bytes),
        cached_manifests: manifests.unwrap_or(usize::MAX),
    })
}

fn prefix(config: &BrokerConfig) -> Result<String, String> {
    let prefix = config.get(broker::RSM_CONFIG_KEY_PREFIX);
    let mut folders = prefix.split('/').rev().skip(1);
    if folders.any(|folder| matches!(folder, "" | "." | "..")) || prefix.contains(char::is_control) {
        return Err(format!(
            "rsm.config.key.prefix is {prefix:?}, but kraftd can reach no object whose key begins with /, or has //, /./ \
             or /../ in it. Move the objects to another prefix, or run this node with Apache Kafka."
        ));
    }
    Ok(prefix)
}

/// The pairs that are listed also serve while encryption is off, so that older copies stay readable.
fn keyring(config: &BrokerConfig, read_file: ReadFile) -> Result<Keyring, String> {
    let with_file = |pair: &str, half, take: &mut dyn FnMut(&[u8]) -> Result<(), String>| {
        let (setting, path) = config.key_file(pair, half);
        let path =
            path.ok_or_else(|| format!("{setting} is not set. Set it, or take the pair {pair} off the list."))?;
        let taken = read_file(path).map_err(|error| error.to_string()).and_then(|pem| take(&pem));
        taken.map_err(|cause| format!("{setting} is {path}, which cannot be used: {cause}."))
    };
    let encrypts = config.get(broker::RSM_CONFIG_ENCRYPTION_ENABLED);
    let pairs = config.get(broker::RSM_CONFIG_ENCRYPTION_KEY_PAIRS);
    let mut keyring = Keyring::default();
    for pair in &pairs {
        let added = with_file(pair, KeyHalf::Private, &mut |pem| keyring.add(pair, pem));
        // While encryption is off, the plug-in starts whatever these lines say.
        if encrypts {
            added?;
        }
    }
    if encrypts {
        let chosen = config.get(broker::RSM_CONFIG_ENCRYPTION_KEY_PAIR_ID).filter(|id| pairs.contains(id));
        let chosen = chosen.ok_or(
            "rsm.config.encryption.enabled is true, so rsm.config.encryption.key.pair.id must name one of \
             rsm.config.encryption.key.pairs.",
        )?;
        with_file(&chosen, KeyHalf::Public, &mut |pem| keyring.encrypt_with(&chosen, pem))?;
    }
    Ok(keyring)
}
