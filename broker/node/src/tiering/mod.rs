//! Tiered storage (KIP-405): leaders copy closed segments to a store and expire them there, and any replica reads them.
//!
//! Every decision is made anew from the log and from `__remote_log_metadata`, so a crash or an election at any step
//! needs no code of its own. Nothing that serves a local read or write waits for any of this.

mod confirm;
mod copy;
mod deleted_topics;
mod expire;
mod gate;
mod outline;
mod parts;
mod read;
mod reads;
mod rounds;
mod search;
mod served;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use kraftd_log::Found;
use kraftd_wire::{ErrorCode, Offset, millis};

pub(crate) use outline::outline;
use parts::Parts;
pub(crate) use reads::TieredRecords;
use served::Served;

use crate::auto_create::TopicCreator;
use crate::forwarder::Forwarder;
use crate::host::Lane;
use crate::remote::{Remote, TieringProblem, TieringReason};
use crate::replicas::{InStore, Partition, Replicas, Target, Ticket};

/// A broker's figures for tiered storage.
#[derive(Default)]
pub struct TieringGauges {
    pub copied_bytes: u64,
    pub read_bytes: u64,
    /// What the leaders here have in closed segments that are not copied, as of the last round.
    pub uncopied_bytes: u64,
}

pub(crate) struct Tiering {
    replicas: Arc<Replicas>,
    /// `None` without `remote.log.storage.system.enable`.
    served: Option<Arc<Served>>,
}

impl Tiering {
    pub fn new(replicas: &Arc<Replicas>, remote: Option<&Arc<Remote>>) -> Arc<Self> {
        let served = remote.map(|remote| Served::new(Parts::new(replicas, remote)));
        Arc::new(Self { replicas: replicas.clone(), served })
    }

    pub fn start(&self, forwarder: &Arc<Forwarder>, topic_creator: &Arc<TopicCreator>) {
        if let Ok(parts) = self.parts() {
            parts.remote.start();
            parts.shared.spawn(Lane::Data, rounds::repeat(parts.clone(), forwarder.clone(), topic_creator.clone()));
            parts.shared.spawn(Lane::Data, deleted_topics::keep_clearing(parts.clone(), forwarder.clone()));
        }
    }

    fn parts(&self) -> Result<&Arc<Parts>, ErrorCode> {
        self.served.as_ref().map(|served| &served.parts).ok_or(ErrorCode::KAFKA_STORAGE_ERROR)
    }

    /// The records, if they have come. Otherwise they are asked for, and `ticket` is marked when they do.
    pub fn poll(
        &self,
        partition: &Arc<Partition>,
        wish: InStore,
        ticket: &Arc<Ticket>,
    ) -> Result<Option<TieredRecords>, ErrorCode> {
        self.served.as_ref().ok_or(ErrorCode::KAFKA_STORAGE_ERROR)?.poll(partition, wish, ticket)
    }

    /// Whole batches from `offset` on, for this broker's own use. It waits for the store.
    pub async fn read_bytes(&self, partition: &Arc<Partition>, offset: Offset, max: usize) -> Result<Bytes, ErrorCode> {
        let wanted = read::Wanted { offset, place: None, max_bytes: max, reads_committed: false };
        let read = read::read(self.parts()?, partition, wanted).await;
        read.map(|read| read.records).or(Err(ErrorCode::KAFKA_STORAGE_ERROR))
    }

    /// The rest of a search by time, whose part in the local segments has found `local`. `None` if that is all there is
    /// to it. Without a positive `timeout_ms`, the broker's own limit holds.
    pub fn search(
        &self,
        partition: Arc<Partition>,
        target: Target,
        local: Option<Found>,
        timeout_ms: i32,
    ) -> Option<impl Future<Output = Result<Option<Found>, ErrorCode>> + use<'_>> {
        let is_search = matches!(target, Target::Time(_) | Target::MaxTimestamp);
        let tiered = is_search.then(|| partition.inspect(|log| log.start_offset()..log.local_start_offset()))??;
        (!tiered.is_empty()).then_some(async move {
            let parts = self.parts()?;
            let limit = if timeout_ms > 0 { millis(timeout_ms) } else { parts.limits.peek().search_time };
            let search = search::search(parts, &partition, tiered, target, local);
            parts.shared.until(parts.shared.after(limit), search).await.ok_or(ErrorCode::REQUEST_TIMED_OUT)?
        })
    }

    pub fn is_untried(&self) -> bool {
        self.parts().is_ok_and(|parts| !parts.remote.ownership.has_tried())
    }

    pub fn problems(&self) -> Vec<TieringProblem> {
        if let Ok(parts) = self.parts() {
            return parts.remote.health.problems();
        }
        let tiered = self.replicas.all().into_iter().find(|partition| partition.is_tiered());
        let problem = |partition: Arc<Partition>| {
            let topic = &partition.name.topic;
            TieringReason::StoreFailing
                .with(format!("{topic} is tiered, and this broker lacks remote.log.storage.system.enable=true"))
        };
        tiered.map(problem).into_iter().collect()
    }

    pub fn gauges(&self) -> Option<TieringGauges> {
        let parts = self.parts().ok()?;
        Some(TieringGauges {
            copied_bytes: parts.copied_bytes.load(Relaxed),
            read_bytes: parts.read_bytes.load(Relaxed),
            uncopied_bytes: parts.uncopied_bytes.load(Relaxed),
        })
    }
}
