//! Looking for damage in a directory's logs: slowly through all of them, and at once where a reader has met some.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use kraftd_directories::names;
use kraftd_log::{Log, ScrubJob, Verdict};
use kraftd_wire::{Instant, Offset};

use crate::broker_signals::BrokerSignals;
use crate::logdirs::LogDir;
use crate::replicas::{Partition, Replicas};
use crate::shared::Shared;

/// Each step counts as at least this much, so that many small logs are no more work than one large one.
const LEAST_STEP_BYTES: u64 = 256 << 10;
/// Before each pass the scrub rests for as long as it would take to read this much.
const REST_BYTES: u64 = 4 << 30;
/// A file that has been examined is not examined again for this long, however often readers complain.
const QUIET: Duration = Duration::from_secs(2);

/// Reads every segment again and again, at the node's scrub rate.
pub(super) async fn patrol(shared: Arc<Shared>, replicas: Arc<Replicas>, dir: Arc<LogDir>) {
    let rate = shared.config.scrub_bytes_per_second;
    let pace = |bytes: u64| Duration::from_secs_f64(bytes.max(LEAST_STEP_BYTES) as f64 / rate as f64);
    while rate > 0 && dir.is_online() {
        shared.sleep(pace(REST_BYTES)).await;
        let mut partitions = replicas.in_dir(&dir);
        // A node that restarts more often than a pass ends still gets to all of them.
        shared.rng().shuffle(&mut partitions);
        for partition in partitions {
            let owned = partition.clone();
            let small_files = move |_: &LogDir| owned.with_log(Log::scrub_small_files).unwrap_or(Ok(()));
            let _reported = partition.dir().try_run(small_files).await;
            let mut from = Offset(0);
            while let Some(job) = begin(&partition, from).await {
                from = job.base_offset() + 1;
                scrub(&shared, &replicas, &partition, job, pace).await;
            }
        }
    }
}

/// Checks the segment of each suspect file, and has what is wrong with it mended.
pub(super) async fn examine_suspects(
    shared: Arc<Shared>,
    signals: Arc<BrokerSignals>,
    replicas: Arc<Replicas>,
    dir: Arc<LogDir>,
) {
    let mut examined = BTreeMap::<PathBuf, Instant>::new();
    loop {
        let file = dir.suspects.next().await;
        let now = shared.now().instant;
        examined.retain(|_, until| *until > now);
        if let Entry::Vacant(entry) = examined.entry(file) {
            examine(&shared, &signals, &replicas, &dir, entry.key()).await;
            entry.insert(shared.after(QUIET));
        }
    }
}

async fn examine(
    shared: &Shared,
    signals: &BrokerSignals,
    replicas: &Replicas,
    dir: &LogDir,
    file: &Path,
) -> Option<()> {
    let (name, _) = names::parse(file.parent()?.file_name()?.to_str()?)?;
    // Recovery reports damage before the partition is there to be found.
    let offset = shared.metadata.peek().offset;
    signals.applied.wait_until(|applied| applied.offset >= offset).await;
    let partition = replicas.get(&name.topic, name.partition)?;
    let owned = partition.clone();
    let file = file.to_owned();
    let base = dir.run(move || owned.inspect(|log| log.segment_of(&file))).await??;
    scrub(shared, replicas, &partition, begin(&partition, base).await?, |_| Duration::ZERO).await;
    Some(())
}

async fn begin(partition: &Arc<Partition>, from: Offset) -> Option<ScrubJob> {
    let owned = partition.clone();
    partition.dir().run(move || owned.inspect(|log| log.begin_scrub(from))).await?
}

/// Checks one segment, and has what is wrong with it mended.
async fn scrub(
    shared: &Shared,
    replicas: &Replicas,
    partition: &Arc<Partition>,
    mut job: ScrubJob,
    pace: impl Fn(u64) -> Duration,
) {
    let dir = partition.dir();
    let verdict = loop {
        let (bytes, verdict);
        ((bytes, verdict), job) = dir.run(move || (job.step(), job)).await;
        shared.sleep(pace(bytes)).await;
        if let Some(verdict) = verdict {
            break verdict;
        }
    };
    let name = &partition.name;
    match &verdict {
        Verdict::Sound | Verdict::Unknown => return,
        Verdict::BadIndex(error) => tracing::warn!("The indexes of {name} are rebuilt, because {error}"),
        Verdict::BadAborted(_) | Verdict::BadRecords(_) if partition.is_damaged() => {}
        Verdict::BadAborted(error) | Verdict::BadRecords(error) => {
            tracing::error!("The replica of {name} on this broker needs repair: {error}");
        }
    }
    let owned = partition.clone();
    let note = move |dir: &LogDir| {
        let noted = owned.with_log(|log| log.finish_scrub(&job, &verdict, dir.now_ms()));
        owned.note_condition();
        noted.unwrap_or(Ok(()))
    };
    let _reported = dir.try_run(note).await;
    if partition.is_damaged() {
        replicas.repair(partition);
    }
}
