//! What every part of a node shares: its host, its identity, and what the control lane has learned.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::channel::oneshot;
use kraftd_config::{BrokerConfig, NodeConfig};
use kraftd_log::{PatientDisk, Storage};
use kraftd_metadata::{ConfigResource, Image};
use kraftd_wire::{Endpoint, Instant, LeaderEpoch, NodeId, Now, Offset, Uuid};
use parking_lot::Mutex;

use crate::host::{Host, Lane, Pool};
use crate::race::{Winner, race};
use crate::reserve::Reserves;
use crate::signal::Signal;

/// Why a node cannot start or go on: what was found, what was expected, and the way out.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Fatal(pub String);

/// The cluster as of one committed offset of the metadata log.
#[derive(Debug, Clone)]
pub struct Metadata {
    pub image: Image,
    /// The offset of the last record in the image. [`Offset::NONE`] before the first.
    pub offset: Offset,
}

impl Default for Metadata {
    fn default() -> Self {
        Self { image: Image::default(), offset: Offset::NONE }
    }
}

/// The quorum, as far as the rest of the node cares.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct QuorumView {
    /// The active controller, or the one that is about to be, and its controller listener.
    pub leader: Option<(NodeId, Endpoint)>,
    pub epoch: LeaderEpoch,
    pub kraft_version: i16,
}

/// This node's replica of the metadata log, as of the control lane's last turn.
#[derive(Debug, Clone, Default)]
pub struct QuorumGauges {
    pub high_watermark: Offset,
    pub log_end: Offset,
    /// In records. Only the leader knows them.
    pub voter_lags: Vec<(NodeId, i64)>,
}

/// One for each node.
pub struct Shared {
    pub host: Arc<dyn Host>,
    pub config: NodeConfig,
    pub id: NodeId,
    pub cluster_id: String,
    /// New at each start of the process.
    pub incarnation_id: Uuid,
    /// What lies below the reserves.
    disk: Arc<PatientDisk>,
    pub(crate) reserves: Reserves,
    /// Whether this node sits out of the quorum, because its metadata log cannot be written.
    pub(crate) lacks_metadata_room: Signal<bool>,
    pub metadata: Signal<Metadata>,
    /// Whether this node has known a leader and applied all that it had committed, at least once.
    pub(crate) caught_up: Signal<bool>,
    /// What the metadata log ended with at the start. It is dropped once the node is informed.
    last_image: Mutex<Image>,
    pub quorum: Signal<QuorumView>,
    pub(crate) quorum_gauges: Mutex<QuorumGauges>,
    pub fatal: Signal<Option<Fatal>>,
}

impl Shared {
    pub fn new(host: Arc<dyn Host>, mut config: NodeConfig, cluster_id: String, last_image: Image) -> Self {
        config.settings = config.settings.without_dynamic();
        let disk = Arc::new(PatientDisk::new(host.disk()));
        let reserves = Reserves::new(disk.clone(), config.directories());
        let id = config.node_id;
        let incarnation_id = Uuid::random(&mut fastrand::Rng::with_seed(host.seed()));
        Self {
            host,
            config,
            id,
            cluster_id,
            incarnation_id,
            disk,
            reserves,
            lacks_metadata_room: Signal::default(),
            metadata: Signal::default(),
            caught_up: Signal::default(),
            last_image: Mutex::new(last_image),
            quorum: Signal::default(),
            quorum_gauges: Mutex::default(),
            fatal: Signal::default(),
        }
    }

    /// The node's settings, with the dynamic ones of `image` over those of its file.
    pub fn settings(&self, image: &Image) -> BrokerConfig {
        let [cluster, own] = [ConfigResource::cluster(), ConfigResource::broker(self.id)].map(|it| image.configs(&it));
        self.config.settings.with_dynamic(cluster.iter(), own.iter())
    }

    /// The same, as they are now.
    pub fn current_settings(&self) -> BrokerConfig {
        self.settings(&self.newest_image())
    }

    /// Whether `metadata` has all that was committed before this process started. Until then it passes through old
    /// states, with rights and passwords that have since been taken away.
    pub(crate) fn is_informed(&self) -> bool {
        let has_registered =
            |image: &Image| image.broker(self.id).is_some_and(|it| it.incarnation_id() == self.incarnation_id);
        **self.caught_up.peek() || has_registered(&self.metadata.peek().image)
    }

    /// The newest metadata that this node has, for what it needs in order to reach the quorum. It is never older than
    /// what the node knew before its restart.
    pub(crate) fn newest_image(&self) -> Image {
        let mut last_image = self.last_image.lock();
        if !self.is_informed() {
            return last_image.clone();
        }
        *last_image = Image::default();
        self.metadata.peek().image.clone()
    }

    /// A place for logs, which keeps up to `max_open_files` open while descriptors last.
    pub(crate) fn storage(&self, max_open_files: usize) -> Storage {
        let storage = Storage::new(self.reserves.disk(), max_open_files);
        self.disk.may_close_files_of(&storage);
        storage
    }

    /// The bytes for one cache or table: those that are `wanted`, but no more than an eighth of the container's memory.
    pub(crate) fn affordable(&self, wanted: impl TryInto<usize>) -> usize {
        wanted.try_into().unwrap_or(0).min(self.host.memory_limit().map_or(usize::MAX, |limit| limit / 8))
    }

    pub fn now(&self) -> Now {
        self.host.now()
    }

    /// The instant that lies `duration` ahead.
    pub fn after(&self, duration: Duration) -> Instant {
        self.now().instant + duration
    }

    pub fn rng(&self) -> fastrand::Rng {
        fastrand::Rng::with_seed(self.host.seed())
    }

    /// For a nonce.
    pub fn entropy(&self) -> u128 {
        u128::from(self.host.seed()) << 64 | u128::from(self.host.seed())
    }

    pub async fn sleep(&self, duration: Duration) {
        self.host.sleep_until(self.after(duration)).await;
    }

    /// What `work` gives, or `None` if `deadline` comes first. Work that is ready at once sets no timer.
    pub fn until<T>(&self, deadline: Instant, work: impl Future<Output = T>) -> impl Future<Output = Option<T>> {
        race(work, async move { self.host.sleep_until(deadline).await }).map(|winner| match winner {
            Winner::First(value) => Some(value),
            Winner::Second(()) => None,
        })
    }

    pub fn spawn(&self, lane: Lane, task: impl Future<Output = ()> + Send + 'static) {
        self.host.spawn(lane, Box::pin(task));
    }

    /// Queues `job` now, and gives its result. A job that a stopping host has dropped never ends.
    pub fn blocking<T: Send + 'static, F: FnOnce() -> T + Send + 'static>(
        &self,
        pool: Pool,
        job: F,
    ) -> impl Future<Output = T> + Send + use<T, F> {
        let (done, result) = oneshot::channel();
        self.host.run_blocking(pool, Box::new(move || drop(done.send(job()))));
        async {
            match result.await {
                Ok(value) => value,
                Err(oneshot::Canceled) => std::future::pending().await,
            }
        }
    }

    /// Stops the node at once, without a clean shutdown. The first reason is the one reported.
    pub fn fail(&self, reason: impl Into<String>) {
        if self.fatal.peek().is_none() {
            self.fatal.set(Some(Fatal(reason.into())));
        }
    }
}
