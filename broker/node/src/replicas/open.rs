//! What a partition's lock guards: its log, its role, and whoever waits for them to change.

use std::sync::{Arc, Weak};

use kraftd_log::Log;
use kraftd_metadata::Image;
use kraftd_replication::throttle::Throttled;
use kraftd_replication::{Change, Replica, Until};
use kraftd_wire::{NodeId, Now};

use super::facts::{Registered, marks};
use super::waiters::{Ack, Waiters};
use super::watch::Ticket;
use crate::shared::Shared;

pub(super) struct Open {
    pub log: Log,
    pub replica: Replica,
    pub waiters: Waiters,
    pub throttled: Throttled,
    watchers: Vec<Weak<Ticket>>,
}

impl Open {
    pub fn new(log: Log, replica: Replica, throttled: Throttled) -> Self {
        Self { log, replica, waiters: Waiters::default(), throttled, watchers: Vec::new() }
    }

    pub fn advance_high_watermark(&mut self, image: &Image, now: Now) {
        if let Ok(leader) = self.replica.leader()
            && let Some(offset) = leader.replicated_to(self.log.end_offset(), &Registered(image), now.instant)
        {
            // Followers may sync a record before the leader does, and a consumer must not see it until all have.
            let syncs_each = self.log.settings().flush_messages == 1;
            self.log.advance_high_watermark(if syncs_each { offset.min(self.log.recovery_point()) } else { offset });
        }
    }

    pub fn ack(&mut self, until: Until, shared: &Shared) -> Ack {
        match until.outcome(marks(&self.log), &self.replica, |id| is_live(shared, id)) {
            Some(code) => Ack::known(code),
            None => self.waiters.add(until),
        }
    }

    pub fn settle_waiters(&mut self, shared: &Shared) {
        let log = marks(&self.log);
        self.waiters.settle(|until| until.outcome(log, &self.replica, |id| is_live(shared, id)));
    }

    /// Has `ticket` marked at each change, for as long as its fetch or session holds it.
    pub fn watch(&mut self, ticket: &Arc<Ticket>) {
        if self.watchers.len() == self.watchers.capacity() {
            self.watchers.retain(|watcher| watcher.strong_count() > 0);
        }
        self.watchers.push(Arc::downgrade(ticket));
    }

    pub fn announce(&mut self, change: Change) {
        self.watchers.retain(|watcher| watcher.upgrade().inspect(|ticket| ticket.mark(change)).is_some());
    }
}

fn is_live(shared: &Shared, broker: NodeId) -> bool {
    Registered(&shared.metadata.peek().image).is_live(broker)
}
