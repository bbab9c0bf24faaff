//! Listeners that take the tokens of ServiceAccounts, and those of an identity provider.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;
use std::{env, fs, thread};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use kraftd_e2e::kubernetes::{
    KafkaCluster, Namespace, OPERATOR_NAMESPACE, apache_kafka_image, in_time, kubectl, registry, restricted, text,
};
use kraftd_e2e::provider::{AUDIENCE, Key, Provider, claims};
use kraftd_e2e::{attempt, run, sasl, within};
use kraftd_wire::Endpoint;
use serde_json::{Value, json};

use crate::kubernetes::resources::apply;

/// The test's own process reaches this listener, and the pods reach the test's process at that address.
const PORT: u16 = 9094;
const HUB: &str = "10.200.0.1:443";

/// Broker 0 runs kraftd, and broker 1 Apache Kafka.
fn spec(listeners: Value) -> Value {
    json!({
        "replicas": 2,
        "controllers": {"combined": true, "replicas": 1},
        "nodes": [{"id": 1, "engine": "ApacheKafka"}],
        "images": {"apacheKafka": apache_kafka_image()},
        "config": {"log.cleaner.dedupe.buffer.size": 8 << 20},
        "authorization": {},
        "listeners": listeners,
    })
}

struct Brokers([Endpoint; 2]);

impl Brokers {
    fn of(cluster: &KafkaCluster) -> Self {
        Self(
            [0, 1].map(|id| {
                Endpoint::new(text(&cluster.get(&format!("pod/{}", cluster.pod(id))), "/status/podIP"), PORT)
            }),
        )
    }

    fn take(&self, token: &str) -> [bool; 2] {
        self.0.each_ref().map(|broker| sasl::try_token(broker, token).is_ok())
    }

    #[track_caller]
    fn come_to(&self, token: &str, verdict: bool) {
        in_time(&format!("both brokers say {verdict}"), || self.take(token) == [verdict; 2]);
    }
}

#[test]
fn a_providers_keys_reach_both_engines_and_outlast_the_provider() {
    let [old, new] = [Key::rsa("old"), Key::p256("new")];
    let provider = Provider::start(HUB, &[&old]);
    let listener = |issuer: &str| {
        let login = json!({"type": "OAuth", "issuer": issuer, "audience": AUDIENCE, "usernameClaim": "email", "caSecretName": "ca"});
        json!([{"name": "people", "port": PORT, "authentication": login}])
    };
    let cluster = KafkaCluster::create_in(Namespace::create(), &spec(listener(&provider.issuer)));
    assert!(cluster.wait_for("Stalled", "True", "NoIssuerKeys").contains("The Secret ca cannot be used"));
    run(cluster.command("create secret generic ca").arg(format!("--from-literal=ca.crt={}", provider.authority)));
    cluster.wait_for("Ready", "True", "Ready");
    let before = cluster.processes();
    let brokers = Brokers::of(&cluster);
    let token = |key: &Key, email: &str| key.sign(&claims(&provider.issuer, &json!({"email": email})));
    brokers.come_to(&token(&old, "ann@example.com"), true);
    assert_eq!(brokers.take(&old.sign(&claims(&provider.issuer, &json!({"email": "a", "aud": "other"})))), [false; 2]);
    for name in ["kraftd:node", "CN=bob", "ANONYMOUS", "system:serviceaccount:shop:api"] {
        assert!(!brokers.take(&token(&old, name))[0], "{name}");
    }
    assert!(cluster.status()["warnings"].to_string().contains("Apache Kafka takes any name"));

    provider.list(&[&new]);
    brokers.come_to(&token(&new, "ann@example.com"), true);
    brokers.come_to(&token(&old, "ann@example.com"), false);
    assert_eq!(cluster.processes(), before);
    provider.fall_silent();
    in_time("the status tells of it", || cluster.status()["warnings"].to_string().contains("goes on with the keys"));
    cluster.kubectl("delete pod demo-broker-0");
    in_time("the broker is back", || {
        cluster.processes().get("demo-broker-0").is_some_and(|it| *it != before["demo-broker-0"])
    });
    cluster.kubectl("wait pod/demo-broker-0 --for condition=Ready --timeout 2m");
    Brokers::of(&cluster).come_to(&token(&new, "ann@example.com"), true);
}

/// A pod that writes for eleven minutes, with its user's Secret and a token that lasts ten.
fn writer(audience: &str) -> Value {
    let token = "file:///var/run/secrets/kafka/token";
    let command = format!(
        "java -Xmx128m -XX:TieredStopAtLevel=1 {} -cp /kafka/* org.apache.kafka.tools.ProducerPerformance --topic t \
         --num-records 3300 --throughput 5 --record-size 10 --command-config /etc/kafka/client.properties",
        sasl::allowing(token)
    );
    let container = restricted(json!({
        "name": "writer",
        "image": format!("{}/kraftd-clients:dev", registry()),
        "command": Vec::from_iter(command.split_whitespace()),
        "volumeMounts": [{"name": "settings", "mountPath": "/etc/kafka"}, {"name": "token", "mountPath": "/var/run/secrets/kafka"}],
    }));
    let source = json!({"serviceAccountToken": {"path": "token", "audience": audience, "expirationSeconds": 600}});
    let volumes = json!([{"name": "settings", "secret": {"secretName": "default"}}, {"name": "token", "projected": {"sources": [source]}}]);
    let spec = json!({"restartPolicy": "Never", "containers": [container], "volumes": volumes});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "writer"}, "spec": spec})
}

fn in_pki(file: &str) -> PathBuf {
    PathBuf::from(env::var_os("KRAFTD_KUBECONFIG").unwrap()).with_file_name("pki").join(file)
}

/// What only the API server's own key could sign.
fn forged(real: &str, subject: &str) -> String {
    let part =
        |index| serde_json::from_slice::<Value>(&BASE64.decode(real.split('.').nth(index).unwrap()).unwrap()).unwrap();
    let mut claims = part(1);
    claims["sub"] = json!(subject);
    let id = text(&part(0), "/kid").to_owned().leak();
    Key::rsa_from(id, &fs::read_to_string(in_pki("tokens.key")).unwrap()).sign(&claims)
}

#[test]
fn a_pod_writes_with_its_own_tokens_while_the_api_servers_key_changes_and_it_and_the_operator_are_down() {
    let login = json!({"type": "ServiceAccount"});
    let listeners = json!([{"name": "apps", "port": 9093, "tls": {}, "authentication": login}, {"name": "bare", "port": PORT, "authentication": login}]);
    let mut unguarded = spec(listeners.clone());
    unguarded["authorization"] = Value::Null;
    let cluster = KafkaCluster::start(&spec(listeners));
    assert!(cluster.try_apply(&KafkaCluster::manifest("open", &unguarded)).stderr.contains("add authorization"));
    apply(&cluster, "KafkaTopic", "t", json!({"partitions": 2, "replicas": 2}), "Ready");
    let acls = json!([{"resource": {"type": "Topic", "name": "t"}, "operations": ["Write"]}]);
    apply(&cluster, "KafkaUser", "default", json!({"authentication": login, "acls": acls}), "Ready");
    let audience = cluster.secret("default", "audience");
    let token_for =
        |audience: &str| cluster.kubectl(&format!("create token default --audience {audience}")).trim().to_owned();
    let brokers = Brokers::of(&cluster);
    let first = token_for(&audience);
    brokers.come_to(&first, true);
    let before = cluster.processes();
    cluster.apply(&writer(&audience));
    cluster.kubectl("wait pod/writer --for condition=Ready --timeout 2m");

    for other in ["https://kubernetes.default.svc".to_owned(), audience.replace("demo", "other")] {
        assert_eq!(brokers.take(&token_for(&other)), [false; 2], "{other}");
    }
    let verdicts = ["system:serviceaccount:a:b", "kraftd:node", "ann", "CN=ann"]
        .map(|name| brokers.take(&forged(&first, name))[0]);
    assert_eq!(verdicts, [true, false, false, false]);

    let scale =
        |replicas| run(&mut kubectl(&format!("scale deployment --all -n {OPERATOR_NAMESPACE} --replicas {replicas}")));
    scale(0);
    run(&mut kubectl(&format!("wait pods --all -n {OPERATOR_NAMESPACE} --for delete --timeout 1m")));
    let key = run(Command::new("openssl").args(["genrsa", "2048"]));
    fs::write(in_pki("tokens.keys"), fs::read_to_string(in_pki("tokens.keys")).unwrap() + &key).unwrap();
    fs::write(in_pki("tokens.key"), key).unwrap();
    fs::write(in_pki("api-server-pause"), "5\n").unwrap();
    let is_up = || kubectl("get --raw /readyz").output().unwrap().status.success();
    in_time("the API server is down", || !is_up());
    assert_eq!(brokers.take(&first), [true; 2]);
    in_time("the API server is back", is_up);
    scale(2);
    brokers.come_to(&token_for(&audience), true);
    assert_eq!(brokers.take(&first), [true; 2]);

    within(Duration::from_secs(900), "the writer has ended", || {
        thread::sleep(Duration::from_secs(5));
        cluster.get("pod/writer")["status"]["phase"] != "Running"
    });
    let log = attempt(&mut cluster.command("logs writer"), "").stdout;
    assert!(log.lines().any(|line| line.starts_with("3300 records sent")), "{log}");
    assert!(log.matches("re-login").count() > 0 && !log.contains("Exception"), "{log}");
    assert_eq!(cluster.processes(), before);
}
