//! One directory under both programs, for every release, metadata version, kind of quorum and way of stopping.

use kraftd_e2e::Engine::{ApacheKafka, ApacheKafka39, Kraftd};

use crate::migration::state::NODE;
use crate::migration::{check, prepare, take_turns};

const VERSIONS: [&str; 13] = [
    "3.9-IV0", "4.0-IV0", "4.0-IV1", "4.0-IV2", "4.0-IV3", "4.1-IV0", "4.1-IV1", "4.2-IV0", "4.2-IV1", "4.3-IV0",
    "4.4-IV0", "4.4-IV1", "4.4-IV2",
];

/// The versions go through the eight mixtures of formatter, quorum and stop. A directory's first start is by the
/// program that did not format it, so that each reads the other's bootstrap checkpoint.
#[test]
fn at_every_metadata_version() {
    for (index, version) in VERSIONS.into_iter().enumerate() {
        let [by_kafka, dynamic, killed] = [1, 2, 4].map(|bit| index & bit != 0);
        eprintln!("{version}: formatted by Apache Kafka {by_kafka}, dynamic {dynamic}, killed {killed}");
        let turns = [Kraftd, ApacheKafka, Kraftd, ApacheKafka];
        let (formatter, turns) = if by_kafka { (ApacheKafka, &turns[..]) } else { (Kraftd, &turns[1..]) };
        take_turns(prepare(formatter, version, dynamic), turns, killed);
    }
}

#[test]
fn with_apache_kafka_3_9() {
    let turns = [Kraftd, ApacheKafka39, Kraftd, ApacheKafka39];
    take_turns(prepare(ApacheKafka39, "3.9-IV0", false), &turns, true);
    take_turns(prepare(ApacheKafka39, "3.9-IV0", true), &turns, false);
    take_turns(prepare(Kraftd, "3.9-IV0", false), &turns[1..], false);
    take_turns(prepare(Kraftd, "3.9-IV0", true), &turns[1..], true);
}

#[test]
fn an_older_metadata_version_stands_in_the_way_until_it_is_raised() {
    let mut cluster = prepare(ApacheKafka39, "3.6-IV2", false);
    cluster.start(NODE);
    let topic = cluster.create_topic("old", 1, 1, &[]);
    cluster.write(&topic, 0, &["a"]);
    let listed = check(&cluster, NODE);
    assert!(listed.stdout.contains("kafka-features.sh upgrade --feature metadata.version=21"), "{listed:?}");

    cluster.tool("features", &["upgrade", "--feature", "metadata.version=21"]);
    cluster.stop(NODE);
    assert!(check(&cluster, NODE).status.success());
    cluster.node_mut(NODE).set_engine(Kraftd);
    cluster.start(NODE);
    assert_eq!(cluster.read(&topic, 0), ["a"]);
}
