//! A node's connections: who gets in, from bytes to whole requests, and from answers back to bytes.
//!
//! Sockets and the clock come through the traits in [`world`], so the binary and the simulator run the same loop.

#![deny(clippy::disallowed_methods, clippy::disallowed_types)]

mod activity;
mod admission;
mod budget;
mod connection;
mod entrance;
mod inbox;
mod outbox;
mod pace;
mod traffic;
pub mod world;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
pub use entrance::Entrance;
pub use inbox::BUFFER_BYTES;
use kraftd_config::{BrokerConfig, broker};
use kraftd_node::{Caller, Client, ConnectionRates, Node, Reply};
pub use outbox::MAX_WAITING;
pub use traffic::Traffic;

use admission::Admission;
use budget::Budget;
use entrance::Complaints;
use pace::Pace;
use world::Runtime;

/// What answers requests: a node, or a stand-in in tests.
pub trait Service: Send + Sync + 'static {
    fn handle(&self, client: &Arc<Client>, frame: Bytes) -> impl Future<Output = Reply> + Send;

    /// Whether the request that starts with `frame` may be handled while earlier answers are still to come.
    fn may_pipeline(frame: &[u8]) -> bool;

    /// Who has sent the request that starts with `frame`.
    fn caller(&self, client: &Client, frame: &[u8]) -> Caller;

    /// The settings as they are now.
    fn settings(&self) -> BrokerConfig;

    /// How fast each address may open connections.
    fn connection_rates(&self) -> Arc<ConnectionRates>;
}

impl Service for Node {
    fn handle(&self, client: &Arc<Client>, frame: Bytes) -> impl Future<Output = Reply> + Send {
        Node::handle(self, client, frame)
    }

    fn may_pipeline(frame: &[u8]) -> bool {
        Node::may_pipeline(frame)
    }

    fn caller(&self, client: &Client, frame: &[u8]) -> Caller {
        Node::caller(self, client, frame)
    }

    fn settings(&self) -> BrokerConfig {
        self.shared().current_settings()
    }

    fn connection_rates(&self) -> Arc<ConnectionRates> {
        Node::connection_rates(self)
    }
}

/// What the connections of one lane share. The lanes share nothing, so clients cannot crowd out the quorum.
pub struct Network {
    runtime: Arc<dyn Runtime>,
    max_request_bytes: usize,
    /// The same for a client that has not logged in.
    max_login_bytes: usize,
    max_idle: Option<Duration>,
    /// How long a client has for the TLS handshake, and then for SASL.
    pub login_time: Duration,
    /// How long a client may take over a large request while others need the memory that it holds.
    pub patience: Duration,
    budget: Budget,
    /// For the large requests of nodes, which must not wait for those of clients.
    nodes_budget: Budget,
    admission: Arc<Admission>,
    pace: Pace,
    complaints: Complaints,
    pub traffic: Arc<Traffic>,
}

/// How much of the machine a lane's connections may take.
#[derive(Debug, Clone, Copy)]
pub struct Allowance {
    /// For whoever comes.
    pub connections: usize,
    /// Further ones, which are kept for nodes and the operator.
    pub reserved_connections: usize,
    pub request_bytes: usize,
}

impl Network {
    pub fn new(
        runtime: Arc<dyn Runtime>,
        settings: &BrokerConfig,
        allowance: Allowance,
        traffic: Arc<Traffic>,
    ) -> Self {
        let queued = usize::try_from(settings.get(broker::QUEUED_MAX_REQUEST_BYTES)).ok().filter(|bytes| *bytes > 0);
        let request_bytes = queued.unwrap_or(allowance.request_bytes);
        Self {
            runtime,
            max_request_bytes: settings.get(broker::SOCKET_REQUEST_MAX_BYTES).try_into().unwrap_or_default(),
            max_login_bytes: settings.get(broker::SASL_SERVER_MAX_RECEIVE_SIZE).try_into().unwrap_or_default(),
            max_idle: u64::try_from(settings.get(broker::CONNECTIONS_MAX_IDLE_MS)).ok().map(Duration::from_millis),
            login_time: Duration::from_secs(30),
            patience: Duration::from_secs(10),
            budget: Budget::new(request_bytes, traffic.request_memory.clone()),
            nodes_budget: Budget::new(request_bytes.div_ceil(8), traffic.request_memory.clone()),
            admission: Admission::new(allowance.connections, allowance.reserved_connections),
            pace: Pace::new(settings),
            complaints: Complaints::default(),
            traffic,
        }
    }

    /// Whether clients' large requests hold all the memory that they may.
    pub fn is_short_of_memory(&self) -> bool {
        self.budget.is_spent()
    }

    async fn sleep(&self, duration: Duration) {
        self.runtime.sleep_until(self.runtime.now() + duration).await;
    }

    /// What `work` gives, unless it takes longer than `limit`. Work that is ready at once sets no timer.
    async fn within<T>(&self, limit: Duration, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            value = work => Some(value),
            () = self.sleep(limit) => None,
        }
    }
}

/// Why a connection ends.
#[derive(Debug)]
enum End {
    /// The client has gone, or has nothing more to say. That is not worth a line in the log.
    Gone,
    /// The node ends it, for this reason.
    Refused(String),
}

impl From<io::Error> for End {
    fn from(error: io::Error) -> Self {
        use io::ErrorKind::*;
        match error.kind() {
            BrokenPipe | ConnectionAborted | ConnectionReset | HostUnreachable | NotConnected | TimedOut => Self::Gone,
            _ => Self::Refused(error.to_string()),
        }
    }
}
