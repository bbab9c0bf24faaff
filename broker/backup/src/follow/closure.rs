//! Grows the first look into a cut that shows no transaction in part, and no effect without its cause.
//!
//! A transaction is in once any of its commit markers is. Then so are all its records, the transactions before it, the
//! records that it consumed, and their transactions. All of that happened before the look ended, so the growth ends.

use std::collections::{BTreeMap, BTreeSet};

use kraftd_wire::{Offset, ProducerId, TopicPartition};

use super::align::{Alignment, Unknown};
use super::decisions::Decision;
use super::window::{Ending, Trail, Window};
use crate::format::{Cut, PartitionId};
use crate::source::Offsets;

type Key = (PartitionId, ProducerId);

#[derive(Debug)]
pub enum Unsettled {
    /// Further looks may settle this producer's markers.
    Unknown(Key),
    Contradiction(Key),
}

pub struct Closed {
    pub cuts: BTreeMap<PartitionId, Cut>,
    /// Partitions that the transactions name and the layout lacks. The cut holds only if they are not there.
    pub strangers: BTreeSet<TopicPartition>,
}

/// A trail, with the decisions that name its partition.
struct Aligned<'a> {
    trail: &'a Trail,
    decisions: Vec<usize>,
    alignment: Alignment,
}

struct Closure<'a> {
    ids: &'a BTreeMap<TopicPartition, PartitionId>,
    decisions: &'a [Decision],
    trails: BTreeMap<Key, Aligned<'a>>,
    limits: &'a Offsets,
    ends: Offsets,
    /// How far transactions in the cut have consumed.
    consumed: Offsets,
    included: BTreeSet<usize>,
    /// The markers of those, which may lie beyond the ends.
    markers: Vec<(Key, Offset)>,
    strangers: BTreeSet<TopicPartition>,
}

/// `limits` are the ends of all partitions after the last look. The window has all batches below them.
pub fn close(
    window: &Window,
    decisions: &[Decision],
    ids: &BTreeMap<TopicPartition, PartitionId>,
    limits: &Offsets,
) -> Result<Closed, Unsettled> {
    let no_markers = Trail::default();
    let first_ends = &window.looks[0].ends;
    let mut closure = Closure {
        ids,
        decisions,
        trails: align(window, decisions, ids, &no_markers)?,
        limits,
        ends: first_ends.clone(),
        consumed: Offsets::new(),
        included: BTreeSet::new(),
        markers: Vec::new(),
        strangers: BTreeSet::new(),
    };
    while closure.grow()? {}

    let cut = |(id, end): (&PartitionId, &Offset)| (*id, Cut { plain_end: first_ends[id], ..Cut::at(*end) });
    let mut cuts = BTreeMap::from_iter(closure.ends.iter().map(cut));
    for ((id, producer), offset) in closure.markers {
        cuts.get_mut(&id).into_iter().filter(|cut| offset >= cut.end).for_each(|cut| cut.commits.push(producer.0));
    }
    Ok(Closed { cuts, strangers: closure.strangers })
}

fn align<'a>(
    window: &'a Window,
    decisions: &[Decision],
    ids: &BTreeMap<TopicPartition, PartitionId>,
    no_markers: &'a Trail,
) -> Result<BTreeMap<Key, Aligned<'a>>, Unsettled> {
    let mut naming = BTreeMap::from_iter(window.trails.keys().map(|key| (*key, Vec::new())));
    for (index, decision) in decisions.iter().enumerate() {
        for id in decision.partitions.iter().filter_map(|name| ids.get(name)) {
            naming.entry((*id, decision.producer.id)).or_default().push(index);
        }
    }
    let aligned = naming.into_iter().map(|(key, own)| {
        let trail = window.trails.get(&key).unwrap_or(no_markers);
        let own_decisions = Vec::from_iter(own.iter().map(|index| &decisions[*index]));
        let alignment = Alignment::new(key.0, &trail.endings, &own_decisions, &window.looks);
        Ok((key, Aligned { trail, decisions: own, alignment: alignment.ok_or(Unsettled::Contradiction(key))? }))
    });
    aligned.collect()
}

impl<'a> Closure<'a> {
    /// Takes in the transactions that the cut shows or has consumed, and returns whether any was new.
    fn grow(&mut self) -> Result<bool, Unsettled> {
        let mut due = Vec::new();
        for (&key, Aligned { trail, decisions, alignment }) in &self.trails {
            let is_consumed = |index, ending: &Ending| {
                let first = ending.written.as_ref().filter(|_| index > 0).map_or(Offset::NONE, |it| it.first);
                self.consumed.get(&key.0).is_some_and(|consumed| first < *consumed)
            };
            for (index, ending) in trail.with_records().filter(|(_, ending)| ending.commits) {
                if ending.offset < self.ends[&key.0] || is_consumed(index, ending) {
                    let decision = alignment.decision_of(index).map_err(|Unknown| Unsettled::Unknown(key))?;
                    due.extend(decision.map(|place| decisions[place]));
                }
            }
        }
        let count = self.included.len();
        while let Some(index) = due.pop() {
            if self.included.insert(index) {
                due.extend(self.decisions[index].previous);
                self.include(index)?;
            }
        }
        Ok(self.included.len() > count)
    }

    fn include(&mut self, index: usize) -> Result<(), Unsettled> {
        let decision = &self.decisions[index];
        for name in decision.partitions.iter().filter(|_| decision.commits) {
            let Some(id) = self.find(name) else { continue };
            let key = (id, decision.producer.id);
            let Some(ending) = self.ending_of(index, key).map_err(|Unknown| Unsettled::Unknown(key))? else { continue };
            self.markers.push((key, ending.offset));
            let Some(written) = &ending.written else { continue };
            raise(&mut self.ends, id, written.end);
            for (name, offset) in &written.consumed {
                let Some(input) = self.find(name) else { continue };
                // A client may commit any number.
                let offset = self.limits[&input].min(*offset);
                raise(&mut self.ends, input, offset);
                raise(&mut self.consumed, input, offset);
            }
        }
        Ok(())
    }

    /// `None` if the transaction has no records in that partition.
    fn ending_of(&self, decision: usize, key: Key) -> Result<Option<&'a Ending>, Unknown> {
        let Aligned { trail, decisions, alignment } = &self.trails[&key];
        let place = decisions.partition_point(|index| *index < decision);
        let marker = alignment.marker_of(place, trail.with_records().map(|(index, _)| index))?;
        Ok(marker.map(|index| &trail.endings[index]))
    }

    fn find(&mut self, name: &TopicPartition) -> Option<PartitionId> {
        let id = self.ids.get(name).copied();
        self.strangers.extend(id.is_none().then(|| name.clone()));
        id
    }
}

fn raise(offsets: &mut Offsets, id: PartitionId, offset: Offset) {
    let highest = offsets.entry(id).or_insert(offset);
    *highest = offset.max(*highest);
}
