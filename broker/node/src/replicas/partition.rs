//! One partition: its log and its role behind one lock, and the waking of whoever waits for it to change.

use std::sync::atomic::{AtomicBool, AtomicI32, AtomicUsize, Ordering};
use std::sync::{Arc, Weak};

use arc_swap::ArcSwap;
use kraftd_log::{Log, LogError, LogSettings};
use kraftd_metadata::Image;
use kraftd_replication::throttle::Throttled;
use kraftd_replication::{Change, PartitionKey, Proposal, Replica, Rules, Transition};
use kraftd_wire::{ApiError, ErrorCode, LeaderEpoch, Now, TopicPartition, Uuid, batch};
use parking_lot::Mutex;

use super::counters::{ClientBytes, LogGauges, TopicCounters};
use super::facts::{election, marks};
use super::mailbox::{Inbox, Mailbox};
use super::open::Open;
use crate::logdirs::LogDir;
use crate::shared::Shared;

/// The changes of ISRs that have yet to be sent to the controller.
pub(super) type IsrChanges = Mailbox<(Arc<Partition>, Proposal)>;

/// Where the fetchers for a partition's leader take orders, and the epoch in which they follow it.
pub(super) type Following = (Weak<Inbox<Arc<Partition>>>, LeaderEpoch);

/// A replica on this broker. It has no task, thread or timer of its own.
pub struct Partition {
    pub name: TopicPartition,
    pub topic_id: Uuid,
    pub(super) shared: Arc<Shared>,
    isr_changes: Weak<IsrChanges>,
    dir: ArcSwap<LogDir>,
    /// Copies of what the lock guards, for the work that is done before it is taken.
    leads_in: AtomicI32,
    is_under_min_isr: AtomicBool,
    pub(crate) batch_rules: ArcSwap<batch::Rules>,
    pub(super) min_isr: AtomicUsize,
    fetcher: Mutex<Option<Following>>,
    /// Copies of what the log says of itself, as of [`Partition::note_condition`].
    is_damaged: AtomicBool,
    pub(super) is_stale: AtomicBool,
    pub(super) is_in_repair: AtomicBool,
    /// Whether it is about to go on after its leader's tiered records.
    pub(super) is_leaping: AtomicBool,
    is_tiered: AtomicBool,
    /// Whether it fetches in a way that keeps it out of the ISR.
    pub(super) stands_aside: AtomicBool,
    pub(crate) counters: Arc<TopicCounters>,
    pub client_bytes: ClientBytes,
    last_gauges: Mutex<Option<LogGauges>>,
    /// Once closed, the error that requests get.
    state: Mutex<Result<Open, ErrorCode>>,
}

/// What follows from a topic's configuration.
#[derive(Clone)]
pub(super) struct Settings {
    pub log: LogSettings,
    pub rules: Rules,
    pub throttled: Throttled,
}

impl Partition {
    pub(super) fn new(
        shared: &Arc<Shared>,
        isr_changes: &Arc<IsrChanges>,
        counters: Arc<TopicCounters>,
        (name, topic_id): (TopicPartition, Uuid),
        (dir, log): (Arc<LogDir>, Log),
        settings: &Settings,
    ) -> Arc<Self> {
        let open = Open::new(log, Replica::new(shared.id, settings.rules), settings.throttled);
        Arc::new(Self {
            counters,
            client_bytes: ClientBytes::default(),
            last_gauges: Mutex::default(),
            name,
            topic_id,
            shared: shared.clone(),
            isr_changes: Arc::downgrade(isr_changes),
            dir: ArcSwap::new(dir),
            leads_in: AtomicI32::new(LeaderEpoch::NONE.0),
            is_under_min_isr: false.into(),
            batch_rules: ArcSwap::from_pointee(settings.log.rules),
            min_isr: settings.rules.min_isr.into(),
            fetcher: Mutex::default(),
            is_damaged: false.into(),
            is_stale: false.into(),
            is_in_repair: false.into(),
            is_leaping: false.into(),
            is_tiered: settings.log.tiering.is_some().into(),
            stands_aside: false.into(),
            state: Mutex::new(Ok(open)),
        })
    }

    pub(crate) fn key(&self) -> PartitionKey {
        (self.topic_id, self.name.partition)
    }

    pub fn dir(&self) -> Arc<LogDir> {
        self.dir.load_full()
    }

    /// The epoch in which this broker leads the partition, if it does.
    pub fn leader_epoch(&self) -> Option<LeaderEpoch> {
        LeaderEpoch(self.leads_in.load(Ordering::Acquire)).known()
    }

    /// Whether this broker leads the partition with fewer replicas in sync than the minimum.
    pub fn is_under_min_isr(&self) -> bool {
        self.is_under_min_isr.load(Ordering::Relaxed)
    }

    /// Whether the controller has it outside the ISR.
    pub(crate) fn is_out_of_sync(&self) -> bool {
        self.state_in(&self.shared.metadata.peek().image).is_some_and(|state| !state.isr.contains(&self.shared.id))
    }

    /// Whether its topic has `remote.storage.enable`.
    pub(crate) fn is_tiered(&self) -> bool {
        self.is_tiered.load(Ordering::SeqCst)
    }

    /// Whether its disk has too little room for producers.
    pub fn is_disk_full(&self) -> bool {
        self.dir.load().reserve.is_full()
    }

    /// Whether the log has damaged records that wait for repair.
    pub fn is_damaged(&self) -> bool {
        self.is_damaged.load(Ordering::SeqCst)
    }

    /// Call this when the log may have become damaged or stale, or ceased to be. A stale replica stands aside.
    pub(crate) fn note_condition(self: &Arc<Self>) {
        let note = |log: &Log| {
            self.is_damaged.store(log.is_damaged(), Ordering::SeqCst);
            self.is_stale.swap(log.is_stale(), Ordering::SeqCst) != log.is_stale()
        };
        if self.inspect(note) == Some(true) {
            self.remind_fetcher();
        }
    }

    /// What `image` says of the partition.
    pub(super) fn state_in<'a>(&self, image: &'a Image) -> Option<&'a kraftd_metadata::Partition> {
        image.topic_by_id(self.topic_id)?.partition(self.name.partition)
    }

    /// Runs `work` under the lock, and then wakes whoever waits for what it changed.
    pub(super) fn change<T, E: From<ErrorCode>>(
        self: &Arc<Self>,
        work: impl FnOnce(&mut Open, Now) -> Result<T, E>,
    ) -> Result<T, E> {
        let mut state = self.state.lock();
        let open = state.as_mut().map_err(|error| *error)?;
        let now = self.shared.now();
        let before = marks(&open.log);
        let result = work(open, now);
        let is_under_min_isr = open.replica.leader().is_ok_and(|leader| leader.is_under_min_isr());
        self.is_under_min_isr.store(is_under_min_isr, Ordering::Relaxed);
        if open.log.recovery_point() > before.flushed {
            open.advance_high_watermark(&self.shared.metadata.peek().image, now);
        }
        let after = marks(&open.log);
        if let Some(change) = after.change_since(before) {
            open.announce(change);
        }
        if after.may_settle_since(before) {
            open.settle_waiters(&self.shared);
        }
        if open.log.wants_flush(now.unix_ms) {
            self.dir.load().request_flush(self);
        }
        result
    }

    /// Runs `work` on the log, unless the partition is closed. Work that may block belongs on the directory's pool.
    pub fn with_log<T>(self: &Arc<Self>, work: impl FnOnce(&mut Log) -> T) -> Option<T> {
        self.change(|open, _| Ok::<_, ErrorCode>(work(&mut open.log))).ok()
    }

    /// Shows the log, unless the partition is closed. Unlike [`Partition::with_log`], it wakes no one and asks for no
    /// flush, so a simulation that looks behaves as one that does not.
    pub fn inspect<T>(&self, look: impl FnOnce(&Log) -> T) -> Option<T> {
        self.try_inspect(look).ok()
    }

    /// The same, with the error that a request gets once the partition is closed.
    pub(crate) fn try_inspect<T>(&self, look: impl FnOnce(&Log) -> T) -> Result<T, ErrorCode> {
        self.state.lock().as_ref().map(|open| look(&open.log)).map_err(|closed| *closed)
    }

    /// Whether the lock is taken just now, for a simulation that checks what is done under it.
    pub fn is_locked(&self) -> bool {
        self.state.is_locked()
    }

    /// The log's figures. While the lock is taken, they are those of the last time that it was not.
    pub(crate) fn gauges(&self) -> Option<LogGauges> {
        let mut last = self.last_gauges.lock();
        if let Some(state) = self.state.try_lock() {
            let of = |Open { log, .. }: &Open| LogGauges { bytes: log.size(), high_watermark: log.high_watermark() };
            *last = state.as_ref().ok().map(of);
        }
        *last
    }

    /// Lets `swap` replace the log by its copy in another directory, which it then returns.
    pub fn move_log(self: &Arc<Self>, swap: impl FnOnce(&mut Log) -> Option<Arc<LogDir>>) {
        self.with_log(|log| {
            if let Some(dir) = swap(log) {
                self.dir.store(dir);
            }
        });
    }

    /// Takes the log out for good. Requests, and those that were waiting, get `error`.
    pub fn close(&self, error: ErrorCode) -> Option<Log> {
        let mut state = self.state.lock();
        self.leads_in.store(LeaderEpoch::NONE.0, Ordering::Release);
        let mut open = std::mem::replace(&mut *state, Err(error)).ok()?;
        open.waiters.fail(error);
        open.announce(Change::URGENT);
        Some(open.log)
    }

    /// Tells the directory of an error of its log, and gives what the client is told.
    pub(super) fn report(&self, error: LogError) -> ApiError {
        self.dir.load().report(&error);
        error.into()
    }

    pub(super) fn configure(self: &Arc<Self>, settings: &Settings, image: &Image) {
        self.batch_rules.store(Arc::new(settings.log.rules));
        self.min_isr.store(settings.rules.min_isr, Ordering::SeqCst);
        self.is_tiered.store(settings.log.tiering.is_some(), Ordering::SeqCst);
        let earlier: Result<Throttled, ErrorCode> = self.change(|open, now| {
            open.log.set_settings(settings.log);
            open.replica.set_rules(settings.rules);
            let earlier = std::mem::replace(&mut open.throttled, settings.throttled);
            if earlier.leader_rate != settings.throttled.leader_rate {
                open.announce(Change::URGENT);
            }
            open.advance_high_watermark(image, now);
            Ok(earlier)
        });
        // It may be sitting out for as long as the earlier rate asked.
        if earlier.is_ok_and(|earlier| earlier.follower_rate != settings.throttled.follower_rate) {
            self.remind_fetcher();
        }
    }

    /// Leads or follows, as the controller has decided.
    pub(super) fn assign(self: &Arc<Self>, state: &kraftd_metadata::Partition, image: &Image) {
        let _closed: Result<(), ErrorCode> = self.change(|open, now| {
            let begin_epoch = || {
                // Only an unclean election gets here with a stale log, which is then the one that counts.
                open.log.forget_staleness_below(open.log.end_offset());
                self.is_stale.store(false, Ordering::SeqCst);
                open.log.begin_epoch(state.leader_epoch)
            };
            if open.replica.on_election(election(state), begin_epoch, now.instant) == Transition::BeganFollowing {
                open.waiters.fail(ErrorCode::NOT_LEADER_OR_FOLLOWER);
            }
            let leads_in = open.replica.leader().map_or(LeaderEpoch::NONE, |leader| leader.epoch());
            self.leads_in.store(leads_in.0, Ordering::Release);
            open.advance_high_watermark(image, now);
            open.settle_waiters(&self.shared);
            open.announce(Change::URGENT);
            Ok(())
        });
    }

    /// Call this under the lock, so that a later proposal is never replaced by an earlier one.
    pub(super) fn propose(self: &Arc<Self>, proposal: Proposal) {
        if let Some(changes) = self.isr_changes.upgrade() {
            changes.put(self.key(), (self.clone(), proposal));
        }
    }

    /// Hands the partition to the fetchers that are to follow it, if any.
    pub(super) fn set_fetcher(self: &Arc<Self>, next: Option<Following>) {
        let mut fetcher = self.fetcher.lock();
        if let Some(inbox) = std::mem::replace(&mut *fetcher, next).and_then(|(inbox, _)| inbox.upgrade()) {
            inbox.order(self.key(), None, false);
        }
        drop(fetcher);
        self.remind_fetcher();
    }

    /// Has the fetcher follow the partition from where its log now ends.
    pub(super) fn remind_fetcher(self: &Arc<Self>) {
        if let Some((inbox, epoch)) = &*self.fetcher.lock()
            && let Some(inbox) = inbox.upgrade()
        {
            // A stale replica also stands aside, since it must not be elected.
            let is_aside = self.stands_aside.load(Ordering::SeqCst) || self.is_stale.load(Ordering::SeqCst);
            inbox.order(self.key(), Some((self.clone(), *epoch)), is_aside);
        }
    }
}
