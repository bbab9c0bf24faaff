//! What every simulated client needs: finding a partition's leader, and sending requests.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use kraftd_protocol::metadata_request::MetadataRequestTopic;
use kraftd_protocol::{MetadataRequest, Request, decode_response, encode_request};
use kraftd_wire::{ErrorCode, LeaderEpoch, NodeId, TopicPartition};
use tracing::debug;

use crate::checks::Invariant;
use crate::cluster::Cluster;
use crate::host::EPOCH_MS;
use crate::network::{Socket, endpoint};
use crate::plan::{BROKER_PORT, CLIENT_MACHINES};

/// How long a broker may hold a request.
pub const REQUEST_TIMEOUT_MS: i32 = 3000;
/// How long a client waits for its answers.
pub const PATIENCE: Duration = Duration::from_secs(4);

#[derive(Debug, Clone, Copy)]
pub struct Leader {
    pub node: NodeId,
    pub epoch: LeaderEpoch,
}

pub struct Client {
    pub cluster: Arc<Cluster>,
    pub rng: Rng,
    name: String,
    machine: NodeId,
    sockets: BTreeMap<NodeId, Socket>,
    /// The newest leader heard of, and whether it is still worth trying.
    leaders: BTreeMap<TopicPartition, (Leader, bool)>,
}

impl Client {
    pub fn new(cluster: &Arc<Cluster>, name: String) -> Self {
        let mut rng = cluster.executor.rng();
        let machine = CLIENT_MACHINES[rng.u32(..CLIENT_MACHINES.len() as u32) as usize];
        Self { cluster: cluster.clone(), rng, name, machine, sockets: BTreeMap::new(), leaders: BTreeMap::new() }
    }

    pub fn unix_ms(&self) -> i64 {
        EPOCH_MS + self.cluster.executor.elapsed().as_millis() as i64
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.u32(..choices.len() as u32) as usize].clone()
    }

    pub fn any_broker(&mut self) -> NodeId {
        self.pick(&self.cluster.clone().plan.brokers)
    }

    pub fn any_partition(&mut self) -> TopicPartition {
        self.pick(&self.cluster.plan.partitions())
    }

    /// Waits for up to `most_ms`.
    pub async fn pause(&mut self, most_ms: u64) {
        self.cluster.executor.sleep(Duration::from_millis(self.rng.u64(1..=most_ms))).await;
    }

    pub async fn back_off(&mut self) {
        self.pause(600).await;
    }

    pub fn violate(&self, invariant: Invariant, detail: String) {
        self.cluster.findings.violate(invariant, format!("{}: {detail}", self.name));
    }

    /// Takes an error after which the client will try again. Any that Kafka's clients give up on is a violation.
    pub fn tolerate(&self, error: ErrorCode, during: &str) {
        debug!(client = self.name, "{during}: {error}");
        if !error.is_retriable() {
            self.violate(Invariant::ClientsGetSaneAnswers, format!("{during} gave {error}"));
        }
    }

    /// The answer, or `None` if the connection failed or the broker took too long.
    pub async fn call<R: Request>(&mut self, broker: NodeId, request: &R, version: i16) -> Option<R::Response> {
        self.pipeline(broker, std::slice::from_ref(request), version).await.pop()
    }

    pub async fn call_any<R: Request>(&mut self, request: &R, version: i16) -> Option<R::Response> {
        let broker = self.any_broker();
        self.call(broker, request, version).await
    }

    /// Sends all the requests at once, and gives the answers that came.
    pub async fn pipeline<R: Request>(&mut self, broker: NodeId, requests: &[R], version: i16) -> Vec<R::Response> {
        let (cluster, mut responses) = (self.cluster.clone(), Vec::new());
        let exchange = async {
            let mut socket = match self.sockets.remove(&broker) {
                Some(socket) => socket,
                None => cluster.network.clone().connect(self.machine, endpoint(broker, BROKER_PORT)).await.ok()?,
            };
            for (id, request) in (0..).zip(requests) {
                socket.send(encode_request(request, version, id, Some(&self.name)));
            }
            for id in (0..).take(requests.len()) {
                match decode_response::<R>(socket.receive().await?, version) {
                    Ok((answered, response)) if answered == id => responses.push(response),
                    other => self.violate(Invariant::ClientsGetSaneAnswers, format!("request {id} got {other:?}")),
                }
            }
            self.sockets.insert(broker, socket);
            Some(())
        };
        cluster.executor.within(PATIENCE, exchange).await;
        responses
    }

    pub fn disconnect(&mut self, broker: NodeId) {
        self.sockets.remove(&broker);
    }

    /// Asks until a broker names a leader that is no older than the last one known (KIP-320).
    pub async fn leader(&mut self, partition: &TopicPartition) -> Leader {
        loop {
            let known = self.leaders.get(partition).copied();
            if let Some((leader, true)) = known {
                return leader;
            }
            match self.ask_for_leader(partition).await {
                Some(leader) if known.is_none_or(|(known, _)| known.epoch <= leader.epoch) => {
                    self.leaders.insert(partition.clone(), (leader, true));
                }
                _ => self.back_off().await,
            }
        }
    }

    /// Has the leader looked up again, after a pause.
    pub async fn doubt_leader(&mut self, partition: &TopicPartition) {
        if let Some((_, is_trusted)) = self.leaders.get_mut(partition) {
            *is_trusted = false;
        }
        self.back_off().await;
    }

    async fn ask_for_leader(&mut self, partition: &TopicPartition) -> Option<Leader> {
        let topic = MetadataRequestTopic { name: Some(partition.topic.to_string()), ..Default::default() };
        let request = MetadataRequest { topics: Some(vec![topic]), ..Default::default() };
        let broker = self.any_broker();
        let response = self.call(broker, &request, 12).await?;
        let found =
            response.topics.first()?.partitions.iter().find(|found| found.partition_index == partition.partition)?;
        Some(Leader { node: found.leader_id.known()?, epoch: found.leader_epoch })
    }
}
