//! The node's figures, for Prometheus. Where Kafka has the figure, it has the name that Strimzi's dashboards read.

mod cluster;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use kraftd_log::{Disk, Space};
use kraftd_metrics::Page;
use kraftd_network::Traffic;
use kraftd_node::{Lane, Node};
use tokio::sync::Mutex;

use crate::host::RealDisk;

/// A scrape goes without the figures of a disk that takes longer.
const DISK_PATIENCE: Duration = Duration::from_secs(1);

/// What has been counted since the start.
#[derive(Default)]
pub struct Metrics {
    broker: Arc<Traffic>,
    controller: Arc<Traffic>,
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
            let (gauges, space) = tokio::join!(node.gauges(), tokio::time::timeout(DISK_PATIENCE, self.space(node)));
            cluster::describe(&mut page, &gauges);
            describe_space(&mut page, &space.unwrap_or_default());
        }
        page
    }

    async fn space(&self, node: &Node) -> Vec<(PathBuf, Space)> {
        let paths = Vec::from_iter(node.shared().config.directories().into_iter().map(PathBuf::from));
        let turn = self.disks.clone().lock_owned().await;
        let measure = move || {
            let _turn = turn;
            paths.into_iter().filter_map(|path| RealDisk.space(&path).ok().map(|space| (path, space))).collect()
        };
        tokio::task::spawn_blocking(measure).await.unwrap_or_default()
    }
}

fn describe_space(page: &mut Page, disks: &[(PathBuf, Space)]) {
    let mut total = page.gauges("kraftd_disk_size_bytes", "The size of a directory's file system");
    disks.iter().for_each(|(path, space)| total.add(&[("directory", &path.display())], space.total_bytes));
    let mut usable = page.gauges("kraftd_disk_available_bytes", "What the node can still write there");
    disks.iter().for_each(|(path, space)| usable.add(&[("directory", &path.display())], space.usable_bytes));
}
