//! The operator's figures, for Prometheus: its own work, and each cluster's conditions as it last reported them.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use kraftd_api::KafkaClusterStatus;
use kraftd_metrics::http::{Answer, Site};
use kraftd_metrics::{Counter, Histogram, Labels, Page};

/// A cluster is reconciled every few seconds. One that was not for this long is deleted, or its status is stale.
const FORGOTTEN_AFTER: Duration = Duration::from_secs(60);

/// By namespace and name.
type Clusters = BTreeMap<(String, String), (Instant, KafkaClusterStatus)>;

#[derive(Default)]
pub struct Metrics {
    pub leads: AtomicBool,
    pub reconciles: Histogram,
    pub failed_reconciles: Counter,
    clusters: Mutex<Clusters>,
}

impl Metrics {
    pub fn note(&self, namespace: &str, name: &str, status: &KafkaClusterStatus) {
        self.clusters().insert((namespace.to_owned(), name.to_owned()), (Instant::now(), status.clone()));
    }

    fn clusters(&self) -> MutexGuard<'_, Clusters> {
        let mut clusters = self.clusters.lock().unwrap_or_else(PoisonError::into_inner);
        clusters.retain(|_, (noted, _)| noted.elapsed() < FORGOTTEN_AFTER);
        clusters
    }

    fn render(&self) -> Page {
        let mut page = Page::default();
        page.describe_process();
        page.gauge(
            "kraftd_operator_leader",
            "1 on the replica that holds the lease",
            u8::from(self.leads.load(Relaxed)),
        );
        page.histograms("kraftd_operator_reconcile_duration_seconds", "The time of a KafkaCluster's reconciles")
            .add_histogram(&[], &self.reconciles);
        page.counter("kraftd_operator_reconcile_errors_total", "Reconciles that failed", self.failed_reconciles.get());

        let clusters = self.clusters();
        let conditions =
            || clusters.iter().flat_map(|(key, (_, status))| status.conditions.iter().map(move |it| (key, it)));
        let mut family = page.gauges("kraftd_cluster_condition", "1 for a condition that is True, and 0 otherwise");
        for ((namespace, name), it) in conditions() {
            let labels: Labels = &[("namespace", namespace), ("kafka_cluster", name), ("condition", &it.type_)];
            family.add(labels, u8::from(it.status == "True"));
        }
        let mut family = page.gauges("kraftd_cluster_condition_info", "Each condition's status and reason");
        for ((namespace, name), it) in conditions() {
            let labels: Labels = &[("namespace", namespace), ("kafka_cluster", name), ("condition", &it.type_)];
            family.add(&[labels, &[("status", &it.status), ("reason", &it.reason)]].concat(), 1);
        }
        page
    }
}

impl Site for Metrics {
    async fn get(&self, path: &str) -> Answer {
        match path {
            "/metrics" => self.render().into(),
            _ => Answer::text("404 Not Found", "The one page is /metrics."),
        }
    }
}
