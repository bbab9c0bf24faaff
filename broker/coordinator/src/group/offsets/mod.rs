//! A group's committed offsets, and those that wait for a transaction to end.

mod commit;
mod delete;
mod fetch;

use std::collections::{BTreeMap, BTreeSet};

use kraftd_protocol::{OffsetCommitKey, OffsetCommitValue};
use kraftd_wire::{Offset, ProducerId, TopicPartition};

use crate::runtime::Record;

use super::step::Step;

pub use commit::Commit;
pub(super) use commit::Committer;
pub(super) use delete::Retention;

struct Stored {
    value: OffsetCommitValue,
    /// Its place in the order of the group's commits in the log.
    sequence: u64,
}

#[derive(Default)]
pub(super) struct Offsets {
    committed: BTreeMap<TopicPartition, Stored>,
    /// By producer id.
    pending: BTreeMap<ProducerId, BTreeMap<TopicPartition, Stored>>,
    last_sequence: u64,
}

fn key(group_id: &str, partition: &TopicPartition) -> OffsetCommitKey {
    OffsetCommitKey {
        group: group_id.to_owned(),
        topic: partition.topic.to_string(),
        partition: partition.partition,
        ..Default::default()
    }
}

impl Offsets {
    pub fn is_empty(&self) -> bool {
        self.committed.is_empty() && self.pending.is_empty()
    }

    pub fn committed(&self) -> impl Iterator<Item = (&TopicPartition, Offset)> {
        self.committed.iter().map(|(partition, stored)| (partition, stored.value.offset))
    }

    /// Stores an offset; with a producer id, as part of that producer's transaction.
    pub fn insert(&mut self, partition: TopicPartition, value: OffsetCommitValue, producer_id: Option<ProducerId>) {
        self.last_sequence += 1;
        let offsets = match producer_id {
            Some(producer_id) => self.pending.entry(producer_id).or_default(),
            None => &mut self.committed,
        };
        offsets.insert(partition, Stored { value, sequence: self.last_sequence });
    }

    /// Applies a tombstone, which also takes the offsets of open transactions. Returns whether there were any.
    pub fn remove(&mut self, partition: &TopicPartition) -> bool {
        let mut was_found = self.committed.remove(partition).is_some();
        self.pending.retain(|_, offsets| {
            was_found |= offsets.remove(partition).is_some();
            !offsets.is_empty()
        });
        was_found
    }

    /// Of two commits the one later in the log wins, whenever its transaction ends, because compaction keeps that one.
    pub fn end_transaction(&mut self, producer_id: ProducerId, commit: bool) {
        let pending = self.pending.remove(&producer_id).filter(|_| commit);
        for (partition, stored) in pending.into_iter().flatten() {
            if self.committed.get(&partition).is_none_or(|current| current.sequence < stored.sequence) {
                self.committed.insert(partition, stored);
            }
        }
    }

    fn is_pending(&self, partition: &TopicPartition) -> bool {
        self.pending.values().any(|offsets| offsets.contains_key(partition))
    }

    fn delete(&mut self, partition: &TopicPartition, step: &mut Step) {
        if self.remove(partition) {
            step.write(Record::tombstone(&key(step.group_id, partition)));
        }
    }

    /// Deletes the partitions for which a committed or a pending offset meets `condition`.
    pub fn delete_if(&mut self, step: &mut Step, condition: impl Fn(&TopicPartition, &OffsetCommitValue) -> bool) {
        let all = self.committed.iter().chain(self.pending.values().flatten());
        let doomed = all.filter(|(partition, stored)| condition(partition, &stored.value));
        let doomed: BTreeSet<_> = doomed.map(|(partition, _)| partition.clone()).collect();
        doomed.iter().for_each(|partition| self.delete(partition, step));
    }
}
