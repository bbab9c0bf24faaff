//! One request on its way through a node: who sent it, and what the connection gets back.

use std::fmt;
use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use futures::future::BoxFuture;
use kraftd_config::SecurityProtocol;
use kraftd_protocol::{Message, Request, RequestHeader, encode_response};
use kraftd_wire::Frame;
use parking_lot::Mutex;

use crate::security::{Access, Session};
use crate::shared::Shared;
use crate::signal::Signal;

/// Who a client is.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Principal {
    pub kind: String,
    pub name: String,
}

impl Principal {
    /// Whoever connects to a listener without authentication.
    pub fn anonymous() -> Self {
        Self::user("ANONYMOUS")
    }

    pub fn user(name: impl Into<String>) -> Self {
        Self { kind: "User".to_owned(), name: name.into() }
    }
}

impl fmt::Display for Principal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.kind, self.name)
    }
}

/// The other end of a connection.
pub struct Client {
    /// The name of the listener that accepted it, in capitals.
    pub listener: String,
    pub address: SocketAddr,
    pub principal: Principal,
    pub(crate) needs_sasl: bool,
    pub(crate) session: Mutex<Session>,
    /// Why the node has ended the connection.
    expulsion: Signal<Option<String>>,
    /// Is dropped when the connection has ended.
    pub(crate) keepsake: OnceLock<Box<dyn Send + Sync>>,
}

impl Client {
    /// A new connection. `principal` is what its transport shows, and counts unless `protocol` has SASL.
    pub fn new(listener: String, address: SocketAddr, protocol: SecurityProtocol, principal: Principal) -> Self {
        Self { needs_sasl: protocol.has_sasl(), ..Self::known(listener, address, principal) }
    }

    /// A client that has nothing left to prove.
    pub fn known(listener: String, address: SocketAddr, principal: Principal) -> Self {
        Self {
            listener,
            address,
            principal,
            needs_sasl: false,
            session: Mutex::default(),
            expulsion: Signal::default(),
            keepsake: OnceLock::new(),
        }
    }

    pub fn is_authenticated(&self) -> bool {
        !self.needs_sasl || self.session.lock().is_established()
    }

    pub(crate) fn expel(&self, reason: String) {
        self.expulsion.set(Some(reason));
    }

    /// Ends, with the reason, when the connection must close at once. Answers that it is owed are not sent.
    pub async fn expelled(&self) -> String {
        if !self.needs_sasl {
            return std::future::pending().await;
        }
        Option::clone(&*self.expulsion.wait_until(|reason| reason.is_some()).await).unwrap_or_default()
    }
}

/// A request, apart from its decoded body.
#[derive(Clone)]
pub struct Call {
    pub client: Arc<Client>,
    pub header: RequestHeader,
    /// The request as it arrived, for forwarding.
    pub frame: Bytes,
    pub on_controller: bool,
    /// Whether it came in an Envelope.
    pub forwarded: bool,
    pub access: Access,
    /// How long the client's quotas make it wait.
    pub throttle: Duration,
}

impl Call {
    pub(crate) fn new(shared: &Shared, client: Arc<Client>, header: RequestHeader, frame: Bytes) -> Self {
        let on_controller = shared.config.controller_listeners.iter().any(|it| it.name == client.listener);
        let access = Access::of(shared, &client, header.key);
        Self { client, header, frame, on_controller, forwarded: false, access, throttle: Duration::ZERO }
    }

    pub fn version(&self) -> i16 {
        self.header.version
    }

    pub fn client_id(&self) -> &str {
        self.header.client_id.as_deref().unwrap_or_default()
    }

    /// Encodes the answer to this call.
    pub fn respond<R: Request>(&self, response: R::Response) -> Response {
        self.respond_after::<R>(response, self.throttle)
    }

    /// The same, with a `throttle` that the handler has worked out.
    pub fn respond_after<R: Request>(&self, mut response: R::Response, throttle: Duration) -> Response {
        response.set_throttle_ms(throttle.as_millis().try_into().unwrap_or(i32::MAX));
        Response { throttle, ..encode_response::<R>(&response, self.header.version, self.header.correlation_id).into() }
    }
}

/// An answer, ready to be sent.
#[derive(Debug)]
pub struct Response {
    pub frame: Frame,
    /// How long the connection is not read after this answer has been sent (KIP-219).
    pub throttle: Duration,
    /// Whether the frame's file regions may have left the page cache, so that sending them could block.
    pub cold: bool,
    /// Whether the time that it took counts against no quota, as replication's does not.
    pub(crate) exempt: bool,
}

impl From<Frame> for Response {
    fn from(frame: Frame) -> Self {
        Self { frame, throttle: Duration::ZERO, cold: false, exempt: false }
    }
}

/// What a connection does about a request whose effects have taken place.
pub enum Reply {
    Now(Response),
    /// The answer waits for replication. Further requests that may be pipelined are handled meanwhile.
    Later(BoxFuture<'static, Response>),
    /// The client asked for no answer.
    Nothing,
    /// The connection ends after this answer, for this reason.
    Last(Response, String),
    /// The connection ends after the earlier answers, for this reason.
    Close(String),
}
