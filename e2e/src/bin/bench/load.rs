//! One run of the load program of `e2e/load`, on a topic of its own, and what it cost the brokers.

use std::fs;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use kraftd_e2e::{Builder, Cluster, Engine, Process, Roles, Topic, target_dir, within};

use crate::tls;

pub const PARTITIONS: i32 = 12;
pub const MIB: f64 = 1024.0 * 1024.0;
pub const GIB: f64 = 1024.0 * MIB;
/// Bounds a wait for Apache Kafka with thousands of partitions.
pub const SLOW: Duration = Duration::from_secs(300);

/// The shape of a load.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Workload {
    pub record_bytes: u32,
    pub flags: &'static str,
}

/// 40 MiB a second.
pub const STREAM: Workload = Workload { record_bytes: 1024, flags: "-batch-bytes 65536 -rate 40960" };
pub const LZ4_STREAM: Workload = Workload { flags: "-batch-bytes 65536 -rate 40960 -lz4", ..STREAM };
pub const FLOOD: Workload = Workload { flags: "-batch-bytes 65536", ..STREAM };
pub const SMALL_WRITES: Workload = Workload { record_bytes: 200, flags: "-clients 32 -in-flight 1" };
pub const TRICKLE: Workload = Workload { record_bytes: 200, flags: "-rate 1000" };

/// When a run stops writing.
#[derive(Debug, Clone, Copy)]
pub enum Until {
    Elapsed(Duration),
    Records(u64),
    /// [`Run::finish`] is called.
    Told,
}

/// What a run did. Times are in seconds.
#[derive(Debug)]
pub struct Outcome {
    pub records: f64,
    pub bytes: f64,
    /// After compression.
    pub sent_bytes: f64,
    pub batches: f64,
    pub elapsed: f64,
    pub p99_wait: f64,
    pub longest_wait: f64,
    pub load_cpu: f64,
}

/// A load that is being written and read back.
pub struct Run {
    workload: Workload,
    process: Process,
}

pub fn unique(prefix: &str) -> String {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    format!("{prefix}-{}", COUNT.fetch_add(1, Ordering::Relaxed))
}

impl Run {
    pub fn start(cluster: &Cluster, workload: Workload, topic: &Topic, until: Until) -> Self {
        Self::start_with(cluster, workload, topic, until, "")
    }

    /// `flags` are further ones of the load program.
    pub fn start_with(cluster: &Cluster, workload: Workload, topic: &Topic, until: Until, flags: &str) -> Self {
        let mut command = Command::new(target_dir().join("e2e/load"));
        command.args(tls::arguments(cluster).unwrap_or_else(|| vec![format!("-brokers={}", cluster.bootstrap())]));
        command.args(["-topic", &topic.name, "-partitions", &PARTITIONS.to_string()]);
        command.args(["-record-bytes", &workload.record_bytes.to_string()]);
        command.args([workload.flags, flags].into_iter().flat_map(str::split_whitespace));
        command.args(match until {
            Until::Elapsed(duration) => Some(format!("-duration={}ms", duration.as_millis())),
            Until::Records(count) => Some(format!("-records={count}")),
            Until::Told => None,
        });
        Self { workload, process: Process::spawn(&mut command, &cluster.directory().join(unique("load") + ".log")) }
    }

    /// Waits until every record has been read back.
    pub fn finish(&self) -> Outcome {
        self.process.close_input();
        // The program bounds its own time.
        let status = self.process.wait_within(Duration::MAX);
        let output = self.process.output();
        assert!(status.success(), "the load ended with {status}: {output}");
        let result: serde_json::Value = serde_json::from_str(&output).expect("the load prints JSON when it succeeds");
        let field = |name: &str| result[name].as_f64().unwrap_or_else(|| panic!("{output} has no {name}"));
        Outcome {
            records: field("records"),
            bytes: field("records") * f64::from(self.workload.record_bytes),
            sent_bytes: field("sent_bytes"),
            batches: field("batches"),
            elapsed: field("seconds"),
            p99_wait: field("p99_seconds"),
            longest_wait: field("longest_seconds"),
            load_cpu: field("own_cpu_seconds"),
        }
    }
}

/// The cluster that every load runs on.
pub fn three_nodes(engine: Engine) -> Builder {
    Cluster::of(3, engine, Roles::Combined)
        .production()
        .set("min.insync.replicas", 2)
        .set("log.segment.delete.delay.ms", 1000)
}

/// Runs `workload` on a new topic, and returns the CPU seconds of all nodes beside the outcome.
pub fn run(cluster: &Cluster, workload: Workload, duration: Duration) -> (Outcome, f64) {
    let topic = new_topic(cluster);
    let measured = with_cpu(cluster, || Run::start(cluster, workload, &topic, Until::Elapsed(duration)).finish());
    delete(cluster, &topic);
    measured
}

/// A topic whose followers are all fetching.
pub fn new_topic(cluster: &Cluster) -> Topic {
    let topic = cluster.create_topic(&unique("load"), PARTITIONS, 3, &[]);
    // A follower adds a new partition to its next fetch, and the one that is waiting may wait for half a second.
    std::thread::sleep(Duration::from_secs(1));
    topic
}

/// Waits until the files are gone, so that the disk does not fill and the next run does not pay for this one.
pub fn delete(cluster: &Cluster, topic: &Topic) {
    cluster.delete_topic(topic);
    let prefix = format!("{}-", topic.name);
    for node in cluster.brokers() {
        within(SLOW, &format!("node {node} has removed {}", topic.name), || {
            let mut entries = fs::read_dir(cluster.node(node).data_dir()).into_iter().flatten().flatten();
            !entries.any(|entry| entry.file_name().to_string_lossy().starts_with(&prefix))
        });
    }
}

/// What `work` gives, and the CPU seconds that all nodes took meanwhile.
pub fn with_cpu<T>(cluster: &Cluster, work: impl FnOnce() -> T) -> (T, f64) {
    let total = || cluster.brokers().into_iter().map(|id| cluster.node(id).usage().cpu_seconds()).sum::<f64>();
    let before = total();
    (work(), total() - before)
}

/// The largest of the nodes' `VmRSS` or `VmHWM`, in MiB.
pub fn memory_mib(cluster: &Cluster, field: &str) -> f64 {
    cluster.brokers().into_iter().map(|id| cluster.node(id).usage().memory_mib(field)).fold(0.0, f64::max)
}
