//! The broker role: its parts, and the data lane's side of starting and stopping.

use std::sync::Arc;

use kraftd_config::{BrokerConfig, broker as key};
use kraftd_protocol::ApiVersionsResponse;

use crate::admin::Admin;
use crate::coordination::Shards;
use crate::groups::Groups;
use crate::host::Lane;
use crate::logdirs::{self, LogDirs};
use crate::producer_ids::{self, ProducerIds};
use crate::replicas::{self, Applier, Replicas};
use crate::shared::{Metadata, Shared, either};
use crate::signal::Signal;
use crate::transactions::Transactions;

/// The stages of a broker's life, in order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    /// Registering, and reading the metadata log.
    Joining,
    /// Opening its logs.
    Recovering,
    /// Its partitions follow the metadata, and it may be unfenced.
    Serving,
    /// Its logs are closed.
    Stopped,
}

/// The settings that requests read, parsed once for each change.
#[derive(Debug)]
pub struct RequestSettings {
    pub fetch_max_bytes: usize,
    /// Whether consumers are sent to the replica in their rack (KIP-392).
    pub reads_from_nearest: bool,
    pub verifies_transactions: bool,
}

impl RequestSettings {
    fn new(config: &BrokerConfig) -> Self {
        Self {
            fetch_max_bytes: config.get(key::FETCH_MAX_BYTES).try_into().unwrap_or(0),
            reads_from_nearest: config.get(key::REPLICA_SELECTOR_CLASS).is_some_and(|it| it.contains("RackAware")),
            verifies_transactions: config.get(key::TRANSACTION_PARTITION_VERIFICATION_ENABLE),
        }
    }
}

/// Everything that a request on a broker listener can reach.
pub struct Broker {
    pub shared: Arc<Shared>,
    pub(crate) admin: Admin,
    pub log_dirs: LogDirs,
    pub replicas: Replicas,
    pub producer_ids: Arc<ProducerIds>,
    pub(crate) groups: Shards<Groups>,
    pub(crate) transactions: Transactions,
    /// The metadata that the partitions have been brought to.
    pub applied: Signal<Metadata>,
    pub settings: Signal<RequestSettings>,
    /// -1 until the controller has registered this incarnation.
    pub epoch: Signal<i64>,
    pub phase: Signal<Phase>,
    /// What the active controller serves, which bounds what can be forwarded to it.
    pub controller_apis: Signal<Option<ApiVersionsResponse>>,
    closing: Signal<bool>,
}

impl Broker {
    pub(crate) fn new(shared: &Arc<Shared>, log_dirs: LogDirs) -> Arc<Self> {
        Arc::new(Self {
            shared: shared.clone(),
            admin: Admin::default(),
            log_dirs,
            replicas: Replicas::new(shared),
            producer_ids: Arc::default(),
            groups: Shards::new(shared),
            transactions: Transactions::new(shared),
            applied: Signal::default(),
            settings: Signal::new(RequestSettings::new(&shared.current_settings())),
            epoch: Signal::new(-1),
            phase: Signal::new(Phase::Joining),
            controller_apis: Signal::default(),
            closing: Signal::default(),
        })
    }

    /// Starts the tasks that need the partitions.
    fn start(self: &Arc<Self>) {
        self.shared.spawn(Lane::Data, replicas::maintain_isrs(self.clone()));
        self.shared.spawn(Lane::Data, producer_ids::allocate(self.clone()));
        logdirs::start(self);
        Shards::<Groups>::start(self);
        Shards::<Transactions>::start(self);
    }

    /// Follows the metadata on the data lane, until [`Broker::close`].
    pub(crate) async fn follow_metadata(self: Arc<Self>) {
        let closing = || self.closing.wait_until(|closing| **closing);
        if let Err(mut metadata) = either(closing(), self.registered_metadata()).await {
            self.phase.set(Phase::Recovering);
            self.log_dirs.begin(&metadata.image).await;
            let mut applier = Applier::new(&self);
            loop {
                applier.apply(&metadata.image).await;
                self.settings.set(RequestSettings::new(&self.shared.settings(&metadata.image)));
                self.applied.set(metadata.clone());
                if **self.phase.peek() == Phase::Recovering {
                    self.start();
                    self.phase.set(Phase::Serving);
                }
                let changed = self.shared.until(applier.retry_at, self.shared.metadata.changed_from(&metadata));
                let Err(next) = either(closing(), changed).await else { break };
                metadata = next.unwrap_or(metadata);
            }
            self.log_dirs.close(self.replicas.all(), *self.epoch.get()).await;
        }
        self.phase.set(Phase::Stopped);
    }

    /// The first image that holds this incarnation. An older one may still show the previous one as a leader.
    async fn registered_metadata(&self) -> Arc<Metadata> {
        let epoch = *self.epoch.wait_until(|epoch| **epoch >= 0).await;
        let registered = |it: &Arc<Metadata>| it.image.broker(self.shared.id).is_some_and(|me| me.epoch() >= epoch);
        self.shared.metadata.wait_until(registered).await
    }

    /// Closes the logs, so that the next start needs no recovery.
    pub(crate) async fn close(&self) {
        self.closing.set(true);
        self.phase.wait_until(|phase| **phase == Phase::Stopped).await;
    }
}
