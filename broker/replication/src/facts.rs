//! What the state machines may ask of the cluster and of a replica's log. No answer needs I/O.

use kraftd_wire::{BrokerEpoch, LeaderEpoch, NodeId, Offset, Uuid};

/// A partition, by the id of its topic: a name can come back as another topic.
pub type PartitionKey = (Uuid, i32);

/// The registered brokers.
pub trait Brokers {
    /// The epoch of a broker's latest registration.
    fn epoch(&self, broker: NodeId) -> Option<BrokerEpoch>;

    /// The same, if it is neither fenced nor shutting down.
    fn active_epoch(&self, broker: NodeId) -> Option<BrokerEpoch>;

    /// Whether it is in `rack`, and not fenced.
    fn serves_in(&self, broker: NodeId, rack: &str) -> bool;
}

/// A log's offsets and its history of leader epochs.
pub trait History {
    fn start(&self) -> Offset;

    fn high_watermark(&self) -> Offset;

    fn end(&self) -> Offset;

    fn epoch_at(&self, offset: Offset) -> Option<LeaderEpoch>;

    /// The latest epoch that is not above `epoch`, and where it ends. `None` for an epoch above all known ones.
    fn end_of_epoch(&self, epoch: LeaderEpoch) -> Option<EpochEnd>;

    /// The epoch of the last record, or [`LeaderEpoch::NONE`] in an empty log.
    fn last_epoch(&self) -> LeaderEpoch {
        self.epoch_at(self.end() - 1).filter(|_| self.end() > self.start()).unwrap_or(LeaderEpoch::NONE)
    }
}

/// Where an epoch ends in one log.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct EpochEnd {
    pub epoch: LeaderEpoch,
    pub end: Offset,
}
