//! What stands in the way of kraftd taking over directories from Apache Kafka. It changes nothing.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use kraftd_config::NodeConfig;
use kraftd_log::Disk;
use kraftd_metadata::{ConfigResource, Image, Loader, MetadataVersion, feature};
use kraftd_protocol::MetadataRecord;
use kraftd_wire::{Field, Reader};

use super::offline;

/// Where a batch, of any format, says which that is.
const MAGIC_POSITION: usize = 16;
/// The types of the records in `__consumer_offsets` that say that a share group or a streams group exists.
const SHARE_GROUP_RECORD: i16 = 11;
const STREAMS_GROUP_RECORD: i16 = 17;
/// The states of a migration from ZooKeeper that has begun and not ended (KIP-866).
const MIGRATING: [i8; 2] = [1, 2];

/// Each obstacle, with the way round it. There is none if kraftd ran this node last, or nothing did.
///
/// It goes by the end of this node's own metadata log, so what the cluster once had does not count.
pub fn obstacles(disk: &dyn Disk, config: &NodeConfig) -> io::Result<Vec<String>> {
    let (mut loader, mut is_migrating) = (Loader::default(), false);
    offline::for_each_metadata_record(disk, &config.metadata_log_dir, |value| {
        if let Ok((MetadataRecord::ZkMigrationState(record), _)) = MetadataRecord::decode(value.clone()) {
            is_migrating = MIGRATING.contains(&record.zk_migration_state);
        }
        // A record that does not fit is reported, with its offset, if the quorum turns out to have committed it.
        drop(loader.apply(value));
    })?;
    let image = loader.image();
    if !was_apache_kafka(image, config) {
        return Ok(Vec::new());
    }
    let mut found = in_metadata(image);
    if is_migrating {
        found.push("The migration from ZooKeeper has not ended. Finish it on Apache Kafka 3.9, by restarting each controller without zookeeper.metadata.migration.enable.".to_owned());
    }
    for dir in config.log_dirs.iter().filter(|_| config.roles.is_broker()) {
        // A directory that cannot be read stays offline, and so comes to no harm.
        for partition in disk.list(dir).unwrap_or_default().into_iter().filter(|entry| entry.is_dir) {
            let topic = partition.name.rsplit_once('-').and_then(|(topic, _)| image.topic(topic));
            if let Some(topic) = topic {
                found.extend(in_partition(disk, &dir.join(&partition.name), &topic.name)?);
            }
        }
    }
    Ok(found)
}

/// A node's registration tells: kraftd declares no `metadata.version` below its minimum, and Apache Kafka does.
fn was_apache_kafka(image: &Image, config: &NodeConfig) -> bool {
    let as_broker = image.broker(config.node_id).map(|it| it.supported(feature::METADATA_VERSION));
    let as_controller = image.controller(config.node_id).map(|it| it.supported(feature::METADATA_VERSION));
    let (level, minimum) = (image.feature_level(feature::METADATA_VERSION), MetadataVersion::MINIMUM.level());
    (1..minimum).contains(&level)
        || [as_broker, as_controller].into_iter().flatten().any(|levels| *levels.start() < minimum)
}

fn in_metadata(image: &Image) -> Vec<String> {
    let mut found = Vec::new();
    for (name, level) in
        image.features().filter(|(name, level)| !feature::find(name).is_some_and(|it| it.supported.contains(level)))
    {
        found.push(if name == feature::METADATA_VERSION {
            let minimum = MetadataVersion::MINIMUM;
            format!("metadata.version is at level {level}, and kraftd needs {minimum}. Run: kafka-features.sh upgrade --release-version 3.9")
        } else {
            format!("{name} is at level {level}, which kraftd lacks. Run: kafka-features.sh disable --feature {name}")
        });
    }
    for token in image.delegation_tokens() {
        found.push(format!("The delegation token {token} exists, and kraftd has none. Run: kafka-delegation-tokens.sh --expire --expiry-time-period -1 --hmac HMAC"));
    }
    let is_tiered = |name: &str| {
        image
            .configs(&ConfigResource::topic(name))
            .get("remote.storage.enable")
            .is_some_and(|it| it.trim().eq_ignore_ascii_case("true"))
    };
    for topic in image.topics().filter(|topic| is_tiered(&topic.name)) {
        found.push(format!(
            "The topic {0} uses tiered storage, which kraftd cannot read. Copy what you need of it, then run: kafka-configs.sh --alter --topic {0} --add-config remote.storage.enable=false,remote.log.delete.on.disable=true",
            topic.name
        ));
    }
    found
}

fn in_partition(disk: &dyn Disk, dir: &Path, topic: &str) -> io::Result<Vec<String>> {
    let mut found = Vec::new();
    if let Some(segment) = old_segment(disk, dir)? {
        found.push(format!(
            "{} holds records in a format from before Kafka 0.11, which kraftd cannot read. Copy the topic to a new one, or remove them with: kafka-delete-records.sh",
            segment.display()
        ));
    }
    if topic == "__consumer_offsets" {
        for (kind, group) in foreign_groups(disk, dir)? {
            found.push(format!("The {kind} group {group:?} is left over. With {kind}.version on, run: kafka-{kind}-groups.sh --delete --group GROUP"));
        }
    }
    Ok(found)
}

fn old_segment(disk: &dyn Disk, dir: &Path) -> io::Result<Option<PathBuf>> {
    for (path, _) in offline::segments(disk, dir)?.into_iter().filter(|(_, size)| *size > MAGIC_POSITION as u64) {
        let mut start = [0; MAGIC_POSITION + 1];
        disk.open(&path)?.read_exact_at(&mut start, 0)?;
        // A segment of zeroes is one that was preallocated, or whose first write was lost.
        if start[MAGIC_POSITION] < 2 && start != [0; MAGIC_POSITION + 1] {
            return Ok(Some(path));
        }
    }
    Ok(None)
}

/// The share and streams groups that have not been deleted.
fn foreign_groups(disk: &dyn Disk, dir: &Path) -> io::Result<BTreeSet<(&'static str, String)>> {
    let mut groups = BTreeSet::new();
    offline::for_each_record(disk, dir, |record| {
        let Some((record_type, rest)) = record.key.and_then(<[u8]>::split_first_chunk) else { return };
        let kind = match i16::from_be_bytes(*record_type) {
            SHARE_GROUP_RECORD => "share",
            STREAMS_GROUP_RECORD => "streams",
            _ => return,
        };
        let Ok(group) = String::read(&mut Reader::new(Bytes::copy_from_slice(rest))) else { return };
        if record.value.is_some() {
            groups.insert((kind, group))
        } else {
            groups.remove(&(kind, group))
        };
    })?;
    Ok(groups)
}
