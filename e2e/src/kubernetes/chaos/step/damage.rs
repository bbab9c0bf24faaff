//! Objects that a person deletes, or edits by hand.

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use super::Step;
use crate::kubernetes::chaos::judge::credentials::{EVERYTHING, Given, SCRIBBLE};
use crate::kubernetes::chaos::judge::disruption::Stops;
use crate::kubernetes::chaos::objects::{
    CLUSTER, Objects, RESOURCES, TOPIC, VISITOR, WRITER, is_broker, is_terminating, kind_of, node_of,
};

const PODS: &str = "pods";
const CLAIMS: &str = "persistentvolumeclaims";
const KINDS: [&str; 9] = [
    PODS,
    CLAIMS,
    "secrets",
    "secrets",
    "services",
    "services",
    "configmaps",
    "poddisruptionbudgets",
    "networkpolicies",
];
/// The operator does not keep these: two are not its own, one comes and goes, and one is left by a former `secretName`.
const FOREIGN: [&str; 4] =
    ["configmaps/kube-root-ca.crt", "secrets/given", "secrets/demo-removed-users", "secrets/elsewhere"];

/// How often the operator looks at an idle cluster. Until then, a hand edit may have no effect.
const LOOK: Duration = Duration::from_secs(5);

/// What the operator must put right.
pub struct Damage {
    pub object: String,
    harm: Harm,
}

enum Harm {
    Deleted {
        uid: Value,
    },
    /// A null `value` was removed.
    Edited {
        pointer: String,
        value: Value,
    },
}

impl Damage {
    /// What is still wrong. A node that has left needs none of its objects.
    pub fn remains(&self, objects: &Objects) -> Option<String> {
        let object = objects.get(&self.object);
        let node = self.object.split('-').find_map(|word| word.parse::<i64>().ok());
        if node.is_some_and(|node| objects.pods().all(|(other, _)| other != node)) {
            return None;
        }
        match &self.harm {
            Harm::Deleted { uid } if object.is_null() || object["metadata"]["uid"] == *uid => {
                Some(format!("{} is not made anew", self.object))
            }
            // Labels and annotations count only by their effects, and so do the specs of pods and claims.
            Harm::Edited { pointer, .. } if pointer.starts_with("/metadata") => None,
            Harm::Edited { .. } if [PODS, CLAIMS].contains(&kind_of(&self.object)) => None,
            Harm::Edited { pointer, value } if object.pointer(pointer).unwrap_or(&Value::Null) == value => {
                Some(format!("{pointer} of {} is not put right", self.object))
            }
            _ => None,
        }
    }
}

impl Step<'_> {
    fn pick_object(&mut self, objects: &Objects) -> Option<String> {
        let kind = self.pick(KINDS);
        let stays = |(name, object): &(&str, &Value)| !FOREIGN.contains(name) && !is_terminating(object);
        let names = objects.of_kind(kind).filter(stays).map(|(name, _)| name.to_owned());
        self.rng.choice(Vec::from_iter(names))
    }

    pub(super) fn delete(&mut self) {
        if self.one_in(7) {
            return self.delete_resource();
        }
        let objects = self.trial.look();
        let Some(object) = self.pick_object(&objects) else { return };
        let mut names = object.clone();
        if let (PODS | CLAIMS, Some(node)) = (kind_of(&object), node_of(&object)) {
            self.ask_to_stop(node);
            if kind_of(&object) == CLAIMS {
                self.asked.sacrifice.emptied.extend(is_broker(node).then_some(node));
                if self.rng.bool() {
                    names += &format!(" pods/{}", self.trial.cluster.listed_pod(node));
                }
            }
        }
        self.trial.cluster.kubectl(&format!("delete {names} --wait=false --ignore-not-found"));
        self.tell(format!("delete {names}"));
        let uid = objects.get(&object)["metadata"]["uid"].clone();
        self.damage.push(Damage { object, harm: Harm::Deleted { uid } });
    }

    /// It is applied again once it is gone.
    fn delete_resource(&mut self) {
        let resource = self.pick(RESOURCES);
        let spec = &self.trial.specs[resource];
        let retention = [&spec["storage"]["retention"], &spec["controllers"]["storage"]["retention"], spec];
        let with_data = retention.iter().any(|retention| retention["whenDeleted"] == "Delete");
        match resource {
            CLUSTER => self.asked.stops = Stops::All,
            WRITER => self.asked.changes.extend([Given::Password]),
            VISITOR => self.asked.changes.extend([Given::Certificate]),
            _ => {}
        }
        if with_data {
            self.give_up(None);
            self.trial.backup = None;
            if resource != TOPIC {
                self.asked.changes.extend(EVERYTHING);
            }
        }
        let cascade = self.pick(["background", "background", "foreground", "orphan"]);
        self.trial.cluster.kubectl(&format!("delete {resource} --cascade={cascade} --wait=false --ignore-not-found"));
        self.tell(format!("delete {resource} ({cascade})"));
    }

    /// Removes or overwrites one value. An edit that is refused is followed by another.
    pub(super) fn edit_by_hand(&mut self) {
        for _ in 0..5 {
            let objects = self.trial.look();
            let Some(object) = self.pick_object(&objects) else { continue };
            let part = self.pick([
                "/metadata/labels",
                "/metadata/annotations",
                "/metadata/ownerReferences",
                "/spec",
                "/spec",
                "/data",
                "/data",
            ]);
            let Some(values) = objects.get(&object).pointer(part) else { continue };
            let Some((pointer, old)) = self.rng.choice(leaves(values, part)) else { continue };
            let value = match old {
                _ if self.one_in(3) => Value::Null,
                Value::Bool(flag) => json!(!flag),
                Value::Number(number) => json!(number.as_i64().unwrap_or_default() + 1),
                _ if kind_of(&object) == "secrets" && part == "/data" => json!(BASE64_STANDARD.encode(SCRIBBLE)),
                _ => json!(SCRIBBLE),
            };
            let operation = match value {
                Value::Null => json!({"op": "remove", "path": pointer}),
                _ => json!({"op": "replace", "path": pointer, "value": value}),
            };
            // A changed image restarts the container, and would be pulled from a registry.
            if pointer.ends_with("/image") || self.try_patch(&object, &operation).is_err() {
                continue;
            }
            if pointer.ends_with("/nodePort") {
                self.asked.changes.insert(Given::Address);
            }
            self.tell(format!("set {pointer} of {object} to {value}"));
            self.last_action += LOOK;
            return self.damage.push(Damage { object, harm: Harm::Edited { pointer, value } });
        }
    }
}

/// The JSON pointer of each string, number and boolean, and its value. A list of owners counts as one.
fn leaves<'a>(value: &'a Value, pointer: &str) -> Vec<(String, &'a Value)> {
    let below = |key: &str, value| leaves(value, &format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1")));
    match value {
        Value::Object(fields) => fields.iter().flat_map(|(key, value)| below(key, value)).collect(),
        Value::Array(items) if !pointer.ends_with("ownerReferences") => {
            items.iter().enumerate().flat_map(|(index, item)| below(&index.to_string(), item)).collect()
        }
        _ => vec![(pointer.to_owned(), value)],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn damage_remains_until_the_object_is_new_or_the_value_is_another() {
        let name = "services/demo-bootstrap";
        let namespace = |uid: &str, port: u16| {
            Objects::default().with(name, json!({"metadata": {"uid": uid}, "spec": {"port": port}}))
        };
        let deleted = Damage { object: name.to_owned(), harm: Harm::Deleted { uid: json!("a") } };
        let edited =
            Damage { object: name.to_owned(), harm: Harm::Edited { pointer: "/spec/port".into(), value: json!(2) } };
        assert!(deleted.remains(&Objects::default()).is_some());
        assert!(deleted.remains(&namespace("a", 1)).is_some());
        assert!(edited.remains(&namespace("a", 2)).is_some());
        assert_eq!([deleted, edited].map(|damage| damage.remains(&namespace("b", 1))), [None, None]);
    }
}
