//! Reading one partition for a fetch, which for a follower also tells the leader how far that has come.

use std::sync::Arc;

use kraftd_log::{Bound, Log};
use kraftd_metadata::Image;
use kraftd_protocol::fetch_request::FetchPartition;
use kraftd_protocol::fetch_response::{AbortedTransaction, EpochEndOffset, PartitionData};
use kraftd_replication::{Fetch, Leader, LogEnds};
use kraftd_wire::{BrokerEpoch, ErrorCode, LeaderEpoch, NodeId, Now, Offset, Records};

use super::checked::Unchecked;
use super::follow::UNTOLD;
use super::partition::{Open, Partition, Registered};
use super::watch::{Change, Ticket};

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
#[derive(Clone)]
pub(crate) struct Query {
    pub fetcher: Fetcher,
    pub wanted: FetchPartition,
    pub max_bytes: usize,
    /// The first batch of a response is sent whatever its size, so that a reader always makes progress.
    pub at_least_one: bool,
    /// Whether the rate for throttled replicas is used up.
    pub throttling: bool,
    /// Set at the first look, from which on the partition is watched.
    pub ticket: Option<Arc<Ticket>>,
}

impl Query {
    fn needs_no_disk(&self, log: &Log) -> bool {
        let (offset, epoch) = (self.wanted.fetch_offset, self.wanted.last_fetched_epoch);
        let ended = log.may_have_gaps().then(|| log.end_of_epoch(epoch)).flatten();
        let ended = ended.map(|(_, end)| end).filter(|end| *end < log.end_offset());
        log.is_recent(ended.map_or(offset, |end| offset.min(end) - 1))
    }
}

/// What a look found.
pub(crate) struct Found {
    pub data: PartitionData,
    /// The records were not written lately.
    pub cold: bool,
    /// The bytes count against the rate for throttled replicas.
    pub throttled: bool,
    /// The next fetch must look again, even if the partition does not change.
    pub unfinished: bool,
    /// The follower must hear where the log starts, even if its session has been told before.
    pub tells_start: bool,
    pub unchecked: Option<Box<Unchecked>>,
}

impl Found {
    pub fn error(index: i32, error_code: ErrorCode) -> Self {
        let data = PartitionData {
            partition_index: index,
            error_code,
            high_watermark: Offset::NONE,
            aborted_transactions: None,
            ..Default::default()
        };
        Self { data, cold: false, throttled: false, unfinished: true, tells_start: false, unchecked: None }
    }

    /// An error from before any replica was asked.
    pub fn unreached(index: i32, error_code: ErrorCode) -> Self {
        let mut found = Self::error(index, error_code);
        found.data.aborted_transactions = Some(Vec::new());
        found
    }

    pub fn bytes(&self) -> usize {
        self.data.records.as_ref().map_or(0, Records::len)
    }

    /// Whether the reader has something to do about it, records aside.
    pub fn needs_action(&self) -> bool {
        let data = &self.data;
        self.tells_start
            || data.error_code.is_error()
            || data.diverging_epoch.end_offset.known().is_some()
            || data.preferred_read_replica.known().is_some()
    }
}

impl Partition {
    /// Reads on this thread if that needs no disk, and otherwise on the directory's pool.
    pub(crate) async fn read(self: &Arc<Self>, query: Query) -> Result<Found, ErrorCode> {
        let hot =
            |open: &mut Open, now| query.needs_no_disk(&open.log).then(|| self.look(open, &query, now)).transpose();
        if let Some(found) = self.change(hot)? {
            return Ok(found);
        }
        let partition = self.clone();
        let look = move || partition.change(|open, now| partition.look(open, &query, now)).map(Found::checked);
        let found = self.dir().run(look).await?;
        Ok(Found { cold: found.bytes() > 0, ..found })
    }

    fn look(self: &Arc<Self>, open: &mut Open, query: &Query, now: Now) -> Result<Found, ErrorCode> {
        let Query { fetcher, wanted, .. } = query;
        let metadata = self.shared.metadata.peek();
        open.check_epoch(wanted.current_leader_epoch)?;
        check_fetcher(open, fetcher, wanted, &metadata.image)?;
        let mut found = Found::error(wanted.partition, ErrorCode::NONE);
        if let Some((epoch, end_offset)) = self.divergence(&open.log, query)? {
            found.data.diverging_epoch = EpochEndOffset { epoch, end_offset, ..Default::default() };
        } else {
            match fetcher {
                Fetcher::Follower { id, broker_epoch } => {
                    let (log_start, log_end) = (wanted.log_start_offset, wanted.fetch_offset);
                    let fetch = Fetch { follower: *id, broker_epoch: *broker_epoch, log_start, log_end };
                    let in_sync = open.leader()?.assignment().isr.contains(id);
                    found.throttled = open.throttled.leader_rate.is_some();
                    let held_back = found.throttled && query.throttling && !in_sync;
                    self.fill(&mut found, &open.log, query, Bound::LogEnd, held_back)?;
                    found.unfinished |= !in_sync;
                    // Records that end where this log starts cannot be compared, and may never have been committed. The
                    // follower drops them once it has this answer, and must not be elected before.
                    let has_records = log_start < log_end && wanted.last_fetched_epoch.known().is_some();
                    found.tells_start = !in_sync && has_records && log_end == open.log.start_offset();
                    if !found.tells_start {
                        self.note_follower(open, fetch, &metadata.image, now)?;
                    }
                }
                Fetcher::Consumer { bound, rack, .. } => {
                    let leader = rack.as_deref().zip(open.leader().ok());
                    match leader.and_then(|(rack, leader)| self.nearest(rack, leader, wanted, &metadata.image)) {
                        Some(replica) => found.data.preferred_read_replica = replica,
                        None => self.fill(&mut found, &open.log, query, *bound, false)?,
                    }
                }
            }
        }
        found.data.high_watermark = open.log.high_watermark();
        found.data.last_stable_offset = open.log.last_stable_offset();
        found.data.log_start_offset = open.log.start_offset();
        if let Some(ticket) = &query.ticket {
            open.watch(ticket);
        }
        Ok(found)
    }

    /// Where this log's copy of the reader's last epoch ends, if the reader has records beyond that.
    fn divergence(&self, log: &Log, query: &Query) -> Result<Option<(LeaderEpoch, Offset)>, ErrorCode> {
        let Query { fetcher, wanted, .. } = query;
        if wanted.last_fetched_epoch.known().is_none() {
            return Ok(None);
        }
        let known = log.end_of_epoch(wanted.last_fetched_epoch).filter(|_| wanted.fetch_offset >= log.start_offset());
        let (epoch, mut end) = known.ok_or(ErrorCode::OFFSET_OUT_OF_RANGE)?;
        if matches!(fetcher, Fetcher::Follower { .. }) {
            let vouched = log
                .view(Bound::LogEnd)
                .vouched_to(wanted.fetch_offset, end)
                .map_err(|error| self.report(error).code)?;
            // What the follower knows to be committed needs no proof, and may hold a tombstone that is gone here.
            let vouched = if wanted.high_watermark == UNTOLD { vouched } else { vouched.max(wanted.high_watermark) };
            end = if vouched < end && vouched < wanted.fetch_offset { vouched } else { end };
        }
        Ok((epoch < wanted.last_fetched_epoch || end < wanted.fetch_offset).then_some((epoch, end)))
    }

    fn fill(
        &self,
        found: &mut Found,
        log: &Log,
        query: &Query,
        bound: Bound,
        held_back: bool,
    ) -> Result<(), ErrorCode> {
        let offset = query.wanted.fetch_offset;
        let (max_bytes, at_least_one) = if held_back { (0, false) } else { (query.max_bytes, query.at_least_one) };
        let fetched = log.read(offset, bound, max_bytes, at_least_one).map_err(|error| self.report(error).code)?;
        if let Some(region) = &fetched.region {
            let check = log
                .view(bound)
                .check_of(offset, region, self.shared.now().unix_ms)
                .map_err(|error| self.report(error).code)?;
            found.unchecked = Some(Box::new(Unchecked { check, dir: self.dir() }));
        }
        found.data.records = Some(fetched.region.map(Records::File).unwrap_or_default());
        found.data.aborted_transactions = matches!(bound, Bound::LastStable).then(|| {
            let aborted = fetched.aborted.iter().map(|aborted| AbortedTransaction {
                producer_id: aborted.producer_id,
                first_offset: aborted.first_offset,
                ..Default::default()
            });
            aborted.collect()
        });
        found.unfinished = offset < log.bound(bound);
        Ok(())
    }

    fn note_follower(
        self: &Arc<Self>,
        open: &mut Open,
        fetch: Fetch,
        image: &Image,
        now: Now,
    ) -> Result<(), ErrorCode> {
        let ends = LogEnds { high_watermark: open.log.high_watermark(), end: open.log.end_offset() };
        let leader = open.leader_mut()?;
        let previous = leader.follower(fetch.follower).and_then(|follower| follower.last_fetch);
        if let Some(proposal) = leader.on_fetch(fetch, ends, &Registered(image), now.instant) {
            self.propose(proposal);
        }
        open.advance_high_watermark(image, now);
        if previous
            .is_some_and(|previous| previous.log_end > fetch.log_end || previous.broker_epoch != fetch.broker_epoch)
        {
            // This may be an abandoned fetch that its successor overtook, whose session must then speak again.
            open.announce(Change::QUIET);
        }
        if previous.is_none_or(|previous| previous.log_start != fetch.log_start) {
            open.settle_waiters(&self.shared);
        }
        Ok(())
    }

    /// The follower in the consumer's rack that has the most, unless the leader is in that rack itself.
    fn nearest(&self, rack: &str, leader: &Leader, wanted: &FetchPartition, image: &Image) -> Option<NodeId> {
        let is_near = |id| image.broker(id).is_some_and(|broker| !broker.is_fenced() && broker.rack() == Some(rack));
        let has_offset = |fetch: &Fetch| (fetch.log_start..=fetch.log_end).contains(&wanted.fetch_offset);
        let candidates = leader.followers().iter().filter_map(|follower| follower.last_fetch).filter(has_offset);
        let near = candidates.filter(|it| leader.assignment().isr.contains(&it.follower) && is_near(it.follower));
        near.max_by_key(|fetch| fetch.log_end).map(|fetch| fetch.follower).filter(|_| !is_near(self.shared.id))
    }
}

fn check_fetcher(open: &Open, fetcher: &Fetcher, wanted: &FetchPartition, image: &Image) -> Result<(), ErrorCode> {
    match *fetcher {
        Fetcher::Consumer { leader_only: false, .. } => Ok(()),
        Fetcher::Consumer { leader_only: true, .. } => open.leader().map(drop),
        Fetcher::Follower { id, broker_epoch } => {
            if open.leader()?.follower(id).is_none() {
                // With the right epoch, it knows of a reassignment that this leader has yet to hear of.
                let ahead = wanted.current_leader_epoch != LeaderEpoch::NONE;
                return Err(if ahead { ErrorCode::UNKNOWN_LEADER_EPOCH } else { ErrorCode::NOT_LEADER_OR_FOLLOWER });
            }
            let restarted =
                broker_epoch != BrokerEpoch::NONE && image.broker(id).is_some_and(|it| it.epoch() > broker_epoch);
            if restarted { Err(ErrorCode::NOT_LEADER_OR_FOLLOWER) } else { Ok(()) }
        }
    }
}
