//! Dividing a damaged segment into the stretches that are sound and those that are lost.

use std::ops::Range;

use kraftd_wire::Offset;

use super::Original;
use crate::error::{LogError, Result};
use crate::segment::Damage;
use crate::walk::Gaps;

/// A stretch of the file of the segment at the place `at`.
#[derive(Clone, Debug)]
pub(super) enum Piece {
    Sound { at: usize, bytes: Range<u64> },
    Lost { at: usize, bytes: Range<u64>, offsets: Range<Offset> },
}

impl Piece {
    pub fn is_lost(&self) -> bool {
        matches!(self, Self::Lost { .. })
    }

    /// The first offset that is lost, of those that a log which begins at `start` still shows.
    pub fn wanted(&self, start: Offset) -> Option<Offset> {
        let Self::Lost { offsets, .. } = self else { return None };
        Some(offsets.start.max(start)).filter(|&first| first < offsets.end)
    }
}

pub(super) fn pieces(original: &Original, at: usize) -> Result<Vec<Piece>> {
    let segment = &original.segments[at];
    let end = original.segments[at + 1].base;
    let all_lost = vec![Piece::Lost { at, bytes: 0..segment.size, offsets: segment.base..end }];
    if segment.damage == Some(Damage::All) {
        return Ok(all_lost);
    }
    let is_dense = segment.is_dense(original.sparse_to);
    let gaps = if is_dense { Gaps::None } else { Gaps::InOrder };
    let mut walk = segment.walk(end, gaps, &original.epochs);
    let mut pieces = Vec::new();
    let mut sound_from = 0;
    loop {
        let position = walk.position();
        let next = walk.next.unwrap_or(segment.base);
        match walk.batch().map(|batch| batch.is_some()) {
            Ok(true) => walk.advance()?,
            Ok(false) => {
                pieces.push(Piece::Sound { at, bytes: sound_from..position });
                if next < end && (is_dense || segment.damage == Some(Damage::End)) {
                    pieces.push(Piece::Lost { at, bytes: position..position, offsets: next..end });
                }
                break;
            }
            Err(error) if is_damage(&error) => {
                pieces.push(Piece::Sound { at, bytes: sound_from..position });
                let resumed =
                    walk.skip_damage().or_else(|error| if is_damage(&error) { Ok(None) } else { Err(error) })?;
                sound_from = resumed.map_or(segment.size, |_| walk.position());
                pieces.push(Piece::Lost { at, bytes: position..sound_from, offsets: next..resumed.unwrap_or(end) });
                if resumed.is_none() {
                    break;
                }
            }
            Err(error) => return Err(error),
        }
    }
    // The offsets are in order, and yet a batch has moved.
    let has_moved = !is_dense && segment.gap_sum.is_some_and(|sum| sum != walk.gap_sum);
    if has_moved && !pieces.iter().any(Piece::is_lost) {
        return Ok(all_lost);
    }
    pieces.retain(|piece| !matches!(piece, Piece::Sound { bytes, .. } if bytes.is_empty()));
    Ok(pieces)
}

/// A sector that cannot be read is damage too.
pub(super) fn is_damage(error: &LogError) -> bool {
    matches!(error, LogError::Corrupt { .. } | LogError::Io { .. }) && !error.is_transient()
}
