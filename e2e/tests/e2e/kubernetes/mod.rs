//! The operator, the image and the chart on real Kubernetes. These tests share it, and so run one at a time.

mod changes;
mod chaos;
mod faults;
mod first_use;
mod long;
mod manifests;
mod policies;
mod resources;
mod security;
mod tools;

use kraftd_e2e::kubernetes::{Clients, KafkaCluster};
use kraftd_e2e::numbered::{Producer, Report};
use serde_json::{Value, json};

const TOPIC: &str = "numbers";

fn dedicated() -> Value {
    json!({"replicas": 3})
}

fn combined() -> Value {
    json!({"replicas": 3, "controllers": {"combined": true}})
}

/// Creates the topic and fills it.
fn write(clients: &Clients, records: u64) -> Report {
    clients.create_topic(TOPIC);
    let report = clients.produce(TOPIC, |load| load.records(records)).finish();
    assert_eq!((report.acknowledged.len() as u64, &report.failed), (records, &vec![]));
    report
}

/// Creates the topic, and keeps writing to it.
fn steady_load(clients: &Clients) -> Producer {
    clients.create_topic(TOPIC);
    let mut producer = clients.produce(TOPIC, |load| load.rate(500));
    producer.wait_for_more(500);
    producer
}

/// Ends a load, and asserts that no write failed and that each is there once, in order.
#[track_caller]
fn assert_unharmed(mut producer: Producer, clients: &Clients) {
    producer.wait_for_more(500);
    let report = producer.finish();
    assert_eq!(report.failed, []);
    report.check(&clients.read(TOPIC));
}

/// The pods that the operator says it rolled, in order.
fn rolled(cluster: &KafkaCluster) -> Vec<String> {
    cluster.events("Rolling").iter().map(|message| message.split(' ').nth(1).unwrap().to_owned()).collect()
}
