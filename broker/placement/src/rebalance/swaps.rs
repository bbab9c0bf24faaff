//! Exchanges replicas between two brokers, which leaves the counts of replicas as even as they were.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::board::{Board, Broker, HandOver, Measure, Scope};

/// Brokers whose bytes differ by less than this, or by less than a tenth of the mean, count as even.
const EVEN_BYTES: u64 = 64 << 20;
/// How many small replicas are tried for a swap, and how many large ones for each.
const SMALL_TRIES: usize = 16;
const LARGE_TRIES: usize = 256;

/// The pairs of a heavy and a light broker, the most uneven first, of which one is the heaviest or the lightest.
fn uneven_pairs(board: &Board, weight: impl Fn(Broker) -> u64, tolerance: u64) -> Vec<(Broker, Broker)> {
    let mut brokers = Vec::from_iter(board.brokers());
    brokers.sort_by_key(|&broker| weight(broker));
    let Some((&lightest, &heaviest)) = brokers.first().zip(brokers.last()) else { return Vec::new() };
    let gap = |&(heavy, light): &(Broker, Broker)| weight(heavy) - weight(light);
    let mut pairs = Vec::from_iter(brokers.iter().flat_map(|&other| [(heaviest, other), (other, lightest)]));
    pairs.retain(|pair| gap(pair) > tolerance);
    pairs.sort_by_key(|pair| Reverse(gap(pair)));
    pairs
}

/// Makes the swaps that `swap` finds for the most uneven pair that has one, until there are none. Says if there were any.
fn swap_all(
    board: &mut Board,
    weight: impl Fn(&Board, Broker) -> u64,
    tolerance: u64,
    mut swap: impl FnMut(&mut Board, Broker, Broker) -> bool,
) -> bool {
    let mut exhausted = BTreeSet::new();
    let mut has_swapped = false;
    loop {
        let pairs = uneven_pairs(board, |broker| weight(board, broker), tolerance);
        let Some((heavy, light)) = pairs.into_iter().find(|pair| !exhausted.contains(pair)) else { return has_swapped };
        if swap(board, heavy, light) {
            has_swapped = true;
        } else {
            exhausted.insert((heavy, light));
        }
    }
}

/// A partition with one replica has no follower to take over, so its leadership moves only with its records.
pub fn for_leaders(board: &mut Board) -> bool {
    let leaders = |board: &Board, broker| board.count(Measure::Leaders, Scope::All, broker) as u64;
    let mean = board.brokers().map(|it| leaders(board, it)).sum::<u64>() / board.brokers().len().max(1) as u64;
    swap_all(board, leaders, 1, |board, heavy, light| {
        let mut followed = offers(board, Scope::All, light, heavy).into_iter();
        let most = leaders(board, heavy);
        let least = leaders(board, light);
        // Neither is taken past the mean, which another swap would have to undo. Racks can put the mean out of reach.
        let to_mean = most.saturating_sub(mean).min(mean.saturating_sub(least));
        let wanted = if to_mean > 1 { to_mean } else { ((most - least) / 4).max(1) };
        for forth in offers(board, Scope::All, heavy, light) {
            if most - leaders(board, heavy) == wanted {
                break;
            }
            if let Some(swap) = swap_leader(board, forth, &mut followed) {
                swap.into_iter().for_each(|hand_over| board.hand_over(hand_over));
            }
        }
        leaders(board, heavy) < most
    })
}

/// The replicas that could go from one to the other: first those that are being copied anyway, and small before large.
fn offers(board: &Board, scope: Scope, from: Broker, to: Broker) -> Vec<HandOver> {
    let all = board.listed(scope, from).iter().map(|&partition| HandOver { partition, from, to });
    let mut offers = Vec::from_iter(all.filter(|&it| board.may_move(it)));
    offers.sort_by_key(|it| (!board.is_copied_to(it.partition, from), board.partitions[it.partition].bytes));
    offers
}

/// The move of a leading replica, with that of a following one in return where the counts need it.
fn swap_leader(board: &Board, forth: HandOver, followed: &mut impl Iterator<Item = HandOver>) -> Option<Vec<HandOver>> {
    let HandOver { partition, from: heavy, to: light } = forth;
    if !board.leads(partition, heavy) || !board.may_move(forth) || !board.suits_topic(Measure::Leaders, forth) {
        return None;
    }
    let follows = |back: &HandOver| board.may_move(*back) && !board.leads(back.partition, light);
    if !board.suits_topic(Measure::Replicas, forth) {
        let of_topic = offers(board, Scope::Topic(board.partitions[partition].topic), light, heavy);
        return of_topic.into_iter().find(follows).map(|back| vec![forth, back]);
    }
    if board.count(Measure::Replicas, Scope::All, heavy) > board.count(Measure::Replicas, Scope::All, light) {
        return Some(vec![forth]);
    }
    followed.find(|back| follows(back) && board.suits_topic(Measure::Replicas, *back)).map(|back| vec![forth, back])
}

/// Swaps large replicas for small ones, both leaders or both followers.
pub fn for_bytes(board: &mut Board) -> bool {
    let total = board.brokers().fold(0, |total: u64, broker| total.saturating_add(board.bytes(broker)));
    let tolerance = EVEN_BYTES.max(total / 10 / board.brokers().len().max(1) as u64);
    let mut shelves = None;
    swap_all(
        board,
        |board, broker| board.bytes(broker),
        tolerance,
        |board, heavy, light| {
            let shelves = shelves.get_or_insert_with(|| Shelves::of(board));
            let Some(swap) = shelves.find_swap(board, heavy, light, tolerance) else { return false };
            for it in swap {
                let key = Shelves::key(board, it.partition);
                shelves.shelf(board, it.partition, it.from).remove(&key);
                shelves.shelf(board, it.partition, it.to).insert(key);
                board.hand_over(it);
            }
            true
        },
    )
}

/// A partition's bytes, a number that keeps one topic's partitions from being tried in a row, and its position.
type Key = (u64, u64, usize);

/// Each broker's movable replicas by size: those that the plan brings there, and those that are there already.
struct Shelves(Vec<[BTreeSet<Key>; 2]>);

impl Shelves {
    fn of(board: &Board) -> Self {
        let mut shelves = Self(board.brokers().map(|_| Default::default()).collect());
        for broker in board.brokers() {
            for &partition in board.listed(Scope::All, broker).iter().filter(|&&it| board.holds(it, broker)) {
                shelves.shelf(board, partition, broker).insert(Self::key(board, partition));
            }
        }
        shelves
    }

    fn key(board: &Board, partition: usize) -> Key {
        (board.partitions[partition].bytes, (partition as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15), partition)
    }

    fn shelf(&mut self, board: &Board, partition: usize, broker: Broker) -> &mut BTreeSet<Key> {
        &mut self.0[broker][usize::from(!board.is_copied_to(partition, broker))]
    }

    /// Some replicas from each shelf, from `bytes` outwards.
    fn near(&self, from: Broker, to: Broker, bytes: u64) -> impl Iterator<Item = HandOver> {
        let pivot = (bytes, u64::MAX, usize::MAX);
        self.0[from].iter().flat_map(move |shelf| {
            let mut below = shelf.range(..pivot).rev().peekable();
            let mut above = shelf.range(pivot..).peekable();
            let nearest = std::iter::from_fn(move || match (below.peek(), above.peek()) {
                (Some(low), Some(high)) if high.0 - bytes < bytes - low.0 => above.next(),
                (Some(_), _) => below.next(),
                (None, _) => above.next(),
            });
            nearest.take(LARGE_TRIES).map(move |key| HandOver { partition: key.2, from, to })
        })
    }

    fn find_swap(&self, board: &Board, heavy: Broker, light: Broker, tolerance: u64) -> Option<[HandOver; 2]> {
        let gap = board.bytes(heavy) - board.bytes(light);
        let size = |it: HandOver| board.partitions[it.partition].bytes;
        let topic = |it: HandOver| board.partitions[it.partition].topic;
        let leads = |it: HandOver| board.leads(it.partition, it.from);
        let suits = |it: HandOver| {
            board.suits_topic(Measure::Replicas, it) && (!leads(it) || board.suits_topic(Measure::Leaders, it))
        };
        let small = || self.near(light, heavy, 0).filter(|&it| board.may_move(it));
        // One that its topic needs where it is can only be swapped for another of that topic.
        let free = small().filter(|&it| suits(it)).take(SMALL_TRIES);
        let bound = small().filter(|&it| !suits(it)).take(SMALL_TRIES);
        free.chain(bound).find_map(|back| {
            // Sizes change all the time, so a swap must be clearly worth its cost.
            let gains = |it| (tolerance / 100..=gap / 4 * 3).contains(&size(it).saturating_sub(size(back)));
            let keeps_counts = |it| leads(it) == leads(back) && (topic(it) == topic(back) || suits(it) && suits(back));
            let mut large = self.near(heavy, light, size(back).saturating_add(gap / 2));
            large.find(|&it| gains(it) && keeps_counts(it) && board.may_move(it)).map(|forth| [forth, back])
        })
    }
}
