//! One connection to one node: framing, version negotiation and timeouts.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use kraftd_protocol::{
    ApiKey, ApiVersionsRequest, ApiVersionsResponse, Message, Request, Versions, decode_response, encode_request,
};
use kraftd_wire::{Endpoint, ErrorCode};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::{Cause, Error, Login, dial};

/// A stream of bytes to a node: TCP, or anything layered on it.
pub trait Transport: AsyncRead + AsyncWrite + Send + Sync + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin> Transport for T {}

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
        }
    }
}

/// A connection that carries one request at a time. It does not reconnect.
pub struct Connection {
    /// Taken for the length of a call, so that one that fails or is dropped leaves no half-read stream behind.
    transport: Option<Box<dyn Transport>>,
    endpoint: Endpoint,
    options: Options,
    api_versions: ApiVersionsResponse,
    correlation_id: i32,
}

impl Connection {
    /// Connects and asks which versions the node serves.
    pub async fn open(endpoint: &Endpoint, options: &Options) -> Result<Self, Error> {
        let stream = connect(endpoint, options).await;
        Self::over(stream.map_err(|error| Error::new(endpoint, Cause::Connect(error)))?, endpoint, options).await
    }

    /// Tries all of `endpoints` at once, so that a silent one costs nothing, and keeps the first that answers.
    pub async fn open_any(endpoints: &[Endpoint], options: &Options) -> Result<Self, Error> {
        let mut attempts = JoinSet::new();
        for endpoint in endpoints {
            let (endpoint, options) = (endpoint.clone(), options.clone());
            attempts.spawn(async move { Self::open(&endpoint, &options).await });
        }
        let mut last_error = Error::new("bootstrap", Cause::NoEndpoints);
        while let Some(Ok(attempt)) = attempts.join_next().await {
            match attempt {
                Ok(connection) => return Ok(connection),
                Err(error) => last_error = error,
            }
        }
        Err(last_error)
    }

    /// Speaks over a transport that is already connected to `endpoint`.
    pub async fn over(
        transport: impl Transport + 'static,
        endpoint: &Endpoint,
        options: &Options,
    ) -> Result<Self, Error> {
        let mut connection = Self {
            transport: Some(Box::new(transport)),
            endpoint: endpoint.clone(),
            options: options.clone(),
            api_versions: ApiVersionsResponse::default(),
            correlation_id: 0,
        };
        connection.negotiate().await?;
        if let Some(login) = &options.login {
            connection.log_in(login).await?;
        }
        Ok(connection)
    }

    /// A node that lacks our newest ApiVersions names the ones that it has (KIP-511).
    async fn negotiate(&mut self) -> Result<(), Error> {
        let request = ApiVersionsRequest {
            client_software_name: "kraftd".to_owned(),
            client_software_version: env!("CARGO_PKG_VERSION").to_owned(),
            ..Default::default()
        };
        self.api_versions = self.call_at(ApiVersionsRequest::VERSIONS.max, &request).await?;
        if self.api_versions.error_code == ErrorCode::UNSUPPORTED_VERSION {
            let version = self.version::<ApiVersionsRequest>().unwrap_or(0);
            self.api_versions = self.call_at(version, &request).await?;
        }
        self.accept(ApiKey::ApiVersions, self.api_versions.error_code, None)
    }

    pub fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    /// What the node served, and the cluster's finalized features, when the connection was opened.
    pub fn api_versions(&self) -> &ApiVersionsResponse {
        &self.api_versions
    }

    /// The highest version of `R` that both sides speak.
    pub fn version<R: Request>(&self) -> Result<i16, Error> {
        let served = self.api_versions.api_keys.iter().find(|api| api.api_key == R::KEY.code());
        served
            .and_then(|api| R::VERSIONS.intersect(Versions { min: api.min_version, max: api.max_version }))
            .map(|both| both.max)
            .ok_or_else(|| self.error(Cause::Unsupported { api: R::KEY }))
    }

    /// Sends `request` at the negotiated version. Error codes inside the answer are the caller's to read.
    pub async fn call<R: Request>(&mut self, request: &R) -> Result<R::Response, Error> {
        self.call_at(self.version::<R>()?, request).await
    }

    /// Sends `request` at `version`, whether or not the node advertises it.
    pub async fn call_at<R: Request>(&mut self, version: i16, request: &R) -> Result<R::Response, Error> {
        let (api, limit) = (R::KEY, self.options.max_response_bytes);
        let (mut transport, frame) = self.begin(version, request)?;
        let exchange = async {
            write_frame(&mut transport, api, &frame).await?;
            read_frame(&mut transport, api, limit).await
        };
        let frame = self.in_time(api, exchange).await?;
        let (correlation_id, response) =
            decode_response::<R>(frame, version).map_err(|error| self.malformed(api, error))?;
        if correlation_id != self.correlation_id {
            let reason = format!("its correlation id is {correlation_id}, not {}", self.correlation_id);
            return Err(self.malformed(api, reason));
        }
        self.transport = Some(transport);
        Ok(response)
    }

    /// Sends a request that gets no answer: a Produce with acks=0.
    pub async fn send_at<R: Request>(&mut self, version: i16, request: &R) -> Result<(), Error> {
        let (mut transport, frame) = self.begin(version, request)?;
        self.in_time(R::KEY, write_frame(&mut transport, R::KEY, &frame)).await?;
        self.transport = Some(transport);
        Ok(())
    }

    fn begin<R: Request>(&mut self, version: i16, request: &R) -> Result<(Box<dyn Transport>, Bytes), Error> {
        let transport = self.transport.take().ok_or_else(|| self.error(Cause::Broken))?;
        self.correlation_id = self.correlation_id.checked_add(1).unwrap_or(0);
        Ok((transport, encode_request(request, version, self.correlation_id, Some(&self.options.client_id))))
    }

    async fn in_time<T>(&self, api: ApiKey, work: impl Future<Output = Result<T, Cause>>) -> Result<T, Error> {
        let after = self.options.request_timeout;
        timeout(after, work).await.unwrap_or(Err(Cause::TimedOut { api, after })).map_err(|cause| self.error(cause))
    }

    /// Turns an answer's error code into a failure.
    pub(crate) fn accept(&self, api: ApiKey, code: ErrorCode, message: Option<String>) -> Result<(), Error> {
        let error = kraftd_wire::ApiError { code, message: message.filter(|text| !text.is_empty()) };
        if code.is_ok() { Ok(()) } else { Err(self.error(Cause::Refused { api, error })) }
    }

    pub(crate) fn malformed(&self, api: ApiKey, reason: impl ToString) -> Error {
        self.error(Cause::Malformed { api, reason: reason.to_string() })
    }

    pub(crate) fn error(&self, cause: Cause) -> Error {
        Error::new(&self.endpoint, cause)
    }
}

async fn connect(endpoint: &Endpoint, options: &Options) -> io::Result<Box<dyn Transport>> {
    let connecting = async {
        let stream = dial(endpoint).await?;
        let Some(tls) = &options.tls else { return Ok(Box::new(stream) as Box<dyn Transport>) };
        let name = endpoint.host.clone().try_into().map_err(io::Error::other)?;
        Ok(Box::new(tokio_rustls::TlsConnector::from(tls.clone()).connect(name, stream).await?))
    };
    let limit = options.connect_timeout;
    timeout(limit, connecting)
        .await
        .map_err(|_| io::Error::new(io::ErrorKind::TimedOut, format!("no answer within {limit:?}")))?
}

async fn write_frame(transport: &mut dyn Transport, api: ApiKey, frame: &[u8]) -> Result<(), Cause> {
    let write = async {
        let size = i32::try_from(frame.len()).map_err(|_| io::Error::other("the request is over 2 GiB"))?;
        transport.write_all(&[&size.to_be_bytes(), frame].concat()).await?;
        transport.flush().await
    };
    write.await.map_err(|error| interrupted(api, error))
}

/// The buffer grows as bytes arrive, so a size that is merely claimed allocates nothing.
async fn read_frame(transport: &mut dyn Transport, api: ApiKey, limit: usize) -> Result<Bytes, Cause> {
    let size = transport.read_u32().await.map_err(|error| interrupted(api, error))?;
    let bytes = size as usize;
    if bytes > limit {
        return Err(Cause::TooLarge { api, bytes, limit });
    }
    let mut frame = Vec::new();
    transport.take(size.into()).read_to_end(&mut frame).await.map_err(|error| interrupted(api, error))?;
    if frame.len() < bytes { Err(Cause::Closed { api }) } else { Ok(frame.into()) }
}

fn interrupted(api: ApiKey, source: io::Error) -> Cause {
    match source.kind() {
        io::ErrorKind::UnexpectedEof | io::ErrorKind::ConnectionReset | io::ErrorKind::BrokenPipe => {
            Cause::Closed { api }
        }
        _ => Cause::Io { api, source },
    }
}
