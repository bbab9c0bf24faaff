//! What one operation costs kraftd beside very many members, waiting partitions, clean keys, producers or requests.

use std::time::{Duration, Instant};

use kraftd_e2e::{Batch, Cluster, Topic, eventually, groups, records, requests, within};
use kraftd_protocol::{ConsumerGroupHeartbeatRequest, FetchRequest};
use kraftd_wire::batch::BatchBuilder;
use kraftd_wire::{LeaderEpoch, Offset, ProducerId};

use crate::load::{self, SLOW};
use crate::table::{Figures, Measure};

const WRITES: u32 = 1000;
const TRICKLE: Duration = Duration::from_secs(3);
/// Memory counts as returned once no more than this is left of a burst.
const RESIDUE_MIB: f64 = 32.0;

/// A topic whose partitions are all on the first broker.
fn on_one_broker(cluster: &Cluster, name: &str, partitions: usize, settings: &[(&str, &str)]) -> Topic {
    cluster.create_topic_on(name, &vec![&[cluster.brokers()[0].0][..]; partitions], settings)
}

pub fn of_members(cluster: &mut Cluster, size: u16, figures: &mut Figures) {
    let topics = Vec::from_iter((0..size.min(100)).map(|it| cluster.create_topic(&format!("topic-{it}"), 2, 1, &[])));
    let names = Vec::from_iter(topics.iter().map(|topic| topic.name.clone()));
    let mut coordinator = cluster.connect(groups::coordinator(cluster, "crowd"));
    let join = |member: u16| {
        let first = groups::consumer_join("crowd", &format!("member-{member}"), &topics[0]);
        let request = ConsumerGroupHeartbeatRequest { subscribed_topic_names: Some(names.clone()), ..first };
        assert!(coordinator.call(&request).error_code.is_ok());
    };
    let ((), cpu) = load::with_cpu(cluster, || (0..size).for_each(join));
    figures.add(Measure::MemberEach, cpu * 1e6 / f64::from(size));
}

pub fn of_waiting_fetches(cluster: &mut Cluster, size: u16, figures: &mut Figures) {
    let count = i32::from(size.div_ceil(5));
    let topic = on_one_broker(cluster, "watched", count as usize, &[]);
    let leader = cluster.brokers()[0];
    let mut fetch = FetchRequest { min_bytes: 1 << 20, max_wait_ms: 60_000, ..requests::fetch(&topic, 0, Offset(0)) };
    let wanted = |index| requests::fetch(&topic, index, Offset(0)).topics.remove(0).partitions;
    fetch.topics[0].partitions = (0..count).flat_map(wanted).collect();
    let mut readers = [(); 5].map(|()| cluster.connect(leader));
    readers.iter_mut().for_each(|reader| reader.send_at(12, &fetch));

    let mut writer = cluster.connect(leader);
    let write = |index| assert!(writer.produce(&topic, index, 1, Batch::of(["small"]).encode()).error_code.is_ok());
    let ((), cpu) = load::with_cpu(cluster, || (0..count).cycle().take(WRITES as usize).for_each(write));
    figures.add(Measure::WriteBesideFetches, cpu * 1e6 / f64::from(WRITES));
}

pub fn of_tombstones(cluster: &mut Cluster, size: u16, figures: &mut Figures) {
    let leader = cluster.brokers()[0];
    cluster.node_mut(leader).set("log.cleaner.backoff.ms", 100);
    cluster.restart(leader);
    let settings = [
        ("cleanup.policy", "compact"),
        ("delete.retention.ms", "500"),
        ("segment.bytes", "4194304"),
        ("segment.ms", "200"),
    ];
    let topic = on_one_broker(cluster, "table", 1, &settings);
    let mut writer = cluster.connect(leader);
    let mut write = |key: String, value: Option<&[u8]>| {
        let mut batch = BatchBuilder::new(Offset(0), LeaderEpoch::NONE);
        batch.push(records::now(), Some(key.as_bytes()), value);
        assert!(writer.produce(&topic, 0, 1, batch.finish()).error_code.is_ok());
    };
    for key in 0..size {
        write(format!("kept-{key}"), Some(&[0; 20 << 10]));
        write(format!("gone-{key}"), None);
    }
    // The first one lets the round for all of that end.
    let [_, written] = ["first", "second"].map(|trickle| {
        let before = cluster.node(leader).usage().written_bytes();
        let began = Instant::now();
        while began.elapsed() < TRICKLE.min(Duration::from_millis(10) * size.into()) {
            write(format!("{trickle}-{:?}", began.elapsed()), None);
            std::thread::sleep(Duration::from_millis(50));
        }
        cluster.node(leader).usage().written_bytes() - before
    });
    figures.add(Measure::WrittenForTombstones, written / f64::from(1 << 20));
}

pub fn of_producers(cluster: &mut Cluster, size: u16, figures: &mut Figures) {
    let topic = on_one_broker(cluster, "shared", 1, &[("segment.bytes", "1048576")]);
    let leader = cluster.brokers()[0];
    let mut writer = cluster.connect(leader);
    let mut write = |batch: Batch| assert!(writer.produce(&topic, 0, 1, batch.encode()).error_code.is_ok());
    (0..8 * i64::from(size)).for_each(|id| write(Batch::of(["small"]).producer(ProducerId(id), 0, 0)));
    (0..size.min(500)).for_each(|_| write(Batch::of(["x".repeat(100_000)])));
    cluster.stop(leader);

    let bytes = |ending: &str| {
        let files = cluster.node(leader).partition_dir(&topic.name, 0).read_dir().expect("the partition is there");
        let files = files.flatten().filter(|file| file.file_name().to_string_lossy().ends_with(ending));
        files.flat_map(|file| file.metadata()).map(|file| file.len()).sum::<u64>() as f64
    };
    figures.add(Measure::SnapshotShare, bytes(".snapshot") / bytes(".log"));
}

pub fn of_burst(cluster: &mut Cluster, size: u16, figures: &mut Figures) {
    let topic = on_one_broker(cluster, "burst", 1, &[]);
    let leader = cluster.brokers()[0];
    let usage = cluster.node(leader).usage();
    let before = usage.memory_mib("RssAnon");
    let request = requests::produce(&topic, 0, 0, Batch::of(["x".repeat(900_000)]).encode());
    let mut writers = Vec::from_iter((0..size.div_ceil(10)).map(|_| cluster.connect(leader)));
    let count = Offset(writers.len() as i64);
    // Stopped, it finds them all waiting at once.
    cluster.pause(leader);
    std::thread::scope(|scope| {
        writers.iter_mut().for_each(|writer| _ = scope.spawn(|| writer.send_at(12, &request)));
        cluster.resume(leader);
    });
    eventually("all is written", || cluster.offset(&topic, 0, requests::LATEST) == count);
    drop(writers);
    let ended = Instant::now();
    within(SLOW, "the memory has returned", || usage.memory_mib("RssAnon") < before + RESIDUE_MIB);
    figures.add(Measure::MemoryReturn, ended.elapsed().as_secs_f64());
}
