//! From the last release to today's chart and image, by the steps of CHANGELOG.md.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use kraftd_e2e::kubernetes::{
    Clients, KafkaCluster, Namespace, OPERATOR_NAMESPACE, active_operator, helm, in_time, kubectl, text,
};
use kraftd_e2e::{attempt, e2e_dir, run};
use serde_json::{Value, json};

use super::chart::Reinstall;
use crate::kubernetes::security::{add_user, as_certificate, by_password, load_as};
use crate::kubernetes::{TOPIC, assert_unharmed, dedicated};

const USERS: [&str; 3] = ["ann", "bob", "eve"];

/// Waits until no other operator is left. `values` is Helm's flag for what becomes of the earlier ones.
fn install(chart: &Path, image: &str, values: &str) {
    let (repository, tag) = image.rsplit_once(':').unwrap();
    let set = format!("image.repository={repository},image.tag={tag}");
    run(helm("upgrade").arg(chart).args(["--wait", values, "--set", &set]));
    let line = format!("get pods -n {OPERATOR_NAMESPACE} -o jsonpath={{.items[*].spec.containers[0].image}}");
    in_time("only that operator runs", || run(&mut kubectl(&line)).split(' ').all(|it| it == image));
    active_operator();
}

fn resource(kind: &str, name: &str, mut spec: Value) -> Value {
    spec["cluster"] = json!({"name": "demo"});
    json!({"apiVersion": "kraftd.io/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn listeners(peers: &Value) -> Value {
    json!([
        {"name": "plain", "port": 9092, "networkPolicyPeers": peers},
        {"name": "scram", "port": 9093, "type": "NodePort", "tls": {}, "authentication": {"type": "Scram"}},
        {"name": "mutual", "port": 9094, "tls": {}, "authentication": {"type": "Tls"}},
        // Today's rules would refuse this one as a new listener.
        {"name": "open", "port": 9095, "type": "NodePort"},
    ])
}

fn found_cluster() -> KafkaCluster {
    let mut spec = dedicated();
    spec["listeners"] = listeners(&Value::Null);
    spec["authorization"] = json!({"superUsers": ["User:ANONYMOUS"]});
    let cluster = KafkaCluster::start(&spec);
    add_user(&cluster, "ann", "Scram");
    add_user(&cluster, "bob", "Tls");
    cluster.kubectl("create secret generic given --from-literal=password=chosen");
    let acls = json!([{"resource": {"type": "Topic", "name": TOPIC}, "operations": ["Read"]}]);
    let authentication = json!({"type": "Scram", "passwordSecret": {"name": "given"}});
    cluster.apply(&resource("KafkaUser", "eve", json!({"authentication": authentication, "acls": acls})));
    cluster.apply(&resource("KafkaTopic", TOPIC, json!({"partitions": 6})));
    cluster.kubectl("wait kfu,kft --all --for condition=Ready --timeout 120s");
    cluster.wait_until_settled();
    cluster
}

/// All that a client has been given: the addresses, and each user's Secret.
fn handed_out(cluster: &KafkaCluster) -> BTreeMap<String, Value> {
    let secrets = USERS.map(|user| {
        let mut entries = cluster.get(&format!("secret/{user}"))["data"].take();
        // The release has the address only in client.properties.
        entries["bootstrap.servers"] = Value::Null;
        (user.to_owned(), entries)
    });
    let services = cluster.list("services").into_iter().map(|it| {
        let ports = it["spec"]["ports"].as_array().unwrap().iter().map(|port| port["nodePort"].clone());
        let node_ports = Vec::from_iter(ports.filter(|port| !port.is_null()));
        (text(&it, "/metadata/name").to_owned(), json!([it["spec"]["clusterIP"], node_ports]))
    });
    let status = ["clusterId", "listeners"].map(|field| (field.to_owned(), cluster.status()[field].take()));
    secrets.into_iter().chain(services).chain(status).collect()
}

/// Edits that restart nothing, and whose conditions show that the operator of the moment has been through everything.
fn assert_all_is_reconciled(cluster: &KafkaCluster, round: u64) {
    cluster.edit(&json!({"rebalance": {"bytesPerSecond": format!("{round}0Mi")}}));
    for user in USERS {
        let patch = json!({"spec": {"quotas": {"consumerByteRate": round << 30}}});
        cluster.kubectl(&format!("patch kfu/{user} --type merge --patch {patch}"));
    }
    let patch = json!({"spec": {"config": {"segment.ms": round * 3_600_000}}});
    cluster.kubectl(&format!("patch kft/{TOPIC} --type merge --patch {patch}"));
    cluster.wait_until_settled();
    cluster.kubectl("wait kfu,kft --all --for condition=Ready --timeout 120s");
}

/// A client of the listener without a login, in a namespace of its own.
fn start_neighbour(cluster: &KafkaCluster) -> Namespace {
    let namespace = Namespace::create();
    let model = cluster.get("pod/clients")["spec"]["containers"][0].take();
    let container = json!({"name": "kcat", "image": model["image"], "securityContext": model["securityContext"]});
    namespace.apply(
        &json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "kcat"}, "spec": {"containers": [container]}}),
    );
    namespace.kubectl("wait pod/kcat --for condition=Ready --timeout 2m");
    namespace
}

#[test]
fn the_last_release_is_upgraded_with_no_restart_until_the_image_is_edited_and_with_nothing_lost() {
    let release = run(&mut Command::new(e2e_dir().join("kubernetes/release")));
    let image = text(&active_operator(), "/spec/containers/0/image").to_owned();
    let old_image = image.replace("/kraftd:", "/kraftd-release:");
    let _restore = Reinstall;
    install(&Path::new(release.trim()).join("source/charts/kraftd-operator"), &old_image, "--reset-values");

    let cluster = found_cluster();
    let clients = Clients::start(&cluster);
    let neighbour = start_neighbour(&cluster);
    let mut producer = clients.start_load(&load_as(&cluster, "ann", "scram", TOPIC).rate(200));
    producer.wait_for_more(200);
    let logins = [
        (cluster.listener("scram"), by_password(&cluster, "ann", "SCRAM-SHA-512")),
        (cluster.listener("scram"), by_password(&cluster, "eve", "SCRAM-SHA-256")),
        (cluster.listener("mutual"), as_certificate(&cluster, "bob")),
        (cluster.listener("open"), Vec::new()),
    ];
    let given = handed_out(&cluster);
    let assert_clients_notice_nothing = || {
        assert_eq!(handed_out(&cluster), given);
        let read_one = |address: &str| format!("-C -b {address} -t {TOPIC} -p 0 -o beginning -c 1 -m 30");
        for (address, settings) in &logins {
            let outcome = clients.kcat(&Vec::from_iter(read_one(address).split(' ').map(str::to_owned)), settings);
            assert_eq!(outcome.stdout, "0\n", "{address}: {outcome:?}");
        }
        let outcome =
            attempt(&mut neighbour.command(&format!("exec kcat -- kcat {}", read_one(&cluster.bootstrap()))), "");
        assert_eq!(outcome.stdout, "0\n", "{outcome:?}");
    };
    let images = || Vec::from_iter(cluster.pods().iter().map(|it| text(it, "/spec/containers/0/image").to_owned()));
    let processes = cluster.processes();

    // Before you upgrade.
    cluster.kubectl("label secret given kraftd.io/password-for=eve");
    let namespaces = [&cluster.name, &neighbour.name];
    let peers = namespaces.map(|it| json!({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": it}}}));
    cluster.edit(&json!({"listeners": listeners(&json!(peers))}));
    cluster.wait_until_settled();
    assert_clients_notice_nothing();

    // With this flag, today's templates get none of today's defaults.
    install(&e2e_dir().with_file_name("charts/kraftd-operator"), &image, "--reuse-values");
    assert_all_is_reconciled(&cluster, 1);
    let mut mended = listeners(&json!(peers));
    mended[3]["authentication"] = json!({"type": "None"});
    cluster.edit(&json!({"listeners": mended}));
    cluster.wait_until_settled();
    assert_clients_notice_nothing();
    assert_eq!(cluster.processes(), processes);

    // Today's operator makes a pod for the old image.
    cluster.kubectl("delete pod demo-broker-2");
    cluster.kubectl("wait pod/demo-broker-2 --for create --timeout 2m");
    cluster.kubectl("wait pod/demo-broker-2 --for condition=Ready --timeout 2m");
    cluster.wait_until_settled();
    assert_eq!(cluster.processes().iter().filter(|(pod, process)| processes[*pod] != **process).count(), 1);
    assert_eq!(images(), vec![old_image; 6]);

    cluster.edit(&json!({"images": {"kraftd": image}}));
    in_time("every pod has today's image", || images() == vec![image.clone(); 6]);
    assert_all_is_reconciled(&cluster, 2);
    assert_clients_notice_nothing();
    assert_unharmed(producer, &clients);
}
