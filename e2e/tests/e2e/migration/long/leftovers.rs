//! What Apache Kafka has and kraftd lacks is named, and the command beside it mends it.

use kraftd_e2e::Engine::{ApacheKafka, Kraftd};
use kraftd_e2e::Roles::Combined;
use kraftd_e2e::{Cluster, apache_kafka, attempt, eventually, kraftd, run, sasl};

use crate::migration::check;
use crate::migration::state::NODE;

#[test]
fn share_groups_stand_in_the_way_until_they_are_gone() {
    let mut cluster = Cluster::of(1, ApacheKafka, Combined).prepare();
    let (id, node) = (cluster.id().to_owned(), cluster.node_mut(NODE));
    let (port, login) = (node.add_sasl_listener("PLAIN"), sasl::jaas("PLAIN", "ann", &[]));
    node.set("share.coordinator.state.topic.replication.factor", 1)
        .set("share.coordinator.state.topic.min.isr", 1)
        .set("share.coordinator.state.topic.num.partitions", 1);
    run(apache_kafka::tool("storage").args(["format", "-t", &id, "-c"]).arg(node.config_file()));
    cluster.start(NODE);
    let topic = cluster.create_topic("t", 1, 1, &[]);
    cluster.write(&topic, 0, &["a"]);
    let settings = format!(
        "bootstrap.servers={}\nsecurity.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\nsasl.jaas.config={login}\n",
        port.endpoint()
    );
    let settings = cluster.scratch().write("ann.properties", &settings);
    run(apache_kafka::program("Leftovers").args([&settings, "t"]).arg(cluster.directory()));

    let advice = [
        "kafka-share-groups.sh --delete --group \"sharers\"",
        "kafka-features.sh disable --feature share.version",
    ];
    let listed = check(&cluster, NODE).stdout;
    cluster.stop(NODE);
    let refused = attempt(kraftd().arg("server").arg(cluster.node(NODE).config_file()), "").stderr;
    advice.iter().for_each(|it| assert!(listed.contains(it) && refused.contains(it), "{it}:\n{listed}\n{refused}"));

    cluster.start(NODE);
    cluster.tool("share-groups", &["--delete", "--group", "sharers"]);
    cluster.tool("features", &["disable", "--feature", "share.version"]);
    eventually("nothing stands in the way", || {
        let listed = check(&cluster, NODE);
        if listed.status.success() { Ok(()) } else { Err(listed) }
    });
    cluster.stop(NODE);
    cluster.node_mut(NODE).set_engine(Kraftd);
    cluster.start(NODE);
    assert_eq!(cluster.read(&topic, 0), ["a"]);
    assert!(cluster.tool("streams-groups", &["--list"]).contains("streamers"));
}
