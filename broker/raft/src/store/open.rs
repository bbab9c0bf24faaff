//! Opening the store: finding its snapshots and voters, and dealing with damage in its log.

use std::collections::BTreeMap;
use std::path::Path;

use kraftd_log::{Bound, Checkpointed, Disk, Log, LogError, LogSettings, Storage};
use kraftd_wire::batch::{self, Batch};
use kraftd_wire::{NodeId, Offset};
use tracing::warn;

use super::{Debt, METADATA_DIRECTORY, READ_BYTES, Store};
use crate::error::{RaftError, Result};
use crate::voters::VoterHistory;
use crate::{Limits, SnapshotId, VoterSet};

impl Store {
    /// Opens the log of a replica that has promised nobody to keep it, and cuts it at the first damage.
    pub fn open(storage: &Storage, log_dir: &Path, configured: VoterSet, limits: Limits, now_ms: i64) -> Result<Self> {
        let mut store = Self::load(storage, log_dir, configured, limits, Checkpointed::default(), now_ms)?;
        store.recover(now_ms)?;
        Ok(store)
    }

    /// Opens the log of the controller `local`, which syncs all that it appends. Damage that is known to be no torn
    /// write is skipped if a snapshot stands for it, and else cut only if there are other voters to fetch it from.
    pub fn open_as_controller(
        storage: &Storage,
        log_dir: &Path,
        local: NodeId,
        configured: VoterSet,
        limits: Limits,
        now_ms: i64,
    ) -> Result<Self> {
        let covered = latest_snapshot_in(&**storage.disk(), &log_dir.join(METADATA_DIRECTORY))?;
        let synced_to = Some(covered.map_or(Offset(0), |id| id.end_offset));
        let known = Checkpointed { synced_to, ..Checkpointed::default() };
        let mut store = Self::load(storage, log_dir, configured.clone(), limits, known, now_ms)?;
        if let Some(id) = covered.filter(|_| !store.log.take_damage().is_empty()) {
            store.skip_to(id, now_ms)?;
        }
        match store.recover(now_ms) {
            Err(RaftError::Damaged { offset, .. }) if store.voters.latest().ids().any(|id| id != local) => {
                let lost = store.end();
                store.owe(Debt::To(lost))?;
                drop(store);
                warn!(
                    "The metadata from offset {offset} to {} is damaged, and will be fetched again. Until then this \
                     node stands for no election, and votes only for a log that has all of it",
                    lost.offset
                );
                Self::open(storage, log_dir, configured, limits, now_ms)
            }
            result => result.map(|()| store),
        }
    }

    fn load(
        storage: &Storage,
        log_dir: &Path,
        configured: VoterSet,
        limits: Limits,
        known: Checkpointed,
        now_ms: i64,
    ) -> Result<Self> {
        let dir = log_dir.join(METADATA_DIRECTORY);
        let Limits { segment_bytes, segment_ms, .. } = limits;
        let settings = LogSettings {
            segment_bytes,
            segment_ms,
            delete: false,
            may_be_last_copy: true,
            keeps_seals: false,
            ..LogSettings::default()
        };
        let mut log = Log::open(storage, &dir, settings, known, now_ms)?;
        if log.topic_id().is_none() {
            log.set_topic_id(kraftd_wire::Uuid::METADATA_TOPIC)?;
        }
        let (disk, voters) = (storage.disk().clone(), VoterHistory::new(configured));
        let debt = Debt::load(&*disk, &dir)?;
        let mut store =
            Self { disk, dir, voters, log, snapshots: BTreeMap::new(), limits, debt, guard: Default::default() };
        store.find_snapshots()?;
        Ok(store)
    }

    fn find_snapshots(&mut self) -> Result<()> {
        let entries = self.disk.list(&self.dir).map_err(RaftError::at(&self.dir))?;
        for entry in entries {
            if entry.name.ends_with(".checkpoint.part") || entry.name.ends_with(".checkpoint.deleted") {
                let path = self.dir.join(&entry.name);
                self.disk.remove_file(&path).map_err(RaftError::at(&path))?;
            } else if let Some(id) = SnapshotId::from_file_name(&entry.name) {
                self.add_snapshot(id)?;
            }
        }
        // After a kill, a snapshot's name may be in the page cache alone, and the log is about to rely on it.
        self.disk.sync_dir(&self.dir).map_err(RaftError::at(&self.dir))
    }

    /// Starts the log at the snapshot `id`, so that nobody reads the damage before it.
    fn skip_to(&mut self, id: SnapshotId, now_ms: i64) -> Result<()> {
        if self.log.end_offset() <= id.end_offset {
            self.log.truncate_fully(id.end_offset, now_ms)?;
        } else if self.epoch_at(id.end_offset).is_none_or(|epoch| epoch >= id.epoch) {
            self.commit(id.end_offset);
            self.log.advance_start_offset(id.end_offset)?;
        }
        Ok(())
    }

    pub(super) fn recover(&mut self, now_ms: i64) -> Result<()> {
        let latest = self.snapshots.keys().next_back().copied();
        let (start, covered) = (self.log.start_offset(), latest.map_or(Offset(0), |id| id.end_offset));
        if covered < start {
            return Err(RaftError::MissingSnapshot { dir: self.dir.clone(), start });
        }
        if let Some(id) = latest {
            self.start_from(id, now_ms)?;
        }
        let mut offset = covered;
        while offset < self.log.end_offset() {
            let bytes = match self.log.read_bytes(offset, Bound::LogEnd, READ_BYTES) {
                Err(LogError::Corrupt { .. }) => Default::default(),
                bytes => bytes?,
            };
            offset = match sound_length(&bytes, offset) {
                0 => return Err(RaftError::Damaged { dir: self.dir.clone(), offset }),
                length => self.track_voters(&bytes[..length], offset)?,
            };
        }
        self.flush(now_ms)
    }

    /// Takes the voters of the snapshot `id`, and drops the log unless it carries on from there.
    fn start_from(&mut self, id: SnapshotId, now_ms: i64) -> Result<()> {
        let mut reader = self.read_snapshot(id)?;
        reader.next_batch().map_err(|source| RaftError::Snapshot { path: self.path(id), source })?;
        self.voters.reset(id.end_offset, reader.into_voters());
        let continues = id.end_offset == self.log.start_offset() || self.epoch_at(id.end_offset - 1) == Some(id.epoch);
        if !continues {
            self.log.truncate_fully(id.end_offset, now_ms)?;
            self.flush(now_ms)?;
        }
        self.commit(id.end_offset);
        self.delete_snapshots_before(self.log.start_offset())
    }
}

fn latest_snapshot_in(disk: &dyn Disk, dir: &Path) -> Result<Option<SnapshotId>> {
    let entries = kraftd_log::unless_missing(disk.list(dir)).map_err(RaftError::at(dir))?;
    Ok(entries.iter().flatten().filter_map(|entry| SnapshotId::from_file_name(&entry.name)).max())
}

/// How many bytes the batches take that are sound and follow `offset` without a gap.
fn sound_length(bytes: &[u8], mut offset: Offset) -> usize {
    let follows = |batch: &Batch<'_>| {
        let expected = std::mem::replace(&mut offset, batch.next_offset());
        (batch.base_offset()..batch.next_offset()).contains(&expected) && batch.verify().is_ok()
    };
    batch::batches(bytes).map_while(std::result::Result::ok).take_while(follows).map(|batch| batch.size()).sum()
}
