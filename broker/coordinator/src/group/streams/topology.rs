//! An application's topology: its subtopologies, and the topics that join them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kraftd_protocol::StreamsGroupTopologyValue;
use kraftd_protocol::streams_group_heartbeat_request as request;
use kraftd_protocol::streams_group_topology_value::{CopartitionGroup, Subtopology, TopicConfig, TopicInfo};

use crate::runtime::java_hash;

/// In a [`TopicInfo`]: the coordinator works the number of partitions out.
pub(super) const FLEXIBLE: i32 = 0;

/// Numbers of partitions, by topic.
pub(super) type Sizes = BTreeMap<String, i32>;

#[derive(Debug, PartialEq)]
pub(super) struct Topology {
    pub epoch: i32,
    pub subtopologies: BTreeMap<Arc<str>, Subtopology>,
    /// The subtopology that reads each source topic and each repartition topic.
    pub readers: BTreeMap<String, Arc<str>>,
}

/// The topics that a subtopology reads.
pub(super) fn inputs(subtopology: &Subtopology) -> impl Iterator<Item = &String> {
    subtopology.source_topics.iter().chain(subtopology.repartition_source_topics.iter().map(|topic| &topic.name))
}

/// The topics that the coordinator creates for a subtopology.
pub(super) fn internal_topics(subtopology: &Subtopology) -> impl Iterator<Item = &TopicInfo> {
    subtopology.repartition_source_topics.iter().chain(&subtopology.state_changelog_topics)
}

/// The entries of a list that a [`CopartitionGroup`] points to.
pub(super) fn picked<'a, T>(list: &'a [T], indexes: &'a [i16]) -> impl Iterator<Item = &'a T> {
    indexes.iter().filter_map(|index| list.get(usize::try_from(*index).ok()?))
}

/// A request's topology, in the form in which it is stored.
pub(super) fn stored(topology: &request::Topology) -> StreamsGroupTopologyValue {
    let config =
        |it: &request::KeyValue| TopicConfig { key: it.key.clone(), value: it.value.clone(), ..Default::default() };
    let topic = |it: &request::TopicInfo| TopicInfo {
        name: it.name.clone(),
        partitions: it.partitions,
        replication_factor: it.replication_factor,
        topic_configs: it.topic_configs.iter().map(config).collect(),
        ..Default::default()
    };
    let copartitioned = |it: &request::CopartitionGroup| CopartitionGroup {
        source_topics: it.source_topics.clone(),
        source_topic_regex: it.source_topic_regex.clone(),
        repartition_source_topics: it.repartition_source_topics.clone(),
        ..Default::default()
    };
    let subtopologies = topology.subtopologies.iter().map(|it| Subtopology {
        subtopology_id: it.subtopology_id.clone(),
        source_topics: it.source_topics.clone(),
        source_topic_regex: it.source_topic_regex.clone(),
        state_changelog_topics: it.state_changelog_topics.iter().map(topic).collect(),
        repartition_sink_topics: it.repartition_sink_topics.clone(),
        repartition_source_topics: it.repartition_source_topics.iter().map(topic).collect(),
        copartition_groups: it.copartition_groups.iter().map(copartitioned).collect(),
        ..Default::default()
    });
    StreamsGroupTopologyValue { epoch: topology.epoch, subtopologies: subtopologies.collect(), ..Default::default() }
}

impl Topology {
    pub fn new(value: StreamsGroupTopologyValue) -> Self {
        let by_id = value.subtopologies.into_iter().map(|it| (Arc::<str>::from(it.subtopology_id.as_str()), it));
        let subtopologies: BTreeMap<_, _> = by_id.collect();
        let readers = subtopologies.iter().flat_map(|(id, it)| inputs(it).map(|topic| (topic.clone(), id.clone())));
        Self { epoch: value.epoch, readers: readers.collect(), subtopologies }
    }

    /// Refuses a topology that no cluster could run, whatever its topics.
    pub fn checked(value: StreamsGroupTopologyValue) -> Result<Self, String> {
        let count = value.subtopologies.len();
        let topology = Self::new(value);
        if topology.epoch < 0 {
            return Err(format!("Its epoch is {}, and must be 0 or more.", topology.epoch));
        }
        if topology.subtopologies.len() < count {
            return Err("Two subtopologies have the same id.".to_owned());
        }
        for (id, subtopology) in &topology.subtopologies {
            topology.check(id, subtopology).map_err(|fault| format!("Subtopology {id} {fault}."))?;
        }
        topology.repartition_sizes(|_| 1)?;
        Ok(topology)
    }

    fn check(&self, id: &Arc<str>, subtopology: &Subtopology) -> Result<(), String> {
        if inputs(subtopology).next().is_none() {
            return Err("reads no topic".to_owned());
        }
        // A group has one offset for a partition. It also keeps the tasks from outnumbering the cluster's partitions.
        if let Some(topic) = inputs(subtopology).find(|topic| self.readers.get(*topic) != Some(id)) {
            return Err(format!("reads {topic}, and so does another"));
        }
        if let Some(topic) = subtopology.state_changelog_topics.iter().find(|topic| topic.partitions != FLEXIBLE) {
            return Err(format!("fixes the partitions of its changelog {}, which follow from its tasks", topic.name));
        }
        if let Some(topic) = subtopology.repartition_source_topics.iter().find(|topic| topic.partitions < 0) {
            return Err(format!("gives {} a negative number of partitions", topic.name));
        }
        let is_whole = |group: &CopartitionGroup| {
            let sources = picked(&subtopology.source_topics, &group.source_topics).count();
            let repartitioned =
                picked(&subtopology.repartition_source_topics, &group.repartition_source_topics).count();
            sources == group.source_topics.len() && repartitioned == group.repartition_source_topics.len()
        };
        if !subtopology.copartition_groups.iter().all(is_whole) {
            return Err("has a copartition group that points to none of its topics".to_owned());
        }
        Ok(())
    }

    /// The topics that must exist.
    pub fn required_topics(&self) -> BTreeSet<&String> {
        let changelogs = self.subtopologies.values().flat_map(|it| &it.state_changelog_topics);
        self.readers.keys().chain(changelogs.map(|topic| &topic.name)).collect()
    }

    /// The subtopologies in the order of a Java `HashMap` of their ids.
    ///
    /// Where two of them write one topic, or one reads both kinds, the order decides how many partitions Apache Kafka
    /// expects. A group that changes its coordinator's program must find its topics as they are expected.
    pub fn in_kafkas_order(&self) -> Vec<&Subtopology> {
        let buckets = (self.subtopologies.len() * 4).div_ceil(3).next_power_of_two().max(16);
        let mut ordered = Vec::from_iter(self.subtopologies.values());
        ordered.sort_by_cached_key(|it| {
            let hash = java_hash(&it.subtopology_id).cast_unsigned();
            ((hash ^ (hash >> 16)) as usize % buckets, it.subtopology_id.len())
        });
        ordered
    }

    /// The sizes of the repartition topics, before copartitioning. One that is not fixed is as large as the largest
    /// input of its first writer, of those that are known by that writer's turn.
    pub fn repartition_sizes(&self, source_size: impl Fn(&str) -> i32) -> Result<Sizes, String> {
        let ordered = self.in_kafkas_order();
        let places: BTreeMap<&str, usize> = ordered.iter().map(|it| it.subtopology_id.as_str()).zip(0..).collect();
        let repartitioned = || ordered.iter().flat_map(|it| &it.repartition_source_topics);
        let fixed = repartitioned().filter(|topic| topic.partitions != FLEXIBLE);
        let mut sizes: Sizes = fixed.map(|topic| (topic.name.clone(), topic.partitions)).collect();

        // Turns go round and round the subtopologies. Only those that may have something new are taken.
        let mut turns: BTreeSet<(usize, usize)> = (0..ordered.len()).map(|place| (0, place)).collect();
        let mut is_done = vec![false; ordered.len()];
        while let Some((round, place)) = turns.pop_first() {
            if is_done[place] {
                continue;
            }
            let subtopology = ordered[place];
            let known =
                subtopology.repartition_source_topics.iter().filter_map(|topic| sizes.get(&topic.name).copied());
            let Some(size) = known.chain(subtopology.source_topics.iter().map(|name| source_size(name))).max() else {
                continue;
            };
            is_done[place] = true;
            for sink in &subtopology.repartition_sink_topics {
                sizes.entry(sink.clone()).or_insert(size);
                let reader = self.readers.get(sink).and_then(|id| places.get(&**id));
                turns.extend(reader.map(|&reader| (round + usize::from(reader <= place), reader)));
            }
        }
        match repartitioned().find(|topic| !sizes.contains_key(&topic.name)) {
            Some(topic) => Err(format!("No records can reach the repartition topic {} from a source.", topic.name)),
            None => Ok(sizes),
        }
    }
}
