//! `kraftd dev`: a throwaway cluster on the loopback interface, all in this process.

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use anyhow::Context;
use futures::FutureExt;
use kraftd_config::{BrokerConfig, NodeConfig, Properties};
use kraftd_directories::Format;
use kraftd_wire::{Endpoint, Uuid};

use crate::host::{self, Limits, RealDisk};
use crate::http::Status;
use crate::network::Port;
use crate::server::Server;
use crate::signals;

const HOST: &str = "127.0.0.1";
const POLL: Duration = Duration::from_millis(10);

/// The flags of `kraftd dev`.
#[derive(Debug, clap::Args)]
pub struct Flags {
    /// How many brokers
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=16))]
    nodes: u16,
    /// The first broker's port; the others follow it. With 0, each takes a free one
    #[arg(long, default_value_t = 9092)]
    port: u16,
}

/// Runs the cluster until a signal comes or a node fails, and then removes its files.
pub fn run(flags: &Flags) -> anyhow::Result<ExitCode> {
    let stop = signals::watch()?;
    let limits = Limits::claim().shared_by(flags.nodes.into());
    let scratch = tempfile::Builder::new().prefix("kraftd-dev-").tempdir();
    let scratch = scratch.context("cannot make a directory for the cluster's files (TMPDIR says where)")?;
    // A port that is only bound can be bound again, so these just keep the voters' numbers from being given away.
    let reserve = |_| Port::bind(&Endpoint::new(HOST, 0), &BrokerConfig::default());
    let reserved: Vec<Port> = (0..if flags.nodes < 3 { 1 } else { 3 }).map(reserve).collect::<Result<_, _>>()?;
    let voters: Vec<u16> = reserved.iter().map(Port::number).collect::<Result<_, _>>()?;
    let servers = prepare(flags, &voters, scratch.path())?;
    let brokers = servers.iter().flat_map(|server| &server.config().broker_listeners);
    let bootstrap = brokers.map(|listener| listener.bind.to_string()).collect::<Vec<_>>().join(",");

    let (ended, endings) = mpsc::channel();
    let mut starting = Vec::new();
    for server in servers {
        let status = Arc::new(Status::default());
        let stop = stop.clone();
        let ended = ended.clone();
        starting.push(status.clone());
        let control = std::thread::Builder::new().name("control".to_owned());
        control.spawn(move || ended.send(server.run(limits, &status, stop)))?;
    }
    drop(ended);
    while !starting.is_empty() && stop.clone().now_or_never().is_none() {
        match endings.recv_timeout(POLL) {
            Ok(ending) => ending?,
            Err(RecvTimeoutError::Disconnected) => break,
            Err(RecvTimeoutError::Timeout) => {}
        }
        starting.retain(|status| status.node.get().is_none_or(|node| node.readiness().is_err()));
    }
    if starting.is_empty() {
        let files = scratch.path().display();
        writeln!(
            std::io::stdout(),
            "Ready: bootstrap.servers={bootstrap}\nCtrl-C stops the cluster and deletes {files}."
        )?;
    }
    endings.into_iter().collect::<anyhow::Result<()>>()?;
    scratch.close().context("cannot delete the cluster's files")?;
    Ok(ExitCode::SUCCESS)
}

/// Binds and formats every node.
fn prepare(flags: &Flags, voters: &[u16], directory: &Path) -> anyhow::Result<Vec<Server>> {
    let mut rng = fastrand::Rng::with_seed(host::seed());
    let format = Format::new(Uuid::random(&mut rng).to_string());
    let prepare = |id| {
        let port = if flags.port == 0 { Some(0) } else { flags.port.checked_add(id) };
        let port = port.context("--port is too high for that many nodes: ports end at 65535")?;
        let config = NodeConfig::new(&properties(id, port, flags.nodes, voters, directory), HOST)?;
        let server = Server::bind(config).map_err(|error| anyhow::anyhow!("{error} --port moves the cluster."))?;
        kraftd_directories::format(&RealDisk, server.config(), &format, &mut rng, host::unix_ms())?;
        Ok(server)
    };
    (0..flags.nodes).map(prepare).collect()
}

fn properties(id: u16, port: u16, nodes: u16, voters: &[u16], directory: &Path) -> Properties {
    let (roles, controller) = match voters.get(usize::from(id)) {
        Some(port) => ("broker,controller", format!(",CONTROLLER://{HOST}:{port}")),
        None => ("broker", String::new()),
    };
    let voters: Vec<String> = voters.iter().enumerate().map(|(id, port)| format!("{id}@{HOST}:{port}")).collect();
    let replicas = nodes.min(3).to_string();
    let min_isr = if nodes < 3 { "1" } else { "2" };
    Properties::from_iter([
        ("node.id", id.to_string().as_str()),
        ("process.roles", roles),
        ("listeners", &format!("PLAINTEXT://{HOST}:{port}{controller}")),
        ("controller.listener.names", "CONTROLLER"),
        ("controller.quorum.voters", &voters.join(",")),
        ("log.dirs", &directory.join(id.to_string()).to_string_lossy()),
        ("default.replication.factor", &replicas),
        ("min.insync.replicas", min_isr),
        ("offsets.topic.replication.factor", &replicas),
        ("transaction.state.log.replication.factor", &replicas),
        ("transaction.state.log.min.isr", min_isr),
        // Nobody waits for other consumers here, and all nodes stop together, with nobody to hand over to.
        ("group.initial.rebalance.delay.ms", "0"),
        ("controlled.shutdown.enable", "false"),
    ])
}
