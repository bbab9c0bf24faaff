//! The producer snapshots of a log. One is taken at the base of a segment, and written only once everything below it is
//! durable, so a snapshot on disk also marks a point from which recovery can start.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use kraftd_wire::Offset;

use crate::error::{LogError, Result};
use crate::folder::{Folder, Name, SNAPSHOT};
use crate::producers::Producers;

#[derive(Clone, Default)]
pub(crate) struct Snapshots {
    pub stored: BTreeSet<Offset>,
    /// Those that wait for a flush.
    pub pending: BTreeMap<Offset, Bytes>,
}

impl Snapshots {
    pub fn has(&self, offset: Offset) -> bool {
        self.stored.contains(&offset) || self.pending.contains_key(&offset)
    }

    pub fn last(&self) -> Option<Offset> {
        self.stored.last().max(self.pending.keys().next_back()).copied()
    }

    pub fn take(&mut self, offset: Offset, producers: &Producers) {
        if !self.stored.contains(&offset) {
            self.pending.insert(offset, producers.encode());
        }
    }

    /// The latest sound snapshot at an offset that suits.
    pub fn latest(&self, folder: &Folder, suits: impl Fn(Offset) -> bool) -> Result<Option<(Offset, Producers)>> {
        let offsets = BTreeSet::from_iter(self.stored.iter().chain(self.pending.keys()).copied());
        for offset in offsets.into_iter().rev().filter(|&offset| suits(offset)) {
            let path = folder.path(Name::new(offset, SNAPSHOT));
            let bytes = match self.pending.get(&offset) {
                Some(bytes) => bytes.clone(),
                None => folder.disk().read(&path).map_err(LogError::at(&path))?.unwrap_or_default().into(),
            };
            match Producers::decode(bytes, offset) {
                Some(producers) => return Ok(Some((offset, producers))),
                None => tracing::warn!("{} is damaged; its producers are read from the log instead", path.display()),
            }
        }
        Ok(None)
    }

    /// Removes snapshots, the latest first.
    pub fn remove(&mut self, folder: &Folder, unwanted: impl Fn(Offset) -> bool) -> Result<()> {
        self.pending.retain(|&offset, _| !unwanted(offset));
        for offset in Vec::from_iter(self.stored.iter().rev().copied().filter(|&offset| unwanted(offset))) {
            folder.remove(&folder.path(Name::new(offset, SNAPSHOT)))?;
            self.stored.remove(&offset);
        }
        Ok(())
    }
}
