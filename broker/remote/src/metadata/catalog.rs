//! All the copies that the metadata's topic has told of. A broker keeps those of every partition, so that one which it is
//! given needs no replay.

use std::collections::BTreeMap;
use std::sync::Arc;

use kraftd_wire::{Offset, Uuid};

use super::copies::{Copies, Listed};
use super::record::{Event, State};
use crate::segment::SegmentId;

#[derive(Debug, Default)]
pub struct Catalog {
    /// By topic id and index. One without copies stays, for what it knows of deleted ones.
    partitions: BTreeMap<(Uuid, i32), Copies>,
}

impl Catalog {
    /// Takes in the record at `offset` of the topic's partition `shard`.
    pub fn apply(&mut self, event: Event, shard: i32, offset: Offset) {
        let key = (event.id().topic_id, event.id().partition);
        match event {
            Event::Added(segment) => {
                let listed = Listed {
                    segment: Arc::new(segment),
                    state: State::Copying,
                    shard,
                    recorded_at: offset,
                    is_doubted: false,
                };
                self.partitions.entry(key).or_default().add(listed);
            }
            Event::Updated { id, state, custom, .. } => {
                if let Some(copies) = self.partitions.get_mut(&key) {
                    copies.update(id.id, state, custom);
                }
            }
        }
    }

    /// Notes what the store has shown of a copy. No record says so, and each broker finds out for itself.
    pub fn set_doubted(&mut self, id: &SegmentId, is_doubted: bool) {
        if let Some(copies) = self.partitions.get_mut(&(id.topic_id, id.partition)) {
            copies.set_doubted(id.id, is_doubted);
        }
    }

    /// Before a shard is read again from its start.
    pub fn forget_shard(&mut self, shard: i32) {
        self.partitions.values_mut().for_each(|copies| copies.forget_shard(shard));
    }

    /// Drops the partitions without copies whose topics do not `exist`.
    pub fn forget_deleted(&mut self, exists: impl Fn(Uuid) -> bool) {
        self.partitions.retain(|&(topic_id, _), copies| !copies.is_empty() || exists(topic_id));
    }

    pub fn of(&self, partition: (Uuid, i32)) -> &Copies {
        static NONE: Copies = Copies::NONE;
        self.partitions.get(&partition).unwrap_or(&NONE)
    }

    /// Those that have copies.
    pub fn partitions(&self) -> impl Iterator<Item = ((Uuid, i32), &Copies)> {
        self.partitions.iter().filter(|(_, copies)| !copies.is_empty()).map(|(key, copies)| (*key, copies))
    }

    /// For each shard that has any, the offset of the first record that is still needed.
    pub fn needed_from(&self) -> BTreeMap<i32, Offset> {
        let mut needed = BTreeMap::new();
        for listed in self.partitions.values().flat_map(Copies::all) {
            let first = needed.entry(listed.shard).or_insert(listed.recorded_at);
            *first = listed.recorded_at.min(*first);
        }
        needed
    }
}
