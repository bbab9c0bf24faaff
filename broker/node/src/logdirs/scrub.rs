//! Looking for damage in a directory's logs: slowly through all of them, and at once where a reader has met some.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use kraftd_log::{ScrubJob, Verdict};
use kraftd_wire::{Instant, Offset};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{LogDir, names};
use crate::broker::Broker;
use crate::replicas::{self, Partition};

/// Each step counts as at least this much, so that many small logs are no more work than one large one.
const LEAST_STEP_BYTES: u64 = 256 << 10;
/// Before each pass the scrub rests for as long as it would take to read this much.
const REST_BYTES: u64 = 4 << 30;
/// A file that has been examined is not examined again for this long, however often readers complain.
const QUIET: Duration = Duration::from_secs(10);

/// The files that something has reported as damaged.
#[derive(Default)]
pub(super) struct Suspects {
    files: Mutex<BTreeSet<PathBuf>>,
    added: Notify,
}

impl Suspects {
    pub fn add(&self, file: &Path) {
        self.files.lock().insert(file.to_owned());
        self.added.notify_one();
    }

    async fn next(&self) -> PathBuf {
        loop {
            if let Some(file) = self.files.lock().pop_first() {
                return file;
            }
            self.added.notified().await;
        }
    }
}

/// Reads every segment again and again, at the node's scrub rate.
pub(super) async fn patrol(broker: Arc<Broker>, dir: Arc<LogDir>) {
    let (shared, rate) = (&broker.shared, broker.shared.config.scrub_bytes_per_second);
    let pace = |bytes: u64| Duration::from_secs_f64(bytes.max(LEAST_STEP_BYTES) as f64 / rate as f64);
    while rate > 0 && dir.is_online() {
        shared.sleep(pace(REST_BYTES)).await;
        let mut partitions = dir.partitions(&broker);
        // A node that restarts more often than a pass ends still gets to all of them.
        shared.rng().shuffle(&mut partitions);
        for partition in partitions {
            let mut from = Offset(0);
            while let Some(job) = begin(&partition, from).await {
                from = job.base_offset() + 1;
                if let Verdict::BadIndex(error) | Verdict::BadRecords(error) = finish(&dir, job, pace).await {
                    partition.dir().report(&error);
                }
            }
        }
    }
}

/// Checks the segment of each suspect file, and has what is wrong with it mended.
pub(super) async fn examine_suspects(broker: Arc<Broker>, dir: Arc<LogDir>) {
    let mut examined = BTreeMap::<PathBuf, Instant>::new();
    loop {
        let (file, now) = (dir.suspects.next().await, broker.shared.now().instant);
        examined.retain(|_, until| *until > now);
        if let Entry::Vacant(entry) = examined.entry(file) {
            examine(&broker, &dir, entry.key()).await;
            entry.insert(broker.shared.after(QUIET));
        }
    }
}

async fn examine(broker: &Arc<Broker>, dir: &LogDir, file: &Path) -> Option<()> {
    let (name, _) = names::parse(file.parent()?.file_name()?.to_str()?)?;
    // Recovery reports damage before the partition is there to be found.
    let offset = broker.shared.metadata.peek().offset;
    broker.applied.wait_until(|applied| applied.offset >= offset).await;
    let partition = broker.replicas.get(&name.topic, name.partition)?;
    let (owned, file) = (partition.clone(), file.to_owned());
    let base = dir.run(move || owned.inspect(|log| log.segment_of(&file))).await??;
    match finish(dir, begin(&partition, base).await?, |_| Duration::ZERO).await {
        Verdict::Sound | Verdict::Unknown => {}
        Verdict::BadRecords(error) => replicas::repair(broker, &partition, base, &error),
        Verdict::BadIndex(error) => match dir.run(move || partition.with_log(|log| log.reindex(base))).await? {
            Ok(()) => tracing::warn!("The indexes of {name} at offset {base} were rebuilt, because {error}"),
            Err(error) => dir.report(&error),
        },
    }
    Some(())
}

/// The job for the next segment, unless a repair will fetch it again anyway.
async fn begin(partition: &Arc<Partition>, from: Offset) -> Option<ScrubJob> {
    let owned = Some(partition.clone()).filter(|partition| !partition.is_damaged_at(from))?;
    partition.dir().run(move || owned.inspect(|log| log.begin_scrub(from))).await?
}

async fn finish(dir: &LogDir, mut job: ScrubJob, pace: impl Fn(u64) -> Duration) -> Verdict {
    loop {
        let (bytes, verdict);
        ((bytes, verdict), job) = dir.run(move || (job.step(), job)).await;
        dir.shared.sleep(pace(bytes)).await;
        if let Some(verdict) = verdict {
            return verdict;
        }
    }
}
