//! A stray's committed records, packed into batches for another topic. Its files are only read.

use std::collections::{BTreeMap, VecDeque};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use kraftd_directories::Stray;
use kraftd_wire::batch::{Batch, BatchBuilder, Compression, Producer, Record, Scratch};
use kraftd_wire::{LeaderEpoch, Offset, ProducerId};

use crate::files::batches::{BatchFile, base_offset};

/// Half of what a topic takes by default. Only a single record makes a batch larger.
const BATCH_BYTES: usize = 512 << 10;
/// What a record takes beside its key, its value and its headers, at most.
const RECORD_OVERHEAD: usize = 32;

/// Goes through a stray's batches, each once and in order.
struct Walk {
    segments: VecDeque<PathBuf>,
    file: Option<(PathBuf, BatchFile)>,
    next: Offset,
    /// Compaction that was cut short leaves a part of the log twice.
    may_repeat: bool,
    /// What follows the last whole batch of the segment that was read last.
    torn_bytes: u64,
}

impl Walk {
    fn new(stray: &Stray) -> Self {
        let may_repeat = stray.segments.iter().any(|path| path.extension().is_some_and(|it| it == "swap"));
        let segments = stray.segments.iter().cloned().collect();
        Self { segments, file: None, next: Offset(0), may_repeat, torn_bytes: 0 }
    }

    /// Shows `visit` the next batch, if there is one.
    fn step(&mut self, mut visit: impl FnMut(Batch<'_>) -> Result<()>) -> Result<bool> {
        loop {
            let Some((path, file)) = &mut self.file else {
                let Some(path) = self.segments.pop_front() else { return Ok(false) };
                self.file = Some((path.clone(), BatchFile::open(&path)?));
                continue;
            };
            let damaged = || format!("{} is damaged", path.display());
            let Some((batch, _)) = file.next_batch().with_context(damaged)? else {
                // A crash tears only the log's very end, and that was never acknowledged from here alone.
                let following = self.segments.front().map(|segment| base_offset(segment)).transpose()?;
                let is_whole = file.position == file.size || following.is_none_or(|base| base <= self.next.0);
                ensure!(is_whole, "{} at position {}", damaged(), file.position);
                self.torn_bytes = file.size - file.position;
                self.file = None;
                continue;
            };
            batch.verify().with_context(damaged)?;
            if batch.base_offset() >= self.next {
                self.next = batch.next_offset();
                visit(batch).with_context(damaged)?;
                return Ok(true);
            }
            // No checksum covers a batch's offset.
            ensure!(self.may_repeat, "{}: offset {} follows {}", damaged(), batch.base_offset(), self.next - 1);
        }
    }
}

/// What a first reading of a stray finds.
#[derive(Default)]
pub struct Contents {
    pub committed: i64,
    /// The records of transactions that have neither been committed nor aborted.
    pub undecided: i64,
    /// What follows the last whole batch.
    pub torn_bytes: u64,
    /// The offset after the last batch that has committed records.
    end: Offset,
    /// For each producer and first offset, where a transaction that was not committed ends.
    void: BTreeMap<(ProducerId, Offset), Offset>,
}

/// A transaction whose marker has yet to be read.
struct Open {
    first: Offset,
    end: Offset,
    records: i64,
}

impl Contents {
    /// Checks every batch, so that nothing is written from a copy that is damaged.
    pub fn of(stray: &Stray) -> Result<Self> {
        let mut contents = Self::default();
        let mut open = BTreeMap::new();
        let mut walk = Walk::new(stray);
        while walk.step(|batch| contents.note(batch, &mut open))? {}
        contents.torn_bytes = walk.torn_bytes;
        for (producer, transaction) in open {
            contents.undecided += transaction.records;
            contents.void.insert((producer, transaction.first), transaction.end);
        }
        Ok(contents)
    }

    fn note(&mut self, batch: Batch<'_>, open: &mut BTreeMap<ProducerId, Open>) -> Result<()> {
        let producer = batch.producer().id;
        let read = Open { first: batch.base_offset(), end: batch.next_offset(), records: batch.record_count().into() };
        if batch.is_control() {
            match batch.marker()?.and_then(|marker| Some((marker.commit, open.remove(&producer)?))) {
                Some((true, transaction)) => self.commit(&transaction),
                Some((false, transaction)) => _ = self.void.insert((producer, transaction.first), transaction.end),
                None => {}
            }
        } else if read.records > 0 && batch.is_transactional() {
            let transaction = open.entry(producer).or_insert(Open { records: 0, ..read });
            transaction.end = read.end;
            transaction.records += read.records;
        } else if read.records > 0 {
            self.commit(&read);
        }
        Ok(())
    }

    fn commit(&mut self, records: &Open) {
        self.committed += records.records;
        self.end = self.end.max(records.end);
    }

    /// Whether the records, written one after another from 0, get the offsets that they had.
    pub fn keeps_offsets(&self) -> bool {
        self.end.0 == self.committed
    }

    fn is_committed(&self, batch: &Batch<'_>) -> bool {
        let producer = batch.producer().id;
        let latest = self.void.range((producer, Offset(0))..=(producer, batch.base_offset())).next_back();
        let is_void = batch.is_transactional() && latest.is_some_and(|(_, &end)| batch.base_offset() < end);
        !batch.is_control() && !is_void
    }
}

/// A batch, and the offset that it must get.
pub struct Packed {
    pub offset: Offset,
    pub bytes: Bytes,
}

/// The batches that are yet to be written. From the start of any of them, a second run packs the very same ones.
pub struct Packer<'a> {
    contents: &'a Contents,
    walk: Walk,
    scratch: Scratch,
    packing: Packing,
}

struct Packing {
    producer: Producer,
    /// How many records the topic has already.
    written: Offset,
    /// The place of the next committed record.
    next: Offset,
    open: Option<(Offset, Compression, BatchBuilder)>,
    ready: VecDeque<Packed>,
}

impl<'a> Packer<'a> {
    pub fn new(stray: &Stray, contents: &'a Contents, producer: Producer, written: Offset) -> Self {
        let packing = Packing { producer, written, next: Offset(0), open: None, ready: VecDeque::new() };
        Self { contents, walk: Walk::new(stray), scratch: Scratch::default(), packing }
    }

    pub fn next_batch(&mut self) -> Result<Option<Packed>> {
        let Self { contents, walk, scratch, packing } = self;
        while packing.ready.is_empty() {
            let has_read = walk.step(|batch| {
                if contents.is_committed(&batch) {
                    for record in batch.records(scratch)? {
                        packing.push(record?, batch.compression()?);
                    }
                }
                Ok(())
            })?;
            if !has_read {
                packing.close();
                break;
            }
        }
        Ok(packing.ready.pop_front())
    }
}

impl Packing {
    fn push(&mut self, record: Record<'_>, codec: Compression) {
        let offset = self.next;
        self.next = offset + 1;
        if offset < self.written {
            return;
        }
        let length = |bytes: Option<&[u8]>| bytes.map_or(0, <[u8]>::len);
        let headers: usize =
            record.headers.clone().map(|(key, value)| key.len() + length(value) + RECORD_OVERHEAD).sum();
        let size = length(record.key) + length(record.value) + headers + RECORD_OVERHEAD;
        if self.open.as_ref().is_some_and(|(_, used, batch)| *used != codec || batch.size() + size > BATCH_BYTES) {
            self.close();
        }
        let (_, _, batch) = self.open.get_or_insert_with(|| {
            // With the offset as the sequence number, the leader itself refuses a record that it has, and a gap.
            let sequence = (offset.0 & i64::from(i32::MAX)) as i32;
            let batch = BatchBuilder::new(Offset(0), LeaderEpoch(-1)).producer(self.producer, sequence);
            (offset, codec, batch.compression(codec))
        });
        batch.push_record(&Record { offset: batch.next_offset(), ..record });
    }

    fn close(&mut self) {
        self.ready.extend(self.open.take().map(|(offset, _, batch)| Packed { offset, bytes: batch.finish() }));
    }
}
