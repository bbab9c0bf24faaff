//! kraftd, the binary: commands, sockets, threads and the real disk. It makes no Kafka decision.

mod dev;
mod first_start;
mod host;
mod http;
mod logging;
mod metrics;
mod network;
mod server;
mod signals;
mod tls;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Context;
use clap::{Args, CommandFactory, Parser, Subcommand};
use kraftd_config::{BrokerConfig, NodeConfig};
use kraftd_tools::{Tool, config_env, config_file, storage};
use kraftd_wire::Endpoint;

use crate::host::{Limits, RealDisk};
use crate::network::Port;
use crate::server::Server;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A Kafka broker and KRaft controller
#[derive(Parser)]
#[command(version)]
struct CommandLine {
    #[command(subcommand)]
    command: Command,
    #[command(flatten, next_help_heading = "Logging")]
    logging: logging::Flags,
}

#[derive(Subcommand)]
enum Command {
    /// Run a cluster on this machine, with no configuration
    Dev(dev::Flags),
    /// Run a node from a Kafka server.properties, or from the environment
    Server(ServerFlags),
    /// Prepare and inspect a node's directories
    #[command(subcommand)]
    Storage(storage::Command),
    #[command(flatten)]
    Tool(Box<Tool>),
    /// Print the script that completes commands in a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

#[derive(Args)]
struct ServerFlags {
    /// The node's server.properties
    #[arg(required_unless_present = "from_env")]
    file: Option<PathBuf>,
    /// Read KAFKA_* and CLUSTER_ID as the apache/kafka image does, over the file if there is one. Outside Kubernetes,
    /// format empty directories
    #[arg(long)]
    from_env: bool,
    /// A setting to use in place of the file's; may be repeated
    #[arg(long = "override", value_name = "KEY=VALUE", value_parser = config_file::pair)]
    overrides: Vec<(String, String)>,
    /// Serve /livez, /readyz, /metrics, /strays and /traffic there, as in :9404
    #[arg(long, env = "KRAFTD_HTTP_ADDRESS", value_name = "HOST:PORT")]
    http_address: Option<Endpoint>,
    /// How fast to check each log directory for damage; 0 turns that off
    #[arg(long, env = "KRAFTD_SCRUB_RATE", value_name = "BYTES_A_SECOND", default_value_t = NodeConfig::SCRUB_BYTES_PER_SECOND)]
    scrub_rate: u64,
    /// Recognise the retries that Apache Kafka refuses after a restart or a change of leader
    #[arg(long, env = "KRAFTD_LATE_RETRIES", value_name = "true|false", default_value_t = true)]
    #[arg(action = clap::ArgAction::Set, value_parser = clap::builder::BoolishValueParser::new())]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    late_retries: bool,
}

fn main() -> ExitCode {
    let arguments = kraftd_tools::with_actions_as_commands(&CommandLine::command(), std::env::args_os().collect());
    let CommandLine { command, logging } = CommandLine::parse_from(arguments);
    logging.start(command.default_log_level());
    let result = match command {
        Command::Dev(flags) => dev::run(&flags),
        Command::Server(flags) => serve(&flags),
        Command::Storage(command) => {
            let disk: Arc<dyn kraftd_log::Disk> = Arc::new(RealDisk);
            command.run(&disk, &mut fastrand::Rng::with_seed(host::seed()), host::unix_ms(), &mut std::io::stdout())
        }
        Command::Tool(tool) => tool.run(tls::for_tool, &RealDisk),
        Command::Completions { shell } => print_completions(shell),
    };
    result.unwrap_or_else(|error| {
        logging.report(&error);
        ExitCode::FAILURE
    })
}

impl Command {
    fn default_log_level(&self) -> &'static str {
        match self {
            Self::Dev(_) => "WARN",
            Self::Server(flags) if flags.from_env => {
                let given = std::env::var("KAFKA_LOG4J_ROOT_LOGLEVEL").unwrap_or_default();
                kraftd_node::LOG_LEVELS.into_iter().find(|level| level.eq_ignore_ascii_case(&given)).unwrap_or("INFO")
            }
            _ => "INFO",
        }
    }
}

fn print_completions(shell: clap_complete::Shell) -> anyhow::Result<ExitCode> {
    // The generator panics on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut CommandLine::command(), "kraftd", &mut script);
    std::io::Write::write_all(&mut std::io::stdout(), &script)?;
    Ok(ExitCode::SUCCESS)
}

fn serve(flags: &ServerFlags) -> anyhow::Result<ExitCode> {
    let stop = signals::watch()?;
    let limits = Limits::claim();
    let file = match &flags.file {
        Some(path) if !flags.from_env => config_file::load(path, &flags.overrides)?,
        path => config_env::load(path.as_deref(), &flags.overrides)?,
    };
    let config = NodeConfig { scrub_bytes_per_second: flags.scrub_rate, late_retries: flags.late_retries, ..file };
    let version = env!("CARGO_PKG_VERSION");
    tracing::info!(%version, node_id = %config.node_id, roles = ?config.roles, cpus = limits.cpus, "Starting");
    config.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));

    let status = Arc::new(http::Status::default());
    if let Some(address) = &flags.http_address {
        let started = Port::bind(address, &BrokerConfig::default()).and_then(|port| http::start(port, status.clone()));
        started.with_context(|| format!("cannot serve HTTP on {address}"))?;
    }
    let server = Server::bind(config)?;
    if flags.from_env {
        first_start::format_if_new(server.config())?;
    }
    server.run(limits, &status, stop)?;
    Ok(ExitCode::SUCCESS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_flags_of_a_command_collide() {
        CommandLine::command().debug_assert();
    }

    #[test]
    fn late_retries_are_on_unless_they_are_turned_off() {
        let parsed = |flags: &[&str]| match CommandLine::parse_from([&["kraftd", "server"], flags, &["file"]].concat())
            .command
        {
            Command::Server(flags) => flags.late_retries,
            _ => unreachable!(),
        };
        assert_eq!([&[][..], &["--late-retries"], &["--late-retries=false"]].map(parsed), [true, true, false]);
    }
}
