//! The disk as the logs see it: whatever takes room goes through the reserve of its directory.

use std::fmt;
use std::io;
use std::os::fd::BorrowedFd;
use std::path::Path;
use std::sync::Arc;

use kraftd_log::{DirEntry, Disk, DiskFile, DiskLock, Space, is_full};
use kraftd_wire::ReadAt;

use super::claim::Claim;
use super::room::Reserve;

pub(super) struct ReservedDisk {
    pub disk: Arc<dyn Disk>,
    pub reserves: Vec<Arc<Reserve>>,
}

impl ReservedDisk {
    /// One directory may lie inside another.
    fn reserve_of(&self, path: &Path) -> Option<&Arc<Reserve>> {
        let around = self.reserves.iter().filter(|reserve| path.starts_with(&reserve.dir));
        around.max_by_key(|reserve| reserve.dir.as_os_str().len())
    }

    fn add_name<T>(&self, path: &Path, claim: Claim, add: impl Fn() -> io::Result<T>) -> io::Result<T> {
        match self.reserve_of(path) {
            Some(reserve) => reserve.spend(claim, 0, add),
            None => add(),
        }
    }

    fn guard(&self, path: &Path, file: Arc<dyn DiskFile>) -> Arc<dyn DiskFile> {
        match self.reserve_of(path) {
            Some(reserve) => Arc::new(ReservedFile { file, reserve: reserve.clone(), claim: Claim::of_file(path) }),
            None => file,
        }
    }
}

impl fmt::Debug for ReservedDisk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.disk.fmt(f)
    }
}

impl Disk for ReservedDisk {
    fn open(&self, path: &Path) -> io::Result<Arc<dyn DiskFile>> {
        Ok(self.guard(path, self.disk.open(path)?))
    }

    fn create(&self, path: &Path) -> io::Result<Arc<dyn DiskFile>> {
        Ok(self.guard(path, self.add_name(path, Claim::Vital, || self.disk.create(path))?))
    }

    fn create_dir_all(&self, path: &Path) -> io::Result<()> {
        match self.add_name(path, Claim::of_new_directory(path), || self.disk.create_dir_all(path)) {
            // A log that is there must open.
            Err(error) if is_full(&error) && self.disk.list(path).is_ok() => Ok(()),
            created => created,
        }
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<DirEntry>> {
        self.disk.list(dir)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.add_name(to, Claim::Vital, || self.disk.rename(from, to))
    }

    /// On a file system that copies on write, this takes room too.
    fn remove_file(&self, path: &Path) -> io::Result<()> {
        self.add_name(path, Claim::Vital, || self.disk.remove_file(path))
    }

    fn remove_dir_all(&self, path: &Path) -> io::Result<()> {
        self.add_name(path, Claim::Vital, || self.disk.remove_dir_all(path))
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        self.disk.sync_dir(dir)
    }

    fn space(&self, dir: &Path) -> io::Result<Space> {
        self.disk.space(dir)
    }

    fn lock(&self, path: &Path) -> io::Result<DiskLock> {
        self.disk.lock(path)
    }

    fn read(&self, path: &Path) -> io::Result<Option<Vec<u8>>> {
        self.disk.read(path)
    }
}

struct ReservedFile {
    file: Arc<dyn DiskFile>,
    reserve: Arc<Reserve>,
    claim: Claim,
}

impl ReadAt for ReservedFile {
    fn read_exact_at(&self, buffer: &mut [u8], position: u64) -> io::Result<()> {
        self.file.read_exact_at(buffer, position)
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.file.descriptor()
    }
}

impl DiskFile for ReservedFile {
    fn write_all_at(&self, parts: &[&[u8]], position: u64) -> io::Result<()> {
        let bytes = parts.iter().map(|part| part.len() as u64).sum();
        self.reserve.spend(self.claim, bytes, || self.file.write_all_at(parts, position))
    }

    fn size(&self) -> io::Result<u64> {
        self.file.size()
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.reserve.spend(Claim::Vital, 0, || self.file.truncate(size))
    }

    fn sync(&self) -> io::Result<()> {
        self.file.sync()
    }
}
