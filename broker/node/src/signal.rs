//! A value that one task sets and others read or wait for.

use std::sync::Arc;

use arc_swap::{ArcSwap, Guard};
use tokio::sync::Notify;

/// Readers take no lock, and waiters wake in the order in which they came, so that a simulation replays exactly.
#[derive(Debug, Default)]
pub struct Signal<T> {
    value: ArcSwap<T>,
    changed: Notify,
}

impl<T> Signal<T> {
    pub fn new(value: T) -> Self {
        Self { value: ArcSwap::from_pointee(value), changed: Notify::new() }
    }

    pub fn get(&self) -> Arc<T> {
        self.value.load_full()
    }

    /// Cheaper than [`Signal::get`], for a look that is not held across an await.
    pub fn peek(&self) -> Guard<Arc<T>> {
        self.value.load()
    }

    pub fn set(&self, value: impl Into<Arc<T>>) {
        self.value.store(value.into());
        self.changed.notify_waiters();
    }

    /// The first value seen, the present one included, for which `holds` is true. Values in between may be missed.
    pub async fn wait_until(&self, mut holds: impl FnMut(&Arc<T>) -> bool) -> Arc<T> {
        loop {
            let changed = self.changed.notified();
            let value = self.get();
            if holds(&value) {
                return value;
            }
            changed.await;
        }
    }

    /// The present value, once it is no longer `seen`.
    pub async fn changed_from(&self, seen: &Arc<T>) -> Arc<T> {
        self.wait_until(|value| !Arc::ptr_eq(value, seen)).await
    }
}
