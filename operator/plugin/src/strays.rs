//! `kubectl kraftd strays`. Strays are files on the brokers' volumes, so the command runs in each broker's pod in turn.

use std::io::Write;
use std::process::{ExitCode, Stdio};

use anyhow::{Context, Result};
use kraftd_api::{KafkaClusterStatus, NodeStatus};

use crate::cluster::Cluster;
use crate::pod;
use crate::tool::CONTAINER;

pub fn run(cluster: &Cluster, node: Option<i64>, mut words: Vec<String>) -> Result<ExitCode> {
    let brokers = brokers(&cluster.status);
    let mut lists = Vec::new();
    if words.iter().any(|word| word.trim_start_matches("--") == "restore") {
        words.push("--lists=-".to_owned());
        for pod in &brokers {
            let command = ["exec", pod, "--container", CONTAINER, "--", "kraftd", "strays", "list", "--output=json"];
            let listed = cluster.kubectl.run(&command, "");
            lists
                .extend(listed.with_context(|| format!("{pod} may have the most complete copy, and cannot be asked"))?);
        }
    }
    let chosen = node.map(|node| cluster.pod(node)).transpose()?;
    let pods = chosen.as_ref().map_or(brokers, |pod| vec![pod::name(pod)]);
    anyhow::ensure!(!pods.is_empty(), "The cluster has no brokers yet. {} says why.", cluster.status_command());
    let mut exit = ExitCode::SUCCESS;
    for pod in pods {
        let mut command = cluster.kubectl.command();
        command.args(["exec", pod, "--container", CONTAINER, "--stdin", "--", "kraftd"]).args(&words);
        let mut child = command.stdin(Stdio::piped()).spawn().context("cannot run kubectl")?;
        // If it has ended already, its status says why.
        _ = child.stdin.take().map(|mut pipe| pipe.write_all(&lists));
        if !child.wait()?.success() {
            exit = ExitCode::FAILURE;
        }
    }
    Ok(exit)
}

/// The names of their pods, also of those that are missing.
fn brokers(status: &KafkaClusterStatus) -> Vec<&str> {
    let is_broker = |node: &&NodeStatus| node.roles.iter().any(|role| role == "broker");
    status.nodes.iter().filter(is_broker).map(|node| node.pod.as_str()).collect()
}

/// The operator's warning about strays, if it has one.
pub fn warning(status: &KafkaClusterStatus) -> Option<String> {
    let warning = status.warnings.iter().find(|warning| warning.contains("kubectl kraftd strays"))?;
    Some(format!("{warning}."))
}
