//! The small text files of a log directory: offset checkpoints, the clean-shutdown marker and `partition.metadata`.

use std::collections::BTreeMap;
use std::path::Path;

use kraftd_wire::{Offset, TopicPartition, Uuid};

use crate::disk::{Disk, unless_missing};
use crate::error::{LogError, Result};
use crate::folder::PARTITION_METADATA;

const CLEAN_SHUTDOWN: &str = ".kafka_cleanshutdown";

/// One offset for each partition of a log directory.
pub type Offsets = BTreeMap<TopicPartition, Offset>;

/// One of the files that hold [`Offsets`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OffsetFile {
    HighWatermarks,
    RecoveryPoints,
    LogStarts,
    CleanedTo,
}

impl OffsetFile {
    /// Every such file.
    pub const ALL: [Self; 4] = [Self::HighWatermarks, Self::RecoveryPoints, Self::LogStarts, Self::CleanedTo];

    /// The file's name.
    pub fn name(self) -> &'static str {
        match self {
            Self::HighWatermarks => "replication-offset-checkpoint",
            Self::RecoveryPoints => "recovery-point-offset-checkpoint",
            Self::LogStarts => "log-start-offset-checkpoint",
            Self::CleanedTo => "cleaner-offset-checkpoint",
        }
    }

    /// Reads the file in `log_dir`. A missing or empty one holds no offsets.
    pub fn read(self, disk: &dyn Disk, log_dir: &Path) -> Result<Offsets> {
        let path = log_dir.join(self.name());
        let contents = disk.read(&path).map_err(LogError::at(&path))?.unwrap_or_default();
        if contents.is_empty() {
            return Ok(Offsets::new());
        }
        let entry = |line: &str| {
            let [topic, partition, offset] = Vec::from_iter(line.split_whitespace()).try_into().ok()?;
            Some((TopicPartition::new(topic, partition.parse().ok()?), Offset(offset.parse().ok()?)))
        };
        decode_lines(&contents, entry).map(Offsets::from_iter).ok_or_else(|| LogError::Corrupt {
            path,
            position: 0,
            cause: "it is not a version, a count and that many lines of topic, partition and offset".to_owned(),
        })
    }

    /// Durably replaces the file in `log_dir`.
    pub fn write(self, disk: &dyn Disk, log_dir: &Path, offsets: &Offsets) -> Result<()> {
        let path = log_dir.join(self.name());
        let lines = offsets.iter().map(|(name, offset)| format!("{} {} {offset}", name.topic, name.partition));
        disk.replace(&path, &encode_lines(lines)).map_err(LogError::at(&path))
    }
}

/// The broker epoch with which `log_dir` was cleanly shut down, if it was. Kafka before 3.7 left none, which gives -1.
pub fn read_clean_shutdown(disk: &dyn Disk, log_dir: &Path) -> Result<Option<i64>> {
    let path = log_dir.join(CLEAN_SHUTDOWN);
    let epoch = |contents: &[u8]| {
        let (_, rest) = str::from_utf8(contents).ok()?.split_once("\"brokerEpoch\"")?;
        rest.trim_start().strip_prefix(':')?.split([',', '}']).next()?.trim().parse().ok()
    };
    Ok(disk.read(&path).map_err(LogError::at(&path))?.map(|contents| epoch(&contents).unwrap_or(-1)))
}

/// Declares that every log in `log_dir` is closed and durable.
pub fn write_clean_shutdown(disk: &dyn Disk, log_dir: &Path, broker_epoch: i64) -> Result<()> {
    let path = log_dir.join(CLEAN_SHUTDOWN);
    let contents = format!("{{\"version\":0,\"brokerEpoch\":{broker_epoch}}}");
    disk.replace(&path, contents.as_bytes()).map_err(LogError::at(&path))
}

/// Durably takes that declaration back, which must precede any write.
pub fn remove_clean_shutdown(disk: &dyn Disk, log_dir: &Path) -> Result<()> {
    let path = log_dir.join(CLEAN_SHUTDOWN);
    unless_missing(disk.remove_file(&path)).and_then(|_| disk.sync_dir(log_dir)).map_err(LogError::at(&path))
}

/// The topic id in a partition's directory. A crash before the log's first flush can leave none.
pub fn read_topic_id(disk: &dyn Disk, partition_dir: &Path) -> Result<Option<Uuid>> {
    let path = partition_dir.join(PARTITION_METADATA);
    let id = |contents: Vec<u8>| {
        str::from_utf8(&contents).ok()?.lines().find_map(|line| line.strip_prefix("topic_id:"))?.trim().parse().ok()
    };
    Ok(disk.read(&path).map_err(LogError::at(&path))?.and_then(id))
}

pub(crate) fn encode_topic_id(id: Uuid) -> String {
    format!("version: 0\ntopic_id: {id}")
}

/// A version, a count, and then that many lines.
pub(crate) fn encode_lines(lines: impl ExactSizeIterator<Item = String>) -> Vec<u8> {
    let head = format!("0\n{}\n", lines.len());
    lines.fold(head, |text, line| text + &line + "\n").into_bytes()
}

pub(crate) fn decode_lines<T>(contents: &[u8], entry: impl Fn(&str) -> Option<T>) -> Option<Vec<T>> {
    let mut lines = str::from_utf8(contents).ok()?.lines();
    let count: usize = lines.next().filter(|&version| version == "0").and(lines.next())?.parse().ok()?;
    lines.map(entry).collect::<Option<Vec<T>>>().filter(|entries| entries.len() == count)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::MemoryDisk;

    #[test]
    fn offsets_are_stored_as_kafka_stores_them() {
        let (disk, dir) = (MemoryDisk::new(0), Path::new("/"));
        let offsets = Offsets::from([(TopicPartition::new("a-b", 2), Offset(7))]);
        OffsetFile::LogStarts.write(&disk, dir, &offsets).unwrap();
        let path = Path::new("/log-start-offset-checkpoint");
        assert_eq!(disk.read(path).unwrap().unwrap(), b"0\n1\na-b 2 7\n");
        assert_eq!(OffsetFile::LogStarts.read(&disk, dir).unwrap(), offsets);
        disk.replace(path, b"0\n2\na-b 2 7\n").unwrap();
        assert!(matches!(OffsetFile::LogStarts.read(&disk, dir), Err(LogError::Corrupt { .. })));
    }

    #[test]
    fn the_clean_shutdown_marker_holds_the_broker_epoch() {
        let (disk, dir) = (MemoryDisk::new(0), Path::new("/"));
        write_clean_shutdown(&disk, dir, 42).unwrap();
        assert_eq!(read_clean_shutdown(&disk, dir).unwrap(), Some(42));
        disk.replace(&dir.join(CLEAN_SHUTDOWN), b"").unwrap();
        assert_eq!(read_clean_shutdown(&disk, dir).unwrap(), Some(-1));
        remove_clean_shutdown(&disk, dir).unwrap();
        disk.crash();
        assert_eq!(read_clean_shutdown(&disk, dir).unwrap(), None);
    }
}
