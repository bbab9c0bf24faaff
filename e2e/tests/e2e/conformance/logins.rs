//! Three clients log in over TLS by every mechanism, and are refused as Apache Kafka refuses them.

use std::process::Command;

use kraftd_e2e::Engine::{self, ApacheKafka, Kraftd};
use kraftd_e2e::Roles::Combined;
use kraftd_e2e::{Cluster, Outcome, Port, apache_kafka, attempt, sasl, target_dir};
use kraftd_wire::NodeId;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, date_time_ymd};

pub type Authority = CertifiedIssuer<'static, KeyPair>;

const MECHANISMS: [&str; 3] = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"];
pub const ACCEPTED: &str = "accepted";

enum Credential {
    Password { mechanism: &'static str, user: &'static str, password: &'static str },
    Certificate { chain: String, key: String },
}

/// All have one name, so that a client offers its certificate whoever signed it.
pub fn authority() -> Authority {
    let mut parameters = CertificateParams::default();
    parameters.distinguished_name.push(DnType::CommonName, "CA");
    parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    CertifiedIssuer::self_signed(parameters, KeyPair::generate().unwrap()).unwrap()
}

/// The certificate, and its key.
pub fn issue(authority: &Authority, until_year: i32) -> (String, String) {
    let (mut parameters, key) =
        (CertificateParams::new(["127.0.0.1".to_owned()]).unwrap(), KeyPair::generate().unwrap());
    parameters.not_after = date_time_ymd(until_year, 1, 1);
    (parameters.signed_by(&key, authority).unwrap().pem(), key.serialize_pem())
}

fn start(engine: Engine, authority: &Authority) -> (Cluster, [Port; 2]) {
    let users =
        MECHANISMS[1..].iter().map(|it| format!("--add-scram={it}=[name=ann,password=ann-secret]")).collect::<Vec<_>>();
    let mut cluster = Cluster::of(1, engine, Combined).format_with(users.iter().map(String::as_str)).prepare();
    let (ports, (chain, key)) = ([Port::claim(), Port::claim()], issue(authority, 4000));
    let stores = [("keystore", key + &chain), ("truststore", authority.pem())];
    let stores = stores.map(|(store, text)| (store, cluster.scratch().write(store, &text)));
    let node = cluster.node_mut(NodeId(1));
    let plain = format!("PLAINTEXT://{},CONTROLLER://{}", node.endpoint(), node.controller_endpoint());
    node.set("listeners", format!("{plain},SASL_SSL://{},SSL://{}", ports[0].endpoint(), ports[1].endpoint()))
        .set("listener.security.protocol.map", "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL,SSL:SSL")
        .set("listener.name.ssl.ssl.client.auth", "required")
        .set("sasl.enabled.mechanisms", MECHANISMS.join(","));
    for (store, path) in stores {
        node.set(&format!("ssl.{store}.type"), "PEM").set(&format!("ssl.{store}.location"), path);
    }
    for mechanism in MECHANISMS {
        let key = format!("listener.name.sasl_ssl.{}.sasl.jaas.config", mechanism.to_lowercase());
        node.set(&key, sasl::jaas(mechanism, "node", &["ann".to_owned()]));
    }
    cluster.start_all();
    cluster.create_topic("t", 1, 1, &[]);
    (cluster, ports)
}

/// What a client calls the failure, which is what an application's code and its operator go by.
pub fn verdict(outcome: &Outcome, failures: &[&'static str]) -> &'static str {
    let named = failures.iter().find(|it| outcome.stderr.contains(**it) || outcome.stdout.contains(**it));
    if outcome.status.success() { ACCEPTED } else { named.unwrap_or_else(|| panic!("{outcome:?}")) }
}

/// The verdicts of the Java client, librdkafka and franz-go.
fn log_in((cluster, ports): &(Cluster, [Port; 2]), authority: &str, credential: &Credential) -> [&'static str; 3] {
    let (port, mut java, mut native) = match credential {
        Credential::Password { mechanism, user, password } => {
            let entry = sasl::jaas(mechanism, user, &[]).replace(&sasl::password(user), password);
            let both = [("security.protocol", "SASL_SSL".to_owned()), ("sasl.mechanism", mechanism.to_string())];
            let native = [("sasl.username", user.to_string()), ("sasl.password", password.to_string())];
            (&ports[0], [&both[..], &[("sasl.jaas.config", entry)]].concat(), [both, native].concat())
        }
        Credential::Certificate { chain, key } => {
            let protocol = ("security.protocol", "SSL".to_owned());
            let java =
                [("ssl.keystore.type", "PEM"), ("ssl.keystore.certificate.chain", chain), ("ssl.keystore.key", key)];
            let java = java.map(|(key, value)| (key, value.to_owned())).into_iter().chain([protocol.clone()]);
            (
                &ports[1],
                java.collect(),
                vec![protocol, ("ssl.certificate.pem", chain.clone()), ("ssl.key.pem", key.clone())],
            )
        }
    };
    java.extend([("ssl.truststore.type", "PEM".to_owned()), ("ssl.truststore.certificates", authority.to_owned())]);
    native.push(("ssl.ca.pem", authority.to_owned()));
    let file = java.into_iter().collect::<kraftd_config::Properties>().to_string();
    let (file, server) = (cluster.scratch().write("client.properties", &file), port.endpoint().to_string());
    let native: Vec<_> = native.iter().map(|(key, value)| format!("{key}={value}")).collect();

    let mut java = apache_kafka::tool("topics");
    java.args(["--list", "--bootstrap-server", &server, "--command-config", &file]);
    let mut kcat = Command::new("kcat");
    kcat.env("LD_LIBRARY_PATH", target_dir().join("e2e/librdkafka"));
    kcat.args(["-L", "-m", "3", "-b", &server]).args(native.iter().flat_map(|setting| ["-X", setting]));
    let mut franz = Command::new(target_dir().join("e2e/login"));
    franz.args([&server, "t"]).args(&native);
    [
        verdict(&attempt(&mut java, ""), &["SaslAuthenticationException", "SslAuthenticationException"]),
        verdict(&attempt(&mut kcat, ""), &["SASL authentication error", "SSL alert number"]),
        verdict(&attempt(&mut franz, ""), &["SASL_AUTHENTICATION_FAILED", "remote error: tls"]),
    ]
}

#[test]
fn each_client_gets_in_by_each_mechanism_and_is_refused_as_by_apache_kafka() {
    let (own, foreign) = (authority(), authority());
    let clusters = [ApacheKafka, Kraftd].map(|engine| start(engine, &own));
    let logins = [("ann", "ann-secret"), ("ann", "guess"), ("unknown", "ann-secret")];
    let passwords =
        MECHANISMS.map(|mechanism| logins.map(|(user, password)| Credential::Password { mechanism, user, password }));
    let certificates = [(&own, 4000), (&own, 2000), (&foreign, 4000)].map(|(authority, until)| {
        let (chain, key) = issue(authority, until);
        Credential::Certificate { chain, key }
    });
    for (kind, credentials) in passwords.iter().chain([&certificates]).enumerate() {
        for (case, credential) in credentials.iter().enumerate() {
            let [kafka, kraftd] = clusters.each_ref().map(|cluster| log_in(cluster, &own.pem(), credential));
            assert_eq!(kraftd, kafka, "kind {kind}, case {case}");
            assert!(
                kraftd.iter().all(|verdict| (*verdict == ACCEPTED) == (case == 0)),
                "kind {kind}, case {case}: {kraftd:?}"
            );
        }
    }
}
