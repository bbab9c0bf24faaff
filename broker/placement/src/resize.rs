//! Gives a topic's partitions more or fewer replicas, and moves none of those that stay.

use std::collections::BTreeMap;

use kraftd_wire::NodeId;

use crate::Candidate;

/// A partition as it is.
#[derive(Debug, Clone, Copy)]
pub struct Placed<'a> {
    pub replicas: &'a [NodeId],
    pub isr: &'a [NodeId],
    pub leader: NodeId,
}

/// Each partition's replicas at `factor`, or `None` if there are too few unfenced `brokers` for that.
///
/// A new replica goes to a rack that the partition lacks, and there to the broker with the fewest of this topic. The
/// leader is never dropped. Replicas outside the ISR go first, then those that share a rack.
pub fn resize(brokers: &[Candidate], partitions: &[Placed], factor: usize) -> Option<Vec<Vec<NodeId>>> {
    let rack = |id: NodeId| brokers.iter().find(|broker| broker.id == id).and_then(|broker| broker.rack);
    let mut load = BTreeMap::<NodeId, usize>::new();
    for &id in partitions.iter().flat_map(|partition| partition.replicas) {
        *load.entry(id).or_default() += 1;
    }
    let resized = partitions.iter().map(|partition| {
        let mut replicas = partition.replicas.to_vec();
        while replicas.len() != factor {
            let in_rack_of =
                |id| replicas.iter().filter(|&&other| rack(id).is_some() && rack(other) == rack(id)).count();
            let crowding = |id| (in_rack_of(id), load.get(&id).copied().unwrap_or(0));
            if replicas.len() < factor {
                let free = brokers.iter().filter(|broker| !broker.fenced && !replicas.contains(&broker.id));
                let id = free.map(|broker| broker.id).min_by_key(|&id| crowding(id))?;
                replicas.push(id);
                *load.entry(id).or_default() += 1;
            } else {
                let followers = replicas.iter().copied().filter(|&id| id != partition.leader);
                let id = followers.max_by_key(|&id| (!partition.isr.contains(&id), crowding(id)))?;
                replicas.retain(|&other| other != id);
                load.entry(id).and_modify(|count| *count -= 1);
            }
        }
        Some(replicas)
    });
    resized.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Brokers 0 and 1 share a rack, and so do 2 and 3.
    fn resized(replicas: &[i32], isr: &[i32], factor: usize) -> Option<Vec<i32>> {
        let brokers = [(0, "a"), (1, "a"), (2, "b"), (3, "b")];
        let brokers = brokers.map(|(id, rack)| Candidate { id: NodeId(id), rack: Some(rack), fenced: false });
        let [replicas, isr] = [replicas, isr].map(|ids| ids.iter().copied().map(NodeId).collect::<Vec<_>>());
        let placed = Placed { replicas: &replicas, isr: &isr, leader: isr[0] };
        Some(resize(&brokers, &[placed], factor)?[0].iter().map(|id| id.0).collect())
    }

    #[test]
    fn a_new_replica_goes_to_a_new_rack() {
        assert_eq!(resized(&[0], &[0], 2), Some(vec![0, 2]));
        assert_eq!(resized(&[0], &[0], 5), None);
    }

    #[test]
    fn the_leader_stays_and_laggards_go_before_those_that_share_a_rack() {
        assert_eq!(resized(&[0, 1, 2], &[1, 0, 2], 2), Some(vec![1, 2]));
        assert_eq!(resized(&[0, 1, 2], &[1, 0], 2), Some(vec![0, 1]));
        assert_eq!(resized(&[0, 1, 2], &[2, 0, 1], 1), Some(vec![2]));
    }
}
