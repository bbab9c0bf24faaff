//! Files that a person takes away, or puts back from a backup.

use std::path::Path;

use kraftd_log::{Bound, Checkpointed, Disk, Salvage, checkpoint};
use kraftd_wire::{Offset, ProducerId, Uuid};

use crate::fixture::*;

fn file(log: &Fixture, base: i64, kind: &str) -> Vec<u8> {
    log.disk.read(&path(base, kind)).unwrap().unwrap()
}

/// Stops the log, lets `change` at its files, and starts it.
fn while_stopped(log: &mut Fixture, change: impl FnOnce(&Fixture)) {
    log.close(NOW).unwrap();
    change(log);
    log.reopen(Checkpointed { clean_shutdown: true, ..log.checkpoint() });
}

/// A log whose second segment has been merged into its first, and that segment as it was.
fn merged() -> (Fixture, i64, Vec<u8>) {
    let mut log = Fixture::new(compacted());
    log.fill(12);
    log.write(&["late=1"]);
    log.fill(12);
    log.commit();
    log.flush(NOW).unwrap();
    let base = log.bases()[1];
    let old = file(&log, base, "log");
    for _ in 0..2 {
        log.compact(NOW, 1 << 20).and_then(|()| log.flush(NOW)).unwrap();
    }
    assert!(!log.bases().contains(&base));
    (log, base, old)
}

#[test]
fn a_segment_that_compaction_has_merged_is_set_aside_when_it_comes_back() {
    let (mut log, base, old) = merged();
    let records = log.consume(Bound::LogEnd);
    while_stopped(&mut log, |log| log.disk.replace(&path(base, "log"), &old).unwrap());
    assert_eq!((log.consume(Bound::LogEnd), file(&log, base, "cut")), (records, old));
}

#[test]
fn without_seals_segments_that_overlap_are_both_doubted_and_neither_is_cut() {
    let (mut log, base, old) = merged();
    let first = file(&log, 0, "log");
    while_stopped(&mut log, |log| {
        log.disk.replace(&path(base, "log"), &old).unwrap();
        let seals = log.files().into_iter().find(|name| name.starts_with("seals-")).unwrap();
        log.disk.remove_file(&Path::new(DIR).join(seals)).unwrap();
    });
    assert!(log.is_damaged() && log.read_bytes(Offset(0), Bound::LogEnd, 1).is_err());
    assert_eq!(file(&log, 0, "log"), first);
}

#[test]
fn a_lost_segment_can_be_put_back_after_the_log_has_run_without_it() {
    let (mut log, ..) = merged();
    let records = log.consume(Bound::LogEnd);
    let files = ["log", "index"].map(|kind| (path(0, kind), file(&log, 0, kind)));
    while_stopped(&mut log, |log| log.disk.remove_file(&path(0, "log")).unwrap());
    assert!(log.is_damaged());
    while_stopped(&mut log, |log| files.iter().for_each(|(path, bytes)| log.disk.replace(path, bytes).unwrap()));
    assert!(!log.is_damaged());
    assert_eq!(log.consume(Bound::LogEnd), records);
}

#[test]
fn a_copy_of_a_running_log_is_recovered_though_its_directory_was_stopped_cleanly() {
    let mut log = Fixture::new(Default::default());
    log.write(&["a=1"]);
    log.flush(NOW).unwrap();
    log.transact(ProducerId(7), &["aborted=1"]);
    log.end_transaction(ProducerId(7), false);
    log.commit();
    log.reopen(Checkpointed { clean_shutdown: true, ..log.checkpoint() });
    assert_eq!(log.records(Bound::LastStable), ["a=1"]);
}

#[test]
fn an_abort_outlasts_its_lost_segment() {
    let mut log = Fixture::new(small());
    log.transact(ProducerId(7), &["aborted=1"]);
    log.fill(4);
    log.end_transaction(ProducerId(7), false);
    log.fill(8);
    log.commit();
    let base = log.bases()[1];
    while_stopped(&mut log, |log| log.disk.remove_file(&path(base, "log")).unwrap());
    let mut job = log.begin_rebuild(Offset(0), NOW, 0).unwrap().unwrap();
    assert!(job.survey().is_ok() && job.salvage(Salvage::GivingUp).unwrap() && job.finish().is_ok());
    assert!(log.swap_in_rebuilt(&mut job, NOW).unwrap());
    assert_eq!(log.last_stable_offset(), log.end_offset());
    assert!(!log.records(Bound::LastStable).contains(&"aborted=1".to_owned()));
}

#[test]
fn committed_records_that_a_leader_has_lost_are_kept_when_they_are_cut() {
    let mut log = Fixture::new(small());
    log.fill(12);
    let all = [0, 5, 10].map(|base| file(&log, base, "log")).concat();
    log.truncate_committed(Offset(2), NOW).unwrap();
    assert_eq!([file(&log, 0, "log"), file(&log, 2, "cut"), file(&log, 5, "cut"), file(&log, 10, "cut")].concat(), all);
}

#[test]
fn a_log_stays_its_topics_though_its_id_is_lost_or_flipped_and_never_becomes_anothers() {
    let id = Uuid(0x1234_5678_9abc_def0_1234_5678_9abc_def0);
    let mut log = Fixture::new(small());
    let is_of = |log: &Fixture, id| checkpoint::is_of_topic(&log.disk, Path::new(DIR), id).unwrap();
    assert!(!is_of(&log, id));
    log.set_topic_id(id).unwrap();
    log.fill(1);
    log.flush(NOW).unwrap();
    assert!(is_of(&log, Uuid(id.0 ^ 1 << 70)) && !is_of(&log, Uuid(id.0.reverse_bits())));
    log.disk.remove_file(&Path::new(DIR).join("partition.metadata")).unwrap();
    assert!(is_of(&log, id));
}

#[test]
fn the_loss_of_a_logs_only_segment_stays_known_through_a_crash_in_its_recovery() {
    for operations in 0..40 {
        let mut log = Fixture::new(Default::default());
        log.fill(3);
        log.restart_cleanly();
        let known = log.checkpoint();
        log.disk.remove_file(&path(0, "log")).unwrap();
        log.disk.crash_after(operations);
        drop(open(&log.disk, *log.settings(), Checkpointed { clean_shutdown: true, ..known }));
        log.disk.kill();
        log.reopen(known);
        assert!(log.is_damaged() && log.end_offset() == Offset(3), "after {operations} operations");
    }
}

#[test]
fn a_compacted_segment_that_is_cut_short_before_it_has_its_seal_is_damaged() {
    let mut log = Fixture::new(compacted());
    log.write(&["a=1", "a=2", "b=1", "b=2", "c=1"]);
    log.fill(6);
    log.commit();
    log.flush(NOW).and_then(|()| log.compact(NOW, 1 << 20)).unwrap();
    let first_batch = log.batches()[0].len();
    log.disk.open(&path(0, "log")).unwrap().truncate(first_batch as u64).unwrap();
    log.reopen(log.checkpoint());
    assert!(log.is_damaged());
}
