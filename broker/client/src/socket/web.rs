//! The few things that are asked of an identity provider, over HTTP. It uses no proxy, and follows no redirect.

use std::io;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HOST, LOCATION, USER_AGENT};
use hyper::http::request::Builder;
use hyper::{Request, Uri};
use hyper_util::rt::TokioIo;
use kraftd_wire::Endpoint;
use rustls::{ClientConfig, RootCertStore};

use super::{Stream, dial, explain_tls};

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_BYTES: usize = 1 << 20;
/// How much of a refusal is quoted.
const QUOTED_CHARACTERS: usize = 200;

/// Whose certificates count. `None` stands for the system's CAs or, where it has none, Mozilla's.
pub type Trust = Option<Arc<ClientConfig>>;

/// The path in a `file:` URL.
pub fn file_of(url: &str) -> Option<&Path> {
    let rest = url.strip_prefix("file:")?;
    Some(Path::new(rest.strip_prefix("//").unwrap_or(rest)))
}

pub fn trusting(roots: RootCertStore) -> io::Result<Arc<ClientConfig>> {
    #[expect(deprecated, reason = "ring has no post-quantum key exchange, and is the one library that kraftd uses")]
    let builder = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()));
    let builder = builder.with_safe_default_protocol_versions().map_err(io::Error::other)?;
    Ok(Arc::new(builder.with_root_certificates(roots).with_no_client_auth()))
}

async fn public_trust() -> io::Result<Arc<ClientConfig>> {
    static LOADED: OnceLock<Arc<ClientConfig>> = OnceLock::new();
    if let Some(loaded) = LOADED.get() {
        return Ok(loaded.clone());
    }
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(tokio::task::spawn_blocking(rustls_native_certs::load_native_certs).await?.certs);
    if roots.is_empty() {
        roots.extend(webpki_roots::TLS_SERVER_ROOTS.iter().cloned());
    }
    let trust = trusting(roots)?;
    Ok(LOADED.get_or_init(|| trust).clone())
}

pub async fn get(url: &str, trust: Trust) -> io::Result<Bytes> {
    ask(url, trust, Request::builder(), String::new()).await
}

pub(super) async fn post_form(url: &str, trust: Trust, authorization: &str, form: String) -> io::Result<Bytes> {
    let request = Request::builder().method("POST").header(AUTHORIZATION, authorization);
    ask(url, trust, request.header(CONTENT_TYPE, "application/x-www-form-urlencoded"), form).await
}

async fn ask(url: &str, trust: Trust, request: Builder, body: String) -> io::Result<Bytes> {
    let uri: Uri = url.parse().map_err(io::Error::other)?;
    let has_tls = uri.scheme_str() == Some("https");
    let authority = uri.authority().filter(|_| has_tls || uri.scheme_str() == Some("http"));
    let authority = authority.ok_or_else(|| io::Error::other("it is no address that begins with https://"))?;
    let port = authority.port_u16().unwrap_or(if has_tls { 443 } else { 80 });
    let endpoint = Endpoint::new(authority.host().trim_matches(['[', ']']).to_owned(), port);
    let request = request.uri(uri.path_and_query().map_or("/", |it| it.as_str())).header(HOST, authority.as_str());
    let request = request.header(ACCEPT, "application/json").header(USER_AGENT, "kraftd");
    let request = request.body(Full::from(body)).map_err(io::Error::other)?;
    let asking = async {
        let stream = dial(&endpoint).await?;
        if !has_tls {
            return exchange(stream, request).await;
        }
        let trust = if let Some(trust) = trust { trust } else { public_trust().await? };
        let name = endpoint.host.clone().try_into().map_err(io::Error::other)?;
        let stream = tokio_rustls::TlsConnector::from(trust).connect(name, stream).await.map_err(explain_tls)?;
        exchange(stream, request).await
    };
    let late = |_| io::Error::new(io::ErrorKind::TimedOut, format!("no answer within {TIMEOUT:?}"));
    tokio::time::timeout(TIMEOUT, asking).await.map_err(late)?
}

async fn exchange(stream: impl Stream + 'static, request: Request<Full<Bytes>>) -> io::Result<Bytes> {
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(stream)).await.map_err(io::Error::other)?;
    let answer = async {
        let (head, body) = sender.send_request(request).await.map_err(io::Error::other)?.into_parts();
        let body = Limited::new(body, MAX_BYTES).collect().await.map_err(io::Error::other)?.to_bytes();
        if head.status.is_success() {
            return Ok(body);
        }
        let words = head.headers.get(LOCATION).map_or(&body[..], |elsewhere| elsewhere.as_bytes());
        let words = String::from_iter(String::from_utf8_lossy(words).chars().take(QUOTED_CHARACTERS));
        Err(io::Error::other(format!("it answers {}: {words:?}", head.status)))
    };
    let driving = async {
        // Its failure reaches the answer too.
        _ = connection.await;
        std::future::pending().await
    };
    tokio::select! {
        answer = answer => answer,
        never = driving => never,
    }
}
