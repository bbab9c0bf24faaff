//! One process's way to its machine's disk, which watches who touches what.

use std::fmt;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use kraftd_log::{DirEntry, Disk, DiskFile, DiskLock, MemoryDisk, Space};
use kraftd_node::{Lane, RESERVE_FILE};
use kraftd_wire::{NodeId, ReadAt};
use parking_lot::Mutex;

use crate::checks::{Event, Findings, Invariant};
use crate::executor::{Executor, Freeze, Thread};
use crate::volumes::Volumes;

pub const DATA_ROOT: &str = "/data";
pub const METADATA_PARTITION: &str = "__cluster_metadata-0";
const BLOCK_BYTES: usize = 512;

type OnRead = Box<dyn FnMut(&Path) + Send>;

/// Lets a scenario act in the middle of a node's job, just before each read of a file.
#[derive(Default)]
pub struct ReadTap(Mutex<Option<OnRead>>);

impl ReadTap {
    #[cfg(test)]
    pub fn set(&self, on_read: Option<OnRead>) {
        *self.0.lock() = on_read;
    }

    /// What the scenario reads meanwhile is not tapped.
    fn before_read(&self, path: &Path) {
        let Some(mut on_read) = self.0.lock().take() else { return };
        on_read(path);
        *self.0.lock() = Some(on_read);
    }
}

struct Watch {
    node: NodeId,
    memory: MemoryDisk,
    executor: Executor,
    findings: Arc<Findings>,
    ignores_syncs: bool,
    revoked: AtomicBool,
    volumes: Arc<Volumes>,
    tap: Arc<ReadTap>,
}

impl Watch {
    fn access<T>(&self, path: &Path, operation: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        if self.revoked.load(Ordering::Relaxed) {
            return Err(io::Error::other("the process has ended"));
        }
        if self.is_on_control_lane() && holds_data(path) {
            let detail = format!("node {} touched {}", self.node, path.display());
            self.findings.violate(Invariant::ControlLaneAvoidsData, detail);
        }
        let result = operation();
        if result.is_err() && self.memory.has_stopped() {
            // This is where the process was meant to die, so it gets no further.
            self.executor.freeze(self.node, Freeze::Process);
        }
        result
    }

    /// A new name takes a little room.
    fn check_room_for_name(&self, path: &Path) -> io::Result<()> {
        let exists = || self.memory.open(path).is_ok() || self.memory.list(path).is_ok();
        if self.volumes.free_bytes(&self.memory, path) == Some(0) && !exists() {
            Err(self.refuse(path))
        } else {
            Ok(())
        }
    }

    fn refuse(&self, path: &Path) -> io::Error {
        let is_metadata = path.to_string_lossy().contains(METADATA_PARTITION);
        self.findings.reach(if is_metadata { Event::MetadataDiskFull } else { Event::DiskFull });
        io::ErrorKind::StorageFull.into()
    }

    fn is_on_control_lane(&self) -> bool {
        self.executor.current().thread == Thread::Lane(Lane::Control)
    }
}

/// The metadata log may lie in a data directory, but is no part of it. Nor is the reserve that it draws on.
fn holds_data(path: &Path) -> bool {
    let path = path.to_string_lossy();
    path.starts_with(DATA_ROOT) && !path.contains(METADATA_PARTITION) && !path.ends_with(RESERVE_FILE)
}

#[derive(Clone)]
pub struct WatchedDisk(Arc<Watch>);

impl WatchedDisk {
    pub fn new(
        node: NodeId,
        memory: MemoryDisk,
        volumes: Arc<Volumes>,
        tap: Arc<ReadTap>,
        executor: Executor,
        findings: Arc<Findings>,
        ignores_syncs: bool,
    ) -> Self {
        let revoked = AtomicBool::new(false);
        Self(Arc::new(Watch { node, memory, executor, findings, ignores_syncs, revoked, volumes, tap }))
    }

    /// Ends the process's access, so that no destructor tidies up after a kill.
    pub fn revoke(&self) {
        self.0.revoked.store(true, Ordering::Relaxed);
    }

    fn watched(&self, path: &Path, file: Arc<dyn DiskFile>) -> Arc<dyn DiskFile> {
        Arc::new(WatchedFile { watch: self.0.clone(), path: path.to_owned(), file })
    }
}

impl fmt::Debug for WatchedDisk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the disk of node {}", self.0.node)
    }
}

impl Disk for WatchedDisk {
    fn open(&self, path: &Path) -> io::Result<Arc<dyn DiskFile>> {
        Ok(self.watched(path, self.0.access(path, || self.0.memory.open(path))?))
    }

    fn create(&self, path: &Path) -> io::Result<Arc<dyn DiskFile>> {
        if holds_data(path) && path.extension() == Some("log".as_ref()) && !path.ends_with("00000000000000000000.log") {
            self.0.findings.reach(Event::SegmentRoll);
        }
        self.0.check_room_for_name(path)?;
        Ok(self.watched(path, self.0.access(path, || self.0.memory.create(path))?))
    }

    fn create_dir_all(&self, path: &Path) -> io::Result<()> {
        self.0.check_room_for_name(path)?;
        self.0.access(path, || self.0.memory.create_dir_all(path))
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<DirEntry>> {
        self.0.access(dir, || self.0.memory.list(dir))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        for (ending, event) in [("-future", Event::DirectoryMove), (".log.cleaned", Event::Compaction)] {
            if from.to_string_lossy().ends_with(ending) {
                self.0.findings.reach(event);
            }
        }
        self.0.access(from, || self.0.memory.rename(from, to))
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        self.0.access(path, || self.0.memory.remove_file(path))
    }

    fn remove_dir_all(&self, path: &Path) -> io::Result<()> {
        self.0.access(path, || self.0.memory.remove_dir_all(path))
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        // The entry of the metadata log's own directory is synced through its parent.
        let metadata = dir.join(METADATA_PARTITION);
        let on_behalf_of = if self.0.memory.list(&metadata).is_ok() { &metadata } else { dir };
        self.0.access(on_behalf_of, || self.0.memory.sync_dir(dir))
    }

    fn space(&self, dir: &Path) -> io::Result<Space> {
        self.0.access(dir, || self.0.memory.space(dir).map(|_| self.0.volumes.space(&self.0.memory, dir)))
    }

    fn lock(&self, path: &Path) -> io::Result<DiskLock> {
        self.0.access(path, || self.0.memory.lock(path))
    }
}

struct WatchedFile {
    watch: Arc<Watch>,
    path: PathBuf,
    file: Arc<dyn DiskFile>,
}

impl WatchedFile {
    fn is_segment(&self) -> bool {
        self.path.extension() == Some("log".as_ref())
    }
}

impl ReadAt for WatchedFile {
    fn read_exact_at(&self, buffer: &mut [u8], position: u64) -> io::Result<()> {
        self.watch.tap.before_read(&self.path);
        self.watch.access(&self.path, || self.file.read_exact_at(buffer, position))
    }
}

impl DiskFile for WatchedFile {
    fn write_all_at(&self, parts: &[&[u8]], position: u64) -> io::Result<()> {
        self.watch.access(&self.path, || {
            let Some(free) = self.watch.volumes.free_bytes(&self.watch.memory, &self.path) else {
                return self.file.write_all_at(parts, position);
            };
            let whole = parts.concat();
            if position + whole.len() as u64 <= self.file.size()? + free {
                return self.file.write_all_at(parts, position);
            }
            // The rest of the file's last block takes a part of it.
            self.file.write_all_at(&[&whole[..(whole.len() / 2).min(BLOCK_BYTES)]], position)?;
            Err(self.watch.refuse(&self.path))
        })
    }

    fn size(&self) -> io::Result<u64> {
        self.watch.access(&self.path, || self.file.size())
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        if self.is_segment() && self.watch.is_on_control_lane() && size < self.size()? {
            self.watch.findings.reach(Event::QuorumTruncation);
        }
        self.watch.access(&self.path, || self.file.truncate(size))
    }

    fn sync(&self) -> io::Result<()> {
        let ignored = self.watch.ignores_syncs && self.is_segment();
        self.watch.access(&self.path, || if ignored { Ok(()) } else { self.file.sync() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::executor::Seat;

    #[test]
    fn the_control_lane_may_touch_the_metadata_log_and_no_partition() {
        let touch = |lane, path: &'static str| {
            let node = NodeId(1);
            let executor = Executor::new(1);
            let findings = Findings::new(&executor);
            let disk = WatchedDisk::new(
                node,
                MemoryDisk::new(1),
                Arc::default(),
                Arc::default(),
                executor.clone(),
                findings.clone(),
                false,
            );
            let task = async move { disk.create_dir_all(Path::new(path)).unwrap() };
            executor.spawn(Seat { node, thread: Thread::Lane(lane) }, Box::pin(task));
            executor.step().unwrap();
            findings.violation().map(|violation| violation.invariant)
        };
        assert_eq!(touch(Lane::Control, "/data/0/__cluster_metadata-0"), None);
        assert_eq!(touch(Lane::Data, "/data/0/orders-0"), None);
        assert_eq!(touch(Lane::Control, "/data/0/orders-0"), Some(Invariant::ControlLaneAvoidsData));
    }
}
