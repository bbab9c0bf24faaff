//! Idempotence and transactions.

use kraftd_log::{Bound, Checkpointed, Disk, LogSettings, TransactionCheck};
use kraftd_wire::batch::ValidBatch;
use kraftd_wire::{ErrorCode, LeaderEpoch, Offset, ProducerId};

use crate::fixture::*;

const OUT_OF_ORDER: Result<i64, ErrorCode> = Err(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER);
const STALE_EPOCH: Result<i64, ErrorCode> = Err(ErrorCode::INVALID_PRODUCER_EPOCH);
const NO_TRANSACTION: Result<i64, ErrorCode> = Err(ErrorCode::INVALID_TXN_STATE);

fn offer(log: &mut Fixture, batch: ValidBatch, check: TransactionCheck) -> Result<i64, ErrorCode> {
    log.log.append_as_leader(batch, log.epoch, check, NOW).map(|it| it.first_offset.0).map_err(|error| error.code())
}

/// Sends two records as producer 1.
fn send(log: &mut Fixture, epoch: i16, sequence: i32) -> Result<i64, ErrorCode> {
    offer(
        log,
        batch_of(builder().producer(producer(ProducerId(1), epoch), sequence), NOW, &["a=1", "b=2"]),
        TransactionCheck::None,
    )
}

fn transactional(epoch: i16, sequence: i32) -> ValidBatch {
    batch_of(builder().producer(producer(ProducerId(1), epoch), sequence).transactional(), NOW, &["a=1"])
}

fn verify(log: &mut Fixture, epoch: i16, sequence: i32, epoch_bumps: bool) -> TransactionCheck {
    TransactionCheck::Verified(
        log.begin_verification(producer(ProducerId(1), epoch), sequence, epoch_bumps, NOW).unwrap(),
    )
}

#[test]
fn the_last_five_batches_are_answered_with_their_original_offsets() {
    let mut log = Fixture::new(small());
    (0..6).for_each(|n| assert_eq!(send(&mut log, 0, 2 * n), Ok(2 * i64::from(n))));
    assert_eq!(
        [0, 2, 10, 11, 14].map(|it| send(&mut log, 0, it)),
        [OUT_OF_ORDER, Ok(2), Ok(10), OUT_OF_ORDER, OUT_OF_ORDER]
    );
    log.restart_cleanly();
    assert_eq!((send(&mut log, 0, 10), log.end_offset()), (Ok(10), Offset(12)));
}

#[test]
fn a_former_leaders_last_batches_are_answered_however_many_have_followed_only_with_late_retries() {
    for (late_retries, answers) in [(false, [OUT_OF_ORDER; 4]), (true, [OUT_OF_ORDER, Ok(2), Ok(14), OUT_OF_ORDER])] {
        let mut log = Fixture::new(LogSettings { late_retries, ..small() });
        for n in 0..30 {
            log.epoch = LeaderEpoch(log.epoch.0 + i32::from(n == 6 || n == 8));
            assert_eq!(send(&mut log, 0, 2 * n), Ok(2 * i64::from(n)));
        }
        assert_eq!([0, 2, 14, 16].map(|it| send(&mut log, 0, it)), answers);
        assert_eq!([0, 2].map(|it| send(&mut log, 1, it)), [Ok(60), Ok(62)], "a new epoch's batches are new");
    }
}

#[test]
fn an_unknown_producer_starts_anywhere_and_a_new_epoch_at_zero() {
    let mut log = Fixture::new(small());
    assert_eq!(send(&mut log, 3, i32::MAX - 1), Ok(0));
    assert_eq!(send(&mut log, 3, 0), Ok(2), "sequences wrap");
    assert_eq!(
        [(4, 2), (4, 0), (3, 2)].map(|(epoch, at)| send(&mut log, epoch, at)),
        [OUT_OF_ORDER, Ok(4), STALE_EPOCH]
    );
}

#[test]
fn truncation_takes_a_producer_back() {
    let mut log = Fixture::new(small());
    (0..12).for_each(|n| assert!(send(&mut log, 0, 2 * n).is_ok()));
    log.truncate_to(Offset(15), NOW).unwrap();
    assert_eq!([16, 12, 14].map(|it| send(&mut log, 0, it)), [OUT_OF_ORDER, Ok(12), Ok(14)]);
}

#[test]
fn a_producer_expires_unless_it_is_in_a_transaction() {
    let mut log = Fixture::new(small());
    send(&mut log, 0, 0).unwrap();
    log.transact(ProducerId(2), &["a=1"]);
    let expiry = NOW + log.settings().producer_id_expiration_ms;
    log.expire_producers(expiry - 1);
    assert_eq!(log.active_producers().count(), 2);
    log.expire_producers(expiry);
    assert_eq!(Vec::from_iter(log.active_producers().map(|it| it.transaction_start)), [Some(Offset(2))]);
}

#[test]
fn a_transaction_is_unstable_until_its_marker_is_replicated() {
    let mut log = Fixture::new(small());
    log.fill(1);
    log.transact(ProducerId(1), &["a=1"]);
    log.commit();
    log.end_transaction(ProducerId(1), true);
    assert_eq!(log.last_stable_offset(), Offset(1));
    log.commit();
    assert_eq!(log.last_stable_offset(), Offset(3));
}

#[test]
fn read_committed_skips_aborted_records_across_segments_and_restarts() {
    let mut log = Fixture::new(small());
    log.transact(ProducerId(1), &["long=aborted"]);
    for round in 0..10 {
        log.transact(ProducerId(2), &[&format!("short={round}")]);
        log.end_transaction(ProducerId(2), round % 5 == 0);
    }
    log.end_transaction(ProducerId(1), false);
    log.transact(ProducerId(1), &["open=1"]);
    log.fill(1);
    log.commit();
    assert_eq!(log.records(Bound::LastStable), ["short=0", "short=5"]);
    log.restart_cleanly();
    assert_eq!(log.records(Bound::LastStable), ["short=0", "short=5"]);
    log.reopen(Checkpointed { high_watermark: log.end_offset(), ..Checkpointed::default() });
    assert_eq!(log.records(Bound::LastStable), ["short=0", "short=5"]);
}

#[test]
fn a_marker_that_lands_during_verification_voids_it() {
    let mut log = Fixture::new(small());
    assert_eq!(offer(&mut log, transactional(0, 0), TransactionCheck::Verified(None)), NO_TRANSACTION);
    let voided = verify(&mut log, 0, 0, false);
    log.end_transaction(ProducerId(1), false);
    let fresh = verify(&mut log, 0, 0, false);
    assert_eq!(offer(&mut log, transactional(0, 0), voided), NO_TRANSACTION);
    assert_eq!(offer(&mut log, transactional(0, 0), fresh), Ok(1));
    assert_eq!(verify(&mut log, 0, 1, false), TransactionCheck::Verified(None));
    assert_eq!(send(&mut log, 0, 1), NO_TRANSACTION, "a plain batch inside a transaction");
}

#[test]
fn a_batch_does_not_overtake_one_that_is_being_verified() {
    let mut log = Fixture::new(small());
    verify(&mut log, 0, 5, false);
    let check = verify(&mut log, 0, 6, false);
    assert_eq!([6, 5].map(|it| offer(&mut log, transactional(0, it), check)), [OUT_OF_ORDER, Ok(0)]);
}

#[test]
fn under_version_2_a_transaction_starts_at_zero_and_its_marker_raises_the_epoch() {
    let mut log = Fixture::new(small());
    let check = verify(&mut log, 0, 3, true);
    assert_eq!([3, 0].map(|it| offer(&mut log, transactional(0, it), check)), [OUT_OF_ORDER, Ok(0)]);
    let end = |log: &mut Fixture, epoch, coordinator_epoch| {
        offer(
            log,
            marker(producer(ProducerId(1), epoch), true, coordinator_epoch),
            TransactionCheck::Marker { transaction_version: 2 },
        )
    };
    assert_eq!(end(&mut log, 0, 5), STALE_EPOCH);
    let next = verify(&mut log, 1, 0, true);
    assert_eq!((end(&mut log, 1, 5), end(&mut log, 1, 5)), (Ok(1), Ok(2)), "a retry is accepted");
    assert_eq!(end(&mut log, 1, 4), Err(ErrorCode::TRANSACTION_COORDINATOR_FENCED));
    assert_eq!(offer(&mut log, transactional(1, 0), next), Ok(3));
    assert_eq!(end(&mut log, 1, 5), STALE_EPOCH, "a late retry must not end the next transaction");
}

#[test]
fn a_crowded_partition_refuses_new_producers_until_it_has_forgotten_the_silent_ones() {
    let mut log = Fixture::new(kraftd_log::LogSettings::default());
    let send_as = |log: &mut Fixture, id, sequence| {
        offer(
            log,
            batch_of(builder().producer(producer(ProducerId(id), 0), sequence), NOW, &["a=1"]),
            TransactionCheck::None,
        )
    };
    assert!((0..100_000).all(|id| send_as(&mut log, id, 0) == Ok(id)));
    assert_eq!(
        (send_as(&mut log, 100_000, 0), send_as(&mut log, 7, 1)),
        (Err(ErrorCode::POLICY_VIOLATION), Ok(100_000))
    );
    assert!(log.begin_verification(producer(ProducerId(100_000), 0), 0, true, NOW).is_err());
    // The records' own timestamps do not count.
    let minute = |number: i64| NOW + (60 + number) * 60_000;
    [0, 14].into_iter().for_each(|number| log.expire_producers(minute(number)));
    assert_eq!((log.active_producers().count(), send_as(&mut log, 7, 2)), (100_000, Ok(100_001)));
    log.expire_producers(minute(15));
    assert_eq!((send_as(&mut log, 7, 2), send_as(&mut log, 100_000, 0)), (Ok(100_001), Ok(100_002)));
}

#[test]
fn the_snapshots_of_very_many_producers_stay_smaller_than_the_log_and_a_recovery_knows_them_all() {
    const PRODUCERS: i64 = 3000;
    let mut log = Fixture::new(LogSettings { segment_bytes: 50_000, ..small() });
    for id in 0..PRODUCERS {
        log.append(batch_of(builder().producer(producer(ProducerId(id), 0), 0), NOW, &["k=v"])).unwrap();
    }
    let filler = format!("k={}", "v".repeat(40_000));
    (0..100).for_each(|_| log.write(&[&filler]));
    log.flush(NOW).unwrap();
    for _ in 0..2 {
        let files = log.disk.list(log.dir()).unwrap();
        let snapshots: u64 = files.iter().filter(|it| it.name.ends_with(".snapshot")).map(|it| it.size).sum();
        assert!(snapshots < log.size() / 4, "{snapshots} bytes of snapshots");
        log.disk.crash();
        log.reopen(Checkpointed::default());
        assert_eq!(log.active_producers().count() as i64, PRODUCERS);
    }
}
