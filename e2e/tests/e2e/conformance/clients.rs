//! Each client library produces, consumes in a group, commits, and carries on through a broker's death.

use std::collections::BTreeSet;
use std::process::Command;

use kraftd_e2e::Engine::Kraftd;
use kraftd_e2e::Roles::Combined;
use kraftd_e2e::requests::LATEST;
use kraftd_e2e::{Cluster, Process, Topic, apache_kafka, e2e_dir, eventually, target_dir};
use kraftd_protocol::offset_fetch_request::OffsetFetchRequestGroup;
use kraftd_protocol::{FindCoordinatorRequest, OffsetFetchRequest};
use kraftd_wire::NodeId;

const PARTITIONS: i32 = 3;

/// Two console programs for the topic "lines": one writes its input, the other prints what the group "readers" gets.
struct Pair {
    producer: Process,
    consumer: Process,
    sent: u64,
}

impl Pair {
    fn received(&self) -> BTreeSet<u64> {
        self.consumer.output().lines().filter_map(|line| line.strip_prefix("line-")?.parse().ok()).collect()
    }

    /// Some producers hold back the end of their input, so lines keep coming until 200 more have made the trip.
    fn pass_lines(&mut self) {
        let goal = self.sent + 200;
        eventually(&format!("the lines below {goal} have arrived"), || {
            assert_eq!((self.producer.status(), self.consumer.status()), (None, None), "a client gave up");
            let received = self.received();
            let missing = (0..goal).find(|line| !received.contains(line));
            if missing.is_some() && self.sent < goal + 400 {
                self.producer
                    .write_input(&(self.sent..self.sent + 20).map(|n| format!("line-{n}\n")).collect::<String>());
                self.sent += 20;
            }
            missing.map_or(Ok(()), Err)
        });
    }
}

fn coordinator(cluster: &Cluster) -> NodeId {
    eventually("the group has a running coordinator", || {
        let request = FindCoordinatorRequest { coordinator_keys: vec!["readers".to_owned()], ..Default::default() };
        let found = cluster.client().call(&request).coordinators.remove(0);
        (found.error_code.is_ok() && cluster.node(found.node_id).is_running()).then_some(found.node_id)
    })
}

fn wait_until_all_is_committed(cluster: &Cluster, topic: &Topic) {
    eventually("the group has committed the end of every partition", || {
        let group = OffsetFetchRequestGroup { group_id: "readers".to_owned(), topics: None, ..Default::default() };
        let request = OffsetFetchRequest { groups: vec![group], ..Default::default() };
        let group = cluster.connect(coordinator(cluster)).call(&request).groups.remove(0);
        let committed: i64 = group.topics.iter().flat_map(|t| &t.partitions).map(|p| p.committed_offset.0.max(0)).sum();
        let written: i64 = (0..PARTITIONS).map(|partition| cluster.offset(topic, partition, LATEST).0).sum();
        if committed == written { Ok(()) } else { Err((written, group)) }
    });
}

/// `commands` gives the producer and the consumer, for a list of bootstrap servers.
fn carries_on(commands: impl Fn(&str) -> [Command; 2]) {
    let mut cluster = Cluster::of(3, Kraftd, Combined).set("min.insync.replicas", 2).start();
    let topic = cluster.create_topic("lines", PARTITIONS, 3, &[]);
    let [mut producer, mut consumer] = commands(&cluster.bootstrap());
    let mut pair = Pair {
        producer: Process::spawn(&mut producer, &cluster.directory().join("producer.log")),
        consumer: Process::spawn_with_errors_apart(&mut consumer, &cluster.directory().join("consumer.log")),
        sent: 0,
    };
    pair.pass_lines();
    wait_until_all_is_committed(&cluster, &topic);

    // Like every broker, the coordinator leads one of the partitions.
    cluster.kill(coordinator(&cluster));
    pair.pass_lines();
    pair.producer.close_input();
    assert!(pair.producer.wait().success());
    eventually("every line has arrived", || pair.received().into_iter().eq(0..pair.sent));
    wait_until_all_is_committed(&cluster, &topic);
}

fn with(mut command: Command, arguments: &str) -> Command {
    command.args(arguments.split_whitespace());
    command
}

fn java(protocol: &str) {
    carries_on(|brokers| {
        let common = format!("--bootstrap-server {brokers} --topic lines");
        let producer = format!("{common} --message-send-max-retries 1000 --timeout 10");
        let consumer =
            format!("{common} --group readers --from-beginning --command-property group.protocol={protocol}");
        [
            with(apache_kafka::tool("console-producer"), &producer),
            with(apache_kafka::tool("console-consumer"), &consumer),
        ]
    });
}

#[test]
fn java_with_the_classic_protocol() {
    java("classic");
}

#[test]
fn java_with_the_consumer_protocol() {
    java("consumer");
}

#[test]
fn kcat() {
    carries_on(|brokers| {
        ["-P -t lines -X enable.idempotence=true", "-u -X auto.offset.reset=earliest -G readers lines"]
            .map(|mode| with(Command::new("kcat"), &format!("-E -b {brokers} {mode}")))
    });
}

fn python(arguments: &str) -> Command {
    let mut python = Command::new(target_dir().join("e2e/python/bin/python"));
    python.current_dir(e2e_dir());
    with(python, arguments)
}

fn confluent_kafka(protocol: &str) {
    carries_on(|brokers| {
        [format!("produce {brokers} lines"), format!("consume {brokers} lines readers {protocol}")]
            .map(|arguments| python(&format!("clients/confluent.py {arguments}")))
    });
}

#[test]
fn confluent_kafka_with_the_classic_protocol() {
    confluent_kafka("classic");
}

#[test]
fn confluent_kafka_with_the_consumer_protocol() {
    confluent_kafka("consumer");
}

#[test]
fn sarama() {
    carries_on(|brokers| {
        [format!("produce {brokers} lines"), format!("consume {brokers} lines readers")]
            .map(|arguments| with(Command::new(target_dir().join("e2e/sarama")), &arguments))
    });
}

#[test]
fn kafka_python() {
    carries_on(|brokers| {
        let brokers = brokers.replace(',', " -b ");
        ["producer -C acks=all", "consumer -g readers -C auto_offset_reset=earliest"]
            .map(|mode| python(&format!("-u -m kafka.{mode} -b {brokers} -t lines")))
    });
}

#[test]
fn kafkajs() {
    carries_on(|brokers| {
        [format!("produce {brokers} lines"), format!("consume {brokers} lines readers")].map(|arguments| {
            let mut node = Command::new("node");
            node.env("NODE_PATH", target_dir().join("e2e/node/node_modules")).arg(e2e_dir().join("clients/kafkajs.js"));
            with(node, &arguments)
        })
    });
}
