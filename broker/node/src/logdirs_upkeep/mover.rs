//! Moving replicas between this broker's directories, while they go on serving.
//!
//! A copy grows in a `-future` directory. It takes over under the partition's lock, and the old log is deleted only once
//! the copy is durable under its final name.

use std::sync::Arc;
use std::time::Duration;

use kraftd_log::{Checkpointed, Log, LogError};

use crate::host::Lane;
use crate::logdirs::{LogDir, LogDirs, Move, log_settings};
use crate::replicas::{Partition, Replicas};
use crate::shared::Shared;

/// How much is copied under the partition's lock at a time.
const STEP_BYTES: usize = 1 << 20;
const FLUSH_POLL: Duration = Duration::from_millis(10);
const BACKOFF: Duration = Duration::from_secs(1);

pub(super) fn resume_all(shared: &Arc<Shared>, log_dirs: &Arc<LogDirs>, replicas: &Replicas) {
    for (name, found) in log_dirs.moves.all() {
        match replicas.get(&name.topic, name.partition) {
            Some(partition) => shared.spawn(Lane::Data, run(shared.clone(), log_dirs.clone(), partition, found)),
            None => log_dirs.moves.end(&name, &found),
        }
    }
}

/// Starts to move `partition`, and cancels any move to elsewhere.
pub(crate) fn request_move(shared: &Arc<Shared>, log_dirs: &Arc<LogDirs>, partition: Arc<Partition>, to: &Arc<LogDir>) {
    if let Some(started) = log_dirs.moves.request(&partition.name, || partition.dir().id, to) {
        shared.spawn(Lane::Data, run(shared.clone(), log_dirs.clone(), partition, started));
    }
}

async fn run(shared: Arc<Shared>, log_dirs: Arc<LogDirs>, partition: Arc<Partition>, moving: Arc<Move>) {
    if let Err(error) = carry_out(&shared, &log_dirs, &partition, &moving).await {
        tracing::warn!("{} was not moved to {}: {error}", partition.name, moving.to.path.display());
    }
    log_dirs.moves.end(&partition.name, &moving);
}

async fn carry_out(
    shared: &Shared,
    log_dirs: &LogDirs,
    partition: &Arc<Partition>,
    moving: &Arc<Move>,
) -> Result<(), LogError> {
    let moves = &log_dirs.moves;
    let path = moving.path.clone();
    let topic_id = partition.topic_id;
    let settings = log_settings(shared, &shared.metadata.get().image, &partition.name.topic);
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
                moves.throttle(shared, moving, bytes).await;
                if is_close {
                    finishing = Some(moves.finishing.lock().await);
                }
            }
            Ok(Step::TookOver(from)) => {
                moves.end(&partition.name, moving);
                log_dirs.announce(topic_id, partition.name.partition, moving.to.id);
                return retire(shared, partition, from, copier.copy).await;
            }
            // A broker that is stopping leaves the copy, to go on with it after its restart.
            Ok(Step::Closed) if is_assigned(shared, partition) => return Ok(()),
            // No move passes damage, which has been reported. It goes on after the repair.
            Err(error) if error.is_disk_full() || matches!(error, LogError::Corrupt { .. }) => {
                finishing = None;
                shared.sleep(BACKOFF).await;
            }
            ended => return moving.to.try_run(move |to| to.delete_log(copier.copy)).await.and(ended.map(drop)),
        }
    }
}

fn is_assigned(shared: &Shared, partition: &Partition) -> bool {
    let metadata = shared.metadata.get();
    let state = metadata.image.topic_by_id(partition.topic_id).and_then(|it| it.partition(partition.name.partition));
    state.is_some_and(|state| state.replicas.contains(&shared.id))
}

/// Deletes the old log once the new one is durable.
async fn retire(shared: &Shared, partition: &Arc<Partition>, from: Arc<LogDir>, old: Log) -> Result<(), LogError> {
    let end = old.end_offset();
    loop {
        let owned = partition.clone();
        let is_durable =
            move || owned.with_log(|log| log.is_named_durably() && log.recovery_point() >= end.min(log.end_offset()));
        match partition.dir().run(is_durable).await {
            Some(false) => {
                // The takeover's own flush can fall short, if the log was cut before it and has grown again.
                partition.dir().request_flush(partition);
                shared.sleep(FLUSH_POLL).await;
            }
            // The next start keeps the longer of the two.
            None if is_assigned(shared, partition) => return Ok(()),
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
        let partition = self.partition.clone();
        let to = self.moving.to.clone();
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
        let from = partition.dir();
        let to = &moving.to;
        let name = &partition.name;
        if moving.is_cancelled() || from.id == to.id {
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
        to.checkpoints.record(name, source.checkpoint());
        Ok(Step::TookOver(from))
    }
}
