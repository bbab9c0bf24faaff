//! A leader refuses a producer's sequence only once it knows that it has not been replaced.

use kraftd_e2e::Engine::{ApacheKafka, Kraftd};
use kraftd_e2e::Roles::{Broker, Combined, Controller};
use kraftd_e2e::{Batch, Cluster, Topic, eventually};
use kraftd_wire::{ErrorCode, NodeId, ProducerId};

fn send(cluster: &Cluster, to: NodeId, topic: &Topic, producer: ProducerId, sequence: i32) -> ErrorCode {
    cluster.connect(to).produce(topic, 0, -1, Batch::of(["a"]).producer(producer, 0, sequence).encode()).error_code
}

/// The first answer that a producer would not retry.
fn deliver(cluster: &Cluster, to: NodeId, topic: &Topic, producer: ProducerId, sequence: i32) -> ErrorCode {
    eventually("the answer is final", || {
        Some(send(cluster, to, topic, producer, sequence)).filter(|code| code.is_ok() || !code.is_retriable())
    })
}

#[test]
fn a_leader_that_was_replaced_without_knowing_it_sends_the_producer_away() {
    let [controller, first, second] = [1, 2, 3].map(NodeId);
    let mut cluster = Cluster::of(1, Kraftd, Controller)
        .nodes(2, Kraftd, Broker)
        .set("broker.heartbeat.interval.ms", 200)
        .set("broker.session.timeout.ms", 4000)
        .start();
    let topic = cluster.create_topic_on("t", &[&[first.0, second.0]], &[]);
    let producer = cluster.producer_id();
    assert_eq!(deliver(&cluster, first, &topic, producer, 0), ErrorCode::NONE);
    assert_eq!(deliver(&cluster, first, &topic, producer, 2), ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER);

    cluster.pause(first);
    assert_eq!(deliver(&cluster, second, &topic, producer, 1), ErrorCode::NONE);
    cluster.pause(controller);
    cluster.resume(first);
    let metadata = cluster.connect(first).try_metadata().unwrap();
    assert_eq!(metadata.topics[0].partitions[0].leader_id, first, "the old leader has heard of its successor");
    assert_eq!(send(&cluster, first, &topic, producer, 2), ErrorCode::NOT_LEADER_OR_FOLLOWER);
    assert_eq!(send(&cluster, second, &topic, producer, 2), ErrorCode::NONE);
    cluster.resume(controller);
}

#[test]
fn an_apache_kafka_follower_confirms_its_leader() {
    let leader = NodeId(1);
    let cluster = Cluster::of(1, Kraftd, Combined).nodes(1, ApacheKafka, Broker).start();
    let topic = cluster.create_topic_on("t", &[&[1, 2]], &[("min.insync.replicas", "2")]);
    let producer = cluster.producer_id();
    assert_eq!(deliver(&cluster, leader, &topic, producer, 0), ErrorCode::NONE);
    assert_eq!(deliver(&cluster, leader, &topic, producer, 2), ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER);
}
