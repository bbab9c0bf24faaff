//! Compacting the logs that need it, the dirtiest first and one at a time, so that one table of keys is enough.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use kraftd_config::broker as key;
use kraftd_log::LogError;
use kraftd_wire::millis;

use crate::host::Pool;
use crate::logdirs::LogDirs;
use crate::replicas::{Partition, Replicas};
use crate::shared::Shared;

const SHORTEST_BACKOFF: Duration = Duration::from_millis(10);
/// Long enough for the scrub to look, after which a damaged log is not compacted until it is repaired.
const DAMAGE_BACKOFF: Duration = Duration::from_secs(30);

pub(super) async fn compact_logs(shared: Arc<Shared>, log_dirs: Arc<LogDirs>, replicas: Arc<Replicas>) {
    let mut damaged = BTreeMap::new();
    let key_of = |partition: &Partition| (partition.topic_id, partition.name.partition);
    let mut progressed = false;
    loop {
        // A round that ran out of memory leaves more to do at once.
        if !std::mem::take(&mut progressed) {
            let backoff = millis(shared.settings(&shared.metadata.get().image).get(key::LOG_CLEANER_BACKOFF_MS));
            shared.sleep(backoff.max(SHORTEST_BACKOFF)).await;
        }
        let mut candidates = replicas.all();
        let now_ms = shared.now().unix_ms;
        damaged.retain(|_, until| *until > shared.now().instant);
        candidates.retain(|partition| !damaged.contains_key(&key_of(partition)));
        for partition in shared.blocking(Pool::Background, move || by_urgency(candidates, now_ms)).await {
            match compact(&shared, &log_dirs, &partition).await {
                Ok(advanced) => progressed |= advanced,
                Err(error @ LogError::Corrupt { .. }) => {
                    tracing::error!("{} is not compacted for {DAMAGE_BACKOFF:?}: {error}", partition.name);
                    damaged.insert(key_of(&partition), shared.after(DAMAGE_BACKOFF));
                    partition.dir().report(&error);
                }
                Err(error) => partition.dir().report(&error),
            }
        }
    }
}

fn by_urgency(partitions: Vec<Arc<Partition>>, now_ms: i64) -> Vec<Arc<Partition>> {
    let urgency = |partition: Arc<Partition>| {
        let urgency = partition.with_log(|log| log.compaction_urgency(now_ms))?;
        Some((urgency.inspect_err(|error| partition.dir().report(error)).ok()??, partition))
    };
    let mut due = Vec::from_iter(partitions.into_iter().filter_map(urgency));
    due.sort_by(|(a, _), (b, _)| b.total_cmp(a));
    due.into_iter().map(|(_, partition)| partition).collect()
}

/// Runs one round, and returns whether more of the log is compacted than before.
async fn compact(shared: &Shared, log_dirs: &LogDirs, partition: &Arc<Partition>) -> Result<bool, LogError> {
    // The copy could miss a tombstone whose value it already has.
    if log_dirs.moves.is_moving(&partition.name) {
        return Ok(false);
    }
    let config = shared.settings(&shared.metadata.get().image);
    let memory_bytes = shared.affordable(config.get(key::LOG_CLEANER_DEDUPE_BUFFER_SIZE));
    let bytes_per_second = config.get(key::LOG_CLEANER_IO_MAX_BYTES_PER_SECOND);
    let owned = partition.clone();
    let now_ms = shared.now().unix_ms;
    let begin = move || owned.with_log(|log| (log.begin_clean(now_ms, memory_bytes), log.checkpoint().cleaned_to));
    let Some((job, cleaned_before)) = shared.blocking(Pool::Background, begin).await else { return Ok(false) };
    let Some(mut job) = job? else { return Ok(false) };
    loop {
        let partition = partition.clone();
        let began = shared.now().instant;
        let step = move || {
            let bytes = job.step()?;
            let progress = partition.with_log(|log| Ok((log.continue_clean(&mut job)?, log.checkpoint().cleaned_to)));
            let (goes_on, cleaned_to) = progress.unwrap_or(Ok::<_, LogError>((false, cleaned_before)))?;
            Ok::<_, LogError>((goes_on.then_some(job), bytes, cleaned_to))
        };
        let (unfinished, bytes, cleaned_to) = shared.blocking(Pool::Background, step).await?;
        if let Ok(allowed) = Duration::try_from_secs_f64(bytes as f64 / bytes_per_second) {
            shared.host.sleep_until(began + allowed).await;
        }
        match unfinished {
            Some(unfinished) => job = unfinished,
            None => return Ok(cleaned_to > cleaned_before),
        }
    }
}
