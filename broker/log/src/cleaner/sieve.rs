//! What compaction keeps of each batch.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use kraftd_wire::batch::{Batch, BatchBuilder, BatchError, Header, Record, Scratch};
use kraftd_wire::{Offset, ProducerId};

use super::keys::LatestOffsets;
use crate::index::AbortedTransaction;
use crate::producers::ActiveProducer;

/// What becomes of a batch.
pub(super) enum Verdict {
    Keep,
    Replace(Bytes),
    Drop,
}

pub(super) struct Sieve {
    pub latest: LatestOffsets,
    /// The keys of the records from here on are not in `latest`, so those records stay as they are.
    pub mapped_to: Offset,
    /// The aborted transactions that overlap the segment at hand, by producer and first offset.
    pub aborted: BTreeMap<(ProducerId, Offset), AbortedTransaction>,
    /// The earliest time at which a tombstone or a marker that was kept may go.
    pub next_horizon_ms: Option<i64>,
    producers: BTreeMap<ProducerId, ActiveProducer>,
    /// The producers of which a batch has been seen since their last marker.
    pub in_transaction: BTreeSet<ProducerId>,
    now_ms: i64,
    new_horizon_ms: i64,
    scratch: Scratch,
}

impl Sieve {
    pub fn new(
        (latest, mapped_to): (LatestOffsets, Offset),
        producers: impl Iterator<Item = ActiveProducer>,
        now_ms: i64,
        delete_retention_ms: i64,
    ) -> Self {
        Self {
            latest,
            mapped_to,
            aborted: BTreeMap::new(),
            next_horizon_ms: None,
            producers: producers.map(|active| (active.producer.id, active)).collect(),
            in_transaction: BTreeSet::new(),
            now_ms,
            new_horizon_ms: now_ms.saturating_add(delete_retention_ms),
            scratch: Scratch::default(),
        }
    }

    /// The aborted transaction that the batch is part of, or ends.
    pub fn aborted_with(&self, header: Header<'_>) -> Option<AbortedTransaction> {
        let id = header.producer().id;
        let offset = header.base_offset();
        let (_, &aborted) = self.aborted.range((id, Offset::NONE)..=(id, offset)).next_back()?;
        (header.is_transactional() && offset <= aborted.last_offset).then_some(aborted)
    }

    /// Notes the batch's keys. Returns false once the table is full.
    pub fn map(&mut self, batch: Batch<'_>) -> Result<bool, BatchError> {
        if !batch.is_control() && self.aborted_with(*batch).is_none() {
            for record in batch.records(&mut self.scratch)? {
                let Record { offset, key, .. } = record?;
                if offset >= self.mapped_to && key.is_some_and(|key| !self.latest.insert(key, offset)) {
                    self.mapped_to = offset;
                    return Ok(false);
                }
            }
        }
        self.mapped_to = batch.next_offset();
        Ok(true)
    }

    /// Batches must come in order from the log's start.
    pub fn judge(&mut self, batch: Batch<'_>) -> Result<Verdict, BatchError> {
        if batch.base_offset() >= self.mapped_to {
            return Ok(Verdict::Keep);
        }
        let id = batch.producer().id;
        // A marker outlives every batch of its transaction, even an empty one, which would otherwise stay open.
        if batch.is_control() && (self.in_transaction.remove(&id) || !batch.is_transactional()) {
            return Ok(Verdict::Keep);
        }
        if !batch.is_control() && batch.is_transactional() {
            self.in_transaction.insert(id);
        }
        let is_void = !batch.is_control() && self.aborted_with(*batch).is_some();
        // As in Kafka, an empty batch stays only to carry readers to the round's end, or a producer's sequence. Some
        // clients never get past an answer that has nothing else.
        let keeps_place = batch.next_offset() == self.mapped_to || self.is_last_of_producer(*batch);
        let is_past_horizon = batch.delete_horizon().is_some_and(|horizon| horizon <= self.now_ms);
        let is_passing = |record: &Record<'_>| batch.is_control() || record.value.is_none();
        let keeps = |record: &Record<'_>| {
            let is_latest = |key| self.latest.get(key).is_none_or(|latest| latest <= record.offset);
            let is_live = batch.is_control() || record.key.is_some_and(is_latest);
            !is_void && (record.offset >= self.mapped_to || (is_live && !(is_past_horizon && is_passing(record))))
        };

        let records = batch.records(&mut self.scratch)?;
        let mut kept = 0;
        let mut has_passing = false;
        for record in records.clone() {
            let record = record?;
            if keeps(&record) {
                (kept, has_passing) = (kept + 1, has_passing || is_passing(&record));
            }
        }
        let is_due_horizon = has_passing && batch.last_offset() < self.mapped_to;
        let horizon = batch.delete_horizon().or(is_due_horizon.then_some(self.new_horizon_ms));
        if is_due_horizon {
            self.next_horizon_ms = self.next_horizon_ms.into_iter().chain(horizon).min();
        }
        if kept == 0 && !keeps_place {
            return Ok(Verdict::Drop);
        }
        if kept == batch.record_count() && horizon == batch.delete_horizon() {
            return Ok(Verdict::Keep);
        }
        let mut builder = BatchBuilder::replacing(*batch, horizon.filter(|_| kept > 0))?;
        records.flatten().filter(keeps).for_each(|record| builder.push_record(&record));
        Ok(Verdict::Replace(builder.finish()))
    }

    /// Whether a replica that reads this log needs the batch to learn an active producer's epoch and sequence.
    fn is_last_of_producer(&self, header: Header<'_>) -> bool {
        self.producers.get(&header.producer().id).is_some_and(|active| match active.last_offset {
            Some(offset) => offset == header.last_offset(),
            None => header.is_control() && header.producer() == active.producer,
        })
    }
}
