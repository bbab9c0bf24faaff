//! `kubectl kraftd`. It does everything through kubectl, and so with the user's own context, login and rights.

mod access;
mod backup;
mod cluster;
mod kubectl;
mod pod;
mod preview;
mod resources;
mod restart;
mod status;
mod strays;
mod tool;

use std::io::Write;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::{Args, CommandFactory, Parser, Subcommand};

use cluster::{Cluster, Listed, RESOURCE};
use kubectl::Kubectl;

const TOOLS: &str = "\
These run in one of the cluster's pods, with no address and no credentials. Each has a --help of its own:
  doctor          Say what is wrong, why, and what to do next
  topics, configs, groups, reassign, elect, quorum, api-versions, produce, consume
  acls, users, quotas, features, transactions    For acls, Kafka's --cluster is --on-cluster here
  strays          List, restore or discard the replicas that belong to no topic, on every broker or on --node
  backup          List or verify the cluster's backup, restore one topic, or release a restored cluster's retention
  dump-log, metadata-shell    On the files of --node

The cluster's name may follow the command, as in: kubectl kraftd topics demo list";

/// Look after a KafkaCluster
#[derive(Parser)]
#[command(name = "kubectl-kraftd", bin_name = "kubectl kraftd", version, after_help = TOOLS)]
struct CommandLine {
    #[command(flatten)]
    scope: Scope,
    #[command(subcommand)]
    command: Command,
}

#[derive(Args)]
struct Scope {
    /// The KafkaCluster [default: the only one in the namespace]
    #[arg(short, long, global = true, value_name = "NAME")]
    cluster: Option<String>,
    /// The node to restart, or in whose pod to run
    #[arg(long, global = true, value_name = "ID")]
    node: Option<i64>,
    #[command(flatten)]
    kubectl: Kubectl,
}

#[derive(Subcommand)]
enum Command {
    /// Show the nodes, the quorum, the partitions, and what the operator waits for
    Status(status::Flags),
    /// Roll every node, one at a time, or restart the one that --node names
    Restart(restart::Flags),
    /// Say what applying a file would do to its KafkaClusters, and change nothing
    Preview(preview::Flags),
    /// List the namespace's topics and users, and what they may do. It needs no right to the cluster
    Access,
    #[command(external_subcommand)]
    Tool(Vec<String>),
}

fn main() -> ExitCode {
    let CommandLine { scope, command } = CommandLine::parse_from(own_flags_first(std::env::args_os()));
    run(&scope, command).unwrap_or_else(|error| {
        _ = writeln!(std::io::stderr(), "error: {error:#}");
        ExitCode::FAILURE
    })
}

fn run(scope: &Scope, command: Command) -> Result<ExitCode> {
    let list = || scope.kubectl.list::<Listed>(&[RESOURCE]);
    let choose = |all, name: Option<&str>| Cluster::choose(&scope.kubectl, all, name.or(scope.cluster.as_deref()));
    match command {
        Command::Status(flags) => flags.run(&choose(list()?, flags.name.as_deref())?),
        Command::Restart(flags) => flags.run(&choose(list()?, flags.name.as_deref())?, scope.node),
        Command::Preview(flags) => {
            ensure!(scope.cluster.is_none() && scope.node.is_none(), "The file says which clusters to preview.");
            flags.run(&scope.kubectl)
        }
        Command::Access => {
            ensure!(scope.node.is_none(), "access is about a namespace, and takes no --node.");
            access::run(&scope.kubectl, scope.cluster.as_deref())
        }
        Command::Tool(mut words) => {
            let all = list()?;
            let is_name = |word: &String| scope.cluster.is_none() && all.iter().any(|cluster| cluster.name() == word);
            let name = words.get(1).is_some_and(is_name).then(|| words.remove(1));
            let run = match words.first().map(String::as_str) {
                Some("strays") if !words.iter().any(|word| word == "--help") => strays::run,
                Some("backup") => backup::run,
                _ => tool::run,
            };
            run(&choose(all, name.as_deref())?, scope.node, words)
        }
    }
}

/// All that follows a tool's name is the tool's, so the plugin's flags are moved before it.
fn own_flags_first(arguments: impl Iterator<Item = std::ffi::OsString>) -> Vec<String> {
    let program = CommandLine::command();
    let flags = program.get_arguments().flat_map(|flag| {
        [flag.get_long().map(|long| format!("--{long}")), flag.get_short().map(|short| format!("-{short}"))]
    });
    let flags = Vec::from_iter(flags.flatten());
    let mut words = arguments.map(|word| word.to_string_lossy().into_owned());
    let mut own = Vec::from_iter(words.next());
    let mut rest = Vec::new();
    while let Some(word) = words.next() {
        match word.split_once('=') {
            Some((flag, _)) if flags.iter().any(|own| own == flag) => own.push(word),
            None if flags.contains(&word) => own.extend([word].into_iter().chain(words.next())),
            _ => rest.push(word),
        }
    }
    [own, rest].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_plugins_flags_may_stand_among_a_tools() {
        let line = "kubectl-kraftd topics create -n kafka --topic t --cluster=demo --config a=b";
        let CommandLine { scope, command } = CommandLine::parse_from(own_flags_first(line.split(' ').map(Into::into)));
        let Command::Tool(words) = command else { panic!("topics is a tool") };
        assert_eq!(words.join(" "), "topics create --topic t --config a=b");
        assert_eq!((scope.cluster.as_deref(), scope.kubectl.namespace.as_deref()), (Some("demo"), Some("kafka")));
    }
}
