//! A node's directories while a backup is restored into them: no node starts on a part, and a second try starts over.

use std::io;
use std::path::Path;

use kraftd_config::NodeConfig;
use kraftd_log::{Disk, DiskLock, unless_missing};
use kraftd_protocol::MetadataRecord;

use crate::error::StorageError;
use crate::format::{Format, Founding, create_durably};
use crate::survey::{Contents, RESTORING_FILE, check, contents, lock};
use crate::{identity, names};

/// Locked directories with no logs and no identity, for the caller to write logs into.
pub struct Restoring<'a> {
    disk: &'a dyn Disk,
    paths: Vec<&'a Path>,
    founding: Founding<'a>,
    _locks: Vec<DiskLock>,
}

impl<'a> Restoring<'a> {
    /// `None` if nothing is left to do. The cluster starts with `metadata`. Every check comes before the first write.
    pub fn begin(
        disk: &'a dyn Disk,
        config: &'a NodeConfig,
        format: &Format,
        metadata: &[MetadataRecord],
        rng: &mut fastrand::Rng,
        unix_ms: i64,
    ) -> Result<Option<Self>, StorageError> {
        let founding = Founding::new(config, format, metadata, rng, unix_ms)?;
        let paths = config.directories();
        let mut formatted = Vec::new();
        for &path in &paths {
            match contents(disk, path) {
                Ok(Contents::Formatted(identity)) => formatted.push((path, identity, is_marked(disk, path)?)),
                Ok(Contents::Missing | Contents::Empty) | Err(StorageError::Restoring { .. }) => {}
                Err(error) => return Err(error),
            }
        }
        if formatted.len() == paths.len() {
            check(disk, config)?;
            let ignore_formatted = format.ignore_formatted || formatted.iter().any(|(.., is_marked)| *is_marked);
            let (path, identity, _) = &formatted[0];
            Format { ignore_formatted, ..format.clone() }.check_may_keep(path, identity)?;
            return remove_marks(disk, &paths).map(|()| None);
        }
        if let Some((path, ..)) = formatted.iter().find(|(.., is_marked)| !is_marked) {
            return Err(StorageError::Options(format!(
                "{} is formatted, and a restore needs all of a node's directories empty. To add a directory to a node, \
                 use `kraftd storage format --ignore-formatted`.",
                path.display()
            )));
        }

        let mut locks = Vec::new();
        for &path in &paths {
            create_durably(disk, path).map_err(StorageError::io(path))?;
            locks.push(lock(disk, path)?);
        }
        for &path in &paths {
            start_over(disk, path).map_err(StorageError::io(path))?;
        }
        Ok(Some(Self { disk, paths, founding, _locks: locks }))
    }

    /// Gives the directories their identity. All logs must be durable.
    pub fn finish(self, rng: &mut fastrand::Rng) -> Result<(), StorageError> {
        for &path in &self.paths {
            self.founding.write(self.disk, path, rng).map_err(StorageError::io(path))?;
        }
        remove_marks(self.disk, &self.paths)
    }
}

fn is_marked(disk: &dyn Disk, path: &Path) -> Result<bool, StorageError> {
    Ok(disk.read(&path.join(RESTORING_FILE)).map_err(StorageError::io(path))?.is_some())
}

fn start_over(disk: &dyn Disk, path: &Path) -> io::Result<()> {
    let was_marked = disk.read(&path.join(RESTORING_FILE))?.is_some();
    unless_missing(disk.remove_file(&path.join(identity::FILE)))?;
    disk.replace(&path.join(RESTORING_FILE), b"Run `kraftd storage restore` again if it is not running.\n")?;
    for entry in disk.list(path)?.iter().filter(|it| was_marked && it.is_dir && names::parse(&it.name).is_some()) {
        let log = path.join(&entry.name);
        // Another of the node's directories may lie inside this one, under a name such as `disk-1`.
        if !disk.list(&log)?.iter().any(|file| [".lock", identity::FILE].contains(&file.name.as_str())) {
            disk.remove_dir_all(&log)?;
        }
    }
    disk.sync_dir(path)
}

fn remove_marks(disk: &dyn Disk, paths: &[&Path]) -> Result<(), StorageError> {
    paths.iter().try_for_each(|path| {
        let removed = unless_missing(disk.remove_file(&path.join(RESTORING_FILE)));
        removed.and_then(|_| disk.sync_dir(path)).map_err(StorageError::io(path))
    })
}
