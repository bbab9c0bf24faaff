//! Bits that flip on a running cluster's disks.

use std::fs;
use std::os::unix::fs::FileExt;
use std::path::Path;

use kraftd_e2e::Engine::{ApacheKafka, Kraftd};
use kraftd_e2e::Roles::Combined;
use kraftd_e2e::{Cluster, Engine, Topic, eventually};
use kraftd_wire::NodeId;

const ALL: [NodeId; 3] = [NodeId(1), NodeId(2), NodeId(3)];
/// A pass each second.
const EAGER: u64 = 4 << 30;

fn start(engines: &[Engine], scrub_rate: u64) -> (Cluster, Topic, Vec<String>) {
    let builder = engines.iter().fold(Cluster::builder(), |builder, &engine| builder.nodes(1, engine, Combined));
    let mut cluster = builder.set("replica.lag.time.max.ms", 4000).prepare();
    let ids = Vec::from_iter(cluster.brokers().into_iter().map(|id| id.0));
    ids.iter().for_each(|&id| cluster.node_mut(NodeId(id)).set_variable("KRAFTD_SCRUB_RATE", scrub_rate));
    cluster.start_all();
    let topic = cluster.create_topic_on("t", &[&ids], &[("segment.bytes", "1048576"), ("min.insync.replicas", "2")]);
    let values = Vec::from_iter((0..25).map(|n| format!("{n:02}").repeat(50_000)));
    values.iter().for_each(|value| _ = cluster.write(&topic, 0, &[value]));
    for &id in &ids {
        eventually("the replica has every segment", || {
            cluster.node(NodeId(id)).stored_batches("t", 0).len() > 2_500_000
        });
    }
    (cluster, topic, values)
}

fn flip(path: &Path, position: u64) {
    let (file, mut byte) = (fs::OpenOptions::new().read(true).write(true).open(path).unwrap(), [0]);
    file.read_exact_at(&mut byte, position).unwrap();
    file.write_all_at(&[byte[0] ^ 4], position).unwrap();
}

fn logs(cluster: &Cluster, node: NodeId, words: &str) {
    eventually(&format!("node {node} says {words:?}"), || cluster.node(node).log().contains(words));
}

fn wait_until_sound(cluster: &Cluster, topic: &Topic, sound: &[u8]) {
    for node in ALL {
        eventually("the replica is whole and sound", || cluster.node(node).stored_batches("t", 0) == sound);
    }
    cluster.wait_for_isr(topic, 0, &ALL);
}

fn a_damaged_leader_is_repaired(cluster: &Cluster, topic: &Topic, values: &[String]) {
    let (damaged, sound) = (cluster.leader(topic, 0), cluster.node(ALL[0]).stored_batches("t", 0));
    flip(&cluster.node(damaged).segments("t", 0)[1], 300_000);
    logs(cluster, damaged, "Dropped offsets 10 up to 25 of the damaged t-0");
    wait_until_sound(cluster, topic, &sound);
    assert_ne!(cluster.leader(topic, 0), damaged);
    assert_eq!(cluster.read(topic, 0), values);
}

#[test]
fn the_scrub_finds_a_flipped_bit_and_the_replica_gives_up_leading_and_fetches_its_records_again() {
    let (cluster, topic, values) = start(&[Kraftd; 3], EAGER);
    a_damaged_leader_is_repaired(&cluster, &topic, &values);
}

#[test]
fn a_replica_is_repaired_under_apache_kafkas_controller_and_from_its_leader() {
    let (mut cluster, topic, values) = start(&[Kraftd, ApacheKafka, ApacheKafka], EAGER);
    while cluster.quorum_leader() == ALL[0] {
        cluster.restart(ALL[0]);
        cluster.wait_for_isr(&topic, 0, &ALL);
    }
    if cluster.leader(&topic, 0) != ALL[0] {
        cluster.tool("leader-election", &["--election-type", "preferred", "--all-topic-partitions"]);
        eventually("kraftd leads the partition", || cluster.leader(&topic, 0) == ALL[0]);
    }
    a_damaged_leader_is_repaired(&cluster, &topic, &values);
}

#[test]
fn a_follower_refuses_a_damaged_batch_and_its_leader_makes_way_for_a_sound_one() {
    let (mut cluster, topic, _) = start(&[Kraftd; 3], 0);
    cluster.stop(ALL[2]);
    cluster.write(&topic, 0, &["written while a follower is away"]);
    let (sound, last) = (cluster.node(ALL[0]).stored_batches("t", 0), cluster.node(ALL[0]).segments("t", 0).remove(2));
    flip(&last, fs::metadata(&last).unwrap().len() - 5);
    cluster.start(ALL[2]);
    wait_until_sound(&cluster, &topic, &sound);
}

#[test]
fn nothing_is_cut_while_no_other_replica_has_a_sound_copy() {
    let (cluster, _, _) = start(&[Kraftd; 3], EAGER);
    ALL.iter().for_each(|&node| cluster.node(node).segments("t", 0)[..1].iter().for_each(|path| flip(path, 500)));
    let damaged = cluster.node(ALL[0]).stored_batches("t", 0);
    eventually("a replica has asked the leader", || {
        ALL.iter().any(|&node| cluster.node(node).log().contains("shows no sound copy of offset 0"))
    });
    assert!(ALL.iter().all(|&node| cluster.node(node).stored_batches("t", 0) == damaged));
}

#[test]
fn the_last_copy_is_reported_and_kept_and_its_index_is_rebuilt() {
    let (mut cluster, topic, _) = start(&[Kraftd], EAGER);
    let (node, segments) = (ALL[0], cluster.node(ALL[0]).segments("t", 0));
    cluster.restart(node);
    let index = segments[0].with_extension("index");
    let sound = fs::read(&index).unwrap();
    flip(&index, 6);
    eventually("the index is rebuilt", || fs::read(&index).unwrap() == sound);

    cluster.stop(node);
    flip(&segments[1], 300_000);
    fs::remove_file(index).unwrap();
    let damaged = cluster.node(node).stored_batches("t", 0);
    cluster.start(node);
    logs(&cluster, node, "Offsets 12 up to 13 cannot be read");
    logs(&cluster, node, "it may be the last copy");
    assert_eq!(cluster.node(node).stored_batches("t", 0), damaged);
    assert_eq!(cluster.write(&topic, 0, &["more"]).0, 25);
}

mod long {
    use std::time::Duration;

    use kraftd_e2e::Roles::{Broker, Controller};
    use kraftd_e2e::requests::produce;
    use kraftd_e2e::{Batch, within};

    use super::*;

    fn an_eligible_replica_that_cannot_fetch_past_damage_takes_over_under(controller: Engine) {
        let (damaged, eligible) = (ALL[0], ALL[1]);
        let mut cluster = Cluster::of(2, Kraftd, Broker).nodes(1, controller, Controller).prepare();
        cluster.node_mut(damaged).set_variable("KRAFTD_SCRUB_RATE", EAGER);
        cluster.start_all();
        let topic = cluster.create_topic_on("t", &[&[1, 2]], &[("min.insync.replicas", "2")]);
        cluster.write(&topic, 0, &["committed"]);
        cluster.stop(eligible);
        cluster.wait_for_isr(&topic, 0, &[damaged]);
        let sound = cluster.node(damaged).stored_batches("t", 0);
        cluster.connect(damaged).call(&produce(&topic, 0, 1, Batch::of(["on the leader alone"]).encode()));
        // The first batch's last offset, at which every lookup of a later one then ends.
        flip(&cluster.node(damaged).segments("t", 0)[0], 24);
        logs(&cluster, damaged, "it may be the last copy");
        cluster.start(eligible);
        logs(&cluster, eligible, "cannot replicate a partition");

        within(Duration::from_secs(90), "the sound replica leads", || cluster.leader(&topic, 0) == eligible);
        cluster.wait_for_isr(&topic, 0, &[damaged, eligible]);
        eventually("the damage is gone", || cluster.node(damaged).stored_batches("t", 0) == sound);
        cluster.write(&topic, 0, &["more"]);
        assert_eq!(cluster.read(&topic, 0), ["committed", "more"]);
    }

    #[test]
    fn an_eligible_replica_takes_over_from_a_damaged_leader() {
        an_eligible_replica_that_cannot_fetch_past_damage_takes_over_under(Kraftd);
    }

    #[test]
    fn an_eligible_replica_takes_over_from_a_damaged_leader_under_apache_kafkas_controller() {
        an_eligible_replica_that_cannot_fetch_past_damage_takes_over_under(ApacheKafka);
    }

    #[test]
    fn a_damaged_leader_waits_for_an_eligible_replica_that_is_only_slow() {
        let (damaged, slow) = (ALL[0], ALL[1]);
        let builder = Cluster::of(2, Kraftd, Broker).nodes(1, Kraftd, Controller);
        let mut cluster = builder.set("replica.fetch.max.bytes", 11_000).prepare();
        cluster.node_mut(damaged).set_variable("KRAFTD_SCRUB_RATE", EAGER);
        cluster.start_all();
        let configs = [("min.insync.replicas", "2"), ("leader.replication.throttled.replicas", "*")];
        let topic = cluster.create_topic_on("t", &[&[1, 2]], &configs);
        let throttle = "--alter --broker 1 --add-config leader.replication.throttled.rate=10000";
        cluster.tool("configs", &Vec::from_iter(throttle.split(' ')));
        cluster.write(&topic, 0, &["committed"]);
        cluster.stop(slow);
        cluster.wait_for_isr(&topic, 0, &[damaged]);
        // A minute's worth. After the restart they lie below the leader's epoch, so the follower needs them all.
        let request = produce(&topic, 0, 1, Batch::of(["x".repeat(10_000)]).encode());
        (0..70).for_each(|_| _ = cluster.connect(damaged).call(&request));
        cluster.restart(damaged);
        // The first record's value, which the follower has.
        flip(&cluster.node(damaged).segments("t", 0)[0], 70);
        logs(&cluster, damaged, "it may be the last copy");
        cluster.start(slow);

        within(Duration::from_secs(180), "the sound replica leads", || cluster.leader(&topic, 0) == slow);
        cluster.wait_for_isr(&topic, 0, &[damaged, slow]);
        assert_eq!(cluster.read(&topic, 0).len(), 71);
    }
}
