//! Moving replicas between this broker's directories, while they go on serving.
//!
//! A copy grows in a `-future` directory. It takes over under the partition's lock, and the old log is deleted only once
//! the copy is durable under its final name.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use kraftd_config::broker as key;
use kraftd_log::{Checkpointed, Log, LogError};
use kraftd_wire::{Instant, TopicPartition};
use parking_lot::Mutex;

use super::LogDir;
use super::names::Aside;
use crate::broker::Broker;
use crate::host::Lane;
use crate::replicas::Partition;

/// How much is copied under the partition's lock at a time.
const STEP_BYTES: usize = 1 << 20;
const THROTTLE_NAP: Duration = Duration::from_millis(200);
const FLUSH_POLL: Duration = Duration::from_millis(10);
const BACKOFF: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Moves {
    by_partition: Mutex<BTreeMap<TopicPartition, Arc<Move>>>,
    /// The bytes that were copied ahead of the throttle, which all moves share, and when that was worked out.
    debt: Mutex<Option<(f64, Instant)>>,
    /// Held from a takeover until the old log is gone, so that no other move finds it in its way.
    finishing: tokio::sync::Mutex<()>,
}

pub(super) struct Move {
    pub to: Arc<LogDir>,
    path: PathBuf,
    cancelled: AtomicBool,
    /// The copy's size, and how many offsets it is behind.
    pub progress: Mutex<(u64, i64)>,
}

impl Move {
    fn new(to: &Arc<LogDir>, path: PathBuf) -> Arc<Self> {
        Arc::new(Self { to: to.clone(), path, cancelled: false.into(), progress: Mutex::default() })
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

    fn end(&self, name: &TopicPartition, ended: &Arc<Move>) {
        let mut moves = self.by_partition.lock();
        if moves.get(name).is_some_and(|current| Arc::ptr_eq(current, ended)) {
            moves.remove(name);
        }
    }

    /// Counts `bytes`, and waits until the throttle has caught up or the move is cancelled.
    async fn throttle(&self, broker: &Broker, moving: &Move, mut bytes: usize) {
        let shared = &broker.shared;
        while !moving.cancelled.load(SeqCst) {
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

pub(super) fn resume_all(broker: &Arc<Broker>) {
    for (name, found) in broker.log_dirs.moves.all() {
        match broker.replicas.get(&name.topic, name.partition) {
            Some(partition) => broker.shared.spawn(Lane::Data, run(broker.clone(), partition, found)),
            None => broker.log_dirs.moves.end(&name, &found),
        }
    }
}

/// Starts to move `partition`, and cancels any move to elsewhere.
pub(super) fn request(broker: &Arc<Broker>, partition: Arc<Partition>, to: &Arc<LogDir>) {
    let mut moves = broker.log_dirs.moves.by_partition.lock();
    if moves.get(&partition.name).is_some_and(|current| current.to.id == to.id) {
        return;
    }
    if let Some(superseded) = moves.remove(&partition.name) {
        superseded.cancelled.store(true, SeqCst);
    }
    if !to.holds(&partition) {
        let started = Move::new(to, to.path_aside(&partition.name, Aside::Future));
        moves.insert(partition.name.clone(), started.clone());
        broker.shared.spawn(Lane::Data, run(broker.clone(), partition, started));
    }
}

async fn run(broker: Arc<Broker>, partition: Arc<Partition>, moving: Arc<Move>) {
    if let Err(error) = carry_out(&broker, &partition, &moving).await {
        tracing::warn!("{} was not moved to {}: {error}", partition.name, moving.to.path.display());
    }
    broker.log_dirs.moves.end(&partition.name, &moving);
}

async fn carry_out(broker: &Broker, partition: &Arc<Partition>, moving: &Arc<Move>) -> Result<(), LogError> {
    let (shared, moves) = (&broker.shared, &broker.log_dirs.moves);
    let (path, topic_id) = (moving.path.clone(), partition.topic_id);
    let settings = super::log_settings(shared, &shared.metadata.get().image, &partition.name.topic);
    let open = move |to: &LogDir| {
        let mut copy = Log::open(&to.storage, &path, settings, Checkpointed::default(), to.now_ms())?;
        copy.set_topic_id(topic_id).map(|()| copy)
    };
    let mut copier =
        Copier { partition: partition.clone(), moving: moving.clone(), copy: moving.to.try_run(open).await? };
    let mut finishing = None;
    loop {
        let may_finish = finishing.is_some();
        let step;
        (step, copier) = moving.to.run(move || (copier.step(may_finish), copier)).await;
        match step {
            Ok(Step::Copied { bytes, is_close }) => {
                finishing = None;
                if bytes == 0 && partition.is_damaged() {
                    shared.sleep(BACKOFF).await;
                }
                moves.throttle(broker, moving, bytes).await;
                if is_close {
                    finishing = Some(moves.finishing.lock().await);
                }
            }
            Ok(Step::TookOver(from)) => {
                moves.end(&partition.name, moving);
                broker.log_dirs.assignments.announce(topic_id, partition.name.partition, moving.to.id);
                return retire(broker, partition, from, copier.copy).await;
            }
            // A broker that is stopping leaves the copy, to go on with it after its restart.
            Ok(Step::Closed) if is_assigned(broker, partition) => return Ok(()),
            // No move passes damage, which has been reported. It goes on after the repair.
            Err(error) if error.is_disk_full() || matches!(error, LogError::Corrupt { .. }) => {
                finishing = None;
                shared.sleep(BACKOFF).await;
            }
            ended => return moving.to.try_run(move |to| to.delete_log(copier.copy)).await.and(ended.map(drop)),
        }
    }
}

fn is_assigned(broker: &Broker, partition: &Partition) -> bool {
    let metadata = broker.shared.metadata.get();
    let state = metadata.image.topic_by_id(partition.topic_id).and_then(|it| it.partition(partition.name.partition));
    state.is_some_and(|state| state.replicas.contains(&broker.shared.id))
}

/// Deletes the old log once the new one is durable.
async fn retire(broker: &Broker, partition: &Arc<Partition>, from: Arc<LogDir>, old: Log) -> Result<(), LogError> {
    let end = old.end_offset();
    loop {
        let owned = partition.clone();
        let is_durable =
            move || owned.with_log(|log| log.is_named_durably() && log.recovery_point() >= end.min(log.end_offset()));
        match partition.dir().run(is_durable).await {
            Some(false) => {
                // The takeover's own flush can fall short, if the log was cut before it and has grown again.
                partition.dir().request_flush(partition);
                broker.shared.sleep(FLUSH_POLL).await;
            }
            // The next start keeps the longer of the two.
            None if is_assigned(broker, partition) => return Ok(()),
            _ => return from.try_run(move |from| from.delete_log(old)).await,
        }
    }
}

enum Step {
    Copied {
        bytes: usize,
        is_close: bool,
    },
    /// From this directory. The copier now holds the old log.
    TookOver(Arc<LogDir>),
    Closed,
    Cancelled,
}

struct Copier {
    partition: Arc<Partition>,
    moving: Arc<Move>,
    copy: Log,
}

impl Copier {
    fn step(&mut self, may_finish: bool) -> Result<Step, LogError> {
        let (partition, to) = (self.partition.clone(), self.moving.to.clone());
        to.check_online()?;
        if may_finish || self.copy.wants_flush(to.now_ms()) {
            let prepared = self.copy.flush(to.now_ms()).and_then(|()| to.forget_offsets(&partition.name));
            prepared.inspect_err(|error| to.report(error))?;
        }
        let mut step = Ok(Step::Closed);
        partition.move_log(|source| {
            step = self.advance(source, may_finish);
            matches!(step, Ok(Step::TookOver(_))).then(|| to.clone())
        });
        step.inspect_err(|error| match error {
            LogError::Io { path, .. } | LogError::Corrupt { path, .. } if !path.starts_with(&to.path) => {
                partition.dir().report(error)
            }
            _ => to.report(error),
        })
    }

    fn advance(&mut self, source: &mut Log, may_finish: bool) -> Result<Step, LogError> {
        let Self { partition, moving, copy } = self;
        let (from, to, name) = (partition.dir(), &moving.to, &partition.name);
        if moving.cancelled.load(SeqCst) || from.id == to.id {
            return Ok(Step::Cancelled);
        }
        copy.set_settings(*source.settings());
        let bytes = copy.copy_from(source, STEP_BYTES, to.now_ms())?;
        let lag = source.end_offset() - copy.end_offset();
        *moving.progress.lock() = (copy.size(), lag);
        // Until its repair has ended, the source may be given records that the copy lacks.
        if lag > 0 || !may_finish || source.is_damaged() {
            return Ok(Step::Copied { bytes, is_close: lag == 0 });
        }
        if copy.must_flush_before_ack() {
            copy.flush(to.now_ms())?;
        }
        copy.take_over(source, &to.path_of(name))?;
        to.ledger.record(name, source.checkpoint());
        Ok(Step::TookOver(from))
    }
}
