//! The file system, as far as kraftd needs one. Every call blocks, and errors keep their [`io::ErrorKind`].

mod memory;
mod volatile;

use std::fmt::Debug;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kraftd_wire::ReadAt;
pub use memory::MemoryDisk;

/// Directories and files. A name that was created, renamed or removed is durable once its directory is synced; before
/// that, a crash undoes a directory's latest changes first, as journalling file systems do.
pub trait Disk: Send + Sync + Debug {
    /// Opens an existing file to read and write.
    fn open(&self, path: &Path) -> io::Result<Arc<dyn DiskFile>>;

    /// Creates a file, or empties it, and opens it to read and write.
    fn create(&self, path: &Path) -> io::Result<Arc<dyn DiskFile>>;

    /// Creates a directory and its missing parents.
    fn create_dir_all(&self, path: &Path) -> io::Result<()>;

    /// What `dir` holds, sorted by name.
    fn list(&self, dir: &Path) -> io::Result<Vec<DirEntry>>;

    /// Renames a file, replacing any at `to`, or a directory.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;

    /// Removes a file's name. Open handles go on reading it.
    fn remove_file(&self, path: &Path) -> io::Result<()>;

    /// Removes a directory and all that it holds.
    fn remove_dir_all(&self, path: &Path) -> io::Result<()>;

    /// Makes the names in `dir` durable.
    fn sync_dir(&self, dir: &Path) -> io::Result<()>;

    /// The size of the volume that holds `dir`.
    fn space(&self, dir: &Path) -> io::Result<Space>;

    /// Creates `path` and locks it as Kafka does, or fails with [`io::ErrorKind::WouldBlock`].
    fn lock(&self, path: &Path) -> io::Result<DiskLock>;

    /// Frees something or waits a moment, after a call has failed with [a shortage](is_shortage). False if trying again
    /// is of no use.
    fn relieve(&self, _shortage: &io::Error) -> bool {
        false
    }

    /// A whole file, or `None` if there is none.
    fn read(&self, path: &Path) -> io::Result<Option<Vec<u8>>> {
        let Some(file) = unless_missing(self.open(path))? else { return Ok(None) };
        let size = usize::try_from(file.size()?).or(Err(io::ErrorKind::FileTooLarge))?;
        let mut contents = Vec::new();
        contents.try_reserve_exact(size).or(Err(io::ErrorKind::FileTooLarge))?;
        contents.resize(size, 0);
        file.read_exact_at(&mut contents, 0)?;
        Ok(Some(contents))
    }

    /// Durably replaces a file's contents. A crash leaves the old or the new, never a mixture.
    fn replace(&self, path: &Path, contents: &[u8]) -> io::Result<()> {
        let staged = with_suffix(path, ".tmp");
        let file = self.create(&staged)?;
        file.write_all_at(&[contents], 0)?;
        file.sync()?;
        self.rename(&staged, path)?;
        self.sync_dir(parent(path))
    }
}

/// An open file.
pub trait DiskFile: ReadAt {
    /// Writes `parts` one after another, with one system call if the system takes them all.
    fn write_all_at(&self, parts: &[&[u8]], position: u64) -> io::Result<()>;

    /// The file's length.
    fn size(&self) -> io::Result<u64>;

    /// Sets the file's length. A crash that keeps this also keeps the earlier changes to the file's directory.
    fn truncate(&self, size: u64) -> io::Result<()>;

    /// Lengthens the file to `size`, and takes the room for all of it.
    fn allocate(&self, size: u64) -> io::Result<()> {
        write_zeros(self, size)
    }

    /// Makes the contents durable. After a failure they may be gone, even if a later call succeeds.
    fn sync(&self) -> io::Result<()>;
}

/// One name in a directory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DirEntry {
    pub name: String,
    pub is_dir: bool,
    pub size: u64,
    /// Milliseconds since 1970, if the disk keeps them.
    pub modified_ms: Option<i64>,
}

/// The size of a volume.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Space {
    pub total_bytes: u64,
    pub usable_bytes: u64,
}

/// A file lock, held until this is dropped.
pub type DiskLock = Box<dyn Send + Sync>;

/// Lengthens `file` to `size`.
pub fn write_zeros(file: &(impl DiskFile + ?Sized), size: u64) -> io::Result<()> {
    static ZEROS: [u8; 64 << 10] = [0; 64 << 10];
    let mut positions = (file.size()?..size).step_by(ZEROS.len());
    positions.try_for_each(|at| file.write_all_at(&[&ZEROS[..(size - at).min(ZEROS.len() as u64) as usize]], at))
}

/// Turns "not found" into `None`.
pub fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// Whether `error` says that the disk has no room, which unlike a fault can pass.
pub fn is_full(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
}

/// Whether `error` says that the process or the machine is out of descriptors or memory, which is no fault of the disk.
pub fn is_shortage(error: &io::Error) -> bool {
    /// `ENFILE` and `EMFILE`, which have no `ErrorKind`.
    const OUT_OF_DESCRIPTORS: [Option<i32>; 2] = [Some(23), Some(24)];
    error.kind() == io::ErrorKind::OutOfMemory || OUT_OF_DESCRIPTORS.contains(&error.raw_os_error())
}

pub(crate) fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

pub(crate) fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
