//! A log on a disk in memory, and short ways to write and read it.

use std::collections::BTreeSet;
use std::ops::{Deref, DerefMut};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use kraftd_log::{
    Appended, Bound, Checkpointed, Disk, Log, LogError, LogSettings, MemoryDisk, Storage, TransactionCheck,
};
use kraftd_wire::batch::{self, BatchBuilder, Marker, Producer, Rules, Scratch, ValidBatch};
use kraftd_wire::{LeaderEpoch, Offset, ProducerId};

pub const NOW: i64 = 1_000_000;
pub const DIR: &str = "/data/topic-0";

/// A few batches fill a segment, and every second one gets an index entry.
pub fn small() -> LogSettings {
    LogSettings { segment_bytes: 400, index_interval_bytes: 100, ..LogSettings::default() }
}

pub fn compacted() -> LogSettings {
    LogSettings {
        delete: false,
        delete_retention_ms: 100,
        rules: Rules { compacted: true, ..Rules::default() },
        ..small()
    }
}

pub fn producer(id: ProducerId, epoch: i16) -> Producer {
    Producer { id, epoch }
}

pub fn builder() -> BatchBuilder {
    BatchBuilder::new(Offset(0), LeaderEpoch::NONE)
}

/// A client's batch of records that are written `key=value`, or `key` for a tombstone.
pub fn batch_of(mut builder: BatchBuilder, time: i64, records: &[&str]) -> ValidBatch {
    for record in records {
        let (key, value) = record.split_once('=').map_or((*record, None), |(key, value)| (key, Some(value)));
        builder.push(time, Some(key.as_bytes()), value.map(str::as_bytes));
    }
    batch::validate(builder.finish(), &Rules::default(), time, &mut Scratch::default()).unwrap()
}

pub fn marker(producer: Producer, commit: bool, coordinator_epoch: i32) -> ValidBatch {
    ValidBatch::trusted(Marker { commit, coordinator_epoch }.to_batch(producer, NOW)).unwrap()
}

pub struct Fixture {
    pub disk: MemoryDisk,
    pub log: Log,
    pub epoch: LeaderEpoch,
}

impl Fixture {
    pub fn new(settings: LogSettings) -> Self {
        Self::seeded(0, settings)
    }

    pub fn seeded(seed: u64, settings: LogSettings) -> Self {
        let disk = MemoryDisk::new(seed);
        disk.create_dir_all(Path::new("/data")).unwrap();
        disk.sync_dir(Path::new("/")).unwrap();
        Self { log: open(&disk, settings, Checkpointed::default()).unwrap(), disk, epoch: LeaderEpoch(1) }
    }

    pub fn append(&mut self, batch: ValidBatch) -> Result<Appended, LogError> {
        self.log.append_as_leader(batch, self.epoch, TransactionCheck::None, NOW)
    }

    /// One batch for each record.
    pub fn write(&mut self, records: &[&str]) {
        for record in records {
            self.append(batch_of(builder(), NOW, &[record])).unwrap();
        }
    }

    /// That many batches of one record, whose value is its offset.
    pub fn fill(&mut self, count: usize) {
        for _ in 0..count {
            self.write(&[&format!("k={}", self.end_offset())]);
        }
    }

    /// A batch with the producer's next sequence number.
    pub fn next_batch(&self, producer: Producer, transactional: bool, records: &[&str]) -> ValidBatch {
        let sequence = self.active_producers().find(|it| it.producer == producer).map_or(0, |it| it.last_sequence + 1);
        let builder = builder().producer(producer, sequence);
        batch_of(if transactional { builder.transactional() } else { builder }, NOW, records)
    }

    pub fn transact(&mut self, id: ProducerId, records: &[&str]) {
        self.append(self.next_batch(producer(id, 0), true, records)).unwrap();
    }

    pub fn end_transaction(&mut self, id: ProducerId, commit: bool) {
        self.append(marker(producer(id, 0), commit, 0)).unwrap();
    }

    pub fn commit(&mut self) {
        self.log.set_high_watermark(self.log.end_offset());
    }

    pub fn reopen(&mut self, known: Checkpointed) {
        self.log = open(&self.disk, *self.settings(), known).unwrap();
    }

    pub fn restart_cleanly(&mut self) {
        self.log.close(NOW).unwrap();
        self.disk.crash();
        self.reopen(Checkpointed { clean_shutdown: true, ..self.checkpoint() });
    }

    pub fn files(&self) -> Vec<String> {
        self.disk.list(Path::new(DIR)).unwrap().into_iter().map(|entry| entry.name).collect()
    }

    pub fn bases(&self) -> Vec<i64> {
        self.segments().map(|segment| segment.base_offset.0).collect()
    }

    /// One round, to its end.
    pub fn compact(&mut self, now_ms: i64, memory_bytes: usize) -> Result<(), LogError> {
        let Some(mut job) = self.begin_clean(now_ms, memory_bytes)? else { return Ok(()) };
        while job.step().and_then(|_| self.continue_clean(&mut job))? {}
        Ok(())
    }

    /// Every batch in the log.
    pub fn batches(&self) -> Vec<Bytes> {
        let mut all = Vec::new();
        let mut offset = self.start_offset();
        while offset < self.end_offset() {
            let bytes = self.read_bytes(offset, Bound::LogEnd, 250).unwrap();
            assert!(!bytes.is_empty(), "nothing to read at {offset} of {:?}", self.log);
            for batch in batch::batches(&bytes).map(Result::unwrap) {
                batch.verify().unwrap();
                offset = batch.next_offset();
                all.push(bytes.slice_ref(batch.bytes()));
            }
        }
        all
    }

    /// What a consumer sees, which skips aborted transactions as clients do.
    pub fn consume(&self, bound: Bound) -> Vec<(i64, String)> {
        let mut seen = Vec::new();
        let mut offset = self.start_offset();
        loop {
            let mut fetched = self.read(offset, bound, 200, true).unwrap();
            let Some(region) = fetched.region else { return seen };
            let mut aborting = BTreeSet::new();
            for batch in batch::batches(&region.read().unwrap()).map(Result::unwrap) {
                let begun = fetched.aborted.extract_if(.., |it| it.first_offset <= batch.last_offset());
                aborting.extend(begun.map(|it| it.producer_id));
                if batch.marker().unwrap().is_some_and(|marker| !marker.commit) {
                    aborting.remove(&batch.producer().id);
                }
                let is_aborted = batch.is_transactional() && aborting.contains(&batch.producer().id);
                if !batch.is_control() && !is_aborted {
                    seen.extend(texts(batch).into_iter().filter(|&(at, _)| at >= offset.0));
                }
                offset = batch.next_offset();
            }
        }
    }

    pub fn records(&self, bound: Bound) -> Vec<String> {
        self.consume(bound).into_iter().map(|(_, record)| record).collect()
    }
}

pub fn texts(batch: batch::Batch<'_>) -> Vec<(i64, String)> {
    let text = |record: batch::Record<'_>| {
        let parts = Vec::from_iter([record.key, record.value].into_iter().flatten().map(String::from_utf8_lossy));
        (record.offset.0, parts.join("="))
    };
    batch.records(&mut Scratch::default()).unwrap().map(|record| text(record.unwrap())).collect()
}

pub fn open(disk: &MemoryDisk, settings: LogSettings, known: Checkpointed) -> Result<Log, LogError> {
    Log::open(&Storage::new(Arc::new(disk.clone()), 4), Path::new(DIR), settings, known, NOW)
}

pub fn path(base: i64, kind: &str) -> PathBuf {
    Path::new(DIR).join(format!("{base:020}.{kind}"))
}

impl Deref for Fixture {
    type Target = Log;

    fn deref(&self) -> &Log {
        &self.log
    }
}

impl DerefMut for Fixture {
    fn deref_mut(&mut self) -> &mut Log {
        &mut self.log
    }
}
