//! A cache that drops what was used longest ago, within a bound of bytes and one of entries.

use std::collections::BTreeMap;
use std::ops::RangeBounds;

/// About what an entry takes beside its value, so that tiny values are bounded too.
const ENTRY_BYTES: usize = 256;

pub struct Cache<K, V> {
    entries: BTreeMap<K, Entry<V>>,
    by_use: BTreeMap<u64, K>,
    uses: u64,
    bytes: usize,
    most_bytes: usize,
    most_entries: usize,
}

struct Entry<V> {
    value: V,
    bytes: usize,
    last_use: u64,
}

impl<K: Ord + Clone, V: Clone> Cache<K, V> {
    pub fn new(most_bytes: usize, most_entries: usize) -> Self {
        Self { entries: BTreeMap::new(), by_use: BTreeMap::new(), uses: 0, bytes: 0, most_bytes, most_entries }
    }

    pub fn get(&mut self, key: &K) -> Option<V> {
        let entry = self.entries.get_mut(key)?;
        self.uses += 1;
        let key = self.by_use.remove(&entry.last_use)?;
        self.by_use.insert(self.uses, key);
        entry.last_use = self.uses;
        Some(entry.value.clone())
    }

    /// A value that is larger than the whole cache is not kept, and displaces nothing.
    pub fn insert(&mut self, key: K, value: V, bytes: usize) {
        self.remove(&key);
        if bytes > self.most_bytes {
            return;
        }
        let bytes = bytes.max(ENTRY_BYTES);
        self.uses += 1;
        self.bytes += bytes;
        self.by_use.insert(self.uses, key.clone());
        self.entries.insert(key, Entry { value, bytes, last_use: self.uses });
        while (self.bytes > self.most_bytes || self.entries.len() > self.most_entries)
            && let Some((_, oldest)) = self.by_use.pop_first()
        {
            self.remove(&oldest);
        }
    }

    pub fn remove(&mut self, key: &K) {
        if let Some(entry) = self.entries.remove(key) {
            self.by_use.remove(&entry.last_use);
            self.bytes -= entry.bytes;
        }
    }

    pub fn remove_all(&mut self, keys: impl RangeBounds<K>) {
        for key in Vec::from_iter(self.entries.range(keys).map(|(key, _)| key.clone())) {
            self.remove(&key);
        }
    }
}
