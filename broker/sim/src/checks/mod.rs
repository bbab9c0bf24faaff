//! The invariants by name, and the count of what a run has reached.

mod committed;
mod files;
mod history;
mod logs;
mod members;
mod quorum;
mod shares;
mod table;
mod tiers;
mod transactions;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use kraftd_node::Signal;
use parking_lot::Mutex;
use tracing::error;

pub(crate) use history::{History, RecordId};
pub(crate) use logs::{Logs, have_converged, inspect_replicas};
pub(crate) use members::Holding;
pub(crate) use quorum::{Quorum, is_in_sync, watch_leader, watch_metadata};
pub(crate) use shares::{Asked, Shares};
pub(crate) use table::{Entry, EntryId, Key, Reading};
pub(crate) use tiers::is_tiering_at_rest;
pub(crate) use transactions::{Fate, TransactionId, Write};

use crate::executor::Executor;

/// What must always hold.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Invariant {
    /// No two nodes lead the quorum, or a partition, in the same epoch.
    OneLeaderAnEpoch,
    /// Below their high watermarks all replicas hold the same batches, and at one offset all nodes have one image.
    LogsMatch,
    /// A leader holds everything that was committed before its epoch.
    NoCommittedRecordLost,
    /// With `flush.messages=1`, a leader has synced all that is committed, offsets and transactions too.
    CommittedIsSynced,
    /// What a producer was told, or a consumer shown, stays at its offset.
    NoAcknowledgedRecordLost,
    /// A record has one offset, however often it was sent.
    NoDuplicates,
    /// A producer's records are stored in the order in which it sent them.
    ProducerOrder,
    /// Under `read_committed`, a transaction's records and offsets all show if it committed, and else none do.
    TransactionsAreAtomic,
    /// A reader of a compacted topic ends with the last committed value of each key, on every replica in sync.
    CompactionKeepsState,
    /// In a share group, a record is never under two live locks.
    OneLockARecord,
    /// A fetch that is sent after a record's acceptance was confirmed does not get that record.
    AcceptedIsNeverDeliveredAgain,
    /// A share group gives a record up only if it was accepted, rejected, or delivered as often as the limit allows.
    NoRecordDroppedEarly,
    /// A committed offset stays committed.
    NoCommittedOffsetLost,
    /// In a consumer group, a partition has one owner an epoch, and a former owner cannot commit for it.
    OneOwnerAPartition,
    /// In a streams group, a task is active on one member. Once it has passed on, the former one is refused.
    OneMemberRunsATask,
    /// A client that follows leader epochs never sees the end of a partition go back, nor a record beyond it.
    HighWatermarkNeverGoesBack,
    /// A client that keeps to the protocol gets answers that it can read, and no error that it cannot recover from.
    ClientsGetSaneAnswers,
    /// The control lane never touches a data directory.
    ControlLaneAvoidsData,
    /// While data I/O is stalled, no broker is fenced and the quorum holds no election.
    StallCostsNoLeadership,
    /// A full broker gets out of the others' way. With every disk full, nodes run and restart, partitions have leaders,
    /// and a topic can be deleted.
    FullDisksStopOnlyProducers,
    /// A node lets the operator in, however many clients crowd its port.
    NodesGetIn,
    /// A broker whose port refuses is not fenced for as long as it heartbeats.
    RefusalFencesNoLiveBroker,
    /// No node panics, spins or gives up.
    NoNodeFails,
    /// A node that is asked to stop does so.
    CleanStopEnds,
    /// Without faults every ISR fills, the replicas converge, every client gets on, and tiering leaves nothing undone.
    Recovers,
}

/// An invariant that did not hold.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Violation {
    pub invariant: Invariant,
    pub at: Duration,
    pub detail: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} broke at {:.3?}: {}", self.invariant, self.at, self.detail)
    }
}

/// A check's verdict.
pub(crate) type Checked = Result<(), (Invariant, String)>;

macro_rules! events {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// Something that the runs must reach, or else they prove little.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Event { $($(#[$doc])* $name,)* }

        impl Event {
            pub const ALL: &[Self] = &[$(Self::$name,)*];
        }
    };
}

events! {
    Fault,
    PowerLoss,
    DiskWiped,
    SegmentDamaged,
    TransactionIndexDamaged,
    OtherFileDamaged,
    MetadataBitFlipped,
    /// A damaged replica is whole again.
    DamageMended,
    /// A log directory gave EIO for a while.
    DiskFailed,
    /// A broker was down for longer than every retention.
    LongAbsence,
    /// A write that a full disk refused.
    DiskFull,
    /// Such a write, to the metadata log.
    MetadataDiskFull,
    /// A call that failed for lack of descriptors or memory.
    Shortage,
    /// The operator got in at a crowded port.
    CrowdPassed,
    /// A quorum leader after the first.
    QuorumElection,
    QuorumTruncation,
    SnapshotFetch,
    VoterChange,
    VoterDiskReplaced,
    BrokerFenced,
    /// That of a live broker, with no other fault.
    PortRefused,
    PartitionElection,
    /// A partition's leader that came from outside its ISR.
    ElectionOutsideIsr,
    IsrChange,
    /// A replica dropped batches that diverged from its leader's.
    PartitionTruncation,
    SegmentRoll,
    Compaction,
    /// A reader of the compacted topic found no trace of a deleted key.
    TombstoneRemoved,
    /// The compacted topic's policy became `delete`.
    CompactionEnded,
    /// A copy that was in the store at the end.
    SegmentTiered,
    /// A call that the store failed, or lied to.
    StoreFault,
    /// A broker that had read records from the store by the end.
    TieredRead,
    /// A follower went on after the tiered records.
    TieredStart,
    Reassignment,
    DirectoryMove,
    RecordsDeleted,
    TopicDeleted,
    RecordAcknowledged,
    /// A batch that is in the log was refused as out of order, as by Apache Kafka after a restart.
    RetryForgotten,
    ShareAccepted,
    /// An acknowledgement came after its lock had ended.
    ShareLockLost,
    /// A record was released at its last delivery.
    ShareDeliveryLimit,
    OffsetCommitted,
    OffsetReadBack,
    /// To a member of a consumer group.
    PartitionAssigned,
    /// Under a new id, and without a rebalance.
    StaticMemberReturned,
    /// From a member whose partition had passed to another.
    StaleCommitRefused,
    /// To a member of a streams group, as active.
    TaskAssigned,
    StandbyAssigned,
    TransactionCommitted,
    TransactionAborted,
}

/// How often each event happened.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Reached(BTreeMap<Event, u64>);

impl Reached {
    pub fn count(&self, event: Event) -> u64 {
        self.0.get(&event).copied().unwrap_or(0)
    }

    /// The events that never happened.
    pub fn missing(&self) -> Vec<Event> {
        Event::ALL.iter().copied().filter(|event| self.count(*event) == 0).collect()
    }

    pub fn add(&mut self, other: &Self) {
        for (event, count) in &other.0 {
            *self.0.entry(*event).or_default() += count;
        }
    }
}

impl fmt::Display for Reached {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counts: Vec<_> = Event::ALL.iter().map(|event| format!("{event:?} {}", self.count(*event))).collect();
        f.write_str(&counts.join(", "))
    }
}

/// Where the checks of one run report.
pub(crate) struct Findings {
    executor: Executor,
    violation: Mutex<Option<Violation>>,
    reached: Mutex<Reached>,
    /// Set at each event.
    news: Signal<()>,
}

impl Findings {
    pub fn new(executor: &Executor) -> Arc<Self> {
        Arc::new(Self {
            executor: executor.clone(),
            violation: Mutex::default(),
            reached: Mutex::default(),
            news: Signal::default(),
        })
    }

    /// The first violation ends the run.
    pub fn violate(&self, invariant: Invariant, detail: String) {
        let violation = Violation { invariant, at: self.executor.elapsed(), detail };
        error!("{violation}");
        self.violation.lock().get_or_insert(violation);
    }

    pub fn note(&self, checked: Checked) {
        if let Err((invariant, detail)) = checked {
            self.violate(invariant, detail);
        }
    }

    pub fn violation(&self) -> Option<Violation> {
        self.violation.lock().clone()
    }

    pub fn reach(&self, event: Event) {
        *self.reached.lock().0.entry(event).or_default() += 1;
        self.news.set(());
    }

    /// Ends when `event` next happens.
    pub async fn next(&self, event: Event) {
        let before = self.reached.lock().count(event);
        self.news.wait_until(|_| self.reached.lock().count(event) > before).await;
    }

    pub fn reached(&self) -> Reached {
        self.reached.lock().clone()
    }
}
