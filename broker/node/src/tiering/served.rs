//! Giving tiered records to fetches. A fetch never waits here: each read is a task, which wakes it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use kraftd_replication::Change;
use kraftd_wire::ErrorCode;
use parking_lot::Mutex;

use super::parts::Parts;
use super::read::{Wanted, read};
use super::reads::{BUDGET_BYTES, Circumstances, Job, Reads, Stream, TieredRecords};
use crate::host::Lane;
use crate::remote::{Halt, TieringReason};
use crate::replicas::{InStore, Partition, Ticket};

/// Records that nobody comes for are kept for one to two of these.
const KEPT_FOR: Duration = Duration::from_secs(10);

pub(super) struct Served {
    pub parts: Arc<Parts>,
    reads: Mutex<Reads>,
    /// Whether a task drops old records. It changes only while `reads` is locked.
    is_tidied: AtomicBool,
}

impl Served {
    pub fn new(parts: Arc<Parts>) -> Arc<Self> {
        let reads = Mutex::new(Reads::new(parts.shared.affordable(BUDGET_BYTES)));
        Arc::new(Self { parts, reads, is_tidied: false.into() })
    }

    pub fn poll(
        self: &Arc<Self>,
        partition: &Arc<Partition>,
        wish: InStore,
        ticket: &Arc<Ticket>,
    ) -> Result<Option<TieredRecords>, ErrorCode> {
        let shared = &self.parts.shared;
        let stream = Stream { partition: partition.key(), epoch: wish.epoch, reads_committed: wish.reads_committed };
        let circumstances = Circumstances {
            now: shared.now().instant,
            local_start: partition.try_inspect(|log| log.local_start_offset())?,
            most_running: self.parts.limits.peek().reads,
        };
        let mut reads = self.reads.lock();
        let (polled, job) = reads.poll(stream, wish, Arc::downgrade(ticket), circumstances);
        if let Some(job) = job {
            shared.spawn(Lane::Data, self.clone().run(partition.clone(), job));
            if !self.is_tidied.swap(true, SeqCst) {
                shared.spawn(Lane::Data, self.clone().tidy());
            }
        }
        polled
    }

    async fn run(self: Arc<Self>, partition: Arc<Partition>, Job { key, place, max_bytes }: Job) {
        let (Stream { reads_committed, .. }, offset) = key;
        let outcome = read(&self.parts, &partition, Wanted { offset, place, max_bytes, reads_committed }).await;
        let waiting = self.reads.lock().finish(key, outcome.map_err(told), self.parts.shared.now().instant);
        waiting.iter().filter_map(|ticket| ticket.upgrade()).for_each(|ticket| ticket.mark(Change::URGENT));
    }

    async fn tidy(self: Arc<Self>) {
        loop {
            let before = self.parts.shared.now().instant;
            self.parts.shared.sleep(KEPT_FOR).await;
            let mut reads = self.reads.lock();
            if !reads.forget_before(before) {
                return self.is_tidied.store(false, SeqCst);
            }
        }
    }
}

/// Never that the offset is out of range, after which a consumer would skip records that still exist.
fn told(halt: Halt) -> Option<ErrorCode> {
    let Halt::Problem(problem) = halt else { return None };
    match problem.reason {
        TieringReason::SegmentUnreadable => Some(ErrorCode::KAFKA_STORAGE_ERROR),
        TieringReason::MetadataUnavailable => Some(ErrorCode::REPLICA_NOT_AVAILABLE),
        TieringReason::StoreFailing | TieringReason::NotOwner => None,
    }
}
