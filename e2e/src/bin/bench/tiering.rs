//! Tiered storage on a directory: reading from it, what that costs live writes, and adding a broker.

use std::fs;
use std::thread::sleep;
use std::time::{Duration, Instant};

use kraftd_e2e::tiering::{Directory, EARLIEST_LOCAL};
use kraftd_e2e::{Cluster, Engine, Roles, Topic, within};
use kraftd_wire::NodeId;

use crate::load::{self, FLOOD, GIB, MIB, Outcome, PARTITIONS, Run, SLOW, TRICKLE, Until};
use crate::table::{Figures, Measure};

const FIRST: NodeId = NodeId(1);
const WRITING: Duration = Duration::from_secs(5);
/// For Apache Kafka's compiler threads to go quiet.
const WARM_UP_READS: usize = 3;

/// A topic, and how much was written to it.
struct History {
    topic: Topic,
    size: Until,
}

pub fn measure(engine: Engine, history_mib: u16, repeats: u64) -> Figures {
    eprintln!("{engine:?}");
    let directory = Directory::create();
    // The chunks and the cache that Aiven advises. Without a cache, its plug-in reads a whole chunk for each fetch.
    let mut cluster = directory
        .serve(Cluster::of(1, engine, Roles::Combined).nodes(2 * repeats as usize, engine, Roles::Broker).production())
        .set("log.segment.bytes", 8 << 20)
        .set("log.segment.delete.delay.ms", 1000)
        .set("remote.log.manager.task.interval.ms", 1000)
        .set("rsm.config.chunk.size", 4 << 20)
        .set("rsm.config.fetch.chunk.cache.class", "io.aiven.kafka.tieredstorage.fetch.cache.MemoryChunkCache")
        .set("rsm.config.fetch.chunk.cache.size", 256 << 20)
        .prepare();
    cluster.start(FIRST);
    let short = tiered(&cluster, "short", history_mib.into());
    let long = tiered(&cluster, "long", 10 * u64::from(history_mib));
    let local = written(&cluster, "local", history_mib.into(), &[]);
    for _ in 0..WARM_UP_READS {
        p99_beside(&cluster, || _ = read(&cluster, &long));
    }

    let mut figures = Figures::default();
    for _ in 0..repeats {
        let before = cluster.node(FIRST).usage().cpu_seconds();
        let from_store = read(&cluster, &long);
        figures.add(Measure::TieredRate, from_store.bytes / MIB / from_store.elapsed);
        figures.add(Measure::TieredCpu, (cluster.node(FIRST).usage().cpu_seconds() - before) * GIB / from_store.bytes);
        let from_disk = read(&cluster, &local);
        figures.add(Measure::TieredOwnRate, from_disk.bytes / MIB / from_disk.elapsed);
        figures.add(Measure::QuietP99, p99_beside(&cluster, || sleep(WRITING)));
        figures.add(Measure::TieredP99, p99_beside(&cluster, || _ = read(&cluster, &long)));
        figures.add(Measure::LocalP99, p99_beside(&cluster, || _ = read(&cluster, &local)));
    }
    // Each has an id of its own, since one that is used again may first have to wait for its old session to end.
    for pair in cluster.brokers()[1..].chunks(2) {
        figures.add(Measure::AddBroker, add_broker(&mut cluster, pair[0], &short.topic));
        figures.add(Measure::AddBrokerTenfold, add_broker(&mut cluster, pair[1], &long.topic));
    }
    figures
}

fn new_topic(cluster: &Cluster, name: &str, configs: &[(&str, &str)]) -> Topic {
    cluster.create_topic_on(name, &[&[FIRST.0][..]; PARTITIONS as usize], configs)
}

fn written(cluster: &Cluster, name: &str, mib: u64, configs: &[(&str, &str)]) -> History {
    let history = History { topic: new_topic(cluster, name, configs), size: Until::Records(mib << 10) };
    Run::start(cluster, FLOOD, &history.topic, history.size).finish();
    history
}

/// Only its active segments stay on the broker.
fn tiered(cluster: &Cluster, name: &str, mib: u64) -> History {
    let history = written(cluster, name, mib, &[("remote.storage.enable", "true"), ("local.retention.bytes", "1")]);
    for partition in 0..PARTITIONS {
        within(SLOW, "the closed segments are only in the store", || {
            cluster.node(FIRST).segments(name, partition).len() == 1
                && cluster.offset(&history.topic, partition, EARLIEST_LOCAL).0 > 0
        });
    }
    history
}

fn read(cluster: &Cluster, history: &History) -> Outcome {
    Run::start_with(cluster, FLOOD, &history.topic, history.size, "-read-only").finish()
}

/// In milliseconds, of small writes while `other` is done again and again.
fn p99_beside(cluster: &Cluster, other: impl Fn()) -> f64 {
    let topic = new_topic(cluster, &load::unique("live"), &[]);
    let writing = Run::start(cluster, TRICKLE, &topic, Until::Told);
    // For the writer to connect.
    sleep(Duration::from_millis(200));
    let began = Instant::now();
    while began.elapsed() < WRITING {
        other();
    }
    let p99 = writing.finish().p99_wait * 1e3;
    cluster.delete_topic(&topic);
    p99
}

/// In seconds. The broker is taken away again afterwards.
fn add_broker(cluster: &mut Cluster, added: NodeId, topic: &Topic) -> f64 {
    cluster.node(added).format();
    let began = Instant::now();
    cluster.start(added);
    cluster.reassign(topic, 0..PARTITIONS, &[FIRST, added]);
    let seconds = began.elapsed().as_secs_f64();
    cluster.reassign(topic, 0..PARTITIONS, &[FIRST]);
    cluster.stop(added);
    fs::remove_dir_all(cluster.node(added).data_dir()).expect("the node's directory can be removed");
    seconds
}
