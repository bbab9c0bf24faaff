//! What waits, in order, for a shard's log to be committed.

use std::collections::VecDeque;
use std::future::pending;
use std::time::Duration;

use futures::channel::oneshot;
use kraftd_coordinator::runtime::Round;
use kraftd_wire::{ErrorCode, Instant};

use crate::replicas::Ack;

/// An operation's result, on its way to the caller.
pub(super) trait Reply: Send {
    fn send(self: Box<Self>, outcome: Result<(), ErrorCode>);
    fn is_awaited(&self) -> bool;
}

impl<R: Send> Reply for (R, oneshot::Sender<Result<R, ErrorCode>>) {
    fn send(self: Box<Self>, outcome: Result<(), ErrorCode>) {
        let (result, caller) = *self;
        _ = caller.send(outcome.map(|()| result));
    }

    fn is_awaited(&self) -> bool {
        !self.1.is_canceled()
    }
}

pub(super) enum Held<Effect> {
    Append(Ack, Round),
    Reply(Box<dyn Reply>),
    Effect(Effect),
}

/// An append can wait for as long as an outage lasts, while clients give up and ask again. So answers are dropped once
/// no one can be waiting for them.
pub(super) struct Backlog<Effect> {
    queue: VecDeque<(Instant, Held<Effect>)>,
    patience: Duration,
    effects_are_answers: bool,
    next_pruning: Instant,
}

impl<Effect> Backlog<Effect> {
    /// No one waits longer than `patience` for an effect that is an answer.
    pub fn new(patience: Duration, effects_are_answers: bool) -> Self {
        Self { queue: VecDeque::new(), patience, effects_are_answers, next_pruning: Instant::ZERO }
    }

    pub fn extend(&mut self, more: impl IntoIterator<Item = Held<Effect>>, now: Instant) {
        if self.next_pruning <= now {
            self.next_pruning = now + self.patience;
            self.queue.retain(|(since, held)| match held {
                Held::Append(..) => true,
                Held::Reply(reply) => reply.is_awaited(),
                Held::Effect(_) => !self.effects_are_answers || now < *since + self.patience,
            });
            self.merge_appends();
        }
        self.queue.extend(more.into_iter().map(|held| (now, held)));
    }

    /// Of appends with nothing between them only the last is awaited, since it commits after the others.
    fn merge_appends(&mut self) {
        for entry in std::mem::take(&mut self.queue) {
            match (self.queue.back_mut(), entry) {
                (Some((_, earlier @ Held::Append(..))), (_, later @ Held::Append(..))) => *earlier = later,
                (_, entry) => self.queue.push_back(entry),
            }
        }
    }

    pub fn waiting_since(&self) -> Option<Instant> {
        self.queue.front().map(|(since, _)| *since)
    }

    /// The outcome of the append at the front, which is then taken off.
    pub async fn next_commit(&mut self) -> Result<Round, ErrorCode> {
        let Some((_, Held::Append(ack, round))) = self.queue.front_mut() else { return pending().await };
        let outcome = ack.await.into_result().map(|()| *round);
        self.queue.pop_front();
        outcome
    }

    /// Lets go of all that no append stands before.
    pub fn release(&mut self, mut carry_out: impl FnMut(Effect)) {
        while let Some((since, held)) = self.queue.pop_front() {
            match held {
                Held::Append(..) => return self.queue.push_front((since, held)),
                Held::Reply(reply) => reply.send(Ok(())),
                Held::Effect(effect) => carry_out(effect),
            }
        }
    }

    pub fn fail(self, code: ErrorCode) {
        for (_, held) in self.queue {
            if let Held::Reply(reply) = held {
                reply.send(Err(code));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_answers_that_no_one_waits_for_are_dropped() {
        for (effects_are_answers, oldest_effect) in [(true, 91), (false, 0)] {
            let mut backlog = Backlog::new(Duration::from_secs(5), effects_are_answers);
            let mut patient = Vec::new();
            for second in 0..100 {
                let (caller, result) = oneshot::channel();
                patient.extend((second % 40 == 0).then_some(result));
                let reply = Held::Reply(Box::new((second, caller)));
                backlog.extend([reply, Held::Effect(second)], Instant::ZERO + Duration::from_secs(second));
            }
            assert_eq!(backlog.queue.iter().filter(|(_, held)| matches!(held, Held::Reply(_))).count(), 3 + 5);
            let mut effects = Vec::new();
            backlog.release(|effect| effects.push(effect));
            let replied = patient.iter_mut().map(|result| result.try_recv().unwrap().unwrap().unwrap());
            assert_eq!(Vec::from_iter(replied), [0, 40, 80]);
            assert_eq!(effects, Vec::from_iter(oldest_effect..100));
        }
    }
}
