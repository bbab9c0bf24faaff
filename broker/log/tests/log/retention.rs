//! Retention by time and size, and DeleteRecords.

use kraftd_log::{Bound, LogError, LogSettings};
use kraftd_wire::{LeaderEpoch, Offset};

use crate::fixture::*;

/// Twelve committed batches of 70 bytes, in segments of five, each a millisecond later than the one before.
fn aging(settings: LogSettings) -> Fixture {
    let mut log = Fixture::new(settings);
    (0..12).for_each(|n| drop(log.append(batch_of(builder(), NOW + n, &["k=v"]))));
    log.commit();
    assert_eq!((log.bases(), log.size()), (vec![0, 5, 10], 840));
    log
}

#[test]
fn a_segment_expires_with_its_newest_record_and_the_active_one_too() {
    let mut log = aging(LogSettings { retention_ms: Some(100), ..small() });
    log.restart_cleanly();
    assert_eq!([104, 105, 112, 999].map(|age| log.enforce_retention(NOW + age).unwrap()), [0, 1, 2, 0]);
    assert_eq!((log.start_offset(), log.end_offset()), (Offset(12), Offset(12)));
    log.flush(NOW).unwrap();
    assert!(log.files().iter().all(|name| name.starts_with("00000000000000000012.") || !name.starts_with('0')));
    assert_eq!(log.end_of_epoch(LeaderEpoch(0)), Some((LeaderEpoch(0), Offset(12))));
}

#[test]
fn retention_by_size_never_goes_below_the_limit() {
    for (limit, start) in [(491, 0), (490, 5), (140, 10), (0, 12)] {
        let mut log = aging(LogSettings { retention_bytes: Some(limit), ..small() });
        log.enforce_retention(NOW).unwrap();
        assert_eq!(log.start_offset(), Offset(start));
    }
}

#[test]
fn retention_spares_uncommitted_records_and_compacted_topics() {
    let mut log = aging(LogSettings { retention_ms: Some(0), ..small() });
    log.set_high_watermark(Offset(9));
    assert_eq!(log.enforce_retention(2 * NOW).unwrap(), 1);
    assert_eq!(aging(LogSettings { retention_ms: Some(0), ..compacted() }).enforce_retention(2 * NOW).unwrap(), 0);
}

#[test]
fn deleted_records_are_hidden_at_once_and_their_segments_go() {
    let mut log = aging(small());
    assert!(matches!(log.advance_start_offset(Offset(13)), Err(LogError::OutOfRange { .. })));
    assert_eq!([7, 3].map(|offset| log.advance_start_offset(Offset(offset)).unwrap()), [true, false]);
    assert!(matches!(log.read(Offset(6), Bound::LogEnd, 1, true), Err(LogError::OutOfRange { .. })));
    log.enforce_retention(NOW).unwrap();
    log.flush(NOW).unwrap();
    log.restart_cleanly();
    assert_eq!((log.bases(), log.start_offset()), (vec![5, 10], Offset(7)));
}
