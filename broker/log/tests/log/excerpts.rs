//! Reading from an excerpt, while the log goes on changing.

use std::fmt::Debug;
use std::path::Path;
use std::sync::Arc;

use kraftd_log::{Bound, Checkpointed, Excerpt, Log, LogError, LogSettings, Storage, View};
use kraftd_wire::{Offset, ProducerId};

use crate::fixture::*;

const BOUNDS: [Bound; 3] = [Bound::LogEnd, Bound::HighWatermark, Bound::LastStable];

/// All that a fetch from `offset` learns.
fn fetch(view: View<'_>, offset: Offset) -> Result<impl PartialEq + Debug + use<>, String> {
    let text = |error: LogError| error.to_string();
    let fetched = view.read(offset, 200, true).map_err(text)?;
    Ok((view.read_bytes(offset, 200).map_err(text)?, fetched.aborted))
}

fn first_batches(log: &Log) -> Excerpt {
    log.excerpt(Offset(1)..=Offset(1), Bound::HighWatermark)
}

/// Forty committed and durable batches of one key, in several segments.
fn filled() -> Fixture {
    let mut log = Fixture::new(compacted());
    log.fill(40);
    log.commit();
    log.flush(NOW).unwrap();
    log
}

/// Plain records, and transactions that span segments.
fn write_at_random(log: &mut Fixture, rng: &mut fastrand::Rng) {
    for id in (1..4).map(ProducerId) {
        log.transact(id, &[&format!("t{}=v", rng.u8(..3))]);
        log.fill(rng.usize(..12));
    }
    (1..4).for_each(|id| log.end_transaction(ProducerId(id), rng.bool()));
}

#[test]
fn an_excerpt_answers_as_its_log_did_whatever_is_appended_meanwhile() {
    for seed in 0..6 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut log = Fixture::new(compacted());
        (0..3).for_each(|_| write_at_random(&mut log, &mut rng));
        log.commit();
        log.flush(NOW).unwrap();
        log.compact(NOW, 1 << 20).unwrap();
        (0..2).for_each(|_| write_at_random(&mut log, &mut rng));
        log.commit();
        log.transact(ProducerId(9), &["open=v"]);
        log.fill(3);
        let end = log.end_offset();
        log.set_high_watermark(end - 1);

        let mut taken = Vec::new();
        for offset in (-1..=end.0 + 1).map(Offset) {
            for bound in BOUNDS {
                taken.push((offset, log.excerpt(offset..=offset, bound), fetch(log.view(bound), offset)));
            }
        }
        write_at_random(&mut log, &mut rng);
        log.end_transaction(ProducerId(9), false);
        log.commit();
        log.flush(NOW).unwrap();
        for (offset, excerpt, expected) in taken {
            let read = excerpt.read(|view| fetch(view, offset));
            assert_eq!(log.confirm(read), Some(expected), "seed {seed}, offset {offset}");
        }
    }
}

#[test]
fn an_excerpt_of_all_offsets_serves_searches() {
    let mut log = Fixture::new(small());
    (0..30).for_each(|step| _ = log.append(batch_of(builder(), NOW + step % 20, &["k=v"])).unwrap());
    let excerpt = log.excerpt(log.start_offset()..=log.end_offset(), Bound::LogEnd);
    let read = excerpt.read(|view| [view.offset_for_timestamp(NOW + 12), view.offset_of_max_timestamp()]);
    assert_eq!(log.confirm(read).unwrap().map(|found| found.unwrap().unwrap().offset.0), [12, 19]);
}

#[test]
fn taking_and_confirming_an_excerpt_touch_no_disk() {
    let mut log = filled();
    log.restart_cleanly();
    log.disk.fail_under(Some(Path::new("/")));
    let excerpt = log.excerpt(log.start_offset()..=log.end_offset(), Bound::LastStable);
    log.disk.fail_under(None);
    let read = excerpt.read(|view| fetch(view, Offset(1)).is_ok());
    log.disk.fail_under(Some(Path::new("/")));
    assert_eq!(log.confirm(read), Some(true));
}

#[test]
fn no_read_is_confirmed_once_the_log_has_done_more_than_grow() {
    type Change = fn(&mut Fixture);
    let changes: [(&str, Change); 7] = [
        ("a cut and other records", |log| {
            log.truncate_to(Offset(1), NOW).unwrap();
            (0..50).for_each(|_| log.write(&["other=record"]));
            log.commit();
        }),
        ("compaction", |log| log.compact(NOW, 1 << 20).unwrap()),
        ("DeleteRecords", |log| assert!(log.advance_start_offset(Offset(2)).unwrap())),
        ("retention", |log| {
            log.set_settings(LogSettings { retention_bytes: Some(0), ..small() });
            assert!(log.enforce_retention(NOW).unwrap() > 0);
        }),
        ("a lower high watermark", |log| assert!(log.set_high_watermark(Offset(2)))),
        ("a restart", Fixture::restart_cleanly),
        ("a move", |log| {
            let storage = Storage::new(Arc::new(log.disk.clone()), 4);
            let path = Path::new("/data/future-0");
            let mut copy = Log::open(&storage, path, compacted(), Checkpointed::default(), NOW).unwrap();
            while copy.copy_from(log, 1 << 20, NOW).unwrap() > 0 {}
            copy.take_over(log, Path::new("/data/moved-0")).unwrap();
        }),
    ];
    for (name, change) in changes {
        let mut log = filled();
        let before = first_batches(&log).read(|view| fetch(view, Offset(1)));
        let excerpt = first_batches(&log);
        change(&mut log);
        let after = excerpt.read(|view| fetch(view, Offset(1)));
        assert!(log.confirm(before).is_none() && log.confirm(after).is_none(), "{name}");

        let again = first_batches(&log).read(|view| fetch(view, Offset(1)));
        assert_eq!(log.confirm(again), Some(fetch(log.view(Bound::HighWatermark), Offset(1))), "{name}");
    }
}

#[test]
#[should_panic(expected = "the excerpt was not taken for offset 39")]
fn an_excerpt_does_not_pass_off_what_it_left_out_as_a_gap() {
    let _unconfirmed = first_batches(&filled()).read(|view| fetch(view, Offset(39)));
}
