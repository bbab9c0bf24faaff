//! `TieringHealthy`: whether the brokers can copy to their store, and read from it.

use kraftd_api::KafkaCluster;

use super::Verdict;
use crate::model::layout::Layout;
use crate::names::first_few;
use crate::note::Note;
use crate::observe::Observed;
use crate::observe::stores::{METADATA_UNAVAILABLE, PROBLEMS};
use crate::settings::TIERING_TOPIC;

pub const TIERING_HEALTHY: &str = "TieringHealthy";

/// `None` for a cluster that does not tier.
pub fn verdict(cluster: &KafkaCluster, layout: Option<&Layout>, observed: &Observed) -> Option<Verdict> {
    let unknown = |reason, message: &str| (None, Note::new(reason, message));
    let Some((layout, store)) = layout.and_then(|layout| Some((layout, layout.tiering()?))) else {
        return cluster
            .spec
            .tiered_storage
            .as_ref()
            .map(|_| unknown("NotApplied", "tieredStorage is not in force yet"));
    };
    if cluster.spec.stopped {
        return Some(unknown("Stopped", "The cluster is stopped"));
    }
    if let Some(problem) = gravest(observed).or_else(|| metadata_problem(observed)).or_else(|| backlog(observed)) {
        return Some((Some(false), problem));
    }
    let has_answered = |broker| {
        observed.stores.tiering.contains_key(&broker)
            && observed.pods.get(&broker).is_some_and(|pod| pod.revision.has_tiering(layout, broker))
    };
    // One that is down has conditions of its own, and its partitions have other leaders.
    let mut serving = layout.brokers().filter(|&broker| observed.is_ready(broker)).peekable();
    if serving.peek().is_none() {
        return Some(unknown("NoAnswer", "No broker serves"));
    }
    let silent = first_few(serving.filter(|&broker| !has_answered(broker)).map(|broker| layout.names.pod(broker)));
    Some(match silent.is_empty() {
        true => (Some(true), Note::new("Healthy", format!("The brokers tier to {}", store.url))),
        false => unknown("NoAnswer", &format!("Nothing is known yet of how {silent} get on with {}", store.url)),
    })
}

/// In the words of the first broker that has it.
fn gravest(observed: &Observed) -> Option<Note> {
    PROBLEMS.into_iter().find_map(|reason| {
        let brokers = observed.stores.tiering.iter();
        let having = brokers.filter_map(|(&broker, all)| Some((broker, all.iter().find(|it| it.reason == reason)?)));
        let (_, first) = having.clone().next()?;
        let pods = first_few(having.map(|(broker, _)| observed.names.pod(broker)));
        Some(Note::new(reason, format!("{pods}: {}", first.message)))
    })
}

/// Apache Kafka tells of that only in its log.
fn metadata_problem(observed: &Observed) -> Option<Note> {
    let own = observed.partitions().filter(|partition| &*partition.name.topic == TIERING_TOPIC);
    let stuck = first_few(own.filter(|it| it.is_offline() || it.is_under_min_isr()).map(|it| &it.name));
    (!stuck.is_empty()).then(|| {
        Note::new(METADATA_UNAVAILABLE, format!("No copy can be recorded in {stuck}, for lack of replicas in sync"))
    })
}

fn backlog(observed: &Observed) -> Option<Note> {
    let partitions = first_few(&observed.stores.backlogs);
    (!partitions.is_empty()).then(|| {
        let message = format!("Apache Kafka has several segments of {partitions} yet to copy. Its log may say why");
        Note::new("CopiesBehind", message)
    })
}
