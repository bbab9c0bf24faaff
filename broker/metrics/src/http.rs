//! As much of HTTP as probes and scrapers need.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;

use crate::Page;

const MAX_CONNECTIONS: usize = 64;
const MAX_HEAD_BYTES: u64 = 16 << 10;
const TIMEOUT: Duration = Duration::from_secs(5);

/// What a port serves.
pub trait Site: Send + Sync + 'static {
    fn get(&self, path: &str) -> impl Future<Output = Answer> + Send;
}

pub struct Answer {
    status: &'static str,
    kind: &'static str,
    body: String,
}

impl Answer {
    /// One line, with a `status` such as `200 OK`.
    pub fn text(status: &'static str, line: &str) -> Self {
        Self { status, kind: "text/plain; charset=utf-8", body: format!("{line}\n") }
    }
}

impl From<Page> for Answer {
    fn from(page: Page) -> Self {
        Self { status: "200 OK", kind: "text/plain; version=0.0.4; charset=utf-8", body: page.0 }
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
            if let Ok(Err(error)) = tokio::time::timeout(TIMEOUT, answer(stream, &*site)).await {
                tracing::debug!("An HTTP request failed: {error}");
            }
            drop(slot);
        });
    }
}

/// One request for each connection, which is how probes come, and costs a scraper nothing to speak of.
async fn answer(mut stream: TcpStream, site: &impl Site) -> io::Result<()> {
    let mut head = BufReader::new((&mut stream).take(MAX_HEAD_BYTES)).lines();
    let request = head.next_line().await?.unwrap_or_default();
    // Closing with headers unread would reset the connection under the answer.
    while head.next_line().await?.is_some_and(|header| !header.is_empty()) {}
    let mut words = request.split([' ', '?']);
    let (method, path) = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
    let Answer { status, kind, body } = match method {
        "GET" | "HEAD" => site.get(path).await,
        _ => Answer::text("405 Method Not Allowed", "Use GET."),
    };
    let (length, body) = (body.len(), if method == "HEAD" { "" } else { &body });
    let headers = format!("Content-Type: {kind}\r\nContent-Length: {length}\r\nAllow: GET, HEAD\r\nConnection: close");
    stream.write_all(format!("HTTP/1.1 {status}\r\n{headers}\r\n\r\n{body}").as_bytes()).await
}
