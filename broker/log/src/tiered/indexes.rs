//! Looking things up in a segment's indexes that are in memory. They have no checksum, so any bytes give some answer.

use kraftd_wire::Offset;

use crate::index::{AbortedTransaction, Entry, OffsetEntry, TimeEntry};

/// The last entry that satisfies `holds`, which all those before it do.
fn floor<E: Entry>(index: &[u8], holds: impl Fn(&E) -> bool) -> Option<E> {
    let entry = |at: usize| E::decode(&index[at * E::LEN..][..E::LEN]);
    let mut unknown = 0..index.len() / E::LEN;
    while !unknown.is_empty() {
        let middle = unknown.start.midpoint(unknown.end);
        if holds(&entry(middle)) {
            unknown.start = middle + 1;
        } else {
            unknown.end = middle;
        }
    }
    unknown.start.checked_sub(1).map(entry)
}

/// A position in the segment at `base` from which a walk finds `offset`, and an offset that the batch there does not begin
/// after.
pub fn place_before(offset_index: &[u8], base: Offset, offset: Offset) -> Option<(u64, Offset)> {
    let absolute = |entry: &OffsetEntry| base + i64::from(entry.offset);
    floor(offset_index, |entry| absolute(entry) <= offset).map(|entry| (entry.position.into(), absolute(&entry)))
}

/// No batch of the segment at `base` that ends before this offset reaches `timestamp`.
pub fn offset_before_time(time_index: &[u8], base: Offset, timestamp: i64) -> Offset {
    let entry = floor(time_index, |entry: &TimeEntry| entry.timestamp <= timestamp);
    base + entry.map_or(0, |entry| entry.offset.into())
}

/// In the order of their markers. `None` if the index cannot be that of a segment which begins at `base`.
pub fn aborted_transactions(index: &[u8], base: Offset) -> Option<Vec<AbortedTransaction>> {
    let entries = Vec::from_iter(index.chunks_exact(AbortedTransaction::LEN).map(AbortedTransaction::decode));
    let is_possible = |it: &AbortedTransaction| it.first_offset.max(base) <= it.last_offset;
    let is_sound = index.len().is_multiple_of(AbortedTransaction::LEN)
        && entries.iter().all(is_possible)
        && entries.is_sorted_by_key(|entry| entry.last_offset);
    is_sound.then_some(entries)
}
