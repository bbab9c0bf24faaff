//! The periodic work on each directory's logs, and what follows when a directory fails.

use std::sync::Arc;
use std::time::Duration;

use kraftd_config::broker as key;
use kraftd_log::checkpoint::OffsetFile;
use kraftd_log::{Log, LogError};
use kraftd_wire::{ErrorCode, millis};

use super::{LogDir, assignments, cleaner, moves, scrub};
use crate::broker::Broker;
use crate::host::Lane;
use crate::replicas::{self, Partition};

/// An interval of zero would leave the pool time for nothing else.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(10);
/// Whoever lowers the retention on a full disk should not wait for `log.retention.check.interval.ms`.
const RETENTION_INTERVAL_WHILE_FULL: Duration = Duration::from_secs(2);
/// A deleted file stays open for an answer for one to two of these.
const SWEEP_INTERVAL: Duration = Duration::from_secs(15);
const WORTH_COMPACTING_BYTES: u64 = 128 << 10;

/// Work on one log, with the time. Any visit also starts a flush that has become due.
type Chore = fn(&mut Log, i64) -> Result<(), LogError>;

/// Starts the tasks that look after the logs.
pub(crate) fn start(broker: &Arc<Broker>) {
    let (shared, config) = (&broker.shared, &broker.shared.config.settings);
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
    for dir in &broker.log_dirs.dirs {
        for (interval_ms, chore, files) in rounds {
            let interval = millis(interval_ms).max(SHORTEST_INTERVAL);
            shared.spawn(Lane::Data, repeat(broker.clone(), dir.clone(), interval, chore, files));
        }
        shared.spawn(Lane::Data, repeat_while_full(broker.clone(), dir.clone(), make_room));
        shared.spawn(Lane::Data, replicas::yield_while_full(broker.replicas.clone(), dir.clone()));
        shared.spawn(Lane::Data, scrub::patrol(broker.clone(), dir.clone()));
        shared.spawn(Lane::Data, scrub::examine_suspects(broker.clone(), dir.clone()));
        shared.spawn(Lane::Data, await_failure(broker.clone(), dir.clone()));
    }
    shared.spawn(Lane::Data, sweep(broker.clone()));
    shared.spawn(Lane::Data, assignments::send_assignments(broker.clone()));
    if config.get(key::LOG_CLEANER_ENABLE) {
        shared.spawn(Lane::Data, cleaner::compact_logs(broker.clone()));
    }
    moves::resume_all(broker);
}

impl LogDir {
    pub(super) fn holds(&self, partition: &Partition) -> bool {
        partition.dir().id == self.id
    }

    pub(crate) fn partitions(&self, broker: &Broker) -> Vec<Arc<Partition>> {
        broker.replicas.in_dir(self)
    }
}

async fn repeat(broker: Arc<Broker>, dir: Arc<LogDir>, interval: Duration, chore: Chore, files: &'static [OffsetFile]) {
    while dir.is_online() {
        broker.shared.sleep(interval).await;
        do_round(&broker, &dir, chore, files).await;
    }
}

async fn repeat_while_full(broker: Arc<Broker>, dir: Arc<LogDir>, chore: Chore) {
    while dir.is_online() {
        dir.reserve.is_full.wait_until(|is_full| **is_full).await;
        do_round(&broker, &dir, chore, &[]).await;
        broker.shared.sleep(RETENTION_INTERVAL_WHILE_FULL).await;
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

async fn do_round(broker: &Broker, dir: &Arc<LogDir>, chore: Chore, files: &'static [OffsetFile]) {
    let partitions = dir.partitions(broker);
    let round = move |dir: &LogDir| {
        for partition in &partitions {
            // Under the lock, so that the partition cannot be deleted or moved before it is recorded.
            partition.with_log(|log| {
                if dir.holds(partition) {
                    chore(log, dir.now_ms()).unwrap_or_else(|error| dir.report(&error));
                    dir.ledger.record(&partition.name, log.checkpoint());
                }
            });
        }
        dir.save(files)
    };
    let _reported = dir.try_run(round).await;
}

/// Takes deleted files away from readers that have stalled. The directories share one storage.
async fn sweep(broker: Arc<Broker>) {
    while let Some(dir) = broker.log_dirs.dirs.iter().find(|dir| dir.is_online()) {
        broker.shared.sleep(SWEEP_INTERVAL).await;
        let storage = dir.storage.clone();
        dir.run(move || storage.sweep()).await;
    }
}

/// Closes a failed directory's partitions. Heartbeats tell the controller, which elects other leaders for them.
async fn await_failure(broker: Arc<Broker>, dir: Arc<LogDir>) {
    let shared = &broker.shared;
    let cause = Option::clone(&*dir.failure.wait_until(|failure| failure.is_some()).await).unwrap_or_default();
    let failed = format!("The log directory {} has failed ({cause})", dir.path.display());
    if broker.log_dirs.online().next().is_none() {
        return shared.fail(format!("{failed}, and no other is left. Repair or replace the disk."));
    }
    if dir.path == shared.config.metadata_log_dir {
        return shared.fail(format!("{failed}, and it holds the metadata log. Repair or replace the disk."));
    }
    let deadline = shared.after(millis(shared.config.settings.get(key::LOG_DIR_FAILURE_TIMEOUT_MS)));
    let close_all = || {
        let partitions = dir.partitions(&broker);
        dir.run(move || partitions.iter().for_each(|partition| drop(partition.close(ErrorCode::KAFKA_STORAGE_ERROR))))
    };
    shared.until(deadline, close_all()).await;
    shared.host.sleep_until(deadline).await;

    let image = shared.metadata.get().image.clone();
    let mut states = image.topics().flat_map(|topic| topic.partitions());
    if states.any(|(_, state)| state.leader == shared.id && state.directory(shared.id) == Some(dir.id)) {
        return shared.fail(format!(
            "{failed}, and the controller has not moved the leadership of its partitions within \
             log.dir.failure.timeout.ms. The node stops so that they get other leaders."
        ));
    }
    // For any that was being opened at the time.
    close_all().await;
}
