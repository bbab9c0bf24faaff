//! Tells of steps and of changes in health, in the log and as Kubernetes Events.

use k8s_openapi::api::core::v1::ObjectReference;
use kraftd_api::{KafkaCluster, KafkaClusterStatus};
use kube::Resource;
use kube::runtime::events::{Event, EventType, Recorder, Reporter};
use tracing::{info, warn};

use crate::context::Context;
use crate::names::OPERATOR;
use crate::note::Note;
use crate::plan::TRAFFIC_UNEVEN;

/// The API server refuses a longer note.
const NOTE_BYTES: usize = 1024;

fn event(type_: EventType, reason: &str, message: &str) -> Event {
    let note = Some(message[..message.floor_char_boundary(NOTE_BYTES)].to_owned());
    Event { type_, reason: reason.to_owned(), note, action: "Reconcile".to_owned(), secondary: None }
}

pub fn warning(reason: &str, message: &str) -> Event {
    event(EventType::Warning, reason, message)
}

/// An Event for each step that was taken.
pub fn of_steps<'a>(steps: impl Iterator<Item = &'a Note>) -> Vec<Event> {
    steps.map(|step| event(EventType::Normal, step.reason, &step.message)).collect()
}

/// An Event for each new warning, each turn for the worse, and for becoming Ready.
pub fn of_changes(before: Option<&KafkaClusterStatus>, after: &KafkaClusterStatus) -> Vec<Event> {
    let is_new = |warning: &&String| before.is_none_or(|before| !before.warnings.contains(warning));
    let mut events: Vec<_> =
        after.warnings.iter().filter(is_new).map(|it| event(EventType::Warning, "Caution", it)).collect();
    for condition in &after.conditions {
        let old = before.and_then(|before| before.condition(&condition.type_));
        if old.is_some_and(|old| old.status == condition.status && old.reason == condition.reason) {
            continue;
        }
        let was_true = old.is_some_and(|old| old.status == "True");
        let planned = ["PlannedRestart", "Stopped"].contains(&condition.reason.as_str());
        let (type_, reason) = match (condition.type_.as_str(), condition.status == "True") {
            ("Ready", true) => (EventType::Normal, &condition.reason),
            ("Rebalancing", false) if condition.reason == TRAFFIC_UNEVEN => (EventType::Warning, &condition.reason),
            ("Stalled", true) => (EventType::Warning, &condition.reason),
            ("Available" | "QuorumHealthy", false) if was_true && !planned => (EventType::Warning, &condition.reason),
            // Every new backup is that for a moment.
            ("BackupCurrent", false) if !was_true && ["NotRunning", "Behind"].contains(&&*condition.reason) => continue,
            ("TieringHealthy" | "BackupCurrent", false) if condition.status == "False" && !planned => {
                (EventType::Warning, &condition.reason)
            }
            (kind, true) if (kind.ends_with("Partitions") || kind == "DiskPressure") && !planned => {
                (EventType::Warning, &condition.type_)
            }
            _ => continue,
        };
        events.push(event(type_, reason, &condition.message));
    }
    events
}

pub async fn publish(context: &Context, cluster: &KafkaCluster, events: Vec<Event>) {
    publish_about(context, &cluster.object_ref(&()), events).await;
}

/// Events are a courtesy: one that cannot be written fails nothing.
pub async fn publish_about(context: &Context, object: &ObjectReference, events: Vec<Event>) {
    let [kind, namespace, name] =
        [&object.kind, &object.namespace, &object.name].map(|it| it.as_deref().unwrap_or_default());
    let subject = format!("{namespace}/{name}");
    let is_cluster = kind == KafkaCluster::kind(&());
    let cluster = is_cluster.then_some(&subject);
    let resource = (!is_cluster).then(|| format!("{kind} {subject}"));
    for event in events {
        info!(cluster, resource, reason = event.reason, "{}", event.note.as_deref().unwrap_or_default());
        // A recorder folds Events of one reason into the first one's note, so each Event gets its own.
        let reporter =
            Reporter { controller: format!("kraftd.io/{OPERATOR}"), instance: Some(context.identity.clone()) };
        if let Err(error) = Recorder::new(context.client.clone(), reporter).publish(&event, object).await {
            warn!(cluster, resource, "cannot write an Event: {}", crate::api_server::explain(&error));
        }
    }
}
