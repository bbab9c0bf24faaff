//! `kraftd quorum add-controller` and `remove-controller` (KIP-853).

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use kraftd_protocol::describe_quorum_response::ReplicaState;
use kraftd_wire::{Endpoint, NodeId, Uuid};
use serde_json::json;

use crate::output::Output;
use crate::remote::quorum::Quorum;
use crate::remote::{Cluster, Target};

#[derive(Args)]
pub struct Addition {
    /// The controller's node.id [default: that in the file of --server-config or --command-config]
    #[arg(short = 'i', long, value_name = "ID", requires = "controller_endpoint")]
    controller_id: Option<i32>,
    /// Where the other voters reach it
    #[arg(long, value_name = "LISTENER://HOST:PORT", requires = "controller_id", value_parser = listener)]
    controller_endpoint: Option<(String, Endpoint)>,
    /// Its metadata directory's id [default: the one that the quorum knows it by]
    #[arg(short = 'd', long, value_name = "ID", allow_hyphen_values = true)]
    controller_directory_id: Option<Uuid>,
    /// Only show what would be done
    #[arg(long)]
    dry_run: bool,
}

#[derive(Args)]
pub struct Removal {
    /// The voter's node.id
    #[arg(short = 'i', long, value_name = "ID")]
    controller_id: i32,
    /// Its metadata directory's id [default: the one that the quorum knows it by]
    #[arg(short = 'd', long, value_name = "ID", allow_hyphen_values = true)]
    controller_directory_id: Option<Uuid>,
    /// Only show what would be done
    #[arg(long)]
    dry_run: bool,
}

fn listener(text: &str) -> Result<(String, Endpoint), &'static str> {
    let parsed = text.split_once("://").and_then(|(name, address)| Some((name.to_uppercase(), address.parse().ok()?)));
    let is_whole = |(name, endpoint): &(String, Endpoint)| !name.is_empty() && !endpoint.host.is_empty();
    parsed.filter(is_whole).ok_or("expected LISTENER://HOST:PORT, as in CONTROLLER://node-4:9093")
}

impl Addition {
    pub async fn run(self, cluster: &Cluster, target: &Target) -> Result<()> {
        let (id, (listener, endpoint)) = match self.controller_id.map(NodeId).zip(self.controller_endpoint) {
            Some(given) => given,
            None => from_file(target)?,
        };
        let quorum = dynamic_quorum(cluster).await?;
        ensure!(
            directories(&quorum.state.current_voters, id, None).is_empty(),
            "Node {id} is a voter already. If it has a new disk, remove it first."
        );
        let directory = match directories(&quorum.state.observers, id, self.controller_directory_id)[..] {
            [only] => only,
            [] => {
                bail!("Node {id} does not follow the quorum. Start it, and see `kraftd quorum describe --replication`.")
            }
            _ => bail!("Node {id} has followed the quorum with several disks. Give --controller-directory-id."),
        };
        if !self.dry_run {
            let cluster_id = &quorum.cluster_id;
            let added =
                cluster.ask_quorum(async |it| it.add_voter(cluster_id, id, directory, &listener, endpoint).await);
            added.await.with_context(|| format!("cannot add controller {id}"))?;
        }
        report(if self.dry_run { "Would add" } else { "Added" }, id, directory, self.dry_run, target.output)
    }
}

impl Removal {
    pub async fn run(self, cluster: &Cluster, output: Output) -> Result<()> {
        let id = NodeId(self.controller_id);
        let quorum = dynamic_quorum(cluster).await?;
        let [directory] = directories(&quorum.state.current_voters, id, self.controller_directory_id)[..] else {
            bail!("The quorum has no such voter. `kraftd quorum describe --replication` shows those that it has.");
        };
        if !self.dry_run {
            let removed = cluster.ask_quorum(async |it| it.remove_voter(&quorum.cluster_id, id, directory).await);
            removed.await.with_context(|| format!("cannot remove controller {id}"))?;
        }
        report(if self.dry_run { "Would remove" } else { "Removed" }, id, directory, self.dry_run, output)
    }
}

fn from_file(target: &Target) -> Result<(NodeId, (String, Endpoint))> {
    let advice = "Give the controller's file as --server-config, or give --controller-id and --controller-endpoint";
    let node = target.named_node().context(advice)?.context(advice)?;
    let listener = node.controller_listeners.first().and_then(|it| Some((it.name.clone(), it.advertised.clone()?)));
    let listener = listener.with_context(|| format!("Node {} lacks the controller role.", node.node_id))?;
    Ok((node.node_id, listener))
}

async fn dynamic_quorum(cluster: &Cluster) -> Result<Quorum> {
    let quorum = cluster.quorum().await?;
    ensure!(
        quorum.leader.replica_directory_id.known().is_some(),
        "The quorum is static. `kraftd features upgrade --feature kraft.version=1` makes it dynamic, for good."
    );
    Ok(quorum)
}

/// The directories with which node `id` is among `replicas`.
fn directories(replicas: &[ReplicaState], id: NodeId, wanted: Option<Uuid>) -> Vec<Uuid> {
    let directories = replicas.iter().filter(|it| it.replica_id == id).map(|it| it.replica_directory_id);
    directories.filter(|directory| wanted.is_none_or(|wanted| wanted == *directory)).collect()
}

fn report(verb: &str, id: NodeId, directory: Uuid, is_dry_run: bool, output: Output) -> Result<()> {
    let json = json!({"id": id.0, "directoryId": directory.to_string(), "dryRun": is_dry_run});
    Ok(output.either(format!("{verb} controller {id}, with the directory id {directory}."), &json)?)
}
