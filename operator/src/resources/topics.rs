//! Brings a cluster's topics to what their KafkaTopics say.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kraftd_api::{KafkaTopic, KafkaTopicSpec, KafkaTopicStatus, WhenDeleted};
use kraftd_client::Connection;
use kraftd_client::admin::{Edit, NewTopic, ReplicationFactor, Resource, Verdict, verdict_of};
use kraftd_protocol::metadata_response::MetadataResponseTopic;
use kraftd_wire::{ErrorCode, NodeId, TopicPartition};
use kube::ResourceExt;
use kube::api::{ApiResource, DynamicObject};

use super::access::{Absence, Absent, Cluster};
use super::actual::ActualTopics;
use super::item::{self, Obstacle, Summary};
use super::limits::{Budget, SIZE_SETTINGS, Shape};
use super::sharing::qualified;
use super::tenancy::{Place, Tenancy};
use super::topic_plan::{Recorded, Reshape, config_edits, loss, reshape, would_undo_hold};
use super::usage::Usage;
use crate::context::Context;
use crate::memory::Resizes;
use crate::names::{Names, annotation, first_few};
use crate::note::Note;
use crate::observe::kafka::describe;
use crate::plan::throttles::covers;
use crate::settings::{HELD_RETENTION_TOPIC, THROTTLED_RATES, THROTTLED_REPLICAS};

type Item = item::Item<KafkaTopicSpec, KafkaTopicStatus>;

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

/// The id of the cluster in which that topic was last looked for.
fn seen_in(item: &Item) -> Option<&str> {
    item.object.annotations().get(annotation::CLUSTER_ID).map(String::as_str)
}

pub async fn reconcile(
    context: &Context,
    names: &Names,
    cluster: &mut Result<Cluster, Absent>,
    actual: &Result<ActualTopics, Obstacle>,
    place: Place<'_>,
    usage: Option<&Usage>,
    objects: &[Arc<DynamicObject>],
) -> Summary {
    let kind = ApiResource::erase::<KafkaTopic>(&());
    let mut items: Vec<Item> = objects.iter().map(|object| Item::new(&context.client, &kind, object)).collect();
    item::set_finalizers(&mut items, |spec| spec.when_deleted == WhenDeleted::Delete).await;
    // From here on, every name is Kafka's.
    items.iter_mut().for_each(|item| item.spec.topic_name = Some(format!("{}{}", place.prefix(), topic_name(item))));
    for (index, item) in items.iter_mut().enumerate() {
        item.status.kept_topics = place.kept_topics_at(index);
        item.status.unknown_users = unknown_users(&item.spec, place);
    }
    settle_claims(&mut items, place);
    for item in items.iter_mut().filter(|item| item.is_readable) {
        item.status.topic_name = item.spec.topic_name.clone();
        item.status.tenancy = place.tenancy.map(Tenancy::describe);
        item.status.size_bytes = usage.and_then(|usage| usage.size(&topic_name(item))).or(item.status.size_bytes);
    }
    let is_gone = cluster.as_ref().is_err_and(|absent| absent.absence == Absence::Gone);
    for item in &mut items {
        let deletes_data =
            item.has_finalizer() && item.spec.when_deleted == WhenDeleted::Delete && item.status.topic_id.is_some();
        item.is_released = item.is_deleted() && (is_gone || !deletes_data);
    }
    let mut active: Vec<_> = items.iter_mut().filter(|item| item.obstacle.is_none() && !item.is_released).collect();
    let mut resizes = context.memory.resizes(names);
    let outcome = match (cluster, actual) {
        (Ok(cluster), Ok(actual)) => {
            resizes.retain(|name, _| actual.moving.contains(&*name.topic) || !place.has_topic(&name.topic));
            follow(context, cluster, actual, place, &mut active, &mut resizes).await
        }
        (Err(Absent { obstacle, .. }), _) => Err(obstacle.clone()),
        (_, Err(obstacle)) => Err(obstacle.clone()),
    };
    if objects.is_empty() {
        resizes.retain(|name, _| !place.has_topic(&name.topic));
    }
    context.memory.note_resizes(names, resizes);
    active.iter_mut().for_each(|item| item.note(outcome.clone()));
    item::report_all(context, &items).await
}

fn unknown_users(spec: &KafkaTopicSpec, place: Place) -> Option<Vec<String>> {
    let named = spec.readers.iter().chain(&spec.writers).map(|user| qualified(user, place.namespace));
    let unknown = BTreeSet::from_iter(named.filter(|user| place.unknown_users.contains(user)));
    (!unknown.is_empty()).then(|| Vec::from_iter(unknown))
}

/// A topic belongs to the resource that manages it already, or else to the oldest. One that is being deleted yields
/// to any other, and so deletes nothing that another still wants.
fn settle_claims(items: &mut [Item], place: Place) {
    items.sort_by_key(|it| {
        (it.is_deleted(), known_id(it).is_none(), it.object.metadata.creation_timestamp.clone(), it.name())
    });
    let mut owners = BTreeMap::new();
    for item in items.iter_mut().filter(|item| item.is_readable) {
        let owner = owners.entry(topic_name(item)).or_insert_with(|| item.name());
        let name = topic_name(item);
        let message = match place.other_holder_of_topic(&name) {
            Some(tenant) => {
                format!("The topic {name} is under the prefix of the tenant {}. Choose another name.", tenant.namespace)
            }
            None if *owner == item.name() => continue,
            None => format!("The KafkaTopic {owner} manages the topic {name} already. Delete one of the two."),
        };
        item.status = KafkaTopicStatus::default();
        item.note(Err(Obstacle::lasting("Conflict", message)));
    }
}

/// Puts an obstacle in the way of each of a tenant's topics that its limits have no room for.
async fn hold_to_limits(
    cluster: &mut Cluster,
    actual: &ActualTopics,
    tenancy: &Tenancy,
    items: &mut [&mut Item],
) -> Result<(), Obstacle> {
    let shape = |topic: &MetadataResponseTopic| Shape {
        partitions: topic.partitions.len() as i32,
        replicas: topic.partitions.iter().map(|it| it.replica_nodes.len() as i32).max().unwrap_or(0),
        settings: Default::default(),
    };
    let mut shapes =
        BTreeMap::from_iter(actual.under(&tenancy.holding.prefix).map(|(name, topic)| (name.clone(), shape(topic))));
    if tenancy.terms.max_bytes.is_some() && !shapes.is_empty() {
        let wanted = shapes.keys().map(|name| (name.clone(), SIZE_SETTINGS.map(str::to_owned).to_vec())).collect();
        for (name, settings) in cluster.connection.topic_overrides(wanted).await? {
            shapes.entry(name).or_default().settings = settings?;
        }
    }
    let effective = cluster.resource.status.as_ref().and_then(|status| status.effective.as_ref());
    let defaults = effective.map(|it| it.config.clone()).unwrap_or_default();
    let mut budget = Budget::new(&tenancy.terms, &defaults, shapes);
    for item in items.iter_mut().filter(|item| !item.is_deleted()) {
        let outcome = budget.take(&topic_name(item), &mut item.spec, &item.status.managed_config);
        item.note(outcome);
    }
    Ok(())
}

/// Synchronises the topics, and records in which cluster. A topic that was missed in this one thus stays lost.
async fn follow(
    context: &Context,
    cluster: &mut Cluster,
    actual: &ActualTopics,
    place: Place<'_>,
    items: &mut [&mut Item],
    resizes: &mut Resizes,
) -> Result<(), Obstacle> {
    if let Some(tenancy) = place.tenancy {
        hold_to_limits(cluster, actual, tenancy, items).await?;
    }
    let id = cluster.id().cloned();
    let is_another = items.iter().any(|item| seen_in(item).is_some_and(|seen_in| Some(seen_in) != id.as_deref()));
    let is_restored = is_another && cluster.is_restored(context).await?;
    synchronise(&mut cluster.connection, actual, items, id.as_deref().filter(|_| is_restored), resizes).await?;
    let is_shared = |item: &Item| !item.spec.readers.is_empty() || !item.spec.writers.is_empty();
    for item in items.iter_mut().filter(|item| is_shared(item) && !cluster.enforces_acls()) {
        let message =
            "The cluster enforces no ACLs, so every user can read and write this topic. Set its spec.authorization.";
        item.note(Err(Obstacle::lasting("AuthorizationOff", message)));
    }
    let is_settled = |item: &Item| known_id(item).is_some() && item.obstacle != Some(creating());
    for item in items.iter_mut().filter(|item| id.is_some() && is_settled(item)) {
        item.annotations.insert(annotation::CLUSTER_ID, id.clone());
    }
    Ok(())
}

/// `restored` is the cluster's id, if it was restored.
async fn synchronise(
    kafka: &mut Connection,
    actual: &ActualTopics,
    items: &mut [&mut Item],
    restored: Option<&str>,
    resizes: &mut Resizes,
) -> Result<(), Obstacle> {
    let mut missing = Vec::new();
    let mut present = Vec::new();
    for item in items.iter_mut().filter(|item| item.obstacle.is_none()) {
        let name = topic_name(item);
        let topic = actual.by_name.get(&name);
        if item.is_deleted() {
            delete(kafka, actual, item).await?;
            continue;
        }
        if !may_go_on(kafka, item, topic, restored).await? {
            continue;
        }
        match topic {
            None => missing.push(&mut **item),
            Some(topic) => {
                observe(item, topic);
                let outcome = match reshape(&item.spec, topic, &actual.brokers, actual.moving.contains(&name)) {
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
        configure(kafka, batch, actual.by_name.contains_key(HELD_RETENTION_TOPIC)).await?;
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
    restored: Option<&str>,
) -> Result<bool, Obstacle> {
    let found_id = topic.map(|topic| topic.topic_id.to_string());
    let recorded = Recorded::of(seen_in(item), restored);
    let lost = known_id(item).and_then(|known| loss(&topic_name(item), known, recorded, found_id.as_deref()));
    let is_accepted = item.object.annotations().get(annotation::ACCEPT_DATA_LOSS).is_some_and(|it| it == "true");
    let Some(lost) = lost.filter(|_| !is_accepted) else { return Ok(true) };
    if topic.is_none() && kafka.controller_has_topic(topic_name(item)).await? {
        item.note(Err(creating()));
    } else {
        item.status.partitions = None;
        item.status.replicas = None;
        item.note(Err(lost));
    }
    Ok(false)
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
    let rates = describe(kafka, &[Resource::Cluster], Some(&THROTTLED_RATES)).await.map_err(unreachable)?;
    let lists =
        describe(kafka, &[Resource::Topic(name.clone())], Some(&THROTTLED_REPLICAS)).await.map_err(unreachable)?;
    let list = lists.get(&name).and_then(|lists| lists.get(THROTTLED_REPLICAS[1])).map_or("", String::as_str);
    // A list that the spec sets is put back at each look, so it is the one that counts.
    let is_listed = item.spec.config.contains_key(THROTTLED_REPLICAS[1])
        || receivers.iter().all(|&(partition, broker)| covers(list, partition, broker));
    Ok(is_listed && rates.get("").is_some_and(|rates| THROTTLED_RATES.iter().all(|key| rates.contains_key(*key))))
}

fn observe(item: &mut Item, topic: &MetadataResponseTopic) {
    let id = topic.topic_id.to_string();
    if let Some(former) = known_id(item).filter(|known| **known != id).cloned() {
        item.tell("TopicAdopted", format!("Managing the topic with the id {id}, in place of the one with {former}"));
    }
    bind(item, id);
    let status = &mut item.status;
    status.partitions = Some(topic.partitions.len() as i32);
    status.replicas = topic.partitions.iter().map(|partition| partition.replica_nodes.len() as i32).min();
}

async fn create(kafka: &mut Connection, items: &mut [&mut Item]) -> Result<(), Obstacle> {
    let topics = Vec::from_iter(items.iter().map(|item| NewTopic {
        name: topic_name(item),
        partitions: item.spec.partitions,
        replication_factor: item.spec.replicas.and_then(|it| it.try_into().ok()),
        replicas: Vec::new(),
        configs: item.spec.config.iter().map(|(key, value)| (key.clone(), value.to_string())).collect(),
    }));
    let mut verdicts = kafka.create_topics(topics).await?;
    for item in items {
        let name = topic_name(item);
        match verdicts.remove(&name) {
            Some(Ok(created)) => {
                bind(item, created.id.to_string());
                item.tell("TopicCreated", format!("Creating the topic {name} with {} partitions", created.partitions));
                item.status.size_bytes = item.status.tenancy.as_ref().map(|_| 0);
                item.status.partitions = Some(created.partitions);
                item.status.replicas = Some(created.replication_factor.into());
                item.status.managed_config = item.spec.config.keys().cloned().collect();
            }
            Some(Err(refusal)) if refusal.code != ErrorCode::TOPIC_ALREADY_EXISTS => item.note(Err(refusal.into())),
            _ => item.note(Err(creating())),
        }
    }
    Ok(())
}

/// By id, so that a topic which someone has made since, under the same name, is safe.
async fn delete(kafka: &mut Connection, actual: &ActualTopics, item: &mut Item) -> Result<(), Obstacle> {
    let topic_id = item.status.topic_id.as_deref().and_then(|id| id.parse().ok()).unwrap_or_default();
    // Whoever can write a status must not delete another's topic by its id.
    if actual.by_name.iter().any(|(name, topic)| topic.topic_id == topic_id && *name != topic_name(item)) {
        item.is_released = true;
        return Ok(());
    }
    match verdict_of(kafka.delete_topic_by_id(topic_id).await)? {
        Ok(()) => item.tell("TopicDeleted", format!("Deleting the topic {} with its records", topic_name(item))),
        Err(refusal) if refusal.code == ErrorCode::UNKNOWN_TOPIC_ID => {}
        Err(refusal) => item.note(Err(refusal.into())),
    }
    item.is_released = item.obstacle.is_none();
    Ok(())
}

/// The inner result is about this topic, and the outer about the connection.
async fn carry_out(kafka: &mut Connection, item: &mut Item, change: Reshape) -> Result<Result<(), Obstacle>, Obstacle> {
    let name = topic_name(item);
    let obstacle = match change {
        Reshape::Nothing => return Ok(Ok(())),
        Reshape::Grow(count) => match verdict_of(kafka.grow_topic(&name, count).await)? {
            Ok(()) => {
                item.tell("TopicChanged", format!("Raising the partitions to {count}"));
                Obstacle::passing("Growing", "Partitions are being added.")
            }
            Err(refusal) => refusal.into(),
        },
        Reshape::Move(moves) => match reassign(kafka, &name, moves).await? {
            Ok(()) => {
                let replicas = item.spec.replicas.unwrap_or_default();
                item.tell("TopicChanged", format!("Changing the replicas to {replicas}"));
                Obstacle::passing("Reassigning", "Replicas are being moved.")
            }
            Err(refusal) => refusal.into(),
        },
    };
    Ok(Err(obstacle))
}

/// The verdict is the first refusal, if there is any.
async fn reassign(kafka: &mut Connection, topic: &str, moves: Vec<(i32, Vec<NodeId>)>) -> Result<Verdict, Obstacle> {
    let moves = Vec::from_iter(moves.into_iter().map(|(index, to)| (TopicPartition::new(topic, index), Some(to))));
    let verdicts = verdict_of(kafka.reassign(&moves, ReplicationFactor::MayChange).await)?;
    Ok(verdicts.and_then(|verdicts| verdicts.into_iter().try_for_each(|(_, verdict)| verdict)))
}

/// `is_held` says that the cluster is restored, and nobody has released its retention yet.
async fn configure(kafka: &mut Connection, items: &mut [&mut Item], is_held: bool) -> Result<(), Obstacle> {
    let keys = |item: &Item| item.spec.config.keys().chain(&item.status.managed_config).cloned().collect::<Vec<_>>();
    let mut wanted = Vec::from_iter(items.iter().map(|item| (topic_name(item), keys(item))));
    wanted.retain(|(_, keys)| !keys.is_empty());
    for (name, described) in kafka.topic_overrides(wanted).await? {
        let Some(item) = items.iter_mut().find(|item| topic_name(item) == name) else { continue };
        let verdict = match described {
            Ok(actual) => edit(kafka, item, &actual, is_held).await?,
            Err(refusal) => Err(refusal),
        };
        item.note(verdict.map_err(Into::into));
    }
    Ok(())
}

/// Brings the topic's own settings from `actual` to what the spec says.
async fn edit(
    kafka: &mut Connection,
    item: &mut Item,
    actual: &BTreeMap<String, String>,
    is_held: bool,
) -> Result<Verdict, Obstacle> {
    let mut edits = config_edits(&item.spec, &item.status.managed_config, actual);
    let held =
        BTreeSet::from_iter(edits.extract_if(.., |key, _| is_held && would_undo_hold(key, actual)).map(|it| it.0));
    if !held.is_empty() {
        let message = format!(
            "The cluster was restored, so {} waits until its owner has seen the records, and has run `kubectl kraftd \
             backup release-retention`.",
            first_few(&held)
        );
        item.reservation = Some(Note::new("RetentionHeld", message));
    }
    if !edits.is_empty() {
        let verdict = verdict_of(kafka.edit_configs(&Resource::Topic(topic_name(item)), &Edit::towards(&edits)).await)?;
        if verdict.is_err() {
            return Ok(verdict);
        }
        let words = edits.iter().map(|(key, value)| format!("{key} to {}", value.as_deref().unwrap_or("its default")));
        item.tell("TopicChanged", format!("Setting {}", first_few(words)));
    }
    item.status.managed_config =
        BTreeSet::from_iter(item.spec.config.keys().cloned().chain(held)).into_iter().collect();
    Ok(Ok(()))
}
