//! Share groups whose partitions change their leaders.

use kraftd_coordinator::group::OFFSETS_TOPIC;
use kraftd_coordinator::share::STATE_TOPIC;
use kraftd_protocol::ShareFetchRequest;
use kraftd_protocol::share_fetch_request::{AcknowledgementBatch, FetchPartition, FetchTopic};
use kraftd_protocol::share_fetch_response::PartitionData;
use kraftd_wire::{ErrorCode, NodeId};

use super::{A, B, C, CONTROLLER, SECOND, Stage, TOPIC, plan, play};
use crate::workload::client::Client;
use crate::workload::sharer::{GROUP, create_group};

/// A fetch that accepts the first record if `accepts`. `None` if the broker takes too long.
async fn fetch(stage: &Stage, client: &mut Client, broker: NodeId, epoch: i32, accepts: bool) -> Option<PartitionData> {
    let accept = AcknowledgementBatch { acknowledge_types: vec![1], ..Default::default() };
    let partition =
        FetchPartition { acknowledgement_batches: Vec::from_iter(accepts.then_some(accept)), ..Default::default() };
    let topic_id = stage.image().topic(TOPIC).unwrap().id;
    let request = ShareFetchRequest {
        group_id: Some(GROUP.to_owned()),
        member_id: Some("member".to_owned()),
        share_session_epoch: epoch,
        max_wait_ms: 500,
        max_records: i32::from(epoch > 0 && !accepts),
        topics: vec![FetchTopic { topic_id, partitions: vec![partition], ..Default::default() }],
        ..Default::default()
    };
    let mut response = client.call(broker, &request, 2).await?;
    assert_eq!(response.error_code, ErrorCode::NONE);
    Some(response.responses.pop().and_then(|mut topic| topic.partitions.pop()).unwrap_or_default())
}

#[test]
fn a_leader_that_is_cut_off_does_not_deliver_what_was_accepted_at_its_successor() {
    async fn script(stage: Stage) {
        create_group(&mut stage.client()).await;
        // The old leader then also takes itself for the share coordinator.
        stage.elect(STATE_TOPIC, A).await;
        stage.elect(OFFSETS_TOPIC, B).await;
        let mut stale = stage.client();
        fetch(&stage, &mut stale, A, 0, false).await.unwrap();
        fetch(&stage, &mut stale, A, 1, false).await.unwrap();
        stage.write(1).await;

        stage.cut(A, &[B, C, CONTROLLER]);
        stage
            .until("others lead", || {
                [TOPIC, STATE_TOPIC].iter().all(|it| ![A, NodeId::NONE].contains(&stage.state(it).leader))
            })
            .await;
        stage.sleep(SECOND).await;
        let successor = stage.state(TOPIC).leader;
        let mut client = stage.client();
        fetch(&stage, &mut client, successor, 0, false).await.unwrap();
        assert_eq!(fetch(&stage, &mut client, successor, 1, false).await.unwrap().acquired_records.len(), 1);
        assert_eq!(
            fetch(&stage, &mut client, successor, 2, true).await.unwrap().acknowledge_error_code,
            ErrorCode::NONE
        );

        assert!(stage.replica(A, TOPIC).unwrap().leader_epoch().is_some(), "it does not know");
        assert!(fetch(&stage, &mut stale, A, 2, false).await.is_none_or(|answer| answer.acquired_records.is_empty()));
    }
    play(|seed| plan(seed, &[]), script);
}
