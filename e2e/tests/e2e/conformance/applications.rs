//! Kafka Streams and Kafka Connect.

use std::process::Command;
use std::time::Duration;

use kraftd_e2e::Engine::Kraftd;
use kraftd_e2e::Roles::Combined;
use kraftd_e2e::numbered::{Load, Report};
use kraftd_e2e::{Cluster, Port, Process, Signal, apache_kafka, attempt, eventually, run, within};
use kraftd_wire::NodeId;
use serde_json::{Value, json};

/// Streams and Connect wait out timeouts of their own, of up to a minute.
pub(super) const SLOW: Duration = Duration::from_secs(180);

/// For each last digit, the counts that a reader of committed records sees.
fn committed_counts(cluster: &Cluster) -> [Vec<u64>; 10] {
    let mut kcat = Command::new("kcat");
    kcat.args(["-C", "-b", &cluster.bootstrap(), "-t", "counts", "-e", "-E", "-q", "-f", r"%k %s\n"]);
    // kcat takes only an empty answer for the end, and the application commits every 100 ms.
    kcat.args(["-X", "fetch.wait.max.ms=5"]);
    let mut counts = <[Vec<u64>; 10]>::default();
    for line in run(kcat.args(["-X", "isolation.level=read_committed"])).lines() {
        let (digit, count) = line.split_once(' ').unwrap();
        counts[digit.parse::<usize>().unwrap()].push(count.parse().unwrap());
    }
    counts
}

pub(super) fn counted(cluster: &Cluster) -> usize {
    committed_counts(cluster).iter().map(Vec::len).sum()
}

#[test]
fn streams_counts_exactly_once_while_each_broker_is_killed() {
    let mut cluster = Cluster::of(3, Kraftd, Combined).set("min.insync.replicas", 2).start();
    let topics = ["numbers", "counts"].map(|name| cluster.create_topic(name, 3, 3, &[]));
    let mut streams = apache_kafka::program("DigitCounter");
    streams.args([&cluster.bootstrap(), "numbers", "counts"]).arg(cluster.directory().join("state"));
    let _streams = Process::spawn(&mut streams, &cluster.directory().join("streams.log"));
    let producer = Load::new(cluster.bootstrap(), "numbers").rate(200).start();

    for victim in cluster.brokers() {
        let before = counted(&cluster);
        within(SLOW, "the application commits more", || counted(&cluster) > before + 200);
        cluster.kill(victim);
        cluster.start(victim);
        for (topic, partition) in topics.iter().flat_map(|topic| (0..3).map(move |partition| (topic, partition))) {
            cluster.wait_for_isr(topic, partition, &cluster.brokers());
        }
    }

    assert_counts_are_exact(&cluster, &producer.finish());
}

pub(super) fn assert_counts_are_exact(cluster: &Cluster, report: &Report) {
    assert_eq!(report.failed, []);
    within(SLOW, "every number is counted", || counted(cluster) >= report.acknowledged.len());
    for (digit, counts) in (0..).zip(committed_counts(cluster)) {
        let expected = report.acknowledged.iter().filter(|record| record.number % 10 == digit).count();
        assert_eq!(counts, (1..=expected as u64).collect::<Vec<_>>(), "the counts of {digit}");
    }
}

struct Worker {
    process: Process,
    port: Port,
}

impl Worker {
    fn start(cluster: &Cluster) -> Self {
        let port = Port::claim();
        let settings = [
            &format!("bootstrap.servers={}", cluster.bootstrap()),
            &format!("listeners=http://{}", port.endpoint()),
            "group.id=connect",
            "config.storage.topic=connect-configs",
            "offset.storage.topic=connect-offsets",
            "status.storage.topic=connect-status",
            "key.converter=org.apache.kafka.connect.storage.StringConverter",
            "value.converter=org.apache.kafka.connect.storage.StringConverter",
            "plugin.discovery=only_scan",
            "scheduled.rebalance.max.delay.ms=0",
        ];
        let mut command = apache_kafka::program("org.apache.kafka.connect.cli.ConnectDistributed");
        command.arg(cluster.scratch().write("connect.properties", &settings.join("\n")));
        let worker = Self { process: Process::spawn(&mut command, &cluster.directory().join("connect.log")), port };
        within(SLOW, "the worker is healthy", || worker.ask("GET", "health", None));
        worker
    }

    fn ask(&self, method: &str, path: &str, body: Option<&Value>) -> Result<Value, String> {
        let mut curl = Command::new("curl");
        curl.args(["-sS", "--fail-with-body", "--noproxy", "*", "-X", method, "-H", "Content-Type: application/json"]);
        curl.args(body.iter().flat_map(|body| ["-d".to_owned(), body.to_string()]));
        let outcome = attempt(curl.arg(format!("http://{}/{path}", self.port.endpoint())), "");
        let answer = serde_json::from_str(&outcome.stdout).unwrap_or_default();
        if outcome.status.success() { Ok(answer) } else { Err(format!("{outcome:?}")) }
    }

    fn wait_for_task(&self, state: &str) {
        eventually(&format!("the task is {state}"), || {
            let status = self.ask("GET", "connectors/counter/status", None)?;
            if status["tasks"][0]["state"] == state { Ok(()) } else { Err(status.to_string()) }
        });
    }
}

#[test]
fn connect_keeps_its_configs_offsets_and_status_across_a_restart() {
    let mut cluster = Cluster::of(3, Kraftd, Combined).start();
    let topic = cluster.create_topic("numbers", 1, 3, &[]);
    let config = json!({"name": "counter", "connector.class": "CountingSource", "topic": "numbers"});
    let worker = Worker::start(&cluster);
    worker.ask("PUT", "connectors/counter/config", Some(&config)).unwrap();
    eventually("the connector writes", || cluster.read(&topic, 0).len() > 50);
    worker.ask("PUT", "connectors/counter/pause", None).unwrap();
    worker.wait_for_task("PAUSED");
    worker.process.signal(Signal::TERM);
    worker.process.wait();
    let before = cluster.read(&topic, 0).len();
    (1..=3).for_each(|id| cluster.restart(NodeId(id)));

    let worker = Worker::start(&cluster);
    worker.wait_for_task("PAUSED");
    assert_eq!(worker.ask("GET", "connectors/counter/config", None), Ok(config));
    assert_eq!(worker.ask("GET", "connectors/counter/topics", None), Ok(json!({"counter": {"topics": ["numbers"]}})));
    worker.ask("PUT", "connectors/counter/resume", None).unwrap();
    let numbers = eventually("it writes again", || Some(cluster.read(&topic, 0)).filter(|all| all.len() > before + 50));
    assert_eq!(numbers, (0..numbers.len()).map(|number| number.to_string()).collect::<Vec<_>>());
}
