//! Flipped bits: what finds them, and what recovery and truncation do about them.

use std::path::Path;

use kraftd_log::{Bound, Checkpointed, Disk, Lack, LogError, LogSettings, Salvage, Verdict};
use kraftd_wire::batch::{BatchBuilder, ValidBatch, batches};
use kraftd_wire::{LeaderEpoch, Offset};

use crate::fixture::*;

/// Segments at 0, 5 and 10, and two batches in the last.
fn closed(settings: LogSettings) -> Fixture {
    let mut log = Fixture::new(settings);
    for time in 0..12 {
        log.append(batch_of(builder(), NOW + time, &["k=v"])).unwrap();
    }
    log.commit();
    log.restart_cleanly();
    assert_eq!(log.bases(), [0, 5, 10]);
    log
}

fn contents(log: &Fixture, base: i64, kind: &str) -> Vec<u8> {
    log.disk.read(&path(base, kind)).unwrap().unwrap()
}

fn flip(log: &Fixture, base: i64, kind: &str, bit: usize) {
    let (byte, file) = (contents(log, base, kind)[bit / 8] ^ 1 << (bit % 8), log.disk.open(&path(base, kind)).unwrap());
    file.write_all_at(&[&[byte]], bit as u64 / 8).and_then(|()| file.sync()).unwrap();
}

fn scrub(log: &Fixture, base: i64) -> Verdict {
    let mut job = log.begin_scrub(Offset(base)).unwrap();
    std::iter::repeat_with(|| job.step().1).find_map(|verdict| verdict).unwrap()
}

fn batch_size(log: &Fixture) -> usize {
    contents(log, 0, "log").len() / 5
}

fn bits(log: &Fixture, base: i64) -> std::ops::Range<usize> {
    0..8 * contents(log, base, "log").len()
}

#[test]
fn a_scrub_finds_every_flipped_bit_of_the_records() {
    let log = closed(small());
    for bit in bits(&log, 5) {
        flip(&log, 5, "log", bit);
        assert!(matches!(scrub(&log, 5), Verdict::BadRecords(_)), "bit {bit}");
        flip(&log, 5, "log", bit);
    }
    assert!([0, 5, 10].into_iter().all(|base| matches!(scrub(&log, base), Verdict::Sound)));
}

#[test]
fn a_flipped_bit_of_an_index_is_mended_or_leads_no_lookup_astray() {
    for kind in ["index", "timeindex"] {
        let (original, mut mended) = (contents(&closed(small()), 5, kind), 0);
        for bit in 0..8 * original.len() {
            let mut log = closed(small());
            flip(&log, 5, kind, bit);
            log.restart_cleanly();
            if let verdict @ Verdict::BadIndex(_) = scrub(&log, 5) {
                let job = log.begin_scrub(Offset(5)).unwrap();
                log.finish_scrub(&job, &verdict, NOW).unwrap();
                assert_eq!(contents(&log, 5, kind), original, "{kind}, bit {bit}");
                mended += 1;
            }
            for offset in (0..12).map(Offset) {
                let read = log.read_bytes(offset, Bound::LogEnd, 1).unwrap();
                assert_eq!(batches(&read).next().unwrap().unwrap().base_offset(), offset, "{kind}, bit {bit}");
                assert_eq!(
                    log.view(Bound::LogEnd).offset_for_timestamp(NOW + offset.0).unwrap().unwrap().offset,
                    offset
                );
            }
        }
        assert!(mended > 7 * original.len(), "{kind}: {mended}");
    }
}

#[test]
fn no_flipped_bit_or_lost_entry_of_a_time_index_makes_records_expire_early() {
    let settings = LogSettings { retention_ms: Some(100), ..small() };
    let bytes = contents(&closed(settings), 0, "timeindex").len();
    for damage in 0..8 * bytes + bytes / 12 {
        let mut log = closed(settings);
        match damage.checked_sub(8 * bytes) {
            None => flip(&log, 0, "timeindex", damage),
            Some(entries) => log.disk.open(&path(0, "timeindex")).unwrap().truncate(12 * entries as u64).unwrap(),
        }
        log.restart_cleanly();
        assert_eq!(log.enforce_retention(NOW + 104).unwrap(), 0, "damage {damage}");
    }
    assert_eq!(closed(settings).enforce_retention(NOW + 105).unwrap(), 1);
}

#[test]
fn a_flipped_bit_of_the_active_index_costs_no_record_at_a_clean_start() {
    for bit in 0..64 {
        let mut log = Fixture::new(small());
        log.fill(4);
        log.restart_cleanly();
        flip(&log, 0, "index", bit);
        log.restart_cleanly();
        assert_eq!(log.end_offset(), Offset(4), "bit {bit}");
    }
}

#[test]
fn a_segment_that_has_lost_whole_batches_is_not_taken_for_a_bad_index() {
    for kept in 0..5 {
        let mut log = closed(small());
        let file = log.disk.open(&path(5, "log")).unwrap();
        file.truncate((kept * batch_size(&log)) as u64).and_then(|()| file.sync()).unwrap();
        log.restart_cleanly();
        assert!(matches!(scrub(&log, 5), Verdict::BadRecords(_)), "{kept}");
    }
}

#[test]
fn a_recovery_that_is_cut_short_leaves_the_next_as_much_to_go_by() {
    for operations in 0..60 {
        let mut log = closed(small());
        flip(&log, 5, "log", 8 * 16);
        log.disk.remove_file(&path(0, "index")).unwrap();
        log.disk.crash_after(operations);
        drop(open(&log.disk, small(), Checkpointed { clean_shutdown: true, ..log.checkpoint() }));
        log.disk.kill();
        log.reopen(log.checkpoint());
        assert_eq!(log.end_offset(), Offset(12), "after {operations} operations");
    }
}

#[test]
fn a_copy_of_a_damaged_log_fails_or_is_whole() {
    for base in [0, 5, 10] {
        for bit in bits(&closed(small()), base) {
            let (log, mut copy) = (closed(small()), Fixture::new(small()));
            flip(&log, base, "log", bit);
            let mut steps = std::iter::repeat_with(|| copy.copy_from(&log, 1 << 20, NOW));
            if steps.find(|step| !matches!(step, Ok(1..))).unwrap().is_ok() {
                assert_eq!(copy.batches().len(), 12, "{base}, bit {bit}");
            }
        }
    }
}

#[test]
fn a_batch_that_spans_the_offset_known_to_be_synced_is_no_damage() {
    let mut log = Fixture::new(small());
    log.write(&["a=1", "b=2", "c=3"]);
    log.flush(NOW).unwrap();
    log.reopen(Checkpointed { synced_to: Some(Offset(2)), ..Checkpointed::default() });
    assert_eq!((log.take_damage().len(), log.end_offset()), (0, Offset(3)));
}

#[test]
fn a_batch_of_any_size_is_read_once_its_checksum_has_confirmed_its_length() {
    let mut log = Fixture::new(LogSettings::default());
    let mut batch = builder();
    batch.push(NOW, None, Some(&vec![7; 9 << 20]));
    log.append(ValidBatch::trusted(batch.finish()).unwrap()).unwrap();
    log.restart_cleanly();
    assert!(log.read(Offset(0), Bound::LogEnd, 1, true).unwrap().region.unwrap().len > 9 << 20);
    flip(&log, 0, "log", 8 << 20);
    assert!(matches!(log.read(Offset(0), Bound::LogEnd, 1, true), Err(LogError::Corrupt { .. })));
}

#[test]
fn a_scrub_of_a_segment_that_is_cut_meanwhile_blames_nothing() {
    let mut log = closed(small());
    let mut job = log.begin_scrub(Offset(5)).unwrap();
    log.truncate_to(Offset(6), NOW).unwrap();
    assert!(matches!(job.step().1, Some(Verdict::Unknown)));
}

#[test]
fn recovery_keeps_every_other_synced_batch_and_the_logs_end() {
    for base in [5, 10] {
        let (sound, size) = (closed(small()), batch_size(&closed(small())));
        for bit in bits(&sound, base).step_by(5) {
            let mut log = closed(small());
            flip(&log, base, "log", bit);
            log.disk.remove_file(&path(0, "index")).and_then(|()| log.disk.sync_dir(Path::new(DIR))).unwrap();
            log.restart_cleanly();
            assert_eq!((log.take_damage().len(), log.end_offset()), (1, Offset(12)), "{base}, bit {bit}");
            log.fill(1);
            log.flush(NOW).unwrap();
            log.disk.crash();
            log.reopen(log.checkpoint());
            for offset in (0..13).filter(|&offset| offset != base + (bit / 8 / size) as i64).map(Offset) {
                let read = log.read_bytes(offset, Bound::LogEnd, 1).unwrap();
                assert_eq!(batches(&read).next().unwrap().unwrap().base_offset(), offset, "{base}, bit {bit}");
            }
            assert!(matches!(scrub(&log, base), Verdict::BadRecords(_)));
        }
    }
}

#[test]
fn sound_records_after_what_may_be_a_torn_write_are_kept_aside_by_the_last_copy_alone() {
    for may_be_last_copy in [false, true] {
        let mut log = closed(LogSettings { may_be_last_copy, keeps_seals: false, ..small() });
        let size = batch_size(&log);
        flip(&log, 5, "log", 8 * (size + 40));
        let (cut, dropped) = (contents(&log, 5, "log").split_off(size), contents(&log, 10, "log"));
        log.reopen(Checkpointed::default());
        assert_eq!(log.end_offset(), Offset(6));
        let kept = [6, 10].map(|offset| log.disk.read(&path(offset, "cut")).unwrap());
        assert_eq!(kept, [cut, dropped].map(|bytes| may_be_last_copy.then_some(bytes)));
    }
}

#[test]
fn a_truncation_that_would_meet_damage_changes_nothing_and_one_to_the_segments_base_removes_it() {
    let mut log = closed(small());
    flip(&log, 5, "log", 8 * 16);
    let refused = log.truncate_to(Offset(6), NOW).unwrap_err();
    assert!(matches!(&refused, LogError::Corrupt { path, .. } if log.segment_of(path) == Some(Offset(5))));
    assert_eq!((log.end_offset(), log.segment_of(Path::new("00000000000000000006.log"))), (Offset(12), None));
    log.truncate_to(Offset(5), NOW).unwrap();
    log.fill(3);
    assert_eq!(log.batches().len(), 8);
}

#[test]
fn no_flipped_bit_makes_a_truncation_fail_halfway() {
    for (index_interval_bytes, kind) in [(4096, "log"), (100, "log"), (1, "index")] {
        let settings = LogSettings { index_interval_bytes, ..small() };
        let (sound, mut refusals) = (closed(settings), 0);
        let in_a_header = |bit: &usize| kind == "index" || bit / 8 % batch_size(&sound) < 27;
        for bit in (0..8 * contents(&sound, 5, kind).len()).filter(in_a_header) {
            let mut log = closed(settings);
            flip(&log, 5, kind, bit);
            let Err(error) = log.truncate_to(Offset(9), NOW) else { continue };
            assert!(matches!(error, LogError::Corrupt { .. }), "bit {bit} of the {kind}: {error}");
            assert_eq!(log.end_offset(), Offset(12));
            log.truncate_to(Offset(5), NOW).unwrap();
            refusals += 1;
        }
        assert!(refusals > 0, "no bit of the {kind} was noticed");
    }
}

#[test]
fn a_last_batch_in_an_epoch_that_nothing_confirms_is_cut_by_a_spare_replica_alone() {
    for is_spare in [false, true] {
        let mut log = Fixture::new(LogSettings { is_spare, ..small() });
        log.fill(2);
        log.flush(NOW).unwrap();
        log.epoch = log.epoch.next();
        log.fill(1);
        // As Apache Kafka leaves a log.
        for mark in epoch_marks(&log) {
            log.disk.remove_file(&Path::new(DIR).join(mark)).unwrap();
        }
        log.reopen(log.checkpoint());
        assert_eq!(log.end_offset(), Offset(if is_spare { 2 } else { 3 }));
    }
}

/// Two batches in each of the epochs 2 and 3, flushed only when the log asks for it.
fn two_epochs() -> Fixture {
    let mut log = Fixture::new(small());
    for epoch in [2, 2, 3, 3] {
        log.epoch = LeaderEpoch(epoch);
        log.fill(1);
        if log.wants_flush(NOW) {
            log.flush(NOW).unwrap();
        }
    }
    log
}

fn epochs(log: &Fixture) -> Vec<i32> {
    (0..log.end_offset().0).map(|offset| log.epoch_at(Offset(offset)).unwrap().0).collect()
}

#[test]
fn recovery_believes_no_flipped_epoch_at_the_edge_of_an_epoch() {
    for batch in [1, 2] {
        let mut log = two_epochs();
        let size = contents(&log, 0, "log").len() / 4;
        flip(&log, 0, "log", 8 * (batch * size + 15));
        log.reopen(Checkpointed::default());
        assert_eq!(log.end_offset(), Offset(batch as i64), "the batch at {batch} was believed");
    }
}

fn epoch_marks(log: &Fixture) -> Vec<String> {
    log.files().into_iter().filter(|name| name.starts_with("seals-epoch-")).collect()
}

#[test]
fn recovery_believes_no_flipped_epoch_in_batches_that_no_flush_has_sealed() {
    const WRITTEN: [i32; 6] = [0, 0, 1, 2, 3, 3];
    let write = |restart_at| {
        let mut log = Fixture::new(LogSettings::default());
        for (at, epoch) in WRITTEN.into_iter().enumerate() {
            if at == restart_at {
                log.restart_cleanly();
            }
            log.epoch = LeaderEpoch(epoch);
            log.fill(1);
        }
        log
    };
    for restart_at in 0..WRITTEN.len() {
        let mut sound = write(restart_at);
        sound.reopen(Checkpointed::default());
        assert_eq!(epochs(&sound), WRITTEN);
        let size = contents(&sound, 0, "log").len() / WRITTEN.len();
        for (batch, bit) in (0..WRITTEN.len()).flat_map(|batch| (0..8).map(move |bit| (batch, bit))) {
            let mut log = write(restart_at);
            flip(&log, 0, "log", 8 * (batch * size + 15) + bit);
            log.reopen(Checkpointed::default());
            let kept = epochs(&log);
            assert!(kept.len() >= batch && WRITTEN.starts_with(&kept), "bit {bit} of batch {batch} gave {kept:?}");
        }
    }
}

#[test]
fn a_log_keeps_one_epoch_mark_once_it_is_flushed_and_none_once_it_is_closed() {
    let mut log = two_epochs();
    assert_eq!(epoch_marks(&log), ["seals-epoch-3-from-2.deleted"]);
    log.close(NOW).unwrap();
    assert!(epoch_marks(&log).is_empty());
}

#[test]
fn a_flipped_epoch_at_the_edge_stays_damage_after_a_recovery_has_stepped_over_it() {
    for batch in [1, 2] {
        let mut log = two_epochs();
        log.restart_cleanly();
        let size = contents(&log, 0, "log").len() / 4;
        flip(&log, 0, "log", 8 * (batch * size + 15));
        log.reopen(log.checkpoint());
        assert_eq!(epochs(&log), [2, 2, 3, 3]);
        let mut job = log.begin_rebuild(Offset(0), NOW, 0).unwrap().unwrap();
        assert_eq!(job.survey().unwrap(), Lack::Batches);
        assert!(!job.salvage(Salvage::Certain).unwrap());
        assert!(job.salvage(Salvage::Likely).unwrap());
    }
}

#[test]
fn a_wrong_history_of_epochs_is_written_anew_from_the_seals() {
    let file = Path::new(DIR).join("leader-epoch-checkpoint");
    for wrong in ["0\n2\n2 0\n3 3\n", "0\n1\n2 0\n", "0\n2"] {
        let mut log = two_epochs();
        log.close(NOW).unwrap();
        log.disk.replace(&file, wrong.as_bytes()).unwrap();
        log.reopen(Checkpointed { clean_shutdown: true, ..log.checkpoint() });
        assert_eq!(epochs(&log), [2, 2, 3, 3]);
        assert_eq!(log.disk.read(&file).unwrap().unwrap(), b"0\n2\n2 0\n3 2\n");
    }
}

#[test]
fn sealed_epochs_say_nothing_of_the_records_that_follow_a_truncation() {
    let mut log = two_epochs();
    log.truncate_to(Offset(1), NOW).unwrap();
    log.epoch = LeaderEpoch(4);
    log.fill(3);
    log.reopen(Checkpointed::default());
    assert_eq!(epochs(&log), [2, 4, 4, 4]);
}

#[test]
fn the_scrub_finds_a_segment_from_before_a_truncation_and_a_rebuild_drops_what_was_cut() {
    let mut log = two_epochs();
    let older = contents(&log, 0, "log");
    log.truncate_to(Offset(2), NOW).unwrap();
    let kept = contents(&log, 0, "log");
    log.disk.open(&path(0, "log")).unwrap().write_all_at(&[&older], 0).unwrap();
    let verdict = scrub(&log, 0);
    assert!(matches!(verdict, Verdict::BadRecords(_)), "{verdict:?}");

    let scrubbed = log.begin_scrub(Offset(0)).unwrap();
    log.finish_scrub(&scrubbed, &verdict, NOW).unwrap();
    let mut job = log.begin_rebuild(Offset(0), NOW, 0).unwrap().unwrap();
    assert_eq!(job.survey().unwrap(), Lack::Nothing);
    assert!(job.salvage(Salvage::Certain).unwrap());
    job.finish().unwrap();
    assert!(log.swap_in_rebuilt(&mut job, NOW).unwrap());
    assert_eq!(contents(&log, 0, "log"), kept);
}

#[test]
fn a_history_of_epochs_that_begins_too_late_is_taken_back_to_the_first_batch() {
    let mut log = closed(small());
    log.disk.replace(&Path::new(DIR).join("leader-epoch-checkpoint"), b"0\n1\n1 8\n").unwrap();
    log.reopen(Checkpointed { clean_shutdown: true, ..log.checkpoint() });
    assert_eq!(log.epoch_at(Offset(0)), Some(LeaderEpoch(1)));
}

#[test]
fn a_flipped_epoch_in_the_first_batch_stays_damage_after_a_recovery_has_stepped_over_it() {
    let mut log = closed(small());
    flip(&log, 0, "log", 8 * 15 + 6);
    log.disk.remove_file(&path(0, "index")).unwrap();
    log.reopen(log.checkpoint());
    let mut job = log.begin_rebuild(Offset(0), NOW, 0).unwrap().unwrap();
    assert_eq!(job.survey().unwrap(), Lack::Batches);
}

#[test]
fn no_read_passes_over_a_batch_whose_base_offset_has_flipped_between_gaps() {
    const KEPT: [i64; 3] = [1, 7, 14];
    let write = || {
        let mut log = Fixture::new(LogSettings { segment_bytes: 100, ..compacted() });
        for offset in KEPT.into_iter().chain([20]) {
            let mut batch = BatchBuilder::new(Offset(offset), LeaderEpoch(1));
            batch.push(NOW, Some(b"k"), Some(b"v"));
            log.append_as_follower(&batch.finish(), LeaderEpoch(1), NOW).unwrap();
        }
        log.set_high_watermark(Offset(20));
        log
    };
    let bases = write().bases();
    assert_eq!(bases, [0, 2, 8, 15]);
    for (base, kept) in bases.into_iter().zip(KEPT) {
        for bit in 0..8 {
            let log = write();
            flip(&log, base, "log", 8 * 7 + bit);
            for from in 0..=kept {
                let Ok(bytes) = log.read_bytes(Offset(from), Bound::HighWatermark, 1000) else { continue };
                let first = batches(&bytes).next().map(|batch| batch.unwrap().base_offset().0);
                assert_eq!(first, KEPT.into_iter().find(|it| *it >= from), "bit {bit} at {kept}, from {from}");
            }
        }
    }
}

#[test]
fn a_segment_that_a_read_passes_whole_must_be_empty() {
    let mut log = Fixture::new(compacted());
    for (base, offset) in [(0, 1), (6, 7)] {
        let mut batch = BatchBuilder::new(Offset(offset), LeaderEpoch(1));
        batch.push(NOW, Some(b"k"), Some(b"v"));
        let file = log.disk.create(&path(base, "log")).unwrap();
        file.write_all_at(&[&batch.finish()], 0).unwrap();
    }
    log.disk.create(&path(12, "log")).unwrap();
    let end = Offset(12);
    log.reopen(Checkpointed { recovery_point: end, high_watermark: end, cleaned_to: end, ..Checkpointed::default() });
    assert_eq!(log.bases(), [0, 6, 12]);
    assert!(!log.read_bytes(Offset(4), Bound::LogEnd, 1000).unwrap().is_empty());
    flip(&log, 6, "log", 8 * 7 + 2);
    assert!(matches!(log.read_bytes(Offset(4), Bound::LogEnd, 1000), Err(LogError::Corrupt { .. })));
}
