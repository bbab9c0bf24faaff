//! Asks a cluster about itself, in Kafka's protocol.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use kraftd_client::admin::{Nodes, Resource, Source, verdict_of};
use kraftd_client::{Connection, Options};
use kraftd_protocol::describe_quorum_response::{PartitionData, ReplicaState};
use kraftd_protocol::list_partition_reassignments_response::OngoingPartitionReassignment;
use kraftd_wire::{ErrorCode, NodeId, Offset, TopicPartition};
use rustls::ClientConfig;
use rustls::pki_types::CertificateDer;
use tokio::io::AsyncWriteExt;
use tokio_rustls::TlsConnector;

use super::{Metadata, Partition, Phase, Pod, Progress, Quorum, Sounding};
use crate::names::{CONTROLLER_PORT, Names, OPERATOR, REPLICATION_PORT};
use crate::settings::{METADATA_VERSION, MIN_ISR, THROTTLED_REPLICAS, TIERED, is_users_feature};

/// A node counts as caught up for this long after it last was: a few of the quorum's fetch timeouts.
const CAUGHT_UP_MS: i64 = 5_000;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// Enough for a second round, with Kafka's timeouts.
const ELECTION_TIME: Duration = Duration::from_secs(3);

/// Calls one cluster's nodes as the operator.
#[derive(Clone)]
pub struct Caller {
    pub names: Names,
    pub tls: Arc<ClientConfig>,
}

impl Caller {
    pub fn options(&self) -> Options {
        let client_id = OPERATOR.to_owned();
        let tls = Some(self.tls.clone());
        Options { client_id, tls, connect_timeout: CONNECT_TIMEOUT, ..Options::default() }
    }

    pub async fn connect(&self, node: NodeId, port: u16) -> Result<Connection, kraftd_client::Error> {
        let options = Options { request_timeout: Duration::from_secs(5), ..self.options() };
        Connection::open(&self.names.endpoint(node, port), &options).await
    }

    /// The certificate that a node presents now, if it answers.
    pub async fn certificate_of(&self, node: NodeId, port: u16) -> Option<CertificateDer<'static>> {
        let endpoint = self.names.endpoint(node, port);
        let handshake = async {
            let stream = kraftd_client::dial(&endpoint).await.ok()?;
            let connector = TlsConnector::from(self.tls.clone());
            let mut stream = connector.connect(endpoint.host.clone().try_into().ok()?, stream).await.ok()?;
            stream.shutdown().await.ok()?;
            stream.get_ref().1.peer_certificates()?.first().cloned()
        };
        tokio::time::timeout(CONNECT_TIMEOUT, handshake).await.ok()?
    }
}

/// A leader that stops hands over in a moment, which is no outage to report.
pub async fn quorum_after_election(caller: &Caller, pods: &BTreeMap<NodeId, Pod>) -> Result<Quorum, String> {
    let deadline = Instant::now() + ELECTION_TIME;
    loop {
        match quorum(caller, pods).await {
            Err(_) if Instant::now() < deadline => tokio::time::sleep(ELECTION_TIME / 20).await,
            outcome => return outcome,
        }
    }
}

/// Asks all running voters at once. Only the leader answers.
pub async fn quorum(caller: &Caller, pods: &BTreeMap<NodeId, Pod>) -> Result<Quorum, String> {
    let running = pods.iter().filter(|(_, pod)| pod.voter && matches!(pod.phase, Phase::Running | Phase::Ready));
    let mut answers: FuturesUnordered<_> =
        running.map(|(&node, _)| async move { ask_voter(caller, node).await }).collect();
    if answers.is_empty() {
        return Err("no controller is running".to_owned());
    }
    let mut failures = Vec::new();
    while let Some(answer) = answers.next().await {
        match answer {
            Ok(quorum) => return Ok(quorum),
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

async fn ask_voter(caller: &Caller, voter: NodeId) -> Result<Quorum, kraftd_client::Error> {
    let mut connection = caller.connect(voter, CONTROLLER_PORT).await?;
    let description = connection.describe_quorum().await?.state;
    let controllers =
        connection.describe_cluster(Nodes::Controllers).await.map(|answer| answer.brokers).unwrap_or_default();
    Ok(digest_quorum(&description, controllers.iter().map(|controller| controller.broker_id).collect()))
}

/// Asks every running node at once, and leaves out those that do not answer.
pub async fn soundings(caller: &Caller, pods: &BTreeMap<NodeId, Pod>) -> BTreeMap<NodeId, Sounding> {
    let runs = |pod: &Pod| matches!(pod.phase, Phase::Running | Phase::Ready | Phase::Terminating { .. });
    let running = pods.iter().filter(|(_, pod)| pod.is_released() && runs(pod));
    let answers = running.map(async |(&node, pod)| Some((node, sound(caller, node, pod).await.ok()?)));
    futures::future::join_all(answers).await.into_iter().flatten().collect()
}

async fn sound(caller: &Caller, node: NodeId, pod: &Pod) -> Result<Sounding, kraftd_client::Error> {
    let mut connection = caller.connect(node, if pod.voter { CONTROLLER_PORT } else { REPLICATION_PORT }).await?;
    // Kafka gives the offset of the metadata that it has applied as the features' epoch.
    let applied_to = Offset(connection.api_versions().finalized_features_epoch.saturating_add(1));
    let knows_leader = pod.voter
        && verdict_of(connection.describe_cluster(Nodes::Controllers).await)?
            .is_ok_and(|it| it.controller_id.known().is_some());
    Ok(Sounding { applied_to, knows_leader })
}

fn digest_quorum(description: &PartitionData, registered: BTreeSet<NodeId>) -> Quorum {
    // The leader is always caught up, so its entry holds the time on its own clock.
    let replicas = description.current_voters.iter().chain(&description.observers);
    let now = replicas.map(|voter| voter.last_caught_up_timestamp).max().unwrap_or(0);
    let progress = |replica: &ReplicaState| {
        let caught_up = now.saturating_sub(replica.last_caught_up_timestamp) <= CAUGHT_UP_MS;
        let directory_id = replica.replica_directory_id.known().map(|id| id.to_string());
        (replica.replica_id, Progress { directory_id, log_end: replica.log_end_offset, caught_up })
    };
    // A node that came back with a new directory id is listed twice. The later entry wins.
    let mut observers: Vec<_> = description.observers.iter().collect();
    observers.sort_by_key(|observer| observer.last_fetch_timestamp);
    Quorum {
        leader: description.leader_id,
        high_watermark: description.high_watermark,
        voters: description.current_voters.iter().map(progress).collect(),
        observers: observers.into_iter().map(progress).collect(),
        registered,
    }
}

/// Asks the brokers that have most of the metadata log: one that is cut off would describe the past.
pub async fn metadata(caller: &Caller, pods: &BTreeMap<NodeId, Pod>, quorum: &Quorum) -> Result<Metadata, String> {
    let is_ready_broker =
        |node| caller.names.is_broker(node) && pods.get(&node).is_some_and(|pod| pod.phase == Phase::Ready);
    let mut brokers: Vec<_> = quorum.voters.iter().chain(&quorum.observers).collect();
    brokers.retain(|&(&node, progress)| progress.caught_up && is_ready_broker(node));
    brokers.sort_by_key(|(_, progress)| std::cmp::Reverse(progress.log_end));

    let moves = moves(caller, quorum.leader).await;
    let mut failure = "no broker is ready".to_owned();
    for (&broker, _) in brokers.into_iter().take(3) {
        match ask_broker(caller, broker, moves.as_ref()).await {
            Ok(metadata) => return Ok(metadata),
            Err(error) => failure = format!("no broker answers ({error})"),
        }
    }
    Err(failure)
}

type Moves = BTreeMap<TopicPartition, OngoingPartitionReassignment>;

async fn moves(caller: &Caller, leader: NodeId) -> Option<Moves> {
    let mut connection = caller.connect(leader, CONTROLLER_PORT).await.ok()?;
    connection.reassignments().await.ok()
}

async fn ask_broker(caller: &Caller, broker: NodeId, moves: Option<&Moves>) -> Result<Metadata> {
    let mut connection = caller.connect(broker, REPLICATION_PORT).await?;
    let features = &connection.api_versions().finalized_features;
    let version = features.iter().find(|it| it.name == METADATA_VERSION).map_or(0, |it| it.max_version_level);
    let features = features.iter().filter(|it| it.max_version_level > 0 && is_users_feature(&it.name));
    let features = features.map(|it| (it.name.clone(), it.max_version_level)).collect();
    let brokers = verdict_of(connection.describe_cluster(Nodes::RegisteredBrokers).await)?;
    let brokers = brokers.map_err(|refusal| anyhow!("DescribeCluster gave {}", refusal.code))?;
    let mut defaults = describe(&mut connection, &[Resource::Cluster], None).await?;
    let answer = connection.metadata().await?;
    let keys = Vec::from_iter(THROTTLED_REPLICAS.into_iter().chain([MIN_ISR, TIERED]));
    let topics = Vec::from_iter(answer.topics.iter().filter_map(|topic| topic.name.clone().map(Resource::Topic)));
    let configs = describe(&mut connection, &topics, Some(&keys)).await?;

    let mut partitions = Vec::new();
    let mut throttled = BTreeMap::new();
    let mut tiered = BTreeSet::new();
    for topic in answer.topics {
        // A topic without settings was deleted between the two questions.
        let Some((name, config)) = topic.name.and_then(|name| configs.get_key_value(&name)) else { continue };
        ensure!(topic.error_code == ErrorCode::NONE, "Metadata gave {} for the topic {name}", topic.error_code);
        let min_isr: Option<usize> = config.get(MIN_ISR).and_then(|value| value.parse().ok());
        let min_isr = min_isr.with_context(|| format!("DescribeConfigs gave no {MIN_ISR} for the topic {name}"))?;
        let lists = THROTTLED_REPLICAS.map(|key| config.get(key).cloned().unwrap_or_default());
        throttled.extend(lists.iter().any(|list| !list.is_empty()).then(|| (name.clone(), lists)));
        tiered.extend(config.get(TIERED).is_some_and(|it| it.eq_ignore_ascii_case("true")).then(|| name.clone()));
        partitions.extend(topic.partitions.into_iter().map(|partition| {
            let name = TopicPartition::new(name.as_str(), partition.partition_index);
            let moving = moves.and_then(|moves| moves.get(&name)).cloned().unwrap_or_default();
            Partition {
                name,
                leader: partition.leader_id.known(),
                min_isr: min_isr.min(partition.replica_nodes.len()),
                replicas: partition.replica_nodes,
                isr: partition.isr_nodes,
                adding: moving.adding_replicas,
                removing: moving.removing_replicas,
            }
        }));
    }
    partitions.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(Metadata {
        source: broker,
        version,
        features,
        defaults: defaults.remove("").unwrap_or_default(),
        registered: brokers.brokers.into_iter().map(|broker| (broker.broker_id, broker.rack)).collect(),
        unfenced: answer.brokers.iter().map(|broker| broker.node_id).collect(),
        partitions,
        moves_known: moves.is_some(),
        throttled,
        tiered,
        resizes: BTreeMap::new(),
        disks: BTreeMap::new(),
        spaces: BTreeMap::new(),
        overrides: BTreeMap::new(),
        traffic: None,
    })
}

/// The dynamic settings that each of these brokers has for itself. Those that do not answer are left out.
pub async fn overrides(caller: &Caller, brokers: &[NodeId]) -> BTreeMap<NodeId, BTreeMap<String, String>> {
    let answers = brokers.iter().map(async |&broker| {
        let mut connection = caller.connect(broker, REPLICATION_PORT).await.ok()?;
        let (_, settings) = connection.describe_configs(&[Resource::Broker(broker)], None).await.ok()?.pop()?;
        let own = settings.ok()?.into_iter().filter(|setting| setting.source == Source::Broker);
        Some((broker, own.filter_map(|it| Some((it.name, it.value?.trim().to_owned()))).collect()))
    });
    futures::future::join_all(answers).await.into_iter().flatten().collect()
}

/// The settings of each of these resources that still exists.
pub async fn describe(
    connection: &mut Connection,
    resources: &[Resource],
    keys: Option<&[&str]>,
) -> Result<BTreeMap<String, BTreeMap<String, String>>> {
    let mut described = BTreeMap::new();
    for (name, verdict) in connection.describe_configs(resources, keys).await? {
        let settings = verdict.map_err(|refusal| anyhow!("DescribeConfigs gave {} for {name:?}", refusal.code))?;
        let values = settings.into_iter().filter_map(|it| Some((it.name, it.value?.trim().to_owned())));
        described.insert(name, values.collect());
    }
    Ok(described)
}
