//! Rebuilding what is damaged or stale from another replica, and what readers get until then.

use std::path::Path;

use kraftd_log::{Bound, Disk, Fetched, Lack, LogError, LogSettings, Salvage, Unfit, Verdict};
use kraftd_wire::batch::batches;
use kraftd_wire::{LeaderEpoch, Offset, ProducerId};

use crate::fixture::*;

const LATER: i64 = NOW + 1000;

/// Several segments with committed and aborted transactions, in two epochs.
fn history(settings: LogSettings) -> Fixture {
    let mut log = Fixture::new(settings);
    for round in 0..6 {
        log.epoch = LeaderEpoch(1 + round / 4);
        log.transact(ProducerId(7), &[&format!("t{}=1", round % 3), &format!("u{round}=1")]);
        log.write(&[&format!("k{}={round}", round % 2)]);
        log.end_transaction(ProducerId(7), round % 2 == 0);
    }
    log.commit();
    log.flush(NOW).unwrap();
    log
}

fn compacted_history() -> Fixture {
    let mut log = history(compacted());
    log.compact(NOW, 1 << 20).unwrap();
    log.flush(NOW).unwrap();
    log
}

/// Fetches up to `max_bytes` at a time, as a follower does, and returns whether there was anything.
fn follow(log: &mut Fixture, leader: &Fixture, max_bytes: usize) -> bool {
    let records = leader.read_bytes(log.end_offset(), Bound::LogEnd, max_bytes).unwrap();
    log.append_as_follower(&records, LeaderEpoch(99), NOW).unwrap();
    log.set_high_watermark(leader.high_watermark());
    !records.is_empty()
}

fn scrub_all(log: &mut Fixture) {
    for base in log.bases() {
        let mut job = log.begin_scrub(Offset(base)).unwrap();
        let verdict = std::iter::repeat_with(|| job.step().1).find_map(|verdict| verdict).unwrap();
        log.finish_scrub(&job, &verdict, NOW).unwrap();
    }
}

fn is_sound(log: &Fixture) -> bool {
    let mut jobs = log.segments().filter_map(|segment| log.begin_scrub(segment.base_offset));
    jobs.all(|mut job| matches!(std::iter::repeat_with(|| job.step().1).find_map(|it| it), Some(Verdict::Sound)))
}

fn rebuild_once(log: &mut Fixture, source: &Fixture) -> Result<(), Unfit> {
    let Some(mut job) = log.begin_rebuild(Offset(0), NOW, 1 << 20)? else { return Ok(()) };
    job.survey()?;
    job.begin_pass(true)?;
    while let Some(offset) = job.wanted() {
        match job.take(&source.read_bytes(offset, Bound::LogEnd, 200).unwrap(), true) {
            Err(Unfit::Compacted(_)) => {
                job.want_compacted_part();
                job.begin_pass(true)?;
            }
            taken => taken?,
        }
    }
    job.finish()?;
    assert!(log.swap_in_rebuilt(&mut job, NOW)?);
    job.make_durable()?;
    log.forget_staleness_below(job.offsets().end);
    Ok(())
}

fn repair(log: &mut Fixture, source: &Fixture) {
    for _ in 0..20 {
        rebuild_once(log, source).unwrap();
    }
    assert!(!log.is_damaged() && !log.is_stale());
}

#[derive(Clone, Copy, Debug)]
enum Harm {
    Flip(usize),
    CutTo(usize),
    Remove,
    RemoveSegment,
}

fn harm(log: &Fixture, name: &str, harm: Harm) {
    let path = Path::new(DIR).join(name);
    match harm {
        Harm::Flip(bit) => {
            let byte = log.disk.read(&path).unwrap().unwrap()[bit / 8] ^ 1 << (bit % 8);
            log.disk.open(&path).unwrap().write_all_at(&[&[byte]], bit as u64 / 8).unwrap();
        }
        Harm::CutTo(size) => log.disk.open(&path).unwrap().truncate(size as u64).unwrap(),
        Harm::Remove => log.disk.remove_file(&path).unwrap(),
        Harm::RemoveSegment => {
            let files = log.files().into_iter().filter(|file| file.starts_with(&name[..20]));
            files.for_each(|file| log.disk.remove_file(&Path::new(DIR).join(file)).unwrap());
        }
    }
}

/// A sample of what can happen to each file that says what a reader gets.
fn harms(log: &Fixture) -> Vec<(String, Harm)> {
    let mut all = Vec::new();
    for name in log.files() {
        let size = log.disk.read(&Path::new(DIR).join(&name)).unwrap().unwrap().len();
        let flips = (0..8 * size).step_by(if name.ends_with(".log") { 13 } else { 29 }).map(Harm::Flip);
        let cuts = (0..size).step_by(17).map(Harm::CutTo);
        let removals = [Harm::Remove].into_iter().chain(name.ends_with(".log").then_some(Harm::RemoveSegment));
        all.extend(flips.chain(cuts).chain(removals).map(|harm| (name.clone(), harm)));
    }
    all
}

/// Until a read is refused, it gives just what the sound log gives.
fn assert_no_wrong_read(log: &Fixture, sound: &Fixture, case: &str) {
    assert_eq!((log.start_offset(), log.end_offset()), (sound.start_offset(), sound.end_offset()), "{case}");
    for offset in (0..sound.end_offset().0).map(Offset) {
        match log.read_bytes(offset, Bound::LogEnd, 1000) {
            Ok(read) => {
                let right = sound.read_bytes(offset, Bound::LogEnd, 1000).unwrap();
                assert!(!read.is_empty() && right.starts_with(&read), "{case}, at {offset}");
            }
            Err(error) => assert!(matches!(error, LogError::Corrupt { .. }), "{case}, at {offset}: {error}"),
        }
        let Ok(first) = log.read_bytes(offset, Bound::LogEnd, 1) else { continue };
        let first = batches(&first).next().unwrap().unwrap();
        let is_aborted = |read: Fetched| read.aborted.iter().any(|it| it.first_offset <= first.base_offset());
        if let Ok(read @ Fetched { region: Some(_), .. }) = log.read(offset, Bound::LastStable, 1, true)
            && first.is_transactional()
            && !first.is_control()
        {
            let right = sound.read(offset, Bound::LastStable, 1, true).unwrap();
            assert_eq!(is_aborted(read), is_aborted(right), "{case}, at {offset}");
        }
    }
}

fn any_harm_is_withheld_and_repaired(make: impl Fn() -> Fixture, while_down: bool) {
    let stopped = || {
        let mut log = make();
        log.restart_cleanly();
        log
    };
    let sound = stopped();
    for (name, kind) in harms(&sound) {
        let case = format!("{kind:?} of {name}");
        let mut log = stopped();
        harm(&log, &name, kind);
        if while_down {
            log.reopen(kraftd_log::Checkpointed { clean_shutdown: true, ..log.checkpoint() });
        }
        assert_no_wrong_read(&log, &sound, &case);
        scrub_all(&mut log);
        assert_no_wrong_read(&log, &sound, &case);
        for _ in 0..10 {
            rebuild_once(&mut log, &sound).unwrap_or_else(|error| panic!("{case}: {error}"));
            scrub_all(&mut log);
        }
        assert!(is_sound(&log) && !log.is_damaged(), "{case}");
        assert_eq!(log.batches(), sound.batches(), "{case}");
        assert_eq!(log.consume(Bound::LastStable), sound.consume(Bound::LastStable), "{case}");
        assert!(log.files().iter().all(|name| !name.ends_with(".cut")), "{case}");
    }
}

#[test]
fn no_harm_to_a_stopped_log_shows_to_a_reader_and_all_is_repaired() {
    any_harm_is_withheld_and_repaired(|| history(small()), true);
}

#[test]
fn no_harm_to_a_running_log_shows_to_a_reader_and_all_is_repaired() {
    any_harm_is_withheld_and_repaired(|| history(small()), false);
}

#[test]
fn no_harm_to_a_stopped_compacted_log_shows_to_a_reader_and_all_is_repaired() {
    any_harm_is_withheld_and_repaired(compacted_history, true);
}

#[test]
fn no_harm_to_a_running_compacted_log_shows_to_a_reader_and_all_is_repaired() {
    any_harm_is_withheld_and_repaired(compacted_history, false);
}

#[test]
fn the_gaps_of_a_log_that_is_no_longer_compacted_stay_rightful_here_and_in_its_copies() {
    let mut log = compacted_history();
    let records = log.consume(Bound::LastStable);
    log.set_settings(small());
    let mut copy = Fixture::new(small());
    while follow(&mut copy, &log, 100) {}
    for replica in [&mut log, &mut copy] {
        replica.flush(NOW).unwrap();
        replica.disk.crash();
        replica.reopen(replica.checkpoint());
        assert!(is_sound(replica) && replica.take_damage().is_empty());
        assert_eq!(replica.consume(Bound::LastStable), records);
    }
}

/// A follower that has a value and an open transaction, and its leader after it has dropped those and what ended them.
fn missed_deletes(commit: bool) -> (Fixture, Fixture) {
    let mut leader = Fixture::new(compacted());
    leader.write(&["gone=1", "kept=1"]);
    leader.transact(ProducerId(7), &["open=1"]);
    leader.commit();
    let mut follower = Fixture::new(compacted());
    while follow(&mut follower, &leader, 1000) {}
    leader.end_transaction(ProducerId(7), commit);
    leader.write(&["gone"]);
    if commit {
        leader.write(&["open=2"]);
    }
    leader.fill(12);
    leader.commit();
    leader.expire_producers(i64::MAX);
    for round in 0..4 {
        leader.flush(NOW).unwrap();
        leader.compact(LATER + round * 1000, 1 << 20).unwrap();
    }
    (follower, leader)
}

#[test]
fn a_follower_that_missed_a_tombstone_and_a_marker_is_stale_through_any_crash_until_it_is_rebuilt() {
    for (commit, operations) in [false, true].into_iter().flat_map(|it| (0..90).map(move |count| (it, count))) {
        let (mut follower, leader) = missed_deletes(commit);
        while follow(&mut follower, &leader, 200) {}
        assert!(follower.is_stale() && follower.last_stable_offset() == Offset(2));
        follower.disk.crash_after(operations);
        let flush = |log: &mut Fixture| log.flush(NOW).is_ok();
        let _cut_short = flush(&mut follower) && rebuild_once(&mut follower, &leader).is_ok() && flush(&mut follower);
        follower.disk.crash();
        follower.reopen(follower.checkpoint());
        while follow(&mut follower, &leader, 200) {}
        follower.set_high_watermark(leader.high_watermark());
        repair(&mut follower, &leader);
        assert_eq!(follower.last_stable_offset(), leader.end_offset(), "{commit}, {operations}");
        assert_eq!(follower.consume(Bound::LastStable), leader.consume(Bound::LastStable), "{commit}, {operations}");
        assert!(follower.records(Bound::LogEnd).iter().all(|it| it != "gone=1" && it != "open=1"));
    }
}

#[test]
fn repairing_a_compacted_replica_from_one_that_has_compacted_more_brings_no_key_back() {
    let write = || {
        let mut log = Fixture::new(compacted());
        log.write(&["gone=1", "a=1", "b=1", "c=1", "d=1", "e=1", "gone", "f=1"]);
        log.fill(8);
        log.commit();
        log.flush(NOW).unwrap();
        log
    };
    let mut source = write();
    (0..2).for_each(|round| source.compact(LATER + round * 1000, 1 << 20).unwrap());
    let mut log = write();
    harm(&log, &format!("{:020}.log", log.bases()[1]), Harm::CutTo(0));
    log.restart_cleanly();
    scrub_all(&mut log);
    repair(&mut log, &source);
    let records = log.records(Bound::LastStable);
    assert!(records.contains(&"f=1".to_owned()) && !records.iter().any(|it| it.starts_with("gone")), "{records:?}");
    // Nothing here can show that the value was deleted, and not lost.
    assert!(log.files().contains(&format!("{:020}.cut", 0)));
}

#[test]
fn a_copy_that_lacks_a_live_key_is_refused_and_nothing_changes() {
    let write = |last: &str| {
        let mut log = Fixture::new(compacted());
        log.write(&["a=1", "a=2", "b=1", "c=1", "d=1", "e=1", last]);
        log.fill(8);
        log.commit();
        log.flush(NOW).unwrap();
        log.compact(NOW, 1 << 20).unwrap();
        log
    };
    let mut log = write("only-here=1");
    harm(&log, &format!("{:020}.log", 0), Harm::Flip(8 * 65));
    scrub_all(&mut log);
    log.flush(NOW).unwrap();
    let files = log.files();
    assert!(matches!(rebuild_once(&mut log, &write("other=1")), Err(Unfit::Broken(_))));
    assert_eq!(log.files(), files);
}

#[test]
fn batches_of_another_history_are_refused() {
    let mut log = history(small());
    let mut other = Fixture::new(small());
    other.epoch = LeaderEpoch(5);
    other.fill(30);
    harm(&log, &format!("{:020}.log", 0), Harm::Flip(8 * 65));
    scrub_all(&mut log);
    let mut job = log.begin_rebuild(Offset(0), NOW, 0).unwrap().unwrap();
    assert_eq!(job.survey().unwrap(), Lack::Batches);
    job.begin_pass(true).unwrap();
    let records = other.read_bytes(Offset(0), Bound::LogEnd, 1000).unwrap();
    assert!(matches!(job.take(&records, false), Err(Unfit::Diverges(Offset(0)))));
}

#[test]
fn the_only_copy_mends_the_fields_that_no_checksum_covers_and_gives_up_other_damage_only_when_told() {
    let sound = history(small());
    let name = format!("{:020}.log", 0);
    for (bit, is_provable) in (0..8 * 17).map(|bit| (bit, true)).chain([(8 * 65, false)]) {
        let mut log = history(small());
        harm(&log, &name, Harm::Flip(bit));
        scrub_all(&mut log);
        let mut job = log.begin_rebuild(Offset(0), NOW, 0).unwrap().unwrap();
        job.survey().unwrap();
        assert_eq!(job.salvage(Salvage::Likely).unwrap(), is_provable, "bit {bit}");
        assert!(is_provable || job.salvage(Salvage::GivingUp).unwrap());
        job.finish().unwrap();
        assert!(log.swap_in_rebuilt(&mut job, NOW).unwrap() && is_sound(&log), "bit {bit}");
        assert_eq!(log.batches().len(), sound.batches().len() - usize::from(!is_provable), "bit {bit}");
        assert_eq!(log.files().iter().any(|name| name.ends_with(".cut")), !is_provable);
    }
}

#[test]
fn a_crash_anywhere_in_a_repair_leaves_the_damage_known_or_gone() {
    let sound = history(small());
    for operations in 0..70 {
        let mut log = history(small());
        log.restart_cleanly();
        harm(&log, &format!("{:020}.log", log.bases()[1]), Harm::RemoveSegment);
        log.disk.sync_dir(Path::new(DIR)).unwrap();
        log.restart_cleanly();
        log.disk.crash_after(operations);
        let _cut_short = rebuild_once(&mut log, &sound).is_ok() && log.flush(NOW).is_ok();
        log.disk.crash();
        log.reopen(log.checkpoint());
        assert_no_wrong_read(&log, &sound, &format!("{operations} operations"));
        repair(&mut log, &sound);
        assert_eq!(log.consume(Bound::LastStable), sound.consume(Bound::LastStable), "{operations}");
    }
}

#[test]
fn compaction_leaves_an_empty_batch_only_at_the_end_of_its_round() {
    let mut log = Fixture::new(compacted());
    log.write(&["first=1"]);
    log.fill(40);
    log.commit();
    log.flush(NOW).unwrap();
    log.compact(NOW, 1 << 20).unwrap();
    let counts = Vec::from_iter(log.batches().iter().map(|it| batches(it).next().unwrap().unwrap().record_count()));
    assert!(counts.len() < 10 && !counts.contains(&0), "{counts:?}");
}

#[test]
fn values_that_a_repair_brings_back_are_compacted_again_before_their_tombstones_go() {
    let write = || {
        let mut log = Fixture::new(compacted());
        log.write(&["gone=1", "a=1", "gone"]);
        log.fill(8);
        log.commit();
        log.flush(NOW).unwrap();
        log
    };
    let mut log = write();
    log.compact(NOW, 1 << 20).unwrap();
    let before_repair = log.checkpoint();
    harm(&log, &format!("{:020}.log", 0), Harm::Flip(8 * 65));
    scrub_all(&mut log);
    repair(&mut log, &write());
    log.flush(NOW).unwrap();
    log.reopen(before_repair);
    (0..3).for_each(|round| log.compact(LATER + round * 1000, 1 << 20).unwrap());
    assert!(!log.records(Bound::LogEnd).iter().any(|it| it.starts_with("gone")));
}

#[test]
fn a_check_or_a_rebuild_that_retention_overtakes_blames_no_disk() {
    let mut log = history(small());
    let region = log.read(Offset(0), Bound::LogEnd, 100, true).unwrap().region.unwrap();
    let check = log.view(Bound::LogEnd).check_of(Offset(0), &region, LATER).unwrap();
    harm(&log, &format!("{:020}.log", 0), Harm::Flip(8 * 65));
    scrub_all(&mut log);
    let mut job = log.begin_rebuild(Offset(0), NOW, 0).unwrap().unwrap();
    let second = Offset(log.bases()[1]);
    log.advance_start_offset(second).and_then(|_| log.enforce_retention(NOW)).unwrap();
    assert!(check.run().unwrap_err().error.is_none());
    assert!(matches!(job.survey(), Err(LogError::Refused(_))));
}

#[test]
fn a_transaction_whose_batches_retention_took_does_not_stay_open_for_its_missed_marker() {
    let (mut follower, leader) = missed_deletes(false);
    let end = follower.end_offset();
    follower.advance_start_offset(end).unwrap();
    while follow(&mut follower, &leader, 200) {}
    repair(&mut follower, &leader);
    assert_eq!(follower.last_stable_offset(), leader.end_offset());
    follower.restart_cleanly();
    assert_eq!(follower.last_stable_offset(), leader.end_offset());
}

#[test]
fn giving_up_a_marker_keeps_its_transactions_outcome() {
    let sound = history(small());
    let batches_of = |log: &Fixture, base| log.disk.read(&path(base, "log")).unwrap().unwrap();
    let mut given_up = 0;
    for base in sound.bases() {
        let mut position = 0;
        for batch in batches(&batches_of(&sound, base)).map(Result::unwrap) {
            if batch.is_control() {
                let mut log = history(small());
                harm(&log, &format!("{base:020}.log"), Harm::Flip(8 * (position + 65)));
                scrub_all(&mut log);
                let mut job = log.begin_rebuild(Offset(0), NOW, 0).unwrap().unwrap();
                assert!(job.survey().is_ok() && job.salvage(Salvage::GivingUp).unwrap() && job.finish().is_ok());
                assert!(log.swap_in_rebuilt(&mut job, NOW).unwrap());
                assert_eq!(log.consume(Bound::LastStable), sound.consume(Bound::LastStable), "{base}, {position}");
                given_up += 1;
            }
            position += batch.size();
        }
    }
    assert_eq!(given_up, 6);
}

#[test]
fn old_damage_that_nobody_can_mend_holds_up_neither_later_readers_nor_later_repairs() {
    let sound = history(small());
    let mut log = history(small());
    let third = log.bases()[2];
    [0, third].iter().for_each(|base| harm(&log, &format!("{base:020}.log"), Harm::Flip(8 * 65)));
    scrub_all(&mut log);
    log.flush(NOW).unwrap();
    log.reopen(log.checkpoint());
    assert!(log.read(sound.end_offset() - 2, Bound::LastStable, 1000, true).is_ok());
    let mut job = log.begin_rebuild(Offset(1), NOW, 0).unwrap().unwrap();
    job.survey().and_then(|_| job.begin_pass(false)).unwrap();
    assert_eq!(job.wanted(), Some(Offset(third)));
}

#[test]
fn a_mended_batch_keeps_its_epoch_though_recovery_could_not_learn_it() {
    let write = || {
        let mut log = Fixture::new(Default::default());
        log.fill(2);
        log.epoch = log.epoch.next();
        log.fill(2);
        log.restart_cleanly();
        log
    };
    let sound = write().batches();
    let mut log = write();
    harm(&log, &format!("{:020}.log", 0), Harm::Flip(8 * (2 * sound[0].len() + 16) + 7));
    log.reopen(log.checkpoint());
    let mut job = log.begin_rebuild(Offset(0), NOW, 0).unwrap().unwrap();
    assert!(job.survey().is_ok() && job.salvage(Salvage::Likely).unwrap() && job.finish().is_ok());
    assert!(log.swap_in_rebuilt(&mut job, NOW).unwrap());
    assert_eq!(log.batches(), sound);
}
