//! A backup to a directory and a restore from it, beside a plain copy of the same bytes.

use std::fs;
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use bytes::Bytes;
use kraftd_e2e::{
    Batch, Client, Cluster, Engine, Port, Process, Roles, Topic, Usage, attempt, eventually, kraftd, run,
};
use kraftd_wire::NodeId;

use crate::table::{Figures, Measure};

const NODE: NodeId = NodeId(1);
const PARTITIONS: i32 = 12;
const BATCHES_IN_A_MIB: u32 = 16;
const STEADY_MIB_A_SECOND: u32 = 10;
const LOOK: Duration = Duration::from_millis(2);

/// One node, and a topic to fill.
struct Source {
    cluster: Cluster,
    client: Client,
    topic: Topic,
    batch: Bytes,
    written: i32,
}

impl Source {
    fn start() -> Self {
        let cluster = one_node().start();
        let topic = cluster.create_topic("load", PARTITIONS, 1, &[]);
        let values = (0..64).map(|_| String::from_iter((0..1024).map(|_| fastrand::alphanumeric())));
        Self { client: cluster.client(), cluster, topic, batch: Batch::of(values).encode(), written: 0 }
    }

    fn write(&mut self, mib: u32) {
        for _ in 0..mib * BATCHES_IN_A_MIB {
            self.written += 1;
            let answer = self.client.produce(&self.topic, self.written % PARTITIONS, -1, self.batch.clone());
            assert!(answer.error_code.is_ok(), "{answer:?}");
        }
    }

    /// A new directory.
    fn directory(&self, name: &str) -> String {
        let path = self.cluster.directory().join(name);
        fs::remove_dir_all(&path).ok();
        fs::create_dir(&path).expect("the cluster's directory can be written");
        path.display().to_string()
    }

    fn backup(&self, directory: &str) -> Command {
        let mut command = kraftd();
        command.args(["backup", "run", "--url", &format!("file://{directory}")]);
        command.args(["--bootstrap-server", &self.cluster.bootstrap()]);
        command
    }
}

fn one_node() -> kraftd_e2e::Builder {
    Cluster::of(1, Engine::Kraftd, Roles::Combined).production()
}

pub fn measure(mib: u32, repeats: u64, steady: Duration) -> Figures {
    eprintln!("N = {mib}");
    let mut figures = Figures::default();
    let mut source = Source::start();
    source.write(mib);
    let segments = Vec::from_iter((0..PARTITIONS).flat_map(|it| source.cluster.node(NODE).segments("load", it)));
    // Or writing these out would slow the first copy down.
    run(Command::new("sync").args(&segments));
    for _ in 0..repeats {
        let mut copy = Command::new("sh");
        copy.args(["-ec", r#"for file; do i=$((i + 1)); cp --reflink=never "$file" "$0/$i"; done; sync "$0"/*"#]);
        let (copy_seconds, _) = watch(copy.arg(source.directory("copy")).args(&segments), &source.cluster);
        source.directory("copy");
        figures.add(Measure::PlainCopy, f64::from(mib) / copy_seconds);

        let directory = source.directory("backup");
        let (seconds, memory) = watch(source.backup(&directory).arg("--once"), &source.cluster);
        figures.add(Measure::BackupRate, f64::from(mib) / seconds);
        figures.add(Measure::BackupShare, copy_seconds / seconds);
        figures.add(Measure::BackupMemory, memory);

        let target = one_node().prepare();
        let mut restore = kraftd();
        restore.args(["storage", "restore", "--url", &format!("file://{directory}"), "-c"]);
        let (seconds, memory) = watch(restore.arg(target.node(NODE).config_file()), &target);
        figures.add(Measure::RestoreRate, f64::from(mib) / seconds);
        figures.add(Measure::RestoreShare, copy_seconds / seconds);
        figures.add(Measure::RestoreMemory, memory);
        source.directory("backup");
    }
    figures.add(Measure::BackupLag, longest_lag(&mut source, steady));
    figures
}

/// The seconds that a program takes, and its most resident memory.
fn watch(command: &mut Command, beside: &Cluster) -> (f64, f64) {
    let began = Instant::now();
    let process = Process::spawn(command, &beside.directory().join("program.log"));
    let status_file = format!("/proc/{}/status", process.pid());
    let mut memory = 0.0;
    loop {
        if let Some(status) = process.status() {
            assert!(status.success(), "{command:?} ended with {status}: {}", process.output());
            return (began.elapsed().as_secs_f64(), memory);
        }
        if let Some(status) = fs::read_to_string(&status_file).ok().filter(|it| it.contains("VmHWM")) {
            memory = Usage::memory_mib_in(&status, "VmHWM");
        }
        sleep(LOOK);
    }
}

fn longest_lag(source: &mut Source, steady: Duration) -> f64 {
    let port = Port::claim();
    let mut command = source.backup(&source.directory("backup"));
    command.args(["--http", &port.endpoint().to_string()]);
    let _backup = Process::spawn(&mut command, &source.cluster.directory().join("backup.log"));
    let lag = || {
        let url = format!("http://{}/status", port.endpoint());
        let page = attempt(Command::new("curl").args(["--silent", "--noproxy", "*", &url]), "").stdout;
        serde_json::from_str::<serde_json::Value>(&page).ok()?["lagSeconds"].as_f64()
    };
    eventually("the backup has caught up", lag);
    let began = Instant::now();
    let mut longest = 0.0;
    for mib in 1..=steady.as_secs() as u32 * STEADY_MIB_A_SECOND {
        source.write(1);
        longest = lag().expect("the backup runs").max(longest);
        sleep((Duration::from_secs(1) * mib / STEADY_MIB_A_SECOND).saturating_sub(began.elapsed()));
    }
    longest
}
