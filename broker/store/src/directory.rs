//! A directory as a store.
//!
//! A write goes to a file at the top, is synced, and only then gets its name. So a write that fails makes no folder, and
//! what a crash leaves is found without a search. `object_store`'s own would leave it beside the object, for good.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, TryStreamExt};
use kraftd_remote::store::{Object, Reply, Store, StoreError};
use parking_lot::Mutex;
use tempfile::NamedTempFile;

use crate::error::OpenError;
use crate::runtime;

pub const UNFINISHED: &str = ".kraftd-upload-";
/// An unfinished file that has not grown for this long has no writer. Other processes may share the directory.
pub const ABANDONED_AFTER: Duration = Duration::from_secs(3600);
const SWEEP_INTERVAL: Duration = Duration::from_secs(600);
/// A delete removes folders that are empty, perhaps just as a write has made them.
const NAMING_ATTEMPTS: usize = 16;
const WRITE_BYTES: usize = 1 << 20;

#[derive(Clone)]
pub struct Directory(Arc<Files>);

/// The calls that block.
struct Files {
    root: PathBuf,
    /// The root's, by which an empty mount point is told from its volume. A device's number can change with each mount.
    inode: u64,
    swept_at: Mutex<Option<Instant>>,
}

#[derive(Clone, Copy)]
enum IfPresent {
    Replace,
    Refuse,
}

impl Directory {
    pub fn open(path: &Path) -> Result<Self, OpenError> {
        let shown = path.display();
        if !path.is_absolute() {
            return Err(OpenError(format!("file://{shown} is not an absolute path. Write file:///DIRECTORY.")));
        }
        // Two spellings of a path must give one URL, since the record of its owner goes by that.
        let look = |root: PathBuf| fs::read_dir(&root).and(root.metadata()).map(|it| (root, it.ino()));
        let (root, inode) = path.canonicalize().and_then(look).map_err(|error| {
            OpenError(format!("The directory {shown} cannot be opened: {error}. Make it, or mount its volume."))
        })?;
        Ok(Self(Arc::new(Files { root, inode, swept_at: Mutex::default() })))
    }

    /// Runs `work` with the path of `key`, on a thread that may block.
    fn at<T: Send + 'static>(
        &self,
        key: &str,
        work: impl FnOnce(&Files, &Path) -> io::Result<T> + Send + 'static,
    ) -> Reply<'static, T> {
        let files = self.0.clone();
        let key = key.to_owned();
        Box::pin(async move {
            let subject = format!("file://{}/{key}", files.root.display());
            let is_inside = key.is_empty() || key.split('/').all(|part| !matches!(part, "" | "." | ".."));
            if !is_inside {
                return Err(StoreError::Failed(format!("{subject} is not the name of an object")));
            }
            let call = runtime::start_blocking(subject.clone(), move || {
                let outcome = files.check_root().and_then(|()| work(&files, &files.root.join(&key)));
                files.check_root().and(outcome).map_err(|error| match error.kind() {
                    ErrorKind::NotFound if files.root.is_dir() => StoreError::NotFound(key),
                    ErrorKind::AlreadyExists => StoreError::Exists(key),
                    _ => StoreError::Failed(format!("{subject}: {error}")),
                })
            });
            call.await
        })
    }

    fn write(&self, key: &str, bytes: Bytes, if_present: IfPresent) -> Reply<'static, ()> {
        self.at(key, move |files, path| {
            let mut file = files.begin()?;
            file.write_all(&bytes)?;
            files.finish(file, path, if_present)
        })
    }
}

impl Store for Directory {
    fn url(&self) -> String {
        format!("file://{}", self.0.root.display())
    }

    fn get<'a>(&'a self, key: &'a str, limit: u64) -> Reply<'a, Bytes> {
        self.at(key, move |_, path| {
            let file = File::open(path)?;
            match file.metadata()?.len() {
                size if size > limit => Err(io::Error::other(format!("it has {size} bytes, and may have {limit}"))),
                size => read(file, size),
            }
        })
    }

    fn get_range<'a>(&'a self, key: &'a str, range: Range<u64>) -> Reply<'a, Bytes> {
        self.at(key, move |_, path| {
            let mut file = File::open(path)?;
            let size = file.metadata()?.len();
            let end = range.end.min(size);
            if range.start >= end {
                return Err(io::Error::other(format!("it has {size} bytes, and none at {range:?}")));
            }
            file.seek(SeekFrom::Start(range.start))?;
            read(file, end - range.start)
        })
    }

    fn size<'a>(&'a self, key: &'a str) -> Reply<'a, u64> {
        self.at(key, |_, path| {
            let metadata = fs::metadata(path)?;
            if metadata.is_dir() { Err(ErrorKind::NotFound.into()) } else { Ok(metadata.len()) }
        })
    }

    fn put<'a>(&'a self, key: &'a str, bytes: Bytes) -> Reply<'a, ()> {
        self.write(key, bytes, IfPresent::Replace)
    }

    fn create<'a>(&'a self, key: &'a str, bytes: Bytes) -> Reply<'a, ()> {
        self.write(key, bytes, IfPresent::Refuse)
    }

    fn upload<'a>(&'a self, key: &'a str, mut pieces: BoxStream<'static, Result<Bytes, StoreError>>) -> Reply<'a, ()> {
        Box::pin(async move {
            let mut file = Unfinished(Some(self.at(key, |files, _| files.begin()).await?));
            let mut waiting = Vec::new();
            let mut waiting_bytes = 0;
            while let Some(piece) = pieces.try_next().await? {
                waiting_bytes += piece.len();
                waiting.push(piece);
                if waiting_bytes >= WRITE_BYTES {
                    let full = std::mem::take(&mut waiting);
                    waiting_bytes = 0;
                    file = self.at(key, move |_, _| Ok(Unfinished(Some(file.append(&full)?)))).await?;
                }
            }
            self.at(key, move |files, path| files.finish(file.append(&waiting)?, path, IfPresent::Replace)).await
        })
    }

    fn delete<'a>(&'a self, key: &'a str) -> Reply<'a, ()> {
        self.at(key, Files::delete)
    }

    fn list(&self, folder: &str) -> BoxStream<'static, Result<Object, StoreError>> {
        let directory = self.clone();
        let pages = stream::try_unfold(vec![folder.to_owned()], move |mut unread| {
            let directory = directory.clone();
            async move {
                let Some(folder) = unread.pop() else { return Ok::<_, StoreError>(None) };
                let entries = directory.at(&folder, Files::entries).await?;
                let key = |name: String| if folder.is_empty() { name } else { format!("{folder}/{name}") };
                unread.extend(entries.folders.into_iter().map(key));
                let objects = entries.files.into_iter().map(|(name, size)| Ok(Object { key: key(name), size }));
                Ok(Some((stream::iter(Vec::from_iter(objects)), unread)))
            }
        });
        pages.try_flatten().boxed()
    }

    fn folders<'a>(&'a self, folder: &'a str) -> Reply<'a, Vec<String>> {
        self.at(folder, Files::entries).map(|entries| Ok(entries?.folders)).boxed()
    }
}

fn read(file: File, length: u64) -> io::Result<Bytes> {
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(length as usize)?;
    file.take(length).read_to_end(&mut bytes)?;
    Ok(bytes.into())
}

/// The file of an upload. If that is abandoned, the caller's thread does not wait for the file's removal.
struct Unfinished(Option<NamedTempFile>);

impl Unfinished {
    fn append(mut self, pieces: &[Bytes]) -> io::Result<NamedTempFile> {
        let mut file = self.0.take().expect("only this takes the file");
        pieces.iter().try_for_each(|piece| file.write_all(piece))?;
        Ok(file)
    }
}

impl Drop for Unfinished {
    fn drop(&mut self) {
        if let Some(file) = self.0.take() {
            runtime::detach(async { _ = tokio::task::spawn_blocking(move || drop(file)).await });
        }
    }
}

#[derive(Default)]
struct Entries {
    folders: Vec<String>,
    files: Vec<(String, u64)>,
}

impl Files {
    fn check_root(&self) -> io::Result<()> {
        if self.root.metadata()?.ino() == self.inode {
            return Ok(());
        }
        Err(io::Error::other(
            "the store's directory is another than at the start. Mount its volume again, or restart if that is meant",
        ))
    }

    fn begin(&self) -> io::Result<NamedTempFile> {
        self.sweep_if_due();
        // The umask decides, as for any file. Another broker may run as another user.
        tempfile::Builder::new().prefix(UNFINISHED).permissions(Permissions::from_mode(0o666)).tempfile_in(&self.root)
    }

    fn finish(&self, mut file: NamedTempFile, path: &Path, if_present: IfPresent) -> io::Result<()> {
        file.as_file().sync_all()?;
        for _ in 0..NAMING_ATTEMPTS {
            self.make_folders(path)?;
            let named = match if_present {
                IfPresent::Replace => file.persist(path),
                IfPresent::Refuse => file.persist_noclobber(path),
            };
            match named {
                // Even a folder that was there may be one that another write has made and not yet synced.
                Ok(_) => return self.folders_of(path).chain([self.root.as_path()]).try_for_each(sync),
                Err(refused) if refused.error.kind() == ErrorKind::NotFound => file = refused.file,
                Err(refused) => return Err(refused.error),
            }
        }
        Err(io::Error::other("its folder or its unfinished file was removed during the write"))
    }

    /// Those between the root and `path`, the innermost first.
    fn folders_of<'a>(&'a self, path: &'a Path) -> impl Iterator<Item = &'a Path> {
        path.ancestors().skip(1).take_while(|folder| folder.starts_with(&self.root) && *folder != self.root)
    }

    /// Never the root itself, which may be a volume that has gone.
    fn make_folders(&self, path: &Path) -> io::Result<()> {
        for folder in Vec::from_iter(self.folders_of(path)).into_iter().rev() {
            match fs::create_dir(folder) {
                Err(error) if !matches!(error.kind(), ErrorKind::AlreadyExists | ErrorKind::NotFound) => {
                    return Err(error);
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn delete(&self, path: &Path) -> io::Result<()> {
        self.sweep_if_due();
        unless_absent(fs::remove_file(path))?;
        let holds_more = |folder: &&Path| unless_absent(fs::remove_dir(folder)).is_err();
        match self.folders_of(path).find(holds_more) {
            Some(folder) => unless_absent(sync(folder)).map(drop),
            None => sync(&self.root),
        }
    }

    fn entries(&self, folder: &Path) -> io::Result<Entries> {
        let mut entries = Entries::default();
        let Some(found) = unless_absent(fs::read_dir(folder))? else {
            return fs::metadata(&self.root).map(|_| entries);
        };
        for entry in found {
            let entry = entry?;
            let Some(name) = entry.file_name().into_string().ok().filter(|name| !name.starts_with(UNFINISHED)) else {
                continue;
            };
            match unless_absent(entry.metadata())? {
                Some(metadata) if metadata.is_dir() => entries.folders.push(name),
                Some(metadata) if metadata.is_file() => entries.files.push((name, metadata.len())),
                _ => {}
            }
        }
        entries.folders.sort();
        Ok(entries)
    }

    /// Removes what crashes have left. What fails now is tried at the next sweep.
    fn sweep_if_due(&self) {
        {
            let mut swept_at = self.swept_at.lock();
            if swept_at.is_some_and(|at| at.elapsed() < SWEEP_INTERVAL) {
                return;
            }
            *swept_at = Some(Instant::now());
        }
        for entry in fs::read_dir(&self.root).into_iter().flatten().flatten() {
            let idle = || entry.metadata().ok()?.modified().ok()?.elapsed().ok();
            if entry.file_name().to_string_lossy().starts_with(UNFINISHED) && idle() >= Some(ABANDONED_AFTER) {
                _ = fs::remove_file(entry.path());
            }
        }
    }
}

fn sync(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}

fn unless_absent<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
