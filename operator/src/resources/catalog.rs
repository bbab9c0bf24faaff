//! The KafkaTopics, KafkaUsers and namespaces as the watches last saw them.
//!
//! A resource is kept as text, which takes a fraction of the memory of its parsed form.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use k8s_openapi::api::core::v1::Namespace;
use kraftd_api::{KafkaTopic, KafkaUser};
use kube::ResourceExt;
use kube::api::{ApiResource, DynamicObject, PartialObjectMeta};
use kube::runtime::watcher::Event;
use serde_json::json;

use super::sharing::{Offer, offers_of};
use crate::revision::digest;

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// A KafkaCluster's namespace and name.
pub type ClusterKey = (String, String);
/// The namespace that one watch covers. `None` is all.
type Scope = Option<String>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Topic,
    User,
}

impl Kind {
    pub fn resource(self) -> ApiResource {
        match self {
            Self::Topic => ApiResource::erase::<KafkaTopic>(&()),
            Self::User => ApiResource::erase::<KafkaUser>(&()),
        }
    }
}

/// Something for a cluster's task to look at.
#[derive(Debug, PartialEq)]
pub struct News {
    pub cluster: ClusterKey,
    /// The namespace in which a person may be waiting.
    pub edited: Option<String>,
}

/// What admits a namespace.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Identity {
    pub uid: String,
    pub labels: BTreeMap<String, String>,
}

pub type Identities = BTreeMap<String, Identity>;

/// How far a KafkaUser has come.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum UserState {
    /// Kafka has nothing of it.
    New,
    Served,
    /// It was served, and is being deleted.
    Deleted,
}

impl UserState {
    fn of(user: &DynamicObject) -> Self {
        match user.metadata.deletion_timestamp {
            _ if user.data["status"]["principal"].is_null() => Self::New,
            None => Self::Served,
            Some(_) => Self::Deleted,
        }
    }
}

/// A cluster's KafkaUsers, by `NAMESPACE/NAME`.
pub type Roll = BTreeMap<String, UserState>;

struct Entry {
    json: Box<str>,
    /// Changes with all but the status.
    edition: String,
    offers: Vec<Offer>,
    user: Option<UserState>,
    /// A new listing has begun, and has not shown it yet.
    is_doubtful: bool,
}

/// One namespace's resources of one cluster.
type Shelf = BTreeMap<(Kind, String), Entry>;

#[derive(Default)]
struct Contents {
    clusters: BTreeMap<ClusterKey, BTreeMap<String, Shelf>>,
    /// The served users of other namespaces whose resources are gone, until the cluster's task takes note.
    vanished: BTreeMap<ClusterKey, BTreeSet<String>>,
    scopes: Vec<Scope>,
    /// The watches that have yet to end their first listing.
    unlisted: BTreeSet<(Kind, Scope)>,
    /// `None` until they have been listed.
    namespaces: Option<Arc<Identities>>,
    listing: Identities,
}

pub struct Catalog(Mutex<Contents>);

/// Of which namespaces a catalog shows all that there is.
pub struct Coverage {
    watched: Vec<Scope>,
    unlisted: Vec<Scope>,
}

impl Coverage {
    pub fn awaits(&self, namespace: &str) -> bool {
        self.unlisted.iter().any(|scope| covers(scope, namespace))
    }

    pub fn has(&self, namespace: &str) -> bool {
        !self.awaits(namespace) && self.watched.iter().any(|scope| covers(scope, namespace))
    }
}

fn cluster_of(object: &DynamicObject) -> ClusterKey {
    let [namespace, name] = ["namespace", "name"].map(|key| object.data["spec"]["cluster"][key].as_str());
    (namespace.map(str::to_owned).or(object.namespace()).unwrap_or_default(), name.unwrap_or_default().to_owned())
}

fn covers(scope: &Scope, namespace: &str) -> bool {
    scope.as_deref().is_none_or(|only| only == namespace)
}

impl Catalog {
    /// Without `reads_namespaces`, there are none.
    pub fn new(scopes: &[Option<&str>], reads_namespaces: bool) -> Self {
        let watches =
            scopes.iter().flat_map(|scope| [Kind::Topic, Kind::User].map(|kind| (kind, scope.map(str::to_owned))));
        let namespaces = (!reads_namespaces).then(Arc::default);
        Self(Mutex::new(Contents {
            unlisted: watches.collect(),
            scopes: scopes.iter().map(|it| it.map(str::to_owned)).collect(),
            namespaces,
            ..Contents::default()
        }))
    }

    fn contents(&self) -> MutexGuard<'_, Contents> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn note_resource(&self, kind: Kind, scope: Scope, event: Event<DynamicObject>) -> Vec<News> {
        let contents = &mut *self.contents();
        let is_first_listing = contents.unlisted.contains(&(kind, scope.clone()));
        match event {
            Event::Apply(object) => Vec::from_iter(contents.put(kind, object)),
            Event::InitApply(object) => Vec::from_iter(contents.put(kind, object).filter(|_| !is_first_listing)),
            Event::Delete(object) => {
                let news = News { cluster: cluster_of(&object), edited: object.namespace() };
                contents.remove(&news.cluster, &object.namespace().unwrap_or_default(), &(kind, object.name_any()));
                vec![news]
            }
            Event::Init => {
                contents.entries(kind, &scope).for_each(|(.., entry)| entry.is_doubtful = true);
                Vec::new()
            }
            Event::InitDone => {
                let mut news = contents.remove_doubtful(kind, &scope);
                if contents.unlisted.remove(&(kind, scope)) {
                    news.extend(
                        contents.clusters.keys().map(|cluster| News { cluster: cluster.clone(), edited: None }),
                    );
                }
                news
            }
        }
    }

    /// Says whether that may admit another namespace, or one fewer.
    pub fn note_namespace(&self, event: Event<PartialObjectMeta<Namespace>>) -> bool {
        let Contents { namespaces, listing, .. } = &mut *self.contents();
        let identity = |it: &PartialObjectMeta<Namespace>| Identity {
            uid: it.uid().unwrap_or_default(),
            labels: it.labels().clone(),
        };
        match (event, namespaces.as_mut()) {
            (Event::Init, _) => listing.clear(),
            (Event::InitApply(it), _) => drop(listing.insert(it.name_any(), identity(&it))),
            (Event::InitDone, _) => {
                let listed = Some(Arc::new(std::mem::take(listing)));
                return std::mem::replace(namespaces, listed.clone()) != listed;
            }
            (Event::Apply(it), Some(all)) => {
                return Arc::make_mut(all).insert(it.name_any(), identity(&it)) != Some(identity(&it));
            }
            (Event::Delete(it), Some(all)) => return Arc::make_mut(all).remove(&it.name_any()).is_some(),
            (Event::Apply(_) | Event::Delete(_), None) => {}
        }
        false
    }

    pub fn namespaces(&self) -> Option<Arc<Identities>> {
        self.contents().namespaces.clone()
    }

    /// Take it before whatever is to be judged by it, since a listing can end at any time.
    pub fn coverage(&self) -> Coverage {
        let contents = self.contents();
        let unlisted = contents.unlisted.iter().map(|(_, scope)| scope.clone()).collect();
        Coverage { watched: contents.scopes.clone(), unlisted }
    }

    /// How many resources of a cluster each namespace has.
    pub fn counts(&self, cluster: &ClusterKey) -> BTreeMap<String, usize> {
        let contents = self.contents();
        contents
            .clusters
            .get(cluster)
            .into_iter()
            .flatten()
            .map(|(namespace, shelf)| (namespace.clone(), shelf.len()))
            .collect()
    }

    pub fn objects(&self, cluster: &ClusterKey, namespace: &str, kind: Kind) -> Vec<Arc<DynamicObject>> {
        let contents = self.contents();
        let shelf = contents.clusters.get(cluster).and_then(|shelves| shelves.get(namespace));
        let entries = shelf.into_iter().flatten().filter(|((own, _), _)| *own == kind);
        entries.filter_map(|(_, entry)| serde_json::from_str(&entry.json).ok()).map(Arc::new).collect()
    }

    pub fn roll(&self, cluster: &ClusterKey) -> Roll {
        let contents = self.contents();
        let mut roll = Roll::new();
        for (namespace, shelf) in contents.clusters.get(cluster).into_iter().flatten() {
            roll.extend(
                shelf.iter().filter_map(|((_, name), it)| it.user.map(|it| (format!("{namespace}/{name}"), it))),
            );
        }
        roll
    }

    pub fn take_vanished(&self, cluster: &ClusterKey) -> BTreeSet<String> {
        self.contents().vanished.remove(cluster).unwrap_or_default()
    }

    /// What the cluster's KafkaTopics share, each with its own namespace.
    pub fn offers(&self, cluster: &ClusterKey) -> Vec<(String, Offer)> {
        let contents = self.contents();
        let mut all = Vec::new();
        for (namespace, shelf) in contents.clusters.get(cluster).into_iter().flatten() {
            all.extend(shelf.values().flat_map(|entry| &entry.offers).map(|offer| (namespace.clone(), offer.clone())));
        }
        all
    }
}

impl Contents {
    /// The operator's own writes of status are no news.
    fn put(&mut self, kind: Kind, mut object: DynamicObject) -> Option<News> {
        object.metadata.managed_fields = None;
        object.annotations_mut().remove(LAST_APPLIED);
        let own = &object.metadata;
        let edition = digest(&(&own.uid, own.generation, &own.deletion_timestamp, &own.annotations, &own.finalizers));
        let offers = if kind == Kind::Topic { offers_of(&object) } else { Vec::new() };
        let user = (kind == Kind::User).then(|| UserState::of(&object));
        let entry = Entry {
            json: json!(object).to_string().into(),
            edition: edition.clone(),
            offers,
            user,
            is_doubtful: false,
        };
        let news = News { cluster: cluster_of(&object), edited: object.namespace() };
        let shelf = self.clusters.entry(news.cluster.clone()).or_default().entry(object.namespace()?).or_default();
        shelf.insert((kind, object.name_any()), entry).is_none_or(|old| old.edition != edition).then_some(news)
    }

    fn remove(&mut self, cluster: &ClusterKey, namespace: &str, key: &(Kind, String)) {
        let Some(shelves) = self.clusters.get_mut(cluster) else { return };
        let Some(shelf) = shelves.get_mut(namespace) else { return };
        let was_served = shelf.remove(key).and_then(|entry| entry.user).is_some_and(|state| state != UserState::New);
        if was_served && namespace != cluster.0 {
            self.vanished.entry(cluster.clone()).or_default().insert(format!("{namespace}/{}", key.1));
        }
        if shelf.is_empty() {
            shelves.remove(namespace);
        }
        if shelves.is_empty() {
            self.clusters.remove(cluster);
        }
    }

    /// Those of one watch, each after its cluster, its namespace and its name.
    fn entries<'a>(
        &'a mut self,
        kind: Kind,
        scope: &'a Scope,
    ) -> impl Iterator<Item = (&'a ClusterKey, &'a String, &'a String, &'a mut Entry)> {
        self.clusters.iter_mut().flat_map(move |(cluster, shelves)| {
            shelves.iter_mut().filter(move |(namespace, _)| covers(scope, namespace)).flat_map(
                move |(namespace, shelf)| {
                    let entries = shelf.iter_mut().filter(move |((own, _), _)| *own == kind);
                    entries.map(move |((_, name), entry)| (cluster, namespace, name, entry))
                },
            )
        })
    }

    fn remove_doubtful(&mut self, kind: Kind, scope: &Scope) -> Vec<News> {
        let gone = self.entries(kind, scope).filter(|(.., entry)| entry.is_doubtful);
        let gone = Vec::from_iter(
            gone.map(|(cluster, namespace, name, _)| (cluster.clone(), namespace.clone(), name.clone())),
        );
        let mut news = Vec::new();
        for (cluster, namespace, name) in gone {
            self.remove(&cluster, &namespace, &(kind, name));
            news.push(News { cluster, edited: Some(namespace) });
        }
        news
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn topic(name: &str, generation: i64, status: &str) -> DynamicObject {
        let spec = json!({"cluster": {"namespace": "kafka", "name": "demo"}});
        let metadata = json!({"namespace": "shop", "name": name, "generation": generation});
        serde_json::from_value(json!({"metadata": metadata, "spec": spec, "status": status})).unwrap()
    }

    #[test]
    fn edits_and_what_a_new_listing_lacks_are_news_and_a_status_is_not() {
        let catalog = Catalog::new(&[None], true);
        let cluster = ("kafka".to_owned(), "demo".to_owned());
        let edited = |event| {
            Vec::from_iter(catalog.note_resource(Kind::Topic, None, event).into_iter().filter_map(|it| it.edited))
        };
        for event in
            [Event::Init, Event::InitApply(topic("a", 1, "")), Event::InitApply(topic("b", 1, "")), Event::InitDone]
        {
            assert_eq!(edited(event), [""; 0]);
        }
        assert!(!catalog.coverage().has("shop"), "its users are not known yet");
        assert!(!Catalog::new(&[Some("kafka")], true).coverage().has("shop"), "nobody watches it");
        assert_eq!(edited(Event::Apply(topic("a", 1, "ready"))), [""; 0]);
        assert_eq!(catalog.objects(&cluster, "shop", Kind::Topic)[0].data["status"], "ready");
        assert_eq!(edited(Event::Apply(topic("a", 2, "ready"))), ["shop"]);

        assert_eq!([Event::Init, Event::InitApply(topic("a", 2, ""))].map(edited), [[""; 0]; 2]);
        assert_eq!(edited(Event::InitDone), ["shop"]);
        assert_eq!(catalog.counts(&cluster)["shop"], 1);
        assert_eq!(edited(Event::Delete(topic("a", 2, ""))), ["shop"]);
        assert!(catalog.contents().clusters.is_empty());
    }

    #[test]
    fn a_served_user_that_goes_with_no_finalizer_is_remembered_once() {
        let catalog = Catalog::new(&[None], true);
        let cluster = ("kafka".to_owned(), "demo".to_owned());
        for (name, status) in [("new", json!({})), ("served", json!({"principal": "User:shop.served"}))] {
            let mut user = topic(name, 1, "");
            user.data["status"] = status;
            catalog.note_resource(Kind::User, None, Event::Apply(user.clone()));
            catalog.note_resource(Kind::User, None, Event::Delete(user));
        }
        assert_eq!(Vec::from_iter(catalog.take_vanished(&cluster)), ["shop/served"]);
        assert!(catalog.take_vanished(&cluster).is_empty());
    }
}
