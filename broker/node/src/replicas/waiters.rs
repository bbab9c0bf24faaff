//! The acknowledgements that a partition owes. [`Until::outcome`] says when each is due.

use std::collections::VecDeque;
use std::pin::Pin;
use std::task::{Context, Poll};

use futures::FutureExt;
use futures::channel::oneshot;
use kraftd_replication::Until;
use kraftd_wire::ErrorCode;

/// Ends with [`ErrorCode::NONE`] once what was asked for holds, or with the reason why it never will.
/// It has no timeout of its own.
pub struct Ack(State);

enum State {
    Known(ErrorCode),
    Owed(oneshot::Receiver<ErrorCode>),
}

impl Ack {
    pub(super) fn known(code: ErrorCode) -> Self {
        Self(State::Known(code))
    }

    /// The outcome, if it was known from the start.
    pub fn immediate(&self) -> Option<ErrorCode> {
        match self.0 {
            State::Known(code) => Some(code),
            State::Owed(_) => None,
        }
    }
}

impl Future for Ack {
    type Output = ErrorCode;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<ErrorCode> {
        match &mut self.0 {
            State::Known(code) => Poll::Ready(*code),
            State::Owed(outcome) => {
                outcome.poll_unpin(context).map(|code| code.unwrap_or(ErrorCode::NOT_LEADER_OR_FOLLOWER))
            }
        }
    }
}

#[derive(Default)]
pub(super) struct Waiters(VecDeque<(Until, oneshot::Sender<ErrorCode>)>);

impl Waiters {
    pub fn add(&mut self, until: Until) -> Ack {
        if self.0.len() == self.0.capacity() {
            self.0.retain(|(_, waiter)| !waiter.is_canceled());
        }
        let (waiter, outcome) = oneshot::channel();
        self.0.push_back((until, waiter));
        Ack(State::Owed(outcome))
    }

    pub fn settle(&mut self, outcome: impl Fn(Until) -> Option<ErrorCode>) {
        for _ in 0..self.0.len() {
            let Some((until, waiter)) = self.0.pop_front() else { break };
            match outcome(until) {
                Some(code) => _ = waiter.send(code),
                None => self.0.push_back((until, waiter)),
            }
        }
    }

    pub fn fail(&mut self, error: ErrorCode) {
        self.settle(|_| Some(error));
    }
}
