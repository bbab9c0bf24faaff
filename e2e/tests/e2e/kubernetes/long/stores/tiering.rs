//! The tasks of docs/kubernetes-tiering.md.

use kraftd_e2e::kubernetes::{Backup, Bucket, Clients, KafkaCluster, PutBack, apache_kafka_image, in_time, text};
use kraftd_e2e::numbered::Report;
use serde_json::{Value, json};

use super::backups::next_point;
use super::{confined, follow};
use crate::kubernetes::tools::shown;
use crate::kubernetes::{TOPIC, resources};

const METADATA: &str = "__remote_log_metadata";

/// One broker, which looks for segments to copy and to delete twice a second.
fn brisk(store: Value) -> Value {
    let config = json!({
        "remote.log.manager.task.interval.ms": 500,
        "log.retention.check.interval.ms": 500,
        "log.initial.task.delay.ms": 500,
        "log.cleaner.dedupe.buffer.size": 8 << 20,
        "rlmm.config.remote.log.metadata.topic.num.partitions": 3,
    });
    json!({"replicas": 1, "controllers": {"combined": true}, "config": config, "tieredStorage": store})
}

fn create_tiered_topic(cluster: &KafkaCluster) {
    let config = json!({"remote.storage.enable": true, "local.retention.ms": 1000});
    resources::apply(cluster, "KafkaTopic", TOPIC, json!({"partitions": 2, "config": config}), "Ready");
}

/// The first offset that is on a broker's disk.
fn local_start(clients: &Clients) -> u64 {
    let line = clients.tool("GetOffsetShell", &format!("--topic-partitions {TOPIC}:0 --time earliest-local"));
    line.trim().rsplit(':').next().unwrap().parse().unwrap_or(0)
}

/// Waits until the records have left the disk.
fn write_history(clients: &Clients) -> Report {
    let report = clients.produce(TOPIC, |load| load.records(2000)).finish();
    in_time("the records are tiered, and gone from the disk", || local_start(clients) == 1000);
    report
}

fn replicas(clients: &Clients, topic: &str) -> Vec<usize> {
    let partitions = clients.metadata(topic)["topics"][0]["partitions"].take();
    partitions.as_array().unwrap().iter().map(|it| it["isrs"].as_array().unwrap().len()).collect()
}

#[test]
fn tiered_records_outlast_scaling_wrong_keys_and_careless_edits() {
    let bucket = Bucket::start();
    let cluster = KafkaCluster::create_in(confined(&bucket), &brisk(bucket.store("demo")));
    cluster.wait_for("TieringHealthy", "True", "Healthy");
    let clients = Clients::start(&cluster);
    create_tiered_topic(&cluster);
    let written = write_history(&clients);
    assert!(bucket.objects("demo").iter().any(|key| key.ends_with(".rsm-manifest")));
    assert!(shown(&cluster, "status").contains("Tiering     The brokers tier to s3://bucket/demo"));
    shown(&cluster, "doctor");

    let first = cluster.processes();
    cluster.edit(&json!({"replicas": 3}));
    in_time("the tiering's own topic has three replicas", || replicas(&clients, METADATA) == [3; 3]);
    cluster.wait_for("Rebalancing", "False", "Idle");
    written.check(&clients.read(TOPIC));
    cluster.edit(&json!({"replicas": 1}));
    in_time("two brokers have left", || cluster.processes() == first);
    assert_eq!(replicas(&clients, METADATA), [1; 3]);

    bucket.give_secret_key(&cluster, "wrong");
    cluster.wait_for("TieringHealthy", "False", "StoreFailing");
    cluster.wait_until_ready();
    bucket.give_keys(&cluster);
    cluster.wait_for("TieringHealthy", "True", "Healthy");

    bucket.set_reachable(false);
    cluster.kubectl("delete pod demo-broker-0");
    cluster.wait_for("TieringHealthy", "False", "StoreFailing");
    cluster.wait_until_ready();
    bucket.set_reachable(true);
    cluster.wait_for("TieringHealthy", "True", "Healthy");

    let processes = cluster.processes();
    cluster.edit(&json!({"tieredStorage": null}));
    assert!(cluster.wait_for("Stalled", "True", "TieringInUse").contains(TOPIC));
    cluster.edit(&json!({"tieredStorage": bucket.store("moved")}));
    let advice = cluster.wait_for("Stalled", "True", "TieringInUse");
    assert_eq!(cluster.processes(), processes);
    bucket.copy("demo", "moved");
    follow(&cluster, &advice);
    in_time("it tiers to the new path", || cluster.wait_for("TieringHealthy", "True", "Healthy").ends_with("/moved"));
    written.check(&clients.read(TOPIC));
}

#[test]
fn a_copy_of_the_volumes_leaves_the_originals_objects_alone_until_it_has_its_own() {
    let bucket = Bucket::start();
    let spec = brisk(bucket.store("demo"));
    let original = KafkaCluster::create_in(confined(&bucket), &spec);
    original.wait_until_ready();
    let clients = Clients::start(&original);
    create_tiered_topic(&original);
    let written = write_history(&clients);
    let volumes = Backup::take(&original);
    let objects = bucket.objects("demo");

    let namespace = confined(&bucket);
    volumes.to(&namespace).secrets(&volumes.secrets()).volumes(&volumes.nodes(), PutBack::Claim);
    let copy = KafkaCluster::create_in(namespace, &spec);
    copy.wait_for("Stalled", "True", "NotOwner");
    copy.wait_for("Available", "True", "Available");
    bucket.copy("demo", "copy");
    copy.edit(&json!({"tieredStorage": bucket.store("copy")}));
    copy.wait_for("TieringHealthy", "True", "Healthy");
    copy.wait_until_ready();
    let drill = Clients::start(&copy);
    written.check(&drill.read(TOPIC));
    drill.topics(&format!("--delete --topic {TOPIC}"));
    in_time("the copy deletes its own segments", || !bucket.objects("copy").iter().any(|key| key.ends_with(".log")));
    assert_eq!(bucket.objects("demo"), objects);

    original.kubectl("delete kfc demo --cascade=foreground");
    original.apply(&KafkaCluster::manifest("demo", &spec));
    original.wait_for("TieringHealthy", "True", "Healthy");
    written.check(&clients.read(TOPIC));
}

/// Maven has the plug-in without its S3 back end, so the segments go to the volume. The path is claimed in the bucket.
#[test]
fn apache_kafka_tiers_with_the_operators_settings_and_starts_only_as_the_owner() {
    let bucket = Bucket::start();
    let backend = "io.aiven.kafka.tieredstorage.storage.filesystem.FileSystemStorage";
    let overrides = format!(
        "--override rsm.config.storage.backend.class={backend} --override rsm.config.storage.root=/var/lib/kraftd"
    );
    let mut spec = brisk(bucket.store("demo"));
    spec["engine"] = json!("ApacheKafka");
    spec["images"] = json!({"apacheKafka": apache_kafka_image()});
    spec["authorization"] = json!({"superUsers": ["User:ANONYMOUS"]});
    spec["podTemplate"] = json!({"env": [{"name": "TEST_OVERRIDES", "value": overrides}]});
    let cluster = KafkaCluster::create_in(confined(&bucket), &spec);
    cluster.wait_for("TieringHealthy", "True", "Healthy");
    let clients = Clients::start(&cluster);
    create_tiered_topic(&cluster);
    let written = write_history(&clients);
    cluster.edit(&json!({"backup": bucket.store("backup")}));
    next_point(&cluster);
    assert!(shown(&cluster, "backup list").lines().any(|line| line.starts_with(TOPIC) && line.ends_with("2000")));
    cluster.edit(&json!({"backup": null}));
    cluster.kubectl("wait pod/demo-backup secret/demo-backup-tls --for delete --timeout 1m");

    // The plug-in cannot make a topic's folder where a file has its name.
    let config = json!({"remote.storage.enable": true, "segment.bytes": 1 << 20});
    let status = resources::apply(&cluster, "KafkaTopic", "blocked", json!({"config": config}), "Ready");
    cluster.on_volume(0, &format!(": >demo/blocked-{}", text(&status, "/topicId")));
    clients.tool("ProducerPerformance", "--topic blocked --num-records 8 --record-size 900000 --throughput -1");
    assert!(cluster.wait_for("TieringHealthy", "False", "CopiesBehind").contains("blocked-0"));
    cluster.on_volume(0, "rm demo/blocked-*");
    cluster.wait_for("TieringHealthy", "True", "Healthy");

    bucket.set_reachable(false);
    cluster.kubectl("delete pod demo-broker-0");
    cluster.wait_for("TieringHealthy", "False", "StoreFailing");
    cluster.wait_until_ready();
    written.check(&clients.read(TOPIC));
    bucket.set_reachable(true);

    let volumes = Backup::take(&cluster);
    cluster.kubectl("delete kfc demo --cascade=foreground");
    volumes.to(&cluster).volumes(&volumes.nodes(), PutBack::Claim);
    cluster.apply(&KafkaCluster::manifest("demo", &spec));
    cluster.wait_for("Stalled", "True", "NotOwner");
    assert!(!cluster.kubectl("logs demo-broker-0").contains("kafka.Kafka"));
    assert_eq!(text(&cluster.status(), "/nodes/0/state"), "Starting");

    let hidden = json!({
        "volumes": [{"name": "nothing", "emptyDir": {}}],
        "volumeMounts": [{"name": "nothing", "mountPath": "/opt/kafka/tiered-storage"}],
    });
    cluster.edit(&json!({"tieredStorage": bucket.store("own"), "podTemplate": hidden}));
    assert!(cluster.wait_for("Stalled", "True", "PodFailing").contains("the jars of Aiven's plug-in"));
    cluster.edit(&json!({"podTemplate": {"volumes": null, "volumeMounts": null}}));
    cluster.wait_for("TieringHealthy", "True", "Healthy");
}
