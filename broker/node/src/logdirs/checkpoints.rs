//! The partitions of one log directory with their offsets, and the checkpoint files that keep those.

use std::collections::BTreeMap;
use std::path::Path;

use kraftd_log::checkpoint::{OffsetFile, Offsets};
use kraftd_log::{Checkpointed, Disk, LogError};
use kraftd_wire::{Offset, TopicPartition};
use parking_lot::Mutex;

#[derive(Default)]
pub(crate) struct Checkpoints {
    /// `None` for a partition whose directory is yet to be created.
    partitions: Mutex<BTreeMap<TopicPartition, Option<Checkpointed>>>,
    /// What the files hold, in the order of [`OffsetFile::ALL`]. The lock is held while they are written.
    stored: Mutex<[Offsets; 4]>,
}

fn field(known: &mut Checkpointed, file: OffsetFile) -> &mut Offset {
    match file {
        OffsetFile::HighWatermarks => &mut known.high_watermark,
        OffsetFile::RecoveryPoints => &mut known.recovery_point,
        OffsetFile::LogStarts => &mut known.log_start,
        OffsetFile::CleanedTo => &mut known.cleaned_to,
    }
}

impl Checkpoints {
    /// Reads the files. A damaged one only costs work: recovery, replication or compaction starts further back.
    pub fn load(&self, disk: &dyn Disk, dir: &Path) -> Result<(), LogError> {
        for file in OffsetFile::ALL {
            self.stored.lock()[file as usize] = match file.read(disk, dir) {
                Err(error @ LogError::Corrupt { .. }) => {
                    tracing::warn!("Ignoring a checkpoint file: {error}");
                    Offsets::new()
                }
                other => other?,
            };
        }
        Ok(())
    }

    /// Enters a partition whose directory is there, with the offsets in the files.
    pub fn adopt(&self, name: &TopicPartition, clean_shutdown: bool) {
        let mut known = Checkpointed { clean_shutdown, ..Checkpointed::default() };
        for (file, offsets) in OffsetFile::ALL.into_iter().zip(&*self.stored.lock()) {
            *field(&mut known, file) = offsets.get(name).copied().unwrap_or_default();
        }
        self.record(name, known);
    }

    pub fn reserve(&self, name: &TopicPartition) {
        self.partitions.lock().entry(name.clone()).or_default();
    }

    pub fn record(&self, name: &TopicPartition, known: Checkpointed) {
        self.partitions.lock().insert(name.clone(), Some(known));
    }

    pub fn remove(&self, name: &TopicPartition) {
        self.partitions.lock().remove(name);
    }

    pub fn get(&self, name: &TopicPartition) -> Option<Checkpointed> {
        self.partitions.lock().get(name).copied().flatten()
    }

    pub fn holds(&self, name: &TopicPartition) -> bool {
        self.partitions.lock().contains_key(name)
    }

    pub fn len(&self) -> usize {
        self.partitions.lock().len()
    }

    pub fn are_all_clean(&self) -> bool {
        self.partitions.lock().values().flatten().all(|known| known.clean_shutdown)
    }

    /// Whether the files hold offsets under this name.
    pub fn is_stored(&self, name: &TopicPartition) -> bool {
        self.stored.lock().iter().any(|offsets| offsets.contains_key(name))
    }

    /// Writes those of `files` that are out of date.
    pub fn save(&self, disk: &dyn Disk, dir: &Path, files: &[OffsetFile]) -> Result<(), LogError> {
        let mut stored = self.stored.lock();
        for &file in files {
            let lists_all = matches!(file, OffsetFile::HighWatermarks | OffsetFile::RecoveryPoints);
            let entry = |(name, known): (&TopicPartition, &mut Option<Checkpointed>)| {
                let offset = *field(known.as_mut()?, file);
                (lists_all || offset.0 > 0).then(|| (name.clone(), offset))
            };
            let offsets: Offsets = self.partitions.lock().iter_mut().filter_map(entry).collect();
            if offsets != stored[file as usize] {
                file.write(disk, dir, &offsets)?;
                stored[file as usize] = offsets;
            }
        }
        Ok(())
    }
}
