//! Fetching from the replica in the consumer's rack (KIP-392), on two brokers of each engine.

use std::process::Command;

use kraftd_e2e::requests::fetch;
use kraftd_e2e::{Cluster, Engine, Roles, Topic, attempt, eventually};
use kraftd_protocol::FetchRequest;
use kraftd_protocol::fetch_response::PartitionData;
use kraftd_wire::{NodeId, Offset, Records};

const LEADER: NodeId = NodeId(1);
const FOLLOWER: NodeId = NodeId(2);
/// The first version that has a rack.
const RACKS: i16 = 11;
const HIGHEST: i16 = 18;

fn ask(cluster: &Cluster, node: NodeId, version: i16, topic: &Topic, rack: &str, offset: i64) -> PartitionData {
    let request = FetchRequest { rack_id: rack.to_owned(), ..fetch(topic, 0, Offset(offset)) };
    cluster.connect(node).call_at(version, &request).responses.remove(0).partitions.remove(0)
}

/// A line for each answer, from both replicas, at the start, at the end and past it.
fn survey(cluster: &Cluster, topic: &Topic, nodes: &[NodeId]) -> Vec<String> {
    let mut lines = Vec::new();
    let racks = [RACKS, HIGHEST].into_iter().flat_map(|it| ["", "east", "west", "north"].map(|rack| (it, rack)));
    for (version, rack) in racks.chain([(4, ""), (RACKS - 1, "")]) {
        for (&node, offset) in nodes.iter().flat_map(|node| [0, 2, 3].map(|offset| (node, offset))) {
            let it = ask(cluster, node, version, topic, rack, offset);
            let bytes = it.records.as_ref().map(Records::len);
            let answer = (it.error_code, it.preferred_read_replica, it.high_watermark, it.log_start_offset, bytes);
            lines.push(format!("v{version} from {rack:?} to {node} at {offset}: {answer:?}"));
        }
    }
    lines
}

fn transcript(engine: Engine) -> Vec<String> {
    let mut cluster = Cluster::of(1, engine, Roles::Combined)
        .nodes(1, engine, Roles::Broker)
        .set("replica.selector.class", "org.apache.kafka.common.replica.RackAwareReplicaSelector")
        .set_on(LEADER, "broker.rack", "east")
        .set_on(FOLLOWER, "broker.rack", "west")
        .start();
    let topic = cluster.create_topic_on("t", &[&[1, 2]], &[]);
    cluster.write(&topic, 0, &["a", "b"]);
    eventually("the follower hears of the commit", || {
        ask(&cluster, FOLLOWER, HIGHEST, &topic, "", 0).high_watermark == Offset(2)
    });
    assert_eq!(ask(&cluster, LEADER, HIGHEST, &topic, "west", 0).preferred_read_replica, FOLLOWER, "{engine:?}");
    let mut lines = survey(&cluster, &topic, &[LEADER, FOLLOWER]);

    let mut kcat = Command::new("kcat");
    kcat.args(["-C", "-b", &cluster.bootstrap(), "-t", "t", "-c", "2", "-X", "client.rack=west", "-d", "topic,fetch"]);
    let read = attempt(&mut kcat, "");
    assert!(read.stdout == "a\nb\n" && read.stderr.contains("migrating from broker 1 to 2"), "{engine:?}: {read:?}");

    cluster.stop(FOLLOWER);
    cluster.wait_for_isr(&topic, 0, &[LEADER]);
    eventually("the leader serves the other rack itself", || {
        ask(&cluster, LEADER, HIGHEST, &topic, "west", 0).preferred_read_replica == NodeId::NONE
    });
    lines.extend(survey(&cluster, &topic, &[LEADER]));
    lines
}

#[test]
fn a_consumer_is_sent_to_the_replica_in_its_rack_while_that_is_in_sync() {
    let [expected, actual] = [Engine::ApacheKafka, Engine::Kraftd].map(transcript);
    let differences = Vec::from_iter(expected.iter().zip(&actual).filter(|(kafka, kraftd)| kafka != kraftd));
    assert!(differences.is_empty(), "Apache Kafka, then kraftd: {differences:#?}");
}
