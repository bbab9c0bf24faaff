//! A plan in the making: where each replica is to be, and what that puts on each broker.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use kraftd_wire::NodeId;

use super::{Move, Weighed};
use crate::Candidate;

#[cfg(test)]
thread_local! {
    /// How often a partition's replicas were looked at. Unlike time, it is the same on a busy machine.
    pub static LOOKS: std::cell::Cell<u64> = const { std::cell::Cell::new(0) };
}

/// A broker's position among those that stay. Those that leave come after them.
pub type Broker = usize;
/// A topic's number, in the order of first appearance.
pub type Topic = usize;
/// The first broker of a rack, which is quicker to compare than its name.
pub type Rack = Broker;

#[derive(Clone, Copy)]
pub enum Measure {
    Replicas,
    Leaders,
}

/// Which partitions count.
#[derive(Clone, Copy)]
pub enum Scope {
    Topic(Topic),
    All,
}

/// Gives `to` the place of `from` in a partition. If both hold it, they change places.
#[derive(Clone, Copy)]
pub struct HandOver {
    pub partition: usize,
    pub from: Broker,
    pub to: Broker,
}

pub struct Partition {
    pub topic: Topic,
    pub bytes: u64,
    pub present: Vec<Broker>,
    pub planned: Vec<Broker>,
    is_movable: bool,
}

/// What a broker has of one topic, or of all.
#[derive(Default)]
struct Share {
    replicas: usize,
    leaders: usize,
    /// The movable partitions that it has or had. The list only grows, so a search can go on where it stopped.
    listed: Vec<usize>,
}

pub struct Board {
    pub partitions: Vec<Partition>,
    ids: Vec<NodeId>,
    /// Of the brokers that stay.
    racks: Vec<Option<Rack>>,
    bytes: Vec<u64>,
    sums: Vec<Share>,
    /// For each topic, sorted by broker. Most topics are on few of them.
    shares: Vec<Vec<(Broker, Share)>>,
    /// The partitions in the order in which they were changed.
    changed: Vec<usize>,
}

impl Board {
    pub fn new(brokers: &[Candidate], given: &[Weighed]) -> Self {
        let staying = BTreeMap::from_iter(brokers.iter().map(|broker| (broker.id, broker.rack)));
        let mut ids = Vec::from_iter(staying.keys().copied());
        let mut positions: BTreeMap<NodeId, Broker> = ids.iter().copied().zip(0..).collect();
        let mut position = |id: &NodeId| {
            *positions.entry(*id).or_insert_with(|| {
                ids.push(*id);
                ids.len() - 1
            })
        };
        let mut topics = BTreeMap::new();
        let partitions = Vec::from_iter(given.iter().map(|it| {
            let present = Vec::from_iter(it.replicas.iter().map(&mut position));
            let next = topics.len();
            Partition {
                topic: *topics.entry(it.topic).or_insert(next),
                bytes: it.bytes,
                is_movable: !it.pinned && present.len() <= staying.len(),
                planned: present.clone(),
                present,
            }
        }));
        let mut board = Self {
            partitions,
            bytes: vec![0; ids.len()],
            sums: ids.iter().map(|_| Share::default()).collect(),
            shares: topics.iter().map(|_| Vec::new()).collect(),
            racks: staying.values().map(|rack| rack.and(staying.values().position(|other| other == rack))).collect(),
            ids,
            changed: Vec::new(),
        };
        // Neighbours tend to be alike in size and traffic, so they are not to be picked in a row.
        let mut scattered = Vec::from_iter(0..given.len());
        scattered.sort_by_key(|&index| (index as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15));
        scattered.into_iter().for_each(|index| board.add(index));
        board
    }

    /// Those that stay.
    pub fn brokers(&self) -> Range<Broker> {
        0..self.racks.len()
    }

    pub fn topics(&self) -> Range<Topic> {
        0..self.shares.len()
    }

    pub fn bytes(&self, broker: Broker) -> u64 {
        self.bytes[broker]
    }

    fn share(&self, scope: Scope, broker: Broker) -> Option<&Share> {
        let Scope::Topic(topic) = scope else { return self.sums.get(broker) };
        let shares = &self.shares[topic];
        shares.binary_search_by_key(&broker, |(broker, _)| *broker).ok().map(|at| &shares[at].1)
    }

    pub fn count(&self, measure: Measure, scope: Scope, broker: Broker) -> usize {
        self.share(scope, broker).map_or(0, |share| match measure {
            Measure::Replicas => share.replicas,
            Measure::Leaders => share.leaders,
        })
    }

    /// The movable partitions that the broker has, some of them twice, and others that it had.
    pub fn listed(&self, scope: Scope, broker: Broker) -> &[usize] {
        self.share(scope, broker).map_or(&[], |share| &share.listed)
    }

    /// The broker's share of the topic, and of all.
    fn shares_mut(&mut self, topic: Topic, broker: Broker) -> [&mut Share; 2] {
        let shares = &mut self.shares[topic];
        let at = shares.partition_point(|(other, _)| *other < broker);
        if shares.get(at).is_none_or(|(other, _)| *other != broker) {
            shares.insert(at, (broker, Share::default()));
        }
        [&mut shares[at].1, &mut self.sums[broker]]
    }

    fn add(&mut self, index: usize) {
        let Partition { topic, bytes, is_movable, .. } = self.partitions[index];
        for position in 0..self.partitions[index].planned.len() {
            let broker = self.partitions[index].planned[position];
            self.bytes[broker] = self.bytes[broker].saturating_add(bytes);
            for share in self.shares_mut(topic, broker) {
                share.replicas += 1;
                share.leaders += usize::from(position == 0);
                share.listed.extend(is_movable.then_some(index));
            }
        }
    }

    fn subtract(&mut self, index: usize) {
        let Partition { topic, bytes, .. } = self.partitions[index];
        for position in 0..self.partitions[index].planned.len() {
            let broker = self.partitions[index].planned[position];
            self.bytes[broker] = self.bytes[broker].saturating_sub(bytes);
            for share in self.shares_mut(topic, broker) {
                share.replicas -= 1;
                share.leaders -= usize::from(position == 0);
            }
        }
    }

    pub fn hand_over(&mut self, HandOver { partition, from, to }: HandOver) {
        self.subtract(partition);
        for broker in self.partitions[partition].planned.iter_mut().filter(|it| [from, to].contains(it)) {
            *broker = if *broker == from { to } else { from };
        }
        self.add(partition);
        self.changed.push(partition);
    }

    pub fn rack(&self, broker: Broker) -> Option<Rack> {
        self.racks.get(broker).copied().flatten()
    }

    /// Whether each replica in the rack must stay there, for its partition to stay in as many racks.
    pub fn is_closed(&self, scope: Scope, rack: Rack) -> bool {
        let stands_for_another = |&it: &Broker| it != rack && self.rack(it).is_none_or(|first| first == it);
        let others = Vec::from_iter(self.brokers().filter(stands_for_another));
        let could_leave = |partition: usize, from: Broker| {
            let crowding = self.neighbours(partition, from, from);
            self.holds(partition, from) && others.iter().any(|&to| self.neighbours(partition, from, to) <= crowding)
        };
        let mut members = self.brokers().filter(|&broker| self.rack(broker) == Some(rack));
        members.all(|from| !self.listed(scope, from).iter().any(|&partition| could_leave(partition, from)))
    }

    /// How many of a partition's replicas, `from` aside, are in the rack of `broker`.
    fn neighbours(&self, partition: usize, from: Broker, broker: Broker) -> usize {
        let Some(own) = self.rack(broker) else { return 0 };
        let others = self.partitions[partition].planned.iter().filter(|&&other| other != from);
        others.filter(|&&other| self.rack(other) == Some(own)).count()
    }

    fn partition(&self, index: usize) -> &Partition {
        #[cfg(test)]
        LOOKS.set(LOOKS.get() + 1);
        &self.partitions[index]
    }

    pub fn holds(&self, partition: usize, broker: Broker) -> bool {
        self.partition(partition).planned.contains(&broker)
    }

    pub fn leads(&self, partition: usize, broker: Broker) -> bool {
        self.partition(partition).planned.first() == Some(&broker)
    }

    /// Whether the broker has the partition only by this plan.
    pub fn is_copied_to(&self, partition: usize, broker: Broker) -> bool {
        !self.partition(partition).present.contains(&broker)
    }

    /// Whether the replica can go there, and its partition stay in as many racks.
    pub fn may_move(&self, HandOver { partition, from, to }: HandOver) -> bool {
        self.holds(partition, from)
            && !self.holds(partition, to)
            && self.neighbours(partition, from, to) <= self.neighbours(partition, from, from)
    }

    /// Whether the partition's topic is no less even afterwards.
    pub fn suits_topic(&self, measure: Measure, HandOver { partition, from, to }: HandOver) -> bool {
        let topic = Scope::Topic(self.partitions[partition].topic);
        self.count(measure, topic, from) > self.count(measure, topic, to)
    }

    fn best_home(&self, partition: usize, from: Broker) -> Option<Broker> {
        let topic = Scope::Topic(self.partitions[partition].topic);
        self.brokers().filter(|&broker| !self.holds(partition, broker)).min_by_key(|&broker| {
            let counts = [topic, Scope::All].map(|scope| self.count(Measure::Replicas, scope, broker));
            (self.neighbours(partition, from, broker), counts, self.bytes[broker])
        })
    }

    pub fn evacuate(&mut self) {
        let mut largest_first = Vec::from_iter((0..self.partitions.len()).filter(|&it| self.partitions[it].is_movable));
        largest_first.sort_by_key(|&it| Reverse(self.partitions[it].bytes));
        for partition in largest_first {
            for position in 0..self.partitions[partition].present.len() {
                let from = self.partitions[partition].present[position];
                if !self.brokers().contains(&from)
                    && let Some(to) = self.best_home(partition, from)
                {
                    self.hand_over(HandOver { partition, from, to });
                }
            }
        }
    }

    pub fn part_racks(&mut self) {
        for partition in 0..self.partitions.len() {
            while let Some(hand_over) = self.crowded(partition) {
                self.hand_over(hand_over);
            }
        }
    }

    /// The move of a replica that shares a rack although an emptier one could take it.
    fn crowded(&self, partition: usize) -> Option<HandOver> {
        let Partition { topic, planned, is_movable, .. } = &self.partitions[partition];
        let crowding = |broker: Broker| self.neighbours(partition, broker, broker);
        let counts = |broker| [Scope::Topic(*topic), Scope::All].map(|it| self.count(Measure::Replicas, it, broker));
        let sharing = planned.iter().copied().filter(|&broker| *is_movable && crowding(broker) > 0);
        let from = sharing.max_by_key(|&broker| (crowding(broker), counts(broker)))?;
        let to = self.best_home(partition, from)?;
        (self.neighbours(partition, from, to) < crowding(from)).then_some(HandOver { partition, from, to })
    }

    pub fn moves(self) -> Vec<Move> {
        let mut is_seen = vec![false; self.partitions.len()];
        let changed = self.changed.iter().copied().filter(|&index| !std::mem::replace(&mut is_seen[index], true));
        let moved = changed.filter(|&index| self.partitions[index].planned != self.partitions[index].present);
        moved.map(|index| (index, self.partitions[index].planned.iter().map(|&it| self.ids[it]).collect())).collect()
    }
}
