//! OffsetFetch.

use std::collections::BTreeSet;
use std::sync::Arc;

use kraftd_protocol::offset_fetch_request::{OffsetFetchRequestGroup, OffsetFetchRequestTopics};
use kraftd_protocol::offset_fetch_response::{OffsetFetchResponsePartitions, OffsetFetchResponseTopics};
use kraftd_wire::{ErrorCode, Offset, TopicPartition, Uuid};

use crate::group::GroupShard;
use crate::group::membership::Membership;

use super::Offsets;

/// From this version topics are named by id.
const TOPIC_ID_VERSION: i16 = 10;

impl GroupShard {
    /// One group of OffsetFetch. With `require_stable`, an offset that an open transaction may change is withheld.
    pub fn fetch_offsets(
        &self,
        request: &OffsetFetchRequestGroup,
        require_stable: bool,
        version: i16,
    ) -> Result<Vec<OffsetFetchResponseTopics>, ErrorCode> {
        let group = self.groups.get(&request.group_id);
        let member_id = request.member_id.as_deref();
        match group.map(|group| &group.membership) {
            Some(Membership::Consumer(group)) => group.check_fetch(member_id, request.member_epoch)?,
            Some(Membership::Streams(group)) => group.check_fetch(member_id, request.member_epoch)?,
            _ => {}
        }
        let none = Offsets::default();
        let offsets = group.map_or(&none, |group| &group.offsets);
        let by_id = version >= TOPIC_ID_VERSION;
        // Each partition once, or four bytes of a request could ask for kilobytes of metadata again and again.
        let mut seen = BTreeSet::new();
        let fetch = |topic: &OffsetFetchRequestTopics| {
            let name = match self.cluster.image.topic_by_id(topic.topic_id) {
                _ if !by_id => Some(Arc::from(topic.name.as_str())),
                found => found.map(|topic| topic.name.clone()),
            };
            let partitions = topic.partition_indexes.iter().filter_map(|&index| {
                let Some(name) = &name else { return Some(no_offset(index, ErrorCode::UNKNOWN_TOPIC_ID)) };
                let partition = TopicPartition::new(name.clone(), index);
                seen.insert(partition.clone()).then(|| offsets.fetch(&partition, topic.topic_id, require_stable))
            });
            let name = topic.name.clone();
            let topic_id = topic.topic_id;
            OffsetFetchResponseTopics { name, topic_id, partitions: partitions.collect(), ..Default::default() }
        };
        Ok(match &request.topics {
            Some(topics) => topics.iter().map(fetch).collect(),
            None => self.stored_topics(offsets, by_id).iter().map(fetch).collect(),
        })
    }

    /// A request for all that is committed. By id, topics that no longer exist cannot be named.
    fn stored_topics(&self, offsets: &Offsets, by_id: bool) -> Vec<OffsetFetchRequestTopics> {
        let partitions: Vec<_> = offsets.committed.keys().collect();
        let topics = partitions.chunk_by(|a, b| a.topic == b.topic).filter_map(|partitions| {
            let name = &partitions.first()?.topic;
            Some(OffsetFetchRequestTopics {
                name: name.to_string(),
                topic_id: if by_id { self.cluster.image.topic(name)?.id } else { Uuid::ZERO },
                partition_indexes: partitions.iter().map(|it| it.partition).collect(),
                ..Default::default()
            })
        });
        topics.collect()
    }
}

impl Offsets {
    fn fetch(&self, partition: &TopicPartition, topic_id: Uuid, require_stable: bool) -> OffsetFetchResponsePartitions {
        if require_stable && self.is_pending(partition) {
            return no_offset(partition.partition, ErrorCode::UNSTABLE_OFFSET_COMMIT);
        }
        // An offset in an earlier topic of the same name says nothing about this one.
        let is_same_topic = |stored: Uuid| stored.known().zip(topic_id.known()).is_none_or(|(a, b)| a == b);
        match self.committed.get(partition).map(|stored| &stored.value).filter(|value| is_same_topic(value.topic_id)) {
            Some(value) => OffsetFetchResponsePartitions {
                partition_index: partition.partition,
                committed_offset: value.offset,
                committed_leader_epoch: value.leader_epoch,
                metadata: Some(value.metadata.clone()),
                ..Default::default()
            },
            None => no_offset(partition.partition, ErrorCode::NONE),
        }
    }
}

fn no_offset(partition_index: i32, error_code: ErrorCode) -> OffsetFetchResponsePartitions {
    OffsetFetchResponsePartitions { partition_index, committed_offset: Offset::NONE, error_code, ..Default::default() }
}
