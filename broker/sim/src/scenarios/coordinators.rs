//! Coordinators whose logs fail them, or lose power.

use kraftd_coordinator::group::OFFSETS_TOPIC;
use kraftd_protocol::incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
use kraftd_protocol::offset_commit_request::{OffsetCommitRequestPartition, OffsetCommitRequestTopic};
use kraftd_protocol::{IncrementalAlterConfigsRequest, ListGroupsRequest, OffsetCommitRequest, OffsetFetchRequest};
use kraftd_wire::{ErrorCode, NodeId};

use super::{A, B, C, SECOND, Stage, TOPIC, plan, play};
use crate::checks::Event;
use crate::disk::DATA_ROOT;
use crate::plan::Plan;
use crate::volumes::Filler;
use crate::workload::coordinator::Coordinator;
use crate::workload::offsets::OFFSET;

fn commit(group: &str) -> OffsetCommitRequest {
    let partitions = vec![OffsetCommitRequestPartition { committed_offset: OFFSET, ..Default::default() }];
    let topics = vec![OffsetCommitRequestTopic { name: TOPIC.to_owned(), partitions, ..Default::default() }];
    OffsetCommitRequest { group_id: group.to_owned(), topics, ..Default::default() }
}

/// Commits an offset, which must then be there at the audit.
pub(super) async fn commit_for_good(stage: &Stage, group: &str) {
    let mut coordinator = Coordinator::of_group(group.to_owned());
    let request = commit(group);
    let mut client = stage.client();
    coordinator.call(&mut client, &request, 8, |it| Some(it.topics[0].partitions[0].error_code)).await.unwrap();
    stage.cluster.history.lock().groups.push(group.to_owned());
}

async fn try_to_commit(stage: &Stage, broker: NodeId) -> Option<ErrorCode> {
    Some(stage.call(broker, &commit("tried"), 8).await?.topics[0].partitions[0].error_code)
}

#[test]
fn a_coordinator_goes_on_once_a_refused_write_has_room_although_its_load_waited_long_for_followers() {
    async fn script(stage: Stage) {
        commit_for_good(&stage, "first").await;
        stage.elect(OFFSETS_TOPIC, A).await;
        commit_for_good(&stage, "second").await;
        stage.cut(A, &[B, C]);
        assert_ne!(try_to_commit(&stage, A).await, Some(ErrorCode::NONE));
        stage.elect(OFFSETS_TOPIC, B).await;
        stage.elect(OFFSETS_TOPIC, A).await;
        stage.sleep(15 * SECOND).await;
        assert_eq!(try_to_commit(&stage, A).await, Some(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS));
        stage.heal();
        commit_for_good(&stage, "third").await;

        [A, B, C].into_iter().for_each(|broker| stage.fill(broker, DATA_ROOT, Filler::Greedy));
        assert_eq!(try_to_commit(&stage, A).await, None, "the write waits");
        stage.make_room();
        let failed_at = stage.elapsed();
        commit_for_good(&stage, "fourth").await;
        assert!(stage.elapsed() - failed_at < 10 * SECOND, "it took {:?}", stage.elapsed() - failed_at);
    }
    play(|seed| plan(seed, &[]), script);
}

#[test]
fn a_coordinator_that_starts_below_the_minimum_isr_refuses_to_show_an_older_offset() {
    async fn script(stage: Stage) {
        commit_for_good(&stage, "first").await;
        stage.elect(OFFSETS_TOPIC, A).await;
        commit_for_good(&stage, "second").await;
        [B, C].into_iter().for_each(|follower| stage.kill(follower));
        stage.until("the leader is alone", || stage.state(OFFSETS_TOPIC).isr == [A]).await;
        stage.kill(A);
        stage.start(A);
        stage.until_leading(OFFSETS_TOPIC, A).await;
        assert!(stage.log(A, OFFSETS_TOPIC, |log| log.high_watermark() < log.end_offset()));

        let fetch = OffsetFetchRequest { group_id: "second".to_owned(), topics: None, ..Default::default() };
        // By then the load has given up waiting for the followers, and the shard serves.
        stage.sleep(15 * SECOND).await;
        let listed = stage.call(A, &ListGroupsRequest::default(), 4).await.unwrap().groups;
        assert!(listed.iter().any(|group| group.group_id == "second"), "{listed:?}");
        assert_eq!(stage.call(A, &fetch, 7).await.unwrap().error_code, ErrorCode::COORDINATOR_LOAD_IN_PROGRESS);
        stage.start(B);
        commit_for_good(&stage, "third").await;
        assert_eq!(stage.call(A, &fetch, 7).await.unwrap().topics[0].partitions[0].committed_offset, OFFSET);
    }
    // Without eligible leader replicas, the last one in sync leads again after a kill.
    let settings = [("min.insync.replicas", "2"), ("replica.high.watermark.checkpoint.interval.ms", "600000")];
    play(|seed| Plan { release: Some("3.9"), ..plan(seed, &settings) }, script);
}

#[test]
fn offsets_and_transactions_outlast_a_power_loss_everywhere_when_only_the_topic_is_synced() {
    async fn script(stage: Stage) {
        stage.start_clients().await;
        for round in 0..3 {
            let before = stage.count(Event::TransactionCommitted);
            stage.until("transactions commit", || stage.count(Event::TransactionCommitted) > before + 1).await;
            commit_for_good(&stage, &format!("round{round}")).await;
            stage.cluster.plan.nodes().into_iter().for_each(|node| stage.lose_power(node));
            stage.clear();
        }
    }
    let synced = |seed| Plan { synced_writes: true, syncs_by_topic: true, transactors: 2, ..plan(seed, &[]) };
    play(synced, script);
}

#[test]
fn the_offsets_log_syncs_each_write_for_as_long_as_some_topic_does() {
    async fn set_flush_messages(stage: &Stage, count: &str) {
        let value = Some(count.to_owned());
        let configs = vec![AlterableConfig { name: "flush.messages".to_owned(), value, ..Default::default() }];
        let topic =
            AlterConfigsResource { resource_type: 2, resource_name: TOPIC.to_owned(), configs, ..Default::default() };
        stage.call(A, &IncrementalAlterConfigsRequest { resources: vec![topic], ..Default::default() }, 1).await;
    }
    async fn script(stage: Stage) {
        commit_for_good(&stage, "first").await;
        let syncs = |broker| stage.log(broker, OFFSETS_TOPIC, |log| log.settings().flush_messages == 1);
        assert_eq!([A, B, C].map(syncs), [false; 3]);
        set_flush_messages(&stage, "1").await;
        stage.until("every replica syncs", || [A, B, C].map(syncs) == [true; 3]).await;
        set_flush_messages(&stage, "1000").await;
        stage.until("none does", || [A, B, C].map(syncs) == [false; 3]).await;
    }
    play(|seed| plan(seed, &[]), script);
}
