use kraftd_wire::ErrorCode;

use super::*;
use crate::fixture::*;

fn replicated(leader: &Leader, log_end: i64, seconds: u64) -> Option<i64> {
    leader.replicated_to(Offset(log_end), &HEALTHY, at(seconds)).map(|offset| offset.0)
}

#[test]
fn high_watermark_waits_for_every_member_of_the_isr() {
    let mut leader = leader(&[1, 2, 3]);
    leader.on_fetch(from(2, 20), log(10, 20), &HEALTHY, at(1));
    assert_eq!(replicated(&leader, 20, 1), None);
    leader.on_fetch(from(3, 15), log(10, 20), &HEALTHY, at(1));
    assert_eq!(replicated(&leader, 20, 1), Some(15));
}

#[test]
fn high_watermark_does_not_wait_for_a_follower_outside_the_isr_that_has_gone_back() {
    let mut leader = leader(&[1, 2, 3]);
    leader.on_fetch(from(3, 20), log(10, 20), &HEALTHY, at(1));
    leader.on_assignment(assignment(&[1, 2], 1), at(1));
    leader.on_fetch(from(2, 30), log(20, 30), &HEALTHY, at(2));
    assert_eq!(replicated(&leader, 30, 2), Some(20));
    leader.on_fetch(from(3, 5), log(20, 30), &HEALTHY, at(2));
    assert_eq!(replicated(&leader, 30, 2), Some(30));
}

#[test]
fn high_watermark_does_not_wait_for_a_follower_that_went_back_before_it_was_known_to_have_left() {
    let mut leader = leader(&[1, 2, 3]);
    leader.on_fetch(from(3, 20), log(10, 20), &HEALTHY, at(1));
    leader.on_fetch(from(2, 30), log(20, 30), &HEALTHY, at(2));
    leader.on_fetch(from(3, 5), log(20, 30), &HEALTHY, at(2));
    assert_eq!(replicated(&leader, 30, 2), Some(5));
    leader.on_assignment(assignment(&[1, 2], 1), at(2));
    assert_eq!(replicated(&leader, 30, 2), Some(30));
}

#[test]
fn high_watermark_stands_still_below_min_isr() {
    assert_eq!(replicated(&leader(&[1]), 20, 1), None);
}

#[test]
fn follower_rejoins_isr_at_the_high_watermark_and_the_epoch_start() {
    let mut leader = leader(&[1, 2]);
    assert_eq!(leader.on_fetch(from(3, 9), log(8, 20), &HEALTHY, at(1)), None);
    assert_eq!(leader.on_fetch(from(3, 11), log(12, 20), &HEALTHY, at(1)), None);
    let proposal = leader.on_fetch(from(3, 12), log(12, 20), &HEALTHY, at(1)).unwrap();
    assert_eq!(proposal.followers, [(NodeId(2), BrokerEpoch::NONE), (NodeId(3), BrokerEpoch(7))]);
}

#[test]
fn a_fenced_or_restarted_follower_does_not_rejoin() {
    let mut leader = leader(&[1, 2]);
    assert_eq!(leader.on_fetch(from(3, 20), log(20, 20), &Cluster { fenced: 3 }, at(1)), None);
    assert_eq!(
        leader.on_fetch(Fetch { broker_epoch: BrokerEpoch(6), ..from(3, 20) }, log(20, 20), &HEALTHY, at(1)),
        None
    );
}

#[test]
fn a_proposed_follower_holds_the_high_watermark_until_the_proposal_surely_failed() {
    let mut leader = leader(&[1, 2]);
    let proposal = leader.on_fetch(from(3, 12), log(12, 20), &HEALTHY, at(1)).unwrap();
    leader.on_fetch(from(2, 20), log(12, 20), &HEALTHY, at(100));
    assert_eq!(leader.on_answer(&proposal, Fate::of_error(ErrorCode::REQUEST_TIMED_OUT), at(100)), Outcome::SendAgain);
    assert_eq!(leader.on_answer(&proposal, Fate::of_error(ErrorCode::INVALID_UPDATE_VERSION), at(100)), Outcome::Done);
    leader.on_assignment(assignment(&[1, 2], 0), at(100));
    assert_eq!(replicated(&leader, 20, 100), Some(12));
    leader.on_answer(&proposal, Fate::of_error(ErrorCode::INELIGIBLE_REPLICA), at(100));
    assert_eq!(replicated(&leader, 20, 100), Some(20));
}

#[test]
fn a_dropped_follower_holds_the_high_watermark_until_the_controller_agrees() {
    let mut leader = leader(&[1, 2, 3]);
    leader.on_fetch(from(3, 10), log(10, 10), &HEALTHY, at(1));
    leader.on_fetch(from(2, 20), log(10, 20), &HEALTHY, at(2));
    assert_eq!(leader.drop_laggards(Offset(20), at(31)), None);
    let proposal = leader.drop_laggards(Offset(20), at(32)).unwrap();
    assert_eq!(leader.drop_laggards(Offset(20), at(33)), None, "one change at a time");
    assert_eq!(replicated(&leader, 20, 33), Some(10));
    leader.on_answer(&proposal, Fate::Applied { isr: ids(&[1, 2]), partition_epoch: 1 }, at(33));
    assert_eq!(replicated(&leader, 20, 33), Some(20));
}

#[test]
fn a_follower_that_keeps_reaching_the_previous_end_stays() {
    let mut leader = leader(&[1, 2]);
    for second in 1..100 {
        leader.on_fetch(from(2, 10 + second), log(10, 11 + second), &HEALTHY, at(second as u64));
        assert_eq!(leader.drop_laggards(Offset(11 + second), at(second as u64)), None);
    }
}

#[test]
fn lag_is_counted_from_the_write_that_ends_an_idle_time() {
    let mut leader = leader(&[1, 2]);
    leader.on_fetch(from(2, 10), log(10, 10), &HEALTHY, at(1));
    assert_eq!(leader.drop_laggards(Offset(10), at(500)), None);
    leader.on_append(Offset(10), at(500));
    assert_eq!(leader.drop_laggards(Offset(11), at(530)), None);
    assert!(leader.drop_laggards(Offset(11), at(531)).is_some());
}

#[test]
fn old_metadata_does_not_undo_an_answered_change() {
    let mut leader = leader(&[1, 2]);
    let proposal = leader.on_fetch(from(3, 20), log(20, 20), &HEALTHY, at(1)).unwrap();
    leader.on_answer(&proposal, Fate::Applied { isr: ids(&[1, 2, 3]), partition_epoch: 2 }, at(1));
    leader.on_assignment(assignment(&[1, 2], 1), at(2));
    assert_eq!(leader.assignment().isr, ids(&[1, 2, 3]));
}
