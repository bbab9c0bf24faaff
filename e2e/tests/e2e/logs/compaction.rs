//! Compaction, and Apache Kafka's view of what it leaves.

use std::cell::Cell;

use kraftd_e2e::Engine::{self, ApacheKafka};
use kraftd_e2e::Roles::{Broker, Controller};
use kraftd_e2e::records::{self, recent_time};
use kraftd_e2e::requests::LATEST;
use kraftd_e2e::{Batch, apache_kafka, attempt, eventually};
use kraftd_protocol::WriteTxnMarkersRequest;
use kraftd_protocol::write_txn_markers_request::{WritableTxnMarker, WritableTxnMarkerTopic};
use kraftd_wire::batch::{BatchBuilder, Compression, batches};
use kraftd_wire::{LeaderEpoch, Offset, ProducerId};

use super::*;

/// Writes each batch a second after the last, which with this topic's `segment.ms` gives it a segment of its own.
struct Table {
    topic: Topic,
    time: Cell<i64>,
}

impl Table {
    fn create(cluster: &Cluster) -> Self {
        Self::create_on(cluster, &[NODE.0])
    }

    fn create_on(cluster: &Cluster, replicas: &[i32]) -> Self {
        let configs = [
            ("cleanup.policy", "compact"),
            ("segment.ms", "500"),
            ("min.cleanable.dirty.ratio", "0"),
            ("delete.retention.ms", "0"),
        ];
        Self { topic: cluster.create_topic_on("t", &[replicas], &configs), time: Cell::new(recent_time() - 100_000) }
    }

    fn tick(&self) -> i64 {
        self.time.replace(self.time.get() + 1000)
    }

    fn put(&self, cluster: &Cluster, records: &[(&str, Option<&str>)]) {
        let mut builder = BatchBuilder::new(Offset(0), LeaderEpoch::NONE).compression(Compression::Lz4);
        let time = self.tick();
        records.iter().for_each(|(key, value)| builder.push(time, Some(key.as_bytes()), value.map(str::as_bytes)));
        let (batch, mut leader) = (builder.finish(), cluster.connect(cluster.leader(&self.topic, 0)));
        eventually("the batch is taken", || {
            leader.produce(&self.topic, 0, -1, batch.clone()).error_code == ErrorCode::NONE
        });
    }

    fn begin_transaction(&self, cluster: &Cluster, producer_id: ProducerId) {
        let batch = Batch::of(["aborted"]).keys(["a"]).times([self.tick()]).producer(producer_id, 0, 0).transactional();
        let request = kraftd_e2e::requests::produce(&self.topic, 0, -1, batch.encode());
        let mut request = kraftd_protocol::ProduceRequest { transactional_id: Some("id".into()), ..request };
        request.topic_data[0].name = self.topic.name.clone();
        let answer = cluster.connect(NODE).call_at(11, &request);
        assert_eq!(answer.responses[0].partition_responses[0].error_code, ErrorCode::NONE);
    }

    fn abort(&self, cluster: &Cluster, producer_id: ProducerId) {
        let topics =
            vec![WritableTxnMarkerTopic { name: "t".into(), partition_indexes: vec![0], ..Default::default() }];
        let markers = vec![WritableTxnMarker { producer_id, topics, ..Default::default() }];
        cluster.connect(NODE).call_at(1, &WriteTxnMarkersRequest { markers, ..Default::default() });
        // The marker has the node's time, and only a later record rolls its segment.
        self.time.set(self.time.get().max(records::now()));
    }

    /// Every record but the padding, with its offset.
    fn rows(&self, cluster: &Cluster) -> Vec<String> {
        let (mut rows, mut offset, end) = (Vec::new(), Offset(0), cluster.offset(&self.topic, 0, LATEST));
        while offset < end {
            let fetched = cluster.connect(cluster.leader(&self.topic, 0)).fetch(&self.topic, 0, offset).records;
            offset = batches(&records::bytes(&fetched)).last().expect("a batch below the end").unwrap().next_offset();
            let row =
                |it: records::Stored| format!("{} {}={}", it.offset, it.key.unwrap(), it.value.unwrap_or_default());
            rows.extend(records::decode(&fetched).into_iter().map(row).filter(|row| !row.contains("pad")));
        }
        rows
    }

    /// Apache Kafka drops a tombstone only in a round that new records bring about.
    fn await_rows(&self, cluster: &Cluster, expected: &[&str]) {
        eventually("the log is compacted", || {
            self.put(cluster, &[("pad", Some(""))]);
            let rows = self.rows(cluster);
            if rows == expected { Ok(()) } else { Err(rows) }
        });
    }
}

fn switch(cluster: &mut Cluster, engine: Engine) {
    cluster.stop(NODE);
    cluster.node_mut(NODE).set_engine(engine);
    cluster.start(NODE);
}

#[test]
fn compaction_keeps_the_latest_values_with_a_table_smaller_than_the_keys() {
    let mut cluster = lone_node().set("log.cleaner.dedupe.buffer.size", 100).start();
    let table = Table::create(&cluster);
    for value in ["1", "2"] {
        table.put(&cluster, &["a", "b", "c", "d", "e"].map(|key| (key, Some(value))));
    }
    table.put(&cluster, &[("a", None), ("c", Some("3")), ("e", None)]);
    let expected = ["6 b=2", "8 d=2", "11 c=3"];
    table.await_rows(&cluster, &expected);
    cluster.kill(NODE);
    cluster.start(NODE);
    table.await_rows(&cluster, &expected);
}

#[test]
fn each_engine_reads_and_compacts_further_what_the_other_compacted() {
    let settings = lone_node().set("transaction.partition.verification.enable", false);
    let mut cluster = settings.set("log.cleaner.dedupe.buffer.size", 1 << 21).start();
    let table = Table::create(&cluster);
    let abort = |cluster: &Cluster, producer_id| {
        table.begin_transaction(cluster, producer_id);
        table.abort(cluster, producer_id);
    };
    table.put(&cluster, &[("a", Some("1")), ("b", Some("1")), ("c", Some("1"))]);
    table.put(&cluster, &[("b", Some("2")), ("c", None)]);
    abort(&cluster, ProducerId(7));
    table.await_rows(&cluster, &["0 a=1", "3 b=2"]);

    cluster.stop(NODE);
    let dir = cluster.node(NODE).partition_dir("t", 0);
    let files = Vec::from_iter(names_in(&dir, "0").iter().map(|name| dir.join(name).display().to_string()));
    let dump = attempt(apache_kafka::tool("dump-log").args(["--deep-iteration", "--files", &files.join(",")]), "");
    assert!(dump.status.success() && !dump.stdout.contains("isvalid: false"), "{}", dump.stdout);
    // The tool takes compaction's gaps, and the base of every segment but the first, for faults.
    let is_gap = |line: &str| line.starts_with("Non-consecutive offsets") || line.contains("is followed by");
    assert!(dump.stderr.lines().all(is_gap), "{}", dump.stderr);

    cluster.node_mut(NODE).set_engine(ApacheKafka);
    cluster.start(NODE);
    table.put(&cluster, &[("b", None)]);
    abort(&cluster, ProducerId(8));
    table.await_rows(&cluster, &["0 a=1"]);

    switch(&mut cluster, Kraftd);
    table.await_rows(&cluster, &["0 a=1"]);
    table.put(&cluster, &[("a", None)]);
    table.await_rows(&cluster, &[]);
}

#[test]
fn a_follower_that_missed_a_tombstone_and_an_abort_brings_nothing_back_whichever_program_led() {
    for leader in [Kraftd, ApacheKafka] {
        let follower = NodeId(2);
        let nodes = Cluster::of(1, leader, Broker).nodes(1, Kraftd, Broker).nodes(1, Kraftd, Controller);
        let settings = nodes.set("transaction.partition.verification.enable", false).set("log.cleaner.backoff.ms", 100);
        let mut cluster = settings.set("log.cleaner.dedupe.buffer.size", 1 << 21).set("min.insync.replicas", 1).start();
        let table = Table::create_on(&cluster, &[NODE.0, follower.0]);
        table.put(&cluster, &[("kept", Some("1")), ("deleted", Some("1"))]);
        table.begin_transaction(&cluster, ProducerId(7));
        cluster.stop(follower);
        table.put(&cluster, &[("deleted", None)]);
        table.abort(&cluster, ProducerId(7));
        table.await_rows(&cluster, &["0 kept=1"]);

        cluster.start(follower);
        cluster.wait_for_isr(&table.topic, 0, &[NODE, follower]);
        cluster.stop(NODE);
        eventually("the follower leads", || cluster.leader(&table.topic, 0) == follower);
        table.put(&cluster, &[("pad", Some(""))]);
        assert_eq!(table.rows(&cluster), ["0 kept=1"], "{leader:?}");
        let answer = cluster.connect(follower).fetch(&table.topic, 0, Offset(0));
        assert_eq!(answer.last_stable_offset, answer.high_watermark, "{leader:?}");
    }
}
