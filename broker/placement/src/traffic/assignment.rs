//! A plan in the making: who is to lead each busy partition, what that puts on each broker, and what it copies.

use std::cmp::Reverse;

/// The weight of the mean broker's traffic.
pub const MEAN: i64 = 10_000_000;

/// A broker's position among those given.
pub type Broker = usize;

/// A busy partition.
pub struct Item {
    /// Its position among those given.
    pub partition: usize,
    pub replicas: Vec<Broker>,
    pub weight: i64,
    pub bytes: u64,
}

impl Item {
    /// The bytes that must be copied for this broker to lead.
    pub fn cost(&self, leader: Broker) -> u64 {
        if self.replicas.contains(&leader) { 0 } else { self.bytes }
    }
}

pub struct Problem {
    /// The heaviest first.
    pub items: Vec<Item>,
    /// The most bytes that may be copied to each broker.
    pub rooms: Vec<u64>,
}

/// The loads from `low` to `high`, both included.
#[derive(Clone, Copy)]
pub struct Band {
    pub low: i64,
    pub high: i64,
}

impl Band {
    /// How far a load lies outside.
    pub fn miss(self, load: i64) -> i64 {
        (load - self.high).max(self.low - load).max(0)
    }

    pub fn covers(self, other: Self) -> bool {
        self.low <= other.low && other.high <= self.high
    }

    /// Widened to hold `other`, with a margin on both sides of that.
    pub fn around(self, other: Self, margin: i64) -> Self {
        Self { low: self.low.min(other.low - margin), high: self.high.max(other.high + margin) }
    }
}

#[derive(Clone)]
pub struct Assignment<'a> {
    pub problem: &'a Problem,
    band: Band,
    leaders: Vec<Broker>,
    loads: Vec<i64>,
    received: Vec<u64>,
    copied: u128,
    strain: i128,
}

impl<'a> Assignment<'a> {
    pub fn present(problem: &'a Problem, band: Band) -> Self {
        let mut loads = vec![0; problem.rooms.len()];
        problem.items.iter().for_each(|item| loads[item.replicas[0]] += item.weight);
        Self {
            problem,
            band,
            leaders: problem.items.iter().map(|item| item.replicas[0]).collect(),
            strain: loads.iter().map(|&load| i128::from(band.miss(load)).pow(2)).sum(),
            received: vec![0; loads.len()],
            loads,
            copied: 0,
        }
    }

    pub fn band(&self) -> Band {
        self.band
    }

    pub fn leader(&self, item: usize) -> Broker {
        self.leaders[item]
    }

    pub fn loads(&self) -> &[i64] {
        &self.loads
    }

    /// From the least load to the greatest.
    pub fn span(&self) -> Band {
        let loads = || self.loads.iter().copied();
        Band { low: loads().min().unwrap_or(0), high: loads().max().unwrap_or(0) }
    }

    pub fn copied(&self) -> u128 {
        self.copied
    }

    /// How many partitions get another leader.
    pub fn changes(&self) -> usize {
        self.problem.items.iter().zip(&self.leaders).filter(|(item, leader)| item.replicas[0] != **leader).count()
    }

    /// The sum of the squares of how far each broker is outside the band. Squares make a broker that is far outside
    /// pass load to one that is nearly full, which can then pass it on.
    pub fn strain(&self) -> i128 {
        self.strain
    }

    pub fn fits(&self) -> bool {
        self.strain == 0
    }

    /// What the strain grows by if the broker's load grows by `weight`.
    pub fn strain_of(&self, broker: Broker, weight: i64) -> i128 {
        let before = self.band.miss(self.loads[broker]);
        let after = self.band.miss(self.loads[broker] + weight);
        i128::from(after - before) * i128::from(after + before)
    }

    pub fn has_room(&self, item: usize, broker: Broker) -> bool {
        self.problem.items[item].cost(broker) <= self.problem.rooms[broker] - self.received[broker]
    }

    /// The broker must have room.
    pub fn assign(&mut self, index: usize, to: Broker) {
        let item = &self.problem.items[index];
        let from = std::mem::replace(&mut self.leaders[index], to);
        for (broker, weight) in [(from, -item.weight), (to, item.weight)] {
            self.strain += self.strain_of(broker, weight);
            self.loads[broker] += weight;
        }
        self.received[from] -= item.cost(from);
        self.received[to] += item.cost(to);
        self.copied = self.copied - u128::from(item.cost(from)) + u128::from(item.cost(to));
    }

    /// Takes back each copy, and then each change of leader, that the result can do without.
    pub fn undo_needless(&mut self) {
        let items = &self.problem.items;
        let mut changed = Vec::from_iter((0..items.len()).filter(|&it| self.leaders[it] != items[it].replicas[0]));
        changed.sort_by_key(|&it| (Reverse(items[it].cost(self.leaders[it])), items[it].weight));
        for index in changed {
            let Item { replicas, weight, .. } = &items[index];
            let from = self.leaders[index];
            let homes = if replicas.contains(&from) { &replicas[..1] } else { replicas };
            let relief = -self.strain_of(from, -weight);
            if let Some(&home) = homes.iter().find(|&&home| self.strain_of(home, *weight) <= relief) {
                self.assign(index, home);
            }
        }
    }
}
