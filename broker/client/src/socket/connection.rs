//! A session with one node over a socket of its own, with a limit on every wait.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use kraftd_protocol::{ApiKey, ApiVersionsRequest, ApiVersionsResponse, Message, Request};
use kraftd_wire::Endpoint;
use ring::rand::SystemRandom;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::tls_words::explain_tls;
use super::{Cause, Error, Frames, NoneAnswers, ReceiveError, Stream, TokenSource, dial};
use crate::session::{Login, Session, Transport};

/// How a connection names itself, and how much it puts up with.
#[derive(Debug, Clone)]
pub struct Options {
    pub client_id: String,
    pub connect_timeout: Duration,
    /// For one call, from its first byte sent to its last byte received.
    pub request_timeout: Duration,
    pub max_response_bytes: usize,
    /// With it, connections use TLS, and the node's certificate must name the endpoint's host.
    pub tls: Option<Arc<rustls::ClientConfig>>,
    /// With it, a connection logs in by SASL before it is handed out.
    pub login: Option<Login>,
    /// With it, each connection logs in by OAUTHBEARER, with the token of that moment.
    pub tokens: Option<Arc<TokenSource>>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            client_id: "kraftd".to_owned(),
            connect_timeout: Duration::from_secs(5),
            request_timeout: Duration::from_secs(30),
            max_response_bytes: 100 << 20,
            tls: None,
            login: None,
            tokens: None,
        }
    }
}

/// For a request's own `timeout_ms`: a little less than the client waits, so that the node's verdict arrives first.
pub fn timeout_ms_within(request_timeout: Duration) -> i32 {
    (request_timeout.as_millis() * 9 / 10).try_into().unwrap_or(i32::MAX)
}

/// A connection that carries one request at a time. It does not reconnect.
pub struct Connection {
    endpoint: Endpoint,
    session: Session,
    socket: Socket,
}

impl Connection {
    /// Connects, asks which versions the node serves, and logs in.
    pub async fn open(endpoint: &Endpoint, options: &Options) -> Result<Self, Error> {
        let frames = connect(endpoint, options).await.map_err(|error| Error::new(endpoint, Cause::Connect(error)))?;
        Self::begin(frames, endpoint, options).await
    }

    /// Tries all of `endpoints` at once, so that a silent one costs nothing, and keeps the first that answers.
    pub async fn open_any(endpoints: &[Endpoint], options: &Options) -> Result<Self, NoneAnswers> {
        let mut attempts = JoinSet::new();
        for endpoint in endpoints {
            let endpoint = endpoint.clone();
            let options = options.clone();
            attempts.spawn(async move { Self::open(&endpoint, &options).await });
        }
        let mut failures = Vec::new();
        while let Some(Ok(attempt)) = attempts.join_next().await {
            match attempt {
                Ok(connection) => return Ok(connection),
                Err(error) => failures.push(error),
            }
        }
        Err(NoneAnswers(failures))
    }

    /// Speaks over a stream that is already connected to `endpoint`.
    pub async fn over(stream: impl Stream + 'static, endpoint: &Endpoint, options: &Options) -> Result<Self, Error> {
        Self::begin(Frames::new(stream), endpoint, options).await
    }

    async fn begin(frames: Frames, endpoint: &Endpoint, options: &Options) -> Result<Self, Error> {
        let failed = |cause| Error::new(endpoint, cause);
        let mut session = Session::new(options.client_id.clone());
        let mut socket = Socket {
            frames,
            is_broken: false,
            timeout: options.request_timeout,
            max_response_bytes: options.max_response_bytes,
        };
        session.greet(&mut socket, ApiVersionsRequest::VERSIONS).await.map_err(failed)?;
        if let Some(login) = &login_of(options).await.map_err(failed)? {
            let entropy = entropy(login).map_err(failed)?;
            session.log_in(&mut socket, login, || entropy).await.map_err(failed)?;
        }
        Ok(Self { endpoint: endpoint.clone(), session, socket })
    }

    pub fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    /// What the node served, and the cluster's finalized features, when the connection was opened.
    pub fn api_versions(&self) -> &ApiVersionsResponse {
        self.session.served()
    }

    /// Whether a call has failed halfway or was dropped, so that no other can follow.
    pub fn is_broken(&self) -> bool {
        self.socket.is_broken
    }

    pub(crate) fn timeout_ms(&self) -> i32 {
        timeout_ms_within(self.socket.timeout)
    }

    /// The newest version of `R` that both sides speak.
    pub fn version<R: Request>(&self) -> Result<i16, Error> {
        self.session.version::<R>().map_err(|fault| self.error(fault.into()))
    }

    /// Sends `request` at that version. Error codes inside the answer are the caller's to read.
    pub async fn call<R: Request>(&mut self, request: &R) -> Result<R::Response, Error> {
        self.call_at(self.version::<R>()?, request).await
    }

    /// Sends `request` at `version`, whether or not the node advertises it.
    pub async fn call_at<R: Request>(&mut self, version: i16, request: &R) -> Result<R::Response, Error> {
        let answer = self.session.call_at(&mut self.socket, version, request).await;
        self.socket.is_broken = answer.is_err();
        answer.map_err(|cause| self.error(cause))
    }

    /// Sends a request that gets no answer: a Produce with acks=0.
    pub async fn send_at<R: Request>(&mut self, version: i16, request: &R) -> Result<(), Error> {
        let sent = self.socket.send(R::KEY, self.session.encode(version, request)).await;
        sent.map_err(|cause| self.error(cause))
    }

    pub(crate) fn error(&self, cause: Cause) -> Error {
        Error::new(&self.endpoint, cause)
    }
}

async fn connect(endpoint: &Endpoint, options: &Options) -> io::Result<Frames> {
    let connecting = async {
        let stream = dial(endpoint).await?;
        let Some(tls) = &options.tls else { return Ok(Frames::new(stream)) };
        let name = endpoint.host.clone().try_into().map_err(io::Error::other)?;
        Ok(Frames::new(tokio_rustls::TlsConnector::from(tls.clone()).connect(name, stream).await.map_err(explain_tls)?))
    };
    let limit = options.connect_timeout;
    timeout(limit, connecting)
        .await
        .map_err(|_| io::Error::new(io::ErrorKind::TimedOut, format!("no answer within {limit:?}")))?
}

async fn login_of(options: &Options) -> Result<Option<Login>, Cause> {
    let Some(source) = &options.tokens else { return Ok(options.login.clone()) };
    let lacking = |error| Cause::Login { user: format!("{source:?}"), reason: format!("there is no token: {error}") };
    Ok(Some(Login::bearing(source.token().await.map_err(lacking)?)))
}

fn entropy(login: &Login) -> Result<u128, Cause> {
    let lacking = |_| Cause::Login { user: login.user.clone(), reason: "no random source".to_owned() };
    Ok(u128::from_be_bytes(ring::rand::generate(&SystemRandom::new()).map_err(lacking)?.expose()))
}

struct Socket {
    frames: Frames,
    /// Set for the length of a call, so that what one leaves half read is never taken for the next one's answer.
    is_broken: bool,
    timeout: Duration,
    max_response_bytes: usize,
}

impl Socket {
    fn begin_call(&mut self) -> Result<(), Cause> {
        if std::mem::replace(&mut self.is_broken, true) { Err(Cause::Broken) } else { Ok(()) }
    }

    async fn send(&mut self, api: ApiKey, request: Bytes) -> Result<(), Cause> {
        self.begin_call()?;
        let after = self.timeout;
        let sent = timeout(after, self.frames.send(request)).await.map_err(|_| Cause::TimedOut { api, after })?;
        sent.map_err(|error| interrupted(api, error))?;
        self.is_broken = false;
        Ok(())
    }
}

impl Transport for Socket {
    type Error = Cause;

    async fn exchange(&mut self, api: ApiKey, request: Bytes) -> Result<Bytes, Cause> {
        self.begin_call()?;
        let after = self.timeout;
        let limit = self.max_response_bytes;
        let exchange = async {
            self.frames.send(request).await.map_err(|error| interrupted(api, error))?;
            self.frames.receive(limit).await.map_err(|error| match error {
                ReceiveError::TooLarge(bytes) => Cause::TooLarge { api, bytes, limit },
                ReceiveError::Io(error) => interrupted(api, error),
            })
        };
        let answer = timeout(after, exchange).await.map_err(|_| Cause::TimedOut { api, after })??;
        self.is_broken = false;
        Ok(answer)
    }
}

fn interrupted(api: ApiKey, source: io::Error) -> Cause {
    match source.kind() {
        io::ErrorKind::UnexpectedEof | io::ErrorKind::ConnectionReset | io::ErrorKind::BrokenPipe => {
            Cause::Closed { api }
        }
        _ => Cause::Io { api, source },
    }
}
