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
use kraftd_wire::{ErrorCode, NodeId, TopicPartition};
use kube::ResourceExt;
use kube::api::{ApiResource, DynamicObject};

use super::access::{Absent, Cluster};
use super::item::{self, Obstacle, Summary};
use super::topic_plan::{Reshape, config_edits, loss, reshape};
use crate::memory::Resizes;
use crate::names::{Names, annotation, first_few};
use crate::observe::kafka::{BROKER_RESOURCE, describe};
use crate::plan::throttles::covers;
use crate::reconcile::Context;
use crate::settings::{THROTTLED_RATES, THROTTLED_REPLICAS};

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

/// The id of the topic that the resource has had.
fn known_id(item: &Item) -> Option<&String> {
    item.status.topic_id.as_ref().or(item.object.annotations().get(annotation::TOPIC_ID))
}

pub async fn reconcile(
    context: &Context,
    names: &Names,
    cluster: &mut Result<Cluster, Absent>,
    objects: &[Arc<DynamicObject>],
) -> Summary {
    let kind = ApiResource::erase::<KafkaTopic>(&());
    let mut items: Vec<_> = objects.iter().map(|object| Item::new(&context.client, &kind, object)).collect();
    item::set_finalizers(&mut items, |spec| spec.when_deleted == WhenDeleted::Delete).await;
    settle_claims(&mut items);
    let is_gone = cluster.as_ref().is_err_and(|absent| absent.is_gone);
    for item in &mut items {
        let deletes_data =
            item.has_finalizer() && item.spec.when_deleted == WhenDeleted::Delete && item.status.topic_id.is_some();
        item.is_released = item.is_deleted() && (is_gone || !deletes_data);
    }
    let mut active: Vec<_> = items.iter_mut().filter(|item| item.obstacle.is_none() && !item.is_released).collect();
    let mut resizes = context.memory.resizes(names);
    let outcome = match cluster {
        Ok(cluster) => synchronise(&mut cluster.connection, &mut active, &mut resizes).await,
        Err(absent) => Err(absent.obstacle.clone()),
    };
    context.memory.note_resizes(names, resizes);
    active.iter_mut().for_each(|item| item.note(outcome.clone()));
    item::report_all(context, &items).await
}

/// A topic belongs to the resource that manages it already, or else to the oldest. One that is being deleted yields
/// to any other, and so deletes nothing that another still wants.
fn settle_claims(items: &mut [Item]) {
    items.sort_by_key(|it| {
        (it.is_deleted(), known_id(it).is_none(), it.object.metadata.creation_timestamp.clone(), it.name())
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

async fn synchronise(kafka: &mut Connection, items: &mut [&mut Item], resizes: &mut Resizes) -> Result<(), Obstacle> {
    if items.is_empty() {
        resizes.clear();
        return Ok(());
    }
    let moves = kafka.call(&ListPartitionReassignmentsRequest::default()).await?;
    Obstacle::check(moves.error_code, moves.error_message.as_deref())?;
    let moving: BTreeSet<_> = moves.topics.into_iter().map(|topic| topic.name).collect();
    resizes.retain(|partition, _| moving.contains(&*partition.topic));
    let metadata = kafka.metadata().await?;
    let topics: BTreeMap<_, _> =
        metadata.topics.iter().filter_map(|topic| Some((topic.name.as_deref()?, topic))).collect();
    let (mut missing, mut present) = (Vec::new(), Vec::new());
    for item in items {
        let name = topic_name(item);
        let topic = topics.get(name.as_str()).copied();
        if item.is_deleted() {
            delete(kafka, item).await?;
            continue;
        }
        if !may_go_on(kafka, item, topic).await? {
            continue;
        }
        match topic {
            None => missing.push(&mut **item),
            Some(topic) => {
                observe(item, topic);
                let outcome = match reshape(&item.spec, topic, &metadata.brokers, moving.contains(&name)) {
                    Ok(Reshape::Move(moves)) if !is_throttled(kafka, item, topic, &moves, resizes).await? => {
                        Err(Obstacle::passing("Throttling", "The copying starts once the cluster has throttled it."))
                    }
                    Ok(change) => carry_out(kafka, item, change).await?,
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

/// False if the topic that the resource had is lost, and no person has accepted that.
async fn may_go_on(
    kafka: &mut Connection,
    item: &mut Item,
    topic: Option<&MetadataResponseTopic>,
) -> Result<bool, Obstacle> {
    let found_id = topic.map(|topic| topic.topic_id.to_string());
    let lost = known_id(item).and_then(|known| loss(&topic_name(item), known, found_id.as_deref()));
    let is_accepted = item.object.annotations().get(annotation::ACCEPT_DATA_LOSS).is_some_and(|it| it == "true");
    let Some(lost) = lost.filter(|_| !is_accepted) else { return Ok(true) };
    if topic.is_none() && controller_has(kafka, topic_name(item)).await? {
        item.note(Err(creating()));
    } else {
        item.status.partitions = None;
        item.status.replicas = None;
        item.note(Err(lost));
    }
    Ok(false)
}

/// A broker may not have heard of a new topic yet. A trial of creating it goes to the controller.
async fn controller_has(kafka: &mut Connection, name: String) -> Result<bool, Obstacle> {
    let topics = vec![CreatableTopic { name, num_partitions: 1, replication_factor: 1, ..Default::default() }];
    let trial = CreateTopicsRequest { topics, timeout_ms: TIMEOUT_MS, validate_only: true, ..Default::default() };
    Ok(kafka.call(&trial).await?.topics.iter().any(|it| it.error_code == ErrorCode::TOPIC_ALREADY_EXISTS))
}

fn creating() -> Obstacle {
    Obstacle::passing("Creating", "The brokers have yet to learn of the topic.")
}

/// Records which topic the resource manages. That uses up any consent, which must not cover the next loss too.
fn bind(item: &mut Item, id: String) {
    item.annotations.insert(annotation::TOPIC_ID, Some(id.clone()));
    if item.object.annotations().contains_key(annotation::ACCEPT_DATA_LOSS) {
        item.annotations.insert(annotation::ACCEPT_DATA_LOSS, None);
    }
    item.status.topic_id = Some(id);
}

/// Asks the cluster's plan, through `resizes`, to throttle the copying that `moves` need, and says whether it has.
async fn is_throttled(
    kafka: &mut Connection,
    item: &Item,
    topic: &MetadataResponseTopic,
    moves: &[(i32, Vec<NodeId>)],
    resizes: &mut Resizes,
) -> Result<bool, Obstacle> {
    let name = topic_name(item);
    let present: BTreeMap<_, _> = topic.partitions.iter().map(|it| (it.partition_index, &it.replica_nodes)).collect();
    let mut receivers = Vec::new();
    for (index, replicas) in moves {
        for &broker in replicas.iter().filter(|broker| present.get(index).is_some_and(|old| !old.contains(broker))) {
            receivers.push((*index, broker));
            resizes.insert(TopicPartition::new(name.as_str(), *index), replicas.clone());
        }
    }
    if receivers.is_empty() {
        return Ok(true);
    }
    let unreachable = |error: anyhow::Error| Obstacle::passing("Retrying", error);
    let keys = |keys: [&str; 2]| Some(keys.map(str::to_owned).to_vec());
    let rates = describe(kafka, BROKER_RESOURCE, [String::new()], keys(THROTTLED_RATES)).await.map_err(unreachable)?;
    let lists = describe(kafka, TOPIC_RESOURCE, [name.clone()], keys(THROTTLED_REPLICAS)).await.map_err(unreachable)?;
    let list = lists.get(&name).and_then(|lists| lists.get(THROTTLED_REPLICAS[1])).map_or("", String::as_str);
    // A list that the spec sets is put back at each look, so it is the one that counts.
    let is_listed = item.spec.config.contains_key(THROTTLED_REPLICAS[1])
        || receivers.iter().all(|&(partition, broker)| covers(list, partition, broker));
    Ok(is_listed && rates.get("").is_some_and(|rates| THROTTLED_RATES.iter().all(|key| rates.contains_key(*key))))
}

fn observe(item: &mut Item, topic: &MetadataResponseTopic) {
    let id = topic.topic_id.to_string();
    if known_id(item).is_some_and(|known| *known != id) {
        item.tell("TopicAdopted", format!("Managing the topic with the id {id}, in place of the one that is lost"));
    }
    bind(item, id);
    let status = &mut item.status;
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
            item.note(Err(creating()));
            continue;
        };
        item.note(Obstacle::check(result.error_code, result.error_message.as_deref()));
        if result.error_code.is_ok() {
            bind(item, result.topic_id.to_string());
            item.tell("TopicCreated", format!("Creating the topic {name} with {} partitions", result.num_partitions));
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
    if response.responses.iter().any(|it| it.error_code.is_ok()) {
        item.tell("TopicDeleted", format!("Deleting the topic {} with its records", topic_name(item)));
    }
    Ok(())
}

/// The inner result is about this topic, and the outer about the connection.
async fn carry_out(kafka: &mut Connection, item: &mut Item, change: Reshape) -> Result<Result<(), Obstacle>, Obstacle> {
    let name = topic_name(item);
    Ok(match change {
        Reshape::Nothing => Ok(()),
        Reshape::Grow(count) => {
            let topics = vec![CreatePartitionsTopic { name, count, assignments: None, ..Default::default() }];
            let response =
                kafka.call(&CreatePartitionsRequest { topics, timeout_ms: TIMEOUT_MS, ..Default::default() }).await?;
            let checked =
                response.results.iter().try_for_each(|it| Obstacle::check(it.error_code, it.error_message.as_deref()));
            if checked.is_ok() {
                item.tell("TopicChanged", format!("Raising the partitions to {count}"));
            }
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
            let checked = Obstacle::check(response.error_code, response.error_message.as_deref())
                .and(results.try_for_each(|it| Obstacle::check(it.error_code, it.error_message.as_deref())));
            if checked.is_ok() {
                item.tell(
                    "TopicChanged",
                    format!("Changing the replicas to {}", item.spec.replicas.unwrap_or_default()),
                );
            }
            checked.and(Err(Obstacle::passing("Reassigning", "Replicas are being moved.")))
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
            let words = |(key, value): (&String, &Option<String>)| {
                format!("{key} to {}", value.as_deref().unwrap_or("its default"))
            };
            let change = format!("Setting {}", first_few(edits.iter().map(words)));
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
            if outcome.is_ok() {
                item.tell("TopicChanged", change);
            }
        }
        if outcome.is_ok() {
            item.status.managed_config = item.spec.config.keys().cloned().collect();
        }
        item.note(outcome);
    }
    Ok(())
}
