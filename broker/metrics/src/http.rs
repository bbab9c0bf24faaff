//! The HTTP port of probes and scrapers, with a bound on its connections and on what each may take.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use hyper::body::Incoming;
use hyper::header::{ALLOW, CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;

use crate::Page;

const MAX_CONNECTIONS: usize = 64;
const MAX_HEAD_BYTES: usize = 16 << 10;
/// For a whole connection, from its accepting to the last byte of the answer.
const TIMEOUT: Duration = Duration::from_secs(5);

/// What a port serves.
pub trait Site: Send + Sync + 'static {
    fn get(&self, path: &str) -> impl Future<Output = Answer> + Send;
}

pub struct Answer {
    status: StatusCode,
    content_type: &'static str,
    body: String,
}

impl Answer {
    pub fn ok(line: &str) -> Self {
        Self::text(StatusCode::OK, line)
    }

    pub fn json(body: String) -> Self {
        Self { status: StatusCode::OK, content_type: "application/json", body }
    }

    pub fn unavailable(reason: &str) -> Self {
        Self::text(StatusCode::SERVICE_UNAVAILABLE, reason)
    }

    pub fn not_found(advice: &str) -> Self {
        Self::text(StatusCode::NOT_FOUND, advice)
    }

    fn text(status: StatusCode, line: &str) -> Self {
        Self { status, content_type: "text/plain; charset=utf-8", body: format!("{line}\n") }
    }
}

impl From<Page> for Answer {
    fn from(page: Page) -> Self {
        Self { status: StatusCode::OK, content_type: "text/plain; version=0.0.4; charset=utf-8", body: page.0 }
    }
}

/// Serves for as long as the runtime does.
pub async fn serve(listener: TcpListener, site: Arc<impl Site>) {
    let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(slot) = slots.clone().acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let site = site.clone();
        tokio::spawn(async move {
            if let Ok(Err(error)) = tokio::time::timeout(TIMEOUT, converse(stream, &*site)).await {
                tracing::debug!("An HTTP request failed: {error}");
            }
            drop(slot);
        });
    }
}

/// One request for each connection, which is how probes come, and costs a scraper nothing to speak of.
async fn converse(stream: TcpStream, site: &impl Site) -> hyper::Result<()> {
    let service = service_fn(|request| respond(request, site));
    let connection = http1::Builder::new()
        .keep_alive(false)
        // A client such as `nc` closes its side as soon as it has sent the request.
        .half_close(true)
        .max_header_size(MAX_HEAD_BYTES)
        .title_case_headers(true)
        .serve_connection(TokioIo::new(stream), service);
    connection.await
}

async fn respond(request: Request<Incoming>, site: &impl Site) -> Result<Response<String>, Infallible> {
    let answer = match *request.method() {
        Method::GET | Method::HEAD => site.get(request.uri().path()).await,
        _ => Answer::text(StatusCode::METHOD_NOT_ALLOWED, "Use GET."),
    };
    let mut response = Response::new(answer.body);
    *response.status_mut() = answer.status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(answer.content_type));
    response.headers_mut().insert(ALLOW, HeaderValue::from_static("GET, HEAD"));
    Ok(response)
}

#[cfg(test)]
mod tests {
    use std::net::SocketAddr;
    use std::time::Instant;

    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    /// Answers with the path that it was asked for.
    struct Echo;

    impl Site for Echo {
        async fn get(&self, path: &str) -> Answer {
            Answer::ok(path)
        }
    }

    async fn start() -> SocketAddr {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(serve(listener, Arc::new(Echo)));
        address
    }

    /// All that the port sends before it closes the connection.
    async fn exchange(address: SocketAddr, request: &str) -> String {
        let mut stream = TcpStream::connect(address).await.unwrap();
        stream.write_all(request.as_bytes()).await.unwrap();
        stream.shutdown().await.unwrap();
        let mut answer = String::new();
        stream.read_to_string(&mut answer).await.unwrap();
        answer
    }

    #[tokio::test]
    async fn get_and_head_are_answered_and_other_methods_refused() {
        let address = start().await;
        for (request, status, end) in [
            ("GET /a?b HTTP/1.1", "HTTP/1.1 200 OK", "\r\n\r\n/a\n"),
            ("GET /a HTTP/1.0", "HTTP/1.0 200 OK", "\r\n\r\n/a\n"),
            ("HEAD /a HTTP/1.1", "HTTP/1.1 200 OK", "\r\n\r\n"),
            ("POST /a HTTP/1.1", "HTTP/1.1 405 ", "\r\n\r\nUse GET.\n"),
        ] {
            let answer = exchange(address, &format!("{request}\r\n\r\n")).await;
            assert!(answer.starts_with(status) && answer.ends_with(end), "{answer}");
            assert!(answer.contains("\r\nContent-Length: "), "{answer}");
        }
    }

    #[tokio::test]
    async fn a_head_beyond_the_limit_is_refused() {
        let request = format!("GET / HTTP/1.1\r\nCookie: {}\r\n\r\n", "a".repeat(MAX_HEAD_BYTES));
        let answer = exchange(start().await, &request).await;
        assert!(answer.starts_with("HTTP/1.1 431 "), "{answer}");
    }

    #[tokio::test]
    async fn silent_connections_hold_the_port_only_until_their_time_is_up() {
        let address = start().await;
        let began = Instant::now();
        let mut silent = Vec::new();
        for _ in 0..MAX_CONNECTIONS {
            silent.push(TcpStream::connect(address).await.unwrap());
        }
        assert!(exchange(address, "GET / HTTP/1.1\r\n\r\n").await.starts_with("HTTP/1.1 200 "));
        assert!(began.elapsed() >= TIMEOUT, "more than {MAX_CONNECTIONS} connections were served at once");
        assert_eq!(silent[0].read(&mut [0]).await.unwrap(), 0);
    }
}
