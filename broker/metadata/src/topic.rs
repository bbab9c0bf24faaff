//! Topics, and what differs between two states of one.

use std::sync::Arc;

use imbl::OrdMap;
use kraftd_protocol::TopicRecord;
use kraftd_wire::{UnknownTag, Uuid};

use crate::Partition;
use crate::difference::differences;

/// A topic and its partitions.
#[derive(Debug, Clone)]
pub struct Topic {
    pub name: Arc<str>,
    pub id: Uuid,
    pub(crate) partitions: OrdMap<i32, Arc<Partition>>,
    unknown_tags: Vec<UnknownTag>,
}

impl PartialEq for Topic {
    fn eq(&self, other: &Self) -> bool {
        (self.id, &self.name, &self.unknown_tags) == (other.id, &other.name, &other.unknown_tags)
            && differences(&self.partitions, &other.partitions).next().is_none()
    }
}

impl Eq for Topic {}

impl Topic {
    pub fn partition(&self, index: i32) -> Option<&Partition> {
        self.partitions.get(&index).map(Arc::as_ref)
    }

    /// By ascending index.
    pub fn partitions(&self) -> impl Iterator<Item = (i32, &Partition)> {
        self.partitions.iter().map(|(index, partition)| (*index, partition.as_ref()))
    }

    pub fn partition_count(&self) -> usize {
        self.partitions.len()
    }

    pub(crate) fn from_record(record: &TopicRecord) -> Self {
        let TopicRecord { name, topic_id, unknown_tags } = record;
        Self {
            name: name.as_str().into(),
            id: *topic_id,
            partitions: OrdMap::new(),
            unknown_tags: unknown_tags.clone(),
        }
    }

    pub(crate) fn to_record(&self) -> TopicRecord {
        TopicRecord { name: self.name.to_string(), topic_id: self.id, unknown_tags: self.unknown_tags.clone() }
    }

    pub(crate) fn clear_elrs(&mut self) {
        for (index, partition) in &self.partitions.clone() {
            if !partition.elr.is_empty() || !partition.last_known_elr.is_empty() {
                let cleared = Partition {
                    elr: Vec::new(),
                    last_known_elr: Vec::new(),
                    partition_epoch: partition.partition_epoch.saturating_add(1),
                    ..Partition::clone(partition)
                };
                self.partitions.insert(*index, Arc::new(cleared));
            }
        }
    }
}

/// One topic id in two images. At least one side is there.
#[derive(Debug, Clone, Copy)]
pub struct TopicChange<'a> {
    pub old: Option<&'a Topic>,
    pub new: Option<&'a Topic>,
}

/// One partition in two images. At least one side is there.
#[derive(Debug, Clone, Copy)]
pub struct PartitionChange<'a> {
    pub index: i32,
    pub old: Option<&'a Partition>,
    pub new: Option<&'a Partition>,
}

impl<'a> TopicChange<'a> {
    /// The topic as it is, or as it was before its deletion.
    pub fn topic(&self) -> &'a Topic {
        self.new.or(self.old).expect("a change has at least one side")
    }

    /// The partitions that differ, by ascending index.
    pub fn partitions(&self) -> impl Iterator<Item = PartitionChange<'a>> + use<'a> {
        let changes: Vec<_> = match (self.old, self.new) {
            (Some(old), Some(new)) => differences(&old.partitions, &new.partitions)
                .map(|(index, old, new)| PartitionChange { index: *index, old, new })
                .collect(),
            (old, new) => (self.topic().partitions())
                .map(|(index, only)| PartitionChange { index, old: old.and(Some(only)), new: new.and(Some(only)) })
                .collect(),
        };
        changes.into_iter()
    }
}
