//! `--command-config`: TLS and SASL.

use std::process::Command;

use kraftd_e2e::Engine::Kraftd;
use kraftd_e2e::Roles::Combined;
use kraftd_e2e::{Port, run, sasl};
use kraftd_wire::NodeId;
use serde_json::json;

use super::*;

#[test]
fn a_clients_properties_log_in_and_each_mistake_in_them_is_named() {
    let user = format!("SCRAM-SHA-512=[name=ann,password={}]", sasl::password("ann"));
    let (mut cluster, port) =
        (Cluster::of(1, Kraftd, Combined).format_with(["--add-scram", &user]).prepare(), Port::claim());
    let pem = cluster.directory().join("node.pem").display().to_string();
    let request = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=node -addext subjectAltName=IP:127.0.0.1";
    run(Command::new("openssl").args(request.split(' ')).args(["-keyout", &pem, "-out", &pem]));
    let node = cluster.node_mut(NodeId(1));
    node.set("listeners", format!("{},USERS://{}", node.setting("listeners"), port.endpoint()))
        .set("listener.security.protocol.map", "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,USERS:SASL_SSL")
        .set("sasl.enabled.mechanisms", "PLAIN,SCRAM-SHA-512")
        .set("listener.name.users.plain.sasl.jaas.config", sasl::jaas("PLAIN", "bob", &["bob".to_owned()]))
        .set("listener.name.users.scram-sha-512.sasl.jaas.config", sasl::jaas("SCRAM-SHA-512", "ann", &[]))
        .set("ssl.keystore.location", &pem)
        .set("authorizer.class.name", sasl::AUTHORIZER)
        .set("super.users", "User:ANONYMOUS;User:ann");
    cluster.start_all();
    cluster.create_topic("t", 1, 1, &[]);

    let with = |line: &str, properties: &str| {
        let file = cluster.scratch().write("client.properties", properties);
        attempt(at(&port.endpoint().to_string(), line).args(["--command-config", &file]), "")
    };
    let tls = format!("ssl.truststore.location={pem}\nssl.protocol=TLSv1.3\nlinger.ms=5\n");
    let login = |mechanism: &str, user: &str| {
        format!(
            "{tls}security.protocol=SASL_SSL\nsasl.mechanism={mechanism}\nsasl.jaas.config={}\n",
            sasl::jaas(mechanism, user, &[])
        )
    };
    assert_eq!(with("topics list", &login("SCRAM-SHA-512", "ann")).stdout, "t\n");
    assert_fails(&with("topics create --topic u", &login("PLAIN", "bob")), "TOPIC_AUTHORIZATION_FAILED");
    let report: Value = serde_json::from_str(&with("doctor -o json", &login("PLAIN", "bob")).stdout).unwrap();
    assert_eq!(column(&report["findings"], "kind"), json!(["NotChecked", "NotChecked"]));

    for (properties, words) in [
        (String::new(), "if the listener has TLS"),
        (format!("{tls}security.protocol=SSL"), "if the listener has SASL"),
        (login("SCRAM-SHA-256", "ann"), "the listener offers"),
        (login("GSSAPI", "ann"), "Set it to PLAIN"),
        (login("SCRAM-SHA-512", "ann").replace("ann-secret", "hunter2"), "cannot log in as \"ann\""),
        (login("PLAIN", "bob").replace("ssl.truststore.location", "#"), "certificate"),
    ] {
        let outcome = with("topics list --timeout 3", &properties);
        assert_fails(&outcome, words);
        assert!(!outcome.stderr.contains("hunter2"));
    }
}
