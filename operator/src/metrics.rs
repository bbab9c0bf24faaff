//! The operator's figures, for Prometheus: its own work, and each cluster's conditions as it last reported them.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError};

use kraftd_api::KafkaClusterStatus;
use kraftd_metrics::http::{Answer, Site};
use kraftd_metrics::{Counter, Histogram, Labels, Page};

use crate::names::Names;

/// By namespace and name.
type ByCluster<T> = Mutex<BTreeMap<(String, String), T>>;

/// How a cluster's KafkaTopics and KafkaUsers stand.
#[derive(Default)]
pub struct Resources {
    pub topics_not_ready: usize,
    pub users_not_ready: usize,
    /// The Secret of the user whose certificate ends first, and that second.
    pub first_end: Option<(String, i64)>,
}

/// A cluster's figures stay while its reconciles fail, since an alert on them would otherwise end when it is needed.
#[derive(Default)]
pub struct Metrics {
    pub leads: AtomicBool,
    pub reconciles: Histogram,
    pub failed_reconciles: Counter,
    clusters: ByCluster<KafkaClusterStatus>,
    certificates: ByCluster<BTreeMap<String, i64>>,
    resources: ByCluster<Resources>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Metrics {
    pub fn note(&self, namespace: &str, name: &str, status: &KafkaClusterStatus) {
        lock(&self.clusters).insert((namespace.to_owned(), name.to_owned()), status.clone());
    }

    /// By Secret, the second at which a certificate ends. With none, the last that were known stay.
    pub fn note_certificates(&self, names: &Names, ends: &BTreeMap<String, i64>) {
        if !ends.is_empty() {
            lock(&self.certificates).insert(names.key(), ends.clone());
        }
    }

    /// `None` once the cluster has no resources. They can outlive it.
    pub fn note_resources(&self, names: &Names, resources: Option<Resources>) {
        match resources {
            Some(resources) => lock(&self.resources).insert(names.key(), resources),
            None => lock(&self.resources).remove(&names.key()),
        };
    }

    /// The KafkaCluster has been deleted.
    pub fn forget(&self, names: &Names) {
        lock(&self.clusters).remove(&names.key());
        lock(&self.certificates).remove(&names.key());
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

        self.render_conditions(&mut page);
        self.render_resources(&mut page);
        page
    }

    fn render_resources(&self, page: &mut Page) {
        let resources = lock(&self.resources);
        let mut family = page.gauges("kraftd_resources_not_ready", "KafkaTopics or KafkaUsers that are not Ready");
        for ((namespace, name), it) in resources.iter() {
            for (kind, count) in [("KafkaTopic", it.topics_not_ready), ("KafkaUser", it.users_not_ready)] {
                family.add(&[("namespace", namespace), ("kafka_cluster", name), ("kind", &kind)], count);
            }
        }
        let mut ends = lock(&self.certificates).clone();
        for (key, it) in resources.iter() {
            ends.entry(key.clone()).or_default().extend(it.first_end.clone());
        }
        let mut family =
            page.gauges("kraftd_certificate_expiry_timestamp_seconds", "When the certificate in a Secret ends");
        for ((namespace, name), secrets) in &ends {
            for (secret, end) in secrets {
                family.add(&[("namespace", namespace), ("kafka_cluster", name), ("secret", secret)], end);
            }
        }
    }

    fn render_conditions(&self, page: &mut Page) {
        let clusters = lock(&self.clusters);
        let conditions = || clusters.iter().flat_map(|(key, status)| status.conditions.iter().map(move |it| (key, it)));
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
    }
}

impl Site for Metrics {
    async fn get(&self, path: &str) -> Answer {
        match path {
            "/metrics" => self.render().into(),
            _ => Answer::not_found("The one page is /metrics."),
        }
    }
}
