//! Runs one of `kraftd`'s own commands in a pod of the cluster.

use std::fs::File;
use std::io::{IsTerminal, Write};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::Pod;

use crate::cluster::Cluster;
use crate::pod;
use crate::status::troubles;

/// The container that has the binary and the node's credentials, whichever engine the node runs.
pub const CONTAINER: &str = "kraftd";
/// The flags that name a file on this machine. The pod gets it as its standard input.
const FILE_FLAGS: [&str; 4] =
    ["--password-file", "--reassignment-json-file", "--topics-to-move-json-file", "--path-to-json-file"];
/// These would start a second node in the pod.
const REFUSED: [&str; 2] = ["server", "dev"];

pub fn run(cluster: &Cluster, node: Option<i64>, words: Vec<String>) -> Result<ExitCode> {
    let tool = words.first().cloned().unwrap_or_default();
    ensure!(!REFUSED.contains(&tool.as_str()), "`{tool}` is not for a pod that already runs a node.");
    let pods = node.map_or_else(|| cluster.pods(), |node| Ok(vec![cluster.pod(node)?]))?;
    let troubles = if tool == "doctor" { troubles(cluster, &pods) } else { Vec::new() };
    for trouble in &troubles {
        writeln!(std::io::stderr(), "KUBERNETES {trouble}\n")?;
    }
    let pod = pods
        .iter()
        .filter(|pod| pod::runs(pod, CONTAINER))
        .min_by_key(|pod| (!pod::is_ready(pod), !pod::is_broker(pod)));
    let pod =
        pod.with_context(|| format!("There is no running pod to ask from. {} says why.", cluster.status_command()))?;
    let code = run_in(cluster, pod, words)?;
    if !troubles.is_empty() {
        writeln!(std::io::stderr(), "\nThat is Kafka's view. What is marked KUBERNETES above needs you all the same.")?;
    }
    Ok(code.max(u8::from(!troubles.is_empty())).into())
}

/// Gives the command's exit code.
pub fn run_in(cluster: &Cluster, pod: &Pod, mut words: Vec<String>) -> Result<u8> {
    let tool = words.first().cloned().unwrap_or_default();
    let mut command = cluster.kubectl.command();
    command.args(["exec", pod::name(pod), "--container", CONTAINER]);
    let file = take_file(&mut words);
    if file.is_some() || ["produce", "console-producer", "metadata-shell", "users"].contains(&tool.as_str()) {
        command.arg("--stdin");
    }
    // Only through a terminal does Ctrl-C end the command in the pod too.
    if file.is_none() && std::io::stdin().is_terminal() && std::io::stdout().is_terminal() {
        command.args(["--stdin", "--tty"]);
    }
    if let Some(path) = file.filter(|path| path != "-") {
        command.stdin(File::open(&path).with_context(|| format!("cannot read {path}"))?);
    }
    let status = command.args(["--", "kraftd"]).args(words).status().context("cannot run kubectl")?;
    Ok(status.code().and_then(|code| u8::try_from(code).ok()).unwrap_or(1))
}

/// Puts `-` in the place of a local file's name, and gives the name.
fn take_file(words: &mut [String]) -> Option<String> {
    let at = words.iter().position(|word| FILE_FLAGS.contains(&word.split('=').next().unwrap_or_default()))?;
    match words[at].clone().split_once('=') {
        Some((flag, path)) => {
            words[at] = format!("{flag}=-");
            Some(path.to_owned())
        }
        None => Some(std::mem::replace(words.get_mut(at + 1)?, "-".to_owned())),
    }
}
