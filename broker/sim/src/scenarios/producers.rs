//! Producers that old metadata leads astray.

use kraftd_protocol::{EndTxnRequest, InitProducerIdRequest};
use kraftd_wire::batch::{BatchBuilder, Producer};
use kraftd_wire::{ErrorCode, LeaderEpoch, Offset};

use super::requests::Write;
use super::{A, B, C, CONTROLLER, Stage, TOPIC, plan, play};
use crate::workload::coordinator::Coordinator;
use crate::workload::producer;

/// Sends three batches: to the leader, to its successor, and to the deposed leader again, which lacks the second.
async fn return_to_a_deposed_leader(stage: &Stage, write: impl Fn(i32) -> Write) {
    stage.deliver(A, &write(0)).await;
    stage.cut(A, &[B, C, CONTROLLER]);
    stage.until_leading(TOPIC, B).await;
    stage.deliver(B, &write(1)).await;

    let third = write(2);
    assert!(stage.replica(A, TOPIC).unwrap().leader_epoch().is_some(), "the deposed leader knows that it is");
    assert_eq!(stage.send(A, &third).await.error_code, ErrorCode::NOT_LEADER_OR_FOLLOWER);
    assert_eq!(stage.send(B, &third).await.base_offset, Offset(2));
    stage.heal();
}

fn batch(producer: Producer, sequence: i32) -> BatchBuilder {
    BatchBuilder::new(Offset(0), LeaderEpoch::NONE).producer(producer, sequence)
}

#[test]
fn the_leader_takes_a_batch_that_a_deposed_one_refused() {
    async fn script(stage: Stage) {
        let producer = producer::init(&mut stage.client()).await;
        return_to_a_deposed_leader(&stage, |sequence| stage.prepare(batch(producer, sequence))).await;
    }
    play(|seed| plan(seed, &[]), script);
}

#[test]
fn a_leader_refuses_a_sequence_only_while_its_followers_know_of_no_successor() {
    async fn script(stage: Stage) {
        let producer = producer::init(&mut stage.client()).await;
        stage.deliver(A, &stage.prepare(batch(producer, 0))).await;
        let too_late = stage.prepare(batch(producer, 7));
        assert_eq!(stage.send(A, &too_late).await.error_code, ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER);
        stage.cut(A, &[CONTROLLER]);
        stage.until_leading(TOPIC, B).await;
        assert!(stage.replica(A, TOPIC).unwrap().leader_epoch().is_some(), "the deposed leader knows that it is");
        assert_eq!(stage.send(A, &too_late).await.error_code, ErrorCode::NOT_LEADER_OR_FOLLOWER);
    }
    play(|seed| plan(seed, &[]), script);
}

#[test]
fn a_transaction_commits_although_a_deposed_leader_refused_one_of_its_writes() {
    async fn script(stage: Stage) {
        let id = "script".to_owned();
        let mut client = stage.client();
        let mut coordinator = Coordinator::of_transactions(id.clone());
        let init = InitProducerIdRequest {
            transactional_id: Some(id.clone()),
            transaction_timeout_ms: 600_000,
            ..Default::default()
        };
        let given = coordinator.call(&mut client, &init, 4, |it| Some(it.error_code)).await.unwrap();
        let producer = Producer { id: given.producer_id, epoch: given.producer_epoch };
        let write = |sequence| {
            let mut write = stage.prepare(batch(producer, sequence).transactional());
            write.request.transactional_id = Some(id.clone());
            write
        };
        return_to_a_deposed_leader(&stage, write).await;

        let end = EndTxnRequest {
            transactional_id: id,
            producer_id: producer.id,
            producer_epoch: producer.epoch,
            committed: true,
            ..Default::default()
        };
        coordinator.call(&mut client, &end, 5, |it| Some(it.error_code)).await.unwrap();
        stage
            .until("the marker is committed", || stage.log(B, TOPIC, |log| log.last_stable_offset()) == Offset(4))
            .await;
    }
    play(|seed| plan(seed, &[]), script);
}
