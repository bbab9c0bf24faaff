//! Tells the topics that have next to no traffic from the others, and spreads them by count and size.

use std::collections::{BTreeMap, BTreeSet};

use super::{Loaded, TOLERANCE_PERCENT};
use crate::{Candidate, Move, Weighed, rebalance};

/// With fewer bytes a second for the mean broker, every topic is quiet.
const LEAST_TRAFFIC: u128 = 1 << 10;
/// A broker may be this far from the mean, however low that is.
const SPARE_REPLICAS: u128 = 2;
const SPARE_BYTES: u128 = 64 << 20;

/// For each partition, whether its topic is busy. The quiet ones together have at most 1% of one broker's share.
pub fn busy(brokers: usize, partitions: &[Loaded]) -> Vec<bool> {
    let mut topics = BTreeMap::<&str, u128>::new();
    partitions.iter().for_each(|it| *topics.entry(it.topic).or_default() += u128::from(it.flow.total()));
    let mean = topics.values().sum::<u128>().checked_div(brokers as u128).unwrap_or(0);
    let mut quietest_first = Vec::from_iter(topics);
    quietest_first.sort_by_key(|(_, traffic)| *traffic);
    let mut sum = 0;
    let busy = quietest_first.into_iter().skip_while(|(_, traffic)| {
        sum += traffic;
        mean < LEAST_TRAFFIC || sum <= mean / 100
    });
    let busy = BTreeSet::from_iter(busy.map(|(topic, _)| topic));
    partitions.iter().map(|it| busy.contains(it.topic)).collect()
}

/// Spreads the topics that [`super::balance`] leaves alone, among themselves, as [`rebalance`] does.
pub fn spread_quiet(brokers: &[Candidate], partitions: &[Loaded]) -> Vec<Move> {
    let is_busy = busy(brokers.len(), partitions);
    let positions = Vec::from_iter((0..partitions.len()).filter(|&index| !is_busy[index]));
    let quiet = Vec::from_iter(positions.iter().map(|&index| {
        let Loaded { topic, replicas, bytes, .. } = partitions[index];
        Weighed { topic, replicas, bytes, pinned: false }
    }));
    // A part of an even cluster is seldom quite even by itself.
    let is_roughly_even =
        is_level(brokers, &quiet, |_| 1, SPARE_REPLICAS) && is_level(brokers, &quiet, |it| it.bytes, SPARE_BYTES);
    if quiet.len() < partitions.len() && is_roughly_even {
        return Vec::new();
    }
    rebalance(brokers, &quiet).into_iter().map(|(index, replicas)| (positions[index], replicas)).collect()
}

fn is_level(brokers: &[Candidate], partitions: &[Weighed], measure: fn(&Weighed) -> u64, spare: u128) -> bool {
    let mut sums = BTreeMap::from_iter(brokers.iter().map(|broker| (broker.id, 0_u128)));
    for partition in partitions {
        partition.replicas.iter().for_each(|&id| *sums.entry(id).or_default() += u128::from(measure(partition)));
    }
    let mean = sums.values().sum::<u128>() / sums.len().max(1) as u128;
    sums.values().all(|sum| sum.abs_diff(mean) <= spare.max(mean * u128::from(TOLERANCE_PERCENT) / 100))
}
