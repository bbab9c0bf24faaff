//! Asks the brokers for the replicas that they have set aside, and that may hold a lost topic's last records.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use futures::future::join_all;
use kraftd_api::Engine;
use kraftd_wire::NodeId;

use super::kubernetes::Objects;
use super::{Observed, page};
use crate::names::{Names, first_few};

/// Strays appear when a broker starts, and go when a person says so.
const INTERVAL: Duration = Duration::from_secs(30);

type Topics = BTreeSet<String>;

/// What a broker last said. It stands while the broker is away, so that a restart changes no status.
#[derive(Clone, Default)]
struct Answer {
    /// When it was last asked, unless it has been away since.
    asked: Option<Instant>,
    topics: Topics,
}

type Answers = BTreeMap<NodeId, Answer>;

/// By namespace and name.
type Clusters = BTreeMap<(String, String), Answers>;

#[derive(Default)]
pub struct Strays(Mutex<Clusters>);

impl Strays {
    /// The line for the cluster's status, if any broker has strays with records.
    pub async fn warning(&self, names: &Names, objects: &Objects, observed: &Observed) -> Option<String> {
        let mut answers = self.clusters().get(&names.key()).cloned().unwrap_or_default();
        answers.retain(|node, _| observed.volumes.contains_key(node));
        let mut due = Vec::new();
        for (&node, pod) in observed.pods.iter().filter(|(node, _)| names.is_broker(**node)) {
            let answer = answers.entry(node).or_default();
            if !observed.is_ready(node) || pod.engine != Engine::Kraftd {
                answer.asked = None;
            } else if answer.asked.is_none_or(|asked| asked.elapsed() >= INTERVAL) {
                answer.asked = Some(Instant::now());
                due.extend(page::address(objects, node).map(|address| async move { (node, ask(address).await) }));
            }
        }
        for (node, topics) in join_all(due).await {
            if let Some(topics) = topics {
                answers.entry(node).or_default().topics = topics;
            }
        }
        let warning = describe(names, &answers);
        self.clusters().insert(names.key(), answers);
        warning
    }

    /// The KafkaCluster has been deleted.
    pub fn forget(&self, names: &Names) {
        self.clusters().remove(&names.key());
    }

    fn clusters(&self) -> MutexGuard<'_, Clusters> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// `None` if the broker does not say.
async fn ask(address: SocketAddr) -> Option<Topics> {
    Some(parse(&page::get(address, "/strays").await?))
}

/// Each line of the page has a topic, a partition, a size and a directory.
fn parse(page: &str) -> Topics {
    let is_name = |name: &&str| {
        (1..=249).contains(&name.len()) && name.chars().all(|it| it.is_ascii_alphanumeric() || "._-".contains(it))
    };
    let topics = page.lines().filter_map(|line| Some(line.split_once(' ')?.0)).filter(is_name);
    topics.map(str::to_owned).collect()
}

fn describe(names: &Names, answers: &Answers) -> Option<String> {
    let topics = BTreeSet::from_iter(answers.values().flat_map(|answer| &answer.topics));
    let holders = answers.iter().filter(|(_, answer)| !answer.topics.is_empty()).map(|(&node, _)| names.pod(node));
    (!topics.is_empty()).then(|| {
        format!(
            "Stray replicas on {} hold records of {} that no topic serves. `kubectl kraftd strays {} restore --topic \
             NAME -n {}` makes a topic of them again, and `discard` in the place of `restore` deletes them",
            first_few(holders),
            first_few(topics),
            names.cluster,
            names.namespace,
        )
    })
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use kraftd_metrics::http::{self, Site};
    use tokio::net::TcpListener;

    use super::*;

    /// A broker with this page, or one that is too old to have it.
    struct Broker(Option<String>);

    impl Site for Broker {
        async fn get(&self, path: &str) -> http::Answer {
            match &self.0 {
                Some(page) if path == "/strays" => http::Answer::ok(page),
                _ => http::Answer::not_found("The pages are /livez, /readyz and /metrics."),
            }
        }
    }

    async fn topics(page: Option<&str>) -> Option<Vec<String>> {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(http::serve(listener, Arc::new(Broker(page.map(str::to_owned)))));
        ask(address).await.map(Vec::from_iter)
    }

    #[tokio::test]
    async fn only_a_page_that_was_served_counts_and_only_the_names_of_topics_on_it() {
        let page = "b 0 70 /d\na.b 1 70 /d\nb 1 70 /d\n`x` 0 1 /d\ncut-sho";
        assert_eq!(topics(Some(page)).await.unwrap(), ["a.b", "b"]);
        assert_eq!(topics(Some("")).await, Some(vec![]));
        assert_eq!(topics(None).await, None);
    }

    #[tokio::test]
    async fn a_page_that_is_too_long_is_read_up_to_the_limit() {
        let page = format!("first 0 70 /{}\nlast 0 70 /d", "d".repeat(2 * page::MAX_PAGE_BYTES));
        assert_eq!(topics(Some(&page)).await.unwrap(), ["first"]);
    }
}
