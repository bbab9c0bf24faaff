//! How a request reaches a shard's task, and how long its caller waits.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::channel::oneshot;
use kraftd_coordinator::runtime::{ReplyTo, Request};
use kraftd_log::TransactionCheck;
use kraftd_wire::{ErrorCode, Instant};
use tokio::sync::mpsc;

use crate::shared::Shared;
use crate::signal::Signal;

/// How many requests may wait for one shard's task.
const QUEUE_LENGTH: usize = 1024;
/// How long a request waits for a load to end. Most take less, and a client's retry would cost more.
const LOAD_PATIENCE: Duration = Duration::from_millis(500);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Status {
    Loading,
    Serving,
}

pub(super) enum Message<S> {
    Request(Request<S, TransactionCheck>),
    /// It only wakes the task, which looks at the metadata whenever it wakes.
    MetadataChanged,
}

/// The task's end.
pub(super) struct Inbox<S> {
    pub messages: mpsc::Receiver<Message<S>>,
    pub status: Arc<Signal<Status>>,
}

/// The callers' end.
pub(super) struct Sender<S> {
    messages: mpsc::Sender<Message<S>>,
    status: Arc<Signal<Status>>,
}

pub(super) fn open<S>() -> (Sender<S>, Inbox<S>) {
    let (sender, receiver) = mpsc::channel(QUEUE_LENGTH);
    let status = Arc::new(Signal::new(Status::Loading));
    (Sender { messages: sender, status: status.clone() }, Inbox { messages: receiver, status })
}

impl<S> Sender<S> {
    pub fn note_metadata_change(&self) {
        // A task whose queue is full is about to wake anyway.
        _ = self.messages.try_send(Message::MetadataChanged);
    }

    /// Sends the request that `make` gives, and waits `timeout` for its answer, or longer if the shard asks for that.
    /// The time is kept here, since a task that waits for its disk keeps none.
    pub async fn ask<R>(
        &self,
        shared: &Shared,
        timeout: Duration,
        make: impl FnOnce(Caller<R>) -> Request<S, TransactionCheck>,
    ) -> Result<R, ErrorCode> {
        let serving = self.status.wait_until(|status| **status == Status::Serving);
        shared.until(shared.after(LOAD_PATIENCE), serving).await.ok_or(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS)?;

        let (reply, replied) = oneshot::channel();
        let (extend, mut extension) = oneshot::channel();
        let message = Message::Request(make(Caller { reply, extend: Some(extend) }));
        let mut answered = pin!(async {
            self.messages.send(message).await.map_err(|_| ErrorCode::NOT_COORDINATOR)?;
            replied.await.unwrap_or(Err(ErrorCode::NOT_COORDINATOR))
        });
        let mut answer = shared.until(shared.after(timeout), &mut answered).await;
        if answer.is_none()
            && let Ok(Some(deadline)) = extension.try_recv()
        {
            answer = shared.until(deadline, answered).await;
        }
        answer.unwrap_or(Err(ErrorCode::COORDINATOR_NOT_AVAILABLE))
    }
}

/// The way back to a [`Sender::ask`].
pub(super) struct Caller<R> {
    reply: oneshot::Sender<Result<R, ErrorCode>>,
    extend: Option<oneshot::Sender<Instant>>,
}

impl<R: Send + 'static> ReplyTo<R> for Caller<R> {
    fn is_waiting(&self) -> bool {
        !self.reply.is_canceled()
    }

    fn wait_until(&mut self, deadline: Instant) {
        if let Some(extend) = self.extend.take() {
            _ = extend.send(deadline);
        }
    }

    fn send(self, answer: Result<R, ErrorCode>) {
        _ = self.reply.send(answer);
    }
}
