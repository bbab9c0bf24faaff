//! What names a share partition.

use std::fmt;
use std::sync::Arc;

use kraftd_wire::Uuid;

/// A topic's id and a partition's index.
pub type PartitionId = (Uuid, i32);

/// One partition, as one share group reads it. Displayed, it is the key by which its share coordinator is found.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct ShareKey {
    pub group: Arc<str>,
    pub topic_id: Uuid,
    pub partition: i32,
}

impl ShareKey {
    pub fn new(group: &Arc<str>, (topic_id, partition): PartitionId) -> Self {
        Self { group: group.clone(), topic_id, partition }
    }

    /// From `GROUP:TOPIC_ID:PARTITION`. The group may have colons of its own.
    pub fn parse(text: &str) -> Option<Self> {
        let (rest, partition) = text.rsplit_once(':')?;
        let (group, topic_id) = rest.rsplit_once(':').filter(|(group, _)| !group.trim().is_empty())?;
        Some(Self { group: group.into(), topic_id: topic_id.parse().ok()?, partition: partition.parse().ok()? })
    }
}

impl fmt::Display for ShareKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.group, self.topic_id, self.partition)
    }
}
