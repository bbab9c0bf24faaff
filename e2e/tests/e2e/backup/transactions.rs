//! Restore points of a cluster under transactional load show no transaction in part, and a copier that is exactly-once
//! has copied just what its offsets say.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use kraftd_e2e::{Engine, groups};
use kraftd_wire::Offset;

use super::load::{Protocol, Transactor};
use super::*;

const PARTITIONS: i32 = 3;
const PROTOCOLS: [Protocol; 2] = [Protocol::Classic, Protocol::Kip890];
const ABORTED: &str = "aborted";

/// Each transaction has its number in every partition. Every fifth is aborted first.
fn write(cluster: &Cluster, input: &Topic, protocol: Protocol, is_over: &AtomicBool) {
    let mut transactor = Transactor::new(cluster, &format!("writer-{protocol:?}"), protocol);
    for number in (0..).take_while(|_| !is_over.load(Relaxed)) {
        if number % 5 == 4 {
            transactor.write(input, number % PARTITIONS, &[ABORTED.to_owned()]);
            transactor.end(false);
        }
        (0..PARTITIONS).for_each(|partition| transactor.write(input, partition, &[format!("{protocol:?} {number}")]));
        transactor.end(true);
    }
}

fn copy(cluster: &Cluster, input: &Topic, output: &Topic, partition: i32, is_over: &AtomicBool) {
    let mut transactor = Transactor::new(cluster, &format!("copier-{partition}"), PROTOCOLS[partition as usize % 2]);
    let mut leader = cluster.connect(cluster.leader(input, partition));
    let mut next = Offset(0);
    while !is_over.load(Relaxed) {
        let wanted = requests::fetch(input, partition, next);
        let request = FetchRequest { isolation_level: 1, max_wait_ms: 100, min_bytes: 1, ..wanted };
        let read = records::decode(&leader.call(&request).responses[0].partitions[0].records);
        let Some(last) = read.last() else { continue };
        next = last.offset + 1;
        let values = Vec::from_iter(read.into_iter().filter_map(|it| it.value).filter(|it| it != ABORTED));
        if !values.is_empty() {
            transactor.write(output, partition, &values);
        }
        transactor.commit_offset(input, partition, next);
        transactor.end(true);
    }
}

/// Gives how many records were copied.
fn check(cluster: &Cluster) -> usize {
    let [input, output] = ["input", "output"].map(|name| cluster.topic(name));
    let inputs = Vec::from_iter((0..PARTITIONS).map(|partition| committed(cluster, &input, partition)));
    for protocol in PROTOCOLS {
        let own = |records: &Vec<(i64, String)>| {
            Vec::from_iter(values(records.clone()).into_iter().filter(|it| it.starts_with(&format!("{protocol:?}"))))
        };
        let expected = Vec::from_iter((0..own(&inputs[0]).len()).map(|number| format!("{protocol:?} {number}")));
        inputs.iter().for_each(|records| assert_eq!(own(records), expected));
    }
    let mut copied = 0;
    for (partition, mut records) in (0..).zip(inputs) {
        let offset = groups::committed(cluster, &format!("copier-{partition}"), &input, PARTITIONS)[partition as usize];
        records.retain(|(at, _)| *at < offset);
        copied += records.len();
        assert_eq!(values(committed(cluster, &output, partition)), values(records));
    }
    assert_eq!(values(committed(cluster, &cluster.topic("slow"), 0)), ["plain"]);
    copied
}

/// Ends the load also when the test fails.
struct Over<'a>(&'a AtomicBool);

impl Drop for Over<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

fn points_under_load_are_consistent(engine: Engine, points: usize) {
    let source = &Cluster::of(3, engine, Combined).start();
    let [input, output, slow] = &["input", "output", "slow"].map(|name| source.create_topic(name, PARTITIONS, 3, &[]));
    Transactor::new(source, "never-ends", Protocol::Classic).write(slow, 0, &["open".to_owned()]);
    source.write(slow, 0, &["plain"]);
    let backup = Backup::in_a_directory();
    let is_over = &AtomicBool::new(false);
    let times = thread::scope(|scope| {
        let _over = Over(is_over);
        PROTOCOLS.into_iter().for_each(|protocol| _ = scope.spawn(move || write(source, input, protocol, is_over)));
        (0..PARTITIONS).for_each(|partition| _ = scope.spawn(move || copy(source, input, output, partition, is_over)));
        eventually("the load runs", || {
            (0..PARTITIONS).all(|partition| source.offset(output, partition, LATEST).0 > 10)
        });
        // Each run is killed, and the next goes on.
        Vec::from_iter((0..points).map(|_| backup.follow(source, "--interval 50ms").next_point()))
    });
    let copied = Vec::from_iter(times.iter().map(|time| check(&backup.restore_one_node(&format!("--time {time}")))));
    assert!(copied[0] > 0 && copied.is_sorted(), "{copied:?}");
    assert_eq!(backup.json("verify")["faults"], serde_json::json!([]));
}

#[test]
fn kraftds_points_are_consistent() {
    points_under_load_are_consistent(Kraftd, 4);
}

mod long {
    use super::*;

    #[test]
    fn many_of_kraftds_points_are_consistent() {
        points_under_load_are_consistent(Kraftd, 40);
    }

    #[test]
    fn apache_kafkas_points_are_consistent() {
        points_under_load_are_consistent(Engine::ApacheKafka, 20);
    }
}
