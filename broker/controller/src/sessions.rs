//! Brokers' heartbeat sessions. While one lasts, no other process can register under that broker's id.

use std::collections::BTreeMap;
use std::time::Duration;

use kraftd_wire::{Instant, NodeId, Offset};

#[derive(Debug)]
pub(crate) struct Session {
    expires: Instant,
    /// The last metadata offset that the broker has applied.
    pub applied: Offset,
    /// In a controlled shutdown, the last record that moved leadership away from the broker.
    pub handover: Option<Offset>,
    pub absence: Option<Absence>,
}

/// The signs, since a broker's last heartbeat, that its process has ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Absence {
    /// Its port refuses connections. That may be a load balancer's doing, so the broker keeps its place.
    PortRefuses,
    /// It has also closed its own connections, and made no new one.
    Gone,
}

#[derive(Debug)]
pub(crate) struct Sessions {
    timeout: Duration,
    by_broker: BTreeMap<NodeId, Session>,
    /// The brokers that were fenced and have not shown since that they live. Each comes with the metadata offset that
    /// would show it, once a heartbeat has made that matter.
    unproven: BTreeMap<NodeId, Option<Offset>>,
}

impl Sessions {
    pub fn new(timeout: Duration) -> Self {
        Self { timeout, by_broker: BTreeMap::new(), unproven: BTreeMap::new() }
    }

    pub fn renew(&mut self, broker: NodeId, applied: Offset, now: Instant) {
        let handover = self.get(broker).and_then(|session| session.handover);
        self.by_broker.insert(broker, Session { expires: now + self.timeout, applied, handover, absence: None });
    }

    pub fn get(&self, broker: NodeId) -> Option<&Session> {
        self.by_broker.get(&broker)
    }

    pub fn note_handover(&mut self, broker: NodeId, offset: Offset) {
        if let Some(session) = self.by_broker.get_mut(&broker) {
            session.handover = Some(offset);
        }
    }

    pub fn note_absence(&mut self, broker: NodeId, absence: Absence) {
        if let Some(session) = self.by_broker.get_mut(&broker).filter(|it| it.absence != Some(Absence::Gone)) {
            session.absence = Some(absence);
        }
    }

    /// Whether the broker was fenced before its session ended, which it has not yet.
    pub fn is_presumed_dead(&self, broker: NodeId) -> bool {
        self.get(broker).is_some_and(|session| session.absence == Some(Absence::Gone))
    }

    pub fn note_fencing(&mut self, broker: NodeId) {
        self.unproven.insert(broker, None);
    }

    /// Whether a heartbeat was sent after the broker's fencing: it has applied all that the log held when the first
    /// such came. One that a dead process left behind never has.
    pub fn follows_fencing(&mut self, broker: NodeId, applied: Offset, last_record: Offset) -> bool {
        let Some(proof) = self.unproven.get_mut(&broker) else { return true };
        let follows = applied >= *proof.get_or_insert(last_record);
        if follows {
            self.unproven.remove(&broker);
        }
        follows
    }

    pub fn is_live(&self, broker: NodeId, now: Instant) -> bool {
        self.get(broker).is_some_and(|session| now < session.expires)
    }

    pub fn end(&mut self, broker: NodeId) {
        self.by_broker.remove(&broker);
        self.unproven.remove(&broker);
    }

    pub fn next_expiry(&self) -> Instant {
        self.by_broker.values().map(|session| session.expires).min().unwrap_or(Instant::NEVER)
    }

    /// Ends the sessions that have run out. The broker heard from last comes last, and so stays in the ISRs longest.
    pub fn take_expired(&mut self, now: Instant) -> Vec<(NodeId, Session)> {
        let mut expired: Vec<_> = self.by_broker.extract_if(.., |_, session| session.expires <= now).collect();
        expired.sort_by_key(|(_, session)| session.expires);
        expired
    }
}
