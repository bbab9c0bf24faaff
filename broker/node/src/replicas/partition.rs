//! One partition: its log and its role behind one lock, and the waking of whoever waits for it to change.

use std::sync::atomic::{AtomicBool, AtomicI32, AtomicUsize, Ordering};
use std::sync::{Arc, Weak};

use arc_swap::ArcSwap;
use kraftd_log::{Log, LogError, LogSettings};
use kraftd_metadata::Image;
use kraftd_replication::{Assignment, Brokers, Leader, Rules};
use kraftd_wire::{
    ApiError, BrokerEpoch, ErrorCode, Instant, LeaderEpoch, NodeId, Now, Offset, TopicPartition, Uuid, batch,
};
use parking_lot::Mutex;

use super::append::Waiters;
use super::counters::{LogGauges, TopicCounters};
use super::fetcher::Inbox;
use super::isr;
use super::throttle::Throttled;
use super::watch::{Change, Ticket};
use crate::logdirs::LogDir;
use crate::shared::Shared;

/// A partition, by the id of its topic: a name can come back as another topic.
pub(super) type Key = (Uuid, i32);

/// A replica on this broker. It has no task, thread or timer of its own.
pub struct Partition {
    pub name: TopicPartition,
    pub topic_id: Uuid,
    pub(super) shared: Arc<Shared>,
    pub(super) isr_changes: Weak<isr::Queue>,
    dir: ArcSwap<LogDir>,
    /// Copies of what the lock guards, for the work that is done before it is taken.
    leads_in: AtomicI32,
    is_under_min_isr: AtomicBool,
    pub(crate) batch_rules: ArcSwap<batch::Rules>,
    pub(super) min_isr: AtomicUsize,
    pub(super) fetcher: Mutex<Option<(Weak<Inbox>, LeaderEpoch)>>,
    /// Copies of what the log says of itself, as of [`Partition::note_condition`].
    is_damaged: AtomicBool,
    pub(super) is_stale: AtomicBool,
    pub(super) is_in_repair: AtomicBool,
    /// Whether it fetches in a way that keeps it out of the ISR.
    pub(super) stands_aside: AtomicBool,
    pub(crate) counters: Arc<TopicCounters>,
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

pub(super) enum Role {
    Leader(Leader),
    /// Also of no leader at all.
    Follower(LeaderEpoch),
}

pub(super) struct Open {
    pub log: Log,
    pub role: Role,
    pub waiters: Waiters,
    pub throttled: Throttled,
    /// When this follower's log was last empty, if it has had the same leader since.
    pub copying_since: Option<Instant>,
    rules: Rules,
    watchers: Vec<Weak<Ticket>>,
}

/// The offsets whose change someone may be waiting for.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Marks {
    start: Offset,
    last_stable: Offset,
    high_watermark: Offset,
    flushed: Offset,
    end: Offset,
}

impl Marks {
    fn of(log: &Log) -> Self {
        Self {
            start: log.start_offset(),
            last_stable: log.last_stable_offset(),
            high_watermark: log.high_watermark(),
            flushed: log.recovery_point(),
            end: log.end_offset(),
        }
    }
}

/// The image, as replication sees it.
pub(super) struct Registered<'a>(pub &'a Image);

impl Brokers for Registered<'_> {
    fn active_epoch(&self, broker: NodeId) -> Option<BrokerEpoch> {
        self.0.broker(broker).filter(|broker| broker.is_active()).map(|broker| broker.epoch())
    }
}

impl Partition {
    pub(super) fn new(
        shared: &Arc<Shared>,
        isr_changes: &Arc<isr::Queue>,
        counters: Arc<TopicCounters>,
        (name, topic_id): (TopicPartition, Uuid),
        (dir, log): (Arc<LogDir>, Log),
        settings: &Settings,
    ) -> Arc<Self> {
        let open = Open {
            log,
            role: Role::Follower(LeaderEpoch::NONE),
            waiters: Waiters::default(),
            throttled: settings.throttled,
            copying_since: None,
            rules: settings.rules,
            watchers: Vec::new(),
        };
        Arc::new(Self {
            counters,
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
            stands_aside: false.into(),
            state: Mutex::new(Ok(open)),
        })
    }

    pub(super) fn key(&self) -> Key {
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
        let before = Marks::of(&open.log);
        let result = work(open, now);
        let is_under_min_isr = matches!(&open.role, Role::Leader(leader) if leader.is_under_min_isr());
        self.is_under_min_isr.store(is_under_min_isr, Ordering::Relaxed);
        if open.log.recovery_point() > before.flushed {
            open.advance_high_watermark(&self.shared.metadata.peek().image, now);
        }
        let after = Marks::of(&open.log);
        if after != before {
            open.announce(Change {
                appended: after.end != before.end,
                committed: (after.high_watermark, after.last_stable) != (before.high_watermark, before.last_stable),
                urgent: after.start != before.start,
            });
        }
        if after.end < before.end
            || (after.start, after.high_watermark, after.flushed)
                != (before.start, before.high_watermark, before.flushed)
        {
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
        let earlier: Result<Throttled, ErrorCode> = self.change(|open, now| {
            open.log.set_settings(settings.log);
            open.rules = settings.rules;
            let earlier = std::mem::replace(&mut open.throttled, settings.throttled);
            if earlier.leader_rate != settings.throttled.leader_rate {
                open.announce(Change::URGENT);
            }
            if let Role::Leader(leader) = &mut open.role {
                leader.rules = settings.rules;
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
            let epoch = state.leader_epoch;
            let leads = state.leader == self.shared.id;
            let assignment = || Assignment {
                replicas: state.replicas.clone(),
                isr: state.isr.clone(),
                partition_epoch: state.partition_epoch,
            };
            match &mut open.role {
                Role::Leader(leader) if leads && leader.epoch() == epoch => {
                    leader.on_assignment(assignment(), now.instant);
                }
                _ if leads => {
                    // Only an unclean election gets here with a stale log, which is then the one that counts.
                    open.log.forget_staleness_below(open.log.end_offset());
                    self.is_stale.store(false, Ordering::SeqCst);
                    let start = (epoch, open.log.begin_epoch(epoch));
                    open.role = Role::Leader(Leader::new(self.shared.id, start, assignment(), open.rules, now.instant));
                }
                // A change of the ISR must not end the wait for a flush, which holds back the next fetch.
                Role::Follower(own) if *own == epoch => {}
                _ => {
                    open.role = Role::Follower(epoch);
                    open.copying_since = None;
                    open.waiters.fail(ErrorCode::NOT_LEADER_OR_FOLLOWER);
                }
            }
            self.leads_in.store(if leads { epoch.0 } else { LeaderEpoch::NONE.0 }, Ordering::Release);
            open.advance_high_watermark(image, now);
            open.settle_waiters(&self.shared);
            open.announce(Change::URGENT);
            Ok(())
        });
    }
}

impl Open {
    pub fn epoch(&self) -> LeaderEpoch {
        match &self.role {
            Role::Leader(leader) => leader.epoch(),
            Role::Follower(epoch) => *epoch,
        }
    }

    /// Refuses a request that was made for another leader epoch than this replica's (KIP-320).
    pub fn check_epoch(&self, claimed: LeaderEpoch) -> Result<(), ErrorCode> {
        match claimed.cmp(&self.epoch()) {
            _ if claimed == LeaderEpoch::NONE => Ok(()),
            std::cmp::Ordering::Less => Err(ErrorCode::FENCED_LEADER_EPOCH),
            std::cmp::Ordering::Greater => Err(ErrorCode::UNKNOWN_LEADER_EPOCH),
            std::cmp::Ordering::Equal => Ok(()),
        }
    }

    pub fn leader(&self) -> Result<&Leader, ErrorCode> {
        match &self.role {
            Role::Leader(leader) => Ok(leader),
            Role::Follower(_) => Err(ErrorCode::NOT_LEADER_OR_FOLLOWER),
        }
    }

    pub fn leader_mut(&mut self) -> Result<&mut Leader, ErrorCode> {
        match &mut self.role {
            Role::Leader(leader) => Ok(leader),
            Role::Follower(_) => Err(ErrorCode::NOT_LEADER_OR_FOLLOWER),
        }
    }

    pub fn advance_high_watermark(&mut self, image: &Image, now: Now) {
        if let Role::Leader(leader) = &self.role
            && let Some(offset) = leader.replicated_to(self.log.end_offset(), &Registered(image), now.instant)
        {
            // Followers may sync a record before the leader does, and a consumer must not see it until all have.
            let syncs_each = self.log.settings().flush_messages == 1;
            self.log.advance_high_watermark(if syncs_each { offset.min(self.log.recovery_point()) } else { offset });
        }
    }

    pub fn settle_waiters(&mut self, shared: &Shared) {
        self.waiters.settle(&self.log, &self.role, shared);
    }

    /// Has `ticket` marked at each change, for as long as its fetch or session holds it.
    pub fn watch(&mut self, ticket: &Arc<Ticket>) {
        if self.watchers.len() == self.watchers.capacity() {
            self.watchers.retain(|watcher| watcher.strong_count() > 0);
        }
        self.watchers.push(Arc::downgrade(ticket));
    }

    pub fn announce(&mut self, change: Change) {
        self.watchers.retain(|watcher| watcher.upgrade().inspect(|ticket| ticket.mark(change)).is_some());
    }
}
