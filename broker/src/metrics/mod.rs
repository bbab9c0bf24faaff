//! The node's figures, for Prometheus. Where Kafka has the figure, it has the name that Strimzi's dashboards read.

mod cluster;
mod share;
mod tiering;

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use kraftd_directories::Stray;
use kraftd_log::{Disk, Space};
use kraftd_metrics::Page;
use kraftd_network::Traffic;
use kraftd_node::{Gauges, Lane, Node};
use tokio::sync::Mutex;

use crate::host::RealDisk;
use crate::tls::Tls;

/// A scrape goes without the figures of a disk that takes longer.
const DISK_PATIENCE: Duration = Duration::from_secs(1);

/// What has been counted since the start.
#[derive(Default)]
pub struct Metrics {
    broker: Arc<Traffic>,
    controller: Arc<Traffic>,
    pub tls: OnceLock<Arc<Tls>>,
    /// Held while the disks are asked, so that one that hangs keeps one thread and no more.
    disks: Arc<Mutex<()>>,
}

impl Metrics {
    /// The counters of one lane's listeners.
    pub fn traffic(&self, lane: Lane) -> Arc<Traffic> {
        if lane == Lane::Control { &self.controller } else { &self.broker }.clone()
    }

    /// Everything. The figures of the cluster are there once `node` is.
    pub async fn render(&self, node: Option<&Node>) -> Page {
        let mut page = Page::default();
        page.gauges("kraftd_build_info", "The running version").add(&[("version", &env!("CARGO_PKG_VERSION"))], 1);
        page.gauge("kraftd_ready", "1 while /readyz is", u8::from(node.is_some_and(|it| it.readiness().is_ok())));
        page.describe_process();
        Traffic::describe(&mut page, [("broker", &self.broker), ("controller", &self.controller)]);
        if let Some(node) = node {
            let (gauges, space, strays) = tokio::join!(node.gauges(), self.space(node), self.strays(node));
            cluster::describe(&mut page, &gauges);
            tiering::describe(&mut page, node);
            self.describe_logins(&mut page, &gauges);
            describe_space(&mut page, &space.unwrap_or_default());
            let mut full = page.gauges("kraftd_disk_full", "1 while the directory refuses producers for lack of room");
            gauges.fullness.iter().for_each(|(path, is)| full.add(&[("directory", &path.display())], u8::from(*is)));
            if let Some(strays) = strays {
                page.gauge("kraftd_stray_replicas", "Replicas with records that belong to no topic", strays.len());
            }
        }
        page
    }

    fn describe_logins(&self, page: &mut Page, gauges: &Gauges) {
        let name = "kafka_server_socket_server_metrics_failed_authentication_total";
        let mut failures = page.counters(name, "Logins that failed, by SASL or by a client's certificate");
        for (listener, by_sasl) in &gauges.failed_sasl_logins {
            let by_tls = self.tls.get().and_then(|tls| tls.of(listener)).map_or(0, |it| it.refusals.get());
            failures.add(&[("listener", listener)], by_sasl + by_tls);
        }
    }

    async fn space(&self, node: &Node) -> Option<Vec<(PathBuf, Space)>> {
        let paths = Vec::from_iter(node.shared().config.directories().into_iter().map(PathBuf::from));
        let measure = |path: PathBuf| RealDisk.space(&path).ok().map(|space| (path, space));
        self.ask_disks(move || paths.into_iter().filter_map(measure).collect()).await
    }

    /// Those that have records, if that is known. A broker that has no strays reads nothing for it.
    pub async fn strays(&self, node: &Node) -> Option<Vec<Stray>> {
        let paths = node.strays()?;
        let read = move || paths.iter().filter_map(|path| Stray::at(&RealDisk, path).transpose()).collect();
        let strays: std::io::Result<Vec<Stray>> = self.ask_disks(read).await?;
        Some(strays.ok()?.into_iter().filter(|stray| stray.bytes > 0).collect())
    }

    async fn ask_disks<T: Send + 'static>(&self, ask: impl FnOnce() -> T + Send + 'static) -> Option<T> {
        let in_turn = async {
            let turn = self.disks.clone().lock_owned().await;
            let ask = move || {
                let _turn = turn;
                ask()
            };
            tokio::task::spawn_blocking(ask).await.ok()
        };
        tokio::time::timeout(DISK_PATIENCE, in_turn).await.ok()?
    }
}

fn describe_space(page: &mut Page, disks: &[(PathBuf, Space)]) {
    let mut total = page.gauges("kraftd_disk_size_bytes", "The size of a directory's file system");
    disks.iter().for_each(|(path, space)| total.add(&[("directory", &path.display())], space.total_bytes));
    let mut usable = page.gauges("kraftd_disk_available_bytes", "What the node can still write there");
    disks.iter().for_each(|(path, space)| usable.add(&[("directory", &path.display())], space.usable_bytes));
}
