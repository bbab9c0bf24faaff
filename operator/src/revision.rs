//! Whether a pod matches the spec.
//!
//! A revision digests what the user asked for, and not the pod that was built from it. So neither a new operator nor
//! an admission webhook makes a pod look outdated.

use std::collections::{BTreeMap, BTreeSet};

use kraftd_api::{Engine, Listener};
use kraftd_wire::NodeId;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::layout::Layout;
use crate::settings::changes_at_run_time;

/// A digest of each part of the spec that shapes a pod. Unset parts are absent, so new ones can be added.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Revision(BTreeMap<String, String>);

impl Revision {
    pub fn of(layout: &Layout, node: NodeId) -> Self {
        let needs_restart: BTreeMap<_, _> = layout.config.iter().filter(|(key, _)| !changes_at_run_time(key)).collect();
        // The rest of a listener is in its Services, its certificate and the pod's order.
        let shape = |it: &Listener| json!([it.name, it.port, it.tls.is_some(), it.credential()]);
        let parts = [
            ("image", json!(layout.image())),
            ("engine", json!((layout.engine(node) == Engine::ApacheKafka).then(|| layout.apache_kafka_image()))),
            ("config", json!(needs_restart)),
            ("roles", json!(layout.roles(node))),
            ("resources", json!(layout.resources(node))),
            ("podTemplate", json!(layout.template(node))),
            ("listeners", layout.client_listeners(node).iter().map(shape).collect()),
            ("authorization", json!(layout.spec.authorization.as_ref().map(|it| &it.super_users))),
            ("rack", json!(layout.spec.rack)),
            ("restartedAt", json!(layout.spec.restarted_at)),
        ];
        let set = parts.into_iter().filter(|(_, value)| !value.is_null() && *value != json!({}));
        Self(set.map(|(part, value)| (part.to_owned(), digest(value))).collect())
    }

    /// The parts in which the two differ.
    pub fn changes<'a>(&'a self, other: &'a Self) -> BTreeSet<&'a str> {
        let parts = self.0.keys().chain(other.0.keys());
        parts.filter(|part| self.0.get(*part) != other.0.get(*part)).map(String::as_str).collect()
    }
}

/// FNV-1a: unlike the standard library's hashers, it is the same in every release.
pub fn digest(mut value: Value) -> String {
    value.sort_all_objects();
    let step = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    format!("{:016x}", value.to_string().bytes().fold(0xcbf2_9ce4_8422_2325, step))
}
