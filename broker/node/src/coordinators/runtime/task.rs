//! The task of one shard: it loads the shard, and then does what the driver asks and tells it what happens.

use std::convert::Infallible;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use kraftd_coordinator::runtime::{Action, Driver, Limits, Loaded, ReloadPause, Replay, Shard};
use kraftd_log::{Log, TransactionCheck};
use kraftd_wire::{ErrorCode, Offset};
use tracing::{debug, info, warn};

use super::coordinator::{Coordinator, Term};
use super::inbox::{Inbox, Message, Status};
use super::log::{LeaderLog, LoadError, complete, with_log};
use crate::broker_signals::BrokerSignals;
use crate::race::{Winner, race};
use crate::replicas::{Partition, Replicas};
use crate::shared::{Metadata, Shared};

/// The most operations whose records go into one append.
const REQUESTS_PER_APPEND: usize = 256;
/// How often a load asks whether what it has read is committed.
const COMMIT_POLL: Duration = Duration::from_millis(20);

pub(super) struct Task<C: Coordinator> {
    pub shared: Arc<Shared>,
    pub signals: Arc<BrokerSignals>,
    pub replicas: Arc<Replicas>,
    pub coordinator: Arc<C>,
    pub commit_timeout: Duration,
    pub term: Term,
    pub inbox: Inbox<C::Shard>,
}

/// What lasts from one load to the next.
struct Serving<S: Shard> {
    driver: Driver<S, TransactionCheck>,
    log: LeaderLog,
    /// The last that the driver was given.
    metadata: Arc<Metadata>,
    /// The replay of the second copy, while the driver waits for it.
    catch_up: Option<BoxFuture<'static, Result<Replay<S>, LoadError>>>,
}

enum Input<S> {
    HighWatermark(Result<Offset, ErrorCode>),
    Copy(Result<Replay<S>, LoadError>),
    Messages,
    InboxClosed,
    Deadline,
}

impl<C: Coordinator> Task<C> {
    const TOPIC: &'static str = C::Shard::TOPIC;

    /// Serves the shard, and loads it anew whenever the log refuses its records. It runs until it is dropped.
    pub async fn run(mut self) {
        let partition = self.term.partition;
        let mut pause = ReloadPause::default();
        loop {
            let started = self.shared.now().instant;
            match self.load().await {
                Ok(mut serving) => {
                    pause = ReloadPause::after_load(self.shared.now().instant - started);
                    self.inbox.status.set(Status::Serving);
                    let Err(code) = self.serve(&mut serving).await;
                    self.inbox.status.set(Status::Loading);
                    info!(topic = Self::TOPIC, partition, %code, "a write failed; loading the shard again");
                    serving.driver.fail(code);
                }
                Err(error) => {
                    warn!(topic = Self::TOPIC, partition, "cannot load the coordinator's shard: {error}");
                    pause = pause.after_failed_load();
                }
            }
            self.shared.sleep(pause.duration()).await;
        }
    }

    async fn load(&self) -> Result<Serving<C::Shard>, LoadError> {
        let Term { partition: index, leader_epoch, .. } = self.term;
        let partition = self.replicas.get(Self::TOPIC, index).ok_or(LoadError::Offline)?;
        let empty = self.coordinator.new_shard();
        let commit_timeout = self.commit_timeout;
        let begin = move |log: &mut Log| {
            let limits = Limits { max_batch_bytes: log.settings().rules.max_batch_bytes, commit_timeout };
            (Replay::new(empty, log.high_watermark(), log.end_offset()), limits)
        };
        let (replay, limits) = with_log(&partition, begin).await?;
        let replay = complete(replay, partition.clone()).await?;
        let mut loaded = Loaded::new(replay, self.shared.after(commit_timeout));
        let high_watermark = self.wait_until_it_may_serve(&mut loaded, &partition).await?;

        let mut log = LeaderLog::new(partition, leader_epoch);
        if high_watermark < loaded.end() {
            warn!(topic = Self::TOPIC, partition = index, "the coordinator starts below its minimum ISR");
            log.watch(loaded.end());
        }
        let metadata = self.signals.applied.get();
        let coordinator = self.coordinator.clone();
        let driver = Driver::new(
            loaded,
            high_watermark,
            log.partition.is_under_min_isr(),
            &metadata.image,
            limits,
            move || coordinator.new_shard(),
            self.shared.now(),
        );
        debug!(topic = Self::TOPIC, partition = index, epoch = %leader_epoch, "loaded the coordinator's shard");
        Ok(Serving { driver, log, metadata, catch_up: None })
    }

    /// Gives the high watermark at which it may. The borrow is mutable only because a shard is not `Sync`.
    async fn wait_until_it_may_serve(
        &self,
        loaded: &mut Loaded<C::Shard>,
        partition: &Arc<Partition>,
    ) -> Result<Offset, LoadError> {
        loop {
            let high_watermark = with_log(partition, |log| log.high_watermark()).await?;
            if loaded.may_serve(high_watermark, partition.is_under_min_isr(), self.shared.now().instant) {
                return Ok(high_watermark);
            }
            self.shared.sleep(COMMIT_POLL).await;
        }
    }

    async fn serve(&mut self, serving: &mut Serving<C::Shard>) -> Result<Infallible, ErrorCode> {
        let mut arrived = Vec::new();
        loop {
            self.act(serving).await?;
            let input = self.next_input(serving, &mut arrived).await;
            let now = self.shared.now();
            self.observe(serving);
            match input {
                Input::HighWatermark(reached) => serving.driver.handle_high_watermark(reached?),
                Input::Copy(Ok(replay)) => serving.driver.handle_copy(Some(replay), now),
                Input::Copy(Err(error)) => {
                    warn!(
                        topic = Self::TOPIC,
                        partition = self.term.partition,
                        "cannot read what is committed: {error}"
                    );
                    serving.driver.handle_copy(None, now);
                }
                Input::Messages => {
                    for message in arrived.drain(..) {
                        if let Message::Request(request) = message {
                            serving.driver.handle_request(request, now);
                        }
                    }
                }
                // Leadership has moved.
                Input::InboxClosed => return Err(ErrorCode::NOT_LEADER_OR_FOLLOWER),
                Input::Deadline => {}
            }
            // After any input, since a busy shard never gets to wait for its timer.
            serving.driver.handle_timeout();
        }
    }

    /// Does all that the driver asks for.
    async fn act(&self, serving: &mut Serving<C::Shard>) -> Result<(), ErrorCode> {
        while let Some(action) = serving.driver.poll(self.shared.now()) {
            match action {
                Action::Append(append) => {
                    let result = serving.log.append(append).await;
                    serving.driver.handle_append(result, self.shared.now())?;
                    self.observe(serving);
                }
                Action::Effect(effect) => self.coordinator.carry_out(effect, self.term),
                Action::CatchUp(replay) => {
                    serving.catch_up = Some(Box::pin(complete(replay, serving.log.partition.clone())));
                }
            }
        }
        Ok(())
    }

    /// Tells the driver what may have changed during a wait.
    fn observe(&self, serving: &mut Serving<C::Shard>) {
        serving.driver.handle_isr(serving.log.partition.is_under_min_isr());
        let applied = self.signals.applied.peek();
        if !Arc::ptr_eq(&applied, &serving.metadata) {
            serving.metadata = Arc::clone(&applied);
            serving.driver.handle_image(&applied.image);
        }
    }

    async fn next_input(
        &mut self,
        serving: &mut Serving<C::Shard>,
        arrived: &mut Vec<Message<C::Shard>>,
    ) -> Input<C::Shard> {
        let deadline = serving.driver.next_deadline();
        let catch_up = &mut serving.catch_up;
        let copy = async {
            let Some(replay) = catch_up else { return pending().await };
            let result = replay.await;
            *catch_up = None;
            result
        };
        let messages = self.inbox.messages.recv_many(arrived, REQUESTS_PER_APPEND);
        match self.shared.until(deadline, race(serving.log.next_high_watermark(), race(copy, messages))).await {
            Some(Winner::First(reached)) => Input::HighWatermark(reached),
            Some(Winner::Second(Winner::First(copy))) => Input::Copy(copy),
            Some(Winner::Second(Winner::Second(0))) => Input::InboxClosed,
            Some(Winner::Second(Winner::Second(_))) => Input::Messages,
            None => Input::Deadline,
        }
    }
}
