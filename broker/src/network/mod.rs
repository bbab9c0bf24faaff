//! The sockets that a node serves: from a listening port to whole requests, and from answers back to bytes.

mod admission;
mod budget;
mod connection;
mod inbox;
mod listener;
mod outbox;
mod page_cache;
mod port;
#[cfg(test)]
mod tests;
mod transport;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use kraftd_config::{BrokerConfig, broker};
use kraftd_node::{Client, Node, Reply};
pub use listener::Entrance;
pub use port::Port;

use crate::host::Threads;
use crate::metrics::Traffic;
use admission::Admission;
use budget::Budget;
use listener::Complaints;

const COLD_READERS: usize = 4;

/// What answers requests: a node, or a stand-in in this module's tests.
pub trait Service: Send + Sync + 'static {
    fn handle(&self, client: &Arc<Client>, frame: Bytes) -> impl Future<Output = Reply> + Send;

    /// Whether the request that starts with `frame` may be handled while earlier answers are still to come.
    fn may_pipeline(frame: &[u8]) -> bool;

    /// The settings as they are now.
    fn settings(&self) -> BrokerConfig;
}

impl Service for Node {
    fn handle(&self, client: &Arc<Client>, frame: Bytes) -> impl Future<Output = Reply> + Send {
        Node::handle(self, client, frame)
    }

    fn may_pipeline(frame: &[u8]) -> bool {
        Node::may_pipeline(frame)
    }

    fn settings(&self) -> BrokerConfig {
        self.shared().settings(&self.shared().metadata.peek().image)
    }
}

/// What the connections of one lane share. The lanes share nothing, so clients cannot crowd out the quorum.
pub struct Network {
    max_request_bytes: usize,
    /// The same for a client that has not logged in.
    max_login_bytes: usize,
    max_idle: Option<Duration>,
    /// How long a client has for the TLS handshake, and then for SASL.
    login_time: Duration,
    budget: Budget,
    /// How long a client may take over a large request while others need the memory that it holds.
    patience: Duration,
    admission: Admission,
    /// Send the file regions that may have left the page cache.
    cold_readers: Threads,
    complaints: Complaints,
    traffic: Arc<Traffic>,
}

/// How much of the machine a lane's connections may take.
pub struct Allowance {
    pub connections: usize,
    pub request_bytes: usize,
}

impl Network {
    pub fn new(settings: &BrokerConfig, allowance: Allowance, traffic: Arc<Traffic>) -> io::Result<Self> {
        let queued = usize::try_from(settings.get(broker::QUEUED_MAX_REQUEST_BYTES)).ok().filter(|bytes| *bytes > 0);
        Ok(Self {
            max_request_bytes: settings.get(broker::SOCKET_REQUEST_MAX_BYTES).try_into().unwrap_or_default(),
            max_login_bytes: settings.get(broker::SASL_SERVER_MAX_RECEIVE_SIZE).try_into().unwrap_or_default(),
            max_idle: u64::try_from(settings.get(broker::CONNECTIONS_MAX_IDLE_MS)).ok().map(Duration::from_millis),
            budget: Budget::new(queued.unwrap_or(allowance.request_bytes), traffic.request_memory.clone()),
            login_time: Duration::from_secs(30),
            patience: Duration::from_secs(10),
            admission: Admission::new(allowance.connections),
            cold_readers: Threads::start("cold-reads", COLD_READERS)?,
            complaints: Complaints::default(),
            traffic,
        })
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
