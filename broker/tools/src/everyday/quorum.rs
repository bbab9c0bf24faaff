//! `kraftd quorum`, with the output of `kafka-metadata-quorum.sh`.

use anyhow::Result;
use clap::Subcommand;
use kraftd_client::admin::printable;
use kraftd_protocol::describe_quorum_response::ReplicaState;
use kraftd_wire::Endpoint;
use serde_json::{Value, json};

use super::voters::{Addition, Removal};
use crate::output::{Output, Table, row};
use crate::remote::quorum::Quorum;
use crate::remote::{Cluster, Target};

#[derive(Subcommand)]
pub enum Action {
    /// Show the leader, the voters and the observers
    Describe {
        /// A summary, which is the default
        #[arg(long)]
        status: bool,
        /// How far each replica of the metadata log has come
        #[arg(long, conflicts_with = "status")]
        replication: bool,
        /// Times as ages
        #[arg(long, requires = "replication")]
        human_readable: bool,
    },
    /// Make a voter of a controller that has caught up. The quorum must be dynamic
    AddController(Addition),
    /// Take a voter out of a dynamic quorum
    RemoveController(Removal),
}

impl Action {
    pub async fn run(self, cluster: &Cluster, target: &Target) -> Result<()> {
        let output = target.output;
        match self {
            Self::Describe { replication: false, .. } => status(&cluster.quorum().await?, output),
            Self::Describe { human_readable, .. } => {
                let table = replicas(&cluster.quorum().await?, human_readable && output == Output::Table);
                Ok(output.either(table.text(capitalised), &table.json())?)
            }
            Self::AddController(flags) => flags.run(cluster, target).await,
            Self::RemoveController(flags) => flags.run(cluster, output).await,
        }
    }
}

fn capitalised(name: &str) -> String {
    name[..1].to_uppercase() + &name[1..]
}

fn status(quorum: &Quorum, output: Output) -> Result<()> {
    let state = &quorum.state;
    let last = state.current_voters.iter().min_by_key(|it| it.log_end_offset);
    let listed = |replicas: &[ReplicaState]| Value::from_iter(replicas.iter().map(|replica| member(quorum, replica)));
    let fields = [
        ("clusterId", json!(quorum.cluster_id)),
        ("leaderId", json!(state.leader_id.0)),
        ("leaderEpoch", json!(state.leader_epoch.0)),
        ("highWatermark", json!(state.high_watermark.0)),
        ("maxFollowerLag", json!(last.map_or(0, |it| quorum.lag(it)))),
        ("maxFollowerLagTimeMs", json!(last.map_or(0, |it| quorum.age_ms(it.last_caught_up_timestamp).unwrap_or(-1)))),
        ("currentVoters", listed(&state.current_voters)),
        ("currentObservers", listed(&state.observers)),
    ];
    let line = |(name, value): &(&str, Value)| {
        format!("{:24}{}", capitalised(name) + ":", value.as_str().map_or_else(|| spaced(value), printable))
    };
    Ok(output.either(Vec::from_iter(fields.iter().map(line)).join("\n"), &Value::from_iter(fields))?)
}

fn member(quorum: &Quorum, replica: &ReplicaState) -> Value {
    let mut member = json!({"id": replica.replica_id.0});
    if let Some(id) = replica.replica_directory_id.known() {
        member["directoryId"] = json!(id.to_string());
    }
    if let Some(node) = quorum.nodes.iter().find(|it| it.node_id == replica.replica_id && !it.listeners.is_empty()) {
        let listeners = node.listeners.iter();
        member["endpoints"] =
            listeners.map(|it| format!("{}://{}", it.name, Endpoint::new(&it.host, it.port))).collect();
    }
    member
}

/// A list of members as Kafka prints it: with blanks, and each id first.
fn spaced(value: &Value) -> String {
    match value {
        Value::Array(items) => format!("[{}]", Vec::from_iter(items.iter().map(spaced)).join(", ")),
        Value::Object(member) => {
            let field = |key: &str| Some(format!("\"{key}\": {}", spaced(member.get(key)?)));
            format!(
                "{{{}}}",
                Vec::from_iter(["id", "directoryId", "endpoints"].into_iter().filter_map(field)).join(", ")
            )
        }
        other => other.to_string(),
    }
}

fn replicas(quorum: &Quorum, as_ages: bool) -> Table {
    let mut table = Table::new(&[
        "nodeId",
        "directoryId",
        "logEndOffset",
        "lag",
        "lastFetchTimestamp",
        "lastCaughtUpTimestamp",
        "status",
    ]);
    let time = |ms| quorum.age_ms(ms).filter(|_| as_ages).map_or(json!(ms), |age| json!(format!("{age} ms ago")));
    let state = &quorum.state;
    let others = state.current_voters.iter().map(|it| (it, "Follower"));
    let others = others.chain(state.observers.iter().map(|it| (it, "Observer")));
    for (it, status) in [(&quorum.leader, "Leader")].into_iter().chain(others.filter(|(it, _)| **it != quorum.leader)) {
        let directory = it.replica_directory_id.to_string();
        let end = it.log_end_offset.0;
        let fetched = time(it.last_fetch_timestamp);
        let caught_up = time(it.last_caught_up_timestamp);
        row!(table, it.replica_id.0, directory, end, quorum.lag(it), fetched, caught_up, status);
    }
    table
}
