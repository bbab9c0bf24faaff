//! Restores one node: its share of the partitions, and the metadata.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use kraftd_config::NodeConfig;
use kraftd_directories::{Format, Restoring};
use kraftd_log::checkpoint::{self, OffsetFile};
use kraftd_log::{Checkpointed, Disk, LogError, Storage};
use kraftd_metadata::feature::ELR_VERSION;
use kraftd_wire::TopicPartition;

use super::metadata::{self, BROKER_EPOCH};
use super::plan::Plan;
use super::replica::Replica;
use crate::format::PartitionId;
use crate::reader::read;
use crate::{Archive, Error, Progress};

const OPEN_FILES: usize = 256;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Restored {
    pub replicas: usize,
    pub bytes: u64,
}

/// `None` if the directories were restored already.
pub async fn restore_node(
    archive: &Archive,
    plan: &Plan,
    disk: &Arc<dyn Disk>,
    config: &NodeConfig,
    format: &Format,
    rng: &mut fastrand::Rng,
    progress: &dyn Fn(Progress),
) -> Result<Option<Restored>, Error> {
    check(plan, config, format).map_err(|problem| Error::Refused(format!("{problem} Nothing was changed.")))?;
    let records = metadata::records(plan, format.level_of(ELR_VERSION) > 0);
    let restoring = match Restoring::begin(&**disk, config, format, &records, rng, plan.stamp.time_ms) {
        Ok(Some(restoring)) => restoring,
        Ok(None) => return Ok(None),
        Err(kraftd_directories::StorageError::FormattedForOtherCluster { path, found, given }) => {
            return Err(Error::Refused(format!(
                "{} belongs to cluster {found}, and this restore founds {given}. Use an empty directory. Nothing was changed.",
                path.display()
            )));
        }
        Err(error) => return Err(error.into()),
    };
    let restored = match config.roles.is_broker() {
        true => write_logs(archive, plan, disk, config, progress).await?,
        false => Restored::default(),
    };
    restoring.finish(rng)?;
    Ok(Some(restored))
}

fn check(plan: &Plan, config: &NodeConfig, format: &Format) -> Result<(), String> {
    let node = config.node_id;
    if format.cluster_id == plan.point.history.cluster_id {
        return Err(format!(
            "{} is the id of the cluster that was backed up, and the new one would pass for it. Give another, or none.",
            format.cluster_id
        ));
    }
    match (config.roles.is_broker(), plan.brokers.iter().any(|broker| broker.id == node)) {
        (true, false) => Err(format!("Node {node} is a broker, and --brokers leaves it out. Add it, on every node.")),
        (false, true) => Err(format!("Node {node} is no broker, and --brokers names it. Take it out, on every node.")),
        _ => Ok(()),
    }
}

async fn write_logs(
    archive: &Archive,
    plan: &Plan,
    disk: &Arc<dyn Disk>,
    config: &NodeConfig,
    progress: &dyn Fn(Progress),
) -> Result<Restored, Error> {
    let storage = Storage::new(disk.clone(), OPEN_FILES);
    let homes = homes(plan, config);
    let mut replicas = BTreeMap::new();
    for (id, (name, log_dir)) in &homes {
        let own = plan.topics[&*name.topic].settings.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        replicas.insert(*id, Replica::create(plan, *id, name, &storage, log_dir, &config.settings.topic(own))?);
    }
    let mut restored = Restored { replicas: homes.len(), bytes: 0 };
    let take = async |id, batches: Bytes| {
        restored.bytes += batches.len() as u64;
        replicas.get_mut(&id).map_or(Ok(()), |replica| replica.take(&batches))
    };
    read(archive, &plan.point, &homes.keys().copied().collect(), progress, take).await?;

    let mut closed = BTreeMap::<&Path, Vec<_>>::new();
    for (replica, (name, log_dir)) in replicas.into_values().zip(homes.into_values()) {
        closed.entry(log_dir).or_default().push((name, replica.finish()?));
    }
    for log_dir in &config.log_dirs {
        seal(&**disk, log_dir, &closed.remove(&**log_dir).unwrap_or_default())?;
    }
    Ok(restored)
}

/// This node's partitions, each with the log directory that has got the fewest bytes so far, the largest first.
fn homes<'a>(plan: &Plan, config: &'a NodeConfig) -> BTreeMap<PartitionId, (TopicPartition, &'a Path)> {
    let mut own = Vec::new();
    for (name, topic) in &plan.topics {
        for (index, _) in (0..).zip(&topic.replicas).filter(|(_, replicas)| replicas.contains(&config.node_id)) {
            let id = PartitionId { topic: topic.id, index };
            own.push((estimated_bytes(plan, id), id, TopicPartition::new(name.as_str(), index)));
        }
    }
    own.sort_by_key(|(bytes, ..)| std::cmp::Reverse(*bytes));
    let mut loads = Vec::from_iter(config.log_dirs.iter().map(|log_dir| (0u64, log_dir.as_path())));
    let home = |(bytes, id, name): (u64, _, _)| {
        let (load, log_dir) = loads.iter_mut().min().expect("a broker has a log directory");
        *load = load.saturating_add(bytes.max(1));
        (id, (name, *log_dir))
    };
    own.into_iter().map(home).collect()
}

/// A copy counts all that it has ever held, so retention is allowed for by the offsets.
fn estimated_bytes(plan: &Plan, id: PartitionId) -> u64 {
    plan.point.partitions.get(&id).map_or(0, |saved| {
        let kept = (saved.copy.end - saved.copy.start) as f64 / saved.copy.end.0.max(1) as f64;
        (saved.copy.bytes as f64 * kept) as u64
    })
}

/// Leaves the directory as a clean stop does, so that the node reads no log at its start.
fn seal(disk: &dyn Disk, log_dir: &Path, logs: &[(TopicPartition, Checkpointed)]) -> Result<(), LogError> {
    let write = |file: OffsetFile, offset: fn(&Checkpointed) -> _| {
        file.write(disk, log_dir, &logs.iter().map(|(name, known)| (name.clone(), offset(known))).collect())
    };
    write(OffsetFile::LogStarts, |known| known.log_start)?;
    write(OffsetFile::RecoveryPoints, |known| known.recovery_point)?;
    write(OffsetFile::HighWatermarks, |known| known.high_watermark)?;
    checkpoint::write_restored(disk, log_dir, BROKER_EPOCH)
}
