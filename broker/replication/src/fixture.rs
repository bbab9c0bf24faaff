//! A cluster, a leader and a log for the tests.

use std::time::Duration;

use kraftd_wire::{BrokerEpoch, Instant, LeaderEpoch, NodeId, Offset};

use crate::facts::{Brokers, EpochEnd, History};
use crate::leader::{Assignment, Leader, LogEnds, Rules};
use crate::progress::Fetch;

/// Every broker is registered in epoch 7. Broker 1 is in the rack "a", and the others are in "b".
pub struct Cluster {
    pub fenced: i32,
}

impl Brokers for Cluster {
    fn epoch(&self, _: NodeId) -> Option<BrokerEpoch> {
        Some(BrokerEpoch(7))
    }

    fn active_epoch(&self, broker: NodeId) -> Option<BrokerEpoch> {
        self.epoch(broker).filter(|_| broker.0 != self.fenced)
    }

    fn serves_in(&self, broker: NodeId, rack: &str) -> bool {
        broker.0 != self.fenced && rack == if broker.0 == 1 { "a" } else { "b" }
    }
}

pub const HEALTHY: Cluster = Cluster { fenced: -1 };
pub const RULES: Rules = Rules { min_isr: 2, max_lag: Duration::from_secs(30) };

pub fn at(seconds: u64) -> Instant {
    Instant::ZERO + Duration::from_secs(seconds)
}

pub fn ids(ids: &[i32]) -> Vec<NodeId> {
    ids.iter().copied().map(NodeId).collect()
}

pub fn assignment(isr: &[i32], partition_epoch: i32) -> Assignment {
    Assignment { replicas: ids(&[1, 2, 3]), isr: ids(isr), partition_epoch }
}

/// Node 1, leading in epoch 5 since offset 10.
pub fn leader(isr: &[i32]) -> Leader {
    Leader::new(NodeId(1), (LeaderEpoch(5), Offset(10)), assignment(isr, 0), RULES, at(0))
}

pub fn from(follower: i32, log_end: i64) -> Fetch {
    Fetch { follower: NodeId(follower), broker_epoch: BrokerEpoch(7), log_start: Offset(0), log_end: Offset(log_end) }
}

pub fn log(high_watermark: i64, end: i64) -> LogEnds {
    LogEnds { high_watermark: Offset(high_watermark), end: Offset(end) }
}

pub fn epoch_end(epoch: i32, end: i64) -> EpochEnd {
    EpochEnd { epoch: LeaderEpoch(epoch), end: Offset(end) }
}

#[derive(Clone, Copy)]
pub struct Log {
    pub start: i64,
    pub high_watermark: i64,
    pub end: i64,
    /// Each epoch, and where it starts.
    pub epochs: &'static [(i32, i64)],
}

impl History for Log {
    fn start(&self) -> Offset {
        Offset(self.start)
    }

    fn high_watermark(&self) -> Offset {
        Offset(self.high_watermark)
    }

    fn end(&self) -> Offset {
        Offset(self.end)
    }

    fn epoch_at(&self, offset: Offset) -> Option<LeaderEpoch> {
        self.epochs.iter().rfind(|(_, start)| *start <= offset.0).map(|(epoch, _)| LeaderEpoch(*epoch))
    }

    fn end_of_epoch(&self, epoch: LeaderEpoch) -> Option<EpochEnd> {
        let (up_to, later) = self.epochs.split_at(self.epochs.partition_point(|(known, _)| *known <= epoch.0));
        let floor = up_to.last().map_or(epoch.0, |(known, _)| *known);
        match later.first() {
            Some((_, start)) => Some(epoch_end(floor, *start)),
            None => (floor == epoch.0 && !up_to.is_empty()).then(|| epoch_end(floor, self.end)),
        }
    }
}
