//! Runs the shards of a coordinator: one task for each partition of its internal topic that this broker leads.

mod backlog;
mod committed;
mod driver;
mod find;
mod load;
mod read;

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use bytes::Bytes;
use futures::channel::oneshot;
use kraftd_config::broker::OFFSETS_COMMIT_TIMEOUT_MS;
use kraftd_coordinator::runtime::{Shard, partition_for};
use kraftd_log::TransactionCheck;
use kraftd_metadata::Image;
use kraftd_wire::{ErrorCode, LeaderEpoch, Now, Uuid, millis};
use tokio::sync::mpsc;

use crate::broker::Broker;
use crate::host::Lane;
use crate::race::unless;
use crate::shared::Shared;
use crate::signal::Signal;

pub use find::find_coordinator;
pub use read::Refresh;

use committed::Read;
use driver::{Done, Driver, Job, Status};

/// How many operations may wait for one shard.
const QUEUE_LENGTH: usize = 1024;
/// How long an operation waits for a load to end. Most take less, and a client's retry would cost more.
const LOAD_PATIENCE: Duration = Duration::from_millis(500);

/// A kind of coordinator.
pub trait Coordinator: Sized + 'static {
    type Shard: Shard;
    const TOPIC: &'static str;
    /// Whether an effect is of no use once its client has given up.
    const EFFECTS_ARE_ANSWERS: bool;

    /// The broker's shards of this kind.
    fn shards(broker: &Broker) -> &Shards<Self>;

    /// An empty shard, to be loaded.
    fn new_shard(broker: &Arc<Broker>) -> Self::Shard;

    /// Carries out an effect, now that the records before it are committed. It must not block.
    fn release(broker: &Arc<Broker>, term: Term, effect: <Self::Shard as Shard>::Effect);
}

/// One leadership of one partition of an internal topic.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Term {
    pub topic_id: Uuid,
    pub partition: i32,
    pub leader_epoch: LeaderEpoch,
}

/// A batch that the log may refuse because of its producer.
pub struct ProducerWrite {
    pub batch: Bytes,
    pub check: TransactionCheck,
}

/// What an operation asks of the driver, besides its result.
enum Then {
    AwaitCommit,
    AwaitCommitFor(Duration),
    ReplyAtOnce,
    Append(ProducerWrite),
}

/// A shard's task, which ends when this is dropped.
struct Running<C: Coordinator> {
    term: Term,
    jobs: mpsc::Sender<Job<C::Shard>>,
    reads: mpsc::Sender<Read<C::Shard>>,
    status: Arc<Signal<Status>>,
    _stop: oneshot::Sender<()>,
}

/// The shards that a broker has of one coordinator.
pub struct Shards<C: Coordinator> {
    shared: Arc<Shared>,
    /// How long an answer may wait for the log.
    commit_timeout: Duration,
    /// Replaced only by the task that follows the metadata.
    running: ArcSwap<BTreeMap<i32, Arc<Running<C>>>>,
}

impl<C: Coordinator> Shards<C> {
    pub fn new(shared: &Arc<Shared>) -> Self {
        let commit_timeout = millis(shared.config.settings.get(OFFSETS_COMMIT_TIMEOUT_MS));
        Self { shared: shared.clone(), commit_timeout, running: ArcSwap::default() }
    }

    /// From now on, loads a shard when the broker comes to lead its partition, and drops it when that ends.
    pub fn start(broker: &Arc<Broker>) {
        let broker = broker.clone();
        broker.shared.clone().spawn(Lane::Data, async move {
            let mut seen = broker.signals.applied.get();
            C::shards(&broker).follow(&broker, &seen.image);
            loop {
                let next = broker.signals.applied.changed_from(&seen).await;
                // A change of the minimum ISR can let a shard write again.
                if next.image.topics_changed_since(&seen.image).next().is_some()
                    || next.image.configs_changed_since(&seen.image).next().is_some()
                {
                    C::shards(&broker).follow(&broker, &next.image);
                }
                seen = next;
            }
        });
    }

    fn follow(&self, broker: &Arc<Broker>, image: &Image) {
        let led = image.topic(C::TOPIC).into_iter().flat_map(|topic| {
            let led = topic.partitions().filter(|(_, partition)| partition.leader == self.shared.id);
            led.map(|(index, it)| (index, Term { topic_id: topic.id, partition: index, leader_epoch: it.leader_epoch }))
        });
        let led: BTreeMap<i32, Term> = led.collect();
        let mut running = BTreeMap::clone(&self.running.load());
        running.retain(|index, shard| led.get(index) == Some(&shard.term));
        for (index, term) in led {
            let shard = running.entry(index).or_insert_with(|| Arc::new(Self::spawn(broker, term)));
            // A shard looks at the image before each job, so one with a full queue needs no call.
            _ = shard.jobs.try_send(Box::new(|_, _| None));
        }
        self.running.store(Arc::new(running));
    }

    fn spawn(broker: &Arc<Broker>, term: Term) -> Running<C> {
        let (jobs, queue) = mpsc::channel(QUEUE_LENGTH);
        let (stop, stopped) = oneshot::channel();
        let (reads, read_queue) = mpsc::channel(QUEUE_LENGTH);
        let status = Arc::new(Signal::new(Status::Loading));
        let driver = Driver::<C>::run(broker.clone(), term, queue, status.clone());
        let run = futures::future::join(driver, committed::serve::<C>(broker.clone(), term, read_queue));
        broker.shared.spawn(Lane::Data, async { _ = unless(stopped, run).await });
        Running { term, jobs, reads, status, _stop: stop }
    }

    /// The partition that holds `key`, if the topic exists.
    pub fn partition_of(&self, key: &str) -> Result<i32, ErrorCode> {
        let count = self.shared.metadata.peek().image.topic(C::TOPIC).map(|topic| topic.partition_count());
        count.map(|count| partition_for(key, count)).ok_or(ErrorCode::NOT_COORDINATOR)
    }

    /// Runs `operation` on the shard that holds `key`, and gives its result once all that it could see is committed.
    ///
    /// The errors are NOT_COORDINATOR, COORDINATOR_LOAD_IN_PROGRESS and COORDINATOR_NOT_AVAILABLE. As with any write
    /// that fails, the operation may have taken effect all the same.
    pub async fn run<R: Send + 'static>(
        &self,
        key: &str,
        operation: impl FnOnce(&mut C::Shard, Now) -> R + Send + 'static,
    ) -> Result<R, ErrorCode> {
        self.run_on(self.partition_of(key)?, operation).await
    }

    /// As [`Shards::run`], by partition.
    pub async fn run_on<R: Send + 'static>(
        &self,
        partition: i32,
        operation: impl FnOnce(&mut C::Shard, Now) -> R + Send + 'static,
    ) -> Result<R, ErrorCode> {
        self.submit(partition, |shard, now| (operation(shard, now), Then::AwaitCommit)).await
    }

    /// As [`Shards::run`], but a refusal is given at once.
    pub async fn try_run<R: Send + 'static, E: From<ErrorCode> + Send + 'static>(
        &self,
        key: &str,
        operation: impl FnOnce(&mut C::Shard, Now) -> Result<R, E> + Send + 'static,
    ) -> Result<R, E> {
        let tried = self.submit(self.partition_of(key)?, |shard, now| match operation(shard, now) {
            Ok(result) => (Ok(result), Then::AwaitCommit),
            Err(refusal) => (Err(refusal), Then::ReplyAtOnce),
        });
        tried.await?
    }

    /// As [`Shards::run`], but `operation` says whether its result waits for the log, and for how long. That is never
    /// less than the commit timeout.
    pub async fn run_judged<R: Send + 'static>(
        &self,
        key: &str,
        operation: impl FnOnce(&mut C::Shard, Now) -> (R, Option<Duration>) + Send + 'static,
    ) -> Result<R, ErrorCode> {
        let judged = self.submit(self.partition_of(key)?, |shard, now| {
            let (result, patience) = operation(shard, now);
            (result, patience.map_or(Then::ReplyAtOnce, Then::AwaitCommitFor))
        });
        judged.await
    }

    /// Appends the batch that `prepare` gives, if any, replays it into the shard, and waits for it to be committed.
    /// A refusal by the log is passed on, and leaves the shard as it is.
    pub async fn append_on(
        &self,
        partition: i32,
        prepare: impl FnOnce(&mut C::Shard, Now) -> Result<Option<ProducerWrite>, ErrorCode> + Send + 'static,
    ) -> Result<(), ErrorCode> {
        let prepared = self.submit(partition, |shard, now| match prepare(shard, now) {
            Ok(write) => (Ok(()), write.map_or(Then::AwaitCommit, Then::Append)),
            Err(code) => (Err(code), Then::ReplyAtOnce),
        });
        prepared.await?
    }

    async fn submit<R: Send + 'static>(
        &self,
        partition: i32,
        operation: impl FnOnce(&mut C::Shard, Now) -> (R, Then) + Send + 'static,
    ) -> Result<R, ErrorCode> {
        let shard = self.running.load().get(&partition).map(|shard| (shard.jobs.clone(), shard.status.clone()));
        let (jobs, status) = shard.ok_or(ErrorCode::NOT_COORDINATOR)?;
        let loaded =
            self.shared.until(self.shared.after(LOAD_PATIENCE), status.wait_until(|it| **it != Status::Loading));
        loaded.await.ok_or(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS)?;

        let ((reply, result), (extend, mut extension)) = (oneshot::channel(), oneshot::channel());
        let job: Job<C::Shard> = Box::new(move |shard, now| {
            // A caller that has given up has told its client to try again, and this must not come after that try.
            if reply.is_canceled() {
                return None;
            }
            let (value, write) = match operation(shard, now) {
                (value, Then::AwaitCommit) => (value, None),
                (value, Then::AwaitCommitFor(patience)) => {
                    _ = extend.send(now.instant + patience);
                    (value, None)
                }
                (value, Then::Append(write)) => (value, Some(write)),
                (value, Then::ReplyAtOnce) => {
                    _ = reply.send(Ok(value));
                    return None;
                }
            };
            Some(Done { write, reply: Box::new((value, reply)) })
        });
        let mut answered = pin!(async {
            jobs.send(job).await.map_err(|_| ErrorCode::NOT_COORDINATOR)?;
            result.await.unwrap_or(Err(ErrorCode::NOT_COORDINATOR))
        });
        let mut answer = self.shared.until(self.shared.after(self.commit_timeout), &mut answered).await;
        if answer.is_none()
            && let Ok(Some(deadline)) = extension.try_recv()
        {
            answer = self.shared.until(deadline, answered).await;
        }
        answer.unwrap_or(Err(ErrorCode::COORDINATOR_NOT_AVAILABLE))
    }
}
