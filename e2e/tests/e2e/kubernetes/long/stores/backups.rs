//! The tasks of docs/kubernetes-backup.md.

use std::collections::BTreeSet;
use std::time::SystemTime;

use kraftd_e2e::Scratch;
use kraftd_e2e::kubernetes::{Bucket, Clients, KafkaCluster, Namespace, in_time, text};
use kraftd_e2e::numbered::Read;
use serde_json::{Value, json};

use super::{confined, follow};
use crate::kubernetes::long::volumes::{lose_claim, record, wait_until_rebuilt};
use crate::kubernetes::security::{add_user, by_password, logs_in};
use crate::kubernetes::tools::shown;
use crate::kubernetes::{TOPIC, combined, resources, write};

const COPY: &str = "numbers-copy";

fn secured(mut spec: Value) -> Value {
    let secure = json!({"name": "secure", "port": 9093, "tls": {}, "authentication": {"type": "Scram"}});
    spec["listeners"] = json!([{"name": "plain", "port": 9092}, secure]);
    spec["authorization"] = json!({"superUsers": ["User:ANONYMOUS"]});
    spec["config"] = json!({"offsets.topic.num.partitions": 3, "transaction.state.log.num.partitions": 3});
    spec
}

/// Waits for a restore point that has all that is written by now, and gives its time.
pub fn next_point(cluster: &KafkaCluster) -> String {
    let now = jiff::Timestamp::try_from(SystemTime::now()).unwrap();
    in_time("there is a newer restore point", || {
        let latest = text(&cluster.status(), "/backup/latest").to_owned();
        latest.parse::<jiff::Timestamp>().is_ok_and(|latest| latest > now).then_some(latest)
    })
}

fn numbers(records: &[Read]) -> Vec<u64> {
    let mut numbers = Vec::from_iter(records.iter().map(|record| record.number));
    numbers.sort_unstable();
    numbers
}

fn retention(clients: &Clients) -> String {
    let description = clients.topics(&format!("--describe --topic {TOPIC}"));
    description.split(",retention.ms=").nth(1).unwrap().split([',', '\n']).next().unwrap().to_owned()
}

fn put_back(secret: &Value, namespace: &Namespace) {
    let old = &secret["metadata"];
    let metadata = json!({"name": old["name"], "labels": old["labels"], "annotations": old["annotations"]});
    namespace.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": secret["data"]}));
}

#[test]
fn a_namespace_that_is_deleted_under_transactional_load_comes_back_from_the_bucket() {
    let bucket = Bucket::start();
    let mut spec = secured(combined());
    spec["backup"] = bucket.store("backup");
    let original = KafkaCluster::create_in(confined(&bucket), &spec);
    original.wait_for("BackupCurrent", "True", "Current");
    let topic = json!({"partitions": 6, "config": {"retention.ms": 3_600_000}});
    resources::apply(&original, "KafkaTopic", TOPIC, topic.clone(), "Ready");
    add_user(&original, "ann", "Scram");
    let clients = Clients::start(&original);
    clients.create_topic(COPY);
    let scratch = Scratch::create();
    let copier = |clients: &Clients, cluster: &KafkaCluster| {
        let properties = format!("bootstrap.servers={}", cluster.bootstrap());
        clients.start_copier(&properties, [TOPIC, COPY], &scratch.path().join(format!("{}.log", cluster.name)))
    };
    let mut producer = clients.produce(TOPIC, |load| load.rate(50));
    let _copier = copier(&clients, &original);
    in_time("transactions are committed", || {
        clients.tool("consumer.group.ConsumerGroupCommand", "--list").contains("copier")
    });
    producer.wait_for_more(500);
    let saved = clients.read(TOPIC);
    next_point(&original);
    let login = by_password(&original, "ann", "SCRAM-SHA-512");
    let secrets = original.list("secrets ann-credential-copy demo-client-ca");
    let source_id = original.status()["clusterId"].take();
    original.kubectl(&format!("delete namespace {} --timeout 4m", original.name));
    drop(producer);

    let mut spec = secured(json!({"replicas": 2}));
    spec["restore"] = bucket.store("backup");
    spec["backup"] = bucket.store("backup");
    spec["rack"] = json!({"topologyKey": "topology.kubernetes.io/zone"});
    spec["storage"] = json!({"volumes": [{"name": "more"}]});
    let namespace = confined(&bucket);
    secrets.iter().for_each(|secret| put_back(secret, &namespace));
    let objects = bucket.objects("backup");
    let restored = KafkaCluster::create_in(namespace, &spec);
    restored.wait_for("Stalled", "True", "NotOwner");
    restored.wait_for("Available", "True", "Available");
    restored.edit(&json!({"backup": bucket.store("second")}));
    restored.wait_for("BackupCurrent", "True", "Current");
    restored.wait_until_ready();
    assert_eq!(bucket.objects("backup"), objects);
    assert_ne!(restored.status()["clusterId"], source_id);

    let clients = Clients::start(&restored);
    let records = clients.read(TOPIC);
    assert!(BTreeSet::from_iter(&saved).is_subset(&BTreeSet::from_iter(&records)));
    let copied = numbers(&clients.read(COPY));
    assert!(!copied.is_empty() && copied.is_sorted_by(|a, b| a < b), "{copied:?}");
    let _copier = copier(&clients, &restored);
    in_time("the copier has gone on where it was, and each record is there once", || {
        numbers(&clients.read(COPY)) == numbers(&records)
    });

    add_user(&restored, "ann", "Scram");
    assert!(logs_in(&clients, &restored.listener("secure"), &login));
    resources::apply(&restored, "KafkaTopic", TOPIC, topic, "RetentionHeld");
    assert_eq!(retention(&clients), "-1");
    let warnings = restored.status()["warnings"].take();
    let held =
        warnings.as_array().unwrap().iter().filter_map(Value::as_str).find(|it| it.contains("release-retention"));
    follow(&restored, held.expect("status says how to release the retention"));
    resources::look_again(&restored, "kafkatopics");
    resources::wait_for(&restored, &format!("KafkaTopic/{TOPIC}"), "Ready");
    assert_eq!(retention(&clients), "3600000");

    let before = record(&restored, 1);
    lose_claim(&restored, 1);
    wait_until_rebuilt(&restored, 1, &before);
    assert!(!restored.get("pod/demo-broker-1").to_string().contains("secretRef"));
    assert_eq!(numbers(&clients.read(TOPIC)), numbers(&records));
}

#[test]
fn a_restore_that_cannot_work_says_why_and_one_to_an_earlier_time_has_only_what_was_there() {
    let bucket = Bucket::start();
    let single = json!({"replicas": 1, "controllers": {"combined": true}});
    let original = KafkaCluster::create_in(confined(&bucket), &single);
    original.wait_until_ready();
    let processes = original.processes();
    let clients = Clients::start(&original);
    let written = write(&clients, 1000);
    original.edit(&json!({"backup": bucket.store("backup")}));
    let time = next_point(&original);
    assert!(processes.iter().all(|(pod, process)| original.processes()[pod] == *process));

    original.edit(&json!({"certificates": {"replacedAt": "now", "overlapSeconds": 0}}));
    in_time("the old CA is gone", || {
        original.events("ReplacingCa").iter().any(|it| it.contains("node CA: the old one"))
    });
    clients.topics("--create --topic later");
    clients.tool("ProducerPerformance", "--topic later --num-records 40 --record-size 900000 --throughput -1");
    next_point(&original);
    assert!(shown(&original, "status").contains("Backup      s3://bucket/backup restores"));
    shown(&original, "backup verify");

    let mut spec = single;
    spec["restore"] = bucket.store("backup");
    spec["restore"]["time"] = json!("2020-01-01T00:00:00Z");
    let namespace = confined(&bucket);
    bucket.give_secret_key(&namespace, "wrong");
    let restored = KafkaCluster::create_in(namespace, &spec);
    let fails_for = |cause: &str| {
        in_time(&format!("the restore fails for {cause}"), || {
            let message = restored.wait_for("Stalled", "True", "RestoreFailed");
            message.contains(cause).then_some(()).ok_or(message)
        });
    };
    fails_for("403");
    bucket.give_keys(&restored);
    fails_for("2020-01-01");
    restored.edit(&json!({"restore": {"time": null}, "storage": {"size": "20Mi"}}));
    fails_for("space");
    restored.edit(&json!({"restore": {"time": time}, "storage": null}));
    restored.wait_for("Ready", "True", "Ready");
    assert_eq!(restored.status()["restore"]["time"], time);
    let survivors = Clients::start(&restored);
    written.check(&survivors.read(TOPIC));
    assert!(!survivors.topics("--list").contains("later"));

    drop(original);
    bucket.objects("backup").iter().filter(|key| key.contains("/packs/")).for_each(|key| bucket.overwrite(key, "rot"));
    restored.kubectl("delete kfc demo --cascade=foreground");
    restored.kubectl("delete pvc --all");
    spec["restore"]["time"] = json!(time);
    restored.apply(&KafkaCluster::manifest("demo", &spec));
    fails_for("damaged");
}
