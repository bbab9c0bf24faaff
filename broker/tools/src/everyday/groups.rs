//! `kraftd groups`.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand};
use kraftd_client::admin::{Mark, printable};
use kraftd_wire::Offset;
use serde_json::json;

use super::reset::Reset;
use crate::output::{Output, Table, count, fail_if_any, note, row};
use crate::progress;
use crate::remote::groups::Group;
use crate::remote::{Cluster, View};

#[derive(Subcommand)]
pub enum Action {
    /// List the groups and their states
    List,
    /// Show how far groups have read each partition, and who reads it
    #[command(visible_alias = "lag")]
    Describe(Describe),
    /// Show the members of a streams group and their tasks
    Tasks {
        /// The application's id
        #[arg(long)]
        group: String,
    },
    /// Move the offsets of a group that has no members. Without --execute it only shows them
    #[command(alias = "reset-offsets")]
    Reset(Reset),
    /// Delete a group that has no members, with its offsets
    Delete {
        /// The group's id
        #[arg(long)]
        group: String,
    },
}

#[derive(Args)]
pub struct Describe {
    /// A group's id; may be repeated [default: all]
    #[arg(long)]
    group: Vec<String>,
    /// Every group
    #[arg(long, conflicts_with = "group")]
    all_groups: bool,
    /// Show the members and their partitions in place of the offsets
    #[arg(long)]
    members: bool,
}

impl Action {
    pub async fn run(self, cluster: &Cluster, output: Output) -> Result<()> {
        match self {
            Self::List => {
                let brokers = Vec::from_iter(cluster.view_of(&[], false).await?.brokers.into_keys());
                let (groups, failures) = cluster.list_groups(&brokers).await;
                let mut table = Table::new(&["group", "type", "state", "coordinator"]);
                for (coordinator, it) in groups {
                    row!(table, it.group_id, it.group_type, it.group_state, coordinator.0);
                }
                table.print(output, "No group was found.")?;
                fail_if_any(&failures)
            }
            Self::Describe(flags) => flags.run(cluster, output).await,
            Self::Tasks { group } => super::tasks::show(cluster, &group, output).await,
            Self::Reset(flags) => flags.run(cluster, output).await,
            Self::Delete { group } => {
                let delete = async || {
                    let coordinator = cluster.coordinator(&group).await?;
                    Ok(cluster.ask_broker(coordinator, async |it| it.delete_group(&group).await).await??)
                };
                cluster.patiently(delete).await.with_context(|| format!("cannot delete the group {group:?}"))?;
                Ok(output.either(format!("Deleted the group {group}."), &json!({"deleted": [group]}))?)
            }
        }
    }
}

/// Finds a group, waiting for its coordinator if need be.
pub(super) async fn find(cluster: &Cluster, id: &str) -> Result<Group> {
    let found = cluster.patiently(async || cluster.group(id, cluster.coordinator(id).await?).await).await;
    found.with_context(|| format!("cannot describe the group {id:?}"))
}

impl Describe {
    async fn run(self, cluster: &Cluster, output: Output) -> Result<()> {
        let view = cluster.view().await?;
        let mut groups = Vec::new();
        let mut failures = Vec::new();
        for id in &self.group {
            let group = find(cluster, id).await?;
            ensure!(
                group.state != "Dead",
                "There is no group {id:?}, or its kind is turned off. See `kraftd groups list` and `kraftd features describe`."
            );
            groups.push(group);
        }
        if self.group.is_empty() {
            let listed;
            (listed, failures) = cluster.list_groups(&Vec::from_iter(view.brokers.keys().copied())).await;
            for (done, (coordinator, it)) in listed.iter().enumerate() {
                if done >= 100 {
                    let text = format!("Described {done} of {}", count(listed.len(), "group"));
                    progress::part(done as u64, listed.len() as u64, text);
                }
                match cluster.group(&it.group_id, *coordinator).await {
                    Ok(group) if group.state == "Dead" && it.group_type == "share" => {
                        failures.push(format!("the share group {:?} is gone, or share.version is 0", it.group_id));
                    }
                    Ok(group) => groups.push(group),
                    Err(error) => failures.push(format!("cannot describe the group {:?}: {error:#}", it.group_id)),
                }
            }
        }
        if self.members {
            members(&groups).print(output, "There are no members.")?;
        } else {
            lag(cluster, &view, &groups, &mut failures).await.print(output, "No offset has been committed.")?;
            for group in groups.iter().filter(|it| it.state != "Stable" && output == Output::Table) {
                note(format!("The group {} is {}.", printable(&group.id), group.state));
            }
        }
        fail_if_any(&failures)
    }
}

fn members(groups: &[Group]) -> Table {
    let mut table = Table::new(&["group", "state", "consumerId", "host", "clientId", "partitions"]);
    for group in groups {
        for it in &group.members {
            let assigned = Vec::from_iter(it.assigned.iter().map(ToString::to_string));
            row!(table, group.id, group.state, it.id, it.host, it.client_id, assigned);
        }
    }
    table
}

async fn lag(cluster: &Cluster, view: &View, groups: &[Group], failures: &mut Vec<String>) -> Table {
    let read_by = |group| BTreeSet::from_iter(Group::owners(group).into_keys().chain(group.committed.keys()));
    let existing = groups.iter().flat_map(read_by).filter(|name| view.partition(name).is_ok());
    let ends = cluster.offsets(view, BTreeSet::from_iter(existing), Mark::HighWatermark).await;
    failures.extend(ends.failure.map(|error| format!("some lags are not known: {error:#}")));
    let mut table = Table::new(&[
        "group",
        "topic",
        "partition",
        "currentOffset",
        "logEndOffset",
        "lag",
        "consumerId",
        "host",
        "clientId",
    ]);
    for group in groups {
        let owners = group.owners();
        for name in read_by(group) {
            let at = group.committed.get(name);
            let end = ends.offsets.get(name);
            let owner = owners.get(name);
            let lag = group.share_lag(name).or(end.zip(at).map(|(end, at)| *end - *at));
            let [at, end] = [at, end].map(|offset| offset.map(|Offset(number)| number));
            let id = owner.map(|it| &it.id);
            let host = owner.map(|it| &it.host);
            let client = owner.map(|it| &it.client_id);
            row!(table, group.id, &*name.topic, name.partition, at, end, lag, id, host, client);
        }
    }
    table
}
