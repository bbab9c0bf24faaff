//! Evens out the brokers' traffic: what clients write to the partitions that each leads, and read from them.
//!
//! Any replica can lead at no cost, and any other broker at the cost of one copy. So the question is who leads what,
//! for the fewest bytes copied. That is a generalised assignment problem, which is NP-hard: [`descent`] comes close
//! where partitions are small beside a broker's share, and [`annealing`] where they are not.
//!
//! Only topics with traffic are moved for it, and only the [`quiet`] ones for their count and size. So neither kind of
//! move calls for one of the other.

mod annealing;
mod assignment;
mod descent;
mod followers;
mod quiet;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use assignment::{Assignment, Band, Item, MEAN, Problem};
use kraftd_wire::NodeId;
pub use quiet::spread_quiet;

use crate::{Candidate, Move};

/// A broker whose traffic is this near the mean has its share.
pub const TOLERANCE_PERCENT: u64 = 15;

const PERCENT: i64 = MEAN / 100;
const TOLERANCE: i64 = TOLERANCE_PERCENT.cast_signed() * PERCENT;
/// Traffic wobbles, so a plan aims at the first of these that costs little more than the tolerance does.
const MARGINS: [i64; 2] = [10 * PERCENT, 13 * PERCENT];
/// A lesser gain may be only noise in the measurement.
const WORTHWHILE: i64 = 10 * PERCENT;
/// What a partition counts for that is too much for any one broker: little else fits beside it.
const OVERSIZED: i64 = MEAN + 5 * PERCENT;

/// Bytes a second from and to clients. Replication is not among them, so they are the same wherever a partition is.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Flow {
    pub written: u64,
    pub read: u64,
}

impl Flow {
    pub fn total(self) -> u64 {
        self.written.saturating_add(self.read)
    }
}

/// A partition as it is, with its traffic.
#[derive(Debug, Clone, Copy)]
pub struct Loaded<'a> {
    pub topic: &'a str,
    /// Its preferred leader first.
    pub replicas: &'a [NodeId],
    /// The size of one replica.
    pub bytes: u64,
    pub flow: Flow,
}

/// A broker that can take partitions.
#[derive(Debug, Clone, Copy)]
pub struct Taker<'a> {
    pub broker: Candidate<'a>,
    /// The most bytes that may be copied to it.
    pub room: u64,
}

/// Why some broker is still far from the mean after a plan.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Obstacle {
    /// This partition alone has more traffic than one broker should.
    Oversized(usize),
    /// The busy partitions are too few to be shared out, or the disks have no room for them.
    TooCoarse,
}

/// A plan, and what it comes to.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Balance {
    /// Those that copy nothing come first, and of each kind the busiest.
    pub moves: Vec<Move>,
    /// Each broker's bytes a second after the moves. Empty if there is next to no traffic.
    pub traffic: BTreeMap<NodeId, u64>,
    /// The brokers that now have clearly more than any will have afterwards, and are a quarter or more above the mean.
    pub relieved: Vec<NodeId>,
    pub obstacle: Option<Obstacle>,
}

/// Brings each broker within [`TOLERANCE_PERCENT`] of the mean, or as near as is worthwhile. If all are within it
/// already, nothing moves. A partition with a replica on none of `takers` is left out.
pub fn balance(takers: &[Taker], partitions: &[Loaded]) -> Balance {
    let positions = BTreeMap::from_iter(takers.iter().map(|taker| taker.broker.id).zip(0..));
    let holders = |it: &Loaded| it.replicas.iter().map(|id| positions.get(id).copied()).collect::<Option<Vec<_>>>();
    let is_busy = quiet::busy(takers.len(), partitions);
    let mut busy =
        Vec::from_iter((0..partitions.len()).filter(|&it| is_busy[it] && !partitions[it].replicas.is_empty()));
    // The lists of holders are made after the sort, so that the many passes over them read memory in order.
    busy.sort_by_cached_key(|&index| Reverse(partitions[index].flow.total()));
    let busy = Vec::from_iter(busy.into_iter().filter_map(|index| Some((index, holders(&partitions[index])?))));
    let total: u128 = busy.iter().map(|(index, _)| u128::from(partitions[*index].flow.total())).sum();
    if total == 0 {
        return Balance::default();
    }

    let scale = MEAN as f64 * takers.len() as f64 / total as f64;
    let item = |(partition, replicas): (usize, Vec<usize>)| {
        let Loaded { bytes, flow, .. } = partitions[partition];
        Item { partition, replicas, weight: (flow.total() as f64 * scale).round() as i64, bytes: bytes.max(1) }
    };
    let mut items = Vec::from_iter(busy.into_iter().map(item).filter(|item| item.weight > 0));
    let oversized = items.partition_point(|item| item.weight > MEAN + TOLERANCE);
    items[..oversized].iter_mut().for_each(|item| item.weight = OVERSIZED);
    // An oversized partition leaves less than the mean for each of the other brokers.
    let rest: i64 = items[oversized..].iter().map(|item| item.weight).sum();
    let level = rest / (takers.len() - oversized) as i64;
    let problem = Problem { items, rooms: takers.iter().map(|taker| taker.room).collect() };

    let band = |tolerance| Band { low: level - tolerance, high: MEAN + tolerance };
    let present = Assignment::present(&problem, band(TOLERANCE));
    let planned = choose(&present, MARGINS.map(band));
    let peak = planned.span().high.max(MEAN + TOLERANCE);
    let relieved = takers.iter().zip(present.loads()).filter(|(_, load)| **load >= peak + WORTHWHILE);
    let mut traffic = BTreeMap::from_iter(takers.iter().map(|taker| (taker.broker.id, 0_u64)));
    for (index, item) in problem.items.iter().enumerate() {
        let sum = traffic.entry(takers[planned.leader(index)].broker.id).or_default();
        *sum = sum.saturating_add(partitions[item.partition].flow.total());
    }
    Balance {
        moves: followers::moves(takers, partitions, &planned),
        traffic,
        relieved: relieved.map(|(taker, _)| taker.broker.id).collect(),
        obstacle: match oversized {
            0 => (!present.band().covers(planned.span())).then_some(Obstacle::TooCoarse),
            _ => Some(Obstacle::Oversized(problem.items[0].partition)),
        },
    }
}

/// Decides how even the brokers are to become.
fn choose<'a>(present: &Assignment<'a>, narrower: [Band; 2]) -> Assignment<'a> {
    if present.fits() {
        return present.clone();
    }
    let band = present.band();
    let least = solve(present.problem, band);
    if least.fits() {
        let affordable = least.copied() + least.copied() / 5;
        let mut better = narrower.into_iter().map(|band| solve(present.problem, band));
        return better.find(|it| it.fits() && it.copied() <= affordable).unwrap_or(least);
    }

    // The very best would be another at each measurement, so whatever comes near it will do.
    let best = least.span();
    if band.around(best, WORTHWHILE).covers(present.span()) {
        return present.clone();
    }
    let near = solve(present.problem, band.around(best, WORTHWHILE / 2));
    if near.fits() { near } else { least }
}

fn solve(problem: &Problem, band: Band) -> Assignment<'_> {
    let mut assignment = Assignment::present(problem, band);
    descent::descend(&mut assignment);
    assignment.undo_needless();
    annealing::anneal(&mut assignment);
    descent::straighten(&mut assignment);
    assignment.undo_needless();
    assignment
}
