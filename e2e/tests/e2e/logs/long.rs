//! Real file systems that fill up. They need root, for loop mounts.

use std::io::{ErrorKind, Write};
use std::path::PathBuf;

use kraftd_e2e::Engine::{self, ApacheKafka};
use kraftd_e2e::Roles::{Broker, Controller};
use kraftd_e2e::prometheus::Prometheus;
use kraftd_e2e::requests::{self, EARLIEST, LATEST};
use kraftd_e2e::{Batch, Node, Port, eventually, groups};
use kraftd_protocol::{CreateTopicsRequest, OffsetCommitRequest};
use kraftd_wire::Offset;

use super::*;
use crate::stalled_disk::Volume;

const ALL: [NodeId; 3] = [NodeId(1), NodeId(2), NodeId(3)];
const MEBIBYTES: u32 = 24;

/// A volume of one node's own.
struct SmallDisk {
    path: PathBuf,
    _volume: Volume,
}

impl SmallDisk {
    /// For the directory that the setting `key` names.
    fn mount(cluster: &mut Cluster, node: NodeId, key: &str) -> Self {
        let path = cluster.directory().join(format!("volume-{node}"));
        let _volume = Volume::mount(&path, MEBIBYTES);
        cluster.node_mut(node).set(key, path.display());
        Self { path, _volume }
    }

    /// As another program would.
    fn use_up(&self) {
        eventually("the node has its reserve", || self.reserve_bytes() > 0);
        self.take_the_rest();
    }

    fn take_the_rest(&self) {
        let mut file = fs::File::options().create(true).append(true).open(self.path.join("foreign")).unwrap();
        // Syncing gives back what delayed allocation had set aside.
        for _ in 0..3 {
            let error = std::iter::repeat_with(|| file.write_all(&[1; 1024]))
                .take(MEBIBYTES as usize * 1024)
                .find_map(Result::err);
            assert_eq!(error.unwrap().kind(), ErrorKind::StorageFull);
            file.sync_all().unwrap();
        }
    }

    fn reserve_bytes(&self) -> u64 {
        fs::metadata(self.path.join(".reserve")).map_or(0, |file| file.len())
    }

    fn make_room(&self) {
        fs::remove_file(self.path.join("foreign")).unwrap();
    }
}

fn produce(cluster: &Cluster, topic: &Topic) -> ErrorCode {
    let batch = Batch::of(["y".repeat(300_000)]).encode();
    cluster.connect(cluster.leader(topic, 0)).produce(topic, 0, -1, batch).error_code
}

fn commit(cluster: &Cluster, request: &OffsetCommitRequest) -> ErrorCode {
    let coordinator = groups::coordinator(cluster, &request.group_id);
    cluster.connect(coordinator).call(request).topics[0].partitions[0].error_code
}

#[test]
fn a_disk_that_another_program_fills_refuses_producers_and_nothing_else() {
    let mut cluster = lone_node().set("offsets.topic.num.partitions", 1).prepare();
    let disk = SmallDisk::mount(&mut cluster, NODE, "log.dirs");
    let port = Port::claim();
    cluster.node_mut(NODE).serve_http(&port);
    let prometheus = Prometheus::start(&[(port.endpoint().to_string(), serde_json::json!({"kafka_cluster": "demo"}))]);
    cluster.start_all();
    let topic = cluster.create_topic("t", 1, 1, &[SMALLEST_SEGMENTS]);
    fill(&cluster, &topic, 22);
    prometheus.wait_for("kraftd_disk_full == 0");

    disk.use_up();
    assert_eq!(produce(&cluster, &topic), ErrorCode::KAFKA_STORAGE_ERROR);
    prometheus.wait_for("ALERTS{alertname='KafkaDiskFull'}");
    assert_eq!(commit(&cluster, &groups::commit("g", &topic, 0, 7)), ErrorCode::NONE);
    cluster.restart(NODE);
    cluster.kill(NODE);
    cluster.start(NODE);
    eventually("a restart on the full disk serves every record", || cluster.read(&topic, 0).len() == 22);
    assert_eq!(groups::committed(&cluster, "g", &topic, 1), [7]);

    configure(&cluster, (TOPIC, "t"), "retention.bytes", "1000000");
    eventually("old segments go", || cluster.offset(&topic, 0, EARLIEST) == Offset(18));
    eventually("writes are taken again", || produce(&cluster, &topic) == ErrorCode::NONE);

    disk.use_up();
    let topics = vec![requests::creatable_topic("new", 20, 1, &[])];
    cluster.client().call(&CreateTopicsRequest { topics, timeout_ms: 30_000, ..Default::default() });
    eventually("the topic is known", || cluster.client().try_metadata().unwrap().topics.len() == 3);
    let new = cluster.topic("new");
    let write = || cluster.client().produce(&new, 19, -1, Batch::of(["first"]).encode()).error_code;
    eventually("the partition has no log", || write() == ErrorCode::KAFKA_STORAGE_ERROR);
    disk.make_room();
    eventually("the partition gets its log and its leader", || write() == ErrorCode::NONE);
    cluster.stop(NODE);
    assert!(disk.path.join(".kafka_cleanshutdown").exists());
}

#[test]
fn a_cluster_that_producers_fill_keeps_its_records_and_is_freed_in_each_way() {
    // Each partition has one segment, which must roll before it can go.
    let mut cluster = Cluster::of(3, Kraftd, Combined).set("min.insync.replicas", 2).prepare();
    let _disks = ALL.map(|node| SmallDisk::mount(&mut cluster, node, "log.dirs"));
    cluster.start_all();
    let fill_up = |cluster: &Cluster, topic: &Topic| {
        fill(cluster, topic, 30);
        let written = 30 + (0..100).take_while(|_| produce(cluster, topic) == ErrorCode::NONE).count();
        assert_eq!(produce(cluster, topic), ErrorCode::KAFKA_STORAGE_ERROR);
        written
    };

    let topic = cluster.create_topic("t", 1, 3, &[]);
    let written = fill_up(&cluster, &topic);
    ALL.into_iter().for_each(|node| cluster.stop(node));
    cluster.start_all();
    assert!(cluster.read(&topic, 0).len() >= written);
    configure(&cluster, (TOPIC, "t"), "retention.ms", "1");
    eventually("the records expire", || cluster.offset(&topic, 0, EARLIEST) >= Offset(written as i64));
    cluster.wait_for_isr(&topic, 0, &ALL);
    configure(&cluster, (TOPIC, "t"), "retention.ms", "-1");

    fill_up(&cluster, &topic);
    let request = requests::delete_records(&topic, 0, cluster.offset(&topic, 0, LATEST));
    let deleted = cluster.connect(cluster.leader(&topic, 0)).call(&request);
    assert_eq!(deleted.topics[0].partitions[0].error_code, ErrorCode::NONE);

    fill_up(&cluster, &topic);
    cluster.delete_topic(&topic);
    let topic = cluster.create_topic("next", 1, 3, &[]);
    fill(&cluster, &topic, 10);
    cluster.wait_for_isr(&topic, 0, &ALL);
}

#[test]
fn offsets_are_compacted_on_a_full_disk_so_that_commits_outlast_the_reserve() {
    let mut cluster = lone_node().set("offsets.topic.num.partitions", 1).prepare();
    let disk = SmallDisk::mount(&mut cluster, NODE, "log.dirs");
    cluster.start_all();
    let topic = cluster.create_topic("t", 1, 1, &[]);
    disk.use_up();
    let note = "n".repeat(4000);
    let commits = disk.reserve_bytes().cast_signed() * 2 / 4000;
    for offset in 0..=commits {
        let mut request = groups::commit("g", &topic, 0, offset);
        request.topics[0].partitions[0].committed_metadata = Some(note.clone());
        eventually("the offset is committed", || commit(&cluster, &request).into_result());
    }
    assert_eq!(groups::committed(&cluster, "g", &topic, 1), [commits]);
}

fn a_full_broker_gets_out_of_the_way_of(others: Engine) {
    // Lagging takes no replica out of the ISR while this test runs.
    let mut cluster = Cluster::of(1, Kraftd, Broker)
        .nodes(2, others, Broker)
        .nodes(1, others, Controller)
        .set("min.insync.replicas", 2)
        .set("replica.lag.time.max.ms", 600_000)
        .prepare();
    let disk = SmallDisk::mount(&mut cluster, NODE, "log.dirs");
    cluster.start_all();
    let topic = cluster.create_topic_on("t", &[&[1, 2, 3], &[2, 3, 1]], &[]);
    let write_to_both = |value: &str| [0, 1].map(|partition| cluster.write(&topic, partition, &[value]));
    write_to_both("before");

    disk.use_up();
    write_to_both(&"y".repeat(300_000));
    write_to_both("during");
    [0, 1].into_iter().for_each(|partition| cluster.wait_for_isr(&topic, partition, &ALL[1..]));

    disk.make_room();
    for partition in [0, 1] {
        cluster.wait_for_isr(&topic, partition, &ALL);
        let stored = Node::batches_in(&disk.path.join(format!("t-{partition}")));
        assert!(stored == cluster.node(NodeId(2)).stored_batches("t", partition));
    }
}

#[test]
fn a_full_broker_gets_out_of_the_way_of_kraftd() {
    a_full_broker_gets_out_of_the_way_of(Kraftd);
}

#[test]
fn a_full_broker_gets_out_of_the_way_of_apache_kafka() {
    a_full_broker_gets_out_of_the_way_of(ApacheKafka);
}

#[test]
fn a_metadata_log_that_outgrows_its_own_disk_is_cut_back() {
    let mut cluster = lone_node().set("metadata.log.max.record.bytes.between.snapshots", 1 << 30).prepare();
    let _disk = SmallDisk::mount(&mut cluster, NODE, "metadata.log.dir");
    cluster.start_all();
    cluster.create_topic("t", 1, 1, &[]);
    // Half as much again as the disk holds.
    for round in 0..1200 {
        configure(&cluster, (TOPIC, "t"), "leader.replication.throttled.replicas", &format!("{round:030000}:1"));
    }
    assert!(!cluster.node(NODE).log().contains("leaves the quorum"));
}

#[test]
fn a_node_whose_reserve_is_taken_too_waits_for_room() {
    let mut cluster = lone_node().set("offsets.topic.num.partitions", 1).prepare();
    let disk = SmallDisk::mount(&mut cluster, NODE, "log.dirs");
    cluster.start_all();
    let topic = cluster.create_topic("t", 1, 1, &[]);
    cluster.write(&topic, 0, &["kept"]);
    assert_eq!(commit(&cluster, &groups::commit("g", &topic, 0, 1)), ErrorCode::NONE);
    disk.use_up();
    fs::File::options().write(true).open(disk.path.join(".reserve")).unwrap().set_len(0).unwrap();
    let has_left = |cluster: &Cluster| {
        disk.take_the_rest();
        cluster.node(NODE).log().contains("leaves the quorum")
    };
    eventually("the metadata log has no room", || has_left(&cluster));

    assert_eq!(commit(&cluster, &groups::commit("g", &topic, 0, 2)), ErrorCode::COORDINATOR_NOT_AVAILABLE);
    assert_eq!(groups::committed(&cluster, "g", &topic, 1), [1]);
    assert!(!cluster.node(NODE).log().contains("loading the shard again"));
    assert_eq!(cluster.read(&topic, 0), ["kept"]);

    disk.make_room();
    cluster.write(&topic, 0, &["after"]);
    assert_eq!(commit(&cluster, &groups::commit("g", &topic, 0, 3)), ErrorCode::NONE);
    eventually("the quorum is back", || {
        cluster.connect_controller(NODE).try_describe_quorum().ok().filter(|it| it.error_code.is_ok())
    });
    cluster.delete_topic(&topic);
    eventually("the reserve is made again", || disk.reserve_bytes() > 0);
}
