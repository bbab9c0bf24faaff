//! How a fetch learns which of its partitions changed, without looking at the others.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use kraftd_replication::Change;
use kraftd_replication::session::{Audience, SlotKey};
use parking_lot::Mutex;
use tokio::sync::Notify;

/// The changed partitions of one fetch session.
#[derive(Default)]
pub(crate) struct Watch {
    changed: Mutex<Vec<SlotKey>>,
    wake: Notify,
    /// Which changes end a wait. The others are reported whenever the fetch is answered.
    on_append: AtomicBool,
    on_commit: AtomicBool,
}

impl Watch {
    pub fn wake_for(&self, audience: Audience) {
        self.on_append.store(audience.wakes_on_append(), Ordering::Relaxed);
        self.on_commit.store(audience.wakes_on_commit(), Ordering::Relaxed);
    }

    pub fn take_changed(&self) -> Vec<SlotKey> {
        std::mem::take(&mut self.changed.lock())
    }

    /// Ends after a change that is worth a look, and now and then without one.
    pub async fn woken(&self) {
        self.wake.notified().await;
    }
}

/// One partition's place in a [`Watch`]. The partition holds it weakly, so dropping it ends the watching.
pub(crate) struct Ticket {
    watch: Arc<Watch>,
    key: SlotKey,
    listed: AtomicBool,
}

impl Ticket {
    pub fn new(watch: &Arc<Watch>, key: SlotKey) -> Arc<Self> {
        Arc::new(Self { watch: watch.clone(), key, listed: AtomicBool::new(false) })
    }

    pub fn mark(&self, change: Change) {
        let watch = &self.watch;
        if !self.listed.swap(true, Ordering::AcqRel) {
            watch.changed.lock().push(self.key.clone());
        }
        if change.urgent
            || change.appended && watch.on_append.load(Ordering::Relaxed)
            || change.committed && watch.on_commit.load(Ordering::Relaxed)
        {
            watch.wake.notify_one();
        }
    }

    /// Call this before reading the partition, so that no later change is missed.
    pub fn rearm(&self) {
        self.listed.store(false, Ordering::Release);
    }
}
