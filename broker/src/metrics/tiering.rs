//! The names of what a broker knows of tiered storage.

use kraftd_metrics::Page;
use kraftd_node::{Node, TieringReason};

pub fn describe(page: &mut Page, node: &Node) {
    let problems = node.tiering_problems();
    let mut by_reason = page.gauges("kraftd_tiering_problems", "What the page /tiering lists");
    for reason in TieringReason::ALL {
        let count = problems.iter().filter(|problem| problem.reason == reason).count();
        by_reason.add(&[("reason", &format_args!("{reason:?}"))], count);
    }
    let gauges = node.tiering_gauges().unwrap_or_default();
    page.counter("kraftd_tiering_copied_bytes_total", "Bytes of segments copied to the store", gauges.copied_bytes);
    page.counter("kraftd_tiering_read_bytes_total", "Bytes of records read from the store", gauges.read_bytes);
    page.gauge("kraftd_tiering_uncopied_bytes", "Closed segments not yet copied; on the leader", gauges.uncopied_bytes);
}
