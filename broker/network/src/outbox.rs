//! A connection's answers: sent in the order of their requests, and together where several are ready.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures::FutureExt;
use futures::future::BoxFuture;
use kraftd_metrics::Stopwatch;
use kraftd_node::Response;
use kraftd_wire::{FileRegion, Instant, Records};

use crate::Network;
use crate::activity::Activity;
use crate::world::Sender;

/// No further request is read while this many answers wait, or answers to this many bytes of requests. That bounds
/// what a client that never reads can make the node hold.
pub const MAX_WAITING: usize = 128;
const MAX_WAITING_BYTES: usize = 16 << 20;
/// Copying a shorter file region costs less than the system calls that send it apart.
const SHORTEST_SENDFILE: usize = 16 << 10;
/// The most of one answer's regions that is copied before it is sent.
const MAX_COPIED_BYTES: usize = 256 << 10;

/// An answer that is ready, or will be.
pub enum Answer<'a> {
    Now(Response),
    /// Its request's time runs until then.
    Later(BoxFuture<'static, Response>, Option<Stopwatch<'a>>),
}

/// Its work goes on only while one of its futures is polled. Any of them may be dropped without loss.
pub struct Outbox<'a, W> {
    writer: Writer<'a, W>,
    /// Each with the size of its request.
    waiting: VecDeque<(Answer<'a>, usize)>,
    waiting_bytes: usize,
    sending: Option<BoxFuture<'a, io::Result<()>>>,
    failure: Option<io::Error>,
    muted_until: Option<Instant>,
}

#[derive(Clone)]
struct Writer<'a, W> {
    sender: W,
    network: &'a Network,
    activity: &'a Activity<'a>,
}

impl<'a, W: Sender> Outbox<'a, W> {
    pub fn new(sender: W, network: &'a Network, activity: &'a Activity<'a>) -> Self {
        let writer = Writer { sender, network, activity };
        Self { writer, waiting: VecDeque::new(), waiting_bytes: 0, sending: None, failure: None, muted_until: None }
    }

    pub fn push(&mut self, answer: Answer<'a>, request_bytes: usize) {
        self.waiting_bytes += request_bytes;
        self.waiting.push_back((answer, request_bytes));
    }

    /// Ends when every answer has been sent.
    pub async fn flush(&mut self) -> io::Result<()> {
        poll_fn(|context| self.poll_send(context)).await
    }

    /// Ends when another request may be taken: there is room for its answer, and no throttle is running (KIP-219).
    pub async fn room(&mut self) -> io::Result<()> {
        let has_room = |outbox: &Self| outbox.waiting.len() < MAX_WAITING && outbox.waiting_bytes < MAX_WAITING_BYTES;
        if !has_room(self) {
            poll_fn(|context| match self.poll_send(context) {
                Poll::Pending if has_room(self) => Poll::Ready(Ok(())),
                sent => sent,
            })
            .await?;
        }
        while let Some(deadline) = self.muted_until.take() {
            self.before(self.writer.network.runtime.sleep_until(deadline)).await?;
        }
        Ok(())
    }

    /// Sends what is ready, and goes on sending until `work` ends. If sending fails, `work` is dropped.
    pub async fn before<T>(&mut self, work: impl Future<Output = T>) -> io::Result<T> {
        let mut work = pin!(work);
        poll_fn(|context| match self.poll_send(context) {
            Poll::Ready(Err(error)) => Poll::Ready(Err(error)),
            _ => work.as_mut().poll(context).map(Ok),
        })
        .await
    }

    /// Runs `work` to its end, and sends only if it has to wait. A failure to send is kept for the next call.
    pub async fn behind<T>(&mut self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        poll_fn(|context| {
            let done = work.as_mut().poll(context);
            if done.is_pending()
                && let Poll::Ready(Err(error)) = self.poll_send(context)
            {
                self.failure = Some(error);
            }
            done
        })
        .await
    }

    fn poll_send(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        if let Some(error) = self.failure.take() {
            return Poll::Ready(Err(error));
        }
        loop {
            if let Some(sending) = &mut self.sending {
                let sent = ready!(sending.poll_unpin(context));
                self.sending = None;
                sent?;
            }
            let ready: Vec<Response> = std::iter::from_fn(|| self.next_ready(context)).collect();
            if ready.is_empty() {
                return if self.waiting.is_empty() { Poll::Ready(Ok(())) } else { Poll::Pending };
            }
            self.sending = Some(Box::pin(self.writer.clone().send(ready)));
        }
    }

    fn next_ready(&mut self, context: &mut Context<'_>) -> Option<Response> {
        let (answer, request_bytes) = self.waiting.pop_front()?;
        let response = match answer {
            Answer::Now(response) => response,
            Answer::Later(mut later, stopwatch) => match later.poll_unpin(context) {
                Poll::Ready(response) => response,
                Poll::Pending => {
                    self.waiting.push_front((Answer::Later(later, stopwatch), request_bytes));
                    return None;
                }
            },
        };
        self.waiting_bytes -= request_bytes;
        if !response.throttle.is_zero() {
            self.muted_until = self.muted_until.max(Some(self.writer.network.runtime.now() + response.throttle));
        }
        Some(response)
    }
}

impl<W: Sender> Writer<'_, W> {
    async fn send(self, responses: Vec<Response>) -> io::Result<()> {
        let (mut gathered, mut copied, mut is_corked) = (Vec::new(), 0, false);
        let longest_copy = if self.sender.encrypts() { MAX_COPIED_BYTES } else { SHORTEST_SENDFILE };
        for Response { frame, cold, .. } in responses {
            let size = i32::try_from(frame.len()).map_err(|_| io::Error::other("an answer is larger than 2 GiB"))?;
            gathered.push(Bytes::copy_from_slice(&size.to_be_bytes()));
            for part in frame.parts.into_iter().filter(|part| !part.is_empty()) {
                let region = match part {
                    Records::Memory(bytes) => {
                        gathered.push(bytes);
                        continue;
                    }
                    Records::File(region) => region,
                };
                let is_short = !cold && region.len < longest_copy;
                if is_short && let Some(bytes) = self.sender.read_cached(&region)? {
                    copied += region.len;
                    if copied > MAX_COPIED_BYTES {
                        self.send_gathered(&mut gathered).await?;
                        copied = region.len;
                    }
                    gathered.push(bytes);
                    continue;
                }
                if !std::mem::replace(&mut is_corked, true) {
                    self.sender.cork(true)?;
                }
                self.send_gathered(&mut gathered).await?;
                let cold = cold || is_short || !self.sender.is_cached(&region);
                self.send_file(region, cold).await?;
            }
        }
        self.send_gathered(&mut gathered).await?;
        if is_corked { self.sender.cork(false) } else { Ok(()) }
    }

    async fn send_gathered(&self, gathered: &mut Vec<Bytes>) -> io::Result<()> {
        self.sender.send_bytes(gathered).await?;
        self.count(gathered.drain(..).map(|bytes| bytes.len()).sum());
        Ok(())
    }

    async fn send_file(&self, mut region: FileRegion, cold: bool) -> io::Result<()> {
        while region.len > 0 {
            let sent = self.sender.send_file(&region, cold).await?;
            region.position += sent as u64;
            region.len -= sent;
            self.count(sent);
        }
        Ok(())
    }

    fn count(&self, sent: usize) {
        self.activity.note();
        self.network.traffic.sent_bytes.inc_by(sent as u64);
    }
}
