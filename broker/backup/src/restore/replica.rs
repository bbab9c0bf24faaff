//! Writes one replica's log from a restore point. Every replica of a partition gets the same bytes.

use std::collections::BTreeMap;
use std::path::Path;

use bytes::Bytes;
use kraftd_config::{TopicConfig, topic};
use kraftd_log::{Checkpointed, Log, LogSettings, Storage};
use kraftd_protocol::{Message, OffsetCommitKey, OffsetCommitValue, StoredRecord};
use kraftd_wire::batch::{self, BatchBuilder, Marker, Producer, Rules};
use kraftd_wire::{Offset, ProducerId, TopicPartition};

use super::held::{self, Held};
use super::plan::Plan;
use crate::Error;
use crate::format::{Cut, OFFSETS_TOPIC, PartitionId};
use crate::groups::{Groups, Restored};
use crate::reader::each_batch;

/// A flush frees the memory of a log's snapshots and of its idle producers.
const BYTES_BETWEEN_FLUSHES: usize = 256 << 20;
const BATCH_BYTES: usize = 64 << 10;
/// The last version with a time of expiry, without which an old backup's offsets would expire as soon as they were loaded.
const COMMIT_WITH_EXPIRY: i16 = 1;

pub struct Replica<'a> {
    plan: &'a Plan,
    log: Log,
    contents: Contents,
    unflushed_bytes: usize,
}

enum Contents {
    /// The batches as they are, with the epoch of each producer whose transaction is open.
    Batches { cut: Cut, open: BTreeMap<ProducerId, i16> },
    /// Only the offsets are written, since the groups' members are gone.
    Groups(Groups),
    /// What an earlier restore had held, by topic.
    Held(BTreeMap<String, Held>),
}

impl<'a> Replica<'a> {
    pub fn create(
        plan: &'a Plan,
        id: PartitionId,
        name: &TopicPartition,
        storage: &Storage,
        log_dir: &Path,
        config: &TopicConfig,
    ) -> Result<Self, Error> {
        let (contents, log_start) = match (&*name.topic, plan.point.partitions.get(&id)) {
            (held::TOPIC, _) | (_, None) => (Contents::Held(BTreeMap::new()), Offset(0)),
            (OFFSETS_TOPIC, Some(saved)) => (Contents::Groups(Groups::new(saved.cut())), Offset(0)),
            (_, Some(saved)) => (Contents::Batches { cut: saved.cut(), open: BTreeMap::new() }, saved.copy.start),
        };
        let known = Checkpointed { log_start, ..Checkpointed::default() };
        let mut log = Log::open(storage, &log_dir.join(name.to_string()), settings(config), known, plan.stamp.time_ms)?;
        log.set_topic_id(id.topic)?;
        Ok(Self { plan, log, contents, unflushed_bytes: 0 })
    }

    pub fn take(&mut self, batches: &[u8]) -> Result<(), Error> {
        match &mut self.contents {
            Contents::Groups(groups) => groups.replay(batches),
            Contents::Held(earlier) => {
                held::replay(earlier, batches).map_err(|error| Error::Incomplete(error.to_string()))
            }
            Contents::Batches { open, .. } => {
                for batch in each_batch(batches).filter(|batch| batch.is_transactional()) {
                    let Producer { id, epoch } = batch.producer();
                    _ = if batch.is_control() { open.remove(&id) } else { open.insert(id, epoch) };
                }
                self.append(batches)
            }
        }
    }

    fn append(&mut self, batches: &[u8]) -> Result<(), Error> {
        let now_ms = self.plan.stamp.time_ms;
        self.log.append_restored(batches, now_ms)?;
        // Or the log would remember every transaction as one that is not yet replicated.
        self.log.set_high_watermark(self.log.end_offset());
        self.unflushed_bytes += batches.len();
        if self.unflushed_bytes >= BYTES_BETWEEN_FLUSHES {
            self.unflushed_bytes = 0;
            self.log.expire_producers(now_ms);
            self.log.flush(now_ms)?;
        }
        Ok(())
    }

    /// Ends what is open, and makes the log durable.
    pub fn finish(mut self) -> Result<Checkpointed, Error> {
        match std::mem::replace(&mut self.contents, Contents::Held(BTreeMap::new())) {
            Contents::Batches { cut, open } => {
                for (id, epoch) in open {
                    self.append_marker(Producer { id, epoch }, cut.commits.contains(&id.0))?;
                }
            }
            Contents::Groups(groups) => self.append_records(group_records(groups.finish(&self.plan.point)))?,
            Contents::Held(earlier) => {
                let held = self.plan.held.iter().map(|(name, held)| (name, held.clone().through(earlier.get(name))));
                self.append_records(held.map(|(name, held)| (name.clone().into(), held.encode())))?;
            }
        }
        self.log.close(self.plan.stamp.time_ms)?;
        Ok(self.log.checkpoint())
    }

    fn append_marker(&mut self, producer: Producer, commit: bool) -> Result<(), Error> {
        let mut marker = Marker { commit, coordinator_epoch: 0 }.to_batch(producer, self.plan.stamp.time_ms).to_vec();
        batch::restore_frame(&mut marker, self.log.end_offset(), self.plan.own_epoch());
        self.append(&marker)
    }

    fn append_records(&mut self, records: impl Iterator<Item = (Bytes, Bytes)>) -> Result<(), Error> {
        let mut records = records.peekable();
        while records.peek().is_some() {
            let mut builder = BatchBuilder::new(self.log.end_offset(), self.plan.own_epoch());
            while let Some((key, value)) = records.next_if(|_| builder.size() < BATCH_BYTES) {
                builder.push(self.plan.stamp.time_ms, Some(&key), Some(&value));
            }
            self.append(&builder.finish())?;
        }
        Ok(())
    }
}

fn group_records(Restored { offsets, shares }: Restored) -> impl Iterator<Item = (Bytes, Bytes)> {
    let commits = offsets.into_iter().map(|((group, name), value)| {
        let key =
            OffsetCommitKey { group, topic: name.topic.to_string(), partition: name.partition, ..Default::default() };
        let value = OffsetCommitValue { expire_timestamp: i64::MAX, ..value };
        let key = [&OffsetCommitKey::TYPE.to_be_bytes()[..], &key.encode(0)].concat();
        (key.into(), value.encode_prefixed(COMMIT_WITH_EXPIRY))
    });
    shares.into_iter().chain(commits)
}

/// Those that shape the files. The node applies the others when it starts.
fn settings(config: &TopicConfig) -> LogSettings {
    let compacted = config.get(topic::CLEANUP_POLICY).iter().any(|policy| policy == "compact");
    LogSettings {
        segment_bytes: config.get(topic::SEGMENT_BYTES).unsigned_abs(),
        segment_ms: config.get(topic::SEGMENT_MS),
        segment_index_bytes: config.get(topic::SEGMENT_INDEX_BYTES).unsigned_abs(),
        index_interval_bytes: config.get(topic::INDEX_INTERVAL_BYTES).unsigned_abs(),
        rules: Rules { compacted, ..Rules::default() },
        ..LogSettings::default()
    }
}
