//! Compaction.

use kraftd_log::{Bound, Checkpointed, LogSettings};
use kraftd_wire::batch::{Batch, Compression};
use kraftd_wire::{Offset, ProducerId};

use crate::fixture::*;

const PLENTY: usize = 1 << 20;

/// Pushes all that was written out of the active segment, and makes it committed and durable.
fn seal(log: &mut Fixture) {
    let segments = log.bases().len();
    while log.bases().len() == segments {
        log.write(&["pad=0"]);
    }
    log.commit();
    log.flush(NOW).unwrap();
}

fn unpadded(log: &Fixture, bound: Bound) -> Vec<String> {
    log.records(bound).into_iter().filter(|record| record != "pad=0").collect()
}

fn markers(log: &Fixture) -> usize {
    log.batches().iter().filter_map(|bytes| Batch::parse(bytes).unwrap().marker().unwrap()).count()
}

#[test]
fn a_log_does_not_vouch_for_records_in_a_gap_before_a_change_of_leader() {
    let mut leader = Fixture::new(compacted());
    for (epoch, records) in [(1, ["a=1", "k=1"]), (2, ["k=2", "k=3"])] {
        leader.epoch.0 = epoch;
        records.iter().for_each(|record| leader.write(&[record]));
    }
    seal(&mut leader);
    leader.compact(NOW, PLENTY).unwrap();
    let mut copy = Fixture::new(compacted());
    copy.append_as_follower(&leader.batches().concat(), leader.epoch, NOW).unwrap();
    let (_, epoch_end) = copy.end_of_epoch(kraftd_wire::LeaderEpoch(1)).unwrap();
    assert_eq!(epoch_end, Offset(3), "the copy cannot know that offset 2 was of the second epoch");
    assert_eq!(
        [1, 2, 3, 9].map(|theirs| copy.view(Bound::LogEnd).vouched_to(Offset(theirs), epoch_end).unwrap().0),
        [1; 4]
    );
    assert_eq!(copy.view(Bound::LogEnd).vouched_to(Offset(3), copy.end_offset()).unwrap(), Offset(3));
    copy.set_settings(small());
    assert_eq!(
        copy.view(Bound::LogEnd).vouched_to(Offset(3), epoch_end).unwrap(),
        Offset(1),
        "the gap outlasts the policy"
    );
}

#[test]
fn each_key_keeps_its_latest_value_at_its_offset_and_small_segments_merge() {
    let mut log = Fixture::new(compacted());
    log.append(batch_of(builder().compression(Compression::Snappy), NOW, &["a=1", "b=1", "k=old"])).unwrap();
    log.fill(20);
    log.write(&["a=2"]);
    seal(&mut log);
    let segments = log.bases().len();
    assert_eq!(log.compaction_urgency(NOW).unwrap(), Some(1.0));
    log.compact(NOW, PLENTY).unwrap();
    assert_eq!(log.compaction_urgency(NOW).unwrap(), None);
    log.compact(NOW, PLENTY).unwrap();
    log.restart_cleanly();
    assert_eq!(log.consume(Bound::LogEnd)[..3], [(1, "b=1".into()), (22, "k=22".into()), (23, "a=2".into())]);
    assert!(log.bases().len() < segments);
}

#[test]
fn a_tombstone_stays_for_the_delete_retention_after_it_is_first_compacted() {
    let mut log = Fixture::new(compacted());
    log.write(&["a=1", "a", "b=1"]);
    seal(&mut log);
    for now in [NOW + 5000, NOW + 5099] {
        log.compact(now, PLENTY).unwrap();
        assert_eq!(unpadded(&log, Bound::LogEnd), ["a", "b=1"]);
    }
    assert_eq!(log.view(Bound::LogEnd).offset_for_timestamp(0).unwrap().unwrap().timestamp, NOW);
    assert!(log.compaction_urgency(NOW + 5100).unwrap().is_some());
    log.compact(NOW + 5100, PLENTY).unwrap();
    assert_eq!(unpadded(&log, Bound::LogEnd), ["b=1"]);
}

#[test]
fn a_round_for_expired_tombstones_rewrites_only_their_segments_and_calls_for_no_other() {
    let costs = [40, 400].map(|keys| {
        let mut log = Fixture::new(compacted());
        (0..keys).for_each(|key| log.write(&[&format!("{key}=1")]));
        log.write(&["gone"]);
        seal(&mut log);
        log.compact(NOW, PLENTY).unwrap();
        log.write(&["later"]);
        seal(&mut log);

        let before = log.disk.operations();
        log.compact(NOW + 100, PLENTY).unwrap();
        assert_eq!(unpadded(&log, Bound::LogEnd)[keys..], ["later"]);
        assert_eq!(log.compaction_urgency(NOW + 10_000).unwrap(), None);
        log.disk.operations() - before
    });
    assert!(costs[1] < 2 * costs[0], "{costs:?}");
}

#[test]
fn a_table_too_small_for_the_keys_takes_several_rounds() {
    let mut log = Fixture::new(compacted());
    for value in 0..3 {
        let records = Vec::from_iter((0..20).map(|key| format!("{key}={value}")));
        log.append(batch_of(builder(), NOW, &Vec::from_iter(records.iter().map(String::as_str)))).unwrap();
    }
    seal(&mut log);
    log.compact(NOW, 200).unwrap();
    assert_eq!(log.checkpoint().cleaned_to, Offset(6));
    (0..10).for_each(|_| log.compact(NOW, 200).unwrap());
    assert_eq!(unpadded(&log, Bound::LogEnd), Vec::from_iter((0..20).map(|key| format!("{key}=2"))));
}

#[test]
fn aborted_records_go_and_replace_nothing_and_their_marker_goes_later() {
    let mut log = Fixture::new(compacted());
    log.write(&["a=plain"]);
    log.transact(ProducerId(1), &["a=aborted"]);
    log.end_transaction(ProducerId(1), false);
    log.transact(ProducerId(1), &["b=committed"]);
    log.end_transaction(ProducerId(1), true);
    seal(&mut log);
    let counts = [0, 1, 100, 101].map(|later| {
        log.compact(NOW + later, PLENTY).unwrap();
        assert_eq!(unpadded(&log, Bound::LogEnd), ["a=plain", "b=committed"]);
        assert_eq!(unpadded(&log, Bound::LastStable), ["a=plain", "b=committed"]);
        markers(&log)
    });
    assert_eq!(counts, [2, 2, 2, 1]);
}

#[test]
fn an_open_transaction_holds_compaction_back() {
    let mut log = Fixture::new(compacted());
    log.write(&["a=1"]);
    log.transact(ProducerId(1), &["a=2"]);
    seal(&mut log);
    log.compact(NOW, PLENTY).unwrap();
    assert_eq!(unpadded(&log, Bound::LogEnd), ["a=1", "a=2"]);
}

#[test]
fn an_active_producers_sequence_can_still_be_read_from_the_log() {
    let mut log = Fixture::new(compacted());
    log.append(log.next_batch(producer(ProducerId(1), 0), false, &["a=1", "a=2"])).unwrap();
    log.write(&["a=3"]);
    seal(&mut log);
    log.compact(NOW, PLENTY).unwrap();
    log.reopen(Checkpointed::default());
    assert_eq!(unpadded(&log, Bound::LogEnd), ["a=3"]);
    assert_eq!(log.active_producers().next().unwrap().last_sequence, 1);
}

#[test]
fn the_lags_bound_when_a_record_is_compacted() {
    let lags = LogSettings {
        min_compaction_lag_ms: 10,
        max_compaction_lag_ms: 20,
        min_cleanable_dirty_ratio: 1.0,
        ..compacted()
    };
    let mut log = Fixture::new(lags);
    log.write(&["a=1", "a=2"]);
    log.commit();
    log.enforce_retention(NOW + 21).unwrap();
    log.flush(NOW).unwrap();
    log.compact(NOW + 9, PLENTY).unwrap();
    assert_eq!(log.records(Bound::LogEnd), ["a=1", "a=2"]);
    assert_eq!([20, 21].map(|age| log.compaction_urgency(NOW + age).unwrap().is_some()), [false, true]);
    log.compact(NOW + 21, PLENTY).unwrap();
    assert_eq!(log.records(Bound::LogEnd), ["a=2"]);
}

#[test]
fn a_truncation_or_retention_voids_a_round_that_is_under_way() {
    for (steps, truncates) in (0..6).flat_map(|steps| [(steps, true), (steps, false)]) {
        let mut log = Fixture::new(compacted());
        log.fill(12);
        seal(&mut log);
        let mut job = log.begin_clean(NOW, PLENTY).unwrap().unwrap();
        (0..steps).for_each(|_| assert!(job.step().and_then(|_| log.continue_clean(&mut job)).unwrap()));
        job.step().unwrap();
        if truncates {
            log.truncate_to(Offset(11), NOW).unwrap();
        } else {
            log.advance_start_offset(Offset(15)).unwrap();
            log.enforce_retention(NOW).unwrap();
        }
        let expected = log.batches();
        assert!(!log.continue_clean(&mut job).unwrap());
        drop(job);
        assert_eq!(log.batches(), expected);
        assert!(!log.files().iter().any(|name| name.ends_with(".cleaned")));
    }
}
