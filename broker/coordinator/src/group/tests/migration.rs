use super::*;

/// Joins and syncs as a cooperative classic consumer. Gives the member and what it is assigned.
fn round(bench: &mut Bench, member_id: &str, owned: &[i32]) -> (JoinGroupResponse, Vec<i32>) {
    let member = bench.join(&join_request(member_id, &["range"], owned)).answer();
    let assignment = bench.sync(&member, &[]).answer().assignment;
    let (assignment, _) = ConsumerProtocolAssignment::decode_prefixed(assignment).unwrap();
    (member, assignment.assigned_partitions.into_iter().flat_map(|topic| topic.partitions).collect())
}

#[test]
fn a_group_changes_to_the_consumer_protocol_and_back_while_its_classic_member_keeps_reading() {
    let mut bench = Bench::new();
    let classic = bench.found(&joining(""));
    let mut modern = bench.joined(Consumer::new("modern"));
    assert_eq!((modern.owned.len(), bench.listed()), (0, "consumer Reconciling".into()));

    bench.fail_over();
    assert_eq!(bench.heartbeat(&classic), Err(ErrorCode::REBALANCE_IN_PROGRESS));
    assert_eq!(bench.commit(committing(&classic.member_id, classic.generation_id, "a", 3, 7)), ErrorCode::NONE);
    let (classic, kept) = round(&mut bench, &classic.member_id, &[0, 1, 2, 3]);
    assert_eq!((kept.len(), bench.heartbeat(&classic)), (2, Err(ErrorCode::REBALANCE_IN_PROGRESS)));
    let (classic, _) = round(&mut bench, &classic.member_id, &kept);
    bench.beat(&mut modern).unwrap();
    assert_eq!(&modern.owned | &of_a(&kept), of_a(&[0, 1, 2, 3]));
    assert_eq!((bench.heartbeat(&classic), bench.listed()), (Ok(()), "consumer Stable".into()));

    bench.send(&modern.leaving(-1)).unwrap();
    assert_eq!(bench.listed(), "classic PreparingRebalance");
    assert_eq!(bench.heartbeat(&classic), Err(ErrorCode::REBALANCE_IN_PROGRESS));
    assert_eq!(bench.found(&joining(&classic.member_id)).generation_id, classic.generation_id + 1);
    bench.compact(false);
    bench.fail_over();
    assert_eq!(bench.listed(), "classic Stable");
}

#[test]
fn a_classic_newcomer_to_a_consumer_group_is_called_in_once_its_partitions_are_free() {
    let mut bench = Bench::new();
    let mut modern = bench.joined(Consumer::new("modern"));
    let (classic, assigned) = round(&mut bench, "", &[]);
    assert_eq!((assigned.len(), bench.heartbeat(&classic)), (0, Ok(())));
    bench.beat(&mut modern).unwrap();
    bench.beat(&mut modern).unwrap();
    assert_eq!(bench.heartbeat(&classic), Err(ErrorCode::REBALANCE_IN_PROGRESS));
    assert_eq!(round(&mut bench, &classic.member_id, &[]).1.len(), 2);
}

#[test]
fn a_static_member_keeps_its_partitions_when_it_restarts_with_the_other_protocol() {
    let mut bench = Bench::new();
    let classic = JoinGroupRequest { group_instance_id: Some("i".into()), ..joining("") };
    bench.found(&classic);
    let modern = bench.joined(Consumer { instance_id: Some("i".into()), ..Consumer::new("modern") });
    assert_eq!((modern.owned.len(), bench.listed()), (4, "consumer Stable".into()));
    bench.send(&modern.leaving(-2)).unwrap();

    let back = bench.join(&classic).answer();
    assert_eq!(bench.listed(), "classic Stable");
    assert_eq!(bench.sync(&back, &[]).answer().assignment, embedded::encode_assignment(&modern.owned, 1, &bench.image));
}

#[test]
fn joins_that_are_held_when_the_protocol_changes_are_told_to_join_again() {
    let mut bench = Bench::new();
    bench.found(&joining(""));
    let held = bench.join(&joining(""));
    bench.joined(Consumer::new("modern"));
    assert_eq!(held.answer().error_code, ErrorCode::REBALANCE_IN_PROGRESS);
}

#[test]
fn a_group_whose_members_are_no_consumers_stays_classic() {
    let mut bench = Bench::new();
    let worker = bench.found(&JoinGroupRequest { protocol_type: "connect".into(), ..joining("") });
    assert_eq!(bench.beat(&mut Consumer::new("modern")), Err(ErrorCode::GROUP_ID_NOT_FOUND));
    assert_eq!(bench.heartbeat(&worker), Ok(()));
}

#[test]
fn with_migration_disabled_only_an_empty_group_changes_its_protocol() {
    let mut bench = Bench::with(&[("group.consumer.migration.policy", "disabled")]);
    let classic = bench.found(&joining(""));
    assert_eq!(bench.beat(&mut Consumer::new("modern")), Err(ErrorCode::GROUP_ID_NOT_FOUND));
    bench.leave(&classic);
    let modern = bench.joined(Consumer::new("modern"));
    assert_eq!(bench.join(&joining("")).answer().error_code, ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
    bench.send(&modern.leaving(-1)).unwrap();
    bench.found(&joining(""));
}
