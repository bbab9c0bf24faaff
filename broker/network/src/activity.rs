//! When a connection last moved a byte. Noting that is cheaper than moving a timer.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use kraftd_wire::Instant;

use crate::world::Runtime;

pub struct Activity<'a> {
    runtime: &'a dyn Runtime,
    opened: Instant,
    last_ms: AtomicU64,
}

impl<'a> Activity<'a> {
    pub fn new(runtime: &'a dyn Runtime) -> Self {
        Self { runtime, opened: runtime.now(), last_ms: AtomicU64::new(0) }
    }

    pub fn note(&self) {
        self.last_ms.store((self.runtime.now() - self.opened).as_millis() as u64, Ordering::Relaxed);
    }

    pub async fn ceases_for(&self, limit: Option<Duration>) {
        let Some(limit) = limit else { return std::future::pending().await };
        loop {
            let deadline = self.opened + Duration::from_millis(self.last_ms.load(Ordering::Relaxed)) + limit;
            if self.runtime.now() >= deadline {
                return;
            }
            self.runtime.sleep_until(deadline).await;
        }
    }
}
