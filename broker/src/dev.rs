//! `kraftd dev`: a cluster to try things on, all in this process.

use std::io::Write;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Context, ensure};
use futures::FutureExt;
use kraftd_config::{BrokerConfig, NodeConfig, Properties};
use kraftd_directories::{Contents, Format};
use kraftd_wire::{Endpoint, Uuid};

use crate::host::{self, Limits, RealDisk};
use crate::http::Status;
use crate::network::Port;
use crate::server::Server;
use crate::signals::{self, Stop};

const HOST: &str = "127.0.0.1";
const MAX_NODES: u16 = 16;
const POLL: Duration = Duration::from_millis(10);

/// The flags of `kraftd dev`.
#[derive(Debug, clap::Args)]
pub struct Flags {
    /// How many brokers [default: as many as --data holds, or 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=i64::from(MAX_NODES)))]
    nodes: Option<u16>,
    /// The first broker's port; the others follow it. With 0, each takes a free one
    #[arg(long, default_value_t = 9092)]
    port: u16,
    /// Keep the cluster's files in this directory, and go on from those that are there
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// Listen on every address, and tell clients this name. Whoever reaches the port may then do everything
    #[arg(long, value_name = "NAME", value_parser = host_name)]
    host: Option<String>,
}

fn host_name(text: &str) -> Result<String, &'static str> {
    let endpoint = format!("{text}:0").parse::<Endpoint>().ok();
    let is_host = |host: &String| {
        host.parse::<IpAddr>().map_or(!host.is_empty() && !host.contains(':'), |it| !it.is_unspecified())
    };
    endpoint.map(|it| it.host).filter(is_host).ok_or("expected the name or address by which clients reach this machine")
}

/// The cluster to run, new or from `--data`.
struct Layout<'a> {
    directory: &'a Path,
    cluster_id: String,
    nodes: u16,
}

impl<'a> Layout<'a> {
    fn find(directory: &'a Path, nodes: Option<u16>) -> anyhow::Result<Self> {
        // `log.dirs` is a list.
        ensure!(
            !directory.to_string_lossy().contains(','),
            "{} has a comma. Use another directory.",
            directory.display()
        );
        let mut stored = None;
        for id in 0..MAX_NODES {
            if let Contents::Formatted(identity) =
                kraftd_directories::contents(&RealDisk, &directory.join(id.to_string()))?
            {
                stored = Some(Self { directory, cluster_id: identity.cluster_id, nodes: id + 1 });
            }
        }
        let Some(stored) = stored else {
            let cluster_id = Uuid::random(&mut fastrand::Rng::with_seed(host::seed())).to_string();
            return Ok(Self { directory, cluster_id, nodes: nodes.unwrap_or(1) });
        };
        // Other voters, or fewer replicas, could lose what is stored.
        ensure!(
            nodes.is_none_or(|nodes| nodes == stored.nodes),
            "{} holds a cluster that was made with --nodes {}. Leave --nodes out, or use an empty directory.",
            directory.display(),
            stored.nodes
        );
        Ok(stored)
    }
}

/// Runs the cluster until a signal comes or a node fails, and then removes its files unless they are to be kept.
pub fn run(flags: &Flags) -> anyhow::Result<ExitCode> {
    let stop = signals::watch()?;
    match &flags.data {
        Some(directory) => serve(flags, directory, &stop)?,
        None => {
            let scratch = tempfile::Builder::new().prefix("kraftd-dev-").tempdir();
            let scratch = scratch.context("cannot make a directory for the cluster's files (TMPDIR says where)")?;
            serve(flags, scratch.path(), &stop)?;
            scratch.close().context("cannot delete the cluster's files")?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn serve(flags: &Flags, directory: &Path, stop: &Stop) -> anyhow::Result<()> {
    let layout = Layout::find(directory, flags.nodes)?;
    let limits = Limits::claim().shared_by(layout.nodes.into());
    // A port that is only bound can be bound again, so these just keep the voters' numbers from being given away.
    let reserve = |_| Port::bind(&Endpoint::new(HOST, 0), &BrokerConfig::default());
    let reserved: Vec<Port> = (0..if layout.nodes < 3 { 1 } else { 3 }).map(reserve).collect::<Result<_, _>>()?;
    let voters: Vec<u16> = reserved.iter().map(Port::number).collect::<Result<_, _>>()?;
    let servers = prepare(flags, &layout, &voters)?;
    let brokers = servers.iter().filter_map(|server| server.config().broker_listeners.first()?.advertised.as_ref());
    let bootstrap = brokers.map(Endpoint::to_string).collect::<Vec<_>>().join(",");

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
        let files = directory.display();
        let fate = if flags.data.is_some() { "keeps" } else { "deletes" };
        writeln!(
            std::io::stdout(),
            "Ready: bootstrap.servers={bootstrap}\nCtrl-C stops the cluster and {fate} {files}."
        )?;
    }
    endings.into_iter().collect()
}

/// Binds every node, and then formats those that are new.
fn prepare(flags: &Flags, layout: &Layout, voters: &[u16]) -> anyhow::Result<Vec<Server>> {
    let bind = |id| {
        let port = if flags.port == 0 { Some(0) } else { flags.port.checked_add(id) };
        let port = port.context("--port is too high for that many nodes: ports end at 65535")?;
        let mut properties = properties(id, port, layout, voters);
        if let Some(host) = &flags.host {
            open_to_others(&mut properties, id, &Endpoint::new(host, port), voters);
        }
        Server::bind(NodeConfig::new(&properties, HOST)?)
            .map_err(|error| anyhow::anyhow!("{error} --port moves the cluster."))
    };
    let servers = (0..layout.nodes).map(bind).collect::<anyhow::Result<Vec<_>>>()?;
    let mut rng = fastrand::Rng::with_seed(host::seed());
    let format = Format { ignore_formatted: true, ..Format::new(&layout.cluster_id) };
    // The last node first: its directory says how many there are, even if this is interrupted.
    for server in servers.iter().rev() {
        kraftd_directories::format(&RealDisk, server.config(), &format, &mut rng, host::unix_ms())?;
    }
    Ok(servers)
}

/// The brokers get a listener of their own, since the clients' name for this machine may mean nothing on it.
fn open_to_others(properties: &mut Properties, id: u16, advertised: &Endpoint, voters: &[u16]) {
    let port = advertised.port;
    let controller = controller_listener(id, voters);
    properties.set("listeners", format!("PLAINTEXT://0.0.0.0:{port},INTERNAL://{HOST}:0{controller}"));
    properties.set("advertised.listeners", format!("PLAINTEXT://{advertised},INTERNAL://{HOST}:0"));
    properties.set("listener.security.protocol.map", "PLAINTEXT:PLAINTEXT,INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT");
    properties.set("inter.broker.listener.name", "INTERNAL");
}

/// What a voter adds to its `listeners`.
fn controller_listener(id: u16, voters: &[u16]) -> String {
    voters.get(usize::from(id)).map(|port| format!(",CONTROLLER://{HOST}:{port}")).unwrap_or_default()
}

fn properties(id: u16, port: u16, layout: &Layout, voters: &[u16]) -> Properties {
    let Layout { directory, nodes, .. } = *layout;
    let controller = controller_listener(id, voters);
    let roles = if controller.is_empty() { "broker" } else { "broker,controller" };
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
