//! Checks on what the members of one consumer group were told.

use std::collections::{BTreeMap, BTreeSet};

use kraftd_wire::TopicPartition;

use super::{Checked, Invariant};

/// What a member holds, and its epoch or generation.
#[derive(Debug, Clone, Default)]
pub struct Holding {
    pub epoch: i32,
    pub partitions: BTreeSet<TopicPartition>,
}

#[derive(Default)]
pub struct Members {
    /// Who was given each partition, by epoch.
    owners: BTreeMap<TopicPartition, BTreeMap<i32, usize>>,
    holdings: BTreeMap<usize, Holding>,
    has_settled: bool,
}

impl Members {
    pub fn see(&mut self, member: usize, holding: &Holding) -> Checked {
        self.holdings.insert(member, holding.clone());
        for partition in &holding.partitions {
            let owners = self.owners.entry(partition.clone()).or_default();
            if let Some(other) = owners.insert(holding.epoch, member).filter(|other| *other != member) {
                let detail = format!("members {other} and {member} got {partition} in epoch {}", holding.epoch);
                return Err((Invariant::OneOwnerAPartition, detail));
            }
        }
        Ok(())
    }

    /// Another member that has been given `partition` in a later epoch.
    pub fn successor(&self, member: usize, epoch: i32, partition: &TopicPartition) -> Option<usize> {
        let (latest, owner) = self.owners.get(partition)?.last_key_value()?;
        (*latest > epoch && *owner != member).then_some(*owner)
    }

    /// Whether, at one of the times that this was asked, all members were in one epoch and held every partition.
    pub fn has_settled(&mut self, members: usize, partitions: usize) -> bool {
        let epochs: BTreeSet<_> = self.holdings.values().map(|holding| holding.epoch).collect();
        let held: usize = self.holdings.values().map(|holding| holding.partitions.len()).sum();
        self.has_settled |= self.holdings.len() == members && epochs.len() == 1 && held == partitions;
        self.has_settled
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_partition_passes_on_only_with_a_new_epoch() {
        let (mut members, partition) = (Members::default(), TopicPartition::new("t", 0));
        let holding = |epoch| Holding { epoch, partitions: [partition.clone()].into() };
        assert_eq!((members.see(0, &holding(1)), members.see(1, &holding(2))), (Ok(()), Ok(())));
        assert_eq!((members.successor(0, 1, &partition), members.successor(1, 2, &partition)), (Some(1), None));
        assert!(!members.has_settled(2, 1));
        assert_eq!(members.see(0, &holding(2)).unwrap_err().0, Invariant::OneOwnerAPartition);
    }
}
