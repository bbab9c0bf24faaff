//! A log's files, opened on demand under one cap on descriptors for the whole node.

use std::collections::VecDeque;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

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
}

impl Storage {
    /// Keeps at most `max_open_files` files open, beside those that unfinished reads still hold.
    pub fn new(disk: Arc<dyn Disk>, max_open_files: usize) -> Self {
        Self(Arc::new(Descriptors { disk, cap: max_open_files.max(1), open: Mutex::default() }))
    }

    /// The disk itself.
    pub fn disk(&self) -> &Arc<dyn Disk> {
        &self.0.disk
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
}

enum Handle {
    /// To be created by the first write.
    Missing,
    Closed,
    Open(Arc<dyn DiskFile>),
    /// The path may now name another file.
    Retired,
}

impl LazyFile {
    pub fn new(storage: &Storage, path: PathBuf, exists: bool) -> Arc<Self> {
        let handle = Mutex::new(if exists { Handle::Closed } else { Handle::Missing });
        Arc::new(Self { storage: storage.clone(), path, handle, used: false.into(), dirty: false.into() })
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
        self.open_unless_retired()?.ok_or_else(|| self.error(io::ErrorKind::NotFound.into()))
    }

    fn open_unless_retired(self: &Arc<Self>) -> Result<Option<Arc<dyn DiskFile>>> {
        let mut handle = self.handle.lock();
        let opened = match &*handle {
            Handle::Open(file) => {
                self.used.store(true, SeqCst);
                return Ok(Some(file.clone()));
            }
            Handle::Retired => return Ok(None),
            Handle::Closed => self.storage.disk().open(&self.path),
            Handle::Missing => self.storage.disk().create(&self.path),
        };
        let file = opened.map_err(|source| self.open_error(source))?;
        *handle = Handle::Open(file.clone());
        drop(handle);
        self.storage.admit(self);
        Ok(Some(file))
    }

    pub fn close(&self) {
        let mut handle = self.handle.lock();
        if matches!(*handle, Handle::Open(_)) {
            *handle = Handle::Closed;
        }
    }

    /// Call this before the file is renamed or removed.
    pub fn retire(&self) {
        *self.handle.lock() = Handle::Retired;
    }

    pub fn is_retired(&self) -> bool {
        matches!(*self.handle.lock(), Handle::Retired)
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
