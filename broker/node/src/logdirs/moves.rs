//! The moves of logs between this broker's directories that are under way, and the throttle that they share.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use kraftd_config::broker as key;
use kraftd_directories::names::Aside;
use kraftd_wire::{Instant, TopicPartition, Uuid};
use parking_lot::Mutex;

use super::dir::LogDir;
use crate::shared::Shared;

const THROTTLE_NAP: Duration = Duration::from_millis(200);

#[derive(Default)]
pub(crate) struct Moves {
    by_partition: Mutex<BTreeMap<TopicPartition, Arc<Move>>>,
    /// The bytes that were copied ahead of the throttle, which all moves share, and when that was worked out.
    debt: Mutex<Option<(f64, Instant)>>,
    /// Held from a takeover until the old log is gone, so that no other move finds it in its way.
    pub finishing: tokio::sync::Mutex<()>,
}

pub(crate) struct Move {
    pub to: Arc<LogDir>,
    pub path: PathBuf,
    cancelled: AtomicBool,
    /// The copy's size, and how many offsets it is behind.
    pub progress: Mutex<(u64, i64)>,
}

impl Move {
    fn new(to: &Arc<LogDir>, path: PathBuf) -> Arc<Self> {
        Arc::new(Self { to: to.clone(), path, cancelled: false.into(), progress: Mutex::default() })
    }

    pub fn is_cancelled(&self) -> bool {
        self.cancelled.load(SeqCst)
    }
}

impl Moves {
    /// Notes a copy that was found at the start. Returns false if the partition has one already.
    pub fn resume(&self, name: &TopicPartition, to: &Arc<LogDir>, path: &Path) -> bool {
        self.by_partition.lock().entry(name.clone()).or_insert_with(|| Move::new(to, path.to_owned())).path == path
    }

    pub fn is_moving(&self, name: &TopicPartition) -> bool {
        self.by_partition.lock().contains_key(name)
    }

    pub fn all(&self) -> Vec<(TopicPartition, Arc<Move>)> {
        self.by_partition.lock().clone().into_iter().collect()
    }

    /// Waits for a move that has yet to delete its old log, which must not hit a new log of the same name.
    pub async fn finished(&self) {
        drop(self.finishing.lock().await);
    }

    /// Notes that the log of `name`, now in `from`, belongs in `to`, and cancels any move to elsewhere. Gives the move, if
    /// a new one must be carried out.
    pub fn request(&self, name: &TopicPartition, from: impl FnOnce() -> Uuid, to: &Arc<LogDir>) -> Option<Arc<Move>> {
        let mut moves = self.by_partition.lock();
        if moves.get(name).is_some_and(|current| current.to.id == to.id) {
            return None;
        }
        if let Some(superseded) = moves.remove(name) {
            superseded.cancelled.store(true, SeqCst);
        }
        // Asked only now, since the move that was cancelled may just have taken over.
        if from() == to.id {
            return None;
        }
        let started = Move::new(to, to.path_aside(name, Aside::Future));
        moves.insert(name.clone(), started.clone());
        Some(started)
    }

    pub fn end(&self, name: &TopicPartition, ended: &Arc<Move>) {
        let mut moves = self.by_partition.lock();
        if moves.get(name).is_some_and(|current| Arc::ptr_eq(current, ended)) {
            moves.remove(name);
        }
    }

    /// Counts `bytes`, and waits until the throttle has caught up or the move is cancelled.
    pub async fn throttle(&self, shared: &Shared, moving: &Move, mut bytes: usize) {
        while !moving.is_cancelled() {
            let config = shared.settings(&shared.metadata.get().image);
            let rate = config.get(key::REPLICA_ALTER_LOG_DIRS_IO_MAX_BYTES_PER_SECOND).max(1) as f64;
            let seconds = self.owe(std::mem::take(&mut bytes), rate, shared.now().instant) / rate;
            // In short naps, because the rate can be changed.
            shared.sleep(Duration::from_secs_f64(seconds.min(THROTTLE_NAP.as_secs_f64()))).await;
            if seconds <= THROTTLE_NAP.as_secs_f64() {
                return;
            }
        }
    }

    fn owe(&self, bytes: usize, rate: f64, now: Instant) -> f64 {
        let mut debt = self.debt.lock();
        let left = debt.map_or(0.0, |(owed, since)| (owed - (now - since).as_secs_f64() * rate).max(0.0));
        debt.insert((left + bytes as f64, now)).0
    }
}
