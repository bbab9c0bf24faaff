//! `kubectl kraftd status`.

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, ValueEnum};
use serde_json::{Value, json};

use crate::cluster::{Cluster, condition, holds, pod_state};
use crate::kubectl::{list, text};

/// The conditions that are good news when they are true.
const GOOD: [&str; 3] = ["Ready", "Available", "QuorumHealthy"];

#[derive(Args)]
pub struct Flags {
    /// The KafkaCluster
    pub name: Option<String>,
    /// How it is printed
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Output,
}

#[derive(Clone, Copy, ValueEnum)]
enum Output {
    Table,
    Json,
}

impl Flags {
    pub fn run(&self, cluster: &Cluster) -> Result<ExitCode> {
        let (pods, staleness) = (cluster.pods()?, cluster.staleness());
        let report = match self.output {
            Output::Table => screen(&cluster.object, &pods, staleness),
            Output::Json => {
                let pods = Value::from_iter(pods.iter().map(|pod| (text(pod, "/metadata/name"), pod_state(pod))));
                let status = &cluster.object["status"];
                format!("{:#}", json!({"name": cluster.name(), "status": status, "pods": pods, "stale": staleness}))
            }
        };
        writeln!(std::io::stdout(), "{report}")?;
        Ok(ExitCode::SUCCESS)
    }
}

/// What a person must act on that only Kubernetes knows.
pub fn troubles(cluster: &Cluster, pods: &[Value]) -> Vec<String> {
    let strays = crate::strays::warning(&cluster.object);
    cluster.staleness().map(str::to_owned).into_iter().chain(cause(&cluster.object, pods)).chain(strays).collect()
}

/// The operator's own account, which has the cause, and then the unwell pods that it does not name.
fn cause(cluster: &Value, pods: &[Value]) -> Vec<String> {
    let unwell = Vec::from_iter(pods.iter().filter(|pod| pod_state(pod) != "Running"));
    let account = if holds(cluster, "Stalled") {
        Some(format!("The operator needs a person. {}", describe(condition(cluster, "Stalled"))))
    } else {
        let waits = holds(cluster, "Reconciling") && !unwell.is_empty();
        waits.then(|| format!("The operator is at work. {}", describe(condition(cluster, "Reconciling"))))
    };
    let words = Vec::from_iter(account.iter().flat_map(|it| it.split([' ', ',', '.', ':'])));
    let others = unwell.iter().map(|pod| (text(pod, "/metadata/name"), pod_state(pod)));
    let others = others.filter(|(name, _)| !words.contains(name));
    let others = others.map(|(name, state)| format!("The pod {name} is {state}. See `kubectl describe pod {name}`."));
    account.clone().into_iter().chain(others).collect()
}

pub fn describe(condition: &Value) -> String {
    format!("{}: {}", text(condition, "/reason"), text(condition, "/message"))
}

fn plain(value: &Value) -> String {
    match value {
        Value::Null => "-".to_owned(),
        Value::String(text) => text.clone(),
        Value::Array(items) => Vec::from_iter(items.iter().map(plain)).join(","),
        other => other.to_string(),
    }
}

fn screen(cluster: &Value, pods: &[Value], staleness: Option<&str>) -> String {
    let status = &cluster["status"];
    let (quorum, partitions) = (&status["quorum"], &status["partitions"]);
    let name = format!("{}/{}", text(cluster, "/metadata/namespace"), text(cluster, "/metadata/name"));
    let yes = |kind| format!("{}{kind}", if holds(cluster, kind) { "" } else { "NOT " });
    let mut lines = Vec::from_iter(staleness.map(|why| ("WARNING", why.to_owned())));
    lines
        .push(("Cluster", format!("{name} ({}): {}, {}", plain(&status["clusterId"]), yes("Available"), yes("Ready"))));
    lines.push((
        "Brokers",
        format!("{} of {} serve", plain(&status["readyReplicas"]), plain(&cluster["spec"]["replicas"])),
    ));
    lines.push((
        "Quorum",
        match quorum {
            Value::Null => "no leader".to_owned(),
            _ => format!("{} leads the voters {}", quorum["leaderId"], plain(&quorum["voters"])),
        },
    ));
    lines.push((
        "Partitions",
        match ["total", "underReplicated", "underMinIsr", "offline"].map(|it| &partitions[it]) {
            [Value::Null, ..] => "unknown".to_owned(),
            [all, under, short, offline] => {
                format!("{all}: {under} under-replicated, {short} under min ISR, {offline} offline")
            }
        },
    ));
    for listener in list(status, "/listeners") {
        lines.push(("Listener", format!("{} at {}", text(listener, "/name"), text(listener, "/bootstrapServers"))));
    }
    let busy = ["Stalled", "Reconciling"].into_iter().filter(|kind| holds(cluster, kind));
    let busy = Vec::from_iter(busy.map(|kind| format!("{kind}. {}", describe(condition(cluster, kind)))));
    lines.extend(
        if busy.is_empty() { vec!["waits for nothing".to_owned()] } else { busy }
            .into_iter()
            .map(|it| ("Operator", it)),
    );
    for it in list(status, "/conditions") {
        let kind = text(it, "/type");
        let usual = if GOOD.contains(&kind) { "True" } else { "False" };
        if it["status"] != usual && !["Ready", "Stalled", "Reconciling"].contains(&kind) {
            lines.push(("Condition", format!("{kind} is {}. {}", text(it, "/status"), describe(it))));
        }
    }
    lines.extend(list(status, "/warnings").iter().map(|warning| ("Warning", plain(warning))));
    let lines = Vec::from_iter(lines.iter().map(|(label, text)| format!("{label:12}{text}")));
    format!("{}\n\n{}", lines.join("\n"), nodes(status, pods))
}

fn nodes(status: &Value, pods: &[Value]) -> String {
    let mut rows = vec![["NODE", "ROLES", "STATE", "POD", "POD-STATE", "RESTARTS", "RACK", "HOST"].map(str::to_owned)];
    for node in list(status, "/nodes") {
        let pod = pods.iter().find(|pod| pod["metadata"]["name"] == node["pod"]);
        let leads = if node["id"] == status["quorum"]["leaderId"] { " (leader)" } else { "" };
        let restarts = pod.iter().flat_map(|pod| list(pod, "/status/containerStatuses"));
        rows.push([
            plain(&node["id"]),
            plain(&node["roles"]) + leads,
            plain(&node["state"]),
            plain(&node["pod"]),
            pod.map_or("Missing", pod_state).to_owned(),
            restarts.filter_map(|container| container["restartCount"].as_u64()).sum::<u64>().to_string(),
            plain(&node["rack"]),
            plain(pod.map_or(&Value::Null, |pod| &pod["spec"]["nodeName"])),
        ]);
    }
    let width = |column: usize| rows.iter().map(|row| row[column].len()).max().unwrap_or(0) + 2;
    let line = |row: &[String; 8]| String::from_iter((0..8).map(|at| format!("{:1$}", row[at], width(at))));
    Vec::from_iter(rows.iter().map(|row| line(row).trim_end().to_owned())).join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_doctor_names_a_pods_cause_once() {
        let stall = json!({"type": "Stalled", "status": "True", "reason": "OutOfMemory", "message": "p1 was killed"});
        let pods = ["p1", "p10"].map(|name| json!({"metadata": {"name": name}, "status": {"phase": "Running"}}));
        assert_eq!(
            cause(&json!({"status": {"conditions": [stall]}}), &pods),
            [
                "The operator needs a person. OutOfMemory: p1 was killed",
                "The pod p10 is NotReady. See `kubectl describe pod p10`."
            ]
        );
    }

    #[test]
    fn a_cluster_in_trouble_shows_why_and_what_the_operator_waits_for() {
        let condition =
            |kind, status, reason| json!({"type": kind, "status": status, "reason": reason, "message": "m"});
        let cluster = json!({"metadata": {"namespace": "n", "name": "demo"}, "spec": {"replicas": 2}, "status": {
            "clusterId": "ID",
            "readyReplicas": 0,
            "nodes": [{"id": 0, "roles": ["broker"], "state": "Down", "pod": "p0"}, {"id": 1, "pod": "p1"}],
            "conditions": [condition("Available", "False", "NoQuorum"), condition("Stalled", "True", "PodFailing")],
        }});
        let crashing = json!({"restartCount": 4, "state": {"waiting": {"reason": "CrashLoopBackOff"}}});
        let pod = json!({"metadata": {"name": "p0"}, "status": {"phase": "Running", "containerStatuses": [crashing]}});
        let expected = "\
Cluster     n/demo (ID): NOT Available, NOT Ready
Brokers     0 of 2 serve
Quorum      no leader
Partitions  unknown
Operator    Stalled. PodFailing: m
Condition   Available is False. NoQuorum: m

NODE  ROLES   STATE  POD  POD-STATE         RESTARTS  RACK  HOST
0     broker  Down   p0   CrashLoopBackOff  4         -     -
1     -       -      p1   Missing           0         -     -";
        assert_eq!(screen(&cluster, &[pod], None), expected);
    }
}
