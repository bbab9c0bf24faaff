//! Dynamic configs, as text. What they mean is the config crate's business.

use std::collections::BTreeMap;

use kraftd_protocol::ConfigRecord;
use kraftd_wire::{NodeId, UnknownTag};

/// The type of a [`ConfigResource`], as the protocol numbers it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ResourceKind(pub i8);

impl ResourceKind {
    pub const TOPIC: Self = Self(2);
    pub const BROKER: Self = Self(4);
    pub const BROKER_LOGGER: Self = Self(8);
    pub const CLIENT_METRICS: Self = Self(16);
    pub const GROUP: Self = Self(32);
}

/// Something that has configs.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct ConfigResource {
    pub kind: ResourceKind,
    pub name: String,
}

impl ConfigResource {
    pub fn new(kind: ResourceKind, name: impl Into<String>) -> Self {
        Self { kind, name: name.into() }
    }

    pub fn topic(name: &str) -> Self {
        Self::new(ResourceKind::TOPIC, name)
    }

    pub fn broker(id: NodeId) -> Self {
        Self::new(ResourceKind::BROKER, id.to_string())
    }

    /// The defaults of all brokers.
    pub fn cluster() -> Self {
        Self::new(ResourceKind::BROKER, "")
    }

    /// The record that sets `key` on this resource, or deletes it.
    pub fn record(&self, key: &str, value: Option<&str>) -> ConfigRecord {
        ConfigRecord {
            resource_type: self.kind.0,
            resource_name: self.name.clone(),
            name: key.to_owned(),
            value: value.map(str::to_owned),
            unknown_tags: Vec::new(),
        }
    }
}

/// The configs that are set on one resource.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Configs {
    values: BTreeMap<String, String>,
    unknown_tags: BTreeMap<String, Vec<UnknownTag>>,
}

pub(crate) static NO_CONFIGS: Configs = Configs { values: BTreeMap::new(), unknown_tags: BTreeMap::new() };

impl Configs {
    pub fn get(&self, key: &str) -> Option<&str> {
        self.values.get(key).map(String::as_str)
    }

    /// Keys and values, by key.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.values.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }

    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    pub fn as_map(&self) -> &BTreeMap<String, String> {
        &self.values
    }

    pub(crate) fn replay(&mut self, record: &ConfigRecord) {
        self.unknown_tags.remove(&record.name);
        let Some(value) = &record.value else {
            self.values.remove(&record.name);
            return;
        };
        self.values.insert(record.name.clone(), value.clone());
        if !record.unknown_tags.is_empty() {
            self.unknown_tags.insert(record.name.clone(), record.unknown_tags.clone());
        }
    }

    pub(crate) fn to_records(&self, resource: &ConfigResource) -> impl Iterator<Item = ConfigRecord> {
        self.iter().map(|(key, value)| ConfigRecord {
            unknown_tags: self.unknown_tags.get(key).cloned().unwrap_or_default(),
            ..resource.record(key, Some(value))
        })
    }
}
