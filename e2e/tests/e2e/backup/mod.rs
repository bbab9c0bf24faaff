//! `kraftd backup` and `kraftd storage restore`, with kraftd and Apache Kafka on either side.

mod contents;
mod faults;
mod following;
mod load;
mod one_topic;
mod round_trips;
mod transactions;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::Command;

use kraftd_e2e::Engine::Kraftd;
use kraftd_e2e::Roles::Combined;
use kraftd_e2e::requests::{self, EARLIEST, LATEST};
use kraftd_e2e::seaweedfs::{BUCKET, SeaweedFs};
use kraftd_e2e::{Cluster, Outcome, Port, Process, Scratch, Topic, attempt, eventually, kraftd, records, run};
use kraftd_protocol::FetchRequest;
use kraftd_wire::batch::batches;
use kraftd_wire::{NodeId, Records};
use serde_json::Value;

const NODE: NodeId = NodeId(1);

/// A path in a store.
struct Backup {
    url: String,
    variables: Vec<(&'static str, String)>,
    scratch: Scratch,
}

/// `kraftd backup run`.
struct Following {
    process: Process,
    port: Port,
}

impl Backup {
    fn in_a_directory() -> Self {
        let scratch = Scratch::create();
        let directory = scratch.path().join("backup");
        std::fs::create_dir(&directory).unwrap();
        Self { url: format!("file://{}", directory.display()), variables: Vec::new(), scratch }
    }

    fn in_a_bucket(server: &SeaweedFs) -> Self {
        Self { url: format!("s3://{BUCKET}/backup"), variables: server.variables().into(), scratch: Scratch::create() }
    }

    /// The files of a folder of the backup, oldest first.
    fn files(&self, folder: &str) -> Vec<PathBuf> {
        let entries = self.scratch.path().join("backup").join(folder).read_dir().into_iter().flatten();
        BTreeSet::from_iter(entries.map(|entry| entry.unwrap().path())).into_iter().collect()
    }

    fn command(&self, line: &str) -> Command {
        let mut command = kraftd();
        command.args(line.split_whitespace()).args(["--url", &self.url]).envs(self.variables.clone());
        command
    }

    #[track_caller]
    fn json(&self, line: &str) -> Value {
        serde_json::from_str(&run(&mut self.command(&format!("backup {line} --output json")))).unwrap()
    }

    /// Gives the time of the new restore point.
    #[track_caller]
    fn once(&self, cluster: &Cluster) -> String {
        let made = self.json(&format!("run --once --timeout 60 --bootstrap-server {}", cluster.bootstrap()));
        made["time"].as_str().unwrap().to_owned()
    }

    fn follow(&self, cluster: &Cluster, flags: &str) -> Following {
        let port = Port::claim();
        let line = format!("backup run --http {} --bootstrap-server {} {flags}", port.endpoint(), cluster.bootstrap());
        let log = self.scratch.path().join(format!("backup-{}.log", port.number()));
        Following { process: Process::spawn(&mut self.command(&line), &log), port }
    }

    fn restoring(&self, cluster: &Cluster, node: NodeId, flags: &str) -> Command {
        self.command(&format!("storage restore -c {} {flags}", cluster.node(node).config_file().display()))
    }

    /// Restores every node of a cluster that has not run, and starts it.
    #[track_caller]
    fn restore(&self, mut cluster: Cluster, flags: &str) -> Cluster {
        for node in BTreeSet::from_iter(cluster.brokers().into_iter().chain(cluster.controllers())) {
            run(&mut self.restoring(&cluster, node, flags));
        }
        cluster.start_all();
        cluster
    }

    #[track_caller]
    fn restore_one_node(&self, flags: &str) -> Cluster {
        self.restore(Cluster::of(1, Kraftd, Combined).prepare(), flags)
    }
}

impl Following {
    fn page(&self, path: &str) -> String {
        let url = format!("http://{}{path}", self.port.endpoint());
        attempt(Command::new("curl").args(["--silent", "--max-time", "10", "--noproxy", "*", &url]), "").stdout
    }

    #[track_caller]
    fn wait_for(&self, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        eventually(what, || {
            assert_eq!(self.process.status(), None, "the backup has ended");
            let status = serde_json::from_str(&self.page("/status")).unwrap_or(Value::Null);
            if !status.is_null() && holds(&status) { Ok(status) } else { Err(status) }
        })
    }

    #[track_caller]
    fn wait_for_problem(&self, reason: &str) -> Value {
        let has_it = |status: &Value| status["problems"].as_array().unwrap().iter().any(|it| it["reason"] == reason);
        self.wait_for(&format!("the backup reports {reason}"), has_it)
    }

    /// The time of a restore point that has all which was written until now.
    #[track_caller]
    fn next_point(&self) -> String {
        let now_ms = records::now();
        let ms = |time: &str| time.parse::<jiff::Timestamp>().unwrap().as_millisecond();
        let is_new = |status: &Value| status["latest"].as_str().is_some_and(|time| ms(time) > now_ms);
        self.wait_for("the backup has a new restore point", is_new)["latest"].as_str().unwrap().to_owned()
    }
}

/// What `kraftd` prints for `line`, at this cluster. It must succeed.
#[track_caller]
fn tool(cluster: &Cluster, line: &str) -> String {
    run(kraftd().args(line.split_whitespace()).args(["--bootstrap-server", &cluster.bootstrap()]))
}

#[track_caller]
fn assert_refused(command: &mut Command, words: &str) {
    let Outcome { status, stdout, stderr } = attempt(command, "");
    assert!(status.code() == Some(1) && (stdout.clone() + &stderr).contains(words), "{words:?}: {stdout}\n{stderr}");
}

/// The offsets and values that a `read_committed` consumer gets. No transaction may be open.
#[track_caller]
fn committed(cluster: &Cluster, topic: &Topic, partition: i32) -> Vec<(i64, String)> {
    let start = cluster.offset(topic, partition, EARLIEST);
    let end = cluster.offset(topic, partition, LATEST);
    let mut leader = cluster.connect(cluster.leader(topic, partition));
    let mut next = start;
    let mut found = Vec::new();
    while next < end {
        let request = FetchRequest { isolation_level: 1, ..requests::fetch(topic, partition, next) };
        let answer = leader.call(&request).responses.remove(0).partitions.remove(0);
        assert_eq!(answer.last_stable_offset, end, "a transaction is open, or the fetch failed: {}", answer.error_code);
        let mut aborted = answer.aborted_transactions.unwrap_or_default();
        for batch in batches(&records::bytes(&answer.records)).map(Result::unwrap) {
            let is_begun = |it: &kraftd_protocol::fetch_response::AbortedTransaction| {
                it.producer_id == batch.producer().id && it.first_offset <= batch.last_offset()
            };
            if batch.is_control() {
                aborted.retain(|it| !is_begun(it));
            } else if !(batch.is_transactional() && aborted.iter().any(is_begun)) {
                let stored = records::decode(&Some(Records::Memory(batch.bytes().to_vec().into())));
                let stored = stored.into_iter().filter(|it| it.offset >= start);
                found.extend(stored.map(|it| (it.offset.0, it.value.unwrap_or_default())));
            }
            next = batch.next_offset();
        }
    }
    found
}

fn values(records: Vec<(i64, String)>) -> Vec<String> {
    records.into_iter().map(|(_, value)| value).collect()
}
