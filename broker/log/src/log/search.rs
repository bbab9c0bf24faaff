//! Looking offsets up by time.

use kraftd_wire::batch::{NO_TIMESTAMP, Record, Scratch};
use kraftd_wire::{LeaderEpoch, Offset};

use super::view::View;
use crate::cursor::LOOKUP_BYTES;
use crate::error::Result;
use crate::segment::{Damage, Segment};

/// A record that was looked up by its time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Found {
    pub offset: Offset,
    pub timestamp: i64,
    pub leader_epoch: LeaderEpoch,
}

impl View<'_> {
    /// The first record, in the order of offsets, whose time is `timestamp` or later.
    pub fn offset_for_timestamp(&self, timestamp: i64) -> Result<Option<Found>> {
        for segment in self.live_segments() {
            if segment.damage >= Some(Damage::End) {
                return Err(segment.data.corrupt(segment.size, "it waits to be repaired"));
            }
            if segment.max_timestamp()? >= timestamp
                && let Some(found) = first_reaching(segment, self.extent.start, timestamp)?
            {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    /// The first record that has the largest timestamp.
    pub fn offset_of_max_timestamp(&self) -> Result<Option<Found>> {
        let mut best: Option<Found> = None;
        let mut candidates = Vec::new();
        for segment in self.live_segments() {
            candidates.push((segment.max_timestamp()?, segment));
        }
        candidates.sort_by_key(|&(peak, _)| std::cmp::Reverse(peak));
        for (peak, segment) in candidates {
            if peak <= NO_TIMESTAMP || best.is_some_and(|best| best.timestamp > peak) {
                break;
            }
            // The record that set the peak may have been deleted or compacted away.
            let found = match first_reaching(segment, self.extent.start, peak)? {
                Some(found) => Some(found),
                None => latest_record(segment, self.extent.start)?,
            };
            best = best.into_iter().chain(found).max_by_key(|found| (found.timestamp, std::cmp::Reverse(found.offset)));
        }
        Ok(best)
    }
}

fn first_reaching(segment: &Segment, from: Offset, timestamp: i64) -> Result<Option<Found>> {
    search(segment, from, timestamp, false)
}

fn latest_record(segment: &Segment, from: Offset) -> Result<Option<Found>> {
    search(segment, from, 0, true)
}

/// Finds the first record whose time is `timestamp` or later, and with `onwards` each later one that beats the last.
fn search(segment: &Segment, from: Offset, mut timestamp: i64, onwards: bool) -> Result<Option<Found>> {
    let mut cursor = segment.seek(segment.offset_before_time(timestamp)?.max(from), LOOKUP_BYTES)?;
    let mut scratch = Scratch::default();
    let mut found = None;
    while let Some(reaches) = cursor.header()?.map(|header| header.max_timestamp() >= timestamp) {
        let position = cursor.position();
        if reaches && let Some(batch) = cursor.batch()? {
            let corrupt = |error| segment.data.corrupt(position, error);
            for record in batch.records(&mut scratch).map_err(corrupt)? {
                let Record { offset, timestamp: time, .. } = record.map_err(corrupt)?;
                if offset >= from && time >= timestamp {
                    found = Some(Found { offset, timestamp: time, leader_epoch: batch.leader_epoch() });
                    match time.checked_add(1) {
                        Some(later) if onwards => timestamp = later,
                        _ => return Ok(found),
                    }
                }
            }
        }
        cursor.advance()?;
    }
    Ok(found)
}
