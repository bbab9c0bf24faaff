//! Three clients and kraftd's tools get tokens from a real provider, and fare with them as on Apache Kafka.

use std::process::Command;

use kraftd_config::Properties;
use kraftd_e2e::Engine::{self, ApacheKafka, Kraftd};
use kraftd_e2e::Roles::Combined;
use kraftd_e2e::provider::AUDIENCE;
use kraftd_e2e::{Cluster, Port, Process, Scratch, apache_kafka, attempt, kraftd, run, sasl, target_dir, within};
use kraftd_wire::NodeId;
use serde_json::Value;

use super::logins::{ACCEPTED, Authority, authority, issue, verdict};

fn start(engine: Engine, authority: &Authority, issuer: &str) -> (Cluster, Port) {
    let mut cluster = Cluster::of(1, engine, Combined).prepare();
    let (chain, key) = issue(authority, 4000);
    let store = cluster.scratch().write("keystore", &(key + &chain));
    let node = cluster.node_mut(NodeId(1));
    let port = node.add_sasl_listener("OAUTHBEARER");
    node.set("listener.security.protocol.map", "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,USERS:SASL_SSL")
        .set("ssl.keystore.type", "PEM")
        .set("ssl.keystore.location", store)
        .take_tokens("users", issuer, &format!("{issuer}/jwks"), "");
    cluster.start_all();
    cluster.create_topic("t", 1, 1, &[]);
    (cluster, port)
}

fn curl() -> Command {
    let mut curl = Command::new("curl");
    curl.args(["--silent", "--fail", "--noproxy", "*"]);
    curl
}

/// That provider makes the scope the token's audience.
fn log_in((cluster, port): &(Cluster, Port), authority: &str, url: &str, scope: &str) -> [&'static str; 4] {
    let server = port.endpoint().to_string();
    let mut settings = Properties::from_iter(sasl::bearing(url));
    for (key, value) in [
        ("security.protocol", "SASL_SSL"),
        ("ssl.truststore.type", "PEM"),
        ("ssl.truststore.certificates", authority),
        ("sasl.oauthbearer.client.credentials.client.id", "ann"),
        ("sasl.oauthbearer.client.credentials.client.secret", "secret"),
        ("sasl.oauthbearer.scope", scope),
    ] {
        settings.set(key, value);
    }
    let listing = ["--list", "--bootstrap-server", &server, "--command-config"];
    let file = cluster.scratch().write("client.properties", &settings.to_string());
    let mut java = apache_kafka::tool("topics");
    java.env("JAVA_TOOL_OPTIONS", sasl::allowing(url)).args(listing).arg(&file);

    let native = ["security.protocol=SASL_SSL", "sasl.mechanism=OAUTHBEARER", &format!("ssl.ca.pem={authority}")]
        .map(str::to_owned);
    let of_provider = [
        "method=oidc",
        "client.id=ann",
        "client.secret=secret",
        &format!("scope={scope}"),
        &format!("token.endpoint.url={url}"),
    ]
    .map(|setting| format!("sasl.oauthbearer.{setting}"));
    let mut kcat = Command::new("kcat");
    kcat.env("LD_LIBRARY_PATH", target_dir().join("e2e/librdkafka")).env("no_proxy", "*");
    kcat.args(["-L", "-m", "5", "-b", &server]).args(native.iter().chain(&of_provider).flat_map(|it| ["-X", it]));

    let form = format!("grant_type=client_credentials&scope={scope}");
    let granted: Value =
        serde_json::from_str(&run(curl().args(["--user", "ann:secret", "--data", &form, url]))).unwrap();
    let token = cluster.scratch().write("token", granted["access_token"].as_str().unwrap());
    let mut franz = Command::new(target_dir().join("e2e/login"));
    franz.args([&server, "t", &format!("token.file={token}")]).args(&native);
    [
        verdict(&attempt(&mut java, ""), &["SaslAuthenticationException"]),
        verdict(&attempt(&mut kcat, ""), &["SASL authentication error", "invalid_token"]),
        verdict(&attempt(&mut franz, ""), &["invalid_token"]),
        verdict(&attempt(kraftd().arg("topics").args(listing).arg(&file), ""), &["The token was refused"]),
    ]
}

#[test]
fn each_client_gets_in_with_a_real_providers_token_and_not_with_one_for_another_audience() {
    let scratch = Scratch::create();
    let port = Port::claim();
    let issuer = format!("http://{}/default", port.endpoint());
    let mut command = apache_kafka::tool("provider");
    command.env("SERVER_HOSTNAME", port.endpoint().host).env("SERVER_PORT", port.endpoint().port.to_string());
    let _provider = Process::spawn(&mut command, std::path::Path::new(&scratch.write("provider.log", "")));
    within(std::time::Duration::from_secs(300), "the provider answers", || {
        curl().arg(format!("{issuer}/jwks")).output().is_ok_and(|it| it.status.success())
    });
    let authority = authority();
    let clusters = [ApacheKafka, Kraftd].map(|engine| start(engine, &authority, &issuer));
    for scope in [AUDIENCE, "other"] {
        let [kafka, kraftd] =
            clusters.each_ref().map(|it| log_in(it, &authority.pem(), &format!("{issuer}/token"), scope));
        assert_eq!(kraftd, kafka, "{scope}");
        assert!(kraftd.iter().all(|verdict| (*verdict == ACCEPTED) == (scope == AUDIENCE)), "{scope}: {kraftd:?}");
    }
}
