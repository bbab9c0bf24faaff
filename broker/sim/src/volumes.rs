//! The room on a machine's two volumes: one holds all of `log.dirs`, and the other a `metadata.log.dir` of its own.

use std::collections::BTreeMap;
use std::path::Path;

use kraftd_log::{Disk, MemoryDisk, Space};
use parking_lot::Mutex;

use crate::disk::DATA_ROOT;

pub const METADATA_ROOT: &str = "/metadata";
/// What a volume says of its size, from which a node takes that of its reserve. Until it is filled, it has no end.
const TOTAL_BYTES: u64 = 4 << 20;

/// How another program fills a volume.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Filler {
    /// With one file. What the node frees later is the node's.
    Once,
    /// It takes every byte as soon as that is free, so no reserve helps.
    Greedy,
}

#[derive(Default)]
pub struct Volumes {
    /// What the node's files may take of each volume that has been filled.
    limits: Mutex<BTreeMap<&'static str, u64>>,
}

impl Volumes {
    pub fn fill(&self, disk: &MemoryDisk, root: &'static str, filler: Filler) {
        let limit = if filler == Filler::Once { used_bytes(disk, Path::new(root)) } else { 0 };
        self.limits.lock().insert(root, limit);
    }

    pub fn fill_both(&self, disk: &MemoryDisk, filler: Filler) {
        [DATA_ROOT, METADATA_ROOT].into_iter().for_each(|root| self.fill(disk, root, filler));
    }

    pub fn make_room(&self) {
        self.limits.lock().clear();
    }

    /// `None` unless the volume that holds `path` has been filled.
    pub fn free_bytes(&self, disk: &MemoryDisk, path: &Path) -> Option<u64> {
        let limits = self.limits.lock();
        let (root, limit) = limits.iter().find(|(root, _)| path.starts_with(root))?;
        Some(limit.saturating_sub(used_bytes(disk, Path::new(root))))
    }

    pub fn space(&self, disk: &MemoryDisk, path: &Path) -> Space {
        Space { total_bytes: TOTAL_BYTES, usable_bytes: self.free_bytes(disk, path).unwrap_or(TOTAL_BYTES) }
    }
}

fn used_bytes(disk: &MemoryDisk, dir: &Path) -> u64 {
    let entries = disk.list(dir).unwrap_or_default();
    entries.iter().map(|entry| if entry.is_dir { used_bytes(disk, &dir.join(&entry.name)) } else { entry.size }).sum()
}
