//! A disk on which a lack of descriptors or memory is a delay, and never an error.
//!
//! Many changes take several steps, and a vote or a truncation that stopped halfway would have to stop its log. The disk
//! is sound then, and the step would work a moment later. So the step is tried again here, below all of them.

use std::fmt;
use std::io;
use std::os::fd::BorrowedFd;
use std::path::Path;
use std::sync::Arc;

use kraftd_wire::ReadAt;
use parking_lot::Mutex;

use crate::disk::{DirEntry, Disk, DiskFile, DiskLock, Space, is_shortage};
use crate::storage::{IdleFiles, Storage};

/// Tries each operation of another disk again for as long as [`Disk::relieve`] says that this may help.
pub struct PatientDisk {
    disk: Arc<dyn Disk>,
    idle_files: Mutex<Vec<IdleFiles>>,
}

struct PatientFile {
    disk: Arc<dyn Disk>,
    file: Arc<dyn DiskFile>,
}

fn persist<T>(
    disk: &dyn Disk,
    make_room: impl Fn() -> bool,
    mut operation: impl FnMut() -> io::Result<T>,
) -> io::Result<T> {
    loop {
        match operation() {
            Err(error) if is_shortage(&error) && (make_room() || disk.relieve(&error)) => {}
            outcome => return outcome,
        }
    }
}

impl PatientDisk {
    pub fn new(disk: Arc<dyn Disk>) -> Self {
        Self { disk, idle_files: Mutex::default() }
    }

    /// Closes the files that `storage` keeps open, before it waits for a descriptor.
    pub fn may_close_files_of(&self, storage: &Storage) {
        let mut idle_files = self.idle_files.lock();
        idle_files.retain(IdleFiles::is_in_use);
        idle_files.push(storage.idle_files());
    }

    fn close_idle_file(&self) -> bool {
        let idle_files = self.idle_files.lock().clone();
        idle_files.iter().any(IdleFiles::close_one)
    }

    fn persist<T>(&self, operation: impl FnMut() -> io::Result<T>) -> io::Result<T> {
        persist(&*self.disk, || self.close_idle_file(), operation)
    }

    fn patient(&self, file: Arc<dyn DiskFile>) -> Arc<dyn DiskFile> {
        Arc::new(PatientFile { disk: self.disk.clone(), file })
    }
}

impl fmt::Debug for PatientDisk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.disk.fmt(f)
    }
}

impl Disk for PatientDisk {
    fn open(&self, path: &Path) -> io::Result<Arc<dyn DiskFile>> {
        self.persist(|| self.disk.open(path)).map(|file| self.patient(file))
    }

    fn create(&self, path: &Path) -> io::Result<Arc<dyn DiskFile>> {
        self.persist(|| self.disk.create(path)).map(|file| self.patient(file))
    }

    fn create_dir_all(&self, path: &Path) -> io::Result<()> {
        self.persist(|| self.disk.create_dir_all(path))
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<DirEntry>> {
        self.persist(|| self.disk.list(dir))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.persist(|| self.disk.rename(from, to))
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        self.persist(|| self.disk.remove_file(path))
    }

    fn remove_dir_all(&self, path: &Path) -> io::Result<()> {
        self.persist(|| self.disk.remove_dir_all(path))
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        self.persist(|| self.disk.sync_dir(dir))
    }

    fn space(&self, dir: &Path) -> io::Result<Space> {
        self.persist(|| self.disk.space(dir))
    }

    fn lock(&self, path: &Path) -> io::Result<DiskLock> {
        self.persist(|| self.disk.lock(path))
    }

    fn read(&self, path: &Path) -> io::Result<Option<Vec<u8>>> {
        self.persist(|| self.disk.read(path))
    }
}

impl PatientFile {
    fn persist<T>(&self, operation: impl FnMut() -> io::Result<T>) -> io::Result<T> {
        persist(&*self.disk, || false, operation)
    }
}

impl ReadAt for PatientFile {
    fn read_exact_at(&self, buffer: &mut [u8], position: u64) -> io::Result<()> {
        self.persist(|| self.file.read_exact_at(buffer, position))
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.file.descriptor()
    }
}

#[deny(clippy::missing_trait_methods)]
impl DiskFile for PatientFile {
    fn write_all_at(&self, parts: &[&[u8]], position: u64) -> io::Result<()> {
        self.persist(|| self.file.write_all_at(parts, position))
    }

    fn size(&self) -> io::Result<u64> {
        self.persist(|| self.file.size())
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.persist(|| self.file.truncate(size))
    }

    fn allocate(&self, size: u64) -> io::Result<()> {
        self.persist(|| self.file.allocate(size))
    }

    /// Never twice: whatever made it fail, the kernel may have dropped the pages, and a second call would not say so.
    fn sync(&self) -> io::Result<()> {
        self.file.sync()
    }
}
