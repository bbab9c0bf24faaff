//! The image and a log, in the terms of [`kraftd_replication`].

use kraftd_log::Log;
use kraftd_metadata::{Image, Partition as State};
use kraftd_replication::{Assignment, Brokers, Election, EpochEnd, History, Marks, Membership};
use kraftd_wire::{BrokerEpoch, LeaderEpoch, NodeId, Offset};

/// The high watermark in a fetch that gives none.
pub(super) const UNTOLD: Offset = Offset(i64::MAX);

/// The brokers of an image.
pub(super) struct Registered<'a>(pub &'a Image);

impl Registered<'_> {
    pub fn is_live(&self, broker: NodeId) -> bool {
        self.0.broker(broker).is_some_and(|broker| !broker.is_fenced())
    }
}

impl Brokers for Registered<'_> {
    fn epoch(&self, broker: NodeId) -> Option<BrokerEpoch> {
        self.0.broker(broker).map(|broker| broker.epoch())
    }

    fn active_epoch(&self, broker: NodeId) -> Option<BrokerEpoch> {
        self.0.broker(broker).filter(|broker| broker.is_active()).map(|broker| broker.epoch())
    }

    fn serves_in(&self, broker: NodeId, rack: &str) -> bool {
        self.0.broker(broker).is_some_and(|broker| !broker.is_fenced() && broker.rack() == Some(rack))
    }
}

/// The history of a log.
pub(super) struct Stored<'a>(pub &'a Log);

impl History for Stored<'_> {
    fn start(&self) -> Offset {
        self.0.start_offset()
    }

    fn high_watermark(&self) -> Offset {
        self.0.high_watermark()
    }

    fn end(&self) -> Offset {
        self.0.end_offset()
    }

    fn epoch_at(&self, offset: Offset) -> Option<LeaderEpoch> {
        self.0.epoch_at(offset)
    }

    fn end_of_epoch(&self, epoch: LeaderEpoch) -> Option<EpochEnd> {
        self.0.end_of_epoch(epoch).map(|(epoch, end)| EpochEnd { epoch, end })
    }
}

pub(super) fn marks(log: &Log) -> Marks {
    Marks {
        start: log.start_offset(),
        last_stable: log.last_stable_offset(),
        high_watermark: log.high_watermark(),
        flushed: log.recovery_point(),
        end: log.end_offset(),
    }
}

pub(super) fn membership(state: &State) -> Membership<'_> {
    Membership { leader: state.leader, isr: &state.isr, elr: &state.elr }
}

pub(super) fn election(state: &State) -> Election {
    let assignment =
        Assignment { replicas: state.replicas.clone(), isr: state.isr.clone(), partition_epoch: state.partition_epoch };
    Election { leader: state.leader, epoch: state.leader_epoch, assignment }
}
