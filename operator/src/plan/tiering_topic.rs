//! Fits the replicas of `__remote_log_metadata` to the number of brokers. Without it no tiered record can be found, and no
//! user has asked for it, so none should have to look after it.

use kraftd_placement::{Candidate, Placed, resize};
use kraftd_wire::{NodeId, TopicPartition};

use super::{Plan, Request};
use crate::model::layout::Layout;
use crate::observe::{Metadata, Observed, Partition};
use crate::settings::{MIN_ISR, TIERING_TOPIC};

const RESIZING: &str = "ResizingTopic";

/// Whether the operator decides how many replicas this partition has.
pub fn is_fitted(partition: &Partition, layout: &Layout) -> bool {
    &*partition.name.topic == TIERING_TOPIC
        && layout.ledger.tiering.is_some()
        && layout.tiering_topic_replication().is_some()
}

/// Whether it is about to get more or fewer, and so must not be moved for another reason.
pub fn is_misfit(partition: &Partition, layout: &Layout) -> bool {
    is_fitted(partition, layout)
        && layout.tiering_topic_replication().is_some_and(|wanted| wanted.factor != partition.replicas.len())
}

/// The topic is small, so its copies are not throttled.
pub fn fit(layout: &Layout, observed: &Observed, plan: &mut Plan) {
    let Some((metadata, wanted)) = observed.metadata.as_ref().ok().zip(layout.tiering_topic_replication()) else {
        return;
    };
    let partitions = Vec::from_iter(observed.partitions().filter(|partition| is_fitted(partition, layout)));
    let is_calm = metadata.moves_known
        && partitions.iter().all(|it| !it.is_moving() && !it.is_offline() && !it.is_under_replicated())
        && layout.wanted_brokers.iter().all(|it| observed.is_ready(*it) && metadata.unfenced.contains(it));
    if !is_calm {
        return;
    }
    let misfits = Vec::from_iter(partitions.iter().copied().filter(|it| is_misfit(it, layout)));
    // Writes must have a replica to spare throughout: the minimum falls first, and rises last.
    let is_too_high = partitions.iter().any(|it| it.min_isr > wanted.min_isr);
    if is_too_high || misfits.is_empty() && partitions.iter().any(|it| it.min_isr < wanted.min_isr) {
        let edits = [(MIN_ISR.to_owned(), Some(wanted.min_isr.to_string()))].into();
        let why = format!("Setting {MIN_ISR} of {TIERING_TOPIC} to {}", wanted.min_isr);
        plan.ask(metadata.source, Request::ConfigureTopic(TIERING_TOPIC, edits), RESIZING, why);
    } else if let Some(moves) = moves(&misfits, wanted.factor, layout, metadata).filter(|moves| !moves.is_empty()) {
        let why = format!("Changing the replicas of {TIERING_TOPIC} to {}", wanted.factor);
        plan.ask(metadata.source, Request::Resize(moves), RESIZING, why);
    }
}

/// Replicas on leaving brokers are the first to go.
fn moves(
    partitions: &[&Partition],
    factor: usize,
    layout: &Layout,
    metadata: &Metadata,
) -> Option<Vec<(TopicPartition, Vec<NodeId>)>> {
    let candidate = |&id: &NodeId| Candidate {
        id,
        rack: metadata.registered.get(&id).and_then(Option::as_deref),
        fenced: layout.ledger.draining.contains(&id),
    };
    let staying = |it: &&Partition| Vec::from_iter(it.replicas.iter().copied().filter(|&id| !layout.is_leaving(id)));
    let staying = Vec::from_iter(partitions.iter().map(staying));
    let placed = partitions.iter().zip(&staying).map(|(partition, replicas)| Placed {
        replicas,
        isr: &partition.isr,
        leader: partition.leader.unwrap_or(NodeId::NONE),
    });
    let brokers = Vec::from_iter(layout.wanted_brokers.iter().map(candidate));
    let resized = resize(&brokers, &Vec::from_iter(placed), factor)?;
    Some(partitions.iter().map(|partition| partition.name.clone()).zip(resized).collect())
}
