//! Spreads one topic over its subscribers: each partition gets a member, and each member a partition.

/// Apache Kafka's name for its only share assignor.
pub(super) const NAME: &str = "simple";

/// Pairs of a member and a partition, both by position. They are as few and as even as can be, and as many of them as
/// that allows are pairs for which `had` is true.
pub(super) fn assign(members: usize, partitions: usize, had: impl Fn(usize, usize) -> bool) -> Vec<(usize, usize)> {
    if partitions >= members {
        let owners = spread(partitions, members, |partition, member| had(member, partition));
        owners.into_iter().zip(0..).collect()
    } else {
        (0..).zip(spread(members, partitions, had)).collect()
    }
}

/// The bin of each item.
fn spread(items: usize, bins: usize, was_in: impl Fn(usize, usize) -> bool) -> Vec<usize> {
    let Some(least) = items.checked_div(bins) else { return Vec::new() };
    let mut loads = vec![0; bins];
    let mut spare = items % bins;
    let mut take = |bin: usize| {
        let has_room = loads[bin] < least || (loads[bin] == least && spare > 0);
        if has_room {
            spare -= usize::from(loads[bin] == least);
            loads[bin] += 1;
        }
        has_room
    };
    let kept = Vec::from_iter((0..items).map(|item| (0..bins).find(|&bin| was_in(item, bin) && take(bin))));
    // A bin that has refused an item refuses all later ones.
    let mut next = 0;
    let mut place = || {
        while !take(next) {
            next += 1;
        }
        next
    };
    kept.into_iter().map(|bin| bin.unwrap_or_else(&mut place)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn everyone_gets_an_even_share_and_a_newcomer_moves_only_what_it_takes() {
        for (members, partitions) in (1..12).flat_map(|members| (1..12).map(move |partitions| (members, partitions))) {
            let before = assign(members, partitions, |_, _| false);
            let after = assign(members + 1, partitions, |member, partition| before.contains(&(member, partition)));
            let of_members = (0..=members).map(|member| after.iter().filter(|pair| pair.0 == member).count());
            let of_partitions = (0..partitions).map(|index| after.iter().filter(|pair| pair.1 == index).count());
            for loads in [Vec::from_iter(of_members), Vec::from_iter(of_partitions)] {
                let least = *loads.iter().min().unwrap();
                assert!(least >= 1 && loads.iter().all(|load| *load <= least + 1), "{after:?}");
            }
            assert!(after.iter().all(|pair| pair.0 == members || before.contains(pair)), "{before:?} {after:?}");
        }
    }
}
