//! Replicas that a broker has set aside, because the metadata does not know them.

use std::io;
use std::path::{Path, PathBuf};

use kraftd_log::{Disk, unless_missing};
use kraftd_wire::{TopicPartition, Uuid};

use crate::names::{self, Aside};

/// A directory whose name ends in `-stray`.
#[derive(Debug, Clone)]
pub struct Stray {
    pub name: TopicPartition,
    pub path: PathBuf,
    /// Its files of records, oldest first.
    pub segments: Vec<PathBuf>,
    /// Their size.
    pub bytes: u64,
}

impl Stray {
    /// `None` if there is no stray at `path`.
    pub fn at(disk: &dyn Disk, path: &Path) -> io::Result<Option<Self>> {
        let parsed = path.file_name().and_then(|name| names::parse(name.to_str()?));
        let Some((name, Some(Aside::Stray))) = parsed else { return Ok(None) };
        let Some(mut files) = unless_missing(disk.list(path))? else { return Ok(None) };
        // A `.swap` is a finished piece of compaction, and the segments that it replaces may be gone.
        files.retain(|file| file.size > 0 && [".log", ".log.swap"].iter().any(|end| file.name.ends_with(end)));
        let bytes = files.iter().map(|file| file.size).sum();
        let segments = files.iter().map(|file| path.join(&file.name)).collect();
        Ok(Some(Self { name, path: path.to_owned(), segments, bytes }))
    }

    /// All those of one entry of `log.dirs`.
    pub fn all_in(disk: &dyn Disk, log_dir: &Path) -> io::Result<Vec<Self>> {
        let folders = disk.list(log_dir)?.into_iter().filter(|entry| entry.is_dir);
        folders.filter_map(|entry| Self::at(disk, &log_dir.join(entry.name)).transpose()).collect()
    }

    /// Deletes it, whole or not at all. If that is cut short, the broker's next start removes what is left.
    pub fn discard(&self, disk: &dyn Disk, unique: Uuid) -> io::Result<()> {
        let doomed = self.path.with_file_name(Aside::Delete.name(&self.name, unique));
        disk.rename(&self.path, &doomed)?;
        self.path.parent().map_or(Ok(()), |log_dir| disk.sync_dir(log_dir))?;
        unless_missing(disk.remove_dir_all(&doomed)).map(drop)
    }
}
