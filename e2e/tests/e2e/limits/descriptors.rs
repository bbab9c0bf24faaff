//! A node with few descriptors, and clients that want more than there are.

use std::net::TcpStream;

use kraftd_e2e::Engine::{self, ApacheKafka, Kraftd};
use kraftd_e2e::Roles::{Broker, Combined};
use kraftd_e2e::{Batch, Client, Cluster, Topic, eventually, records, requests};
use kraftd_protocol::{CreateTopicsRequest, FetchRequest};
use kraftd_wire::{Endpoint, ErrorCode, NodeId, Offset};

const NODE: NodeId = NodeId(1);
const DESCRIPTORS: usize = 256;

fn start(mut cluster: Cluster) -> Cluster {
    cluster.node_mut(NODE).limit_descriptors(DESCRIPTORS);
    cluster.start_all();
    cluster
}

/// More connections than the node has descriptors, which say nothing.
fn crowd(endpoint: &Endpoint) -> Vec<TcpStream> {
    (0..DESCRIPTORS + 20).map(|_| TcpStream::connect(endpoint.to_string()).unwrap()).collect()
}

fn fetch_all(topic: &Topic, partitions: i32) -> FetchRequest {
    let mut request = requests::fetch(topic, 0, Offset(0));
    let each =
        (0..partitions).flat_map(|partition| requests::fetch(topic, partition, Offset(0)).topics.remove(0).partitions);
    request.topics[0].partitions = each.collect();
    request
}

#[test]
fn a_follower_gets_in_past_clients_that_fill_the_listeners() {
    follower_gets_in(Kraftd);
}

fn follower_gets_in(engine: Engine) {
    let mut cluster = start(Cluster::of(1, Kraftd, Combined).nodes(1, engine, Broker).prepare());
    let topic = cluster.create_topic_on("t", &[&[1, 2]], &[("min.insync.replicas", "2")]);
    let mut early = cluster.connect(NODE);
    cluster.stop(NodeId(2));
    let node = cluster.node(NODE);
    let endpoints = [node.endpoint(), node.controller_endpoint()];
    let _crowds = endpoints.each_ref().map(crowd);
    // The stopped broker's seats are free only once its waiting fetches end, so whoever gets one keeps it.
    let mut latecomers = Vec::new();
    for endpoint in &endpoints {
        eventually("a client is refused", || Client::try_open(endpoint).map(|client| latecomers.push(client)).is_err());
    }

    cluster.node_mut(NodeId(2)).spawn();
    eventually("both replicas take a write", || {
        early.produce(&topic, 0, -1, Batch::of(["a"]).encode()).error_code.into_result()
    });
    assert!(cluster.node(NODE).log().contains("all that `ulimit -n` has room for"));
}

#[test]
fn one_answer_has_records_from_more_files_than_there_are_descriptors() {
    const PARTITIONS: i32 = DESCRIPTORS as i32 + 20;
    let cluster = start(Cluster::of(1, Kraftd, Combined).prepare());
    let topic = cluster.create_topic("t", PARTITIONS, 1, &[]);
    let mut client = cluster.client();
    for partition in 0..PARTITIONS {
        let written = client.produce(&topic, partition, 1, Batch::of([partition.to_string()]).encode());
        assert_eq!(written.error_code, ErrorCode::NONE);
    }
    let answers = client.call(&fetch_all(&topic, PARTITIONS)).responses.remove(0).partitions;
    assert_eq!(answers.len(), PARTITIONS as usize);
    for answer in answers {
        assert_eq!(records::decode(&answer.records)[0].value, Some(answer.partition_index.to_string()));
    }
    assert!(!cluster.node(NODE).log().contains("short of descriptors"));
}

#[test]
fn a_node_whose_descriptors_have_all_gone_to_sockets_still_writes_its_files() {
    let cluster = Cluster::of(1, Kraftd, Combined)
        .set("metadata.log.max.record.bytes.between.snapshots", 1)
        .set("replica.high.watermark.checkpoint.interval.ms", 10)
        .start();
    let node = cluster.node(NODE);
    let mut early = cluster.connect(NODE);
    let mut create = |name| {
        let topics = vec![requests::creatable_topic(name, 1, 1, &[])];
        let created = early.call(&CreateTopicsRequest { topics, ..Default::default() }).topics.remove(0);
        assert_eq!(created.error_code, ErrorCode::NONE);
    };
    // The broker's connection to its controller is made now, while it can be.
    create("first");
    let rolling = cluster.create_topic("rolling", 1, 1, &[("segment.ms", "1"), ("flush.messages", "1")]);
    node.usage().limit_descriptors(node.usage().descriptors() + 20);
    let crowd = crowd(&node.endpoint());
    eventually("the descriptors run out", || node.log().contains("it could not be accepted"));

    let snapshots = node.snapshots();
    create("second");
    eventually("the metadata gets a snapshot", || node.snapshots() != snapshots);
    eventually("the new topic gets a log", || node.partition_dir("second", 0).join("partition.metadata").exists());
    let mut times = (records::recent_time()..).step_by(2);
    eventually("segments roll", || {
        let batch = Batch::of(["a"]).times(times.next());
        assert_eq!(early.produce(&rolling, 0, -1, batch.encode()).error_code, ErrorCode::NONE);
        node.segments("rolling", 0).len() > 30
    });
    drop(crowd);
    cluster.write(&cluster.topic("second"), 0, &["b"]);
    assert!(!node.log().contains("has failed"));
}

mod long {
    use std::io::Write;

    use kraftd_protocol::encode_request;

    use super::*;

    #[test]
    fn a_follower_of_apache_kafka_gets_in_too() {
        follower_gets_in(ApacheKafka);
    }

    #[test]
    fn a_reader_that_has_stalled_lets_go_of_a_deleted_topic() {
        let cluster = Cluster::of(1, Kraftd, Combined).set("socket.send.buffer.bytes", 65536).start();
        let topic = cluster.create_topic("t", 8, 1, &[]);
        for partition in 0..8 {
            cluster.write(&topic, partition, &["x".repeat(900_000)]);
        }
        let request = encode_request(&fetch_all(&topic, 8), 12, 0, None);
        let mut stalled = TcpStream::connect(cluster.node(NODE).endpoint().to_string()).unwrap();
        stalled.write_all(&[&(request.len() as u32).to_be_bytes(), &request[..]].concat()).unwrap();
        stalled.peek(&mut [0]).unwrap();
        cluster.delete_topic(&topic);
        let usage = cluster.node(NODE).usage();
        eventually("the answer holds deleted files", || usage.deleted_bytes() >= 900_000);
        eventually("they are closed", || usage.deleted_bytes() == 0);
    }
}
