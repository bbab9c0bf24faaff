//! Share groups.

use super::*;

impl Bench {
    fn sharing() -> Self {
        Self::with(&[("group.share.assignment.interval.ms", "0")])
    }

    /// The member's partitions, and the state that its heartbeat asks for.
    fn share(&mut self, member_id: &str, member_epoch: i32) -> (Vec<i32>, Option<Initialization>) {
        let request = ShareGroupHeartbeatRequest {
            group_id: GROUP.into(),
            member_id: member_id.into(),
            member_epoch,
            subscribed_topic_names: Some(vec!["a".into()]),
            ..Default::default()
        };
        let (response, wanted) = self.run(|shard, now| shard.share_heartbeat(&request, &caller(1), now)).unwrap();
        let topics = response.assignment.into_iter().flat_map(|it| it.topic_partitions);
        (topics.flat_map(|it| it.partitions).collect(), wanted)
    }

    fn report(&mut self, wanted: &Initialization, is_done: impl Fn(i32) -> bool) {
        let outcomes = Vec::from_iter(wanted.starts.keys().map(|id| (*id, is_done(id.1))));
        self.run(|shard, now| shard.on_share_state_initialized(GROUP, wanted.state_epoch, &outcomes, now));
    }

    fn found_share_group(&mut self) {
        let wanted = self.share("a", 0).1.unwrap();
        self.report(&wanted, |_| true);
    }
}

#[test]
fn partitions_are_assigned_once_they_have_state_and_added_ones_begin_at_their_first_record() {
    let mut bench = Bench::sharing();
    let (assigned, wanted) = bench.share("a", 0);
    let wanted = wanted.unwrap();
    assert_eq!((assigned.len(), Vec::from_iter(wanted.starts.values().copied())), (0, vec![Offset::NONE; 4]));
    assert_eq!(bench.share("a", 0), (vec![], None), "it is under way");
    bench.report(&wanted, |index| index != 2);
    let (assigned, again) = bench.share("a", 0);
    assert_eq!((assigned.len(), &again.as_ref().unwrap().starts), (0, &wanted.starts));
    bench.report(&again.unwrap(), |_| true);
    assert_eq!(bench.share("a", 0), (vec![0, 1, 2, 3], None));

    bench.add_partition(A, 4);
    assert_eq!(bench.share("a", 0).1.unwrap().starts, [((A, 4), Offset(0))].into());
}

#[test]
fn an_answer_to_an_attempt_that_was_overtaken_counts_for_nothing() {
    let mut bench = Bench::sharing();
    let first = bench.share("a", 0).1.unwrap();
    bench.wait(31);
    let second = bench.share("b", 0).1.unwrap();
    bench.report(&first, |_| true);
    assert_eq!(bench.share("b", 0).0, [0; 0]);
    bench.report(&second, |_| true);
    assert_eq!(bench.share("b", 0).0.len(), 2);
}

#[test]
fn a_share_group_outlasts_failovers_its_members_and_retention() {
    let mut bench = Bench::sharing();
    bench.found_share_group();
    bench.share("b", 0);
    let before = bench.shard.describe_share(GROUP);
    bench.compact(true);
    bench.fail_over();
    assert_eq!(bench.shard.describe_share(GROUP), before);
    bench.wait(30 * 24 * 3600);
    assert_eq!(bench.listed(), "share Empty");
    assert_eq!(bench.shard.share_partitions(GROUP).len(), 4);
}

#[test]
fn a_deletion_that_is_interrupted_is_taken_up_again_and_leaves_no_record() {
    let mut bench = Bench::sharing();
    bench.found_share_group();
    let delete =
        |bench: &mut Bench| bench.run(|shard, now| shard.delete_unless_state_remains(GROUP, now)).map(|it| it.len());
    assert_eq!(delete(&mut bench), Err(ErrorCode::NON_EMPTY_GROUP));
    bench.share("a", -1);
    assert_eq!(delete(&mut bench), Ok(4));
    assert_eq!(bench.share("a", 0), (vec![], None), "the deletion would take new state with it");
    bench.share("a", -1);
    bench.fail_over();
    assert_eq!(delete(&mut bench), Ok(4));
    bench.run(|shard, now| shard.on_share_state_deleted(GROUP, &[A], now));
    assert_eq!(delete(&mut bench), Ok(0));
    bench.fail_over();
    bench.compact(true);
    assert_eq!((bench.listed(), bench.log.len()), (String::new(), 0));
}
