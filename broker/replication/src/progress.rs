//! What a leader knows of one follower.

use std::time::Duration;

use kraftd_wire::{BrokerEpoch, Instant, NodeId, Offset};

/// What a follower says of itself in a fetch.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Fetch {
    pub follower: NodeId,
    /// -1 from a broker too old to send it (KIP-903).
    pub broker_epoch: BrokerEpoch,
    pub log_start: Offset,
    pub log_end: Offset,
}

impl Fetch {
    /// Whether it may be an abandoned fetch that its successor, `previous`, has overtaken.
    pub fn may_be_overtaken_by(self, previous: Self) -> bool {
        previous.log_end > self.log_end || previous.broker_epoch != self.broker_epoch
    }
}

/// A follower's position, in the present leader epoch.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Progress {
    pub id: NodeId,
    /// `None` until it has fetched in this epoch.
    pub last_fetch: Option<Fetch>,
    /// When it last had everything that the leader had.
    caught_up_at: Option<Instant>,
    /// When it last fetched, and where the leader's log ended then.
    target: Option<(Instant, Offset)>,
    /// It has cut its log, and not caught up since.
    has_gone_back: bool,
}

impl Progress {
    /// A member of the ISR gets a whole lag time to make its first fetch.
    pub(crate) fn new(id: NodeId, in_isr: bool, now: Instant) -> Self {
        Self { id, last_fetch: None, caught_up_at: in_isr.then_some(now), target: None, has_gone_back: false }
    }

    /// [`Offset::NONE`] until it has fetched in this epoch.
    pub fn log_end(&self) -> Offset {
        self.last_fetch.map_or(Offset::NONE, |fetch| fetch.log_end)
    }

    /// Under steady writes a follower is never level, so reaching the end as of its previous fetch counts too.
    pub(crate) fn on_fetch(&mut self, fetch: Fetch, leader_end: Offset, now: Instant) {
        let reached = match self.target {
            _ if fetch.log_end >= leader_end => Some(now),
            Some((then, end_then)) if fetch.log_end >= end_then => Some(then),
            _ => None,
        };
        self.caught_up_at = self.caught_up_at.max(reached);
        self.has_gone_back = reached.is_none() && (self.has_gone_back || fetch.log_end < self.log_end());
        self.target = Some((now, leader_end));
        self.last_fetch = Some(fetch);
    }

    /// Writes must not wait until it has fetched again all that it has cut.
    pub(crate) fn forget_if_gone_back(&mut self) {
        if self.has_gone_back {
            self.caught_up_at = None;
        }
    }

    /// Fetch sessions do not visit idle partitions, so a level follower's clock is wound when the idleness ends.
    pub(crate) fn on_append(&mut self, previous_end: Offset, now: Instant) {
        if self.log_end() == previous_end {
            self.caught_up_at = Some(now);
        }
    }

    /// A follower that has just joined the ISR has a whole lag time before it can fall out.
    pub(crate) fn on_joining(&mut self, now: Instant) {
        self.caught_up_at = Some(now);
    }

    pub(crate) fn is_caught_up(&self, leader_end: Offset, max_lag: Duration, now: Instant) -> bool {
        self.log_end() == leader_end || self.caught_up_at.is_some_and(|then| now - then <= max_lag)
    }
}
