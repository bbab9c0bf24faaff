//! What a reader of the compacted topic must end with, worked out from what its writers were told.

use std::collections::BTreeMap;

use kraftd_wire::Offset;

use super::transactions::Transactions;
use super::{Checked, Fate, Invariant, TransactionId};

pub type Key = u32;

/// Names one write to the table. Its record carries this in a header, since a tombstone has no value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct EntryId(pub u32);

#[derive(Debug, Clone, Copy)]
pub struct Entry {
    pub key: Key,
    pub deletes: bool,
    pub transaction: Option<TransactionId>,
}

/// What one pass over a replica gave, from its start.
#[derive(Debug, Default)]
pub struct Reading {
    pub read_committed: bool,
    pub records: Vec<(Offset, EntryId)>,
    /// Where the pass stopped.
    pub end: Offset,
}

#[derive(Default)]
pub struct Table {
    /// Each with its offset, once that is acknowledged.
    entries: Vec<(Entry, Option<Offset>)>,
}

/// What is known of a key below the end of a reading.
#[derive(Clone, Copy, Default)]
struct Expected {
    last_committed: Option<(Offset, Entry)>,
    /// A write that the reader could not see yet may have let compaction remove the others.
    is_unsettled: bool,
}

impl Table {
    pub fn add(&mut self, entry: Entry) -> EntryId {
        self.entries.push((entry, None));
        EntryId(self.entries.len() as u32 - 1)
    }

    pub fn acknowledge(&mut self, id: EntryId, offset: Offset) {
        self.entries[id.0 as usize].1 = Some(offset);
    }

    pub fn writes(&self) -> u32 {
        self.entries.len() as u32
    }

    /// Whether every record of the reading may show, where it does.
    pub fn check_records(&self, reading: &Reading, transactions: &Transactions) -> Checked {
        for &(offset, id) in &reading.records {
            let Some((entry, acknowledged)) = self.entries.get(id.0 as usize) else {
                return Err((Invariant::ClientsGetSaneAnswers, format!("no producer wrote offset {offset}")));
            };
            if let Some(other) = acknowledged.filter(|it| *it != offset) {
                return Err((Invariant::NoDuplicates, format!("{id:?} is at offsets {other} and {offset}")));
            }
            if reading.read_committed && fate(entry, transactions) == Fate::Uncommitted {
                let detail = format!("offset {offset} shows, but {entry:?} never committed");
                return Err((Invariant::TransactionsAreAtomic, detail));
            }
        }
        Ok(())
    }

    /// Whether the reader ends with the right value of each key.
    pub fn check_state(&self, reading: &Reading, transactions: &Transactions) -> Checked {
        let shown = self.last_shown(reading);
        for (key, expected) in self.expected(reading.end, transactions) {
            let (shown, committed) = (shown.get(&key).copied(), expected.last_committed);
            let offset = |record: Option<(Offset, Entry)>| record.map(|(offset, _)| offset);
            let is_absent = |record: Option<(Offset, Entry)>| record.is_none_or(|(_, entry)| entry.deletes);
            // Only `read_uncommitted` gets further than the last committed write, and only until compaction.
            let is_right = offset(shown) >= offset(committed) || (is_absent(shown) && is_absent(committed));
            if !is_right && !expected.is_unsettled {
                let detail = format!("key {key} ends as {shown:?}, but its last committed write is {committed:?}");
                return Err((Invariant::CompactionKeepsState, detail));
            }
        }
        Ok(())
    }

    /// Whether compaction has removed every trace of some key that was deleted.
    pub fn lacks_a_tombstone(&self, reading: &Reading, transactions: &Transactions) -> bool {
        let shown = self.last_shown(reading);
        self.expected(reading.end, transactions).into_iter().any(|(key, expected)| {
            !expected.is_unsettled && expected.last_committed.is_some() && !shown.contains_key(&key)
        })
    }

    fn last_shown(&self, reading: &Reading) -> BTreeMap<Key, (Offset, Entry)> {
        let known =
            reading.records.iter().filter_map(|&(offset, id)| Some((offset, self.entries.get(id.0 as usize)?.0)));
        known.map(|(offset, entry)| (entry.key, (offset, entry))).collect()
    }

    fn expected(&self, end: Offset, transactions: &Transactions) -> BTreeMap<Key, Expected> {
        let mut keys = BTreeMap::<Key, Expected>::new();
        for (entry, offset) in &self.entries {
            let expected = keys.entry(entry.key).or_default();
            match (fate(entry, transactions), offset.filter(|offset| *offset < end)) {
                (Fate::Uncommitted, _) => {}
                (Fate::Unknown, _) | (Fate::Committed, None) => expected.is_unsettled = true,
                (Fate::Committed, Some(offset)) => {
                    if expected.last_committed.is_none_or(|(last, _)| last < offset) {
                        expected.last_committed = Some((offset, *entry));
                    }
                }
            }
        }
        keys
    }
}

fn fate(entry: &Entry, transactions: &Transactions) -> Fate {
    entry.transaction.map_or(Fate::Committed, |transaction| transactions.fate(transaction))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Key 0 is written and deleted, key 1 is written twice, and then a transaction that deletes key 1 is aborted.
    fn verdict(read_committed: bool, offsets: &[u32], end: i64) -> Result<(), Invariant> {
        let mut table = Table::default();
        let mut transactions = Transactions::default();
        let aborted = Some(transactions.begin());
        for (key, deletes, transaction) in
            [(0, false, None), (0, true, None), (1, false, None), (1, false, None), (1, true, aborted)]
        {
            let id = table.add(Entry { key, deletes, transaction });
            table.acknowledge(id, Offset(id.0.into()));
        }
        let records = offsets.iter().map(|&at| (Offset(at.into()), EntryId(at))).collect();
        let reading = Reading { read_committed, records, end: Offset(end) };
        let checked = table.check_records(&reading, &transactions);
        checked.and_then(|()| table.check_state(&reading, &transactions)).map_err(|(broken, _)| broken)
    }

    #[test]
    fn any_stage_of_compaction_passes() {
        for offsets in [&[0, 1, 2, 3][..], &[1, 3], &[3]] {
            assert_eq!(verdict(true, offsets, 6), Ok(()));
        }
        assert_eq!(verdict(false, &[3, 4], 6), Ok(()));
        assert_eq!(verdict(true, &[1], 3), Ok(()));
    }

    #[test]
    fn a_key_that_is_back_stale_or_gone_fails_and_so_does_an_aborted_write() {
        for offsets in [&[0, 3][..], &[2], &[]] {
            assert_eq!(verdict(true, offsets, 6), Err(Invariant::CompactionKeepsState));
            assert_eq!(verdict(false, offsets, 6), Err(Invariant::CompactionKeepsState));
        }
        assert_eq!(verdict(true, &[3, 4], 6), Err(Invariant::TransactionsAreAtomic));
    }
}
