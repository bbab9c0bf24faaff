//! KafkaTopics and KafkaUsers. Each cluster has a task of its own, so one that cannot be reached delays no other. That
//! visits the namespaces with resources of the cluster in turn, and reconciles those of one together.
//!
//! No topic is ever deleted for the lack of a resource, and no user outside a tenant's prefix.

mod access;
mod acl_slips;
mod actual;
mod admission;
mod catalog;
mod client_settings;
mod confinement;
mod credential;
mod departures;
mod item;
mod limits;
mod outsiders;
mod register;
mod remarks;
mod removals;
mod rights;
mod secret;
mod sharing;
mod steward;
mod tenancy;
mod topic_plan;
mod topics;
mod usage;
mod users;

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::{Arc, Weak};

use futures::stream::{BoxStream, select_all};
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::Namespace;
use kraftd_api::KafkaCluster;
use kube::api::{DynamicObject, PartialObjectMeta};
use kube::runtime::watcher::Event;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use tokio::task::JoinSet;
use tracing::warn;

use crate::context::Context;
use crate::names::{Names, annotation};
use crate::revision::digest;
use catalog::{Catalog, ClusterKey, Kind};
use steward::{Inbox, Steward};

/// What a watch has seen.
enum Change {
    Resource(Kind, Option<String>, Event<DynamicObject>),
    Namespace(Event<PartialObjectMeta<Namespace>>),
    /// With its edition. One that has no resources may still have users to remove.
    Cluster(ClusterKey, String),
}

/// Reconciles the topics and users of some namespaces, or with `None` of all, for ever.
pub async fn watch(context: Arc<Context>, scopes: &[Option<&str>]) {
    let mut changes = select_all(watches(&context, scopes));
    let catalog = Arc::new(Catalog::new(scopes, context.platform.read_namespaces));
    let mut stewards = Stewards { context, catalog: catalog.clone(), tasks: JoinSet::new(), inboxes: BTreeMap::new() };
    let mut editions = BTreeMap::new();
    while let Some(change) = changes.next().await {
        match change {
            Ok(Change::Resource(kind, scope, event)) => {
                for news in catalog.note_resource(kind, scope, event) {
                    stewards.of(news.cluster).post(news.edited);
                }
            }
            Ok(Change::Namespace(event)) => {
                if catalog.note_namespace(event) {
                    stewards.inboxes.values().filter_map(Weak::upgrade).for_each(|inbox| inbox.post(None));
                }
            }
            Ok(Change::Cluster(cluster, edition)) => {
                let inbox = stewards.of(cluster.clone());
                editions.retain(|cluster, _| stewards.inboxes.contains_key(cluster));
                if editions.insert(cluster.clone(), edition.clone()) != Some(edition) {
                    inbox.post(Some(cluster.0));
                }
            }
            Err(error) => warn!("cannot watch topics, users and their namespaces: {error}"),
        }
    }
}

struct Stewards {
    context: Arc<Context>,
    catalog: Arc<Catalog>,
    tasks: JoinSet<()>,
    /// A task lets go of its inbox when it ends.
    inboxes: BTreeMap<ClusterKey, Weak<Inbox>>,
}

impl Stewards {
    /// The inbox of a cluster's task, which is started if there is none.
    fn of(&mut self, cluster: ClusterKey) -> Arc<Inbox> {
        if let Some(inbox) = self.inboxes.get(&cluster).and_then(Weak::upgrade) {
            return inbox;
        }
        while self.tasks.try_join_next().is_some() {}
        self.inboxes.retain(|_, inbox| inbox.strong_count() > 0);
        let inbox = Arc::<Inbox>::default();
        let steward = Steward::new(&self.context, &self.catalog, Names::new(&cluster.0, &cluster.1));
        self.inboxes.insert(cluster, Arc::downgrade(&inbox));
        self.tasks.spawn(steward.serve(inbox.clone()));
        inbox
    }
}

type Watch = BoxStream<'static, watcher::Result<Change>>;

fn watches(context: &Context, scopes: &[Option<&str>]) -> Vec<Watch> {
    let client = &context.watcher;
    let mut all = Vec::new();
    for &scope in scopes {
        all.extend([
            resources(client, Kind::Topic, scope),
            resources(client, Kind::User, scope),
            clusters(client, scope),
        ]);
    }
    if context.platform.read_namespaces {
        all.push(events(Api::all(client.clone())).map_ok(Change::Namespace).boxed());
    }
    all
}

fn events<K>(api: Api<K>) -> BoxStream<'static, watcher::Result<Event<K>>>
where
    K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
{
    watcher(api, watcher::Config::default()).default_backoff().boxed()
}

/// They are untyped, so that one which cannot be parsed stops no other.
fn resources(client: &Client, kind: Kind, scope: Option<&str>) -> Watch {
    let api = match scope {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, &kind.resource()),
        None => Api::all_with(client.clone(), &kind.resource()),
    };
    let scope = scope.map(str::to_owned);
    events(api).map_ok(move |event| Change::Resource(kind, scope.clone(), event)).boxed()
}

fn clusters(client: &Client, scope: Option<&str>) -> Watch {
    let api: Api<PartialObjectMeta<KafkaCluster>> = match scope {
        Some(namespace) => Api::namespaced(client.clone(), namespace),
        None => Api::all(client.clone()),
    };
    let changed = |cluster: PartialObjectMeta<KafkaCluster>| {
        // Its frequent changes of status leave these alone.
        let consents =
            Vec::from_iter(cluster.annotations().iter().filter(|it| it.0.starts_with(annotation::HAND_OVER)));
        let edition = digest(&(cluster.uid(), cluster.metadata.generation, consents));
        Change::Cluster((cluster.namespace().unwrap_or_default(), cluster.name_any()), edition)
    };
    events(api).applied_objects().map_ok(changed).boxed()
}
