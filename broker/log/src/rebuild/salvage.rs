//! What can be done for a lost stretch that no other replica has.

use std::collections::BTreeMap;

use bytes::Bytes;
use kraftd_wire::batch::{self, Batch, BatchBuilder, HEADER_LEN, Marker};
use kraftd_wire::{LeaderEpoch, Offset, ProducerId};

use super::survey::{Piece, is_damage};
use super::{Original, Salvage};
use crate::cursor::{Cursor, SCAN_BYTES};
use crate::error::Result;
use crate::producers::{ActiveProducer, Producers};
use crate::segment::aborted_between;

/// More than this is no flipped field, and is not taken into memory.
const MOST_BYTES: u64 = 128 << 20;

/// The stretch's batches, if the damage lies in the fields that no checksum covers and the neighbours tell what those
/// were: the checksums must hold, and the batches must fill the lost offsets exactly.
pub(super) fn mend(original: &Original, piece: &Piece, salvage: Salvage) -> Result<Option<Bytes>> {
    let Piece::Lost { at, bytes: range, offsets } = piece else { return Ok(None) };
    if !(HEADER_LEN as u64..=MOST_BYTES).contains(&(range.end - range.start)) {
        return Ok(None);
    }
    let mut bytes = vec![0; (range.end - range.start) as usize];
    match original.segments[*at].data.read(&mut bytes, range.start) {
        Err(error) if is_damage(&error) => return Ok(None),
        read => read?,
    }
    let mut next = offsets.start;
    let mut rest = &mut bytes[..];
    while rest.len() >= HEADER_LEN {
        let stated = Batch::parse(rest).ok().filter(|batch| batch.verify().is_ok());
        let size = stated.map_or(rest.len(), |batch| batch.size());
        let known = original.epochs.at(next);
        let own = batch::claimed_epoch(rest);
        // Either may be wrong, or the batch may be one that was cut, in an older copy of the file. Only a replica can tell.
        if own != known && salvage == Salvage::Certain {
            return Ok(None);
        }
        // The history may have been worked out without these batches, so it wins only where nothing else is wrong with a
        // lone batch, or where the batch's own epoch does not lie between its neighbours'.
        let is_only_fault = size as u64 == range.end - range.start && stated.is_some_and(|it| it.base_offset() == next);
        let latest = original.epochs.at(offsets.end).or(original.epochs.latest());
        let is_between = original.epochs.at(offsets.start - 1) <= own && (own <= latest || stated.is_some());
        let epoch = own.filter(|_| is_between && !is_only_fault).or(known).unwrap_or(LeaderEpoch::NONE);
        let (one, later) = rest.split_at_mut(size);
        batch::restore_frame(one, next, epoch);
        let Some(mended) = Batch::parse(one).ok().filter(|batch| batch.verify().is_ok()) else { return Ok(None) };
        next = mended.next_offset();
        rest = later;
    }
    let fits = rest.is_empty() && next == offsets.end;
    Ok(fits.then(|| bytes.into()))
}

/// The batches that must take the place of a stretch that is given up, after which the state is `producers`.
///
/// A transaction whose marker it held needs another, or it would stay open or end as its producer's next one does. And at
/// the end of a segment an empty batch carries followers past the gap, since nothing may follow it yet.
pub(super) fn stand_ins(original: &Original, piece: &Piece, producers: &Producers) -> Result<Bytes> {
    let Piece::Lost { at, bytes, offsets } = piece else { return Ok(Bytes::new()) };
    let mut batches = BTreeMap::new();
    let open = Vec::from_iter(producers.active().filter(|it| it.transaction_start.is_some()));
    let aborted = match aborted_between(&original.segments[*at..], offsets.start, offsets.start) {
        Err(error) if is_damage(&error) => None,
        aborted => Some(aborted?),
    };
    let marker = |active: &ActiveProducer, commit| {
        Marker { commit, coordinator_epoch: active.coordinator_epoch.max(0) }
            .to_batch(active.producer, active.last_timestamp)
    };
    let mut committed = Vec::new();
    for (active, aborted) in open.iter().filter_map(|active| Some((active, aborted.as_ref()?))) {
        match aborted.iter().find(|it| it.producer_id == active.producer.id) {
            Some(abort) if offsets.contains(&abort.last_offset) => {
                drop(batches.insert(abort.last_offset, marker(active, false)))
            }
            None if active.transaction_start.is_some_and(|it| !original.open_transactions.contains(&it)) => {
                committed.push(active)
            }
            _ => {}
        }
    }
    for active in committed {
        let free = (offsets.start.0..offsets.end.0).map(Offset).find(|offset| !batches.contains_key(offset));
        if let Some(offset) = free
            && !has_marker_next(original, (*at, bytes.end), active.producer.id)?
        {
            batches.insert(offset, marker(active, true));
        }
    }
    if offsets.end == original.segments[at + 1].base && !offsets.is_empty() {
        batches.entry(offsets.end - 1).or_insert_with(|| BatchBuilder::new(Offset(0), LeaderEpoch::NONE).finish());
    }
    let place = |(offset, batch): (Offset, Bytes)| {
        let mut bytes = batch.to_vec();
        batch::restore_frame(&mut bytes, offset, original.epochs.at(offset).unwrap_or(LeaderEpoch::NONE));
        bytes
    };
    Ok(batches.into_iter().flat_map(place).collect())
}

/// Whether the producer's first batch that can be read from this segment and position on is a marker.
fn has_marker_next(original: &Original, (at, mut position): (usize, u64), producer_id: ProducerId) -> Result<bool> {
    for segment in &original.segments[at..] {
        let mut cursor = Cursor::new(&segment.data, std::mem::take(&mut position), segment.size, SCAN_BYTES);
        loop {
            match cursor.batch() {
                Ok(Some(batch)) if batch.producer().id == producer_id => return Ok(batch.is_control()),
                Ok(Some(_)) => cursor.advance()?,
                Err(error) if !is_damage(&error) => return Err(error),
                Ok(None) | Err(_) => break,
            }
        }
    }
    Ok(false)
}
