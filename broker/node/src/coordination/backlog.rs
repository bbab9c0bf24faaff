//! What waits, in order, for a shard's log to be committed.

use std::collections::VecDeque;
use std::future::pending;
use std::time::Duration;

use kraftd_wire::{ErrorCode, Instant};

use crate::replicas::Ack;

pub(super) type Reply = Box<dyn FnOnce(Result<(), ErrorCode>) + Send>;

pub(super) enum Held<Effect> {
    Append(Ack),
    Reply(Reply),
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
    /// No caller waits longer than `patience`.
    pub fn new(patience: Duration, effects_are_answers: bool) -> Self {
        Self { queue: VecDeque::new(), patience, effects_are_answers, next_pruning: Instant::ZERO }
    }

    pub fn extend(&mut self, more: impl IntoIterator<Item = Held<Effect>>, now: Instant) {
        if self.next_pruning <= now {
            self.next_pruning = now + self.patience;
            self.queue.retain(|(since, held)| match held {
                Held::Append(_) => true,
                Held::Effect(_) if !self.effects_are_answers => true,
                Held::Reply(_) | Held::Effect(_) => now < *since + self.patience,
            });
            self.merge_appends();
        }
        self.queue.extend(more.into_iter().map(|held| (now, held)));
    }

    /// Of appends with nothing between them only the last is awaited, since it commits after the others.
    fn merge_appends(&mut self) {
        for entry in std::mem::take(&mut self.queue) {
            match (self.queue.back_mut(), entry) {
                (Some((_, Held::Append(earlier))), (_, Held::Append(later))) => *earlier = later,
                (_, entry) => self.queue.push_back(entry),
            }
        }
    }

    pub fn waiting_since(&self) -> Option<Instant> {
        self.queue.front().map(|(since, _)| *since)
    }

    /// The outcome of the append at the front, which is then taken off.
    pub async fn next_commit(&mut self) -> ErrorCode {
        let Some((_, Held::Append(ack))) = self.queue.front_mut() else { return pending().await };
        let code = ack.await;
        self.queue.pop_front();
        code
    }

    /// Lets go of all that no append stands before.
    pub fn release(&mut self, mut carry_out: impl FnMut(Effect)) {
        while let Some((since, held)) = self.queue.pop_front() {
            match held {
                Held::Append(_) => return self.queue.push_front((since, held)),
                Held::Reply(reply) => reply(Ok(())),
                Held::Effect(effect) => carry_out(effect),
            }
        }
    }

    pub fn fail(self, code: ErrorCode) {
        for (_, held) in self.queue {
            if let Held::Reply(reply) = held {
                reply(Err(code));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_answers_that_are_overdue_are_dropped() {
        for (effects_are_answers, oldest_effect) in [(true, 91), (false, 0)] {
            let mut backlog = Backlog::new(Duration::from_secs(5), effects_are_answers);
            let (sender, replied) = std::sync::mpsc::channel();
            for second in 0..100 {
                let sender = sender.clone();
                let reply = Held::Reply(Box::new(move |_| sender.send(second).unwrap()));
                backlog.extend([reply, Held::Effect(second)], Instant::ZERO + Duration::from_secs(second));
            }
            let mut effects = Vec::new();
            backlog.release(|effect| effects.push(effect));
            assert_eq!(Vec::from_iter(replied.try_iter()), Vec::from_iter(91..100));
            assert_eq!(effects, Vec::from_iter(oldest_effect..100));
        }
    }
}
