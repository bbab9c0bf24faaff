use super::*;
use crate::fixture::*;

const LOG: Log = Log { start: 0, high_watermark: 45, end: 90, epochs: &[(3, 0), (4, 70)] };
const RECORDS: Answer = Answer { diverging: None, log_start: Offset(0) };
const LATE: ErrorCode = ErrorCode::FENCED_LEADER_EPOCH;
const DAY: Duration = Duration::from_secs(86_400);

fn follower() -> Follower {
    Follower::new(LeaderEpoch(5))
}

fn step(log: Log, answer: Answer) -> Result<Step, ErrorCode> {
    follower().on_answer(follower().position(&log), answer, &log, at(0))
}

fn diverging(epoch: i32, end: i64) -> Answer {
    Answer { diverging: Some(epoch_end(epoch, end)), ..RECORDS }
}

#[test]
fn a_follower_keeps_only_what_both_logs_hold_in_the_same_epoch() {
    let cut = |epochs| step(Log { epochs, ..LOG }, diverging(3, 50));
    assert_eq!(cut(&[(3, 0), (4, 70)]), Ok(Step::Cut(Cut::Uncommitted(Offset(50)))));
    assert_eq!(cut(&[(3, 0), (4, 40)]), Ok(Step::Cut(Cut::Committed(Offset(40)))));
    assert_eq!(cut(&[(2, 0), (4, 60)]), Ok(Step::Cut(Cut::Uncommitted(Offset(60)))));
    assert_eq!(cut(&[]), Ok(Step::Cut(Cut::Uncommitted(Offset(50)))));
}

#[test]
fn a_late_answer_does_nothing() {
    let from = follower().position(&LOG);
    let grown = Log { end: 91, ..LOG };
    let regrown = Log { epochs: &[(3, 0), (5, 50)], ..LOG };
    assert_eq!(follower().on_answer(from, RECORDS, &grown, at(0)), Err(LATE));
    for log in [grown, regrown] {
        assert_eq!(follower().on_answer(from, diverging(3, 50), &log, at(0)), Err(LATE));
        assert_eq!(follower().on_out_of_range(from, Offset(0)..Offset(20), &log), Err(LATE));
    }
}

#[test]
fn records_of_an_earlier_epoch_that_end_where_the_leaders_log_starts_are_unproven() {
    let starts_at = |offset| Answer { log_start: Offset(offset), ..RECORDS };
    assert_eq!(step(LOG, starts_at(90)), Ok(Step::DropUnprovenAndAppend));
    assert_eq!(step(LOG, starts_at(89)), Ok(Step::Append));
    assert_eq!(step(Log { epochs: &[(5, 0)], ..LOG }, starts_at(90)), Ok(Step::Append));
}

#[test]
fn a_follower_outside_the_leaders_log_moves_to_its_nearer_end() {
    let cut = |log, start, end| follower().on_out_of_range(follower().position(&log), Offset(start)..Offset(end), &log);
    assert_eq!(cut(LOG, 10, 60), Ok(Cut::Uncommitted(Offset(60))));
    assert_eq!(cut(LOG, 10, 20), Ok(Cut::Committed(Offset(20))));
    assert_eq!(cut(LOG, 91, 99), Ok(Cut::StartOverAt(Offset(91))));
    assert_eq!(cut(LOG, 90, 99), Err(ErrorCode::OFFSET_OUT_OF_RANGE));
    let from_the_future = Log { epochs: &[(3, 0), (77, 80)], ..LOG };
    assert_eq!(cut(from_the_future, 10, 99), Ok(Cut::Uncommitted(Offset(80))));
}

#[test]
fn only_an_empty_log_goes_back_for_a_batch_that_holds_its_start() {
    let goes_back = |base, end| must_start_over_at(Offset(base), &Log { start: 10, end, ..LOG });
    assert_eq!([goes_back(8, 10), goes_back(10, 10), goes_back(8, 11)], [true, false, false]);
}

#[test]
fn a_stale_log_is_trusted_only_if_it_was_copied_quickly_from_nothing() {
    let mut follower = follower();
    let staleness = |follower: &Follower, end, seconds| follower.staleness(Offset(end), Offset(50), DAY, at(seconds));
    assert_eq!([49, 50].map(|end| staleness(&follower, end, 9)), [Staleness::Copying, Staleness::NeedsRepair]);

    let empty = Log { high_watermark: 0, end: 0, ..LOG };
    follower.on_answer(follower.position(&empty), RECORDS, &empty, at(1)).unwrap();
    assert_eq!(staleness(&follower, 50, 9), Staleness::Disproved);
    assert_eq!(staleness(&follower, 50, DAY.as_secs()), Staleness::NeedsRepair);
}

#[test]
fn a_fetch_says_what_is_committed_where_the_leader_may_have_gaps() {
    let doubted = |epochs, is_compacted| follower().position(&Log { epochs, ..LOG }).may_be_doubted(is_compacted);
    assert_eq!([doubted(&[(5, 0)], false), doubted(&[(5, 0)], true), doubted(&[(4, 0)], false)], [false, true, true]);
}
