//! Where a partition starts and ends, and where a time or an epoch lies in it.

use std::sync::Arc;

use kraftd_log::{Bound, Found};
use kraftd_wire::{ErrorCode, LeaderEpoch, NodeId, Offset};

use super::partition::{Open, Partition};

/// The replica id of a tool that wants any replica's answer.
pub(crate) const DEBUGGING_REPLICA: NodeId = NodeId(-2);
pub(crate) const LATEST: i64 = -1;
pub(crate) const EARLIEST: i64 = -2;

#[derive(Debug, Clone, Copy)]
pub(crate) enum Target {
    Latest,
    Earliest,
    MaxTimestamp,
    Time(i64),
    /// An offset in tiered storage, of which there is none.
    Tiered,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Lookup {
    pub target: Target,
    /// Only a consumer has a bound below the log's end.
    pub bound: Bound,
    pub leader_only: bool,
    pub current_leader_epoch: LeaderEpoch,
}

impl Partition {
    /// The latest epoch of this leader's log that is not above `epoch`, and where it ends.
    pub(crate) fn end_of_epoch(
        self: &Arc<Self>,
        current_leader_epoch: LeaderEpoch,
        epoch: LeaderEpoch,
    ) -> Result<Option<(LeaderEpoch, Offset)>, ErrorCode> {
        self.change(|open, _| {
            open.check_epoch(current_leader_epoch)?;
            open.leader().map(|_| open.log.end_of_epoch(epoch))
        })
    }

    pub(crate) async fn look_up(self: Arc<Self>, lookup: Lookup) -> Result<Option<Found>, ErrorCode> {
        let dir = self.dir();
        let work = move || self.change(|open, _| self.look_up_now(open, lookup));
        if matches!(lookup.target, Target::Time(_) | Target::MaxTimestamp) { dir.run(work).await } else { work() }
    }

    fn look_up_now(&self, open: &Open, lookup: Lookup) -> Result<Option<Found>, ErrorCode> {
        open.check_epoch(lookup.current_leader_epoch)?;
        if lookup.leader_only {
            open.leader()?;
        }
        let log = &open.log;
        let bound = log.bound(lookup.bound);
        let at = |offset, leader_epoch| Some(Found { offset, timestamp: -1, leader_epoch });
        // A new leader's high watermark may be behind the old one's, and a consumer must never see it go back (KIP-207).
        let is_consumer = !matches!(lookup.bound, Bound::LogEnd);
        let lags = is_consumer && open.leader().is_ok_and(|leader| leader.epoch_start() > log.high_watermark());
        let searched = match lookup.target {
            Target::Earliest => {
                return Ok(at(log.start_offset(), log.epoch_at(log.start_offset()).unwrap_or(LeaderEpoch::NONE)));
            }
            Target::Tiered => return Ok(None),
            Target::Latest if !lags => return Ok(at(bound, open.epoch())),
            Target::Latest => Ok(None),
            Target::MaxTimestamp => log.view(lookup.bound).offset_of_max_timestamp(),
            Target::Time(timestamp) => log.view(lookup.bound).offset_for_timestamp(timestamp),
        };
        match searched.map_err(|error| self.report(error).code)?.filter(|found| found.offset < bound) {
            None if lags => Err(ErrorCode::OFFSET_NOT_AVAILABLE),
            found => Ok(found),
        }
    }
}
