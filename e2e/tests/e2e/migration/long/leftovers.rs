//! The groups of every kind that an Apache Kafka node with its own defaults leaves behind.

use kraftd_e2e::Engine::{ApacheKafka, Kraftd};
use kraftd_e2e::Roles::Combined;
use kraftd_e2e::{Cluster, apache_kafka, run};

use crate::migration::check;
use crate::migration::state::NODE;

#[test]
fn share_groups_and_streams_groups_come_along() {
    let mut cluster = Cluster::of(1, ApacheKafka, Combined).prepare();
    let id = cluster.id().to_owned();
    run(apache_kafka::tool("storage").args(["format", "-t", &id, "-c"]).arg(cluster.node(NODE).config_file()));
    cluster.start(NODE);
    let topic = cluster.create_topic("t", 1, 1, &[]);
    cluster.write(&topic, 0, &["a"]);
    let settings = cluster.scratch().write("client.properties", &format!("bootstrap.servers={}", cluster.bootstrap()));
    run(apache_kafka::program("Leftovers").args([&settings, "t"]).arg(cluster.directory()));

    let listed = check(&cluster, NODE);
    assert!(listed.status.success(), "{listed:?}");
    cluster.stop(NODE);
    cluster.node_mut(NODE).set_engine(Kraftd);
    cluster.start(NODE);
    assert_eq!(cluster.read(&topic, 0), ["a"]);
    assert!(cluster.tool("share-groups", &["--list"]).contains("sharers"));
    assert!(cluster.tool("streams-groups", &["--list"]).contains("streamers"));
}
