//! Comparing another replica's compacted copy, key for key, with what can still be read of the one that it replaces.

use std::collections::BTreeSet;
use std::ops::Range;

use kraftd_wire::batch::{Record, Scratch};
use kraftd_wire::{Offset, ProducerId};

use super::survey::{self, Piece};
use super::{Original, Unfit};
use crate::cleaner::{LatestOffsets, Output};
use crate::cursor::{Cursor, SCAN_BYTES};
use crate::error::{LogError, Result};
use crate::folder::Rewriting;
use crate::segment::{Segment, aborted_between};

/// Whether each value that can be read here is in the copy, or is followed by another record of its key.
///
/// A value before the damage may be gone rightly, by a tombstone that lay in the damage and has expired in the copy. That
/// gives `false`, and so do more keys than the memory holds. For a later value there is no such excuse.
pub(super) fn has_every_key(
    rewriting: &Rewriting,
    original: &Original,
    replaced: Range<usize>,
    copy: &[Output],
) -> Result<bool, Unfit> {
    let segments = &original.segments;
    let mut own = Vec::new();
    for at in replaced.clone() {
        own.extend(survey::pieces(original, at)?);
    }
    let lost_to = own.iter().filter_map(|piece| match piece {
        Piece::Lost { offsets, .. } => Some(offsets.end),
        Piece::Sound { .. } => None,
    });
    let lost_to = lost_to.max().unwrap_or_default();
    let mut readable = Vec::new();
    for piece in own {
        if let Piece::Sound { at, bytes } = piece {
            readable.push((&segments[at], bytes));
        }
    }

    let most_keys = usize::try_from(original.high_watermark - segments[0].base).unwrap_or(0);
    let mut latest = LatestOffsets::new(most_keys, original.memory_bytes);
    let mut has_room = true;
    let mut note = |key: &[u8], offset| has_room &= latest.get(key) >= Some(offset) || latest.insert(key, offset);
    let whole = |segment| (segment, 0..Segment::file_size(segment, crate::folder::LOG));
    let later = segments[replaced.end..].iter().filter(|segment| segment.damage.is_none());
    for (segment, bytes) in copy.iter().map(|output| &output.segment).chain(later).map(whole) {
        each_record(rewriting, segment, bytes, |record, _| {
            note(record.key.unwrap_or(&record.offset.0.to_be_bytes()), record.offset);
        })?;
    }
    for (segment, bytes) in readable.iter().cloned() {
        let tombstone = |record: &Record<'_>, _| {
            record.key.filter(|_| record.value.is_none()).into_iter().for_each(|key| note(key, record.offset));
        };
        each_record(rewriting, segment, bytes, tombstone)?;
    }
    if !has_room {
        return Ok(false);
    }

    let aborted = match aborted_between(segments, segments[0].base, segments[replaced.end].base) {
        Err(LogError::Corrupt { .. }) => None,
        aborted => {
            Some(BTreeSet::from_iter(aborted?.iter().map(|it| (it.producer_id, it.last_offset, it.first_offset))))
        }
    };
    let mut last_unproved = None;
    let mut is_certain = true;
    for (segment, bytes) in readable {
        each_record(rewriting, segment, bytes, |record, transaction| {
            // Compaction drops a record that has no key. Otherwise its offset stands in for one.
            let is_droppable = record.key.is_none() && original.settings.rules.compacted;
            let found = latest.get(record.key.unwrap_or(&record.offset.0.to_be_bytes()));
            let is_kept = is_droppable || found >= Some(record.offset);
            if is_kept || record.offset < original.start {
                return;
            }
            match (transaction, &aborted) {
                (Some(_), None) => is_certain = false,
                (Some(id), Some(aborted)) if is_aborted(aborted, id, record.offset) => {}
                _ => last_unproved = Some(record.offset),
            }
        })?;
    }
    match last_unproved {
        Some(offset) if offset >= lost_to => Err(Unfit::Broken(format!("it lacks the value at offset {offset}"))),
        unproved => Ok(unproved.is_none() && is_certain),
    }
}

fn is_aborted(aborted: &BTreeSet<(ProducerId, Offset, Offset)>, producer_id: ProducerId, offset: Offset) -> bool {
    let next = aborted.range((producer_id, offset, Offset::NONE)..).next();
    next.is_some_and(|&(id, _, first)| id == producer_id && first <= offset)
}

/// Visits the records that applications can see, each with its producer if it is in a transaction.
fn each_record(
    rewriting: &Rewriting,
    segment: &Segment,
    bytes: Range<u64>,
    mut visit: impl FnMut(&Record<'_>, Option<ProducerId>),
) -> Result<()> {
    let mut cursor = Cursor::new(&segment.data, bytes.start, bytes.end, SCAN_BYTES);
    let mut scratch = Scratch::default();
    while let Some(batch) = cursor.batch()? {
        rewriting.check()?;
        if !batch.is_control() {
            let transaction = batch.is_transactional().then(|| batch.producer().id);
            for record in batch.records(&mut scratch)? {
                visit(&record?, transaction);
            }
        }
        cursor.advance()?;
    }
    Ok(())
}
