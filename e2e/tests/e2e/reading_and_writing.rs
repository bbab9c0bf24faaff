//! Real clients against one node.

use std::process::Command;
use std::thread;

use kraftd_e2e::Engine::Kraftd;
use kraftd_e2e::Roles::Combined;
use kraftd_e2e::numbered::Load;
use kraftd_e2e::records::{self, recent_time};
use kraftd_e2e::{Batch, Cluster, attempt, kcat, requests, run};
use kraftd_protocol::describe_producers_request::TopicRequest;
use kraftd_protocol::{DescribeProducersRequest, FetchRequest};
use kraftd_wire::batch::{Compression, batches};
use kraftd_wire::{NodeId, Offset};

const CODECS: [(&str, Compression); 4] = [
    ("gzip", Compression::Gzip),
    ("snappy", Compression::Snappy),
    ("lz4", Compression::Lz4),
    ("zstd", Compression::Zstd),
];

fn is_stored_with(cluster: &Cluster, topic: &str, codec: Compression) -> bool {
    let log = cluster.node(NodeId(1)).stored_batches(topic, 0);
    batches(&log).any(|batch| batch.unwrap().compression().unwrap() == codec)
}

#[test]
fn the_java_producers_four_codecs_are_kept_and_kcat_reads_them() {
    let cluster = Cluster::of(1, Kraftd, Combined).start();
    for (name, codec) in CODECS {
        cluster.create_topic(name, 2, 1, &[]);
        let report = Load::new(cluster.bootstrap(), name).records(5000).set("compression.type", name).start().finish();
        assert_eq!(report.acknowledged.len(), 5000);
        report.check(&kcat::read(&cluster.bootstrap(), name));
        assert!(is_stored_with(&cluster, name, codec));
    }
}

#[test]
fn librdkafkas_four_codecs_are_taken_and_a_topic_can_turn_them_into_its_own() {
    let cluster = Cluster::of(1, Kraftd, Combined).start();
    let lines: String = (0..2000).map(|number| format!("{number}\n")).collect();
    for (index, (sent, _)) in CODECS.into_iter().enumerate() {
        let (stored, codec) = CODECS[(index + 1) % CODECS.len()];
        cluster.create_topic(sent, 1, 1, &[("compression.type", stored)]);
        let written =
            attempt(Command::new("kcat").args(["-P", "-b", &cluster.bootstrap(), "-t", sent, "-z", sent]), &lines);
        assert!(written.status.success(), "{written:?}");
        assert!(kcat::read(&cluster.bootstrap(), sent).iter().map(|record| record.number).eq(0..2000));
        assert!(is_stored_with(&cluster, sent, codec));
    }
}

#[test]
fn kcat_starts_at_a_time_and_is_told_when_its_offset_is_out_of_range() {
    let cluster = Cluster::of(1, Kraftd, Combined).start();
    let topic = cluster.create_topic("t", 1, 1, &[]);
    let batch = Batch::of(["a", "b", "c"]).times([0, 20, 10].map(|time| recent_time() + time));
    cluster.write_batch(&topic, 0, &batch.compressed(Compression::Zstd));
    let from = |offset: &str| {
        let mut kcat = Command::new("kcat");
        kcat.args(["-C", "-b", &cluster.bootstrap(), "-t", "t", "-e", "-X", "auto.offset.reset=error", "-o", offset]);
        kcat
    };
    assert_eq!(run(&mut from(&format!("s@{}", recent_time() + 5))), "b\nc\n");
    assert!(attempt(&mut from("4"), "").stderr.contains("Offset out of range"));
}

#[test]
fn a_waiting_fetch_is_answered_by_the_next_write() {
    let cluster = Cluster::of(1, Kraftd, Combined).start();
    let topic = cluster.create_topic("t", 1, 1, &[]);
    let request = FetchRequest { max_wait_ms: i32::MAX, min_bytes: 150, ..requests::fetch(&topic, 0, Offset(0)) };
    let mut consumer = cluster.client();
    let answer = thread::scope(|scope| {
        let waiting = scope.spawn(|| consumer.call(&request));
        // Each batch has 69 bytes, so only the third makes enough.
        for value in ["a", "b", "c"] {
            cluster.write(&topic, 0, &[value]);
        }
        waiting.join().unwrap()
    });
    assert_eq!(records::decode(&answer.responses[0].partitions[0].records).len(), 3);
}

#[test]
fn naming_a_partition_again_and_again_does_not_multiply_a_large_answer() {
    let cluster = Cluster::of(1, Kraftd, Combined).start();
    let topic = cluster.create_topic("t", 1, 1, &[]);
    let asked = TopicRequest { name: topic.name, partition_indexes: vec![0, 0], ..Default::default() };
    let described = cluster.client().call(&DescribeProducersRequest { topics: vec![asked; 20], ..Default::default() });
    assert_eq!(described.topics.iter().flat_map(|topic| &topic.partitions).count(), 1);
}
