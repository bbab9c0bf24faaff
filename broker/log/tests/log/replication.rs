//! Following a leader, leader epochs, truncation, and copying a log to another disk.

use std::path::Path;
use std::sync::Arc;

use kraftd_log::{Bound, Checkpointed, Log, Storage};
use kraftd_wire::{ErrorCode, LeaderEpoch, Offset, ProducerId};

use crate::fixture::*;

/// Ten records at epoch 1, and ten at epoch 3.
fn leader() -> Fixture {
    let mut leader = Fixture::new(small());
    leader.fill(10);
    leader.epoch = LeaderEpoch(3);
    leader.fill(10);
    leader
}

#[test]
fn a_follower_takes_whole_batches_up_to_the_epoch_it_fetched_in() {
    let leader = leader();
    let mut follower = Fixture::new(small());
    let bytes = leader.batches().concat();
    let taken = follower.append_as_follower(&bytes, LeaderEpoch(2), NOW).unwrap();
    assert_eq!(follower.end_offset(), Offset(10));
    follower.append_as_follower(&bytes[taken..bytes.len() - 1], LeaderEpoch(3), NOW).unwrap();
    assert_eq!(follower.batches(), leader.batches()[..19]);
    assert_eq!(follower.bases(), leader.bases());
}

#[test]
fn a_follower_writes_nothing_of_a_damaged_or_overlapping_fetch() {
    let batches = leader().batches();
    let mut follower = Fixture::new(small());
    follower.append_as_follower(&batches[0], LeaderEpoch(3), NOW).unwrap();
    let mut damaged = batches[1..3].concat();
    *damaged.last_mut().unwrap() ^= 1;
    for (bytes, code) in [(damaged, ErrorCode::CORRUPT_MESSAGE), (batches[..2].concat(), ErrorCode::INVALID_RECORD)] {
        assert_eq!(follower.append_as_follower(&bytes, LeaderEpoch(3), NOW).unwrap_err().code(), code);
        assert_eq!(follower.end_offset(), Offset(1));
    }
}

#[test]
fn an_empty_follower_may_start_inside_a_batch() {
    let mut leader = Fixture::new(small());
    let mut follower = Fixture::new(small());
    leader.append(batch_of(builder(), NOW, &["a=0", "a=1", "a=2"])).unwrap();
    follower.truncate_fully(Offset(2), NOW).unwrap();
    follower.append_as_follower(&leader.batches()[0], LeaderEpoch(1), NOW).unwrap();
    assert_eq!(follower.records(Bound::LogEnd), ["a=2"]);
}

#[test]
fn an_epoch_ends_where_the_next_begins() {
    let mut log = leader();
    log.restart_cleanly();
    assert_eq!([5, 5].map(|epoch| log.begin_epoch(LeaderEpoch(epoch))), [Offset(20); 2]);
    let ends =
        |log: &Log| [-1, 0, 1, 2, 3, 5, 6].map(|it| log.end_of_epoch(LeaderEpoch(it)).map(|(e, end)| (e.0, end.0)));
    assert_eq!(ends(&log), [None, Some((0, 0)), Some((1, 10)), Some((1, 10)), Some((3, 20)), Some((5, 20)), None]);
    log.truncate_to(Offset(10), NOW).unwrap();
    assert_eq!(ends(&log), [None, Some((0, 0)), Some((1, 10)), None, None, None, None]);
}

#[test]
fn an_epoch_keeps_its_start_when_it_goes_on_after_one_that_wrote_nothing() {
    let batches = leader().batches();
    let mut follower = Fixture::new(small());
    follower.append_as_follower(&batches[..12].concat(), LeaderEpoch(3), NOW).unwrap();
    follower.begin_epoch(LeaderEpoch(4));
    follower.append_as_follower(&batches[12..].concat(), LeaderEpoch(5), NOW).unwrap();
    assert_eq!(follower.end_of_epoch(LeaderEpoch(1)), Some((LeaderEpoch(1), Offset(10))));
    assert_eq!(follower.end_of_epoch(LeaderEpoch(3)), Some((LeaderEpoch(3), Offset(20))));
}

#[test]
fn records_that_end_where_their_source_starts_are_kept_only_if_known_to_be_committed() {
    for (high_watermark, source_start, start) in [(19, 20, 20), (20, 20, 0), (0, 19, 0)] {
        let mut log = leader();
        log.set_high_watermark(Offset(high_watermark));
        log.drop_unprovable(Offset(source_start), NOW).unwrap();
        assert_eq!((log.start_offset(), log.end_offset()), (Offset(start), Offset(20)));
    }
}

#[test]
fn a_region_that_was_handed_out_never_shows_newer_records() {
    for cut in 0..20 {
        let mut log = leader();
        let region = |offset| log.read(Offset(offset), Bound::LogEnd, 1, true).unwrap().region.unwrap();
        let regions = Vec::from_iter((0..20).map(region).map(|region| (region.read().unwrap(), region)));
        log.truncate_to(Offset(cut), NOW).unwrap();
        log.epoch = LeaderEpoch(4);
        log.fill(20);
        log.flush(NOW).unwrap();
        assert!(
            regions.iter().all(|(before, region)| region.read().ok().is_none_or(|after| after == before)),
            "cut {cut}"
        );
    }
}

#[test]
fn a_copy_follows_truncation_and_then_takes_the_logs_place() {
    let mut log = leader();
    let storage = Storage::new(Arc::new(log.disk.clone()), 4);
    let mut copy = Log::open(&storage, Path::new("/data/future"), small(), Checkpointed::default(), NOW).unwrap();
    log.set_high_watermark(Offset(8));
    while copy.copy_from(&log, 100, NOW).unwrap() > 0 {}
    log.truncate_to(Offset(12), NOW).unwrap();
    log.epoch = LeaderEpoch(4);
    log.fill(10);
    log.transact(ProducerId(1), &["open=1"]);
    log.advance_start_offset(Offset(3)).unwrap();
    log.begin_epoch(LeaderEpoch(5));
    while copy.copy_from(&log, 100, NOW).unwrap() > 0 {}

    let expected = log.batches();
    let stale_flush = log.begin_flush().unwrap().run();
    copy.take_over(&mut log, Path::new("/data/moved")).unwrap();
    log.finish_flush(stale_flush, NOW).unwrap();
    assert_eq!((log.dir(), copy.dir()), (Path::new("/data/moved"), Path::new(DIR)));
    assert_eq!((log.latest_epoch(), log.active_producers().count()), (Some(LeaderEpoch(5)), 1));
    assert!(!log.is_named_durably() && log.wants_flush(NOW));
    log.flush(NOW).unwrap();
    log.disk.crash();
    log.log = Log::open(&storage, Path::new("/data/moved"), small(), log.checkpoint(), NOW).unwrap();
    assert_eq!(log.batches(), expected);
}
