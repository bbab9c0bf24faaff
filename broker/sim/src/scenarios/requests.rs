//! The requests that a script sends.

use bytes::Bytes;
use kraftd_protocol::alter_partition_reassignments_request::{ReassignablePartition, ReassignableTopic};
use kraftd_protocol::create_topics_request::CreatableReplicaAssignment;
use kraftd_protocol::elect_leaders_request::TopicPartitions;
use kraftd_protocol::produce_response::PartitionProduceResponse;
use kraftd_protocol::{AlterPartitionReassignmentsRequest, CreateTopicsRequest, ElectLeadersRequest, ProduceRequest};
use kraftd_protocol::{Request, decode_response, encode_request};
use kraftd_wire::batch::BatchBuilder;
use kraftd_wire::{ErrorCode, LeaderEpoch, NodeId, Offset, TopicPartition};

use super::stage::Stage;
use super::{SECOND, TOPIC};
use crate::network::endpoint;
use crate::plan::{CLIENT_MACHINES, CONTROLLER_PORT};
use crate::workload::client::Client;
use crate::workload::{PATIENCE, admin, producer};

/// The script's number among the writers.
pub const WRITER: u32 = 900;

pub fn partition() -> TopicPartition {
    TopicPartition::new(TOPIC, 0)
}

/// One record of the script's, and the request that writes it to [`TOPIC`].
pub struct Write {
    pub number: u32,
    pub request: ProduceRequest,
}

impl Stage {
    pub fn client(&self) -> Client {
        Client::new(&self.cluster, "script".to_owned())
    }

    /// One try on a broker's listener. `None` if no answer came.
    pub async fn call<R: Request>(&self, broker: NodeId, request: &R, version: i16) -> Option<R::Response> {
        self.client().call(broker, request, version).await
    }

    /// The same on a controller's listener.
    pub async fn call_controller<R: Request>(&self, node: NodeId, request: &R, version: i16) -> Option<R::Response> {
        let exchange = async {
            let connecting = self.cluster.network.clone().connect(CLIENT_MACHINES[0], endpoint(node, CONTROLLER_PORT));
            let mut socket = connecting.await.ok()?;
            socket.send(encode_request(request, version, 0, None));
            Some(decode_response::<R>(socket.receive().await?, version).unwrap().1)
        };
        self.cluster.executor.within(PATIENCE, exchange).await?
    }

    /// Creates the plan's topics on the first three brokers, in their order.
    pub async fn create_topics(&self) {
        let replicas = &self.cluster.plan.brokers[..3];
        for (name, partitions) in &self.cluster.plan.topics {
            let mut request = self.creation(name, -1);
            let assignment = |partition_index| CreatableReplicaAssignment {
                partition_index,
                broker_ids: replicas.to_vec(),
                ..Default::default()
            };
            request.topics[0].replication_factor = -1;
            request.topics[0].assignments = (0..*partitions).map(assignment).collect();
            assert_eq!(self.call(replicas[0], &request, 7).await.unwrap().topics[0].error_code, ErrorCode::NONE);
            self.until("the replicas are open", || replicas.iter().all(|id| self.replica(*id, name).is_some())).await;
        }
    }

    pub fn creation(&self, topic: &str, partitions: i32) -> CreateTopicsRequest {
        admin::creation(&self.cluster.plan, topic, partitions)
    }

    /// Has the controller make `broker`, which must be in the ISR, the leader.
    pub async fn elect(&self, topic: &str, broker: NodeId) {
        let mut replicas = self.state(topic).replicas;
        replicas.sort_by_key(|id| *id != broker);
        let partitions = vec![ReassignablePartition { replicas: Some(replicas), ..Default::default() }];
        let topics = vec![ReassignableTopic { name: topic.to_owned(), partitions, ..Default::default() }];
        self.call(broker, &AlterPartitionReassignmentsRequest { topics, ..Default::default() }, 0).await;
        let named = TopicPartitions { topic: topic.to_owned(), partitions: vec![0], ..Default::default() };
        self.call(broker, &ElectLeadersRequest { topic_partitions: Some(vec![named]), ..Default::default() }, 2).await;
        self.until_leading(topic, broker).await;
    }

    pub async fn until_leading(&self, topic: &str, broker: NodeId) {
        let epoch = || self.replica(broker, topic)?.leader_epoch();
        self.until("the broker leads", || epoch() == Some(self.state(topic).leader_epoch)).await;
    }

    /// Puts a new record into `batch`.
    pub fn prepare(&self, batch: BatchBuilder) -> Write {
        let number = *self.records.lock();
        *self.records.lock() += 1;
        let batch: Bytes = producer::fill(&mut self.client(), batch, WRITER, number..number + 1);
        Write { number, request: producer::request(&partition(), batch) }
    }

    /// One try. A record that is acknowledged at `acks=all` must be there at the audit.
    pub async fn send(&self, broker: NodeId, write: &Write) -> PartitionProduceResponse {
        let mut client = self.client();
        let response = client.call(broker, &write.request, 12).await.expect("the broker answers");
        let answer = producer::answer(&client, response).unwrap();
        if answer.error_code.is_ok() && write.request.acks == -1 {
            producer::acknowledge(&client, &partition(), answer.base_offset, WRITER, write.number..write.number + 1);
        }
        answer
    }

    /// Sends `write` until `broker` takes it.
    pub async fn deliver(&self, broker: NodeId, write: &Write) {
        while let Err(error) = self.send(broker, write).await.error_code.into_result() {
            assert!(error.is_retriable() || error == ErrorCode::CONCURRENT_TRANSACTIONS, "{error}");
            self.sleep(SECOND / 10).await;
        }
    }

    /// Commits `count` records through the leader of [`TOPIC`], a batch each.
    pub async fn write(&self, count: usize) {
        self.write_at(-1, count).await;
    }

    /// As [`Stage::write`], without waiting for the followers.
    pub async fn append(&self, count: usize) {
        self.write_at(1, count).await;
    }

    async fn write_at(&self, acks: i16, count: usize) {
        for _ in 0..count {
            let mut write = self.prepare(BatchBuilder::new(Offset(0), LeaderEpoch::NONE));
            write.request.acks = acks;
            self.deliver(self.state(TOPIC).leader, &write).await;
        }
    }
}
