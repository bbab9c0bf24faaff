//! A model cluster with its applications, which moves in the smallest steps that a backup could see.
//!
//! Transactional writers fill `input`. Exactly-once copiers take it through `middle` to `output`, and an at-least-once one
//! copies `plain` to `echo`. `table` is compacted. `lossy` is truncated, trimmed, grown, deleted and made again.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use bytes::Bytes;
use kraftd_protocol::transaction_log_value::PartitionsSchema;
use kraftd_protocol::{Message, OffsetCommitKey, OffsetCommitValue, TransactionLogKey, TransactionLogValue};
use kraftd_wire::batch::Producer;
use kraftd_wire::{Offset, ProducerId, Uuid};

use super::log::Log;
use crate::format::{OFFSETS_TOPIC, TRANSACTIONS_TOPIC};

pub const PARTITIONS: usize = 2;
pub const TOMBSTONE_MS: i64 = 1500;
pub const COPIES: [(&str, &str); 2] = [("input", "middle"), ("middle", "output")];

type Place = (&'static str, usize);

pub struct World {
    pub rng: fastrand::Rng,
    pub now_ms: i64,
    pub topics: BTreeMap<&'static str, (Uuid, Vec<Log>)>,
    transactors: Vec<Transactor>,
    echoed: Echoed,
    count: u64,
    /// When each of the writers' transactions was decided as a commit.
    pub commits: BTreeMap<String, i64>,
    /// Every record of `table`.
    pub table: Vec<(Vec<u8>, Option<Vec<u8>>)>,
    /// Every record of `lossy`, by its value.
    pub lives: BTreeMap<String, Life>,
}

pub struct Life {
    pub place: (Uuid, usize, Offset),
    pub from_ms: i64,
    pub until_ms: i64,
}

enum Echoed {
    Committed(Offset),
    Written(Offset),
}

struct Transactor {
    id: String,
    producer: Producer,
    bumps_epochs: bool,
    /// For a copier, its input, its output and its position.
    copies: Option<(Place, &'static str, Offset)>,
    /// One in this many of its turns is taken.
    slowness: u32,
    script: VecDeque<Step>,
}

enum Step {
    Write(Place, Option<Bytes>, Bytes),
    Decide { commits: bool, name: String, places: BTreeSet<Place> },
    Mark(Place, bool),
    Complete,
}

pub fn group_of((topic, partition): Place) -> String {
    format!("{topic}-{partition}")
}

fn commit_record(input: Place, offset: Offset) -> (Place, Bytes, Bytes) {
    let partition = input.1 as i32;
    let key = OffsetCommitKey { group: group_of(input), topic: input.0.to_owned(), partition, ..Default::default() };
    let value = OffsetCommitValue { offset, ..Default::default() };
    ((OFFSETS_TOPIC, input.1), [&[0, 1][..], &key.encode(0)].concat().into(), value.encode_prefixed(4))
}

impl World {
    pub fn new(seed: u64) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        let names = ["input", "middle", "output", "plain", "echo", "table", "lossy", OFFSETS_TOPIC, TRANSACTIONS_TOPIC];
        let topics =
            names.map(|name| (name, (Uuid::random(&mut rng), (0..PARTITIONS).map(|_| Log::default()).collect())));
        let copiers =
            COPIES.iter().flat_map(|&(from, to)| (0..PARTITIONS).map(move |it| Some(((from, it), to, Offset(0)))));
        let transactors = (0..).zip([None, None, None].into_iter().chain(copiers)).map(|(id, copies)| Transactor {
            id: format!("transactor-{id}"),
            producer: Producer { id: ProducerId(id), epoch: 0 },
            bumps_epochs: rng.u8(..4) == 0,
            copies,
            slowness: if id == 0 { 30 } else { rng.u32(1..3) },
            script: VecDeque::new(),
        });
        Self {
            transactors: transactors.collect(),
            rng,
            now_ms: 1_000_000,
            topics: topics.into(),
            echoed: Echoed::Committed(Offset(0)),
            count: 0,
            commits: BTreeMap::new(),
            table: Vec::new(),
            lives: BTreeMap::new(),
        }
    }

    fn log(&mut self, (topic, partition): Place) -> &mut Log {
        &mut self.topics.get_mut(topic).unwrap().1[partition]
    }

    fn append(&mut self, place: Place, key: Option<&[u8]>, value: Option<&[u8]>, producer: Option<Producer>) {
        let now_ms = self.now_ms;
        self.log(place).append(now_ms, key, value, producer);
    }

    fn new_value(&mut self) -> String {
        self.count += 1;
        self.count.to_string()
    }

    /// Time passes with up to `most` steps.
    pub fn stir(&mut self, most: usize) {
        for _ in 0..self.rng.usize(..=most) {
            self.now_ms += 1;
            match self.rng.u32(..100) {
                0..80 => self.step_transactor(),
                80..85 => self.step_echo(),
                85..93 => self.step_table(),
                _ => self.step_lossy(),
            }
        }
    }

    fn step_transactor(&mut self) {
        let mut transactor = self.transactors.swap_remove(self.rng.usize(..self.transactors.len()));
        let is_writing = !matches!(transactor.script.front(), Some(Step::Mark(..) | Step::Complete));
        if !is_writing || self.rng.u32(..transactor.slowness) == 0 {
            match transactor.script.pop_front() {
                Some(step) => self.take_step(&mut transactor, step),
                None => self.begin(&mut transactor),
            }
        }
        self.transactors.push(transactor);
    }

    fn begin(&mut self, transactor: &mut Transactor) {
        let commits = self.rng.u8(..6) > 0;
        let name = self.new_value();
        let mut writes = Vec::new();
        match &mut transactor.copies {
            None => writes.extend((0..PARTITIONS).map(|partition| (("input", partition), None, name.clone().into()))),
            Some((input, output, position)) => {
                let (values, next) = self.log(*input).read_committed(*position);
                if next == *position {
                    return;
                }
                writes.extend(values.into_iter().map(|value| ((*output, input.1), None, value.into())));
                let (place, key, value) = commit_record(*input, next);
                writes.push((place, Some(key), value));
                *position = if commits { next } else { *position };
            }
        }
        let mut places = BTreeSet::from_iter(writes.iter().map(|(place, ..)| *place));
        // A partition may be added and get no records.
        places.extend((self.rng.u8(..20) == 0).then_some(("output", 0)));
        transactor.script.extend(writes.into_iter().map(|(place, key, value)| Step::Write(place, key, value)));
        transactor.script.push_back(Step::Decide { commits, name, places });
    }

    fn take_step(&mut self, transactor: &mut Transactor, step: Step) {
        let now_ms = self.now_ms;
        match step {
            Step::Write(place, key, value) => {
                self.append(place, key.as_deref(), Some(&value), Some(transactor.producer))
            }
            Step::Decide { commits, name, places } => {
                transactor.producer.epoch += i16::from(transactor.bumps_epochs);
                self.store_state(transactor, if commits { 2 } else { 3 }, &places);
                self.commits.extend((commits && transactor.copies.is_none()).then_some((name, now_ms)));
                let mut marked = Vec::from_iter(places);
                // A coordinator that gets no answer writes a marker again.
                marked.extend((self.rng.u8(..20) == 0).then_some(marked[0]));
                self.rng.shuffle(&mut marked);
                transactor.script.extend(marked.into_iter().map(|place| Step::Mark(place, commits)));
                transactor.script.push_back(Step::Complete);
            }
            Step::Mark(place, commits) => self.log(place).mark(now_ms, transactor.producer, commits),
            Step::Complete => self.store_state(transactor, 4, &BTreeSet::new()),
        }
    }

    fn store_state(&mut self, transactor: &Transactor, transaction_status: i8, places: &BTreeSet<Place>) {
        let listed = |&(topic, partition): &Place| PartitionsSchema {
            topic: topic.to_owned(),
            partition_ids: vec![partition as i32],
            ..Default::default()
        };
        let value = TransactionLogValue {
            producer_id: transactor.producer.id,
            producer_epoch: transactor.producer.epoch,
            transaction_status,
            client_transaction_version: if transactor.bumps_epochs { 2 } else { 0 },
            transaction_partitions: Some(places.iter().map(listed).collect()),
            ..Default::default()
        };
        let key = TransactionLogKey { transactional_id: transactor.id.clone(), ..Default::default() };
        let shard = (TRANSACTIONS_TOPIC, transactor.producer.id.0 as usize % PARTITIONS);
        self.append(shard, Some(&key.encode_prefixed(0)), Some(&value.encode_prefixed(1)), None);
    }

    fn step_echo(&mut self) {
        let value = self.new_value();
        self.append(("plain", 0), None, Some(value.as_bytes()), None);
        self.echoed = match self.echoed {
            Echoed::Committed(position) => {
                let (values, next) = self.log(("plain", 0)).read_committed(position);
                values.iter().for_each(|value| self.append(("echo", 0), None, Some(value), None));
                Echoed::Written(next)
            }
            Echoed::Written(position) => {
                let (place, key, value) = commit_record(("plain", 0), position);
                self.append(place, Some(&key), Some(&value), None);
                Echoed::Committed(position)
            }
        }
    }

    fn step_table(&mut self) {
        // Some keys change all the time, and some seldom.
        let spread = if self.rng.bool() { 3 } else { 40 };
        let key = vec![self.rng.u8(..spread)];
        let value = (self.rng.u8(..3) > 0).then(|| self.new_value().into_bytes());
        self.append(("table", 0), Some(&key), value.as_deref(), None);
        self.table.push((key, value));
        if self.rng.u8(..40) == 0 {
            let horizon_ms = self.now_ms - TOMBSTONE_MS;
            self.log(("table", 0)).compact(horizon_ms);
        }
    }

    fn step_lossy(&mut self) {
        let now_ms = self.now_ms;
        let value = self.new_value();
        let (id, logs) = self.topics.get_mut("lossy").unwrap();
        let partition = self.rng.usize(..logs.len());
        let log = &mut logs[partition];
        let inside = Offset(self.rng.i64(log.start.0..=log.end.0));
        match self.rng.u8(..200) {
            0..4 => log.elect(inside),
            4..8 => log.delete_before(inside),
            8 => logs.push(Log::default()),
            9 => {
                *id = Uuid::random(&mut self.rng);
                *logs = vec![Log::default()];
            }
            _ => {
                self.lives.insert(
                    value.clone(),
                    Life { place: (*id, partition, log.end), from_ms: now_ms, until_ms: i64::MAX },
                );
                return log.append(now_ms, None, Some(value.as_bytes()), None);
            }
        }
        for life in self.lives.values_mut() {
            let (topic, partition, offset) = life.place;
            if topic != *id || !(logs[partition].start..logs[partition].end).contains(&offset) {
                life.until_ms = life.until_ms.min(now_ms);
            }
        }
    }
}
