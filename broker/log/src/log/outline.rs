//! A read that says which batches it has found, for a reader that hands out records and not bytes.

use std::ops::Range;

use kraftd_wire::batch::Header;
use kraftd_wire::{FileRegion, Offset};

use super::view::View;
use crate::check::Unsound;
use crate::cursor::{Cursor, LOOKUP_BYTES};
use crate::error::Result;
use crate::index::AbortedTransaction;

/// Whole, checked batches, and at least one.
#[derive(Debug)]
pub struct Outline {
    pub region: FileRegion,
    pub batches: Vec<OutlinedBatch>,
}

#[derive(Debug)]
pub struct OutlinedBatch {
    pub offsets: Range<Offset>,
    /// Where it lies in the region.
    pub bytes: Range<usize>,
    /// False for a marker, a batch that compaction has emptied and, up to the last stable offset, an aborted one.
    pub has_records: bool,
}

impl View<'_> {
    /// The batches from the one that holds `offset`, until they cover `count` offsets or would exceed `max_bytes`.
    /// `None` at the bound. It reads from the disk.
    pub fn outline(&self, offset: Offset, count: i64, max_bytes: usize, now_ms: i64) -> Result<Option<Outline>> {
        let fetched = self.read(offset, max_bytes, true)?;
        let Some(mut region) = fetched.region else { return Ok(None) };
        let Some((at, _)) = self.locate(offset)? else { return Ok(None) };
        let segment = &self.segments[at];
        let mut cursor = Cursor::new(&segment.data, region.position, segment.size, LOOKUP_BYTES);
        let mut batches: Vec<OutlinedBatch> = Vec::new();
        let mut covered = 0;
        while covered < count.max(1) {
            let position = batches.last().map_or(0, |batch| batch.bytes.end);
            let batch = match cursor.header() {
                Ok(Some(header)) if position + header.size() <= region.len => {
                    OutlinedBatch::new(header, position, &fetched.aborted)
                }
                Err(error) if batches.is_empty() => return Err(error),
                // Damage is reported by the read that begins at it.
                _ => break,
            };
            covered += (batch.offsets.end - batch.offsets.start.max(offset)).clamp(1, i32::MAX.into());
            batches.push(batch);
            cursor.advance()?;
        }
        region.len = batches.last().map_or(region.len, |batch| batch.bytes.end);
        match self.check_of(offset, &region, now_ms)?.run() {
            Ok(()) => {}
            Err(Unsound { sound_bytes: 0, error: Some(error) }) => return Err(error),
            Err(Unsound { sound_bytes, .. }) => batches.retain(|batch| batch.bytes.end <= sound_bytes),
        }
        let Some(last) = batches.last() else { return Ok(None) };
        region.len = last.bytes.end;
        Ok(Some(Outline { region, batches }))
    }
}

impl OutlinedBatch {
    /// For the batch at `position` of its region.
    pub fn new(header: Header<'_>, position: usize, aborted: &[AbortedTransaction]) -> Self {
        let holds_it = |transaction: &AbortedTransaction| {
            transaction.producer_id == header.producer().id
                && (transaction.first_offset..=transaction.last_offset).contains(&header.last_offset())
        };
        let is_aborted = header.is_transactional() && aborted.iter().any(holds_it);
        Self {
            offsets: header.base_offset()..header.next_offset(),
            bytes: position..position + header.size(),
            has_records: !header.is_control() && header.record_count() > 0 && !is_aborted,
        }
    }
}
