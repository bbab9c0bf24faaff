//! One loaded shard at work. The `handle_*` methods take input, and [`Driver::poll`] acts on it.

use std::collections::VecDeque;
use std::time::Duration;

use kraftd_metadata::Image;
use kraftd_wire::batch::{Batch, Scratch};
use kraftd_wire::{ErrorCode, Instant, Now, Offset};

use super::batches::{Fault, replay};
use super::held::Held;
use super::load::{Loaded, Replay};
use super::reads::{Reads, Stall};
use super::request::{Kind, Operation, Ran, Request};
use super::rounds::{LogState, Round, Rounds};
use super::shard::Shard;
use super::writer::{Append, AppendError, Progress, Writer};

#[derive(Debug, Clone, Copy)]
pub struct Limits {
    /// `max.message.bytes` of the topic.
    pub max_batch_bytes: usize,
    /// How long a caller waits for the log, unless it is asked to wait longer.
    pub commit_timeout: Duration,
}

/// What a driver needs done.
pub enum Action<S: Shard, Check> {
    /// Append the batch, and give the result to [`Driver::handle_append`].
    Append(Append<Check>),
    /// Carry it out: the records before it are committed.
    Effect(S::Effect),
    /// Complete the replay in the background, and give it to [`Driver::handle_copy`].
    CatchUp(Replay<S>),
}

/// Runs a shard's operations in turn, has their records appended, and releases what is committed.
///
/// After any input, call [`Driver::poll`] until it gives `None`. Then wait for more input, or for
/// [`Driver::next_deadline`].
pub struct Driver<S: Shard, Check> {
    shard: S,
    rounds: Rounds,
    operations: VecDeque<Box<dyn Operation<S, Check>>>,
    writer: Writer<Check>,
    held: Held<S::Effect>,
    reads: Reads<S>,
    /// As of the last poll.
    stall: Option<Stall>,
    image: Image,
    /// The shard hears of these three when it may next change.
    is_image_new: bool,
    shard_knows: LogState,
    may_expire: bool,
    /// No caller waits longer than this for an effect that is an answer.
    patience: Duration,
    next_pruning: Instant,
}

impl<S: Shard, Check> Driver<S, Check> {
    /// Takes a shard that [may serve](Loaded::may_serve), with the state of its log. `new_shard` makes an empty one.
    pub fn new(
        loaded: Loaded<S>,
        high_watermark: Offset,
        is_under_min_isr: bool,
        image: &Image,
        limits: Limits,
        new_shard: impl Fn() -> S + Send + 'static,
        now: Now,
    ) -> Self {
        let mut rounds = Rounds::new(loaded.end(), now.instant);
        rounds.commit_below(high_watermark);
        rounds.set_under_min_isr(is_under_min_isr);
        let mut driver = Self {
            shard: loaded.shard,
            shard_knows: rounds.log(),
            rounds,
            operations: VecDeque::new(),
            writer: Writer::new(limits.max_batch_bytes),
            held: Held::new(),
            reads: Reads::new(Box::new(new_shard)),
            stall: None,
            image: image.clone(),
            is_image_new: false,
            may_expire: false,
            patience: limits.commit_timeout * 2,
            next_pruning: Instant::ZERO,
        };
        driver.shard.update_log(driver.shard_knows, now);
        driver.shard.activate(image, now);
        driver.collect_outbox(now);
        driver
    }

    /// Operations that are handed in between two polls share an append. A read waits for none that has yet to run.
    pub fn handle_request(&mut self, request: Request<S, Check>, now: Now) {
        match request.0 {
            Kind::Run(operation) => self.operations.push_back(operation),
            Kind::Read(first_look) => {
                self.inform_shard(now);
                self.reads.push(first_look(&self.shard, now), &self.rounds);
            }
        }
    }

    /// Lets the shard act on its deadlines. It does so after the operations that were handed in before, so that a
    /// heartbeat that has been waiting saves its session.
    pub fn handle_timeout(&mut self) {
        self.may_expire = true;
    }

    pub fn handle_image(&mut self, image: &Image) {
        self.image = image.clone();
        self.is_image_new = true;
    }

    pub fn handle_isr(&mut self, is_under_min_isr: bool) {
        self.rounds.set_under_min_isr(is_under_min_isr);
    }

    /// All below `high_watermark` is committed, and this broker has led the partition since the load.
    pub fn handle_high_watermark(&mut self, high_watermark: Offset) {
        self.rounds.commit_below(high_watermark);
    }

    /// Ends an [`Action::Append`], with the offset after the batch. After an error the shard and its log differ: call
    /// [`Driver::fail`], and load it again.
    pub fn handle_append(&mut self, result: Result<Offset, AppendError>, now: Now) -> Result<(), ErrorCode> {
        if result == Err(AppendError::DiskFull) {
            // None runs until there is room, while their clients give up and ask again.
            self.operations.retain(|operation| operation.is_awaited());
        }
        match self.writer.handle_append(result, now.instant) {
            Progress::Unfinished => {}
            Progress::RecordsAppended { end } => self.rounds.close(end, now.instant),
            Progress::RecordsRefused(code) => return Err(code),
            Progress::ProducerAppended { end, batch, reply } => {
                self.rounds.note_write();
                self.rounds.close(end, now.instant);
                let round = self.rounds.last_written();
                self.held.push_reply(round, reply);
                self.replay_appended(&batch, round).map_err(|_| ErrorCode::CORRUPT_MESSAGE)?;
            }
            Progress::ProducerRefused { code, reply } => reply.send(Err(partition_fault(code).unwrap_or(code))),
        }
        Ok(())
    }

    /// Ends an [`Action::CatchUp`], with `None` if the log could not be read.
    pub fn handle_copy(&mut self, complete: Option<Replay<S>>, now: Now) {
        match complete {
            Some(replay) => self.reads.keep_copy(replay, now.instant),
            None => self.reads.give_up_copy(),
        }
    }

    /// Runs what can run, sends the answers that may leave, and gives the next thing to do.
    pub fn poll(&mut self, now: Now) -> Option<Action<S, Check>> {
        self.prune(now.instant);
        self.run_operations(now);
        if let Some(effect) = self.held.release(self.rounds.log()) {
            return Some(Action::Effect(effect));
        }
        if let Some(replay) = self.serve_reads(now) {
            return Some(Action::CatchUp(replay));
        }
        self.writer.poll(now).map(Action::Append)
    }

    /// When to call [`Driver::handle_timeout`] and poll, if no other input comes.
    pub fn next_deadline(&self) -> Instant {
        let for_writes = if self.writer.takes_records() { self.shard.next_deadline() } else { self.writer.retry_at() };
        let deadline = for_writes.unwrap_or(Instant::NEVER).min(self.reads.next_deadline());
        if self.stall.is_none() && !self.reads.is_empty() { deadline.min(self.rounds.stalls_at()) } else { deadline }
    }

    /// Drops the shard, because its log gave `code` for an append or for a commit.
    pub fn fail(self, code: ErrorCode) {
        let code = partition_fault(code).unwrap_or(ErrorCode::COORDINATOR_NOT_AVAILABLE);
        self.held.fail(code);
        self.reads.fail(code);
    }

    fn run_operations(&mut self, now: Now) {
        self.inform_shard(now);
        while self.writer.takes_records() {
            let Some(operation) = self.operations.pop_front() else { return self.expire(now) };
            // A caller that has given up has told its client to try again, and this must not come after that try.
            if operation.is_awaited() {
                self.run(operation, now);
            }
        }
    }

    fn run(&mut self, operation: Box<dyn Operation<S, Check>>, now: Now) {
        let ran = operation.run(&mut self.shard, now);
        self.collect_outbox(now);
        match ran {
            Some(Ran { reply, write: None }) => self.held.push_reply(self.rounds.last_written(), reply),
            Some(Ran { reply, write: Some(write) }) => self.writer.push_for_producer(write, reply),
            None => {}
        }
    }

    fn expire(&mut self, now: Now) {
        let is_due = self.shard.next_deadline().is_some_and(|deadline| deadline <= now.instant);
        if std::mem::take(&mut self.may_expire) && is_due {
            self.shard.expire(now);
            self.collect_outbox(now);
        }
    }

    /// Tells the shard what is new of its log and the cluster, if it may change now. Either can make it write.
    fn inform_shard(&mut self, now: Now) {
        if !self.writer.takes_records() {
            return;
        }
        if self.shard_knows != self.rounds.log() {
            self.shard_knows = self.rounds.log();
            self.shard.update_log(self.shard_knows, now);
        }
        if std::mem::take(&mut self.is_image_new) {
            self.shard.update_image(&self.image, now);
        }
        self.collect_outbox(now);
    }

    fn collect_outbox(&mut self, now: Now) {
        let outbox = self.shard.take_outbox();
        if !outbox.records.is_empty() {
            self.rounds.note_write();
            self.writer.push_records(outbox.records);
        }
        let useless_at = if S::EFFECTS_ARE_ANSWERS { now.instant + self.patience } else { Instant::NEVER };
        for effect in outbox.effects {
            self.held.push_effect(self.rounds.last_written(), effect, useless_at);
        }
    }

    fn replay_appended(&mut self, batch: &[u8], round: Round) -> Result<(), Fault> {
        replay(&mut self.shard, Batch::parse(batch)?, round, &mut Scratch::default())
    }

    fn serve_reads(&mut self, now: Now) -> Option<Replay<S>> {
        self.reads.release(&self.rounds);
        self.reads.expire(now.instant);
        self.stall = match self.writer.retry_at() {
            Some(_) => Some(Stall::FullDisk),
            None => (self.rounds.stalls_at() <= now.instant).then_some(Stall::Replicas),
        };
        self.reads.serve_around(self.stall?, &self.rounds, &self.shard, &self.image, now)
    }

    /// A round can wait for as long as an outage lasts, while clients give up and ask again.
    fn prune(&mut self, now: Instant) {
        if self.next_pruning <= now {
            self.next_pruning = now + self.patience;
            self.held.prune(now);
            self.reads.prune();
        }
    }
}

/// What a client is told when the partition, and not the write itself, is at fault.
fn partition_fault(code: ErrorCode) -> Option<ErrorCode> {
    match code {
        ErrorCode::NOT_LEADER_OR_FOLLOWER
        | ErrorCode::FENCED_LEADER_EPOCH
        | ErrorCode::UNKNOWN_LEADER_EPOCH
        | ErrorCode::KAFKA_STORAGE_ERROR => Some(ErrorCode::NOT_COORDINATOR),
        ErrorCode::UNKNOWN_TOPIC_OR_PARTITION => Some(ErrorCode::COORDINATOR_NOT_AVAILABLE),
        _ => None,
    }
}
