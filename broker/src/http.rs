//! `/livez`, `/readyz` and `/metrics`, on a thread of their own: they answer while the node recovers or stalls.

use std::io;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use kraftd_node::Node;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;

use crate::metrics::Metrics;
use crate::network::Port;

const MAX_CONNECTIONS: usize = 64;
const MAX_HEAD_BYTES: u64 = 16 << 10;
const TIMEOUT: Duration = Duration::from_secs(5);
const TEXT: &str = "text/plain; charset=utf-8";
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// What the pages show.
#[derive(Default)]
pub struct Status {
    /// Set once the node has opened its metadata log.
    pub node: OnceLock<Node>,
    pub metrics: Metrics,
}

/// Serves `status` until the process ends.
pub fn start(port: Port, status: Arc<Status>) -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let listener = runtime.block_on(async { port.listen() })?;
    std::thread::Builder::new().name("http".to_owned()).spawn(move || runtime.block_on(accept(listener, status)))?;
    Ok(())
}

async fn accept(listener: TcpListener, status: Arc<Status>) {
    let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(slot) = slots.clone().acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let status = status.clone();
        tokio::spawn(async move {
            if let Ok(Err(error)) = tokio::time::timeout(TIMEOUT, answer(stream, &status)).await {
                tracing::debug!("An HTTP request failed: {error}");
            }
            drop(slot);
        });
    }
}

/// One request for each connection, which is how probes come, and costs a scraper nothing to speak of.
async fn answer(mut stream: TcpStream, status: &Status) -> io::Result<()> {
    let mut head = BufReader::new((&mut stream).take(MAX_HEAD_BYTES)).lines();
    let request = head.next_line().await?.unwrap_or_default();
    // Closing with headers unread would reset the connection under the answer.
    while head.next_line().await?.is_some_and(|header| !header.is_empty()) {}
    let mut words = request.split([' ', '?']);
    let (method, path) = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
    let (code, kind, body) = match method {
        "GET" | "HEAD" => status.page(path),
        _ => ("405 Method Not Allowed", TEXT, "Use GET.\n".to_owned()),
    };
    let (length, body) = (body.len(), if method == "HEAD" { "" } else { &body });
    let headers = format!("Content-Type: {kind}\r\nContent-Length: {length}\r\nAllow: GET, HEAD\r\nConnection: close");
    stream.write_all(format!("HTTP/1.1 {code}\r\n{headers}\r\n\r\n{body}").as_bytes()).await
}

impl Status {
    fn page(&self, path: &str) -> (&'static str, &'static str, String) {
        let node = self.node.get();
        match path {
            "/livez" => ("200 OK", TEXT, "ok\n".to_owned()),
            "/readyz" => match node.map_or(Err("opening the metadata log"), Node::readiness) {
                Ok(()) => ("200 OK", TEXT, "ok\n".to_owned()),
                Err(reason) => ("503 Service Unavailable", TEXT, format!("{reason}\n")),
            },
            "/metrics" => ("200 OK", OPEN_METRICS, self.metrics.render(node)),
            _ => ("404 Not Found", TEXT, "The pages are /livez, /readyz and /metrics.\n".to_owned()),
        }
    }
}
