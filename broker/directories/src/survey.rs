//! What a node's directories hold, and whether they belong together. Nothing here writes, except to take a lock.

use std::io;
use std::path::Path;

use kraftd_config::NodeConfig;
use kraftd_log::{DirEntry, Disk, DiskLock, unless_missing};
use kraftd_raft::{METADATA_DIRECTORY, SnapshotId};

use crate::error::StorageError;
use crate::identity::{self, Identity};

/// In a directory from the first write of a restore until all of the node's directories have their identity.
pub(crate) const RESTORING_FILE: &str = "kraftd-restoring";

/// The state of one directory.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Contents {
    Missing,
    /// No logs. There may be `lost+found`, or what an interrupted format left.
    Empty,
    Formatted(Identity),
}

/// Looks at one directory.
pub fn contents(disk: &dyn Disk, path: &Path) -> Result<Contents, StorageError> {
    let failed = StorageError::io(path);
    let Some(entries) = unless_missing(disk.list(path)).map_err(&failed)? else { return Ok(Contents::Missing) };
    let file = path.join(identity::FILE);
    if let Some(bytes) = disk.read(&file).map_err(&failed)? {
        let identity = Identity::parse(&bytes).map_err(|reason| StorageError::Damaged { path: file, reason })?;
        return Ok(Contents::Formatted(identity));
    }
    if entries.iter().any(|entry| entry.name == RESTORING_FILE) {
        return Err(StorageError::Restoring { path: path.to_owned() });
    }
    for entry in entries {
        if is_log(disk, path, &entry).map_err(&failed)? {
            return Err(StorageError::LogsWithoutIdentity { path: path.to_owned(), example: entry.name });
        }
    }
    Ok(Contents::Empty)
}

fn is_log(disk: &dyn Disk, parent: &Path, entry: &DirEntry) -> io::Result<bool> {
    let suffix = entry.name.rsplit_once('-').filter(|_| entry.is_dir).map(|(_, suffix)| suffix);
    if !suffix.is_some_and(|suffix| suffix.parse::<u32>().is_ok() || ["delete", "future", "stray"].contains(&suffix)) {
        return Ok(false);
    }
    let bootstrap = SnapshotId::BOOTSTRAP.file_name();
    let files = disk.list(&parent.join(&entry.name))?;
    // A node's other directory may lie inside this one, under a name such as `disk-1`.
    let is_directory_root = files.iter().any(|file| file.name == identity::FILE);
    Ok(!is_directory_root && files.iter().any(|file| !file.name.starts_with(&bootstrap)))
}

/// Checks that the formatted directories of `config` belong to its node, and to one cluster.
pub fn check(disk: &dyn Disk, config: &NodeConfig) -> Result<(), StorageError> {
    Survey::new(disk, config).map(drop)
}

/// As [`check`], and none may be empty.
pub fn check_formatted(disk: &dyn Disk, config: &NodeConfig) -> Result<(), StorageError> {
    Survey::of_formatted(disk, config).map(drop)
}

/// All of a node's directories, the metadata log's first within each kind.
#[derive(Default)]
pub(crate) struct Survey<'a> {
    pub formatted: Vec<(&'a Path, Identity)>,
    pub unformatted: Vec<&'a Path>,
    /// Data directories that cannot be read. A node runs without them.
    pub failed: Vec<(&'a Path, StorageError)>,
}

impl<'a> Survey<'a> {
    pub fn of_formatted(disk: &dyn Disk, config: &'a NodeConfig) -> Result<Self, StorageError> {
        let survey = Self::new(disk, config)?;
        match survey.unformatted.first() {
            Some(path) => {
                Err(StorageError::Unformatted { path: path.to_path_buf(), others_are: !survey.formatted.is_empty() })
            }
            None => Ok(survey),
        }
    }

    pub fn new(disk: &dyn Disk, config: &'a NodeConfig) -> Result<Self, StorageError> {
        let mut survey = Self::default();
        for path in config.directories() {
            match contents(disk, path) {
                Ok(Contents::Formatted(identity)) => {
                    survey.check_fits(path, &identity, config)?;
                    check_holds_no_metadata_log(disk, path, config)?;
                    survey.formatted.push((path, identity));
                }
                Ok(Contents::Missing | Contents::Empty) => survey.unformatted.push(path),
                Err(error @ StorageError::Io { .. }) if path != config.metadata_log_dir => {
                    survey.failed.push((path, error));
                }
                Err(error) => return Err(error),
            }
        }
        Ok(survey)
    }

    fn check_fits(&self, path: &Path, identity: &Identity, config: &NodeConfig) -> Result<(), StorageError> {
        let path = path.to_owned();
        if identity.node_id != config.node_id {
            return Err(StorageError::OtherNode { path, found: identity.node_id, configured: config.node_id });
        }
        for (other_path, other) in &self.formatted {
            let other_path = other_path.to_path_buf();
            if other.cluster_id != identity.cluster_id {
                let found = identity.cluster_id.clone();
                let other = other.cluster_id.clone();
                return Err(StorageError::MixedClusters { path, found, other_path, other });
            }
            if let Some(id) = identity.directory_id.filter(|id| other.directory_id == Some(*id)) {
                return Err(StorageError::SameDirectory { path, other_path, id });
            }
        }
        Ok(())
    }
}

/// A voter that lost sight of its log, through a reordered `log.dirs`, would vote as if it had none.
fn check_holds_no_metadata_log(disk: &dyn Disk, path: &Path, config: &NodeConfig) -> Result<(), StorageError> {
    if path != config.metadata_log_dir && disk.list(&path.join(METADATA_DIRECTORY)).is_ok() {
        let configured = config.metadata_log_dir.clone();
        return Err(StorageError::MisplacedMetadataLog { path: path.to_owned(), configured });
    }
    Ok(())
}

/// Keeps other nodes, Apache Kafka's too, out of a directory.
pub(crate) fn lock(disk: &dyn Disk, path: &Path) -> Result<DiskLock, StorageError> {
    disk.lock(&path.join(".lock")).map_err(|cause| match cause.kind() {
        io::ErrorKind::WouldBlock => StorageError::Locked { path: path.to_owned() },
        _ => StorageError::io(path)(cause),
    })
}
