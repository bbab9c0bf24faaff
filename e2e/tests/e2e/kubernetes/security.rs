//! Listeners of every type, and the ports that no client may enter.

use kraftd_e2e::kubernetes::{Clients, KafkaCluster, Namespace, text};
use kraftd_e2e::numbered::{Load, Read};
use kraftd_e2e::{eventually, kcat};
use serde_json::{Value, json};

use super::{TOPIC, combined};

/// librdkafka's settings.
pub type Settings = Vec<(&'static str, String)>;

/// Applies a KafkaUser who may write and read the topic, and waits for it.
pub fn add_user(cluster: &KafkaCluster, name: &str, kind: &str) {
    let acls = json!([{"resource": {"type": "Topic", "name": TOPIC, "prefix": true}, "operations": ["All"]}]);
    let spec = json!({"cluster": {"name": "demo"}, "authentication": {"type": kind}, "acls": acls});
    cluster.apply(
        &json!({"apiVersion": "kraftd.io/v1alpha1", "kind": "KafkaUser", "metadata": {"name": name}, "spec": spec}),
    );
    cluster.kubectl(&format!("wait kafkauser/{name} --for condition=Ready --timeout 90s"));
}

/// A load for the Java producer, as a user, on any listener.
pub fn load_as(cluster: &KafkaCluster, user: &str, listener: &str, topic: &str) -> Load {
    let properties = kraftd_config::Properties::parse(cluster.secret(user, "client.properties").as_bytes()).unwrap();
    let own = properties.iter().filter(|(key, _)| *key != "bootstrap.servers");
    own.fold(Load::new(cluster.listener(listener), topic), |load, (key, value)| load.set(key, value))
}

pub fn trusting(authority: String) -> Settings {
    vec![("security.protocol", "SSL".into()), ("ssl.ca.pem", authority)]
}

pub fn as_certificate(cluster: &KafkaCluster, user: &str) -> Settings {
    let own =
        [("ssl.certificate.pem", cluster.secret(user, "tls.crt")), ("ssl.key.pem", cluster.secret(user, "tls.key"))];
    trusting(cluster.secret(user, "ca.crt")).into_iter().chain(own).collect()
}

pub fn by_password(cluster: &KafkaCluster, user: &str, mechanism: &str) -> Settings {
    let entries = [("ssl.ca.pem", "ca.crt"), ("sasl.username", "username"), ("sasl.password", "password")];
    let entries = entries.map(|(setting, key)| (setting, cluster.secret(user, key)));
    [("security.protocol", "SASL_SSL".into()), ("sasl.mechanism", mechanism.into())]
        .into_iter()
        .chain(entries)
        .collect()
}

/// Whether the other side answers a first request.
pub fn is_answered(clients: &Clients, address: &str, settings: &[(&str, String)]) -> bool {
    let arguments = ["-b", address, "-L", "-m", "3", "-d", "protocol"].map(str::to_owned);
    clients.kcat(&arguments, settings).stderr.contains("Received ApiVersionResponse")
}

/// Whether a client gets as far as the cluster's metadata.
pub fn logs_in(clients: &Clients, address: &str, settings: &[(&str, String)]) -> bool {
    clients.kcat(&["-b", address, "-L", "-m", "5"].map(str::to_owned), settings).status.success()
}

fn listener(name: &str, port: u16, kind: &str, credential: &str) -> Value {
    let mut listener =
        json!({"name": name, "port": port, "type": kind, "tls": {}, "authentication": {"type": credential}});
    if kind == "LoadBalancer" {
        // No real controller takes up this class, so the test's addresses stay.
        listener["loadBalancerClass"] = json!("kraftd.io/test");
        listener["annotations"] = json!({"example.com/name": "kafka-{id}"});
    }
    listener
}

#[test]
fn users_get_in_by_each_type_of_listener_and_nobody_by_the_nodes_ports() {
    let mut spec = combined();
    let types = [("inside", "Internal"), ("port", "NodePort"), ("balanced", "LoadBalancer")];
    let pairs = types
        .iter()
        .flat_map(|(name, kind)| ["Scram", "Tls"].map(|it| (format!("{name}{}", it.to_lowercase()), kind, it)));
    spec["listeners"] =
        pairs.zip(9092..).map(|((name, kind, credential), port)| listener(&name, port, kind, credential)).collect();
    spec["authorization"] = json!({});
    let cluster = KafkaCluster::create_in(Namespace::create(), &spec);
    cluster.wait_for("Reconciling", "True", "WaitingForAddress");
    cluster.assign_load_balancers(8);
    cluster.wait_until_ready();
    let clients = Clients::start(&cluster);
    add_user(&cluster, "ann", "Scram");
    add_user(&cluster, "bob", "Tls");

    // By each way and each mechanism, the Java client writes, librdkafka reads that back, and franz-go does both.
    let bob = as_certificate(&cluster, "bob");
    for (path, _) in types {
        for mechanism in [Some("SCRAM-SHA-256"), Some("SCRAM-SHA-512"), None] {
            let topic = format!("{TOPIC}-{path}-{}", mechanism.unwrap_or("certificate"));
            let listener = format!("{path}{}", if mechanism.is_some() { "scram" } else { "tls" });
            let (load, settings) = match mechanism {
                Some(it) => (
                    load_as(&cluster, "ann", &listener, &topic).set("sasl.mechanism", it),
                    by_password(&cluster, "ann", it),
                ),
                None => (load_as(&cluster, "bob", &listener, &topic), bob.clone()),
            };
            let (report, bootstrap) = (clients.start_load(&load.records(100)).finish(), cluster.listener(&listener));
            let read = clients.kcat(&kcat::read_arguments(&bootstrap, &topic), &settings);
            assert!(report.failed.is_empty() && read.status.success(), "{:?} {}", report.failed.first(), read.stderr);
            report.check(&Read::parse_all(&read.stdout));
            assert_eq!(clients.franz_go(&bootstrap, &topic, &settings), "hello\n");
        }
    }
    let brokers = |listener| clients.kcat(&["-L".to_owned(), format!("-b{}", cluster.listener(listener))], &bob).stdout;
    let service = |name| cluster.get(&format!("service/demo-broker-1-{name}"));
    let (host, balanced) = (cluster.get("pod/demo-broker-1")["status"]["hostIP"].take(), service("balancedtls"));
    let node_port = format!("broker 1 at {}:{}", text(&host, ""), service("porttls")["spec"]["ports"][0]["nodePort"]);
    assert!(brokers("porttls").contains(&node_port), "{node_port}");
    assert!(
        brokers("balancedtls")
            .contains(&format!("broker 1 at {}:", text(&balanced, "/status/loadBalancer/ingress/0/ip")))
    );
    assert_eq!(balanced["metadata"]["annotations"]["example.com/name"], "kafka-1");

    assert_only_nodes_get_in(&cluster, &clients);

    let before = cluster.processes();
    spec["listeners"][5]["annotations"] = json!({});
    spec["listeners"][5]["sourceRanges"] = json!(["192.0.2.0/24"]);
    cluster.edit(&spec);
    cluster.wait_until_ready();
    let balanced = service("balancedtls");
    assert!(balanced["metadata"]["annotations"]["example.com/name"].is_null());
    assert_eq!(
        (&balanced["spec"]["loadBalancerSourceRanges"], cluster.processes()),
        (&json!(["192.0.2.0/24"]), before)
    );
}

fn assert_only_nodes_get_in(cluster: &KafkaCluster, clients: &Clients) {
    let rule = cluster.get("networkpolicy/demo")["spec"]["ingress"][0].take();
    assert_eq!((&rule["ports"][0]["port"], &rule["ports"][1]["port"]), (&json!(9090), &json!(9091)));
    assert_eq!(rule["from"][0]["podSelector"]["matchLabels"]["kraftd.io/cluster"], "demo");
    // This policy opens the way to the check that is being tested.
    let open = json!({"podSelector": {}, "ingress": [{}]});
    cluster.apply(&json!({"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": "open"}, "spec": open}));
    cluster.apply(&KafkaCluster::manifest("other", &json!({"replicas": 1, "stopped": true})));
    cluster.kubectl("wait secret/other-broker-0-tls --for create");

    let holding = |authority: &str, store: String| -> Settings {
        let (key, chain) = store.split_at(store.find("-----BEGIN CERTIFICATE").unwrap());
        let own = [("ssl.key.pem", key.to_owned()), ("ssl.certificate.pem", chain.to_owned())];
        trusting(authority.to_owned()).into_iter().chain(own).collect()
    };
    let node = |key| cluster.secret("demo-broker-1-tls", key);
    let (node_ca, client_ca) = (node("node-ca.crt"), cluster.secret("demo-ca", "ca.crt"));
    let strangers = [
        ("no TLS", vec![]),
        ("no certificate", trusting(node_ca.clone())),
        ("a user's", holding(&node_ca, cluster.secret("bob", "tls.key") + &cluster.secret("bob", "tls.crt"))),
        ("a listener's", holding(&node_ca, node("listener-insidetls.pem"))),
        ("another cluster's node's", holding(&node_ca, cluster.secret("other-broker-0-tls", "node.pem"))),
    ];
    std::thread::scope(|scope| {
        for port in [9090, 9091] {
            let address = format!("demo-broker-0.{}.svc:{port}", cluster.name);
            eventually("a node gets in", || is_answered(clients, &address, &holding(&node_ca, node("node.pem"))));
            for (who, settings) in &strangers {
                let address = address.clone();
                scope.spawn(move || assert!(!is_answered(clients, &address, settings), "{who} gets in at {address}"));
            }
        }
    });
    for store in [node("node.pem"), node("listener-insidetls.pem")] {
        assert!(
            !is_answered(clients, &cluster.listener("insidetls"), &holding(&client_ca, store)),
            "a broker is a user"
        );
    }
}
