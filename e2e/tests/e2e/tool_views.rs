//! What Kafka's own tools see in kraftd's quorum and in its files.

use std::fs;
use std::path::PathBuf;

use kraftd_e2e::Engine::Kraftd;
use kraftd_e2e::Roles::{Broker, Combined, Controller};
use kraftd_e2e::records::recent_time;
use kraftd_e2e::{Batch, Cluster, apache_kafka, attempt};
use kraftd_wire::NodeId;
use kraftd_wire::batch::Compression;

/// The tool reports a fault on its standard error, and exits with 0 all the same.
pub fn dump_log(files: &[PathBuf], flags: &[&str]) -> String {
    let files: Vec<_> = files.iter().map(|path| path.display().to_string()).collect();
    let dump = attempt(apache_kafka::tool("dump-log").args(flags).args(["--files", &files.join(",")]), "");
    assert!(dump.status.success() && dump.stderr.is_empty(), "{}\n{}", dump.status, dump.stderr);
    for fault in ["isvalid: false", "invalid bytes", "Error at"] {
        assert!(!dump.stdout.contains(fault), "{}", dump.stdout);
    }
    dump.stdout
}

#[test]
fn metadata_quorum_shows_the_leader_the_followers_and_the_observers() {
    let cluster = Cluster::of(3, Kraftd, Controller).nodes(2, Kraftd, Broker).start();
    let leader = cluster.quorum_leader();

    let status = cluster.tool("metadata-quorum", &["describe", "--status"]);
    let field = |name: &str| status.lines().find_map(|line| line.strip_prefix(name)).expect(&status).trim();
    let ids = |name| (1..=5).filter(|id| field(name).contains(&format!("\"id\": {id}"))).collect::<Vec<_>>();
    assert_eq!(field("ClusterId:"), cluster.id());
    assert_eq!(field("LeaderId:"), leader.to_string());
    assert_eq!((ids("CurrentVoters:"), ids("CurrentObservers:")), (vec![1, 2, 3], vec![4, 5]));

    let replication = cluster.tool("metadata-quorum", &["describe", "--replication"]);
    for id in (1..=5).map(NodeId) {
        let mut rows = replication.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
        let row = rows.find(|row| row[0] == id.to_string()).expect(&replication);
        let role = match id {
            _ if id == leader => "Leader",
            NodeId(1..=3) => "Follower",
            _ => "Observer",
        };
        assert_eq!(row.last(), Some(&role), "{replication}");
        assert!(row[2].parse::<i64>().unwrap() > 0, "{replication}");
    }
}

#[test]
fn dump_log_decodes_the_metadata_log_and_finds_no_fault_in_segments_and_indexes() {
    let mut cluster = Cluster::of(1, Kraftd, Combined).start();
    let topic = cluster.create_topic("dumped", 1, 1, &[("segment.bytes", "1048576")]);
    let producer = cluster.producer_id();
    let codecs = [Compression::None, Compression::Gzip, Compression::Snappy, Compression::Lz4, Compression::Zstd];
    for n in 0..100 {
        let times = [n, n - 7].map(|time| recent_time() + i64::from(time));
        let batch = Batch::of(["x".repeat(80_000), n.to_string()]).times(times).producer(producer, 0, 2 * n);
        cluster.write_batch(&topic, 0, &batch.compressed(codecs[n as usize % codecs.len()]));
    }
    cluster.stop(NodeId(1));
    let node = cluster.node(NodeId(1));

    let metadata = dump_log(&node.segments("__cluster_metadata", 0), &["--cluster-metadata-decoder"]);
    for expected in [
        "LeaderChange",
        "FEATURE_LEVEL_RECORD",
        "REGISTER_BROKER_RECORD",
        r#""type":"TOPIC_RECORD","version":0,"data":{"name":"dumped""#,
        "PARTITION_RECORD",
        "CONFIG_RECORD",
        "PRODUCER_IDS_RECORD",
    ] {
        assert!(metadata.contains(expected), "no {expected} in\n{metadata}");
    }

    let segments = node.segments("dumped", 0);
    assert_eq!(segments.len(), 2);
    let beside = |suffix| segments.iter().map(|segment| segment.with_extension(suffix)).collect::<Vec<_>>();
    // The tool reports a gap before any file that does not start at offset 0, so it gets the segments as one.
    let whole = cluster.scratch().path().join("whole");
    fs::create_dir(&whole).unwrap();
    let whole = whole.join(segments[0].file_name().unwrap());
    fs::write(&whole, node.stored_batches("dumped", 0)).unwrap();
    assert_eq!(dump_log(&[whole], &["--deep-iteration"]).matches("| offset: ").count(), 200);
    let indexes = [beside("index"), beside("timeindex")].concat();
    let entries = dump_log(&indexes, &[]);
    assert!(entries.matches("position: ").count() >= 15 && entries.matches("timestamp: ").count() >= 15, "{entries}");
    assert_eq!(dump_log(&indexes, &["--index-sanity-check"]).matches("passed sanity check").count(), 4);
    assert!(dump_log(&beside("snapshot")[1..], &[]).contains(&format!("producerId: {producer} ")));
}
