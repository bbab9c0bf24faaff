//! Several log directories: placement, moves between them, and one of them failing.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

use kraftd_e2e::Roles::{Broker, Controller};
use kraftd_e2e::{Batch, Node, eventually, requests};
use kraftd_protocol::alter_replica_log_dirs_request::{AlterReplicaLogDir, AlterReplicaLogDirTopic};
use kraftd_protocol::{AlterReplicaLogDirsRequest, DescribeLogDirsRequest};

use super::*;

const THROTTLE: &str = "replica.alter.log.dirs.io.max.bytes.per.second";

/// Starts the cluster with two log directories on node 1, and its metadata in a third.
fn with_two_disks(builder: Builder) -> (Cluster, [PathBuf; 2]) {
    let mut cluster = builder.prepare();
    let disks = ["a", "b"].map(|name| cluster.directory().join(name));
    let node = cluster.node_mut(NODE);
    let metadata = node.data_dir();
    node.set("metadata.log.dir", metadata.display());
    node.set("log.dirs", format!("{},{}", disks[0].display(), disks[1].display()));
    cluster.start_all();
    (cluster, disks)
}

/// For each directory, its replicas or its error.
fn described(cluster: &Cluster) -> Vec<String> {
    let results = cluster.connect(NODE).call(&DescribeLogDirsRequest { topics: None, ..Default::default() }).results;
    let describe = |dir: kraftd_protocol::describe_log_dirs_response::DescribeLogDirsResult| {
        let mut words = Vec::from_iter(dir.error_code.is_error().then(|| dir.error_code.to_string()));
        for topic in dir.topics {
            let suffix = |is_future| if is_future { "-future" } else { "" };
            words.extend(
                topic
                    .partitions
                    .iter()
                    .map(|it| format!("{}-{}{}", topic.name, it.partition_index, suffix(it.is_future_key))),
            );
        }
        words.join(" ")
    };
    results.into_iter().map(describe).collect()
}

fn await_described(cluster: &Cluster, expected: [&str; 2]) {
    eventually("the directories hold what is expected", || {
        let described = described(cluster);
        if described == expected { Ok(()) } else { Err(described) }
    });
}

fn move_to(cluster: &Cluster, dir: &Path) -> ErrorCode {
    let topics = vec![AlterReplicaLogDirTopic { name: "t".into(), partitions: vec![0], ..Default::default() }];
    let dirs = vec![AlterReplicaLogDir { path: dir.display().to_string(), topics, ..Default::default() }];
    cluster.connect(NODE).call(&AlterReplicaLogDirsRequest { dirs, ..Default::default() }).results[0].partitions[0]
        .error_code
}

/// Puts a file in the directory's place, so that nothing in it can be opened, and writes to a partition there, so that
/// the broker has to. It may stop before it answers.
fn break_disk(cluster: &Cluster, dir: &Path, topic: &Topic, partition: i32) {
    let mut client = cluster.connect(NODE);
    fs::rename(dir, dir.with_extension("broken")).unwrap();
    fs::write(dir, "").unwrap();
    let _answer = client.try_call(&requests::produce(topic, partition, 1, Batch::of(["doomed"]).encode()));
}

#[test]
fn partitions_spread_over_the_directories_that_are_not_cordoned() {
    let (cluster, [a, b]) = with_two_disks(lone_node());
    let topic = cluster.create_topic("t", 4, 1, &[]);
    cluster.write(&topic, 0, &["record"]);
    await_described(&cluster, ["t-0 t-2", "t-1 t-3"]);
    let size = fs::metadata(a.join("t-0/00000000000000000000.log")).unwrap().len();
    let listed = cluster.tool("log-dirs", &["--describe", "--topic-list", "t"]);
    assert!(listed.contains(&format!(r#""partition":"t-0","size":{size},"offsetLag":0,"isFuture":false"#)), "{listed}");

    configure(&cluster, (BROKER, "1"), "cordoned.log.dirs", &b.display().to_string());
    eventually("the cordon is in force", || {
        cluster.client().call(&DescribeLogDirsRequest::default()).results[1].is_cordoned
    });
    assert_eq!(move_to(&cluster, &b), ErrorCode::INVALID_REPLICA_ASSIGNMENT);
    cluster.create_topic("u", 2, 1, &[]);
    await_described(&cluster, ["t-0 t-2 u-0 u-1", "t-1 t-3"]);
}

#[test]
fn a_replica_moves_back_and_forth_under_writes_and_loses_none() {
    let (mut cluster, [a, b]) = with_two_disks(lone_node());
    let topic = cluster.create_topic("t", 1, 1, &[SMALLEST_SEGMENTS, ("flush.messages", "1")]);
    fill(&cluster, &topic, 10);
    let (producer, is_done) = (cluster.producer_id(), AtomicBool::new(false));
    let mut leader = cluster.connect(NODE);
    let written = thread::scope(|scope| {
        let writer = scope.spawn(|| {
            let write = |&sequence: &i32| {
                let batch = Batch::of([sequence.to_string()]).producer(producer, 0, sequence).encode();
                assert_eq!(leader.produce(&topic, 0, -1, batch).error_code, ErrorCode::NONE);
            };
            (0..20_000).take_while(|_| !is_done.load(SeqCst)).inspect(write).count()
        });
        for (to, expected) in [(&b, ["", "t-0"]), (&a, ["t-0", ""]), (&b, ["", "t-0"])] {
            assert_eq!(move_to(&cluster, to), ErrorCode::NONE);
            await_described(&cluster, expected);
        }
        is_done.store(true, SeqCst);
        writer.join().unwrap()
    });
    eventually("the old log is deleted", || names_in(&a, "t-").is_empty());
    cluster.kill(NODE);
    cluster.start(NODE);
    let expected = Vec::from_iter((0..written).map(|sequence| sequence.to_string()));
    eventually("every record is served", || cluster.read(&topic, 0).get(10..) == Some(&expected[..]));
}

#[test]
fn a_throttled_move_can_be_cancelled_and_survives_a_restart() {
    let (mut cluster, [a, b]) = with_two_disks(lone_node().set(THROTTLE, 1));
    let topic = cluster.create_topic("t", 1, 1, &[]);
    fill(&cluster, &topic, 10);
    move_to(&cluster, &b);
    await_described(&cluster, ["t-0", "t-0-future"]);
    eventually("the copy is begun", || !names_in(&b, "t-").is_empty());
    move_to(&cluster, &a);
    eventually("the copy is deleted", || names_in(&b, "t-").is_empty());

    move_to(&cluster, &b);
    eventually("the copy is begun", || !names_in(&b, "t-").is_empty());
    cluster.restart(NODE);
    await_described(&cluster, ["t-0", "t-0-future"]);
    configure(&cluster, (BROKER, "1"), THROTTLE, "1000000000");
    await_described(&cluster, ["", "t-0"]);
    assert_eq!(cluster.read(&topic, 0).len(), 10);
}

#[test]
fn of_a_log_that_a_crash_left_in_both_directories_the_longer_is_kept() {
    let (mut cluster, [a, b]) = with_two_disks(lone_node());
    let topic = cluster.create_topic("t", 1, 1, &[]);
    cluster.write(&topic, 0, &["first"]);
    cluster.stop(NODE);
    let shorter = cluster.directory().join("shorter");
    kraftd_e2e::run(std::process::Command::new("cp").arg("-r").args([&a.join("t-0"), &shorter]));
    cluster.start(NODE);
    cluster.write(&topic, 0, &["second"]);
    cluster.kill(NODE);
    fs::rename(a.join("t-0"), b.join("t-0")).unwrap();
    fs::rename(shorter, a.join("t-0")).unwrap();
    cluster.start(NODE);
    await_described(&cluster, ["", "t-0"]);
    eventually("both records are served", || cluster.read(&topic, 0) == ["first", "second"]);
}

#[test]
fn a_failed_directory_costs_only_its_own_replicas_until_it_is_repaired_or_given_up() {
    let (mut cluster, [_, b]) = with_two_disks(eager(Cluster::of(2, Kraftd, Broker).nodes(1, Kraftd, Controller)));
    let topic = cluster.create_topic_on("t", &[&[1, 2], &[1, 2]], &[]);
    await_described(&cluster, ["t-0", "t-1"]);
    cluster.write(&topic, 1, &["before"]);
    break_disk(&cluster, &b, &topic, 1);
    await_described(&cluster, ["t-0", "KAFKA_STORAGE_ERROR"]);
    cluster.wait_for_isr(&topic, 1, &[NodeId(2)]);
    cluster.write(&topic, 1, &["after"]);
    assert_eq!((cluster.partition(&topic, 1).offline_replicas, cluster.leader(&topic, 0)), (vec![NODE], NODE));
    assert_eq!(move_to(&cluster, &b), ErrorCode::KAFKA_STORAGE_ERROR);

    // An empty log on the other disk must not take its place.
    cluster.restart(NODE);
    cluster.wait_for_isr(&topic, 0, &[NODE, NodeId(2)]);
    await_described(&cluster, ["t-0", "KAFKA_STORAGE_ERROR"]);

    cluster.stop(NODE);
    fs::remove_file(&b).unwrap();
    fs::rename(b.with_extension("broken"), &b).unwrap();
    cluster.start(NODE);
    cluster.wait_for_isr(&topic, 1, &[NODE, NodeId(2)]);
    assert_eq!(Node::batches_in(&b.join("t-1")), cluster.node(NodeId(2)).stored_batches("t", 1));

    cluster.stop(NODE);
    let remaining = cluster.node(NODE).data_dir();
    cluster.node_mut(NODE).set("log.dirs", remaining.display());
    cluster.start(NODE);
    let stored = |id| cluster.node(id).stored_batches("t", 1);
    eventually("the replica has a new place", || described(&cluster) == ["t-0 t-1"]);
    eventually("it is fetched again", || stored(NODE) == stored(NodeId(2)));
}

#[test]
fn a_broker_stops_when_its_last_directory_fails() {
    let (mut cluster, [a, b]) = with_two_disks(lone_node());
    let topic = cluster.create_topic("t", 2, 1, &[]);
    await_described(&cluster, ["t-0", "t-1"]);
    break_disk(&cluster, &a, &topic, 0);
    await_described(&cluster, ["KAFKA_STORAGE_ERROR", "t-1"]);
    break_disk(&cluster, &b, &topic, 1);
    assert!(!cluster.node_mut(NODE).wait_for_exit().success());
    assert!(cluster.node(NODE).log().contains("and no other is left. Repair or replace the disk."));
}

#[test]
fn a_reassignment_puts_a_new_replica_in_the_directory_that_it_names() {
    let (cluster, [_, b]) = with_two_disks(Cluster::of(2, Kraftd, Broker).nodes(1, Kraftd, Controller));
    let topic = cluster.create_topic_on("t", &[&[2]], &[]);
    cluster.write(&topic, 0, &["record"]);
    assert_eq!(move_to(&cluster, &b), ErrorCode::REPLICA_NOT_AVAILABLE);
    let plan = cluster.directory().join("plan.json");
    let partition = serde_json::json!({"topic": "t", "partition": 0, "replicas": [1], "log_dirs": [b]});
    fs::write(&plan, serde_json::json!({"version": 1, "partitions": [partition]}).to_string()).unwrap();
    cluster.tool("reassign-partitions", &["--execute", "--reassignment-json-file", plan.to_str().unwrap()]);
    cluster.wait_for_isr(&topic, 0, &[NODE]);
    assert_eq!(
        (described(&cluster), cluster.read(&topic, 0)),
        (vec![String::new(), "t-0".into()], vec!["record".into()])
    );
    eventually("the old replica is deleted", || names_in(&cluster.node(NodeId(2)).data_dir(), "t-").is_empty());
}
