//! Finds out how a cluster stands with its object stores. The operator itself never calls one: it asks the pods that do.

use std::collections::{BTreeMap, BTreeSet};

use hyper::StatusCode;
use k8s_openapi::api::core::v1::{self as core, Secret};
use k8s_openapi::jiff::Timestamp;
use kraftd_api::{Engine, KafkaCluster};
use kraftd_wire::{NodeId, TopicPartition};
use kube::api::LogParams;
use kube::{Api, Client, ResourceExt};
use ring::digest::{SHA256, digest};

use super::backup::{self, Backup};
use super::kubernetes::Objects;
use super::pod::is_preparing;
use super::{Phase, Pod, Volume, page};
use crate::api_server::explain;
use crate::names::container;
use crate::note::Note;
use crate::volume::Order;

pub const STORE_FAILING: &str = "StoreFailing";
pub const NOT_OWNER: &str = "NotOwner";
pub const METADATA_UNAVAILABLE: &str = "MetadataUnavailable";
/// What `/tiering` can tell of, the gravest first.
pub const PROBLEMS: [&str; 4] = [NOT_OWNER, STORE_FAILING, "SegmentUnreadable", METADATA_UNAVAILABLE];

/// How `kraftd storage restore` begins a line about its progress.
const PROGRESS: &str = "Restoring: ";
/// A status has room for no more of a problem's words.
const MOST_SENTENCE_BYTES: usize = 1000;

#[derive(Clone, Debug, Default)]
pub struct Stores {
    /// By name, the Secrets that pods take their logins from.
    pub secrets: BTreeMap<String, Keys>,
    /// The problems of each broker that tiers and has answered.
    pub tiering: BTreeMap<NodeId, Vec<Note>>,
    /// The partitions whose leader, an Apache Kafka broker, is far behind with its copies.
    pub backlogs: BTreeSet<TopicPartition>,
    pub backup: Option<Backup>,
    /// How far each pod has come that is filling its volumes from a backup. Empty if it has not said.
    pub restoring: BTreeMap<NodeId, String>,
}

/// A Secret, without what is secret in it.
#[derive(Clone, Debug)]
pub enum Keys {
    Found {
        digest: String,
        entries: BTreeSet<String>,
    },
    Missing,
    /// The API server gave this in place of an answer.
    Unknown(String),
}

/// It asks nothing for a cluster that uses no store.
pub async fn survey(
    client: &Client,
    cluster: &KafkaCluster,
    objects: &Objects,
    pods: &BTreeMap<NodeId, Pod>,
    volumes: &BTreeMap<NodeId, Volume>,
    now: Timestamp,
) -> Stores {
    let recorded = volumes.values().filter_map(|volume| volume.ledger.as_ref()?.tiering.as_ref());
    let stores = recorded.map(|tiering| &tiering.store).chain(&cluster.spec.tiered_storage);
    let is_new = !volumes.values().any(Volume::is_formed);
    let source = cluster.spec.restore.iter().filter(|_| is_new).map(|restore| &restore.store);
    let stores = stores.chain(cluster.spec.backup.iter().map(|backup| &backup.store)).chain(source);
    let mut names = BTreeSet::from_iter(stores.filter_map(|store| store.secret_name.clone()));
    names.extend((cluster.spec.backup.is_some() || objects.backup.is_some()).then(|| objects.names.backup_secret()));
    let api = Api::<Secret>::namespaced(client.clone(), &objects.names.namespace);
    let mut secrets = BTreeMap::new();
    for name in names {
        let keys = keys(&api, &name).await;
        secrets.insert(name, keys);
    }
    let backup = match &objects.backup {
        Some(pod) => Some(backup::look(pod, now).await),
        None => None,
    };
    Stores {
        secrets,
        backlogs: BTreeSet::new(),
        tiering: tiering(objects, pods).await,
        backup,
        restoring: restoring(client, objects, pods).await,
    }
}

async fn restoring(client: &Client, objects: &Objects, pods: &BTreeMap<NodeId, Pod>) -> BTreeMap<NodeId, String> {
    let api = &Api::<core::Pod>::namespaced(client.clone(), &objects.names.namespace);
    let last_line = &LogParams {
        container: Some(container::VOLUME.to_owned()),
        tail_lines: Some(1),
        limit_bytes: Some(MOST_SENTENCE_BYTES as i64),
        ..Default::default()
    };
    let restores = |node| matches!(pods.get(node), Some(Pod { order: Some(Order::Restore { .. }), .. }));
    let busy = objects.pods.iter().filter(|(node, pod)| restores(*node) && is_preparing(pod));
    let answers = busy.map(async |(&node, pod)| {
        let line = api.logs(&pod.name_any(), last_line).await.unwrap_or_default();
        (node, line.trim().strip_prefix(PROGRESS).unwrap_or_default().to_owned())
    });
    futures::future::join_all(answers).await.into_iter().collect()
}

async fn keys(api: &Api<Secret>, name: &str) -> Keys {
    match api.get_opt(name).await {
        Ok(Some(secret)) => {
            let data = secret.data.unwrap_or_default();
            let text = serde_json::json!([secret.metadata.namespace, name, data]).to_string();
            Keys::Found { digest: hex::encode(digest(&SHA256, text.as_bytes())), entries: data.into_keys().collect() }
        }
        Ok(None) => Keys::Missing,
        Err(error) => Keys::Unknown(explain(&error)),
    }
}

/// Beside Apache Kafka the probes' container answers, also while the node waits for that very answer.
pub fn tells_of_tiering(pod: &Pod) -> bool {
    let answers = pod.phase == Phase::Ready || pod.phase == Phase::Running && pod.engine == Engine::ApacheKafka;
    answers && matches!(pod.order, Some(Order::Serve { permit: Some(_), .. }))
}

async fn tiering(objects: &Objects, pods: &BTreeMap<NodeId, Pod>) -> BTreeMap<NodeId, Vec<Note>> {
    let answers = pods.iter().filter(|(_, pod)| tells_of_tiering(pod)).map(async |(&node, _)| {
        let (status, text) = page::ask(page::address(objects, node)?, "/tiering").await?;
        Some((node, problems(status, &text)?))
    });
    futures::future::join_all(answers).await.into_iter().flatten().collect()
}

/// `None` if the page gives no verdict.
fn problems(status: StatusCode, page: &str) -> Option<Vec<Note>> {
    let problem = |line: &str| {
        let (word, sentence) = line.split_once(' ')?;
        let sentence = &sentence[..sentence.floor_char_boundary(MOST_SENTENCE_BYTES)];
        Some(Note::new(PROBLEMS.into_iter().find(|known| *known == word)?, sentence.trim_end_matches('.')))
    };
    match status {
        StatusCode::OK => Some(Vec::new()),
        StatusCode::SERVICE_UNAVAILABLE => {
            Some(Vec::from_iter(page.lines().filter_map(problem))).filter(|problems| !problems.is_empty())
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_that_is_not_understood_is_no_sign_of_health() {
        let page = "StoreFailing The store gives 503.\nLater Something new\n";
        let failing = vec![Note::new(STORE_FAILING, "The store gives 503")];
        assert_eq!(problems(StatusCode::SERVICE_UNAVAILABLE, page), Some(failing));
        assert_eq!(problems(StatusCode::OK, "ok\n"), Some(Vec::new()));
        assert_eq!(problems(StatusCode::SERVICE_UNAVAILABLE, "starting\n"), None);
        assert_eq!(problems(StatusCode::NOT_FOUND, page), None);
    }
}
