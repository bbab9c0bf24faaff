//! Each program reads what the other tiered.

use kraftd_e2e::Engine::{self, ApacheKafka, Kraftd};
use kraftd_e2e::Roles::{Broker, Combined};
use kraftd_e2e::tiering::{Directory, EARLIEST_LOCAL};
use kraftd_e2e::{Batch, Builder, Cluster, eventually};
use kraftd_wire::{NodeId, Offset};
use serde_json::Value;

use super::history::{History, TIERED, value};

const FIRST: NodeId = NodeId(1);
const SECOND: NodeId = NodeId(2);

#[derive(Debug, Clone, Copy)]
struct Format {
    name: &'static str,
    compressed: bool,
    encrypted: bool,
}

const PLAIN: Format = Format { name: "plain", compressed: false, encrypted: false };
const COMPRESSED: Format = Format { name: "compressed", compressed: true, encrypted: false };
const ENCRYPTED: Format = Format { name: "encrypted", compressed: false, encrypted: true };
const BOTH: Format = Format { name: "both", compressed: true, encrypted: true };

/// A prefix without a slash at its end, and every custom field.
fn with_everything(directory: &Directory, builder: Builder) -> Builder {
    directory
        .with_key_pair(directory.serve(builder))
        .set("rsm.config.key.prefix", "a/b-")
        .set("rsm.config.custom.metadata.fields.include", "REMOTE_SIZE,OBJECT_PREFIX,OBJECT_KEY")
}

fn start_as(cluster: &mut Cluster, engine: Engine, format: Format) {
    if cluster.node(FIRST).is_running() {
        cluster.stop(FIRST);
    }
    let node = cluster.node_mut(FIRST).set_engine(engine);
    node.set("rsm.config.compression.enabled", format.compressed)
        .set("rsm.config.encryption.enabled", format.encrypted);
    cluster.start(FIRST);
}

/// Tiers a new topic, and checks that its copies have the format.
fn tier(cluster: &Cluster, directory: &Directory, format: Format) -> History {
    let mut history = History::create(cluster, &format!("{:?}-{}", cluster.node(FIRST).engine(), format.name));
    history.extend(cluster, 3);
    let folder = format!("a/b-{}-{}/0/", history.topic.name, history.topic.id);
    let key = directory.objects().into_iter().find(|key| key.starts_with(&folder) && key.ends_with(".rsm-manifest"));
    let manifest: Value = serde_json::from_slice(&std::fs::read(directory.root().join(key.unwrap())).unwrap()).unwrap();
    assert_eq!(manifest["compression"], format.compressed);
    assert_eq!(manifest.get("encryption").is_some(), format.encrypted);
    history
}

fn assert_all_whole(cluster: &Cluster, histories: &[History]) {
    histories.iter().for_each(|history| history.assert_whole(cluster));
}

fn delete_all(cluster: &Cluster, directory: &Directory, histories: &[History]) {
    histories.iter().for_each(|history| cluster.delete_topic(&history.topic));
    eventually("the store is empty", || Some(directory.objects()).filter(|it| !it.is_empty()).map_or(Ok(()), Err));
}

#[test]
fn a_node_keeps_its_tiered_records_through_a_change_of_program_both_ways() {
    let directory = Directory::create();
    let mut cluster = with_everything(&directory, Cluster::of(1, Kraftd, Combined)).prepare();
    let mut histories = Vec::new();
    for format in [PLAIN, COMPRESSED, ENCRYPTED, BOTH] {
        start_as(&mut cluster, Kraftd, format);
        histories.push(tier(&cluster, &directory, format));
    }

    start_as(&mut cluster, ApacheKafka, BOTH);
    assert_all_whole(&cluster, &histories);
    histories[0].extend(&cluster, 2);

    start_as(&mut cluster, Kraftd, PLAIN);
    histories[0].extend(&cluster, 2);
    assert_all_whole(&cluster, &histories);
    delete_all(&cluster, &directory, &histories);
}

/// A new follower copies only the end of the log, and can lead with the leader's copies, epochs and producers.
fn hand_over(leader: Engine, follower: Engine) {
    let directory = Directory::create();
    let nodes = Cluster::of(1, leader, Combined).nodes(1, follower, Broker);
    let nodes = with_everything(&directory, nodes).set("rsm.config.compression.enabled", true);
    let cluster = nodes.set("rsm.config.encryption.enabled", true).start();
    let mut history = History::create(&cluster, "t");
    history.extend(&cluster, 4);
    // A producer whose only batch will be in the store alone.
    let quiet = cluster.create_topic_on("quiet", &[&[1]], &TIERED);
    let early = Batch::of(["early"]).producer(cluster.producer_id(), 0, 0);
    cluster.write_batch(&quiet, 0, &early);
    (0..25).for_each(|number| _ = cluster.write(&quiet, 0, &[value(number)]));
    eventually("the early batch has left the disk", || cluster.offset(&quiet, 0, EARLIEST_LOCAL) > Offset(20));

    for topic in [&history.topic, &quiet] {
        cluster.reassign(topic, 0..1, &[FIRST, SECOND]);
        let copied = cluster.node(SECOND).stored_batches(&topic.name, 0).len();
        assert!(copied <= 1 << 20, "the follower has {copied} bytes");
        cluster.reassign(topic, 0..1, &[SECOND]);
    }
    history.assert_whole(&cluster);
    // Apache Kafka 4.4 discards the snapshot of producers that it fetches, its own too, and writes the retry again.
    if cluster.node(SECOND).engine() == Kraftd {
        assert_eq!(cluster.write_batch(&quiet, 0, &early), Offset(0));
    }
    history.extend(&cluster, 3);

    cluster.reassign(&history.topic, 0..1, &[FIRST]);
    history.assert_whole(&cluster);
    cluster.delete_topic(&quiet);
    delete_all(&cluster, &directory, &[history]);
}

#[test]
fn a_new_follower_leads_with_what_its_leader_tiered() {
    hand_over(Kraftd, Kraftd);
}

mod long {
    use super::*;

    #[test]
    fn a_kraftd_follower_leads_with_what_apache_kafka_tiered() {
        hand_over(ApacheKafka, Kraftd);
    }

    #[test]
    fn an_apache_kafka_follower_leads_with_what_kraftd_tiered() {
        hand_over(Kraftd, ApacheKafka);
    }

    #[test]
    fn kraftd_takes_over_copies_in_each_format_of_the_plug_in() {
        let directory = Directory::create();
        let mut cluster = with_everything(&directory, Cluster::of(1, ApacheKafka, Combined)).prepare();
        let mut histories = Vec::new();
        for format in [PLAIN, COMPRESSED, ENCRYPTED] {
            start_as(&mut cluster, ApacheKafka, format);
            histories.push(tier(&cluster, &directory, format));
        }
        start_as(&mut cluster, Kraftd, BOTH);
        assert_all_whole(&cluster, &histories);
        histories[2].extend(&cluster, 2);

        start_as(&mut cluster, ApacheKafka, BOTH);
        assert_all_whole(&cluster, &histories);
        delete_all(&cluster, &directory, &histories);
    }
}
