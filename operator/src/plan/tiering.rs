//! Lets the ledger follow `spec.tieredStorage`, as far as no tiered records are lost by that.

use kraftd_api::{KafkaCluster, ObjectStore};
use kraftd_wire::NodeId;
use kube::ResourceExt;

use super::Plan;
use super::draft::Draft;
use crate::model::layout::Layout;
use crate::names::{annotation, first_few};
use crate::note::{Failure, Note};
use crate::observe::stores::NOT_OWNER;
use crate::observe::{Observed, Phase};
use crate::volume::{Tenure, Tiering};

const CONFIGURING: &str = "Configuring";

fn untried(store: &ObjectStore) -> Tiering {
    Tiering { store: store.clone(), tenure: Tenure::Untried, is_off: false }
}

/// Why pods would not start with this store.
fn check(store: &ObjectStore, layout: &Layout) -> Result<(), Failure> {
    layout.keys_of(store)?;
    match layout.nodes.iter().find_map(|&node| layout.why_cannot_tier(node)) {
        Some(why) => {
            Err(Failure::Lasting(Note::new("ImageCannotTier", format!("tieredStorage was not applied: {why}"))))
        }
        None => Ok(()),
    }
}

/// Puts the store into a cluster's first ledger, so that its first pods have it.
pub fn found(layout: &mut Layout) -> Result<(), Failure> {
    if let Some(store) = layout.spec.tiered_storage.as_ref().filter(|_| layout.ledger.serial == 0) {
        check(store, layout)?;
        layout.ledger.tiering = Some(untried(store));
    }
    Ok(())
}

pub fn steer(cluster: &KafkaCluster, layout: &Layout, observed: &Observed, draft: &mut Draft, plan: &mut Plan) {
    if let Some(tiering) = draft.next.tiering.as_mut().filter(|tiering| !tiering.is_off) {
        tiering.tenure = tenure(layout, observed).unwrap_or(tiering.tenure);
    }
    let next = match (&layout.spec.tiered_storage, draft.next.tiering.clone()) {
        (None, None) => return,
        (None, Some(present)) => leave(present, observed),
        (Some(wanted), present) => check(wanted, layout).and_then(|()| match present {
            None => Ok(untried(wanted)),
            Some(present) => change(present, wanted, cluster, observed),
        }),
    };
    match next {
        Ok(next) => {
            if draft.is_agreed && !layout.spec.paused {
                plan.mishaps.extend(draft.next.tiering.as_ref().and_then(|present| leaves_objects(present, &next)));
            }
            draft.next.tiering = Some(next);
        }
        Err(failure) => plan.fail(failure),
    }
    // What is in force may be another store than the one that was just checked.
    if let Some(Err(failure)) = layout.tiering().map(|store| layout.keys_of(store)) {
        plan.fail(failure);
    }
    report(layout, observed, plan);
}

/// The brokers that have answered about the store that is in force, with their problems.
fn verdicts<'a>(layout: &'a Layout, observed: &'a Observed) -> impl Iterator<Item = (NodeId, &'a [Note])> {
    let has_store = |node: NodeId| observed.pods.get(&node).is_some_and(|pod| pod.revision.has_tiering(layout, node));
    observed.stores.tiering.iter().filter(move |(node, _)| has_store(**node)).map(|(&node, it)| (node, &it[..]))
}

/// What the brokers have found, if anything.
fn tenure(layout: &Layout, observed: &Observed) -> Option<Tenure> {
    if verdicts(layout, observed).flat_map(|(_, problems)| problems).any(|it| it.reason == NOT_OWNER) {
        return Some(Tenure::Foreign);
    }
    verdicts(layout, observed).any(|(_, problems)| problems.is_empty()).then_some(Tenure::Claimed)
}

/// The first few of the topics that are tiered; empty if there are none.
fn users(observed: &Observed) -> Result<String, Failure> {
    let unknown = || Note::new(CONFIGURING, "tieredStorage changes once it is known which topics use it");
    let metadata = observed.metadata.as_ref().map_err(|_| Failure::Passing(unknown()))?;
    Ok(first_few(&metadata.tiered))
}

fn leave(present: Tiering, observed: &Observed) -> Result<Tiering, Failure> {
    let topics = match users(observed) {
        Err(_) if present.is_off => return Ok(present),
        topics => topics?,
    };
    if topics.is_empty() || present.is_off {
        return Ok(Tiering { is_off: topics.is_empty(), ..present });
    }
    let message = format!(
        "tieredStorage stays in force, since these topics have their older records in {}: {topics}. Put the field \
         back; or give those records up, by remote.storage.enable=false with remote.log.delete.on.disable=true on \
         each topic",
        present.store.url
    );
    Err(Failure::Lasting(Note::new("TieringInUse", message)))
}

fn change(
    present: Tiering,
    wanted: &ObjectStore,
    cluster: &KafkaCluster,
    observed: &Observed,
) -> Result<Tiering, Failure> {
    if present.store.is_same_place(wanted) {
        return Ok(Tiering { store: wanted.clone(), is_off: false, ..present });
    }
    let place = wanted.endpoint.iter().fold(wanted.url.clone(), |url, endpoint| format!("{url}@{endpoint}"));
    let is_vouched_for = cluster.annotations().get(annotation::TIERED_OBJECTS_AT) == Some(&place);
    if present.tenure != Tenure::Claimed || is_vouched_for {
        return Ok(untried(wanted));
    }
    let topics = users(observed)?;
    if topics.is_empty() {
        return Ok(untried(wanted));
    }
    let message = format!(
        "The nodes go on with {}, since these topics have their older records there: {topics}. Put the url and the \
         endpoint back; or copy the objects, and say so: `kubectl -n {} annotate --overwrite kfc {} {}={place}`",
        present.store.url,
        observed.names.namespace,
        observed.names.cluster,
        annotation::TIERED_OBJECTS_AT
    );
    Err(Failure::Lasting(Note::new("TieringInUse", message)))
}

/// No later look can tell that the objects were once somewhere else.
fn leaves_objects(present: &Tiering, next: &Tiering) -> Option<Note> {
    let may_have_objects = present.tenure != Tenure::Untried && !present.is_off;
    (may_have_objects && !present.store.is_same_place(&next.store)).then(|| {
        let message = format!(
            "Tiering moves from {} to {}. Records that were tiered before can be read only if their objects are there \
             too. Once every broker has restarted, copy those that are missing",
            present.store.url, next.store.url
        );
        Note::new("TieringMoved", message)
    })
}

/// A store that fails holds nothing up, but for an Apache Kafka node that has yet to learn whose the path is.
fn report(layout: &Layout, observed: &Observed, plan: &mut Plan) {
    let Some(store) = layout.tiering() else { return };
    for (node, problems) in verdicts(layout, observed) {
        let waits = observed.pods.get(&node).is_some_and(|pod| pod.phase != Phase::Ready && pod.is_late);
        if let Some(problem) = problems.iter().find(|problem| problem.reason == NOT_OWNER) {
            let message = format!(
                "tieredStorage.url must be a path of this cluster's own. {}: {}",
                layout.names.pod(node),
                problem.message
            );
            return plan.stall(NOT_OWNER, message);
        }
        if let Some(problem) = problems.first().filter(|_| waits && !layout.has_claimed_tiering()) {
            let name = layout.names.pod(node);
            plan.stall(problem.reason, format!("{name} starts once {} answers. {}", store.url, problem.message));
        }
    }
}
