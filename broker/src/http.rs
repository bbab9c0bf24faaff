//! The probes, the metrics and the operator's pages, on a thread of their own: they answer while the node recovers or stalls.

use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use kraftd_directories::Stray;
use kraftd_metrics::http::{Answer, Site, serve};
use kraftd_node::{Node, Partition};

use crate::metrics::Metrics;
use crate::network::Port;

/// A store that is down gives each partition the same problem.
const MOST_PROBLEMS: usize = 20;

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
    std::thread::Builder::new().name("http".to_owned()).spawn(move || runtime.block_on(serve(listener, status)))?;
    Ok(())
}

impl Status {
    /// For each stray that has records: its topic, partition, bytes and directory.
    async fn strays(&self) -> Option<Vec<String>> {
        let strays = self.metrics.strays(self.node.get()?).await?;
        let line = |it: &Stray| format!("{} {} {} {}", it.name.topic, it.name.partition, it.bytes, it.path.display());
        Some(strays.iter().map(line).collect())
    }

    /// For each replica that clients have used: its topic and partition, and the bytes written and read.
    fn traffic(&self) -> Option<Vec<String>> {
        let line = |it: &Arc<Partition>| {
            let written = it.client_bytes.written.load(Relaxed);
            let read = it.client_bytes.read.load(Relaxed);
            (written > 0 || read > 0).then(|| format!("{} {} {written} {read}", it.name.topic, it.name.partition))
        };
        Some(self.node.get()?.partitions()?.iter().filter_map(line).collect())
    }
}

impl Site for Status {
    async fn get(&self, path: &str) -> Answer {
        let node = self.node.get();
        match path {
            "/livez" => Answer::ok("ok"),
            "/readyz" => match node.map_or(Err("opening the metadata log"), Node::readiness) {
                Ok(()) => Answer::ok("ok"),
                Err(reason) => Answer::unavailable(reason),
            },
            "/metrics" => self.metrics.render(node).await.into(),
            "/strays" => match self.strays().await {
                Some(lines) => Answer::ok(&lines.join("\n")),
                None => Answer::unavailable("the log directories have not been read"),
            },
            // The operator takes `ok` for proof that the store's path is this cluster's.
            "/tiering" if node.is_some_and(Node::is_tiering_untried) => {
                Answer::unavailable("Starting the store has yet to answer")
            }
            "/tiering" => match node.map(Node::tiering_problems).filter(|problems| !problems.is_empty()) {
                Some(problems) => {
                    let lines = Vec::from_iter(problems.iter().take(MOST_PROBLEMS).map(ToString::to_string));
                    Answer::unavailable(&lines.join("\n"))
                }
                None => Answer::ok("ok"),
            },
            "/traffic" => match self.traffic() {
                Some(lines) => Answer::ok(&lines.join("\n")),
                None => Answer::unavailable("no broker runs here, or it has not read its log directories"),
            },
            _ => Answer::not_found("The pages are /livez, /readyz, /metrics, /strays, /tiering and /traffic."),
        }
    }
}
