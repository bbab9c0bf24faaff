//! How answers become results. The end-to-end tests make the calls on real nodes.

use kraftd_protocol::alter_partition_reassignments_response::{
    ReassignablePartitionResponse, ReassignableTopicResponse,
};
use kraftd_protocol::describe_configs_response::DescribeConfigsResult;
use kraftd_protocol::{
    AlterPartitionReassignmentsRequest, AlterPartitionReassignmentsResponse, CreateTopicsRequest, CreateTopicsResponse,
    DescribeConfigsRequest, DescribeConfigsResponse, DescribeQuorumRequest, DescribeQuorumResponse,
};
use kraftd_wire::{ErrorCode, NodeId, TopicPartition};

use super::{NewTopic, ReplicationFactor, Resource, accept, verdict_of};
use crate::Cause;
use crate::socket::scripted::connected;

#[tokio::test]
async fn a_refusal_is_told_from_a_lack_of_an_answer() {
    let (mut connection, mut peer) = connected().await;
    let refusal = DescribeQuorumResponse { error_code: ErrorCode::NOT_LEADER_OR_FOLLOWER, ..Default::default() };
    let (quorum, _) = tokio::join!(connection.describe_quorum(), peer.answer::<DescribeQuorumRequest>(&refusal));
    assert_eq!(verdict_of(quorum).unwrap().unwrap_err(), ErrorCode::NOT_LEADER_OR_FOLLOWER.into());
    assert!(!connection.is_broken());
    drop(peer);
    assert!(matches!(verdict_of(connection.describe_quorum().await).unwrap_err().cause, Cause::Closed { .. }));
}

#[tokio::test]
async fn each_partition_of_a_reassignment_has_its_own_verdict() {
    let (mut connection, mut peer) = connected().await;
    let [first, second] = [0, 1].map(|index| TopicPartition::new("t", index));
    let moves = [(first.clone(), Some(vec![NodeId(1)])), (second.clone(), None)];
    let partitions =
        [(0, ErrorCode::NONE), (1, ErrorCode::NO_REASSIGNMENT_IN_PROGRESS)].map(|(partition_index, error_code)| {
            ReassignablePartitionResponse { partition_index, error_code, ..Default::default() }
        });
    let topic = ReassignableTopicResponse { name: "t".to_owned(), partitions: partitions.into(), ..Default::default() };
    let answer = AlterPartitionReassignmentsResponse { responses: vec![topic], ..Default::default() };
    let (verdicts, (_, request)) = tokio::join!(
        connection.reassign(&moves, ReplicationFactor::MustStay),
        peer.answer::<AlterPartitionReassignmentsRequest>(&answer)
    );
    assert_eq!(verdicts.unwrap(), [(first, Ok(())), (second, Err(ErrorCode::NO_REASSIGNMENT_IN_PROGRESS.into()))]);
    assert!(!request.allow_replication_factor_change);
    assert_eq!(request.timeout_ms, 45, "the node must give up before the client does");
}

#[tokio::test]
async fn the_settings_of_a_deleted_topic_are_left_out_and_other_refusals_are_not() {
    let (mut connection, mut peer) = connected().await;
    let codes = [("gone", ErrorCode::UNKNOWN_TOPIC_OR_PARTITION), ("secret", ErrorCode::TOPIC_AUTHORIZATION_FAILED)];
    let topics = codes.map(|(name, _)| Resource::Topic(name.to_owned()));
    let results = codes.map(|(name, error_code)| DescribeConfigsResult {
        resource_name: name.to_owned(),
        error_code,
        ..Default::default()
    });
    let answer = DescribeConfigsResponse { results: results.into(), ..Default::default() };
    let (described, _) =
        tokio::join!(connection.describe_configs(&topics, None), peer.answer::<DescribeConfigsRequest>(&answer));
    assert_eq!(described.unwrap(), [("secret".to_owned(), Err(ErrorCode::TOPIC_AUTHORIZATION_FAILED.into()))]);
}

#[tokio::test]
async fn an_answer_that_leaves_out_what_was_asked_for_is_no_success() {
    let (mut connection, mut peer) = connected().await;
    let empty = CreateTopicsResponse::default();
    let (created, _) =
        tokio::join!(connection.create_topic(NewTopic::default()), peer.answer::<CreateTopicsRequest>(&empty));
    assert!(matches!(created.unwrap_err().cause, Cause::Incomplete));
}

#[tokio::test]
async fn a_request_is_not_sent_at_a_version_that_would_drop_its_fields() {
    let (mut connection, _silent_peer) = connected().await;
    assert!(matches!(connection.find_coordinator("g").await.unwrap_err().cause, Cause::Outdated));
}

#[test]
fn a_nodes_message_cannot_steer_a_terminal() {
    let refusal = accept(ErrorCode::INVALID_REQUEST, Some("a\x1b[2J\nb".to_owned())).unwrap_err();
    assert_eq!(refusal.to_string(), r"INVALID_REQUEST: a\u{1b}[2J\nb");
}
