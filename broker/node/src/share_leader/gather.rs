//! Finding records for one ShareFetch among the partitions of its session.

use std::collections::BTreeMap;
use std::future::pending;
use std::sync::Arc;

use futures::future::select_all;
use kraftd_coordinator::share::{Acquired, LogBatch, PartitionId, ShareSettings, Wish};
use kraftd_log::{Bound, Outline, OutlinedBatch};
use kraftd_replication::session::{Audience, TopicKey};
use kraftd_wire::{ApiError, ErrorCode, FileRegion, Instant, Offset};

use super::hosted::ShareLeader;
use super::led::{Led, Receipt};
use super::sessions::MemberKey;
use crate::race::race;
use crate::replicas::{InStore, OutlineQuery, Outlined, Ticket, Watch};
use crate::tiering::{self, Tiering};

/// How much a fetch asks for.
#[derive(Clone, Copy)]
pub(crate) struct Demand {
    pub wish: Wish,
    pub min_bytes: usize,
    pub max_bytes: usize,
}

/// Records that a member has locked, and the batches that hold them.
pub(crate) struct Delivery {
    pub acquired: Vec<Acquired>,
    pub region: FileRegion,
}

/// Records that are set aside for a member. Dropping it makes them available again.
struct Reservation {
    receipt: Receipt,
    acquired: Vec<Acquired>,
    region: FileRegion,
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if !self.acquired.is_empty() {
            _ = self.receipt.led.change(|state| state.take_back(&self.acquired));
        }
    }
}

/// What a read has found for a share partition.
struct Candidate {
    from: Offset,
    outline: Outline,
    /// Whether waiting could add nothing to it.
    is_complete: bool,
}

pub(crate) struct Gathering<'a> {
    leader: &'a Arc<ShareLeader>,
    member: &'a MemberKey,
    settings: &'a ShareSettings,
    demand: Demand,
    watch: Arc<Watch>,
    /// In their turn.
    sources: Vec<(Arc<Led>, Arc<Ticket>)>,
    reservations: Vec<Reservation>,
    failures: BTreeMap<PartitionId, ApiError>,
}

fn id_of(led: &Led) -> PartitionId {
    (led.key.topic_id, led.key.partition)
}

impl<'a> Gathering<'a> {
    pub fn new(
        leader: &'a Arc<ShareLeader>,
        member: &'a MemberKey,
        settings: &'a ShareSettings,
        demand: Demand,
    ) -> Self {
        let watch = Arc::<Watch>::default();
        watch.wake_for(Audience::Consumer);
        Self {
            leader,
            member,
            settings,
            demand,
            watch,
            sources: Vec::new(),
            reservations: Vec::new(),
            failures: BTreeMap::new(),
        }
    }

    /// Adds a partition to look at, unless `access` refuses it.
    pub fn add(&mut self, id: PartitionId, access: Result<(), ErrorCode>) {
        let ticket = Ticket::new(&self.watch, (TopicKey::Id(id.0), id.1));
        let led = access.and_then(|()| self.leader.open(&self.member.group, id));
        match led.and_then(|led| led.partition.watch(&ticket).map(|()| led)) {
            Ok(led) => self.sources.push((led, ticket)),
            Err(code) => _ = self.failures.insert(id, code.into()),
        }
    }

    /// Looks until there are records, the member should go elsewhere, or `deadline` has passed. `before_waiting` is
    /// called if the first look finds nothing.
    pub async fn search(&mut self, deadline: Instant, before_waiting: impl FnOnce()) {
        let mut before_waiting = Some(before_waiting);
        let shared = &self.leader.shared;
        let leds = Vec::from_iter(self.sources.iter().map(|(led, _)| led.clone()));
        loop {
            let mut changes = Vec::new();
            for led in &leds {
                changes.push(Box::pin(led.changed.notified()));
            }
            let is_last = shared.now().instant >= deadline;
            if is_last || self.demand.min_bytes <= 1 || self.has_enough(&leds).await {
                self.reserve(&leds).await;
            }
            let must_move = self.failures.values().any(|error| error.code == ErrorCode::NOT_LEADER_OR_FOLLOWER);
            let have_all_failed =
                !self.failures.is_empty() && leds.iter().all(|it| self.failures.contains_key(&id_of(it)));
            if is_last || must_move || have_all_failed || !self.reservations.is_empty() {
                return;
            }
            if let Some(before_waiting) = before_waiting.take() {
                before_waiting();
            }
            let changed = async { if changes.is_empty() { pending().await } else { drop(select_all(changes).await) } };
            shared.until(deadline, race(self.watch.woken(), changed)).await;
        }
    }

    /// Locks what was found, once the share coordinator has confirmed that this broker still leads. What is not
    /// confirmed by `deadline` is left out.
    pub async fn deliver(mut self, deadline: Instant) -> BTreeMap<PartitionId, Result<Delivery, ApiError>> {
        let shared = &self.leader.shared;
        let mut confirmed = Vec::new();
        for reservation in std::mem::take(&mut self.reservations) {
            match shared.until(deadline, reservation.receipt.saved()).await {
                Some(Ok(())) => confirmed.push(reservation),
                Some(Err(error)) => _ = self.failures.insert(id_of(&reservation.receipt.led), error),
                None => {}
            }
        }
        let mut outcomes = BTreeMap::from_iter(self.failures.into_iter().map(|(id, error)| (id, Err(error))));
        let now = shared.now().instant;
        for mut reservation in confirmed {
            let acquired = std::mem::take(&mut reservation.acquired);
            let led = &reservation.receipt.led;
            let locked = led.change(|state| state.deliver(&self.member.member, &acquired, &self.settings.rules, now));
            led.partition.counters.note_read(reservation.region.len, false);
            led.partition.client_bytes.note_read(reservation.region.len);
            outcomes.insert(id_of(led), locked.map(|_| Delivery { acquired, region: reservation.region.clone() }));
        }
        outcomes
    }

    async fn has_enough(&mut self, leds: &[Arc<Led>]) -> bool {
        let mut bytes = 0;
        for led in leds {
            let Some(candidate) = self.read(led, self.demand).await else { continue };
            bytes += candidate.outline.region.len;
            if candidate.is_complete || bytes >= self.demand.min_bytes {
                return true;
            }
        }
        false
    }

    async fn reserve(&mut self, leds: &[Arc<Led>]) {
        let mut left = self.demand;
        for led in leds {
            let Some(Candidate { from, outline, .. }) = self.read(led, left).await else { continue };
            // Only the first batch of an answer may exceed its size.
            if !self.reservations.is_empty() && outline.region.len > left.max_bytes {
                continue;
            }
            let batches = outline.batches.iter();
            let batches = batches.map(|it| LogBatch { offsets: it.offsets.clone(), has_records: it.has_records });
            let reserved = led.change(|it| (it.reserve(from, batches, left.wish, &self.settings.rules), it.revision()));
            let Ok(Some((acquired, revision))) = reserved else { continue };
            let Some(region) = holding(&outline, &acquired) else { continue };
            left.wish.max_records -= acquired.iter().map(|it| it.offsets.end - it.offsets.start).sum::<i64>();
            left.max_bytes = left.max_bytes.saturating_sub(region.len);
            self.reservations.push(Reservation { receipt: Receipt { led: led.clone(), revision }, acquired, region });
            if left.wish.max_records <= 0 || left.max_bytes == 0 {
                return;
            }
        }
    }

    /// Notes a failure, after which the partition is left alone.
    async fn read(&mut self, led: &Led, demand: Demand) -> Option<Candidate> {
        if self.failures.contains_key(&id_of(led)) {
            return None;
        }
        let (_, ticket) = self.sources.iter().find(|(source, _)| std::ptr::eq(&**source, led))?;
        read(&self.leader.tiering, led, ticket, demand, self.settings).await.unwrap_or_else(|error| {
            self.failures.insert(id_of(led), error);
            None
        })
    }
}

async fn read(
    tiering: &Tiering,
    led: &Led,
    ticket: &Arc<Ticket>,
    demand: Demand,
    settings: &ShareSettings,
) -> Result<Option<Candidate>, ApiError> {
    let wanted = led.with(|state| state.wanted(demand.wish.max_records, &settings.rules))?;
    let Some(offsets) = wanted.flatten() else { return Ok(None) };
    let bound = if settings.reads_committed { Bound::LastStable } else { Bound::HighWatermark };
    let query =
        OutlineQuery { leader_epoch: led.leader_epoch, offsets: offsets.clone(), bound, max_bytes: demand.max_bytes };
    let Outlined { log_start, mut outline, is_tiered } = led.partition.outline(query).await?;
    if led.with(|state| state.on_log_start(log_start))? == Some(true) {
        led.changed.notify_waiters();
    }
    let from = offsets.start.max(log_start);
    if is_tiered {
        let wish = InStore {
            epoch: led.leader_epoch,
            offset: from,
            reads_committed: settings.reads_committed,
            max_bytes: demand.max_bytes,
            at_least_one: true,
        };
        let wanted = from..from + (offsets.end - offsets.start);
        outline = tiering.poll(&led.partition, wish, ticket)?.and_then(|records| tiering::outline(records, wanted));
    }
    Ok(outline.map(|outline| Candidate {
        from,
        is_complete: is_tiered || outline.batches.last().is_some_and(|batch| batch.offsets.end >= offsets.end),
        outline,
    }))
}

/// The part of the outline's region from the first acquired record to the last.
fn holding(outline: &Outline, acquired: &[Acquired]) -> Option<FileRegion> {
    let offsets = acquired.first()?.offsets.start..acquired.last()?.offsets.end;
    let overlaps = |batch: &&OutlinedBatch| batch.offsets.start < offsets.end && offsets.start < batch.offsets.end;
    let start = outline.batches.iter().find(overlaps)?.bytes.start;
    let end = outline.batches.iter().rfind(overlaps)?.bytes.end;
    let FileRegion { file, position, .. } = &outline.region;
    Some(FileRegion { file: file.clone(), position: position + start as u64, len: end - start })
}
