//! The files of answers that have yet to be sent.

use std::path::Path;
use std::sync::Arc;

use kraftd_log::{Bound, Checkpointed, Disk, Log, LogSettings, Storage};
use kraftd_wire::{FileRegion, Offset};

use crate::fixture::*;

/// Twenty committed batches of one key, under a cap of `max_open_files`.
fn filled(settings: LogSettings, max_open_files: usize) -> (Fixture, Storage) {
    let mut log = Fixture::new(settings);
    let storage = Storage::new(Arc::new(log.disk.clone()), max_open_files);
    log.log = Log::open(&storage, Path::new("/data/answers-0"), settings, Checkpointed::default(), NOW).unwrap();
    (0..20).for_each(|_| log.write(&["k=v"]));
    log.commit();
    log.flush(NOW).unwrap();
    (log, storage)
}

fn answer(log: &Log, offset: i64) -> FileRegion {
    log.read(Offset(offset), Bound::LogEnd, 1, true).unwrap().region.unwrap()
}

#[test]
fn answers_hold_no_more_files_than_the_cap_and_can_all_be_sent() {
    let (log, _) = filled(small(), 2);
    let answers = Vec::from_iter((0..20).map(|offset| answer(&log, offset)));
    let files = Vec::from_iter(answers.iter().map(|answer| Arc::downgrade(&answer.open().unwrap())));
    assert!(log.bases().len() > 3);
    assert!(files[..10].iter().all(|file| file.strong_count() == 0));
    assert_eq!(Vec::from_iter(answers.iter().map(|answer| answer.read().unwrap())), log.batches());
}

#[test]
fn a_file_that_has_left_its_log_is_kept_for_an_answer_until_the_second_sweep() {
    let retention = |mut log: Fixture| {
        log.advance_start_offset(Offset(10)).unwrap();
        log.enforce_retention(NOW).unwrap();
        Some(log)
    };
    let compaction = |mut log: Fixture| {
        log.compact(NOW, 1 << 20).unwrap();
        Some(log)
    };
    let truncation = |mut log: Fixture| {
        log.truncate_fully(Offset(30), NOW).unwrap();
        Some(log)
    };
    type Removal = fn(Fixture) -> Option<Fixture>;
    let removals: [(_, Removal); 4] =
        [(small(), retention), (compacted(), compaction), (small(), truncation), (small(), |_| None)];
    for (number, (settings, remove)) in removals.into_iter().enumerate() {
        let (log, storage) = filled(settings, 100);
        let answer = answer(&log, 0);
        let records = answer.read().unwrap();
        let file = Arc::downgrade(&answer.open().unwrap());
        (0..3).for_each(|_| storage.sweep());
        let _log = remove(log);
        storage.sweep();
        assert_eq!(answer.read().unwrap(), records, "{number}");
        storage.sweep();
        assert_eq!(file.strong_count(), 0, "{number}");
        assert!(answer.read().is_err(), "{number}");
    }
}

#[test]
fn an_answer_never_reads_the_file_of_a_later_log_in_the_same_place() {
    let (old, storage) = filled(small(), 1);
    let answer = answer(&old, 0);
    let dir = old.dir().to_owned();
    let mut new = Fixture::new(small());
    old.disk.remove_dir_all(&dir).unwrap();
    drop(old);
    new.log = Log::open(&storage, &dir, small(), Checkpointed::default(), NOW).unwrap();
    new.write(&["k=w"]);
    assert!(answer.read().is_err());
}
