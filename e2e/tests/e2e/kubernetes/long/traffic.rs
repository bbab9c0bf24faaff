//! Balancing by traffic, under real producers and a consumer.

use std::collections::BTreeSet;

use kraftd_e2e::kubernetes::{Clients, KafkaCluster, OPERATOR_NAMESPACE, active_operator, in_time, kubectl, text};
use kraftd_e2e::numbered::Producer;
use kraftd_e2e::{Process, Scratch, run};
use serde_json::{Value, json};

use super::engines::on_apache_kafka;

/// A partition's leader and its replicas.
type Place = (i64, BTreeSet<i64>);

fn places(clients: &Clients, topics: &[&str]) -> Vec<Place> {
    let all = |list: &Value| list.as_array().unwrap().clone();
    let place = |it: Value| {
        (it["leader"].as_i64().unwrap(), all(&it["replicas"]).iter().map(|it| it["id"].as_i64().unwrap()).collect())
    };
    topics.iter().flat_map(|topic| all(&clients.metadata(topic)["topics"][0]["partitions"])).map(place).collect()
}

fn leads<const BROKERS: usize>(places: &[Place]) -> [usize; BROKERS] {
    std::array::from_fn(|broker| places.iter().filter(|(leader, _)| *leader == broker as i64).count())
}

/// Each record is a batch, so that the bytes do not depend on how busy the machine is.
fn produce(clients: &Clients, topic: &str, assignment: &[&str], rate_of_each: u64) -> Producer {
    clients.topics(&format!("--create --topic {topic} --replica-assignment {}", assignment.join(",")));
    let rate = rate_of_each * assignment.len() as u64;
    let mut producer = clients.produce(topic, |load| load.rate(rate).set("batch.size", 1));
    producer.wait_for_more(200);
    producer
}

/// Gives what status says at the end.
fn balance(cluster: &KafkaCluster, request: &str) -> String {
    cluster.edit(&json!({"rebalance": {"requestedAt": request}}));
    cluster.wait_for("Rebalancing", "True", "Rebalancing");
    cluster.wait_for("Rebalancing", "False", "Idle")
}

#[test]
fn a_broker_with_three_fifths_of_the_traffic_ends_with_its_share_for_the_fewest_copies() {
    let rebalance = json!({"requestedAt": "at the founding"});
    let cluster =
        KafkaCluster::start(&json!({"replicas": 5, "controllers": {"combined": true}, "rebalance": rebalance}));
    assert_eq!(cluster.wait_for("Rebalancing", "False", "Idle"), "");
    let clients = Clients::start(&cluster);
    let scratch = Scratch::create();
    // All 20 partitions have the same traffic, but only if reads count: those of broker 0 get half as many writes.
    let hot = produce(&clients, "hot", &["0:1:2"; 12], 4);
    let cold = produce(&clients, "cold", &["1:2:0", "2:0:1", "3:0:1", "4:0:2"].repeat(2), 8);
    let mut consumer = cluster.command(&format!("exec clients -- kcat -b {} -C -u -t hot -o end", cluster.bootstrap()));
    let consumer = Process::spawn(&mut consumer, &scratch.path().join("consumer.log"));
    in_time("the consumer reads", || consumer.output().lines().any(|line| line.parse::<u64>().is_ok()));
    let before = places(&clients, &["hot", "cold"]);
    assert_eq!(leads(&before), [12, 2, 2, 2, 2]);

    let outcome = balance(&cluster, "first");
    assert!(outcome.contains("of the mean of the bytes written and read"), "{outcome}");
    let after = places(&clients, &["hot", "cold"]);
    assert_eq!(leads(&after), [4; 5]);
    let copies: usize = after.iter().zip(&before).map(|(new, old)| (&new.1 - &old.1).len()).sum();
    assert_eq!(copies, 4, "brokers 3 and 4 each lack two partitions");
    assert!(!clients.topics("--describe").contains("throttled"));

    // A new operator does not take the request for a new one, and a new request finds nothing to move.
    let events = cluster.events("Rebalancing");
    let operator = text(&active_operator(), "/metadata/name").to_owned();
    run(&mut kubectl(&format!("delete pod {operator} -n {OPERATOR_NAMESPACE}")));
    cluster.edit(&json!({"rebalance": {"bytesPerSecond": "40Mi"}}));
    assert_eq!(cluster.wait_for("Rebalancing", "False", "Idle"), outcome);
    balance(&cluster, "second");
    assert_eq!((places(&clients, &["hot", "cold"]), cluster.events("Rebalancing")), (after, events));

    for (producer, topic) in [(hot, "hot"), (cold, "cold")] {
        let report = producer.finish();
        assert_eq!(report.failed, []);
        report.check(&clients.read(topic));
    }
}

#[test]
fn apache_kafka_is_balanced_by_the_growth_of_its_logs() {
    let spec = json!({"replicas": 2, "controllers": {"combined": true, "replicas": 1}});
    let cluster = on_apache_kafka(spec, json!({"name": "other", "port": 9093}));
    let clients = Clients::start(&cluster);
    let producer = produce(&clients, "hot", &["0:1"; 6], 10);

    let outcome = balance(&cluster, "now");
    assert!(outcome.ends_with("of the mean of the bytes written"), "{outcome}");
    assert_eq!(leads(&places(&clients, &["hot"])), [3, 3]);
    assert_eq!(producer.finish().failed, []);
}
