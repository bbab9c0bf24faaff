//! What is counted as it happens. Counting is an atomic addition or two, and takes no lock.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicU64};
use std::time::{Duration, Instant};

/// The buckets' upper bounds, in microseconds.
pub(crate) const BOUNDS: [u64; 14] =
    [100, 250, 500, 1000, 2500, 5000, 10_000, 25_000, 50_000, 100_000, 250_000, 1_000_000, 5_000_000, 30_000_000];

/// A number that only grows. Clones are the same counter.
#[derive(Debug, Clone, Default)]
pub struct Counter(Arc<AtomicU64>);

impl Counter {
    pub fn inc(&self) {
        self.inc_by(1);
    }

    pub fn inc_by(&self, amount: u64) {
        self.0.fetch_add(amount, Relaxed);
    }

    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// A number that goes up and down. Clones are the same gauge.
#[derive(Debug, Clone, Default)]
pub struct Gauge(Arc<AtomicI64>);

impl Gauge {
    pub fn inc(&self) {
        self.inc_by(1);
    }

    pub fn dec(&self) {
        self.dec_by(1);
    }

    pub fn inc_by(&self, amount: i64) {
        self.0.fetch_add(amount, Relaxed);
    }

    pub fn dec_by(&self, amount: i64) {
        self.0.fetch_sub(amount, Relaxed);
    }

    pub fn get(&self) -> i64 {
        self.0.load(Relaxed)
    }
}

/// How long something takes, from 100 µs to 30 s.
#[derive(Debug, Default)]
pub struct Histogram {
    /// The last is for all that is longer.
    pub(crate) buckets: [AtomicU64; BOUNDS.len() + 1],
    pub(crate) sum_micros: AtomicU64,
}

impl Histogram {
    pub fn observe(&self, time: Duration) {
        let micros = time.as_micros().try_into().unwrap_or(u64::MAX);
        self.buckets[BOUNDS.partition_point(|bound| *bound < micros)].fetch_add(1, Relaxed);
        self.sum_micros.fetch_add(micros, Relaxed);
    }

    pub fn start(&self) -> Stopwatch<'_> {
        Stopwatch { histogram: self, started: Instant::now() }
    }

    pub fn count(&self) -> u64 {
        self.buckets.iter().map(|bucket| bucket.load(Relaxed)).sum()
    }
}

/// Observes the time until it is dropped.
pub struct Stopwatch<'a> {
    histogram: &'a Histogram,
    started: Instant,
}

impl Drop for Stopwatch<'_> {
    fn drop(&mut self) {
        self.histogram.observe(self.started.elapsed());
    }
}
