//! Noticing that a log directory has lost records since its clean stop.
//!
//! The controller keeps a broker that stopped cleanly among the eligible leaders, on its word that it has all that it had.
//! So the mark of a clean stop holds a number for the topic and the segments of every partition, and a broker whose files
//! no longer give that number registers as after a crash.

use std::collections::BTreeMap;
use std::path::Path;

use kraftd_directories::names;
use kraftd_log::{Disk, Log, LogError, checkpoint};
use kraftd_raft::METADATA_DIRECTORY;
use kraftd_wire::batch::crc32c;
use kraftd_wire::{Offset, TopicPartition, Uuid};

/// The numbers of some partitions.
pub(crate) type Fingerprints = BTreeMap<TopicPartition, u32>;

/// Of what the log should have in its files, so that a loss while it was open shows too.
pub(super) fn of_log(name: &TopicPartition, log: &Log) -> u32 {
    of_segments(name, log.topic_id(), log.segments().map(|segment| (segment.base_offset, segment.size)))
}

/// Of a whole log directory. Partitions that are not `known` are read from the disk.
pub(super) fn of_directory(disk: &dyn Disk, log_dir: &Path, mut known: Fingerprints) -> Result<u32, LogError> {
    for entry in disk.list(log_dir).map_err(LogError::at(log_dir))? {
        if let Some((name, None)) = names::parse(&entry.name)
            && entry.is_dir
            && entry.name != METADATA_DIRECTORY
            && !known.contains_key(&name)
        {
            let fingerprint = of_files(disk, &name, &log_dir.join(&entry.name))?;
            known.insert(name, fingerprint);
        }
    }
    Ok(known.into_values().fold(0, u32::wrapping_add))
}

fn of_files(disk: &dyn Disk, name: &TopicPartition, dir: &Path) -> Result<u32, LogError> {
    let files = disk.list(dir).map_err(LogError::at(dir))?;
    let segments = files.iter().filter_map(|it| Some((Offset(it.name.strip_suffix(".log")?.parse().ok()?), it.size)));
    Ok(of_segments(name, checkpoint::read_topic_id(disk, dir)?, segments))
}

/// An empty segment or log holds nothing to lose, and its files may never have been synced.
fn of_segments(name: &TopicPartition, topic_id: Option<Uuid>, segments: impl Iterator<Item = (Offset, u64)>) -> u32 {
    let mut segments = segments.filter(|(_, size)| *size > 0).peekable();
    if segments.peek().is_none() {
        return 0;
    }
    let mut bytes = name.to_string().into_bytes();
    bytes.extend(topic_id.unwrap_or_default().0.to_be_bytes());
    for (base, size) in segments {
        bytes.extend(base.0.to_be_bytes());
        bytes.extend(size.to_be_bytes());
    }
    crc32c(&bytes)
}

#[cfg(test)]
mod tests {
    use kraftd_log::MemoryDisk;

    use super::*;

    #[test]
    fn the_number_changes_with_what_holds_records_and_with_nothing_else() {
        let changes = |change: fn(&MemoryDisk) -> std::io::Result<()>| {
            let disk = MemoryDisk::new(0);
            disk.create_dir_all(Path::new("/t-0")).unwrap();
            disk.replace(Path::new("/t-0/00000000000000000007.log"), b"records").unwrap();
            disk.replace(Path::new("/t-0/partition.metadata"), b"topic_id: AAAAAAAAAAAAAAAAAAAAQQ").unwrap();
            let before = of_directory(&disk, Path::new("/"), Fingerprints::new()).unwrap();
            change(&disk).unwrap();
            of_directory(&disk, Path::new("/"), Fingerprints::new()).unwrap() != before
        };
        assert!(changes(|disk| disk.remove_dir_all(Path::new("/t-0"))));
        assert!(changes(|disk| disk.remove_file(Path::new("/t-0/00000000000000000007.log"))));
        assert!(changes(|disk| disk.replace(Path::new("/t-0/00000000000000000007.log"), b"record")));
        assert!(
            changes(|disk| disk.replace(Path::new("/t-0/partition.metadata"), b"topic_id: BAAAAAAAAAAAAAAAAAAAQQ"))
        );
        assert!(!changes(|disk| disk.replace(Path::new("/t-0/00000000000000000007.index"), b"rebuilt")));
        assert!(!changes(|disk| disk.create_dir_all(Path::new("/u-0"))));
    }
}
