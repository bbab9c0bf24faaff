//! The names of what a broker knows of share groups.

use kraftd_metrics::Page;
use kraftd_node::{BrokerGauges, ShareProgress};

pub fn describe(page: &mut Page, gauges: &BrokerGauges) {
    let mut by_partition = |name: &str, help: &str, value: fn(&ShareProgress) -> i64| {
        let mut family = page.gauges(name, help);
        for it in &gauges.share_progress {
            family
                .add(&[("group", &it.group), ("topic", &it.name.topic), ("partition", &it.name.partition)], value(it));
        }
    };
    by_partition("kraftd_share_start_offset", "The first unfinished record; on the share coordinator", |it| it.start.0);
    by_partition("kraftd_share_finished_records", "Finished records beyond that", |it| it.finished.into());

    let leader = &gauges.share_leader;
    page.gauge("kraftd_share_sessions", "Members of share groups that fetch from this broker", leader.sessions);
    let mut locked = page.gauges("kraftd_share_locked_records", "Records that members hold; on the leader");
    leader.locked.iter().for_each(|(group, count)| locked.add(&[("group", group)], count));
    let tally = &leader.tally;
    let mut acknowledged =
        page.counters("kraftd_share_acknowledged_records_total", "Records that members have answered for");
    tally.by_type().for_each(|(kind, count)| acknowledged.add(&[("type", &kind)], count));
    for (name, help, value) in [
        ("timed_out_records", "Records whose lock ran out", tally.timed_out),
        ("exhausted_records", "Records that were given up at the delivery limit", tally.exhausted),
        ("dead_letters", "Records written to dead-letter topics", tally.dead_letters),
        ("lost_dead_letters", "Records that their dead-letter topic could not take", tally.lost_dead_letters),
    ] {
        page.counter(&format!("kraftd_share_{name}_total"), help, value);
    }
}
