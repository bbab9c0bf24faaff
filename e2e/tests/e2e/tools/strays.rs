//! `kraftd strays`, on replicas that the metadata does not know.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use kraftd_e2e::Engine::Kraftd;
use kraftd_e2e::Roles::{Broker, Combined, Controller};
use kraftd_e2e::requests::LATEST;
use kraftd_e2e::{Batch, Cluster, Outcome, Port, Process, Signal, attempt, eventually, kraftd, records, run};
use kraftd_wire::batch::{Compression, Marker, Producer, batches, restore_frame};
use kraftd_wire::{LeaderEpoch, NodeId, Offset, ProducerId, Uuid};
use serde_json::{Value, json};

use super::{assert_fails, column, refused, text};

const ONE: NodeId = NodeId(1);
const TWO: NodeId = NodeId(2);

/// A replica's files, as a topic that the quorum has forgotten leaves them.
#[derive(Clone, Default)]
struct Forgotten {
    segments: Vec<(Offset, Vec<u8>)>,
    end: Offset,
    epoch: i32,
}

impl Forgotten {
    fn segment_at(mut self, base: i64) -> Self {
        self.end = Offset(base);
        self.segments.push((self.end, Vec::new()));
        self
    }

    fn in_epoch(self, epoch: i32) -> Self {
        Self { epoch, ..self }
    }

    fn with_bytes(mut self, batch: &[u8]) -> Self {
        let mut batch = batch.to_vec();
        restore_frame(&mut batch, self.end, LeaderEpoch(self.epoch));
        self.end = batches(&batch).next().unwrap().unwrap().next_offset();
        self.segments.last_mut().unwrap().1.extend(batch);
        self
    }

    fn with(self, batch: Batch) -> Self {
        self.with_bytes(&batch.encode())
    }

    fn with_marker(self, producer: ProducerId, commit: bool) -> Self {
        self.with_bytes(&Marker { commit, coordinator_epoch: 0 }.to_batch(Producer { id: producer, epoch: 0 }, 1))
    }

    fn put(&self, cluster: &Cluster, node: NodeId, partition: i32) {
        let folder = cluster.node(node).partition_dir("lost", partition);
        fs::create_dir(&folder).unwrap();
        fs::write(folder.join("partition.metadata"), format!("version: 0\ntopic_id: {}\n", Uuid(7))).unwrap();
        fs::write(folder.join("leader-epoch-checkpoint"), "0\n1\n0 0\n").unwrap();
        for (base, bytes) in &self.segments {
            fs::write(folder.join(format!("{:020}.log", base.0)), bytes).unwrap();
        }
    }
}

fn log() -> Forgotten {
    Forgotten::default().segment_at(0)
}

fn command(cluster: &Cluster, node: NodeId, line: &str) -> Command {
    let mut command = kraftd();
    command.arg("strays").args(line.split(' ')).arg("--server-config").arg(cluster.node(node).config_file());
    command
}

fn strays(cluster: &Cluster, node: NodeId, line: &str) -> Outcome {
    attempt(&mut command(cluster, node, line), "")
}

fn rows(cluster: &Cluster, node: NodeId, line: &str) -> Value {
    serde_json::from_str(&run(&mut command(cluster, node, &format!("{line} --output json")))).unwrap()
}

fn page(port: &Port, path: &str) -> String {
    let mut curl = Command::new("curl");
    run(curl.args(["--silent", "--fail", "--noproxy", "*"]).arg(format!("http://{}{path}", port.endpoint())))
}

fn first_segment(listed: &Value, partition: i32) -> PathBuf {
    let stray = listed["strays"].as_array().unwrap().iter().find(|it| it["partition"] == partition).unwrap();
    Path::new(stray["directory"].as_str().unwrap()).join("00000000000000000000.log")
}

#[test]
fn each_partition_comes_back_from_its_most_complete_copy_with_just_the_committed_records() {
    let mut cluster = Cluster::of(2, Kraftd, Broker).nodes(1, Kraftd, Controller).prepare();
    let port = Port::claim();
    cluster.node_mut(ONE).serve_http(&port);
    cluster.start_all();
    cluster.stop(ONE);
    cluster.stop(TWO);

    let both = log().with(Batch::of(["a", "b"]).keys(["k", "l"]).times([5, 6]).compressed(Compression::Zstd));
    both.clone().with(Batch::of(["never", "committed"])).put(&cluster, ONE, 0);
    let mut torn = both.in_epoch(1).with(Batch::of(["c"]));
    torn.segments[0].1.extend(&Batch::of(["torn"]).encode()[..65]);
    torn.put(&cluster, TWO, 0);
    let of = |producer, value| Batch::of([value]).producer(producer, 0, 0).transactional();
    let first = Forgotten::default()
        .segment_at(10)
        .with(of(ProducerId(1), "aborted"))
        .with(of(ProducerId(2), "d"))
        .with(Batch::of(["e"]));
    let second = first
        .segment_at(20)
        .with_marker(ProducerId(1), false)
        .with_marker(ProducerId(2), true)
        .with(of(ProducerId(1), "f"))
        .with(of(ProducerId(2), "open"));
    second.with_marker(ProducerId(1), true).put(&cluster, ONE, 1);
    log().put(&cluster, ONE, 2);
    cluster.start(ONE);
    cluster.start(TWO);

    let listed = page(&port, "/strays");
    assert_eq!(Vec::from_iter(listed.lines().map(|line| &line[..6])), ["lost 0", "lost 1"]);
    cluster.restart(ONE);
    assert_eq!(page(&port, "/strays"), listed);

    assert_fails(&strays(&cluster, ONE, "restore --topic lost"), "the lists of these are missing: 2");
    let lists = [ONE, TWO].map(|node| rows(&cluster, node, "list").to_string()).concat();
    let restore = format!("restore --topic lost --lists {}", cluster.scratch().write("lists.json", &lists));
    let summary = |node| {
        let rows = rows(&cluster, node, &restore);
        Value::from_iter(["partition", "records", "writtenNow", "undecided", "sameOffsets"].map(|it| column(&rows, it)))
    };
    assert_eq!(summary(ONE), json!([[1, 2], [3, 0], [3, 0], [1, 0], [false, true]]));
    assert_eq!(summary(TWO), json!([[0], [3], [3], [0], [true]]));
    let topic = cluster.topic("lost");
    let stored = records::decode(&cluster.connect(cluster.leader(&topic, 0)).fetch(&topic, 0, Offset(0)).records);
    assert_eq!((stored[1].key.as_deref(), stored[1].timestamp), (Some("l"), 6));
    assert!(text(&cluster, "configs describe --topic lost").contains("retention.ms"));

    cluster.write(&topic, 0, &["later"]);
    assert_eq!(summary(TWO), json!([[0], [3], [0], [0], [true]]));
    assert!(strays(&cluster, TWO, &restore).stderr.contains("ends in 65 bytes that are no whole batch"));
    assert_eq!([0, 1, 2].map(|it| cluster.read(&topic, it).join(" ")), ["a b c later", "d e f", ""]);

    assert!(strays(&cluster, ONE, "discard --topic lost").stderr.contains("Add --execute"));
    assert_eq!(page(&port, "/strays"), listed);
    for deleted in [json!([0, 1, 2]), json!([])] {
        assert_eq!(column(&rows(&cluster, ONE, "discard --topic lost --execute"), "partition"), deleted);
    }
    assert_eq!(page(&port, "/strays").trim(), "");
    assert_eq!(cluster.read(&topic, 1).len(), 3);
}

#[test]
fn a_restore_that_is_cut_short_goes_on_and_none_writes_damage_or_among_other_records() {
    let mut cluster = Cluster::of(1, Kraftd, Combined).start();
    cluster.stop(ONE);
    let size = |n| if n == 150 { 1_500_000 } else { 100_000 };
    let values = Vec::from_iter((0..200).map(|n| format!("{n}{}", "x".repeat(size(n)))));
    values.iter().fold(log(), |log, value| log.with(Batch::of([value]))).put(&cluster, ONE, 0);
    cluster.start(ONE);

    let topic = cluster.create_topic("lost", 1, 1, &[]);
    let restore = "restore --topic lost";
    let killed = Process::spawn(&mut command(&cluster, ONE, restore), &cluster.scratch().path().join("restore.log"));
    eventually("it has begun", || cluster.offset(&topic, 0, LATEST) > Offset(0));
    if killed.status().is_none() {
        killed.signal(Signal::KILL);
    }
    killed.wait();
    assert_fails(&strays(&cluster, ONE, restore), "raise the topic's max.message.bytes");
    assert_eq!(cluster.offset(&topic, 0, LATEST), Offset(150));
    cluster.restart(ONE);
    text(&cluster, "configs alter --topic lost --add-config max.message.bytes=2000000");
    eventually("the rest is written", || strays(&cluster, ONE, restore).status.success());
    assert!(cluster.read(&topic, 0) == values, "the records differ");

    let used = cluster.create_topic("used", 1, 1, &[]);
    cluster.write(&used, 0, &["other"]);
    assert_fails(&strays(&cluster, ONE, "restore --topic lost --to used"), "with --to");
    assert_eq!(cluster.read(&used, 0), ["other"]);
    assert_fails(&strays(&cluster, ONE, "restore --topic other"), "No stray of \"other\"");
    refused(&cluster, "strays list", "--server-config");

    let segment = first_segment(&rows(&cluster, ONE, "list"), 0);
    let busy = fs::File::open(segment.parent().unwrap()).unwrap();
    busy.lock().unwrap();
    assert_fails(&strays(&cluster, ONE, "discard --topic lost --execute"), "Another command is at work");
    busy.unlock().unwrap();
    let sound = fs::read(&segment).unwrap();
    // In the first batch's offset, and in a record.
    for position in [3, 5_000_000] {
        let mut bytes = sound.clone();
        bytes[position] ^= 1;
        fs::write(&segment, bytes).unwrap();
        assert_fails(&strays(&cluster, ONE, "restore --topic lost --to fresh"), "is damaged");
    }
    assert_eq!(cluster.offset(&cluster.topic("fresh"), 0, LATEST), Offset(0));
}
