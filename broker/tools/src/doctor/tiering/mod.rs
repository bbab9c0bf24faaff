//! Tiered storage: whether its metadata is there, copies are made, and what was copied can be read.

mod copies;
mod reads;
mod topics;

use std::time::Duration;

use anyhow::Result;
use futures::future::join3;
use kraftd_client::admin::Resource;
use kraftd_config::BrokerConfig;
use kraftd_config::broker::{REMOTE_LOG_MANAGER_TASK_INTERVAL_MS, REMOTE_LOG_STORAGE_SYSTEM_ENABLE};
use kraftd_wire::{NodeId, millis};

use super::{Examination, Finding, Kind};
use crate::output::count;
use crate::remote::Partition;

const METADATA_TOPIC: &str = "__remote_log_metadata";

pub async fn check(it: &Examination<'_>) -> Vec<Finding> {
    let Some(&broker) = it.reachable.first() else { return Vec::new() };
    let has_metadata = it.view.topics.contains_key(METADATA_TOPIC);
    let interval = match copy_interval(it, broker).await {
        Ok(Some(interval)) => interval,
        Err(error) if has_metadata => return vec![Finding::not_checked("Tiered storage", error)],
        _ => return Vec::new(),
    };
    let tiered = match topics::tiered(it).await {
        Ok(tiered) if tiered.is_empty() => return Vec::new(),
        Ok(tiered) => tiered,
        Err(error) => return vec![Finding::not_checked("Tiered storage", error)],
    };
    let (metadata, copies, reads) =
        join3(metadata(it), copies::check(it, &tiered, interval), reads::check(it, &tiered)).await;
    // The topic is also absent from the view of a user who may not describe it, so alone that means nothing.
    let is_stalled = copies.as_ref().is_some_and(|finding| finding.kind == Kind::TieringStalled);
    let absent = (is_stalled && !has_metadata).then(|| {
        Finding::new(
            Kind::TieringMetadataUnavailable,
            format!("The topic {METADATA_TOPIC} does not exist, or this user may not describe it."),
            "Brokers record each copy there, and create it once as many of them run as it has replicas.",
            "Start more brokers, or lower rlmm.config.remote.log.metadata.topic.replication.factor and .min.isr.",
        )
    });
    [metadata, absent, copies, reads].into_iter().flatten().collect()
}

/// How often a leader looks for segments to copy. `None` while tiered storage is off.
async fn copy_interval(it: &Examination<'_>, broker: NodeId) -> Result<Option<Duration>> {
    let keys = [REMOTE_LOG_STORAGE_SYSTEM_ENABLE.name(), REMOTE_LOG_MANAGER_TASK_INTERVAL_MS.name()];
    let settings = it.cluster.settings(&[Resource::Broker(broker)], Some(&keys)).await?;
    let config =
        BrokerConfig::from_pairs(settings.into_values().flatten().filter_map(|it| Some((it.name, it.value?))))?;
    Ok(config.get(REMOTE_LOG_STORAGE_SYSTEM_ENABLE).then(|| millis(config.get(REMOTE_LOG_MANAGER_TASK_INTERVAL_MS))))
}

async fn metadata(it: &Examination<'_>) -> Option<Finding> {
    let (name, topic) = it.view.topics.get_key_value(METADATA_TOPIC)?;
    // The check of followers reports a setting that cannot be read.
    let min_isr =
        it.cluster.min_isrs([name].into_iter()).await.ok().and_then(|all| all.get(name).copied()).unwrap_or(1);
    let is_down = |it: &&Partition| it.leader.is_none() || it.isr.len() < min_isr.min(it.replicas.len());
    let down = Vec::from_iter(topic.partitions.iter().filter(is_down));
    let finding = Finding::new(
        Kind::TieringMetadataUnavailable,
        format!(
            "Tiered storage cannot record copies in {} of {METADATA_TOPIC}. Local disks will fill, and a broker that \
             starts may not find tiered records.",
            count(down.len(), "partition")
        ),
        "They have no leader, or fewer replicas in sync than min.insync.replicas.",
        "Bring their replicas back, as the other findings say. Never delete that topic: it lists what the store holds.",
    );
    (!down.is_empty()).then(|| finding.partitions(down.iter().map(|partition| &partition.name)))
}
