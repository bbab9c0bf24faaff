//! Which leader epoch the newest batches have, written down before they are.
//!
//! No checksum covers a batch's epoch, and the seals lag the log by a flush. So each epoch's first batch is preceded by an
//! empty file, whose name says where the epoch starts. That needs no sync: a process that dies loses no name, and a flush
//! syncs names before records. Like the seals, the files end in `.deleted`, so Apache Kafka removes them.

use std::collections::BTreeSet;
use std::ops::RangeBounds;
use std::path::PathBuf;
use std::sync::atomic::Ordering::SeqCst;

use kraftd_wire::{LeaderEpoch, Offset};

use crate::error::{LogError, Result};
use crate::folder::Folder;

/// Says that the batches from `start` up to the next mark have `epoch`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct EpochMark {
    pub start: Offset,
    pub epoch: LeaderEpoch,
}

impl EpochMark {
    pub fn parse(name: &str) -> Option<Self> {
        let (epoch, start) = name.strip_prefix("seals-epoch-")?.strip_suffix(".deleted")?.split_once("-from-")?;
        Some(Self { start: Offset(start.parse().ok()?), epoch: LeaderEpoch(epoch.parse().ok()?) })
    }

    fn path(self, folder: &Folder) -> PathBuf {
        folder.dir.join(format!("seals-epoch-{}-from-{}.deleted", self.epoch, self.start))
    }
}

/// The marks in a log's directory.
#[derive(Clone, Default)]
pub(crate) struct EpochMarks(BTreeSet<EpochMark>);

impl FromIterator<EpochMark> for EpochMarks {
    fn from_iter<I: IntoIterator<Item = EpochMark>>(marks: I) -> Self {
        Self(marks.into_iter().collect())
    }
}

impl EpochMarks {
    pub fn last(&self) -> Option<EpochMark> {
        self.0.last().copied()
    }

    /// The mark that speaks for `offset`.
    pub fn at(&self, offset: Offset) -> Option<EpochMark> {
        self.0.range(..=EpochMark { start: offset, epoch: LeaderEpoch(i32::MAX) }).next_back().copied()
    }

    pub fn add(&mut self, folder: &Folder, mark: EpochMark) -> Result<()> {
        let path = mark.path(folder);
        folder.disk().create(&path).map_err(LogError::at(&path))?;
        folder.names_dirty.store(true, SeqCst);
        self.0.insert(mark);
        Ok(())
    }

    /// Removes those that start in `starts`.
    pub fn remove(&mut self, folder: &Folder, starts: impl RangeBounds<Offset>) -> Result<()> {
        for mark in Vec::from_iter(self.0.iter().copied().filter(|mark| starts.contains(&mark.start))) {
            folder.remove(&mark.path(folder))?;
            self.0.remove(&mark);
        }
        Ok(())
    }
}
