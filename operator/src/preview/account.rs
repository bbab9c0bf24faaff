//! Turns the steps of a rehearsal into the changes that a person cares about, in the planner's words where it has them.

use std::collections::{BTreeMap, BTreeSet};

use kraftd_api::{Change, Deed, Forecast, KafkaCluster, KafkaClusterSpec, ListenerType, Verdict};
use kraftd_config::Properties;
use kraftd_wire::NodeId;
use serde_json::{Value, json};

use super::kafka::Kafka;
use crate::model::layout::{Config, Layout};
use crate::names::{Names, first_few};
use crate::observe::{Observed, Pod, Volume};
use crate::plan::{Action, Edits, Plan, Request, Step};
use crate::settings::{
    SHUFFLE_RATE, THROTTLED_RATES, TIERING_TOPIC, changes_at_run_time, follows_from_store, is_for_plugin, is_owned,
};
use crate::volume::State;

pub struct Account {
    pub forecast: Forecast,
    /// No volume holds a cluster yet, so there is nothing to lose or to go back to.
    is_founding: bool,
    /// The nodes that had a pod at the start.
    first_pods: BTreeSet<NodeId>,
    /// Those whose next pod is no news.
    announced: BTreeSet<NodeId>,
    /// Those whose present pod the rehearsal has made.
    made: BTreeSet<NodeId>,
    /// The nodes that had data at the start.
    members: BTreeSet<NodeId>,
    is_held: bool,
    /// The place among the changes of each kind of move, and the replicas so far. The key is the object.
    moves: BTreeMap<String, (usize, u64)>,
}

pub fn change(action: Deed, object: impl Into<String>, message: impl Into<String>) -> Change {
    Change { action, object: object.into(), message: message.into(), bytes: 0, risk: Verdict::Safe, is_held: false }
}

/// The paths at which two objects differ.
fn differences(path: &str, old: &Value, new: &Value, found: &mut Vec<String>) {
    let are_objects = [old, new].iter().all(|it| it.is_object() || it.is_null());
    let keys = BTreeSet::from_iter([old, new].into_iter().filter_map(Value::as_object).flat_map(|it| it.keys()));
    if are_objects && !keys.is_empty() {
        keys.into_iter().for_each(|key| differences(&format!("{path}.{key}"), &old[key], &new[key], found));
    } else if old != new {
        found.push(path.to_owned());
    }
}

fn setting(key: &str, old: Option<&str>, new: Option<&str>) -> String {
    let was = old.map(|old| format!(" from {old}")).unwrap_or_default();
    format!("Setting {key}{was} to {}", new.unwrap_or("its default"))
}

impl Account {
    pub fn open(stored: Option<&KafkaClusterSpec>, cluster: &KafkaCluster, observed: &Observed) -> Self {
        let members = observed.volumes.iter().filter(|(_, volume)| volume.is_formed()).map(|(&node, _)| node);
        let members = BTreeSet::from_iter(members);
        let mut account = Self {
            forecast: Forecast { is_new: stored.is_none(), ..Forecast::default() },
            is_founding: members.is_empty(),
            first_pods: observed.pods.keys().copied().collect(),
            announced: observed.pods.keys().copied().collect(),
            made: BTreeSet::new(),
            members,
            is_held: false,
            moves: BTreeMap::new(),
        };
        if let Some(stored) = stored {
            differences("spec", &json!(stored), &json!(cluster.spec), &mut account.forecast.edited);
            account.note_authorities(stored, &cluster.spec);
        }
        account.note_stores(stored, &cluster.spec, &observed.names);
        account.note_unknowns(stored.is_none(), observed);
        account
    }

    /// CAs are replaced beside the plan, over days.
    fn note_authorities(&mut self, stored: &KafkaClusterSpec, spec: &KafkaClusterSpec) {
        let [old, new] = [stored, spec].map(|it| &it.certificates);
        let is_replaced = old.replaced_at != new.replaced_at || old.client_ca_secret_name != new.client_ca_secret_name;
        if is_replaced && !self.is_founding {
            let message = "Replacing a CA, in steps over time. Clients must load the new one";
            let replacement = change(Deed::ReplaceCa, "certificates", message);
            self.forecast.changes.push(Change { risk: Verdict::Irreversible, is_held: spec.paused, ..replacement });
            self.assume("Apache Kafka nodes restart whenever their certificates change. Those restarts are not listed");
        }
    }

    /// The backup's pod is kept beside the nodes' steps, and only pods can ask a store.
    fn note_stores(&mut self, stored: Option<&KafkaClusterSpec>, spec: &KafkaClusterSpec, names: &Names) {
        let pod = names.backup_pod();
        let noted = match (stored.and_then(|stored| stored.backup.as_ref()), &spec.backup) {
            (None, Some(new)) => {
                Some(change(Deed::AddPod, &pod, format!("Adding {pod}, to back up to {}", new.store.url)))
            }
            (Some(old), None) => {
                Some(change(Deed::RemovePod, &pod, format!("Removing {pod}. What is in {} stays", old.store.url)))
            }
            (Some(old), Some(new)) if old.store.is_same_place(&new.store) && new.reach() < old.reach() => {
                let message =
                    format!("Deleting the restore points in {} that the new retention leaves out", new.store.url);
                Some(Change { risk: Verdict::Destructive, ..change(Deed::DeleteRecords, &pod, message) })
            }
            (Some(old), Some(new)) if old != new => {
                Some(change(Deed::RestartPod, &pod, format!("Restarting {pod}, to back up to {}", new.store.url)))
            }
            _ => None,
        };
        self.forecast.changes.extend(noted.map(|noted| Change { is_held: spec.paused, ..noted }));
        let restore = spec.restore.as_ref().filter(|_| self.is_founding);
        if let Some(restore) = restore {
            let message = format!(
                "Restoring {} as of {}",
                restore.store.url,
                restore.time.as_deref().unwrap_or("its latest point")
            );
            self.add(change(Deed::Other, "restore", message));
        }
        let is_new_store = stored.map_or((&None, &None), |it| (&it.tiered_storage, &it.backup))
            != (&spec.tiered_storage, &spec.backup);
        if restore.is_some() || is_new_store && (spec.tiered_storage.is_some() || spec.backup.is_some()) {
            self.assume("No object store was asked. Each is taken to accept its keys, and to hold what the spec says");
        }
    }

    fn note_unknowns(&mut self, is_new: bool, observed: &Observed) {
        match &observed.metadata {
            _ if self.is_founding => {}
            Err(why) => self.assume(&format!(
                "The cluster cannot be asked ({why}), so its partitions are unknown: no moves are counted, and no \
                 refusal is found that depends on a topic or on room"
            )),
            Ok(metadata) => {
                let silent = metadata.registered.keys().filter(|broker| !metadata.disks.contains_key(broker));
                let silent = first_few(silent.map(|&broker| observed.names.pod(broker)));
                if !silent.is_empty() {
                    self.assume(&format!("The disks of {silent} cannot be asked, and are taken to have room"));
                }
            }
        }
        if is_new && !self.is_founding {
            self.assume("The claims of an earlier cluster of this name are there, and it goes on from them");
        }
    }

    fn assume(&mut self, assumption: &str) {
        if !self.forecast.assumptions.iter().any(|known| known == assumption) {
            self.forecast.assumptions.push(assumption.to_owned());
        }
    }

    fn is_edited(&self, setting: &str) -> bool {
        self.forecast.edited.iter().any(|path| path.ends_with(setting))
    }

    pub fn had_pod(&self, node: NodeId) -> bool {
        self.first_pods.contains(&node)
    }

    /// What follows is held. That the pods of a stopped cluster would start again is no part of the edit.
    pub fn hold(&mut self, is_stopped: bool) {
        self.is_held = true;
        self.moves.clear();
        self.announced.extend(self.members.iter().filter(|_| is_stopped));
    }

    pub fn add(&mut self, change: Change) {
        self.forecast.changes.push(Change { is_held: self.is_held, ..change });
    }

    /// It is called before the step is taken.
    pub fn note(
        &mut self,
        step: &Step,
        layout: Option<&Layout>,
        observed: &Observed,
        properties: &BTreeMap<NodeId, Properties>,
        kafka: &Kafka,
    ) {
        match (&step.action, layout) {
            (Action::EvictPod | Action::DeletePod, _) => self.note_stop(step, layout, observed),
            (Action::CreatePod(_), Some(layout)) => self.note_start(step.node, layout, properties.get(&step.node)),
            (Action::Ask(request), Some(layout)) => self.note_request(step, request, layout, kafka),
            (_, Some(layout)) => self.note_claim(step, layout, observed.volume(step.node, &step.volume)),
            (_, None) => {}
        }
    }

    fn note_stop(&mut self, step: &Step, layout: Option<&Layout>, observed: &Observed) {
        let node = step.node;
        // A pod may be made only to look at its volumes.
        if self.made.contains(&node) && !observed.pods.get(&node).is_some_and(Pod::is_released) {
            return;
        }
        let action = match layout {
            Some(layout) if layout.ledger.retiring.contains(&node) || !layout.nodes.contains(&node) => Deed::RemovePod,
            Some(layout) if !layout.spec.stopped => Deed::RestartPod,
            _ => Deed::StopPod,
        };
        // What follows the semicolon counts the rest of the roll.
        let message = step.why.message.split(';').next().unwrap_or_default();
        self.add(change(action, observed.names.pod(node), message));
    }

    fn note_start(&mut self, node: NodeId, layout: &Layout, old: Option<&Properties>) {
        self.made.insert(node);
        let pod = layout.names.pod(node);
        if self.announced.insert(node) {
            let roles = layout.roles(node).join(" and ");
            self.add(match self.members.contains(&node) {
                true => change(Deed::StartPod, &pod, format!("Starting {pod}")),
                false => change(Deed::AddPod, &pod, format!("Adding {pod}, as {roles}")),
            });
            if layout.rack_key(node).is_some() && !self.members.contains(&node) && !self.is_founding {
                self.assume("New brokers are taken to land in the racks that have fewest. The moves depend on that");
            }
        }
        let Some(old) = old else { return };
        let new = layout.properties(node);
        let is_users = |key: &&str| !is_owned(key) && !changes_at_run_time(key) && !key.starts_with("listener.name.");
        let is_users =
            |key: &&str| is_users(key) && (!follows_from_store(key) && !is_for_plugin(key) || self.is_edited(key));
        let keys = BTreeSet::from_iter(old.iter().chain(new.iter()).map(|(key, _)| key).filter(is_users));
        for key in keys.into_iter().filter(|key| old.get(key) != new.get(key)) {
            let message = format!("{}, as the pods restart", setting(key, old.get(key), new.get(key)));
            if self.forecast.changes.iter().all(|known| known.message != message) {
                self.add(change(Deed::SetByRestart, key, message));
            }
        }
    }

    fn note_claim(&mut self, step: &Step, layout: &Layout, volume: Option<&Volume>) {
        let claim = layout.names.mount(step.node, &step.volume).claim;
        let told = |action| change(action, &claim, &step.why.message);
        let is_retired = matches!(volume.and_then(Volume::state), Some(State::Retired { .. }));
        let has_disk = volume.is_some_and(|volume| volume.bound);
        let noted = match &step.action {
            Action::CreateVolume(_) => {
                let size = layout.volume_size(step.node, &step.volume);
                change(Deed::CreateVolume, &claim, format!("Creating {claim}, of {size}"))
            }
            Action::GrowVolume(_) => Change { risk: Verdict::Irreversible, ..told(Deed::GrowVolume) },
            Action::DeleteVolume | Action::DiscardVolume if has_disk => {
                Change { risk: Verdict::Destructive, ..told(Deed::DeleteVolume) }
            }
            Action::DeleteVolume | Action::DiscardVolume => told(Deed::DeleteVolume),
            Action::RecordVolume(State::Retired { directory_id }) if !directory_id.is_empty() => {
                change(Deed::RetainVolume, &claim, format!("Keeping {claim}, unused"))
            }
            Action::RecordVolume(State::Formed { .. }) if is_retired => told(Deed::ReuseVolume),
            Action::OwnVolume(_) if self.members.contains(&step.node) => told(Deed::Other),
            _ => return,
        };
        self.add(noted);
    }

    fn note_request(&mut self, step: &Step, request: &Request, layout: &Layout, kafka: &Kafka) {
        let pod = layout.names.pod(step.node);
        let told = |action, object: &str| change(action, object, &step.why.message);
        match request {
            Request::Configure(edits) => self.note_settings(edits, Some(&kafka.metadata.defaults), "", layout),
            Request::ConfigureBroker(edits) => {
                self.note_settings(edits, kafka.metadata.overrides.get(&step.node), &format!(" on {pod}"), layout);
            }
            Request::Upgrade(feature, _) if !self.is_founding => {
                self.add(Change { risk: Verdict::Irreversible, ..told(Deed::RaiseFeature, feature) });
            }
            Request::Move { moves, .. } => {
                for (name, replicas) in moves {
                    let copies = replicas.as_ref().map_or((0, 0), |replicas| kafka.copies(name, replicas));
                    self.note_moves(Deed::MoveBetweenBrokers, &layout.names.cluster, "to other brokers", copies);
                }
            }
            Request::ConfigureTopic(topic, _) => self.add(told(Deed::SetLive, topic)),
            Request::Resize(_) => self.add(told(Deed::Other, TIERING_TOPIC)),
            Request::Shuffle(moves) => {
                let disk = kafka.metadata.disks.get(&step.node);
                let bytes = moves.iter().filter_map(|(name, _)| disk?.size(name)).fold(0, u64::saturating_add);
                let place = format!("between the volumes of {pod}");
                self.note_moves(Deed::MoveBetweenVolumes, &pod, &place, (moves.len() as u64, bytes));
            }
            Request::ElectUnclean(_) => {
                self.add(Change { risk: Verdict::Destructive, ..told(Deed::DeleteRecords, &pod) })
            }
            Request::AddVoter(_) => self.add(told(Deed::AddVoter, &pod)),
            Request::RemoveVoter(_) => self.add(told(Deed::RemoveVoter, &pod)),
            Request::Upgrade(..)
            | Request::ElectPreferred(_)
            | Request::Cordon(_)
            | Request::UnregisterBroker
            | Request::UnregisterController => {}
        }
    }

    /// The throttles of a move come and go with it.
    fn note_settings(&mut self, edits: &Edits, set: Option<&Config>, place: &str, layout: &Layout) {
        let is_throttle = |key: &str| {
            THROTTLED_RATES.contains(&key)
                || key == SHUFFLE_RATE && !layout.config.contains_key(key) && !self.is_edited(key)
        };
        for (key, value) in Vec::from_iter(edits.iter().filter(|(key, _)| !is_throttle(key))) {
            let old = set.and_then(|set| set.get(key)).map(String::as_str);
            let message = format!("{}{place}, with no restart", setting(key, old, value.as_deref()));
            self.add(change(Deed::SetLive, key, message));
        }
    }

    /// Moves go in batches, and are told of as one.
    fn note_moves(&mut self, action: Deed, object: &str, place: &str, (replicas, bytes): (u64, u64)) {
        if replicas == 0 {
            return;
        }
        if !self.moves.contains_key(object) {
            self.add(change(action, object, ""));
        }
        let (at, total) = self.moves.entry(object.to_owned()).or_insert((self.forecast.changes.len() - 1, 0));
        *total += replicas;
        let change = &mut self.forecast.changes[*at];
        change.bytes = change.bytes.saturating_add(bytes);
        change.message = format!("Moving {total} {} {place}", if *total == 1 { "replica" } else { "replicas" });
    }

    /// Takes note of what a plan on the way tells in Events alone.
    pub fn note_mishaps(&mut self, plan: &Plan) {
        for mishap in &plan.mishaps {
            self.add(Change { risk: Verdict::Irreversible, ..change(Deed::Other, mishap.reason, &mishap.message) });
        }
    }

    /// Takes note of the plan at which the cluster comes to rest.
    pub fn conclude(&mut self, last: &Plan, known_warnings: &[String]) {
        self.forecast.warnings = last.warnings.iter().filter(|it| !known_warnings.contains(it)).cloned().collect();
        let Some(layout) = &last.layout else { return };
        if layout.ledger.balancing.round.is_some() || layout.spec.rebalance.continuous {
            self.assume("Balancing by traffic begins with a measurement, so its moves are not counted");
        } else if let Some(halted) = last.rebalancing.as_ref().filter(|_| last.stalls.is_empty()) {
            self.forecast.warnings.push(format!("The spreading of partitions would not end. {}", halted.message));
        }
        let needs_others = |kind| matches!(kind, ListenerType::LoadBalancer | ListenerType::Gateway);
        if layout.spec.listeners.iter().any(|it| needs_others(it.kind)) && !self.forecast.changes.is_empty() {
            self.assume("Load balancers are taken to get their addresses, and gateways to accept new routes");
        }
    }

    pub fn close(self) -> Forecast {
        self.forecast
    }
}
