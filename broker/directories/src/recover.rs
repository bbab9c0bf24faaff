//! The way out for a quorum whose majority has lost its disks.

use std::path::PathBuf;
use std::sync::Arc;

use kraftd_config::NodeConfig;
use kraftd_log::{Disk, Storage, unless_missing};
use kraftd_raft::{Guarded, METADATA_DIRECTORY, ReplicaKey, SnapshotId, Voter};
use kraftd_wire::{LeaderEpoch, Offset};

use crate::error::StorageError;
use crate::inspect::inspect;
use crate::offline;

const OPEN_FILES: usize = 16;

/// The epoch of the last record of a node's metadata log, and the offset after it. Of two, the greater is the more
/// complete. It changes nothing.
pub fn metadata_log_end(disk: &dyn Disk, config: &NodeConfig) -> Result<(LeaderEpoch, Offset), StorageError> {
    let dir = config.metadata_log_dir.join(METADATA_DIRECTORY);
    let mut end = (LeaderEpoch(0), Offset(0));
    let Some(files) = unless_missing(disk.list(&dir)).map_err(StorageError::io(&dir))? else { return Ok(end) };
    for id in files.iter().filter_map(|file| SnapshotId::from_file_name(&file.name)) {
        end = end.max((id.epoch, id.end_offset));
    }
    offline::for_each_batch(disk, &dir, |batch| end = end.max((batch.leader_epoch(), batch.next_offset())))
        .map_err(StorageError::io(&dir))?;
    Ok(end)
}

/// How far a node saw its metadata log committed, and whether it has stopped because the quorum lacks some of that.
pub fn metadata_guard(disk: &dyn Disk, config: &NodeConfig) -> Result<Guarded, StorageError> {
    kraftd_raft::guarded(disk, &config.metadata_log_dir).map_err(StorageError::io(&config.metadata_log_dir))
}

/// Makes this stopped controller the only voter, from the epoch that is returned.
pub fn recover_quorum(
    disk: &Arc<dyn Disk>,
    config: &NodeConfig,
    rng: &mut fastrand::Rng,
    unix_ms: i64,
) -> Result<LeaderEpoch, StorageError> {
    let refuse = |problem: &str| Err(StorageError::Options(format!("{problem} Nothing was changed.")));
    if !config.roles.is_controller() {
        return refuse("process.roles is broker. Give this node the controller role and a controller listener first.");
    }
    if !config.voters.is_empty() {
        return refuse(
            "The new quorum is dynamic, but controller.quorum.voters is set. Replace it by \
             controller.quorum.bootstrap.servers, on every node.",
        );
    }
    let locked = inspect(&**disk, config, rng)?;
    if metadata_log_end(&**disk, config)?.1 == Offset(0) {
        return refuse(
            "This node's metadata log is empty, and a quorum founded from it would make the brokers discard every \
             partition. Use a node that has kept its disk.",
        );
    }
    let listeners = config.controller_listeners.iter().filter_map(|it| Some((it.name.clone(), it.advertised.clone()?)));
    let voter = Voter::new(ReplicaKey { id: config.node_id, directory_id: locked.metadata.id }, listeners.collect());
    let path = &locked.metadata.path;
    kraftd_raft::found_anew(&Storage::new(disk.clone(), OPEN_FILES), path, voter, unix_ms)
        .map_err(|error| StorageError::Options(format!("The quorum was not founded anew: {error}")))
}

/// Lets this stopped node follow a quorum that lacks metadata which it saw committed. Gives the folder to which its own
/// copy was moved, if it had one. A quorum's only voter is refused, unless another node has `founded_anew`.
pub fn accept_metadata_loss(
    disk: &Arc<dyn Disk>,
    config: &NodeConfig,
    founded_anew: bool,
    rng: &mut fastrand::Rng,
    unix_ms: i64,
) -> Result<Option<PathBuf>, StorageError> {
    let locked = inspect(&**disk, config, rng)?;
    let path = &locked.metadata.path;
    let may_vote = config.roles.is_controller();
    let configured: Vec<_> = config.voters.keys().copied().collect();
    let storage = Storage::new(disk.clone(), OPEN_FILES);
    if may_vote && !founded_anew && kraftd_raft::is_only_voter(&storage, path, config.node_id, &configured, unix_ms) {
        return Err(StorageError::Options(
            "This node is the only voter, so its log is the quorum's, and was kept. Run this on the nodes that are to \
             follow it. If the quorum has been founded anew on another node, add --founded-anew."
                .to_owned(),
        ));
    }
    kraftd_raft::accept_loss(&**disk, path, may_vote, unix_ms)
        .map_err(|error| StorageError::Interrupted(error.to_string()))
}
