//! The procedures of docs/disaster-recovery.md.

use kraftd_e2e::kcat;
use kraftd_e2e::kubernetes::{Backup, Clients, KafkaCluster, Namespace, PutBack, in_time, text};
use kraftd_e2e::numbered::Read;
use serde_json::{Value, json};

use crate::kubernetes::security::{is_answered, trusting};
use crate::kubernetes::{TOPIC, assert_unharmed, combined, dedicated, resources, steady_load, write};

const VOTERS: [i64; 3] = [9000, 9001, 9002];

/// Waits for a stall that has a command, and runs it.
pub fn follow_advice(cluster: &KafkaCluster, reason: &str) -> String {
    let command = in_time("the stall gives a command", || {
        let message = cluster.wait_for("Stalled", "True", reason);
        message.split('`').nth(1).map(str::to_owned).ok_or(message)
    });
    cluster.kubectl(command.strip_prefix("kubectl").unwrap());
    command
}

pub fn wait_for_new_quorum(cluster: &KafkaCluster) {
    in_time("the quorum has been founded anew", || !cluster.events("RecoveringQuorum").is_empty());
    in_time("the voters are back", || cluster.status()["quorum"]["voters"] == json!(VOTERS));
    cluster.wait_until_settled();
}

fn open_to_all(namespace: &Namespace) {
    let spec = json!({"podSelector": {}, "ingress": [{}]});
    let metadata = json!({"name": "open"});
    namespace.apply(
        &json!({"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": metadata, "spec": spec}),
    );
}

fn restored(mut spec: Value) -> Value {
    spec["bootstrap"] = json!("Never");
    spec
}

fn addresses(clients: &Clients) -> Vec<String> {
    let brokers = clients.metadata(TOPIC)["brokers"].take();
    let mut addresses = Vec::from_iter(brokers.as_array().unwrap().iter().map(|it| text(it, "/name").to_owned()));
    addresses.sort();
    addresses
}

#[test]
fn a_drill_beside_the_original_forms_by_itself_and_neither_reaches_the_other() {
    let original = KafkaCluster::start(&dedicated());
    open_to_all(&original);
    let clients = Clients::start(&original);
    let producer = steady_load(&clients);
    let before_backup = clients.read(TOPIC);
    let backup = Backup::take(&original);
    let processes = original.processes();
    let own_addresses = addresses(&clients);

    let namespace = Namespace::create();
    open_to_all(&namespace);
    backup.to(&namespace).secrets(&backup.secrets()).volumes(&backup.nodes(), PutBack::Claim);
    let copy = KafkaCluster::create_in(namespace, &restored(dedicated()));
    copy.wait_until_settled();
    assert_eq!(copy.status()["quorum"]["voters"], json!(VOTERS));
    let drill = Clients::start(&copy);
    let copied = drill.read(TOPIC);
    assert!(before_backup.iter().all(|record| copied.contains(record)));
    assert_eq!(
        addresses(&drill),
        Vec::from_iter(own_addresses.iter().map(|it| it.replace(&original.name, &copy.name)))
    );
    assert_eq!(copy.secret("demo-ca", "ca.crt"), original.secret("demo-ca", "ca.crt"));

    let gets_in = |from: &KafkaCluster| {
        let store = from.secret("demo-broker-0-tls", "node.pem");
        let (key, chain) = store.split_at(store.find("-----BEGIN CERTIFICATE").unwrap());
        let mut settings = trusting(original.secret("demo-broker-0-tls", "node-ca.crt"));
        settings.extend([("ssl.key.pem", key.to_owned()), ("ssl.certificate.pem", chain.to_owned())]);
        is_answered(&drill, &format!("demo-controller-9000.{}.svc:9090", original.name), &settings)
    };
    assert!(gets_in(&original) && !gets_in(&copy));
    assert_eq!((original.processes(), addresses(&clients)), (processes, own_addresses));
    assert_unharmed(producer, &clients);
}

/// Snapshots of running brokers look like a crash, so Kafka waits for the one that is missing.
#[test]
fn a_copy_that_lacks_one_brokers_volume_keeps_the_records_of_the_others() {
    let original = KafkaCluster::start(&combined());
    let written = write(&Clients::start(&original), 1_000);
    let backup = Backup::take(&original);
    drop(original);

    let namespace = Namespace::create();
    backup.to(&namespace).secrets(&backup.secrets()).volumes(&[0, 1], PutBack::BareClaim);
    let copy = KafkaCluster::create_in(namespace, &restored(combined()));
    follow_advice(&copy, "WaitingForVolumes");
    follow_advice(&copy, "DataLoss");
    copy.wait_until_settled();
    written.check(&Clients::start(&copy).read(TOPIC));
}

#[test]
fn bare_claims_form_under_another_name_after_the_original_has_gone() {
    let original = KafkaCluster::start(&combined());
    let clients = Clients::start(&original);
    let written = write(&clients, 1_000);
    let backup = Backup::take(&original);
    original.kubectl("delete kfc demo --cascade=foreground");

    let restore = backup.to(&original).named("copy");
    restore.secrets(&["demo-client-ca", "demo-node-ca"]).volumes(&backup.nodes(), PutBack::BareClaim);
    original.apply(&KafkaCluster::manifest("copy", &restored(combined())));
    original.kubectl("wait kfc/copy --for condition=Ready --timeout 170s");
    let read = clients.kcat(&kcat::read_arguments("copy-bootstrap:9092", TOPIC), &[]);
    written.check(&Read::parse_all(&read.stdout));
    let claims = original.list("pvc -l kraftd.io/cluster=copy");
    let spared =
        |claim: &&Value| text(claim, "/metadata/annotations/argocd.argoproj.io~1sync-options").contains("Prune=false");
    assert_eq!(claims.iter().filter(spared).count(), 3);
}

#[test]
fn a_kafka_topic_that_an_empty_cluster_had_first_takes_over_the_restored_topic() {
    let original = KafkaCluster::start(&combined());
    let written = write(&Clients::start(&original), 1_000);
    let backup = Backup::take(&original);
    drop(original);

    let cluster = KafkaCluster::start(&combined());
    let first = resources::apply(&cluster, "KafkaTopic", TOPIC, json!({}), "Ready")["topicId"].take();
    cluster.kubectl("delete kfc demo --cascade=foreground");
    cluster.kubectl("delete pvc,secrets -l kraftd.io/cluster=demo");
    backup.to(&cluster).secrets(&backup.secrets()).volumes(&backup.nodes(), PutBack::Claim);
    cluster.apply(&KafkaCluster::manifest("demo", &restored(combined())));
    cluster.wait_until_settled();
    let topic = format!("kft/{TOPIC}");
    in_time("the restored topic is taken over", || cluster.get(&topic)["status"]["topicId"] != first);
    resources::wait_for(&cluster, &topic, "Ready");
    written.check(&Clients::start(&cluster).read(TOPIC));
}

#[test]
fn a_cluster_goes_back_to_its_backup_in_place() {
    let cluster = KafkaCluster::start(&combined());
    let clients = Clients::start(&cluster);
    let written = write(&clients, 1_000);
    let backup = Backup::take(&cluster);
    clients.topics(&format!("--delete --topic {TOPIC}"));

    cluster.edit(&json!({"stopped": true}));
    cluster.wait_for("Ready", "False", "Stopped");
    backup.to(&cluster).volumes(&backup.nodes(), PutBack::Claim);
    cluster.edit(&json!({"stopped": false}));
    cluster.wait_until_settled();
    written.check(&clients.read(TOPIC));
    assert_eq!(cluster.events("RecoveringQuorum"), [""; 0]);
}

#[test]
fn older_voters_that_are_restored_for_a_lost_quorum_cost_no_topic() {
    let cluster = KafkaCluster::start(&dedicated());
    cluster.wait_until_settled();
    let backup = Backup::take(&cluster);
    let clients = Clients::start(&cluster);
    let written = write(&clients, 1_000);
    cluster.kubectl("delete pvc,pods -l kraftd.io/pool=controller");
    cluster.wait_for("Stalled", "True", "QuorumLost");

    backup.to(&cluster).volumes(&VOTERS, PutBack::Claim);
    assert!(follow_advice(&cluster, "MetadataOlder").contains("data-demo-broker-"));
    wait_for_new_quorum(&cluster);
    written.check(&clients.read(TOPIC));
}

/// Only the container restarts, so nothing is compared beforehand, and the brokers meet the older quorum.
#[test]
fn older_files_under_a_lone_voter_cost_no_topic() {
    let cluster = KafkaCluster::start(&json!({"replicas": 2}));
    cluster.wait_until_settled();
    let backup = Backup::take(&cluster);
    let clients = Clients::start(&cluster);
    let written = write(&clients, 1_000);

    backup.to(&cluster).volumes(&[9000], PutBack::Files);
    let stall = || cluster.wait_for("Stalled", "True", "MetadataOlder");
    in_time("every broker has stopped", || stall().contains("data-demo-broker-0, data-demo-broker-1"));
    follow_advice(&cluster, "MetadataOlder");
    in_time("the quorum has been founded anew", || !cluster.events("RecoveringQuorum").is_empty());
    cluster.wait_until_settled();
    written.check(&clients.read(TOPIC));
}
