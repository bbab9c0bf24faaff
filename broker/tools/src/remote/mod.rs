//! A running cluster as the tools reach it: connections to its nodes, and the questions that several tools ask.

pub mod groups;
pub mod offsets;
pub mod quorum;
pub mod settings;
mod target;
mod view;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use kraftd_client::{Cause, Connection, Options};
use kraftd_protocol::{ApiKey, Request};
use kraftd_wire::{ApiError, Endpoint, ErrorCode, NodeId};

use target::Routes;
pub use target::{LoadTls, NodeFile, Route, Target};
pub use view::{Partition, Topic, View};

const RETRY_PAUSE: Duration = Duration::from_millis(200);

/// Connections are opened when they are first needed, and again after a failure.
pub struct Cluster {
    routes: Routes,
    /// How long one request may take, and how long a passing fault is waited out.
    pub timeout: Duration,
    /// As last advertised.
    addresses: RefCell<BTreeMap<NodeId, Endpoint>>,
    /// Those that carry no request now. The one to a bootstrap server has no id.
    idle: RefCell<BTreeMap<Option<NodeId>, Connection>>,
}

impl Cluster {
    pub fn new(target: &Target, tls: LoadTls) -> Result<Self> {
        let timeout = Duration::from_secs(target.timeout.into());
        Ok(Self { routes: target.routes(tls)?, timeout, addresses: RefCell::default(), idle: RefCell::default() })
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

    /// For a request's own `timeout_ms`: a little less than ours, so that the node's verdict arrives first.
    pub fn timeout_ms(&self) -> i32 {
        (self.timeout.as_millis() * 9 / 10).try_into().unwrap_or(i32::MAX)
    }

    pub async fn open(&self, route: &Route, endpoint: &Endpoint) -> Result<Connection> {
        let connect_timeout = self.timeout.min(route.options.connect_timeout);
        let options = Options { request_timeout: self.timeout, connect_timeout, ..route.options.clone() };
        Connection::open(endpoint, &options).await.map_err(with_advice)
    }

    /// The first of `endpoints` that answers, or why each did not.
    pub async fn open_any(&self, route: &Route, endpoints: &[Endpoint]) -> Result<Connection> {
        let mut attempts: FuturesUnordered<_> = endpoints.iter().map(|endpoint| self.open(route, endpoint)).collect();
        let mut failures = Vec::new();
        while let Some(attempt) = attempts.next().await {
            match attempt {
                Ok(connection) => return Ok(connection),
                Err(error) => failures.push(error),
            }
        }
        let last = failures.pop().unwrap_or_else(|| anyhow!("no broker has registered yet"));
        Err(failures.iter().fold(last, |all, failure| all.context(format!("{failure:#}"))))
    }

    async fn bootstrap(&self) -> Result<Connection> {
        let route = self.brokers()?;
        let mut opened = self.open_any(route, &route.endpoints).await;
        if opened.is_err() {
            let others = BTreeSet::from_iter(self.addresses.borrow().values().cloned().chain(route.others()));
            if !others.is_empty() {
                opened = self.open_any(route, &Vec::from_iter(others)).await;
            }
        }
        opened.context("no broker answers")
    }

    /// Asks any broker.
    pub async fn call<R: Request>(&self, request: &R) -> Result<R::Response> {
        self.call_at(None, request).await
    }

    /// Asks one broker, at the address that the last [`Cluster::view`] gave.
    pub async fn call_broker<R: Request>(&self, broker: NodeId, request: &R) -> Result<R::Response> {
        self.call_at(Some(broker), request).await.with_context(|| format!("broker {broker}"))
    }

    async fn call_at<R: Request>(&self, broker: Option<NodeId>, request: &R) -> Result<R::Response> {
        let idle = self.idle.borrow_mut().remove(&broker);
        let mut connection = match (idle, broker) {
            (Some(connection), _) => connection,
            (None, None) => self.bootstrap().await?,
            (None, Some(broker)) => {
                let address = self.addresses.borrow().get(&broker).cloned();
                let address = address.ok_or_else(|| ErrorCode::LEADER_NOT_AVAILABLE.with("it is not running"))?;
                self.open(self.brokers()?, &address).await?
            }
        };
        let served = connection.version::<R>()?;
        // Later versions name topics by id alone, and earlier ones cannot take several groups.
        let version = match (R::KEY, served) {
            (ApiKey::Produce | ApiKey::Fetch, _) => served.min(12),
            (ApiKey::OffsetFetch, ..8) | (ApiKey::FindCoordinator, ..4) => bail!("this needs Kafka 3.0 or later"),
            (ApiKey::OffsetFetch | ApiKey::OffsetCommit, _) => served.min(9),
            _ => served,
        };
        let response = connection.call_at(version, request).await.map_err(with_advice)?;
        self.idle.borrow_mut().insert(broker, connection);
        Ok(response)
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

/// An answer's code and message as a result.
pub fn accept(code: ErrorCode, message: Option<String>) -> Result<(), ApiError> {
    let message = message.filter(|text| !text.is_empty()).map(|text| crate::output::printable(&text));
    if code.is_ok() { Ok(()) } else { Err(ApiError { code, message }) }
}

/// The one answer to a request about one thing.
pub fn only<T>(answers: Vec<T>) -> Result<T> {
    answers.into_iter().next().context("the node's answer leaves out what was asked for")
}

/// Gathers what is said of single partitions under their topics, as requests want it.
pub fn by_topic<'a, T>(
    items: impl IntoIterator<Item = (&'a kraftd_wire::TopicPartition, T)>,
) -> impl Iterator<Item = (String, Vec<T>)> {
    let mut topics = BTreeMap::<String, Vec<T>>::new();
    for (name, item) in items {
        topics.entry(name.topic.to_string()).or_default().push(item);
    }
    topics.into_iter()
}

fn endpoint(host: String, port: i32) -> Endpoint {
    Endpoint::new(host, port.try_into().unwrap_or(0))
}
