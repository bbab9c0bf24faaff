//! Asks the leaders where partitions start or end.

use std::collections::BTreeMap;

use futures::future::join_all;
use kraftd_wire::NodeId;

use crate::source::{Edge, Offsets, Partition, Source, SourceError};

/// The offsets that were given, and why any are missing.
#[derive(Default)]
pub struct Scanned {
    pub offsets: Offsets,
    pub failure: Option<SourceError>,
}

impl Scanned {
    pub fn whole(self) -> Result<Offsets, SourceError> {
        self.failure.map_or(Ok(self.offsets), Err)
    }
}

/// Each offset is from a moment of its own, between the call and its return.
pub async fn scan<'a>(
    source: &impl Source,
    partitions: impl IntoIterator<Item = &'a Partition>,
    edge: Edge,
) -> Scanned {
    let mut scanned = Scanned::default();
    let mut by_leader = BTreeMap::<NodeId, Vec<&Partition>>::new();
    for partition in partitions {
        match leader_of(partition) {
            Ok(leader) => by_leader.entry(leader).or_default().push(partition),
            Err(error) => scanned.failure = Some(error),
        }
    }
    let answers = join_all(by_leader.iter().map(|(leader, led)| source.offsets(*leader, led, edge))).await;
    for (led, mut answers) in by_leader.values().zip(answers) {
        for partition in led {
            match answer_for(partition, &mut answers) {
                Ok(offset) => _ = scanned.offsets.insert(partition.id, offset),
                Err(error) => scanned.failure = Some(error),
            }
        }
    }
    scanned
}

pub fn leader_of(partition: &Partition) -> Result<NodeId, SourceError> {
    partition.leader.ok_or_else(|| about(partition, "it has no leader"))
}

pub fn answer_for<T>(partition: &Partition, answers: &mut crate::source::Answers<T>) -> Result<T, SourceError> {
    let answer = answers.as_mut().map_err(|error| error.clone())?.remove(&partition.id);
    answer.ok_or_else(|| about(partition, "its leader has left it out"))?.map_err(|error| about(partition, error))
}

pub fn about(partition: &Partition, cause: impl std::fmt::Display) -> SourceError {
    SourceError(format!("{}: {cause}", partition.name))
}
