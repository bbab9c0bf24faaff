//! A whole coordinator: named counters. It is a state machine and its records, and nothing else.

use std::collections::BTreeMap;

use bytes::Bytes;
use kraftd_metadata::Image;
use kraftd_wire::{DecodeError, Field, Instant, Now, ProducerId, Reader};

use crate::runtime::{Entry, LogState, Outbox, Record, Round, Shard, Timers};

/// With `DROPS_EFFECTS`, its effects count as answers.
#[derive(Default)]
pub struct Counters<const DROPS_EFFECTS: bool = false> {
    counts: BTreeMap<String, i64>,
    in_transaction: BTreeMap<ProducerId, Vec<Record>>,
    /// A counter is removed when its lease ends. Leases are not in the log.
    leases: Timers<String>,
    /// For the tests to see what the driver has said.
    pub log: LogState,
    pub replayed: Vec<Round>,
    outbox: Outbox<Reached>,
}

/// Announces a counter's new value.
#[derive(Debug, PartialEq, Eq)]
pub struct Reached(pub i64);

pub fn record(name: &str, count: Option<i64>) -> Record {
    let value = count.map(|count| Bytes::copy_from_slice(&count.to_be_bytes()));
    Record { key: Bytes::copy_from_slice(name.as_bytes()), value }
}

impl<const DROPS_EFFECTS: bool> Counters<DROPS_EFFECTS> {
    pub fn get(&self, name: &str) -> i64 {
        self.counts.get(name).copied().unwrap_or(0)
    }

    pub fn increment(&mut self, name: &str) -> i64 {
        let count = self.get(name) + 1;
        self.counts.insert(name.to_owned(), count);
        self.outbox.records.push(record(name, Some(count)));
        self.outbox.effects.push(Reached(count));
        count
    }

    pub fn lease(&mut self, name: &str, until: Instant) {
        self.leases.set(name.to_owned(), Some(until));
    }

    fn remove(&mut self, name: &str) {
        if self.counts.remove(name).is_some() {
            self.outbox.records.push(record(name, None));
        }
    }

    fn apply(&mut self, record: Record) -> Result<(), DecodeError> {
        let name = String::from_utf8_lossy(&record.key).into_owned();
        match record.value {
            Some(value) => self.counts.insert(name, i64::read(&mut Reader::new(value))?),
            None => self.counts.remove(&name),
        };
        Ok(())
    }
}

impl<const DROPS_EFFECTS: bool> Shard for Counters<DROPS_EFFECTS> {
    const TOPIC: &'static str = "__counters";
    const EFFECTS_ARE_ANSWERS: bool = DROPS_EFFECTS;
    type Effect = Reached;

    fn replay(&mut self, entry: Entry, round: Round) -> Result<(), DecodeError> {
        self.replayed.push(round);
        match entry {
            Entry::Record(record) => self.apply(record)?,
            Entry::Transactional { producer_id, record } => {
                self.in_transaction.entry(producer_id).or_default().push(record);
            }
            Entry::Marker { producer_id, commit } => {
                let records = self.in_transaction.remove(&producer_id).filter(|_| commit);
                records.into_iter().flatten().try_for_each(|record| self.apply(record))?;
            }
        }
        Ok(())
    }

    fn take_outbox(&mut self) -> Outbox<Reached> {
        std::mem::take(&mut self.outbox)
    }

    /// A topic takes the name of a counter from it.
    fn update_image(&mut self, image: &Image, _: Now) {
        let taken: Vec<String> = self.counts.keys().filter(|name| image.topic(name).is_some()).cloned().collect();
        taken.iter().for_each(|name| self.remove(name));
    }

    fn update_log(&mut self, log: LogState, _: Now) {
        self.log = log;
    }

    fn next_deadline(&self) -> Option<Instant> {
        self.leases.next()
    }

    fn expire(&mut self, now: Now) {
        while let Some(name) = self.leases.pop_due(now.instant) {
            self.remove(&name);
        }
    }
}
