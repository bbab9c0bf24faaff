//! A new coordinator, and what it inherits.

use std::time::Duration;

use kraftd_wire::{ErrorCode, Instant, Now, Offset};

use super::bench::{Bench, COMMIT_TIMEOUT, Log};
use super::toy::Counters;
use crate::runtime::{ReloadPause, Round, STALL, View};

/// Counter `a` has gone up to 5, a batch for each step.
fn log_committed_below(offset: i64) -> Log {
    let mut bench = Bench::new();
    for _ in 0..5 {
        bench.increment("a");
    }
    bench.commit_below(offset);
    bench.log
}

#[test]
fn a_load_reads_to_the_end_and_tells_inherited_records_from_settled_ones() {
    let mut bench: Bench = Bench::on(log_committed_below(3));
    assert_eq!(bench.peek(|counters| counters.get("a")), 5);
    let rounds = bench.peek(|counters| counters.replayed.clone());
    assert_eq!(rounds, [Round::SETTLED, Round::SETTLED, Round::SETTLED, Round::INHERITED, Round::INHERITED]);
}

#[test]
fn a_load_passes_the_gaps_that_compaction_has_left() {
    let mut log = log_committed_below(5);
    log.batches.retain(|(end, _)| [Offset(2), Offset(5)].contains(end));
    let mut bench: Bench = Bench::on(log);
    assert_eq!(bench.read("a", View::Exact).answer(), Some(Ok(5)));
}

#[test]
fn a_damaged_batch_fails_the_load() {
    let mut log = log_committed_below(5);
    *log.batches[3].1.last_mut().unwrap() ^= 1;
    let error = log.load::<Counters>(Now::default()).err().unwrap().to_string();
    assert!(error.starts_with("the batch at offset 3 is unreadable"), "{error}");
}

#[test]
fn a_load_waits_for_its_commit_and_gives_up_only_below_the_minimum_isr() {
    let loaded = log_committed_below(3).load::<Counters>(Now::default()).unwrap();
    let late = Instant::ZERO + COMMIT_TIMEOUT;
    assert!(loaded.may_serve(Offset(5), false, Instant::ZERO));
    assert!(!loaded.may_serve(Offset(4), false, late));
    assert!(!loaded.may_serve(Offset(4), true, Instant::ZERO));
    assert!(loaded.may_serve(Offset(4), true, late));
}

#[test]
fn inherited_records_count_as_the_first_append() {
    let mut bench: Bench = Bench::on(log_committed_below(3));
    let exact = bench.read("a", View::Exact);
    let lenient = bench.read("a", View::WithInherited);
    let write = bench.increment("a");
    bench.wait(STALL);
    assert_eq!(exact.answer(), Some(Err(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS)));
    bench.catch_up();
    assert_eq!(lenient.answer(), Some(Ok(5)));

    bench.commit_below(5);
    assert_eq!(bench.read("a", View::Exact).answer(), Some(Ok(5)));
    assert_eq!(write.answer(), None);
}

#[test]
fn the_pause_before_a_reload_follows_the_last_load_and_grows_with_failures() {
    let pause_ms = |took_ms| ReloadPause::after_load(Duration::from_millis(took_ms)).duration().as_millis();
    assert_eq!([0, 100, 15_000].map(pause_ms), [200, 400, 3000]);
    let after_failures = |count| (0..count).fold(ReloadPause::default(), |pause, _| pause.after_failed_load());
    assert_eq!([1, 2, 100].map(|count| after_failures(count).duration().as_millis()), [400, 800, 30_000]);
}
