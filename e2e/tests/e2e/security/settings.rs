//! A setting that is accepted takes effect on a running node, or the node says that it does not.

use kraftd_e2e::Engine::Kraftd;
use kraftd_e2e::Roles::{Broker, Combined, Controller};
use kraftd_e2e::{Client, Cluster, eventually, requests, sasl};
use kraftd_protocol::CreateTopicsRequest;
use kraftd_wire::{ErrorCode, NodeId};

use super::revocation::{assert_closes, plain_login};
use crate::differential::configs::{SET, incremental};

const NODE: NodeId = NodeId(1);
const BROKER: i8 = 4;

fn set(client: &mut Client, node: &str, key: &str, value: &str) -> ErrorCode {
    client.call(&incremental((BROKER, node), &[(SET, key, Some(value))])).responses[0].error_code
}

#[test]
fn a_mechanism_has_its_own_session_lifetime() {
    let mut cluster = Cluster::of(1, Kraftd, Combined)
        .set("listener.name.users.connections.max.reauth.ms", 700_000)
        .set("listener.name.users.plain.connections.max.reauth.ms", 500_000)
        .prepare();
    let port = cluster.node_mut(NODE).add_sasl_listener("PLAIN");
    cluster.start_all();
    assert_eq!(sasl::authenticate(&mut Client::open(&port.endpoint()), "ann", &sasl::password("ann")), Ok(500_000));
}

#[test]
fn a_dynamic_jaas_entry_decides_who_gets_in_and_who_stays() {
    const ENTRY: &str = "listener.name.users.plain.sasl.jaas.config";
    const MECHANISMS: &str = "listener.name.users.sasl.enabled.mechanisms";
    let mut cluster = Cluster::of(1, Kraftd, Combined).prepare();
    let port = cluster.node_mut(NODE).add_sasl_listener("PLAIN");
    cluster.start_all();
    let log_in = |user| plain_login(&port.endpoint(), "PLAIN", &format!("\0{user}\0{}", sasl::password(user)));
    let (ann, code) = log_in("ann");
    assert_eq!(code, ErrorCode::NONE);
    let only_bob = sasl::jaas("PLAIN", "bob", &["bob".to_owned()]);
    for (key, value) in [(ENTRY, "no entry"), ("sasl.jaas.config", &only_bob), (MECHANISMS, "GSSAPI")] {
        assert_eq!(set(&mut cluster.client(), "1", key, value), ErrorCode::INVALID_REQUEST, "{key}");
    }

    assert_eq!(set(&mut cluster.client(), "1", ENTRY, &only_bob), ErrorCode::NONE);
    assert_closes(ann);
    assert_eq!(["ann", "bob"].map(|user| log_in(user).1.is_ok()), [false, true]);
    cluster.restart(NODE);
    assert_eq!(["ann", "bob"].map(|user| log_in(user).1.is_ok()), [false, true]);

    let (bob, _) = log_in("bob");
    assert_eq!(set(&mut cluster.client(), "1", MECHANISMS, "SCRAM-SHA-256"), ErrorCode::NONE);
    assert_closes(bob);
    assert_eq!(log_in("bob").1, ErrorCode::UNSUPPORTED_SASL_MECHANISM);
}

#[test]
fn an_unusable_dynamic_jaas_entry_does_not_bring_back_the_files_users() {
    const ID: NodeId = NodeId(2);
    let mut cluster = Cluster::of(1, Kraftd, Controller).nodes(1, Kraftd, Broker).prepare();
    let port = cluster.node_mut(ID).add_sasl_listener("PLAIN");
    cluster
        .node_mut(ID)
        .set("inter.broker.listener.name", "USERS")
        .set("sasl.mechanism.inter.broker.protocol", "PLAIN");
    cluster.start_all();
    let lets_ann_in = || plain_login(&port.endpoint(), "PLAIN", &format!("\0ann\0{}", sasl::password("ann"))).1.is_ok();
    assert!(lets_ann_in());
    // Only the broker knows that this entry needs a username and a password.
    let key = "listener.name.users.plain.sasl.jaas.config";
    assert_eq!(set(&mut cluster.connect_controller(NODE), "2", key, "module required;"), ErrorCode::NONE);
    cluster.restart(ID);
    assert!(!lets_ann_in());
}

#[test]
fn a_controller_checks_what_it_is_sent_and_a_node_reports_what_does_nothing() {
    let cluster = Cluster::of(1, Kraftd, Controller).nodes(1, Kraftd, Broker).start();
    let mut controller = cluster.connect_controller(NODE);
    for (node, key, value) in [
        ("", "log.retention.ms", "soon"),
        ("", "log.retention.ms", "0"),
        ("2", "log.retention.ms", "0"),
        ("2", "node.id", "7"),
        ("2", "listener.name.users.plain.sasl.jaas.config", "no entry"),
        ("1", "log.retention.ms", "1000"),
    ] {
        assert_eq!(set(&mut controller, node, key, value), ErrorCode::INVALID_REQUEST, "{key}={value} on {node:?}");
    }
    assert_eq!(set(&mut controller, "1", "max.connections", "1000"), ErrorCode::NONE);

    // Only the broker knows that it has no such listener.
    const IDLE: &str = "listener.name.outside.ssl.client.auth";
    assert_eq!(set(&mut cluster.client(), "2", IDLE, "required"), ErrorCode::INVALID_REQUEST);
    assert_eq!(set(&mut controller, "2", IDLE, "required"), ErrorCode::NONE);
    let report = format!("{IDLE} is ignored: this node has no listener outside");
    eventually("the broker reports it", || cluster.node(NodeId(2)).log().contains(&report));
    assert_eq!(set(&mut cluster.client(), "2", "log.retention.ms", "1000"), ErrorCode::NONE);
}

#[test]
fn the_controller_logs_no_topic_of_a_request_that_it_refuses() {
    let cluster = Cluster::of(1, Kraftd, Combined).start();
    // The partitions are within the limit, and their records and the topics' together are not.
    let topics = ["first", "second"].map(|name| requests::creatable_topic(&format!("refused-{name}"), 5000, 1, &[]));
    let request = CreateTopicsRequest { topics: topics.into(), timeout_ms: 30_000, ..Default::default() };
    assert_eq!(cluster.client().call(&request).topics[0].error_code, ErrorCode::POLICY_VIOLATION);
    cluster.create_topic("accepted", 1, 1, &[]);
    let log = cluster.node(NODE).log();
    let created = Vec::from_iter(log.lines().filter(|line| line.contains("Created a topic")));
    assert!(matches!(created[..], [line] if line.contains("accepted")), "{created:?}");
}
