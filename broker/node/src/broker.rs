//! The broker role: its parts, and the data lane's side of starting and stopping.

use std::sync::Arc;

use crate::auto_create::TopicCreator;
use crate::broker_signals::{BrokerSignals, Phase, RequestSettings};
use crate::coordinators::Coordinators;
use crate::forwarder::Forwarder;
use crate::host::Lane;
use crate::logdirs::LogDirs;
use crate::logdirs_upkeep;
use crate::peer::Dialer;
use crate::race::unless;
use crate::remote::{Remote, RemoteStore};
use crate::replicas::{self, Applier, Replicas};
use crate::security::Policies;
use crate::share_leader::ShareLeader;
use crate::shared::{Metadata, Shared};
use crate::signal::Signal;
use crate::tiering::Tiering;

/// Everything that a request on a broker listener can reach.
pub struct Broker {
    pub shared: Arc<Shared>,
    pub signals: Arc<BrokerSignals>,
    pub(crate) policies: Arc<Policies>,
    pub(crate) dialer: Dialer,
    pub(crate) forwarder: Arc<Forwarder>,
    pub(crate) topic_creator: Arc<TopicCreator>,
    pub log_dirs: Arc<LogDirs>,
    pub replicas: Arc<Replicas>,
    pub(crate) coordinators: Coordinators,
    pub(crate) share_leader: Arc<ShareLeader>,
    remote: Option<Arc<Remote>>,
    pub(crate) tiering: Arc<Tiering>,
    closing: Signal<bool>,
}

impl Broker {
    pub(crate) fn new(
        shared: &Arc<Shared>,
        policies: &Arc<Policies>,
        dialer: &Dialer,
        log_dirs: LogDirs,
        store: Option<RemoteStore>,
    ) -> Arc<Self> {
        let signals = Arc::new(BrokerSignals::new(&shared.current_settings()));
        let forwarder = Arc::new(Forwarder::new(dialer, &signals));
        let log_dirs = Arc::new(log_dirs);
        let replicas = Replicas::new(shared, dialer, &signals, &log_dirs);
        let topic_creator = Arc::new(TopicCreator::new(shared, &signals, &forwarder));
        let coordinators = Coordinators::new(dialer, &signals, &replicas, &topic_creator);
        let remote = store.map(|store| Remote::new(dialer, store));
        let tiering = Tiering::new(&replicas, remote.as_ref());
        Arc::new(Self {
            shared: shared.clone(),
            policies: policies.clone(),
            dialer: dialer.clone(),
            share_leader: ShareLeader::new(dialer, &replicas, &coordinators.share_states, &topic_creator, &tiering),
            remote,
            tiering,
            topic_creator,
            forwarder,
            log_dirs,
            coordinators,
            replicas,
            signals,
            closing: Signal::default(),
        })
    }

    /// Starts the tasks that need the partitions.
    fn start(&self) {
        self.shared.spawn(Lane::Data, replicas::maintain_isrs(self.replicas.clone()));
        logdirs_upkeep::start(&self.shared, &self.dialer, &self.signals, &self.log_dirs, &self.replicas);
        self.coordinators.start();
        self.tiering.start(&self.forwarder, &self.topic_creator);
    }

    /// Follows the metadata on the data lane, until [`Broker::close`].
    pub(crate) async fn follow_metadata(self: Arc<Self>) {
        let closing = || self.closing.wait_until(|closing| **closing);
        if let Some(mut metadata) = unless(closing(), self.registered_metadata()).await {
            self.signals.phase.set(Phase::Recovering);
            self.log_dirs.begin(&metadata.image).await;
            let mut applier = Applier::new(&self.replicas, self.remote.as_ref());
            loop {
                applier.apply(&metadata.image).await;
                self.signals.settings.set(RequestSettings::new(&self.shared.settings(&metadata.image)));
                self.signals.applied.set(metadata.clone());
                if **self.signals.phase.peek() == Phase::Recovering {
                    self.start();
                    self.signals.phase.set(Phase::Serving);
                }
                let changed = self.shared.until(applier.retry_at, self.shared.metadata.changed_from(&metadata));
                let Some(next) = unless(closing(), changed).await else { break };
                metadata = next.unwrap_or(metadata);
            }
            logdirs_upkeep::close(&self.log_dirs, self.replicas.all(), *self.signals.epoch.get()).await;
        }
        self.signals.phase.set(Phase::Stopped);
    }

    /// The first image that holds this incarnation. An older one may still show the previous one as a leader.
    async fn registered_metadata(&self) -> Arc<Metadata> {
        let epoch = *self.signals.epoch.wait_until(|epoch| epoch.known().is_some()).await;
        let registered = |it: &Arc<Metadata>| it.image.broker(self.shared.id).is_some_and(|me| me.epoch() >= epoch);
        self.shared.metadata.wait_until(registered).await
    }

    /// Closes the logs, so that the next start needs no recovery.
    pub(crate) async fn close(&self) {
        self.closing.set(true);
        self.signals.phase.wait_until(|phase| **phase == Phase::Stopped).await;
    }
}
