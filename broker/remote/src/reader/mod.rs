//! Reading batches from copies. Nothing that a store gives reaches a client unchecked.

mod cache;
mod run;

use std::sync::Arc;

use bytes::Bytes;
use kraftd_log::{AbortedTransaction, Found, tiered};
use kraftd_wire::Offset;
use kraftd_wire::batch::{self, Record, Scratch};
use parking_lot::Mutex;

use cache::IndexCache;
pub use run::{Place, Run};
use run::{Scan, Step};

use crate::archive::{Archive, ArchiveError, IndexKind};
use crate::metadata::Stretch;
use crate::segment::RemoteSegment;

/// What a search by time reads at once.
const SEARCH_BYTES: usize = 256 << 10;

/// The batches of an archive's segments.
pub struct SegmentReader {
    archive: Arc<Archive>,
    indexes: Mutex<IndexCache>,
}

impl SegmentReader {
    pub fn new(archive: Arc<Archive>) -> Self {
        Self { archive, indexes: Mutex::default() }
    }

    pub fn limit_cache(&self, bytes: usize) {
        self.indexes.lock().limit(bytes);
    }

    /// Whole batches from the first offset of `stretch` on: about `max_bytes`, and one at least unless there are none.
    /// With the `place` at which the run before has ended, it needs no index.
    pub async fn read(&self, stretch: &Stretch, place: Option<Place>, max_bytes: usize) -> Result<Run, ArchiveError> {
        let segment = &*stretch.segment;
        let mut scan = match place.filter(|place| place.leads_to(stretch)) {
            Some(place) => Scan::from_place(stretch, place, max_bytes),
            None if stretch.offsets.start == segment.start => Scan::from_index(stretch, None, max_bytes),
            None => {
                let index = self.index(segment, IndexKind::Offset).await?;
                Scan::from_index(stretch, tiered::place_before(&index, segment.start, stretch.offsets.start), max_bytes)
            }
        };
        let mut bytes = Bytes::new();
        loop {
            match scan.step(bytes).map_err(|flaw| self.damaged(segment, &flaw))? {
                Step::Read(range) => bytes = self.archive.read(segment, range).await?,
                Step::Done(run) => return Ok(run),
            }
        }
    }

    /// The aborted transactions whose markers lie in `stretch`.
    pub async fn aborted(&self, stretch: &Stretch) -> Result<Vec<AbortedTransaction>, ArchiveError> {
        let segment = &*stretch.segment;
        let index = self.index(segment, IndexKind::Aborted).await?;
        let all = tiered::aborted_transactions(&index, segment.start);
        let mut all = all.ok_or_else(|| self.damaged(segment, "its index of aborted transactions is malformed"))?;
        all.retain(|aborted| stretch.offsets.contains(&aborted.last_offset));
        Ok(all)
    }

    /// The first record of `stretch` whose time is `timestamp` or later.
    pub async fn search(&self, stretch: &Stretch, timestamp: i64) -> Result<Option<Found>, ArchiveError> {
        let segment = &*stretch.segment;
        let index = self.index(segment, IndexKind::Time).await?;
        let mut rest = stretch.clone();
        rest.offsets.start = tiered::offset_before_time(&index, segment.start, timestamp).max(rest.offsets.start);
        let mut place = None;
        while !rest.offsets.is_empty() {
            let run = self.read(&rest, place, SEARCH_BYTES).await?;
            let found = first_reaching(&run.records, rest.offsets.start, timestamp);
            if let Some(found) = found.map_err(|error| self.damaged(segment, &error.to_string()))? {
                return Ok(Some(found));
            }
            rest.offsets.start = run.end;
            place = Some(run.next);
        }
        Ok(None)
    }

    async fn index(&self, segment: &RemoteSegment, kind: IndexKind) -> Result<Bytes, ArchiveError> {
        let key = (segment.id.id, kind as u8);
        if let Some(index) = self.indexes.lock().get(key) {
            return Ok(index);
        }
        let index = self.archive.index(segment, kind).await?.unwrap_or_default();
        self.indexes.lock().put(key, index.clone());
        Ok(index)
    }

    /// The store may give the right bytes next time, so none of those that it has given are kept.
    fn damaged(&self, segment: &RemoteSegment, flaw: &str) -> ArchiveError {
        self.archive.forget(segment);
        self.indexes.lock().forget(segment.id.id);
        let RemoteSegment { id, start, last, .. } = segment;
        let name = format!("{}-{}", id.topic, id.partition);
        ArchiveError::Damaged(format!("the copy {} of offsets {start} to {last} of {name} is damaged: {flaw}", id.id))
    }
}

fn first_reaching(records: &[u8], from: Offset, time: i64) -> Result<Option<Found>, batch::BatchError> {
    let mut scratch = Scratch::default();
    for batch in batch::batches(records) {
        let batch = batch?;
        if batch.max_timestamp() < time {
            continue;
        }
        for record in batch.records(&mut scratch)? {
            let Record { offset, timestamp, .. } = record?;
            if offset >= from && timestamp >= time {
                return Ok(Some(Found { offset, timestamp, leader_epoch: batch.leader_epoch() }));
            }
        }
    }
    Ok(None)
}
