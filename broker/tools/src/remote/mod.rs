//! A running cluster as the tools reach it: which node is asked what, for how long, and what a user is
//! advised when none answers. The calls themselves are `kraftd_client`'s.

mod contact;
pub mod groups;
pub mod member;
pub mod offsets;
pub mod quorum;
pub mod settings;
mod target;
pub mod transactions;
mod view;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use kraftd_client::admin::{Verdict, verdict_of};
use kraftd_client::{Cause, Connection, Options, timeout_ms_within};
use kraftd_protocol::{ApiKey, Request};
use kraftd_wire::{ApiError, Endpoint, ErrorCode, NodeId};

use contact::Contact;
use target::Routes;
pub use target::{LoadTls, NodeFile, Route, Target};
pub use view::{Partition, Topic, View};

const RETRY_PAUSE: Duration = Duration::from_millis(200);
/// The last version of Produce and of Fetch that names topics. Later ones know them by id alone.
const LAST_VERSION_WITH_NAMES: i16 = 12;

/// Connections are opened when they are first needed, and again after a failure.
pub struct Cluster {
    routes: Routes,
    /// How long one request may take, and how long a passing fault is waited out.
    pub timeout: Duration,
    contact: Cell<Contact>,
    /// As last advertised.
    addresses: RefCell<BTreeMap<NodeId, Endpoint>>,
    /// Those that carry no request now. The one to a bootstrap server has no id.
    idle: RefCell<BTreeMap<Option<NodeId>, Connection>>,
}

impl Cluster {
    pub fn new(target: &Target, tls: LoadTls) -> Result<Self> {
        let timeout = Duration::from_secs(target.timeout.into());
        Ok(Self {
            routes: target.routes(tls)?,
            timeout,
            contact: Cell::new(Contact::NotTried),
            addresses: RefCell::default(),
            idle: RefCell::default(),
        })
    }

    pub fn brokers(&self) -> Result<&Route> {
        self.routes.brokers.as_ref().context("This command asks brokers. Give --bootstrap-server.")
    }

    pub fn controllers(&self) -> Option<&Route> {
        self.routes.controllers.as_ref()
    }

    /// From now on begins only at these addresses.
    pub fn narrow_to(&mut self, endpoints: Vec<Endpoint>) {
        self.routes.brokers.iter_mut().for_each(|route| route.endpoints.clone_from(&endpoints));
    }

    /// Closes the idle connections, so that the next call may reach another broker.
    pub fn hang_up(&self) {
        self.idle.borrow_mut().clear();
    }

    /// For a Produce's own `timeout_ms`.
    pub fn timeout_ms(&self) -> i32 {
        timeout_ms_within(self.timeout)
    }

    fn options(&self, route: &Route) -> Options {
        let connect_timeout = self.timeout.min(route.options.connect_timeout);
        Options { request_timeout: self.timeout, connect_timeout, ..route.options.clone() }
    }

    pub async fn open(&self, route: &Route, endpoint: &Endpoint) -> Result<Connection> {
        Connection::open(endpoint, &self.options(route)).await.map_err(with_advice)
    }

    /// Makes `call` on any broker. It fails if none answers, and otherwise gives that broker's verdict.
    pub async fn ask<T>(
        &self,
        call: impl AsyncFnOnce(&mut Connection) -> Result<T, kraftd_client::Error>,
    ) -> Result<Verdict<T>> {
        self.ask_at(None, call).await
    }

    /// The same on one broker, at the address that the last [`Cluster::view`] gave.
    pub async fn ask_broker<T>(
        &self,
        broker: NodeId,
        call: impl AsyncFnOnce(&mut Connection) -> Result<T, kraftd_client::Error>,
    ) -> Result<Verdict<T>> {
        self.ask_at(Some(broker), call).await.with_context(|| format!("broker {broker}"))
    }

    /// The same for a call that may rightly take as long as `timeout`. It has a connection of its own.
    async fn ask_broker_within<T>(
        &self,
        broker: NodeId,
        timeout: Duration,
        call: impl AsyncFnOnce(&mut Connection) -> Result<T, kraftd_client::Error>,
    ) -> Result<T> {
        let options = Options { request_timeout: timeout, ..self.options(self.brokers()?) };
        let mut connection = Connection::open(&self.address_of(broker)?, &options).await.map_err(with_advice)?;
        call(&mut connection).await.map_err(with_advice)
    }

    /// Makes a call that brokers and the active controller both serve, on a broker if there is a way to one.
    pub async fn administer<T>(
        &self,
        call: impl AsyncFnOnce(&mut Connection) -> Result<T, kraftd_client::Error>,
    ) -> Result<T> {
        if self.routes.brokers.is_some() { Ok(self.ask(call).await??) } else { self.ask_quorum(call).await }
    }

    /// Sends a Produce or a Fetch that names its topics. The answer's error codes are the caller's to read.
    pub async fn call_leader<R: Request>(&self, leader: NodeId, request: &R) -> Result<R::Response> {
        let call = async |broker: &mut Connection| {
            let version = broker.version::<R>()?.min(LAST_VERSION_WITH_NAMES);
            broker.call_at(version, request).await
        };
        Ok(self.ask_broker(leader, call).await??)
    }

    async fn ask_at<T>(
        &self,
        broker: Option<NodeId>,
        call: impl AsyncFnOnce(&mut Connection) -> Result<T, kraftd_client::Error>,
    ) -> Result<Verdict<T>> {
        let mut connection = self.take_connection(broker).await?;
        let outcome = call(&mut connection).await;
        if !connection.is_broken() {
            self.idle.borrow_mut().insert(broker, connection);
        }
        verdict_of(outcome).map_err(with_advice)
    }

    async fn take_connection(&self, broker: Option<NodeId>) -> Result<Connection> {
        let idle = self.idle.borrow_mut().remove(&broker);
        match (idle, broker) {
            (Some(connection), _) => Ok(connection),
            (None, None) => self.bootstrap().await,
            (None, Some(broker)) => self.open(self.brokers()?, &self.address_of(broker)?).await,
        }
    }

    fn address_of(&self, broker: NodeId) -> Result<Endpoint> {
        let address = self.addresses.borrow().get(&broker).cloned();
        Ok(address.ok_or_else(|| ErrorCode::LEADER_NOT_AVAILABLE.with("it is not running"))?)
    }

    /// Runs `attempt` until it works or fails for good, waiting out what passes, such as a change of leader.
    pub async fn patiently<T>(&self, mut attempt: impl AsyncFnMut() -> Result<T>) -> Result<T> {
        let deadline = Instant::now() + self.timeout;
        loop {
            match attempt().await {
                Err(error) if may_pass(&error) && Instant::now() < deadline => tokio::time::sleep(RETRY_PAUSE).await,
                outcome => return outcome,
            }
            // Addresses change too. A failure here shows in the next attempt.
            _ = self.view_of(&[], false).await;
        }
    }
}

fn may_pass(error: &anyhow::Error) -> bool {
    let cause = error.downcast_ref::<kraftd_client::Error>().map(|error| &error.cause);
    code_of(error).is_some_and(ErrorCode::is_retriable)
        || matches!(cause, Some(Cause::Connect(_) | Cause::Closed { .. } | Cause::Io { .. }))
}

/// The code with which a node refused, if one did.
pub fn code_of(error: &anyhow::Error) -> Option<ErrorCode> {
    error.downcast_ref::<ApiError>().map(|error| error.code)
}

/// A listener that wants TLS or a login says so only by hanging up, or in bytes that are not Kafka's.
fn with_advice(error: kraftd_client::Error) -> anyhow::Error {
    let advice = match error.cause {
        Cause::TooLarge { api: ApiKey::ApiVersions, .. } | Cause::Closed { api: ApiKey::ApiVersions } => {
            "if the listener has TLS, give --command-config with security.protocol and the certificates"
        }
        Cause::Closed { api: ApiKey::Metadata | ApiKey::DescribeCluster } => {
            "if the listener has SASL, give --command-config with security.protocol and a login"
        }
        _ => return error.into(),
    };
    anyhow::Error::from(error).context(advice)
}

/// The one answer to a request about one thing.
pub fn only<T>(answers: Vec<T>) -> Result<T> {
    answers.into_iter().next().context("the node's answer leaves out what was asked for")
}
