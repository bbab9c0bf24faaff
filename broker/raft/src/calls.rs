//! The requests that are out: one of a kind to a peer at a time, with a pause after one that did no good.

use std::collections::BTreeMap;
use std::time::Duration;

use kraftd_wire::{Endpoint, Instant, NodeId};

use crate::CallId;

/// The pause grows with each fruitless call in a row, up to this many times the retry backoff.
const MAX_PAUSES: u32 = 5;

/// What a call is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Purpose {
    Vote(NodeId),
    BeginEpoch(NodeId),
    EndEpoch(NodeId),
    /// Records, a snapshot, or only the leader's name.
    Fetch,
    /// Having the leader add, remove or update this node's entry among the voters.
    Membership,
    /// Asking a would-be voter what it speaks.
    Probe,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Slot {
    pub to: Endpoint,
    pub purpose: Purpose,
}

#[derive(Debug, Default)]
struct SlotState {
    out: Option<CallId>,
    fruitless: u32,
    paused_until: Option<Instant>,
}

#[derive(Debug, Default)]
pub(crate) struct Calls {
    slots: BTreeMap<Slot, SlotState>,
    sent: u64,
}

impl Calls {
    pub fn is_ready(&self, slot: &Slot) -> bool {
        self.slots.get(slot).is_none_or(|state| state.out.is_none() && state.paused_until.is_none())
    }

    pub fn begin(&mut self, slot: Slot) -> CallId {
        self.sent += 1;
        *self.slots.entry(slot).or_default().out.insert(CallId(self.sent))
    }

    /// What the call was, unless it has been abandoned.
    pub fn finish(&mut self, id: CallId) -> Option<Slot> {
        let (slot, state) = self.slots.iter_mut().find(|(_, state)| state.out == Some(id))?;
        state.out = None;
        Some(slot.clone())
    }

    /// The next call in `slot` may go at once.
    pub fn succeeded(&mut self, slot: &Slot) {
        self.slots.remove(slot);
    }

    pub fn pause(&mut self, slot: Slot, backoff: Duration, now: Instant) {
        let state = self.slots.entry(slot).or_default();
        state.fruitless = (state.fruitless + 1).min(MAX_PAUSES);
        state.paused_until = Some(now + backoff.saturating_mul(state.fruitless));
    }

    /// Ignores the answers to all calls that are out: they were asked in another role. Only the pauses of fetches
    /// stay, since looking for a leader and failing to reach it are two roles that could otherwise spin.
    pub fn abandon_all(&mut self) {
        self.slots.retain(|slot, state| slot.purpose == Purpose::Fetch && state.paused_until.is_some());
    }

    /// Ignores the answers to the calls that are out for `purpose`.
    pub fn abandon(&mut self, purpose: Purpose) {
        self.slots.retain(|slot, _| slot.purpose != purpose);
    }

    pub fn end_pauses(&mut self, now: Instant) {
        for state in self.slots.values_mut() {
            state.paused_until.take_if(|until| *until <= now);
        }
    }

    pub fn next_deadline(&self) -> Instant {
        self.slots.values().filter_map(|state| state.paused_until).min().unwrap_or(Instant::NEVER)
    }
}
