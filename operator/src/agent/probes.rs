//! `/livez`, `/readyz` and `/tiering` for an Apache Kafka node, from a container beside it.

use std::fs;
use std::net::Ipv4Addr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use kraftd_client::admin::{Nodes, verdict_of};
use kraftd_client::{Connection, Options};
use kraftd_metrics::http::{self, Answer, Site};
use kraftd_wire::{Endpoint, NodeId};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

use super::claim;
use super::launch::STARTED;
use crate::certificates::authority::Certificate;
use crate::names::HTTP_PORT;
use crate::paths::files;
use crate::volume::Role;

/// Within the kubelet's own limit.
const PATIENCE: Duration = Duration::from_secs(4);

pub async fn serve(node: NodeId, host: &str) -> Result<()> {
    let listener = match TcpListener::bind(("::", HTTP_PORT)).await {
        Ok(listener) => listener,
        Err(_) => TcpListener::bind(("0.0.0.0", HTTP_PORT)).await.context("cannot listen for probes")?,
    };
    let serving = tokio::spawn(http::serve(listener, Arc::new(Probes { node, host: host.to_owned() })));
    claim::keep_checking().await?;
    Ok(serving.await?)
}

struct Probes {
    node: NodeId,
    host: String,
}

impl Site for Probes {
    async fn get(&self, path: &str) -> Answer {
        match path {
            "/livez" if Path::new(STARTED).exists() => Answer::ok("started"),
            "/livez" => Answer::unavailable("waiting for the operator's order"),
            "/readyz" => match timeout(PATIENCE, readiness(self.node, &self.host)).await {
                Ok(Ok(())) => Answer::ok("ready"),
                Ok(Err(error)) => Answer::unavailable(&format!("{error:#}")),
                Err(_) => Answer::unavailable(&format!("the node gives no answer within {PATIENCE:?}")),
            },
            "/tiering" => claim::page(),
            _ => Answer::not_found("The pages are /livez, /readyz and /tiering."),
        }
    }
}

/// A broker is ready once it lists itself, and a controller once it knows the quorum's leader.
async fn readiness(node: NodeId, host: &str) -> Result<()> {
    let read = |name| fs::read_to_string(Path::new(files::DIRECTORY).join(name));
    let own = Certificate::from_store(&read(files::NODE)?).context("the node's certificate cannot be read")?;
    let connector = TlsConnector::from(own.client_config(&read(files::NODE_CAS)?)?);
    let is_broker = super::orders::properties()?.get("process.roles").is_some_and(|roles| roles.contains("broker"));
    let port = if is_broker { Role::Broker } else { Role::Controller }.port();
    let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await.context("the node does not listen yet")?;
    let stream = connector.connect(host.to_owned().try_into()?, stream).await?;
    let mut connection = Connection::over(stream, &Endpoint::new(host, port), &Options::default()).await?;

    let nodes = if is_broker { Nodes::UnfencedBrokers } else { Nodes::Controllers };
    let cluster = verdict_of(connection.describe_cluster(nodes).await)?;
    let cluster = cluster.map_err(|refusal| anyhow!("the node answers {}", refusal.code))?;
    ensure!(!is_broker || cluster.brokers.iter().any(|it| it.broker_id == node), "the broker is fenced");
    ensure!(cluster.controller_id.known().is_some(), "the quorum has no leader");
    Ok(())
}
