//! The names of partitions and packs, and how Kafka's numbers are written in JSON.

use std::fmt;

use kraftd_wire::{LeaderEpoch, Offset, Uuid};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::PACKS;

/// A partition by its topic's id, so that a topic which is made again under one name is another.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct PartitionId {
    pub topic: Uuid,
    pub index: i32,
}

impl fmt::Display for PartitionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.topic, self.index)
    }
}

impl Serialize for PartitionId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for PartitionId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        let (topic, index) = text.split_once('/').ok_or_else(|| D::Error::custom("expected TOPIC_ID/PARTITION"))?;
        Ok(Self { topic: topic.parse().map_err(D::Error::custom)?, index: index.parse().map_err(D::Error::custom)? })
    }
}

/// Packs sort in the order in which they were written.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct PackId {
    pub run: u32,
    pub number: u64,
}

impl PackId {
    pub fn key(self) -> String {
        format!("{PACKS}/{:010}-{:012}", self.run, self.number)
    }

    pub fn from_key(key: &str) -> Option<Self> {
        let (run, number) = key.rsplit_once('/')?.1.split_once('-')?;
        let id = Self { run: run.parse().ok()?, number: number.parse().ok()? };
        (id.key() == key).then_some(id)
    }
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Offset")]
pub(super) struct AsOffset(i64);

#[derive(Serialize, Deserialize)]
#[serde(remote = "LeaderEpoch")]
pub(super) struct AsEpoch(i32);

pub(super) mod as_text {
    use super::*;

    pub fn serialize<S: Serializer>(id: &Uuid, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(id)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Uuid, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(D::Error::custom)
    }
}
