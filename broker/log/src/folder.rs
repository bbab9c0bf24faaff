//! A partition's directory: Kafka's names for its files, and what the log shares with the jobs it hands out.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};

use kraftd_wire::Offset;
use parking_lot::{Mutex, MutexGuard};

use crate::disk::{Disk, unless_missing};
use crate::error::{LogError, Result};
use crate::storage::Storage;

pub(crate) const LOG: &str = ".log";
pub(crate) const OFFSET_INDEX: &str = ".index";
pub(crate) const TIME_INDEX: &str = ".timeindex";
pub(crate) const TRANSACTION_INDEX: &str = ".txnindex";
pub(crate) const SNAPSHOT: &str = ".snapshot";
pub(crate) const SEGMENT_FILES: [&str; 4] = [OFFSET_INDEX, TIME_INDEX, TRANSACTION_INDEX, LOG];

// What follows those while a file is on its way in or out.
pub(crate) const CLEANED: &str = ".cleaned";
pub(crate) const SWAP: &str = ".swap";
pub(crate) const DELETED: &str = ".deleted";
pub(crate) const STAGED: &str = ".tmp";
/// An empty file which says that the log was cut at this offset, so that a higher recovery point is out of date. It goes
/// once a snapshot says as much.
pub(crate) const TRUNCATED: &str = ".truncated";
/// An empty file which says that all below this offset was synced, in place of a snapshot that recovery has removed.
pub(crate) const SYNCED: &str = ".synced";

pub(crate) const LEADER_EPOCHS: &str = "leader-epoch-checkpoint";
pub(crate) const PARTITION_METADATA: &str = "partition.metadata";

/// The name of a segment's file or of a producer snapshot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Name {
    pub offset: Offset,
    pub kind: &'static str,
    pub stage: &'static str,
}

impl Name {
    pub fn new(offset: Offset, kind: &'static str) -> Self {
        Self { offset, kind, stage: "" }
    }

    pub fn at_stage(self, stage: &'static str) -> Self {
        Self { stage, ..self }
    }

    /// `None` for every file that is not the log's own.
    pub fn parse(name: &str) -> Option<Self> {
        let (digits, rest) =
            name.split_at_checked(20).filter(|(digits, _)| digits.bytes().all(|b| b.is_ascii_digit()))?;
        let kind = SEGMENT_FILES.into_iter().chain([SNAPSHOT]).find(|kind| rest.starts_with(kind))?;
        let stage = ["", CLEANED, SWAP, DELETED, STAGED, TRUNCATED, SYNCED]
            .into_iter()
            .find(|stage| rest[kind.len()..] == **stage)?;
        Some(Self { offset: Offset(digits.parse().ok()?), kind, stage })
    }
}

pub(crate) struct Folder {
    pub storage: Storage,
    pub dir: PathBuf,
    /// Whether a name changed since the directory was last synced.
    pub names_dirty: AtomicBool,
    /// Held while a flush job runs.
    pub flushing: Mutex<()>,
    /// Held while a step of compaction or of a rebuild runs.
    pub cleaning: Mutex<()>,
    /// Whether a job may have files that end in `.cleaned`.
    is_rewritten: AtomicBool,
    generation: AtomicU64,
    /// How many segments have left the log. That voids no job but a read.
    pub removals: AtomicU64,
    failure: OnceLock<String>,
}

impl Folder {
    pub fn new(storage: &Storage, dir: &Path) -> Arc<Self> {
        Arc::new(Self {
            storage: storage.clone(),
            dir: dir.to_owned(),
            names_dirty: false.into(),
            flushing: Mutex::default(),
            cleaning: Mutex::default(),
            is_rewritten: false.into(),
            generation: 0.into(),
            removals: 0.into(),
            failure: OnceLock::new(),
        })
    }

    pub fn disk(&self) -> &dyn Disk {
        self.storage.disk().as_ref()
    }

    pub fn path(&self, name: Name) -> PathBuf {
        self.dir.join(format!("{:020}{}{}", name.offset.0, name.kind, name.stage))
    }

    pub fn rename(&self, from: &Path, to: &Path) -> Result<()> {
        self.disk().rename(from, to).map_err(LogError::at(from))?;
        self.names_dirty.store(true, SeqCst);
        Ok(())
    }

    pub fn remove(&self, path: &Path) -> Result<()> {
        unless_missing(self.disk().remove_file(path)).map_err(LogError::at(path))?;
        self.names_dirty.store(true, SeqCst);
        Ok(())
    }

    pub fn sync_names(&self) -> Result<()> {
        if !self.names_dirty.swap(false, SeqCst) {
            return Ok(());
        }
        self.sync_dir(&self.dir).inspect_err(|_| self.names_dirty.store(true, SeqCst))
    }

    pub fn sync_dir(&self, dir: &Path) -> Result<()> {
        let synced = self.disk().sync_dir(dir).map_err(LogError::at(dir));
        synced.map_err(|error| if error.is_disk_failure() { self.fail(error) } else { error })
    }

    /// A job is void unless this is what it was when the job began.
    pub fn generation(&self) -> u64 {
        self.generation.load(SeqCst)
    }

    pub fn cancel_jobs(&self) {
        self.generation.fetch_add(1, SeqCst);
    }

    /// Refuses all writes from now on.
    pub fn fail(&self, cause: LogError) -> LogError {
        LogError::Failed { dir: self.dir.clone(), cause: self.failure.get_or_init(|| cause.to_string()).clone() }
    }

    pub fn check_sound(&self) -> Result<()> {
        self.failure.get().map_or(Ok(()), |cause| Err(LogError::Failed { dir: self.dir.clone(), cause: cause.clone() }))
    }
}

/// The right to write segments beside a log's own. Compaction and rebuilds use the same names, so one job has it at a time.
pub(crate) struct Rewriting {
    pub folder: Arc<Folder>,
    generation: u64,
}

impl Rewriting {
    pub fn begin(folder: &Arc<Folder>) -> Option<Self> {
        let is_free = !folder.is_rewritten.swap(true, SeqCst);
        is_free.then(|| Self { folder: folder.clone(), generation: folder.generation() })
    }

    /// Fails once the log has been cut or closed.
    pub fn check(&self) -> Result<()> {
        if self.generation == self.folder.generation() { Ok(()) } else { Err(LogError::overtaken()) }
    }

    /// Keeps the directory from being moved or removed while the guard is held.
    pub fn step(&self) -> Result<MutexGuard<'_, ()>> {
        let running = self.folder.cleaning.lock();
        self.check().map(|()| running)
    }
}

impl Drop for Rewriting {
    fn drop(&mut self) {
        self.folder.is_rewritten.store(false, SeqCst);
    }
}
