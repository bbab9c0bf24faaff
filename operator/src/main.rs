//! kraftd-operator: runs KafkaClusters on Kubernetes.
//!
//! A reconcile goes through [`observe`], [`model`], [`plan`], [`apply`] and [`report`]. A module imports only from the
//! layers before its own; `layers.rs` lists them.

mod agent;
mod api_server;
mod apply;
mod certificates;
mod context;
mod election;
mod gateway_api;
#[cfg(test)]
mod layers;
mod memory;
mod metrics;
mod model;
mod names;
mod note;
mod observe;
mod patch;
mod paths;
mod plan;
mod preview;
mod quantity;
mod reconcile;
mod reference;
mod report;
mod resources;
mod revision;
mod settings;
mod site;
mod volume;

use std::io::{IsTerminal, Write};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use anyhow::{Context as _, Result, bail};
use clap::{Args, Parser, Subcommand};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;

use crate::context::Context;
use crate::election::Election;

/// Runs KafkaClusters on Kubernetes.
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Reconcile KafkaClusters, whenever this replica holds the lease
    Run(Box<Run>),
    /// Print a CustomResourceDefinition
    Crd {
        #[arg(value_parser = ["kafkaclusters", "kafkapreviews", "kafkatopics", "kafkausers"])]
        plural: String,
    },
    /// Print the manual's page of the resources' fields
    Reference,
    /// What a node's pod runs
    #[command(subcommand)]
    Volume(Volume),
    /// What the pod of an Apache Kafka node runs as well
    #[command(subcommand)]
    ApacheKafka(ApacheKafka),
    /// What the backup's pod runs: `kraftd backup run`, once the operator has named the owner
    Backup {
        #[arg(last = true)]
        flags: Vec<String>,
    },
}

#[derive(Args)]
struct Run {
    /// The image of new clusters that name none
    #[arg(long)]
    default_image: String,
    /// The namespaces to watch [default: all]
    #[arg(long, value_delimiter = ',')]
    namespaces: Vec<String>,
    /// The Lease, in the operator's own namespace, that elects the active replica
    #[arg(long, default_value = names::OPERATOR)]
    lease: String,
    /// This replica's name, which no other may have
    #[arg(long, env = "POD_NAME")]
    identity: String,
    /// Serve /metrics on this port
    #[arg(long)]
    http_port: Option<u16>,
    #[command(flatten)]
    platform: site::Platform,
}

#[derive(Subcommand)]
enum Volume {
    /// Format the volume if the operator has granted that, and report what it holds
    Prepare,
    /// Wait for the operator's order, check the volume, and run the node
    Serve {
        /// Run Apache Kafka's start script in place of kraftd
        #[arg(long)]
        apache_kafka: bool,
    },
}

#[derive(Subcommand)]
enum ApacheKafka {
    /// Copy this program to where the container of Kafka's image can run it
    Lend,
    /// Answer /livez and /readyz for the node in this pod
    Probes {
        #[arg(long)]
        node_id: i32,
        /// The name in the node's certificate
        #[arg(long)]
        host: String,
    },
}

#[tokio::main(worker_threads = 2)]
async fn main() -> ExitCode {
    let command = Command::parse();
    let log = tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::try_from_default_env().unwrap_or_else(|_| "warn,kraftd_operator=info".into()))
        .with_writer(std::io::stderr);
    if std::env::var_os("KRAFTD_LOG_FORMAT").is_some_and(|format| format == "json") {
        log.json().flatten_event(true).init();
    } else {
        log.with_ansi(std::io::stderr().is_terminal()).with_target(false).init();
    }
    let outcome = match command {
        Command::Run(arguments) => run(*arguments).await,
        Command::Crd { plural } => print_definition(&plural),
        Command::Reference => write!(std::io::stdout(), "{}", reference::page()).map_err(Into::into),
        Command::Volume(Volume::Prepare) => agent::volume::prepare(),
        Command::Volume(Volume::Serve { apache_kafka }) => until_stopped(agent::volume::serve(apache_kafka)).await,
        Command::Backup { flags } => until_stopped(agent::backup::run(&flags)).await,
        Command::ApacheKafka(ApacheKafka::Lend) => agent::launch::lend(),
        Command::ApacheKafka(ApacheKafka::Probes { node_id, host }) => {
            until_stopped(agent::probes::serve(kraftd_wire::NodeId(node_id), &host)).await
        }
    };
    outcome.map_or_else(
        |error| {
            eprintln!("{}: {error:#}", names::OPERATOR);
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn print_definition(plural: &str) -> Result<()> {
    let mut definitions = kraftd_api::definitions().into_iter().chain([kraftd_api::preview_definition()]);
    let definition = definitions.find(|it| it["spec"]["names"]["plural"] == plural);
    let definition = serde_yaml::to_string(&definition.context("there is no such resource")?)?;
    Ok(write!(std::io::stdout(), "# Generated from operator/api by `make crds`.\n{definition}")?)
}

async fn run(arguments: Run) -> Result<()> {
    let Run { default_image, namespaces, lease, identity, http_port, platform } = arguments;
    let metrics = Arc::new(metrics::Metrics::default());
    if let Some(port) = http_port {
        // The first takes IPv4 too, and fails where there is no IPv6.
        let addresses = [(Ipv6Addr::UNSPECIFIED, port).into(), SocketAddr::from((Ipv4Addr::UNSPECIFIED, port))];
        let listener =
            TcpListener::bind(&addresses[..]).await.with_context(|| format!("cannot serve on port {port}"))?;
        tokio::spawn(kraftd_metrics::http::serve(listener, metrics.clone()));
    }
    let config = kube::Config::infer().await.context("cannot find a Kubernetes cluster")?;
    let watcher = api_server::for_watches(config.clone())?;
    let client = api_server::for_calls(config, api_server::CALL_TIMEOUT)?;
    let mut election = Election::new(client.clone(), lease, identity.clone());
    let context = Arc::new(Context {
        issuers: observe::issuers::Issuers::new(client.clone()),
        client,
        watcher,
        default_image,
        identity,
        metrics,
        platform,
        memory: Arc::default(),
        strays: Default::default(),
        meters: Default::default(),
        gauges: Default::default(),
    });

    let lead = async {
        election.win().await;
        context.metrics.leads.store(true, Ordering::Relaxed);
        let mut scopes: Vec<_> = namespaces.iter().map(|namespace| Some(namespace.as_str())).collect();
        scopes.sort();
        scopes.dedup();
        if scopes.is_empty() {
            scopes.push(None);
        }
        let of_clusters = scopes.iter().map(|&scope| {
            futures::future::join(reconcile::watch(context.clone(), scope), preview::watch(context.clone(), scope))
        });
        let watches =
            futures::future::join(futures::future::join_all(of_clusters), resources::watch(context.clone(), &scopes));
        tokio::select! {
            () = election.hold() => bail!("lost the lease; stopping, so that no two operators act at once"),
            _ = watches => bail!("the watches ended"),
        }
    };
    tokio::select! {
        failed = lead => return failed,
        asked = asked_to_stop() => asked?,
    }
    election.resign().await;
    Ok(())
}

async fn until_stopped(work: impl Future<Output = Result<()>>) -> Result<()> {
    tokio::select! {
        biased;
        asked = asked_to_stop() => asked,
        ended = work => ended,
    }
}

/// A container's first process gets only the signals that it asks for.
async fn asked_to_stop() -> Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    tokio::select! {
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
    }
}
