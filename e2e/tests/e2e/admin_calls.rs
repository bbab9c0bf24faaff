//! The client's admin calls that only the operator makes, on both engines and without Kubernetes. Changes of voters are
//! left to its own tests.

use std::collections::BTreeMap;

use kraftd_auth::acl::{self, Operation, code};
use kraftd_auth::quota::Kind;
use kraftd_auth::scram::Mechanism;
use kraftd_client::Error;
use kraftd_client::admin::{Acl, Edit, NewTopic, Nodes, Resource, Source};
use kraftd_e2e::{Client, Cluster, Engine, Roles, eventually, sasl};
use kraftd_wire::{Endpoint, ErrorCode, NodeId};

const NODE: NodeId = NodeId(1);
const STRANGER: NodeId = NodeId(99);

#[test]
fn on_kraftd() {
    make_the_calls(Engine::Kraftd);
}

#[test]
fn on_apache_kafka() {
    make_the_calls(Engine::ApacheKafka);
}

fn make_the_calls(engine: Engine) {
    let mut cluster = Cluster::of(1, engine, Roles::Combined)
        .set("authorizer.class.name", sasl::AUTHORIZER)
        .set("super.users", "User:ANONYMOUS")
        .prepare();
    let port = cluster.node_mut(NODE).add_sasl_listener("SCRAM-SHA-256");
    cluster.start_all();
    let broker = &mut cluster.client();
    topics(broker);
    broker_settings(broker, &mut cluster.connect_controller(NODE));
    passwords(broker, &port.endpoint());
    acls(broker);
    quotas(broker);
    nodes(broker, &mut cluster.connect_controller(NODE));
}

#[track_caller]
fn refusal<T: std::fmt::Debug>(outcome: Result<T, Error>) -> Option<ErrorCode> {
    outcome.unwrap_err().code()
}

fn topics(broker: &mut Client) {
    let topic = |name: &str, replicas| NewTopic {
        name: name.to_owned(),
        partitions: Some(2),
        replication_factor: Some(replicas),
        configs: vec![("min.cleanable.dirty.ratio".to_owned(), "0.25".to_owned())],
        ..Default::default()
    };
    let verdicts = broker.run(async |it| it.create_topics(vec![topic("t", 1), topic("wide", 2)]).await).unwrap();
    assert_eq!(verdicts["wide"].as_ref().unwrap_err().code, ErrorCode::INVALID_REPLICATION_FACTOR);
    let created = verdicts["t"].clone().unwrap();
    assert_eq!((created.partitions, created.replication_factor), (2, 1));
    assert!(broker.run(async |it| it.controller_has_topic("t".to_owned()).await).unwrap());

    let keys = ["min.cleanable.dirty.ratio", "retention.ms"].map(str::to_owned);
    let overrides = eventually("the broker knows the topic", || {
        let wanted = vec![("t".to_owned(), keys.to_vec())];
        broker.run(async |it| it.topic_overrides(wanted).await).unwrap().remove(0).1
    });
    assert_eq!(overrides, BTreeMap::from([(keys[0].clone(), "0.25".to_owned())]));

    broker.run(async |it| it.delete_topic_by_id(created.id).await).unwrap();
    let again = broker.run(async |it| it.delete_topic_by_id(created.id).await);
    assert_eq!(refusal(again), Some(ErrorCode::UNKNOWN_TOPIC_ID));
    for _ in 0..2 {
        let has_it = broker.run(async |it| it.controller_has_topic("t".to_owned()).await).unwrap();
        assert!(!has_it, "it was deleted, and asking does not create it");
    }
}

fn broker_settings(broker: &mut Client, controller: &mut Client) {
    const KEY: &str = "leader.replication.throttled.rate";
    let resource = Resource::Broker(NODE);
    let is_set = |broker: &mut Client| {
        let described = broker.run(async |it| it.describe_configs(&[Resource::Broker(NODE)], Some(&[KEY])).await);
        described.unwrap().remove(0).1.unwrap().iter().any(|setting| setting.source == Source::Broker)
    };
    broker.run(async |it| it.edit_configs(&resource, &[Edit::Set(KEY, "1000")]).await).unwrap();
    eventually("the setting is there", || is_set(broker));
    controller.run(async |it| it.clear_configs(&resource).await).unwrap();
    eventually("the setting is gone", || !is_set(broker));
}

fn passwords(broker: &mut Client, listener: &Endpoint) {
    let mechanism = Mechanism::Sha256;
    broker.run(async |it| it.set_password("bob", mechanism, "secret", b"salt").await).unwrap();
    eventually("bob can log in", || sasl::try_scram(listener, "bob", "secret"));
    let expected = BTreeMap::from([("bob".to_owned(), vec![mechanism])]);
    eventually("bob is listed", || broker.run(async |it| it.scram_users().await).unwrap() == expected);
    broker.run(async |it| it.delete_password("bob", mechanism).await).unwrap();
    let again = broker.run(async |it| it.delete_password("bob", mechanism).await);
    assert_eq!(refusal(again), Some(ErrorCode::RESOURCE_NOT_FOUND));
}

fn acls(broker: &mut Client) {
    let kept = Acl {
        principal: "User:bob".to_owned(),
        resource_type: acl::Resource::Topic as i8,
        pattern_type: code::PREFIXED,
        operation: Operation::Write as i8,
        permission_type: code::ALLOW,
        resource_name: "t".to_owned(),
        host: "*".to_owned(),
    };
    let removed = Acl { pattern_type: code::LITERAL, ..kept.clone() };
    let created = broker.run(async |it| it.create_acls(vec![kept.clone(), removed.clone()]).await).unwrap();
    assert_eq!(created, [Ok(()), Ok(())]);
    assert_eq!(broker.run(async |it| it.delete_acls(vec![removed]).await).unwrap(), [Ok(())]);
    eventually("one ACL is left", || broker.run(async |it| it.acls().await).unwrap() == std::slice::from_ref(&kept));
}

fn quotas(broker: &mut Client) {
    let both = [(Kind::ProducedBytes, Some(1000.0)), (Kind::FetchedBytes, Some(2000.0))];
    broker.run(async |it| it.set_user_quotas("bob", &both).await).unwrap();
    broker.run(async |it| it.set_user_quotas("bob", &[(Kind::ProducedBytes, None)]).await).unwrap();
    let expected = BTreeMap::from([("bob".to_owned(), BTreeMap::from([("consumer_byte_rate".to_owned(), 2000.0)]))]);
    eventually("one quota is left", || broker.run(async |it| it.user_quotas().await).unwrap() == expected);
}

fn nodes(broker: &mut Client, controller: &mut Client) {
    let brokers = broker.run(async |it| it.describe_cluster(Nodes::RegisteredBrokers).await).unwrap().brokers;
    assert_eq!(Vec::from_iter(brokers.iter().map(|it| it.broker_id)), [NODE]);
    assert_eq!(controller.run(async |it| it.describe_cluster(Nodes::Controllers).await).unwrap().controller_id, NODE);

    let outcome = controller.run(async |it| it.unregister_broker(STRANGER).await);
    assert_eq!(refusal(outcome), Some(ErrorCode::BROKER_ID_NOT_REGISTERED));
    let outcome = controller.run(async |it| it.unregister_controller(STRANGER).await);
    assert_eq!(refusal(outcome), Some(ErrorCode::CONTROLLER_ID_NOT_REGISTERED));
    let outcome = controller.run(async |it| it.upgrade_feature("metadata.version", i16::MAX).await);
    assert_eq!(refusal(outcome), Some(ErrorCode::INVALID_UPDATE_VERSION));
}
