//! Plays the node for a driver: its log, its clock and its callers.

use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use kraftd_metadata::Image;
use kraftd_wire::batch::ValidBatch;
use kraftd_wire::{ErrorCode, Instant, LeaderEpoch, Now, Offset};

use super::toy::{Counters, Reached};
use crate::runtime::{
    Action, Append, AppendError, Driver, Limits, Loaded, Outcome, Replay, ReplyTo, Request, Shard, Unreadable, View,
};

pub const COMMIT_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_BATCH_BYTES: usize = 1000;

/// What the log says to a producer's batch.
pub type Verdict = Result<(), ErrorCode>;

#[derive(Default)]
pub struct Log {
    /// Each with the offset after it.
    pub batches: Vec<(Offset, Vec<u8>)>,
    pub high_watermark: Offset,
    pub fault: Option<AppendError>,
}

impl Log {
    pub fn end(&self) -> Offset {
        self.batches.last().map_or(Offset(0), |(end, _)| *end)
    }

    fn append(&mut self, append: Append<Verdict>) -> Result<Offset, AppendError> {
        self.fault.map_or(Ok(()), Err)?;
        append.check.transpose().map_err(AppendError::Refused)?;
        let mut batch = ValidBatch::trusted(append.batch).unwrap();
        batch.assign(self.end(), LeaderEpoch(0));
        self.batches.push((batch.header().next_offset(), batch.parts().concat()));
        Ok(self.end())
    }

    /// Reads two batches at a time.
    pub fn complete<S: Shard>(&self, mut replay: Replay<S>) -> Result<Replay<S>, Unreadable> {
        while let Some(next) = replay.next_offset() {
            let chunk = self.batches.iter().filter(|(end, _)| *end > next).take(2);
            replay.handle_batches(&Vec::from_iter(chunk.flat_map(|(_, bytes)| bytes).copied()))?;
        }
        Ok(replay)
    }

    pub fn load<S: Shard + Default>(&self, now: Now) -> Result<Loaded<S>, Unreadable> {
        let replay = self.complete(Replay::new(S::default(), self.high_watermark, self.end()))?;
        Ok(Loaded::new(replay, now.instant + COMMIT_TIMEOUT))
    }
}

struct Mailbox<R> {
    answer: Option<Result<R, ErrorCode>>,
    deadline: Option<Instant>,
}

/// Dropping it is giving up.
pub struct Caller<R>(Arc<Mutex<Mailbox<R>>>);

impl<R: Clone> Caller<R> {
    fn new() -> (Self, Address<R>) {
        let mailbox = Arc::new(Mutex::new(Mailbox { answer: None, deadline: None }));
        let address = Address(Arc::downgrade(&mailbox));
        (Self(mailbox), address)
    }

    pub fn answer(&self) -> Option<Result<R, ErrorCode>> {
        self.0.lock().unwrap().answer.clone()
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.0.lock().unwrap().deadline
    }
}

struct Address<R>(Weak<Mutex<Mailbox<R>>>);

impl<R: Send + 'static> ReplyTo<R> for Address<R> {
    fn is_waiting(&self) -> bool {
        self.0.strong_count() > 0
    }

    fn wait_until(&mut self, deadline: Instant) {
        self.0.upgrade().unwrap().lock().unwrap().deadline = Some(deadline);
    }

    fn send(self, answer: Result<R, ErrorCode>) {
        if let Some(mailbox) = self.0.upgrade() {
            mailbox.lock().unwrap().answer = Some(answer);
        }
    }
}

pub struct Bench<const DROPS_EFFECTS: bool = false> {
    pub driver: Driver<Counters<DROPS_EFFECTS>, Verdict>,
    pub log: Log,
    pub now: Now,
    pub effects: Vec<i64>,
    /// The second copy, while the driver waits for it.
    pub catching_up: Option<Replay<Counters<DROPS_EFFECTS>>>,
    /// Why the driver has asked to be dropped.
    pub failure: Option<ErrorCode>,
}

impl Bench {
    pub fn new() -> Self {
        Self::on(Log::default())
    }
}

impl<const DROPS_EFFECTS: bool> Bench<DROPS_EFFECTS> {
    /// A coordinator that has just loaded `log`.
    pub fn on(log: Log) -> Self {
        let now = Now::default();
        let loaded = log.load(now).unwrap();
        let limits = Limits { max_batch_bytes: MAX_BATCH_BYTES, commit_timeout: COMMIT_TIMEOUT };
        let driver = Driver::new(loaded, log.high_watermark, false, &Image::default(), limits, Counters::default, now);
        Self { driver, log, now, effects: Vec::new(), catching_up: None, failure: None }
    }

    pub fn poll(&mut self) {
        while self.failure.is_none()
            && let Some(action) = self.driver.poll(self.now)
        {
            match action {
                Action::Append(append) => {
                    self.failure = self.driver.handle_append(self.log.append(append), self.now).err();
                }
                Action::Effect(Reached(count)) => self.effects.push(count),
                Action::CatchUp(replay) => assert!(self.catching_up.replace(replay).is_none(), "one copy at a time"),
            }
        }
    }

    /// Hands an operation in, and does not poll.
    pub fn queue<R: Clone + Send + 'static>(
        &mut self,
        operation: impl FnOnce(&mut Counters<DROPS_EFFECTS>, Now) -> Outcome<R, Verdict> + Send + 'static,
    ) -> Caller<R> {
        let (caller, address) = Caller::new();
        self.driver.handle_request(Request::run(operation, address), self.now);
        caller
    }

    pub fn run<R: Clone + Send + 'static>(
        &mut self,
        operation: impl FnOnce(&mut Counters<DROPS_EFFECTS>, Now) -> Outcome<R, Verdict> + Send + 'static,
    ) -> Caller<R> {
        let caller = self.queue(operation);
        self.poll();
        caller
    }

    pub fn increment(&mut self, name: &'static str) -> Caller<i64> {
        self.run(move |counters, _| Outcome::OnceCommitted(counters.increment(name)))
    }

    /// Looks at the live shard.
    pub fn peek<R: Clone + Send + 'static>(
        &mut self,
        look: impl FnOnce(&Counters<DROPS_EFFECTS>) -> R + Send + 'static,
    ) -> R {
        self.run(|counters, _| Outcome::AtOnce(look(counters))).answer().unwrap().unwrap()
    }

    pub fn read(&mut self, name: &'static str, view: View<Counters<DROPS_EFFECTS>, i64>) -> Caller<i64> {
        let (caller, address) = Caller::new();
        let request = Request::read(view, move |counters, _| counters.get(name), address);
        self.driver.handle_request(request, self.now);
        self.poll();
        caller
    }

    pub fn commit_below(&mut self, offset: i64) {
        self.log.high_watermark = Offset(offset);
        self.driver.handle_high_watermark(Offset(offset));
        self.poll();
    }

    pub fn commit(&mut self) {
        self.commit_below(self.log.end().0);
    }

    pub fn catch_up(&mut self) {
        let replay = self.catching_up.take().expect("the driver has asked for a copy");
        self.driver.handle_copy(self.log.complete(replay).ok(), self.now);
        self.poll();
    }

    /// Wakes the driver only when it asks for that.
    pub fn wait(&mut self, duration: Duration) {
        let end = self.now + duration;
        while self.driver.next_deadline() <= end.instant {
            self.now = self.now + (self.driver.next_deadline() - self.now.instant);
            self.driver.handle_timeout();
            self.poll();
            assert!(self.driver.next_deadline() > self.now.instant, "the driver would spin");
        }
        self.now = end;
    }
}
