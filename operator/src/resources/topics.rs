//! Brings a cluster's topics to what their KafkaTopics say.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kraftd_api::{KafkaTopic, KafkaTopicSpec, KafkaTopicStatus, WhenDeleted};
use kraftd_client::Connection;
use kraftd_protocol::alter_partition_reassignments_request::{ReassignablePartition, ReassignableTopic};
use kraftd_protocol::create_partitions_request::CreatePartitionsTopic;
use kraftd_protocol::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use kraftd_protocol::delete_topics_request::DeleteTopicState;
use kraftd_protocol::describe_configs_request::DescribeConfigsResource;
use kraftd_protocol::incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
use kraftd_protocol::metadata_response::MetadataResponseTopic;
use kraftd_protocol::*;
use kraftd_wire::ErrorCode;
use kube::Client;
use kube::api::{ApiResource, DynamicObject};

use super::access::{Absent, Cluster};
use super::item::{self, Obstacle};
use super::topic_plan::{Reshape, config_edits, reshape};

type Item = item::Item<KafkaTopicSpec, KafkaTopicStatus>;

const TOPIC_RESOURCE: i8 = 2;
const SET_ON_THE_TOPIC: i8 = 1;
const TIMEOUT_MS: i32 = 20_000;
/// A controller creates at most 10,000 partitions for one request.
const PARTITIONS_IN_A_REQUEST: i32 = 2000;
const TOPICS_IN_A_REQUEST: usize = 100;

fn topic_name(item: &Item) -> String {
    item.spec.topic_name.clone().unwrap_or_else(|| item.name())
}

/// Says whether there is unfinished work.
pub async fn reconcile(client: &Client, cluster: &mut Result<Cluster, Absent>, objects: &[Arc<DynamicObject>]) -> bool {
    let kind = ApiResource::erase::<KafkaTopic>(&());
    let mut items: Vec<_> = objects.iter().map(|object| Item::new(client, &kind, object)).collect();
    item::set_finalizers(&mut items, |spec| spec.when_deleted == WhenDeleted::Delete).await;
    settle_claims(&mut items);
    let is_gone = cluster.as_ref().is_err_and(|absent| absent.is_gone);
    for item in &mut items {
        let deletes_data =
            item.has_finalizer() && item.spec.when_deleted == WhenDeleted::Delete && item.status.topic_id.is_some();
        item.is_released = item.is_deleted() && (is_gone || !deletes_data);
    }
    let mut active: Vec<_> = items.iter_mut().filter(|item| item.obstacle.is_none() && !item.is_released).collect();
    let outcome = match cluster {
        Ok(cluster) => synchronise(&mut cluster.connection, &mut active).await,
        Err(absent) => Err(absent.obstacle.clone()),
    };
    active.iter_mut().for_each(|item| item.note(outcome.clone()));
    item::report_all(&items).await
}

/// A topic belongs to the resource that manages it already, or else to the oldest. One that is being deleted yields
/// to any other, and so deletes nothing that another still wants.
fn settle_claims(items: &mut [Item]) {
    items.sort_by_key(|it| {
        (it.is_deleted(), it.status.topic_id.is_none(), it.object.metadata.creation_timestamp.clone(), it.name())
    });
    let mut owners = BTreeMap::new();
    for item in items.iter_mut().filter(|item| item.is_readable) {
        let owner = owners.entry(topic_name(item)).or_insert_with(|| item.name());
        if *owner != item.name() {
            let message = format!(
                "The KafkaTopic {owner} manages the topic {} already. Delete one of the two.",
                topic_name(item)
            );
            item.status = KafkaTopicStatus::default();
            item.note(Err(Obstacle::lasting("Conflict", message)));
        }
    }
}

async fn synchronise(kafka: &mut Connection, items: &mut [&mut Item]) -> Result<(), Obstacle> {
    if items.is_empty() {
        return Ok(());
    }
    let moves = kafka.call(&ListPartitionReassignmentsRequest::default()).await?;
    Obstacle::check(moves.error_code, moves.error_message.as_deref())?;
    let moving: BTreeSet<_> = moves.topics.into_iter().map(|topic| topic.name).collect();
    let metadata = kafka.metadata().await?;
    let topics: BTreeMap<_, _> =
        metadata.topics.iter().filter_map(|topic| Some((topic.name.as_deref()?, topic))).collect();
    let (mut missing, mut present) = (Vec::new(), Vec::new());
    for item in items {
        let name = topic_name(item);
        match topics.get(name.as_str()) {
            _ if item.is_deleted() => delete(kafka, item).await?,
            None => missing.push(&mut **item),
            Some(topic) => {
                observe(&mut item.status, topic);
                let outcome = match reshape(&item.spec, topic, &metadata.brokers, moving.contains(&name)) {
                    Ok(change) => carry_out(kafka, name, change).await?,
                    Err(obstacle) => Err(obstacle),
                };
                item.note(outcome);
                present.push(&mut **item);
            }
        }
    }
    for batch in present.chunks_mut(TOPICS_IN_A_REQUEST) {
        configure(kafka, batch).await?;
    }
    let is_small =
        |item: &Item| item.spec.partitions.unwrap_or(1) <= PARTITIONS_IN_A_REQUEST / TOPICS_IN_A_REQUEST as i32;
    let (mut small, mut large): (Vec<_>, Vec<_>) = missing.into_iter().partition(|item| is_small(item));
    for batch in small.chunks_mut(TOPICS_IN_A_REQUEST).chain(large.chunks_mut(1)) {
        create(kafka, batch).await?;
    }
    Ok(())
}

fn observe(status: &mut KafkaTopicStatus, topic: &MetadataResponseTopic) {
    status.topic_id = Some(topic.topic_id.to_string());
    status.partitions = Some(topic.partitions.len() as i32);
    status.replicas = topic.partitions.iter().map(|partition| partition.replica_nodes.len() as i32).min();
}

async fn create(kafka: &mut Connection, items: &mut [&mut Item]) -> Result<(), Obstacle> {
    let topics = items.iter().map(|item| {
        let config = |(name, value): (&String, &kraftd_api::Setting)| CreatableTopicConfig {
            name: name.clone(),
            value: Some(value.to_string()),
            ..Default::default()
        };
        CreatableTopic {
            name: topic_name(item),
            num_partitions: item.spec.partitions.unwrap_or(-1),
            replication_factor: item.spec.replicas.and_then(|it| it.try_into().ok()).unwrap_or(-1),
            configs: item.spec.config.iter().map(config).collect(),
            ..Default::default()
        }
    });
    let request = CreateTopicsRequest { topics: topics.collect(), timeout_ms: TIMEOUT_MS, ..Default::default() };
    let results = kafka.call(&request).await?.topics;
    for item in items {
        let name = topic_name(item);
        let result = results.iter().find(|it| it.name == name && it.error_code != ErrorCode::TOPIC_ALREADY_EXISTS);
        let Some(result) = result else {
            item.note(Err(Obstacle::passing("Creating", "The brokers have yet to learn of the topic.")));
            continue;
        };
        item.note(Obstacle::check(result.error_code, result.error_message.as_deref()));
        if result.error_code.is_ok() {
            item.status.topic_id = Some(result.topic_id.to_string());
            (item.status.partitions, item.status.replicas) =
                (Some(result.num_partitions), Some(result.replication_factor.into()));
            item.status.managed_config = item.spec.config.keys().cloned().collect();
        }
    }
    Ok(())
}

/// By id, so that a topic which someone has made since, under the same name, is safe.
async fn delete(kafka: &mut Connection, item: &mut Item) -> Result<(), Obstacle> {
    let topic_id = item.status.topic_id.as_deref().and_then(|id| id.parse().ok()).unwrap_or_default();
    let topics = vec![DeleteTopicState { topic_id, ..Default::default() }];
    let response = kafka.call(&DeleteTopicsRequest { topics, timeout_ms: TIMEOUT_MS, ..Default::default() }).await?;
    let mut failures = response.responses.iter().filter(|it| it.error_code != ErrorCode::UNKNOWN_TOPIC_ID);
    item.note(failures.try_for_each(|it| Obstacle::check(it.error_code, it.error_message.as_deref())));
    item.is_released = item.obstacle.is_none();
    Ok(())
}

/// The inner result is about this topic, and the outer about the connection.
async fn carry_out(kafka: &mut Connection, name: String, change: Reshape) -> Result<Result<(), Obstacle>, Obstacle> {
    Ok(match change {
        Reshape::Nothing => Ok(()),
        Reshape::Grow(count) => {
            let topics = vec![CreatePartitionsTopic { name, count, assignments: None, ..Default::default() }];
            let response =
                kafka.call(&CreatePartitionsRequest { topics, timeout_ms: TIMEOUT_MS, ..Default::default() }).await?;
            let checked =
                response.results.iter().try_for_each(|it| Obstacle::check(it.error_code, it.error_message.as_deref()));
            checked.and(Err(Obstacle::passing("Growing", "Partitions are being added.")))
        }
        Reshape::Move(moves) => {
            let partition = |(partition_index, replicas)| ReassignablePartition {
                partition_index,
                replicas: Some(replicas),
                ..Default::default()
            };
            let topics = vec![ReassignableTopic {
                name,
                partitions: moves.into_iter().map(partition).collect(),
                ..Default::default()
            }];
            let response = kafka.call(&AlterPartitionReassignmentsRequest { topics, ..Default::default() }).await?;
            let mut results = response.responses.iter().flat_map(|topic| &topic.partitions);
            Obstacle::check(response.error_code, response.error_message.as_deref())
                .and(results.try_for_each(|it| Obstacle::check(it.error_code, it.error_message.as_deref())))
                .and(Err(Obstacle::passing("Reassigning", "Replicas are being moved.")))
        }
    })
}

async fn configure(kafka: &mut Connection, items: &mut [&mut Item]) -> Result<(), Obstacle> {
    let keys = |item: &Item| item.spec.config.keys().chain(&item.status.managed_config).cloned().collect::<Vec<_>>();
    let resources = items.iter().filter(|item| !keys(item).is_empty()).map(|item| DescribeConfigsResource {
        resource_type: TOPIC_RESOURCE,
        resource_name: topic_name(item),
        configuration_keys: Some(keys(item)),
        ..Default::default()
    });
    let request =
        DescribeConfigsRequest { resources: resources.collect(), include_synonyms: true, ..Default::default() };
    for described in kafka.call(&request).await?.results {
        let Some(item) = items.iter_mut().find(|item| topic_name(item) == described.resource_name) else { continue };
        // A synonym holds the value as it was given, and the entry itself holds it as Kafka prints it.
        let own = described.configs.into_iter().flat_map(|it| it.synonyms).filter(|it| it.source == SET_ON_THE_TOPIC);
        let actual = own.filter_map(|it| Some((it.name, it.value?))).collect();
        let edits = config_edits(&item.spec, &item.status.managed_config, &actual);
        let mut outcome = Obstacle::check(described.error_code, described.error_message.as_deref());
        if outcome.is_ok() && !edits.is_empty() {
            let edit = |(name, value): (_, Option<_>)| AlterableConfig {
                name,
                config_operation: value.is_none().into(),
                value,
                ..Default::default()
            };
            let configs = edits.into_iter().map(edit).collect();
            let resources = vec![AlterConfigsResource {
                resource_type: TOPIC_RESOURCE,
                resource_name: described.resource_name,
                configs,
                ..Default::default()
            }];
            let response = kafka.call(&IncrementalAlterConfigsRequest { resources, ..Default::default() }).await?;
            outcome = response
                .responses
                .iter()
                .try_for_each(|it| Obstacle::check(it.error_code, it.error_message.as_deref()));
        }
        if outcome.is_ok() {
            item.status.managed_config = item.spec.config.keys().cloned().collect();
        }
        item.note(outcome);
    }
    Ok(())
}
