//! A run in which disks fill and nothing else goes wrong, so that all that a full cluster promises can be demanded.

use std::sync::Arc;
use std::time::Duration;

use kraftd_wire::NodeId;
use tracing::info;

use crate::checks::{self, Event, Invariant};
use crate::cluster::Cluster;
use crate::volumes::Filler;
use crate::workload;

/// For a full broker to get out of the way. It is far below `replica.lag.time.max.ms`, which would do that too.
const PROMPTLY: Duration = Duration::from_secs(10);
/// For what takes a restart, or a client's retries.
const LIMIT: Duration = Duration::from_secs(40);
/// More than were in flight when the disk filled.
const WRITES: u64 = 100;

pub async fn fill_disks(cluster: &Arc<Cluster>) {
    if let Err(detail) = fill_one_and_then_all(cluster).await {
        cluster.findings.violate(Invariant::FullDisksStopOnlyProducers, detail);
    }
    cluster.machines.values().for_each(|machine| machine.volumes.make_room());
}

async fn fill_one_and_then_all(cluster: &Arc<Cluster>) -> Result<(), String> {
    let all_in_sync = || cluster.plan.brokers.iter().try_for_each(|broker| checks::is_in_sync(cluster, *broker));
    workload::create_doomed_topic(cluster).await;
    cluster.executor.sleep(PROMPTLY).await;
    cluster.eventually(LIMIT, all_in_sync).await?;

    let leader = cluster.quorum.lock().leaders().pop().ok_or("no partition has a leader")?;
    fill(cluster, leader);
    let writes = cluster.findings.reached().count(Event::RecordAcknowledged) + WRITES;
    cluster.eventually(PROMPTLY, || is_aside(cluster, leader)).await?;
    cluster.eventually(LIMIT, || has_acknowledged(cluster, writes)).await?;
    cluster.machines[&leader].volumes.make_room();
    cluster.eventually(LIMIT, all_in_sync).await?;

    cluster.machines.keys().for_each(|id| fill(cluster, *id));
    cluster.executor.sleep(PROMPTLY).await;
    cluster.eventually(LIMIT, || is_served(cluster)).await?;
    cluster.kill(leader);
    cluster.start(leader);
    cluster.eventually(LIMIT, || is_served(cluster)).await?;
    let deleting = cluster.executor.within(LIMIT, workload::delete_doomed_topic(cluster));
    Ok(deleting.await.ok_or("a topic cannot be deleted while every disk is full")?)
}

fn fill(cluster: &Cluster, id: NodeId) {
    info!("The disks of node {id} fill");
    let machine = &cluster.machines[&id];
    machine.volumes.fill_both(&machine.disk, Filler::Once);
}

fn is_aside(cluster: &Cluster, id: NodeId) -> Result<(), String> {
    for topic in cluster.quorum.lock().image().topics() {
        if let Some((index, state)) = topic.partitions().find(|(_, state)| state.isr.contains(&id)) {
            return Err(format!("the full broker {id} is in the ISR of {}-{index}: {state:?}", topic.name));
        }
    }
    Ok(())
}

fn has_acknowledged(cluster: &Cluster, wanted: u64) -> Result<(), String> {
    let missing = wanted.saturating_sub(cluster.findings.reached().count(Event::RecordAcknowledged));
    if missing == 0 { Ok(()) } else { Err(format!("with one broker full, {missing} of {WRITES} writes wait")) }
}

/// Whether every node is ready, and every partition has a leader to read from.
fn is_served(cluster: &Cluster) -> Result<(), String> {
    for (id, machine) in &cluster.machines {
        let readiness = machine.node().map_or(Err("not running"), |node| node.readiness());
        readiness.map_err(|why| format!("with every disk full, node {id} is {why}"))?;
    }
    for topic in cluster.quorum.lock().image().topics() {
        if let Some((index, state)) = topic.partitions().find(|(_, state)| state.leader.known().is_none()) {
            return Err(format!("with every disk full, {}-{index} has no leader: {state:?}", topic.name));
        }
    }
    Ok(())
}
