//! What the doctor says of tiered storage, from the faults themselves.

use std::fs;

use kraftd_e2e::Cluster;
use kraftd_e2e::Engine::{self, Kraftd};
use kraftd_e2e::Roles::{Broker, Combined};
use kraftd_e2e::tiering::Directory;
use kraftd_wire::NodeId;

use super::history::History;
use crate::tools::doctor::{diagnose, says};

fn a_store_that_goes_away(engine: Engine) {
    let directory = Directory::create();
    let cluster = directory.serve(Cluster::of(1, engine, Combined)).start();
    let mut history = History::create(&cluster, "t");
    history.extend(&cluster, 3);
    diagnose(&cluster, &[]);
    // What the doctor has just read may be served from memory.
    history.extend(&cluster, 3);

    // A file in its place, since the plug-in would make the directory again.
    let aside = directory.root().with_extension("aside");
    fs::rename(directory.root(), &aside).unwrap();
    fs::write(directory.root(), "").unwrap();
    history.write(&cluster, 3);
    let found = diagnose(&cluster, &["TieredRecordsUnreadable", "TieringStalled"]);
    says(&found[0], "cause", "In t-0, a fetch at offset");
    assert_eq!(found[1]["partitions"], serde_json::json!(["t-0"]));

    fs::remove_file(directory.root()).unwrap();
    fs::rename(&aside, directory.root()).unwrap();
    history.wait_until_tiered(&cluster);
    diagnose(&cluster, &[]);
    history.assert_whole(&cluster);
}

#[test]
fn a_store_that_goes_away_stalls_copies_and_reads_until_it_is_back() {
    a_store_that_goes_away(Kraftd);
}

#[test]
fn metadata_that_cannot_be_created_or_has_no_leader_is_named() {
    let directory = Directory::create();
    let nodes = directory.serve(Cluster::of(1, Kraftd, Combined).nodes(1, Kraftd, Broker));
    let mut cluster = nodes.set("rlmm.config.remote.log.metadata.topic.replication.factor", 2).prepare();
    cluster.start(NodeId(1));
    let mut history = History::create(&cluster, "t");
    history.write(&cluster, 3);
    says(&diagnose(&cluster, &["TieringMetadataUnavailable", "TieringStalled"])[0], "what", "does not exist");

    cluster.start(NodeId(2));
    history.wait_until_tiered(&cluster);
    cluster.reassign(&cluster.topic("__remote_log_metadata"), 0..1, &[NodeId(2)]);
    cluster.stop(NodeId(2));
    let found = kraftd_e2e::eventually("the doctor names the metadata", || {
        let arguments = ["doctor", "--watch", "1", "--output", "json", "--bootstrap-server"];
        let server = cluster.node(NodeId(1)).endpoint().to_string();
        let report = kraftd_e2e::attempt(kraftd_e2e::kraftd().args(arguments).arg(server), "").stdout;
        let report: serde_json::Value = serde_json::from_str(&report).unwrap();
        report["findings"].as_array()?.iter().find(|it| it["kind"] == "TieringMetadataUnavailable").cloned()
    });
    assert_eq!(found["partitions"], serde_json::json!(["__remote_log_metadata-0"]));
}

mod long {
    #[test]
    fn the_doctor_finds_the_same_on_apache_kafka() {
        super::a_store_that_goes_away(kraftd_e2e::Engine::ApacheKafka);
    }
}
