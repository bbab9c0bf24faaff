//! What a broker counts of its partitions' work. On the way of a record that is a few atomic additions for each batch.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use kraftd_wire::{NodeId, Offset};
use parking_lot::Mutex;

#[derive(Default)]
pub(crate) struct Counters {
    pub isr_shrinks: AtomicU64,
    pub isr_expands: AtomicU64,
    topics: Mutex<Topics>,
}

#[derive(Default)]
struct Topics {
    by_name: BTreeMap<Arc<str>, Weak<TopicCounters>>,
    /// At this many entries, those of topics that have left are dropped.
    sweep_at: usize,
}

/// Shared by a topic's partitions on this broker, so that no count falls when one of them leaves.
#[derive(Default)]
pub struct TopicCounters {
    pub appends: AtomicU64,
    pub failed_appends: AtomicU64,
    pub bytes_in: AtomicU64,
    pub records_in: AtomicU64,
    pub bytes_out: AtomicU64,
    pub replication_bytes_out: AtomicU64,
}

/// The bytes that clients have written to one replica and read from it, since it was opened. Replication is left out.
#[derive(Default)]
pub struct ClientBytes {
    pub written: AtomicU64,
    pub read: AtomicU64,
}

#[derive(Debug, Clone, Copy)]
pub struct LogGauges {
    pub bytes: u64,
    pub high_watermark: Offset,
}

impl Counters {
    pub(super) fn of_topic(&self, name: &Arc<str>) -> Arc<TopicCounters> {
        let topics = &mut *self.topics.lock();
        topics.by_name.get(name).and_then(Weak::upgrade).unwrap_or_else(|| {
            if topics.by_name.len() >= topics.sweep_at {
                topics.by_name.retain(|_, counters| counters.strong_count() > 0);
                topics.sweep_at = 2 * topics.by_name.len();
            }
            let counters = Arc::default();
            topics.by_name.insert(name.clone(), Arc::downgrade(&counters));
            counters
        })
    }

    pub fn topics(&self) -> Vec<(Arc<str>, Arc<TopicCounters>)> {
        self.topics.lock().by_name.iter().filter_map(|(name, it)| Some((name.clone(), it.upgrade()?))).collect()
    }

    pub(super) fn note_isr(&self, old: &[NodeId], new: &[NodeId]) {
        self.isr_shrinks.fetch_add(old.iter().any(|id| !new.contains(id)).into(), Relaxed);
        self.isr_expands.fetch_add(new.iter().any(|id| !old.contains(id)).into(), Relaxed);
    }
}

impl ClientBytes {
    pub(super) fn note_append(&self, bytes: usize) {
        self.written.fetch_add(bytes as u64, Relaxed);
    }

    pub(crate) fn note_read(&self, bytes: usize) {
        self.read.fetch_add(bytes as u64, Relaxed);
    }
}

impl TopicCounters {
    pub(super) fn note_append(&self, bytes: usize, records: i32) {
        self.appends.fetch_add(1, Relaxed);
        self.bytes_in.fetch_add(bytes as u64, Relaxed);
        self.records_in.fetch_add(records.unsigned_abs().into(), Relaxed);
    }

    pub(crate) fn note_refusal(&self) {
        self.appends.fetch_add(1, Relaxed);
        self.failed_appends.fetch_add(1, Relaxed);
    }

    pub(crate) fn note_read(&self, bytes: usize, by_follower: bool) {
        if by_follower { &self.replication_bytes_out } else { &self.bytes_out }.fetch_add(bytes as u64, Relaxed);
    }
}
