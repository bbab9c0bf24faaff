//! What can be done for a lost stretch that no other replica has.

use bytes::Bytes;
use kraftd_wire::batch::{self, Batch, BatchBuilder, HEADER_LEN};
use kraftd_wire::{LeaderEpoch, Offset};

use super::Original;
use super::survey::{Piece, is_damage};
use crate::error::Result;

/// More than this is no flipped field, and is not taken into memory.
const MOST_BYTES: u64 = 128 << 20;

/// The stretch's batches, if the damage lies in the fields that no checksum covers and the neighbours tell what those
/// were: the checksums must hold, and the batches must fill the lost offsets exactly.
pub(super) fn mend(original: &Original, piece: &Piece) -> Result<Option<Bytes>> {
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
        let own_epoch = stated.map(|batch| batch.leader_epoch());
        let size = stated.map_or(rest.len(), |batch| batch.size());
        // Several sound batches that all contradict the history of epochs outvote it.
        let is_alone = size as u64 == range.end - range.start;
        let epoch = own_epoch.filter(|_| !is_alone).or(original.epochs.at(next)).unwrap_or(LeaderEpoch::NONE);
        let (one, later) = rest.split_at_mut(size);
        batch::restore_frame(one, next, epoch);
        let Some(mended) = Batch::parse(one).ok().filter(|batch| batch.verify().is_ok()) else { return Ok(None) };
        next = mended.next_offset();
        rest = later;
    }
    let fits = rest.is_empty() && next == offsets.end;
    Ok(fits.then(|| bytes.into()))
}

/// An empty batch for a stretch that is given up at the end of its segment. Nothing may follow it yet, and without a batch
/// no follower could get past it.
pub(super) fn stand_in(original: &Original, piece: &Piece, segment_end: Offset) -> Option<Bytes> {
    let Piece::Lost { offsets, .. } = piece else { return None };
    let last = offsets.end - 1;
    let epoch = original.epochs.at(last).unwrap_or(LeaderEpoch::NONE);
    (offsets.end == segment_end && !offsets.is_empty()).then(|| BatchBuilder::new(last, epoch).finish())
}
