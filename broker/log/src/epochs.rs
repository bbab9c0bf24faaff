//! Where each leader epoch starts in a log (KIP-101).

use std::ops::Range;

use kraftd_wire::{LeaderEpoch, Offset};

use crate::checkpoint;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Epochs {
    /// Both parts rise.
    starts: Vec<(LeaderEpoch, Offset)>,
}

impl Epochs {
    /// Reads a `leader-epoch-checkpoint`.
    pub fn decode(contents: &[u8]) -> Option<Self> {
        let entry = |line: &str| {
            let (epoch, start) = line.split_once(' ')?;
            Some((LeaderEpoch(epoch.parse().ok()?), Offset(start.parse().ok()?)))
        };
        checkpoint::decode_lines(contents, entry).map(Self::from_starts)
    }

    pub fn from_starts(starts: impl IntoIterator<Item = (LeaderEpoch, Offset)>) -> Self {
        let mut epochs = Self::default();
        for (epoch, start) in starts {
            epochs.record(epoch, start);
        }
        epochs
    }

    pub fn starts(&self) -> &[(LeaderEpoch, Offset)] {
        &self.starts
    }

    pub fn encode(&self) -> Vec<u8> {
        checkpoint::encode_lines(self.starts.iter().map(|(epoch, start)| format!("{epoch} {start}")))
    }

    /// Notes that `offset` belongs to `epoch`, and returns where that epoch starts.
    pub fn record(&mut self, epoch: LeaderEpoch, offset: Offset) -> Offset {
        match self.starts.last() {
            Some(&(latest, start)) if latest == epoch && start <= offset => return start,
            _ if epoch.0 < 0 => return offset,
            _ => {}
        }
        // An epoch in which this replica led and wrote nothing may interrupt one that goes on in its leader's log.
        // Compaction can have left a gap after the place where it began.
        self.truncate_end(offset);
        self.starts.retain(|&(known, _)| known <= epoch);
        if let Some(&(_, start)) = self.starts.last().filter(|(latest, _)| *latest == epoch) {
            return start;
        }
        self.starts.push((epoch, offset));
        offset
    }

    /// Changes as little as it takes for the batches of `run` to lie in `epoch`.
    pub fn learn(&mut self, epoch: LeaderEpoch, run: Range<Offset>) {
        if epoch.0 < 0 || (self.at(run.start) == Some(epoch) && self.at(run.end - 1) == Some(epoch)) {
            return;
        }
        let known = self.starts.iter().find(|(known, _)| *known == epoch);
        let start = known.map_or(run.start, |&(_, start)| start.min(run.start));
        let earlier = self.starts.iter().filter(|&&(known, from)| known < epoch && from < start);
        let later = self.starts.iter().filter(|(known, _)| *known > epoch);
        let mut starts = Vec::from_iter(earlier.copied().chain([(epoch, start)]));
        for &(known, from) in later {
            let from = from.max(run.end);
            starts.pop_if(|(_, previous)| *previous == from);
            starts.push((known, from));
        }
        self.starts = starts;
    }

    /// Takes `certain` for this history up to the start of its last epoch.
    pub fn defer_to(&mut self, certain: &Self) {
        let Some(&(latest, start)) = certain.starts.last() else { return };
        self.starts.retain(|&(epoch, from)| epoch > latest && from > start);
        self.starts.splice(..0, certain.starts.iter().copied());
    }

    /// The part that says which epochs `offsets` lie in.
    pub fn within(&self, offsets: Range<Offset>) -> Self {
        let from = self.current_at(offsets.start).unwrap_or(0);
        Self { starts: self.starts[from..].iter().take_while(|(_, start)| *start < offsets.end).copied().collect() }
    }

    /// The earliest epoch, and where it starts.
    pub fn first(&self) -> Option<(LeaderEpoch, Offset)> {
        self.starts.first().copied()
    }

    pub fn latest(&self) -> Option<LeaderEpoch> {
        self.starts.last().map(|&(epoch, _)| epoch)
    }

    pub fn at(&self, offset: Offset) -> Option<LeaderEpoch> {
        self.current_at(offset).map(|at| self.starts[at].0)
    }

    /// The same, as far as no epoch can change it that has begun since this history was written.
    pub fn settled_at(&self, offset: Offset) -> Option<LeaderEpoch> {
        self.at(offset).filter(|_| self.starts.last().is_some_and(|&(_, start)| offset <= start))
    }

    fn current_at(&self, offset: Offset) -> Option<usize> {
        self.starts.partition_point(|&(_, start)| start <= offset).checked_sub(1)
    }

    pub fn end_of(&self, epoch: LeaderEpoch, log: Range<Offset>) -> Option<(LeaderEpoch, Offset)> {
        if self.latest() == Some(epoch.known()?) {
            return Some((epoch, log.end));
        }
        let live = &self.starts[self.current_at(log.start).unwrap_or(0)..];
        let (up_to, later) = live.split_at(live.partition_point(|&(known, _)| known <= epoch));
        Some((up_to.last().map_or(epoch, |&(floor, _)| floor), later.first()?.1.max(log.start)))
    }

    /// Forgets the epochs that start at `offset` or later.
    pub fn truncate_end(&mut self, offset: Offset) {
        self.starts.retain(|&(_, start)| start < offset);
    }

    /// Makes the first epoch start no earlier than `offset`.
    pub fn truncate_start(&mut self, offset: Offset) {
        if let Some(current) = self.current_at(offset) {
            self.starts.drain(..current);
            self.starts[0].1 = offset;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_epoch_keeps_its_start_when_it_goes_on_after_a_gap_and_one_that_wrote_nothing() {
        let mut epochs = Epochs::default();
        for (epoch, offset) in [(1, 0), (2, 9), (3, 10), (2, 12)] {
            epochs.record(LeaderEpoch(epoch), Offset(offset));
        }
        assert_eq!(epochs.encode(), b"0\n2\n1 0\n2 9\n");
    }
}
