//! Renewed certificates, replaced CAs, and users who have locked themselves out.

use kraftd_e2e::kubernetes::{Clients, KafkaCluster, Namespace, OPERATOR_NAMESPACE, in_time, kubectl};
use kraftd_e2e::run;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::{Value, json};

use crate::kubernetes::security::{add_user, as_certificate, is_answered, load_as, trusting};
use crate::kubernetes::{TOPIC, assert_unharmed, combined};

type Authority = CertifiedIssuer<'static, KeyPair>;

/// A root's certificate, and a CA that it has signed.
fn intermediate(name: &str) -> (String, Authority) {
    let parameters = |name: String| {
        let mut parameters = CertificateParams::default();
        parameters.distinguished_name.push(DnType::CommonName, name);
        parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        parameters
    };
    let root = CertifiedIssuer::self_signed(parameters(format!("{name} root")), KeyPair::generate().unwrap()).unwrap();
    (root.pem(), CertifiedIssuer::signed_by(parameters(name.to_owned()), KeyPair::generate().unwrap(), &root).unwrap())
}

fn store(namespace: &Namespace, name: &str, chain: &str, key: &str, root: &str) {
    let data = json!({"tls.crt": chain, "tls.key": key, "ca.crt": root});
    namespace.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data}));
}

fn with_second_listener(listener: Value) -> Value {
    let mut spec = combined();
    spec["listeners"] = json!([{"name": "plain", "port": 9092}, listener]);
    spec
}

#[test]
fn a_listeners_renewed_secret_reaches_new_connections_with_its_whole_chain_and_no_restart() {
    let namespace = Namespace::create();
    let renew = |namespace: &Namespace, name| {
        let ((root, authority), key) = (intermediate(name), KeyPair::generate().unwrap());
        let hosts = CertificateParams::new([format!("*.{}.svc", namespace.name)]).unwrap();
        let chain = hosts.signed_by(&key, &authority).unwrap().pem() + &authority.pem();
        store(namespace, "public", &chain, &key.serialize_pem(), &root);
        trusting(root)
    };
    let first = renew(&namespace, "first");
    let spec = with_second_listener(json!({"name": "secure", "port": 9093, "tls": {"secretName": "public"}}));
    let cluster = KafkaCluster::create_in(namespace, &spec);
    cluster.wait_until_ready();
    let (clients, before) = (Clients::start(&cluster), cluster.processes());
    let brokers = [0, 1, 2].map(|broker| format!("demo-broker-{broker}.{}.svc:9093", cluster.name));
    let all_answer = |settings: &[_]| brokers.iter().all(|broker| is_answered(&clients, broker, settings));
    assert!(all_answer(&first));

    let second = renew(&cluster, "second");
    in_time("every broker has the new certificate", || all_answer(&second));
    assert!(!is_answered(&clients, &brokers[0], &first));

    store(&cluster, "public", &intermediate("third").0, &KeyPair::generate().unwrap().serialize_pem(), "");
    assert!(cluster.wait_for("Stalled", "True", "BadCertificate").contains("its key is not that of its certificate"));
    assert!(all_answer(&second));
    assert_eq!(cluster.processes(), before);
}

#[test]
fn both_cas_are_replaced_under_load_although_the_operator_dies_at_every_step() {
    let mut spec =
        with_second_listener(json!({"name": "mutual", "port": 9093, "tls": {}, "authentication": {"type": "Tls"}}));
    spec["certificates"] = json!({"overlapSeconds": 5});
    spec["authorization"] = json!({"superUsers": ["User:ANONYMOUS"]});
    let cluster = KafkaCluster::start(&spec);
    let (clients, before) = (Clients::start(&cluster), cluster.processes());
    clients.create_topic(TOPIC);
    add_user(&cluster, "bob", "Tls");
    let (old_user, old_node_ca) = (as_certificate(&cluster, "bob"), cluster.secret("demo-node-ca", "tls.crt"));
    let mut producer = clients.start_load(&load_as(&cluster, "bob", "mutual", TOPIC).rate(200));
    producer.wait_for_more(200);

    // The clients' CA gives way to one of the user's, and the nodes' CA to a new one of the operator's.
    let (root, authority) = intermediate("company");
    store(&cluster, "company", &authority.pem(), &authority.key().serialize_pem(), &root);
    cluster.edit(&json!({"certificates": {"replacedAt": "now", "clientCaSecretName": "company"}}));
    let mut seen = String::new();
    in_time("only the new CAs are trusted", || {
        let steps = cluster.kubectl("get secret demo-node-ca demo-client-ca -o jsonpath={..since}");
        if std::mem::replace(&mut seen, steps) != seen {
            run(&mut kubectl(&format!("delete pods --all -n {OPERATOR_NAMESPACE}")));
        }
        let nodes_trust = cluster.secret("demo-broker-0-tls", "node-ca.crt");
        !nodes_trust.contains(&old_node_ca) && cluster.secret("demo-ca", "ca.crt") == authority.pem() + &root
    });
    cluster.wait_until_ready();
    assert_eq!(cluster.processes(), before);
    assert_unharmed(producer, &clients);

    let address = cluster.listener("mutual");
    in_time("the user's new Secret works", || is_answered(&clients, &address, &as_certificate(&cluster, "bob")));
    let old_certificate: Vec<_> = old_user.into_iter().chain(trusting(root)).collect();
    in_time("the old certificate is refused", || !is_answered(&clients, &address, &old_certificate));
    // A restarted node needs new connections to the others.
    cluster.kubectl("delete pod demo-broker-1");
    cluster.kubectl("wait pod/demo-broker-1 --for create");
    cluster.wait_until_settled();
}

#[test]
fn with_every_user_gone_the_nodes_and_the_operator_still_get_in_and_a_manifest_lets_users_back() {
    let mut spec = combined();
    spec["listeners"] = json!([{"name": "secure", "port": 9093, "tls": {}, "authentication": {"type": "Scram"}}]);
    spec["authorization"] = json!({"superUsers": ["User:mistyped"]});
    let cluster = KafkaCluster::start(&spec);
    let clients = Clients::start(&cluster);
    let write = |load: kraftd_e2e::numbered::Load| clients.start_load(&load.records(10)).finish().acknowledged.len();
    add_user(&cluster, "ann", "Scram");
    assert_eq!(write(load_as(&cluster, "ann", "secure", TOPIC)), 10);

    cluster.kubectl("delete kafkausers --all");
    cluster.edit(&json!({"restartedAt": "now"}));
    cluster.wait_until_settled();
    add_user(&cluster, "ann", "Scram");
    assert_eq!(write(load_as(&cluster, "ann", "secure", TOPIC)), 10);
}
