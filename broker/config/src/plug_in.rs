//! The names of the settings that Apache Kafka hands to its two plug-ins for tiered storage.

use crate::properties::Properties;
use crate::table::{Scope, broker};

/// The plug-in whose settings and objects kraftd has built in.
pub const PLUG_IN_CLASS: &str = "io.aiven.kafka.tieredstorage.RemoteStorageManager";
/// The package of its back ends.
pub const PLUG_IN_BACKENDS: &str = "io.aiven.kafka.tieredstorage.storage.";

const STORAGE_PREFIX: &str = "rsm.config.";
const METADATA_PREFIX: &str = "rlmm.config.";
pub(crate) const KEY_PAIRS_PREFIX: &str = "rsm.config.encryption.key.pairs.";

pub(crate) fn owns(name: &str) -> bool {
    name.starts_with(STORAGE_PREFIX) || name.starts_with(METADATA_PREFIX)
}

/// These have a key pair's id in their names, so the table cannot list them.
pub(crate) fn is_key_file(name: &str) -> bool {
    let rest = name.strip_prefix(KEY_PAIRS_PREFIX);
    rest.is_some_and(|rest| rest.ends_with(".public.key.file") || rest.ends_with(".private.key.file"))
}

/// Kafka's manager of the metadata is a producer and a consumer, and takes any setting of theirs.
pub(crate) fn tunes_metadata_clients(name: &str) -> bool {
    let rest = name.strip_prefix(METADATA_PREFIX).and_then(|rest| rest.strip_prefix("remote.log.metadata."));
    rest.is_some_and(|rest| !rest.starts_with("topic."))
}

/// A file may choose other prefixes for the plug-ins' settings. The table has them under the default ones.
pub(crate) fn with_usual_prefixes(properties: &Properties) -> Properties {
    let prefixes = [
        (broker::REMOTE_LOG_STORAGE_MANAGER_IMPL_PREFIX.name(), STORAGE_PREFIX),
        (broker::REMOTE_LOG_METADATA_MANAGER_IMPL_PREFIX.name(), METADATA_PREFIX),
    ];
    let rename = |name: &str| {
        prefixes.iter().find_map(|(setting, usual)| {
            let chosen = properties.get(setting).map(str::trim).filter(|chosen| !chosen.is_empty())?;
            let renamed = format!("{usual}{}", name.strip_prefix(chosen)?);
            let is_known = Scope::Broker.find(&renamed).is_some() || is_key_file(&renamed);
            (is_known || tunes_metadata_clients(&renamed)).then_some(renamed)
        })
    };
    let mut renamed = Properties::default();
    for (name, value) in properties.iter() {
        renamed.set(rename(name).unwrap_or_else(|| name.to_owned()), value);
    }
    renamed
}
