//! A real file system that fills up. It needs root, for a loop mount.

use std::io::{ErrorKind, Write};

use kraftd_e2e::requests::{self, EARLIEST};
use kraftd_e2e::{Batch, eventually};
use kraftd_protocol::CreateTopicsRequest;
use kraftd_wire::Offset;

use super::*;
use crate::stalled_disk::Volume;

fn use_up(ballast: &Path) {
    let mut file = fs::File::options().create(true).append(true).open(ballast).unwrap();
    // Syncing gives back what delayed allocation had set aside.
    for _ in 0..3 {
        let error = std::iter::repeat_with(|| file.write_all(&[1; 1024])).find_map(Result::err);
        assert_eq!(error.unwrap().kind(), ErrorKind::StorageFull);
        file.sync_all().unwrap();
    }
}

#[test]
fn a_full_disk_refuses_writes_serves_reads_and_recovers_once_there_is_room() {
    let mut cluster = lone_node().prepare();
    let (mount, metadata) = (cluster.directory().join("volume"), cluster.node(NODE).data_dir());
    let _volume = Volume::mount(&mount, 24);
    cluster.node_mut(NODE).set("metadata.log.dir", metadata.display()).set("log.dirs", mount.display());
    cluster.start_all();
    let topic = cluster.create_topic("t", 1, 1, &[SMALLEST_SEGMENTS]);
    fill(&cluster, &topic, 10);
    let produce =
        |cluster: &Cluster| cluster.client().produce(&topic, 0, -1, Batch::of(["y".repeat(300_000)]).encode());

    let ballast = mount.join("ballast");
    use_up(&ballast);
    assert_eq!(produce(&cluster).error_code, ErrorCode::KAFKA_STORAGE_ERROR);
    assert_eq!(cluster.read(&topic, 0).len(), 10);
    cluster.kill(NODE);
    cluster.start(NODE);
    eventually("a restart on the full disk serves every record", || cluster.read(&topic, 0).len() == 10);

    // Retention needs no room to make some.
    configure(&cluster, (TOPIC, "t"), "retention.bytes", "1000000");
    eventually("old segments go", || cluster.offset(&topic, 0, EARLIEST) == Offset(6));
    eventually("writes are taken again", || produce(&cluster).base_offset == Offset(10));

    use_up(&ballast);
    let topics = vec![requests::creatable_topic("new", 20, 1, &[])];
    cluster.client().call(&CreateTopicsRequest { topics, timeout_ms: 30_000, ..Default::default() });
    eventually("the topic is known", || cluster.client().try_metadata().unwrap().topics.len() == 2);
    let new = cluster.topic("new");
    let write = || cluster.client().produce(&new, 19, -1, Batch::of(["first"]).encode()).error_code;
    eventually("the partition has no log", || write() == ErrorCode::KAFKA_STORAGE_ERROR);
    fs::remove_file(ballast).unwrap();
    eventually("the partition gets its log and its leader", || write() == ErrorCode::NONE);
    cluster.stop(NODE);
    assert!(mount.join(".kafka_cleanshutdown").exists());
}
