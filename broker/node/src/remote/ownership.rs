//! Making sure that the path in the store is this cluster's, before anything there is written or deleted.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use kraftd_config::broker::BROKER_SESSION_TIMEOUT_MS;
use kraftd_remote::owner::{self, Claimant, Verdict};
use kraftd_wire::{Instant, millis};
use parking_lot::Mutex;

use super::health::{Activity, Halt, Health, TieringReason};
use super::store::RemoteStore;
use crate::shared::Shared;

const CONFIRMED_FOR: Duration = Duration::from_secs(60);
/// After any other answer, so that the partitions of one round share it.
const DOUBTED_FOR: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Standing {
    Ours,
    Theirs,
    Unknown,
}

pub(crate) struct Ownership {
    shared: Arc<Shared>,
    store: RemoteStore,
    health: Arc<Health>,
    /// The last answer, and until when it counts.
    known: Mutex<(Standing, Instant)>,
    asking: tokio::sync::Mutex<()>,
    first_asked: Mutex<Option<Instant>>,
    has_tried: AtomicBool,
}

impl Ownership {
    pub(super) fn new(shared: &Arc<Shared>, store: &RemoteStore, health: &Arc<Health>) -> Self {
        Self {
            shared: shared.clone(),
            store: store.clone(),
            health: health.clone(),
            known: Mutex::new((Standing::Unknown, Instant::ZERO)),
            asking: tokio::sync::Mutex::default(),
            first_asked: Mutex::default(),
            has_tried: AtomicBool::new(false),
        }
    }

    /// It fails quietly, since the problem is not that of one partition.
    pub async fn confirm(&self) -> Result<(), Halt> {
        let _asking = self.asking.lock().await;
        let (mut standing, until) = *self.known.lock();
        if until <= self.shared.now().instant {
            standing = self.ask().await;
            let lasts = if standing == Standing::Ours { CONFIRMED_FOR } else { DOUBTED_FOR };
            *self.known.lock() = (standing, self.shared.after(lasts));
        }
        if standing == Standing::Ours { Ok(()) } else { Err(Halt::Quietly) }
    }

    /// Has the next use ask again. While the store is down, no copy is then begun, and the metadata does not grow.
    pub fn doubt(&self) {
        self.known.lock().1 = Instant::ZERO;
    }

    /// Whether a try has ended, well or badly. Until then, that nothing has failed says nothing.
    pub fn has_tried(&self) -> bool {
        self.has_tried.load(Ordering::Acquire)
    }

    async fn ask(&self) -> Standing {
        let claimant = self.claimant();
        let may_yet_be_vouched_for = claimant.owner.is_none() && !self.has_outlived_old_sessions();
        let verdict = self.store.write(|archive| async move { owner::claim(&archive, &claimant).await }).await;
        let (standing, outcome) = match verdict {
            Ok(Verdict::Ours) => (Standing::Ours, Ok(())),
            Ok(Verdict::Theirs(_)) if may_yet_be_vouched_for => (Standing::Theirs, Err(Halt::Quietly)),
            Ok(Verdict::Theirs(whose)) => (Standing::Theirs, Err(TieringReason::NotOwner.with(whose).into())),
            Err(error) => (Standing::Unknown, Err(TieringReason::StoreFailing.with(error.to_string()).into())),
        };
        self.health.note(Activity::Claiming, &"write to its store", &outcome);
        self.has_tried.store(true, Ordering::Release);
        standing
    }

    fn claimant(&self) -> Claimant {
        let shared = &self.shared;
        let metadata = shared.metadata.get();
        let trusts_peers = self.has_outlived_old_sessions();
        let peers = metadata.image.brokers().filter(|it| trusts_peers && it.id() != shared.id && !it.is_fenced());
        Claimant {
            cluster_id: shared.cluster_id.clone(),
            owner: self.store.owner.clone(),
            node: shared.id,
            site: self.store.site.clone(),
            incarnation: shared.incarnation_id,
            peers: peers.map(|peer| (peer.id(), peer.incarnation_id())).collect(),
        }
    }

    /// A cluster on copied disks lists the original's brokers as alive until their sessions end.
    fn has_outlived_old_sessions(&self) -> bool {
        let now = self.shared.now().instant;
        let session = millis(self.shared.config.settings.get(BROKER_SESSION_TIMEOUT_MS));
        now - *self.first_asked.lock().get_or_insert(now) > session * 2
    }
}
