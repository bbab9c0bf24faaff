//! Quotas make their own clients wait, and no others.

use kraftd_e2e::{Batch, Client, Cluster, Engine, Roles, eventually, requests, sasl};
use kraftd_protocol::create_partitions_request::CreatePartitionsTopic;
use kraftd_protocol::*;
use kraftd_wire::{ErrorCode, NodeId, Offset};

use super::administration::quota;
use super::{Guarded, KRAFTD, allow, compare};

const MEGABYTE: usize = 1_000_000;

#[test]
fn a_client_over_its_quota_is_told_to_wait_for_its_debt_and_others_are_not() {
    let cluster = &KRAFTD.cluster;
    let (user, mut other) = ("SaslHandshake", cluster.client());
    let entity = [("user", Some(user))];
    for key in ["producer_byte_rate", "consumer_byte_rate"] {
        other.call(&AlterClientQuotasRequest { entries: vec![quota(&entity, key, 1e4)], ..Default::default() });
    }
    other.call(&CreateAclsRequest { creations: vec![allow(user, 2, 2, "limited")], ..Default::default() });
    let topic = cluster.create_topic("limited", 1, 1, &[]);
    let write = requests::produce(&topic, 0, -1, Batch::of(["x".repeat(MEGABYTE)]).encode());
    let read = requests::fetch(&topic, 0, Offset(0));
    let limited = || sasl::log_in(&KRAFTD.broker.endpoint(), user);

    // A megabyte is 100 seconds of this quota, of which ten had been saved up.
    assert_eq!(limited().call(&write).throttle_time_ms / 1000, 90);
    assert_eq!(limited().call(&read).throttle_time_ms / 1000, 90);
    assert_eq!((other.call(&write).throttle_time_ms, other.call(&read).throttle_time_ms), (0, 0));

    other.call(&AlterClientQuotasRequest {
        entries: vec![quota(&entity, "producer_byte_rate", 1e9)],
        ..Default::default()
    });
    eventually("a raised quota forgives the debt", || limited().call(&write).throttle_time_ms == 0);
}

/// It holds on a machine of any speed: a slower one takes longer, and is told to wait less.
#[test]
fn a_producer_that_waits_as_told_is_held_to_a_megabyte_a_second() {
    let cluster = &KRAFTD.cluster;
    let (user, mut other) = ("SaslAuthenticate", cluster.client());
    let entries = vec![quota(&[("user", Some(user))], "producer_byte_rate", MEGABYTE as f64)];
    other.call(&AlterClientQuotasRequest { entries, ..Default::default() });
    other.call(&CreateAclsRequest { creations: vec![allow(user, 2, 2, "paced")], ..Default::default() });
    let topic = cluster.create_topic("paced", 1, 1, &[]);
    let write = requests::produce(&topic, 0, -1, Batch::of(["x".repeat(MEGABYTE / 10)]).encode());
    let (mut limited, started) = (sasl::log_in(&KRAFTD.broker.endpoint(), user), std::time::Instant::now());
    let mut waits_ms = 0;
    for _ in 0..131 {
        waits_ms += limited.call(&write).throttle_time_ms;
        assert_eq!(other.call(&write).throttle_time_ms, 0);
    }
    // Thirteen megabytes had to be paid for before the last write was read, and ten of them had been saved up.
    assert!(started.elapsed().as_millis() >= 2990, "the broker reads a client that should be waiting");
    assert!(waits_ms <= 3150, "the client was told to wait {waits_ms} ms");
}

#[test]
fn a_client_may_send_ten_seconds_of_its_rate_at_once() {
    compare(|side| {
        let entries = vec![quota(&[("user", Some("burster"))], "producer_byte_rate", 1000.0)];
        side.call(1, &AlterClientQuotasRequest { entries, ..Default::default() });
        let name = side.name("topic");
        side.call(3, &CreateAclsRequest { creations: vec![allow("burster", 2, 2, &name)], ..Default::default() });
        let topic = side.cluster().create_topic(&name, 1, 1, &[]);
        let mut client = sasl::log_in(&Guarded::endpoints(side.cluster())[0], "burster");
        let waits = [9000, 100_000].map(|bytes| {
            client.call(&requests::produce(&topic, 0, -1, Batch::of(["x".repeat(bytes)]).encode())).throttle_time_ms > 0
        });
        assert_eq!(waits, [false, true]);
        side.note("waits", &waits);
    });
}

/// A partition takes 1000 seconds at this rate, so the waits are compared in units of a hundred.
#[test]
fn a_client_over_its_mutation_rate_is_refused_or_made_to_wait_as_its_version_allows() {
    compare(|side| {
        let entries = vec![quota(&[("user", Some("mutator"))], "controller_mutation_rate", 0.001)];
        side.call(1, &AlterClientQuotasRequest { entries, ..Default::default() });
        side.call(3, &CreateAclsRequest { creations: vec![allow("mutator", 2, 2, "*")], ..Default::default() });
        side.topic(1, &[]);
        let [endpoint, _] = Guarded::endpoints(side.cluster());
        let mutator = || sasl::log_in(&endpoint, "mutator");
        let names = [(); 3].map(|()| side.name("mutated"));
        for (version, names) in [(7, &names[..2]), (6, &names[..2]), (5, &names[2..])] {
            let topics = names.iter().map(|name| requests::creatable_topic(name, 2, 1, &[])).collect();
            let answer =
                mutator().call_at(version, &CreateTopicsRequest { topics, timeout_ms: 30_000, ..Default::default() });
            let codes = Vec::from_iter(answer.topics.iter().map(|topic| topic.error_code));
            side.note(&format!("CreateTopics v{version}"), &(codes, answer.throttle_time_ms / 100_000));
        }
        for version in [3, 2] {
            let topics = vec![CreatePartitionsTopic {
                name: names[0].clone(),
                count: 3,
                assignments: None,
                ..Default::default()
            }];
            let answer = mutator()
                .call_at(version, &CreatePartitionsRequest { topics, timeout_ms: 30_000, ..Default::default() });
            side.note(
                &format!("CreatePartitions v{version}"),
                &(answer.results[0].error_code, answer.throttle_time_ms / 100_000),
            );
        }
        for version in [5, 4] {
            let request =
                DeleteTopicsRequest { topic_names: vec![names[0].clone()], timeout_ms: 30_000, ..Default::default() };
            let answer = mutator().call_at(version, &request);
            side.note(
                &format!("DeleteTopics v{version}"),
                &(answer.responses[0].error_code, answer.throttle_time_ms / 100_000),
            );
        }
    });
}

#[test]
fn an_address_over_its_connection_rate_is_turned_away_and_its_nodes_are_not() {
    let mut cluster = Cluster::of(1, Engine::Kraftd, Roles::Combined).prepare();
    let port = cluster.node_mut(NodeId(1)).set("quota.window.num", 2).add_sasl_listener("PLAIN");
    cluster.start_all();
    let mut admin = cluster.connect(NodeId(1));
    let mut runner = cluster.connect(NodeId(1));
    let mut set_rate = |address, rate| {
        let entries = vec![quota(&[("ip", address)], "connection_creation_rate", rate)];
        let answer = admin.call(&AlterClientQuotasRequest { entries, ..Default::default() });
        assert_eq!(answer.entries[0].error_code, ErrorCode::NONE);
    };
    let node = cluster.node(NodeId(1)).endpoint();
    set_rate(None, 1.0);
    for endpoint in [port.endpoint(), node.clone()] {
        eventually("a client is turned away", || (0..3).any(|_| Client::try_open(&endpoint).is_err()));
    }
    assert!(cluster.node(NodeId(1)).log().contains("over its connection_creation_rate"));
    let as_node = kraftd_client::Options { client_id: "kraftd-2-fetcher".to_owned(), ..Default::default() };
    for _ in 0..5 {
        runner.run(async |_| kraftd_client::Connection::open(&node, &as_node).await.map(drop)).unwrap();
    }
    set_rate(Some("127.0.0.1"), 1000.0);
    eventually("its own rate counts", || (0..20).all(|_| Client::try_open(&port.endpoint()).is_ok()));
}
