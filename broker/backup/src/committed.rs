//! One topic of a restore point as a `read_committed` consumer sees it, for a copy into a running cluster.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use kraftd_wire::batch::Batch;
use kraftd_wire::{Offset, ProducerId};

use crate::format::{OFFSETS_TOPIC, PartitionId, State, Topic};
use crate::groups::Groups;
use crate::reader::{each_batch, read};
use crate::{Archive, Error, Progress};

pub struct CommittedRecords<'a> {
    archive: &'a Archive,
    point: &'a State,
    partitions: BTreeSet<PartitionId>,
    /// The first offset of each transaction that was aborted, or is at the cut.
    aborted: BTreeSet<(PartitionId, Offset)>,
    /// For each group, its offsets in the topic by partition.
    pub offsets: BTreeMap<String, BTreeMap<i32, Offset>>,
    pub largest_batch_bytes: usize,
}

/// Where the open transactions of a partition's producers began.
#[derive(Default)]
struct Open(BTreeMap<(PartitionId, ProducerId), Offset>);

impl Open {
    /// The first offset of the transaction that `batch` belongs to or ends.
    fn note(&mut self, id: PartitionId, batch: &Batch) -> Option<Offset> {
        let key = (id, batch.producer().id);
        match batch.is_control() {
            true => self.0.remove(&key),
            false => batch.is_transactional().then(|| *self.0.entry(key).or_insert(batch.base_offset())),
        }
    }
}

impl<'a> CommittedRecords<'a> {
    /// Reads the topic once, to learn how its transactions end. So a damaged backup is found before anything is written.
    pub async fn survey(
        archive: &'a Archive,
        point: &'a State,
        topic: &Topic,
        progress: &dyn Fn(Progress),
    ) -> Result<Self, Error> {
        let partitions = BTreeSet::from_iter(topic.partition_ids());
        let shards = point.catalog.topics.get(OFFSETS_TOPIC).into_iter().flat_map(Topic::partition_ids);
        let mut shards = BTreeMap::from_iter(shards.map(|id| (id, Groups::new(point.partitions[&id].cut()))));
        let wanted = partitions.iter().chain(shards.keys()).copied().collect();
        let mut open = Open::default();
        let mut aborted = BTreeSet::new();
        let mut largest_batch_bytes = 0;
        let take = async |id, batches: Bytes| {
            if let Some(groups) = shards.get_mut(&id) {
                groups.replay(&batches)?;
            }
            for batch in each_batch(&batches).filter(|_| partitions.contains(&id)) {
                largest_batch_bytes = batch.size().max(largest_batch_bytes);
                let marker = batch.marker().map_err(|error| Error::Incomplete(error.to_string()))?;
                let first = open.note(id, &batch).filter(|_| marker.is_some_and(|marker| !marker.commit));
                aborted.extend(first.map(|first| (id, first)));
            }
            Ok::<_, Error>(())
        };
        read(archive, point, &wanted, progress, take).await?;
        let is_aborted = |id, producer: ProducerId| !point.partitions[&id].cut().commits.contains(&producer.0);
        let left_open = open.0.into_iter().filter(|&((id, producer), _)| is_aborted(id, producer));
        aborted.extend(left_open.map(|((id, _), first)| (id, first)));

        let mut offsets = BTreeMap::<_, BTreeMap<_, _>>::new();
        for ((group, name), value) in shards.into_values().flat_map(|groups| groups.finish(point).offsets) {
            if point.catalog.topics[&*name.topic].id == topic.id {
                offsets.entry(group).or_default().insert(name.partition, value.offset);
            }
        }
        Ok(Self { archive, point, partitions, aborted, offsets, largest_batch_bytes })
    }

    /// Gives `take` each partition's committed batches in order. The first may begin below the partition's start.
    pub async fn read<E: From<Error>>(
        &self,
        progress: &dyn Fn(Progress),
        mut take: impl AsyncFnMut(PartitionId, Vec<Batch<'_>>) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut open = Open::default();
        let sift = async |id, batches: Bytes| {
            let is_committed = |batch: &Batch| {
                let first = open.note(id, batch);
                !batch.is_control() && first.is_none_or(|first| !self.aborted.contains(&(id, first)))
            };
            take(id, each_batch(&batches).filter(is_committed).collect()).await
        };
        read(self.archive, self.point, &self.partitions, progress, sift).await
    }
}
