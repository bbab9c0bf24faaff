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
    /// Its port has refused connections since its last heartbeat.
    pub refused: bool,
}

#[derive(Debug)]
pub(crate) struct Sessions {
    timeout: Duration,
    by_broker: BTreeMap<NodeId, Session>,
}

impl Sessions {
    pub fn new(timeout: Duration) -> Self {
        Self { timeout, by_broker: BTreeMap::new() }
    }

    pub fn renew(&mut self, broker: NodeId, applied: Offset, now: Instant) {
        let handover = self.get(broker).and_then(|session| session.handover);
        self.by_broker.insert(broker, Session { expires: now + self.timeout, applied, handover, refused: false });
    }

    pub fn get(&self, broker: NodeId) -> Option<&Session> {
        self.by_broker.get(&broker)
    }

    pub fn note_handover(&mut self, broker: NodeId, offset: Offset) {
        if let Some(session) = self.by_broker.get_mut(&broker) {
            session.handover = Some(offset);
        }
    }

    pub fn note_refusal(&mut self, broker: NodeId) {
        if let Some(session) = self.by_broker.get_mut(&broker) {
            session.refused = true;
        }
    }

    pub fn is_live(&self, broker: NodeId, now: Instant) -> bool {
        self.get(broker).is_some_and(|session| now < session.expires)
    }

    pub fn end(&mut self, broker: NodeId) {
        self.by_broker.remove(&broker);
    }

    pub fn next_expiry(&self) -> Instant {
        self.by_broker.values().map(|session| session.expires).min().unwrap_or(Instant::NEVER)
    }

    /// Ends the sessions that have run out. The broker heard from last comes last, and so stays in the ISRs longest.
    pub fn take_expired(&mut self, now: Instant) -> Vec<NodeId> {
        let mut expired: Vec<_> = self.by_broker.extract_if(.., |_, session| session.expires <= now).collect();
        expired.sort_by_key(|(_, session)| session.expires);
        expired.into_iter().map(|(broker, _)| broker).collect()
    }
}
