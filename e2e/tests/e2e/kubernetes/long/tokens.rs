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
use kraftd_e2e::{Process, Scratch, apache_kafka, attempt, e2e_dir, kraftd, run, sasl, within};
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

fn people(login: &Value) -> Value {
    json!([{"name": "people", "port": PORT, "authentication": login}])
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
    let mut login = json!({"type": "OAuth", "issuer": provider.issuer, "audience": AUDIENCE, "usernameClaim": "email", "caSecretName": "ca"});
    login["allowApacheKafka"] = json!(true);
    let cluster = KafkaCluster::create_in(Namespace::create(), &spec(people(&login)));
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

/// mock-oauth2-server, with a certificate from the CA in `ca.crt` of `scratch`.
fn real_provider(scratch: &Scratch) -> Process {
    let (host, port) = HUB.split_once(':').unwrap();
    let script = format!(
        "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=ca -keyout ca.key -out ca.crt
         openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=id -keyout id.key -out id.crt -CA ca.crt -CAkey ca.key \
             -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:{host}
         openssl pkcs12 -export -inkey id.key -in id.crt -passout pass:secret -out id.p12"
    );
    run(Command::new("sh").args(["-ec", &script]).current_dir(scratch.path()));
    let store = scratch.path().join("id.p12");
    let tls =
        json!({"keystoreFile": store, "keystoreType": "PKCS12", "keystorePassword": "secret", "keyPassword": "secret"});
    let mut command = apache_kafka::tool("provider");
    command.env("JSON_CONFIG", json!({"httpServer": {"type": "NettyWrapper", "ssl": tls}}).to_string());
    Process::spawn(command.env("SERVER_HOSTNAME", host).env("SERVER_PORT", port), &scratch.path().join("provider.log"))
}

/// The manual's settings for a client, for that provider, which makes the scope the token's audience.
fn manuals_client(scratch: &Scratch, issuer: &str, scope: &str) -> String {
    let manual = fs::read_to_string(e2e_dir().with_file_name("docs").join("tokens.md")).unwrap();
    let settings = manual.split("```properties").find(|block| block.contains("client.id=ID")).unwrap();
    let settings = settings.split("```").next().unwrap().replace("SASL_SSL", "SASL_PLAINTEXT").replace("SCOPE", scope);
    let settings = settings.replace("https://id.example.com/realms/a/protocol/openid-connect", issuer);
    let trust =
        format!(r#"required ssl.truststore.type="PEM" ssl.truststore.location="{}/ca.crt";"#, scratch.path().display());
    scratch.write("client.properties", &settings.replace("required;", &trust))
}

#[test]
fn each_slip_with_a_real_provider_names_its_way_out_and_restarts_no_broker_that_serves() {
    let scratch = Scratch::create();
    let issuer = &format!("https://{}/default", HUB.trim_end_matches(":443"));
    let login = json!({"type": "OAuth", "issuer": issuer, "audience": AUDIENCE});
    let namespace = Namespace::create();
    let mixed = namespace.try_apply(&KafkaCluster::manifest("demo", &spec(people(&login))));
    assert!(mixed.stderr.contains("Apache Kafka takes a token that names a node"), "{mixed:?}");
    let spec = json!({"replicas": 1, "controllers": {"combined": true}, "listeners": people(&login)});
    let cluster = KafkaCluster::create_in(namespace, &spec);
    let stalls_with = |advice: &str| {
        in_time(&format!("the status says {advice}"), || {
            let message = cluster.wait_for("Stalled", "True", "NoIssuerKeys");
            if message.contains(advice) { Ok(()) } else { Err(message) }
        })
    };
    let set = |issuer: &str| {
        let login = json!({"type": "OAuth", "issuer": issuer, "audience": AUDIENCE, "caSecretName": "ca"});
        cluster.edit(&json!({"listeners": people(&login)}));
    };
    stalls_with("Check that the provider is up");
    let _provider = real_provider(&scratch);
    stalls_with("set caSecretName");
    cluster.kubectl(&format!("create secret generic ca --from-file {}/ca.crt", scratch.path().display()));
    set(issuer);
    cluster.wait_for("Ready", "True", "Ready");

    let server = format!("{}:{PORT}", text(&cluster.get("pod/demo-broker-0"), "/status/podIP"));
    let list = |scope: &str| {
        let settings = manuals_client(&scratch, issuer, scope);
        attempt(kraftd().args(["topics", "--list", "--bootstrap-server", &server, "--command-config", &settings]), "")
    };
    in_time("the manual's client gets in", || {
        Some(list(AUDIENCE)).filter(|it| !it.status.success()).map_or(Ok(()), Err)
    });
    assert!(list("other").stderr.contains("The token was refused"));
    assert!(cluster.kubectl("logs demo-broker-0").contains("the token's audience is"));

    let before = cluster.processes();
    set(&format!("{issuer}/"));
    stalls_with(&format!("it calls itself {issuer:?}"));
    set(&issuer.replace("/default", ":8444/default"));
    stalls_with("Check that the provider is up");
    assert_eq!(cluster.processes(), before);
    assert!(list(AUDIENCE).status.success());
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
