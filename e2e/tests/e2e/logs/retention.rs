//! Retention, and the deletion of records and topics.

use kraftd_e2e::Roles::{Broker, Controller};
use kraftd_e2e::records::recent_time;
use kraftd_e2e::requests::{self, EARLIEST, LATEST};
use kraftd_e2e::{Batch, eventually};
use kraftd_protocol::alter_partition_reassignments_request::{ReassignablePartition, ReassignableTopic};
use kraftd_protocol::{AlterPartitionReassignmentsRequest, DeleteTopicsRequest};
use kraftd_wire::{Offset, Uuid};

use super::*;

fn delete(cluster: &Cluster, topic: &Topic) {
    let request =
        DeleteTopicsRequest { topic_names: vec![topic.name.clone()], timeout_ms: 30_000, ..Default::default() };
    assert_eq!(cluster.client().call_at(5, &request).responses[0].error_code, ErrorCode::NONE);
}

#[test]
fn retention_by_size_removes_the_oldest_segments_on_every_replica() {
    let cluster = eager(Cluster::of(2, Kraftd, Broker).nodes(1, Kraftd, Controller)).start();
    let topic = cluster.create_topic("t", 1, 2, &[SMALLEST_SEGMENTS]);
    fill(&cluster, &topic, 10);
    configure(&cluster, (TOPIC, "t"), "retention.bytes", "1000000");
    for broker in cluster.brokers() {
        let dir = cluster.node(broker).partition_dir("t", 0);
        let is_old = |name: &String| name.as_str() < "00000000000000000006";
        eventually("the old files are gone", || !names_in(&dir, "0").iter().any(is_old));
    }
    assert_eq!(cluster.offset(&topic, 0, EARLIEST), Offset(6));
    let fetched = cluster.connect(cluster.leader(&topic, 0)).fetch(&topic, 0, Offset(5));
    assert_eq!(fetched.error_code, ErrorCode::OFFSET_OUT_OF_RANGE);
}

#[test]
fn retention_by_time_empties_a_log_and_its_offsets_go_on_after_a_crash() {
    let mut cluster = lone_node().start();
    let topic = cluster.create_topic("t", 1, 1, &[("retention.ms", "86400000")]);
    cluster.write_batch(&topic, 0, &Batch::of(["old", "older"]).times([2000, 1000]));
    eventually("the records expire", || cluster.offset(&topic, 0, EARLIEST) == Offset(2));
    cluster.kill(NODE);
    cluster.start(NODE);
    assert_eq!(cluster.write_batch(&topic, 0, &Batch::of(["new"]).times([recent_time()])), Offset(2));
    assert_eq!(cluster.read(&topic, 0), ["new"]);
}

#[test]
fn deleted_records_stay_deleted_and_do_not_haunt_a_new_topic_of_the_same_name() {
    let mut cluster = lone_node().start();
    let topic = cluster.create_topic("t", 1, 1, &[]);
    cluster.write(&topic, 0, &["a", "b", "c"]);
    cluster.client().call(&requests::delete_records(&topic, 0, Offset(2)));
    cluster.stop(NODE);
    // From here on, only the deletion of the topic can update the checkpoints.
    cluster.node_mut(NODE).set("replica.high.watermark.checkpoint.interval.ms", 600_000);
    cluster.start(NODE);
    assert_eq!((cluster.read(&topic, 0), cluster.offset(&topic, 0, LATEST)), (vec!["c".to_owned()], Offset(3)));

    delete(&cluster, &topic);
    eventually("the files are gone", || names_in(&cluster.node(NODE).data_dir(), "t-").is_empty());
    let topic = cluster.create_topic("t", 1, 1, &[]);
    cluster.write(&topic, 0, &["new"]);
    cluster.kill(NODE);
    cluster.start(NODE);
    eventually("the record is served", || cluster.read(&topic, 0) == ["new"]);
}

#[test]
fn a_topic_that_was_deleted_while_a_broker_was_down_goes_and_one_that_the_metadata_never_had_is_kept() {
    let mut cluster = Cluster::of(2, Kraftd, Broker).nodes(1, Kraftd, Controller).start();
    let old = cluster.create_topic_on("t", &[&[2, 1]], &[]);
    cluster.write(&old, 0, &["old", "records"]);
    cluster.stop(NODE);
    let unknown = cluster.node(NODE).partition_dir("unknown", 0);
    fs::create_dir(&unknown).unwrap();
    fs::write(unknown.join("partition.metadata"), format!("version: 0\ntopic_id: {}\n", Uuid(7))).unwrap();
    fs::write(unknown.join("00000000000000000000.log"), cluster.node(NODE).stored_batches("t", 0)).unwrap();
    delete(&cluster, &old);
    let new = cluster.create_topic_on("t", &[&[2, 1]], &[]);
    cluster.write(&new, 0, &["new"]);
    cluster.start(NODE);
    cluster.wait_for_isr(&new, 0, &[NODE, NodeId(2)]);
    assert_eq!(cluster.node(NODE).stored_batches("t", 0), cluster.node(NodeId(2)).stored_batches("t", 0));
    eventually("the old topic is gone", || names_in(&cluster.node(NODE).data_dir(), "t-0.").is_empty());
    let aside = names_in(&cluster.node(NODE).data_dir(), "unknown-0");
    assert!(matches!(&aside[..], [name] if name.ends_with("-stray")), "{aside:?}");
}

#[test]
fn a_replica_that_was_moved_away_while_its_broker_was_down_goes() {
    let mut cluster = Cluster::of(3, Kraftd, Broker).nodes(1, Kraftd, Controller).start();
    let topic = cluster.create_topic_on("t", &[&[2, 1]], &[]);
    cluster.write(&topic, 0, &["a"]);
    cluster.stop(NODE);
    let others = [NodeId(2), NodeId(3)];
    let partitions = vec![ReassignablePartition { replicas: Some(others.into()), ..Default::default() }];
    let topics = vec![ReassignableTopic { name: topic.name.clone(), partitions, ..Default::default() }];
    cluster.client().call(&AlterPartitionReassignmentsRequest { topics, ..Default::default() });
    eventually("the move has ended", || cluster.partition(&topic, 0).replica_nodes == others);
    assert!(!cluster.node(NODE).stored_batches("t", 0).is_empty());
    cluster.start(NODE);
    eventually("the replica is gone", || names_in(&cluster.node(NODE).data_dir(), "t-0").is_empty());
}
