//! Atomicity: under `read_committed` a transaction shows whole or not at all, as its producer was told.

use std::collections::{BTreeMap, BTreeSet};

use super::{Checked, Invariant, RecordId};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TransactionId(usize);

/// What a transaction's producer knows of it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    /// It has not asked to commit, so nothing may show.
    Uncommitted,
    /// It has asked, and has had no answer that settles it.
    Unknown,
    Committed,
}

/// A record, or a group's offset.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Write {
    Record(RecordId),
    Offset(String),
}

#[derive(Default)]
pub struct Transactions {
    fates: Vec<Fate>,
    writes: BTreeMap<Write, TransactionId>,
}

impl Transactions {
    pub fn begin(&mut self) -> TransactionId {
        self.fates.push(Fate::Uncommitted);
        TransactionId(self.fates.len() - 1)
    }

    pub fn add_record(&mut self, transaction: TransactionId, record: RecordId) {
        self.writes.insert(Write::Record(record), transaction);
    }

    /// Names the group whose offset the transaction commits.
    pub fn add_group(&mut self, transaction: TransactionId) -> String {
        let group = format!("group-of-transaction-{}", transaction.0);
        self.writes.insert(Write::Offset(group.clone()), transaction);
        group
    }

    pub fn groups(&self) -> Vec<String> {
        self.writes
            .keys()
            .filter_map(|write| if let Write::Offset(group) = write { Some(group.clone()) } else { None })
            .collect()
    }

    pub fn decide(&mut self, transaction: TransactionId, fate: Fate) {
        self.fates[transaction.0] = fate;
    }

    pub fn fate(&self, transaction: TransactionId) -> Fate {
        self.fates[transaction.0]
    }

    /// Takes a write that showed under `read_committed`. From then on its transaction counts as committed.
    pub fn see(&mut self, write: &Write) -> Checked {
        let Some(transaction) = self.writes.get(write) else { return Ok(()) };
        if std::mem::replace(&mut self.fates[transaction.0], Fate::Committed) == Fate::Uncommitted {
            return Err((
                Invariant::TransactionsAreAtomic,
                format!("{write:?} shows, but {transaction:?} never committed"),
            ));
        }
        Ok(())
    }

    /// Takes all that shows when the run is over.
    pub fn see_all(&mut self, shown: &BTreeSet<Write>) -> Checked {
        shown.iter().try_for_each(|write| self.see(write))?;
        // What has not shown by now never will.
        self.fates.iter_mut().filter(|fate| **fate == Fate::Unknown).for_each(|fate| *fate = Fate::Uncommitted);
        match self.writes.iter().find(|(write, id)| self.fates[id.0] == Fate::Committed && !shown.contains(write)) {
            Some((write, id)) => Err((Invariant::TransactionsAreAtomic, format!("{id:?} committed without {write:?}"))),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether it passes that `shown` of a transaction's two records show.
    fn passes(fate: Fate, shown: u32) -> bool {
        let (mut transactions, record) = (Transactions::default(), |number| RecordId { writer: 0, number });
        let transaction = transactions.begin();
        (0..2).for_each(|number| transactions.add_record(transaction, record(number)));
        transactions.decide(transaction, fate);
        transactions.see_all(&(0..shown).map(record).map(Write::Record).collect()).is_ok()
    }

    #[test]
    fn a_transaction_shows_whole_or_not_at_all_as_its_producer_was_told() {
        assert_eq!([0, 1, 2].map(|shown| passes(Fate::Uncommitted, shown)), [true, false, false]);
        assert_eq!([0, 1, 2].map(|shown| passes(Fate::Unknown, shown)), [true, false, true]);
        assert_eq!([0, 1, 2].map(|shown| passes(Fate::Committed, shown)), [false, false, true]);
    }
}
