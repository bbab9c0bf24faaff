//! `kubectl kraftd preview`, held against what then happens.

use kraftd_e2e::kubernetes::{KafkaCluster, Namespace, apache_kafka_image, in_time, text};
use serde_json::{Value, json};

use crate::kubernetes::rolled;
use crate::kubernetes::tools::{plugin, shown};

/// The broker that will leave runs Apache Kafka, whose settings and sizes the preview must read as well.
fn manifest(replicas: i32, mut more: Value) -> Value {
    more["replicas"] = json!(replicas);
    more["controllers"] = json!({"combined": true, "replicas": 3});
    more["nodes"] = json!([{"id": 3, "engine": "ApacheKafka"}]);
    more["images"] = json!({"apacheKafka": apache_kafka_image()});
    more["config"]["log.cleaner.dedupe.buffer.size"] = json!(8 << 20);
    KafkaCluster::manifest("demo", &more)
}

/// The forecast of a file's one cluster, which must come with this exit status.
#[track_caller]
fn preview(cluster: &KafkaCluster, file: &Value, status: i32) -> Value {
    let outcome = plugin(cluster, "preview -f - --output json", &file.to_string());
    assert_eq!(outcome.status.code(), Some(status), "{outcome:?}");
    serde_json::from_str::<Value>(&outcome.stdout).unwrap()["clusters"][0].take()
}

fn objects(forecast: &Value, action: &str) -> Vec<String> {
    let changes = forecast["changes"].as_array().unwrap().iter().filter(|change| change["action"] == action);
    changes.map(|change| text(change, "/object").to_owned()).collect()
}

fn names(cluster: &KafkaCluster, kind: &str) -> Vec<String> {
    cluster.list(kind).iter().map(|object| text(object, "/metadata/name").to_owned()).collect()
}

fn apply(cluster: &KafkaCluster, file: &Value) {
    cluster.apply(file);
    cluster.wait_for("Ready", "True", "Ready");
    cluster.wait_for("Rebalancing", "False", "Idle");
}

fn write(cluster: &KafkaCluster, topic: &str, replicas: &str) {
    shown(cluster, &format!("topics create --topic {topic} --replica-assignment {replicas}"));
    let outcome = plugin(cluster, &format!("produce --topic {topic}"), &format!("{}\n", "a".repeat(999)).repeat(1000));
    assert!(outcome.status.success(), "{outcome:?}");
}

/// The bytes of the batches in a broker's replica, if it has one.
fn held(cluster: &KafkaCluster, partition: &str, broker: i32) -> u64 {
    let dump = plugin(cluster, &format!("dump-log --node {broker} --files {partition}"), "").stdout;
    dump.split(" size: ").skip(1).map(|rest| rest.split(' ').next().unwrap().parse::<u64>().unwrap()).sum()
}

#[test]
fn a_preview_changes_nothing_and_says_what_then_happens() {
    let cluster = &KafkaCluster::adopt(Namespace::create());
    let first = manifest(4, json!({}));
    let founding = preview(cluster, &first, 0);
    assert_eq!(names(cluster, "kfc,kafkapreviews,pods,pvc,services,secrets"), [""; 0]);
    apply(cluster, &first);
    assert_eq!(objects(&founding, "AddPod"), names(cluster, "pods"));
    assert_eq!(objects(&founding, "CreateVolume"), names(cluster, "pvc"));
    write(cluster, "t", "3:0:1");
    cluster.wait_until_settled();

    a_live_setting(cluster);
    refusals(cluster);
    a_roll(cluster);
    a_scale_down(cluster);
    assert_eq!(names(cluster, "kafkapreviews"), [""; 0]);
}

fn a_live_setting(cluster: &KafkaCluster) {
    let file = manifest(4, json!({"config": {"message.max.bytes": 2_000_000}}));
    let topic = json!({"apiVersion": "kraftd.io/v1alpha1", "kind": "KafkaTopic", "metadata": {"name": "u"}, "spec": {"cluster": {"name": "demo"}}});
    let printed = plugin(cluster, "preview -f -", &format!("# Two documents\n---\n{file}\n---\n{topic}\n"));
    for words in
        ["Setting message.max.bytes to 2000000, with no restart", "Restarts: 0", "Not previewed", "KafkaTopic u"]
    {
        assert!(printed.status.success() && printed.stdout.contains(words), "{words} is not in {printed:?}");
    }
    let before = cluster.processes();
    apply(cluster, &file);
    assert!(cluster.events("Configuring").contains(&"Setting message.max.bytes to 2000000".to_owned()));
    assert_eq!(cluster.processes(), before);
}

fn refusals(cluster: &KafkaCluster) {
    let invalid = manifest(2, json!({}));
    let by_the_server = preview(cluster, &invalid, 6);
    assert!(cluster.try_apply(&invalid).stderr.contains(text(&by_the_server, "/refusals/0/message")));
    assert_eq!(by_the_server["refusals"][0]["reason"], "ApiServer");

    let unrunnable = manifest(4, json!({"podTemplate": {"priorityClassName": "absent"}}));
    let by_the_operator = preview(cluster, &unrunnable, 6);
    assert_eq!(objects(&by_the_operator, "RestartPod"), [""; 0]);
    cluster.apply(&unrunnable);
    assert_eq!(cluster.wait_for("Stalled", "True", "InvalidPod"), text(&by_the_operator, "/refusals/0/message"));
}

fn a_roll(cluster: &KafkaCluster) {
    let file = manifest(4, json!({"config": {"auto.create.topics.enable": false}}));
    let forecast = preview(cluster, &file, 0);
    assert_eq!(objects(&forecast, "SetByRestart"), ["auto.create.topics.enable"]);
    apply(cluster, &file);
    assert_eq!(objects(&forecast, "RestartPod"), rolled(cluster));
    assert_eq!(rolled(cluster).len(), 4);
}

fn a_scale_down(cluster: &KafkaCluster) {
    write(cluster, "alone", "3");
    let file = manifest(3, json!({"config": {"auto.create.topics.enable": false}}));
    let forecast = preview(cluster, &file, 4);
    assert_eq!(objects(&forecast, "RemovePod"), ["demo-broker-3"]);
    assert_eq!(objects(&forecast, "DeleteVolume"), ["data-demo-broker-3"]);
    let mut staying = cluster.processes();
    staying.remove("demo-broker-3");
    apply(cluster, &file);
    assert_eq!(cluster.processes(), staying);
    in_time("the claim is gone", || {
        names(cluster, "pvc") == ["data-demo-broker-0", "data-demo-broker-1", "data-demo-broker-2"]
    });
    // Only broker 2 lacked t.
    let copied = held(cluster, "t-0", 2) + (0..3).map(|broker| held(cluster, "alone-0", broker)).sum::<u64>();
    assert!(copied > 0 && forecast["bytesMoved"] == copied, "{copied} bytes were copied: {forecast:#}");
}
