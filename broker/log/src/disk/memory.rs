//! A disk in memory for tests and the simulator, which crashes, fails and fills as its seed and its owner say.

use std::collections::BTreeSet;
use std::fmt;
use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use fastrand::Rng;
use kraftd_wire::ReadAt;
use parking_lot::{Mutex, MutexGuard};

use super::volatile::{Contents, Directory, Node};
use super::{DirEntry, Disk, DiskFile, DiskLock, Space, parent};

const UNLIMITED_BYTES: u64 = 1 << 40;

/// A [`Disk`] in memory. Clones share it.
#[derive(Clone)]
pub struct MemoryDisk(Arc<Mutex<State>>);

struct State {
    root: Node,
    rng: Rng,
    /// Counts crashes and kills. Handles and locks die with their boot.
    boot: u64,
    operations: u64,
    stop_at: Option<u64>,
    stopped: bool,
    failing: Option<PathBuf>,
    fail_next_sync: bool,
    capacity: Option<u64>,
    locks: BTreeSet<PathBuf>,
}

impl MemoryDisk {
    /// An empty disk. `seed` decides what crashes lose.
    pub fn new(seed: u64) -> Self {
        Self(Arc::new(Mutex::new(State {
            root: Node::Directory(Arc::default()),
            rng: Rng::with_seed(seed),
            boot: 0,
            operations: 0,
            stop_at: None,
            stopped: false,
            failing: None,
            fail_next_sync: false,
            capacity: None,
            locks: BTreeSet::new(),
        })))
    }

    /// Cuts the power and restores it. What was not synced may be kept, lost, cut short or zeroed in part.
    pub fn crash(&self) {
        self.kill();
        let state = &mut *self.0.lock();
        state.root.lose_power(&mut state.rng);
    }

    /// Kills the process: its handles and locks die, and the page cache stays.
    pub fn kill(&self) {
        let mut state = self.0.lock();
        state.boot += 1;
        (state.stop_at, state.stopped) = (None, false);
        state.locks.clear();
    }

    /// Lets that many more changes and syncs succeed, and fails everything from then until `crash` or `kill`.
    pub fn crash_after(&self, operations: u64) {
        let mut state = self.0.lock();
        state.stop_at = Some(state.operations.saturating_add(operations));
    }

    /// Whether an operation has run into the point that `crash_after` set.
    pub fn has_stopped(&self) -> bool {
        self.0.lock().stopped
    }

    /// How many changes and syncs there have been.
    pub fn operations(&self) -> u64 {
        self.0.lock().operations
    }

    /// Fails every operation under `dir`, or with `None` stops doing so.
    pub fn fail_under(&self, dir: Option<&Path>) {
        self.0.lock().failing = dir.map(Path::to_owned);
    }

    /// Fails the next sync of a file. What it should have written is lost in the next crash, whatever later syncs say.
    pub fn fail_next_sync(&self) {
        self.0.lock().fail_next_sync = true;
    }

    /// Limits the sum of the files' sizes.
    pub fn set_capacity(&self, bytes: Option<u64>) {
        self.0.lock().capacity = bytes;
    }

    /// The sum of the files' sizes.
    pub fn used_bytes(&self) -> u64 {
        self.0.lock().root.used_bytes()
    }

    fn to_read(&self, path: &Path) -> io::Result<MutexGuard<'_, State>> {
        let state = self.0.lock();
        if state.stopped || state.failing.as_ref().is_some_and(|dir| path.starts_with(dir)) {
            return Err(fault());
        }
        Ok(state)
    }

    fn to_change(&self, path: &Path) -> io::Result<MutexGuard<'_, State>> {
        self.to_read(path).and_then(count_change)
    }

    fn handle(&self, state: &State, path: &Path, contents: Arc<Mutex<Contents>>) -> Arc<dyn DiskFile> {
        Arc::new(MemoryFile { disk: self.clone(), boot: state.boot, path: path.to_owned(), contents })
    }
}

fn fault() -> io::Error {
    io::Error::other("Input/output error")
}

fn count_change(mut state: MutexGuard<'_, State>) -> io::Result<MutexGuard<'_, State>> {
    if state.stop_at == Some(state.operations) {
        state.stopped = true;
        return Err(fault());
    }
    state.operations += 1;
    Ok(state)
}

fn names(path: &Path) -> impl Iterator<Item = &str> {
    path.components().filter_map(|component| match component {
        Component::Normal(name) => name.to_str(),
        _ => None,
    })
}

fn into_directory(node: Node) -> io::Result<Arc<Mutex<Directory>>> {
    match node {
        Node::Directory(directory) => Ok(directory),
        Node::File(_) => Err(ErrorKind::NotADirectory.into()),
    }
}

fn into_file(node: Node) -> io::Result<Arc<Mutex<Contents>>> {
    match node {
        Node::File(contents) => Ok(contents),
        Node::Directory(_) => Err(ErrorKind::IsADirectory.into()),
    }
}

impl State {
    fn find(&self, path: &Path) -> io::Result<Node> {
        names(path).try_fold(self.root.clone(), |node, name| {
            into_directory(node)?.lock().entries.get(name).cloned().ok_or_else(|| ErrorKind::NotFound.into())
        })
    }

    /// The directory that holds `path`, and its name there.
    fn place(&self, path: &Path) -> io::Result<(Arc<Mutex<Directory>>, String)> {
        let name = path.file_name().and_then(|name| name.to_str()).ok_or(ErrorKind::InvalidInput)?;
        Ok((into_directory(self.find(parent(path))?)?, name.to_owned()))
    }

    fn set(&self, path: &Path, node: Option<Node>) -> io::Result<()> {
        let (directory, name) = self.place(path)?;
        directory.lock().change(vec![(name, node)]);
        Ok(())
    }

    fn find_or_create(&self, path: &Path) -> io::Result<Arc<Mutex<Contents>>> {
        if let Ok(node) = self.find(path) {
            return into_file(node);
        }
        let contents = Arc::<Mutex<Contents>>::default();
        self.set(path, Some(Node::File(contents.clone())))?;
        Ok(contents)
    }
}

impl Disk for MemoryDisk {
    fn open(&self, path: &Path) -> io::Result<Arc<dyn DiskFile>> {
        let state = self.to_read(path)?;
        Ok(self.handle(&state, path, into_file(state.find(path)?)?))
    }

    fn create(&self, path: &Path) -> io::Result<Arc<dyn DiskFile>> {
        let state = self.to_change(path)?;
        let contents = state.find_or_create(path)?;
        contents.lock().resize(0);
        Ok(self.handle(&state, path, contents))
    }

    fn create_dir_all(&self, path: &Path) -> io::Result<()> {
        let state = self.to_change(path)?;
        let mut directory = into_directory(state.root.clone())?;
        for name in names(path) {
            let existing = directory.lock().entries.get(name).cloned();
            directory = into_directory(existing.unwrap_or_else(|| {
                let created = Node::Directory(Arc::default());
                directory.lock().change(vec![(name.to_owned(), Some(created.clone()))]);
                created
            }))?;
        }
        Ok(())
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<DirEntry>> {
        let directory = into_directory(self.to_read(dir)?.find(dir)?)?;
        let describe = |(name, node): (&String, &Node)| {
            let is_dir = matches!(node, Node::Directory(_));
            DirEntry { name: name.clone(), is_dir, size: if is_dir { 0 } else { node.used_bytes() }, modified_ms: None }
        };
        Ok(directory.lock().entries.iter().map(describe).collect())
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let state = self.to_change(from)?;
        let node = state.find(from)?;
        if matches!(state.find(to), Ok(Node::Directory(target)) if !target.lock().entries.is_empty()) {
            return Err(ErrorKind::DirectoryNotEmpty.into());
        }
        let ((source, old), (target, new)) = (state.place(from)?, state.place(to)?);
        if Arc::ptr_eq(&source, &target) {
            source.lock().change(vec![(old, None), (new, Some(node))]);
        } else {
            source.lock().change(vec![(old, None)]);
            target.lock().change(vec![(new, Some(node))]);
        }
        Ok(())
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        let state = self.to_change(path)?;
        into_file(state.find(path)?)?;
        state.set(path, None)
    }

    fn remove_dir_all(&self, path: &Path) -> io::Result<()> {
        let state = self.to_change(path)?;
        into_directory(state.find(path)?)?;
        state.set(path, None)
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        into_directory(self.to_change(dir)?.find(dir)?)?.lock().sync();
        Ok(())
    }

    fn space(&self, dir: &Path) -> io::Result<Space> {
        let state = self.to_read(dir)?;
        let total_bytes = state.capacity.unwrap_or(UNLIMITED_BYTES);
        Ok(Space { total_bytes, usable_bytes: total_bytes.saturating_sub(state.root.used_bytes()) })
    }

    fn lock(&self, path: &Path) -> io::Result<DiskLock> {
        let mut state = self.to_change(path)?;
        state.find_or_create(path)?;
        if !state.locks.insert(path.to_owned()) {
            return Err(ErrorKind::WouldBlock.into());
        }
        Ok(Box::new(MemoryLock { disk: self.clone(), boot: state.boot, path: path.to_owned() }))
    }
}

impl fmt::Debug for MemoryDisk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("MemoryDisk")
    }
}

struct MemoryLock {
    disk: MemoryDisk,
    boot: u64,
    path: PathBuf,
}

impl Drop for MemoryLock {
    fn drop(&mut self) {
        let mut state = self.disk.0.lock();
        if state.boot == self.boot {
            state.locks.remove(&self.path);
        }
    }
}

struct MemoryFile {
    disk: MemoryDisk,
    boot: u64,
    path: PathBuf,
    contents: Arc<Mutex<Contents>>,
}

impl MemoryFile {
    fn live(&self) -> io::Result<MutexGuard<'_, State>> {
        let state = self.disk.to_read(&self.path)?;
        if state.boot == self.boot { Ok(state) } else { Err(fault()) }
    }
}

impl ReadAt for MemoryFile {
    fn read_exact_at(&self, buffer: &mut [u8], position: u64) -> io::Result<()> {
        let _state = self.live()?;
        let contents = self.contents.lock();
        let found = contents.bytes.get(position as usize..).and_then(|rest| rest.get(..buffer.len()));
        buffer.copy_from_slice(found.ok_or(ErrorKind::UnexpectedEof)?);
        Ok(())
    }
}

impl DiskFile for MemoryFile {
    fn write_all_at(&self, parts: &[&[u8]], position: u64) -> io::Result<()> {
        let state = count_change(self.live()?)?;
        let room = state.capacity.map_or(UNLIMITED_BYTES, |bytes| bytes.saturating_sub(state.root.used_bytes()));
        let mut contents = self.contents.lock();
        let limit = contents.bytes.len() + room as usize;
        let mut position = position as usize;
        for part in parts {
            let fits = part.len().min(limit.saturating_sub(position));
            contents.write(&part[..fits], position.min(limit));
            if fits < part.len() {
                return Err(ErrorKind::StorageFull.into());
            }
            position += fits;
        }
        Ok(())
    }

    fn size(&self) -> io::Result<u64> {
        let _state = self.live()?;
        Ok(self.contents.lock().bytes.len() as u64)
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        let state = count_change(self.live()?)?;
        // A file's length goes through the same journal as the names, and after them.
        if let Ok(directory) = state.find(parent(&self.path)).and_then(into_directory) {
            directory.lock().sync();
        }
        self.contents.lock().resize(size as usize);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let mut state = count_change(self.live()?)?;
        if std::mem::take(&mut state.fail_next_sync) {
            self.contents.lock().fail_sync();
            return Err(fault());
        }
        self.contents.lock().sync();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outcomes(prepare: impl Fn(&MemoryDisk, &Path)) -> BTreeSet<Option<Vec<u8>>> {
        let after_crash = |seed| {
            let (disk, path) = (MemoryDisk::new(seed), Path::new("/file"));
            prepare(&disk, path);
            disk.crash();
            disk.read(path).unwrap()
        };
        (0..200).map(after_crash).collect()
    }

    #[test]
    fn a_crash_keeps_what_was_synced_and_may_tear_the_rest() {
        let seen = outcomes(|disk, path| {
            disk.replace(path, b"a").unwrap();
            disk.open(path).unwrap().write_all_at(&[b"b", b"c"], 1).unwrap();
        });
        let expected = [&b"a"[..], b"ab", b"abc", b"a\0c", b"ab\0", b"a\0\0"];
        assert_eq!(seen, expected.map(|bytes| Some(bytes.to_vec())).into());
    }

    #[test]
    fn a_name_is_durable_only_once_its_directory_is_synced() {
        let seen = outcomes(|disk, path| disk.create(path).unwrap().sync().unwrap());
        assert_eq!(seen, [None, Some(Vec::new())].into());
    }

    #[test]
    fn replacing_is_atomic_wherever_it_stops() {
        for operations in 0..5 {
            let seen = outcomes(|disk, path| {
                disk.replace(path, b"old").unwrap();
                disk.crash_after(operations);
                disk.replace(path, b"new").unwrap_err();
            });
            assert!(seen.is_subset(&[Some(b"old".to_vec()), Some(b"new".to_vec())].into()));
        }
    }

    #[test]
    fn a_second_sync_does_not_save_what_the_first_lost() {
        let seen = outcomes(|disk, path| {
            disk.replace(path, b"a").unwrap();
            let file = disk.open(path).unwrap();
            file.write_all_at(&[b"b"], 1).unwrap();
            disk.fail_next_sync();
            file.sync().unwrap_err();
            file.sync().unwrap();
        });
        assert_eq!(seen, [Some(b"a\0".to_vec())].into());
    }
}
