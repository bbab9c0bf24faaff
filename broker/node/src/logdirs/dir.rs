//! One log directory: its pool of threads, its queue of flushes, and its health.

use std::collections::{BTreeSet, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;

use kraftd_directories::Directory;
use kraftd_directories::names::{self, Aside};
use kraftd_log::checkpoint::{self, OffsetFile};
use kraftd_log::{Checkpointed, Disk, Log, LogError, LogSettings, Storage, unless_missing};
use kraftd_wire::{BrokerEpoch, ErrorCode, Instant, TopicPartition, Uuid};
use parking_lot::Mutex;

use super::checkpoints::Checkpoints;
use super::fingerprint::{self, Fingerprints};
use super::suspects::Suspects;
use crate::host::Pool;
use crate::reserve::Reserve;
use crate::shared::Shared;
use crate::signal::Signal;

/// A write that takes this long was held up by the disk, and the next ones are kept off the workers for a while.
const SLOW: Duration = Duration::from_millis(100);
const SLOW_PENALTY: Duration = Duration::from_secs(5);
/// Fewer than the pool's threads, so that reads do not queue behind syncs.
const PARALLEL_FLUSHES: usize = 3;
const FULL_WARNING_INTERVAL: Duration = Duration::from_secs(60);

/// Whoever holds a log, and has it flushed on its directory's pool.
pub trait Flush: Send + Sync + 'static {
    /// The log's topic id and partition.
    fn flush_key(&self) -> (Uuid, i32);

    /// Flushes the log, if it needs that. It blocks.
    fn flush(self: Arc<Self>);
}

/// One entry of `log.dirs`.
pub struct LogDir {
    pub path: PathBuf,
    pub id: Uuid,
    pub(crate) reserve: Arc<Reserve>,
    pub(super) shared: Arc<Shared>,
    pub(crate) storage: Storage,
    pub(crate) checkpoints: Checkpoints,
    pub(crate) suspects: Suspects,
    pub(super) strays: Mutex<Vec<PathBuf>>,
    /// Why the directory went offline. It stays so until the node restarts.
    pub(crate) failure: Signal<Option<String>>,
    pool: Pool,
    flushes: Mutex<Flushes>,
    slow_until: Signal<Option<Instant>>,
    quiet_until: Mutex<Option<Instant>>,
}

/// A log waits here at most once, so one flush serves every append that came before it began.
#[derive(Default)]
struct Flushes {
    /// Weak, since a log's holder also holds its directory.
    waiting: VecDeque<((Uuid, i32), Weak<dyn Flush>)>,
    keys: BTreeSet<(Uuid, i32)>,
    running: usize,
}

impl LogDir {
    pub(super) fn new(shared: &Arc<Shared>, storage: &Storage, directory: &Directory) -> Arc<Self> {
        let position = shared.config.log_dirs.iter().position(|path| *path == directory.path);
        Arc::new(Self {
            path: directory.path.clone(),
            id: directory.id,
            reserve: shared.reserves.of(&directory.path).clone(),
            shared: shared.clone(),
            storage: storage.clone(),
            checkpoints: Checkpoints::default(),
            suspects: Suspects::default(),
            strays: Mutex::default(),
            failure: Signal::default(),
            pool: Pool::Directory(position.unwrap_or(0)),
            flushes: Mutex::default(),
            slow_until: Signal::default(),
            quiet_until: Mutex::default(),
        })
    }

    /// Runs `job` on the directory's pool.
    pub async fn run<T: Send + 'static>(&self, job: impl FnOnce() -> T + Send + 'static) -> T {
        self.shared.blocking(self.pool, job).await
    }

    /// Runs a job that normally touches only the page cache: at once while the disk keeps up, and else on the pool.
    pub async fn run_hot<T: Send + 'static>(self: &Arc<Self>, job: impl FnOnce() -> T + Send + 'static) -> T {
        if self.is_fast() {
            return self.timed(job);
        }
        let dir = self.clone();
        self.run(move || dir.timed(job)).await
    }

    /// Whether no recent write was held up.
    pub fn is_fast(&self) -> bool {
        self.slow_until.peek().is_none_or(|until| until <= self.shared.now().instant)
    }

    fn timed<T>(&self, job: impl FnOnce() -> T) -> T {
        let deadline = self.shared.after(SLOW);
        let result = job();
        let now = self.shared.now().instant;
        if now > deadline {
            self.slow_until.set(Some(now + SLOW_PENALTY));
        }
        result
    }

    /// Runs `job` on the pool unless the directory is offline, and reports its error.
    pub(crate) async fn try_run<T: Send + 'static>(
        self: &Arc<Self>,
        job: impl FnOnce(&Self) -> Result<T, LogError> + Send + 'static,
    ) -> Result<T, LogError> {
        let dir = self.clone();
        self.run(move || dir.check_online().and_then(|()| job(&dir)).inspect_err(|error| dir.report(error))).await
    }

    /// Has a log flushed soon. It may be called under the log's lock.
    pub fn request_flush<T: Flush>(self: &Arc<Self>, holder: &Arc<T>) {
        let key = holder.flush_key();
        let mut flushes = self.flushes.lock();
        if flushes.keys.insert(key) {
            flushes.waiting.push_back((key, Arc::<T>::downgrade(holder)));
            if flushes.running < PARALLEL_FLUSHES {
                flushes.running += 1;
                drop(flushes);
                self.queue_flush();
            }
        }
    }

    /// Each flush is a job of its own, so that other work on the pool gets its turn.
    fn queue_flush(self: &Arc<Self>) {
        let dir = self.clone();
        let job = move || {
            let mut flushes = dir.flushes.lock();
            let Some((key, holder)) = flushes.waiting.pop_front() else {
                flushes.running -= 1;
                return;
            };
            flushes.keys.remove(&key);
            drop(flushes);
            if let Some(holder) = holder.upgrade() {
                holder.flush();
            }
            dir.queue_flush();
        };
        self.shared.host.run_blocking(self.pool, Box::new(job));
    }

    /// Takes the directory offline if `error` says that its disk has failed, and has a damaged file looked into. It may
    /// be called under a partition's lock.
    pub fn report(&self, error: &LogError) {
        let path = self.path.display();
        if error.is_disk_failure() && self.is_online() {
            tracing::error!("The log directory {path} has failed, and its partitions go offline: {error}");
            self.failure.set(Some(error.to_string()));
        } else if error.is_disk_full() && self.may_warn() {
            tracing::warn!("The disk of {path} is full, and a write was refused: {error}");
        } else if let LogError::Corrupt { path, .. } = error {
            self.suspects.add(path);
            if self.may_warn() {
                tracing::error!("{error}");
            }
        }
    }

    fn may_warn(&self) -> bool {
        let now = self.shared.now().instant;
        let mut quiet_until = self.quiet_until.lock();
        let may = quiet_until.is_none_or(|until| until <= now);
        if may {
            *quiet_until = Some(now + FULL_WARNING_INTERVAL);
        }
        may
    }

    /// Whether the directory has not failed.
    pub fn is_online(&self) -> bool {
        self.failure.peek().is_none()
    }

    pub(crate) fn check_online(&self) -> Result<(), LogError> {
        let offline = || format!("The log directory {} is offline.", self.path.display());
        if self.is_online() { Ok(()) } else { Err(LogError::Refused(ErrorCode::KAFKA_STORAGE_ERROR.with(offline()))) }
    }

    pub(crate) fn is_at(&self, path: &Path) -> bool {
        absolute(&self.path) == absolute(path)
    }

    pub(super) fn disk(&self) -> &dyn Disk {
        self.storage.disk().as_ref()
    }

    pub(crate) fn now_ms(&self) -> i64 {
        self.shared.now().unix_ms
    }

    pub(crate) fn path_of(&self, name: &TopicPartition) -> PathBuf {
        self.path.join(name.to_string())
    }

    pub(crate) fn path_aside(&self, name: &TopicPartition, aside: Aside) -> PathBuf {
        self.path.join(aside.name(name, Uuid::random(&mut self.shared.rng())))
    }

    pub(crate) fn save(&self, files: &[OffsetFile]) -> Result<(), LogError> {
        self.checkpoints.save(self.disk(), &self.path, files)
    }

    /// Reads the checkpoints, and returns the broker epoch of a clean shutdown since which no records have gone.
    pub(super) fn load(&self) -> Result<Option<BrokerEpoch>, LogError> {
        self.checkpoints.load(self.disk(), &self.path)?;
        let Some(mark) = checkpoint::read_clean_shutdown(self.disk(), &self.path)? else { return Ok(None) };
        if let Some(then) = mark.fingerprint
            && then != fingerprint::of_directory(self.disk(), &self.path, Fingerprints::new())?
        {
            tracing::warn!(
                "The partitions in {} are not as the clean stop left them. The broker registers as after a crash, so that \
                 other replicas lead until these have caught up.",
                self.path.display()
            );
            return Ok(None);
        }
        Ok(Some(mark.broker_epoch))
    }

    /// Makes sure that no offset of an earlier log of this name is applied to a new one after a crash.
    pub(crate) fn forget_offsets(&self, name: &TopicPartition) -> Result<(), LogError> {
        if self.checkpoints.is_stored(name) { self.save(&OffsetFile::ALL) } else { Ok(()) }
    }

    pub(super) fn open_log(
        &self,
        name: &TopicPartition,
        topic_id: Uuid,
        settings: LogSettings,
    ) -> Result<Log, LogError> {
        let path = self.path_of(name);
        // A log that could not be opened or deleted outlives its topic, whose name may have been used again.
        let is_another = checkpoint::read_topic_id(self.disk(), &path)?.is_some_and(|id| id != topic_id);
        if is_another && !checkpoint::is_of_topic(self.disk(), &path, topic_id)? {
            self.set_aside(name, &path, Aside::Stray)?;
            self.checkpoints.remove(name);
        }
        let known = match self.checkpoints.get(name) {
            Some(known) => known,
            None => self.forget_offsets(name).map(|()| Checkpointed::default())?,
        };
        self.checkpoints.record(name, Checkpointed { clean_shutdown: false, ..known });
        let mut log = Log::open(&self.storage, &path, settings, known, self.now_ms())?;
        log.set_topic_id(topic_id)?;
        log.take_damage().iter().for_each(|error| self.report(error));
        self.checkpoints.record(name, log.checkpoint());
        Ok(log)
    }

    /// Gives the log's fingerprint.
    pub(crate) fn close_log(&self, name: &TopicPartition, mut log: Log) -> Result<u32, LogError> {
        let closed = log.close(self.now_ms());
        self.checkpoints.record(name, Checkpointed { clean_shutdown: closed.is_ok(), ..log.checkpoint() });
        closed.map(|()| fingerprint::of_log(name, &log))
    }

    /// Saves the checkpoints, and marks the directory as cleanly shut down if all its logs have closed.
    pub(super) fn seal(&self, broker_epoch: BrokerEpoch, closed: Fingerprints) -> Result<(), LogError> {
        self.save(&OffsetFile::ALL)?;
        if !self.checkpoints.are_all_clean() {
            return Ok(());
        }
        let fingerprint = fingerprint::of_directory(self.disk(), &self.path, closed)?;
        checkpoint::write_clean_shutdown(self.disk(), &self.path, broker_epoch, fingerprint)
    }

    /// Deletes a partition's log, or a copy of it that was being made.
    pub(crate) fn delete_log(&self, mut log: Log) -> Result<(), LogError> {
        log.cancel_jobs();
        let Some((name, aside)) = log.dir().file_name().and_then(|name| names::parse(name.to_str()?)) else {
            return Ok(());
        };
        if aside.is_none() {
            self.checkpoints.remove(&name);
        }
        self.set_aside(&name, log.dir(), Aside::Delete)
    }

    /// Renames a partition's directory. One that is to be deleted is then removed in the background.
    pub(super) fn set_aside(&self, name: &TopicPartition, from: &Path, aside: Aside) -> Result<(), LogError> {
        let to = self.path_aside(name, aside);
        match self.disk().rename(from, &to).map_err(LogError::at(from)) {
            // The longer name can need room, and deleting is how room is made.
            Err(error) if error.is_disk_full() && aside == Aside::Delete => {
                return self.disk().remove_dir_all(from).map_err(LogError::at(from));
            }
            renamed => renamed?,
        }
        if aside == Aside::Delete {
            self.remove_later(to);
        } else {
            tracing::warn!("{name} here is not the replica that the cluster knows. It is kept in {}.", to.display());
            self.strays.lock().push(to);
        }
        Ok(())
    }

    pub(super) fn remove_later(&self, path: PathBuf) {
        let disk = self.storage.disk().clone();
        let parent = self.path.clone();
        // Without the sync, a crash could bring back the old name with only some of its files.
        let remove = move || {
            if let Err(error) = disk.sync_dir(&parent).and_then(|()| unless_missing(disk.remove_dir_all(&path))) {
                tracing::warn!("{} stays until the next start: {error}", path.display());
            }
        };
        self.shared.host.run_blocking(Pool::Background, Box::new(remove));
    }
}

/// A path as Kafka's tools name it.
pub(crate) fn absolute(path: &Path) -> PathBuf {
    std::path::absolute(path).unwrap_or_else(|_| path.to_owned()).components().collect()
}
