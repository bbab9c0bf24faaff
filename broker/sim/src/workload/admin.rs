//! An administrator, who creates the topics and now and then moves a partition.

use kraftd_protocol::alter_partition_reassignments_request::{ReassignablePartition, ReassignableTopic};
use kraftd_protocol::create_topics_request::CreatableTopic;
use kraftd_protocol::{AlterPartitionReassignmentsRequest, CreateTopicsRequest};
use kraftd_wire::ErrorCode;

use super::Shift;
use super::client::{Client, REQUEST_TIMEOUT_MS};

const REPLICATION_FACTOR: usize = 3;

pub async fn create_topic(client: &mut Client, name: &str, num_partitions: i32) {
    let replication_factor = REPLICATION_FACTOR as i16;
    let topic = CreatableTopic { name: name.to_owned(), num_partitions, replication_factor, ..Default::default() };
    let request = CreateTopicsRequest { topics: vec![topic], timeout_ms: REQUEST_TIMEOUT_MS, ..Default::default() };
    loop {
        let broker = client.any_broker();
        match client.call(broker, &request, 7).await.and_then(|response| Some(response.topics.first()?.error_code)) {
            Some(ErrorCode::NONE | ErrorCode::TOPIC_ALREADY_EXISTS) => return,
            Some(error) => client.tolerate(error, "CreateTopics"),
            None => {}
        }
        client.back_off().await;
    }
}

/// Gives partitions new replicas, or cancels that, whatever state they are in.
pub async fn reassign(mut client: Client, shift: Shift) {
    let plan = client.cluster.plan.clone();
    while shift.goes_on(&mut client, 15_000).await {
        let partition = client.pick(&plan.partitions());
        let mut replicas = plan.brokers.clone();
        replicas.sort_by_cached_key(|_| client.rng.u32(..));
        replicas.truncate(REPLICATION_FACTOR);
        let replicas = (client.rng.u8(..6) != 0).then_some(replicas);
        let partitions =
            vec![ReassignablePartition { partition_index: partition.partition, replicas, ..Default::default() }];
        let topics = vec![ReassignableTopic { name: partition.topic.to_string(), partitions, ..Default::default() }];
        let request =
            AlterPartitionReassignmentsRequest { timeout_ms: REQUEST_TIMEOUT_MS, topics, ..Default::default() };
        let broker = client.any_broker();
        // Whether it took effect is the controller's to decide: the checks hold either way.
        client.call(broker, &request, 0).await;
    }
}
