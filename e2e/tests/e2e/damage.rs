//! Bits that flip and files that go missing on a cluster's disks.

use std::fs;
use std::os::unix::fs::FileExt;
use std::path::Path;

use kraftd_e2e::Engine::{ApacheKafka, Kraftd};
use kraftd_e2e::Roles::{Broker, Combined, Controller};
use kraftd_e2e::requests::produce;
use kraftd_e2e::{Batch, Cluster, Engine, Topic, eventually};
use kraftd_protocol::AlterPartitionReassignmentsRequest;
use kraftd_protocol::alter_partition_reassignments_request::{ReassignablePartition, ReassignableTopic};
use kraftd_wire::{ErrorCode, NodeId, Offset};

const ALL: [NodeId; 3] = [NodeId(1), NodeId(2), NodeId(3)];
/// A pass each second.
const EAGER: u64 = 4 << 30;
const NO_SCRUB: u64 = 0;
/// The last byte of a batch's base offset, and one in its records.
const BASE_OFFSET: u64 = 7;
const RECORDS: u64 = 500;

fn start(engines: &[Engine], scrub_rate: u64) -> Cluster {
    let builder = engines.iter().fold(Cluster::builder(), |builder, &engine| builder.nodes(1, engine, Combined));
    let mut cluster = builder.set("replica.lag.time.max.ms", 4000).prepare();
    cluster.brokers().into_iter().for_each(|id| cluster.node_mut(id).set_variable("KRAFTD_SCRUB_RATE", scrub_rate));
    cluster.start_all();
    cluster
}

/// A topic with segments at 0, 10 and 20 on each of the replicas, and what it holds.
fn fill(cluster: &Cluster, replicas: &[i32]) -> (Topic, Vec<String>, Vec<u8>) {
    let topic =
        cluster.create_topic_on("t", &[replicas], &[("segment.bytes", "1048576"), ("min.insync.replicas", "2")]);
    let values = Vec::from_iter((0..25).map(|n| format!("{n:02}").repeat(50_000)));
    values.iter().for_each(|value| _ = cluster.write(&topic, 0, &[value]));
    let sound = cluster.node(NodeId(replicas[0])).stored_batches("t", 0);
    wait_until_sound(cluster, &topic, &Vec::from_iter(replicas.iter().copied().map(NodeId)), &sound);
    (topic, values, sound)
}

fn flip(path: &Path, position: u64) {
    let (file, mut byte) = (fs::OpenOptions::new().read(true).write(true).open(path).unwrap(), [0]);
    file.read_exact_at(&mut byte, position).unwrap();
    file.write_all_at(&[byte[0] ^ 4], position).unwrap();
}

fn logs(cluster: &Cluster, node: NodeId, words: &str) {
    eventually(&format!("node {node} says {words:?}"), || cluster.node(node).log().contains(words));
}

fn wait_until_sound(cluster: &Cluster, topic: &Topic, nodes: &[NodeId], sound: &[u8]) {
    for &node in nodes {
        eventually("the replica is whole and sound", || cluster.node(node).stored_batches("t", 0) == sound);
    }
    cluster.wait_for_isr(topic, 0, nodes);
}

fn reassign(cluster: &Cluster, replicas: &[NodeId]) {
    let partitions = vec![ReassignablePartition { replicas: Some(replicas.to_vec()), ..Default::default() }];
    let topics = vec![ReassignableTopic { name: "t".into(), partitions, ..Default::default() }];
    let answer = cluster.client().call(&AlterPartitionReassignmentsRequest { topics, ..Default::default() });
    assert_eq!(answer.responses[0].partitions[0].error_code, ErrorCode::NONE);
}

#[test]
fn the_scrub_finds_a_flipped_bit_and_the_leader_mends_it_without_leaving() {
    let cluster = start(&[Kraftd; 3], EAGER);
    let (topic, values, sound) = fill(&cluster, &[1, 2, 3]);
    let epoch = cluster.partition(&topic, 0).leader_epoch;
    flip(&cluster.node(ALL[0]).segments("t", 0)[1], 300_000);
    logs(&cluster, ALL[0], "Rebuilt offsets 10 up to 20 of t-0");
    wait_until_sound(&cluster, &topic, &ALL, &sound);
    assert_eq!((cluster.read(&topic, 0), cluster.partition(&topic, 0).leader_epoch), (values, epoch));
}

#[test]
fn a_reader_gets_no_changed_batch_and_waits_for_its_repair_from_apache_kafkas_follower() {
    let cluster = start(&[Kraftd, ApacheKafka], NO_SCRUB);
    let (topic, values, sound) = fill(&cluster, &[1, 2]);
    let segments = cluster.node(ALL[0]).segments("t", 0);
    flip(&segments[0], BASE_OFFSET);
    flip(&segments[1], RECORDS);
    assert_eq!(cluster.read(&topic, 0), values);
    wait_until_sound(&cluster, &topic, &ALL[..2], &sound);
}

#[test]
fn a_flipped_base_offset_does_not_spread_to_new_replicas_whichever_program_leads() {
    for leader in [Kraftd, ApacheKafka] {
        let cluster = start(&[leader, Kraftd, Kraftd], NO_SCRUB);
        let (topic, _, sound) = fill(&cluster, &[1, 2]);
        flip(&cluster.node(ALL[0]).segments("t", 0)[0], BASE_OFFSET);
        reassign(&cluster, &[ALL[0], ALL[2]]);
        cluster.wait_for_isr(&topic, 0, &[ALL[0], ALL[2]]);
        eventually("the new replica has every record", || cluster.node(ALL[2]).stored_batches("t", 0) == sound);
    }
}

#[test]
fn a_replica_that_has_lost_a_segment_fetches_it_again() {
    let mut cluster = start(&[Kraftd; 3], NO_SCRUB);
    let (topic, _, sound) = fill(&cluster, &[1, 2, 3]);
    for (node, segment) in ALL.into_iter().zip(0..) {
        cluster.stop(node);
        let lost = cluster.node(node).segments("t", 0).remove(segment);
        for kind in ["log", "index", "timeindex"] {
            fs::remove_file(lost.with_extension(kind)).unwrap();
        }
        cluster.start(node);
        wait_until_sound(&cluster, &topic, &ALL, &sound);
    }
}

#[test]
fn a_follower_that_was_away_gets_past_its_leaders_damage() {
    let mut cluster = start(&[Kraftd; 3], NO_SCRUB);
    let (topic, ..) = fill(&cluster, &[1, 2, 3]);
    cluster.stop(ALL[2]);
    cluster.write(&topic, 0, &["written while a follower is away"]);
    let (sound, last) = (cluster.node(ALL[0]).stored_batches("t", 0), cluster.node(ALL[0]).segments("t", 0).remove(2));
    flip(&last, fs::metadata(&last).unwrap().len() - 5);
    cluster.start(ALL[2]);
    wait_until_sound(&cluster, &topic, &ALL, &sound);
}

#[test]
fn replicas_that_are_all_damaged_mend_each_other_and_keep_what_none_has() {
    let mut cluster = start(&[Kraftd; 3], EAGER);
    let (topic, _, sound) = fill(&cluster, &[1, 2, 3]);
    for (node, position) in ALL.into_iter().zip([150_000, 450_000, 750_000]) {
        flip(&cluster.node(node).segments("t", 0)[0], position);
    }
    wait_until_sound(&cluster, &topic, &ALL, &sound);

    ALL.iter().for_each(|&node| cluster.pause(node));
    ALL.iter().for_each(|&node| flip(&cluster.node(node).segments("t", 0)[0], RECORDS));
    let damaged = cluster.node(ALL[0]).stored_batches("t", 0);
    ALL.iter().for_each(|&node| cluster.resume(node));
    ALL.iter().for_each(|&node| logs(&cluster, node, "no other replica has a sound copy"));
    assert!(ALL.iter().all(|&node| cluster.node(node).stored_batches("t", 0) == damaged));
}

#[test]
fn the_only_copy_mends_what_it_can_prove_and_gives_up_the_rest_only_by_consent() {
    let mut cluster = start(&[Kraftd], EAGER);
    let (topic, mut values, sound) = fill(&cluster, &[1]);
    let (node, segments) = (ALL[0], cluster.node(ALL[0]).segments("t", 0));
    cluster.restart(node);
    let index = segments[0].with_extension("index");
    let sound_index = fs::read(&index).unwrap();
    flip(&index, 6);
    eventually("the index is rebuilt", || fs::read(&index).unwrap() == sound_index);
    flip(&segments[0], BASE_OFFSET);
    wait_until_sound(&cluster, &topic, &[node], &sound);

    cluster.stop(node);
    flip(&segments[1], 300_000);
    fs::remove_file(index).unwrap();
    let damaged = cluster.node(node).stored_batches("t", 0);
    cluster.start(node);
    logs(&cluster, node, "Offsets 12 up to 13 cannot be read");
    logs(&cluster, node, "no other replica has a sound copy");
    assert_eq!(cluster.node(node).stored_batches("t", 0), damaged);
    assert_eq!(cluster.connect(node).fetch(&topic, 0, Offset(12)).error_code, ErrorCode::KAFKA_STORAGE_ERROR);
    assert_eq!(cluster.write(&topic, 0, &["more"]).0, 25);

    let old = fs::read(&segments[1]).unwrap();
    cluster.tool("configs", &["--alter", "--topic", "t", "--add-config", "unclean.leader.election.enable=true"]);
    values.remove(12);
    values.push("more".to_owned());
    assert_eq!(cluster.read(&topic, 0), values);
    assert_eq!(fs::read(segments[1].with_extension("cut")).unwrap(), old);
}

/// The leader is the last replica in sync, and has a record that its stopped follower lacks.
fn alone(controller: Engine, min_isr: &str) -> (Cluster, Topic, Vec<u8>) {
    let mut cluster = Cluster::of(2, Kraftd, Broker).nodes(1, controller, Controller).start();
    let topic = cluster.create_topic_on("t", &[&[1, 2]], &[("min.insync.replicas", min_isr)]);
    cluster.write(&topic, 0, &["committed"]);
    cluster.stop(ALL[1]);
    cluster.wait_for_isr(&topic, 0, &ALL[..1]);
    let committed = cluster.node(ALL[0]).stored_batches("t", 0);
    cluster.connect(ALL[0]).call(&produce(&topic, 0, 1, Batch::of(["on the leader alone"]).encode()));
    (cluster, topic, committed)
}

#[test]
fn the_last_replica_in_sync_is_mended_from_a_follower_that_is_not_eligible() {
    let (mut cluster, topic, _) = alone(Kraftd, "1");
    let sound = cluster.node(ALL[0]).stored_batches("t", 0);
    cluster.stop(ALL[0]);
    // The first batch's last offset, at which every lookup of a later one then ends.
    flip(&cluster.node(ALL[0]).segments("t", 0)[0], 24);
    cluster.start(ALL[0]);
    cluster.start(ALL[1]);
    wait_until_sound(&cluster, &topic, &ALL[..2], &sound);
}

fn an_eligible_replica_takes_over_when_only_the_leader_has_the_damaged_record(controller: Engine) {
    let (mut cluster, topic, committed) = alone(controller, "2");
    flip(&cluster.node(ALL[0]).segments("t", 0)[0], committed.len() as u64 + 70);
    cluster.start(ALL[1]);
    eventually("the sound replica leads", || cluster.leader(&topic, 0) == ALL[1]);
    wait_until_sound(&cluster, &topic, &ALL[..2], &committed);
    cluster.write(&topic, 0, &["more"]);
    assert_eq!(cluster.read(&topic, 0), ["committed", "more"]);
}

#[test]
fn an_eligible_replica_takes_over_from_a_leader_whose_damage_was_never_committed() {
    an_eligible_replica_takes_over_when_only_the_leader_has_the_damaged_record(Kraftd);
}

mod long {
    use super::*;

    #[test]
    fn an_eligible_replica_takes_over_from_a_damaged_leader_under_apache_kafkas_controller() {
        an_eligible_replica_takes_over_when_only_the_leader_has_the_damaged_record(ApacheKafka);
    }
}
