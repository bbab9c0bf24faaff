//! KafkaTopics and KafkaUsers. All those of one cluster are reconciled together, in a few requests to it, and each
//! cluster has a task of its own, so one that cannot be reached delays no other.
//!
//! Nothing in Kafka is ever deleted for the lack of a resource: only deleting a resource deletes anything.

mod access;
mod acl_slips;
mod client_settings;
mod credential;
mod item;
mod removals;
mod rights;
mod secret;
mod topic_plan;
mod topics;
mod users;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::{Stream, StreamExt, TryStreamExt};
use kraftd_api::{KafkaCluster, KafkaTopic, KafkaUser};
use kube::api::{ApiResource, DynamicObject, PartialObjectMeta};
use kube::runtime::reflector::{Store, store::Writer};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, Resource, ResourceExt};
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tracing::warn;

use crate::context::Context;
use crate::metrics::Resources;
use crate::names::Names;
use access::Cluster;
use removals::Removals;
use users::Users;

/// How often drift is looked for, how soon unfinished work is, and how long a burst of edits is gathered.
const IDLE_INTERVAL: Duration = Duration::from_secs(30);
const BUSY_INTERVAL: Duration = Duration::from_secs(2);
const GATHERING: Duration = Duration::from_millis(300);

/// The resources as the watches last saw them. They are untyped, so one that cannot be parsed stops no other.
#[derive(Clone)]
struct Stores {
    topics: Store<DynamicObject>,
    users: Store<DynamicObject>,
}

/// What changed, with the cluster that it concerns.
enum Change {
    Resource(Names),
    /// One that has no resources may still have users to remove.
    Cluster(Names, Edition),
}

/// A KafkaCluster's UID and generation, which its frequent changes of status leave alone.
type Edition = (Option<String>, Option<i64>);

/// Reconciles the topics and users of one namespace, or of all, for ever.
pub async fn watch(context: Arc<Context>, namespace: Option<&str>) {
    let (topics, topic_changes) = reflect::<KafkaTopic>(&context.watcher, namespace);
    let (users, user_changes) = reflect::<KafkaUser>(&context.watcher, namespace);
    let resources = futures::stream::select(topic_changes, user_changes).map_ok(|it| Change::Resource(cluster_of(&it)));
    let mut changes = std::pin::pin!(futures::stream::select(resources, clusters(&context.watcher, namespace)));
    let stores = Stores { topics, users };
    let mut tasks = JoinSet::new();
    let mut wakers = BTreeMap::new();
    let mut editions = BTreeMap::new();
    while let Some(change) = changes.next().await {
        let (names, is_urgent) = match change {
            Ok(Change::Resource(names)) => (names, true),
            Ok(Change::Cluster(names, edition)) => {
                let is_new = editions.insert(names.key(), edition.clone()) != Some(edition);
                (names, is_new)
            }
            Err(error) => {
                warn!("cannot watch topics and users: {error}");
                continue;
            }
        };
        while tasks.try_join_next().is_some() {}
        // A task holds the only strong reference to its waker, and lets go of it when it ends.
        wakers.retain(|_, waker: &mut std::sync::Weak<Notify>| waker.strong_count() > 0);
        let key = names.key();
        match wakers.get(&key).and_then(std::sync::Weak::upgrade) {
            Some(waker) if is_urgent => waker.notify_one(),
            Some(_) => {}
            None => {
                let waker = Arc::new(Notify::new());
                wakers.insert(key, Arc::downgrade(&waker));
                tasks.spawn(serve(context.clone(), stores.clone(), names, waker));
            }
        }
        editions.retain(|key, _| wakers.contains_key(key));
    }
}

fn reflect<K: Resource<DynamicType = ()>>(
    client: &Client,
    namespace: Option<&str>,
) -> (Store<DynamicObject>, impl Stream<Item = watcher::Result<DynamicObject>> + use<K>) {
    let resource = ApiResource::erase::<K>(&());
    let api = match namespace {
        Some(namespace) => Api::<DynamicObject>::namespaced_with(client.clone(), namespace, &resource),
        None => Api::all_with(client.clone(), &resource),
    };
    let writer = Writer::new(resource);
    let store = writer.as_reader();
    let events =
        watcher(api, watcher::Config::default()).default_backoff().modify(|it| it.managed_fields_mut().clear());
    (store, events.reflect(writer).touched_objects())
}

fn clusters(client: &Client, namespace: Option<&str>) -> impl Stream<Item = watcher::Result<Change>> + use<> {
    let api: Api<PartialObjectMeta<KafkaCluster>> = match namespace {
        Some(namespace) => Api::namespaced(client.clone(), namespace),
        None => Api::all(client.clone()),
    };
    let changed = watcher(api, watcher::Config::default()).default_backoff().applied_objects();
    changed.map_ok(|it| {
        let names = Names::new(&it.namespace().unwrap_or_default(), &it.name_any());
        Change::Cluster(names, (it.uid(), it.metadata.generation))
    })
}

fn cluster_of(object: &DynamicObject) -> Names {
    let cluster = object.data["spec"]["cluster"]["name"].as_str().unwrap_or_default();
    Names::new(&object.namespace().unwrap_or_default(), cluster)
}

/// Looks after one cluster's resources, until it has had none for a while.
async fn serve(context: Arc<Context>, stores: Stores, names: Names, waker: Arc<Notify>) {
    if stores.topics.wait_until_ready().await.is_err() || stores.users.wait_until_ready().await.is_err() {
        return;
    }
    let mut known_users = Users::new(&context, &names);
    let mut was_woken = true;
    loop {
        tokio::time::sleep(GATHERING).await;
        let [topics, users] = [&stores.topics, &stores.users].map(|store| {
            let mut objects = store.state();
            objects.retain(|it| {
                it.metadata.namespace.as_ref() == Some(&names.namespace)
                    && it.data["spec"]["cluster"]["name"] == names.cluster
            });
            objects
        });
        let mut busy = false;
        let mut figures = None;
        let has_resources = !topics.is_empty() || !users.is_empty();
        let has_removals = async || !Removals::read(&context.client, &names).await.is_ok_and(|it| it.users.is_empty());
        let mut has_work = has_resources || has_removals().await;
        if has_work {
            let mut cluster = Cluster::reach(&context, &names).await;
            let topics = topics::reconcile(&context, &names, &mut cluster, &topics).await;
            let users = known_users.reconcile(&mut cluster, &users).await;
            // A cluster that is starting stays closed to clients until its deleted users are removed.
            let is_awaited = !has_resources && cluster.as_ref().is_err_and(|absent| !absent.is_gone);
            busy = topics.is_busy || users.is_busy || is_awaited;
            has_work = has_resources || !cluster.is_err_and(|absent| absent.is_gone);
            figures = has_resources.then(|| Resources {
                topics_not_ready: topics.not_ready,
                users_not_ready: users.not_ready,
                first_end: known_users.first_end(),
            });
        }
        if topics.is_empty() {
            context.memory.note_resizes(&names, Default::default());
        }
        context.metrics.note_resources(&names, figures);
        if !has_work && !was_woken {
            return;
        }
        was_woken =
            tokio::time::timeout(if busy { BUSY_INTERVAL } else { IDLE_INTERVAL }, waker.notified()).await.is_ok();
    }
}
