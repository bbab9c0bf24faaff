//! The replicas of new partitions, as placed or as given by hand.

use std::collections::BTreeSet;

use kraftd_metadata::{Broker, Image, Partition, Topic};
use kraftd_placement::{Candidate, place};
use kraftd_wire::{ApiError, ErrorCode, NodeId, Uuid};

use crate::directories::initial_directory;
use crate::draft::Draft;

/// The replicas of each of some partitions.
pub(crate) type Assignment = Vec<Vec<NodeId>>;

impl Draft<'_> {
    /// Chooses replicas for `count` partitions, of a new topic or after those of `topic`.
    pub(crate) fn place(&mut self, topic: Option<&Topic>, count: usize, factor: usize) -> Result<Assignment, ApiError> {
        let image = self.image().clone();
        let brokers: Vec<_> = (image.brokers().filter(|broker| broker.has_uncordoned_dir()))
            .filter(|broker| broker.is_fenced() || !broker.in_controlled_shutdown())
            .map(|broker| Candidate { id: broker.id(), rack: broker.rack(), fenced: !broker.is_active() })
            .collect();
        let existing: Vec<_> =
            topic.iter().flat_map(|topic| topic.partitions()).map(|(_, p)| &p.replicas[..]).collect();
        place(&brokers, &existing, count, factor, &mut self.soft.rng).map_err(|error| {
            ErrorCode::INVALID_REPLICATION_FACTOR
                .with(format!("Unable to replicate the partition {factor} time(s): {error}."))
        })
    }

    /// Adds partitions from index `first` on. Each must have an active replica.
    pub(crate) fn push_partitions(&mut self, topic_id: Uuid, first: i32, assignment: Assignment) {
        for (index, replicas) in (first..).zip(assignment) {
            let isr: Vec<_> = replicas.iter().copied().filter(|&id| is_active(self.image(), id)).collect();
            let directories = replicas.iter().map(|&id| initial_directory(self.image(), id)).collect();
            let leader = isr.first().copied().unwrap_or(NodeId::NONE);
            self.push(
                Partition { replicas, directories, isr, leader, ..Default::default() }.to_record(topic_id, index),
            );
        }
    }
}

fn is_active(image: &Image, id: NodeId) -> bool {
    image.broker(id).is_some_and(Broker::is_active)
}

pub(crate) fn invalid_assignment(message: impl Into<String>) -> ApiError {
    ErrorCode::INVALID_REPLICA_ASSIGNMENT.with(message)
}

/// Checks a list of replicas that was given by hand.
pub(crate) fn check_replicas(image: &Image, replicas: &[NodeId]) -> Result<(), ApiError> {
    if replicas.is_empty() {
        return Err(invalid_assignment("The assignment has an empty list of replicas."));
    }
    let mut seen = BTreeSet::new();
    for &id in replicas {
        let fault = match image.broker(id) {
            None => ", which is not registered",
            Some(broker) if !broker.has_uncordoned_dir() => ", all of whose log directories are cordoned",
            Some(_) if !seen.insert(id) => " twice for one partition",
            Some(_) => continue,
        };
        return Err(invalid_assignment(format!("The assignment names broker {id}{fault}.")));
    }
    Ok(())
}

/// Checks new partitions that were given by hand, for a topic with `factor` replicas.
pub(crate) fn check_assignment(image: &Image, assignment: &Assignment, factor: usize) -> Result<(), ApiError> {
    for replicas in assignment {
        check_replicas(image, replicas)?;
        if replicas.len() != factor {
            let message =
                format!("The assignment has replicas {replicas:?}, but the topic's other partitions have {factor}.");
            return Err(invalid_assignment(message));
        }
        if !replicas.iter().any(|&id| is_active(image, id)) {
            return Err(invalid_assignment(format!("All of brokers {replicas:?} are fenced or shutting down.")));
        }
    }
    Ok(())
}
