use super::*;

/// Heartbeats of all, for enough rounds to revoke, confirm and acquire.
fn converge(bench: &mut Bench, consumers: &mut [Consumer]) {
    for _ in 0..4 {
        consumers.iter_mut().for_each(|consumer| bench.beat(consumer).unwrap());
    }
    assert_eq!(bench.listed(), "consumer Stable");
}

#[test]
fn a_partition_reaches_its_new_owner_only_after_the_old_one_has_confirmed_giving_it_up() {
    let mut bench = Bench::new();
    let mut first = bench.joined(Consumer::new("1"));
    assert_eq!((first.epoch, first.owned.len()), (2, 4));
    let mut second = bench.joined(Consumer::new("2"));
    bench.beat(&mut first).unwrap();
    assert_eq!((first.epoch, first.owned.len()), (2, 2), "it revokes at its old epoch");
    bench.beat(&mut second).unwrap();
    assert_eq!((second.epoch, second.owned.len(), bench.listed()), (3, 0, "consumer Reconciling".into()));

    bench.beat(&mut first).unwrap();
    bench.beat(&mut second).unwrap();
    assert_eq!((first.epoch, &first.owned | &second.owned), (3, of_a(&[0, 1, 2, 3])));
}

#[test]
fn a_member_that_does_not_revoke_within_its_rebalance_timeout_is_removed() {
    let mut bench = Bench::new();
    let stubborn = bench.joined(Consumer::new("1"));
    let mut second = bench.joined(Consumer::new("2"));
    for _ in 0..REBALANCE_SECONDS {
        bench.send(&stubborn.request()).unwrap();
        bench.wait(1);
    }
    assert_eq!(bench.send(&stubborn.request()), Err(ErrorCode::UNKNOWN_MEMBER_ID));
    bench.beat(&mut second).unwrap();
    assert_eq!(second.owned.len(), 4);
}

#[test]
fn a_lost_answer_is_forgiven_but_any_other_epoch_is_fenced() {
    let mut bench = Bench::new();
    let mut member = bench.joined(Consumer::new("1"));
    bench.add_partition(A, 4);
    bench.send(&member.request()).unwrap();
    for (epoch, owned) in [(1, of_a(&[0])), (4, of_a(&[0])), (2, of_a(&[9]))] {
        assert_eq!(bench.beat(&mut Consumer { epoch, owned, ..member.clone() }), Err(ErrorCode::FENCED_MEMBER_EPOCH));
    }
    bench.beat(&mut member).unwrap();
    assert_eq!((member.epoch, member.owned.len()), (3, 5));
}

#[test]
fn a_steady_heartbeat_writes_nothing_and_carries_no_assignment() {
    let mut bench = Bench::new();
    let member = bench.joined(Consumer::new("1"));
    bench.create_topic("unrelated", Uuid(1001), 1);
    bench.fail_over();
    let written = bench.log.len();
    let group_id = GROUP.into();
    let member_id = member.id;
    let request =
        ConsumerGroupHeartbeatRequest { group_id, member_id, member_epoch: member.epoch, ..Default::default() };
    assert_eq!((bench.send(&request).unwrap().assignment, bench.log.len()), (None, written));
}

#[test]
fn a_regex_follows_the_topics_that_its_member_may_describe_as_they_come_and_go() {
    let mut bench = Bench::new();
    let mut member = [bench.joined(Consumer { topics: vec![], regex: "b.*".into(), ..Consumer::new("1") })];
    bench.create_topic("b1", Uuid(1001), 1);
    bench.create_topic("ab", Uuid(1002), 1);
    bench.create_topic("b-secret", Uuid(1003), 1);
    converge(&mut bench, &mut member);
    assert_eq!(member[0].owned, [(Uuid(1001), 0)].into());
    bench.apply(RemoveTopicRecord { topic_id: Uuid(1001), ..Default::default() });
    converge(&mut bench, &mut member);
    assert_eq!(member[0].owned, [].into());
    assert_eq!(
        bench.beat(&mut Consumer { regex: "(".into(), ..member[0].clone() }),
        Err(ErrorCode::INVALID_REGULAR_EXPRESSION)
    );
}

#[test]
fn the_matches_of_a_new_regex_come_a_heartbeat_after_the_named_topics() {
    let mut bench = Bench::new();
    bench.create_topic("b", Uuid(1001), 1);
    let mut member = bench.joined(Consumer { regex: "b.*".into(), ..Consumer::new("1") });
    assert_eq!(member.owned, of_a(&[0, 1, 2, 3]));
    bench.beat(&mut member).unwrap();
    assert!(member.owned.contains(&(Uuid(1001), 0)));
}

#[test]
fn the_group_uses_the_assignor_that_its_members_name() {
    let mut bench = Bench::new();
    let mut members = ["1", "2"].map(|id| Consumer { assignor: Some("range".into()), ..Consumer::new(id) });
    converge(&mut bench, &mut members);
    assert_eq!(members.map(|member| member.owned), [of_a(&[0, 1]), of_a(&[2, 3])]);
    let mut unknown = Consumer { assignor: Some("sticky".into()), ..Consumer::new("3") };
    assert_eq!(bench.beat(&mut unknown), Err(ErrorCode::UNSUPPORTED_ASSIGNOR));
}

#[test]
fn a_static_member_that_has_left_hands_its_partitions_to_its_successor_without_a_new_epoch() {
    let mut bench = Bench::new();
    let instance = |id| Consumer { instance_id: Some("i".into()), ..Consumer::new(id) };
    let mut old = bench.joined(instance("old"));
    assert_eq!(bench.beat(&mut instance("new")), Err(ErrorCode::UNRELEASED_INSTANCE_ID));
    bench.send(&old.leaving(-2)).unwrap();
    bench.fail_over();
    let new = bench.joined(instance("new"));
    assert_eq!((new.epoch, &new.owned), (old.epoch, &old.owned));
    assert_eq!(bench.beat(&mut old), Err(ErrorCode::FENCED_INSTANCE_ID));
}

#[test]
fn the_groups_own_settings_win_over_the_brokers() {
    let mut bench = Bench::new();
    bench.configure(ResourceKind::GROUP, GROUP, "consumer.session.timeout.ms", "50000");
    bench.configure(ResourceKind::GROUP, GROUP, "consumer.heartbeat.interval.ms", "7000");
    assert_eq!(bench.send(&Consumer::new("1").request()).unwrap().heartbeat_interval_ms, 7000);
    bench.wait(49);
    assert_eq!(bench.listed(), "consumer Stable");
    bench.wait(1);
    assert_eq!(bench.listed(), "consumer Empty");
}

#[test]
fn assignments_are_computed_at_most_once_an_interval() {
    let mut bench = Bench::with(&[("group.consumer.assignment.interval.ms", "1000")]);
    let first = bench.joined(Consumer::new("1"));
    let second = bench.joined(Consumer::new("2"));
    assert_eq!((second.epoch, bench.listed()), (first.epoch, "consumer Assigning".into()));
    bench.wait(1);
    converge(&mut bench, &mut [first, second]);
}

#[test]
fn a_full_group_refuses_newcomers() {
    let mut bench = Bench::with(&[("group.consumer.max.size", "1")]);
    let mut member = bench.joined(Consumer::new("1"));
    assert_eq!(bench.beat(&mut Consumer::new("2")), Err(ErrorCode::GROUP_MAX_SIZE_REACHED));
    assert_eq!(bench.beat(&mut member), Ok(()));
}

#[test]
fn an_old_epoch_may_commit_only_partitions_that_the_member_has_had_since_then() {
    let mut bench = Bench::new();
    let mut member = bench.joined(Consumer::new("1"));
    bench.add_partition(A, 4);
    bench.beat(&mut member).unwrap();
    bench.fail_over();
    assert_eq!(bench.commit(committing("1", 2, "a", 0, 7)), ErrorCode::NONE);
    assert_eq!(bench.commit(committing("1", 2, "a", 4, 7)), ErrorCode::STALE_MEMBER_EPOCH);
    assert_eq!(bench.commit(committing("1", 3, "a", 4, 7)), ErrorCode::NONE);
    assert_eq!(bench.commit(committing("1", 4, "a", 0, 7)), ErrorCode::STALE_MEMBER_EPOCH);
}

#[test]
fn under_churn_no_partition_has_two_owners_and_a_compacted_log_gives_the_same_group() {
    for seed in 0..20 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut bench = Bench::new();
        bench.create_topic("b", Uuid(1001), 5);
        let mut members = vec![bench.joined(Consumer::new("first"))];
        for turn in 0..150 {
            let chosen = rng.usize(..members.len());
            match rng.u8(..12) {
                0 => members.push(Consumer::new(&turn.to_string())),
                1 if chosen > 0 => _ = bench.send(&members.remove(chosen).leaving(-1)),
                2 => members[chosen].topics = ["a", "b"].into_iter().filter(|_| rng.bool()).map(Into::into).collect(),
                3 => members[chosen].regex = rng.choice(["", "b", ".*"]).unwrap().into(),
                4 => _ = bench.send(&members[chosen].request()),
                5 => {
                    let before = bench.shard.describe_consumer(GROUP);
                    bench.compact(rng.bool());
                    bench.fail_over();
                    assert_eq!(bench.shard.describe_consumer(GROUP), before, "seed {seed}");
                }
                _ => beat_or_start_over(&mut bench, &mut members[chosen]),
            }
            let owned: Vec<_> = members.iter().flat_map(|member| &member.owned).collect();
            assert_eq!(owned.len(), owned.iter().collect::<BTreeSet<_>>().len(), "seed {seed}: {members:?}");
        }
        members[0].regex = ".*".into();
        members.iter_mut().for_each(|member| beat_or_start_over(&mut bench, member));
        converge(&mut bench, &mut members);
        assert_eq!(members.iter().map(|member| member.owned.len()).sum::<usize>(), 9, "seed {seed}");
    }
}

fn beat_or_start_over(bench: &mut Bench, member: &mut Consumer) {
    if let Err(code) = bench.beat(member) {
        assert_eq!(code, ErrorCode::FENCED_MEMBER_EPOCH);
        (member.epoch, member.owned) = Default::default();
    }
}
