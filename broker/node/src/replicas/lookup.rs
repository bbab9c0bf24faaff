//! Where a partition starts and ends, and where a time or an epoch lies in it.

use std::sync::Arc;

use kraftd_log::{Bound, Found, LogError, View};
use kraftd_wire::{ErrorCode, LeaderEpoch, NodeId, Now, Offset};

use super::open::Open;
use super::partition::Partition;
use super::reading::{Plan, Reading};

/// The replica id of a tool that wants any replica's answer.
pub(crate) const DEBUGGING_REPLICA: NodeId = NodeId(-2);

#[derive(Debug, Clone, Copy)]
pub(crate) enum Target {
    Latest,
    Earliest,
    /// This and [`Target::Time`] search the local segments only.
    MaxTimestamp,
    Time(i64),
    EarliestLocal,
    LatestTiered,
    EarliestUncopied,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Lookup {
    pub target: Target,
    /// Only a consumer has a bound below the log's end.
    pub bound: Bound,
    pub leader_only: bool,
    pub current_leader_epoch: LeaderEpoch,
}

impl Lookup {
    /// For this broker's own use, as the partition's leader.
    pub fn of_leader(target: Target, bound: Bound) -> Self {
        Self { target, bound, leader_only: true, current_leader_epoch: LeaderEpoch::NONE }
    }
}

impl Partition {
    /// The latest epoch of this leader's log that is not above `epoch`, and where it ends.
    pub(crate) fn end_of_epoch(
        self: &Arc<Self>,
        current_leader_epoch: LeaderEpoch,
        epoch: LeaderEpoch,
    ) -> Result<Option<(LeaderEpoch, Offset)>, ErrorCode> {
        self.change(|open, _| {
            open.replica.admit_reader(current_leader_epoch, true)?;
            Ok(open.log.end_of_epoch(epoch))
        })
    }

    pub(crate) async fn look_up(self: &Arc<Self>, lookup: Lookup) -> Result<Option<Found>, ErrorCode> {
        self.perform(lookup).await.map_err(|error| error.code)
    }
}

#[derive(Clone, Copy)]
pub(super) enum Search {
    /// The log's bounds have given the answer.
    Known(Option<Found>),
    MaxTimestamp,
    Time(i64),
}

#[derive(Clone, Copy)]
pub(super) struct Steps {
    search: Search,
    /// A search must find a record below this.
    limit: Offset,
    /// Finding nothing is no answer, since an earlier leader may have shown more.
    lags: bool,
}

impl Reading for Lookup {
    type Steps = Steps;
    type Outcome = Option<Found>;
    type Answer = Option<Found>;

    fn plan(&mut self, open: &mut Open, _: &Partition, _: Now) -> Result<Plan<Steps>, ErrorCode> {
        let Open { log, replica, .. } = open;
        replica.admit_reader(self.current_leader_epoch, self.leader_only)?;
        let limit = log.bound(self.bound);
        let at = |offset, leader_epoch| Search::Known(Some(Found { offset, timestamp: -1, leader_epoch }));
        let in_its_epoch = |offset| at(offset, log.epoch_at(offset).unwrap_or(LeaderEpoch::NONE));
        let is_consumer = self.bound != Bound::LogEnd;
        let lags = is_consumer && replica.may_trail_predecessor(log.high_watermark());
        let search = match self.target {
            Target::Earliest => in_its_epoch(log.start_offset()),
            Target::EarliestLocal => in_its_epoch(log.local_start_offset()),
            Target::Latest if lags => return Err(ErrorCode::OFFSET_NOT_AVAILABLE),
            Target::Latest => at(limit, replica.epoch()),
            Target::LatestTiered if log.copied_to() > log.start_offset() => in_its_epoch(log.copied_to() - 1),
            Target::EarliestUncopied if log.settings().tiering.is_some() => in_its_epoch(log.copied_to()),
            Target::LatestTiered | Target::EarliestUncopied => Search::Known(None),
            Target::MaxTimestamp => Search::MaxTimestamp,
            Target::Time(timestamp) => Search::Time(timestamp),
        };
        let cold = (!matches!(search, Search::Known(_))).then(|| log.local_start_offset()..=log.end_offset());
        Ok(Plan { steps: Steps { search, limit, lags }, bound: self.bound, cold })
    }

    fn read(steps: Steps, view: View<'_>) -> Result<Option<Found>, LogError> {
        match steps.search {
            Search::Known(found) => Ok(found),
            Search::MaxTimestamp => view.offset_of_max_timestamp(),
            Search::Time(timestamp) => view.offset_for_timestamp(timestamp),
        }
    }

    fn answer(
        &mut self,
        _: &mut Open,
        _: &Arc<Partition>,
        steps: Steps,
        found: Option<Found>,
        _: Now,
    ) -> Result<Option<Found>, ErrorCode> {
        if let Search::Known(known) = steps.search {
            return Ok(known);
        }
        match found.filter(|found| found.offset < steps.limit) {
            None if steps.lags => Err(ErrorCode::OFFSET_NOT_AVAILABLE),
            found => Ok(found),
        }
    }
}
