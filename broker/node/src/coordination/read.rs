//! Reads of a shard, which writes that lack replicas do not hold up.

use std::future::pending;
use std::sync::Arc;

use futures::channel::oneshot;
use kraftd_wire::{ErrorCode, Now};

use crate::race::{Winner, race};

use super::committed::Read;
use super::driver::Status;
use super::{Coordinator, Shards, Then};

/// Adds to what is committed that which only the live shard knows.
pub type Refresh<S, R> = fn(&S, &mut R);

/// What a read does about records that the load found beyond the high watermark, while they lack replicas. To leave
/// them out is no choice, since an earlier coordinator may have acknowledged them.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Unsettled {
    Show,
    Refuse,
}

impl<C: Coordinator> Shards<C> {
    /// Looks at exactly what is committed in the shard that holds `key`, for a client that will act on the answer.
    pub async fn read_exactly<R: Send + 'static>(
        &self,
        key: &str,
        look: impl Fn(&C::Shard, Now) -> R + Send + Sync + 'static,
    ) -> Result<R, ErrorCode> {
        self.read_on(self.partition_of(key)?, Unsettled::Refuse, look, None).await
    }

    /// Looks at what is committed in the shard that holds `key`, and at all that its load found.
    pub async fn read<R: Send + 'static>(
        &self,
        key: &str,
        look: impl Fn(&C::Shard, Now) -> R + Send + Sync + 'static,
        refresh: Option<Refresh<C::Shard, R>>,
    ) -> Result<R, ErrorCode> {
        self.read_on(self.partition_of(key)?, Unsettled::Show, look, refresh).await
    }

    /// Reads every shard of this broker. Shards that leave it meanwhile are left out.
    pub async fn read_all<R: Send + 'static>(
        &self,
        look: impl Fn(&C::Shard, Now) -> R + Clone + Send + Sync + 'static,
        refresh: Option<Refresh<C::Shard, R>>,
    ) -> Result<Vec<R>, ErrorCode> {
        let partitions: Vec<i32> = self.running.load().keys().copied().collect();
        let runs =
            partitions.into_iter().map(|partition| self.read_on(partition, Unsettled::Show, look.clone(), refresh));
        let results = futures::future::join_all(runs).await;
        results.into_iter().filter(|result| !matches!(result, Err(ErrorCode::NOT_COORDINATOR))).collect()
    }

    async fn read_on<R: Send + 'static>(
        &self,
        partition: i32,
        unsettled: Unsettled,
        look: impl Fn(&C::Shard, Now) -> R + Send + Sync + 'static,
        refresh: Option<Refresh<C::Shard, R>>,
    ) -> Result<R, ErrorCode> {
        let shard = self.running.load().get(&partition).map(|shard| (shard.reads.clone(), shard.status.clone()));
        let (reads, status) = shard.ok_or(ErrorCode::NOT_COORDINATOR)?;
        let look = Arc::new(look);
        let live = look.clone();
        let in_turn = self.run_on(partition, move |shard, now| live(shard, now));
        let around_a_stall = async {
            let status = status.wait_until(|status| matches!(**status, Status::Stalled { .. })).await;
            let Status::Stalled { inherited: at_least, is_settled } = *status else { return None };
            if !is_settled && unsettled == Unsettled::Refuse {
                return Some(Err(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS));
            }
            let (reply, result) = oneshot::channel();
            reads
                .send(Read { at_least, look: Box::new(move |shard, now| _ = reply.send(look(shard, now))) })
                .await
                .ok()?;
            let mut seen = result.await.ok()?;
            let Some(refresh) = refresh else { return Some(Ok(seen)) };
            let refreshed = self.submit(partition, move |shard, _| {
                refresh(shard, &mut seen);
                (seen, Then::ReplyAtOnce)
            });
            refreshed.await.ok().map(Ok)
        };
        // The stall may end before the second shard has loaded, so the two race. The first has the time limit.
        let around_a_stall = async {
            match around_a_stall.await {
                Some(seen) => seen,
                None => pending().await,
            }
        };
        let (Winner::First(seen) | Winner::Second(seen)) = race(in_turn, around_a_stall).await;
        seen
    }
}
