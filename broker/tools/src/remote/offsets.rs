//! Where partitions begin and end.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use futures::future::join_all;
use kraftd_protocol::ListOffsetsRequest;
use kraftd_protocol::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kraftd_wire::{NodeId, Offset, TopicPartition};

use super::{Cluster, View, accept, by_topic};

pub type Offsets = BTreeMap<TopicPartition, Offset>;

/// The one asker that a follower answers too, and with its log's very end.
const DEBUGGER: NodeId = NodeId(-2);

/// Which offset of a partition is wanted.
#[derive(Debug, Clone, Copy)]
pub enum Mark {
    Start,
    HighWatermark,
    LastStable,
    LogEnd,
    /// The first at or after this time, or [`Offset::NONE`].
    Time(i64),
}

/// The offsets that were given, and why any are missing.
#[derive(Default)]
pub struct Listed {
    pub offsets: Offsets,
    pub failure: Option<anyhow::Error>,
}

impl Cluster {
    /// Asks one broker about its replicas.
    pub async fn offsets_on(&self, broker: NodeId, names: &[&TopicPartition], mark: Mark) -> Listed {
        let (replica_id, isolation_level, timestamp) = match mark {
            Mark::Start => (NodeId::NONE, 0, -2),
            Mark::HighWatermark => (NodeId::NONE, 0, -1),
            Mark::LastStable => (NodeId::NONE, 1, -1),
            Mark::LogEnd => (DEBUGGER, 0, -1),
            Mark::Time(ms) => (NodeId::NONE, 0, ms.max(0)),
        };
        let wanted = |partition_index| ListOffsetsPartition { partition_index, timestamp, ..Default::default() };
        let topics = by_topic(names.iter().map(|name| (*name, wanted(name.partition))));
        let topics = topics.map(|(name, partitions)| ListOffsetsTopic { name, partitions, ..Default::default() });
        let (topics, timeout_ms) = (topics.collect(), self.timeout_ms());
        let request = ListOffsetsRequest { replica_id, isolation_level, topics, timeout_ms, ..Default::default() };
        let mut listed = Listed::default();
        let answer = self.call_broker(broker, &request).await.map_err(|error| listed.failure = Some(error));
        for topic in answer.into_iter().flat_map(|answer| answer.topics) {
            for partition in topic.partitions {
                let name = TopicPartition::new(topic.name.as_str(), partition.partition_index);
                match accept(partition.error_code, None).with_context(|| name.to_string()) {
                    Ok(()) => drop(listed.offsets.insert(name, partition.offset)),
                    Err(error) => listed.failure = Some(error),
                }
            }
        }
        listed
    }

    /// Asks the partitions' leaders, once.
    pub async fn offsets<'a>(
        &self,
        view: &View,
        names: impl IntoIterator<Item = &'a TopicPartition>,
        mark: Mark,
    ) -> Listed {
        let (mut all, mut by_leader) = (Listed::default(), BTreeMap::<_, Vec<_>>::new());
        for name in names {
            match view.partition(name).and_then(|partition| partition.led_by()) {
                Ok(leader) => by_leader.entry(leader).or_default().push(name),
                Err(error) => all.failure = Some(error),
            }
        }
        for listed in join_all(by_leader.iter().map(|(leader, names)| self.offsets_on(*leader, names, mark))).await {
            all.offsets.extend(listed.offsets);
            all.failure = all.failure.or(listed.failure);
        }
        all
    }

    /// The offset of every one of `names`, waiting for leaders if need be.
    pub async fn all_offsets(&self, names: &[TopicPartition], mark: Mark) -> Result<Offsets> {
        let mut topics = Vec::from_iter(names.iter().map(|name| &*name.topic));
        topics.sort_unstable();
        topics.dedup();
        self.patiently(async || {
            let Listed { offsets, failure } = self.offsets(&self.view_of(&topics, false).await?, names, mark).await;
            failure.map_or(Ok(()), Err)?;
            anyhow::ensure!(names.iter().all(|name| offsets.contains_key(name)), "a broker left out a partition");
            Ok(offsets)
        })
        .await
    }
}
