//! An administrator, who creates the topics and then does chores whatever state the cluster is in.

use kraftd_metadata::feature::KRAFT_VERSION;
use kraftd_protocol::add_raft_voter_request::Listener;
use kraftd_protocol::alter_partition_reassignments_request::{ReassignablePartition, ReassignableTopic};
use kraftd_protocol::alter_replica_log_dirs_request::{AlterReplicaLogDir, AlterReplicaLogDirTopic};
use kraftd_protocol::create_topics_request::CreatableTopic;
use kraftd_protocol::delete_records_request::{DeleteRecordsPartition, DeleteRecordsTopic};
use kraftd_protocol::update_features_request::FeatureUpdateKey;
use kraftd_protocol::{
    AddRaftVoterRequest, AlterPartitionReassignmentsRequest, AlterReplicaLogDirsRequest, CreateTopicsRequest,
    DeleteRecordsRequest, DeleteTopicsRequest, RemoveRaftVoterRequest, Request, UpdateFeaturesRequest,
};
use kraftd_wire::{Endpoint, ErrorCode, NodeId};

use super::Shift;
use super::client::{Client, REQUEST_TIMEOUT_MS};
use crate::checks::Event;
use crate::network::endpoint;
use crate::plan::{CONTROLLER_LISTENER, CONTROLLER_PORT, Chore};

const REPLICATION_FACTOR: usize = 3;
/// The name that comes and goes, each time as another topic.
const PASSING_TOPIC: &str = "passing";

fn creation(name: &str, num_partitions: i32) -> CreateTopicsRequest {
    let replication_factor = REPLICATION_FACTOR as i16;
    let topic = CreatableTopic { name: name.to_owned(), num_partitions, replication_factor, ..Default::default() };
    CreateTopicsRequest { topics: vec![topic], timeout_ms: REQUEST_TIMEOUT_MS, ..Default::default() }
}

pub async fn create_topic(client: &mut Client, name: &str, num_partitions: i32) {
    loop {
        let response = ask_any(client, &creation(name, num_partitions), 7).await;
        match response.and_then(|response| Some(response.topics.first()?.error_code)) {
            Some(ErrorCode::NONE | ErrorCode::TOPIC_ALREADY_EXISTS) => return,
            Some(error) => client.tolerate(error, "CreateTopics"),
            None => {}
        }
        client.back_off().await;
    }
}

async fn ask_any<R: Request>(client: &mut Client, request: &R, version: i16) -> Option<R::Response> {
    let broker = client.any_broker();
    client.call(broker, request, version).await
}

/// Whether a chore takes effect is the cluster's to decide, and the invariants hold either way.
pub async fn do_chores(mut client: Client, shift: Shift) {
    let chores = client.cluster.plan.chores.clone();
    let mut removed_voter = None;
    while shift.goes_on(&mut client, 5000).await {
        match client.pick(&chores) {
            Chore::Reassign => reassign(&mut client).await,
            Chore::MoveDirectory => move_directory(&mut client).await,
            Chore::DeleteRecords => delete_records(&mut client).await,
            Chore::RecreateTopic => recreate_topic(&mut client).await,
            Chore::ChangeVoters => change_voters(&mut client, &mut removed_voter).await,
        }
    }
}

async fn reassign(client: &mut Client) {
    let partition = client.any_partition();
    let mut replicas = client.cluster.plan.brokers.clone();
    replicas.sort_by_cached_key(|_| client.rng.u32(..));
    replicas.truncate(REPLICATION_FACTOR);
    // No replicas cancel the reassignment that is under way.
    let replicas = (client.rng.u8(..6) != 0).then_some(replicas);
    let partitions =
        vec![ReassignablePartition { partition_index: partition.partition, replicas, ..Default::default() }];
    let topics = vec![ReassignableTopic { name: partition.topic.to_string(), partitions, ..Default::default() }];
    let request = AlterPartitionReassignmentsRequest { timeout_ms: REQUEST_TIMEOUT_MS, topics, ..Default::default() };
    ask_any(client, &request, 0).await;
}

async fn move_directory(client: &mut Client) {
    let (cluster, partition, broker) = (client.cluster.clone(), client.any_partition(), client.any_broker());
    let path = client.pick(&cluster.machines[&broker].config.log_dirs).display().to_string();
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
    let response = ask_any(client, &request, 5).await;
    if response.is_some_and(|response| response.responses.iter().any(|topic| topic.error_code.is_ok())) {
        client.cluster.findings.reach(Event::TopicDeleted);
    }
    let request = creation(PASSING_TOPIC, client.rng.i32(1..=2));
    ask_any(client, &request, 7).await;
}

/// Makes the quorum dynamic (KIP-853), and then takes one voter out and puts it back, in turn.
async fn change_voters(client: &mut Client, removed: &mut Option<NodeId>) {
    let cluster = client.cluster.clone();
    let feature_updates =
        vec![FeatureUpdateKey { feature: KRAFT_VERSION.into(), max_version_level: 1, ..Default::default() }];
    ask_any(
        client,
        &UpdateFeaturesRequest { timeout_ms: REQUEST_TIMEOUT_MS, feature_updates, ..Default::default() },
        2,
    )
    .await;
    let voter_id = removed.unwrap_or_else(|| client.pick(&cluster.plan.controllers));
    let voter_directory_id = cluster.machines[&voter_id].directory_id;
    let error = if removed.replace(voter_id).is_none() {
        let request = RemoveRaftVoterRequest { cluster_id: None, voter_id, voter_directory_id, ..Default::default() };
        ask_any(client, &request, 0).await.map(|response| response.error_code)
    } else {
        let Endpoint { host, port } = endpoint(voter_id, CONTROLLER_PORT);
        let request = AddRaftVoterRequest {
            cluster_id: None,
            timeout_ms: REQUEST_TIMEOUT_MS,
            voter_id,
            voter_directory_id,
            listeners: vec![Listener { name: CONTROLLER_LISTENER.into(), host, port, ..Default::default() }],
            ..Default::default()
        };
        let error = ask_any(client, &request, 0).await.map(|response| response.error_code);
        removed.take_if(|_| matches!(error, Some(ErrorCode::NONE | ErrorCode::DUPLICATE_VOTER)));
        error
    };
    if error == Some(ErrorCode::NONE) {
        cluster.findings.reach(Event::VoterChange);
    }
}
