//! Applies the committed log to an image, publishes it to the rest of the node, and writes snapshots of it.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use kraftd_config::broker::{METADATA_LOG_MAX_RECORD_BYTES_BETWEEN_SNAPSHOTS, METADATA_LOG_MAX_SNAPSHOT_INTERVAL_MS};
use kraftd_metadata::Loader;
use kraftd_raft::{Committed, CommittedBatch, Raft, SnapshotId, SnapshotReader};
use kraftd_wire::{Instant, Now, Offset, millis};
use tracing::{info, warn};

use super::event::{Event, Events};
use super::halt::Halt;
use crate::host::Pool;
use crate::reserve::Reserve;
use crate::shared::{Fatal, Metadata, Shared};

/// A snapshot that is partly applied. The image before it stays in use until it is whole.
struct Loading {
    id: SnapshotId,
    reader: SnapshotReader,
    loader: Loader,
}

pub(super) struct Replay {
    shared: Arc<Shared>,
    events: Events,
    reserve: Arc<Reserve>,
    loader: Loader,
    /// The offset after the last record applied.
    end_offset: Offset,
    last_timestamp_ms: i64,
    loading: Option<Loading>,
    bytes_since_snapshot: u64,
    last_snapshot: Instant,
    writing_snapshot: bool,
    snapshot_bytes: u64,
    /// Zero for never.
    snapshot_interval: Duration,
}

impl Replay {
    pub fn new(shared: &Arc<Shared>, events: &Events) -> Self {
        let settings = &shared.config.settings;
        Self {
            shared: shared.clone(),
            events: events.clone(),
            reserve: shared.reserves.of(&shared.config.metadata_log_dir).clone(),
            loader: Loader::default(),
            end_offset: Offset(0),
            last_timestamp_ms: 0,
            loading: None,
            bytes_since_snapshot: 0,
            last_snapshot: shared.now().instant,
            writing_snapshot: false,
            snapshot_bytes: settings.get(METADATA_LOG_MAX_RECORD_BYTES_BETWEEN_SNAPSHOTS).unsigned_abs(),
            snapshot_interval: millis(settings.get(METADATA_LOG_MAX_SNAPSHOT_INTERVAL_MS)),
        }
    }

    pub fn end_offset(&self) -> Offset {
        self.end_offset
    }

    /// The committed metadata so far, and where it ends.
    pub fn replayed(&self) -> (&Loader, Offset) {
        (&self.loader, self.end_offset)
    }

    /// Applies a bounded piece, so that a long log keeps no vote or heartbeat waiting. Returns whether more is left.
    pub fn advance(&mut self, raft: &Raft, now: Now) -> Result<bool, Fatal> {
        let before = self.end_offset;
        match self.loading.take() {
            Some(loading) => self.load(loading)?,
            None => match raft.read_committed(self.end_offset)? {
                Some(Committed::Snapshot(id, reader)) => {
                    self.load(Loading { id, reader, loader: Loader::default() })?
                }
                Some(Committed::Batches(batches)) => batches.into_iter().try_for_each(|batch| self.apply(batch))?,
                None => {}
            },
        }
        if self.end_offset != before && !self.loader.in_transaction() {
            self.shared.metadata.set(Metadata { image: self.loader.image().clone(), offset: self.end_offset - 1 });
        }
        if self.next_deadline() <= now.instant {
            self.write_snapshot(raft, now);
        }
        Ok(self.end_offset < raft.high_watermark())
    }

    fn apply(&mut self, batch: CommittedBatch) -> Result<(), Fatal> {
        apply_all(&mut self.loader, batch.records, batch.end_offset)?;
        self.end_offset = batch.end_offset;
        self.last_timestamp_ms = batch.timestamp_ms;
        self.bytes_since_snapshot += batch.size as u64;
        Ok(())
    }

    fn load(&mut self, mut loading: Loading) -> Result<(), Fatal> {
        let id = loading.id;
        let batch = loading.reader.next_batch().map_err(|error| {
            Fatal(format!(
                "The metadata snapshot {} cannot be read: {error}. Restore it from a copy, or take it from another \
                 node of the cluster.",
                id.file_name()
            ))
        })?;
        if let Some(records) = batch {
            apply_all(&mut loading.loader, records, id.end_offset)?;
            self.loading = Some(loading);
        } else {
            info!("Loaded the metadata snapshot at {id}");
            self.loader = loading.loader;
            self.end_offset = id.end_offset;
            self.bytes_since_snapshot = 0;
            self.last_timestamp_ms = loading.reader.last_timestamp_ms();
        }
        Ok(())
    }

    /// When the next snapshot is due.
    pub fn next_deadline(&self) -> Instant {
        let whole = !self.loader.in_transaction() && self.loader.image().metadata_version().is_some();
        if !whole || self.writing_snapshot || self.bytes_since_snapshot == 0 {
            Instant::NEVER
        } else if self.bytes_since_snapshot >= self.bytes_between_snapshots() {
            Instant::ZERO
        } else if self.snapshot_interval.is_zero() {
            Instant::NEVER
        } else {
            self.last_snapshot + self.snapshot_interval
        }
    }

    /// On a full disk the log must be cut back long before it has used up the reserve.
    fn bytes_between_snapshots(&self) -> u64 {
        if self.reserve.is_full() { self.snapshot_bytes.min(self.reserve.bytes() / 16) } else { self.snapshot_bytes }
    }

    pub fn is_writing_snapshot(&self) -> bool {
        self.writing_snapshot
    }

    /// For a snapshot that ended while no replica was open. The next one finds it by itself.
    pub fn forget_snapshot(&mut self) {
        self.writing_snapshot = false;
    }

    fn write_snapshot(&mut self, raft: &Raft, now: Now) {
        self.bytes_since_snapshot = 0;
        self.last_snapshot = now.instant;
        let Some(writer) = raft.begin_snapshot(self.end_offset, self.last_timestamp_ms) else { return };
        self.writing_snapshot = true;
        let image = self.loader.image().clone();
        let events = self.events.clone();
        let job = move || drop(events.send(Event::SnapshotWritten(writer.write(image.snapshot()))));
        self.shared.host.run_blocking(Pool::Metadata, Box::new(job));
    }

    pub fn handle_snapshot_written(
        &mut self,
        raft: &mut Raft,
        written: io::Result<SnapshotId>,
        now: Now,
    ) -> Result<(), Halt> {
        self.writing_snapshot = false;
        match written {
            Ok(id) => {
                info!("Wrote a metadata snapshot at {id}");
                raft.handle_snapshot_written(id, now)?;
                if self.reserve.is_full() {
                    raft.shed_history(now)?;
                }
            }
            Err(error) => warn!("Cannot write a metadata snapshot, so the log is kept until the next one: {error}"),
        }
        Ok(())
    }
}

/// Skipping a record would leave this node with another cluster in mind than the rest have.
fn apply_all(loader: &mut Loader, records: Vec<Bytes>, end_offset: Offset) -> Result<(), Fatal> {
    records.into_iter().try_for_each(|record| loader.apply(record)).map_err(|error| {
        Fatal(format!(
            "The committed metadata before offset {end_offset} cannot be applied: {error}. If the cluster's \
             metadata.version is newer than this release supports, run a newer release."
        ))
    })
}
