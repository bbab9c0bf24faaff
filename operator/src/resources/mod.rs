//! KafkaTopics and KafkaUsers. All those of one cluster are reconciled together, in a few requests to it, and each
//! cluster has a task of its own, so one that cannot be reached delays no other.
//!
//! Nothing in Kafka is ever deleted for the lack of a resource: only deleting a resource deletes anything.

mod access;
mod item;
mod rights;
mod secret;
mod topic_plan;
mod topics;
mod users;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::{Stream, StreamExt};
use kraftd_api::{KafkaTopic, KafkaUser};
use kube::api::{ApiResource, DynamicObject};
use kube::runtime::reflector::{Store, store::Writer};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, Resource, ResourceExt};
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tracing::warn;

use crate::names::Names;
use crate::reconcile::Context;
use access::Cluster;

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

/// Reconciles the topics and users of one namespace, or of all, for ever.
pub async fn watch(context: Arc<Context>, namespace: Option<&str>) {
    let (topics, topic_changes) = reflect::<KafkaTopic>(&context.watcher, namespace);
    let (users, user_changes) = reflect::<KafkaUser>(&context.watcher, namespace);
    let mut changes = std::pin::pin!(futures::stream::select(topic_changes, user_changes));
    let (stores, mut tasks, mut wakers) = (Stores { topics, users }, JoinSet::new(), BTreeMap::new());
    while let Some(change) = changes.next().await {
        let names = match change {
            Ok(object) => cluster_of(&object),
            Err(error) => {
                warn!("cannot watch topics and users: {error}");
                continue;
            }
        };
        while tasks.try_join_next().is_some() {}
        // A task holds the only strong reference to its waker, and lets go of it when it ends.
        wakers.retain(|_, waker: &mut std::sync::Weak<Notify>| waker.strong_count() > 0);
        let key = (names.namespace.clone(), names.cluster.clone());
        match wakers.get(&key).and_then(std::sync::Weak::upgrade) {
            Some(waker) => waker.notify_one(),
            None => {
                let waker = Arc::new(Notify::new());
                wakers.insert(key, Arc::downgrade(&waker));
                tasks.spawn(serve(context.client.clone(), stores.clone(), names, waker));
            }
        }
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

fn cluster_of(object: &DynamicObject) -> Names {
    let cluster = object.data["spec"]["cluster"]["name"].as_str().unwrap_or_default().to_owned();
    Names { cluster, namespace: object.namespace().unwrap_or_default() }
}

/// Looks after one cluster's resources, until it has had none for a while.
async fn serve(client: Client, stores: Stores, names: Names, waker: Arc<Notify>) {
    if stores.topics.wait_until_ready().await.is_err() || stores.users.wait_until_ready().await.is_err() {
        return;
    }
    let (mut passwords, mut was_woken) = (users::Applied::default(), true);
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
        if topics.is_empty() && users.is_empty() {
            if !was_woken {
                return;
            }
        } else {
            let mut cluster = Cluster::reach(&client, &names).await;
            busy |= topics::reconcile(&client, &mut cluster, &topics).await;
            busy |= users::reconcile(&client, &mut cluster, &users, &mut passwords).await;
        }
        was_woken =
            tokio::time::timeout(if busy { BUSY_INTERVAL } else { IDLE_INTERVAL }, waker.notified()).await.is_ok();
    }
}
