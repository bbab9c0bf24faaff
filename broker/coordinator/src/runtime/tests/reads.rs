//! Reads, while the log commits and while it stalls.

use std::time::Duration;

use kraftd_metadata::Image;
use kraftd_protocol::TopicRecord;
use kraftd_wire::{Instant, Offset, Uuid};

use super::bench::Bench;
use super::toy::Counters;
use crate::runtime::{AppendError, STALL, View};

const MOMENT: Duration = Duration::from_millis(1);
const MINUTE: Duration = Duration::from_secs(60);

/// Shows the live count in the hundreds.
fn with_live_count() -> View<Counters, i64> {
    View::Refreshed(|live, count| *count += 100 * live.get("a"))
}

/// Counter `a` is committed at 1, and its records for 2 and 3 have waited long.
fn stalled() -> Bench {
    let mut bench = Bench::new();
    for _ in 0..3 {
        bench.increment("a");
    }
    bench.commit_below(1);
    bench.wait(STALL);
    bench
}

#[test]
fn a_read_sees_the_writes_before_it_once_they_are_committed() {
    let mut bench = Bench::new();
    bench.increment("a");
    let read = bench.read("a", View::Exact);
    bench.increment("a");
    bench.wait(STALL - MOMENT);
    assert_eq!(read.answer(), None);
    assert!(bench.catching_up.is_none());
    bench.commit_below(1);
    assert_eq!(read.answer(), Some(Ok(1)));
}

#[test]
fn a_read_that_waits_when_the_stall_begins_gets_what_is_committed() {
    let mut bench = Bench::new();
    bench.increment("a");
    bench.commit();
    bench.increment("a");
    let read = bench.read("a", View::Exact);
    bench.wait(STALL);
    bench.catch_up();
    assert_eq!(read.answer(), Some(Ok(1)));
}

#[test]
fn the_copy_is_made_for_the_first_read_and_dropped_a_minute_after_the_last() {
    let mut bench = stalled();
    assert!(bench.catching_up.is_none());
    let _first = bench.read("a", View::Exact);
    bench.catch_up();
    for _ in 0..2 {
        bench.wait(MINUTE - MOMENT);
        assert_eq!(bench.read("a", View::Exact).answer(), Some(Ok(1)));
    }
    bench.wait(MINUTE);
    assert_eq!(bench.driver.next_deadline(), Instant::NEVER);
    assert_eq!(bench.read("a", View::Exact).answer(), None);
    assert!(bench.catching_up.is_some());
}

#[test]
fn the_copy_never_shows_less_than_was_acknowledged_before_the_read() {
    let mut bench = stalled();
    let earlier = bench.read("a", View::Exact);
    bench.commit_below(2);
    let later = bench.read("a", View::Exact);
    bench.catch_up();
    assert_eq!([earlier.answer(), later.answer()], [Some(Ok(1)), None]);
    bench.catch_up();
    assert_eq!(later.answer(), Some(Ok(2)));
}

#[test]
fn a_commit_answers_a_read_whose_copy_is_slow() {
    let mut bench = stalled();
    let read = bench.read("a", View::Exact);
    assert!(bench.catching_up.is_some());
    bench.commit();
    assert_eq!(read.answer(), Some(Ok(3)));
}

#[test]
fn a_read_whose_copy_fails_waits_for_the_commit_and_the_next_one_tries_again() {
    let mut bench = stalled();
    let failed = bench.read("a", View::Exact);
    bench.catching_up = None;
    bench.driver.handle_copy(None, bench.now);
    bench.poll();
    assert!(bench.catching_up.is_none(), "an unreadable log is not read without end");

    let next = bench.read("a", View::Exact);
    bench.catch_up();
    assert_eq!([failed.answer(), next.answer()], [None, Some(Ok(1))]);
    bench.commit();
    assert_eq!(failed.answer(), Some(Ok(3)));
}

#[test]
fn a_refreshed_read_adds_what_the_live_shard_knows() {
    let mut bench = stalled();
    let read = bench.read("a", with_live_count());
    bench.catch_up();
    assert_eq!(read.answer(), Some(Ok(301)));
}

#[test]
fn the_copy_follows_the_cluster_and_writes_nothing() {
    let mut bench = stalled();
    let mut image = Image::default();
    image.replay(&TopicRecord { name: "a".into(), topic_id: Uuid(1000), ..Default::default() }.into()).unwrap();
    bench.driver.handle_image(&image);
    let read = bench.read("a", View::Exact);
    bench.catch_up();
    assert_eq!(read.answer(), Some(Ok(0)));
    assert_eq!(bench.log.end(), Offset(4), "only the live shard's tombstone is added");
}

#[test]
fn on_a_full_disk_the_copy_answers_at_once_and_the_live_shard_is_not_shown() {
    let mut bench = Bench::new();
    let appended = bench.increment("a");
    bench.log.fault = Some(AppendError::DiskFull);
    bench.increment("a");
    bench.commit();
    assert_eq!(appended.answer(), Some(Ok(1)));

    let exact = bench.read("a", View::Exact);
    let refreshed = bench.read("a", with_live_count());
    bench.catch_up();
    assert_eq!([exact.answer(), refreshed.answer()], [Some(Ok(1)), None]);
}
