//! A node as its host sees it: open, run, hand it requests, stop.

use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use kraftd_auth::quota::ConnectionRates;
use kraftd_config::NodeConfig;
use kraftd_directories::Inspected;
use kraftd_log::PatientDisk;
use kraftd_protocol::ApiKey;

use crate::api::{ControllerRole, Dispatcher};
use crate::broker::Broker;
use crate::broker_signals::Phase;
use crate::call::Reply;
use crate::control::Control;
use crate::gauges::{BrokerGauges, Gauges};
use crate::host::{Host, Lane, Pool};
use crate::keep_reserve::keep_reserve;
use crate::lifecycle::Lifecycle;
use crate::logdirs::LogDirs;
use crate::peer::Dialer;
use crate::policing;
use crate::race::{Winner, race};
use crate::remote::{RemoteStore, TieringProblem};
use crate::replicas::Partition;
use crate::security::{self, Authenticator, Client, Policies, Realms};
use crate::shared::{Fatal, Shared};
use crate::signal::Signal;
use crate::tiering::TieringGauges;

/// A broker, a controller or both. Clones are the same node.
#[derive(Clone)]
pub struct Node(Arc<Parts>);

struct Parts {
    shared: Arc<Shared>,
    /// It holds the directories' locks.
    storage: Inspected,
    policies: Arc<Policies>,
    authenticator: Arc<Authenticator>,
    dialer: Dialer,
    control: Arc<Control>,
    store: Option<RemoteStore>,
    dispatcher: Dispatcher,
    stopping: Signal<bool>,
}

impl Node {
    /// Checks the directories. It blocks, and starts no task.
    pub fn open(host: Arc<dyn Host>, config: NodeConfig) -> Result<Self, Fatal> {
        let mut rng = fastrand::Rng::with_seed(host.seed());
        let mut storage = kraftd_directories::inspect(&PatientDisk::new(host.disk()), &config, &mut rng)
            .map_err(|error| Fatal(error.to_string()))?;
        let last_image = std::mem::take(&mut storage.last_image);
        let shared = Arc::new(Shared::new(host, config, storage.cluster_id.clone(), last_image));
        let realms = Arc::new(Realms::new(&shared)?);
        shared.host.load_certificates(&shared.config.controller_listeners, &|| shared.current_settings());
        let policies = Arc::new(Policies::new(&shared));
        let authenticator = Arc::new(Authenticator::new(&shared, &realms)?);
        let dialer = Dialer::new(&shared, &realms);
        let control = Arc::new(Control::new(&shared, &dialer, &storage));
        let dispatcher = Dispatcher {
            authenticator: authenticator.clone(),
            controller: ControllerRole {
                shared: shared.clone(),
                policies: policies.clone(),
                realms,
                control: control.clone(),
            },
            broker: Signal::default(),
        };
        let store = RemoteStore::open(&shared)?;
        let stopping = Signal::default();
        Ok(Self(Arc::new(Parts {
            shared,
            storage,
            policies,
            authenticator,
            dialer,
            control,
            store,
            dispatcher,
            stopping,
        })))
    }

    /// Runs on the control lane, until the node has stopped or failed. The host then drops its tasks and sockets.
    pub async fn run(&self) -> Result<(), Fatal> {
        match race(self.0.shared.fatal.wait_until(|fatal| fatal.is_some()), self.live()).await {
            Winner::First(fatal) => Option::clone(&fatal).map_or(Ok(()), Err),
            Winner::Second(outcome) => outcome,
        }
    }

    /// The broker stops first, since it needs a controller to hand its partitions over.
    async fn live(&self) -> Result<(), Fatal> {
        let Parts { shared, storage, policies, authenticator, dialer, control, store, dispatcher, stopping } = &*self.0;
        control.start();
        authenticator.start();
        shared.spawn(Lane::Control, policing::follow_metadata(shared.clone(), authenticator.clone()));
        for dir in storage.logs.iter().chain(Some(&storage.metadata).filter(|dir| !storage.logs.contains(dir))) {
            shared.spawn(Lane::Control, keep_reserve(shared.clone(), dir.path.clone()));
        }
        if shared.config.roles.is_broker() {
            let broker = Broker::new(shared, policies, dialer, LogDirs::load(shared, storage).await?, store.clone());
            dispatcher.broker.set(Some(broker.clone()));
            shared.spawn(Lane::Data, broker.clone().follow_metadata());
            Lifecycle::new(shared, dialer, &broker.signals, &broker.log_dirs).run(stopping).await?;
            broker.close().await;
        } else {
            stopping.wait_until(|stopping| **stopping).await;
        }
        control.shut_down().await;
        Ok(())
    }

    /// Begins a controlled shutdown, at whose end [`Node::run`] returns.
    pub fn stop(&self) {
        self.0.stopping.set(true);
    }

    /// Ends when the broker's listeners should open. Until then, refusing a connection sends clients elsewhere.
    /// One that is stopped before that has no metadata to answer from, so it never listens.
    pub async fn broker_may_listen(&self) {
        if let Some(broker) = self.0.dispatcher.broker.wait_until(|broker| broker.is_some()).await.as_ref() {
            broker.signals.phase.wait_until(|phase| **phase == Phase::Serving).await;
        }
        // A store may have been replaced while this node was down.
        let shared = self.0.shared.clone();
        if shared.config.broker_listeners.iter().any(|listener| listener.protocol.has_tls()) {
            let load =
                move || shared.host.load_certificates(&shared.config.broker_listeners, &|| shared.current_settings());
            self.0.shared.blocking(Pool::Metadata, load).await;
        }
    }

    /// Whether the node does its part in the cluster, or why not.
    pub fn readiness(&self) -> Result<(), &'static str> {
        let Parts { shared, control, stopping, .. } = &*self.0;
        if **stopping.peek() {
            return Err("shutting down");
        }
        if **shared.lacks_metadata_room.peek() {
            return Err("waiting for room on the disk of its metadata log");
        }
        if !control.has_caught_up() {
            return Err("waiting for the quorum's leader and its metadata");
        }
        if !shared.config.roles.is_broker() {
            return Ok(());
        }
        let is_unfenced =
            |it: &Broker| it.signals.applied.peek().image.broker(shared.id).is_some_and(|me| !me.is_fenced());
        match self.broker().as_deref().map(|broker| (**broker.signals.phase.peek(), is_unfenced(broker))) {
            None | Some((Phase::Joining, _)) => Err("registering with the controller"),
            Some((Phase::Recovering, _)) => Err("opening its logs"),
            Some((Phase::Serving, true)) => Ok(()),
            Some((Phase::Serving | Phase::Stopped, _)) => Err("fenced by the controller"),
        }
    }

    pub async fn gauges(&self) -> Gauges {
        let shared = &self.0.shared;
        let mut gauges = Gauges::of(shared, &self.0.authenticator);
        if let Some(broker) = self.broker() {
            let Broker { log_dirs, replicas, coordinators, share_leader, .. } = &*broker;
            gauges.broker = Some(BrokerGauges::of(shared, log_dirs, replicas, coordinators, share_leader).await);
        }
        gauges
    }

    /// The replicas here. `None` until a broker has read its directories, and on a node that is none.
    pub fn partitions(&self) -> Option<Vec<Arc<Partition>>> {
        Some(self.broker()?.replicas.all())
    }

    /// Whether this broker has a store, and has yet to hear from it.
    pub fn is_tiering_untried(&self) -> bool {
        self.broker().is_some_and(|broker| broker.tiering.is_untried())
    }

    /// What is wrong with tiered storage here, the worst first.
    pub fn tiering_problems(&self) -> Vec<TieringProblem> {
        self.broker().map(|broker| broker.tiering.problems()).unwrap_or_default()
    }

    /// `None` unless this is a broker with tiered storage.
    pub fn tiering_gauges(&self) -> Option<TieringGauges> {
        self.broker()?.tiering.gauges()
    }

    /// Where strays may be. `None` until a broker has looked through its directories.
    pub fn strays(&self) -> Option<Vec<PathBuf>> {
        if !self.0.shared.config.roles.is_broker() {
            return Some(Vec::new());
        }
        let broker =
            self.broker().filter(|broker| matches!(**broker.signals.phase.peek(), Phase::Serving | Phase::Stopped))?;
        Some(broker.log_dirs.strays())
    }

    pub fn shared(&self) -> &Arc<Shared> {
        &self.0.shared
    }

    /// The broker role, once its directories have been read.
    pub fn broker(&self) -> Option<Arc<Broker>> {
        Option::clone(&self.0.dispatcher.broker.peek())
    }

    /// Whether this request may be handled while earlier ones on its connection wait for replication. Any other
    /// waits for their answers, since it must see their records as committed, as it would on Apache Kafka.
    pub fn may_pipeline(frame: &[u8]) -> bool {
        frame.starts_with(&ApiKey::Produce.code().to_be_bytes())
    }

    /// How fast each address may open connections.
    pub fn connection_rates(&self) -> Arc<ConnectionRates> {
        self.0.policies.connection_rates()
    }

    /// Who has sent the request that starts with `frame`.
    pub fn caller(&self, client: &Client, frame: &[u8]) -> security::Caller {
        security::caller(&self.0.shared, &self.0.policies, client, frame)
    }

    /// Carries out one request, given without its four bytes of size. A connection awaits this before its next one.
    pub fn handle(&self, client: &Arc<Client>, frame: Bytes) -> impl Future<Output = Reply> + Send {
        self.0.dispatcher.handle(client, frame)
    }
}
