//! Checks on what clients were told, which know nothing of the brokers' insides.

use std::collections::{BTreeMap, BTreeSet};

use kraftd_wire::{Offset, TopicPartition};

use super::members::Members;
use super::shares::Shares;
use super::table::Table;
use super::transactions::Transactions;
use super::{Checked, Invariant};

/// Names one record of a run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct RecordId {
    pub writer: u32,
    /// Counts the writer's records.
    pub number: u32,
}

impl RecordId {
    pub fn to_key(self) -> [u8; 8] {
        (u64::from(self.writer) << 32 | u64::from(self.number)).to_be_bytes()
    }

    pub fn from_key(key: &[u8]) -> Option<Self> {
        let both = u64::from_be_bytes(key.try_into().ok()?);
        Some(Self { writer: (both >> 32) as u32, number: both as u32 })
    }
}

#[derive(Default)]
struct Partition {
    by_offset: BTreeMap<Offset, RecordId>,
    by_id: BTreeMap<RecordId, Offset>,
    /// Records that are known to be in the log, but not where.
    implied: Vec<RecordId>,
    /// Where each writer's last acknowledged batch begins.
    kept_from: BTreeMap<u32, Offset>,
    /// Records below this may have been deleted.
    start: Offset,
}

#[derive(Default)]
pub struct History {
    partitions: BTreeMap<TopicPartition, Partition>,
    pub transactions: Transactions,
    pub shares: Shares,
    pub table: Table,
    pub members: Members,
    /// The members of the streams group, with their active tasks.
    pub streamers: Members,
    /// The groups whose offset was acknowledged outside any transaction.
    pub groups: Vec<String>,
}

impl History {
    /// Takes an acknowledgement, or a record that a consumer was given.
    pub fn see(&mut self, name: &TopicPartition, offset: Offset, id: RecordId) -> Checked {
        let partition = self.partitions.entry(name.clone()).or_default();
        if let Some(other) = partition.by_offset.insert(offset, id).filter(|other| *other != id) {
            let detail = format!("offset {offset} of {name} held {other:?}, and now holds {id:?}");
            return Err((Invariant::NoAcknowledgedRecordLost, detail));
        }
        if let Some(other) = partition.by_id.insert(id, offset).filter(|other| *other != offset) {
            return Err((Invariant::NoDuplicates, format!("{id:?} is at offsets {other} and {offset} of {name}")));
        }
        Ok(())
    }

    /// Takes a record whose retry was refused as forgotten, and which its writer therefore holds for written.
    pub fn imply(&mut self, name: &TopicPartition, id: RecordId) {
        self.partitions.entry(name.clone()).or_default().implied.push(id);
    }

    /// Keeps a writer's batch from deletion. A replica that had none of its batches could not tell a retry.
    pub fn keep_from(&mut self, name: &TopicPartition, writer: u32, offset: Offset) {
        self.partitions.entry(name.clone()).or_default().kept_from.insert(writer, offset);
    }

    /// Gives up all the records that no writer needs, and says where the rest begin.
    pub fn release_records(&mut self, name: &TopicPartition) -> Offset {
        let partition = self.partitions.entry(name.clone()).or_default();
        partition.start = partition.kept_from.values().copied().min().unwrap_or_default().max(partition.start);
        partition.start
    }

    pub fn start(&self, name: &TopicPartition) -> Offset {
        self.partitions.get(name).map_or(Offset(0), |partition| partition.start)
    }

    /// The offset after the last record that a client has heard of.
    pub fn known_end(&self, name: &TopicPartition) -> Offset {
        self.partitions.get(name).and_then(|it| it.by_offset.last_key_value()).map_or(Offset(0), |(last, _)| *last + 1)
    }

    /// Takes all the records of a partition, read when the run is over.
    pub fn see_all(&mut self, name: &TopicPartition, records: &BTreeMap<Offset, RecordId>) -> Checked {
        let mut last_numbers = BTreeMap::new();
        for (offset, id) in records {
            self.see(name, *offset, *id)?;
            if last_numbers.insert(id.writer, id.number).is_some_and(|last| last > id.number) {
                return Err((Invariant::ProducerOrder, format!("{id:?} comes late, at offset {offset} of {name}")));
            }
        }
        let read = BTreeSet::from_iter(records.values().copied());
        // DeleteRecords may have taken it, but then also all of its writer's earlier ones.
        let leaves_gap = |id: &&RecordId| {
            !read.contains(id) && read.range(..**id).next_back().is_some_and(|earlier| earlier.writer == id.writer)
        };
        if let Some(id) = self.partitions.get(name).and_then(|it| it.implied.iter().find(leaves_gap)) {
            return Err((Invariant::ProducerOrder, format!("{name} skips {id:?}")));
        }
        let mut seen = self.partitions.get(name).into_iter().flat_map(|it| it.by_offset.range(it.start..));
        match seen.find(|(offset, _)| !records.contains_key(offset)) {
            Some((offset, id)) => {
                Err((Invariant::NoAcknowledgedRecordLost, format!("{id:?} is gone from offset {offset} of {name}")))
            }
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The verdict on acknowledgements and then a final read, each as (offset, number).
    fn verdict(acknowledged: &[(i64, u32)], read: &[(i64, u32)]) -> Result<(), Invariant> {
        let (name, mut history) = (TopicPartition::new("t", 0), History::default());
        let record = |&(offset, number): &(i64, u32)| (Offset(offset), RecordId { writer: 1, number });
        let acknowledging = acknowledged.iter().map(record).try_for_each(|(offset, id)| history.see(&name, offset, id));
        acknowledging
            .and_then(|()| history.see_all(&name, &read.iter().map(record).collect()))
            .map_err(|(broken, _)| broken)
    }

    #[test]
    fn each_anomaly_breaks_its_invariant() {
        assert_eq!(verdict(&[(0, 0)], &[(0, 0), (1, 1)]), Ok(()));
        assert_eq!(verdict(&[(0, 0), (1, 1)], &[(0, 0)]), Err(Invariant::NoAcknowledgedRecordLost));
        assert_eq!(verdict(&[(0, 0)], &[(0, 1)]), Err(Invariant::NoAcknowledgedRecordLost));
        assert_eq!(verdict(&[(1, 0)], &[(0, 0), (1, 0)]), Err(Invariant::NoDuplicates));
        assert_eq!(verdict(&[], &[(0, 1), (1, 0)]), Err(Invariant::ProducerOrder));
    }

    #[test]
    fn an_implied_record_may_be_deleted_but_not_skipped() {
        let (name, record) = (TopicPartition::new("t", 0), |number| RecordId { writer: 1, number });
        let passes = |numbers: &[u32]| {
            let mut history = History::default();
            history.imply(&name, record(1));
            history.see_all(&name, &(0..).map(Offset).zip(numbers.iter().copied().map(record)).collect()).is_ok()
        };
        assert_eq!([&[0, 1, 2][..], &[2], &[0, 2]].map(passes), [true, true, false]);
    }
}
