//! The task of one shard: it runs operations in turn, appends their records, and releases what is committed.
//!
//! Operations that queue up during one append share the next, and appends do not wait for earlier ones to commit.
//! The minimum ISR never refuses an append: a shard is told of it beforehand, so that nothing needs undoing.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use kraftd_coordinator::runtime::{LogState, Record, Round, STALL, Shard};
use kraftd_log::TransactionCheck;
use kraftd_wire::batch::{BatchBuilder, ValidBatch};
use kraftd_wire::{ErrorCode, Instant, LeaderEpoch, Now, Offset};
use tokio::sync::mpsc;

use crate::broker::Broker;
use crate::race::{Winner, race};
use crate::replicas::{Ack, Acks, Append, Partition};
use crate::shared::Metadata;
use crate::signal::Signal;

use super::backlog::{Backlog, Held, Reply};
use super::load::{Loaded, load, replay};
use super::{Coordinator, ProducerWrite, Term};

/// The most operations whose records go into one append.
const JOBS_PER_APPEND: usize = 256;
/// The shortest pause before a shard is loaded again.
const RELOAD_PAUSE: Duration = Duration::from_millis(200);
/// A load may have been slow only because it waited for a disk or for followers.
const LONGEST_RELOAD_PAUSE: Duration = Duration::from_secs(3);
/// Between two tries of an append that a full disk has refused.
const ROOM_PAUSE: Duration = Duration::from_millis(250);

/// An operation. It gives `None` if it leaves no one waiting.
pub(super) type Job<S> = Box<dyn FnOnce(&mut S, Now) -> Option<Done> + Send>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Status {
    Loading,
    Serving,
    /// An append has waited so long for its replicas that reads should not wait behind it.
    Stalled {
        /// Where the log ended when the shard was loaded.
        inherited: Offset,
        /// Whether all below that is known to be committed. Until then, any part of it may have been acknowledged.
        is_settled: bool,
    },
}

/// An operation that has run.
pub(super) struct Done {
    pub write: Option<ProducerWrite>,
    pub reply: Box<dyn Reply>,
}

pub(super) struct Driver<C: Coordinator> {
    broker: Arc<Broker>,
    term: Term,
    partition: Arc<Partition>,
    status: Arc<Signal<Status>>,
    shard: C::Shard,
    metadata: Arc<Metadata>,
    max_batch_bytes: usize,
    inherited: Offset,
    log: LogState,
    /// The records of each operation that is not yet appended.
    unwritten: Vec<Vec<Record>>,
    /// What those operations have left.
    unheld: Vec<Held<<C::Shard as Shard>::Effect>>,
    held: Backlog<<C::Shard as Shard>::Effect>,
}

impl<C: Coordinator> Driver<C> {
    /// Serves the shard, loading it anew whenever the log refuses its records. It runs until it is dropped.
    pub async fn run(
        broker: Arc<Broker>,
        term: Term,
        mut jobs: mpsc::Receiver<Job<C::Shard>>,
        status: Arc<Signal<Status>>,
    ) {
        let shared = &broker.shared;
        let mut pause = RELOAD_PAUSE;
        loop {
            let started = shared.now().instant;
            match Self::load(&broker, term, &status).await {
                Ok(mut driver) => {
                    // While writes keep failing, a large shard must not spend all its time loading.
                    pause = ((shared.now().instant - started) * 4).clamp(RELOAD_PAUSE, LONGEST_RELOAD_PAUSE);
                    status.set(Status::Serving);
                    let Err(code) = driver.serve(&mut jobs).await;
                    status.set(Status::Loading);
                    tracing::info!(topic = C::TOPIC, term.partition, %code, "a write failed; loading the shard again");
                    driver.fail(code);
                }
                Err(fault) => {
                    tracing::warn!(topic = C::TOPIC, term.partition, "cannot load the coordinator's shard: {fault}");
                    pause = (pause * 2).min(Duration::from_secs(30));
                }
            }
            shared.sleep(pause).await;
        }
    }

    async fn load(broker: &Arc<Broker>, term: Term, status: &Arc<Signal<Status>>) -> Result<Self, String> {
        let partition = broker.replicas.get(C::TOPIC, term.partition).ok_or("its log is offline")?;
        let timeout = C::shards(broker).commit_timeout;
        let Loaded { shard, end, is_committed, max_batch_bytes } =
            load(&broker.shared, &partition, C::new_shard(broker), timeout).await?;
        let mut driver = Self {
            broker: broker.clone(),
            term,
            partition,
            status: status.clone(),
            shard,
            metadata: broker.signals.applied.get(),
            max_batch_bytes,
            inherited: end,
            log: LogState { open: Round::INHERITED, ..LogState::default() },
            unwritten: Vec::new(),
            unheld: Vec::new(),
            held: Backlog::new(timeout * 2, C::EFFECTS_ARE_ANSWERS),
        };
        if is_committed {
            (driver.log.committed, driver.log.open) = (Round::INHERITED, Round::INHERITED.next());
        } else {
            tracing::warn!(topic = C::TOPIC, term.partition, "the coordinator starts below its minimum ISR");
            driver.close_round(driver.partition.committed_to(end));
        }
        let now = broker.shared.now();
        driver.update_log(now);
        driver.shard.activate(&driver.metadata.image, now);
        tracing::debug!(topic = C::TOPIC, term.partition, epoch = %term.leader_epoch, "loaded the coordinator's shard");
        Ok(driver)
    }

    async fn serve(&mut self, jobs: &mut mpsc::Receiver<Job<C::Shard>>) -> Result<std::convert::Infallible, ErrorCode> {
        let shared = self.broker.shared.clone();
        let mut arrived = Vec::new();
        loop {
            for job in arrived.drain(..) {
                self.run_job(job).await?;
            }
            // After the jobs, so that a heartbeat that has been waiting here saves its session.
            let now = shared.now();
            if self.shard.next_deadline().is_some_and(|deadline| deadline <= now.instant) {
                self.update_log(now);
                self.shard.expire(now);
            }
            self.flush().await?;
            self.release();

            let stalls_at = self.held.waiting_since().map_or(Instant::NEVER, |since| since + STALL);
            let (current, changes_at) =
                if stalls_at <= now.instant { (self.stalled(), Instant::NEVER) } else { (Status::Serving, stalls_at) };
            if **self.status.peek() != current {
                self.status.set(current);
            }
            let deadline = self.shard.next_deadline().unwrap_or(Instant::NEVER).min(changes_at);
            let event = race(self.held.next_commit(), jobs.recv_many(&mut arrived, JOBS_PER_APPEND));
            match shared.until(deadline, event).await {
                Some(Winner::First(round)) => {
                    self.log.committed = round?;
                    self.update_log(shared.now());
                    self.release();
                }
                // The queue is closed: leadership has moved.
                Some(Winner::Second(0)) => return Err(ErrorCode::NOT_LEADER_OR_FOLLOWER),
                Some(Winner::Second(_)) | None => {}
            }
        }
    }

    fn stalled(&self) -> Status {
        Status::Stalled { inherited: self.inherited, is_settled: self.log.committed >= Round::INHERITED }
    }

    async fn run_job(&mut self, job: Job<C::Shard>) -> Result<(), ErrorCode> {
        let now = self.broker.shared.now();
        let metadata = self.broker.signals.applied.get();
        self.update_log(now);
        if !Arc::ptr_eq(&metadata, &self.metadata) {
            self.shard.update_image(&metadata.image, now);
            self.metadata = metadata;
        }
        let done = job(&mut self.shard, now);
        self.collect();
        let Some(Done { write, reply }) = done else { return Ok(()) };
        let Some(ProducerWrite { batch, check }) = write else {
            self.unheld.push(Held::Reply(reply));
            return Ok(());
        };
        self.flush().await?;
        match self.append(batch.clone(), check).await {
            Ok(ack) => {
                self.close_round(ack);
                self.held.extend([Held::Reply(reply)], now.instant);
                replay(&mut self.shard, &batch, None).map_err(|_| ErrorCode::CORRUPT_MESSAGE)?;
            }
            Err(code) => reply.send(Err(coordinator_error(code).unwrap_or(code))),
        }
        Ok(())
    }

    fn update_log(&mut self, now: Now) {
        self.log.is_under_min_isr = self.partition.is_under_min_isr();
        self.shard.update_log(self.log, now);
    }

    /// Has all that follows wait for `ack`, with which the open round is committed.
    fn close_round(&mut self, ack: Ack) {
        self.held.extend([Held::Append(ack, self.log.open)], self.broker.shared.now().instant);
        self.log.open = self.log.open.next();
    }

    fn collect(&mut self) {
        let outbox = self.shard.take_outbox();
        self.unwritten.extend(Some(outbox.records).filter(|records| !records.is_empty()));
        self.unheld.extend(outbox.effects.into_iter().map(Held::Effect));
    }

    /// Appends what the shard has written, and puts what it has left behind those appends.
    async fn flush(&mut self) -> Result<(), ErrorCode> {
        self.collect();
        let operations = std::mem::take(&mut self.unwritten);
        let now = self.broker.shared.now();
        let mut last = None;
        for batch in pack(&operations, self.max_batch_bytes, now.unix_ms) {
            last = Some(self.append_when_there_is_room(batch).await?);
        }
        if let Some(ack) = last {
            self.close_round(ack);
        }
        self.held.extend(self.unheld.drain(..), now.instant);
        Ok(())
    }

    /// The shard has changed already, so the batch waits as it would for a slow disk. Loading the shard again would
    /// make no room, and would fail its reads.
    async fn append_when_there_is_room(&mut self, batch: Bytes) -> Result<Ack, ErrorCode> {
        loop {
            match self.append(batch.clone(), TransactionCheck::None).await {
                Err(ErrorCode::KAFKA_STORAGE_ERROR)
                    if self.partition.is_disk_full() && self.partition.dir().is_online() =>
                {
                    self.status.set(self.stalled());
                    self.broker.shared.sleep(ROOM_PAUSE).await;
                }
                outcome => return outcome,
            }
        }
    }

    async fn append(&mut self, batch: Bytes, transaction: TransactionCheck) -> Result<Ack, ErrorCode> {
        let batch = ValidBatch::trusted(batch).map_err(|error| error.code())?;
        let how = Append { acks: Acks::Committed, transaction, leader_epoch: Some(self.term.leader_epoch) };
        let written = self.partition.append(batch, how).await.map_err(|error| error.code)?;
        Ok(written.ack)
    }

    fn release(&mut self) {
        self.held.release(|effect| C::release(&self.broker, self.term, effect));
    }

    fn fail(mut self, code: ErrorCode) {
        self.held.extend(self.unheld, self.broker.shared.now().instant);
        self.held.fail(coordinator_error(code).unwrap_or(ErrorCode::COORDINATOR_NOT_AVAILABLE));
    }
}

/// What a client is told when the partition, and not the write itself, is at fault.
fn coordinator_error(code: ErrorCode) -> Option<ErrorCode> {
    match code {
        ErrorCode::NOT_LEADER_OR_FOLLOWER
        | ErrorCode::FENCED_LEADER_EPOCH
        | ErrorCode::UNKNOWN_LEADER_EPOCH
        | ErrorCode::KAFKA_STORAGE_ERROR => Some(ErrorCode::NOT_COORDINATOR),
        ErrorCode::UNKNOWN_TOPIC_OR_PARTITION => Some(ErrorCode::COORDINATOR_NOT_AVAILABLE),
        _ => None,
    }
}

/// Fills batches of up to `max_bytes`. One operation's records stay in one batch, and so last or are lost together,
/// unless no batch could hold them.
fn pack(operations: &[Vec<Record>], max_bytes: usize, now_ms: i64) -> Vec<Bytes> {
    let mut batches: Vec<BatchBuilder> = Vec::new();
    for records in operations {
        let whole: usize = records.iter().map(Record::size).sum();
        for (position, record) in records.iter().enumerate() {
            let needed = if position == 0 { whole } else { record.size() };
            if batches.last().is_none_or(|batch| batch.size() + needed > max_bytes) {
                batches.push(BatchBuilder::new(Offset(0), LeaderEpoch::NONE));
            }
            if let Some(batch) = batches.last_mut() {
                batch.push(now_ms, Some(&record.key), record.value.as_deref());
            }
        }
    }
    batches.into_iter().map(BatchBuilder::finish).collect()
}

#[cfg(test)]
mod tests {
    use kraftd_wire::batch::Batch;

    use super::*;

    #[test]
    fn an_operation_is_split_over_batches_only_if_it_exceeds_one() {
        let operation = |count| vec![Record { key: vec![0; 1000].into(), value: None }; count];
        let batches = pack(&[operation(1), operation(2), operation(2), operation(6)], 4500, 0);
        let counts: Vec<_> = batches.iter().map(|batch| Batch::parse(batch).unwrap().record_count()).collect();
        assert_eq!(counts, [3, 2, 4, 2]);
    }
}
