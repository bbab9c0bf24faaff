//! Whether a pod matches the spec.
//!
//! A revision digests what the user asked for, and not the pod that was built from it. So neither a new operator nor
//! an admission webhook makes a pod look outdated.

use std::collections::BTreeMap;

use kraftd_config::Properties;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::settings::{follows_from_store, is_ignored, is_owned};

/// The part of a revision that stands for the store which the nodes tier to.
pub const TIERING: &str = "tieredStorage";

/// A digest of each part of the spec that shapes a pod. Unset parts are absent, so new ones can be added.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Revision {
    pub parts: BTreeMap<String, String>,
    /// The settings that are in the digest although kraftd ignores them. A pod's are read from its properties.
    #[serde(skip)]
    pub ignored: BTreeMap<String, String>,
}

impl Revision {
    /// Completes one that was read from a pod.
    pub fn with_settings(self, properties: &Properties) -> Self {
        let of_config = properties.iter().filter(|(key, _)| !(self.tiers() && follows_from_store(key)));
        Self { ignored: ignored(of_config), ..self }
    }

    pub fn tiers(&self) -> bool {
        self.parts.contains_key(TIERING)
    }
}

/// Those of the settings that kraftd takes no notice of.
pub fn ignored<'a>(settings: impl Iterator<Item = (&'a str, &'a str)>) -> BTreeMap<String, String> {
    settings
        .filter(|(key, _)| is_ignored(key) && !is_owned(key))
        .map(|(key, value)| (key.to_owned(), value.to_owned()))
        .collect()
}

/// FNV-1a of a value's JSON: unlike the standard library's hashers, it is the same in every release.
pub fn digest(value: &impl Serialize) -> String {
    let mut value = json!(value);
    value.sort_all_objects();
    let step = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    format!("{:016x}", value.to_string().bytes().fold(0xcbf2_9ce4_8422_2325, step))
}
