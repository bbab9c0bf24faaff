//! What the operator holds in memory of each cluster. Nothing depends on it to be safe, since a restart loses it.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use kraftd_wire::{NodeId, TopicPartition};

use crate::names::Names;

/// The entries of a Secret.
pub type Entries = BTreeMap<String, String>;

/// Partitions, with the replicas that they are to have.
pub type Resizes = BTreeMap<TopicPartition, Vec<NodeId>>;

/// One of a cluster's Secrets, as the operator last left it.
#[derive(Clone)]
pub struct Remembered {
    /// That of the KafkaCluster. A later one of the same name inherits nothing: its Secrets may be deleted on purpose.
    pub cluster_uid: String,
    pub secret_uid: Option<String>,
    pub entries: Entries,
}

#[derive(Default)]
struct Held {
    secrets: BTreeMap<String, Remembered>,
    resizes: Resizes,
    warnings: Vec<String>,
}

/// By namespace and name.
type Clusters = BTreeMap<(String, String), Held>;

#[derive(Default)]
pub struct Memory(Mutex<Clusters>);

impl Memory {
    fn clusters(&self) -> MutexGuard<'_, Clusters> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn secret(&self, names: &Names, cluster_uid: &str, name: &str) -> Option<Remembered> {
        self.clusters().get(&names.key())?.secrets.get(name).filter(|it| it.cluster_uid == cluster_uid).cloned()
    }

    pub fn note_secret(&self, names: &Names, name: &str, secret: Remembered) {
        self.clusters().entry(names.key()).or_default().secrets.insert(name.to_owned(), secret);
    }

    /// The copying that KafkaTopics ask for. The cluster's plan throttles it, as it alone writes throttles.
    pub fn resizes(&self, names: &Names) -> Resizes {
        self.clusters().get(&names.key()).map(|held| held.resizes.clone()).unwrap_or_default()
    }

    pub fn note_resizes(&self, names: &Names, resizes: Resizes) {
        if self.resizes(names) != resizes {
            self.clusters().entry(names.key()).or_default().resizes = resizes;
        }
    }

    /// What the task of its topics and users has found, for the cluster's status.
    pub fn warnings(&self, names: &Names) -> Vec<String> {
        self.clusters().get(&names.key()).map(|held| held.warnings.clone()).unwrap_or_default()
    }

    pub fn note_warnings(&self, names: &Names, warnings: Vec<String>) {
        if self.warnings(names) != warnings {
            self.clusters().entry(names.key()).or_default().warnings = warnings;
        }
    }

    pub fn forget(&self, names: &Names) {
        self.clusters().remove(&names.key());
    }
}
