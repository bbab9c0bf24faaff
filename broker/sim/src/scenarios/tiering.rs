//! Tiered storage, with a store that is down or has lost objects, and metadata that goes missing.

use kraftd_log::Log;
use kraftd_node::TieringReason;
use kraftd_protocol::IncrementalAlterConfigsRequest;
use kraftd_protocol::create_topics_request::CreatableReplicaAssignment;
use kraftd_protocol::delete_records_request::{DeleteRecordsPartition, DeleteRecordsTopic};
use kraftd_protocol::fetch_request::{FetchPartition, FetchTopic};
use kraftd_protocol::fetch_response::PartitionData;
use kraftd_protocol::incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
use kraftd_protocol::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kraftd_protocol::{DeleteRecordsRequest, DeleteTopicsRequest, FetchRequest, ListOffsetsRequest};
use kraftd_remote::metadata::TOPIC as METADATA;
use kraftd_remote::store::Store;
use kraftd_wire::batch::{BatchBuilder, batches};
use kraftd_wire::{ErrorCode, LeaderEpoch, NodeId, Offset, TopicPartition};

use super::{A, B, C, CONTROLLER, SECOND, Stage, TOPIC, plan, play};
use crate::bucket::Mood;
use crate::host::EPOCH_MS;
use crate::plan::Plan;
use crate::workload::{admin, producer};

/// A tiered topic that the audit does not read.
const COLD: &str = "cold";
/// The kind of resource whose empty name stands for the defaults of all.
const BROKERS: i8 = 4;

fn tiered(seed: u64) -> Plan {
    let mut plan = plan(seed, &[("log.dirs", "/data/0,/data/1")]).with_tiering();
    plan.settings.insert("rlmm.config.remote.log.metadata.topic.num.partitions", "1".to_owned());
    plan
}

impl Stage {
    async fn create_cold(&self, replicas: &[NodeId]) {
        let mut request = self.creation(COLD, -1);
        request.topics[0].replication_factor = -1;
        request.topics[0].assignments =
            vec![CreatableReplicaAssignment { broker_ids: replicas.to_vec(), ..Default::default() }];
        assert_eq!(self.call(A, &request, 7).await.unwrap().topics[0].error_code, ErrorCode::NONE);
        self.until_leading(COLD, replicas[0]).await;
    }

    /// As [`Stage::produce_cold`], and waits until all are only tiered.
    async fn write_cold(&self, seconds: &[i64]) {
        self.produce_cold(seconds).await;
        self.until_all_is_tiered(self.state(COLD).leader, COLD).await;
    }

    /// Writes a record for each of these times, in seconds from the run's start.
    async fn produce_cold(&self, seconds: &[i64]) {
        let leader = self.state(COLD).leader;
        for second in seconds {
            let mut batch = BatchBuilder::new(Offset(0), LeaderEpoch::NONE);
            batch.push(EPOCH_MS + second * 1000, None, Some(b"cold"));
            let request = producer::request(&TopicPartition::new(COLD, 0), batch.finish());
            let answer = producer::answer(&self.client(), self.call(leader, &request, 12).await.unwrap());
            assert_eq!(answer.unwrap().error_code, ErrorCode::NONE);
        }
    }

    async fn until_all_is_tiered(&self, broker: NodeId, topic: &str) {
        let is_tiered = |log: &Log| log.local_start_offset() == log.end_offset();
        self.until("all is tiered", || self.log(broker, topic, is_tiered)).await;
    }

    async fn fetch_from(&self, broker: NodeId, topics: &[(&str, i64)]) -> Vec<PartitionData> {
        let topic = |&(topic, offset): &(&str, i64)| {
            let wanted =
                FetchPartition { fetch_offset: Offset(offset), partition_max_bytes: 1000, ..Default::default() };
            FetchTopic { topic: topic.to_owned(), partitions: vec![wanted], ..Default::default() }
        };
        let request = FetchRequest { min_bytes: 1, topics: topics.iter().map(topic).collect(), ..Default::default() };
        self.call(broker, &request, 12).await.unwrap().responses.into_iter().flat_map(|it| it.partitions).collect()
    }

    /// The offset of the first batch that a fetch from the start gives.
    async fn read_cold(&self, broker: NodeId) -> Result<Option<Offset>, ErrorCode> {
        let data = self.fetch_from(broker, &[(COLD, 0)]).await.remove(0);
        data.error_code.into_result().map(|()| first_offset(&data))
    }

    async fn list_offset(&self, timestamp: i64) -> i64 {
        let partitions = vec![ListOffsetsPartition { timestamp, ..Default::default() }];
        let topics = vec![ListOffsetsTopic { name: COLD.to_owned(), partitions, ..Default::default() }];
        let request = ListOffsetsRequest { replica_id: NodeId::NONE, topics, ..Default::default() };
        let answer = self.call(A, &request, 11).await.unwrap().topics.remove(0).partitions.remove(0);
        assert_eq!(answer.error_code, ErrorCode::NONE);
        answer.offset.0
    }

    async fn delete_cold_below(&self, offset: i64) {
        let partitions = vec![DeleteRecordsPartition { offset: Offset(offset), ..Default::default() }];
        let topics = vec![DeleteRecordsTopic { name: COLD.to_owned(), partitions, ..Default::default() }];
        self.call(A, &DeleteRecordsRequest { topics, timeout_ms: 3000, ..Default::default() }, 2).await;
    }

    async fn delete_topic(&self, name: &str) {
        let request =
            DeleteTopicsRequest { topic_names: vec![name.to_owned()], timeout_ms: 3000, ..Default::default() };
        assert_eq!(self.call(A, &request, 5).await.unwrap().responses[0].error_code, ErrorCode::NONE);
    }

    fn cold_objects(&self) -> Vec<String> {
        self.cluster.bucket.objects.objects().into_keys().filter(|key| key.starts_with(COLD)).collect()
    }

    fn problem(&self, broker: NodeId) -> Option<TieringReason> {
        Some(self.cluster.machines[&broker].node()?.tiering_problems().first()?.reason)
    }
}

fn first_offset(data: &PartitionData) -> Option<Offset> {
    let records = data.records.clone()?.into_bytes().unwrap();
    batches(&records).next().map(|batch| batch.unwrap().base_offset())
}

#[test]
fn a_store_that_is_down_holds_up_no_local_record_and_costs_none() {
    async fn script(stage: Stage) {
        stage.create_cold(&[A, B, C]).await;
        stage.write_cold(&[0]).await;
        stage.cluster.bucket.set_mood(Mood::Down);
        stage.write(3).await;
        stage.until("the leader says so", || stage.problem(A) == Some(TieringReason::StoreFailing)).await;
        stage.sleep(20 * SECOND).await;
        let recorded = stage.log(A, METADATA, Log::end_offset);
        stage.sleep(60 * SECOND).await;
        assert_eq!(stage.log(A, METADATA, Log::end_offset), recorded);
        assert_eq!([A, B, C].map(|id| stage.log(id, TOPIC, Log::local_start_offset)), [Offset(0); 3]);

        let asked = stage.elapsed();
        let answers = stage.fetch_from(A, &[(COLD, 0), (TOPIC, 0)]).await;
        assert_eq!(Vec::from_iter(answers.iter().map(first_offset)), [None, Some(Offset(0))]);
        assert!(answers.iter().all(|data| data.error_code.is_ok()) && stage.elapsed() - asked < SECOND / 2);

        stage.cluster.bucket.set_mood(Mood::Sound);
        stage.until_all_is_tiered(B, TOPIC).await;
        stage.until("the problem has ended", || stage.problem(A).is_none()).await;
    }
    play(tiered, script);
}

#[test]
fn a_missing_object_is_found_unasked_and_makes_no_consumer_skip() {
    async fn script(stage: Stage) {
        stage.create_cold(&[A, B, C]).await;
        stage.write_cold(&[0]).await;
        let objects = &stage.cluster.bucket.objects;
        let key = stage.cold_objects().into_iter().find(|key| key.ends_with(".log")).unwrap();
        let bytes = objects.get(&key, u64::MAX).await.unwrap();
        objects.delete(&key).await.unwrap();
        stage.until("the leader finds out", || stage.problem(A) == Some(TieringReason::SegmentUnreadable)).await;
        assert_eq!(stage.read_cold(A).await, Err(ErrorCode::KAFKA_STORAGE_ERROR));

        objects.put(&key, bytes).await.unwrap();
        stage.until("the problem has ended", || stage.problem(A).is_none()).await;
        // A failed read is answered from memory for a second.
        stage.sleep(2 * SECOND).await;
        assert_eq!(stage.read_cold(A).await, Ok(Some(Offset(0))));
    }
    play(tiered, script);
}

#[test]
fn no_segment_leaves_the_disk_for_an_empty_stand_in_of_the_store() {
    async fn script(stage: Stage) {
        stage.create_cold(&[A, B, C]).await;
        stage.write_cold(&[0]).await;
        stage.until_all_is_tiered(B, COLD).await;
        stage.until_all_is_tiered(C, COLD).await;
        let objects = &stage.cluster.bucket.objects;
        let mut hidden = Vec::new();
        for key in stage.cold_objects() {
            hidden.push((objects.get(&key, u64::MAX).await.unwrap(), key.clone()));
            objects.delete(&key).await.unwrap();
        }
        stage.produce_cold(&[2]).await;
        stage.sleep(30 * SECOND).await;
        assert_eq!(stage.problem(A), Some(TieringReason::SegmentUnreadable));
        assert_eq!([A, B, C].map(|id| stage.log(id, COLD, Log::local_start_offset)), [Offset(1); 3]);

        for key in stage.cold_objects() {
            objects.delete(&key).await.unwrap();
        }
        for (bytes, key) in hidden {
            objects.put(&key, bytes).await.unwrap();
        }
        stage.until_all_is_tiered(A, COLD).await;
        assert_eq!(first_offset(&stage.fetch_from(A, &[(COLD, 1)]).await[0]), Some(Offset(1)));
    }
    play(tiered, script);
}

#[test]
fn a_leader_that_is_cut_off_leaves_its_successors_copies() {
    async fn script(stage: Stage) {
        stage.create_cold(&[A, B, C]).await;
        stage.write_cold(&[0]).await;
        // The path accepts the other brokers only once they have run beside the first.
        stage.sleep(30 * SECOND).await;
        // It then answers its own question for the metadata's end.
        let deposed = stage.state(METADATA).leader;
        for broker in [A, B].into_iter().take_while(|broker| *broker != deposed) {
            stage.kill(broker);
            stage.until("it is replaced", || ![broker, NodeId::NONE].contains(&stage.state(COLD).leader)).await;
        }
        stage.clear();
        stage.until("all are in sync", || [COLD, METADATA].iter().all(|it| stage.state(it).isr.len() == 3)).await;
        assert_eq!([COLD, METADATA].map(|topic| stage.state(topic).leader), [deposed; 2]);
        stage.sleep(5 * SECOND).await;

        stage.cut(deposed, &Vec::from_iter([A, B, C, CONTROLLER].into_iter().filter(|it| *it != deposed)));
        stage.until("it is replaced", || ![deposed, NodeId::NONE].contains(&stage.state(COLD).leader)).await;
        stage.until_leading(COLD, stage.state(COLD).leader).await;
        stage.write_cold(&[2]).await;
        let objects = stage.cold_objects();
        stage.sleep(70 * SECOND).await;
        assert_eq!(stage.cold_objects(), objects);
        stage.clear();
    }
    play(tiered, script);
}

#[test]
fn a_local_segment_whose_copy_is_not_in_the_store_is_copied_again() {
    async fn script(stage: Stage) {
        stage.create_cold(&[A, B, C]).await;
        admin::configure(&mut stage.client(), COLD, "local.retention.ms", "600000").await;
        stage.produce_cold(&[0, 2]).await;
        stage.until("the first is copied", || stage.log(A, COLD, Log::copied_to) == Offset(1)).await;
        [A, B, C].into_iter().for_each(|broker| stage.kill(broker));
        for key in stage.cold_objects() {
            stage.cluster.bucket.objects.delete(&key).await.unwrap();
        }
        stage.clear();
        admin::configure(&mut stage.client(), COLD, "local.retention.ms", "1000").await;
        for broker in [A, B, C] {
            stage.until_in_sync(broker).await;
            stage.until_all_is_tiered(broker, COLD).await;
            assert_eq!(stage.read_cold(broker).await, Ok(Some(Offset(0))));
        }
    }
    play(tiered, script);
}

#[test]
fn a_tiered_topic_that_inherits_compaction_keeps_its_tiered_records() {
    async fn script(stage: Stage) {
        stage.create_cold(&[A, B, C]).await;
        stage.write_cold(&[0]).await;
        for policy in ["compact,delete", "delete"] {
            let value = Some(policy.to_owned());
            let configs = vec![AlterableConfig { name: "log.cleanup.policy".to_owned(), value, ..Default::default() }];
            let resources = vec![AlterConfigsResource { resource_type: BROKERS, configs, ..Default::default() }];
            let response = stage.call(A, &IncrementalAlterConfigsRequest { resources, ..Default::default() }, 1).await;
            assert_eq!(response.unwrap().responses[0].error_code, ErrorCode::NONE);
            stage.sleep(5 * SECOND).await;
            assert_eq!(stage.read_cold(A).await, Ok(Some(Offset(0))));
        }
    }
    play(tiered, script);
}

/// One of the times lies an hour ahead, which must not keep its segment on the disk.
#[test]
fn offsets_are_found_when_every_record_is_tiered() {
    async fn script(stage: Stage) {
        stage.create_cold(&[A, B, C]).await;
        stage.write_cold(&[1, 3000, 5, 9, 7]).await;
        let mut found = Vec::new();
        for timestamp in [-2, -3, -4, -5, -6, EPOCH_MS + 2000, EPOCH_MS + 3_000_001] {
            found.push(stage.list_offset(timestamp).await);
        }
        assert_eq!(found, [0, 1, 5, 4, 5, 1, -1]);

        stage.delete_cold_below(2).await;
        assert_eq!([stage.list_offset(-3).await, stage.list_offset(0).await], [3, 2]);
    }
    play(tiered, script);
}

#[test]
fn a_rebuilt_replica_copies_nothing_that_is_tiered_and_serves_it_all_after_a_move_and_a_power_loss() {
    async fn script(stage: Stage) {
        stage.create_cold(&[A, B, C]).await;
        stage.write_cold(&[0, 2]).await;
        stage.elect(COLD, B).await;
        stage.write_cold(&[4]).await;
        let history = stage.log(B, COLD, |log| log.epoch_starts().to_vec());
        let knows_all = |log: &Log| (log.start_offset(), log.size()) == (Offset(0), 0) && log.epoch_starts() == history;

        stage.kill(C);
        stage.cluster.wipe(C);
        stage.start(C);
        stage.until_in_sync(C).await;
        assert!(stage.log(C, COLD, knows_all));

        let directory = || stage.replica(C, COLD).unwrap().dir().path.clone();
        let other = stage.cluster.machines[&C].config.log_dirs.iter().find(|it| **it != directory()).unwrap();
        admin::move_to(&mut stage.client(), &TopicPartition::new(COLD, 0), C, other).await;
        stage.until("it has moved", || directory() == *other).await;
        stage.sleep(SECOND).await;
        stage.lose_power(C);
        stage.start(C);
        stage.until_in_sync(C).await;
        assert!(stage.log(C, COLD, knows_all));
        stage.elect(COLD, C).await;
        assert_eq!(stage.read_cold(C).await, Ok(Some(Offset(0))));
    }
    play(tiered, script);
}

#[test]
fn a_topic_that_is_deleted_without_a_leader_leaves_no_object() {
    async fn script(stage: Stage) {
        stage.create_cold(&[C]).await;
        stage.write_cold(&[0, 2, 4]).await;
        stage.kill(C);
        stage.until("it has no leader", || stage.state(COLD).leader == NodeId::NONE).await;
        stage.delete_topic(COLD).await;
        stage.until("its objects are gone", || stage.cold_objects().is_empty()).await;
    }
    play(tiered, script);
}

#[test]
fn turning_tiering_off_deletes_the_copies_and_starts_the_log_at_its_local_records() {
    async fn script(stage: Stage) {
        stage.create_cold(&[A, B, C]).await;
        stage.write_cold(&[0, 2]).await;
        admin::configure(&mut stage.client(), COLD, "remote.log.delete.on.disable", "true").await;
        admin::configure(&mut stage.client(), COLD, "remote.storage.enable", "false").await;
        stage.until("its objects are gone", || stage.cold_objects().is_empty()).await;
        assert_eq!([A, B, C].map(|id| stage.log(id, COLD, Log::start_offset)), [Offset(2); 3]);
    }
    play(tiered, script);
}

#[test]
fn copies_whose_metadata_is_lost_are_kept_until_their_records_are_given_up() {
    async fn script(stage: Stage) {
        stage.create_cold(&[A, B, C]).await;
        stage.write_cold(&[0, 2]).await;
        let objects = stage.cold_objects();
        stage.delete_topic(METADATA).await;
        stage.until("the leader says so", || stage.problem(A) == Some(TieringReason::MetadataUnavailable)).await;
        stage.sleep(130 * SECOND).await;
        assert_eq!((stage.log(A, COLD, Log::start_offset), stage.cold_objects()), (Offset(0), objects));
        assert_ne!(stage.read_cold(A).await, Err(ErrorCode::OFFSET_OUT_OF_RANGE));

        stage.delete_cold_below(2).await;
        stage.until("its objects are gone", || stage.cold_objects().is_empty()).await;
    }
    play(tiered, script);
}

#[test]
fn the_metadata_of_deleted_copies_is_pruned() {
    async fn script(stage: Stage) {
        stage.create_cold(&[A, B, C]).await;
        stage.write_cold(&[0]).await;
        let needed_from = stage.log(A, METADATA, Log::end_offset);
        stage.write_cold(&[2]).await;
        stage.delete_cold_below(1).await;
        stage.sleep(130 * SECOND).await;
        stage.until("it is pruned", || stage.log(A, METADATA, Log::start_offset) == needed_from).await;

        stage.kill(B);
        stage.start(B);
        stage.until_in_sync(B).await;
        stage.sleep(SECOND).await;
        assert_eq!(first_offset(&stage.fetch_from(B, &[(COLD, 1)]).await[0]), Some(Offset(1)));
    }
    play(tiered, script);
}
