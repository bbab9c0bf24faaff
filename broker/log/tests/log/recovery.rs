//! Flushing, stopping and starting, and disks that fail or fill.

use std::path::Path;

use kraftd_log::{Bound, Checkpointed, Disk, LogError, LogSettings};
use kraftd_wire::{ErrorCode, LeaderEpoch, Offset, ProducerId, Uuid};

use crate::fixture::*;

fn overwrite(log: &Fixture, base: i64, kind: &str, position: u64, bytes: &[u8]) {
    let file = log.disk.open(&path(base, kind)).unwrap();
    file.write_all_at(&[bytes], position).unwrap();
    file.sync().unwrap();
}

#[test]
fn a_closed_log_has_kafkas_files_and_leaves_others_alone() {
    let mut log = Fixture::new(LogSettings::default());
    let checkpoint = "00000000000000000000-0000000000.checkpoint.part";
    log.disk.replace(&Path::new(DIR).join(checkpoint), b"raft's").unwrap();
    log.set_topic_id(Uuid(7)).unwrap();
    log.transact(ProducerId(1), &["a=1"]);
    log.end_transaction(ProducerId(1), false);
    log.restart_cleanly();
    let files = Vec::from_iter(log.files().iter().map(|name| name.replace("0000000000000000000", "")));
    let expected = [
        "0.index",
        "0.log",
        "0.timeindex",
        "0.txnindex",
        "2.snapshot",
        "leader-epoch-checkpoint",
        "partition.metadata",
        "seals-0000000000000000-0000000000000000-7fffffffffffffff.deleted",
    ];
    assert_eq!((log.files()[0].as_str(), &files[1..]), (checkpoint, &expected.map(String::from)[..]));
    assert_eq!(log.disk.read(&Path::new(DIR).join("leader-epoch-checkpoint")).unwrap().unwrap(), b"0\n1\n1 0\n");
    assert_eq!(log.topic_id(), Some(Uuid(7)));
}

#[test]
fn after_a_clean_stop_no_record_is_read_and_after_a_crash_only_those_past_the_recovery_point() {
    let mut log = Fixture::new(small());
    log.fill(13);
    log.restart_cleanly();
    overwrite(&log, 0, "log", 65, b"damage");
    log.reopen(log.checkpoint());
    assert_eq!(log.end_offset(), Offset(13));
    log.close(NOW).unwrap();
    overwrite(&log, 10, "log", 65, b"damage");
    log.restart_cleanly();
    assert_eq!((log.end_offset(), log.take_damage().len()), (Offset(13), 0));
    log.reopen(log.checkpoint());
    assert_eq!((log.end_offset(), log.take_damage().len()), (Offset(13), 1));
}

#[test]
fn an_idle_log_is_closed_without_touching_the_disk() {
    let mut log = Fixture::new(small());
    for records in [0, 7] {
        log.fill(records);
        log.restart_cleanly();
        log.begin_epoch(LeaderEpoch(1));
        let before = log.disk.operations();
        log.close(NOW).unwrap();
        assert_eq!(log.disk.operations(), before);
    }
}

#[test]
fn missing_or_damaged_companion_files_are_rebuilt() {
    let mut log = Fixture::new(small());
    for round in 0..8 {
        log.transact(ProducerId(1), &[&format!("a={round}")]);
        log.end_transaction(ProducerId(1), round == 3);
    }
    log.commit();
    log.close(NOW).unwrap();
    let is_companion = |name: &String| ![".log", ".txnindex", ".deleted"].iter().any(|kind| name.ends_with(kind));
    for name in log.files().into_iter().filter(is_companion) {
        let file = Path::new(DIR).join(&name);
        for is_missing in [false, true] {
            log.close(NOW).unwrap();
            if is_missing { log.disk.remove_file(&file) } else { log.disk.replace(&file, b"nonsense!") }.unwrap();
            log.reopen(Checkpointed { clean_shutdown: true, ..log.checkpoint() });
            assert_eq!(log.records(Bound::LastStable), ["a=3"], "{name}");
            assert_eq!(log.active_producers().next().unwrap().last_sequence, 7, "{name}");
            assert_eq!(log.epoch_at(Offset(0)), Some(LeaderEpoch(1)), "{name}");
        }
    }
}

#[test]
fn an_older_message_format_is_refused_and_not_cut_off() {
    let log = Fixture::new(small());
    // Offset 0, 14 bytes, the CRC-32, magic 0, no attributes, a null key and a null value.
    let message = [&[0; 11][..], &[14, 0xa7, 0xec, 0x68, 0x03, 0, 0], &[0xff; 8]].concat();
    overwrite(&log, 0, "log", 0, &message);
    assert!(matches!(open(&log.disk, small(), Checkpointed::default()), Err(LogError::LegacyFormat { .. })));
    assert_eq!(log.disk.read(&path(0, "log")).unwrap().unwrap(), message);
}

#[test]
fn a_failed_sync_is_never_followed_by_a_successful_one() {
    let mut log = Fixture::new(small());
    log.fill(3);
    log.disk.fail_next_sync();
    assert!(log.flush(NOW).unwrap_err().is_disk_failure());
    assert!(log.flush(NOW).is_err() && log.close(NOW).is_err());
    assert_eq!(log.append(batch_of(builder(), NOW, &["a=1"])).unwrap_err().code(), ErrorCode::KAFKA_STORAGE_ERROR);
    assert_eq!(log.recovery_point(), Offset(0));
}

#[test]
fn a_flush_that_a_truncation_overtook_vouches_for_nothing() {
    let mut log = Fixture::new(small());
    log.fill(12);
    let flushed = log.begin_flush().unwrap().run();
    log.truncate_to(Offset(2), NOW).unwrap();
    log.fill(12);
    log.finish_flush(flushed, NOW).unwrap();
    assert_eq!(log.recovery_point(), Offset(0));
    assert!(log.wants_flush(NOW) && !log.files().iter().any(|name| name.ends_with(".snapshot")));
}

#[test]
fn flushes_are_wanted_as_the_settings_say() {
    let mut log = Fixture::new(LogSettings { flush_messages: 2, flush_ms: 50, ..LogSettings::default() });
    log.fill(1);
    log.flush(NOW).unwrap();
    log.fill(1);
    assert_eq!(
        (log.wants_flush(NOW + 49), log.wants_flush(NOW + 50), log.must_flush_before_ack()),
        (false, true, false)
    );
    log.fill(1);
    assert!(log.wants_flush(NOW) && log.must_flush_before_ack());
}

#[test]
fn a_write_that_waits_for_a_flush_gets_one_even_if_an_earlier_flush_was_under_way() {
    let mut log = Fixture::new(LogSettings { flush_messages: 3, ..LogSettings::default() });
    log.fill(1);
    let earlier = log.begin_flush().unwrap().run();
    log.fill(2);
    assert!(log.must_flush_before_ack());
    log.finish_flush(earlier, NOW).unwrap();
    assert_eq!((log.recovery_point(), log.wants_flush(NOW)), (Offset(1), true));
    log.flush(NOW).unwrap();
    assert_eq!((log.recovery_point(), log.wants_flush(NOW)), (Offset(3), false));
}

#[test]
fn a_damaged_recent_batch_is_not_taken_for_the_end_of_the_log() {
    let mut log = Fixture::new(small());
    log.fill(3);
    overwrite(&log, 0, "log", 0, &[0; 20]);
    assert!(matches!(log.read_bytes(Offset(0), Bound::LogEnd, 1000), Err(LogError::Corrupt { .. })));
}

#[test]
fn a_full_disk_refuses_writes_serves_reads_and_recovers_by_retention() {
    for room in (0..400).step_by(13) {
        let mut log = Fixture::new(small());
        log.fill(12);
        log.disk.set_capacity(Some(log.disk.used_bytes() + room));
        let refused = std::iter::repeat_with(|| log.append(batch_of(builder(), NOW, &["a=1"]))).find_map(Result::err);
        assert!(refused.is_some_and(|error| error.is_disk_full() && !error.is_disk_failure()));
        assert!(log.flush(NOW).unwrap_err().is_disk_full());
        assert_eq!(log.batches().len() as i64, log.end_offset().0);

        log.commit();
        log.advance_start_offset(Offset(10)).unwrap();
        log.enforce_retention(NOW).unwrap();
        log.flush(NOW).or_else(|_| log.flush(NOW)).unwrap();
        log.fill(1);
        let expected = log.batches();
        log.restart_cleanly();
        assert_eq!(log.batches(), expected);
    }
}
