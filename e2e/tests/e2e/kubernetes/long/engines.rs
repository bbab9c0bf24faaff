//! Apache Kafka under the operator, and the way to kraftd and back.

use kraftd_e2e::Scratch;
use kraftd_e2e::kubernetes::{Clients, KafkaCluster, Namespace, apache_kafka_image, in_time, text};
use kraftd_e2e::numbered::Read;
use serde_json::{Value, json};

use crate::kubernetes::security::{add_user, is_answered, load_as, trusting};
use crate::kubernetes::{TOPIC, combined};

const COPY: &str = "numbers-copy";

pub fn on_apache_kafka(mut spec: Value, listener: Value) -> KafkaCluster {
    spec["engine"] = json!("ApacheKafka");
    spec["images"] = json!({"apacheKafka": apache_kafka_image()});
    spec["listeners"] = json!([{"name": "plain", "port": 9092}, listener]);
    spec["config"] = json!({
        "log.cleaner.dedupe.buffer.size": 8 << 20,
        "offsets.topic.num.partitions": 3,
        "transaction.state.log.num.partitions": 3,
    });
    let cluster = KafkaCluster::create_in(Namespace::create(), &spec);
    wait_for_engines(&cluster, &["ApacheKafka"; 3][..spec["replicas"].as_u64().unwrap() as usize]);
    cluster
}

/// Waits until the cluster is Ready, with its brokers on these engines.
fn wait_for_engines(cluster: &KafkaCluster, engines: &[&str]) {
    cluster.wait_for("Ready", "True", "Ready");
    let status = cluster.status();
    let running: Vec<_> = status["nodes"].as_array().unwrap().iter().map(|node| text(node, "/engine")).collect();
    assert_eq!(running[..engines.len()], *engines);
    for (id, engine) in engines.iter().enumerate() {
        let log = cluster.kubectl(&format!("logs demo-broker-{id}"));
        assert_eq!(log.contains("Kafka Server started"), *engine == "ApacheKafka", "{log}");
    }
}

fn committed(clients: &Clients) -> Vec<i64> {
    let table = clients.tool("consumer.group.ConsumerGroupCommand", "--describe --group copier");
    let rows = table.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    let mut rows: Vec<_> = rows.filter(|row| row.get(1) == Some(&TOPIC)).collect();
    rows.sort_by_key(|row| row[2]);
    rows.iter().map(|row| row[3].parse().unwrap_or(-1)).collect()
}

#[test]
fn editing_the_engine_moves_a_secured_cluster_to_kraftd_and_back_under_load() {
    let mut spec = combined();
    spec["authorization"] = json!({"superUsers": ["User:ANONYMOUS"]});
    let cluster =
        on_apache_kafka(spec, json!({"name": "secure", "port": 9093, "tls": {}, "authentication": {"type": "Scram"}}));
    let (clients, scratch) = (Clients::start(&cluster), Scratch::create());
    [TOPIC, COPY].into_iter().for_each(|topic| clients.create_topic(topic));
    add_user(&cluster, "ann", "Scram");
    for kind in ["Group", "TransactionalId"] {
        let rule = json!({"resource": {"type": kind, "name": "copier"}, "operations": ["All"]});
        let patch = json!([{"op": "add", "path": "/spec/acls/-", "value": rule}]);
        cluster.kubectl(&format!("patch kafkauser/ann --type json --patch {patch}"));
    }
    cluster.kubectl("wait kafkauser/ann --for condition=Ready --timeout 90s");
    let mut producer = clients.start_load(&load_as(&cluster, "ann", "secure", TOPIC).rate(50));
    let properties = cluster.secret("ann", "client.properties") + "\nbootstrap.servers=" + &cluster.listener("secure");
    let _copier = clients.start_copier(&properties, [TOPIC, COPY], &scratch.path().join("copier.log"));

    let mut seen = vec![-1; 6];
    let mut carry_on = || {
        producer.wait_for_more(100);
        seen = in_time("the copier commits more", || {
            let now = committed(&clients);
            assert!(now.iter().zip(&seen).all(|(now, seen)| now >= seen), "{seen:?} went back to {now:?}");
            (now.len() == 6 && now.iter().zip(&seen).all(|(now, seen)| now > seen)).then_some(now)
        });
    };
    carry_on();
    let (kraftd, kafka) = ("Kraftd", "ApacheKafka");
    for (edit, engines) in [
        (json!({"nodes": [{"id": 1, "engine": kraftd}]}), [kafka, kraftd, kafka]),
        (json!({"engine": kraftd, "nodes": null}), [kraftd; 3]),
        (json!({"engine": kafka}), [kafka; 3]),
    ] {
        cluster.edit(&edit);
        wait_for_engines(&cluster, &engines);
        carry_on();
    }
    assert_eq!(cluster.events("Rolling").len(), 6);

    let report = producer.finish();
    assert_eq!(report.failed, []);
    let written = clients.read(TOPIC);
    report.check(&written);
    in_time("the copier is done", || committed(&clients).iter().sum::<i64>() == written.len() as i64);
    let numbers = |reads: Vec<Read>| {
        let mut numbers: Vec<_> = reads.into_iter().map(|it| it.number).collect();
        numbers.sort_unstable();
        numbers
    };
    assert!(numbers(clients.read(COPY)) == numbers(written), "the copy differs");
}

#[test]
fn apache_kafka_scales_and_is_rolled_for_new_certificates() {
    let cluster = on_apache_kafka(json!({"replicas": 1}), json!({"name": "secure", "port": 9093, "tls": {}}));
    let (clients, before) = (Clients::start(&cluster), cluster.processes());
    assert_eq!(cluster.status()["nodes"][1]["engine"], "ApacheKafka");

    let listeners = json!([
        {"name": "plain", "port": 9092},
        {"name": "secure", "port": 9093, "tls": {"extraNames": ["kafka.example"]}},
    ]);
    cluster.edit(&json!({"listeners": listeners}));
    in_time("the broker is rolled", || cluster.events("Rolling").iter().any(|it| it.contains("certificates changed")));
    wait_for_engines(&cluster, &["ApacheKafka"]);
    let after = cluster.processes();
    assert!(
        after["demo-broker-0"] != before["demo-broker-0"]
            && after["demo-controller-9000"] == before["demo-controller-9000"]
    );
    assert!(is_answered(&clients, &cluster.listener("secure"), &trusting(cluster.secret("demo-ca", "ca.crt"))));

    cluster.kubectl("scale kfc/demo --replicas 2");
    wait_for_engines(&cluster, &["ApacheKafka"; 2]);
    clients.topics(&format!("--create --topic {TOPIC} --replica-assignment 1:0"));
    clients.produce(TOPIC, |load| load.records(100)).finish().check(&clients.read(TOPIC));
}
