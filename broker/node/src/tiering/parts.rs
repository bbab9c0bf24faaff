//! What all the work of tiering on one broker shares.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use kraftd_config::{BrokerConfig, broker as key};
use kraftd_log::Log;
use kraftd_remote::metadata::Copies;
use kraftd_replication::throttle::Throttle;
use kraftd_wire::millis;
use tokio::sync::Notify;

use super::gate::Gate;
use crate::remote::{Halt, Remote};
use crate::replicas::{Partition, Replicas};
use crate::shared::Shared;
use crate::signal::Signal;

/// Kafka's default for the cache of indexes is meant for a disk, and this one is in memory.
const MOST_INDEX_BYTES: usize = 32 << 20;

#[derive(Debug, Default)]
pub(super) struct Limits {
    /// Reads that run or wait for their turn.
    pub reads: usize,
    pub search_time: Duration,
    pub custom_metadata_bytes: usize,
}

pub(super) struct Parts {
    pub shared: Arc<Shared>,
    pub replicas: Arc<Replicas>,
    pub remote: Arc<Remote>,
    /// From one round to the next.
    pub interval: Duration,
    /// Brings the next round forward.
    pub round_wanted: Notify,
    pub limits: Signal<Limits>,
    pub copying: Gate,
    pub expiring: Gate,
    pub reading: Gate,
    pub copy_rate: Throttle,
    pub read_rate: Throttle,
    pub copied_bytes: AtomicU64,
    pub read_bytes: AtomicU64,
    pub uncopied_bytes: AtomicU64,
}

impl Parts {
    pub fn new(replicas: &Arc<Replicas>, remote: &Arc<Remote>) -> Arc<Self> {
        let shared = &replicas.shared;
        let parts = Self {
            shared: shared.clone(),
            replicas: replicas.clone(),
            remote: remote.clone(),
            interval: millis(shared.config.settings.get(key::REMOTE_LOG_MANAGER_TASK_INTERVAL_MS)),
            round_wanted: Notify::new(),
            limits: Signal::default(),
            copying: Gate::new(),
            expiring: Gate::new(),
            reading: Gate::new(),
            copy_rate: Throttle::default(),
            read_rate: Throttle::default(),
            copied_bytes: AtomicU64::default(),
            read_bytes: AtomicU64::default(),
            uncopied_bytes: AtomicU64::default(),
        };
        parts.configure(&shared.current_settings());
        Arc::new(parts)
    }

    pub fn configure(&self, config: &BrokerConfig) {
        let count = |key| usize::try_from(config.get::<i32>(key)).unwrap_or(0);
        self.copying.set_width(count(key::REMOTE_LOG_MANAGER_COPIER_THREAD_POOL_SIZE));
        self.expiring.set_width(count(key::REMOTE_LOG_MANAGER_EXPIRATION_THREAD_POOL_SIZE));
        self.reading.set_width(count(key::REMOTE_LOG_READER_THREADS));
        self.copy_rate.set_rate(config.copy_bytes_per_second());
        self.read_rate.set_rate(config.get(key::REMOTE_LOG_MANAGER_FETCH_MAX_BYTES_PER_SECOND));
        let index_bytes = self.shared.affordable(config.get(key::REMOTE_LOG_INDEX_FILE_CACHE_TOTAL_SIZE_BYTES));
        self.remote.store.reader.limit_cache(index_bytes.min(MOST_INDEX_BYTES));
        self.limits.set(Limits {
            reads: count(key::REMOTE_LOG_READER_THREADS) + count(key::REMOTE_LOG_READER_MAX_PENDING_TASKS),
            search_time: millis(config.get(key::REMOTE_LIST_OFFSETS_REQUEST_TIMEOUT_MS)),
            custom_metadata_bytes: count(key::REMOTE_LOG_METADATA_CUSTOM_METADATA_MAX_BYTES),
        });
    }

    /// Shows a replica's log and its partition's copies at one moment. It fails if the one is closed or the other unknown.
    pub fn view<T>(&self, partition: &Partition, look: impl FnOnce(&Log, &Copies) -> T) -> Result<T, Halt> {
        let journal = &self.remote.journal;
        partition
            .inspect(|log| journal.look(partition.key(), |copies| look(log, copies)))
            .flatten()
            .ok_or(Halt::Quietly)
    }

    /// Waits until `rate` has been paid for what was charged to it.
    pub async fn await_rate(&self, rate: &Throttle) {
        while let Some(until) = rate.blocked_until(self.shared.now().instant) {
            self.shared.host.sleep_until(until.min(self.shared.after(self.interval))).await;
        }
    }
}
