//! The periodic work on each directory's logs: checkpoints, flushes, retention and the expiry of producers.

use std::sync::Arc;
use std::time::Duration;

use kraftd_config::broker as key;
use kraftd_log::checkpoint::OffsetFile;
use kraftd_log::{Log, LogError};
use kraftd_wire::millis;

use crate::host::Lane;
use crate::logdirs::{LogDir, LogDirs};
use crate::replicas::Replicas;
use crate::shared::Shared;

/// An interval of zero would leave the pool time for nothing else.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(10);
/// Whoever lowers the retention on a full disk should not wait for `log.retention.check.interval.ms`.
const RETENTION_INTERVAL_WHILE_FULL: Duration = Duration::from_secs(2);
/// A deleted file stays open for an answer for one to two of these.
const SWEEP_INTERVAL: Duration = Duration::from_secs(15);
const WORTH_COMPACTING_BYTES: u64 = 128 << 10;

/// Work on one log, with the time. Any visit also starts a flush that has become due.
type Chore = fn(&mut Log, i64) -> Result<(), LogError>;

/// Starts the rounds of one directory.
pub(super) fn start(shared: &Arc<Shared>, replicas: &Arc<Replicas>, dir: &Arc<LogDir>) {
    let config = &shared.config.settings;
    let visit: Chore = |_, _| Ok(());
    let retain: Chore = |log, now_ms| log.enforce_retention(now_ms).map(drop);
    let expire: Chore = |log, now_ms| {
        log.expire_producers(now_ms);
        Ok(())
    };
    // The log start goes with the high watermark, so that a crash soon after DeleteRecords brings nothing back.
    let frequent: &[_] = &[OffsetFile::HighWatermarks, OffsetFile::LogStarts, OffsetFile::CleanedTo];
    let rounds = [
        (config.get(key::REPLICA_HIGH_WATERMARK_CHECKPOINT_INTERVAL_MS), visit, frequent),
        (config.get(key::LOG_FLUSH_OFFSET_CHECKPOINT_INTERVAL_MS).into(), visit, &[OffsetFile::RecoveryPoints]),
        (config.get(key::LOG_FLUSH_START_OFFSET_CHECKPOINT_INTERVAL_MS).into(), visit, &[OffsetFile::LogStarts]),
        (config.get(key::LOG_FLUSH_SCHEDULER_INTERVAL_MS), visit, &[]),
        (config.get(key::LOG_RETENTION_CHECK_INTERVAL_MS), retain, &[]),
        (config.get(key::PRODUCER_ID_EXPIRATION_CHECK_INTERVAL_MS).into(), expire, &[]),
    ];
    for (interval_ms, chore, files) in rounds {
        let interval = millis(interval_ms).max(SHORTEST_INTERVAL);
        shared.spawn(Lane::Data, repeat(shared.clone(), replicas.clone(), dir.clone(), interval, chore, files));
    }
    shared.spawn(Lane::Data, make_room_while_full(shared.clone(), replicas.clone(), dir.clone()));
}

async fn repeat(
    shared: Arc<Shared>,
    replicas: Arc<Replicas>,
    dir: Arc<LogDir>,
    interval: Duration,
    chore: Chore,
    files: &'static [OffsetFile],
) {
    while dir.is_online() {
        shared.sleep(interval).await;
        do_round(&replicas, &dir, chore, files).await;
    }
}

async fn make_room_while_full(shared: Arc<Shared>, replicas: Arc<Replicas>, dir: Arc<LogDir>) {
    while dir.is_online() {
        dir.reserve.is_full.wait_until(|is_full| **is_full).await;
        do_round(&replicas, &dir, make_room, &[]).await;
        shared.sleep(RETENTION_INTERVAL_WHILE_FULL).await;
    }
}

/// Neither retention nor compaction would by itself take an active segment that is hidden or full of old values.
fn make_room(log: &mut Log, now_ms: i64) -> Result<(), LogError> {
    let is_hidden = log.start_offset() == log.end_offset();
    let is_compacted = log.settings().rules.compacted;
    let active = log.segments().last().filter(|it| is_hidden || (is_compacted && it.size >= WORTH_COMPACTING_BYTES));
    let closed = active.map_or(Ok(()), |active| log.close_segment(active.base_offset, now_ms));
    log.enforce_retention(now_ms).and(closed)
}

async fn do_round(replicas: &Replicas, dir: &Arc<LogDir>, chore: Chore, files: &'static [OffsetFile]) {
    let partitions = replicas.in_dir(dir);
    let round = move |dir: &LogDir| {
        for partition in &partitions {
            // Under the lock, so that the partition cannot be deleted or moved before it is recorded.
            partition.with_log(|log| {
                if partition.dir().id == dir.id {
                    chore(log, dir.now_ms()).unwrap_or_else(|error| dir.report(&error));
                    dir.checkpoints.record(&partition.name, log.checkpoint());
                }
            });
        }
        dir.save(files)
    };
    let _reported = dir.try_run(round).await;
}

/// Takes deleted files away from readers that have stalled. The directories share one storage.
pub(super) async fn sweep(shared: Arc<Shared>, log_dirs: Arc<LogDirs>) {
    while let Some(dir) = log_dirs.dirs.iter().find(|dir| dir.is_online()) {
        shared.sleep(SWEEP_INTERVAL).await;
        let storage = dir.storage.clone();
        dir.run(move || storage.sweep()).await;
    }
}
