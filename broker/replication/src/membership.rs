//! How far a partition relies on each of its replicas, as the metadata has it.

use kraftd_wire::NodeId;

/// How far the partition relies on a replica.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    Leader,
    InSync,
    Eligible,
    Outside,
}

/// A partition's leader, its ISR, and the further replicas that may be elected.
#[derive(Clone, Copy, Debug)]
pub struct Membership<'a> {
    pub leader: NodeId,
    pub isr: &'a [NodeId],
    pub elr: &'a [NodeId],
}

impl Membership<'_> {
    pub fn standing(self, id: NodeId) -> Standing {
        if id == self.leader {
            Standing::Leader
        } else if self.isr.contains(&id) {
            Standing::InSync
        } else if self.elr.contains(&id) {
            Standing::Eligible
        } else {
            Standing::Outside
        }
    }

    /// Whether no other replica is known to have all that is committed.
    pub fn may_be_last_copy(self, id: NodeId) -> bool {
        self.isr.iter().all(|&member| member == id)
    }

    /// Whether another replica leads, and this one cannot be elected.
    pub fn is_spare(self, id: NodeId) -> bool {
        self.leader.known().is_some() && !self.isr.contains(&id) && !self.elr.contains(&id)
    }

    /// The replicas that can confirm to the follower `id` what its leader sends.
    pub fn witnesses(self, id: NodeId) -> Vec<NodeId> {
        self.isr.iter().copied().filter(|&member| member != self.leader && member != id).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LED: Membership = Membership { leader: NodeId(1), isr: &[NodeId(1), NodeId(2)], elr: &[NodeId(3)] };

    #[test]
    fn a_replica_is_spare_only_if_another_leads_and_it_cannot() {
        let all = [1, 2, 3, 4].map(NodeId);
        assert_eq!(
            all.map(|id| LED.standing(id)),
            [Standing::Leader, Standing::InSync, Standing::Eligible, Standing::Outside]
        );
        assert_eq!(all.map(|id| LED.is_spare(id)), [false, false, false, true]);
        assert!(!Membership { leader: NodeId::NONE, ..LED }.is_spare(NodeId(4)));
    }

    #[test]
    fn with_an_empty_isr_any_replica_may_be_the_last_copy() {
        assert!(!LED.may_be_last_copy(NodeId(1)));
        assert!(Membership { isr: &[NodeId(1)], ..LED }.may_be_last_copy(NodeId(1)));
        assert!(Membership { isr: &[], ..LED }.may_be_last_copy(NodeId(4)));
    }

    #[test]
    fn neither_the_leader_nor_the_asker_is_a_witness() {
        assert_eq!([2, 4].map(|id| LED.witnesses(NodeId(id))), [vec![], vec![NodeId(2)]]);
    }
}
