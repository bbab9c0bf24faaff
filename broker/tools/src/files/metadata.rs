//! The cluster's metadata, read from a node's files.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use kraftd_metadata::{Image, Loader};
use kraftd_protocol::{KRaftVersionRecord, LeaderChangeMessage, Message, VotersRecord};
use kraftd_raft::{METADATA_DIRECTORY, SnapshotId};
use kraftd_wire::batch::{Batch, ControlType, Scratch};
use kraftd_wire::{LeaderEpoch, NodeId, Offset};

use super::batches::{BatchFile, base_offset};

/// What a snapshot and the log after it add up to. The log's end may not be committed yet.
#[derive(Default)]
pub struct Loaded {
    loader: Loader,
    /// The offset after the last record.
    pub end: Offset,
    pub epoch: LeaderEpoch,
    /// The last one that the log names. A snapshot names none.
    pub leader: Option<NodeId>,
    pub voters: Option<VotersRecord>,
    pub kraft_version: i16,
}

/// The files of a directory that have this extension, by name.
pub fn files_in(directory: &Path, extension: &str) -> Result<Vec<PathBuf>> {
    let entries = directory.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = entries.with_context(|| format!("cannot read {}", directory.display()))?;
    paths.retain(|path| path.extension().is_some_and(|own| own == extension));
    paths.sort();
    Ok(paths)
}

fn snapshot_id(path: &Path) -> Option<SnapshotId> {
    SnapshotId::from_file_name(path.file_name()?.to_str()?)
}

impl Loaded {
    /// From a snapshot; from a segment, with what it builds on; or from a directory's newest of both.
    pub fn from(path: &Path) -> Result<Self> {
        let (snapshot, segments) = Self::sources(path)?;
        // All are opened first, since a running node deletes the old ones.
        let segments = segments.iter().map(|path| Ok((path, BatchFile::open(path)?))).collect::<Result<Vec<_>>>()?;
        let mut loaded = Self::default();
        if let Some(path) = &snapshot {
            let mut file = BatchFile::open(path)?;
            let is_whole = loaded.read(&mut file, false).with_context(|| path.display().to_string())?;
            ensure!(is_whole, "{} is cut short, or is no snapshot of the metadata.", path.display());
            (loaded.end, loaded.epoch) = snapshot_id(path).map_or(Default::default(), |id| (id.end_offset, id.epoch));
        }
        for (path, mut file) in segments {
            loaded.read(&mut file, true).with_context(|| path.display().to_string())?;
        }
        Ok(loaded)
    }

    fn sources(path: &Path) -> Result<(Option<PathBuf>, Vec<PathBuf>)> {
        let is_directory = path.metadata().with_context(|| format!("cannot read {}", path.display()))?.is_dir();
        let (directory, last) = match (is_directory, path.extension().is_some_and(|it| it == "log")) {
            (true, _) if path.join(METADATA_DIRECTORY).is_dir() => (path.join(METADATA_DIRECTORY), i64::MAX),
            (true, _) => (path.to_owned(), i64::MAX),
            (false, false) => return Ok((Some(path.to_owned()), Vec::new())),
            (false, true) => match base_offset(path) {
                Ok(base) if base > 0 => (Path::new(".").join(path).with_file_name(""), base),
                _ => return Ok((None, vec![path.to_owned()])),
            },
        };
        let mut segments = files_in(&directory, "log")?;
        segments.retain(|path| base_offset(path).is_ok_and(|base| base <= last));
        // That of offset 0 holds what a first leader will write, and not what has happened.
        let mut snapshots = files_in(&directory, "checkpoint")?;
        snapshots.retain(|path| snapshot_id(path).is_some_and(|id| id.end_offset.0 > 0));
        let before = snapshots.iter().rfind(|path| snapshot_id(path).is_some_and(|id| id.end_offset.0 <= last));
        let is_from_start = segments.first().is_some_and(|path| base_offset(path).is_ok_and(|base| base == 0));
        let snapshot = before.or(snapshots.first().filter(|_| !is_from_start)).cloned();
        ensure!(snapshot.is_some() || !segments.is_empty(), "{} holds no metadata log.", directory.display());
        let start = snapshot.as_deref().and_then(snapshot_id).map_or(0, |id| id.end_offset.0);
        let covered = segments.iter().rposition(|path| base_offset(path).is_ok_and(|base| base <= start));
        Ok((snapshot, segments.split_off(covered.unwrap_or(0))))
    }

    /// Says whether the file had a snapshot's footer.
    fn read(&mut self, file: &mut BatchFile, is_log: bool) -> Result<bool> {
        let mut scratch = Scratch::default();
        let mut has_footer = false;
        while let Some((batch, _)) = file.next_batch()? {
            let first = batch.base_offset();
            let expected = self.end;
            if is_log && batch.next_offset() <= expected {
                continue;
            }
            ensure!(!is_log || first <= expected, "the records from {expected} to {} are in no file here", first - 1);
            has_footer |= self.apply(&batch, &mut scratch).with_context(|| format!("at offset {first}"))?;
            (self.end, self.epoch) = (batch.next_offset(), batch.leader_epoch());
        }
        Ok(has_footer)
    }

    fn apply(&mut self, batch: &Batch, scratch: &mut Scratch) -> Result<bool> {
        batch.verify()?;
        let mut has_footer = false;
        for record in batch.records(scratch)? {
            let record = record?;
            let value = Bytes::copy_from_slice(record.value.unwrap_or_default());
            if !batch.is_control() {
                self.loader.apply(value).context("this is no record of the metadata")?;
                continue;
            }
            let version = value.first_chunk().map_or(0, |bytes| i16::from_be_bytes(*bytes));
            match ControlType::from_key(record.key)? {
                ControlType::LeaderChange => self.leader = Some(LeaderChangeMessage::decode(value, version)?.leader_id),
                ControlType::Voters => self.voters = Some(VotersRecord::decode(value, version)?),
                ControlType::KRaftVersion => {
                    self.kraft_version = KRaftVersionRecord::decode(value, version)?.kraft_version
                }
                kind => has_footer |= kind == ControlType::SnapshotFooter,
            }
        }
        Ok(has_footer)
    }

    pub fn image(&self) -> &Image {
        self.loader.image()
    }
}
