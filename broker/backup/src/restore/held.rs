//! The retention that restored topics had. It is held back in a topic, until a person has seen their records.

use std::collections::BTreeMap;

use bytes::Bytes;
use kraftd_wire::batch::{self, BatchError, Scratch};
use serde::{Deserialize, Serialize};

use crate::format::Settings;

/// Compacted, with one partition. A record's key is a topic's name, and its value a [`Held`] as JSON.
pub const TOPIC: &str = "__kraftd_held_retention";
pub const KEYS: [&str; 2] = ["retention.ms", "retention.bytes"];
pub const NO_LIMIT: &str = "-1";

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Held {
    pub topic_id: String,
    /// Those of [`KEYS`] that the topic had set. It inherited the others.
    pub settings: Settings,
}

impl Held {
    /// The edits that give a topic with `present` settings its retention back. What was changed since stays.
    pub fn release(&self, present: &Settings) -> Vec<(&'static str, Option<&str>)> {
        let unchanged = KEYS.into_iter().filter(|key| present.get(*key).is_some_and(|value| value == NO_LIMIT));
        unchanged.map(|key| (key, self.settings.get(key).map(String::as_str))).collect()
    }

    pub(super) fn encode(&self) -> Bytes {
        serde_json::to_vec(self).expect("it is all text").into()
    }

    /// For a topic that was still held in the cluster that was backed up.
    pub(super) fn through(mut self, earlier: Option<&Self>) -> Self {
        let earlier = earlier.filter(|earlier| earlier.topic_id == self.topic_id);
        for (key, value) in earlier.map(|earlier| earlier.release(&self.settings)).unwrap_or_default() {
            self.settings.remove(key);
            self.settings.extend(value.map(|value| (key.to_owned(), value.to_owned())));
        }
        self
    }
}

/// Applies batches of [`TOPIC`] to what is held, by topic.
pub fn replay(held: &mut BTreeMap<String, Held>, batches: &[u8]) -> Result<(), BatchError> {
    for batch in batch::batches(batches) {
        for record in batch?.records(&mut Scratch::default())? {
            let record = record?;
            let name = String::from_utf8_lossy(record.key.unwrap_or_default()).into_owned();
            match record.value.and_then(|value| serde_json::from_slice(value).ok()) {
                Some(value) => held.insert(name, value),
                None => held.remove(&name),
            };
        }
    }
    Ok(())
}
