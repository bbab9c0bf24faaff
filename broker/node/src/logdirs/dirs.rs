//! All of a broker's log directories: which of them holds a log, or gets it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures::future::join_all;
use kraftd_config::broker as key;
use kraftd_directories::Inspected;
use kraftd_log::{Log, LogError, LogSettings};
use kraftd_metadata::Image;
use kraftd_wire::{BrokerEpoch, ErrorCode, TopicPartition, Uuid};
use parking_lot::Mutex;

use super::assignments::{Assignments, send_assignments};
use super::dir::LogDir;
use super::fingerprint::Fingerprints;
use super::moves::Moves;
use crate::broker_signals::BrokerSignals;
use crate::peer::Dialer;
use crate::shared::{Fatal, Shared};

/// Every entry of `log.dirs`.
pub struct LogDirs {
    pub(super) shared: Arc<Shared>,
    /// Those that could be read when the node started.
    pub(crate) dirs: Vec<Arc<LogDir>>,
    previous_broker_epoch: BrokerEpoch,
    assignments: Assignments,
    pub(crate) moves: Moves,
    /// Where partitions that are not here yet should go.
    preferred: Mutex<BTreeMap<TopicPartition, Arc<LogDir>>>,
}

impl LogDirs {
    /// Looks at what the directories hold. It writes nothing, since the quorum has yet to confirm the cluster id.
    pub async fn load(shared: &Arc<Shared>, inspected: &Inspected) -> Result<Self, Fatal> {
        let storage = shared.storage(shared.host.max_open_files());
        let dirs = Vec::from_iter(inspected.logs.iter().map(|directory| LogDir::new(shared, &storage, directory)));
        let epochs = join_all(dirs.iter().map(|dir| dir.try_run(LogDir::load))).await;
        if let (false, Some(Err(error))) = (dirs.iter().any(|dir| dir.is_online()), epochs.first()) {
            return Err(Fatal(format!("No directory of log.dirs can be read: {error}. Repair or replace the disk.")));
        }
        let epochs = Vec::from_iter(epochs.into_iter().map(|epoch| epoch.ok().flatten().unwrap_or(BrokerEpoch::NONE)));
        let agreed =
            epochs.first().filter(|&first| inspected.offline.is_empty() && epochs.iter().all(|it| it == first));
        Ok(Self {
            shared: shared.clone(),
            dirs,
            previous_broker_epoch: agreed.copied().unwrap_or(BrokerEpoch::NONE),
            assignments: Assignments::default(),
            moves: Moves::default(),
            preferred: Mutex::default(),
        })
    }

    /// The epoch with which every directory was cleanly shut down, or [`BrokerEpoch::NONE`].
    pub fn previous_broker_epoch(&self) -> BrokerEpoch {
        self.previous_broker_epoch
    }

    /// The directories that work.
    pub fn online_ids(&self) -> Vec<Uuid> {
        self.online().map(|dir| dir.id).collect()
    }

    /// The directories that have failed since the start.
    pub fn offline_ids(&self) -> Vec<Uuid> {
        self.dirs.iter().filter(|dir| !dir.is_online()).map(|dir| dir.id).collect()
    }

    /// The directories that take no new partitions (KIP-1066).
    pub fn cordoned_ids(&self, image: &Image) -> Vec<Uuid> {
        let cordoned = self.shared.settings(image).get(key::CORDONED_LOG_DIRS);
        let is_cordoned = |dir: &&Arc<LogDir>| cordoned.iter().any(|path| path == "*" || dir.is_at(Path::new(path)));
        self.dirs.iter().filter(is_cordoned).map(|dir| dir.id).collect()
    }

    /// The strays that the start found, and those that were set aside since. A person may have removed any of them.
    pub fn strays(&self) -> Vec<PathBuf> {
        self.online().flat_map(|dir| dir.strays.lock().clone()).collect()
    }

    pub(crate) fn online(&self) -> impl Iterator<Item = &Arc<LogDir>> {
        self.dirs.iter().filter(|dir| dir.is_online())
    }

    /// Loads a partition's log, or creates it. `assigned` is the directory that the controller has for it.
    pub async fn open(
        &self,
        name: &TopicPartition,
        topic_id: Uuid,
        assigned: Uuid,
        settings: LogSettings,
    ) -> Result<(Arc<LogDir>, Log), LogError> {
        let dir = self.place(name, assigned)?;
        let owned = name.clone();
        let opened = dir.try_run(move |dir| dir.open_log(&owned, topic_id, settings)).await;
        // A replica that the controller takes for lost is not made leader.
        let actual = if opened.is_ok() || !dir.is_online() { dir.id } else { Uuid::DIRECTORY_LOST };
        if actual != assigned {
            self.assignments.announce(topic_id, name.partition, actual);
        }
        Ok((dir, opened?))
    }

    /// Tells the controller that the replica is in `directory`.
    pub(crate) fn announce(&self, topic_id: Uuid, partition: i32, directory: Uuid) {
        self.assignments.announce(topic_id, partition, directory);
    }

    /// Sends what is announced, for as long as the broker runs.
    pub(crate) async fn keep_controller_informed(self: Arc<Self>, dialer: Dialer, signals: Arc<BrokerSignals>) {
        send_assignments(&self.assignments, &dialer, &signals).await;
    }

    /// Notes where a partition that is not here yet should go.
    pub(crate) fn prefer(&self, name: TopicPartition, dir: &Arc<LogDir>) {
        self.preferred.lock().insert(name, dir.clone());
    }

    /// The directory that has the partition, or else the one that gets it.
    fn place(&self, name: &TopicPartition, assigned: Uuid) -> Result<Arc<LogDir>, LogError> {
        let preferred = self.preferred.lock().remove(name).filter(|dir| dir.is_online());
        if let Some(dir) = self.online().find(|dir| dir.checkpoints.holds(name)) {
            return Ok(dir.clone());
        }
        let chosen = self.online().find(|dir| dir.id == assigned);
        // An empty log in place of one on a failed disk would rejoin, or even lead, without the records.
        let any_failed = self.online().count() < self.shared.config.log_dirs.len();
        let may_be_on_failed = chosen.is_none() && any_failed && assigned != Uuid::DIRECTORY_UNASSIGNED;
        let cordoned = self.cordoned_ids(&self.shared.metadata.peek().image);
        let emptiest = || self.online().min_by_key(|dir| (cordoned.contains(&dir.id), dir.checkpoints.len()));
        let dir = preferred.as_ref().or(chosen).or_else(emptiest).filter(|_| !may_be_on_failed).ok_or_else(|| {
            let message = format!("The log directory of {name} is offline. Repair it, or remove it from log.dirs.");
            LogError::Refused(ErrorCode::KAFKA_STORAGE_ERROR.with(message))
        })?;
        dir.checkpoints.reserve(name);
        Ok(dir.clone())
    }

    /// Deletes a log. It ends once the name is free again; the files go in the background.
    pub async fn delete(&self, dir: Arc<LogDir>, log: Log) {
        self.moves.finished().await;
        if let Err(error) = dir.try_run(move |dir| dir.delete_log(log)).await {
            tracing::warn!("A deleted partition's files stay until the next start: {error}");
        }
    }

    /// Marks each directory whose logs all closed as cleanly shut down. `fingerprints` are those logs', by directory.
    pub(crate) async fn seal(&self, mut fingerprints: BTreeMap<Uuid, Fingerprints>, broker_epoch: BrokerEpoch) {
        let seals = Vec::from_iter(self.online().map(|dir| {
            let closed = fingerprints.remove(&dir.id).unwrap_or_default();
            dir.try_run(move |dir| dir.seal(broker_epoch, closed))
        }));
        for error in join_all(seals).await.into_iter().filter_map(Result::err) {
            tracing::warn!("A log directory will need recovery at the next start: {error}");
        }
    }
}
