//! How a replica steps out of its partition's way, under either program's controller and leader.
//!
//! Kafka has no request for that. But its controller takes a replica whose directory is lost out of the ISR, and so
//! out of leadership (KIP-858). And its leader neither waits for a follower nor proposes it while that fetches in a
//! broker epoch other than the registered one (KIP-903).

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use kraftd_wire::{BrokerEpoch, Uuid};

use super::partition::Partition;
use crate::logdirs::LogDirs;

/// The broker epoch in the fetches of a replica that stands aside. No registration has it.
pub(super) const ASIDE_EPOCH: BrokerEpoch = BrokerEpoch(i64::MAX);

impl Partition {
    /// Asks the controller to take the replica out of the ISR, once. Another replica leads if this one did, and this one
    /// rejoins when it has caught up, unless it stands aside. The caller must know that the ISR can spare it.
    pub(super) fn leave_isr(&self, log_dirs: &LogDirs) {
        log_dirs.announce(self.topic_id, self.name.partition, Uuid::DIRECTORY_LOST);
    }

    /// Call this once the replica has left, or should no longer. It takes back a request that has not been sent, and lets
    /// the replica be elected again.
    pub(super) fn end_leaving(&self, log_dirs: &LogDirs) {
        log_dirs.announce(self.topic_id, self.name.partition, self.dir().id);
    }

    /// A replica that stands aside goes on following. Once it is out of the ISR it stays out, and holds up no write.
    pub(super) fn stand_aside(self: &Arc<Self>, stands_aside: bool) {
        if self.stands_aside.swap(stands_aside, SeqCst) != stands_aside {
            self.remind_fetcher();
        }
    }
}
