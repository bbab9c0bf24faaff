//! `spec.tieredStorage`: its settings, its keys, its owner, and the edits that would lose tiered records.

use kraftd_wire::NodeId;
use kube::ResourceExt;
use kube::core::Selector;
use serde_json::{Value, json};

use super::world::World;
use crate::model::objects;
use crate::observe::Phase;
use crate::observe::stores::Keys;
use crate::plan::Action;
use crate::settings::TIERING_TOPIC;
use crate::volume::Order;

const KEY: &str = "AWS_ACCESS_KEY_ID";

pub fn store(path: &str) -> Value {
    json!({"url": format!("s3://kafka/{path}"), "endpoint": "http://s3.storage.svc:8333", "secretName": "s3"})
}

pub fn with_keys(spec: Value) -> World {
    let mut world = World::new(spec);
    world.buckets.put_secret("s3", KEY, "first");
    world
}

/// With the tiered topic `orders`.
fn tiering() -> World {
    let mut world = with_keys(json!({"replicas": 3, "tieredStorage": store("demo")}));
    world.settle();
    world.add_partition("orders", &[0, 1, 2], 2);
    world.kafka.tiered.insert("orders".to_owned());
    world.settle();
    world.assert("TieringHealthy", "True Healthy", "s3://kafka/demo");
    assert_eq!(restarted(&mut world), [0; 0]);
    world
}

/// Since the last call.
pub fn restarted(world: &mut World) -> Vec<i32> {
    let mut nodes = world.nodes_with(&Action::EvictPod);
    world.history.clear();
    nodes.sort_unstable();
    nodes
}

fn urls(world: &World) -> Vec<&str> {
    let mut urls = Vec::from_iter(world.buckets.tiered_to.values().map(String::as_str));
    urls.dedup();
    urls
}

/// As a backup tool leaves it: all is as it was, but for the UIDs and the status.
pub fn copy_volumes(world: &mut World, namespace: &str) {
    world.cluster.metadata.namespace = Some(namespace.to_owned());
    world.cluster.status = None;
    world.volumes.values_mut().for_each(|volume| volume.uid += "-copy");
    world.pods.clear();
    world.kafka.leader = None;
}

#[test]
fn brokers_get_the_plugins_settings_and_controllers_only_the_switch() {
    let layout = tiering().plan().layout.unwrap();
    let settings = |node| {
        let properties = layout.properties(NodeId(node));
        let own = properties.iter().filter(|(key, _)| key.starts_with("rsm.") || key.contains("remote.log"));
        Vec::from_iter(own.map(|(key, value)| format!("{key}={value}")))
    };
    assert_eq!(settings(9000), ["remote.log.storage.system.enable=true"]);
    for expected in [
        "remote.log.metadata.manager.listener.name=REPLICATION",
        "remote.log.storage.manager.class.path=/opt/kafka/tiered-storage/*",
        "rlmm.config.remote.log.metadata.common.client.ssl.keystore.location=/etc/kraftd-tls/node.pem",
        "rlmm.config.remote.log.metadata.topic.replication.factor=3",
        "rsm.config.key.prefix=demo/",
        "rsm.config.storage.backend.class=io.aiven.kafka.tieredstorage.storage.s3.S3Storage",
        "rsm.config.storage.s3.bucket.name=kafka",
        "rsm.config.storage.s3.endpoint.url=http://s3.storage.svc:8333",
        "rsm.config.storage.s3.path.style.access.enabled=true",
    ] {
        assert!(settings(0).iter().any(|it| it == expected), "{expected} is not in {:#?}", settings(0));
    }
    let keys = |node| {
        let pod = objects::pod::pod(&layout, NodeId(node), &Order::Inspect, &Default::default());
        json!(pod.spec.unwrap().containers[0].env_from)
    };
    assert_eq!([keys(0), keys(9000)], [json!([{"secretRef": {"name": "s3"}}]), Value::Null]);
}

#[test]
fn the_settings_of_every_cloud_are_ones_that_a_node_starts_with() {
    for url in ["s3://kafka", "gs://kafka/a/b/", "az://kafka/a"] {
        let mut world = World::new(json!({"replicas": 1, "tieredStorage": {"url": url}}));
        world.settle();
        world.assert("Ready", "True Ready", "");
        assert_eq!(world.plan().warnings.iter().find(|it| it.contains("config")), None);
    }
}

#[test]
fn a_running_cluster_gets_tiering_in_one_roll_and_a_new_key_in_one_of_its_brokers() {
    let mut world = World::dedicated();
    world.buckets.put_secret("s3", KEY, "first");
    world.edit(json!({"tieredStorage": store("demo")}));
    world.settle();
    assert_eq!(restarted(&mut world), [0, 1, 2, 9000, 9001, 9002]);
    world.assert("TieringHealthy", "True Healthy", "");

    world.buckets.put_secret("s3", KEY, "second");
    world.settle();
    assert_eq!(restarted(&mut world), [0, 1, 2]);
}

#[test]
fn a_secret_that_cannot_log_in_restarts_nothing_and_founds_nothing() {
    let mut world = tiering();
    world.buckets.secrets.insert("s3".to_owned(), Keys::Missing);
    world.settle();
    world.assert("Stalled", "True SecretUnusable", "s3, for s3://kafka/demo, does not exist");
    world.buckets.put_secret("s3", "accessKey", "second");
    world.edit(json!({"restartedAt": "noon"}));
    world.settle();
    world.assert("Stalled", "True SecretUnusable", KEY);
    assert_eq!(restarted(&mut world), [0; 0]);

    let mut new = World::new(json!({"replicas": 3, "tieredStorage": store("demo")}));
    new.buckets.secrets.insert("s3".to_owned(), Keys::Missing);
    new.settle();
    new.assert("Stalled", "True SecretUnusable", "");
    assert!(new.volumes.is_empty());
}

#[test]
fn disks_keep_an_hour_unless_the_spec_keeps_less_or_says_otherwise() {
    let mut world = tiering();
    let mut local = |config: Value| {
        world.edit(json!({"config": config}));
        world.settle();
        world.kafka.defaults.get("log.local.retention.ms").cloned()
    };
    assert_eq!(local(json!({"log.retention.ms": -1})).unwrap(), "3600000");
    assert_eq!(local(json!({"log.retention.minutes": 10})), None);
    assert_eq!(local(json!({"log.local.retention.ms": 5})).unwrap(), "5");
}

#[test]
fn new_replicas_skip_what_is_tiered_only_while_every_broker_is_kraftd() {
    let skips = |world: &World| world.kafka.defaults.contains_key("follower.fetch.last.tiered.offset.enable");
    let mut world = tiering();
    assert!(skips(&world));
    world.edit(json!({"images": {"apacheKafka": "own:1"}, "nodes": [{"id": 1, "engine": "ApacheKafka"}]}));
    world.settle();
    assert!(!skips(&world));

    let mut old = with_keys(json!({"replicas": 3, "metadataVersion": "4.1-IV1", "tieredStorage": store("demo")}));
    old.settle();
    assert!(!skips(&old));
}

#[test]
fn config_may_tune_the_plugin_but_not_point_it_elsewhere() {
    let mut world = tiering();
    world.edit(json!({"config": {"rsm.config.key.prefix": "other/"}}));
    world.settle();
    world.assert("Stalled", "True InvalidConfig", "rsm.config.key.prefix: it follows from spec.tieredStorage");
    world.edit(json!({"config": {"rsm.config.storage.aws.secret.access.key": "x"}}));
    world.settle();
    world.assert("Stalled", "True InvalidConfig", "it is a secret");
    assert_eq!(restarted(&mut world), [0; 0]);

    world.edit(json!({"config": {"rsm.config.chunk.size": 1 << 20}}));
    world.settle();
    assert!(restarted(&mut world).starts_with(&[0, 1, 2]));
    assert_eq!(world.plan().layout.unwrap().properties(NodeId(0)).get("rsm.config.chunk.size"), Some("1048576"));
}

#[test]
fn the_official_image_of_apache_kafka_is_known_to_lack_the_plugin() {
    let mut world = World::running(json!({"replicas": 3, "engine": "ApacheKafka"}));
    world.edit(json!({"tieredStorage": {"url": "s3://kafka/demo"}}));
    world.settle();
    world.assert("Stalled", "True ImageCannotTier", "/opt/kafka/tiered-storage");
    world.assert("TieringHealthy", "Unknown NotApplied", "");
    assert_eq!(restarted(&mut world), [0; 0]);

    let mut world = tiering();
    world.edit(json!({"engine": "ApacheKafka"}));
    world.settle();
    world.assert("Stalled", "True InvalidPod", "/opt/kafka/tiered-storage");
    assert_eq!(restarted(&mut world), [0; 0]);
}

#[test]
fn a_store_that_is_down_shows_and_holds_no_roll_up() {
    let mut world = tiering();
    world.buckets.are_down = true;
    world.edit(json!({"restartedAt": "noon"}));
    world.settle();
    world.assert(
        "TieringHealthy",
        "False StoreFailing",
        "demo-broker-0, demo-broker-1, demo-broker-2: The store gives",
    );
    world.assert("Ready", "True Ready", "");
    assert_eq!(restarted(&mut world).len(), 6);
}

#[test]
fn tiering_stays_for_as_long_as_a_topic_uses_it() {
    let mut world = tiering();
    world.edit(json!({"tieredStorage": null}));
    world.pods.remove(&NodeId(0));
    world.settle();
    world.assert("Stalled", "True TieringInUse", "s3://kafka/demo: orders");
    assert_eq!(world.buckets.tiered_to.len(), 3);

    world.kafka.tiered.clear();
    world.run_until(|world| world.buckets.tiered_to.len() == 2);
    world.kafka.tiered.insert("late".to_owned());
    world.settle();
    world.assert("Stalled", "True TieringInUse", "late");
    assert_eq!(world.buckets.tiered_to.len(), 3);

    world.kafka.tiered.clear();
    world.settle();
    world.assert("Ready", "True Ready", "");
    assert!(world.buckets.tiered_to.is_empty() && !world.kafka.defaults.contains_key("log.local.retention.ms"));
    assert_eq!(world.cluster.status.unwrap().condition("TieringHealthy"), None);
}

#[test]
fn a_path_with_records_is_left_only_once_a_person_has_copied_them() {
    let mut world = tiering();
    world.edit(json!({"tieredStorage": store("new")}));
    world.settle();
    world.assert("Stalled", "True TieringInUse", "orders");
    assert_eq!(urls(&world), ["s3://kafka/demo"]);

    let message = world.condition("Stalled").1;
    let (key, value) = message.trim_end_matches('`').rsplit(' ').next().unwrap().split_once('=').unwrap();
    world.cluster.annotations_mut().insert(key.to_owned(), value.to_owned());
    assert_eq!(world.plan().mishaps[0].reason, "TieringMoved");
    world.settle();
    world.assert("TieringHealthy", "True Healthy", "s3://kafka/new");
    assert_eq!(urls(&world), ["s3://kafka/new"]);

    world.edit(json!({"tieredStorage": {"url": "s3://kafka/new", "endpoint": "https://other.example"}}));
    world.settle();
    world.assert("Stalled", "True TieringInUse", "");
}

#[test]
fn a_path_that_never_worked_can_be_corrected() {
    let mut world = with_keys(json!({"replicas": 3, "tieredStorage": store("typo")}));
    world.buckets.are_down = true;
    world.kafka.tiered.insert("orders".to_owned());
    world.settle();
    world.edit(json!({"tieredStorage": store("demo")}));
    world.settle();
    assert_eq!(urls(&world), ["s3://kafka/demo"]);
}

#[test]
fn a_copy_stalls_until_it_has_a_path_of_its_own_wherever_it_is_restored() {
    for (namespace, keeps_annotations) in [("drill", true), ("test", true), ("test", false)] {
        let mut world = tiering();
        copy_volumes(&mut world, namespace);
        for volume in world.volumes.values_mut().filter(|_| !keeps_annotations) {
            volume.record = None;
            volume.ledger = None;
        }
        world.settle();
        world.assert("Stalled", "True NotOwner", "tieredStorage.url must be a path of this cluster's own");
        world.assert("TieringHealthy", "False NotOwner", "");

        world.edit(json!({"tieredStorage": store("copy")}));
        world.settle();
        world.assert("Ready", "True Ready", "");
        world.assert("TieringHealthy", "True Healthy", "s3://kafka/copy");
    }
}

#[test]
fn a_pod_that_is_restored_with_its_order_does_not_serve_as_the_owner() {
    let mut world = tiering();
    let pods = world.pods.clone();
    copy_volumes(&mut world, "test");
    world.pods = pods;
    for pod in world.pods.values_mut() {
        pod.uid += "-copy";
        pod.phase = Phase::Starting;
    }
    world.tick();
    assert!((0..3).all(|broker| !world.is_ready(NodeId(broker))));
    world.settle();
    world.assert("Stalled", "True NotOwner", "");
}

#[test]
fn the_path_stays_with_a_cluster_that_is_made_again_or_has_every_disk_replaced_in_turn() {
    let mut world = tiering();
    world.cluster.status = None;
    world.pods.clear();
    world.kafka.leader = None;
    world.settle();
    for node in world.node_ids() {
        world.lose_claim(node);
        world.settle();
    }
    world.assert("Ready", "True Ready", "");
    world.assert("TieringHealthy", "True Healthy", "");
}

#[test]
fn the_topic_of_the_tierings_metadata_follows_the_number_of_brokers() {
    let config = json!({"default.replication.factor": 1, "min.insync.replicas": 1});
    let mut world = with_keys(json!({"replicas": 1, "config": config, "tieredStorage": store("demo")}));
    world.settle();
    (0..6).for_each(|_| world.add_partition(TIERING_TOPIC, &[0], 1));
    for (brokers, factor, min_isr) in [(4, 3, 2), (3, 3, 2), (2, 2, 1), (5, 3, 2), (1, 1, 1)] {
        world.edit(json!({"replicas": brokers}));
        world.settle();
        world.assert("Ready", "True Ready", "");
        assert_eq!(world.buckets.tiered_to.keys().filter(|&&it| world.is_ready(it)).count(), brokers);
        assert!(world.partitions.iter().all(|it| it.replicas.len() == factor && it.min_isr == min_isr), "{brokers}");
        assert_eq!(restarted(&mut world), [0; 0]);
    }
}

#[test]
fn confined_brokers_are_let_through_to_their_store_and_no_further() {
    let last_rules = |store: Value, count: usize| {
        let mut world = with_keys(json!({"replicas": 1, "tieredStorage": store}));
        world.site.confined = vec![Selector::default()];
        let policies = objects::policies::policies(&world.plan().layout.unwrap(), &[].into(), &[], &Default::default());
        let rules = policies[1].spec.clone().unwrap().egress.unwrap();
        assert_eq!(rules.len(), 3 + count);
        json!(rules[3..])
    };
    let storage = json!({"matchLabels": {"kubernetes.io/metadata.name": "storage"}});
    assert_eq!(last_rules(store("demo"), 1), json!([{"to": [{"namespaceSelector": storage}]}]));
    let outside = json!({"url": "s3://kafka", "endpoint": "https://s3.example:9000", "secretName": "s3"});
    assert_eq!(last_rules(outside, 1), json!([{"ports": [{"port": 9000}]}]));
    assert_eq!(last_rules(json!({"url": "s3://kafka"}), 2)[0], json!({"ports": [{"port": 443}]}));
}
