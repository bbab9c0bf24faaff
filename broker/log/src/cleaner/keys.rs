//! The latest offset of each key, in a table of fixed size.

use kraftd_wire::Offset;
use twox_hash::XxHash3_128;

/// A key's 128-bit hash stands for it, as MD5 does in Kafka. The third word is the offset plus one, or 0 if unused.
type Slot = [u64; 3];

pub(crate) struct LatestOffsets {
    slots: Vec<Slot>,
    room: usize,
}

impl LatestOffsets {
    /// A table for at most `keys` keys that takes at most `memory_bytes`.
    pub fn new(keys: usize, memory_bytes: usize) -> Self {
        let len = keys.saturating_mul(2).min(memory_bytes / size_of::<Slot>()).max(2);
        Self { slots: vec![[0; 3]; len], room: len * 4 / 5 }
    }

    /// Returns false, and changes nothing, if the key is new and the table is full.
    pub fn insert(&mut self, key: &[u8], offset: Offset) -> bool {
        let (at, [high, low]) = self.probe(key);
        if self.slots[at][2] == 0 {
            let Some(room) = self.room.checked_sub(1) else { return false };
            self.room = room;
        }
        self.slots[at] = [high, low, offset.0 as u64 + 1];
        true
    }

    pub fn get(&self, key: &[u8]) -> Option<Offset> {
        self.slots[self.probe(key).0][2].checked_sub(1).map(|offset| Offset(offset as i64))
    }

    /// The key's slot or the free one that it would take, and its hash.
    fn probe(&self, key: &[u8]) -> (usize, [u64; 2]) {
        let hash = XxHash3_128::oneshot(key);
        let hash = [(hash >> 64) as u64, hash as u64];
        let mut at = (hash[1] % self.slots.len() as u64) as usize;
        while self.slots[at][2] != 0 && self.slots[at][..2] != hash {
            at = (at + 1) % self.slots.len();
        }
        (at, hash)
    }
}
