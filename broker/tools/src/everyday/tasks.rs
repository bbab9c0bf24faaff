//! `kraftd groups tasks`: what the members of a streams group do.

use anyhow::{Context, Result};
use kraftd_protocol::streams_group_describe_response::TaskIds;

use crate::output::{Output, Table, row};
use crate::remote::Cluster;

/// As Kafka Streams names tasks in its log.
fn names(lists: &[TaskIds]) -> Vec<String> {
    let of = |list: &TaskIds| Vec::from_iter(list.partitions.iter().map(|it| format!("{}_{it}", list.subtopology_id)));
    lists.iter().flat_map(of).collect()
}

pub(super) async fn show(cluster: &Cluster, id: &str, output: Output) -> Result<()> {
    let describe = async || {
        let coordinator = cluster.coordinator(id).await?;
        Ok(cluster.ask_broker(coordinator, async |it| it.describe_streams_group(id).await).await??)
    };
    let group = cluster.patiently(describe).await.with_context(|| format!("cannot describe the group {id:?}"))?;
    let group =
        group.with_context(|| format!("There is no streams group {id:?}. `kraftd groups list` shows the types."))?;
    let mut table = Table::new(&["state", "member", "process", "clientId", "active", "standby", "targetActive"]);
    for it in &group.members {
        let active = names(&it.assignment.active_tasks);
        let standby = names(&it.assignment.standby_tasks);
        let target = names(&it.target_assignment.active_tasks);
        row!(table, group.group_state, it.member_id, it.process_id, it.client_id, active, standby, target);
    }
    Ok(table.print(output, "There are no members.")?)
}
