//! One request on its way through a node: who sent it, and what the connection gets back.

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::future::BoxFuture;
use kraftd_protocol::{Request, RequestHeader, encode_response};
use kraftd_wire::Frame;

/// Who a client is.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Principal {
    pub kind: String,
    pub name: String,
}

impl Principal {
    /// Whoever connects to a listener without authentication.
    pub fn anonymous() -> Self {
        Self { kind: "User".to_owned(), name: "ANONYMOUS".to_owned() }
    }
}

impl fmt::Display for Principal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.kind, self.name)
    }
}

/// The other end of a connection.
#[derive(Debug, Clone)]
pub struct Client {
    /// The name of the listener that accepted it, in capitals.
    pub listener: String,
    pub address: SocketAddr,
    pub principal: Principal,
}

/// A request, apart from its decoded body.
#[derive(Debug, Clone)]
pub struct Call {
    pub client: Arc<Client>,
    pub header: RequestHeader,
    /// The request as it arrived, for forwarding.
    pub frame: Bytes,
}

impl Call {
    pub fn version(&self) -> i16 {
        self.header.version
    }

    pub fn client_id(&self) -> &str {
        self.header.client_id.as_deref().unwrap_or_default()
    }

    /// Encodes the answer to this call.
    pub fn respond<R: Request>(&self, response: &R::Response) -> Response {
        encode_response::<R>(response, self.header.version, self.header.correlation_id).into()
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
}

impl From<Frame> for Response {
    fn from(frame: Frame) -> Self {
        Self { frame, throttle: Duration::ZERO, cold: false }
    }
}

/// What a connection does about a request whose effects have taken place.
pub enum Reply {
    Now(Response),
    /// The answer waits for replication. Further requests that may be pipelined are handled meanwhile.
    Later(BoxFuture<'static, Response>),
    /// The client asked for no answer.
    Nothing,
    /// The connection ends after the earlier answers, for this reason.
    Close(String),
}
