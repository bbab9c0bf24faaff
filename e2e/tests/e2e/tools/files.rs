//! `dump-log` and `metadata-shell`, beside Kafka's own on the same files.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use kraftd_e2e::Engine::{ApacheKafka, Kraftd};
use kraftd_e2e::Roles::Combined;
use kraftd_e2e::{Batch, Engine, Process, Topic, apache_kafka, eventually, groups, run, sasl};
use kraftd_protocol::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use kraftd_protocol::alter_client_quotas_request::{EntityData, EntryData, OpData};
use kraftd_protocol::create_acls_request::AclCreation;
use kraftd_protocol::{
    AddPartitionsToTxnRequest, AlterClientQuotasRequest, ConsumerProtocolAssignment, CreateAclsRequest, EndTxnRequest,
    InitProducerIdRequest, Message,
};
use kraftd_wire::NodeId;
use kraftd_wire::batch::Compression;

use super::*;
use crate::differential::configs::{SET, incremental};

const NODE: NodeId = NodeId(1);

/// A stopped node whose logs hold most kinds of record.
fn used_node(engine: Engine) -> Cluster {
    let builder = Cluster::of(1, engine, Combined).set("metadata.log.max.record.bytes.between.snapshots", 1);
    let builder = builder.set("authorizer.class.name", sasl::AUTHORIZER).set("super.users", "User:ANONYMOUS");
    let mut cluster =
        builder.format_with(["--standalone", "--add-scram", "SCRAM-SHA-256=[name=ann,password=p]"]).prepare();
    let node = cluster.node_mut(NODE);
    node.set("controller.quorum.bootstrap.servers", node.controller_endpoint()).unset("controller.quorum.voters");
    cluster.start_all();
    let topic = cluster.create_topic("t", 1, 1, &[("index.interval.bytes", "1")]);
    cluster.write_batch(&topic, 0, &Batch::of(["plain", "é \"text\""]).keys(["k", "l"]).compressed(Compression::Lz4));
    transactions(&cluster, &topic);
    assert_eq!(
        text(&cluster, "consume --topic t --from-beginning -e --isolation-level read_committed"),
        "plain\né \"text\"\ntrue\n"
    );
    assert_eq!(text(&cluster, "consume --topic t --from-beginning -e").lines().count(), 4);

    let mut client = cluster.connect(groups::coordinator(&cluster, "gone"));
    client.call(&groups::commit("gone", &topic, 0, 1));
    text(&cluster, "groups delete --group gone");
    let mut join = groups::join("old", &topic);
    groups::coordinator(&cluster, "old");
    join.member_id = client.call(&join).member_id;
    let member = client.call(&join);
    client.call(&groups::sync("old", &member, ConsumerProtocolAssignment::default().encode_prefixed(1)));
    groups::coordinator(&cluster, "new");
    client.call(&groups::consumer_join("new", "member", &topic));

    let entity = vec![EntityData { entity_type: "user".into(), entity_name: Some("ann".into()), ..Default::default() }];
    let ops = vec![OpData { key: "producer_byte_rate".into(), value: 1024.0, ..Default::default() }];
    client.call(&AlterClientQuotasRequest {
        entries: vec![EntryData { entity, ops, ..Default::default() }],
        ..Default::default()
    });
    let (resource_name, principal, host) = ("t".into(), "User:ann".into(), "*".into());
    let acl = AclCreation {
        resource_type: 2,
        resource_name,
        principal,
        host,
        operation: 3,
        permission_type: 3,
        ..Default::default()
    };
    client.call(&CreateAclsRequest { creations: vec![acl], ..Default::default() });
    text(&cluster, "topics create --topic last");
    eventually("a snapshot has the last topic", || {
        let newest = fs::read(cluster.node(NODE).snapshots().last()?).ok()?;
        newest.windows(4).any(|bytes| bytes == b"last").then_some(())
    });
    cluster.stop(NODE);
    cluster
}

/// One that is aborted, and one that is committed.
fn transactions(cluster: &Cluster, topic: &Topic) {
    let mut client = cluster.client();
    for committed in [false, true] {
        let id = format!("id-{committed}");
        let init = InitProducerIdRequest {
            transactional_id: Some(id.clone()),
            transaction_timeout_ms: 60_000,
            ..Default::default()
        };
        let producer = eventually("the transaction has a coordinator", || {
            client.call(&groups::find(&id, 1));
            Some(client.call(&init)).filter(|answer| answer.error_code.is_ok())
        });
        let (producer_id, producer_epoch) = (producer.producer_id, producer.producer_epoch);
        client.call_at(
            3,
            &AddPartitionsToTxnRequest {
                v3_and_below_transactional_id: id.clone(),
                v3_and_below_producer_id: producer_id,
                v3_and_below_producer_epoch: producer_epoch,
                v3_and_below_topics: vec![AddPartitionsToTxnTopic {
                    name: "t".into(),
                    partitions: vec![0],
                    ..Default::default()
                }],
                ..Default::default()
            },
        );
        let batch = Batch::of([committed.to_string()]).producer(producer_id, producer_epoch, 0).transactional();
        let mut produce = kraftd_e2e::requests::produce(topic, 0, -1, batch.encode());
        produce.transactional_id = Some(id.clone());
        let offset = client.call(&produce).responses[0].partition_responses[0].base_offset;
        client.call(&EndTxnRequest {
            transactional_id: id,
            producer_id,
            producer_epoch,
            committed,
            ..Default::default()
        });
        eventually("the marker is written", || cluster.offset(topic, 0, kraftd_e2e::requests::LATEST) == offset + 2);
    }
}

/// The files of the partitions whose names begin so, as one argument.
fn files(cluster: &Cluster, prefix: &str, extensions: &[&str]) -> String {
    let entries = |dir: PathBuf| dir.read_dir().into_iter().flatten().map(|entry| entry.unwrap().path());
    let dirs = entries(cluster.node(NODE).data_dir())
        .filter(|dir| dir.file_name().unwrap().to_string_lossy().starts_with(prefix));
    let is_wanted = |file: &PathBuf| extensions.iter().any(|it| file.extension() == Some(it.as_ref()));
    Vec::from_iter(BTreeSet::from_iter(dirs.flat_map(entries).filter(is_wanted).map(|it| it.display().to_string())))
        .join(",")
}

/// Each line with the keys of its JSON in order, since tagged fields come last in kraftd's.
fn lines(dump: &str) -> Vec<String> {
    let canonical = |part: &str| match part.find(" {\"") {
        Some(at) => {
            serde_json::from_str::<Value>(&part[at..]).map_or(part.to_owned(), |json| format!("{} {json}", &part[..at]))
        }
        None => part.to_owned(),
    };
    dump.lines().map(|line| Vec::from_iter(line.split(" payload:").map(canonical)).join(" payload:")).collect()
}

fn assert_dumps_agree(cluster: &Cluster) {
    for (files, flag, expected) in [
        (
            files(cluster, "t-", &["log", "index", "timeindex", "txnindex", "snapshot"]),
            "--print-data-log",
            &["endTxnMarker: ABORT", "lastStableOffset", "lastSequence"][..],
        ),
        (
            files(cluster, "__cluster_metadata", &["log", "checkpoint"]),
            "--cluster-metadata-decoder",
            &["KRaftVoters", "CLIENT_QUOTA_RECORD", "PARTITION_CHANGE_RECORD", "SnapshotFooter"],
        ),
        (
            files(cluster, "__consumer_offsets", &["log"]),
            "--offsets-decoder",
            &["<DELETE>", "ownedPartitions", "subscribedTopicNames"],
        ),
        (
            files(cluster, "__transaction_state", &["log"]),
            "--transaction-log-decoder",
            &["CompleteAbort", "PrepareCommit"],
        ),
    ] {
        let arguments = ["--files", &files, flag];
        let (ours, kafkas) =
            (run(kraftd().arg("dump-log").args(arguments)), run(apache_kafka::tool("dump-log").args(arguments)));
        lines(&ours).iter().zip(lines(&kafkas)).for_each(|(ours, kafkas)| assert_eq!(*ours, kafkas));
        assert_eq!(ours.lines().count(), kafkas.lines().count(), "{ours}\n{kafkas}");
        expected.iter().for_each(|words| assert!(ours.contains(words), "{words} is not in {ours}"));
    }
}

fn shell(path: &Path, script: &str) -> Outcome {
    attempt(kraftd().args(["metadata-shell", "--snapshot"]).arg(path), script)
}

#[test]
fn dump_log_and_the_shells_image_agree_with_kafkas_on_kraftds_files() {
    let cluster = used_node(Kraftd);
    assert_dumps_agree(&cluster);
    let snapshot = cluster.node(NODE).snapshots().pop().unwrap();
    let kafkas = apache_kafka::image_paths(&snapshot, "last");
    let paths =
        |found: &str| BTreeSet::from_iter(found.lines().filter(|line| line.starts_with('/')).map(str::to_owned));
    let (ours, kafkas) = (paths(&shell(&snapshot, "find /image").stdout), paths(&kafkas));
    assert!(ours == kafkas && ours.len() > 40, "{:#?}", Vec::from_iter(ours.symmetric_difference(&kafkas)));
}

#[test]
fn the_shell_reads_a_running_node_and_hides_its_secrets() {
    let mut cluster =
        Cluster::of(1, Kraftd, Combined).set("metadata.log.max.record.bytes.between.snapshots", 1).prepare();
    let _port = cluster.node_mut(NODE).add_sasl_listener("PLAIN");
    cluster.start_all();
    let entry = kraftd_e2e::sasl::jaas("PLAIN", "hunter2", &["hunter2".to_owned()]);
    let change = incremental((4, "1"), &[(SET, "listener.name.users.plain.sasl.jaas.config", Some(&entry))]);
    assert!(cluster.client().call(&change).responses[0].error_code.is_ok());
    let (topic, data) = (cluster.create_topic("t", 2, 1, &[]), cluster.node(NODE).data_dir());
    eventually("there is a snapshot", || !cluster.node(NODE).snapshots().is_empty());
    let script = format!(
        "ls\ncd topics/t\nls\ncat /topicIds/{} /brokers/1/isFenced /features/group.version\nexit\npwd",
        topic.id
    );
    let expected = "brokers\nfeatures\nimage\nlocal\nmetadataQuorum\ntopicIds\ntopics\n0\n1\nid\nname\nt\nfalse\n1\n";
    let segment = cluster.node(NODE).segments("__cluster_metadata", 0).remove(0);
    for path in [&data, &segment] {
        assert_eq!(shell(path, &script).stdout, expected);
    }
    assert_eq!(shell(&segment, "cat /metadataQuorum/leader").stdout, "1\n");
    let partition: Value = serde_json::from_str(&shell(&data, "cat /topics/t/1/data").stdout).unwrap();
    assert_eq!((&partition["partitionId"], &partition["leader"]), (&1.into(), &1.into()));
    let all = shell(&data, "tree /").stdout;
    assert!(all.contains("sasl.jaas.config: [redacted]") && !all.contains("hunter2"), "{all}");
    assert_fails(&shell(&data, "cat /topics/u/id"), "no such file");
    assert_fails(&shell(&cluster.node(NODE).config_file(), "ls"), "node-1.properties");

    // `script` gives it a terminal.
    let line = format!("'{}' metadata-shell --snapshot '{}'", kraftd().get_program().display(), data.display());
    let mut on_terminal = std::process::Command::new("script");
    on_terminal.args(["--quiet", "--return", "--command", &line, "/dev/null"]).env("TERM", "xterm");
    let session = Process::spawn(&mut on_terminal, &cluster.directory().join("terminal.log"));
    eventually("it prompts", || session.output().contains("/ > "));
    session.write_input("ca\t/bro\t1/reg\t\r");
    eventually("the completed command has run", || session.output().contains("\"brokerId\":1"));
}

#[test]
fn dump_log_shows_what_it_can_of_a_damaged_segment_and_fails() {
    let mut cluster = Cluster::of(1, Kraftd, Combined).start();
    let topic = cluster.create_topic("t", 1, 1, &[]);
    ["first", "second", "third"].iter().for_each(|value| _ = cluster.write(&topic, 0, &[value]));
    cluster.stop(NODE);
    let (node, flags) = (cluster.node(NODE), ["dump-log", "--files", "t-0", "--print-data-log", "-o", "json"]);
    let dump = || attempt(kraftd().args(flags).env("KRAFTD_SERVER_CONFIG", node.config_file()), "");
    let payloads = |outcome: &Outcome| {
        let lines = outcome.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        Vec::from_iter(lines.filter_map(|line| Some(line["payload"].as_str()?.to_owned())))
    };
    assert_eq!(payloads(&dump()), ["first", "second", "third"]);

    let (segment, mut bytes) = (node.segments("t", 0).remove(0), node.stored_batches("t", 0));
    let at = bytes.windows(5).position(|window| window == b"first").unwrap();
    bytes[at] = b'F';
    fs::write(&segment, &bytes[..bytes.len() - 1]).unwrap();
    let outcome = dump();
    assert_eq!(payloads(&outcome), ["First", "second"]);
    assert_fails(&outcome, "the batch at offset 0: a record batch is corrupt");
    assert_fails(&outcome, "are no whole batch");
}

mod long {
    use super::*;

    #[test]
    fn dump_log_agrees_with_kafkas_on_apache_kafkas_files() {
        assert_dumps_agree(&used_node(ApacheKafka));
    }
}
