//! Asks a cluster about itself, in Kafka's protocol.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use kraftd_client::{Connection, Options};
use kraftd_protocol::describe_configs_request::{DescribeConfigsRequest, DescribeConfigsResource};
use kraftd_protocol::describe_quorum_response::{PartitionData, ReplicaState};
use kraftd_wire::{ErrorCode, NodeId, TopicPartition};
use rustls::ClientConfig;
use rustls::pki_types::CertificateDer;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::{Metadata, Partition, Phase, Pod, Progress, Quorum};
use crate::layout::MIN_ISR;
use crate::names::{CONTROLLER_PORT, Names, OPERATOR, Pool, REPLICATION_PORT};

/// A node counts as caught up for this long after it last was: a few of the quorum's fetch timeouts.
const CAUGHT_UP_MS: i64 = 5_000;
const TOPIC_RESOURCE: i8 = 2;
pub const BROKER_RESOURCE: i8 = 4;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

/// Calls one cluster's nodes as the operator.
pub struct Caller {
    pub names: Names,
    pub tls: Arc<ClientConfig>,
}

impl Caller {
    pub fn options(&self) -> Options {
        let (client_id, tls) = (OPERATOR.to_owned(), Some(self.tls.clone()));
        Options { client_id, tls, connect_timeout: CONNECT_TIMEOUT, ..Options::default() }
    }

    pub async fn connect(&self, node: NodeId, port: u16) -> Result<Connection, kraftd_client::Error> {
        let options = Options { request_timeout: Duration::from_secs(5), ..self.options() };
        Connection::open(&self.names.endpoint(node, port), &options).await
    }

    /// The certificate that a node presents now, if it answers.
    pub async fn certificate_of(&self, node: NodeId, port: u16) -> Option<CertificateDer<'static>> {
        let host = self.names.endpoint(node, port).host;
        let handshake = async {
            let stream = TcpStream::connect((host.as_str(), port)).await.ok()?;
            let connector = TlsConnector::from(self.tls.clone());
            let mut stream = connector.connect(host.clone().try_into().ok()?, stream).await.ok()?;
            stream.shutdown().await.ok()?;
            stream.get_ref().1.peer_certificates()?.first().cloned()
        };
        tokio::time::timeout(CONNECT_TIMEOUT, handshake).await.ok()?
    }
}

/// Asks all running voters at once. Only the leader answers.
pub async fn quorum(caller: &Caller, pods: &BTreeMap<NodeId, Pod>) -> Result<Quorum, String> {
    let running = pods.iter().filter(|(_, pod)| pod.voter && matches!(pod.phase, Phase::Running | Phase::Ready));
    let mut answers: FuturesUnordered<_> = running
        .map(|(&node, _)| async move { caller.connect(node, CONTROLLER_PORT).await?.describe_quorum().await })
        .collect();
    if answers.is_empty() {
        return Err("no controller is running".to_owned());
    }
    let mut failures = Vec::new();
    while let Some(answer) = answers.next().await {
        match answer {
            Ok(description) => return Ok(digest_quorum(&description)),
            Err(error) if error.code() == Some(ErrorCode::NOT_LEADER_OR_FOLLOWER) => {}
            Err(error) => failures.push(error.to_string()),
        }
    }
    // The least, and not the first, so that the status stays the same from one look to the next.
    Err(match failures.iter().min() {
        Some(failure) => format!("no controller answers as the leader ({failure})"),
        None => "the controllers have elected no leader".to_owned(),
    })
}

fn digest_quorum(description: &PartitionData) -> Quorum {
    // The leader is always caught up, so its entry holds the time on its own clock.
    let now = description.current_voters.iter().map(|voter| voter.last_caught_up_timestamp).max().unwrap_or(0);
    let progress = |replica: &ReplicaState| {
        let caught_up = now.saturating_sub(replica.last_caught_up_timestamp) <= CAUGHT_UP_MS;
        (replica.replica_id, Progress { log_end: replica.log_end_offset, caught_up })
    };
    // A node that came back with a new directory id is listed twice. The later entry wins.
    let mut observers: Vec<_> = description.observers.iter().collect();
    observers.sort_by_key(|observer| observer.last_fetch_timestamp);
    Quorum {
        leader: description.leader_id,
        high_watermark: description.high_watermark,
        voters: description.current_voters.iter().map(progress).collect(),
        observers: observers.into_iter().map(progress).collect(),
    }
}

/// Asks the brokers that have most of the metadata log: one that is cut off would describe the past.
pub async fn metadata(caller: &Caller, pods: &BTreeMap<NodeId, Pod>, quorum: &Quorum) -> Result<Metadata, String> {
    let is_ready_broker =
        |node| Pool::of(node) == Pool::Broker && pods.get(&node).is_some_and(|pod| pod.phase == Phase::Ready);
    let mut brokers: Vec<_> = quorum.voters.iter().chain(&quorum.observers).collect();
    brokers.retain(|&(&node, progress)| progress.caught_up && is_ready_broker(node));
    brokers.sort_by_key(|(_, progress)| std::cmp::Reverse(progress.log_end));

    let mut failure = "no broker is ready".to_owned();
    for (&broker, _) in brokers.into_iter().take(3) {
        match ask_broker(caller, broker).await {
            Ok(metadata) => return Ok(metadata),
            Err(error) => failure = format!("no broker answers ({error})"),
        }
    }
    Err(failure)
}

async fn ask_broker(caller: &Caller, broker: NodeId) -> Result<Metadata> {
    let mut connection = caller.connect(broker, REPLICATION_PORT).await?;
    let answer = connection.metadata().await?;
    let min_isrs = min_isrs(&mut connection, answer.topics.iter().filter_map(|topic| topic.name.clone())).await?;
    let mut partitions = Vec::new();
    for topic in answer.topics {
        // A topic without settings was deleted between the two questions.
        let Some((name, &min_isr)) = topic.name.and_then(|name| min_isrs.get_key_value(&name)) else { continue };
        ensure!(topic.error_code == ErrorCode::NONE, "Metadata gave {} for the topic {name}", topic.error_code);
        partitions.extend(topic.partitions.into_iter().map(|partition| Partition {
            name: TopicPartition::new(name.as_str(), partition.partition_index),
            leader: partition.leader_id.known(),
            min_isr: min_isr.min(partition.replica_nodes.len()),
            replicas: partition.replica_nodes,
            isr: partition.isr_nodes,
        }));
    }
    partitions.sort_by(|a, b| a.name.cmp(&b.name));
    let default_min_isr = default_min_isr(&mut connection).await?;
    Ok(Metadata {
        source: broker,
        default_min_isr,
        unfenced: answer.brokers.iter().map(|broker| broker.node_id).collect(),
        partitions,
    })
}

/// The `min.insync.replicas` of each topic that still exists.
async fn min_isrs(
    connection: &mut Connection,
    topics: impl Iterator<Item = String>,
) -> Result<BTreeMap<String, usize>> {
    let mut min_isrs = BTreeMap::new();
    for (topic, value) in describe_min_isr(connection, TOPIC_RESOURCE, topics).await? {
        let value = value.with_context(|| format!("DescribeConfigs gave no {MIN_ISR} for the topic {topic}"))?;
        min_isrs.insert(topic, value);
    }
    Ok(min_isrs)
}

async fn default_min_isr(connection: &mut Connection) -> Result<Option<usize>> {
    let all_brokers = std::iter::once(String::new());
    Ok(describe_min_isr(connection, BROKER_RESOURCE, all_brokers).await?.pop().and_then(|(_, value)| value))
}

async fn describe_min_isr(
    connection: &mut Connection,
    resource_type: i8,
    names: impl Iterator<Item = String>,
) -> Result<Vec<(String, Option<usize>)>> {
    let resource = |resource_name| DescribeConfigsResource {
        resource_type,
        resource_name,
        configuration_keys: Some(vec![MIN_ISR.to_owned()]),
        ..Default::default()
    };
    let request = DescribeConfigsRequest { resources: names.map(resource).collect(), ..Default::default() };
    let mut values = Vec::new();
    for result in connection.call(&request).await?.results {
        match result.error_code {
            ErrorCode::NONE => {}
            ErrorCode::UNKNOWN_TOPIC_OR_PARTITION => continue,
            code => bail!("DescribeConfigs gave {code} for {:?}", result.resource_name),
        }
        let setting = result.configs.iter().find(|setting| setting.name == MIN_ISR);
        values.push((result.resource_name, setting.and_then(|setting| setting.value.as_ref()?.trim().parse().ok())));
    }
    Ok(values)
}
