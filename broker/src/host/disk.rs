//! The real file system. Every error names its path and keeps its kind. A shortage, which has none, gets one.

use std::fs::{self, File, OpenOptions};
use std::io::{self, IoSlice};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kraftd_log::{DirEntry, Disk, DiskFile, DiskLock, Space, is_shortage, unless_missing, write_zeros};
use kraftd_wire::ReadAt;
use rustix::fs::{FallocateFlags, FlockOperation};
use rustix::io::Errno;

/// The most buffers that one vectored write takes.
pub const MAX_SLICES: usize = 1024;

/// The file system of this machine.
#[derive(Debug)]
pub struct RealDisk;

struct RealFile {
    file: File,
    path: PathBuf,
}

fn named<T>(verb: &str, path: &Path, result: Result<T, impl Into<io::Error>>) -> io::Result<T> {
    result.map_err(|error| {
        let error: io::Error = error.into();
        let kind = if is_shortage(&error) { io::ErrorKind::OutOfMemory } else { error.kind() };
        io::Error::new(kind, format!("cannot {verb} {}: {error}", path.display()))
    })
}

fn open(verb: &str, path: &Path, options: &mut OpenOptions) -> io::Result<Arc<dyn DiskFile>> {
    let file = named(verb, path, options.read(true).write(true).open(path))?;
    Ok(Arc::new(RealFile { file, path: path.to_owned() }))
}

impl Disk for RealDisk {
    fn open(&self, path: &Path) -> io::Result<Arc<dyn DiskFile>> {
        open("open", path, &mut OpenOptions::new())
    }

    fn create(&self, path: &Path) -> io::Result<Arc<dyn DiskFile>> {
        open("create", path, OpenOptions::new().create(true).truncate(true))
    }

    fn create_dir_all(&self, path: &Path) -> io::Result<()> {
        named("create", path, fs::create_dir_all(path))
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<DirEntry>> {
        let mut entries = Vec::new();
        for entry in named("list", dir, fs::read_dir(dir))? {
            let entry = named("list", dir, entry)?;
            // Through links, since people move a partition to another disk and leave one behind.
            let path = entry.path();
            let Some(metadata) = unless_missing(named("inspect", &path, fs::metadata(&path)))? else { continue };
            entries.push(DirEntry {
                name: entry.file_name().to_string_lossy().into_owned(),
                is_dir: metadata.is_dir(),
                size: metadata.len(),
                modified_ms: Some(
                    metadata.mtime().saturating_mul(1000).saturating_add(metadata.mtime_nsec() / 1_000_000),
                ),
            });
        }
        entries.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        Ok(entries)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        named(&format!("rename {} to", from.display()), to, fs::rename(from, to))
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        named("remove", path, fs::remove_file(path))
    }

    fn remove_dir_all(&self, path: &Path) -> io::Result<()> {
        named("remove", path, fs::remove_dir_all(path))
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        named("sync", dir, File::open(dir).and_then(|dir| dir.sync_all()))
    }

    fn space(&self, dir: &Path) -> io::Result<Space> {
        let volume = named("measure", dir, rustix::fs::statvfs(dir))?;
        let bytes = |blocks: u64| blocks.saturating_mul(volume.f_frsize);
        Ok(Space { total_bytes: bytes(volume.f_blocks), usable_bytes: bytes(volume.f_bavail) })
    }

    /// The JVM's file locks are fcntl locks, which `flock` would not exclude.
    fn lock(&self, path: &Path) -> io::Result<DiskLock> {
        let file = named("create", path, OpenOptions::new().write(true).create(true).truncate(false).open(path))?;
        let locked = rustix::fs::fcntl_lock(&file, FlockOperation::NonBlockingLockExclusive);
        named("lock", path, locked.map_err(|errno| if errno == Errno::ACCESS { Errno::AGAIN } else { errno }))?;
        Ok(Box::new(file))
    }

    fn relieve(&self, shortage: &io::Error) -> bool {
        super::spare::relieve(shortage);
        true
    }

    /// Asks for no right to write, so that `storage info` works on a read-only volume.
    fn read(&self, path: &Path) -> io::Result<Option<Vec<u8>>> {
        unless_missing(named("read", path, fs::read(path)))
    }
}

impl ReadAt for RealFile {
    fn read_exact_at(&self, buffer: &mut [u8], position: u64) -> io::Result<()> {
        named("read", &self.path, self.file.read_exact_at(buffer, position))
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        Some(self.file.as_fd())
    }
}

impl DiskFile for RealFile {
    fn write_all_at(&self, parts: &[&[u8]], mut position: u64) -> io::Result<()> {
        let mut slices: Vec<IoSlice> = parts.iter().filter(|part| !part.is_empty()).map(|p| IoSlice::new(p)).collect();
        let mut rest = slices.as_mut_slice();
        while !rest.is_empty() {
            let some = &rest[..rest.len().min(MAX_SLICES)];
            let written = rustix::io::retry_on_intr(|| rustix::io::pwritev(&self.file, some, position));
            let written = named("write", &self.path, written)?;
            if written == 0 {
                return named("write", &self.path, Err(io::ErrorKind::WriteZero));
            }
            position += written as u64;
            IoSlice::advance_slices(&mut rest, written);
        }
        Ok(())
    }

    fn size(&self) -> io::Result<u64> {
        Ok(named("inspect", &self.path, self.file.metadata())?.len())
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        named("truncate", &self.path, self.file.set_len(size))
    }

    fn allocate(&self, size: u64) -> io::Result<()> {
        match rustix::io::retry_on_intr(|| rustix::fs::fallocate(&self.file, FallocateFlags::empty(), 0, size)) {
            Err(Errno::OPNOTSUPP) => write_zeros(self, size),
            allocated => named("allocate", &self.path, allocated),
        }
    }

    fn sync(&self) -> io::Result<()> {
        named("sync", &self.path, self.file.sync_data())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_takes_more_parts_than_the_kernel_does() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("file");
        let parts = [b"ab".as_slice(), b""].repeat(2 * MAX_SLICES);
        RealDisk.create(&path).unwrap().write_all_at(&parts, 1).unwrap();
        assert_eq!(RealDisk.read(&path).unwrap().unwrap(), [vec![0], parts.concat()].concat());
    }

    #[test]
    fn a_shortage_is_still_known_once_it_names_its_path() {
        let is_known = |errno| is_shortage(&named::<()>("open", Path::new("file"), Err(errno)).unwrap_err());
        assert_eq!([Errno::MFILE, Errno::NFILE, Errno::NOMEM, Errno::IO].map(is_known), [true, true, true, false]);
    }

    #[test]
    fn an_error_names_the_path_and_keeps_its_kind() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("absent");
        let error = RealDisk.list(&path).unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::NotFound);
        assert!(error.to_string().starts_with(&format!("cannot list {}: ", path.display())), "{error}");
    }
}
