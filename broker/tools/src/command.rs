//! The tools' names, and the way from a command line to one of them.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::process::ExitCode;

use clap::{Args, Subcommand};
use kraftd_log::Disk;

use crate::everyday::{acls, features, quotas, transactions, users};
use crate::everyday::{api_versions, configs, consume, elect, groups, produce, quorum, reassign, topics};
use crate::files::{dump, shell};
use crate::remote::{Cluster, LoadTls, Target};
use crate::{backup, doctor, progress, strays};

/// A command that looks at a cluster or at its files. Each also goes by the name of Kafka's script.
#[derive(Subcommand)]
pub enum Tool {
    /// Say what is wrong with a cluster, why, and what to do next
    Doctor(WithFlags<doctor::Flags>),
    /// Create, list, describe, alter and delete topics
    Topics(WithAction<topics::Action>),
    /// Show and change the settings of topics, brokers and groups
    Configs(WithAction<configs::Action>),
    /// List consumer groups, show their lag, and reset their offsets
    #[command(alias = "consumer-groups")]
    Groups(WithAction<groups::Action>),
    /// Move partitions between brokers
    #[command(alias = "reassign-partitions")]
    Reassign(WithAction<reassign::Action>),
    /// Give partitions their preferred leader, or any leader
    #[command(alias = "leader-election")]
    Elect(WithFlags<elect::Flags>),
    /// List, add and remove ACLs
    Acls(WithAction<acls::Action>),
    /// List SCRAM users, set their passwords, and delete them
    Users(WithAction<users::Action>),
    /// Show and change the quotas of users, client ids and addresses
    Quotas(WithAction<quotas::Action>),
    /// Show, raise and lower the cluster's feature levels
    Features(WithAction<features::Action>),
    /// Look at transactions and producers, and abort a transaction that hangs
    Transactions(WithAction<transactions::Action>),
    /// Show the metadata quorum, and add or remove its voters
    #[command(alias = "metadata-quorum")]
    Quorum(WithAction<quorum::Action>),
    /// List the APIs that each node serves
    #[command(alias = "broker-api-versions")]
    ApiVersions(Target),
    /// Write each line of standard input to a topic
    #[command(alias = "console-producer")]
    Produce(WithFlags<produce::Flags>),
    /// Print a topic's records
    #[command(alias = "console-consumer")]
    Consume(WithFlags<consume::Flags>),
    /// List the replicas that a broker has set aside, make a topic of them again, or delete them
    Strays(WithAction<strays::Action>),
    /// Back a cluster up to an object store, check the backup, and copy a topic back
    Backup(WithAction<backup::Action>),
    /// Print what a segment, an index or a snapshot holds
    DumpLog(dump::Flags),
    /// Browse the cluster's metadata, in a snapshot or a log, as files
    MetadataShell(shell::Flags),
}

#[derive(Args)]
pub struct WithAction<A: Subcommand> {
    #[command(subcommand)]
    action: A,
    #[command(flatten)]
    target: Target,
}

#[derive(Args)]
pub struct WithFlags<F: Args> {
    #[command(flatten)]
    flags: F,
    #[command(flatten)]
    target: Target,
}

impl Tool {
    /// Runs the command. Its report goes to standard output, and its progress to standard error.
    pub fn run(self, tls: LoadTls, disk: &dyn Disk) -> anyhow::Result<ExitCode> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let outcome = runtime.block_on(self.carry_out(tls, disk));
        // A name lookup cannot be cancelled, and must not keep the process.
        runtime.shutdown_background();
        progress::end();
        match outcome {
            // Whoever reads the output, such as `head`, has enough.
            Err(error) if error.downcast_ref().map(std::io::Error::kind) == Some(ErrorKind::BrokenPipe) => {
                Ok(ExitCode::SUCCESS)
            }
            outcome => outcome,
        }
    }

    async fn carry_out(self, tls: LoadTls, disk: &dyn Disk) -> anyhow::Result<ExitCode> {
        let cluster = |target: &Target| Cluster::new(target, tls);
        match self {
            Self::Doctor(it) => return it.flags.run(cluster(&it.target)?, it.target.output).await,
            Self::Topics(it) => it.action.run(&cluster(&it.target)?, it.target.output).await,
            Self::Configs(it) => it.action.run(&cluster(&it.target)?, it.target.output).await,
            Self::Groups(it) => it.action.run(&cluster(&it.target)?, it.target.output).await,
            Self::Reassign(it) => it.action.run(&cluster(&it.target)?, it.target.output).await,
            Self::Elect(it) => it.flags.run(&cluster(&it.target)?, it.target.output).await,
            Self::Acls(it) => it.action.run(&cluster(&it.target)?, it.target.output).await,
            Self::Users(it) => it.action.run(&cluster(&it.target)?, it.target.output).await,
            Self::Quotas(it) => it.action.run(&cluster(&it.target)?, it.target.output).await,
            Self::Features(it) => it.action.run(&cluster(&it.target)?, it.target.output).await,
            Self::Transactions(it) => it.action.run(&cluster(&it.target)?, it.target.output).await,
            Self::Quorum(it) => it.action.run(&cluster(&it.target)?, &it.target).await,
            Self::ApiVersions(target) => api_versions::run(&cluster(&target)?, target.output).await,
            Self::Produce(it) => it.flags.run(&cluster(&it.target)?, it.target.output).await,
            Self::Consume(it) => it.flags.run(&cluster(&it.target)?, it.target.output).await,
            Self::Strays(it) => it.action.run(disk, &it.target, tls).await,
            Self::Backup(it) => return it.action.run(&it.target, tls).await,
            Self::DumpLog(flags) => flags.run(),
            Self::MetadataShell(flags) => flags.run(),
        }?;
        Ok(ExitCode::SUCCESS)
    }
}

/// Kafka's scripts take their action as a flag, anywhere. This turns `topics --topic t --create` into
/// `topics create --topic t`, so that both are understood.
pub fn with_actions_as_commands(program: &clap::Command, mut arguments: Vec<OsString>) -> Vec<OsString> {
    let mut words = arguments.iter().enumerate().skip(1);
    let Some((tool_at, tool)) = words.find_map(|(at, word)| Some((at, program.find_subcommand(word)?))) else {
        return arguments;
    };
    if arguments.get(tool_at + 1).is_some_and(|word| tool.find_subcommand(word).is_some()) {
        return arguments;
    }
    let actions = words.filter_map(|(at, word)| Some((at, tool.find_subcommand(word.to_str()?.strip_prefix("--")?)?)));
    if let Some((at, action)) = actions.into_iter().find(|(_, action)| action.get_name() != "help") {
        arguments.remove(at);
        arguments.insert(tool_at + 1, action.get_name().into());
    }
    arguments
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(line: &str, expected: &str) {
        let program = Tool::augment_subcommands(clap::Command::new("kraftd"));
        let words = with_actions_as_commands(&program, line.split(' ').map(OsString::from).collect());
        assert_eq!(words.join(" ".as_ref()), expected);
    }

    #[test]
    fn an_action_may_be_a_flag_in_any_place() {
        check("kraftd topics --topic t --create", "kraftd topics create --topic t");
        check("kraftd consumer-groups --reset-offsets --execute", "kraftd consumer-groups reset --execute");
    }

    #[test]
    fn other_command_lines_stay_as_they_are() {
        for line in ["kraftd", "kraftd topics --help", "kraftd topics list --describe", "kraftd produce --list"] {
            check(line, line);
        }
    }
}
