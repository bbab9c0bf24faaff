//! A bound on the memory that large requests hold, from their first bytes until they have been handled.
//!
//! Bytes are charged as they arrive, so claiming a size costs nothing. Half-read requests could then use up the budget
//! and wait for each other for ever. So one of them at a time may overdraw, to its end: memory stays below the limit
//! plus one request, and something always moves.

use std::pin::pin;
use std::sync::atomic::{AtomicUsize, Ordering};

use kraftd_metrics::Gauge;
use tokio::sync::{Mutex, MutexGuard, Notify};

pub struct Budget {
    limit: usize,
    used: AtomicUsize,
    freed: Notify,
    overdraft: Mutex<()>,
    shown: Gauge,
}

/// What one request holds. Dropping it gives that back.
pub struct Charge<'a> {
    budget: &'a Budget,
    bytes: usize,
    overdraft: Option<MutexGuard<'a, ()>>,
}

impl Budget {
    pub fn new(limit: usize, shown: Gauge) -> Self {
        Self { limit, used: AtomicUsize::new(0), freed: Notify::new(), overdraft: Mutex::new(()), shown }
    }

    pub fn charge(&self) -> Charge<'_> {
        Charge { budget: self, bytes: 0, overdraft: None }
    }

    pub fn is_spent(&self) -> bool {
        self.used.load(Ordering::SeqCst) >= self.limit
    }

    async fn has_room(&self) {
        loop {
            let freed = pin!(self.freed.notified());
            if !self.is_spent() {
                return;
            }
            freed.await;
        }
    }
}

impl Charge<'_> {
    /// Ends when more of the request may be read.
    pub async fn permission(&mut self) {
        if self.overdraft.is_none() {
            tokio::select! {
                biased;
                () = self.budget.has_room() => {}
                overdraft = self.budget.overdraft.lock() => self.overdraft = Some(overdraft),
            }
        }
    }

    pub fn add(&mut self, bytes: usize) {
        self.bytes += bytes;
        self.budget.used.fetch_add(bytes, Ordering::SeqCst);
        self.budget.shown.inc_by(bytes as i64);
    }
}

impl Drop for Charge<'_> {
    fn drop(&mut self) {
        let Self { budget, bytes, .. } = *self;
        let before = budget.used.fetch_sub(bytes, Ordering::SeqCst);
        budget.shown.dec_by(bytes as i64);
        if before >= budget.limit && before - bytes < budget.limit {
            budget.freed.notify_waiters();
        }
    }
}
