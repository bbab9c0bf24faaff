//! The answers and effects that wait, in order, for their rounds to be committed.

use std::collections::VecDeque;

use kraftd_wire::{ErrorCode, Instant};

use super::request::Reply;
use super::rounds::{LogState, Round};

enum Item<Effect> {
    Reply(Box<dyn Reply>),
    Effect { effect: Effect, useless_at: Instant },
}

pub(super) struct Held<Effect>(VecDeque<(Round, Item<Effect>)>);

impl<Effect> Held<Effect> {
    pub fn new() -> Self {
        Self(VecDeque::new())
    }

    pub fn push_reply(&mut self, round: Round, reply: Box<dyn Reply>) {
        self.0.push_back((round, Item::Reply(reply)));
    }

    pub fn push_effect(&mut self, round: Round, effect: Effect, useless_at: Instant) {
        self.0.push_back((round, Item::Effect { effect, useless_at }));
    }

    /// Sends the answers that are committed, up to the first such effect, which it gives.
    pub fn release(&mut self, log: LogState) -> Option<Effect> {
        while self.0.front().is_some_and(|(round, _)| log.is_committed(*round)) {
            match self.0.pop_front()? {
                (_, Item::Reply(reply)) => reply.send(Ok(())),
                (_, Item::Effect { effect, .. }) => return Some(effect),
            }
        }
        None
    }

    /// Drops what no one can be waiting for.
    pub fn prune(&mut self, now: Instant) {
        self.0.retain(|(_, item)| match item {
            Item::Reply(reply) => reply.is_awaited(),
            Item::Effect { useless_at, .. } => now < *useless_at,
        });
    }

    pub fn fail(self, code: ErrorCode) {
        for (_, item) in self.0 {
            if let Item::Reply(reply) = item {
                reply.send(Err(code));
            }
        }
    }
}
