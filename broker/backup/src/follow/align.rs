//! Works out which of a coordinator's decisions each marker in a partition belongs to.
//!
//! A marker names only its producer and epoch, and before KIP-890 those stay the same from one transaction to the next. But
//! every decision that names a partition leaves a marker there, in order, and only a marker that ends no records can be a
//! repeat. And each look bounds how many decisions had been marked at one offset.

use std::collections::BTreeSet;

use super::decisions::Decision;
use super::window::{Ending, Look};
use crate::format::PartitionId;

/// For each number of a trail's markers, from none, how many of its decisions can have been marked by then.
#[derive(Debug)]
pub struct Alignment(Vec<BTreeSet<usize>>);

/// More looks may tell.
#[derive(Debug, PartialEq, Eq)]
pub struct Unknown;

impl Alignment {
    /// `decisions` are the producer's that name the partition. `None` if the markers cannot be theirs.
    pub fn new(id: PartitionId, endings: &[Ending], decisions: &[&Decision], looks: &[Look]) -> Option<Self> {
        let mut bounds = vec![0..=decisions.len()];
        for look in looks.iter().filter(|look| look.ends.contains_key(&id)) {
            let markers = endings.partition_point(|ending| ending.offset < look.ends[&id]);
            let least = decisions.partition_point(|it| it.completed_at.is_some_and(|at| at < look.before[&it.shard]));
            let most = decisions.partition_point(|it| it.prepared_at < look.after[&it.shard]);
            bounds.resize(bounds.len().max(markers + 1), 0..=most);
            bounds[markers] = least.max(*bounds[markers].start())..=most.min(*bounds[markers].end());
        }
        let first_end = looks.first()?.ends[&id];
        let steps = |ending: &Ending, marked: usize| {
            let fits = |it: &&Decision| it.producer.epoch == ending.epoch && it.commits == ending.commits;
            let may_stay = match marked.checked_sub(1) {
                None if decisions.first().is_some_and(|first| first.has_own_epoch && fits(first)) => false,
                // The decisions before the window had all their markers at the first look.
                None => ending.offset < first_end || ending.written.is_none(),
                Some(last) => ending.written.is_none() && fits(&decisions[last]),
            };
            may_stay.then_some(marked).into_iter().chain(decisions.get(marked).is_some_and(fits).then_some(marked + 1))
        };

        let mut counts = vec![BTreeSet::from_iter(Some(0).filter(|none| bounds[0].contains(none)))];
        for (ending, bound) in endings.iter().zip(&bounds[1..]) {
            let reached = counts.last()?.iter().flat_map(|marked| steps(ending, *marked));
            counts.push(reached.filter(|marked| bound.contains(marked)).collect());
        }
        for index in (1..counts.len()).rev() {
            let (earlier, later) = counts.split_at_mut(index);
            earlier[index - 1].retain(|marked| steps(&endings[index - 1], *marked).any(|it| later[0].contains(&it)));
        }
        (!counts[0].is_empty()).then_some(Self(counts))
    }

    /// The decision of a marker, by its place among the trail's. `None` for one from before the window.
    pub fn decision_of(&self, marker: usize) -> Result<Option<usize>, Unknown> {
        let count = self.0.get(marker + 1).filter(|counts| counts.len() == 1).and_then(BTreeSet::first);
        Ok(count.ok_or(Unknown)?.checked_sub(1))
    }

    /// Which of `markers` is the first of a decision, if any is.
    pub fn marker_of(
        &self,
        decision: usize,
        mut markers: impl Iterator<Item = usize>,
    ) -> Result<Option<usize>, Unknown> {
        if self.0.last().and_then(BTreeSet::first).is_none_or(|least| *least <= decision) {
            return Err(Unknown);
        }
        let may_be_it = |marker: &usize| self.0.get(marker + 1).is_some_and(|counts| counts.contains(&(decision + 1)));
        markers.find(may_be_it).map(|marker| self.decision_of(marker).map(|_| marker)).transpose()
    }
}

#[cfg(test)]
mod tests {
    use kraftd_wire::batch::Producer;
    use kraftd_wire::{Offset, ProducerId, Uuid};

    use super::*;
    use crate::follow::window::Written;

    const DATA: PartitionId = PartitionId { topic: Uuid(100), index: 0 };
    const SHARD: PartitionId = PartitionId { topic: Uuid(101), index: 0 };

    /// Marker `n` is at offset `n`, and decision `n` takes the offsets `2n` and `2n + 1`. A look is before, end and after.
    /// A producer whose epoch is not 0 follows KIP-890.
    fn check(marker_epochs: &[i16], decision_epochs: &[i16], looks: &[[i64; 3]], expected: &str) {
        let endings = Vec::from_iter((0..).map(Offset).zip(marker_epochs).map(|(offset, &epoch)| {
            let written = Some(Written { first: offset, end: offset, consumed: Vec::new() });
            Ending { offset, epoch, commits: true, written }
        }));
        let decisions = Vec::from_iter((0..).zip(decision_epochs).map(|(index, &epoch)| Decision {
            producer: Producer { id: ProducerId(1), epoch },
            has_own_epoch: epoch > 0,
            commits: true,
            partitions: Vec::new(),
            shard: SHARD,
            prepared_at: Offset(2 * index),
            completed_at: Some(Offset(2 * index + 1)),
            previous: None,
        }));
        let looks = Vec::from_iter(looks.iter().map(|it| it.map(Offset)).map(|[before, end, after]| Look {
            before: [(SHARD, before)].into(),
            ends: [(DATA, end)].into(),
            after: [(SHARD, after)].into(),
        }));
        let found = Alignment::new(DATA, &endings, &Vec::from_iter(&decisions), &looks).map(|alignment| {
            String::from_iter((0..endings.len()).map(|marker| match alignment.decision_of(marker) {
                Ok(Some(decision)) => decision.to_string(),
                Ok(None) => "-".to_owned(),
                Err(Unknown) => "?".to_owned(),
            }))
        });
        assert_eq!(found.as_deref().unwrap_or("contradiction"), expected);
    }

    #[test]
    fn a_marker_that_may_be_from_before_the_window_is_settled_by_a_later_look() {
        check(&[0, 0, 0], &[0, 0], &[[0, 2, 1]], "-??");
        check(&[0, 0, 0], &[0, 0], &[[0, 2, 1], [4, 3, 4]], "-01");
        check(&[0, 0, 0], &[0, 0], &[[0, 2, 1], [0, 3, 1]], "--0");
    }

    #[test]
    fn epochs_that_change_with_each_transaction_need_no_second_look() {
        check(&[4, 5], &[5, 6], &[[0, 2, 4]], "-0");
    }

    #[test]
    fn a_completed_decision_without_a_marker_is_a_contradiction() {
        check(&[0], &[0, 0], &[[4, 1, 4]], "contradiction");
    }
}
