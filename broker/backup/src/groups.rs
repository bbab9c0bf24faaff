//! Groups' committed offsets, as the records of `__consumer_offsets` leave them.

use std::collections::BTreeMap;

use bytes::Bytes;
use kraftd_protocol::{
    LegacyOffsetCommitKey, Message, OffsetCommitKey, OffsetCommitValue, ShareGroupMetadataKey,
    ShareGroupStatePartitionMetadataKey, StoredRecord,
};
use kraftd_wire::batch::{Batch, Record, Scratch};
use kraftd_wire::{DecodeError, Offset, ProducerId, TopicPartition};

use crate::Error;
use crate::format::{Cut, OFFSETS_TOPIC, PartitionId, State};
use crate::reader::each_batch;

/// A group, and a partition that it reads.
pub(crate) type Key = (String, TopicPartition);

/// With the offset of its record, by which the later of two wins.
type Commit = (Offset, OffsetCommitValue);

/// One partition of `__consumer_offsets`.
pub(crate) struct Groups {
    cut: Cut,
    committed: BTreeMap<Key, Commit>,
    pending: BTreeMap<ProducerId, BTreeMap<Key, Commit>>,
    /// The records that say which share groups there are, and which partitions have their state. They stay as they are.
    shares: BTreeMap<Bytes, Bytes>,
}

/// What a restore point has of the groups of one partition of `__consumer_offsets`.
pub(crate) struct Restored {
    /// None lies beyond the point's records.
    pub offsets: Vec<(Key, OffsetCommitValue)>,
    pub shares: BTreeMap<Bytes, Bytes>,
}

impl Groups {
    pub fn new(cut: Cut) -> Self {
        Self { cut, committed: BTreeMap::new(), pending: BTreeMap::new(), shares: BTreeMap::new() }
    }

    pub fn replay(&mut self, batches: &[u8]) -> Result<(), Error> {
        each_batch(batches).try_for_each(|batch| {
            self.apply(&batch).map_err(|error| {
                Error::Incomplete(format!("Offset {} of {OFFSETS_TOPIC} cannot be read: {error}", batch.base_offset()))
            })
        })
    }

    fn apply(&mut self, batch: &Batch) -> Result<(), Box<dyn std::error::Error>> {
        let producer = batch.is_transactional().then(|| batch.producer().id);
        if batch.is_control() {
            // Compaction empties a marker only once its transaction has no records left.
            self.end_transaction(batch.producer().id, batch.marker()?.is_some_and(|marker| marker.commit));
        } else if producer.is_some() || batch.base_offset() < self.cut.plain_end {
            for record in batch.records(&mut Scratch::default())? {
                self.apply_record(&record?, producer)?;
            }
        }
        Ok(())
    }

    fn apply_record(&mut self, record: &Record, producer: Option<ProducerId>) -> Result<(), DecodeError> {
        match (decode_commit(record)?, producer) {
            (Some((key, Some(value))), Some(producer)) => {
                self.pending.entry(producer).or_default().insert(key, (record.offset, value));
            }
            (Some((key, Some(value))), None) => _ = self.committed.insert(key, (record.offset, value)),
            (Some((key, None)), _) => {
                self.pending.values_mut().for_each(|commits| _ = commits.remove(&key));
                self.committed.remove(&key);
            }
            (None, _) if is_of_share_group(record) => {
                let key = Bytes::copy_from_slice(record.key.unwrap_or_default());
                match record.value {
                    Some(value) => self.shares.insert(key, Bytes::copy_from_slice(value)),
                    None => self.shares.remove(&key),
                };
            }
            (None, _) => {}
        }
        Ok(())
    }

    fn end_transaction(&mut self, producer: ProducerId, commits: bool) {
        for (key, commit) in self.pending.remove(&producer).filter(|_| commits).unwrap_or_default() {
            if self.committed.get(&key).is_none_or(|earlier| earlier.0 < commit.0) {
                self.committed.insert(key, commit);
            }
        }
    }

    pub fn finish(mut self, point: &State) -> Restored {
        for producer in std::mem::take(&mut self.cut.commits) {
            self.end_transaction(ProducerId(producer), true);
        }
        let within_point = |(key, (_, value)): (Key, Commit)| {
            let topic = point.catalog.topics.get(&*key.1.topic)?;
            let is_same_topic = value.topic_id.known().is_none_or(|id| id == topic.id);
            let saved = point.partitions.get(&PartitionId { topic: topic.id, index: key.1.partition })?;
            is_same_topic.then(|| (key, OffsetCommitValue { offset: value.offset.min(saved.cut().end), ..value }))
        };
        Restored { offsets: self.committed.into_iter().filter_map(within_point).collect(), shares: self.shares }
    }
}

/// The commit that a record holds or removes, unless it is of another kind.
pub(crate) fn decode_commit(record: &Record) -> Result<Option<(Key, Option<OffsetCommitValue>)>, DecodeError> {
    let Some((OffsetCommitKey::TYPE | LegacyOffsetCommitKey::TYPE, key)) = split_key(record) else { return Ok(None) };
    let OffsetCommitKey { group, topic, partition, .. } = OffsetCommitKey::decode(Bytes::copy_from_slice(key), 0)?;
    let value = record.value.map(|value| OffsetCommitValue::decode_prefixed(Bytes::copy_from_slice(value)));
    Ok(Some(((group, TopicPartition::new(topic, partition)), value.transpose()?.map(|(value, _)| value))))
}

fn is_of_share_group(record: &Record) -> bool {
    matches!(split_key(record), Some((ShareGroupMetadataKey::TYPE | ShareGroupStatePartitionMetadataKey::TYPE, _)))
}

fn split_key<'a>(record: &Record<'a>) -> Option<(i16, &'a [u8])> {
    record.key?.split_first_chunk().map(|(kind, rest)| (i16::from_be_bytes(*kind), rest))
}
