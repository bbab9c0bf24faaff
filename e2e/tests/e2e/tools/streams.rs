//! Streams groups in `kraftd groups`, the doctor, `dump-log` and the metrics.

use kraftd_e2e::Roles::Combined;
use kraftd_e2e::streams::{heartbeat, internal, join, reading};
use kraftd_e2e::{Engine, Port, eventually, groups, run};
use kraftd_protocol::streams_group_heartbeat_request::Subtopology;
use kraftd_wire::NodeId;
use serde_json::json;

use super::doctor::{diagnose, says};
use super::*;

const NODE: NodeId = NodeId(1);

fn node(engine: Engine) -> kraftd_e2e::Builder {
    Cluster::of(1, engine, Combined).set("group.streams.initial.rebalance.delay.ms", 0)
}

/// Takes a group from a missing source to running tasks.
fn run_a_group(cluster: &Cluster) {
    let small = cluster.create_topic("small", 1, 1, &[]);
    let mut coordinator = cluster.connect(groups::coordinator(cluster, "app"));
    coordinator.call(&groups::commit("app", &small, 0, 0));
    let state_changelog_topics = vec![internal("app-changelog", 0)];
    let joining = join("app", "a", vec![Subtopology { state_changelog_topics, ..reading("0", &["large", "small"]) }]);
    coordinator.call(&joining);
    says(&diagnose(cluster, &["StreamsNotReady"])[0], "cause", "source topics do not exist: large");

    cluster.create_topic("large", 2, 1, &[]);
    eventually("the member has tasks", || coordinator.call(&joining).active_tasks.is_some_and(|it| !it.is_empty()));
    diagnose(cluster, &[]);
    assert_eq!(json(cluster, "groups list")[0]["type"], "streams");
    assert_eq!(json(cluster, "groups tasks --group app")[0]["active"], json!(["0_0", "0_1"]));
    let members = json(cluster, "groups describe --group app --members");
    assert_eq!(members[0]["partitions"], json!(["large-0", "large-1", "small-0"]));
    refused(cluster, "groups tasks --group other", "There is no streams group");
}

fn end_the_group(cluster: &Cluster) {
    let reset = "groups reset --group app --topic small --to-latest --execute";
    refused(cluster, reset, "member");
    cluster.client().call(&heartbeat("app", "a", -1));
    text(cluster, reset);
    text(cluster, "groups delete --group app");
    assert_eq!(json(cluster, "groups list"), json!([]));
}

#[test]
fn on_kraftd() {
    let mut cluster = node(Engine::Kraftd).set("offsets.topic.num.partitions", 1).prepare();
    let port = Port::claim();
    cluster.node_mut(NODE).serve_http(&port);
    cluster.start_all();
    run_a_group(&cluster);
    let url = format!("http://{}/metrics", port.endpoint());
    let page = run(Command::new("curl").args(["--silent", "--fail", "--noproxy", "*", &url]));
    for line in [r#"kraftd_streams_groups{state="Stable"} 1"#, r#"kraftd_streams_group_epoch{consumergroup="app"}"#] {
        assert!(page.contains(line), "{line} is not in {page}");
    }
    let segment = cluster.node(NODE).segments("__consumer_offsets", 0).remove(0);
    let dump = run(kraftd().args(["dump-log", "--offsets-decoder", "--files"]).arg(segment));
    assert!(dump.contains(r#""sourceTopics":["large","small"]"#), "{dump}");
    end_the_group(&cluster);
}

mod long {
    use super::*;

    #[test]
    fn on_apache_kafka() {
        let cluster = node(Engine::ApacheKafka).start();
        run_a_group(&cluster);
        end_the_group(&cluster);
    }
}
