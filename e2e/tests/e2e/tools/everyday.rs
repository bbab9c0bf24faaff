//! Topics, settings, groups, records, moves and the quorum.

use std::collections::BTreeSet;

use kraftd_e2e::Engine::{ApacheKafka, Kraftd};
use kraftd_e2e::Roles::{Broker, Combined, Controller};
use kraftd_e2e::{Port, Process, Scratch, apache_kafka, eventually, groups, run};
use kraftd_wire::NodeId;
use serde_json::json;

use super::*;

#[test]
fn a_days_work_on_kraftd() {
    a_days_work(&Cluster::of(1, Kraftd, Combined).set("auto.create.topics.enable", false).start());
}

#[test]
fn a_days_work_on_apache_kafka() {
    a_days_work(&Cluster::of(1, ApacheKafka, Combined).set("auto.create.topics.enable", false).start());
}

fn a_days_work(cluster: &Cluster) {
    topics_and_settings(cluster);
    records(cluster);
    offsets(cluster);
    let apis = json(cluster, "api-versions");
    assert!(
        apis.as_array()
            .unwrap()
            .contains(&json!({"api": "Metadata", "key": 3, "minVersion": 0, "maxVersion": 13, "nodes": ["1"]}))
    );
    assert_eq!(json(cluster, "quorum describe")["leaderId"], 1);
    assert_eq!(json(cluster, "elect --topic t"), json!([]));
    assert_eq!(json(cluster, "doctor --disk-threshold 100")["findings"], json!([]));
    assert_eq!(json(cluster, "topics delete --topic t --topic absent --if-exists"), json!({"deleted": ["t"]}));
    assert_eq!(text(cluster, "topics --list --exclude-internal"), "");
}

fn topics_and_settings(cluster: &Cluster) {
    text(cluster, "topics --topic t --create --partitions 2 --config retention.ms=86400000");
    refused(cluster, "topics create --topic t", "TOPIC_ALREADY_EXISTS");
    refused(cluster, "topics create --topic u --replication-factor 2", "INVALID_REPLICATION_FACTOR");
    refused(cluster, "topics describe --topic u", "There is no topic \"u\"");
    assert_eq!(json(cluster, "topics create --topic t --if-not-exists")["created"], false);
    text(cluster, "topics alter --topic t --partitions 3");
    let described = json(cluster, "topics describe --topic [st]");
    let id = cluster.topic("t").id.to_string();
    let expected = json!({"topic": "t", "topicId": id, "partitions": 3, "replicationFactor": 1, "configs": {"retention.ms": "86400000"}});
    assert_eq!(described["topics"], json!([expected]));
    assert_eq!(column(&described["partitions"], "isr"), json!([[1], [1], [1]]));

    text(
        cluster,
        "configs --alter --entity-type topics --entity-name t --add-config cleanup.policy=[delete],segment.ms=900000 --delete-config retention.ms",
    );
    text(cluster, "configs alter --entity-type brokers --entity-default --add-config log.cleaner.backoff.ms=7000");
    eventually("the settings are shown", || {
        let of_topic = column(&json(cluster, "configs describe --topic t"), "value");
        let of_brokers = text(cluster, "configs describe --entity-type brokers");
        (of_topic == json!(["delete", "900000"]) && of_brokers.contains(" 7000\n"))
            .then_some(())
            .ok_or((of_topic, of_brokers))
    });
    assert!(text(cluster, "configs describe --broker 1 --all").contains("process.roles"));
    refused(cluster, "configs alter --topic t --add-config segment.ms=soon", "INVALID_CONFIG");
    refused(cluster, "configs describe --broker 7", "These run: 1.");
}

fn records(cluster: &Cluster) {
    let keyed: String = (0..30).map(|n| format!("{}{n}:value {n}\n", "k".repeat(n % 5))).collect();
    fed(
        cluster,
        "produce --topic t --property parse.key=true --property key.separator=: --compression-codec zstd",
        &keyed,
    );
    let mut kcat = std::process::Command::new("kcat");
    kcat.args(["-P", "-b", &cluster.bootstrap(), "-t", "t", "-K", ":", "-X", "partitioner=murmur2", "-H", "h=1"]);
    assert!(attempt(&mut kcat, &keyed).status.success());
    let read = text(
        cluster,
        "consume --topic t --from-beginning -e --property print.key=true --property print.partition=true",
    );
    let distinct = BTreeSet::from_iter(read.lines());
    assert_eq!((read.lines().count(), distinct.len()), (60, 30), "a key goes where Kafka's producers send it: {read}");
    assert!(distinct.iter().any(|line| line.ends_with("\tkk7\tvalue 7")), "{read}");

    let end = cluster.offset(&cluster.topic("t"), 0, kraftd_e2e::requests::LATEST);
    fed(cluster, "produce --topic t --partition 0 --property null.marker=NULL", "é\r\nNULL\nunended");
    let read = text(cluster, &format!("consume --topic t --partition 0 --offset {} --max-messages 4 -o json", end - 1));
    let read = Value::from_iter(read.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
    assert_eq!(read[0]["headers"], json!([{"key": "h", "value": "1"}]));
    assert_eq!(column(&read, "value").as_array().unwrap()[1..], [json!("é"), json!(null), json!("unended")]);
    assert_eq!(text(cluster, "consume --topic t --timeout-ms 1"), "");
    refused(cluster, "consume --topic t --partition 0 --offset 999", "so it has no 999");
    refused(cluster, "consume --topic t --partition 3", "the partitions are 0 to 2");
    let keyless = attempt(&mut at(&cluster.bootstrap(), "produce --topic t --property parse.key=true"), "no key\n");
    assert_fails(&keyless, "line 1");
}

fn offsets(cluster: &Cluster) {
    let (topic, reset) = (cluster.topic("t"), "groups --reset-offsets --group g");
    let end = cluster.offset(&topic, 0, kraftd_e2e::requests::LATEST).0;
    text(cluster, &format!("{reset} --topic t:0 --to-offset 2"));
    refused(cluster, "groups lag --group g", "There is no group \"g\"");
    for (flags, expected) in [
        ("--topic t:0 --to-offset 2", 2),
        ("--all-topics --shift-by -1", 1),
        ("--all-topics --to-offset 999", end),
        ("--all-topics --by-duration PT1H", 0),
        ("--all-topics --to-datetime 2999-01-01T00:00:00", end),
        ("--all-topics --to-earliest", 0),
    ] {
        text(cluster, &format!("{reset} {flags} --execute"));
        assert_eq!(groups::committed(cluster, "g", &topic, 2), [expected, -1], "{flags}");
    }
    assert_eq!(column(&json(cluster, "groups describe --all-groups"), "lag"), json!([end]));
    assert_eq!(column(&json(cluster, "groups list"), "state"), json!(["Empty"]));
    text(cluster, "groups delete --group g");

    let mut client = cluster.connect(groups::coordinator(cluster, "new"));
    let mut epoch = client.call(&groups::consumer_join("new", "member", &topic)).member_epoch;
    eventually("the member of the new protocol is shown with its partitions", || {
        epoch = client.call(&groups::consumer_heartbeat("new", "member", epoch)).member_epoch;
        let shown = column(&json(cluster, "groups describe --group new --members"), "partitions");
        shown[0].as_array().is_some_and(|partitions| partitions.len() == 3)
    });
}

#[test]
fn no_record_is_lost_or_doubled_when_a_leader_dies_under_produce_and_consume() {
    let (mut cluster, scratch) = (Cluster::of(3, Kraftd, Combined).start(), Scratch::create());
    let topic = cluster.create_topic("t", 1, 3, &[]);
    let start = |line: &str, log: &str| Process::spawn(&mut at(&cluster.bootstrap(), line), &scratch.path().join(log));
    let producer = start("produce --topic t", "producer.log");
    let consumer = start("consume --topic t --from-beginning --max-messages 200000", "consumer.log");
    let lines = |range: std::ops::Range<u32>| String::from_iter(range.map(|number| format!("{number}\n")));
    producer.write_input(&lines(0..100_000));
    cluster.kill(cluster.leader(&topic, 0));
    producer.write_input(&lines(100_000..200_000));
    producer.close_input();
    assert!(producer.wait().success() && consumer.wait().success());
    assert!(consumer.output() == lines(0..200_000) + "Read 200000 records.\n");
    assert_eq!(cluster.offset(&topic, 0, kraftd_e2e::requests::LATEST).0, 200_000);
}

#[test]
fn a_generated_plan_evens_out_each_topic_and_moves_only_what_that_takes() {
    let cluster = Cluster::of(2, Kraftd, Broker).nodes(1, Kraftd, Controller).start();
    for (topic, brokers) in [("a", "1,1,1,1"), ("b", "2,2,2,2"), ("even", "2,1")] {
        text(&cluster, &format!("topics create --topic {topic} --replica-assignment {brokers}"));
    }
    let plan = json(&cluster, "reassign generate --topic a --topic b --topic even --broker-list 1,2");
    let brokers = Vec::from_iter(plan["partitions"].as_array().unwrap().iter().map(|it| it["replicas"][0].clone()));
    let on_first = |partitions: &[serde_json::Value]| partitions.iter().filter(|id| **id == 1).count();
    assert_eq!([&brokers[..4], &brokers[4..8]].map(on_first), [2, 2]);
    assert_eq!(brokers[8..], [2, 1]);
}

#[test]
fn a_plan_is_generated_throttled_cancelled_and_carried_out() {
    let cluster =
        Cluster::of(3, Kraftd, Broker).nodes(1, Kraftd, Controller).set("replica.fetch.max.bytes", 11_000).start();
    text(&cluster, "topics create --topic t --replica-assignment 1:2,1:2");
    let topic = cluster.topic("t");
    (0..20).for_each(|_| _ = cluster.write(&topic, 0, &["x".repeat(10_000)]));
    refused(&cluster, "reassign generate --topic t --broker-list 3", "t has 2 replicas");
    let topics = cluster.scratch().write("topics.json", r#"{"version":1,"topics":[{"topic":"t"}]}"#);
    let plan = json(&cluster, &format!("reassign --generate --topics-to-move-json-file {topics} --broker-list 2,3"));
    let file = format!("--reassignment-json-file {}", cluster.scratch().write("plan.json", &plan.to_string()));
    let throttles =
        || text(&cluster, "configs describe --entity-type brokers") + &text(&cluster, "configs describe --topic t");

    let undo = json(&cluster, &format!("reassign execute {file} --throttle 100"));
    assert_eq!(column(&undo["partitions"], "replicas"), json!([[1, 2], [1, 2]]));
    eventually("the throttle is shown", || throttles().matches("replication.throttled").count() == 8);
    refused(&cluster, &format!("reassign verify {file}"), "Not complete");
    refused(&cluster, &format!("reassign execute {file}"), "--additional");
    assert_eq!(json(&cluster, "reassign list")[0]["adding"], json!([3]));
    assert_eq!(json(&cluster, "topics describe --under-replicated-partitions")["partitions"], json!([]));
    text(&cluster, &format!("reassign cancel {file}"));
    eventually("the throttle is gone", || !throttles().contains("throttled"));
    assert_eq!(json(&cluster, "reassign list"), json!([]));

    fed(&cluster, "reassign execute --reassignment-json-file - --throttle 10000000", &plan.to_string());
    assert_eq!(
        column(&json(&cluster, &format!("reassign verify --wait {file}")), "state"),
        json!(["Complete", "Complete"])
    );
    eventually("the throttle is gone", || !throttles().contains("throttled"));
    assert_eq!(cluster.read(&topic, 0).len(), 20);
    let by_kafka = cluster.tool("reassign-partitions", &Vec::from_iter(file.split(' ').chain(["--verify"])));
    assert_eq!(by_kafka.matches("is completed").count(), 2, "{by_kafka}");

    let typo = r#"{"partitions":[{"topic":"t","partition":0,"replicas":[2,33]}]}"#;
    let outcome = attempt(&mut at(&cluster.bootstrap(), "reassign execute --reassignment-json-file -"), typo);
    assert_fails(&outcome, "broker 33, which is not running");
}

#[test]
fn quorum_describe_agrees_with_kafka_metadata_quorum() {
    // Without idle records, the log stands still between the two tools' looks.
    let builder = Cluster::of(3, Kraftd, Combined).nodes(1, Kraftd, Broker).set("metadata.max.idle.interval.ms", 0);
    let mut cluster = builder.start();
    let leader = cluster.quorum_leader();
    let followers = Vec::from_iter(cluster.controllers().into_iter().filter(|id| *id != leader));
    cluster.stop(followers[0]);
    cluster.create_topic("t", 3, 1, &[]);
    assert!(json(&cluster, "quorum describe")["maxFollowerLag"].as_i64() >= Some(4));
    // The clock moves on all the same.
    let still = |output: &str| {
        let line = |line: &str| {
            let is_time = |cell: &&str| cell.parse::<u64>().is_ok() && (cell.len() == 13 || line.contains("TimeMs"));
            Vec::from_iter(line.split_whitespace().map(|cell| if is_time(&cell) { "TIME" } else { cell })).join(" ")
        };
        Vec::from_iter(output.lines().map(line))
    };
    for flag in ["--status", "--replication"] {
        eventually(&format!("both tools say the same for {flag}"), || {
            let kafkas = still(&cluster.tool("metadata-quorum", &["describe", flag]));
            let ours = still(&text(&cluster, &format!("quorum describe {flag}")));
            if ours == kafkas && ours.len() > 3 { Ok(()) } else { Err((ours, kafkas)) }
        });
    }
    let direct = [
        "--bootstrap-controller",
        &cluster.node(followers[1]).controller_endpoint().to_string(),
        "describe",
        "--status",
    ];
    let kafkas = run(apache_kafka::tool("metadata-quorum").args(direct));
    assert_eq!(still(&run(kraftd().arg("quorum").args(direct))), still(&kafkas));
}

#[test]
fn beside_a_node_the_tools_need_no_address_even_while_that_node_is_down() {
    let mut cluster = Cluster::of(2, Kraftd, Broker).nodes(1, Kraftd, Controller).start();
    cluster.create_topic_on("t", &[&[2]], &[]);
    cluster.stop(NodeId(1));
    for node in [1, 2, 3] {
        let beside = |line: &str| {
            run(kraftd().args(line.split(' ')).env("KRAFTD_SERVER_CONFIG", cluster.node(NodeId(node)).config_file()))
        };
        assert_eq!(beside("topics list"), "t\n");
        assert!(beside("quorum describe").contains(cluster.id()));
        assert_eq!(beside("metadata-shell ls /topics"), "t\n");
    }
}

#[test]
fn a_wrong_address_fails_with_its_cause_and_completions_know_the_flags() {
    let closed = Port::claim();
    assert_fails(&attempt(&mut at(&closed.endpoint().to_string(), "topics list --timeout 1"), ""), "cannot connect");
    for shell in ["bash", "zsh", "fish"] {
        assert!(run(kraftd().args(["completions", shell])).contains("under-replicated-partitions"), "{shell}");
    }
}
