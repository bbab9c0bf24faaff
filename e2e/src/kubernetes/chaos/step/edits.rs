//! Edits of the three resources, and their undoing.

use serde_json::{Value, json};

use super::Step;
use crate::kubernetes::chaos::judge::credentials::Given;
use crate::kubernetes::chaos::judge::disruption::Stops;
use crate::kubernetes::chaos::objects::{CLUSTER, TOPIC, VISITOR, WRITER, kind_of};
use crate::kubernetes::chaos::schema::Edit;
use crate::kubernetes::chaos::trial::Specs;

/// Edits below these paths may stay once they have worked, so that later steps meet other clusters. All others are undone.
const LASTING: [&str; 17] = [
    "authentication.rotatedAt",
    "authorization.superUsers",
    "certificates.replacedAt",
    "clusterId",
    "config",
    "controllers.combined",
    "controllers.storage.size",
    "metadataVersion",
    "partitions",
    "podTemplate.annotations",
    "podTemplate.labels",
    "podTemplate.tolerations",
    "quotas",
    "rebalance",
    "restartedAt",
    "storage.retention",
    "storage.size",
];

/// An edit that the API server accepted.
pub struct Pending {
    resource: &'static str,
    path: String,
}

impl Pending {
    fn is_below(&self, paths: &[&str]) -> bool {
        paths.iter().any(|path| format!("{}.", self.path).starts_with(&format!("{path}.")))
    }

    pub fn may_stay(&self, specs: &Specs) -> bool {
        let spec = &specs[self.resource];
        match self.path.as_str() {
            "replicas" => self.resource == CLUSTER && spec["replicas"].as_u64() >= Some(3),
            "config" => spec["config"]["min.insync.replicas"].is_null(),
            _ => self.is_below(&LASTING),
        }
    }

    /// Whether it may lock the checking clients out, by right.
    pub fn may_lock_out(&self) -> bool {
        self.is_below(&["listeners", "acls", "secretName", "certificates.clientCaSecretName"])
    }

    fn asks_for(&self) -> &'static [Given] {
        match () {
            () if self.is_below(&["certificates"]) => &[Given::Authority, Given::Certificate],
            () if self.is_below(&["listeners"]) => &[Given::Address, Given::Authority],
            () if self.is_below(&["replicas", "pools", "nodes"]) && self.resource == CLUSTER => &[Given::Address],
            () if self.is_below(&["authentication", "secretName"]) && self.resource == WRITER => &[Given::Password],
            () if self.is_below(&["authentication", "secretName"]) => &[Given::Certificate],
            () => &[],
        }
    }
}

impl Step<'_> {
    /// An edit that is refused is followed by another, up to three.
    pub(super) fn edit(&mut self) {
        for _ in 0..3 {
            let resource = self.pick([CLUSTER, CLUSTER, CLUSTER, CLUSTER, CLUSTER, TOPIC, TOPIC, WRITER, VISITOR]);
            let Edit { path, spec } =
                self.tools.schemas[kind_of(resource)].edit(&self.trial.specs[resource], &mut self.rng);
            let mut change = format!("edit {resource} {:.200}", difference(&self.trial.specs[resource], &spec, ""));
            let accepted = self.set_spec(resource, spec);
            if !accepted {
                change += " (refused)";
            }
            self.tell(change);
            if accepted {
                let edit = Pending { resource, path };
                self.asked.changes.extend(edit.asks_for());
                return self.edits.push(edit);
            }
        }
    }

    /// Says whether the API server accepted it.
    pub(super) fn set_spec(&mut self, resource: &'static str, spec: Value) -> bool {
        let accepted = self.try_patch(resource, &json!({"op": "replace", "path": "/spec", "value": spec})).is_ok();
        if accepted {
            if spec["stopped"] == true {
                self.asked.stops = Stops::All;
            }
            self.trial.specs.insert(resource, spec);
            self.asked.sacrifice.copies = self.asked.sacrifice.copies.min(self.trial.copies());
        }
        accepted
    }

    pub(super) fn undo(&mut self, action: &str) {
        self.edits.clear();
        let mut action = action.to_owned();
        for (resource, spec) in self.specs_before.clone() {
            if self.trial.specs[resource] == spec {
                continue;
            }
            if self.trial.mirror.now().get(resource).is_null() {
                self.trial.specs.insert(resource, spec);
            } else if !self.set_spec(resource, spec) {
                action += " (refused)";
            }
        }
        self.tell(action);
    }
}

/// The smallest part of `new` that holds all that differs from `old`.
fn difference(old: &Value, new: &Value, path: &str) -> String {
    let parts: Vec<_> = match (old, new) {
        (Value::Object(a), Value::Object(b)) => {
            let keys = a.keys().chain(b.keys().filter(|key| !a.contains_key(*key)));
            keys.map(|key| (format!("{path}.{key}"), &old[key], &new[key])).collect()
        }
        (Value::Array(a), Value::Array(b)) if a.len() <= b.len() => {
            (0..b.len()).map(|index| (format!("{path}[{index}]"), &old[index], &new[index])).collect()
        }
        _ => Vec::new(),
    };
    match &Vec::from_iter(parts.into_iter().filter(|(_, old, new)| old != new))[..] {
        [(path, old, new)] => difference(old, new, path),
        _ => format!("{path}={new}"),
    }
}
