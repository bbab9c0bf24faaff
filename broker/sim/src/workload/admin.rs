//! An administrator, who creates the topics and then does chores whatever state the cluster is in.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use kraftd_protocol::alter_partition_reassignments_request::{ReassignablePartition, ReassignableTopic};
use kraftd_protocol::alter_replica_log_dirs_request::{AlterReplicaLogDir, AlterReplicaLogDirTopic};
use kraftd_protocol::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use kraftd_protocol::delete_records_request::{DeleteRecordsPartition, DeleteRecordsTopic};
use kraftd_protocol::incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
use kraftd_protocol::{
    AlterPartitionReassignmentsRequest, AlterReplicaLogDirsRequest, CreateTopicsRequest, DeleteRecordsRequest,
    DeleteTopicsRequest, IncrementalAlterConfigsRequest,
};
use kraftd_wire::{ErrorCode, NodeId, TopicPartition};

use super::client::{Client, REQUEST_TIMEOUT_MS};
use super::{Shift, voters};
use crate::checks::Event;
use crate::cluster::Cluster;
use crate::plan::{Chore, Plan};

const REPLICATION_FACTOR: usize = 3;
const TOPIC_RESOURCE: i8 = 2;
/// The name that comes and goes, each time as another topic.
const PASSING_TOPIC: &str = "passing";
const DOOMED_TOPIC: &str = "doomed";

pub fn creation(plan: &Plan, name: &str, num_partitions: i32) -> CreateTopicsRequest {
    let replication_factor = REPLICATION_FACTOR as i16;
    let mut topic = CreatableTopic { name: name.to_owned(), num_partitions, replication_factor, ..Default::default() };
    if plan.synced_writes && plan.syncs_by_topic {
        let value = Some("1".to_owned());
        topic.configs.push(CreatableTopicConfig { name: "flush.messages".to_owned(), value, ..Default::default() });
    }
    for (name, value) in plan.retention_of(name) {
        topic.configs.push(CreatableTopicConfig { name: name.to_owned(), value: Some(value), ..Default::default() });
    }
    CreateTopicsRequest { topics: vec![topic], timeout_ms: REQUEST_TIMEOUT_MS, ..Default::default() }
}

pub async fn create_topic(client: &mut Client, name: &str, num_partitions: i32) {
    loop {
        let request = creation(&client.cluster.plan, name, num_partitions);
        let response = client.call_any(&request, 7).await;
        match response.and_then(|response| Some(response.topics.first()?.error_code)) {
            Some(ErrorCode::NONE | ErrorCode::TOPIC_ALREADY_EXISTS) => return,
            Some(error) => client.tolerate(error, "CreateTopics"),
            None => {}
        }
        client.back_off().await;
    }
}

/// A topic that no other client uses.
pub async fn create_doomed_topic(cluster: &Arc<Cluster>) {
    create_topic(&mut Client::new(cluster, "creator".to_owned()), DOOMED_TOPIC, 1).await;
}

/// Ends once that topic is gone from the metadata.
pub async fn delete_doomed_topic(cluster: &Arc<Cluster>) {
    let mut client = Client::new(cluster, "deleter".to_owned());
    let topic_names = vec![DOOMED_TOPIC.to_owned()];
    let request = DeleteTopicsRequest { topic_names, timeout_ms: REQUEST_TIMEOUT_MS, ..Default::default() };
    while cluster.quorum.lock().image().topic(DOOMED_TOPIC).is_some() {
        client.call_any(&request, 5).await;
        client.back_off().await;
    }
}

/// Sets one of a topic's settings.
pub async fn configure(client: &mut Client, topic: &str, name: &str, value: &str) {
    let configs = vec![AlterableConfig { name: name.to_owned(), value: Some(value.to_owned()), ..Default::default() }];
    let resource_name = topic.to_owned();
    let resource = AlterConfigsResource { resource_type: TOPIC_RESOURCE, resource_name, configs, ..Default::default() };
    let request = IncrementalAlterConfigsRequest { resources: vec![resource], ..Default::default() };
    loop {
        let response = client.call_any(&request, 1).await;
        match response.and_then(|response| Some(response.responses.first()?.error_code)) {
            Some(ErrorCode::NONE) => return,
            Some(error) => client.tolerate(error, "IncrementalAlterConfigs"),
            None => {}
        }
        client.back_off().await;
    }
}

/// Whether a chore takes effect is the cluster's to decide, and the invariants hold either way.
pub async fn do_chores(mut client: Client, shift: Shift) {
    let chores = client.cluster.plan.chores.clone();
    let mut removed_voter = None;
    while shift.goes_on(&mut client, 5000).await {
        match client.pick(&chores) {
            // One after another, they could keep some ISR short for ever.
            Chore::Reassign if client.cluster.is_recovering.load(Relaxed) => {}
            Chore::Reassign => reassign(&mut client).await,
            Chore::MoveDirectory => move_directory(&mut client).await,
            Chore::DeleteRecords => delete_records(&mut client).await,
            Chore::RecreateTopic => recreate_topic(&mut client).await,
            Chore::ChangeVoters => voters::change(&mut client, &mut removed_voter).await,
        }
    }
}

fn any_stored_partition(client: &mut Client) -> TopicPartition {
    client.pick(&client.cluster.plan.stored_partitions())
}

/// Replicas for a partition, of which `broker` is the first.
pub fn replicas_with(client: &mut Client, broker: NodeId) -> Vec<NodeId> {
    let mut replicas = client.cluster.plan.brokers.clone();
    replicas.sort_by_cached_key(|id| (*id != broker, client.rng.u32(..)));
    replicas.truncate(REPLICATION_FACTOR);
    replicas
}

async fn reassign(client: &mut Client) {
    let partition = any_stored_partition(client);
    let first = client.any_broker();
    let replicas = (client.rng.u8(..6) != 0).then(|| replicas_with(client, first));
    reassign_to(client, &partition, replicas).await;
}

/// Asks once. No replicas cancel the reassignment that is under way.
pub async fn reassign_to(client: &mut Client, partition: &TopicPartition, replicas: Option<Vec<NodeId>>) {
    let partitions =
        vec![ReassignablePartition { partition_index: partition.partition, replicas, ..Default::default() }];
    let topics = vec![ReassignableTopic { name: partition.topic.to_string(), partitions, ..Default::default() }];
    let request = AlterPartitionReassignmentsRequest { timeout_ms: REQUEST_TIMEOUT_MS, topics, ..Default::default() };
    client.call_any(&request, 0).await;
}

async fn move_directory(client: &mut Client) {
    let partition = any_stored_partition(client);
    let broker = client.any_broker();
    let path = client.pick(&client.cluster.clone().machines[&broker].config.log_dirs);
    move_to(client, &partition, broker, &path).await;
}

/// Asks once.
pub async fn move_to(client: &mut Client, partition: &TopicPartition, broker: NodeId, log_dir: &Path) {
    let path = log_dir.display().to_string();
    let (name, partitions) = (partition.topic.to_string(), vec![partition.partition]);
    let topics = vec![AlterReplicaLogDirTopic { name, partitions, ..Default::default() }];
    let dirs = vec![AlterReplicaLogDir { path, topics, ..Default::default() }];
    client.call(broker, &AlterReplicaLogDirsRequest { dirs, ..Default::default() }, 2).await;
}

async fn delete_records(client: &mut Client) {
    let partition = client.any_partition();
    let offset = client.cluster.history.lock().release_records(&partition);
    let partitions =
        vec![DeleteRecordsPartition { partition_index: partition.partition, offset, ..Default::default() }];
    let topics = vec![DeleteRecordsTopic { name: partition.topic.to_string(), partitions, ..Default::default() }];
    let request = DeleteRecordsRequest { topics, timeout_ms: REQUEST_TIMEOUT_MS, ..Default::default() };
    let leader = client.leader(&partition).await;
    let response = client.call(leader.node, &request, 2).await;
    match response.and_then(|mut response| response.topics.pop()?.partitions.pop()) {
        Some(answer) if answer.error_code.is_ok() => client.cluster.findings.reach(Event::RecordsDeleted),
        _ => client.doubt_leader(&partition).await,
    }
}

async fn recreate_topic(client: &mut Client) {
    let topic_names = vec![PASSING_TOPIC.to_owned()];
    let request = DeleteTopicsRequest { topic_names, timeout_ms: REQUEST_TIMEOUT_MS, ..Default::default() };
    let response = client.call_any(&request, 5).await;
    if response.is_some_and(|response| response.responses.iter().any(|topic| topic.error_code.is_ok())) {
        client.cluster.findings.reach(Event::TopicDeleted);
    }
    let request = creation(&client.cluster.plan, PASSING_TOPIC, client.rng.i32(1..=2));
    client.call_any(&request, 7).await;
}
