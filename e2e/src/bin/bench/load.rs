//! One run of the load program of `e2e/load`, on a topic of its own, and what it cost the brokers.

use std::fs;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use kraftd_e2e::{Cluster, Process, Topic, eventually, target_dir};
use kraftd_protocol::DeleteTopicsRequest;
use kraftd_protocol::delete_topics_request::DeleteTopicState;

pub const PARTITIONS: i32 = 12;

/// The shape of a load.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Workload {
    record_bytes: u32,
    flags: &'static str,
}

/// 40 MiB a second.
pub const STREAM: Workload = Workload { record_bytes: 1024, flags: "-batch-bytes 65536 -rate 40960" };
pub const FLOOD: Workload = Workload { record_bytes: 1024, flags: "-batch-bytes 65536" };
pub const SMALL_WRITES: Workload = Workload { record_bytes: 200, flags: "-clients 32 -in-flight 1" };
pub const TRICKLE: Workload = Workload { record_bytes: 200, flags: "-rate 1000" };

/// What a run did. Times are in seconds.
#[derive(Debug)]
pub struct Outcome {
    pub records: f64,
    pub bytes: f64,
    pub batches: f64,
    pub elapsed: f64,
    pub p99_wait: f64,
    pub longest_wait: f64,
    pub load_cpu: f64,
}

/// A load that is being written and read back.
pub struct Run {
    pub topic: Topic,
    workload: Workload,
    process: Process,
}

impl Run {
    pub fn start(cluster: &Cluster, workload: Workload, topic: Topic, duration: Option<Duration>) -> Self {
        let mut command = Command::new(target_dir().join("e2e/load"));
        command.args(["-brokers", &cluster.bootstrap(), "-topic", &topic.name, "-partitions", &PARTITIONS.to_string()]);
        command.args(["-record-bytes", &workload.record_bytes.to_string()]).args(workload.flags.split(' '));
        command.args(["-duration", &format!("{}ms", duration.unwrap_or_default().as_millis())]);
        let process = Process::spawn(&mut command, &cluster.directory().join(format!("{}.log", topic.name)));
        Self { topic, workload, process }
    }

    /// Ends a run that has no duration, and waits until every record has been read back.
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
            batches: field("batches"),
            elapsed: field("seconds"),
            p99_wait: field("p99_seconds"),
            longest_wait: field("longest_seconds"),
            load_cpu: field("own_cpu_seconds"),
        }
    }
}

/// Runs `workload` on a new topic, and returns the CPU seconds of all nodes beside the outcome.
pub fn run(cluster: &Cluster, workload: Workload, duration: Duration) -> (Outcome, f64) {
    let topic = new_topic(cluster);
    let before = cpu_seconds(cluster);
    let run = Run::start(cluster, workload, topic, Some(duration));
    let measured = (run.finish(), cpu_seconds(cluster) - before);
    delete(cluster, &run.topic);
    measured
}

/// A topic whose followers are all fetching.
pub fn new_topic(cluster: &Cluster) -> Topic {
    static TOPICS: AtomicUsize = AtomicUsize::new(0);
    let name = format!("load-{}", TOPICS.fetch_add(1, Ordering::Relaxed));
    let topic = cluster.create_topic(&name, PARTITIONS, 3, &[]);
    // A follower adds a new partition to its next fetch, and the one that is waiting may wait for half a second.
    std::thread::sleep(Duration::from_secs(1));
    topic
}

/// Waits until the files are gone, so that the disk does not fill and the next run does not pay for this one.
pub fn delete(cluster: &Cluster, topic: &Topic) {
    let topics = vec![DeleteTopicState { name: Some(topic.name.clone()), ..Default::default() }];
    let answer = cluster.client().call(&DeleteTopicsRequest { topics, timeout_ms: 30_000, ..Default::default() });
    assert!(answer.responses[0].error_code.is_ok(), "cannot delete a topic: {answer:?}");
    let prefix = format!("{}-", topic.name);
    for node in cluster.brokers() {
        eventually(&format!("node {node} has removed {}", topic.name), || {
            let mut entries = fs::read_dir(cluster.node(node).data_dir()).into_iter().flatten().flatten();
            !entries.any(|entry| entry.file_name().to_string_lossy().starts_with(&prefix))
        });
    }
}

fn of_each_node(cluster: &Cluster, file: &str) -> impl Iterator<Item = String> {
    let paths = cluster.brokers().into_iter().map(move |id| format!("/proc/{}/{file}", cluster.node(id).pid()));
    paths.map(|path| fs::read_to_string(&path).unwrap_or_else(|error| panic!("cannot read {path}: {error}")))
}

/// User and system time, which Linux reports in hundredths of a second.
fn cpu_seconds(cluster: &Cluster) -> f64 {
    let ticks = |stat: String| -> f64 {
        let after_name = stat.rsplit(')').next().unwrap_or_default();
        after_name.split_whitespace().skip(11).take(2).map(number).sum()
    };
    of_each_node(cluster, "stat").map(ticks).sum::<f64>() / 100.0
}

/// The largest of the nodes' `VmRSS` or `VmHWM`, in MiB.
pub fn memory_mib(cluster: &Cluster, field: &str) -> f64 {
    let kib = |status: String| number(status.split_whitespace().skip_while(|word| *word != field).nth(1).unwrap_or(""));
    of_each_node(cluster, "status").map(kib).fold(0.0, f64::max) / 1024.0
}

fn number(text: &str) -> f64 {
    text.parse().unwrap_or_else(|_| panic!("/proc has {text:?} in place of a number"))
}
