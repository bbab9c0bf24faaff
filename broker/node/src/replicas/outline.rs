//! Reading a partition for a share group, which must know what batches it hands out.

use std::ops::Range;
use std::sync::Arc;

use kraftd_log::{Bound, LogError, Outline, View};
use kraftd_wire::{ErrorCode, LeaderEpoch, Now, Offset};

use super::open::Open;
use super::partition::Partition;
use super::reading::{Plan, Reading};
use super::watch::Ticket;

pub(crate) struct OutlineQuery {
    /// The read fails unless this broker leads in this epoch.
    pub leader_epoch: LeaderEpoch,
    pub offsets: Range<Offset>,
    pub bound: Bound,
    /// The first batch may exceed it.
    pub max_bytes: usize,
}

pub(crate) struct Outlined {
    /// The read began here, if that is beyond what was asked for.
    pub log_start: Offset,
    pub outline: Option<Outline>,
    /// There is no outline, since the records are only in tiered storage.
    pub is_tiered: bool,
}

impl Partition {
    pub(crate) async fn outline(self: &Arc<Self>, query: OutlineQuery) -> Result<Outlined, ErrorCode> {
        self.perform(query).await.map_err(|error| error.code)
    }

    /// Has `ticket` marked at each change, for as long as the caller holds it.
    pub(crate) fn watch(self: &Arc<Self>, ticket: &Arc<Ticket>) -> Result<(), ErrorCode> {
        self.change(|open, _| {
            open.watch(ticket);
            Ok(())
        })
    }
}

#[derive(Clone, Copy)]
pub(super) struct Steps {
    log_start: Offset,
    /// `None` if there is nothing to read yet.
    from: Option<Offset>,
    is_tiered: bool,
    count: i64,
    max_bytes: usize,
    now_ms: i64,
}

impl Reading for OutlineQuery {
    type Steps = Steps;
    type Outcome = Option<Outline>;
    type Answer = Outlined;

    fn plan(&mut self, open: &mut Open, _: &Partition, now: Now) -> Result<Plan<Steps>, ErrorCode> {
        if open.replica.leader()?.epoch() != self.leader_epoch {
            return Err(ErrorCode::NOT_LEADER_OR_FOLLOWER);
        }
        let log_start = open.log.start_offset();
        let from = Some(self.offsets.start.max(log_start)).filter(|from| *from < open.log.bound(self.bound));
        let is_tiered = from.is_some_and(|from| from < open.log.local_start_offset());
        let from = from.filter(|_| !is_tiered);
        let count = self.offsets.end - self.offsets.start;
        let steps = Steps { log_start, from, is_tiered, count, max_bytes: self.max_bytes, now_ms: now.unix_ms };
        Ok(Plan { steps, bound: self.bound, cold: from.map(|from| from..=from) })
    }

    fn read(steps: Steps, view: View<'_>) -> Result<Option<Outline>, LogError> {
        steps.from.map_or(Ok(None), |from| view.outline(from, steps.count, steps.max_bytes, steps.now_ms))
    }

    fn answer(
        &mut self,
        _: &mut Open,
        _: &Arc<Partition>,
        steps: Steps,
        outline: Option<Outline>,
        _: Now,
    ) -> Result<Outlined, ErrorCode> {
        Ok(Outlined { log_start: steps.log_start, outline, is_tiered: steps.is_tiered })
    }
}
