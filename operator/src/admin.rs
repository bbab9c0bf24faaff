//! Carries out the steps that are requests to Kafka. Each can be repeated without harm.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow};
use kraftd_client::Connection;
use kraftd_protocol::alter_partition_reassignments_request::{ReassignablePartition, ReassignableTopic};
use kraftd_protocol::elect_leaders_request::TopicPartitions;
use kraftd_protocol::incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
use kraftd_protocol::update_features_request::FeatureUpdateKey;
use kraftd_protocol::*;
use kraftd_wire::{ApiError, ErrorCode, NodeId, TopicPartition};

use crate::apply::Failure;
use crate::layout::Layout;
use crate::names::{CONTROLLER_PORT, REPLICATION_PORT};
use crate::observe::Observed;
use crate::observe::kafka::{BROKER_RESOURCE, Caller, TOPIC_RESOURCE};
use crate::plan::{Edits, Note, Request, Step};
use crate::settings::METADATA_VERSION;

/// Below the connection's own timeout, so that the node's reason arrives.
const TIMEOUT_MS: i32 = 4_000;

/// Sends one cluster's requests.
pub struct Admin<'a> {
    pub caller: Option<&'a Caller>,
    pub layout: &'a Layout,
    pub observed: &'a Observed,
}

/// `done` are the codes which say that there was nothing to do.
fn accept(code: ErrorCode, message: Option<String>, done: &[ErrorCode]) -> Result<()> {
    let message = message.filter(|message| !message.is_empty());
    if code.is_ok() || done.contains(&code) { Ok(()) } else { Err(ApiError { code, message }.into()) }
}

impl Admin<'_> {
    pub async fn ask(&self, step: &Step, request: &Request) -> Result<(), Failure> {
        self.send(step.node, request).await.map_err(|error| {
            let message = format!("{}: {error}", step.why.message);
            let invalid = [ErrorCode::INVALID_CONFIG, ErrorCode::INVALID_REQUEST, ErrorCode::INVALID_UPDATE_VERSION];
            let refused = error.downcast_ref::<ApiError>().is_some_and(|error| invalid.contains(&error.code));
            match request {
                // Only these carry a user's own values.
                Request::Configure(_) | Request::Upgrade(METADATA_VERSION, _) if refused => {
                    Failure::Lasting(Note::new("Refused", message))
                }
                _ => Failure::Passing(Note::new(step.why.reason, message)),
            }
        })
    }

    async fn connect(&self, node: NodeId, port: u16) -> Result<Connection> {
        Ok(self.caller.context("the cluster has no CA")?.connect(node, port).await?)
    }

    async fn controller(&self) -> Result<Connection> {
        let quorum = self.observed.quorum.as_ref().map_err(|why| anyhow!("{why}"))?;
        self.connect(quorum.leader, CONTROLLER_PORT).await
    }

    async fn send(&self, node: NodeId, request: &Request) -> Result<()> {
        let cluster_id = Some(self.layout.founding.cluster_id.clone());
        match request {
            // Only a broker checks settings for brokers.
            Request::Configure(edits) => {
                let resources = [(String::new(), edits.clone())].into();
                alter(self.connect(node, REPLICATION_PORT).await?, BROKER_RESOURCE, &resources).await
            }
            Request::Cordon(cordoned) => {
                let edits = [("cordoned.log.dirs".to_owned(), cordoned.then(|| "*".to_owned()))].into();
                let resources = [(node.to_string(), edits)].into();
                alter(self.connect(node, REPLICATION_PORT).await?, BROKER_RESOURCE, &resources).await
            }
            Request::Move { throttles, moves } => {
                if !throttles.is_empty() {
                    alter(self.controller().await?, TOPIC_RESOURCE, throttles).await?;
                }
                if moves.is_empty() { Ok(()) } else { reassign(self.controller().await?, moves).await }
            }
            Request::ElectPreferred(partitions) => elect(self.controller().await?, partitions).await,
            Request::UnregisterBroker => unregister(self.controller().await?, node).await,
            Request::UnregisterController => {
                let request = UnregisterControllerRequest { controller_id: node, ..Default::default() };
                let answer = self.controller().await?.call(&request).await?;
                accept(answer.error_code, answer.error_message, &[ErrorCode::CONTROLLER_ID_NOT_REGISTERED])
            }
            Request::AddVoter(directory_id) => {
                let host = self.layout.names.endpoint(node, CONTROLLER_PORT).host;
                let (name, port) = ("CONTROLLER".to_owned(), CONTROLLER_PORT);
                let request = AddRaftVoterRequest {
                    cluster_id,
                    timeout_ms: TIMEOUT_MS,
                    voter_id: node,
                    voter_directory_id: directory_id.parse()?,
                    listeners: vec![add_raft_voter_request::Listener { name, host, port, ..Default::default() }],
                    ..Default::default()
                };
                let answer = self.controller().await?.call(&request).await?;
                accept(answer.error_code, answer.error_message, &[])
            }
            Request::RemoveVoter(directory_id) => {
                let voter_directory_id = directory_id.parse()?;
                let request =
                    RemoveRaftVoterRequest { cluster_id, voter_id: node, voter_directory_id, ..Default::default() };
                let answer = self.controller().await?.call(&request).await?;
                accept(answer.error_code, answer.error_message, &[])
            }
            Request::Upgrade(feature, level) => {
                let update = FeatureUpdateKey {
                    feature: (*feature).to_owned(),
                    max_version_level: *level,
                    ..Default::default()
                };
                let request = UpdateFeaturesRequest {
                    timeout_ms: TIMEOUT_MS,
                    feature_updates: vec![update],
                    ..Default::default()
                };
                let answer = self.controller().await?.call(&request).await?;
                accept(answer.error_code, answer.error_message, &[])?;
                answer.results.into_iter().try_for_each(|it| accept(it.error_code, it.error_message, &[]))
            }
        }
    }
}

async fn alter(mut connection: Connection, resource_type: i8, resources: &BTreeMap<String, Edits>) -> Result<()> {
    let edit = |(name, value): (&String, &Option<String>)| AlterableConfig {
        name: name.clone(),
        config_operation: value.is_none().into(),
        value: value.clone(),
        ..Default::default()
    };
    let resource = |(name, edits): (&String, &Edits)| AlterConfigsResource {
        resource_type,
        resource_name: name.clone(),
        configs: edits.iter().map(edit).collect(),
        ..Default::default()
    };
    let resources = resources.iter().map(resource).collect();
    let answer = connection.call(&IncrementalAlterConfigsRequest { resources, ..Default::default() }).await?;
    let deleted = [ErrorCode::UNKNOWN_TOPIC_OR_PARTITION];
    answer.responses.into_iter().try_for_each(|it| accept(it.error_code, it.error_message, &deleted))
}

fn by_topic<'a, T>(items: impl Iterator<Item = (&'a TopicPartition, T)>) -> BTreeMap<String, Vec<T>> {
    let mut topics = BTreeMap::<_, Vec<_>>::new();
    items.for_each(|(name, item)| topics.entry(name.topic.to_string()).or_default().push(item));
    topics
}

async fn reassign(mut controller: Connection, moves: &[(TopicPartition, Option<Vec<NodeId>>)]) -> Result<()> {
    let partitions = moves.iter().map(|(name, replicas)| {
        (
            name,
            ReassignablePartition { partition_index: name.partition, replicas: replicas.clone(), ..Default::default() },
        )
    });
    let topic = |(name, partitions)| ReassignableTopic { name, partitions, ..Default::default() };
    let request = AlterPartitionReassignmentsRequest {
        timeout_ms: TIMEOUT_MS,
        // A broker that lags may have described a move's old and new replicas as the partition's own.
        allow_replication_factor_change: false,
        topics: by_topic(partitions).into_iter().map(topic).collect(),
        ..Default::default()
    };
    let answer = controller.call(&request).await?;
    accept(answer.error_code, answer.error_message, &[])?;
    let done = [ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, ErrorCode::NO_REASSIGNMENT_IN_PROGRESS];
    let mut results = answer.responses.into_iter().flat_map(|topic| topic.partitions);
    results.try_for_each(|it| accept(it.error_code, it.error_message, &done))
}

async fn elect(mut controller: Connection, partitions: &[TopicPartition]) -> Result<()> {
    let topics = by_topic(partitions.iter().map(|name| (name, name.partition))).into_iter();
    let topics = topics.map(|(topic, partitions)| TopicPartitions { topic, partitions, ..Default::default() });
    let request =
        ElectLeadersRequest { topic_partitions: Some(topics.collect()), timeout_ms: TIMEOUT_MS, ..Default::default() };
    let answer = controller.call(&request).await?;
    accept(answer.error_code, None, &[])?;
    let done = [ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, ErrorCode::ELECTION_NOT_NEEDED];
    let mut results = answer.replica_election_results.into_iter().flat_map(|topic| topic.partition_result);
    results.try_for_each(|it| accept(it.error_code, it.error_message, &done))
}

/// The id's settings go first, since only the registration shows that this step is still to be taken. The stopped
/// broker stays cordoned meanwhile: it takes a heartbeat to change that.
async fn unregister(mut controller: Connection, broker_id: NodeId) -> Result<()> {
    let resource = alter_configs_request::AlterConfigsResource {
        resource_type: BROKER_RESOURCE,
        resource_name: broker_id.to_string(),
        ..Default::default()
    };
    let answer = controller.call(&AlterConfigsRequest { resources: vec![resource], ..Default::default() }).await?;
    answer.responses.into_iter().try_for_each(|it| accept(it.error_code, it.error_message, &[]))?;
    let answer = controller.call(&UnregisterBrokerRequest { broker_id, ..Default::default() }).await?;
    accept(answer.error_code, answer.error_message, &[ErrorCode::BROKER_ID_NOT_REGISTERED])
}
