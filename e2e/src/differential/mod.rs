//! The differential test: a case runs once against Apache Kafka and once against kraftd, and the answers must match.

mod fields;

use std::borrow::Borrow;
use std::collections::BTreeSet;
use std::fmt::{Debug, Write};
use std::panic::Location;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use kraftd_client::Cause;
use kraftd_protocol::Request;
use kraftd_wire::NodeId;

use crate::{Client, Cluster, Engine, Roles, Topic};
use fields::{Normaliser, Rules, Tree};

/// One combined node of each engine serves every case of the test binary.
static APACHE_KAFKA: LazyLock<Cluster> = LazyLock::new(|| Cluster::of(1, Engine::ApacheKafka, Roles::Combined).start());
static KRAFTD: LazyLock<Cluster> = LazyLock::new(|| Cluster::of(1, Engine::Kraftd, Roles::Combined).start());
static CASES: AtomicUsize = AtomicUsize::new(0);

/// The lowest and the highest version of `R`.
pub fn versions<R: Request>() -> Vec<i16> {
    BTreeSet::from([R::VERSIONS.min, R::VERSIONS.max]).into_iter().collect()
}

/// Runs `case` against each engine, and fails with every field in which what it recorded differs.
#[track_caller]
pub fn compare(case: impl Fn(&mut Side)) {
    compare_on(&APACHE_KAFKA, &KRAFTD, case);
}

/// As [`compare`], on clusters with settings of their own.
#[track_caller]
pub fn compare_on(apache_kafka: &'static Cluster, kraftd: &'static Cluster, case: impl Fn(&mut Side)) {
    let number = CASES.fetch_add(1, Ordering::Relaxed);
    let [expected, actual] = [("Apache Kafka", apache_kafka), ("kraftd", kraftd)].map(|(engine, cluster)| {
        eprintln!("asking {engine}, whose log is in {}", cluster.directory().display());
        let mut side = Side::new(cluster, number);
        case(&mut side);
        side
    });
    assert_same(&expected, &actual);
}

/// As [`compare`], for a case that stops nodes, and so has a cluster of each engine to itself.
#[track_caller]
pub fn compare_alone(start: impl Fn(Engine) -> Cluster, case: impl Fn(&mut Side<Cluster>)) {
    let [expected, actual] = [Engine::ApacheKafka, Engine::Kraftd].map(|engine| {
        eprintln!("asking {engine:?}");
        let mut side = Side::new(start(engine), 0);
        case(&mut side);
        side
    });
    assert_same(&expected, &actual);
}

#[track_caller]
fn assert_same<C>(expected: &Side<C>, actual: &Side<C>) {
    assert!(!expected.recorded.is_empty(), "the case recorded nothing to compare");
    let differences = differences(expected, actual);
    assert!(differences.is_empty(), "kraftd differs from Apache Kafka:\n{differences}");
}

fn differences<C>(expected: &Side<C>, actual: &Side<C>) -> String {
    let mut report = String::new();
    let (mut expected_ids, mut actual_ids) = (Normaliser::new(&expected.rules), Normaliser::new(&actual.rules));
    for ((what, expected), (_, actual)) in expected.recorded.iter().zip(&actual.recorded) {
        let (expected, actual) = (expected_ids.fields(expected), actual_ids.fields(actual));
        for path in expected.keys().chain(actual.keys()).collect::<BTreeSet<_>>() {
            let [expected, actual] = [&expected, &actual].map(|side| side.get(path).map_or("absent", String::as_str));
            if expected != actual {
                let _ = writeln!(report, "{what}: {path}\n    Kafka:  {expected:.400}\n    kraftd: {actual:.400}");
            }
        }
    }
    if expected.recorded.len() != actual.recorded.len() {
        let _ =
            writeln!(report, "{} answers from Kafka, {} from kraftd", expected.recorded.len(), actual.recorded.len());
    }
    report
}

/// One engine's run of a case. Cases run side by side on the same node, so each keeps to the names that this gives.
pub struct Side<C = &'static Cluster> {
    cluster: C,
    client: Client,
    case: usize,
    names: usize,
    rules: Rules,
    recorded: Vec<(String, Tree)>,
}

impl Side {
    /// The cluster, for a case's set-up. Nothing done through it is recorded.
    pub fn cluster(&self) -> &'static Cluster {
        self.cluster
    }
}

impl Side<Cluster> {
    pub fn cluster(&mut self) -> &mut Cluster {
        &mut self.cluster
    }

    /// Stops the node, starts it again, and connects to it.
    pub fn restart(&mut self, node: NodeId) {
        self.cluster.restart(node);
        self.client = self.cluster.connect(node);
    }
}

impl<C: Borrow<Cluster>> Side<C> {
    fn new(cluster: C, case: usize) -> Self {
        Self {
            client: cluster.borrow().client(),
            cluster,
            case,
            names: 0,
            rules: Rules::default(),
            recorded: Vec::new(),
        }
    }

    /// The connection, for set-up and for waiting. Nothing sent through it is recorded.
    pub fn client(&mut self) -> &mut Client {
        &mut self.client
    }

    /// A name that nothing else has, and that is the same on both sides.
    pub fn name(&mut self, kind: &str) -> String {
        self.names += 1;
        format!("{kind}-{}-{}", self.case, self.names)
    }

    /// A new topic.
    #[track_caller]
    pub fn topic(&mut self, partitions: i32, configs: &[(&str, &str)]) -> Topic {
        let name = self.name("topic");
        self.cluster.borrow().create_topic(&name, partitions, 1, configs)
    }

    /// Sends `request`, and records the answer.
    #[track_caller]
    pub fn call<R: Request>(&mut self, version: i16, request: &R) -> R::Response {
        let answer = self.client.call_at(version, request);
        self.note(&format!("{} v{version}", R::KEY), &answer);
        answer
    }

    /// Sends `request` on a connection of its own, and records whether the node closes it instead of answering.
    #[track_caller]
    pub fn expect_close<R: Request>(&mut self, version: i16, request: &R) {
        let answer = self.cluster.borrow().client().try_call_at(version, request);
        let closed = answer.is_err_and(|error| matches!(error.cause, Cause::Closed { .. }));
        self.note(&format!("{} v{version} closes the connection", R::KEY), &closed);
    }

    /// Records any value.
    #[track_caller]
    pub fn note(&mut self, what: &str, value: &impl Debug) {
        let (caller, index) = (Location::caller(), self.recorded.len());
        self.recorded.push((format!("{}:{}: #{index} {what}", caller.file(), caller.line()), Tree::of(value)));
    }

    /// Fields of this name hold ids that each cluster makes up. They are numbered by their first appearance.
    pub fn id_field(&mut self, name: &'static str) {
        self.rules.ids.insert(name);
    }

    /// Fields of this name hold the node's time. Only whether they are -1 is compared.
    pub fn time_field(&mut self, name: &'static str) {
        self.rules.times.insert(name);
    }

    /// Lists of this name are in no promised order.
    pub fn unordered(&mut self, name: &'static str) {
        self.rules.unordered.insert(name);
    }
}
