//! Each of the doctor's findings, from the fault itself.

use std::process::Command;

use kraftd_e2e::Engine::{ApacheKafka, Kraftd};
use kraftd_e2e::Roles::{Broker, Combined, Controller};
use kraftd_e2e::{Port, Topic, eventually, groups, run};
use kraftd_protocol::consumer_protocol_assignment::TopicPartition;
use kraftd_protocol::{ConsumerProtocolAssignment, Message};
use kraftd_wire::NodeId;
use serde_json::json;

use super::*;

/// The tests' own disk may be as full as it likes.
const DOCTOR: &str = "doctor --watch 1 --disk-threshold 100";

fn findings(mut doctor: Command) -> Vec<Value> {
    let outcome = attempt(doctor.args(["--output", "json"]), "");
    let mut report: Value = serde_json::from_str(&outcome.stdout).unwrap_or_else(|_| panic!("{outcome:?}"));
    let findings = std::mem::take(report["findings"].as_array_mut().unwrap());
    assert_eq!(outcome.status.code(), Some(i32::from(!findings.is_empty())), "{outcome:?}");
    findings
}

/// Waits until the doctor finds exactly these kinds, and returns the findings.
#[track_caller]
fn diagnose_by(doctor: impl Fn() -> Command, kinds: &[&str]) -> Vec<Value> {
    eventually(&format!("the doctor finds {kinds:?}"), || {
        let findings = findings(doctor());
        let is_right = findings.iter().map(|it| it["kind"].as_str().unwrap()).eq(kinds.iter().copied());
        if is_right { Ok(findings) } else { Err(findings) }
    })
}

#[track_caller]
pub fn diagnose(cluster: &Cluster, kinds: &[&str]) -> Vec<Value> {
    diagnose_by(|| at(&running(cluster), DOCTOR), kinds)
}

#[track_caller]
pub fn says(finding: &Value, field: &str, words: &str) {
    assert!(finding[field].as_str().unwrap().contains(words), "{words:?} is not in the {field} of {finding:#}");
}

fn brokers(count: usize) -> kraftd_e2e::Builder {
    Cluster::of(count, Kraftd, Broker).nodes(1, Kraftd, Controller)
}

fn fill(cluster: &Cluster, topic: &Topic, batches: usize) {
    (0..batches).for_each(|_| _ = cluster.write(topic, 0, &["x".repeat(10_000)]));
}

#[test]
fn a_healthy_cluster_has_no_finding_and_a_stopped_voter_has_its_own() {
    let mut cluster = Cluster::of(3, Kraftd, Combined).start();
    // The group's partition keeps its leader. Below min ISR a new one may not know the end, which is a further finding.
    let replicas: [&[i32]; 3] = [&[1, 2, 3], &[2, 3, 1], &[3, 1, 2]];
    let topic = cluster.create_topic_on("t", &replicas.repeat(2), &[("min.insync.replicas", "3")]);
    cluster.write(&topic, 0, &["a", "b", "c"]);
    cluster.connect(groups::coordinator(&cluster, "g")).call(&groups::commit("g", &topic, 0, 3));
    diagnose(&cluster, &[]);
    eventually("the nodes log nothing while all is well", || {
        let logs = || Vec::from_iter(cluster.brokers().into_iter().map(|id| cluster.node(id).log()));
        let before = logs();
        cluster.write(&topic, 1, &["d"]);
        assert!(text(&cluster, DOCTOR).ends_with("Nothing is wrong.\n"));
        logs() == before
    });

    cluster.kill(NodeId(3));
    let all = ["UnderMinIsr", "BrokerDown", "VoterLagging", "BootstrapUnreachable"];
    let found = diagnose_by(|| at(&cluster.bootstrap(), DOCTOR), &all);
    assert!(found[..3].iter().all(|finding| finding["nodes"] == json!([3])), "{found:#?}");
    assert_eq!(found[0]["partitions"].as_array().unwrap().len(), 6);
    says(&found[2], "what", "If one more voter fails, the quorum stops.");
    says(&found[3], "what", &cluster.node(NodeId(3)).endpoint().to_string());

    cluster.start(NodeId(3));
    let found = diagnose(&cluster, &["LeadersUnbalanced"]);
    says(&found[0], "what", "broker 3 leads 0");
    says(&found[0], "next", "`kraftd elect --all-topic-partitions`");
    text(&cluster, "elect --all-topic-partitions");
    diagnose(&cluster, &[]);
}

#[test]
fn a_quorum_without_a_majority_and_a_cluster_without_brokers_are_named() {
    let mut cluster = brokers(1).start();
    cluster.kill(NodeId(2));
    diagnose_by(|| at(&running(&cluster), &format!("{DOCTOR} --timeout 1")), &["NoQuorumLeader"]);
    cluster.kill(NodeId(1));
    says(&diagnose_by(|| at(&cluster.bootstrap(), DOCTOR), &["NoBrokerAnswers"])[0], "cause", "refused");
}

#[test]
fn a_partition_without_a_leader_is_named_with_the_way_out() {
    let mut cluster = brokers(2).start();
    cluster.create_topic_on("lone", &[&[1]], &[]);
    let topic = cluster.create_topic_on("pair", &[&[1, 2]], &[]);
    cluster.stop(NodeId(2));
    cluster.write(&topic, 0, &["only on 1"]);
    cluster.stop(NodeId(1));
    cluster.start(NodeId(2));
    let found = diagnose(&cluster, &["PartitionsOffline", "PartitionsOffline", "BrokerDown"]);
    assert_eq!(column(&json!(found[..2]), "partitions"), json!([["lone-0"], ["pair-0"]]));
    says(&found[0], "next", "There is no other copy.");
    let unavailable = json(&cluster, "topics --describe --unavailable-partitions");
    assert_eq!(column(&unavailable["partitions"], "topic"), json!(["lone", "pair"]));

    let advice = found[1]["next"].as_str().unwrap().split('`').nth(1).unwrap();
    text(&cluster, advice.strip_prefix("kraftd ").unwrap());
    diagnose(&cluster, &["PartitionsOffline", "BrokerDown"]);
}

#[test]
fn a_follower_that_cannot_reach_its_leader_is_stuck() {
    let (mut cluster, ports) = (brokers(2).prepare(), [(); 3].map(|()| Port::claim()));
    for (id, bound, advertised) in [(1, &ports[0], &ports[2]), (2, &ports[1], &ports[1])] {
        let node = cluster.node_mut(NodeId(id));
        let with = |port: &Port| format!("{},INSIDE://{}", node.setting("listeners"), port.endpoint());
        let (bound, advertised) = (with(bound), with(advertised));
        node.set("listeners", bound)
            .set("advertised.listeners", advertised)
            .set("inter.broker.listener.name", "INSIDE");
        node.set("listener.security.protocol.map", "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,INSIDE:PLAINTEXT");
        node.set("replica.lag.time.max.ms", 1000);
    }
    cluster.start_all();
    fill(&cluster, &cluster.create_topic_on("t", &[&[1, 2]], &[]), 3);
    let found = diagnose(&cluster, &["FollowerStuck"]);
    says(&found[0], "what", "Broker 2 is stuck on 1 under-replicated partition that broker 1 leads, 3 records behind");
    let shown = json(&cluster, "topics describe --under-replicated-partitions");
    assert_eq!(column(&shown["partitions"], "isr"), json!([[1]]));

    // Through the listener between brokers, the cause itself shows.
    let found = diagnose_by(|| at(&ports[1].endpoint().to_string(), DOCTOR), &["AddressUnreachable", "FollowerStuck"]);
    says(&found[0], "what", &format!("Broker 1 advertises {}", ports[2].endpoint()));
    assert_eq!(found[0]["partitions"], json!(["t-0"]));
}

#[test]
fn a_follower_that_is_throttled_is_slow() {
    let mut cluster = brokers(2).set("replica.fetch.max.bytes", 11_000).start();
    let topic = cluster.create_topic_on("t", &[&[1, 2]], &[("leader.replication.throttled.replicas", "*")]);
    text(&cluster, "configs alter --broker 1 --add-config leader.replication.throttled.rate=30000");
    cluster.stop(NodeId(2));
    fill(&cluster, &topic, 300);
    cluster.start(NodeId(2));
    let found = diagnose(&cluster, &["FollowerSlow"]);
    says(&found[0], "cause", "catches up in");

    let advice = found[0]["next"].as_str().unwrap().split('`').nth(1).unwrap();
    text(&cluster, advice.strip_prefix("kraftd ").unwrap());
    diagnose(&cluster, &[]);
}

#[test]
fn a_group_that_has_stopped_reading_is_named_and_one_that_lags_is_not() {
    let cluster = Cluster::of(1, Kraftd, Combined).start();
    let topic = cluster.create_topic("t", 2, 1, &[]);
    cluster.write(&topic, 1, &vec!["record"; 50_000]);
    let mut client = cluster.connect(groups::coordinator(&cluster, "g"));
    client.call(&groups::commit("g", &topic, 0, 0));
    client.call(&groups::commit("g", &topic, 1, 10));
    let found = diagnose(&cluster, &["ConsumerStalled"]);
    says(&found[0], "what", "The group g has stopped reading 1 partition: 49990 records wait");
    says(&found[0], "cause", "no members");
    assert_eq!(found[0]["partitions"], json!(["t-1"]));

    std::thread::scope(|scope| {
        let doctor = scope.spawn(|| findings(at(&running(&cluster), "doctor --watch 60 --disk-threshold 100")));
        let mut offsets = 11..;
        eventually("the doctor is done", || {
            client.call(&groups::commit("g", &topic, 1, offsets.next().unwrap()));
            doctor.is_finished()
        });
        assert_eq!(doctor.join().unwrap(), Vec::<Value>::new());
    });

    let mut join = groups::join("g", &topic);
    join.member_id = client.call(&join).member_id;
    let member = client.call(&join);
    let assigned_partitions = vec![TopicPartition { topic: "t".into(), partitions: vec![0, 1], ..Default::default() }];
    let assignment = ConsumerProtocolAssignment { assigned_partitions, ..Default::default() };
    client.call(&groups::sync("g", &member, assignment.encode_prefixed(0)));
    says(&diagnose(&cluster, &["ConsumerStalled"])[0], "cause", "assigned to e2e at /127.0.0.1");
    refused(&cluster, "groups reset --group g --all-topics --to-latest --execute", "Stop its consumers first");
}

#[test]
fn a_bootstrap_list_of_two_clusters_is_named() {
    let [first, second] = [(); 2].map(|()| Cluster::of(1, Kraftd, Combined).start());
    let found =
        diagnose_by(|| at(&format!("{},{}", first.bootstrap(), second.bootstrap()), DOCTOR), &["MixedClusters"]);
    for cluster in [&first, &second] {
        says(&found[0], "cause", &format!("Cluster {} answers at {}.", cluster.id(), cluster.bootstrap()));
    }
}

#[test]
fn a_broker_that_was_given_nothing_is_out_of_balance() {
    let cluster = brokers(2).start();
    cluster.create_topic_on("t", &[&[1][..]; 20], &[]);
    says(&diagnose(&cluster, &["LeadersUnbalanced"])[0], "next", "reassign generate");
}

#[test]
fn a_broker_that_takes_all_the_writes_is_named() {
    let cluster = brokers(2).start();
    let topic = cluster.create_topic_on("t", &[&[1][..]; 4], &[]);
    let load = kraftd_e2e::numbered::Load::new(cluster.bootstrap(), &topic.name);
    let _producer = load.rate(40_000).start();
    says(&diagnose(&cluster, &["TrafficUnbalanced"])[0], "what", "Broker 1 takes 100%");
}

#[test]
fn a_failed_directory_and_one_above_the_threshold_are_named() {
    let mut cluster = Cluster::of(1, Kraftd, Combined).prepare();
    let (good, bad) = (cluster.node(NodeId(1)).data_dir(), cluster.directory().join("bad"));
    cluster.node_mut(NodeId(1)).set("log.dirs", format!("{},{}", good.display(), bad.display())).format();
    std::fs::remove_dir_all(&bad).unwrap();
    std::fs::write(&bad, "").unwrap();
    cluster.start_all();
    let found = diagnose_by(|| at(&running(&cluster), "doctor --disk-threshold 0"), &["DiskOffline", "DiskNearlyFull"]);
    says(&found[0], "what", &bad.display().to_string());
    says(&found[1], "what", &good.display().to_string());
}

mod long {
    use super::*;
    use crate::stalled_disk::Volume;

    /// It needs root, for a loop mount.
    #[test]
    fn a_disk_that_a_topic_has_nearly_filled_is_named() {
        let mut cluster = Cluster::of(1, Kraftd, Combined).prepare();
        let (mount, metadata) = (cluster.directory().join("volume"), cluster.node(NodeId(1)).data_dir());
        let _volume = Volume::mount(&mount, 32);
        cluster.node_mut(NodeId(1)).set("metadata.log.dir", metadata.display()).set("log.dirs", mount.display());
        cluster.start_all();
        let (topic, doctor) = (cluster.create_topic("hog", 1, 1, &[]), || at(&running(&cluster), "doctor"));
        diagnose_by(doctor, &[]);
        let available = || run(Command::new("stat").args(["-f", "-c", "%a*%S"]).arg(&mount));
        while available().trim().split('*').map(|it| it.parse::<u64>().unwrap()).product::<u64>() > 2 << 20 {
            fill(&cluster, &topic, 50);
        }
        says(&diagnose_by(doctor, &["DiskNearlyFull"])[0], "cause", "The largest topic there is hog");
    }

    #[test]
    fn a_slow_follower_of_apache_kafkas_is_named() {
        let builder = Cluster::of(2, ApacheKafka, Broker).nodes(1, Kraftd, Controller);
        let mut cluster = builder.set("replica.fetch.max.bytes", 11_000).start();
        let topic = cluster.create_topic_on("t", &[&[1, 2]], &[("leader.replication.throttled.replicas", "*")]);
        text(&cluster, "configs alter --broker 1 --add-config leader.replication.throttled.rate=30000");
        cluster.stop(NodeId(2));
        fill(&cluster, &topic, 500);
        diagnose(&cluster, &["BrokerDown"]);
        cluster.start(NodeId(2));
        diagnose(&cluster, &["FollowerSlow"]);
    }
}
