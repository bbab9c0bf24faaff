//! A log whose older segments are in tiered storage.

use kraftd_log::tiered::TieredPast;
use kraftd_log::{Bound, Checkpointed, Disk, LogError, LogSettings, Tiering};
use kraftd_wire::{LeaderEpoch, Offset, ProducerId};

use crate::fixture::*;

const KEEPS_NOTHING: Tiering = Tiering {
    copies: true,
    local_retention_ms: None,
    local_retention_bytes: Some(0),
    copy_lag_ms: Some(0),
    copy_lag_bytes: None,
};
const WRITER: ProducerId = ProducerId(7);

fn tiered(tiering: Tiering) -> LogSettings {
    LogSettings { tiering: Some(tiering), ..small() }
}

/// Two epochs, and a transaction that begins at offset 1 and is aborted in the last segment. Gives the base of that.
fn leader() -> (Fixture, Offset) {
    let mut log = Fixture::new(tiered(KEEPS_NOTHING));
    log.fill(1);
    log.transact(WRITER, &["aborted"]);
    log.epoch = LeaderEpoch(2);
    log.fill(10);
    let base = log.end_offset();
    let active = Offset(*log.bases().last().unwrap());
    log.close_segment(active, NOW).unwrap();
    log.end_transaction(WRITER, false);
    log.commit();
    log.flush(NOW).unwrap();
    (log, base)
}

fn aborted_from(log: &Fixture, offset: Offset) -> Vec<Offset> {
    let aborted = log.view(Bound::LastStable).aborted_between(offset, offset).unwrap();
    aborted.iter().map(|it| it.first_offset).collect()
}

#[test]
fn a_segment_leaves_the_disk_only_once_it_is_copied_and_its_records_stay_in_the_log() {
    let (mut log, base) = leader();
    assert_eq!(log.enforce_retention(NOW).unwrap(), 0);
    log.set_copied_to(base - 1);
    log.enforce_retention(NOW).unwrap();
    assert_eq!(log.bases().len(), 2);

    log.set_copied_to(base);
    log.enforce_retention(NOW).unwrap();
    log.flush(NOW).unwrap();
    for is_clean in [false, true] {
        if is_clean {
            log.restart_cleanly();
        } else {
            log.disk.crash();
            log.reopen(Checkpointed::default());
        }
        assert_eq!((log.start_offset(), log.local_start_offset()), (Offset(0), base));
        assert_eq!(log.end_of_epoch(LeaderEpoch(1)), Some((LeaderEpoch(1), Offset(2))));
        assert_eq!(aborted_from(&log, base), [Offset(1)]);
    }
}

#[test]
fn a_segment_is_due_by_either_lag_and_never_within_an_open_transaction() {
    let (mut log, _) = leader();
    let mut is_due = |copy_lag_ms, copy_lag_bytes| {
        log.set_settings(tiered(Tiering { copy_lag_ms, copy_lag_bytes, ..KEEPS_NOTHING }));
        log.begin_copy(Offset(0), NOW + 10).unwrap().is_some()
    };
    let lags = [(Some(10), None), (Some(11), None), (Some(11), Some(100)), (None, Some(10_000))];
    assert_eq!(lags.map(|(ms, bytes)| is_due(ms, bytes)), [true, false, true, false]);

    let mut log = Fixture::new(tiered(KEEPS_NOTHING));
    log.transact(WRITER, &["open"]);
    log.fill(10);
    log.commit();
    assert!(log.begin_copy(Offset(0), NOW).unwrap().is_none());
}

#[test]
fn a_copy_has_the_segments_bytes_and_a_snapshot_even_if_that_was_lost() {
    let (mut log, _) = leader();
    let end = log.bases()[1];
    let snapshot = log.disk.read(&path(end, "snapshot")).unwrap().unwrap();
    log.disk.remove_file(&path(end, "snapshot")).unwrap();
    log.restart_cleanly();
    log.commit();

    let mut copy = log.begin_copy(Offset(0), NOW).unwrap().unwrap();
    assert_eq!(copy.snapshot, snapshot);
    assert_eq!(copy.epochs, [(LeaderEpoch(1), Offset(0)), (LeaderEpoch(2), Offset(2))]);
    assert_eq!(copy.next_piece().unwrap().unwrap(), log.disk.read(&path(0, "log")).unwrap().unwrap());
    assert_eq!(copy.next_piece().unwrap(), None);
}

#[test]
fn damage_is_never_copied() {
    let (log, _) = leader();
    log.disk.open(&path(0, "log")).unwrap().write_all_at(&[b"?"], 66).unwrap();
    let mut copy = log.begin_copy(Offset(0), NOW).unwrap().unwrap();
    assert!(matches!(copy.next_piece(), Err(LogError::Corrupt { .. })));
}

#[test]
fn no_crash_lets_a_follower_go_on_after_tiered_records_without_their_open_transactions() {
    let (leader, base) = leader();
    let copy = leader.begin_copy(base - 1, NOW).unwrap().unwrap();
    let marker = leader.read_bytes(base, Bound::LogEnd, 1000).unwrap();
    let mut went_on = 0;
    for (seed, operations) in (0..8).flat_map(|seed| (0..60).map(move |operations| (seed, operations))) {
        let mut log = Fixture::seeded(seed, tiered(KEEPS_NOTHING));
        log.fill(1);
        log.flush(NOW).unwrap();
        log.disk.crash_after(operations);
        let past = TieredPast::decode(Offset(0), base, copy.snapshot.clone(), &copy.checkpoint, &copy.epochs).unwrap();
        let _crashed = log.start_after_tiered(base, past, NOW).and_then(|()| log.flush(NOW));
        log.disk.crash();
        log.reopen(Checkpointed::default());
        assert_eq!(log.start_offset(), Offset(0));
        if log.end_offset() == base {
            went_on += 1;
            assert_eq!(log.epoch_starts(), leader.epoch_starts());
            assert_eq!(log.last_stable_offset(), Offset(1));
            log.append_as_follower(&marker, leader.epoch, NOW).unwrap();
            assert_eq!(aborted_from(&log, base), [Offset(1)], "seed {seed}, after {operations} operations");
        }
    }
    assert!((1..8 * 60).contains(&went_on));
}

#[test]
fn a_cut_below_the_local_records_keeps_the_logs_start() {
    let (mut log, base) = leader();
    log.set_copied_to(base);
    log.enforce_retention(NOW).unwrap();
    log.truncate_committed(base - 3, NOW).unwrap();
    assert_eq!((log.start_offset(), log.end_offset()), (Offset(0), Offset(0)));
}

#[test]
fn a_history_of_epochs_that_was_lost_is_learned_again_from_the_copies() {
    let (mut log, base) = leader();
    let history = log.epoch_starts().to_vec();
    log.set_copied_to(base);
    log.enforce_retention(NOW).unwrap();
    log.close(NOW).unwrap();
    for name in log.files().iter().filter(|name| name.starts_with("seals") || name.starts_with("leader-epoch")) {
        log.disk.remove_file(&log.dir().join(name)).unwrap();
    }
    log.reopen(Checkpointed::default());
    assert_eq!((log.start_offset(), log.epoch_at(Offset(0))), (Offset(0), None));
    log.learn_earlier_epochs(&history);
    assert_eq!(log.epoch_starts(), history);
}

#[test]
fn the_active_segment_stays_until_the_snapshot_after_it_is_stored_even_if_it_is_copied() {
    let (mut log, base) = leader();
    let end = log.end_offset();
    log.set_copied_to(end);
    for expected in [base, base, end] {
        if expected == end {
            log.flush(NOW).unwrap();
        }
        log.enforce_retention(NOW).unwrap();
        assert_eq!(log.local_start_offset(), expected);
    }
}
