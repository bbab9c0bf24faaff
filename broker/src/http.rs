//! `/livez`, `/readyz`, `/metrics` and `/strays`, on a thread of their own: they answer while the node recovers or stalls.

use std::io;
use std::sync::{Arc, OnceLock};

use kraftd_directories::Stray;
use kraftd_metrics::http::{Answer, Site, serve};
use kraftd_node::Node;

use crate::metrics::Metrics;
use crate::network::Port;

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
            _ => Answer::not_found("The pages are /livez, /readyz, /metrics and /strays."),
        }
    }
}
