//! What stands in the way of kraftd taking over directories from Apache Kafka. It changes nothing.

use std::io;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use kraftd_config::NodeConfig;
use kraftd_log::Disk;
use kraftd_metadata::{Image, Loader, MetadataVersion, feature};
use kraftd_protocol::MetadataRecord;

use crate::error::StorageError;
use crate::offline::{self, bootstrap_records};

/// Where a batch, of any format, says which that is.
const MAGIC_POSITION: usize = 16;
/// The states of a migration from ZooKeeper that has begun and not ended (KIP-866).
const MIGRATING: [i8; 2] = [1, 2];

/// Each obstacle, with the way round it. There is none if kraftd ran this node last.
///
/// It goes by the end of this node's own metadata log, so what the cluster once had does not count.
pub fn obstacles(disk: &dyn Disk, config: &NodeConfig) -> Result<Vec<String>, StorageError> {
    review(disk, config).map(|(_, obstacles)| obstacles)
}

/// The metadata at the end of this node's log, committed or not, and the obstacles.
pub(crate) fn review(disk: &dyn Disk, config: &NodeConfig) -> Result<(Image, Vec<String>), StorageError> {
    let mut loader = Loader::default();
    let mut is_migrating = false;
    offline::for_each_metadata_record(disk, &config.metadata_log_dir, |value| {
        if let Ok((MetadataRecord::ZkMigrationState(record), _)) = MetadataRecord::decode(value.clone()) {
            is_migrating = MIGRATING.contains(&record.zk_migration_state);
        }
        // A record that does not fit is reported, with its offset, if the quorum turns out to have committed it.
        drop(loader.apply(value));
    })
    .map_err(StorageError::io(&config.metadata_log_dir))?;
    let image = loader.image();
    Ok((image.clone(), find(disk, config, image, is_migrating)?))
}

fn find(disk: &dyn Disk, config: &NodeConfig, image: &Image, is_migrating: bool) -> Result<Vec<String>, StorageError> {
    if image.feature_level(feature::METADATA_VERSION) == 0 && config.roles.is_controller() {
        return Ok(in_bootstrap(bootstrap_records(disk, &config.metadata_log_dir)?));
    }
    if !was_apache_kafka(image, config) {
        return Ok(Vec::new());
    }
    let mut found = Vec::new();
    if is_migrating {
        found.push(
            "The migration from ZooKeeper has not ended. Finish it on Apache Kafka 3.9, by restarting each controller \
             without zookeeper.metadata.migration.enable."
                .to_owned(),
        );
    }
    for dir in config.log_dirs.iter().filter(|_| config.roles.is_broker()) {
        // A directory that cannot be read stays offline, and so comes to no harm.
        for partition in disk.list(dir).unwrap_or_default().into_iter().filter(|entry| entry.is_dir) {
            if partition.name.rsplit_once('-').is_some_and(|(topic, _)| image.topic(topic).is_some()) {
                found.extend(in_partition(disk, &dir.join(&partition.name)).map_err(StorageError::io(dir))?);
            }
        }
    }
    found.extend(in_metadata(image));
    Ok(found)
}

fn is_supported(name: &str, level: i16) -> bool {
    level == 0 || feature::find(name).is_some_and(|it| it.supported.contains(&level))
}

/// A controller that has never run would found its cluster with these records.
fn in_bootstrap(records: Vec<Bytes>) -> Vec<String> {
    let levels = records.into_iter().filter_map(|record| match MetadataRecord::decode(record) {
        Ok((MetadataRecord::FeatureLevel(record), _)) => Some((record.name, record.feature_level)),
        _ => None,
    });
    let describe = |(name, level)| {
        format!(
            "This node has no metadata yet, and was formatted with {name} at level {level}, which kraftd lacks. Format \
             a new node with `kraftd storage format`, or start this one on Apache Kafka first."
        )
    };
    levels.filter(|(name, level)| !is_supported(name, *level)).map(describe).collect()
}

/// A node's registration tells: kraftd declares no `metadata.version` below its minimum, and Apache Kafka does.
fn was_apache_kafka(image: &Image, config: &NodeConfig) -> bool {
    let as_broker = image.broker(config.node_id).map(|it| it.supported(feature::METADATA_VERSION));
    let as_controller = image.controller(config.node_id).map(|it| it.supported(feature::METADATA_VERSION));
    let level = image.feature_level(feature::METADATA_VERSION);
    let minimum = MetadataVersion::MINIMUM.level();
    (1..minimum).contains(&level)
        || [as_broker, as_controller].into_iter().flatten().any(|levels| *levels.start() < minimum)
}

fn in_metadata(image: &Image) -> Vec<String> {
    let mut found = Vec::new();
    for (name, level) in image.features().filter(|(name, level)| !is_supported(name, *level)) {
        found.push(if name == feature::METADATA_VERSION {
            let minimum = MetadataVersion::MINIMUM;
            format!("metadata.version is at level {level}, and kraftd needs {minimum}. Run: kafka-features.sh upgrade --feature metadata.version={}", minimum.level())
        } else {
            format!("{name} is at level {level}, which kraftd lacks. Run: kafka-features.sh disable --feature {name}")
        });
    }
    found
}

fn in_partition(disk: &dyn Disk, dir: &Path) -> io::Result<Option<String>> {
    Ok(old_segment(disk, dir)?.map(|segment| {
        format!(
            "{} holds records in a format from before Kafka 0.11, which kraftd cannot read. Copy the topic to a new \
             one, or remove them with: kafka-delete-records.sh",
            segment.display()
        )
    }))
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

#[cfg(test)]
mod tests {
    use kraftd_log::MemoryDisk;
    use kraftd_protocol::FeatureLevelRecord;

    use super::*;

    #[test]
    fn a_feature_level_of_a_later_release_stands_in_the_way() {
        let level = |name: &str, feature_level| {
            let record = FeatureLevelRecord { name: name.to_owned(), feature_level, ..Default::default() };
            MetadataRecord::from(record).encode(0)
        };
        assert_eq!(in_bootstrap(vec![level("share.version", 2), level("streams.version", 1)]), [""; 0]);
        assert!(in_bootstrap(vec![level("share.version", 3)])[0].contains("share.version at level 3"));
    }

    #[test]
    fn a_segment_of_an_old_format_is_named_and_a_preallocated_one_is_not() {
        let disk = MemoryDisk::new(1);
        let dir = Path::new("/v/t-0");
        disk.create_dir_all(dir).unwrap();
        let found = |length: u8, magic: u8| {
            let mut segment = [0; 64];
            (segment[11], segment[MAGIC_POSITION]) = (length, magic);
            disk.replace(&dir.join("00000000000000000000.log"), &segment).unwrap();
            in_partition(&disk, dir).unwrap().is_some()
        };
        assert_eq!([found(52, 0), found(52, 1), found(52, 2), found(0, 0)], [true, true, false, false]);
    }
}
