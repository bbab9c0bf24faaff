//! What a person does about a stall: what its message says, or else what the manual says of its reason.

use std::time::Duration;

use serde_json::{Value, json};

use super::Step;
use crate::attempt;
use crate::kubernetes::chaos::judge::credentials::Given;
use crate::kubernetes::chaos::judge::disruption::Stops;
use crate::kubernetes::chaos::judge::progress::Stall;
use crate::kubernetes::chaos::objects::{CLUSTER, TOPIC, WRITER, node_of};
use crate::kubernetes::configured;

/// Nobody gives up data for a stall that has only just begun.
const SECOND_THOUGHTS: Duration = Duration::from_secs(8);

impl Step<'_> {
    /// Says whether it did anything. No way out is taken twice.
    pub(super) fn find_way_out(&mut self, stall: &Stall, lasted: Duration) -> bool {
        self.undo_for(stall)
            || self.put_back_secrets(stall)
            || self.follow_command(stall, lasted)
            || self.follow_manual(stall)
    }

    pub(super) fn undo_for(&mut self, stall: &Stall) -> bool {
        let is_edited = !self.edits.is_empty();
        if is_edited {
            self.undo(&format!("{}: undo", stall.reason));
        }
        is_edited
    }

    /// If the message also has a command, it is a toss-up between the two.
    fn put_back_secrets(&mut self, stall: &Stall) -> bool {
        let named = |object: &&String| object.strip_prefix("secrets/").is_some_and(|name| stall.message.contains(name));
        let secret = self.damage.iter().map(|damage| &damage.object).find(named).cloned();
        let Some(secret) = secret.filter(|secret| self.followed.insert(secret.clone())) else { return false };
        if command_in(&stall.message).is_some() && self.rng.bool() {
            return false;
        }
        let mut old = self.before.get(&secret).clone();
        for key in ["uid", "resourceVersion", "managedFields", "ownerReferences"] {
            old["metadata"][key] = Value::Null;
        }
        let old = old.to_string();
        let outcome = self.try_kubectl("create -f -", &old).or_else(|_| self.try_kubectl("replace -f -", &old));
        self.tell(format!("{}: put back {secret}{}", stall.reason, failure(outcome)));
        true
    }

    fn follow_command(&mut self, stall: &Stall, lasted: Duration) -> bool {
        let Some(command) = command_in(&stall.message) else { return false };
        if lasted < SECOND_THOUGHTS && stall.resource == CLUSTER || !self.followed.insert(command.to_owned()) {
            return false;
        }
        self.ask_for_the_price(stall, command);
        let in_namespace = format!("kubectl() {{ command kubectl --namespace {} \"$@\"; }}", self.trial.cluster.name);
        let outcome = attempt(configured("sh").args(["-c", &format!("{in_namespace}\n{command}")]), "");
        let outcome = if outcome.status.success() { Ok(()) } else { Err(outcome.stderr) };
        self.tell(format!("{}: `{command}`{}", stall.reason, failure(outcome)));
        // The command may have edited a spec.
        for (resource, spec) in &mut self.trial.specs {
            if command.contains(" patch ") && *resource == stall.resource {
                *spec = self.trial.cluster.get(resource)["spec"].take();
            }
        }
        true
    }

    /// Whoever runs the command accepts what its message warns of.
    fn ask_for_the_price(&mut self, stall: &Stall, command: &str) {
        match (stall.resource, stall.reason.as_str()) {
            (CLUSTER, "DataLoss") => self.give_up(nodes_in(command).first().copied()),
            (CLUSTER, "QuorumLost" | "MetadataOlder") => {
                self.asked.stops = Stops::All;
                self.trial.backup = None;
            }
            (CLUSTER, "CaLost") => {
                self.asked.changes.extend([Given::Authority, Given::Certificate]);
            }
            (CLUSTER, _) => nodes_in(command).into_iter().for_each(|node| self.ask_to_stop(node)),
            // The topic must not have vanished in the first place, unless all of it was given up.
            (TOPIC, _) => {}
            (WRITER, _) => self.asked.changes.extend([Given::Password]),
            _ => self.asked.changes.extend([Given::Certificate]),
        }
    }

    fn follow_manual(&mut self, stall: &Stall) -> bool {
        let node = nodes_in(&stall.message).first().copied();
        let pod = node.map(|node| self.trial.cluster.listed_pod(node));
        let line = match (stall.reason.as_str(), pod) {
            ("FewerPartitions", _) => return self.keep_partitions(),
            ("CredentialLost", _) => return self.rotate(stall),
            ("TopicLost", _) => format!("annotate {TOPIC} kraftd.io/accept-data-loss=true"),
            ("VolumeDeleted", Some(pod)) => format!("delete pod {pod} --wait=false"),
            ("ForeignVolume", Some(pod)) => format!("annotate pod {pod} kraftd.io/replace-disk=true"),
            ("VolumesLost", _) => format!("delete {CLUSTER} --wait=false"),
            ("NameTaken", _) => {
                let Some(object) = taken_name(&stall.message) else { return false };
                format!("delete {object} --wait=false")
            }
            _ => return false,
        };
        if !self.followed.insert(line.clone()) {
            return false;
        }
        node.into_iter().for_each(|node| self.ask_to_stop(node));
        let outcome = self.try_kubectl(&line, "");
        self.tell(format!("{}: {line}{}", stall.reason, failure(outcome)));
        true
    }

    fn rotate(&mut self, stall: &Stall) -> bool {
        let is_new = self.followed.insert(format!("rotate {}", stall.resource));
        if is_new {
            let mut spec = self.trial.specs[stall.resource].clone();
            spec["authentication"]["rotatedAt"] = json!(self.rng.u32(..).to_string());
            self.ask_for_the_price(stall, "");
            self.set_spec(stall.resource, spec);
            self.tell(format!("{}: rotate {}", stall.reason, stall.resource));
        }
        is_new
    }

    /// An edit that added partitions cannot be undone.
    fn keep_partitions(&mut self) -> bool {
        let Some((_, placement)) = self.trial.load.journal().placements.last().cloned() else { return false };
        let mut spec = self.trial.specs[TOPIC].clone();
        spec["partitions"] = json!(placement.partitions.len());
        let is_new = spec != self.trial.specs[TOPIC];
        if is_new {
            self.set_spec(TOPIC, spec);
            self.tell(format!("FewerPartitions: ask for {}", placement.partitions.len()));
        }
        is_new
    }
}

fn failure(outcome: Result<(), String>) -> String {
    outcome.err().map(|error| format!(" (failed: {})", error.trim())).unwrap_or_default()
}

/// The first command in backquotes.
fn command_in(message: &str) -> Option<&str> {
    message.split('`').skip(1).step_by(2).find(|text| text.starts_with("kubectl "))
}

/// The object that is said to be another's: in the operator's words, or in the API server's.
fn taken_name(message: &str) -> Option<String> {
    let (before, _) = message.split_once(" is not this cluster's")?;
    match before.rsplit(' ').collect::<Vec<_>>()[..] {
        [name, "Secret", ..] => Some(format!("secrets/{name}")),
        ["and", "exists,", "already", name, kind, ..] => Some(format!("{kind}/{}", name.trim_matches('"'))),
        _ => None,
    }
}

/// The nodes whose pods or claims the text names.
fn nodes_in(text: &str) -> Vec<i64> {
    let words = text.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '-');
    words
        .filter(|word| ["demo-broker-", "demo-big-", "demo-controller-"].iter().any(|pod| word.contains(pod)))
        .filter_map(node_of)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_gives_its_command_and_its_nodes() {
        let message =
            "Set `paused`, or run `kubectl delete pvc/data-demo-broker-1 pod/demo-controller-9000`. Then wait";
        assert_eq!(command_in(message), Some("kubectl delete pvc/data-demo-broker-1 pod/demo-controller-9000"));
        assert_eq!(nodes_in(message), [1, 9000]);
        let taken = r#"Writing a Service: services "demo" already exists, and is not this cluster's. Remove it"#;
        assert_eq!(taken_name(taken).unwrap(), "services/demo");
        assert_eq!(taken_name("The Secret demo-ca is not this cluster's").unwrap(), "secrets/demo-ca");
        assert_eq!(command_in("Correct `config`"), None);
    }
}
