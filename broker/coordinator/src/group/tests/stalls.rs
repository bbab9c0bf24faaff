//! Classic groups whose records wait for a replica.

use super::classic::{pair, static_join};
use super::*;

const COMMIT_TIMEOUT_SECONDS: u64 = 5;
const UNAVAILABLE: ErrorCode = ErrorCode::COORDINATOR_NOT_AVAILABLE;

impl Bench {
    fn end_stall(&mut self) {
        self.is_stalled = false;
        self.settle();
    }
}

#[test]
fn the_first_assignment_of_a_generation_is_handed_out_once_it_is_committed() {
    let mut bench = Bench::new();
    let [leader, follower] = pair(&mut bench, &joining(""));
    bench.is_stalled = true;
    bench.sync(&leader, &[(&follower.member_id, "first".into())]);
    bench.sync(&leader, &[(&follower.member_id, "second".into())]);
    let held = bench.sync(&follower, &[]);
    bench.wait(COMMIT_TIMEOUT_SECONDS - 1);
    assert!(held.is_held());
    assert_eq!(bench.listed(), "classic CompletingRebalance");

    bench.end_stall();
    assert_eq!(held.answer().assignment, "first");
    bench.wait(1);
    assert_eq!(bench.listed(), "classic Stable");
    bench.fail_over();
    assert_eq!(bench.sync(&follower, &[]).answer().assignment, "first");
}

#[test]
fn an_assignment_that_is_not_committed_in_time_is_given_up() {
    let mut bench = Bench::new();
    let [leader, follower] = pair(&mut bench, &joining(""));
    bench.is_stalled = true;
    let held = [bench.sync(&follower, &[]), bench.sync(&leader, &[])];
    bench.wait(COMMIT_TIMEOUT_SECONDS);
    assert_eq!(held.map(|it| it.answer().error_code), [UNAVAILABLE; 2]);
    bench.end_stall();
    assert_eq!(bench.heartbeat(&follower), Err(ErrorCode::REBALANCE_IN_PROGRESS));
}

#[test]
fn the_record_of_an_abandoned_generation_does_nothing_for_the_next() {
    let mut bench = Bench::new();
    let first = bench.join(&joining("")).answer();
    bench.is_stalled = true;
    let abandoned = bench.sync(&first, &[(&first.member_id, "old".into())]);
    bench.join(&joining(""));
    assert_eq!(abandoned.answer().error_code, ErrorCode::REBALANCE_IN_PROGRESS);
    bench.join(&joining(&first.member_id)).answer();
    bench.wait(COMMIT_TIMEOUT_SECONDS);
    bench.end_stall();
    assert_eq!(bench.listed(), "classic CompletingRebalance");
}

#[test]
fn a_static_members_return_that_is_not_committed_in_time_is_taken_back() {
    let mut bench = Bench::new();
    let old = bench.found(&static_join("i"));
    bench.is_stalled = true;
    let held = bench.join(&static_join("i"));
    assert_eq!(bench.heartbeat(&old), Err(ErrorCode::UNKNOWN_MEMBER_ID));
    bench.wait(COMMIT_TIMEOUT_SECONDS);
    let refused = held.answer();
    assert_eq!((refused.error_code, &*refused.member_id, &refused.leader), (UNAVAILABLE, "", &old.member_id));

    bench.end_stall();
    assert!(!bench.sync(&old, &[]).answer().assignment.is_empty());
    assert!(bench.join(&static_join("i")).answer().skip_assignment);
}

#[test]
fn of_two_returns_that_wait_the_later_fences_the_earlier() {
    let mut bench = Bench::new();
    bench.found(&static_join("i"));
    bench.is_stalled = true;
    let earlier = bench.join(&static_join("i"));
    bench.wait(2);
    let later = bench.join(&static_join("i"));
    assert_eq!(earlier.answer().error_code, ErrorCode::FENCED_INSTANCE_ID);
    bench.wait(COMMIT_TIMEOUT_SECONDS - 1);
    bench.end_stall();
    assert_eq!(bench.heartbeat(&later.answer()), Ok(()));
}

#[test]
fn a_return_that_is_taken_back_leaves_the_members_a_protocol_in_common() {
    let mut bench = Bench::new();
    let offering =
        |protocols, request| JoinGroupRequest { protocols: join_request("", protocols, &[]).protocols, ..request };
    let [leader, old] = pair(&mut bench, &static_join("i"));
    bench.sync(&leader, &[]);
    bench.is_stalled = true;
    bench.join(&offering(&["range", "sticky"], static_join("i")));
    bench.leave(&leader);
    let newcomer = bench.join(&offering(&["sticky"], joining("")));
    bench.wait(COMMIT_TIMEOUT_SECONDS);
    bench.join(&offering(&["sticky"], joining(&old.member_id)));
    assert_eq!(newcomer.answer().protocol_name.as_deref(), Some("sticky"));
}
