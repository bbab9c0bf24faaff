//! The indexes that were used last, within a limit of bytes.

use std::collections::BTreeMap;

use bytes::Bytes;
use kraftd_wire::Uuid;

/// What an entry costs beside its index.
const OVERHEAD_BYTES: usize = 128;

/// A copy's id, and the kind of index.
type Key = (Uuid, u8);

#[derive(Default)]
pub(super) struct IndexCache {
    limit: usize,
    bytes: usize,
    uses: u64,
    indexes: BTreeMap<Key, (u64, Bytes)>,
    by_last_use: BTreeMap<u64, Key>,
}

impl IndexCache {
    pub fn limit(&mut self, bytes: usize) {
        self.limit = bytes;
        while self.bytes > self.limit
            && let Some((_, &oldest)) = self.by_last_use.first_key_value()
        {
            self.remove(oldest);
        }
    }

    pub fn get(&mut self, key: Key) -> Option<Bytes> {
        let index = self.remove(key)?;
        self.put(key, index.clone());
        Some(index)
    }

    pub fn put(&mut self, key: Key, index: Bytes) {
        self.remove(key);
        self.uses += 1;
        self.bytes += index.len() + OVERHEAD_BYTES;
        self.indexes.insert(key, (self.uses, index));
        self.by_last_use.insert(self.uses, key);
        self.limit(self.limit);
    }

    pub fn forget(&mut self, id: Uuid) {
        for key in Vec::from_iter(self.indexes.range((id, 0)..=(id, u8::MAX)).map(|(key, _)| *key)) {
            self.remove(key);
        }
    }

    fn remove(&mut self, key: Key) -> Option<Bytes> {
        let (last_use, index) = self.indexes.remove(&key)?;
        self.by_last_use.remove(&last_use);
        self.bytes -= index.len() + OVERHEAD_BYTES;
        Some(index)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_index_that_was_used_longest_ago_makes_room() {
        let mut cache = IndexCache::default();
        cache.limit(2 * (100 + OVERHEAD_BYTES));
        let key = |id| (Uuid(id), 0);
        cache.put(key(1), vec![0; 100].into());
        cache.put(key(2), vec![0; 100].into());
        cache.get(key(1));
        cache.put(key(3), vec![0; 100].into());
        assert_eq!([1, 2, 3].map(|id| cache.get(key(id)).is_some()), [true, false, true]);
    }
}
