//! Requests that name the same thing twice.

use std::collections::BTreeMap;

/// The first item with each key, in order, and whether its key comes again.
pub fn first_of_each<'a, T, K: Ord>(items: &'a [T], key: impl Fn(&'a T) -> K) -> impl Iterator<Item = (&'a T, bool)> {
    let mut counts = BTreeMap::<K, usize>::new();
    for item in items {
        *counts.entry(key(item)).or_default() += 1;
    }
    items.iter().filter_map(move |item| Some((item, counts.remove(&key(item))? > 1)))
}
