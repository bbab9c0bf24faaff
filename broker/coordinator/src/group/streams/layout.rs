//! A topology laid over the cluster's topics: its tasks and the sizes of its internal topics, or what it lacks.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kraftd_metadata::Image;
use kraftd_protocol::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use kraftd_protocol::streams_group_topology_value::{CopartitionGroup, Subtopology, TopicInfo};

use crate::group::consumer::size;

use super::status::{Status, StatusCode, first_few};
use super::tasks::TaskId;
use super::topology::{FLEXIBLE, Sizes, Topology, inputs, internal_topics, picked};

/// A topology whose topics are all as it needs them.
#[derive(Debug)]
pub(super) struct Layout {
    /// By subtopology.
    pub task_counts: BTreeMap<Arc<str>, i32>,
    pub internal_sizes: Sizes,
}

/// Why a topology cannot run yet.
#[derive(Debug)]
pub(super) struct Obstacle {
    pub status: Status,
    /// The internal topics whose creation would remove it.
    pub missing: Arc<[CreatableTopic]>,
}

impl Obstacle {
    fn new(code: StatusCode, detail: String) -> Self {
        Self { status: Status { code, detail }, missing: Arc::default() }
    }

    fn partitioning(detail: String) -> Self {
        Self::new(StatusCode::IncorrectlyPartitionedTopics, detail)
    }
}

/// The sizes of topics: as they are, or else as they will be created.
struct Plan<'a> {
    image: &'a Image,
    wanted: Sizes,
    /// The size of the fixed repartition topics, if there are some and they all agree.
    common_fixed_size: Option<i32>,
}

impl Layout {
    pub fn of(topology: &Topology, image: &Image) -> Result<Self, Obstacle> {
        let subtopologies = || topology.subtopologies.values();
        let sources = subtopologies().flat_map(|it| &it.source_topics);
        let missing = BTreeSet::from_iter(sources.filter(|name| image.topic(name).is_none()));
        if !missing.is_empty() {
            let detail = format!("These source topics do not exist: {}.", first_few(missing));
            return Err(Obstacle::new(StatusCode::MissingSourceTopics, detail));
        }

        let fixed = subtopologies().flat_map(|it| &it.repartition_source_topics).map(|topic| topic.partitions);
        let mut plan = Plan {
            image,
            wanted: topology
                .repartition_sizes(|name| image.topic(name).map_or(0, size))
                .map_err(Obstacle::partitioning)?,
            common_fixed_size: common(fixed.filter(|size| *size != FLEXIBLE)),
        };
        for subtopology in topology.in_kafkas_order() {
            subtopology.copartition_groups.iter().try_for_each(|group| plan.copartition(subtopology, group))?;
        }
        let mut task_counts = BTreeMap::new();
        for (id, subtopology) in &topology.subtopologies {
            let count = inputs(subtopology).map(|name| plan.size(name)).max().unwrap_or(0);
            plan.wanted.extend(subtopology.state_changelog_topics.iter().map(|topic| (topic.name.clone(), count)));
            task_counts.insert(id.clone(), count);
        }
        plan.check_internal(subtopologies().flat_map(internal_topics))?;
        Ok(Self { task_counts, internal_sizes: plan.wanted })
    }

    pub fn has(&self, task: &TaskId) -> bool {
        self.task_counts.get(&task.subtopology).is_some_and(|count| (0..*count).contains(&task.partition))
    }
}

impl Plan<'_> {
    fn wanted(&self, name: &str) -> i32 {
        self.wanted.get(name).copied().unwrap_or(0)
    }

    fn size(&self, name: &str) -> i32 {
        self.image.topic(name).map_or_else(|| self.wanted(name), size)
    }

    /// Topics that are joined must be of one size. The flexible ones take that of the others.
    fn copartition(&mut self, subtopology: &Subtopology, group: &CopartitionGroup) -> Result<(), Obstacle> {
        let sources = Vec::from_iter(picked(&subtopology.source_topics, &group.source_topics));
        let (flexible, fixed): (Vec<_>, Vec<_>) =
            picked(&subtopology.repartition_source_topics, &group.repartition_source_topics)
                .partition(|topic| topic.partitions == FLEXIBLE);
        let given = sources.into_iter().chain(fixed.into_iter().map(|topic| &topic.name));
        let given: BTreeMap<_, _> = given.map(|name| (name, self.size(name))).collect();
        let size = if given.is_empty() {
            // Apache Kafka lets a fixed topic anywhere in the topology decide, and both must expect the same.
            self.common_fixed_size.or_else(|| flexible.iter().map(|topic| self.size(&topic.name)).max()).unwrap_or(0)
        } else {
            common(given.values().copied()).ok_or_else(|| {
                let sizes = first_few(given.iter().map(|(name, size)| format!("{name} has {size}")));
                Obstacle::partitioning(format!(
                    "Topics that are joined need the same number of partitions, but {sizes}."
                ))
            })?
        };
        self.wanted.extend(flexible.into_iter().map(|topic| (topic.name.clone(), size)));
        Ok(())
    }

    fn check_internal<'a>(&self, topics: impl Iterator<Item = &'a TopicInfo>) -> Result<(), Obstacle> {
        let mut missing = BTreeMap::new();
        for topic in topics {
            let name = &topic.name;
            let wanted = self.wanted(name);
            match self.image.topic(name).map(size) {
                None => _ = missing.insert(name, creatable(topic, wanted)),
                Some(found) if found == wanted => {}
                Some(found) => {
                    let detail = format!("The internal topic {name} has {found} partitions, and needs {wanted}.");
                    return Err(Obstacle::partitioning(detail));
                }
            }
        }
        if missing.is_empty() {
            return Ok(());
        }
        let detail = format!("These internal topics do not exist yet: {}.", first_few(missing.keys()));
        let status = Status { code: StatusCode::MissingInternalTopics, detail };
        Err(Obstacle { status, missing: missing.into_values().collect() })
    }
}

/// The size that all have.
fn common(mut sizes: impl Iterator<Item = i32>) -> Option<i32> {
    let first = sizes.next()?;
    sizes.all(|size| size == first).then_some(first)
}

fn creatable(topic: &TopicInfo, num_partitions: i32) -> CreatableTopic {
    const BROKERS_DEFAULT: i16 = -1;
    let configs = topic.topic_configs.iter().map(|it| CreatableTopicConfig {
        name: it.key.clone(),
        value: Some(it.value.clone()),
        ..Default::default()
    });
    CreatableTopic {
        name: topic.name.clone(),
        num_partitions,
        replication_factor: if topic.replication_factor == 0 { BROKERS_DEFAULT } else { topic.replication_factor },
        configs: configs.collect(),
        ..Default::default()
    }
}
