//! The partitions of one session: which must be looked at, in what order, and which belong in the answer.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kraftd_wire::Uuid;

use super::audience::Told;
use crate::serve::Wanted;

const SLOT_BYTES: usize = 320;

/// A topic as a fetch names it: by id from version 13.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum TopicKey {
    Id(Uuid),
    Name(Arc<str>),
}

impl TopicKey {
    fn slot_bytes(&self) -> usize {
        SLOT_BYTES + if let Self::Name(name) = self { name.len() } else { 0 }
    }
}

pub type SlotKey = (TopicKey, i32);

/// One partition of a session.
pub struct Slot<H> {
    pub wanted: Wanted,
    /// The caller's handle on the partition, once it has found it.
    pub held: Option<H>,
    /// Its place in the response. One that got records goes to the back, so that a size limit starves none.
    turn: u64,
    told: Option<Told>,
}

/// What a look at a partition has found.
#[derive(Debug, Clone, Copy)]
pub struct Seen {
    pub offsets: Told,
    pub has_records: bool,
    /// The next fetch must look again, even if the partition does not change.
    pub is_unfinished: bool,
}

/// The partitions of a session, or of one fetch that has none.
pub struct Slots<H> {
    slots: BTreeMap<SlotKey, Slot<H>>,
    /// The slots that the next look must visit.
    due: BTreeSet<SlotKey>,
    turns: u64,
    bytes: usize,
}

impl<H> Default for Slots<H> {
    fn default() -> Self {
        Self { slots: BTreeMap::new(), due: BTreeSet::new(), turns: 0, bytes: 0 }
    }
}

impl<H> Slots<H> {
    /// About how much memory it holds.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    pub fn get_mut(&mut self, key: &SlotKey) -> Option<&mut Slot<H>> {
        self.slots.get_mut(key)
    }

    /// What the reader was last told of the partition.
    pub fn told(&self, key: &SlotKey) -> Option<Told> {
        self.slots.get(key)?.told
    }

    /// A request names the partition.
    pub fn ask(&mut self, key: SlotKey, wanted: Wanted) {
        if let Some(slot) = self.slots.get_mut(&key) {
            slot.wanted = wanted;
        } else {
            self.turns += 1;
            self.bytes += key.0.slot_bytes();
            self.slots.insert(key.clone(), Slot { wanted, held: None, turn: self.turns, told: None });
        }
        self.due.insert(key);
    }

    pub fn forget(&mut self, key: &SlotKey) {
        self.due.remove(key);
        if self.slots.remove(key).is_some() {
            self.bytes -= key.0.slot_bytes();
        }
    }

    /// The partitions to look at, in their turn, now that those in `changed` have.
    pub fn due(&mut self, changed: Vec<SlotKey>) -> Vec<SlotKey> {
        self.due.extend(changed);
        self.due.retain(|key| self.slots.contains_key(key));
        let mut due = Vec::from_iter(self.due.iter().cloned());
        due.sort_by_cached_key(|key| self.slots.get(key).map(|slot| slot.turn));
        due
    }

    /// Only those among `changed`. They are due for the next whole look too.
    pub fn also_due(&mut self, mut changed: Vec<SlotKey>) -> Vec<SlotKey> {
        changed.retain(|key| self.slots.contains_key(key));
        self.due.extend(changed.iter().cloned());
        changed
    }

    /// How many partitions a whole look would visit, even if none had changed.
    pub fn backlog(&self) -> usize {
        self.due.len()
    }

    /// The fetch waits on. If the reader knows all that was seen, the partition is left alone until it changes.
    pub fn on_waiting(&mut self, key: &SlotKey, seen: Seen) {
        if !seen.is_unfinished && self.told(key) == Some(seen.offsets) {
            self.due.remove(key);
        }
    }

    /// The fetch is answered with what was seen. Gives the slot, and whether any of it is new to the reader.
    pub fn on_answer(&mut self, key: &SlotKey, seen: Seen) -> Option<(&Slot<H>, bool)> {
        let slot = self.slots.get_mut(key)?;
        let has_new_offsets = slot.told.replace(seen.offsets) != Some(seen.offsets);
        if seen.has_records {
            self.turns += 1;
            slot.turn = self.turns;
        }
        if !seen.is_unfinished {
            self.due.remove(key);
        }
        Some((slot, has_new_offsets || seen.has_records))
    }
}

#[cfg(test)]
mod tests {
    use kraftd_wire::Offset;

    use super::*;

    fn key(index: i32) -> SlotKey {
        (TopicKey::Name("topic".into()), index)
    }

    fn three() -> Slots<()> {
        let mut slots = Slots::default();
        [2, 0, 1].into_iter().for_each(|index| slots.ask(key(index), Wanted::default()));
        slots
    }

    fn due(slots: &mut Slots<()>, changed: &[i32]) -> Vec<i32> {
        slots.due(changed.iter().copied().map(key).collect()).into_iter().map(|(_, index)| index).collect()
    }

    fn idle(high_watermark: i64) -> Seen {
        let offsets = Told { high_watermark: Offset(high_watermark), ..Told::default() };
        Seen { offsets, has_records: false, is_unfinished: false }
    }

    #[test]
    fn a_partition_that_got_records_goes_to_the_back() {
        let mut slots = three();
        assert_eq!(due(&mut slots, &[]), [2, 0, 1]);
        slots.on_answer(&key(2), Seen { has_records: true, is_unfinished: true, ..idle(0) });
        slots.on_answer(&key(0), Seen { is_unfinished: true, ..idle(0) });
        assert_eq!(due(&mut slots, &[]), [0, 1, 2]);
    }

    #[test]
    fn an_idle_partition_is_neither_visited_nor_mentioned_until_it_changes() {
        let mut slots = three();
        let mut is_new = |index, seen| slots.on_answer(&key(index), seen).unwrap().1;
        assert_eq!([is_new(0, idle(5)), is_new(0, idle(5)), is_new(0, idle(6))], [true, false, true]);
        assert_eq!(due(&mut slots, &[]), [2, 1]);
        assert_eq!(due(&mut slots, &[0]), [2, 0, 1]);
    }

    #[test]
    fn a_waiting_fetch_keeps_looking_at_what_the_reader_has_yet_to_hear() {
        let mut slots = three();
        (0..3).for_each(|index| _ = slots.on_answer(&key(index), idle(5)));
        due(&mut slots, &[0, 1, 2]);
        slots.on_waiting(&key(0), idle(5));
        slots.on_waiting(&key(1), idle(6));
        slots.on_waiting(&key(2), Seen { is_unfinished: true, ..idle(5) });
        assert_eq!(due(&mut slots, &[]), [2, 1]);
    }

    #[test]
    fn a_forgotten_partition_takes_no_room_and_no_late_change_brings_it_back() {
        let mut slots = three();
        slots.ask(key(0), Wanted::default());
        [0, 1, 2, 2, 7].into_iter().for_each(|index| slots.forget(&key(index)));
        assert_eq!(slots.bytes(), 0);
        assert_eq!(due(&mut slots, &[1]), [0; 0]);
    }
}
