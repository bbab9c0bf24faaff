//! Reading the aborted transactions that began in tiered records and ended in local ones.

use std::sync::Arc;

use kraftd_log::{AbortedTransaction, Bound, LogError, View};
use kraftd_wire::{ErrorCode, Now, Offset};

use super::open::Open;
use super::partition::Partition;
use super::reading::{Plan, Reading};

impl Partition {
    /// Those that begin below `before`, and whose markers lie at `from` or later. `None` if `from` is not local.
    pub(crate) async fn aborted_between(
        self: &Arc<Self>,
        from: Offset,
        before: Offset,
    ) -> Result<Option<Vec<AbortedTransaction>>, ErrorCode> {
        self.perform(Between { from, before }).await.map_err(|error| error.code)
    }
}

#[derive(Clone, Copy)]
struct Between {
    from: Offset,
    before: Offset,
}

impl Reading for Between {
    type Steps = Option<Self>;
    type Outcome = Option<Vec<AbortedTransaction>>;
    type Answer = Self::Outcome;

    fn plan(&mut self, open: &mut Open, _: &Partition, _: Now) -> Result<Plan<Self::Steps>, ErrorCode> {
        let steps = Some(*self).filter(|_| self.from >= open.log.local_start_offset());
        Ok(Plan { steps, bound: Bound::LastStable, cold: steps.map(|it| it.from..=it.from) })
    }

    fn read(steps: Self::Steps, view: View<'_>) -> Result<Self::Outcome, LogError> {
        steps.map(|Self { from, before }| view.aborted_between(from, before)).transpose()
    }

    fn answer(
        &mut self,
        _: &mut Open,
        _: &Arc<Partition>,
        _: Self::Steps,
        aborted: Self::Outcome,
        _: Now,
    ) -> Result<Self::Answer, ErrorCode> {
        Ok(aborted)
    }
}
