use std::ops::Range;

use kraftd_wire::{LeaderEpoch, NodeId, Offset, Uuid};

use super::*;
use crate::segment::{RemoteSegment, SegmentId};

const KEY: (Uuid, i32) = (Uuid(7), 0);
const ONE_EPOCH: Lineage<'static> = Lineage { epochs: &[(LeaderEpoch(0), Offset(0))], end: Offset(1000) };

/// A hundred bytes for each offset, and its last offset as its time.
fn segment(id: u128, offsets: Range<i64>, epochs: &[(i32, i64)]) -> RemoteSegment {
    RemoteSegment {
        id: SegmentId { topic: "t".into(), topic_id: KEY.0, partition: KEY.1, id: Uuid(id) },
        start: Offset(offsets.start),
        last: Offset(offsets.end - 1),
        broker: NodeId(1),
        max_timestamp_ms: offsets.end - 1,
        event_time_ms: 0,
        epochs: epochs.iter().map(|&(epoch, start)| (LeaderEpoch(epoch), Offset(start))).collect(),
        size: 100 * (offsets.end - offsets.start) as u64,
        custom: None,
        aborts_nothing: true,
    }
}

fn update(segment: &RemoteSegment, state: State) -> Event {
    Event::Updated { id: segment.id.clone(), state, custom: None, broker: NodeId(1), time_ms: 0 }
}

/// Copies in the first epoch, whose ids count from 0.
fn catalog(copies: &[(Range<i64>, State)]) -> Catalog {
    let mut catalog = Catalog::default();
    for (id, (offsets, state)) in copies.iter().enumerate() {
        let segment = segment(id as u128, offsets.clone(), &[(0, offsets.start)]);
        catalog.apply(Event::Added(segment.clone()), 0, Offset(id as i64));
        catalog.apply(update(&segment, *state), 0, Offset(100));
    }
    catalog
}

#[test]
fn records_are_the_bytes_that_apache_kafka_writes() {
    let bytes = |text: &str| {
        let pairs =
            text.as_bytes().chunks(2).map(|pair| u8::from_str_radix(str::from_utf8(pair).unwrap(), 16).unwrap());
        bytes::Bytes::from_iter(pairs)
    };
    let added = bytes(
        "010000027450aec6717eb44dd9993d2adf34e9174d00000000006bf0966257ba49e8a085c2d1759cd7\
         00000000000000000000000000000000000400000001000001a2ccc98631000001a2cd00795f02000000000000000000000000000000c4b8000001000101",
    );
    let Some(Event::Added(segment)) = Event::decode(added.clone()).unwrap() else { panic!("it is no segment") };
    assert_eq!((segment.start, segment.last, segment.size), (Offset(0), Offset(4), 50_360));
    assert_eq!(shard_of(segment.id.topic_id, 0, 50), 35);
    assert_eq!(Event::Added(segment).encode(), added);

    let updated = bytes(
        "010100027450aec6717eb44dd9993d2adf34e9174d00000000006bf0966257ba49e8a085c2d1759cd7\
         000000000001000001a2cd007c7f000100",
    );
    let event = Event::decode(updated.clone()).unwrap().unwrap();
    assert!(matches!(event, Event::Updated { state: State::Copied, .. }));
    assert_eq!(event.encode(), updated);
}

#[test]
fn a_record_that_is_cut_short_or_impossible_is_an_error() {
    let whole = Event::Added(segment(1, 0..10, &[(0, 0)])).encode();
    assert!((0..whole.len()).all(|len| Event::decode(whole.slice(..len)).is_err()));
    assert!(Event::decode(Event::Added(segment(1, 0..10, &[])).encode()).is_err());
}

#[test]
fn a_copy_that_was_given_up_cannot_be_finished() {
    let mut catalog = catalog(&[(0..10, State::Deleting)]);
    catalog.apply(update(&segment(0, 0..10, &[(0, 0)]), State::Copied), 0, Offset(101));
    assert_eq!(catalog.of(KEY).copied_to(Offset(0), ONE_EPOCH), Offset(0));
}

#[test]
fn a_log_counts_as_copied_only_as_far_as_finished_copies_join() {
    let catalog =
        catalog(&[(0..10, State::Copied), (5..20, State::Copied), (20..30, State::Copying), (30..40, State::Copied)]);
    assert_eq!([0, 20, 33].map(|from| catalog.of(KEY).copied_to(Offset(from), ONE_EPOCH).0), [20, 20, 40]);
}

#[test]
fn a_copy_from_before_an_unclean_election_counts_up_to_where_the_logs_part() {
    let catalog = catalog(&[(0..10, State::Copied), (10..20, State::Copied)]);
    let lineage = Lineage { epochs: &[(LeaderEpoch(0), Offset(0)), (LeaderEpoch(2), Offset(14))], end: Offset(30) };
    let copies = catalog.of(KEY);
    assert_eq!(copies.copied_to(Offset(0), lineage), Offset(14));
    assert_eq!(copies.wholly_copied_to(Offset(0), lineage), Offset(10));
    assert_eq!(copies.stretch_at(Offset(14), lineage), None);
}

#[test]
fn an_epoch_without_records_parts_no_logs() {
    let segment = segment(0, 0..20, &[(0, 0), (1, 10), (2, 10)]);
    let lineage = Lineage { epochs: &[(LeaderEpoch(0), Offset(0)), (LeaderEpoch(2), Offset(10))], end: Offset(30) };
    assert_eq!(lineage.shares_to(&segment, Offset(0)), Offset(20));
}

#[test]
fn retention_by_size_counts_neither_overlaps_nor_failed_copies() {
    let catalog =
        catalog(&[(0..10, State::Copied), (10..20, State::Copying), (10..20, State::Copied), (12..30, State::Copied)]);
    let start = |bytes| {
        let retention = Retention { bytes: Some(bytes), uncopied_bytes: 500, ..Retention::default() };
        expired_to(catalog.of(KEY), Offset(0), ONE_EPOCH, retention).0
    };
    assert_eq!([2501, 2500, 1500, 500].map(start), [0, 10, 20, 30]);
}

#[test]
fn retention_by_time_gets_past_overlaps_and_holes() {
    let catalog = catalog(&[(0..10, State::Copied), (0..15, State::Copied), (20..30, State::Copied)]);
    let start = |cutoff_ms| {
        let retention = Retention { cutoff_ms: Some(cutoff_ms), ..Retention::default() };
        expired_to(catalog.of(KEY), Offset(0), ONE_EPOCH, retention).0
    };
    assert_eq!([14, 15, 30].map(start), [0, 15, 30]);
}

#[test]
fn an_unfinished_copy_goes_only_once_others_have_its_offsets() {
    let catalog = catalog(&[
        (0..10, State::Copied),
        (10..20, State::Copying),
        (10..20, State::Copied),
        (20..30, State::Copying),
        (30..40, State::Deleting),
    ]);
    let ids = |start| Vec::from_iter(unwanted(catalog.of(KEY), Offset(start), ONE_EPOCH).map(|it| it.segment.id.id.0));
    assert_eq!(ids(9), [1, 4]);
    assert_eq!(ids(30), [0, 1, 2, 3, 4]);
}

#[test]
fn the_records_before_the_first_of_a_living_copy_are_not_needed() {
    let mut catalog = catalog(&[(0..10, State::Deleting), (10..20, State::Copied)]);
    assert_eq!(catalog.needed_from(), [(0, Offset(0))].into());
    catalog.apply(update(&segment(0, 0..10, &[(0, 0)]), State::Deleted), 0, Offset(101));
    assert_eq!(catalog.needed_from(), [(0, Offset(1))].into());
}

#[test]
fn a_deposed_leader_spares_its_successors_unfinished_copy_of_other_records() {
    let mut catalog = catalog(&[(0..20, State::Copied)]);
    catalog.apply(Event::Added(segment(1, 0..15, &[(0, 0), (1, 10)])), 0, Offset(101));
    assert_eq!(unwanted(catalog.of(KEY), Offset(0), ONE_EPOCH).count(), 0);
}

#[test]
fn a_doubted_copy_is_made_again_and_read_only_for_want_of_another() {
    let mut catalog = catalog(&[(0..20, State::Copied), (5..10, State::Copied)]);
    catalog.set_doubted(&segment(0, 0..20, &[]).id, true);
    let copies = catalog.of(KEY);
    assert_eq!([0, 5].map(|from| copies.wholly_copied_to(Offset(from), ONE_EPOCH).0), [0, 10]);
    assert_eq!([0, 5].map(|at| copies.stretch_at(Offset(at), ONE_EPOCH).unwrap().segment.id.id.0), [0, 1]);
}
