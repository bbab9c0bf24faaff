//! All that a backup knows of a cluster besides its records: topics, settings, ACLs and quotas.

use std::collections::BTreeMap;

use kraftd_wire::Uuid;
use serde::{Deserialize, Serialize};

use super::PartitionId;
use super::ids::as_text;

pub type Settings = BTreeMap<String, String>;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Catalog {
    /// By name.
    pub topics: BTreeMap<String, Topic>,
    pub broker_defaults: Settings,
    pub group_settings: BTreeMap<String, Settings>,
    pub acls: Vec<Acl>,
    pub quotas: Vec<Quota>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Topic {
    #[serde(with = "as_text")]
    pub id: Uuid,
    pub partitions: i32,
    pub replication_factor: usize,
    /// Those that are set on the topic itself.
    pub settings: Settings,
    pub cleanup: Cleanup,
}

/// How a topic loses records, by its own settings or by those that it inherits.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Cleanup {
    pub compacts: bool,
    pub deletes: bool,
    /// Whether `retention.ms` or `retention.bytes` sets a limit.
    pub is_limited: bool,
    pub delete_retention_ms: i64,
}

impl Cleanup {
    /// As a value of `cleanup.policy`.
    pub fn policy(&self) -> &'static str {
        match (self.compacts, self.deletes) {
            (true, true) => "compact,delete",
            (true, false) => "compact",
            (false, true) => "delete",
            (false, false) => "",
        }
    }
}

/// In the protocol's codes.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Acl {
    pub principal: String,
    pub host: String,
    pub resource_type: i8,
    pub resource_name: String,
    pub pattern_type: i8,
    pub operation: i8,
    pub permission_type: i8,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Quota {
    /// For `user`, `client-id` or `ip`, a name, or `None` for the default.
    pub entity: BTreeMap<String, Option<String>>,
    /// As text, since JSON has no infinity.
    pub rates: BTreeMap<String, String>,
}

impl Catalog {
    pub fn partitions(&self) -> impl Iterator<Item = PartitionId> {
        self.topics.values().flat_map(Topic::partition_ids)
    }

    /// For people, as `orders-3`. It searches all topics.
    pub fn name_of(&self, id: PartitionId) -> String {
        let found = self.topics.iter().find(|(_, topic)| topic.id == id.topic);
        found.map_or_else(|| id.to_string(), |(name, _)| format!("{name}-{}", id.index))
    }
}

impl Topic {
    pub fn partition_ids(&self) -> impl Iterator<Item = PartitionId> + use<> {
        let topic = self.id;
        (0..self.partitions).map(move |index| PartitionId { topic, index })
    }
}
