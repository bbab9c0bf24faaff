//! Gateway listeners, behind a real gateway.

use kraftd_e2e::kcat;
use kraftd_e2e::kubernetes::{Backup, Clients, KafkaCluster, Namespace, PutBack, apache_kafka_image, in_time, text};
use kraftd_e2e::numbered::Read;
use serde_json::{Value, json};

use super::traefik::Traefik;
use crate::kubernetes::security::{add_user, as_certificate, load_as, logs_in};
use crate::kubernetes::tools::{plugin, shown};
use crate::kubernetes::{TOPIC, combined};

fn edge(gateways: &Namespace, prefix: &str) -> Value {
    json!({
        "name": "edge", "port": 9095, "type": "Gateway", "tls": {}, "authentication": {"type": "Tls"},
        "parentRefs": [{"name": "public", "namespace": gateways.name, "sectionName": "kafka"}],
        "advertisedHost": format!("{prefix}-{{id}}.{}.svc.cluster.local", gateways.name),
    })
}

fn routes(namespace: &Namespace) -> Vec<String> {
    namespace.list("tlsroutes").iter().map(|route| text(route, "/metadata/name").to_owned()).collect()
}

/// The Java client writes through the gateway, and librdkafka reads that back. Both check each host's certificate.
fn assert_carries_records(cluster: &KafkaCluster, clients: &Clients, topic: &str) {
    let bootstrap = cluster.listener("edge");
    let settings = as_certificate(cluster, "ann");
    in_time("a client gets in", || logs_in(clients, &bootstrap, &settings));
    let report = clients.start_load(&load_as(cluster, "ann", "edge", topic).records(600)).finish();
    let read = clients.kcat(&kcat::read_arguments(&bootstrap, topic), &settings);
    assert!(report.failed.is_empty() && read.status.success(), "{:?} {}", report.failed.first(), read.stderr);
    report.check(&Read::parse_all(&read.stdout));
}

#[test]
fn a_listener_waits_for_the_api_and_its_gateway_and_then_carries_records_to_either_engine() {
    let gateways = Namespace::create();
    Traefik::name_hosts(&gateways, &["kafka-bootstrap", "kafka-0", "kafka-1", "kafka-2"]);
    let plain = json!({"name": "plain", "port": 9092});
    let mut listener = edge(&gateways, "kafka");
    let mut spec = combined();
    spec["images"] = json!({"apacheKafka": apache_kafka_image()});
    spec["nodes"] = json!([{"id": 2, "engine": "ApacheKafka"}]);
    spec["authorization"] = json!({});
    spec["config"] = json!({"num.partitions": 6, "log.cleaner.dedupe.buffer.size": 8 << 20});
    let cluster = KafkaCluster::start(&spec);
    let clients = Clients::start(&cluster);
    let before = cluster.processes();

    cluster.edit(&json!({"listeners": [plain, listener]}));
    assert!(cluster.wait_for("Stalled", "True", "NoGatewayApi").contains("Gateway API 1.5"));
    let traefik = Traefik::install(gateways);
    assert!(cluster.wait_for("Stalled", "True", "RouteRefused").contains("NotAllowedByListeners"));
    assert!(plugin(&cluster, "doctor", "").stderr.contains("RouteRefused"));
    assert_eq!(cluster.processes(), before);

    traefik.allow_routes_from("All");
    cluster.wait_for("Ready", "True", "Ready");
    assert!(shown(&cluster, "status").contains("4 of 4 accepted"));
    add_user(&cluster, "ann", "Tls");
    assert_carries_records(&cluster, &clients, TOPIC);
    let settings = as_certificate(&cluster, "ann");
    let listed = clients.kcat(&["-L".to_owned(), format!("-b{}", cluster.listener("edge"))], &settings).stdout;
    let address = format!("broker 2 at kafka-2.{}.svc.cluster.local:443", traefik.namespace.name);
    assert!(listed.contains(&address) && listed.contains("leader 2"), "{listed}");

    // A route is put right, and one that is right is not written again.
    let generations =
        || Vec::from_iter(cluster.list("tlsroutes").iter().map(|it| it["metadata"]["generation"].clone()));
    let before = cluster.processes();
    assert_eq!(generations(), [1, 1, 1, 1]);
    cluster.kubectl("delete tlsroute demo-broker-1-edge");
    cluster.kubectl("wait tlsroute/demo-broker-1-edge --for create --timeout 1m");
    listener["parentRefs"][0]["sectionName"].take();
    let gateway = json!({"matchLabels": {"kubernetes.io/metadata.name": traefik.namespace.name}});
    listener["networkPolicyPeers"] = json!([{"namespaceSelector": gateway}]);
    cluster.edit(&json!({"listeners": [plain, listener]}));
    cluster.wait_for("Ready", "True", "Ready");
    assert_eq!(generations(), [2, 2, 2, 2]);
    assert_carries_records(&cluster, &clients, &format!("{TOPIC}-more"));
    assert_eq!(cluster.processes(), before);

    cluster.edit(&json!({"listeners": [plain]}));
    in_time("the routes are gone", || routes(&cluster).is_empty() && cluster.status()["routes"].is_null());
}

#[test]
fn routes_follow_the_brokers_and_a_restored_copy_leaves_the_original_its_hosts() {
    let traefik = Traefik::install(Namespace::create());
    traefik.allow_routes_from("All");
    let mut spec = json!({"replicas": 1, "controllers": {"combined": true}});
    spec["listeners"] = json!([edge(&traefik.namespace, "kafka")]);
    let original = KafkaCluster::start(&spec);
    let first = routes(&original);
    assert_eq!(first, ["demo-bootstrap-edge", "demo-broker-0-edge"]);
    original.edit(&json!({"replicas": 2}));
    original.wait_for("Ready", "True", "Ready");
    assert_eq!(routes(&original).len(), 3);
    original.edit(&json!({"replicas": 1}));
    original.wait_for("Ready", "True", "Ready");
    assert_eq!(routes(&original), first);

    let backup = Backup::take(&original);
    let namespace = Namespace::create();
    backup.to(&namespace).secrets(&["demo-client-ca"]).volumes(&backup.nodes(), PutBack::BareClaim);
    let mut brought = original.get("tlsroute/demo-bootstrap-edge");
    brought["metadata"] = json!({"name": "demo-bootstrap-edge", "labels": brought["metadata"]["labels"]});
    namespace.apply(&brought);
    spec["bootstrap"] = json!("Never");
    let copy = KafkaCluster::create_in(namespace, &spec);
    in_time("the route from the backup is gone", || routes(&copy).is_empty());
    in_time("the copy says whose the hosts are", || {
        assert_eq!(routes(&copy), [""; 0]);
        copy.status()["conditions"].to_string().contains(&format!("The TLSRoute {}/demo-", original.name))
    });
    original.wait_until_ready();

    copy.edit(&json!({"listeners": [edge(&traefik.namespace, "copy")]}));
    copy.wait_for("Ready", "True", "Ready");
    assert_eq!(routes(&copy), first);
}
