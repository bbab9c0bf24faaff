//! Share groups in `kraftd groups`, the doctor, `dump-log` and the metrics.

use kraftd_e2e::Roles::Combined;
use kraftd_e2e::share::{self, ACCEPT, Session};
use kraftd_e2e::{Engine, Port, eventually, run};
use kraftd_wire::NodeId;
use serde_json::json;

use super::doctor::{diagnose, says};
use super::*;

const NODE: NodeId = NodeId(1);

/// Leaves a member that has accepted the first and the third of five records, and holds the rest.
fn stall_a_group(cluster: &Cluster, described_start: i64) -> Session {
    let topic = cluster.create_topic("jobs", 1, 1, &[]);
    cluster.write(&topic, 0, &["a", "b", "c", "d", "e"]);
    text(cluster, "groups reset --group workers --share --topic jobs --to-earliest --execute");
    eventually("the member has the partition", || {
        let answer = cluster.client().call(&share::join("workers", "a", &topic));
        answer.assignment.is_some_and(|it| !it.topic_partitions.is_empty())
    });
    let mut member = Session::new(cluster, "workers", 1, &topic);
    member.take(5);
    member.say(&[(0, 0, &[ACCEPT]), (2, 2, &[ACCEPT])]);
    assert_eq!(json(cluster, "groups list")[0]["type"], "share");
    let described = json(cluster, "groups describe");
    assert_eq!([&described[0]["currentOffset"], &described[0]["lag"]], [&json!(described_start), &json!(3)]);
    assert_eq!(json(cluster, "groups describe --group workers --members")[0]["partitions"], json!(["jobs-0"]));
    member
}

fn end_the_group(cluster: &Cluster) {
    says(&diagnose(cluster, &["ConsumerStalled"])[0], "cause", "It is a share group");
    let reset = "groups reset --group workers --all-topics --to-offset 4 --execute";
    refused(cluster, reset, "member");
    refused(cluster, "groups delete --group workers", "it still has members");
    refused(cluster, "consume --topic jobs --group workers --exit-at-end", "is of another kind");
    let letters = "configs alter --group workers --add-config errors.deadletterqueue.topic.name=";
    refused(cluster, &format!("{letters}dead"), "must begin with \"dlq.\"");
    text(cluster, &format!("{letters}dlq.dead"));
    cluster.client().call(&share::heartbeat("workers", "a", -1));
    text(cluster, reset);
    assert_eq!(share::standing(cluster, "workers"), [(4, 1)]);
    text(cluster, "groups delete --group workers");
    assert_eq!(json(cluster, "groups list"), json!([]));
}

#[test]
fn on_kraftd() {
    let mut cluster =
        Cluster::of(1, Engine::Kraftd, Combined).set("share.coordinator.state.topic.num.partitions", 1).prepare();
    let port = Port::claim();
    // As on a small cluster whose settings are older than share groups.
    let node = cluster.node_mut(NODE);
    node.unset("share.coordinator.state.topic.replication.factor").unset("share.coordinator.state.topic.min.isr");
    node.serve_http(&port);
    cluster.start_all();
    let _member = stall_a_group(&cluster, 1);
    let page = run(Command::new("curl")
        .args(["--silent", "--fail", "--noproxy", "*"])
        .arg(format!("http://{}/metrics", port.endpoint())));
    for line in [
        r#"kraftd_share_start_offset{group="workers",topic="jobs",partition="0"} 1"#,
        r#"kraftd_share_finished_records{group="workers",topic="jobs",partition="0"} 1"#,
        r#"kraftd_share_locked_records{group="workers"} 3"#,
        r#"kraftd_share_acknowledged_records_total{type="accept"} 2"#,
        "kraftd_share_sessions 1",
    ] {
        assert!(page.contains(line), "{line} is not in {page}");
    }
    let segment = cluster.node(NODE).segments("__share_group_state", 0).remove(0);
    let dump = run(kraftd().args(["dump-log", "--share-group-state-decoder", "--files"]).arg(segment));
    assert!(dump.contains(r#""firstOffset":2,"lastOffset":2,"deliveryState":2"#), "{dump}");
    end_the_group(&cluster);
}

mod long {
    use super::*;

    #[test]
    fn on_apache_kafka() {
        let cluster = Cluster::of(1, Engine::ApacheKafka, Combined).start();
        // It stores a start that has moved only with the next acknowledgement.
        let _member = stall_a_group(&cluster, 0);
        end_the_group(&cluster);
    }
}
