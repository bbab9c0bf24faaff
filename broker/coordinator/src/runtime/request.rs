//! The two things that can be asked of a shard: to run an operation, and to be read.
//!
//! `Check` is whatever the log needs in order to judge a producer's batch. The runtime only passes it on.

use std::time::Duration;

use bytes::Bytes;
use kraftd_wire::{ErrorCode, Instant, Now};

/// Whoever waits for an answer. It is dropped unanswered if its shard is.
pub trait ReplyTo<R>: Send + 'static {
    /// False once it has given up.
    fn is_waiting(&self) -> bool;

    /// Asks it not to give up before `deadline`.
    fn wait_until(&mut self, deadline: Instant);

    /// An error means that the log failed the operation, which may have taken effect all the same.
    fn send(self, answer: Result<R, ErrorCode>);
}

/// An operation's answer, and when it may leave.
#[derive(Debug, PartialEq, Eq)]
pub enum Outcome<R, Check> {
    /// For a refusal, and for an answer that rests on no uncommitted record.
    AtOnce(R),
    /// When all that the shard has written so far is committed.
    OnceCommitted(R),
    /// The same, and the caller is asked to wait for at least `patience`.
    Patiently { answer: R, patience: Duration },
    /// When the batch has been appended, replayed into the shard and committed. If the log refuses it, the caller gets
    /// that error and the shard stays as it is.
    OnceAppended(R, ProducerWrite<Check>),
}

impl<T, E, Check> Outcome<Result<T, E>, Check> {
    /// A success waits for the log, and a refusal does not.
    pub fn unless_refused(result: Result<T, E>) -> Self {
        if result.is_ok() { Self::OnceCommitted(result) } else { Self::AtOnce(result) }
    }
}

/// A batch that the log may refuse because of its producer.
#[derive(Debug, PartialEq, Eq)]
pub struct ProducerWrite<Check> {
    pub batch: Bytes,
    pub check: Check,
}

/// What a read is shown while the log stalls. At other times it sees all that was written before it.
///
/// Leaving out [inherited](super::Round::INHERITED) records is no choice, since they may have been acknowledged.
pub enum View<S, R> {
    /// Exactly what is committed, for a client that will act on it. It is refused while inherited records are not.
    Exact,
    /// What is committed or inherited.
    WithInherited,
    /// The same, and then the function adds what the live shard knows and the log does not.
    Refreshed(fn(&S, &mut R)),
}

impl<S, R> Clone for View<S, R> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<S, R> Copy for View<S, R> {}

/// Something to hand to a [`Driver`](super::Driver).
pub struct Request<S, Check>(pub(super) Kind<S, Check>);

pub(super) enum Kind<S, Check> {
    Run(Box<dyn Operation<S, Check>>),
    Read(FirstLook<S>),
}

type FirstLook<S> = Box<dyn FnOnce(&S, Now) -> Box<dyn Read<S>> + Send>;

impl<S: 'static, Check: 'static> Request<S, Check> {
    /// Runs `operation` in its turn, unless the caller has given up by then.
    pub fn run<R: Send + 'static>(
        operation: impl FnOnce(&mut S, Now) -> Outcome<R, Check> + Send + 'static,
        reply_to: impl ReplyTo<R>,
    ) -> Self {
        Self(Kind::Run(Box::new(Queued { operation, reply_to })))
    }

    /// Gives what `look` sees, once that is committed. In a stall it looks again, at what `view` names.
    pub fn read<R: Send + 'static>(
        view: View<S, R>,
        look: impl Fn(&S, Now) -> R + Send + 'static,
        reply_to: impl ReplyTo<R>,
    ) -> Self {
        Self(Kind::Read(Box::new(move |live, now| {
            let ready = Ready { answer: look(live, now), reply_to };
            Box::new(Seen { ready, view, look })
        })))
    }
}

// The traits below hide the types of answers, so that one queue can hold them all.

/// An operation that has yet to run.
pub(super) trait Operation<S, Check>: Send {
    fn is_awaited(&self) -> bool;

    /// Gives `None` if the answer has left already.
    fn run(self: Box<Self>, shard: &mut S, now: Now) -> Option<Ran<Check>>;
}

/// An operation whose answer waits for the log.
pub(super) struct Ran<Check> {
    pub reply: Box<dyn Reply>,
    pub write: Option<ProducerWrite<Check>>,
}

/// An answer that has yet to leave.
pub(super) trait Reply: Send {
    fn is_awaited(&self) -> bool;

    /// Sends the answer, or the error in its place.
    fn send(self: Box<Self>, verdict: Result<(), ErrorCode>);
}

/// A read that has looked at the live shard.
pub(super) trait Read<S>: Reply {
    fn is_exact(&self) -> bool;

    fn is_refreshed(&self) -> bool;

    /// Replaces its answer by what `copy` shows.
    fn look_again(&mut self, copy: &S, live: &S, now: Now);
}

struct Queued<F, To> {
    operation: F,
    reply_to: To,
}

impl<S, Check, R, F, To> Operation<S, Check> for Queued<F, To>
where
    R: Send + 'static,
    F: FnOnce(&mut S, Now) -> Outcome<R, Check> + Send,
    To: ReplyTo<R>,
{
    fn is_awaited(&self) -> bool {
        self.reply_to.is_waiting()
    }

    fn run(self: Box<Self>, shard: &mut S, now: Now) -> Option<Ran<Check>> {
        let Self { operation, mut reply_to } = *self;
        let (answer, write) = match operation(shard, now) {
            Outcome::AtOnce(answer) => {
                reply_to.send(Ok(answer));
                return None;
            }
            Outcome::OnceCommitted(answer) => (answer, None),
            Outcome::Patiently { answer, patience } => {
                reply_to.wait_until(now.instant + patience);
                (answer, None)
            }
            Outcome::OnceAppended(answer, write) => (answer, Some(write)),
        };
        Some(Ran { reply: Box::new(Ready { answer, reply_to }), write })
    }
}

struct Ready<R, To> {
    answer: R,
    reply_to: To,
}

impl<R: Send, To: ReplyTo<R>> Reply for Ready<R, To> {
    fn is_awaited(&self) -> bool {
        self.reply_to.is_waiting()
    }

    fn send(self: Box<Self>, verdict: Result<(), ErrorCode>) {
        let Self { answer, reply_to } = *self;
        reply_to.send(verdict.map(|()| answer));
    }
}

struct Seen<S, R, F, To> {
    ready: Ready<R, To>,
    view: View<S, R>,
    look: F,
}

impl<S, R: Send, F: Send, To: ReplyTo<R>> Reply for Seen<S, R, F, To> {
    fn is_awaited(&self) -> bool {
        self.ready.is_awaited()
    }

    fn send(self: Box<Self>, verdict: Result<(), ErrorCode>) {
        let Ready { answer, reply_to } = self.ready;
        reply_to.send(verdict.map(|()| answer));
    }
}

impl<S, R: Send, F: Fn(&S, Now) -> R + Send, To: ReplyTo<R>> Read<S> for Seen<S, R, F, To> {
    fn is_exact(&self) -> bool {
        matches!(self.view, View::Exact)
    }

    fn is_refreshed(&self) -> bool {
        matches!(self.view, View::Refreshed(_))
    }

    fn look_again(&mut self, copy: &S, live: &S, now: Now) {
        self.ready.answer = (self.look)(copy, now);
        if let View::Refreshed(refresh) = self.view {
            refresh(live, &mut self.ready.answer);
        }
    }
}
