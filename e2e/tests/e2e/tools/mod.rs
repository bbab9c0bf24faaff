//! kraftd's own commands, against kraftd and against Apache Kafka.

mod administration;
mod contact;
pub mod doctor;
mod everyday;
mod files;
mod in_a_group;
mod logins;
mod share;
mod strays;
mod streams;
mod transactions;

use std::process::Command;

use kraftd_e2e::{Cluster, Outcome, attempt, kraftd};
use serde_json::Value;

/// `kraftd` with the words of `line`, at these brokers.
fn at(bootstrap: &str, line: &str) -> Command {
    let mut command = kraftd();
    command.args(line.split_whitespace()).args(["--bootstrap-server", bootstrap]);
    command
}

fn running(cluster: &Cluster) -> String {
    let nodes = cluster.brokers().into_iter().map(|id| cluster.node(id)).filter(|node| node.is_running());
    Vec::from_iter(nodes.map(|node| node.endpoint().to_string())).join(",")
}

/// What the command prints. It must succeed.
#[track_caller]
fn fed(cluster: &Cluster, line: &str, input: &str) -> String {
    let outcome = attempt(&mut at(&running(cluster), line), input);
    assert!(outcome.status.success(), "kraftd {line}: {outcome:?}");
    outcome.stdout
}

#[track_caller]
fn text(cluster: &Cluster, line: &str) -> String {
    fed(cluster, line, "")
}

#[track_caller]
fn json(cluster: &Cluster, line: &str) -> Value {
    serde_json::from_str(&text(cluster, &format!("{line} --output json"))).unwrap()
}

#[track_caller]
fn assert_fails(outcome: &Outcome, words: &str) {
    assert!(outcome.status.code() == Some(1) && outcome.stderr.contains(words), "expected {words:?}: {outcome:?}");
}

#[track_caller]
fn refused(cluster: &Cluster, line: &str, words: &str) {
    assert_fails(&attempt(&mut at(&running(cluster), line), ""), words);
}

/// One field of each object in a list.
fn column(rows: &Value, key: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row[key].clone()).collect()
}
