//! Sorting out what the directories hold, once the metadata says what they should.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures::future::join_all;
use kraftd_directories::Removals;
use kraftd_directories::names::{self, Aside};
use kraftd_log::{Checkpointed, Log, LogError, LogSettings, checkpoint};
use kraftd_metadata::Image;
use kraftd_raft::METADATA_DIRECTORY;
use kraftd_wire::{LeaderEpoch, Offset, TopicPartition};

use super::dir::LogDir;
use super::dirs::LogDirs;

/// The directories of replicas that the metadata gives to this broker.
#[derive(Default)]
struct Inventory {
    current: Vec<TopicPartition>,
    futures: Vec<(TopicPartition, PathBuf)>,
}

impl LogDirs {
    /// Takes back the clean shutdown, sets strays aside, and finishes the deletions and moves that a stop interrupted.
    pub async fn begin(&self, image: &Image) {
        let surveys = self.dirs.iter().map(|dir| {
            let image = image.clone();
            let metadata_log_dir = self.shared.config.metadata_log_dir.clone();
            dir.try_run(move |dir| dir.take_inventory(&image, &metadata_log_dir))
        });
        let mut holders = BTreeMap::<TopicPartition, Vec<Arc<LogDir>>>::new();
        let mut futures = Vec::new();
        for (dir, inventory) in self.dirs.iter().zip(join_all(surveys).await) {
            let Inventory { current, futures: found } = inventory.unwrap_or_else(|error| {
                // Whatever went wrong, its logs are unknown now, and must not be created anew.
                dir.report(&LogError::Failed { dir: dir.path.clone(), cause: error.to_string() });
                Inventory::default()
            });
            current.into_iter().for_each(|name| holders.entry(name).or_default().push(dir.clone()));
            futures.extend(found.into_iter().map(|(name, path)| (name, dir, path)));
        }
        for (name, dirs) in holders.iter().filter(|(_, dirs)| dirs.len() > 1) {
            keep_longest(name, dirs).await;
        }
        for (name, dir, path) in futures {
            let assigned = image.partition(&name.topic, name.partition).and_then(|it| it.directory(self.shared.id));
            let has_source = self.online().any(|dir| dir.checkpoints.holds(&name));
            if has_source && !dir.checkpoints.holds(&name) && self.moves.resume(&name, dir, &path) {
                continue;
            }
            let is_assigned_here = assigned == Some(dir.id);
            let settle = move |dir: &LogDir| match (has_source, is_assigned_here) {
                (true, _) => dir.set_aside(&name, &path, Aside::Delete),
                // Kafka tells the controller of the new directory before it renames the copy.
                (false, true) => dir.promote_future(&name, &path),
                // With its source on a lost disk, the copy may be all that is left of the records.
                (false, false) => dir.set_aside(&name, &path, Aside::Stray),
            };
            let _reported = dir.try_run(settle).await;
        }
    }
}

impl LogDir {
    fn take_inventory(&self, image: &Image, metadata_log_dir: &Path) -> Result<Inventory, LogError> {
        let was_clean = checkpoint::read_clean_shutdown(self.disk(), &self.path)?.is_some();
        checkpoint::remove_clean_shutdown(self.disk(), &self.path)?;
        let mut inventory = Inventory::default();
        // That the image lacks a replica is no proof: the quorum may have lost it, and these may be its last records.
        let removals = LazyCell::new(|| Removals::read(self.disk(), metadata_log_dir, self.shared.id));
        let was_removed = |path: &Path, index: i32| {
            let Ok(Some(id)) = checkpoint::read_topic_id(self.disk(), path) else { return false };
            let state = image.topic_by_id(id).and_then(|topic| topic.partition(index));
            state.is_none_or(|it| !it.replicas.contains(&self.shared.id)) && removals.has(id, index)
        };
        let entries = self.disk().list(&self.path).map_err(LogError::at(&self.path))?;
        for entry in entries.iter().filter(|entry| entry.is_dir && entry.name != METADATA_DIRECTORY) {
            let Some((name, aside)) = names::parse(&entry.name) else { continue };
            let path = self.path.join(&entry.name);
            let is_ours = || -> Result<bool, LogError> {
                let topic = image.topic(&name.topic);
                let state = topic.and_then(|topic| topic.partition(name.partition));
                let assigned = topic.filter(|_| state.is_some_and(|it| it.replicas.contains(&self.shared.id)));
                assigned.map_or(Ok(false), |topic| checkpoint::is_of_topic(self.disk(), &path, topic.id))
            };
            match aside {
                Some(Aside::Stray) => self.strays.lock().push(path),
                Some(Aside::Delete) => self.remove_later(path),
                Some(Aside::Future) if is_ours()? => inventory.futures.push((name, path)),
                Some(Aside::Future) => self.remove_later(path),
                None if is_ours()? => {
                    self.checkpoints.adopt(&name, was_clean);
                    inventory.current.push(name);
                }
                None => {
                    let files = self.disk().list(&path).map_err(LogError::at(&path))?;
                    let holds_data = |file: &kraftd_log::DirEntry| {
                        file.is_dir || (file.size > 0 && file.name != "partition.metadata")
                    };
                    self.set_aside(
                        &name,
                        &path,
                        if files.iter().any(holds_data) && !was_removed(&path, name.partition) {
                            Aside::Stray
                        } else {
                            Aside::Delete
                        },
                    )?;
                }
            }
        }
        Ok(inventory)
    }

    fn promote_future(&self, name: &TopicPartition, path: &Path) -> Result<(), LogError> {
        self.forget_offsets(name)?;
        self.disk().rename(path, &self.path_of(name)).map_err(LogError::at(path))?;
        self.checkpoints.record(name, Checkpointed::default());
        Ok(())
    }

    /// The epoch of the log's last record, and its end.
    fn reach(&self, name: &TopicPartition) -> Result<(Option<LeaderEpoch>, Offset), LogError> {
        let known = self.checkpoints.get(name).unwrap_or_default();
        self.checkpoints.record(name, Checkpointed { clean_shutdown: false, ..known });
        let log = Log::open(&self.storage, &self.path_of(name), LogSettings::default(), known, self.now_ms())?;
        Ok((log.latest_epoch(), log.end_offset()))
    }
}

/// A crash at the very end of a move leaves the log in both directories, and either may have lost its tail.
async fn keep_longest(name: &TopicPartition, dirs: &[Arc<LogDir>]) {
    let mut reaches = Vec::new();
    for dir in dirs {
        let name = name.clone();
        reaches.push((dir.try_run(move |dir| dir.reach(&name)).await.ok(), dir));
    }
    reaches.sort_by_key(|&(reach, _)| reach);
    for (_, dir) in reaches.into_iter().rev().skip(1) {
        dir.checkpoints.remove(name);
        let name = name.clone();
        let _reported = dir.try_run(move |dir| dir.set_aside(&name, &dir.path_of(&name), Aside::Stray)).await;
    }
}
