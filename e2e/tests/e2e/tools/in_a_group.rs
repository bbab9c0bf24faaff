//! `kraftd consume --group`.

use kraftd_e2e::{Process, Signal, eventually, groups};
use serde_json::json;

use super::*;

pub fn reading_goes_on_where_it_stopped(cluster: &Cluster) {
    let topic = cluster.create_topic("one", 1, 1, &[]);
    cluster.write(&topic, 0, &["a", "b", "c"]);
    let read = |flags: &str| text(cluster, &format!("consume --topic one --timeout 60 {flags}"));
    assert_eq!(read("--group early --from-beginning --max-messages 2"), "a\nb\n");
    assert_eq!(read("--group early --from-beginning -e"), "c\n", "the rest of a batch is not skipped");
    assert_eq!(read("--group late -e"), "");
    cluster.write(&topic, 0, &["d"]);
    assert_eq!(read("--group late -e"), "d\n");
    assert_eq!(groups::committed(cluster, "late", &topic, 1), [4]);
    assert_eq!(json(cluster, "groups describe --group late --members"), json!([]), "it has left");
}

/// It leads the group, and so assigns librdkafka's partitions too.
pub fn partitions_are_shared_with_other_clients(cluster: &Cluster) {
    let topic = cluster.create_topic("two", 2, 1, &[]);
    let start =
        |command: &mut Command, log: &str| Process::spawn_with_errors_apart(command, &cluster.directory().join(log));
    let wait_for_shares = |expected: &[usize]| {
        eventually("the partitions are shared out", || {
            let outcome = attempt(&mut at(&running(cluster), "groups describe --group both --members -o json"), "");
            let members: Vec<Value> = serde_json::from_str(&outcome.stdout).unwrap_or_default();
            let shares = Vec::from_iter(members.iter().map(|it| it["partitions"].as_array().unwrap().len()));
            (shares == expected).then_some(()).ok_or(outcome)
        });
    };
    let ours = start(&mut at(&running(cluster), "consume --topic two --group both --from-beginning"), "ours.log");
    wait_for_shares(&[2]);
    let kcat = ["-b", &running(cluster), "-u", "-X", "auto.offset.reset=earliest", "-G", "both", "two"];
    let theirs = start(Command::new("kcat").args(kcat), "theirs.log");
    wait_for_shares(&[1, 1]);

    cluster.write(&topic, 0, &["zero"]);
    cluster.write(&topic, 1, &["one"]);
    eventually("each reads its own", || ours.output() == "zero\n" && theirs.output().contains("one\n"));
    ours.signal(Signal::INT);
    assert!(ours.wait().success());
    assert_eq!(groups::committed(cluster, "both", &topic, 1), [1]);
    wait_for_shares(&[2]);
    assert!(!theirs.output().contains("zero"));
}

pub fn a_group_of_the_consumer_protocol_is_joined_too(cluster: &Cluster) {
    let theirs = cluster.create_topic("theirs", 1, 1, &[]);
    let ours = cluster.create_topic("ours", 1, 1, &[]);
    cluster.write(&ours, 0, &["a"]);
    let join = groups::consumer_join("newer", "other", &theirs);
    eventually("the other member joins", || cluster.client().call(&join).error_code.is_ok());
    assert_eq!(text(cluster, "consume --topic ours --group newer --from-beginning --max-messages 1"), "a\n");
    assert_eq!(groups::committed(cluster, "newer", &ours, 1), [1]);
    assert_eq!(json(cluster, "groups describe --group newer --members").as_array().unwrap().len(), 1, "it has left");
}
