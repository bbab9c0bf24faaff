//! Which copies hold a log's own records. After an unclean election, others can have the same offsets.

use kraftd_wire::{LeaderEpoch, Offset};

use crate::segment::RemoteSegment;

/// A log's history of leader epochs. Two logs that have an offset in the same epoch are the same up to there (KIP-101).
#[derive(Debug, Clone, Copy)]
pub struct Lineage<'a> {
    /// Where each epoch starts, in order. Nothing is known of the offsets before the first.
    pub epochs: &'a [(LeaderEpoch, Offset)],
    pub end: Offset,
}

/// The epoch of `offset`. Of several that start at one offset, only the last has records.
pub(super) fn epoch_at(starts: &[(LeaderEpoch, Offset)], offset: Offset) -> Option<LeaderEpoch> {
    let current = starts.partition_point(|&(_, start)| start <= offset).checked_sub(1)?;
    Some(starts[current].0)
}

impl Lineage<'_> {
    /// The offset up to which `segment` has this log's records, looking from `from` on.
    pub fn shares_to(&self, segment: &RemoteSegment, from: Offset) -> Offset {
        let end = self.end.min(segment.last + 1);
        let differs = |offset: &Offset| {
            let both = epoch_at(self.epochs, *offset).zip(epoch_at(&segment.epochs, *offset));
            both.is_some_and(|(own, theirs)| own != theirs)
        };
        let first_difference = |starts: &[(LeaderEpoch, Offset)]| {
            let later = starts[starts.partition_point(|&(_, start)| start <= from)..].iter().map(|&(_, start)| start);
            [from].into_iter().chain(later).take_while(|&offset| offset < end).find(differs)
        };
        [first_difference(self.epochs), first_difference(&segment.epochs)].into_iter().flatten().fold(end, Offset::min)
    }
}
