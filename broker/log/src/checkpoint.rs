//! The small text files of a log directory: offset checkpoints, the clean-shutdown marker and `partition.metadata`.

use std::collections::BTreeMap;
use std::path::Path;
use std::str::FromStr;

use kraftd_wire::batch::crc32c;
use kraftd_wire::{BrokerEpoch, Offset, TopicPartition, Uuid};

use crate::disk::{Disk, unless_missing};
use crate::error::{LogError, Result};
use crate::folder::{LEADER_EPOCHS, PARTITION_METADATA};

const CLEAN_SHUTDOWN: &str = ".kafka_cleanshutdown";
/// Stands for the topic in an entry whose offset is the checksum of the others. No topic can have this name, so Kafka reads
/// the entry, never looks it up, and leaves it out when it writes the file.
const CHECKSUM: &str = "#crc32c";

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
        let corrupt = |cause: &str| LogError::Corrupt { path: path.clone(), position: 0, cause: cause.to_owned() };
        let mut offsets = Offsets::from_iter(decode_lines(&contents, entry).ok_or_else(|| {
            corrupt("it is not a version, a count and that many lines of topic, partition and offset")
        })?);
        match offsets.remove(&TopicPartition::new(CHECKSUM, 0)) {
            Some(stored) if stored != checksum(&offsets) => Err(corrupt("its entries do not match their checksum")),
            _ => Ok(offsets),
        }
    }

    /// Durably replaces the file in `log_dir`.
    pub fn write(self, disk: &dyn Disk, log_dir: &Path, offsets: &Offsets) -> Result<()> {
        let path = log_dir.join(self.name());
        let sum = (&TopicPartition::new(CHECKSUM, 0), &checksum(offsets));
        let lines = Vec::from_iter(offsets.iter().chain([sum]).map(encode_entry));
        disk.replace(&path, &encode_lines(lines.into_iter())).map_err(LogError::at(&path))
    }
}

fn encode_entry((name, offset): (&TopicPartition, &Offset)) -> String {
    format!("{} {} {offset}", name.topic, name.partition)
}

/// One wrong digit would hide records, or pass uncommitted ones for committed.
fn checksum(offsets: &Offsets) -> Offset {
    Offset(crc32c(&encode_lines(offsets.iter().map(encode_entry))).into())
}

/// What the mark of a clean shutdown says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CleanShutdown {
    /// [`BrokerEpoch::NONE`] in a mark from Kafka before 3.7.
    pub broker_epoch: BrokerEpoch,
    /// Stands for the records that the directory held. Kafka neither writes nor reads it.
    pub fingerprint: Option<u32>,
}

/// The mark in `log_dir`, if it was cleanly shut down.
pub fn read_clean_shutdown(disk: &dyn Disk, log_dir: &Path) -> Result<Option<CleanShutdown>> {
    let path = log_dir.join(CLEAN_SHUTDOWN);
    Ok(disk.read(&path).map_err(LogError::at(&path))?.map(|contents| CleanShutdown {
        broker_epoch: json_number(&contents, "\"brokerEpoch\"").map_or(BrokerEpoch::NONE, BrokerEpoch),
        fingerprint: json_number(&contents, "\"fingerprint\""),
    }))
}

fn json_number<T: FromStr>(object: &[u8], key: &str) -> Option<T> {
    let (_, rest) = str::from_utf8(object).ok()?.split_once(key)?;
    rest.trim_start().strip_prefix(':')?.split([',', '}']).next()?.trim().parse().ok()
}

/// Declares that every log in `log_dir` is closed and durable.
pub fn write_clean_shutdown(
    disk: &dyn Disk,
    log_dir: &Path,
    broker_epoch: BrokerEpoch,
    fingerprint: u32,
) -> Result<()> {
    let path = log_dir.join(CLEAN_SHUTDOWN);
    let contents = format!("{{\"version\":0,\"brokerEpoch\":{broker_epoch},\"fingerprint\":{fingerprint}}}");
    disk.replace(&path, contents.as_bytes()).map_err(LogError::at(&path))
}

/// The same for logs that were written from a backup. The mark has no fingerprint, like Apache Kafka's.
pub fn write_restored(disk: &dyn Disk, log_dir: &Path, broker_epoch: BrokerEpoch) -> Result<()> {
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

/// Whether the log in `partition_dir` is of the topic `id`, even if its `partition.metadata` is lost or has a flipped bit.
///
/// Ids are random, so no other differs from this one in a single character. And the history of epochs is written only once
/// the id is durable, so a log that has one and no id did not merely crash before its first flush.
pub fn is_of_topic(disk: &dyn Disk, partition_dir: &Path, id: Uuid) -> Result<bool> {
    let Some(found) = read_topic_id(disk, partition_dir)? else {
        let path = partition_dir.join(LEADER_EPOCHS);
        return Ok(disk.read(&path).map_err(LogError::at(&path))?.is_some_and(|epochs| !epochs.is_empty()));
    };
    Ok(found.to_string().chars().zip(id.to_string().chars()).filter(|(a, b)| a != b).count() <= 1)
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
        let disk = MemoryDisk::new(0);
        let dir = Path::new("/");
        let offsets = Offsets::from([(TopicPartition::new("a-b", 2), Offset(7))]);
        OffsetFile::LogStarts.write(&disk, dir, &offsets).unwrap();
        let path = Path::new("/log-start-offset-checkpoint");
        assert!(disk.read(path).unwrap().unwrap().starts_with(b"0\n2\na-b 2 7\n#crc32c 0 "));
        assert_eq!(OffsetFile::LogStarts.read(&disk, dir).unwrap(), offsets);
        disk.replace(path, b"0\n1\na-b 2 7\n").unwrap();
        assert_eq!(OffsetFile::LogStarts.read(&disk, dir).unwrap(), offsets);
        disk.replace(path, b"0\n2\na-b 2 7\n").unwrap();
        assert!(matches!(OffsetFile::LogStarts.read(&disk, dir), Err(LogError::Corrupt { .. })));
    }

    #[test]
    fn no_flipped_bit_or_cut_gives_a_partition_a_wrong_offset() {
        let disk = MemoryDisk::new(0);
        let name = TopicPartition::new("t", 0);
        OffsetFile::LogStarts.write(&disk, Path::new("/"), &Offsets::from([(name.clone(), Offset(123))])).unwrap();
        let path = Path::new("/log-start-offset-checkpoint");
        let whole = disk.read(path).unwrap().unwrap();
        for bit in 0..whole.len() * 8 {
            let mut flipped = whole.clone();
            flipped[bit / 8] ^= 1 << (bit % 8);
            for damaged in [&flipped[..], &whole[..bit / 8]] {
                disk.replace(path, damaged).unwrap();
                let read = OffsetFile::LogStarts.read(&disk, Path::new("/")).unwrap_or_default();
                assert!(read.get(&name).is_none_or(|offset| *offset == Offset(123)), "{damaged:?}");
            }
        }
    }

    #[test]
    fn the_clean_shutdown_marker_holds_the_broker_epoch() {
        let disk = MemoryDisk::new(0);
        let dir = Path::new("/");
        write_clean_shutdown(&disk, dir, BrokerEpoch(42), 7).unwrap();
        assert_eq!(
            read_clean_shutdown(&disk, dir).unwrap(),
            Some(CleanShutdown { broker_epoch: BrokerEpoch(42), fingerprint: Some(7) })
        );
        disk.replace(&dir.join(CLEAN_SHUTDOWN), b"").unwrap();
        assert_eq!(
            read_clean_shutdown(&disk, dir).unwrap(),
            Some(CleanShutdown { broker_epoch: BrokerEpoch::NONE, fingerprint: None })
        );
        remove_clean_shutdown(&disk, dir).unwrap();
        disk.crash();
        assert_eq!(read_clean_shutdown(&disk, dir).unwrap(), None);
    }
}
