//! Moving nodes between Apache Kafka and kraftd.

mod long;
pub mod state;

use kraftd_e2e::Engine::{ApacheKafka, Kraftd};
use kraftd_e2e::Roles::Combined;
use kraftd_e2e::{Cluster, Engine, Outcome, apache_kafka, attempt, eventually, kraftd, sasl};
use kraftd_wire::NodeId;

use self::state::{NODE, State};
use crate::tool_views::dump_log;

pub fn check(cluster: &Cluster, node: NodeId) -> Outcome {
    attempt(kraftd().args(["storage", "check", "-c"]).arg(cluster.node(node).config_file()), "")
}

/// One node that takes snapshots often, formatted by `formatter` and not started.
fn prepare(formatter: Engine, version: &str, dynamic: bool) -> Cluster {
    let mut cluster = Cluster::of(1, formatter, Combined)
        .set("authorizer.class.name", sasl::AUTHORIZER)
        .set("super.users", "User:ANONYMOUS")
        .set("metadata.log.max.record.bytes.between.snapshots", 200)
        .set("broker.session.timeout.ms", 3000)
        .set("broker.heartbeat.interval.ms", 300)
        .format_with(["--release-version", version].into_iter().chain(dynamic.then_some("--standalone")))
        .prepare();
    let node = cluster.node_mut(NODE);
    if dynamic {
        let address = node.controller_endpoint();
        node.unset("controller.quorum.voters").set("controller.quorum.bootstrap.servers", address);
    }
    // Apache Kafka 3.9 does not derive the controller's address.
    node.set(
        "advertised.listeners",
        format!("PLAINTEXT://{},CONTROLLER://{}", node.endpoint(), node.controller_endpoint()),
    );
    // Many passes a second.
    node.set_variable("KRAFTD_SCRUB_RATE", 64_u64 << 30);
    node.format();
    cluster
}

/// Runs the node with each program in turn. Each must show what the one before showed, and go on from there.
fn take_turns(mut cluster: Cluster, turns: &[Engine], killed: bool) {
    let (mut state, mut shown) = (None::<State>, String::new());
    for &engine in turns {
        cluster.node_mut(NODE).set_engine(engine);
        cluster.start(NODE);
        let state = state.get_or_insert_with(|| State::new(&cluster));
        if !shown.is_empty() {
            let now = state.show(&cluster);
            let difference = now.lines().zip(shown.lines()).find(|(now, before)| now != before);
            assert!(now == shown, "{engine:?} shows, and the program before it showed: {difference:#?}");
        }
        let older = cluster.node(NODE).snapshots().pop();
        state.add(&cluster, engine);
        eventually("a snapshot holds the metadata", || cluster.node(NODE).snapshots().pop() > older);
        shown = state.show(&cluster);
        if killed { cluster.kill(NODE) } else { cluster.stop(NODE) }
    }
    assert!(!cluster.node(NODE).log().contains("is damaged"), "the scrub found fault with sound files");
}

#[test]
fn kraftd_and_apache_kafka_take_turns_on_one_directory_with_all_that_it_holds() {
    take_turns(prepare(Kraftd, "4.4", true), &[ApacheKafka, Kraftd, ApacheKafka], true);
}

#[test]
fn kafkas_tools_find_no_fault_in_any_file_that_kraftd_has_closed() {
    let mut cluster = prepare(Kraftd, "4.4", true);
    cluster.start(NODE);
    let mut state = State::new(&cluster);
    (0..3).for_each(|_| state.add(&cluster, Kraftd));
    cluster.stop(NODE);
    let node = cluster.node(NODE);
    let files = |topic: &str, suffix: &str| -> Vec<_> {
        let partitions = (0..3).flat_map(|index| std::fs::read_dir(node.partition_dir(topic, index)));
        let paths = partitions.flatten().map(|entry| entry.unwrap().path());
        paths
            .filter(|path| path.extension().is_some_and(|it| it == suffix) && path.metadata().unwrap().len() > 0)
            .collect()
    };
    let everywhere =
        |suffix| ["kept", "__consumer_offsets", "__transaction_state"].map(|it| files(it, suffix)).concat();
    let contains = |dump: String, expected: &[&str]| {
        expected.iter().for_each(|expected| assert!(dump.contains(expected), "no {expected} in\n{dump}"));
    };

    contains(
        dump_log(&files("__consumer_offsets", "log"), &["--offsets-decoder"]),
        &["\"offset\":3", "classic-2", "member-2"],
    );
    contains(dump_log(&files("__transaction_state", "log"), &["--transaction-log-decoder"]), &["open-2", "aborted-0"]);
    contains(dump_log(&files("kept", "txnindex"), &[]), &["lastStableOffset"]);
    contains(dump_log(&everywhere("snapshot"), &[]), &["producerId"]);
    let indexes = [everywhere("index"), everywhere("timeindex")].concat();
    contains(dump_log(&indexes, &[]), &["position: ", "timestamp: "]);
    assert_eq!(dump_log(&indexes, &["--index-sanity-check"]).matches("passed sanity check").count(), indexes.len());
    let metadata = [files("__cluster_metadata", "log"), node.snapshots()].concat();
    contains(dump_log(&metadata, &["--cluster-metadata-decoder"]), &["SnapshotFooter", "KRaftVoters", "user-2"]);

    contains(apache_kafka::image_paths(&node.snapshots().pop().unwrap(), "kept"), &["/image/topics/byName/kept/0"]);
}

#[test]
fn storage_check_passes_kafkas_defaults_and_lists_the_settings_that_the_server_refuses() {
    let mut cluster = Cluster::of(1, ApacheKafka, Combined).prepare();
    assert!(check(&cluster, NODE).stderr.contains("not formatted"));
    let (id, node) = (cluster.id().to_owned(), cluster.node_mut(NODE));
    kraftd_e2e::run(apache_kafka::tool("storage").args(["format", "-t", &id, "-c"]).arg(node.config_file()));
    let listed = check(&cluster, NODE);
    assert!(listed.status.success(), "{listed:?}");

    let node = cluster.node_mut(NODE);
    node.set("create.topic.policy.class.name", "example.Policy").set("transaction.two.phase.commit.enable", true);
    let refused = attempt(kraftd().arg("server").arg(node.config_file()), "");
    assert!(!node.data_dir().join(".lock").exists());
    let listed = check(&cluster, NODE);
    for obstacle in ["Java plug-ins", "two-phase commit"] {
        assert!(refused.stderr.contains(obstacle), "{obstacle}: {refused:?}");
        assert!(!listed.status.success() && listed.stdout.contains(obstacle), "{obstacle}: {listed:?}");
    }
}
