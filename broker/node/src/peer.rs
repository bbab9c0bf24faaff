//! Requests to one other node, over a connection that is made when it is needed.

use std::io;
use std::sync::Arc;

use kraftd_protocol::{ApiKey, ApiVersionsRequest, ApiVersionsResponse, Request, Versions};
use kraftd_protocol::{decode_response, encode_request};
use kraftd_wire::{DecodeError, Endpoint, ErrorCode, Instant, Uuid};

use crate::host::Link;
use crate::security::{login_for, note_refusal};
use crate::shared::Shared;

/// Every Kafka since 3.9 serves this version, and it shows features whose lowest level is 0.
const API_VERSIONS_VERSION: i16 = 4;

/// The purposes of the connections that show a controller that this broker's process lives.
pub(crate) const HEARTBEAT: &str = "heartbeat";
pub(crate) const LINE: &str = "line";

/// The process that has opened such a connection, from the client id of its ApiVersions.
pub(crate) fn incarnation_in(client_id: &str) -> Option<Uuid> {
    client_id.strip_prefix("kraftd-")?.split_once('@')?.1.parse().ok()
}

/// A request that got no answer. Except after `Connect` and `Unsupported`, it may have taken effect.
#[derive(Debug, thiserror::Error)]
pub enum PeerError {
    #[error("cannot connect: {0}")]
    Connect(io::Error),
    #[error("the connection broke: {0}")]
    Broken(io::Error),
    #[error("no answer came in time")]
    TimedOut,
    #[error("it serves no version of {0} that this node can send")]
    Unsupported(ApiKey),
    #[error("it refused ApiVersions with {0}")]
    Handshake(ErrorCode),
    #[error("this node cannot log in there: {0}")]
    Login(String),
    #[error("its answer cannot be read: {0}")]
    Malformed(#[from] DecodeError),
    #[error("it answered another request than the one sent")]
    WrongAnswer,
}

impl PeerError {
    /// Whether the host was reached and nothing listens on the port.
    pub fn is_refused(&self) -> bool {
        matches!(self, Self::Connect(error) if error.kind() == io::ErrorKind::ConnectionRefused)
    }
}

pub(crate) struct Connection {
    link: Box<dyn Link>,
    client_id: String,
    correlation_id: i32,
    served: ApiVersionsResponse,
    /// Before its SASL session ends.
    usable_until: Instant,
}

impl Connection {
    pub(crate) async fn exchange<R: Request>(
        &mut self,
        shared: &Shared,
        request: &R,
        version: i16,
        deadline: Instant,
    ) -> Result<R::Response, PeerError> {
        self.correlation_id = self.correlation_id.checked_add(1).unwrap_or(0);
        let frame = encode_request(request, version, self.correlation_id, Some(&self.client_id));
        let answer = shared.until(deadline, self.link.exchange(frame)).await;
        let answer = answer.ok_or(PeerError::TimedOut)?.map_err(PeerError::Broken)?;
        let (correlation_id, response) = decode_response::<R>(answer, version)?;
        if correlation_id == self.correlation_id { Ok(response) } else { Err(PeerError::WrongAnswer) }
    }
}

/// One request at a time. A call that fails or is dropped closes the connection, and the next one reconnects.
pub struct Peer {
    shared: Arc<Shared>,
    listener: String,
    endpoint: Endpoint,
    purpose: &'static str,
    connection: Option<Connection>,
}

impl Peer {
    /// A controller's listener. `purpose` goes into the client id, for the other node's logs.
    pub fn controller(shared: &Arc<Shared>, endpoint: Endpoint, purpose: &'static str) -> Self {
        let listener = shared.config.controller_listener_name.clone();
        Self { shared: shared.clone(), listener, endpoint, purpose, connection: None }
    }

    /// A broker's inter-broker listener.
    pub fn broker(shared: &Arc<Shared>, endpoint: Endpoint, purpose: &'static str) -> Self {
        Self {
            listener: shared.config.inter_broker_listener_name.clone(),
            ..Self::controller(shared, endpoint, purpose)
        }
    }

    pub fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    /// Connects if need be, and gives what the other node said that it serves.
    pub async fn connect(&mut self, deadline: Instant) -> Result<&ApiVersionsResponse, PeerError> {
        let connection = self.take_connection(deadline).await?;
        Ok(&self.connection.insert(connection).served)
    }

    /// What the other node said that it serves, while it is connected.
    pub fn served(&self) -> Option<&ApiVersionsResponse> {
        self.connection.as_ref().map(|connection| &connection.served)
    }

    /// Ends when there is no connection any more.
    pub async fn closed(&mut self) {
        if let Some(connection) = &mut self.connection {
            connection.link.closed().await;
        }
        self.connection = None;
    }

    /// Sends `request` at the newest version that both nodes have.
    pub async fn call<R: Request>(&mut self, request: &R, deadline: Instant) -> Result<R::Response, PeerError> {
        let version = self.version_of::<R>(deadline).await?;
        self.call_at(request, version, deadline).await
    }

    /// The newest version of `R` that both nodes have, for a request whose fields depend on it.
    pub async fn version_of<R: Request>(&mut self, deadline: Instant) -> Result<i16, PeerError> {
        let served = self.connect(deadline).await?.api_keys.iter().find(|api| api.api_key == R::KEY.code());
        let both =
            served.and_then(|api| R::VERSIONS.intersect(Versions { min: api.min_version, max: api.max_version }));
        both.map(|versions| versions.max).ok_or(PeerError::Unsupported(R::KEY))
    }

    pub async fn call_at<R: Request>(
        &mut self,
        request: &R,
        version: i16,
        deadline: Instant,
    ) -> Result<R::Response, PeerError> {
        let mut connection = self.take_connection(deadline).await?;
        let response = connection.exchange(&self.shared, request, version, deadline).await?;
        self.connection = Some(connection);
        Ok(response)
    }

    async fn take_connection(&mut self, deadline: Instant) -> Result<Connection, PeerError> {
        let shared = &self.shared;
        if let Some(connection) = self.connection.take().filter(|it| shared.now().instant < it.usable_until) {
            return Ok(connection);
        }
        let connecting = shared.until(deadline, shared.host.connect(Some(&self.listener), &self.endpoint));
        let client_id = format!("kraftd-{}-{}", shared.id, self.purpose);
        let is_line = [HEARTBEAT, LINE].contains(&self.purpose);
        let mut connection = Connection {
            link: connecting.await.unwrap_or(Err(io::ErrorKind::TimedOut.into())).map_err(PeerError::Connect)?,
            client_id: if is_line { format!("{client_id}@{}", shared.incarnation_id) } else { client_id.clone() },
            correlation_id: 0,
            served: ApiVersionsResponse::default(),
            usable_until: Instant::NEVER,
        };
        let hello = ApiVersionsRequest {
            client_software_name: "kraftd".to_owned(),
            client_software_version: env!("CARGO_PKG_VERSION").to_owned(),
            ..Default::default()
        };
        connection.served = connection.exchange(shared, &hello, API_VERSIONS_VERSION, deadline).await?;
        connection.client_id = client_id;
        connection.served.error_code.into_result().map_err(PeerError::Handshake)?;
        if let Some(login) = login_for(shared, &self.listener, &self.endpoint) {
            let presented = login.present(shared, &mut connection, deadline).await;
            if matches!(presented, Err(PeerError::Login(_))) {
                note_refusal(shared, &self.listener, &self.endpoint, &login);
            }
            // A retry seldom mends this, and those who retry would not mention it.
            let warn =
                |error: &PeerError| tracing::warn!(peer = %self.endpoint, %error, "Authentication with a peer failed");
            connection.usable_until = presented.inspect_err(warn)?;
        }
        Ok(connection)
    }
}
