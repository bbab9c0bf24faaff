//! Single requests, sound and unsound, and their answers.

use kraftd_protocol::*;
use kraftd_raft::{Answer, Caller, Output, QuorumApi, QuorumResponse};
use kraftd_wire::{ErrorCode, LeaderEpoch, NodeId, Offset, Uuid};

use crate::net::{LISTENER, Net, SECOND, metadata_dir};

const TOPIC: &str = "__cluster_metadata";

fn vote(candidate: i32, epoch: i32, last: (i32, i64), pre_vote: bool) -> VoteRequest {
    let partition = vote_request::PartitionData {
        replica_id: NodeId(candidate),
        replica_epoch: LeaderEpoch(epoch),
        last_offset_epoch: LeaderEpoch(last.0),
        last_offset: Offset(last.1),
        pre_vote,
        ..Default::default()
    };
    let topic = vote_request::TopicData { topic_name: TOPIC.into(), partitions: vec![partition], ..Default::default() };
    VoteRequest { topics: vec![topic], ..Default::default() }
}

fn ask_vote(net: &mut Net, voter: i32, request: VoteRequest) -> (ErrorCode, bool) {
    let answer = &net.ask(voter, request).topics[0].partitions[0];
    (answer.error_code, answer.vote_granted)
}

fn fetch(epoch: i32, last_epoch: i32, offset: i64) -> FetchRequest {
    let partition = fetch_request::FetchPartition {
        current_leader_epoch: LeaderEpoch(epoch),
        last_fetched_epoch: LeaderEpoch(last_epoch),
        fetch_offset: Offset(offset),
        ..Default::default()
    };
    let topic =
        fetch_request::FetchTopic { topic_id: Uuid::METADATA_TOPIC, partitions: vec![partition], ..Default::default() };
    FetchRequest { topics: vec![topic], ..Default::default() }
}

fn describe(topic: &str) -> DescribeQuorumRequest {
    let topic = describe_quorum_request::TopicData {
        topic_name: topic.into(),
        partitions: vec![Default::default()],
        ..Default::default()
    };
    DescribeQuorumRequest { topics: vec![topic], ..Default::default() }
}

/// Node 1 of three, with nobody to talk to.
fn lonely_voter() -> Net {
    let mut net = Net::of_static(3, 0);
    (2..=3).for_each(|id| net.kill(id));
    net
}

#[test]
fn an_epoch_has_one_vote_even_across_a_power_loss() {
    let mut net = lonely_voter();
    assert_eq!(ask_vote(&mut net, 1, vote(2, 5, (0, 0), false)), (ErrorCode::NONE, true));
    net.crash(1);
    net.start(1);
    assert_eq!(ask_vote(&mut net, 1, vote(3, 5, (4, 9), false)), (ErrorCode::NONE, false));
    assert_eq!(ask_vote(&mut net, 1, vote(2, 5, (0, 0), false)), (ErrorCode::NONE, true));
    assert_eq!(ask_vote(&mut net, 1, vote(3, 4, (0, 0), false)), (ErrorCode::FENCED_LEADER_EPOCH, false));
}

#[test]
fn a_pre_vote_does_not_use_up_the_vote() {
    let mut net = lonely_voter();
    assert_eq!(ask_vote(&mut net, 1, vote(2, 1, (0, 0), true)), (ErrorCode::NONE, true));
    assert_eq!(ask_vote(&mut net, 1, vote(3, 1, (0, 0), false)), (ErrorCode::NONE, true));
}

#[test]
fn a_log_is_judged_by_its_last_epoch_and_then_by_its_length() {
    let mut net = Net::of_static(1, 0);
    net.commit(3);
    for (epoch, last, granted) in [(5, (0, 99), false), (6, (1, 3), false), (7, (1, 4), true), (8, (2, 1), true)] {
        assert_eq!(ask_vote(&mut net, 1, vote(2, epoch, last, false)), (ErrorCode::NONE, granted), "{last:?}");
    }
}

#[test]
fn unsound_votes_leave_the_epoch_alone() {
    let mut net = lonely_voter();
    for request in [
        vote(-1, 5, (0, 0), false),
        vote(2, 5, (5, 1), false),
        vote(2, 5, (0, -1), true),
        vote(2, i32::MAX, (0, 0), false),
    ] {
        assert_eq!(ask_vote(&mut net, 1, request), (ErrorCode::INVALID_REQUEST, false));
    }
    let misaddressed = VoteRequest { voter_id: NodeId(3), ..vote(2, 5, (0, 0), false) };
    assert_eq!(ask_vote(&mut net, 1, misaddressed), (ErrorCode::INVALID_VOTER_KEY, false));
    let foreign = VoteRequest { cluster_id: Some("another".into()), ..vote(2, 5, (0, 0), false) };
    assert_eq!(net.ask(1, foreign).error_code, ErrorCode::INCONSISTENT_CLUSTER_ID);
    assert_eq!(net.raft(1).epoch(), LeaderEpoch(0));
}

/// Sends each request that carries an epoch, and gives their errors.
fn leap(net: &mut Net, voter: i32, epoch: i32) -> [ErrorCode; 4] {
    let leader_id = NodeId(7);
    let leader_epoch = LeaderEpoch(epoch);
    let partitions = vec![begin_quorum_epoch_request::PartitionData { leader_id, leader_epoch, ..Default::default() }];
    let begin = begin_quorum_epoch_request::TopicData { topic_name: TOPIC.into(), partitions, ..Default::default() };
    let partitions = vec![end_quorum_epoch_request::PartitionData { leader_id, leader_epoch, ..Default::default() }];
    let end = end_quorum_epoch_request::TopicData { topic_name: TOPIC.into(), partitions, ..Default::default() };
    let begin = BeginQuorumEpochRequest { topics: vec![begin], ..Default::default() };
    let end = EndQuorumEpochRequest { topics: vec![end], ..Default::default() };
    [
        ask_vote(net, voter, vote(7, epoch, (0, 0), false)).0,
        ask_vote(net, voter, vote(7, epoch, (0, 0), true)).0,
        net.ask(voter, begin).topics[0].partitions[0].error_code,
        net.ask(voter, end).topics[0].partitions[0].error_code,
    ]
}

#[test]
fn no_request_leaps_far_through_the_epochs() {
    let mut net = Net::of_static(3, 0);
    let leader = net.settle();
    let epoch = net.raft(leader).epoch();
    for (voter, far) in (1..=3).flat_map(|voter| [20_000, 1 << 30, i32::MAX - 1].map(|far| (voter, far))) {
        assert_eq!(leap(&mut net, voter, far), [ErrorCode::UNKNOWN_LEADER_EPOCH; 4]);
    }
    net.commit(1);
    assert_eq!(net.raft(leader).leading(), Some(epoch));
}

#[test]
fn many_requests_take_epochs_no_faster_than_time_passes() {
    let mut net = Net::of_static(3, 0);
    net.settle();
    for _ in 0..100 {
        let epoch = net.raft(1).epoch().0;
        leap(&mut net, 1, epoch + 1000);
    }
    net.commit(1);
    assert!((9000..10_100).contains(&net.raft(1).epoch().0), "{}", net.raft(1).epoch());
}

/// Restarts a follower in `epoch`, where requests can put a voter that runs Apache Kafka.
fn quorum_with_a_voter_in(epoch: i32) -> Net {
    let mut net = Net::of_static(3, 0);
    let leader = net.settle();
    let ahead = net.others(leader)[0];
    net.kill(ahead);
    let state = format!(r#"{{"leaderId":-1,"leaderEpoch":{epoch},"votedId":-1,"data_version":0}}"#);
    kraftd_log::Disk::replace(&net.node(ahead).disk, &metadata_dir().join("quorum-state"), state.as_bytes()).unwrap();
    net.start(ahead);
    net.run_for(10 * SECOND);
    net
}

#[test]
fn the_quorum_joins_a_voter_that_is_far_ahead_unless_few_epochs_would_be_left() {
    let mut net = quorum_with_a_voter_in(1_000_000);
    let leader = net.settle();
    assert!(net.raft(leader).epoch().0 > 1_000_000);

    let net = quorum_with_a_voter_in(i32::MAX - 1);
    assert!(net.raft(net.leader().unwrap()).epoch().0 < 10);
}

#[test]
fn a_request_without_the_metadata_partition_is_invalid() {
    fn check<R: QuorumApi>(net: &mut Net) {
        assert_eq!(net.ask(1, R::default()), R::refusal(ErrorCode::INVALID_REQUEST));
    }
    let net = &mut Net::of_static(1, 0);
    check::<VoteRequest>(net);
    check::<BeginQuorumEpochRequest>(net);
    check::<EndQuorumEpochRequest>(net);
    check::<FetchRequest>(net);
    check::<FetchSnapshotRequest>(net);
}

#[test]
fn a_fetch_is_told_what_is_wrong_with_it_and_who_leads() {
    let mut net = Net::of_static(1, 0);
    for (request, code) in [
        (fetch(0, 0, 0), ErrorCode::FENCED_LEADER_EPOCH),
        (fetch(2, 0, 0), ErrorCode::UNKNOWN_LEADER_EPOCH),
        (fetch(1, 2, 0), ErrorCode::INVALID_REQUEST),
        (fetch(1, 1, -1), ErrorCode::INVALID_REQUEST),
    ] {
        let response = net.ask(1, request);
        let partition = &response.responses[0].partitions[0];
        assert_eq!((partition.error_code, partition.current_leader.leader_id), (code, NodeId(1)));
        assert_eq!(response.node_endpoints[0].host, "1");
    }
    let diverging = &net.ask(1, fetch(1, 1, i64::MAX)).responses[0].partitions[0].diverging_epoch;
    assert_eq!((diverging.epoch, diverging.end_offset), (LeaderEpoch(1), Offset(1)));
}

#[test]
fn a_snapshot_is_served_only_within_its_bounds() {
    let mut net = Net::of_dynamic(1, 0);
    net.kill(1);
    net.node(1).config.limits.retention_bytes = None;
    net.start(1);
    net.snapshot(1);
    let (end, epoch) = (net.raft(1).end_offset(), net.raft(1).epoch());
    for (id, position, code) in [
        ((end, epoch), 0, ErrorCode::NONE),
        ((end, epoch), -1, ErrorCode::POSITION_OUT_OF_RANGE),
        ((end, epoch), i64::MAX, ErrorCode::POSITION_OUT_OF_RANGE),
        ((end + 1, epoch), 0, ErrorCode::SNAPSHOT_NOT_FOUND),
        ((Offset(0), LeaderEpoch(0)), 0, ErrorCode::SNAPSHOT_NOT_FOUND),
    ] {
        use fetch_snapshot_request::{PartitionSnapshot, SnapshotId, TopicSnapshot};
        let snapshot_id = SnapshotId { end_offset: id.0, epoch: id.1, ..Default::default() };
        let partition = PartitionSnapshot { current_leader_epoch: epoch, snapshot_id, position, ..Default::default() };
        let topics = vec![TopicSnapshot { name: TOPIC.into(), partitions: vec![partition], ..Default::default() }];
        let response = net.ask(1, FetchSnapshotRequest { topics, ..Default::default() });
        assert_eq!(response.topics[0].partitions[0].error_code, code, "{id:?} at {position}");
    }
}

#[test]
fn the_leader_describes_lagging_voters_and_forgets_silent_observers() {
    let mut net = Net::of_static(3, 0);
    net.add(9, false);
    net.start(9);
    let leader = net.settle();
    let (behind, follower) = (net.others(leader)[0], net.others(leader)[1]);
    net.run_for(SECOND);
    net.kill(behind);
    net.commit(2);
    net.run_for(SECOND);
    let quorum = net.ask(leader, describe(TOPIC)).topics.remove(0).partitions.remove(0);
    let lagging = quorum.current_voters.iter().filter(|voter| voter.log_end_offset < quorum.high_watermark);
    assert_eq!(lagging.map(|voter| voter.replica_id).collect::<Vec<_>>(), [NodeId(behind)]);
    assert_eq!(
        (quorum.observers[0].replica_id, quorum.observers[0].log_end_offset),
        (NodeId(9), quorum.high_watermark)
    );

    net.kill(9);
    net.run_for(302 * SECOND);
    let mut answer = |id, topic| net.ask(id, describe(topic)).topics.remove(0).partitions.remove(0);
    assert_eq!(answer(leader, TOPIC).observers, []);
    assert_eq!(answer(follower, TOPIC).error_code, ErrorCode::NOT_LEADER_OR_FOLLOWER);
    assert_eq!(answer(leader, "other").error_code, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
}

#[test]
fn a_late_answer_from_the_leaders_former_address_truncates_nothing() {
    use begin_quorum_epoch_request::{LeaderEndpoint, PartitionData, TopicData};
    let mut net = Net::of_dynamic(3, 0);
    let (leader_id, now) = (NodeId(net.settle()), net.now);
    let follower = net.others(leader_id.0)[0];
    let raft = net.node(follower).raft.as_mut().unwrap();
    let (leader_epoch, end) = (raft.epoch(), raft.end_offset());
    let fetches = [1, 2].map(|port| {
        let partitions = vec![PartitionData { leader_id, leader_epoch, ..Default::default() }];
        let moved = BeginQuorumEpochRequest {
            topics: vec![TopicData { topic_name: TOPIC.into(), partitions, ..Default::default() }],
            leader_endpoints: vec![LeaderEndpoint { name: LISTENER.into(), port, ..Default::default() }],
            ..Default::default()
        };
        raft.handle_request(Caller { token: 0, listener: LISTENER.into() }, moved.wrap(), now).unwrap();
        raft.poll_outputs(now).unwrap().pop()
    });
    let Some(Output::Call(first)) = &fetches[0] else { panic!("no fetch: {fetches:?}") };
    let mut partition = fetch_response::PartitionData::default();
    (partition.current_leader.leader_id, partition.current_leader.leader_epoch) = (leader_id, leader_epoch);
    (partition.diverging_epoch.epoch, partition.diverging_epoch.end_offset) = (LeaderEpoch(0), Offset(0));
    let topic = fetch_response::FetchableTopicResponse {
        topic_id: Uuid::METADATA_TOPIC,
        partitions: vec![partition],
        ..Default::default()
    };
    let late = QuorumResponse::Fetch(FetchResponse { responses: vec![topic], ..Default::default() });
    raft.handle_answer(first.id, Ok(Answer::Quorum(late)), now).unwrap();
    assert_eq!(raft.end_offset(), end);
}
