//! Connections, bytes and requests.

use kraftd_metrics::{Counter, Gauge, Histogram, Page, Stopwatch};
use kraftd_protocol::ApiKey;

/// The counters of one lane's listeners.
pub struct Traffic {
    pub connections: Gauge,
    pub refused_connections: Counter,
    pub received_bytes: Counter,
    pub sent_bytes: Counter,
    pub request_memory: Gauge,
    /// By API key.
    requests: Vec<Histogram>,
}

impl Default for Traffic {
    fn default() -> Self {
        let keys = ApiKey::ALL.last().map_or(0, |api| *api as usize + 1);
        let (connections, refused_connections, received_bytes, sent_bytes, request_memory) = Default::default();
        let requests = std::iter::repeat_with(Histogram::default).take(keys).collect();
        Self { connections, refused_connections, received_bytes, sent_bytes, request_memory, requests }
    }
}

impl Traffic {
    /// Counts the request in `frame`, and times it until the result is dropped.
    pub fn time_request(&self, frame: &[u8]) -> Option<Stopwatch<'_>> {
        self.requests.get(usize::from(u16::from_be_bytes(*frame.first_chunk()?))).map(Histogram::start)
    }

    /// A series begins with its first request, so that a node shows a dozen and not a hundred.
    fn used(&self) -> impl Iterator<Item = (ApiKey, &Histogram)> {
        ApiKey::ALL.iter().map(|api| (*api, &self.requests[*api as usize])).filter(|(_, times)| times.count() > 0)
    }

    /// Adds the figures of each role's listeners to `page`.
    pub fn describe(page: &mut Page, roles: [(&str, &Self); 2]) {
        let by_role = |mut family: kraftd_metrics::Family, value: fn(&Self) -> i128| {
            roles.iter().for_each(|(role, traffic)| family.add(&[("role", role)], value(traffic)));
        };
        by_role(page.gauges("kraftd_connections", "Open connections"), |it| it.connections.get().into());
        by_role(page.counters("kraftd_refused_connections_total", "Connections closed for a fault or a limit"), |it| {
            it.refused_connections.get().into()
        });
        by_role(page.counters("kraftd_received_bytes_total", "Bytes of requests"), |it| it.received_bytes.get().into());
        by_role(page.counters("kraftd_sent_bytes_total", "Bytes of answers"), |it| it.sent_bytes.get().into());
        by_role(page.gauges("kraftd_request_memory_bytes", "Memory that large requests hold"), |it| {
            it.request_memory.get().into()
        });

        let used = || roles.iter().flat_map(|(role, it)| it.used().map(move |(api, times)| (role, api.name(), times)));
        let mut counts = page.counters("kafka_network_requestmetrics_requests_total", "Requests handled");
        used().for_each(|(role, api, times)| counts.add(&[("role", role), ("request", &api)], times.count()));
        let mut times =
            page.histograms("kraftd_request_duration_seconds", "From a request's arrival until its answer is ready");
        used().for_each(|(role, api, histogram)| times.add_histogram(&[("role", role), ("request", &api)], histogram));
    }
}
