//! Reads logs and metadata straight from their files, changing nothing, as far as they are intact.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use kraftd_log::Disk;
use kraftd_protocol::MetadataRecord;
use kraftd_raft::{BOOTSTRAP_FILE, Checkpoint, METADATA_DIRECTORY, SnapshotId};
use kraftd_wire::batch::{self, Batch, Record, Scratch};
use kraftd_wire::{NodeId, Offset, Uuid};

use crate::error::StorageError;

/// Larger than any batch of the metadata log, or of a coordinator.
const WINDOW_BYTES: u64 = 9 << 20;

/// The segments in a partition's directory that are not empty, oldest first, with their sizes.
pub fn segments(disk: &dyn Disk, dir: &Path) -> io::Result<Vec<(PathBuf, u64)>> {
    let files = disk.list(dir)?.into_iter().filter(|file| file.name.ends_with(".log") && file.size > 0);
    Ok(files.map(|file| (dir.join(file.name), file.size)).collect())
}

/// Visits the batches of a partition's directory. A segment ends at its first damage, which recovery deals with.
pub fn for_each_batch(disk: &dyn Disk, dir: &Path, mut visit: impl FnMut(&Batch)) -> io::Result<()> {
    let mut window = Vec::new();
    for (path, size) in segments(disk, dir)? {
        let file = disk.open(&path)?;
        let mut position = 0;
        loop {
            window.resize((size - position).min(WINDOW_BYTES) as usize, 0);
            file.read_exact_at(&mut window, position)?;
            let start = position;
            for batch in batch::batches(&window).map_while(Result::ok).take_while(|batch| batch.verify().is_ok()) {
                position += batch.size() as u64;
                visit(&batch);
            }
            if position == start {
                break;
            }
        }
    }
    Ok(())
}

/// Visits the data records of a partition's directory.
pub fn for_each_record(disk: &dyn Disk, dir: &Path, mut visit: impl FnMut(&Record)) -> io::Result<()> {
    let mut scratch = Scratch::default();
    for_each_batch(disk, dir, |batch| {
        let records = batch.records(&mut scratch).ok().filter(|_| !batch.is_control());
        records.into_iter().flatten().map_while(Result::ok).for_each(|record| visit(&record));
    })
}

/// Visits the values of the latest metadata snapshot, and then those of the log after it, committed or not.
pub fn for_each_metadata_record(
    disk: &dyn Disk,
    metadata_log_dir: &Path,
    mut visit: impl FnMut(Bytes),
) -> io::Result<()> {
    let dir = metadata_log_dir.join(METADATA_DIRECTORY);
    let files = match disk.list(&dir) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        files => files?,
    };
    let snapshots = files.iter().filter_map(|file| SnapshotId::from_file_name(&file.name));
    let mut from = Offset(0);
    if let Some(id) = snapshots.filter(|id| id.end_offset > Offset(0)).max_by_key(|id| id.end_offset) {
        let file = disk.read(&dir.join(id.file_name()))?.unwrap_or_default();
        let Ok(snapshot) = Checkpoint::decode(file.into()) else { return Ok(()) };
        snapshot.records.into_iter().for_each(&mut visit);
        from = id.end_offset;
    }
    for_each_record(disk, &dir, |record| {
        if let Some(value) = record.value.filter(|_| record.offset >= from) {
            visit(Bytes::copy_from_slice(value));
        }
    })
}

/// The replicas that the metadata log, as far as it can be read, has a record of taking from one broker.
#[derive(Default)]
pub struct Removals {
    topics: BTreeSet<Uuid>,
    partitions: BTreeSet<(Uuid, i32)>,
}

impl Removals {
    pub fn read(disk: &dyn Disk, metadata_log_dir: &Path, broker: NodeId) -> Self {
        let mut removals = Self::default();
        let read = for_each_record(disk, &metadata_log_dir.join(METADATA_DIRECTORY), |record| {
            match record.value.and_then(|value| MetadataRecord::decode(Bytes::copy_from_slice(value)).ok()) {
                Some((MetadataRecord::RemoveTopic(removal), _)) => _ = removals.topics.insert(removal.topic_id),
                Some((MetadataRecord::PartitionChange(change), _))
                    if change.removing_replicas.as_ref().is_some_and(|leaving| leaving.contains(&broker)) =>
                {
                    removals.partitions.insert((change.topic_id, change.partition_id));
                }
                _ => {}
            }
        });
        if let Err(error) = read {
            tracing::warn!("Removed replicas may be kept as strays, since the metadata log cannot be read: {error}");
        }
        removals
    }

    pub fn has(&self, topic_id: Uuid, partition: i32) -> bool {
        self.topics.contains(&topic_id) || self.partitions.contains(&(topic_id, partition))
    }
}

/// Kafka 4.4 puts the records in the first snapshot (KIP-1170), and earlier releases in a file of their own.
pub(crate) fn bootstrap_records(disk: &dyn Disk, directory: &Path) -> Result<Vec<Bytes>, StorageError> {
    let snapshot = directory.join(METADATA_DIRECTORY).join(SnapshotId::BOOTSTRAP.file_name());
    for path in [snapshot, directory.join(BOOTSTRAP_FILE)] {
        let Some(file) = disk.read(&path).map_err(StorageError::io(directory))? else { continue };
        let checkpoint = Checkpoint::decode(file.into())
            .map_err(|error| StorageError::Damaged { path, reason: error.to_string() })?;
        if !checkpoint.records.is_empty() {
            return Ok(checkpoint.records);
        }
    }
    Ok(Vec::new())
}
