//! A node as its host sees it: open, run, hand it requests, stop.

use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use kraftd_auth::quota::Kind;
use kraftd_config::NodeConfig;
use kraftd_log::PatientDisk;
use kraftd_protocol::{ApiKey, ApiVersionsRequest, Message, RequestHeader};

use crate::broker::Broker;
use crate::broker_signals::Phase;
use crate::call::{Call, Client, Reply};
use crate::control::Control;
use crate::gauges::Gauges;
use crate::host::{Host, Lane, Pool};
use crate::keep_reserve::keep_reserve;
use crate::lifecycle::Lifecycle;
use crate::logdirs::LogDirs;
use crate::race::{Winner, race};
use crate::shared::{Fatal, Shared};
use crate::signal::Signal;
use crate::storage::{self, Inspected};
use crate::{api, api_versions, policing, security};

/// A broker, a controller or both. Clones are the same node.
#[derive(Clone)]
pub struct Node(Arc<Parts>);

struct Parts {
    shared: Arc<Shared>,
    /// It holds the directories' locks.
    storage: Inspected,
    control: Control,
    broker: Signal<Option<Arc<Broker>>>,
    stopping: Signal<bool>,
}

impl Node {
    /// Checks the directories. It blocks, and starts no task.
    pub fn open(host: Arc<dyn Host>, config: NodeConfig) -> Result<Self, Fatal> {
        let mut rng = fastrand::Rng::with_seed(host.seed());
        let mut storage = storage::inspect(&PatientDisk::new(host.disk()), &config, &mut rng)
            .map_err(|error| Fatal(error.to_string()))?;
        let last_image = std::mem::take(&mut storage.last_image);
        let shared = Arc::new(Shared::new(host, config, storage.cluster_id.clone(), last_image)?);
        shared.host.load_certificates(&shared.config.controller_listeners, &|| shared.current_settings());
        let control = Control::new(&shared, &storage);
        Ok(Self(Arc::new(Parts { shared, storage, control, broker: Signal::default(), stopping: Signal::default() })))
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
        let Parts { shared, storage, control, stopping, .. } = &*self.0;
        control.start();
        shared.spawn(Lane::Control, policing::follow_metadata(shared.clone()));
        for dir in storage.logs.iter().chain(Some(&storage.metadata).filter(|dir| !storage.logs.contains(dir))) {
            shared.spawn(Lane::Control, keep_reserve(shared.clone(), dir.path.clone()));
        }
        if shared.config.roles.is_broker() {
            let broker = Broker::new(shared, LogDirs::load(shared, storage).await?);
            self.0.broker.set(Some(broker.clone()));
            shared.spawn(Lane::Data, broker.clone().follow_metadata());
            Lifecycle::new(&broker).run(stopping).await?;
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
        if let Some(broker) = self.0.broker.wait_until(|broker| broker.is_some()).await.as_ref() {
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
        let Parts { shared, control, broker, stopping, .. } = &*self.0;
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
        match broker.peek().as_deref().map(|broker| (**broker.signals.phase.peek(), is_unfenced(broker))) {
            None | Some((Phase::Joining, _)) => Err("registering with the controller"),
            Some((Phase::Recovering, _)) => Err("opening its logs"),
            Some((Phase::Serving, true)) => Ok(()),
            Some((Phase::Serving | Phase::Stopped, _)) => Err("fenced by the controller"),
        }
    }

    pub async fn gauges(&self) -> Gauges {
        Gauges::of(&self.0.shared, self.broker()).await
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
        Option::clone(&self.0.broker.peek())
    }

    /// Whether this request may be handled while earlier ones on its connection wait for replication. Any other
    /// waits for their answers, since it must see their records as committed, as it would on Apache Kafka.
    pub fn may_pipeline(frame: &[u8]) -> bool {
        frame.starts_with(&ApiKey::Produce.code().to_be_bytes())
    }

    /// Who has sent the request that starts with `frame`.
    pub fn caller(&self, client: &Client, frame: &[u8]) -> security::Caller {
        security::caller(&self.0.shared, client, frame)
    }

    /// Carries out one request, given without its four bytes of size. A connection awaits this before its next one.
    pub async fn handle(&self, client: &Arc<Client>, frame: Bytes) -> Reply {
        let shared = &self.0.shared;
        let connection = client;
        let client = match security::authenticate(shared, client, &frame).await {
            Ok(client) => client,
            Err(reply) => return reply,
        };
        let (header, body) = match RequestHeader::decode(frame.clone()) {
            Ok(request) => request,
            Err(error) => return Reply::Close(format!("a request's header cannot be read: {error}")),
        };
        let mut call = Call::new(shared, client, header, frame);
        if call.on_controller && call.header.key == ApiKey::ApiVersions {
            self.0.control.note_greeting(connection, call.client_id());
        }
        if !security::is_metered(shared, &call) {
            return self.dispatch(&call, body).await;
        }
        call.throttle = security::charge(shared, &call, Kind::RequestTime, 0.0);
        security::metered(shared, &call, self.dispatch(&call, body)).await
    }

    async fn dispatch(&self, call: &Call, body: Bytes) -> Reply {
        let (control, client, on_controller) = (&self.0.control, &call.client, call.on_controller);
        let broker = if on_controller { None } else { self.broker() };
        if call.header.key == ApiKey::ApiVersions {
            return self.api_versions(broker.as_deref(), call, body);
        }
        let api = api::find(&call.header);
        let answering = match &broker {
            Some(broker) => api.and_then(|api| api.broker).map(|handler| handler(broker, call, body)),
            None => api.and_then(|api| api.controller).filter(|_| on_controller).map(|it| it(control, call, body)),
        };
        match answering {
            Some(reply) => reply.await,
            None => Reply::Close(format!(
                "the {} listener {} does not serve {} at version {}",
                if on_controller { "controller" } else { "broker" },
                client.listener,
                call.header.key,
                call.version(),
            )),
        }
    }

    fn api_versions(&self, broker: Option<&Broker>, call: &Call, body: Bytes) -> Reply {
        if !ApiVersionsRequest::VERSIONS.contains(call.version()) {
            return Reply::Now(api_versions::unsupported(call.header.correlation_id));
        }
        match ApiVersionsRequest::decode(body, call.version()) {
            Ok(request) => {
                let response = api_versions::answer(&self.0.shared, broker, call, &request);
                Reply::Now(call.respond::<ApiVersionsRequest>(response))
            }
            Err(error) => api::malformed(call, &error),
        }
    }
}
