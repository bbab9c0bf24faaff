//! Memory and descriptors at scale and over time. The cap needs root, for a cgroup.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use kraftd_e2e::{Topic, groups, idle_connection};
use kraftd_protocol::{CreateTopicsRequest, DeleteGroupsRequest};

use super::*;

/// A cgroup that limits memory, the page cache included.
struct MemoryCap(PathBuf);

impl MemoryCap {
    fn create(mib: usize) -> Self {
        let (root, name) = (Path::new("/sys/fs/cgroup"), format!("kraftd-test-{}", std::process::id()));
        let is_unified = root.join("cgroup.controllers").exists();
        let (root, file) =
            if is_unified { (root.to_owned(), "memory.max") } else { (root.join("memory"), "memory.limit_in_bytes") };
        fs::create_dir(root.join(&name)).expect("root can make a cgroup");
        let cap = Self(root.join(name));
        fs::write(cap.0.join(file), (mib << 20).to_string()).expect("the cgroup has the memory controller");
        cap
    }

    /// Starts the node, and moves it here before it serves.
    fn start(&self, cluster: &mut Cluster) {
        cluster.node_mut(NODE).spawn();
        fs::write(self.0.join("cgroup.procs"), cluster.node(NODE).pid().to_string()).unwrap();
        eventually("the node serves", || {
            let mut client = kraftd_e2e::Client::try_open(&cluster.node(NODE).endpoint()).ok()?;
            client.try_metadata().ok().filter(|metadata| !metadata.brokers.is_empty())
        });
    }
}

impl Drop for MemoryCap {
    fn drop(&mut self) {
        fs::remove_dir(&self.0).ok();
    }
}

fn write_to_all(cluster: &Cluster, topic: &Topic, partitions: i32, expected: Offset) {
    let (mut client, batch) = (cluster.client(), Batch::of(["x".repeat(30_000)]).encode());
    for partition in 0..partitions {
        let written = eventually("the partition takes a write", || {
            Some(client.produce(topic, partition, -1, batch.clone())).filter(|it| it.error_code.is_ok())
        });
        assert_eq!(written.base_offset, expected);
        assert_eq!(client.fetch(topic, partition, Offset(0)).high_watermark, expected + 1);
    }
}

#[test]
fn five_thousand_connections_and_ten_thousand_partitions_fit_in_512_mib() {
    // One request cannot create them all, as on Apache Kafka.
    const TOPICS: [&str; 2] = ["a", "b"];
    const PARTITIONS: i32 = 5000;
    let cap = MemoryCap::create(512);
    let mut cluster = Cluster::of(1, Kraftd, Combined).prepare();
    cluster.node(NODE).format();
    for round in 0..2 {
        cap.start(&mut cluster);
        for name in TOPICS.iter().filter(|_| round == 0) {
            let topics = vec![requests::creatable_topic(name, PARTITIONS, 1, &[])];
            let created = cluster.client().call(&CreateTopicsRequest { topics, ..Default::default() });
            assert_eq!(created.topics[0].error_code, ErrorCode::NONE);
        }
        let idle: Vec<_> = (0..5000).map(|_| idle_connection(&cluster.node(NODE).endpoint())).collect();
        for name in TOPICS {
            write_to_all(&cluster, &cluster.topic(name), PARTITIONS, Offset(round));
        }
        for connection in &idle {
            connection.set_nonblocking(true).unwrap();
            assert_eq!(connection.peek(&mut [0]).unwrap_err().kind(), std::io::ErrorKind::WouldBlock);
        }
        println!("At most {:.0} MiB were resident", cluster.node(NODE).usage().memory_mib("VmHWM"));
        // The second round begins with the recovery of every log.
        cluster.kill(NODE);
    }
}

/// A topic, a group and some producers, from their creation to their end.
fn come_and_go(cluster: &Cluster, lasting: &Topic, round: u32) {
    let (topic, group) = (cluster.create_topic(&format!("t{round}"), 4, 3, &[]), format!("g{round}"));
    let mut brokers = groups::Brokers::connect(cluster);
    let epoch = brokers.join(&group, &topic);
    for partition in 0..4 {
        let batch = Batch::of(["x".repeat(10_000)]).producer(cluster.producer_id(), 0, 0);
        for topic in [&topic, lasting] {
            cluster.write_batch(topic, partition, &batch.clone().times([kraftd_e2e::records::now()]));
        }
        assert_eq!(cluster.read(&topic, partition).len(), 1);
    }
    brokers.commit(&group, epoch, &topic);
    brokers.leave(&group);
    let request = DeleteGroupsRequest { groups_names: vec![group.clone()], ..Default::default() };
    brokers.ask(&group, |client| (client.call(&request).results[0].error_code, ()));
    cluster.delete_topic(&topic);
}

/// The medians of the largest node's anonymous memory in MiB and of its descriptors.
fn medians(samples: &[[f64; 2]]) -> [f64; 2] {
    [0, 1].map(|which| {
        let mut values: Vec<_> = samples.iter().map(|sample| sample[which]).collect();
        values.sort_by(f64::total_cmp);
        values[values.len() / 2]
    })
}

#[test]
fn memory_and_descriptors_stay_flat_while_topics_groups_and_producers_come_and_go() {
    const DURATION: Duration = Duration::from_secs(20 * 60);
    const ROUND: Duration = Duration::from_millis(400);
    // What Kafka keeps for days is kept for a minute, so that the run sees it go.
    let cluster = Cluster::of(3, Kraftd, Combined)
        .set("producer.id.expiration.ms", 60_000)
        .set("producer.id.expiration.check.interval.ms", 10_000)
        .set("log.retention.check.interval.ms", 10_000)
        .start();
    let lasting = cluster.create_topic("lasting", 4, 3, &[("retention.ms", "60000"), ("segment.ms", "20000")]);
    let (began, mut samples) = (Instant::now(), Vec::new());
    for round in (1..).take_while(|_| began.elapsed() < DURATION) {
        come_and_go(&cluster, &lasting, round);
        std::thread::sleep((ROUND * round).saturating_sub(began.elapsed()));
        let usages = cluster.brokers().into_iter().map(|id| cluster.node(id).usage());
        let each = usages.map(|usage| [usage.memory_mib("RssAnon"), usage.descriptors() as f64]);
        samples.extend(each.reduce(|a, b| [a[0].max(b[0]), a[1].max(b[1])]));
    }
    let quarters: Vec<_> = samples.chunks_exact(samples.len() / 4).map(medians).collect();
    println!("{} rounds. MiB and descriptors in each quarter: {quarters:.1?}", samples.len());
    // The first quarter is for caches to fill.
    let ([memory, descriptors], [last_memory, last_descriptors]) = (quarters[1], quarters[3]);
    assert!(last_memory <= memory * 1.1 && last_descriptors <= descriptors * 1.1, "{quarters:?}");
}
