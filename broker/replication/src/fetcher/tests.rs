use super::*;

const POSITION: Position = Position { epoch: LeaderEpoch(5), offset: Offset(10), last_epoch: LeaderEpoch(4) };

fn ms(millis: u64) -> Instant {
    Instant::ZERO + Duration::from_millis(millis)
}

fn key(index: i32) -> PartitionKey {
    (Uuid::default(), index)
}

/// It follows the partitions 0 and 1 in the session 9. A partition's handle is its index.
fn fetcher() -> Fetcher<i32> {
    let mut fetcher = Fetcher::new(Duration::from_millis(16));
    (0..2).for_each(|index| fetcher.on_order(key(index), Some((index, POSITION.epoch))));
    assert_eq!(poll(&mut fetcher, 0), "session 0/0 wants [0, 1] forgets []");
    fetcher.on_response(9);
    fetcher
}

fn poll(fetcher: &mut Fetcher<i32>, millis: u64) -> String {
    describe(fetcher.poll(ms(millis), |index, _| Readiness::At(POSITION, *index)))
}

fn describe(next: Next<i32>) -> String {
    let flat = |topics: BTreeMap<Uuid, Vec<i32>>| Vec::from_iter(topics.into_values().flatten());
    match next {
        Next::Idle { until: Instant::NEVER } => "idle".to_owned(),
        Next::Idle { until } => format!("idle until {:?}", until - Instant::ZERO),
        Next::Fetch(Request { session_id, session_epoch, wanted, forgotten, .. }) => {
            format!("session {session_id}/{session_epoch} wants {:?} forgets {:?}", flat(wanted), flat(forgotten))
        }
    }
}

#[test]
fn an_open_session_hears_only_of_partitions_that_were_answered_or_ordered() {
    let mut fetcher = fetcher();
    assert_eq!(fetcher.on_partition(key(1), ErrorCode::NONE), Reaction::Take(1, POSITION));
    assert_eq!(poll(&mut fetcher, 0), "session 9/1 wants [1] forgets []");
    fetcher.on_response(9);
    fetcher.on_order(key(0), None);
    fetcher.on_order(key(2), Some((2, POSITION.epoch)));
    assert_eq!(poll(&mut fetcher, 0), "session 9/2 wants [2] forgets [0]");
}

#[test]
fn a_fetch_without_an_answer_or_a_session_is_followed_by_a_full_one() {
    let after = |event: fn(&mut Fetcher<i32>)| {
        let mut fetcher = fetcher();
        event(&mut fetcher);
        poll(&mut fetcher, 0)
    };
    assert_eq!(after(Fetcher::on_abandoned), "session 9/0 wants [0, 1] forgets []");
    assert_eq!(after(|fetcher| _ = fetcher.on_failure()), "session 9/0 wants [0, 1] forgets []");
    assert_eq!(after(|fetcher| fetcher.on_response(0)), "session 0/0 wants [0, 1] forgets []");
}

#[test]
fn a_sessions_epoch_wraps_past_zero() {
    let mut fetcher = Fetcher { session: Session::Open { id: 9, epoch: i32::MAX }, ..fetcher() };
    fetcher.on_response(9);
    assert_eq!(poll(&mut fetcher, 0), "session 9/1 wants [] forgets []");
}

#[test]
fn each_error_has_its_reaction() {
    let mut fetcher = fetcher();
    let fenced = ErrorCode::FENCED_LEADER_EPOCH;
    assert_eq!(fetcher.on_partition(key(0), ErrorCode::OFFSET_OUT_OF_RANGE), Reaction::FindRange(0, POSITION));
    assert_eq!(fetcher.on_partition(key(1), fenced), Reaction::Fail(1, fenced));
    assert_eq!(fetcher.on_partition(key(7), ErrorCode::NONE), Reaction::Ignore);
}

#[test]
fn a_partition_that_fails_sits_out_while_the_others_go_on() {
    let mut fetcher = fetcher();
    fetcher.on_partition(key(0), ErrorCode::NOT_LEADER_OR_FOLLOWER);
    fetcher.on_partition_failure(key(0), ms(100));
    let Next::Fetch(request) = fetcher.poll(ms(100), |index, _| Readiness::At(POSITION, *index)) else { panic!() };
    assert_eq!(request.answer_by, ms(104));
    assert_eq!(describe(Next::Fetch(request)), "session 9/1 wants [] forgets [0]");
    fetcher.on_response(9);
    assert_eq!(fetcher.on_partition(key(0), ErrorCode::NONE), Reaction::Ignore);
    assert_eq!(poll(&mut fetcher, 104), "session 9/2 wants [0] forgets []");
}

#[test]
fn pauses_double_up_to_a_limit_warn_once_and_start_anew_after_a_success() {
    let mut fetcher = fetcher();
    let brief = |pause: Pause| (pause.length.as_millis(), pause.is_worth_a_warning);
    let expected = [(4, false), (8, false), (16, true), (16, false)];
    for _ in 0..2 {
        assert_eq!([(); 4].map(|()| brief(fetcher.on_failure())), expected);
        assert_eq!([(); 4].map(|()| brief(fetcher.on_partition_failure(key(0), ms(0)).unwrap())), expected);
        fetcher.on_response(9);
        fetcher.on_taken(key(0), 0, None);
    }
}

#[test]
fn an_order_ends_the_rest_of_a_throttled_partition() {
    let mut fetcher = fetcher();
    for index in 0..2 {
        fetcher.on_partition(key(index), ErrorCode::NONE);
        fetcher.on_taken(key(index), 1, Some(ms(900)));
    }
    assert_eq!(poll(&mut fetcher, 0), "idle until 900ms");
    fetcher.on_order(key(1), Some((1, POSITION.epoch)));
    assert_eq!(poll(&mut fetcher, 1), "session 9/0 wants [1] forgets []");
}

#[test]
fn a_partition_is_asked_again_after_a_flush_but_not_once_it_is_gone() {
    let mut fetcher = fetcher();
    fetcher.on_abandoned();
    assert_eq!(describe(fetcher.poll(ms(0), |_, _| Readiness::Unflushed)), "idle until 4ms");
    assert_eq!(describe(fetcher.poll(ms(4), |_, _| Readiness::Gone)), "idle");
}

#[test]
fn a_fetch_that_will_bring_records_is_not_taken_to_be_parked() {
    let patience = |held_until| {
        let mut fetcher = fetcher();
        fetcher.on_taken(key(0), CATCHING_UP_BYTES, held_until);
        fetcher.patience().after_order
    };
    assert_eq!([patience(None), patience(Some(ms(900)))], [None, Some(PATIENCE)]);
}

#[test]
fn a_slow_fetch_is_abandoned_only_a_few_times_in_a_row() {
    let mut fetcher = fetcher();
    (0..7).for_each(|_| fetcher.on_abandoned());
    assert!(fetcher.patience().at_least > Duration::from_secs(1));
    fetcher.on_response(9);
    assert_eq!(fetcher.patience().at_least, Duration::ZERO);
}
