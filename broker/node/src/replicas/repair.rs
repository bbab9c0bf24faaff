//! Carrying out the repair of a replica that is damaged or stale. [`kraftd_replication::repair`] decides each step.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use kraftd_config::{broker as key, topic};
use kraftd_log::{Lack, LogError, Rebuild, Salvage, Unfit};
use kraftd_metadata::{ConfigResource, Image};
use kraftd_replication::repair::{
    Action, Event, Need, Obstacle, Reader, Reading, Refusal, Repair, Retry, Situation, Source,
};
use kraftd_wire::{ErrorCode, Instant, LeaderEpoch, NodeId, Offset, millis};
use tokio::sync::Semaphore;

use super::copies::{Copies, Copy};
use super::facts::membership;
use super::open::Open;
use super::partition::Partition;
use crate::broker_signals::BrokerSignals;
use crate::host::Lane;
use crate::logdirs::LogDirs;
use crate::shared::Shared;

/// For the controller to elect another leader.
const PATIENCE: Duration = Duration::from_secs(15);
/// Of each kind. Each has a table of keys, and files of its own.
const AT_ONCE: usize = 2;

/// The repairs of one broker's replicas.
pub(super) struct Repairs {
    shared: Arc<Shared>,
    signals: Arc<BrokerSignals>,
    log_dirs: Arc<LogDirs>,
    copies: Arc<Copies>,
    damaged_turns: Semaphore,
    /// Stale replicas queue apart, since they copy under a throttle and nobody waits to read them.
    stale_turns: Semaphore,
}

impl Repairs {
    pub fn new(
        shared: &Arc<Shared>,
        signals: &Arc<BrokerSignals>,
        log_dirs: &Arc<LogDirs>,
        copies: &Arc<Copies>,
    ) -> Arc<Self> {
        Arc::new(Self {
            shared: shared.clone(),
            signals: signals.clone(),
            log_dirs: log_dirs.clone(),
            copies: copies.clone(),
            damaged_turns: Semaphore::new(AT_ONCE),
            stale_turns: Semaphore::new(AT_ONCE),
        })
    }

    /// Has whatever is wrong with the replica repaired, unless that is under way.
    pub fn start(self: &Arc<Self>, partition: &Arc<Partition>) {
        if !partition.is_in_repair.swap(true, SeqCst) {
            let driver = Driver {
                repairs: self.clone(),
                partition: partition.clone(),
                job: None,
                epoch: LeaderEpoch::NONE,
                preferred: Offset(0),
            };
            self.shared.spawn(Lane::Data, driver.run());
        }
    }
}

struct Driver {
    repairs: Arc<Repairs>,
    partition: Arc<Partition>,
    job: Option<Rebuild>,
    /// The leader epoch in which the job began.
    epoch: LeaderEpoch,
    /// The end of the last segment that nobody could mend. Later ones get their turn before it is tried again.
    preferred: Offset,
}

impl Driver {
    async fn run(mut self) {
        let repairs = self.repairs.clone();
        // Damage can be found while the image that brings the partition is still being applied.
        let offset = repairs.shared.metadata.peek().offset;
        repairs.signals.applied.wait_until(|applied| applied.offset >= offset).await;
        let mut repair = Repair::default();
        let mut action = Action::Survey;
        let mut turn = None;
        let mut said = None;
        while let Some(situation) = self.situation(&repairs.signals.applied.peek().image) {
            let event = match action {
                Action::Survey => {
                    self.drop_job().await;
                    drop(turn.take());
                    let is_stale = self.partition.is_stale.load(SeqCst);
                    let queue = if is_stale { &repairs.stale_turns } else { &repairs.damaged_turns };
                    turn = queue.acquire().await.ok();
                    self.survey().await
                }
                Action::Count(source, need) => self.read(source, need, false).await,
                Action::Copy(source, need) => self.read(source, need, true).await,
                Action::Salvage { may_guess: false } => self.salvage(Salvage::Certain).await,
                Action::Salvage { may_guess: true } => self.salvage(Salvage::Likely).await,
                Action::GiveUp => self.salvage(Salvage::GivingUp).await,
                Action::Swap => self.swap(false).await,
                Action::SwapAndCut => self.swap(true).await,
                Action::Trim(start) => self.trim(start).await,
                Action::HandOver => self.hand_over().await,
                Action::Wait(obstacle, until) => {
                    match (obstacle, &self.job) {
                        (Obstacle::NoCopy, Some(job)) => self.preferred = job.offsets().end,
                        (Obstacle::Local, _) => self.preferred = Offset(0),
                        _ => {}
                    }
                    self.drop_job().await;
                    turn = None;
                    if said.replace(obstacle) != Some(obstacle) {
                        self.explain(obstacle);
                    }
                    self.wait(&situation, until).await
                }
                Action::Finish => return,
            };
            let situation = self.situation(&repairs.signals.applied.peek().image).unwrap_or(situation);
            action = repair.step(event, &situation, repairs.shared.now().instant);
            tracing::debug!(partition = %self.partition.name, ?event, ?action, "repairing");
        }
        self.drop_job().await;
    }

    /// `None` once the replica is no longer this broker's.
    fn situation(&self, image: &Image) -> Option<Situation> {
        let own = self.repairs.shared.id;
        let name = &self.partition.name;
        let state = image.topic_by_id(self.partition.topic_id)?.partition(name.partition)?;
        let standing = |id| membership(state).standing(id);
        let others = state.replicas.iter().filter(|&&id| id != own).map(|&id| Source { id, standing: standing(id) });
        let settings = self.repairs.shared.settings(image);
        let config = settings.topic(image.configs(&ConfigResource::topic(&name.topic)).iter());
        state.replicas.contains(&own).then(|| Situation {
            own: standing(own),
            others: others.collect(),
            accepts_loss: config.get(topic::UNCLEAN_LEADER_ELECTION_ENABLE),
            delete_retention: millis(config.get(topic::DELETE_RETENTION_MS)),
        })
    }

    fn explain(&self, obstacle: Obstacle) {
        let name = &self.partition.name;
        if self.partition.is_damaged() {
            tracing::error!("The damaged replica of {name} is left as it is for now: {obstacle}");
        } else {
            tracing::info!("The replica of {name} cannot yet be compared with its compacted leader: {obstacle}");
        }
    }

    async fn wait(&self, situation: &Situation, until: Instant) -> Event {
        let changed =
            self.repairs.signals.applied.wait_until(|it| self.situation(&it.image).as_ref() != Some(situation));
        self.repairs.shared.until(until, changed).await;
        Event::Done
    }

    /// Runs `work` on the job, on the directory's pool.
    async fn on_job<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&mut Rebuild, &Arc<Partition>) -> Result<T, Unfit> + Send + 'static,
    ) -> Result<T, Event> {
        let mut job = self.job.take().ok_or(Event::Failed)?;
        let partition = self.partition.clone();
        let (outcome, job) = self.partition.dir().run(move || (work(&mut job, &partition), job)).await;
        self.job = Some(job);
        outcome.map_err(|unfit| {
            tracing::info!("A step in the repair of {} has failed: {unfit}", self.partition.name);
            match unfit {
                Unfit::Diverges(_) => Event::Refused(Refusal::Parts),
                Unfit::Compacted(_) => Event::Refused(Refusal::Compacted),
                Unfit::Broken(_) => Event::Refused(Refusal::Lacks),
                Unfit::Local(error) => {
                    self.partition.dir().report(&error);
                    Event::Failed
                }
            }
        })
    }

    /// That removes the files which it has not swapped in.
    async fn drop_job(&mut self) {
        if let Some(job) = self.job.take() {
            self.partition.dir().run(move || drop(job)).await;
        }
    }

    async fn survey(&mut self) -> Event {
        let config = self.repairs.shared.settings(&self.repairs.signals.applied.peek().image);
        let memory_bytes = self.repairs.shared.affordable(config.get(key::LOG_CLEANER_DEDUPE_BUFFER_SIZE));
        let partition = self.partition.clone();
        let preferred = self.preferred;
        let begin = move || {
            partition.change(|open, now| {
                let job = open.log.begin_rebuild(preferred, now.unix_ms, memory_bytes);
                let is_needed = open.log.is_damaged() || open.log.is_stale();
                // Under the lock, so that damage which is found just now starts another repair.
                partition.is_in_repair.store(is_needed, SeqCst);
                Ok::<_, ErrorCode>(is_needed.then(|| (job, open.log.is_stale(), open.replica.epoch())))
            })
        };
        let begun = self.partition.dir().run(begin).await;
        self.partition.note_condition();
        let Ok(Some((job, is_stale, epoch))) = begun else { return Event::Surveyed(None) };
        self.job = job.inspect_err(|error| self.partition.dir().report(error)).ok().flatten();
        self.epoch = epoch;
        let surveyed = self.on_job(|job, _| Ok(job.survey()?)).await;
        surveyed.map_or_else(std::convert::identity, |lack| {
            let need = match lack {
                _ if is_stale => Need::Refresh,
                Lack::Nothing => Need::Indexes,
                Lack::Batches => Need::Batches,
                Lack::CompactedPart => Need::CompactedPart,
            };
            Event::Surveyed(Some(need))
        })
    }

    async fn read(&mut self, source: Source, need: Need, writes: bool) -> Event {
        let begin = move |job: &mut Rebuild, _: &Arc<Partition>| {
            if need != Need::Batches {
                job.want_compacted_part();
            }
            job.begin_pass(writes)?;
            Ok((job.wanted(), 0))
        };
        let mut progress = self.on_job(begin).await;
        loop {
            let offset = match progress {
                Ok((Some(offset), _)) => offset,
                Ok((None, passing)) => return Event::Read { passing },
                Err(event) => return event,
            };
            let records = match self.fetch(source, need, offset).await {
                Ok(copy) => copy.records,
                Err(refusal) => return Event::Refused(refusal),
            };
            let take = move |job: &mut Rebuild, _: &Arc<Partition>| {
                job.take(&records, source.has_all_committed())?;
                Ok((job.wanted(), job.passing_records()))
            };
            progress = self.on_job(take).await;
        }
    }

    /// Some of the source's records from `offset` on.
    async fn fetch(&self, source: Source, need: Need, offset: Offset) -> Result<Copy, Refusal> {
        let shared = &self.repairs.shared;
        let mut reading = Reading::new(need, offset, shared.now().instant);
        loop {
            let retry = match self.read_copy(source, reading.reader(), offset).await {
                Ok(copy) if !copy.records.is_empty() => return Ok(copy),
                Ok(copy) => reading.on_nothing(copy.high_watermark, self.partition.is_tiered(), shared.now().instant),
                Err(error) => reading.on_error(error, self.has_its_disk(source.id)),
            };
            match retry {
                Retry::Again => {}
                Retry::FindStart => return Err(reading.on_start(self.start_of(source).await)),
                Retry::Never(refusal) => return Err(refusal),
            }
        }
    }

    async fn read_copy(&self, source: Source, reader: Reader, offset: Offset) -> Result<Copy, ErrorCode> {
        self.repairs.copies.read(&self.partition, (source.id, self.epoch), reader, offset).await
    }

    /// Where the source's log starts.
    async fn start_of(&self, source: Source) -> Option<Offset> {
        let committed = self.partition.inspect(|log| log.high_watermark())?;
        Some(self.read_copy(source, Reader::Inspector, committed).await.ok()?.log_start)
    }

    fn has_its_disk(&self, id: NodeId) -> bool {
        let metadata = self.repairs.signals.applied.peek();
        let directory = self.partition.state_in(&metadata.image).and_then(|state| state.directory(id));
        metadata.image.broker(id).zip(directory).is_some_and(|(broker, directory)| broker.has_online_dir(directory))
    }

    async fn salvage(&mut self, salvage: Salvage) -> Event {
        match self.on_job(move |job, _| Ok(job.salvage(salvage)?)).await {
            Ok(true) => Event::Done,
            Ok(false) => Event::Refused(Refusal::Lacks),
            Err(event) => event,
        }
    }

    async fn swap(&mut self, cuts: bool) -> Event {
        let epoch = self.epoch;
        let swap = move |job: &mut Rebuild, partition: &Arc<Partition>| {
            let cut = job.wanted().filter(|_| cuts);
            if cuts {
                job.end_early()?;
            }
            job.finish()?;
            let offsets = job.offsets();
            let swapped = partition.on_open(|open, now_ms| {
                if (cuts && open.replica.epoch() != epoch) || !open.log.swap_in_rebuilt(job, now_ms)? {
                    return Ok(false);
                }
                cut.map_or(Ok(()), |offset| open.log.truncate_to(offset, now_ms)).map(|()| true)
            })?;
            if swapped {
                job.make_durable()?;
                partition.with_log(|log| log.forget_staleness_below(offsets.end));
                tracing::info!("Rebuilt offsets {} up to {} of {}", offsets.start, offsets.end, partition.name);
            }
            Ok(swapped)
        };
        let swapped = self.on_job(swap).await;
        if cuts {
            self.partition.remind_fetcher();
        }
        swapped.map_or_else(std::convert::identity, |swapped| if swapped { Event::Done } else { Event::Failed })
    }

    async fn trim(&mut self, start: Offset) -> Event {
        let trim = move |_: &mut Rebuild, partition: &Arc<Partition>| {
            tracing::info!("The other replicas of {} start at offset {start}, and so this one does", partition.name);
            Ok(partition.on_open(|open, _| open.log.advance_start_offset(start))?)
        };
        self.on_job(trim).await.map_or_else(std::convert::identity, |_| Event::Done)
    }

    async fn hand_over(&mut self) -> Event {
        let Self { repairs, partition, .. } = self;
        tracing::warn!("The followers of {} cannot get past its damage, so one of them takes over", partition.name);
        partition.leave_isr(&repairs.log_dirs);
        let moved = repairs.signals.applied.wait_until(|_| partition.leader_epoch().is_none());
        repairs.shared.until(repairs.shared.after(PATIENCE), moved).await;
        partition.end_leaving(&repairs.log_dirs);
        Event::Done
    }
}

impl Partition {
    fn on_open<T>(self: &Arc<Self>, work: impl FnOnce(&mut Open, i64) -> Result<T, LogError>) -> Result<T, LogError> {
        let done = self.change(|open, now| Ok::<_, ErrorCode>(work(open, now.unix_ms)));
        done.unwrap_or_else(|closed| Err(LogError::Refused(closed.into())))
    }
}
