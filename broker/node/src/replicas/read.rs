//! Reading one partition for a fetch, which for a follower also tells the leader how far that has come.

use std::ops::RangeInclusive;
use std::sync::Arc;

use kraftd_log::{Bound, Fetched, Log, LogError, ReadCheck, Unsound, View};
use kraftd_metadata::Image;
use kraftd_protocol::fetch_response::EpochEndOffset;
use kraftd_replication::{Change, Credit, EpochEnd, Fetch, LogEnds, Replica, Wanted};
use kraftd_wire::{BrokerEpoch, ErrorCode, NodeId, Now, Offset, Records};

use super::facts::{Registered, Stored};
use super::found::{Found, InStore, Unchecked};
use super::open::Open;
use super::partition::Partition;
use super::reading::{Plan, Reading};
use super::watch::Ticket;

/// Who fetches.
#[derive(Debug, Clone)]
pub(crate) enum Fetcher {
    Follower {
        id: NodeId,
        broker_epoch: BrokerEpoch,
    },
    Consumer {
        bound: Bound,
        /// A consumer too old to be sent to a follower is refused by one (KIP-392).
        leader_only: bool,
        /// Its rack, if consumers are sent to the replica in theirs.
        rack: Option<Arc<str>>,
    },
}

/// One look at one partition.
pub(crate) struct Query {
    pub index: i32,
    pub fetcher: Fetcher,
    pub wanted: Wanted,
    /// What is left of the response's size.
    pub max_bytes: usize,
    /// The first batch of a response is sent whatever its size, so that a reader always makes progress.
    pub at_least_one: bool,
    /// Whether the rate for throttled replicas is used up.
    pub throttling: bool,
    /// Set at the first look, from which on the partition is watched.
    pub ticket: Option<Arc<Ticket>>,
}

impl Partition {
    /// Reads on this thread if that needs no disk, and otherwise on the directory's pool.
    pub(crate) async fn read(self: &Arc<Self>, query: Query) -> Result<Found, ErrorCode> {
        self.perform(query).await.map_err(|error| error.code)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Steps {
    wanted: Wanted,
    /// Where the reader's last epoch ends in this log.
    epoch_end: Option<EpochEnd>,
    is_follower: bool,
    /// Where the log ended as the read began. A follower that gets this far has kept up, whatever was appended meanwhile.
    log_end: Offset,
    /// The replica that a consumer is sent to, in place of records.
    nearer: Option<NodeId>,
    max_bytes: usize,
    at_least_one: bool,
    is_cold: bool,
    /// Whether the wanted offset is only in tiered storage.
    is_tiered: bool,
    now_ms: i64,
}

#[derive(Default)]
pub(super) struct Outcome {
    diverging: Option<EpochEnd>,
    fetched: Fetched,
    unchecked: Option<ReadCheck>,
    unsound: Option<Unsound>,
}

impl Reading for Query {
    type Steps = Steps;
    type Outcome = Outcome;
    type Answer = Found;

    fn plan(&mut self, open: &mut Open, partition: &Partition, now: Now) -> Result<Plan<Steps>, ErrorCode> {
        let wanted = self.wanted;
        let metadata = partition.shared.metadata.peek();
        self.admit(&open.replica, &metadata.image)?;
        let epoch_end = wanted.epoch_end(&Stored(&open.log))?;
        let is_tiered = (open.log.start_offset()..open.log.local_start_offset()).contains(&wanted.offset);
        let cold = self.cold_offsets(&open.log, epoch_end).filter(|_| !is_tiered);
        let mut steps = Steps {
            wanted,
            epoch_end,
            is_follower: matches!(self.fetcher, Fetcher::Follower { .. }),
            log_end: open.log.end_offset(),
            nearer: None,
            max_bytes: self.max_bytes.min(wanted.max_bytes),
            at_least_one: self.at_least_one,
            is_cold: cold.is_some(),
            is_tiered,
            now_ms: now.unix_ms,
        };
        match (&self.fetcher, open.replica.leader()) {
            (Fetcher::Follower { id, .. }, Ok(leader))
                if self.throttling && open.throttled.leader_rate.is_some() && !leader.is_in_sync(*id) =>
            {
                steps.max_bytes = 0;
                steps.at_least_one = false;
            }
            (Fetcher::Consumer { rack: Some(rack), .. }, Ok(leader)) => {
                steps.nearer = leader.nearer_replica(rack, wanted.offset, &Registered(&metadata.image));
            }
            _ => {}
        }
        // What changes while the lock is free must not be missed.
        if let Some(ticket) = self.ticket.take_if(|_| steps.is_cold) {
            open.watch(&ticket);
        }
        Ok(Plan { steps, bound: self.bound(), cold })
    }

    fn read(steps: Steps, view: View<'_>) -> Result<Outcome, LogError> {
        let offset = steps.wanted.offset;
        if let Some(own) = steps.epoch_end {
            let vouched = steps.is_follower.then(|| view.vouched_to(offset, own.end)).transpose()?;
            if let diverging @ Some(_) = steps.wanted.divergence(own, vouched) {
                return Ok(Outcome { diverging, ..Outcome::default() });
            }
        }
        if steps.nearer.is_some() || steps.is_tiered {
            return Ok(Outcome::default());
        }
        let fetched = view.read(offset, steps.max_bytes, steps.at_least_one)?;
        let unchecked =
            fetched.region.as_ref().map(|region| view.check_of(offset, region, steps.now_ms)).transpose()?;
        Ok(Outcome { diverging: None, fetched, unchecked, unsound: None })
    }

    fn check(mut outcome: Outcome) -> Outcome {
        outcome.unsound = outcome.unchecked.take().and_then(|check| check.run().err());
        outcome
    }

    fn answer(
        &mut self,
        open: &mut Open,
        partition: &Arc<Partition>,
        steps: Steps,
        outcome: Outcome,
        now: Now,
    ) -> Result<Found, ErrorCode> {
        if steps.is_cold {
            // Meanwhile a follower may have restarted, or lost its replica.
            self.admit(&open.replica, &partition.shared.metadata.peek().image)?;
        }
        let mut found = Found::error(self.index, ErrorCode::NONE);
        if let Some(EpochEnd { epoch, end }) = outcome.diverging {
            found.data.diverging_epoch = EpochEndOffset { epoch, end_offset: end, ..Default::default() };
        } else if let Some(replica) = steps.nearer {
            found.data.preferred_read_replica = replica;
        } else if steps.is_tiered && steps.is_follower {
            found.data.error_code = ErrorCode::OFFSET_MOVED_TO_TIERED_STORAGE;
        } else {
            let Fetched { region, aborted } = outcome.fetched;
            let reads_committed = self.bound() == Bound::LastStable;
            found.fill(region.map(Records::File).unwrap_or_default(), &aborted, reads_committed);
            found.unfinished = self.wanted.offset < open.log.bound(self.bound());
            found.in_store = (steps.is_tiered && found.unfinished).then_some(InStore {
                epoch: open.replica.epoch(),
                offset: self.wanted.offset,
                reads_committed,
                max_bytes: steps.max_bytes,
                at_least_one: steps.at_least_one,
            });
            found.unchecked = outcome.unchecked.map(|check| Box::new(Unchecked { check, dir: partition.dir() }));
            if let Fetcher::Follower { id, broker_epoch } = self.fetcher {
                let credit = open.replica.leader()?.credit(id, &self.wanted, open.log.start_offset());
                found.throttled = open.throttled.leader_rate.is_some();
                found.unfinished |= credit != Credit::InSync;
                found.tells_start = credit == Credit::Unproven;
                if credit != Credit::Unproven {
                    let Wanted { log_start, offset: log_end, .. } = self.wanted;
                    let fetch = Fetch { follower: id, broker_epoch, log_start, log_end };
                    partition.note_follower(open, fetch, steps.log_end, now)?;
                }
            }
        }
        found.data.high_watermark = open.log.high_watermark();
        found.data.last_stable_offset = open.log.last_stable_offset();
        found.data.log_start_offset = open.log.start_offset();
        if let Some(unsound) = outcome.unsound {
            found.withhold(Err(unsound), &partition.dir());
        }
        found.cold = steps.is_cold && found.bytes() > 0;
        if let Some(ticket) = self.ticket.take() {
            open.watch(&ticket);
        }
        Ok(found)
    }
}

impl Query {
    fn bound(&self) -> Bound {
        match self.fetcher {
            Fetcher::Follower { .. } => Bound::LogEnd,
            Fetcher::Consumer { bound, .. } => bound,
        }
    }

    fn admit(&self, replica: &Replica, image: &Image) -> Result<(), ErrorCode> {
        let claimed = self.wanted.current_epoch;
        match self.fetcher {
            Fetcher::Follower { id, broker_epoch } => {
                replica.admit_follower(id, broker_epoch, claimed, &Registered(image))
            }
            Fetcher::Consumer { leader_only, .. } => replica.admit_reader(claimed, leader_only),
        }
    }

    /// The offsets whose files it needs, unless memory answers.
    fn cold_offsets(&self, log: &Log, epoch_end: Option<EpochEnd>) -> Option<RangeInclusive<Offset>> {
        let offset = self.wanted.offset;
        // To vouch for the end of an earlier epoch, it looks for the last batch before that, however far back.
        let is_follower = matches!(self.fetcher, Fetcher::Follower { .. });
        match epoch_end.filter(|own| is_follower && log.may_have_gaps() && own.end < log.end_offset()) {
            Some(own) => (!log.is_recent(offset.min(own.end) - 1)).then(|| log.local_start_offset()..=offset),
            None => (!log.is_recent(offset)).then_some(offset..=offset),
        }
    }
}

impl Partition {
    fn note_follower(self: &Arc<Self>, open: &mut Open, fetch: Fetch, end: Offset, now: Now) -> Result<(), ErrorCode> {
        let image = &self.shared.metadata.peek().image;
        let ends = LogEnds { high_watermark: open.log.high_watermark(), end };
        let leader = open.replica.leader_mut()?;
        let previous = leader.follower(fetch.follower).and_then(|follower| follower.last_fetch);
        if let Some(proposal) = leader.on_fetch(fetch, ends, &Registered(image), now.instant) {
            self.propose(proposal);
        }
        open.advance_high_watermark(image, now);
        if previous.is_some_and(|previous| fetch.may_be_overtaken_by(previous)) {
            // The session of that later fetch must then speak again.
            open.announce(Change::QUIET);
        }
        if previous.is_none_or(|previous| previous.log_start != fetch.log_start) {
            open.settle_waiters(&self.shared);
        }
        Ok(())
    }
}
