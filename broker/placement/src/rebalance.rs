//! Moves replicas off leaving brokers, and spreads them over the rest.
//!
//! In order of importance: racks apart, replica counts within one, leaders even, bytes even. No stage undoes the work
//! of one before it, and each first re-aims replicas that are moving anyway. So a plan that has been carried out, even
//! in parts, leads to an empty one.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, VecDeque};

use kraftd_wire::NodeId;

use crate::Candidate;

/// Brokers whose bytes differ by less than this, or by less than a tenth of the mean, count as even.
const EVEN_BYTES: u64 = 64 << 20;
/// How many replicas are tried as one side of a swap.
const SWAP_TRIES: usize = 16;

/// A partition as it is.
#[derive(Debug, Clone, Copy)]
pub struct Weighed<'a> {
    /// Its preferred leader first.
    pub replicas: &'a [NodeId],
    /// The size of one replica.
    pub bytes: u64,
    /// It counts towards its brokers' load, but cannot be changed now.
    pub pinned: bool,
}

/// A partition, by its position among those given, and its new replicas.
pub type Move = (usize, Vec<NodeId>);

/// Takes each partition off all brokers other than `brokers` at once, and moves nothing else. One with more replicas
/// than there are `brokers` stays as it is.
pub fn drain(brokers: &[Candidate], partitions: &[Weighed]) -> Vec<Move> {
    let mut board = Board::new(brokers, partitions);
    board.evacuate();
    board.moves()
}

/// As [`drain`], and evens out `brokers`. The most important moves come first.
pub fn rebalance(brokers: &[Candidate], partitions: &[Weighed]) -> Vec<Move> {
    let mut board = Board::new(brokers, partitions);
    board.evacuate();
    board.part_racks();
    board.level(Measure::Replicas);
    board.level(Measure::Leaders);
    while board.swap_for_leaders() {
        board.level(Measure::Leaders);
    }
    while board.swap_for_bytes() {}
    board.moves()
}

#[derive(Clone, Copy)]
enum Measure {
    Replicas,
    Leaders,
}

/// A partition's bytes, a number that keeps one topic's partitions from being picked in a row, and its position.
type Key = (u64, u64, usize);

#[derive(Default)]
struct Load<'a> {
    rack: Option<&'a str>,
    replicas: usize,
    leaders: usize,
    bytes: u64,
    /// The replicas that may move: those that the plan brings here, and those that are here already.
    movable: [BTreeSet<Key>; 2],
}

struct Board<'a> {
    partitions: &'a [Weighed<'a>],
    loads: BTreeMap<NodeId, Load<'a>>,
    planned: Vec<Vec<NodeId>>,
    /// The partitions in the order in which they were changed.
    changed: Vec<usize>,
}

impl<'a> Board<'a> {
    fn new(brokers: &[Candidate<'a>], partitions: &'a [Weighed<'a>]) -> Self {
        let loads = brokers.iter().map(|broker| (broker.id, Load { rack: broker.rack, ..Load::default() })).collect();
        let planned = partitions.iter().map(|partition| partition.replicas.to_vec()).collect();
        let mut board = Self { partitions, loads, planned, changed: Vec::new() };
        (0..partitions.len()).for_each(|index| board.count(index, true));
        board
    }

    fn is_movable(&self, index: usize) -> bool {
        !self.partitions[index].pinned && self.planned[index].len() <= self.loads.len()
    }

    /// Adds a partition to its brokers' loads, or takes it off them.
    fn count(&mut self, index: usize, adds: bool) {
        let (Weighed { replicas: present, bytes, .. }, movable) = (self.partitions[index], self.is_movable(index));
        let key = (bytes, (index as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15), index);
        for (position, id) in self.planned[index].iter().enumerate() {
            let Some(load) = self.loads.get_mut(id) else { continue };
            let (leads, set) = (usize::from(position == 0), &mut load.movable[usize::from(present.contains(id))]);
            if adds {
                set.extend(movable.then_some(key));
                (load.replicas, load.leaders) = (load.replicas + 1, load.leaders + leads);
                load.bytes = load.bytes.saturating_add(bytes);
            } else {
                set.remove(&key);
                (load.replicas, load.leaders) = (load.replicas - 1, load.leaders - leads);
                load.bytes = load.bytes.saturating_sub(bytes);
            }
        }
    }

    /// Gives `to` the place of `from`. If both hold the partition, they change places.
    fn hand_over(&mut self, index: usize, from: NodeId, to: NodeId) {
        self.count(index, false);
        for id in self.planned[index].iter_mut().filter(|id| [from, to].contains(id)) {
            *id = if *id == from { to } else { from };
        }
        self.count(index, true);
        self.changed.push(index);
    }

    /// How many of a partition's replicas, `from` aside, are in the rack of `broker`.
    fn neighbours(&self, index: usize, from: NodeId, broker: NodeId) -> usize {
        let rack = |id: &NodeId| self.loads.get(id).and_then(|load| load.rack);
        let Some(own) = rack(&broker) else { return 0 };
        self.planned[index].iter().filter(|id| **id != from && rack(id) == Some(own)).count()
    }

    fn may_move(&self, index: usize, from: NodeId, to: NodeId) -> bool {
        !self.planned[index].contains(&to) && self.neighbours(index, from, to) <= self.neighbours(index, from, from)
    }

    fn leads(&self, index: usize, broker: NodeId) -> bool {
        self.planned[index].first() == Some(&broker)
    }

    fn best_home(&self, index: usize, from: NodeId) -> Option<NodeId> {
        let free = self.loads.iter().filter(|(id, _)| !self.planned[index].contains(id));
        free.min_by_key(|(id, load)| (self.neighbours(index, from, **id), load.replicas, load.bytes)).map(|(id, _)| *id)
    }

    /// A broker's movable partitions: first those that it only has by this plan, and from `bytes` outwards.
    fn offers(&self, broker: NodeId, bytes: u64) -> impl Iterator<Item = usize> {
        let pivot = (bytes, u64::MAX, usize::MAX);
        self.loads[&broker].movable.iter().flat_map(move |set| {
            let (mut below, mut above) = (set.range(..pivot).rev().peekable(), set.range(pivot..).peekable());
            std::iter::from_fn(move || match (below.peek(), above.peek()) {
                (Some(low), Some(high)) if high.0 - bytes < bytes - low.0 => above.next(),
                (Some(_), _) => below.next(),
                (None, _) => above.next(),
            })
            .map(|key| key.2)
        })
    }

    fn evacuate(&mut self) {
        let mut largest_first: Vec<_> = (0..self.planned.len()).filter(|&index| self.is_movable(index)).collect();
        largest_first.sort_by_key(|&index| Reverse(self.partitions[index].bytes));
        for index in largest_first {
            for &from in self.partitions[index].replicas {
                if !self.loads.contains_key(&from)
                    && let Some(to) = self.best_home(index, from)
                {
                    self.hand_over(index, from, to);
                }
            }
        }
    }

    fn part_racks(&mut self) {
        for index in 0..self.planned.len() {
            while let Some((from, to)) = self.crowded(index) {
                self.hand_over(index, from, to);
            }
        }
    }

    /// A replica that shares a rack although an emptier one could take it, and the broker there.
    fn crowded(&self, index: usize) -> Option<(NodeId, NodeId)> {
        let crowding = |id: NodeId| self.neighbours(index, id, id);
        let sharing = self.planned[index].iter().copied().filter(|&id| self.is_movable(index) && crowding(id) > 0);
        let from = sharing.max_by_key(|id| (crowding(*id), self.loads[id].replicas))?;
        let to = self.best_home(index, from)?;
        (self.neighbours(index, from, to) < crowding(from)).then_some((from, to))
    }

    fn measure(&self, measure: Measure, broker: NodeId) -> usize {
        match measure {
            Measure::Replicas => self.loads[&broker].replicas,
            Measure::Leaders => self.loads[&broker].leaders,
        }
    }

    /// Passes one replica or leadership at a time from a broker to one that has two fewer, through others if need be.
    fn level(&mut self, measure: Measure) {
        let mut open: Vec<_> = self.loads.keys().copied().collect();
        loop {
            open.sort_by_key(|id| (self.measure(measure, *id), self.loads[id].bytes));
            let Some(&source) = open.last() else { return };
            match self.chain(measure, source, &open) {
                Ok(chain) => chain.into_iter().for_each(|(index, from, to)| self.hand_over(index, from, to)),
                // Nothing leads out of these brokers, and they are even among themselves.
                Err(reached) => open.retain(|id| !reached.contains(id)),
            }
        }
    }

    /// The shortest chain of hand-overs from `source` to a lighter broker, or else the brokers that can be reached.
    fn chain(
        &self,
        measure: Measure,
        source: NodeId,
        lightest_first: &[NodeId],
    ) -> Result<Vec<(usize, NodeId, NodeId)>, BTreeSet<NodeId>> {
        let is_light = |id: NodeId| self.measure(measure, id) + 2 <= self.measure(measure, source);
        if !lightest_first.first().is_some_and(|&id| is_light(id)) {
            return Err(lightest_first.iter().copied().collect());
        }
        let (mut reached, mut queue) = (BTreeSet::from([source]), VecDeque::from([(source, Vec::new())]));
        while let Some((from, chain)) = queue.pop_front() {
            for &to in lightest_first {
                let unused = |index: usize| chain.iter().all(|&(used, _, _)| used != index);
                if reached.contains(&to) {
                    continue;
                }
                let Some(index) = self.link(measure, from, to, unused) else { continue };
                let longer = [&chain[..], &[(index, from, to)]].concat();
                if is_light(to) {
                    return Ok(longer);
                }
                reached.insert(to);
                queue.push_back((to, longer));
            }
        }
        Err(reached)
    }

    /// A partition whose replica or leadership can pass between the two. Its size helps to even out their bytes.
    fn link(&self, measure: Measure, from: NodeId, to: NodeId, unused: impl Fn(usize) -> bool) -> Option<usize> {
        let (giver, taker) = (&self.loads[&from], &self.loads[&to]);
        let share =
            giver.bytes.saturating_sub(taker.bytes) / giver.replicas.saturating_sub(taker.replicas).max(1) as u64;
        self.offers(from, share).filter(|&index| unused(index)).find(|&index| match measure {
            Measure::Replicas => self.may_move(index, from, to),
            Measure::Leaders => self.leads(index, from) && self.planned[index].contains(&to),
        })
    }

    /// The pairs of a heavy and a light broker, the most uneven first, of which one is the heaviest or the lightest.
    fn uneven_pairs(&self, weight: impl Fn(&Load) -> u64, tolerance: u64) -> Vec<(NodeId, NodeId, u64)> {
        let mut brokers: Vec<_> = self.loads.iter().map(|(id, load)| (weight(load), *id)).collect();
        brokers.sort();
        let Some((&lightest, &heaviest)) = brokers.first().zip(brokers.last()) else { return Vec::new() };
        let pairs = brokers.iter().flat_map(|&other| [(heaviest, other), (other, lightest)]);
        let mut pairs: Vec<_> = pairs.map(|(heavy, light)| (heavy.1, light.1, heavy.0 - light.0)).collect();
        pairs.retain(|&(_, _, gap)| gap > tolerance);
        pairs.sort_by_key(|&(_, _, gap)| Reverse(gap));
        pairs
    }

    /// A partition with one replica has no follower to take over, so its leadership moves only with its records.
    fn swap_for_leaders(&mut self) -> bool {
        let swap = self.uneven_pairs(|load| load.leaders as u64, 1).into_iter().find_map(|(heavy, light, _)| {
            let back = self.offers(light, 0).find(|&it| !self.leads(it, light) && self.may_move(it, light, heavy))?;
            let mut offers = self.offers(heavy, self.partitions[back].bytes);
            let forth = offers.find(|&it| self.leads(it, heavy) && self.may_move(it, heavy, light))?;
            Some((heavy, light, forth, back))
        });
        swap.map(|swap| self.swap(swap)).is_some()
    }

    /// Swaps a large replica for a small one, both leaders or both followers.
    fn swap_for_bytes(&mut self) -> bool {
        let total = self.loads.values().fold(0, |total: u64, load| total.saturating_add(load.bytes));
        let tolerance = EVEN_BYTES.max(total / 10 / self.loads.len().max(1) as u64);
        let size = |index: usize| self.partitions[index].bytes;
        let swap = self.uneven_pairs(|load| load.bytes, tolerance).into_iter().find_map(|(heavy, light, gap)| {
            let small = self.offers(light, 0).filter(|&it| self.may_move(it, light, heavy));
            small.take(SWAP_TRIES).find_map(|back| {
                // Sizes change all the time, so a swap must be clearly worth its cost.
                let gains = |it: usize| (tolerance / 100..=gap / 4 * 3).contains(&size(it).saturating_sub(size(back)));
                let alike = |it: usize| self.leads(it, heavy) == self.leads(back, light);
                let mut offers = self.offers(heavy, size(back).saturating_add(gap / 2));
                let forth = offers.find(|&it| gains(it) && alike(it) && self.may_move(it, heavy, light))?;
                Some((heavy, light, forth, back))
            })
        });
        swap.map(|swap| self.swap(swap)).is_some()
    }

    fn swap(&mut self, (heavy, light, forth, back): (NodeId, NodeId, usize, usize)) {
        self.hand_over(forth, heavy, light);
        self.hand_over(back, light, heavy);
    }

    fn moves(mut self) -> Vec<Move> {
        let mut seen = BTreeSet::new();
        self.changed.retain(|&index| seen.insert(index) && self.planned[index] != self.partitions[index].replicas);
        self.changed.into_iter().map(|index| (index, self.planned[index].clone())).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::place;

    /// One broker for each letter, which names its rack; `-` is none.
    fn brokers(racks: &'static str) -> Vec<Candidate<'static>> {
        let rack = |id: usize| Some(&racks[id..=id]).filter(|rack| *rack != "-");
        (0..racks.len()).map(|id| Candidate { id: NodeId(id as i32), rack: rack(id), fenced: false }).collect()
    }

    #[derive(Debug)]
    struct Cluster(Vec<(Vec<NodeId>, u64)>);

    impl Cluster {
        /// Topics of so many partitions, replicas and bytes.
        fn on(racks: &'static str, topics: &[(usize, usize, u64)], seed: u64) -> Self {
            let mut rng = fastrand::Rng::with_seed(seed);
            let topic = |&(partitions, factor, bytes): &(usize, usize, u64)| {
                let placed = place(&brokers(racks), &[], partitions, factor, &mut rng).unwrap();
                placed.into_iter().map(move |replicas| (replicas, bytes))
            };
            Self(topics.iter().flat_map(topic).collect())
        }

        fn weighed(&self) -> Vec<Weighed<'_>> {
            self.0.iter().map(|(replicas, bytes)| Weighed { replicas, bytes: *bytes, pinned: false }).collect()
        }

        /// Plans anew after every `batch` moves, until there are none. Gives the number of replicas copied.
        fn rebalance(&mut self, racks: &'static str, batch: usize) -> usize {
            let mut copied = 0;
            for _ in 0..100 {
                let moves = rebalance(&brokers(racks), &self.weighed());
                if moves.is_empty() {
                    return copied;
                }
                for (index, replicas) in moves.into_iter().take(batch) {
                    assert_eq!(BTreeSet::from_iter(&replicas).len(), self.0[index].0.len());
                    copied += replicas.iter().filter(|id| !self.0[index].0.contains(id)).count();
                    self.0[index].0 = replicas;
                }
            }
            panic!("the moves never end: {self:?}");
        }

        fn per_broker(&self, count: usize, weigh: impl Fn(NodeId, &[NodeId], u64) -> u64) -> Vec<u64> {
            let of = |id| self.0.iter().map(|(replicas, bytes)| weigh(NodeId(id), replicas, *bytes)).sum();
            (0..count as i32).map(of).collect()
        }

        fn replicas(&self, count: usize) -> Vec<u64> {
            self.per_broker(count, |id, replicas, _| replicas.contains(&id).into())
        }

        fn leaders(&self, count: usize) -> Vec<u64> {
            self.per_broker(count, |id, replicas, _| (replicas[0] == id).into())
        }
    }

    fn spread(values: &[u64]) -> u64 {
        values.iter().max().unwrap() - values.iter().min().unwrap()
    }

    #[test]
    fn new_brokers_get_their_share_and_nothing_else_is_copied() {
        let mut cluster = Cluster::on("---", &[(50, 3, 1000), (10, 3, 0)], 1);
        assert_eq!(cluster.rebalance("-----", 25), 72);
        assert_eq!((cluster.replicas(5), cluster.leaders(5)), (vec![36; 5], vec![12; 5]));
        assert_eq!(cluster.rebalance("---", 25), 72);
        assert_eq!((cluster.replicas(3), cluster.leaders(3)), (vec![60; 3], vec![20; 3]));
    }

    #[test]
    fn any_cluster_ends_with_replicas_and_leaders_within_one() {
        for seed in 0..200 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (before, after) = (&"-------"[..rng.usize(3..=7)], &"-------"[..rng.usize(3..=7)]);
            let topic = |_| (rng.usize(1..20), rng.usize(1..=3), rng.u64(..4) << rng.u8(20..32));
            let mut cluster = Cluster::on(before, &[(); 4].map(topic), seed);
            let total: u64 = cluster.replicas(7).iter().sum();
            cluster.rebalance(after, 25);
            let (replicas, leaders) = (cluster.replicas(after.len()), cluster.leaders(after.len()));
            assert_eq!(replicas.iter().sum::<u64>(), total, "seed {seed}");
            assert!(spread(&replicas) <= 1 && spread(&leaders) <= 1, "seed {seed}: {replicas:?} {leaders:?}");
        }
    }

    #[test]
    fn racks_come_before_counts() {
        for (racks, seed) in ["abcaa", "aabbc", "abab", "abcabc"].into_iter().flat_map(|it| [(it, 1), (it, 2)]) {
            let mut cluster = Cluster::on("----", &[(24, 3, 0), (9, 2, 0)], seed);
            cluster.rebalance(racks, 25);
            let all = BTreeSet::from_iter(racks.bytes());
            for (replicas, _) in &cluster.0 {
                let spanned = BTreeSet::from_iter(replicas.iter().map(|id| racks.as_bytes()[id.0 as usize]));
                assert_eq!(spanned.len(), all.len().min(replicas.len()), "{racks} {replicas:?}");
            }
            for rack in all {
                let counts = cluster.replicas(racks.len()).into_iter().zip(racks.bytes());
                assert!(spread(&Vec::from_iter(counts.filter(|it| it.1 == rack).map(|it| it.0))) <= 1, "{racks}");
            }
        }
    }

    #[test]
    fn bytes_are_evened_out_by_swaps_unless_the_difference_is_small() {
        let lopsided =
            |bytes| Cluster((0..8).map(|it| (vec![NodeId(it / 4)], if it < 4 { bytes } else { 0 })).collect());
        assert_eq!(lopsided(1 << 20).rebalance("--", 25), 0);
        let mut cluster = lopsided(1 << 30);
        assert_eq!(cluster.rebalance("--", 25), 4);
        assert_eq!(cluster.per_broker(2, |id, replicas, bytes| u64::from(replicas[0] == id) * bytes), [2 << 30; 2]);
    }

    #[test]
    fn a_drain_leaves_all_leaving_brokers_at_once_and_touches_nothing_else() {
        let replicas = [vec![3, 4, 0], vec![0, 1], vec![0, 1, 2, 3], vec![4]];
        let cluster = Cluster(replicas.map(|ids| (ids.into_iter().map(NodeId).collect(), 0)).into());
        let mut partitions = cluster.weighed();
        partitions[3].pinned = true;
        assert_eq!(drain(&brokers("---"), &partitions), [(0, [2, 1, 0].map(NodeId).to_vec())]);
    }
}
