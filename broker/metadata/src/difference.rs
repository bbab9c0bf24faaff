//! Comparing two states of a persistent map.
//!
//! `OrdMap::diff` of imbl 6.1 misses some changes, and `==` on its maps is built on it, so this crate uses neither.

use std::cmp::Ordering;
use std::sync::Arc;

use imbl::OrdMap;

/// Each key whose value differs, in order, with its old and its new value.
///
/// A value that both maps share costs one comparison of addresses, which `Arc` makes first when `V: Eq`.
pub(crate) fn differences<'a, K: Ord, V: Eq>(
    old: &'a OrdMap<K, Arc<V>>,
    new: &'a OrdMap<K, Arc<V>>,
) -> impl Iterator<Item = (&'a K, Option<&'a V>, Option<&'a V>)> {
    let worth_walking = if old.ptr_eq(new) { 0 } else { usize::MAX };
    let (mut old, mut new) = (old.iter().peekable(), new.iter().peekable());
    let pairs = std::iter::from_fn(move || {
        let order = match (old.peek(), new.peek()) {
            (Some((old, _)), Some((new, _))) => old.cmp(new),
            (Some(_), None) => Ordering::Less,
            (None, _) => Ordering::Greater,
        };
        let (old, new) = (old.next_if(|_| order.is_le()), new.next_if(|_| order.is_ge()));
        Some((old.or(new)?.0, old.map(|(_, value)| value), new.map(|(_, value)| value)))
    });
    (pairs.take(worth_walking))
        .filter(|(_, old, new)| old != new)
        .map(|(key, old, new)| (key, old.map(Arc::as_ref), new.map(Arc::as_ref)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn differences_are_those_of_a_full_comparison_however_many_states_are_skipped() {
        const KEYS: u16 = 700;
        let mut rng = fastrand::Rng::with_seed(1);
        let mut states = vec![OrdMap::new()];
        for round in 0..150 {
            let mut new = states[round].clone();
            for _ in 0..rng.choice([1, 2, 30, 400]).unwrap() {
                // Phases of growth and of shrinking make nodes split and merge.
                if rng.usize(..10) < [8, 1][round / 25 % 2] {
                    new.insert(rng.u16(..KEYS), Arc::new(rng.u8(..3)));
                } else {
                    new.remove(&rng.u16(..KEYS));
                }
            }
            for old in [&states[round], &states[rng.usize(..=round)]] {
                let expected: Vec<_> = (0..KEYS)
                    .map(|key| (key, old.get(&key).map(Arc::as_ref), new.get(&key).map(Arc::as_ref)))
                    .filter(|(_, old, new)| old != new)
                    .collect();
                let found: Vec<_> = differences(old, &new).map(|(key, old, new)| (*key, old, new)).collect();
                assert_eq!(found, expected, "round {round}");
            }
            states.push(new);
        }
    }
}
