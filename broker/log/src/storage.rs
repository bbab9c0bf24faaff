//! A log's files, opened on demand under one cap on descriptors for the whole node.
//!
//! An answer borrows its files and holds no descriptor, so it counts against the same cap however long its reader takes.

use std::collections::VecDeque;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Weak};

use kraftd_wire::ReadAt;
use parking_lot::{Mutex, MutexGuard};

use crate::disk::{Disk, DiskFile, parent};
use crate::error::{LogError, Result};

/// A disk, and the files that logs hold open on it. Clones share the cap.
#[derive(Clone, Debug)]
pub struct Storage(Arc<Descriptors>);

#[derive(Debug)]
struct Descriptors {
    disk: Arc<dyn Disk>,
    cap: usize,
    /// The open files, in the order in which a clock's hand visits them.
    open: Mutex<VecDeque<Weak<LazyFile>>>,
    /// How many sweeps there have been.
    sweeps: AtomicU64,
}

/// The files that a storage keeps open, for the disk below it.
#[derive(Clone)]
pub(crate) struct IdleFiles(Weak<Descriptors>);

impl IdleFiles {
    pub fn is_in_use(&self) -> bool {
        self.0.strong_count() > 0
    }

    /// Closes the file whose turn it is, if there is one. The caller may hold a file's lock, so this waits for none.
    pub fn close_one(&self) -> bool {
        let Some(descriptors) = self.0.upgrade() else { return false };
        let open = &descriptors.open;
        let count = open.lock().len();
        for _ in 0..count {
            let Some(file) = open.lock().pop_front().and_then(|file| file.upgrade()) else { continue };
            let Some(mut handle) = file.handle.try_lock() else {
                open.lock().push_back(Arc::downgrade(&file));
                continue;
            };
            if handle.close() {
                return true;
            }
        }
        false
    }
}

impl Storage {
    /// Keeps at most `max_open_files` files open, beside those that a call is using.
    pub fn new(disk: Arc<dyn Disk>, max_open_files: usize) -> Self {
        Self(Arc::new(Descriptors {
            disk,
            cap: max_open_files.max(1),
            open: Mutex::default(),
            sweeps: AtomicU64::new(0),
        }))
    }

    /// The disk itself.
    pub fn disk(&self) -> &Arc<dyn Disk> {
        &self.0.disk
    }

    pub(crate) fn idle_files(&self) -> IdleFiles {
        IdleFiles(Arc::downgrade(&self.0))
    }

    /// Closes the files that had left their logs before the previous sweep, so that no stalled reader keeps their space.
    /// An answer that still needs one fails. It blocks, since closing a deleted file is what frees its blocks.
    pub fn sweep(&self) {
        let previous = self.0.sweeps.fetch_add(1, SeqCst);
        let open = self.0.open.lock().clone();
        let overdue = open.iter().filter_map(Weak::upgrade).filter(|file| file.withdrawn_at.load(SeqCst) < previous);
        overdue.for_each(|file| file.close());
    }

    /// Counts a newly opened file, and closes those that have gone unused for longest.
    fn admit(&self, file: &Arc<LazyFile>) {
        let mut idle = Vec::new();
        let mut open = self.0.open.lock();
        let mut reprieves = open.len();
        while open.len() >= self.0.cap {
            let Some(oldest) = open.pop_front().and_then(|oldest| oldest.upgrade()) else { continue };
            if reprieves > 0 && oldest.used.swap(false, SeqCst) {
                reprieves -= 1;
                open.push_back(Arc::downgrade(&oldest));
            } else {
                idle.push(oldest);
            }
        }
        open.push_back(Arc::downgrade(file));
        drop(open);
        idle.iter().for_each(|file| file.close());
    }
}

/// A file that is open only while it is in use.
pub(crate) struct LazyFile {
    storage: Storage,
    pub path: PathBuf,
    handle: Mutex<Handle>,
    used: AtomicBool,
    dirty: AtomicBool,
    /// How many answers have borrowed it.
    loans: AtomicUsize,
    /// The number of sweeps when it left its log, or [`IN_LOG`].
    withdrawn_at: AtomicU64,
}

const IN_LOG: u64 = u64::MAX;

enum Handle {
    /// To be created by the first write.
    Missing,
    Closed,
    Open(Arc<dyn DiskFile>),
    /// The path may now name another file.
    Retired,
    /// Retired, and still open for answers that were made before.
    Lingering(Arc<dyn DiskFile>),
}

impl Handle {
    /// Whether it was open.
    fn close(&mut self) -> bool {
        *self = match self {
            Self::Open(_) => Self::Closed,
            Self::Lingering(_) => Self::Retired,
            Self::Missing | Self::Closed | Self::Retired => return false,
        };
        true
    }
}

/// A file as an answer has it.
struct Loan(Arc<LazyFile>);

impl Loan {
    fn file(&self) -> io::Result<Arc<dyn DiskFile>> {
        let handle = self.0.handle.lock();
        let opened = match &*handle {
            Handle::Lingering(file) => Some(file.clone()),
            // Its path may be another log's by now.
            Handle::Closed if self.0.is_withdrawn() => None,
            _ => self.0.open_locked(handle)?,
        };
        opened.ok_or_else(|| {
            io::Error::other(format!("{} was removed before the client had read its answer", self.0.path.display()))
        })
    }
}

impl ReadAt for Loan {
    fn read_exact_at(&self, buffer: &mut [u8], position: u64) -> io::Result<()> {
        self.file()?.read_exact_at(buffer, position)
    }

    fn open(&self) -> io::Result<Option<Arc<dyn ReadAt>>> {
        Ok(Some(self.file()?))
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        if self.0.loans.fetch_sub(1, SeqCst) == 1 && self.0.is_withdrawn() {
            self.0.close();
        }
    }
}

impl LazyFile {
    pub fn new(storage: &Storage, path: PathBuf, exists: bool) -> Arc<Self> {
        let handle = Mutex::new(if exists { Handle::Closed } else { Handle::Missing });
        Arc::new(Self {
            storage: storage.clone(),
            path,
            handle,
            used: false.into(),
            dirty: false.into(),
            loans: 0.into(),
            withdrawn_at: IN_LOG.into(),
        })
    }

    /// The same file, after its directory was renamed to `dir`.
    pub fn moved_to(&self, dir: &Path) -> Arc<Self> {
        let moved = Self::new(&self.storage, dir.join(self.path.file_name().unwrap_or_default()), self.exists());
        moved.dirty.store(self.is_dirty(), SeqCst);
        self.retire();
        moved
    }

    pub fn exists(&self) -> bool {
        matches!(*self.handle.lock(), Handle::Closed | Handle::Open(_))
    }

    /// Opens the file, and creates it if it is missing.
    pub fn open(self: &Arc<Self>) -> Result<Arc<dyn DiskFile>> {
        self.open_unless_retired()?.ok_or_else(LogError::overtaken)
    }

    fn open_unless_retired(self: &Arc<Self>) -> Result<Option<Arc<dyn DiskFile>>> {
        self.open_locked(self.handle.lock()).map_err(|source| self.open_error(source))
    }

    fn open_locked(self: &Arc<Self>, mut handle: MutexGuard<'_, Handle>) -> io::Result<Option<Arc<dyn DiskFile>>> {
        let file = match &*handle {
            Handle::Open(file) => {
                self.used.store(true, SeqCst);
                return Ok(Some(file.clone()));
            }
            Handle::Retired | Handle::Lingering(_) => return Ok(None),
            // For a job that has outlived its log. No answer may get what it finds.
            Handle::Closed if self.is_withdrawn() => return self.storage.disk().open(&self.path).map(Some),
            Handle::Closed => self.storage.disk().open(&self.path)?,
            Handle::Missing => self.storage.disk().create(&self.path)?,
        };
        *handle = Handle::Open(file.clone());
        drop(handle);
        self.storage.admit(self);
        Ok(Some(file))
    }

    /// The file for an answer, which opens it again if the cap has closed it by the time that it is sent.
    pub fn lend(self: &Arc<Self>) -> Result<Arc<dyn ReadAt>> {
        self.open()?;
        self.loans.fetch_add(1, SeqCst);
        Ok(Arc::new(Loan(self.clone())))
    }

    pub fn close(&self) {
        self.handle.lock().close();
    }

    /// Call this when the log lets go of the file. Answers may read it for a while yet, if it stays open.
    pub fn withdraw(&self) {
        let _no_loan_is_opening_it = self.handle.lock();
        self.withdrawn_at.fetch_min(self.storage.0.sweeps.load(SeqCst), SeqCst);
    }

    fn is_withdrawn(&self) -> bool {
        self.withdrawn_at.load(SeqCst) != IN_LOG
    }

    /// Call this before the file is renamed or removed.
    pub fn retire(&self) {
        self.withdraw();
        let mut handle = self.handle.lock();
        *handle = match &*handle {
            Handle::Open(file) | Handle::Lingering(file) if self.loans.load(SeqCst) > 0 => {
                Handle::Lingering(file.clone())
            }
            _ => Handle::Retired,
        };
    }

    pub fn is_retired(&self) -> bool {
        matches!(*self.handle.lock(), Handle::Retired | Handle::Lingering(_))
    }

    pub fn read(self: &Arc<Self>, buffer: &mut [u8], position: u64) -> Result<()> {
        self.open()?.read_exact_at(buffer, position).map_err(|source| match source.kind() {
            io::ErrorKind::UnexpectedEof => self.corrupt(position, "the file is shorter than what was written to it"),
            _ => self.error(source),
        })
    }

    /// Appends to a file of `size` bytes. A write that finds the disk full leaves nothing behind.
    pub fn append(self: &Arc<Self>, parts: &[&[u8]], size: u64) -> Result<()> {
        let written = self.open()?.write_all_at(parts, size);
        self.mark_dirty();
        match written.map_err(|source| self.error(source)) {
            Err(error) if error.is_disk_full() => self.truncate(size).and(Err(error)),
            other => other,
        }
    }

    pub fn truncate(self: &Arc<Self>, size: u64) -> Result<()> {
        let truncated = self.open()?.truncate(size);
        self.mark_dirty();
        truncated.map_err(|source| self.error(source))
    }

    pub fn mark_dirty(&self) {
        self.dirty.store(true, SeqCst);
    }

    pub fn is_dirty(&self) -> bool {
        self.dirty.load(SeqCst)
    }

    /// Syncs what was written since the last sync. The outer error leaves that to a later try; the inner one is final.
    pub fn sync(self: &Arc<Self>) -> Result<Result<()>> {
        if !self.is_dirty() {
            return Ok(Ok(()));
        }
        let Some(file) = self.open_unless_retired()? else { return Ok(Ok(())) };
        self.dirty.store(false, SeqCst);
        Ok(file.sync().map_err(|source| self.error(source)))
    }

    pub fn corrupt(&self, position: u64, cause: impl ToString) -> LogError {
        LogError::Corrupt { path: self.path.clone(), position, cause: cause.to_string() }
    }

    /// Fails if the file has lost its name. While it is open that does not show, but its contents would go when it closes.
    pub fn check_named(&self) -> Result<()> {
        let opened = if self.exists() { self.storage.disk().open(&self.path).map(drop) } else { Ok(()) };
        opened.map_err(|source| self.open_error(source))
    }

    /// Fails if the file under this name goes on after `size` bytes.
    pub fn check_ends_by(&self, size: u64) -> Result<()> {
        let found = self.storage.disk().open(&self.path).and_then(|file| file.size());
        let found = found.map_err(|source| self.open_error(source))?;
        if found > size {
            Err(self.corrupt(size, format!("it has {found} bytes, and should end there")))
        } else {
            Ok(())
        }
    }

    /// One file that is gone is damage. A directory that is gone is a failed disk.
    fn open_error(&self, source: io::Error) -> LogError {
        let is_alone = source.kind() == io::ErrorKind::NotFound && self.storage.disk().list(parent(&self.path)).is_ok();
        if is_alone { self.corrupt(0, "the file is gone") } else { self.error(source) }
    }

    /// Takes the place of this file, whatever has become of it, with an empty one.
    pub fn renewed(&self) -> Result<Arc<Self>> {
        let renewed = Self::new(&self.storage, self.path.clone(), false);
        renewed.truncate(0)?;
        self.retire();
        Ok(renewed)
    }

    fn error(&self, source: io::Error) -> LogError {
        LogError::at(&self.path)(source)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::MemoryDisk;

    #[test]
    fn open_files_stay_under_the_cap_and_reopen_on_demand() {
        let storage = Storage::new(Arc::new(MemoryDisk::new(0)), 3);
        let files = Vec::from_iter((0..20).map(|n| LazyFile::new(&storage, format!("/{n}").into(), false)));
        for (file, byte) in files.iter().zip(0..) {
            file.append(&[&[byte]], 0).unwrap();
        }
        for (file, byte) in files.iter().zip(0..) {
            let mut read = [99];
            file.read(&mut read, 0).unwrap();
            assert_eq!(read, [byte]);
            assert!(files.iter().filter(|file| matches!(*file.handle.lock(), Handle::Open(_))).count() <= 3);
        }
    }
}
