//! The node's figures, for Prometheus.

use std::sync::OnceLock;

use kraftd_node::{Gauges, Lane, Node};
use kraftd_protocol::ApiKey;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::info::Info;
use prometheus_client::registry::Registry;

type By<M> = Family<Vec<(&'static str, &'static str)>, M>;

/// What has been counted since the start.
#[derive(Default)]
pub struct Metrics {
    connections: By<Gauge>,
    refused_connections: By<Counter>,
    received_bytes: By<Counter>,
    sent_bytes: By<Counter>,
    request_memory: By<Gauge>,
    requests: By<Counter>,
}

/// The counters of one lane's listeners, looked up once.
pub struct Traffic {
    pub connections: Gauge,
    pub refused_connections: Counter,
    pub received_bytes: Counter,
    pub sent_bytes: Counter,
    pub request_memory: Gauge,
    role: &'static str,
    /// By API key. A series begins with its first request, so that a node shows a dozen and not a hundred.
    requests: Vec<OnceLock<Counter>>,
    all_requests: By<Counter>,
}

impl Traffic {
    pub fn count_request(&self, frame: &[u8]) {
        let Some(api) = frame.first_chunk().and_then(|key| ApiKey::from_code(i16::from_be_bytes(*key))) else { return };
        let series = || self.all_requests.get_or_create_owned(&vec![("role", self.role), ("api", api.name())]);
        self.requests[api as usize].get_or_init(series).inc();
    }
}

impl Metrics {
    pub fn traffic(&self, lane: Lane) -> Traffic {
        let role = if lane == Lane::Control { "controller" } else { "broker" };
        let labels = vec![("role", role)];
        Traffic {
            connections: self.connections.get_or_create_owned(&labels),
            refused_connections: self.refused_connections.get_or_create_owned(&labels),
            received_bytes: self.received_bytes.get_or_create_owned(&labels),
            sent_bytes: self.sent_bytes.get_or_create_owned(&labels),
            request_memory: self.request_memory.get_or_create_owned(&labels),
            role,
            requests: vec![OnceLock::new(); ApiKey::ALL.last().map_or(0, |api| *api as usize + 1)],
            all_requests: self.requests.clone(),
        }
    }

    /// Everything, in the OpenMetrics format. The figures of the cluster are there once `node` is.
    pub fn render(&self, node: Option<&Node>) -> String {
        let mut registry = Registry::with_prefix("kraftd");
        registry.register("build", "The running version", Info::new([("version", env!("CARGO_PKG_VERSION"))]));
        registry.register("ready", "1 while /readyz is", ConstGauge::new(i64::from(node.is_some_and(is_ready))));
        registry.register("connections", "Open connections", self.connections.clone());
        registry.register(
            "refused_connections",
            "Connections closed for a fault or a limit",
            self.refused_connections.clone(),
        );
        registry.register("received_bytes", "Bytes of requests", self.received_bytes.clone());
        registry.register("sent_bytes", "Bytes of answers", self.sent_bytes.clone());
        registry.register("request_memory_bytes", "Memory that large requests hold", self.request_memory.clone());
        registry.register("requests", "Requests taken", self.requests.clone());
        for (name, help, value) in node.map(|node| cluster(&node.gauges())).into_iter().flatten() {
            registry.register(name, help, ConstGauge::new(value));
        }
        let mut page = String::new();
        prometheus_client::encoding::text::encode(&mut page, &registry).expect("writing to a string cannot fail");
        page
    }
}

fn is_ready(node: &Node) -> bool {
    node.readiness().is_ok()
}

fn cluster(gauges: &Gauges) -> [(&'static str, &'static str, i64); 8] {
    [
        ("partitions", "Partitions with a replica on this broker", gauges.partitions as i64),
        ("leader_partitions", "Partitions that this broker leads", gauges.leaders as i64),
        (
            "under_replicated_partitions",
            "Partitions led here with a replica out of sync",
            gauges.under_replicated as i64,
        ),
        ("under_min_isr_partitions", "Partitions led here that refuse acks=all", gauges.under_min_isr as i64),
        ("offline_partitions", "Partitions with no leader, in the whole cluster", gauges.offline as i64),
        ("metadata_offset", "The last metadata record that this node has applied", gauges.metadata_offset.0),
        ("quorum_leader", "The id of the quorum's leader, or -1", gauges.quorum_leader.0.into()),
        ("quorum_epoch", "The quorum's epoch", gauges.quorum_epoch.0.into()),
    ]
}
