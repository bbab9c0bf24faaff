//! A partition of the model cluster.

use bytes::Bytes;
use kraftd_wire::batch::{BatchBuilder, Marker, Producer, restore_frame};
use kraftd_wire::{LeaderEpoch, Offset};

use crate::source::{Fetched, Wanted};

#[derive(Clone, Default)]
pub struct Log {
    pub entries: Vec<Entry>,
    pub start: Offset,
    pub end: Offset,
    pub epoch: LeaderEpoch,
    /// Where each epoch after the first began.
    epoch_starts: Vec<Offset>,
}

/// A batch of one record.
#[derive(Clone)]
pub struct Entry {
    pub offset: Offset,
    pub time_ms: i64,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub producer: Option<Producer>,
    /// For a marker, whether it commits.
    pub commits: Option<bool>,
    bytes: Bytes,
}

impl Log {
    pub fn append(&mut self, time_ms: i64, key: Option<&[u8]>, value: Option<&[u8]>, producer: Option<Producer>) {
        let mut builder = BatchBuilder::new(self.end, self.epoch);
        if let Some(producer) = producer {
            builder = builder.producer(producer, 0).transactional();
        }
        builder.push(time_ms, key, value);
        let [key, value] = [key, value].map(|bytes| bytes.map(<[u8]>::to_vec));
        self.push(Entry { offset: self.end, time_ms, key, value, producer, commits: None, bytes: builder.finish() });
    }

    pub fn mark(&mut self, time_ms: i64, producer: Producer, commit: bool) {
        let mut bytes = Marker { commit, coordinator_epoch: 0 }.to_batch(producer, time_ms).to_vec();
        restore_frame(&mut bytes, self.end, self.epoch);
        let producer = Some(producer);
        let commits = Some(commit);
        self.push(Entry { offset: self.end, time_ms, key: None, value: None, producer, commits, bytes: bytes.into() });
    }

    fn push(&mut self, entry: Entry) {
        self.end = entry.offset + 1;
        self.entries.push(entry);
    }

    /// A new leader, which has the records below `end`.
    pub fn elect(&mut self, end: Offset) {
        self.end = end;
        self.entries.retain(|entry| entry.offset < end);
        self.epoch = self.epoch.next();
        self.epoch_starts.iter_mut().for_each(|start| *start = end.min(*start));
        self.epoch_starts.push(end);
    }

    pub fn delete_before(&mut self, start: Offset) {
        self.start = start;
        self.entries.retain(|entry| entry.offset >= start);
    }

    /// Keeps each key's last record, unless that is a tombstone from before `horizon_ms`. The very last always stays.
    pub fn compact(&mut self, horizon_ms: i64) {
        let lasts = std::collections::BTreeMap::from_iter(self.entries.iter().map(|it| (it.key.clone(), it.offset)));
        let is_alive = |it: &Entry| it.value.is_some() || it.time_ms >= horizon_ms || it.offset + 1 == self.end;
        self.entries.retain(|it| lasts[&it.key] == it.offset && is_alive(it));
    }

    fn from(&self, offset: Offset) -> &[Entry] {
        &self.entries[self.entries.partition_point(|entry| entry.offset < offset)..]
    }

    /// The values that a `read_committed` consumer gets from `offset` on, and its position after them.
    pub fn read_committed(&self, mut offset: Offset) -> (Vec<Vec<u8>>, Offset) {
        let id = |entry: &Entry| entry.producer.map(|producer| producer.id);
        let mut values = Vec::new();
        for entry in self.from(offset) {
            if entry.commits.is_none() {
                let mut markers = self.from(entry.offset).iter().filter(|it| id(it) == id(entry));
                let Some(commits) = markers.find_map(|it| it.commits.or(it.producer.is_none().then_some(true))) else {
                    break;
                };
                values.extend(entry.value.clone().filter(|_| commits));
            }
            offset = entry.offset + 1;
        }
        (values, offset)
    }

    pub fn fetch(&self, wanted: &Wanted, most_batches: usize) -> Fetched {
        if wanted.offset < self.start {
            return Fetched::OutOfRange;
        }
        if let Some(epoch) = wanted.last_epoch.known() {
            let end = self.epoch_starts.get(epoch.0 as usize).copied().unwrap_or(self.end);
            if end < wanted.offset {
                return Fetched::Diverged { epoch, end };
            }
        }
        if wanted.offset > self.end {
            return Fetched::OutOfRange;
        }
        let batches = self.from(wanted.offset).iter().take(most_batches).map(|entry| &entry.bytes[..]);
        Fetched::Batches { bytes: Vec::from_iter(batches).concat().into(), high_watermark: self.end }
    }
}
