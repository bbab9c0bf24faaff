//! A node's health in numbers, read from its metadata so that a stalled partition cannot stall the reading.

use kraftd_config::topic::MIN_INSYNC_REPLICAS;
use kraftd_metadata::ConfigResource;
use kraftd_wire::{LeaderEpoch, NodeId, Offset};

use crate::shared::Shared;

/// The counts of replicas are this broker's, and those of faults cover the partitions that it leads.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Gauges {
    pub partitions: usize,
    pub leaders: usize,
    pub under_replicated: usize,
    pub under_min_isr: usize,
    /// Partitions with no leader, in the whole cluster.
    pub offline: usize,
    pub metadata_offset: Offset,
    pub quorum_leader: NodeId,
    pub quorum_epoch: LeaderEpoch,
}

impl Gauges {
    pub(crate) fn of(shared: &Shared) -> Self {
        let (metadata, quorum) = (shared.metadata.get(), shared.quorum.get());
        let mut gauges = Self {
            metadata_offset: metadata.offset,
            quorum_leader: quorum.leader.as_ref().map_or(NodeId::NONE, |(id, _)| *id),
            quorum_epoch: quorum.epoch,
            ..Self::default()
        };
        let settings = shared.settings(&metadata.image);
        for topic in metadata.image.topics() {
            let overrides = metadata.image.configs(&ConfigResource::topic(&topic.name));
            let min_isr = usize::try_from(settings.topic(overrides.iter()).get(MIN_INSYNC_REPLICAS)).unwrap_or(1);
            for (_, partition) in topic.partitions() {
                gauges.partitions += usize::from(partition.replicas.contains(&shared.id));
                gauges.offline += usize::from(partition.leader == NodeId::NONE);
                if partition.leader == shared.id {
                    let (in_sync, replicas) = (partition.isr.len(), partition.replicas.len());
                    gauges.leaders += 1;
                    gauges.under_replicated += usize::from(in_sync + partition.adding.len() < replicas);
                    gauges.under_min_isr += usize::from(in_sync < min_isr.min(replicas));
                }
            }
        }
        gauges
    }
}
