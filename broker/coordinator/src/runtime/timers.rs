//! A table of deadlines by key.

use std::collections::{BTreeMap, BTreeSet};

use kraftd_wire::Instant;

/// At most one deadline for each key.
#[derive(Debug)]
pub(crate) struct Timers<K> {
    by_key: BTreeMap<K, Instant>,
    by_time: BTreeSet<(Instant, K)>,
}

impl<K> Default for Timers<K> {
    fn default() -> Self {
        Self { by_key: BTreeMap::new(), by_time: BTreeSet::new() }
    }
}

impl<K: Ord + Clone> Timers<K> {
    /// Replaces the key's deadline; `None` cancels it.
    pub fn set(&mut self, key: K, deadline: Option<Instant>) {
        let previous = match deadline {
            Some(deadline) => self.by_key.insert(key.clone(), deadline),
            None => self.by_key.remove(&key),
        };
        if let Some(previous) = previous {
            self.by_time.remove(&(previous, key.clone()));
        }
        self.by_time.extend(deadline.map(|deadline| (deadline, key)));
    }

    pub fn contains(&self, key: &K) -> bool {
        self.by_key.contains_key(key)
    }

    pub fn next(&self) -> Option<Instant> {
        self.by_time.first().map(|(deadline, _)| *deadline)
    }

    /// Removes and returns the earliest key that is due.
    pub fn pop_due(&mut self, now: Instant) -> Option<K> {
        self.next().filter(|deadline| *deadline <= now)?;
        let (_, key) = self.by_time.pop_first()?;
        self.by_key.remove(&key);
        Some(key)
    }
}
