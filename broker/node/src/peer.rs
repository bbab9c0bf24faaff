//! Requests to one other node, over a connection that is made when it is needed.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use kraftd_client::session::{Fault, Login, LoginFailure, Session, Transport};
use kraftd_protocol::{ApiKey, ApiVersionsResponse, Request, Versions};
use kraftd_wire::{DecodeError, Endpoint, ErrorCode, Instant, Uuid};

use crate::host::Link;
use crate::security::Realms;
use crate::shared::Shared;

/// Every Kafka since 3.9 serves this version, and it shows features whose lowest level is 0.
const GREETING_VERSIONS: Versions = Versions { min: 4, max: 4 };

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
    Malformed(DecodeError),
    #[error("it answered another request than the one sent")]
    WrongAnswer,
}

impl PeerError {
    /// Whether the host was reached and nothing listens on the port.
    pub fn is_refused(&self) -> bool {
        matches!(self, Self::Connect(error) if error.kind() == io::ErrorKind::ConnectionRefused)
    }
}

impl From<Fault> for PeerError {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Unsupported(api) => Self::Unsupported(api),
            Fault::Greeting(code) => Self::Handshake(code),
            Fault::Login { failure, .. } => Self::Login(match failure {
                LoginFailure::Mechanism { code, .. } => code.to_string(),
                LoginFailure::Refused(error) => error.to_string(),
                LoginFailure::Distrusted(error) => error.to_string(),
            }),
            Fault::Undecodable { error, .. } => Self::Malformed(error),
            Fault::WrongAnswer { .. } => Self::WrongAnswer,
        }
    }
}

struct Connection {
    link: Box<dyn Link>,
    session: Session,
    /// Before its SASL session ends.
    usable_until: Instant,
}

/// A link whose answers must come before a deadline on the host's clock.
struct TimedLink<'a> {
    link: &'a mut dyn Link,
    shared: &'a Shared,
    deadline: Instant,
}

impl Transport for TimedLink<'_> {
    type Error = PeerError;

    async fn exchange(&mut self, _: ApiKey, request: Bytes) -> Result<Bytes, PeerError> {
        let answer = self.shared.until(self.deadline, self.link.exchange(request)).await;
        answer.ok_or(PeerError::TimedOut)?.map_err(PeerError::Broken)
    }
}

/// What a node needs in order to reach another and log in there.
#[derive(Clone)]
pub struct Dialer {
    pub(crate) shared: Arc<Shared>,
    realms: Arc<Realms>,
}

impl Dialer {
    pub(crate) fn new(shared: &Arc<Shared>, realms: &Arc<Realms>) -> Self {
        Self { shared: shared.clone(), realms: realms.clone() }
    }
}

/// One request at a time. A call that fails or is dropped closes the connection, and the next one reconnects.
pub struct Peer {
    shared: Arc<Shared>,
    realms: Arc<Realms>,
    listener: String,
    endpoint: Endpoint,
    purpose: &'static str,
    connection: Option<Connection>,
}

impl Peer {
    /// A controller's listener. `purpose` goes into the client id, for the other node's logs.
    pub fn controller(dialer: &Dialer, endpoint: Endpoint, purpose: &'static str) -> Self {
        let Dialer { shared, realms } = dialer.clone();
        let listener = shared.config.controller_listener_name.clone();
        Self { shared, realms, listener, endpoint, purpose, connection: None }
    }

    /// A broker's inter-broker listener.
    pub fn broker(dialer: &Dialer, endpoint: Endpoint, purpose: &'static str) -> Self {
        Self {
            listener: dialer.shared.config.inter_broker_listener_name.clone(),
            ..Self::controller(dialer, endpoint, purpose)
        }
    }

    pub fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    /// Connects if need be, and gives what the other node said that it serves.
    pub async fn connect(&mut self, deadline: Instant) -> Result<&ApiVersionsResponse, PeerError> {
        let connection = self.take_connection(deadline).await?;
        Ok(self.connection.insert(connection).session.served())
    }

    /// What the other node said that it serves, while it is connected.
    pub fn served(&self) -> Option<&ApiVersionsResponse> {
        self.connection.as_ref().map(|connection| connection.session.served())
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
        let connection = self.take_connection(deadline).await?;
        Ok(self.connection.insert(connection).session.version::<R>()?)
    }

    pub async fn call_at<R: Request>(
        &mut self,
        request: &R,
        version: i16,
        deadline: Instant,
    ) -> Result<R::Response, PeerError> {
        let mut connection = self.take_connection(deadline).await?;
        let mut link = TimedLink { link: &mut *connection.link, shared: &self.shared, deadline };
        let response = connection.session.call_at(&mut link, version, request).await?;
        self.connection = Some(connection);
        Ok(response)
    }

    async fn take_connection(&mut self, deadline: Instant) -> Result<Connection, PeerError> {
        match self.connection.take().filter(|it| self.shared.now().instant < it.usable_until) {
            Some(connection) => Ok(connection),
            None => self.open(deadline).await,
        }
    }

    async fn open(&self, deadline: Instant) -> Result<Connection, PeerError> {
        let shared = &*self.shared;
        let connected = shared.until(deadline, shared.host.connect(Some(&self.listener), &self.endpoint)).await;
        let mut link = connected.unwrap_or(Err(io::ErrorKind::TimedOut.into())).map_err(PeerError::Connect)?;
        let mut timed = TimedLink { link: &mut *link, shared, deadline };

        let client_id = format!("kraftd-{}-{}", shared.id, self.purpose);
        let is_line = [HEARTBEAT, LINE].contains(&self.purpose);
        let greeting_id = if is_line { format!("{client_id}@{}", shared.incarnation_id) } else { client_id.clone() };
        let mut session = Session::new(greeting_id);
        session.greet(&mut timed, GREETING_VERSIONS).await?;
        session.client_id = client_id;

        let usable_until = match self.realms.login_for(&self.listener, &self.endpoint) {
            Some(own) => self.log_in(&mut session, &mut timed, &own.login).await?,
            None => Instant::NEVER,
        };
        Ok(Connection { link, session, usable_until })
    }

    /// Gives the time until which the connection may be used: well before the other node would close it.
    async fn log_in(
        &self,
        session: &mut Session,
        link: &mut TimedLink<'_>,
        login: &Login,
    ) -> Result<Instant, PeerError> {
        let shared = &*self.shared;
        match session.log_in(link, login, || shared.entropy()).await {
            Ok(Some(lifetime)) => Ok(shared.after(lifetime / 10 * 8)),
            Ok(None) => Ok(Instant::NEVER),
            Err(error) => {
                if matches!(error, PeerError::Login(_)) {
                    self.realms.note_refusal(&self.listener, &self.endpoint, login);
                }
                // A retry seldom mends this, and those who retry would not mention it.
                tracing::warn!(peer = %self.endpoint, %error, "Authentication with a peer failed");
                Err(error)
            }
        }
    }
}
