//! A process that is out of descriptors and memory: most of what it asks of the kernel fails, and some still works.

use std::fmt;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use kraftd_log::{DirEntry, Disk, DiskFile, DiskLock, Space};
use kraftd_wire::ReadAt;

use crate::checks::{Event, Findings};
use crate::executor::Executor;

const ENOMEM: i32 = 12;
const ENFILE: i32 = 23;
const EMFILE: i32 = 24;

/// One machine's.
pub struct Shortage {
    executor: Executor,
    findings: Arc<Findings>,
    is_on: AtomicBool,
}

impl Shortage {
    pub fn new(executor: &Executor, findings: &Arc<Findings>) -> Arc<Self> {
        Arc::new(Self { executor: executor.clone(), findings: findings.clone(), is_on: AtomicBool::new(false) })
    }

    pub fn set(&self, is_on: bool) {
        self.is_on.store(is_on, Ordering::Relaxed);
    }

    /// Comes before whatever needs a descriptor.
    pub fn descriptor(&self) -> io::Result<()> {
        self.strike(&[EMFILE, EMFILE, ENFILE])
    }

    fn memory(&self) -> io::Result<()> {
        self.strike(&[ENOMEM])
    }

    /// Fails with each of `codes` one time in four.
    fn strike(&self, codes: &[i32]) -> io::Result<()> {
        if self.is_on.load(Ordering::Relaxed)
            && let Some(code) = codes.get(usize::from(self.executor.rng().u8(..4)))
        {
            self.findings.reach(Event::Shortage);
            return Err(io::Error::from_raw_os_error(*code));
        }
        Ok(())
    }
}

/// A disk, or one of its files, as a process that may be short of things sees it.
pub struct Short<T> {
    pub inner: T,
    pub shortage: Arc<Shortage>,
}

impl<D> Short<D> {
    fn file(&self, inner: Arc<dyn DiskFile>) -> Arc<dyn DiskFile> {
        Arc::new(Short { inner, shortage: self.shortage.clone() })
    }
}

impl<D: Disk> fmt::Debug for Short<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.fmt(f)
    }
}

impl<D: Disk> Disk for Short<D> {
    fn open(&self, path: &Path) -> io::Result<Arc<dyn DiskFile>> {
        self.shortage.descriptor().and_then(|()| self.inner.open(path)).map(|file| self.file(file))
    }

    fn create(&self, path: &Path) -> io::Result<Arc<dyn DiskFile>> {
        self.shortage.descriptor().and_then(|()| self.inner.create(path)).map(|file| self.file(file))
    }

    fn create_dir_all(&self, path: &Path) -> io::Result<()> {
        self.shortage.memory().and_then(|()| self.inner.create_dir_all(path))
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<DirEntry>> {
        self.shortage.descriptor().and_then(|()| self.inner.list(dir))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.shortage.memory().and_then(|()| self.inner.rename(from, to))
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        self.shortage.memory().and_then(|()| self.inner.remove_file(path))
    }

    fn remove_dir_all(&self, path: &Path) -> io::Result<()> {
        self.shortage.descriptor().and_then(|()| self.inner.remove_dir_all(path))
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        self.shortage.descriptor().and_then(|()| self.inner.sync_dir(dir))
    }

    fn space(&self, dir: &Path) -> io::Result<Space> {
        self.shortage.memory().and_then(|()| self.inner.space(dir))
    }

    fn lock(&self, path: &Path) -> io::Result<DiskLock> {
        self.shortage.descriptor().and_then(|()| self.inner.lock(path))
    }

    /// A step takes no virtual time, so the wait is over at once.
    fn relieve(&self, _: &io::Error) -> bool {
        true
    }
}

impl ReadAt for Short<Arc<dyn DiskFile>> {
    fn read_exact_at(&self, buffer: &mut [u8], position: u64) -> io::Result<()> {
        self.shortage.memory().and_then(|()| self.inner.read_exact_at(buffer, position))
    }
}

impl DiskFile for Short<Arc<dyn DiskFile>> {
    fn write_all_at(&self, parts: &[&[u8]], position: u64) -> io::Result<()> {
        self.shortage.memory().and_then(|()| self.inner.write_all_at(parts, position))
    }

    fn size(&self) -> io::Result<u64> {
        self.shortage.memory().and_then(|()| self.inner.size())
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.shortage.memory().and_then(|()| self.inner.truncate(size))
    }

    fn allocate(&self, size: u64) -> io::Result<()> {
        self.shortage.memory().and_then(|()| self.inner.allocate(size))
    }

    fn sync(&self) -> io::Result<()> {
        self.inner.sync()
    }
}
