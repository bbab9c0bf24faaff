//! Whether a pod matches the spec.
//!
//! A revision digests what the user asked for, and not the pod that was built from it. So neither a new operator nor
//! an admission webhook makes a pod look outdated.

use std::collections::{BTreeMap, BTreeSet};

use kraftd_api::{Engine, Listener};
use kraftd_config::Properties;
use kraftd_wire::NodeId;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::layout::{Layout, is_owned};
use crate::settings::{changes_at_run_time, is_ignored};

/// A digest of each part of the spec that shapes a pod. Unset parts are absent, so new ones can be added.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Revision {
    parts: BTreeMap<String, String>,
    /// The settings that are in the digest although kraftd ignores them. A pod's are read from its properties.
    #[serde(skip)]
    ignored: BTreeMap<String, String>,
}

impl Revision {
    pub fn of(layout: &Layout, node: NodeId) -> Self {
        Self::with_config(layout, node, &layout.config)
    }

    /// Completes one that was read from a pod.
    pub fn with_settings(self, properties: &Properties) -> Self {
        Self { ignored: ignored(properties.iter()), ..self }
    }

    /// The parts of the spec that have changed since, and matter to the node.
    pub fn changes(&self, layout: &Layout, node: NodeId) -> BTreeSet<String> {
        let mut config = layout.config.clone();
        if layout.engine(node) == Engine::Kraftd {
            config.retain(|key, _| !is_ignored(key));
            config.extend(self.ignored.clone());
        }
        let wanted = Self::with_config(layout, node, &config).parts;
        let parts = self.parts.keys().chain(wanted.keys());
        parts.filter(|part| self.parts.get(*part) != wanted.get(*part)).cloned().collect()
    }

    fn with_config(layout: &Layout, node: NodeId, config: &BTreeMap<String, String>) -> Self {
        let needs_restart: BTreeMap<_, _> = config.iter().filter(|(key, _)| !changes_at_run_time(key)).collect();
        // The rest of a listener is in its Services, its certificate and the pod's order.
        let shape = |it: &Listener| (it.name.clone(), it.port, it.tls.is_some(), it.credential());
        let listeners: Vec<_> = layout.open_listeners(node).iter().map(shape).collect();
        let apache_kafka_image = (layout.engine(node) == Engine::ApacheKafka).then(|| layout.apache_kafka_image());
        let parts = [
            part("image", &layout.image()),
            part("engine", &apache_kafka_image),
            part("config", &needs_restart),
            part("roles", &layout.roles(node)),
            part("resources", layout.resources(node)),
            part("podTemplate", layout.template(node)),
            part("listeners", &listeners),
            part("authorization", &layout.spec.authorization.as_ref().map(|it| &it.super_users)),
            part("rack", &layout.spec.rack),
            part("restartedAt", &layout.spec.restarted_at),
        ];
        Self {
            parts: parts.into_iter().flatten().collect(),
            ignored: ignored(needs_restart.iter().map(|(key, value)| (key.as_str(), value.as_str()))),
        }
    }
}

/// A part's name and digest, unless it is unset.
fn part(name: &str, value: &impl Serialize) -> Option<(String, String)> {
    let is_unset = match json!(value) {
        Value::Null => true,
        Value::Object(fields) => fields.is_empty(),
        _ => false,
    };
    (!is_unset).then(|| (name.to_owned(), digest(value)))
}

fn ignored<'a>(settings: impl Iterator<Item = (&'a str, &'a str)>) -> BTreeMap<String, String> {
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
