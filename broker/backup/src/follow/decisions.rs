//! Follows `__transaction_state`, which says in what order a producer's transactions end, and in which partitions.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use futures::future::join_all;
use kraftd_protocol::{Message, StoredRecord, TransactionLogKey, TransactionLogValue};
use kraftd_wire::batch::{self, Producer, Record, Scratch};
use kraftd_wire::{LeaderEpoch, NodeId, Offset, TopicPartition};

use super::Fault;
use super::scan::{about, answer_for, leader_of, scan};
use crate::format::PartitionId;
use crate::source::{Edge, Fetched, Offsets, Partition, Source, SourceError, Wanted};

const PREPARE_COMMIT: i8 = 2;
const PREPARE_ABORT: i8 = 3;
const VERSION_WITH_EPOCH_BUMPS: i16 = 2;
const FETCH_BYTES: usize = 1 << 20;
const PAUSE: Duration = Duration::from_millis(10);

/// A coordinator's decision to end a transaction. Its markers are written after `prepared_at` is committed, and all are
/// committed before `completed_at` is written.
#[derive(Debug, Clone)]
pub struct Decision {
    /// As in the markers.
    pub producer: Producer,
    /// Whether no earlier transaction's markers have that epoch (KIP-890).
    pub has_own_epoch: bool,
    pub commits: bool,
    pub partitions: Vec<TopicPartition>,
    pub shard: PartitionId,
    pub prepared_at: Offset,
    pub completed_at: Option<Offset>,
    /// The same transactional id's decision before this one, by its index.
    pub previous: Option<usize>,
}

#[derive(Default)]
pub struct Decisions {
    shards: BTreeMap<PartitionId, Shard>,
    /// `None` outside a window, so that memory does not grow with the transactions.
    taken: Option<Vec<Decision>>,
}

struct Shard {
    next: Offset,
    last_epoch: LeaderEpoch,
    /// The transactional ids whose markers are under way, each with its decision if that is in the window.
    ending: BTreeMap<Bytes, Option<usize>>,
    last_decisions: BTreeMap<Bytes, usize>,
}

impl Shard {
    fn at(next: Offset) -> Self {
        Self { next, last_epoch: LeaderEpoch::NONE, ending: BTreeMap::new(), last_decisions: BTreeMap::new() }
    }
}

impl Decisions {
    /// Those of the window, each transactional id's in order.
    pub fn taken(&self) -> &[Decision] {
        self.taken.as_deref().unwrap_or_default()
    }

    /// Reads on to the log's present end, and forgets the last window.
    async fn catch_up(&mut self, source: &impl Source, log: &[&Partition], deadline_ms: i64) -> Result<(), Fault> {
        self.taken = None;
        self.shards.retain(|id, _| log.iter().any(|partition| partition.id == *id));
        for shard in self.shards.values_mut() {
            shard.last_decisions.clear();
            shard.ending.values_mut().for_each(|decision| *decision = None);
        }
        self.read(source, log, &ends(source, log).await?, deadline_ms).await
    }

    /// Keeps the decisions from here on, and waits until those before them have all their markers.
    pub async fn open_window(
        &mut self,
        source: &impl Source,
        log: &[&Partition],
        deadline_ms: i64,
    ) -> Result<(), Fault> {
        self.catch_up(source, log, deadline_ms).await?;
        self.taken = Some(Vec::new());
        while let Some((&shard, id)) = self.unfinished() {
            if source.now_ms() >= deadline_ms {
                let id = String::from_utf8_lossy(id.get(4..).unwrap_or_default()).into_owned();
                // Compaction may have removed the id altogether while the backup was away.
                self.shards.remove(&shard);
                return Err(Fault::NoCut(format!("a transaction of {id:?} does not get all its markers")));
            }
            source.pause(PAUSE).await;
            self.read(source, log, &ends(source, log).await?, deadline_ms).await?;
        }
        Ok(())
    }

    fn unfinished(&self) -> Option<(&PartitionId, &Bytes)> {
        self.shards.iter().find_map(|(id, shard)| Some((id, shard.ending.iter().find(|(_, it)| it.is_none())?.0)))
    }

    /// Reads at least as far as `ends`.
    pub async fn read(
        &mut self,
        source: &impl Source,
        log: &[&Partition],
        ends: &Offsets,
        deadline_ms: i64,
    ) -> Result<(), Fault> {
        // Every shard is asked once, so that a truncation shows even where the log has not grown again.
        let mut behind = log.to_vec();
        loop {
            let mut by_leader = BTreeMap::<NodeId, (Vec<&Partition>, Vec<Wanted>)>::new();
            for &partition in &behind {
                let Partition { id, leader_epoch, .. } = *partition;
                let shard = self.shards.entry(id).or_insert_with(|| Shard::at(Offset(0)));
                let (led, wanted) = by_leader.entry(leader_of(partition)?).or_default();
                led.push(partition);
                wanted.push(Wanted { id, leader_epoch, offset: shard.next, last_epoch: shard.last_epoch });
            }
            let fetches = by_leader.iter().map(|(leader, (_, wanted))| source.fetch(*leader, wanted, FETCH_BYTES));
            for ((led, _), mut answers) in by_leader.values().zip(join_all(fetches).await) {
                for partition in led {
                    self.take(source, partition, answer_for(partition, &mut answers)?).await?;
                }
            }
            behind.retain(|partition| self.shards[&partition.id].next < ends[&partition.id]);
            if behind.is_empty() {
                return Ok(());
            }
            if source.now_ms() >= deadline_ms {
                return Err(Fault::NoCut(format!("{} is still being read", behind[0].name)));
            }
            behind.rotate_left(1);
        }
    }

    async fn take(&mut self, source: &impl Source, partition: &Partition, fetched: Fetched) -> Result<(), Fault> {
        let Fetched::Batches { bytes, .. } = fetched else {
            let start = scan(source, [partition], Edge::Start).await.whole()?[&partition.id];
            self.shards.insert(partition.id, Shard::at(start));
            return Err(Fault::NoCut(format!("{} has lost records, and is read anew", partition.name)));
        };
        let is_compacted = self.replay(partition.id, &bytes).map_err(|error| about(partition, error))?;
        if is_compacted && self.taken.is_some() {
            return Err(Fault::NoCut(format!("{} was compacted while it was read", partition.name)));
        }
        Ok(())
    }

    /// Whether compaction has removed any of the records.
    fn replay(&mut self, id: PartitionId, bytes: &[u8]) -> Result<bool, Box<dyn std::error::Error>> {
        let shard = self.shards.get_mut(&id).expect("the shard was fetched for");
        let mut scratch = Scratch::default();
        let mut is_compacted = false;
        for batch in batch::batches(bytes) {
            let batch = batch?;
            batch.verify()?;
            is_compacted |= batch.next_offset() - shard.next != i64::from(batch.record_count());
            for record in batch.records(&mut scratch)? {
                apply(id, shard, self.taken.as_mut(), &record?)?;
            }
            shard.next = batch.next_offset();
            shard.last_epoch = batch.leader_epoch();
        }
        Ok(is_compacted)
    }
}

pub async fn ends(source: &impl Source, log: &[&Partition]) -> Result<Offsets, SourceError> {
    scan(source, log.iter().copied(), Edge::HighWatermark).await.whole()
}

fn apply(
    id: PartitionId,
    shard: &mut Shard,
    taken: Option<&mut Vec<Decision>>,
    record: &Record,
) -> Result<(), kraftd_wire::DecodeError> {
    let Some(key) = record.key.filter(|key| key.starts_with(&TransactionLogKey::TYPE.to_be_bytes())) else {
        return Ok(());
    };
    let value = record.value.map(|value| TransactionLogValue::decode_prefixed(Bytes::copy_from_slice(value)));
    let is_decision = |value: &TransactionLogValue| matches!(value.transaction_status, PREPARE_COMMIT | PREPARE_ABORT);
    let Some(value) = value.transpose()?.map(|(value, _)| value).filter(is_decision) else {
        if let Some((index, taken)) = shard.ending.remove(key).flatten().zip(taken) {
            taken[index].completed_at = Some(record.offset);
        }
        return Ok(());
    };
    // A coordinator writes a record again if it cannot tell that the first was committed.
    if shard.ending.contains_key(key) {
        return Ok(());
    }
    let key = Bytes::copy_from_slice(key);
    shard.ending.insert(key.clone(), taken.as_ref().map(|taken| taken.len()));
    let Some(taken) = taken else { return Ok(()) };
    let topics = value.transaction_partitions.iter().flatten();
    let partitions = topics.flat_map(|it| it.partition_ids.iter().map(|index| TopicPartition::new(&*it.topic, *index)));
    taken.push(Decision {
        producer: Producer { id: value.producer_id, epoch: value.producer_epoch },
        has_own_epoch: value.client_transaction_version >= VERSION_WITH_EPOCH_BUMPS,
        commits: value.transaction_status == PREPARE_COMMIT,
        partitions: partitions.collect(),
        shard: id,
        prepared_at: record.offset,
        completed_at: None,
        previous: shard.last_decisions.insert(key, taken.len()),
    });
    Ok(())
}
