//! A running backup follows what happens to its cluster, and tells how it is doing.

use kraftd_e2e::{Batch, Engine, Signal, sasl};
use kraftd_wire::Offset;

use super::*;

const OFTEN: &str = "--interval 100ms";

fn at(time: &str) -> String {
    format!("--time {time}")
}

#[test]
fn each_time_has_the_topics_and_records_of_then() {
    let source = Cluster::of(1, Kraftd, Combined).start();
    let backup = Backup::in_a_directory();
    let following = backup.follow(&source, OFTEN);
    let first = source.create_topic("orders", 1, 1, &[]);
    source.write(&first, 0, &["old", "older"]);
    let before = following.next_point();
    source.delete_topic(&first);
    let second = source.create_topic("orders", 1, 1, &[]);
    source.write(&second, 0, &["a", "b", "c"]);
    following.next_point();
    source.client().call(&requests::delete_records(&second, 0, Offset(2)));
    tool(&source, "topics alter --topic orders --partitions 2");
    source.write(&second, 1, &["added"]);
    let after = following.next_point();
    assert!(following.page("/metrics").contains("\nkraftd_backup_current 1\n"));
    following.process.signal(Signal::TERM);
    assert!(following.process.wait().success());

    let restored = backup.restore_one_node(&at(&before));
    assert_eq!(restored.topic("orders"), first);
    assert_eq!(restored.read(&first, 0), ["old", "older"]);
    let restored = backup.restore_one_node(&at(&after));
    assert_eq!([0, 1].map(|partition| restored.read(&second, partition)), [["c"], ["added"]]);
    for time in ["2020-01-01T00:00:00Z", "2999-01-01T00:00:00Z"] {
        assert_refused(&mut backup.command(&format!("backup list --time {time}")), "Give a time from");
    }
}

fn an_unclean_election_is_followed(engine: Engine) {
    let shape = Cluster::of(2, engine, kraftd_e2e::Roles::Broker).nodes(1, engine, kraftd_e2e::Roles::Controller);
    let mut source = shape.start();
    let topic = source.create_topic_on("orders", &[&[1, 2]], &[]);
    source.write(&topic, 0, &["both"]);
    let backup = Backup::in_a_directory();
    backup.once(&source);
    source.stop(NodeId(2));
    source.write(&topic, 0, &["lost"]);
    let before = backup.once(&source);
    source.stop(NODE);
    source.start(NodeId(2));
    tool(&source, "elect --election-type unclean --all-topic-partitions");
    for value in ["new", "newer"] {
        source.write(&topic, 0, &[value]);
    }
    backup.once(&source);
    assert_eq!(backup.restore_one_node("").read(&topic, 0), ["both", "new", "newer"]);
    assert_eq!(backup.restore_one_node(&at(&before)).read(&topic, 0), ["both", "lost"]);
}

#[test]
fn a_truncation_leaves_earlier_points_as_they_were() {
    an_unclean_election_is_followed(Kraftd);
}

#[test]
fn records_that_retention_took_first_are_reported() {
    let source = contents::strict(Cluster::of(1, Kraftd, Combined)).start();
    let topic = source.create_topic("brief", 1, 1, &[("retention.ms", "1000")]);
    let backup = Backup::in_a_directory();
    backup.once(&source);
    source.write_batch(&topic, 0, &Batch::of(["a", "b"]).times([1, 2]));
    eventually("retention has acted", || source.offset(&topic, 0, EARLIEST) == Offset(2));
    let following = backup.follow(&source, OFTEN);
    let gap = &following.wait_for_problem("RecordsMissed")["gaps"][0];
    assert_eq!([&gap["topic"], &gap["from"], &gap["to"]].map(Value::to_string), ["\"brief\"", "0", "2"]);
    assert!(following.page("/metrics").contains("\nkraftd_backup_missed_records_total 2\n"));
}

#[test]
fn expired_points_go_and_the_records_that_later_ones_need_stay() {
    let source = Cluster::of(1, Kraftd, Combined).start();
    let [lasting, passing] = ["lasting", "passing"].map(|name| source.create_topic(name, 1, 1, &[]));
    source.write(&lasting, 0, &["old"]);
    source.write(&passing, 0, &["x".repeat(100_000)]);
    let backup = Backup::in_a_directory();
    let following = backup.follow(&source, &format!("{OFTEN} --retention 1s"));
    let first = following.next_point();
    source.delete_topic(&passing);
    let size = |path: &PathBuf| path.metadata().map_or(0, |it| it.len());
    eventually("the deleted topic's bytes are gone", || backup.files("packs").iter().map(size).sum::<u64>() < 1000);
    drop(following);
    assert_refused(&mut backup.command(&format!("backup list --time {first}")), "There is no restore point for");
    assert_eq!(backup.restore_one_node("").read(&lasting, 0), ["old"]);
}

#[test]
fn a_second_run_takes_over_and_another_cluster_writes_nothing() {
    let mut source = Cluster::of(1, Kraftd, Combined).start();
    source.write(&source.create_topic("orders", 1, 1, &[]), 0, &["one"]);
    let backup = Backup::in_a_directory();
    let first = backup.follow(&source, OFTEN);
    first.next_point();
    backup.once(&source);
    assert!(!first.process.wait().success() && first.process.output().contains("has taken this path over"));

    source.stop(NODE);
    let mut copy = Cluster::of(1, Kraftd, Combined).prepare();
    run(Command::new("cp").arg("-R").args([&source, &copy].map(|it| it.node(NODE).data_dir())));
    copy.start_all();
    let states = backup.files("states");
    for stranger in [&copy, &backup.restore_one_node("")] {
        backup.follow(stranger, OFTEN).wait_for_problem("NotOwner");
    }
    let named = format!("backup run --once --owner drill --bootstrap-server {}", copy.bootstrap());
    assert_refused(&mut backup.command(&named), "Give this cluster a path of its own");
    assert_eq!(backup.files("states"), states);
}

#[test]
fn the_rights_that_the_manual_names_are_enough_and_a_hidden_transaction_log_is_refused() {
    let mut source = contents::strict(Cluster::of(1, Kraftd, Combined)).prepare();
    let users = source.node_mut(NODE).add_sasl_listener("PLAIN");
    source.start_all();
    source.write(&source.create_topic("orders", 1, 1, &[]), 0, &["one"]);
    let login = sasl::jaas("PLAIN", "ann", &[]);
    let file = format!("security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\nsasl.jaas.config={login}\n");
    let file = source.scratch().write("client.properties", &file);
    let backup = Backup::in_a_directory();
    let line = format!("backup run --once --command-config {file} --bootstrap-server {}", users.endpoint());
    assert_refused(&mut backup.command(&format!("{line} --timeout 1")), "needs the right to describe and read __");
    for right in ["--topic * --operation Read", "--group *", "--cluster --operation Describe"] {
        tool(&source, &format!("acls add --allow-principal User:ann --operation DescribeConfigs {right}"));
    }
    run(&mut backup.command(&line));
    assert_eq!(backup.json("list")["topics"][0]["offsets"], 1);
}

mod long {
    use super::*;

    #[test]
    fn apache_kafkas_truncation_is_followed() {
        an_unclean_election_is_followed(Engine::ApacheKafka);
    }

    #[test]
    fn a_silent_store_and_a_stopped_cluster_are_reported_and_outlasted() {
        let server = SeaweedFs::start();
        let mut source = Cluster::of(1, Kraftd, Combined).start();
        let topic = source.create_topic("orders", 1, 1, &[]);
        let backup = Backup::in_a_bucket(&server);
        let following = backup.follow(&source, OFTEN);
        following.next_point();
        server.pause();
        source.write(&topic, 0, &["meanwhile"]);
        following.wait_for_problem("Behind");
        server.resume();
        source.stop(NODE);
        following.wait_for_problem("ClusterUnavailable");
        source.start(NODE);
        following.next_point();
        following.wait_for("the backup is current", |status| status["current"] == true);
        assert_eq!(backup.restore_one_node("").read(&topic, 0), ["meanwhile"]);
    }
}
