use super::*;

pub fn static_join(instance_id: &str) -> JoinGroupRequest {
    JoinGroupRequest { group_instance_id: Some(instance_id.into()), ..joining("") }
}

/// Two members that have joined generation 2. The first is the leader.
pub fn pair(bench: &mut Bench, second: &JoinGroupRequest) -> [JoinGroupResponse; 2] {
    let first = bench.found(&joining(""));
    let second = bench.join(second);
    [bench.join(&joining(&first.member_id)).answer(), second.answer()]
}

#[test]
fn a_join_is_held_until_every_member_has_joined_again_and_only_the_leader_sees_the_members() {
    let mut bench = Bench::new();
    let first = bench.found(&joining(""));
    let second = bench.join(&joining(""));
    assert!(second.is_held());
    assert_eq!(bench.heartbeat(&first), Err(ErrorCode::REBALANCE_IN_PROGRESS));

    let leader = bench.join(&joining(&first.member_id)).answer();
    let second = second.answer();
    assert_eq!((leader.generation_id, leader.members.len(), second.members.len()), (2, 2, 0));
    assert_eq!(second.leader, first.member_id);
    assert_eq!(bench.heartbeat(&first), Err(ErrorCode::ILLEGAL_GENERATION));
}

#[test]
fn a_sync_is_held_for_the_leaders_assignment_which_then_survives_the_coordinator() {
    let mut bench = Bench::new();
    let [leader, follower] = pair(&mut bench, &joining(""));
    let held = bench.sync(&follower, &[]);
    assert!(held.is_held());
    assert_eq!(bench.sync(&leader, &[(&follower.member_id, "yours".into())]).answer().assignment, "");
    assert_eq!(held.answer().assignment, "yours");

    bench.fail_over();
    assert_eq!(bench.heartbeat(&leader), Ok(()));
    assert_eq!(bench.sync(&follower, &[]).answer().assignment, "yours");
    bench.wait(SESSION_SECONDS);
    assert_eq!(bench.listed(), "classic Empty", "sessions run on the new coordinator");
}

#[test]
fn the_first_rebalance_waits_for_as_long_as_members_keep_coming() {
    let mut bench = Bench::with(&[("group.initial.rebalance.delay.ms", "3000")]);
    let first = bench.join(&joining(""));
    bench.wait(2);
    bench.join(&joining(""));
    bench.wait(3);
    assert!(first.is_held());
    bench.wait(1);
    assert_eq!(first.answer().members.len(), 2);
}

#[test]
fn an_id_that_was_handed_out_holds_a_rebalance_only_for_its_session() {
    let mut bench = Bench::new();
    let member = bench.found(&joining(""));
    let invited = bench.join_at(4, &joining("")).answer();
    assert_eq!(invited.error_code, ErrorCode::MEMBER_ID_REQUIRED);
    let held = bench.join(&joining(&member.member_id));
    assert!(held.is_held());
    bench.wait(SESSION_SECONDS);
    assert_eq!(held.answer().members.len(), 1);
    assert_eq!(bench.join(&joining(&invited.member_id)).answer().error_code, ErrorCode::UNKNOWN_MEMBER_ID);
}

#[test]
fn a_member_that_sends_heartbeats_but_does_not_join_is_dropped_at_the_rebalance_timeout() {
    let mut bench = Bench::new();
    let idle = bench.found(&joining(""));
    let newcomer = bench.join(&joining(""));
    for _ in 0..REBALANCE_SECONDS {
        assert_eq!(bench.heartbeat(&idle), Err(ErrorCode::REBALANCE_IN_PROGRESS));
        bench.wait(1);
    }
    let newcomer = newcomer.answer();
    assert_eq!((newcomer.members.len(), &newcomer.leader), (1, &newcomer.member_id));
    assert_eq!(bench.heartbeat(&idle), Err(ErrorCode::UNKNOWN_MEMBER_ID));
}

#[test]
fn a_leader_that_never_assigns_is_dropped_and_the_waiting_members_join_again() {
    let mut bench = Bench::new();
    let [leader, follower] = pair(&mut bench, &joining(""));
    let held = bench.sync(&follower, &[]);
    for _ in 0..REBALANCE_SECONDS {
        assert_eq!(bench.heartbeat(&leader), Ok(()));
        bench.wait(1);
    }
    assert_eq!(held.answer().error_code, ErrorCode::REBALANCE_IN_PROGRESS);
    assert_eq!(bench.join(&joining(&follower.member_id)).answer().leader, follower.member_id);
}

#[test]
fn a_follower_starts_a_rebalance_only_by_joining_with_another_subscription() {
    let mut bench = Bench::new();
    let [leader, follower] = pair(&mut bench, &joining(""));
    bench.sync(&leader, &[]);
    assert_eq!(bench.join(&joining(&follower.member_id)).answer(), follower);
    // So a cooperative consumer gets the second round, in which what it gave up is assigned.
    assert!(bench.join(&join_request(&follower.member_id, &["range"], &[1])).is_held());
    assert_eq!(bench.listed(), "classic PreparingRebalance");
}

#[test]
fn the_protocol_is_the_favourite_among_those_that_all_members_have() {
    let mut bench = Bench::new();
    let first = bench.found(&join_request("", &["only-mine", "range", "sticky"], &[]));
    assert_eq!(
        bench.join(&join_request("", &["other"], &[])).answer().error_code,
        ErrorCode::INCONSISTENT_GROUP_PROTOCOL
    );
    bench.join(&join_request("", &["sticky", "range"], &[]));
    bench.join(&join_request("", &["sticky", "range"], &[]));
    let joined = bench.join(&join_request(&first.member_id, &["only-mine", "range", "sticky"], &[])).answer();
    assert_eq!(joined.protocol_name.as_deref(), Some("sticky"));
}

#[test]
fn a_static_member_returns_to_its_assignment_without_a_rebalance_and_fences_its_predecessor() {
    let mut bench = Bench::new();
    let old = bench.found(&static_join("i"));
    bench.fail_over();
    let new = bench.join(&static_join("i")).answer();
    assert_eq!((new.generation_id, new.skip_assignment, &new.leader), (1, true, &new.member_id));

    bench.fail_over();
    assert!(!bench.sync(&new, &[]).answer().assignment.is_empty());
    let zombie = JoinGroupRequest { member_id: old.member_id, ..static_join("i") };
    assert_eq!(bench.join(&zombie).answer().error_code, ErrorCode::FENCED_INSTANCE_ID);
    let older_client = bench.join_at(5, &static_join("i")).answer();
    assert_eq!(older_client.leader, new.member_id, "it must not take itself for the leader");
}

#[test]
fn a_static_member_that_misses_a_rebalance_stays_until_its_session_ends() {
    let mut bench = Bench::new();
    let [leader, _] = pair(&mut bench, &JoinGroupRequest { session_timeout_ms: 100_000, ..static_join("i") });
    let held = bench.join(&join_request(&leader.member_id, &["range"], &[0]));
    bench.wait(REBALANCE_SECONDS);
    assert_eq!(held.answer().members.len(), 2);
}

#[test]
fn static_members_with_no_rebalance_timeout_do_not_make_the_timer_spin() {
    let mut bench = Bench::new();
    bench.found(&JoinGroupRequest { rebalance_timeout_ms: 1000, ..static_join("i") });
    let member = bench.join(&JoinGroupRequest { rebalance_timeout_ms: 0, ..static_join("i") }).answer();
    let other = bench.join_at(4, &joining("")).answer();
    bench.leave(&other);
    assert_eq!(bench.heartbeat(&member), Err(ErrorCode::REBALANCE_IN_PROGRESS));
    bench.wait(SESSION_SECONDS);
    assert_eq!(bench.listed(), "classic Empty");
}

#[test]
fn a_full_group_refuses_newcomers() {
    let mut bench = Bench::with(&[("group.max.size", "1")]);
    let member = bench.found(&joining(""));
    assert_eq!(bench.join(&joining("")).answer().error_code, ErrorCode::GROUP_MAX_SIZE_REACHED);
    assert_eq!(bench.heartbeat(&member), Ok(()));
}

#[test]
fn an_assignment_too_large_to_store_fails_the_sync_and_writes_nothing() {
    let mut bench = Bench::new();
    bench.configure(ResourceKind::TOPIC, OFFSETS_TOPIC, "max.message.bytes", "1000");
    let member = bench.join(&joining("")).answer();
    let written = bench.log.len();
    let synced = bench.sync(&member, &[(&member.member_id, vec![0; 1000].into())]).answer();
    assert_eq!((synced.error_code, bench.log.len()), (ErrorCode::UNKNOWN_SERVER_ERROR, written));
    assert_eq!(bench.listed(), "classic PreparingRebalance");
}

#[test]
fn the_longest_client_id_still_gives_a_group_that_can_be_loaded() {
    let mut bench = Bench::new();
    let member = bench.found(&static_join(&"é".repeat(16_383)));
    bench.fail_over();
    assert_eq!(bench.heartbeat(&member), Ok(()));
}
