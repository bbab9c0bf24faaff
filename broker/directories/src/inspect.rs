//! The look at its directories with which a node starts.

use std::path::{Path, PathBuf};

use bytes::Bytes;
use kraftd_config::NodeConfig;
use kraftd_log::{Disk, DiskLock};
use kraftd_metadata::Image;
use kraftd_wire::Uuid;

use crate::error::StorageError;
use crate::identity::Identity;
use crate::offline::bootstrap_records;
use crate::survey::{Survey, lock};

/// A formatted directory.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Directory {
    pub path: PathBuf,
    pub id: Uuid,
}

/// Directories that belong to this node, and are locked for it.
pub struct Inspected {
    pub cluster_id: String,
    pub metadata: Directory,
    /// The entries of `log.dirs` that can be used, in their order there. Empty without the broker role.
    pub logs: Vec<Directory>,
    /// The entries of `log.dirs` that cannot.
    pub offline: Vec<PathBuf>,
    /// What a new cluster's first controller writes. Empty if formatting left none, or without the controller role.
    pub bootstrap_records: Vec<Bytes>,
    /// The metadata at the end of the log, committed or not.
    pub last_image: Image,
    /// To be held for as long as the node runs.
    pub locks: Vec<DiskLock>,
}

/// Checks that the directories of `config` are formatted, for this node and for one cluster, and locks them.
pub fn inspect(disk: &dyn Disk, config: &NodeConfig, rng: &mut fastrand::Rng) -> Result<Inspected, StorageError> {
    let Survey { formatted, mut failed, .. } = Survey::of_formatted(disk, config)?;
    let (last_image, obstacles) = crate::takeover::review(disk, config)?;
    if !obstacles.is_empty() {
        return Err(StorageError::Takeover(obstacles));
    }
    let cluster_id = formatted.first().expect("the metadata directory is formatted by now").1.cluster_id.clone();
    let bootstrap_records =
        if config.roles.is_controller() { bootstrap_records(disk, &config.metadata_log_dir)? } else { Vec::new() };

    let mut directories = Vec::new();
    let mut locks = Vec::new();
    for (path, identity) in formatted {
        match claim(disk, path, identity, rng) {
            Ok((directory, lock)) => {
                directories.push(directory);
                locks.push(lock);
            }
            Err(error @ StorageError::Io { .. }) if path != config.metadata_log_dir => failed.push((path, error)),
            Err(error) => return Err(error),
        }
    }

    let log_dirs = config.log_dirs.iter().filter(|_| config.roles.is_broker());
    let logs: Vec<Directory> =
        log_dirs.filter_map(|path| directories.iter().find(|directory| directory.path == *path).cloned()).collect();
    if config.roles.is_broker() && logs.is_empty() {
        return Err(failed.swap_remove(0).1);
    }
    for (_, error) in &failed {
        tracing::error!("{error} Its partitions stay offline.");
    }
    let offline = failed.into_iter().map(|(path, _)| path.to_owned()).collect();
    Ok(Inspected {
        cluster_id,
        metadata: directories.swap_remove(0),
        logs,
        offline,
        bootstrap_records,
        last_image,
        locks,
    })
}

/// Locks a directory, and gives it an id if it was formatted before there were any.
fn claim(
    disk: &dyn Disk,
    path: &Path,
    identity: Identity,
    rng: &mut fastrand::Rng,
) -> Result<(Directory, DiskLock), StorageError> {
    let lock = lock(disk, path)?;
    let id = identity.directory_id.unwrap_or_else(|| Uuid::random(rng));
    if identity.directory_id.is_none() {
        Identity { directory_id: Some(id), ..identity }.write(disk, path).map_err(StorageError::io(path))?;
    }
    Ok((Directory { path: path.to_owned(), id }, lock))
}
