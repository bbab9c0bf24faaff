//! Appending, and reading by offset and by time.

use std::path::Path;

use kraftd_log::{Bound, LogError, LogSettings};
use kraftd_wire::batch::{self, Compression, ValidBatch};
use kraftd_wire::{ErrorCode, Offset};

use crate::fixture::*;

#[test]
fn every_offset_is_found_through_indexes_of_many_blocks() {
    let mut log = Fixture::new(LogSettings { segment_bytes: 200_000, index_interval_bytes: 0, ..small() });
    log.fill(3000);
    for _ in 0..2 {
        for offset in (0..3000).step_by(7) {
            let bytes = log.read_bytes(Offset(offset), Bound::LogEnd, 1).unwrap();
            assert_eq!(texts(batch::Batch::parse(&bytes).unwrap()), [(offset, format!("k={offset}"))]);
        }
        log.restart_cleanly();
    }
}

#[test]
fn a_read_keeps_to_its_bound_and_its_size() {
    let mut log = Fixture::new(LogSettings::default());
    log.fill(5);
    log.set_high_watermark(Offset(3));
    let size = log.batches()[0].len();
    let len = |from, bound, max, one| log.read(Offset(from), bound, max, one).unwrap().region.map_or(0, |it| it.len);
    assert_eq!(len(1, Bound::LogEnd, 9999, false), 4 * size);
    assert_eq!(len(1, Bound::HighWatermark, 9999, false), 2 * size);
    assert_eq!(len(1, Bound::LogEnd, size + 1, false), size + 1);
    assert_eq!((len(1, Bound::LogEnd, 1, false), len(1, Bound::LogEnd, 0, true)), (0, size));
    assert_eq!((len(4, Bound::HighWatermark, 9999, true), len(5, Bound::LogEnd, 9999, true)), (0, 0));
    for outside in [-1, 6] {
        assert!(matches!(log.read(Offset(outside), Bound::LogEnd, 1, true), Err(LogError::OutOfRange { .. })));
    }
}

#[test]
fn an_append_is_one_write_and_a_read_at_the_tail_touches_no_disk() {
    let mut log = Fixture::new(LogSettings::default());
    log.fill(1);
    let before = log.disk.operations();
    log.fill(999);
    assert_eq!(log.disk.operations() - before, 999);
    log.set_high_watermark(Offset(995));
    log.disk.fail_under(Some(Path::new("/")));
    assert!(
        log.is_recent(Offset(990)) && log.read(Offset(990), Bound::LastStable, 9999, true).unwrap().region.is_some()
    );
    assert!(!log.is_recent(Offset(10)) && log.read(Offset(10), Bound::LastStable, 9999, true).is_err());
}

#[test]
fn segments_roll_by_the_records_time_and_by_the_size_of_their_indexes() {
    let mut log = Fixture::new(LogSettings { segment_ms: 10, ..LogSettings::default() });
    for time in [NOW, NOW + 10, NOW + 11, NOW + 21, NOW + 22] {
        log.append(batch_of(builder(), time, &["k=v"])).unwrap();
    }
    assert_eq!(log.bases(), [0, 2, 4]);
    let mut log =
        Fixture::new(LogSettings { segment_index_bytes: 40, index_interval_bytes: 0, ..LogSettings::default() });
    log.fill(10);
    assert_eq!(log.bases(), [0, 4, 8]);
}

#[test]
fn a_batch_larger_than_a_segment_is_refused() {
    let refused = Fixture::new(small()).append(batch_of(builder(), NOW, &[&"k".repeat(400)])).unwrap_err();
    assert_eq!(refused.code(), ErrorCode::RECORD_LIST_TOO_LARGE);
}

#[test]
fn lookups_by_time_agree_with_a_scan_when_times_go_back_and_forth() {
    for seed in 0..10 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut log = Fixture::new(small());
        let mut times = Vec::new();
        for _ in 0..30 {
            let mut builder = builder().compression(Compression::ALL[2 * rng.usize(..2)]);
            for _ in 0..rng.usize(1..4) {
                times.push(rng.i64(0..40) + times.len() as i64 * (seed as i64 % 2));
                builder.push(times[times.len() - 1], None, None);
            }
            log.append(ValidBatch::trusted(builder.finish()).unwrap()).unwrap();
        }
        log.commit();
        for start in [0, rng.usize(..times.len()), times.len()] {
            log.advance_start_offset(Offset(start as i64)).unwrap();
            let first_reaching =
                |time| (start..times.len()).find(|&at| times[at] >= time).map(|at| (at as i64, times[at]));
            for time in 0..130 {
                let found = log.view(Bound::LogEnd).offset_for_timestamp(time).unwrap();
                assert_eq!(found.map(|it| (it.offset.0, it.timestamp)), first_reaching(time), "seed {seed}");
            }
            let found =
                log.view(Bound::LogEnd).offset_of_max_timestamp().unwrap().map(|it| (it.offset.0, it.timestamp));
            assert_eq!(found, times[start..].iter().max().and_then(|&max| first_reaching(max)), "seed {seed}");
            log.restart_cleanly();
        }
    }
}
