//! Turns new leaders into lists of replicas. A leader that has no replica yet takes the place of one.

use std::collections::BTreeMap;

use kraftd_wire::NodeId;

use super::assignment::{Assignment, Broker};
use super::{Loaded, Taker};
use crate::Move;

/// What one replica puts on its broker, be it leader or follower: itself, its size, and the bytes written to it.
fn burden(partition: &Loaded) -> [f64; 3] {
    [1.0, partition.bytes as f64, partition.flow.written as f64]
}

/// Each broker's burden, as the sum of its shares in the three kinds.
struct Burdens {
    totals: [f64; 3],
    by_broker: BTreeMap<NodeId, f64>,
}

impl Burdens {
    fn of(partitions: &[Loaded]) -> Self {
        let total = |kind: usize| partitions.iter().map(|it| burden(it)[kind] * it.replicas.len() as f64).sum::<f64>();
        let mut burdens = Self { totals: [0, 1, 2].map(|kind| total(kind).max(1.0)), by_broker: BTreeMap::new() };
        for partition in partitions {
            partition.replicas.iter().for_each(|&broker| burdens.add(broker, partition, 1.0));
        }
        burdens
    }

    fn add(&mut self, broker: NodeId, partition: &Loaded, replicas: f64) {
        let share: f64 = burden(partition).iter().zip(self.totals).map(|(own, total)| own / total).sum();
        *self.by_broker.entry(broker).or_default() += replicas * share;
    }
}

pub fn moves(takers: &[Taker], partitions: &[Loaded], assignment: &Assignment) -> Vec<Move> {
    let id = |broker: Broker| takers[broker].broker.id;
    let mut burdens = Burdens::of(partitions);
    let mut reorders = Vec::new();
    let mut copies = Vec::new();
    for (index, item) in assignment.problem.items.iter().enumerate() {
        let leader = assignment.leader(index);
        if leader == item.replicas[0] {
            continue;
        }
        let mut replicas = vec![leader];
        replicas.extend(item.replicas.iter().filter(|&&broker| broker != leader));
        if replicas.len() == item.replicas.len() {
            reorders.push((item.partition, replicas.into_iter().map(id).collect()));
            continue;
        }
        let dropped = replicas.remove(most_dispensable(takers, &replicas, &burdens));
        burdens.add(id(dropped), &partitions[item.partition], -1.0);
        burdens.add(id(leader), &partitions[item.partition], 1.0);
        copies.push((item.partition, replicas.into_iter().map(id).collect()));
    }
    reorders.append(&mut copies);
    reorders
}

/// The position of a follower in the most crowded rack, so that no rack is lost, and there on the most burdened broker.
fn most_dispensable(takers: &[Taker], replicas: &[Broker], burdens: &Burdens) -> usize {
    let rank = |position: usize| {
        let broker = takers[replicas[position]].broker;
        let is_neighbour = |other: &&Broker| broker.rack.is_some() && takers[**other].broker.rack == broker.rack;
        (replicas.iter().filter(is_neighbour).count().max(1), burdens.by_broker[&broker.id])
    };
    (2..replicas.len()).fold(1, |best, position| if rank(position) > rank(best) { position } else { best })
}
