//! A replica's life: it leads or follows, one leader epoch at a time, as the controller decides.

use std::cmp::Ordering;

use kraftd_wire::{ErrorCode, Instant, LeaderEpoch, NodeId, Offset};

use crate::follower::Follower;
use crate::leader::{Assignment, Leader, Rules};

#[derive(Debug, Clone)]
enum Role {
    Leading(Leader),
    /// Also while the partition has no leader, and before the controller's first word.
    Following(Follower),
}

/// The controller's word on a partition.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Election {
    pub leader: NodeId,
    pub epoch: LeaderEpoch,
    pub assignment: Assignment,
}

/// What an election has done to a replica.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Transition {
    BeganLeading,
    StillLeads,
    /// Every acknowledgement that it owes must fail.
    BeganFollowing,
    /// What it owes stays owed. A change of the ISR must not end the wait for a flush, which holds back the next fetch.
    StillFollows,
}

/// One broker's replica of one partition.
#[derive(Debug, Clone)]
pub struct Replica {
    id: NodeId,
    rules: Rules,
    role: Role,
}

impl Replica {
    pub fn new(id: NodeId, rules: Rules) -> Self {
        Self { id, rules, role: Role::Following(Follower::new(LeaderEpoch::NONE)) }
    }

    /// `begin_epoch` is called if the replica begins to lead, and gives the offset at which its epoch starts.
    pub fn on_election(
        &mut self,
        election: Election,
        begin_epoch: impl FnOnce() -> Offset,
        now: Instant,
    ) -> Transition {
        let Election { leader, epoch, assignment } = election;
        let leads = leader == self.id;
        match &mut self.role {
            Role::Leading(leader) if leads && leader.epoch() == epoch => {
                leader.on_assignment(assignment, now);
                Transition::StillLeads
            }
            _ if leads => {
                self.role = Role::Leading(Leader::new(self.id, (epoch, begin_epoch()), assignment, self.rules, now));
                Transition::BeganLeading
            }
            Role::Following(follower) if follower.epoch() == epoch => Transition::StillFollows,
            _ => {
                self.role = Role::Following(Follower::new(epoch));
                Transition::BeganFollowing
            }
        }
    }

    pub fn set_rules(&mut self, rules: Rules) {
        self.rules = rules;
        if let Role::Leading(leader) = &mut self.role {
            leader.rules = rules;
        }
    }

    pub fn epoch(&self) -> LeaderEpoch {
        match &self.role {
            Role::Leading(leader) => leader.epoch(),
            Role::Following(follower) => follower.epoch(),
        }
    }

    /// Refuses a request that was made for another leader epoch than this replica's (KIP-320).
    pub fn check_epoch(&self, claimed: LeaderEpoch) -> Result<(), ErrorCode> {
        match claimed.cmp(&self.epoch()) {
            _ if claimed == LeaderEpoch::NONE => Ok(()),
            Ordering::Less => Err(ErrorCode::FENCED_LEADER_EPOCH),
            Ordering::Greater => Err(ErrorCode::UNKNOWN_LEADER_EPOCH),
            Ordering::Equal => Ok(()),
        }
    }

    pub fn leader(&self) -> Result<&Leader, ErrorCode> {
        match &self.role {
            Role::Leading(leader) => Ok(leader),
            Role::Following(_) => Err(ErrorCode::NOT_LEADER_OR_FOLLOWER),
        }
    }

    pub fn leader_mut(&mut self) -> Result<&mut Leader, ErrorCode> {
        match &mut self.role {
            Role::Leading(leader) => Ok(leader),
            Role::Following(_) => Err(ErrorCode::NOT_LEADER_OR_FOLLOWER),
        }
    }

    /// Fails unless it still follows in the `epoch` that a fetcher was given.
    pub fn follower_in(&mut self, epoch: LeaderEpoch) -> Result<&mut Follower, ErrorCode> {
        match &mut self.role {
            Role::Following(follower) if follower.epoch() == epoch => Ok(follower),
            _ => Err(ErrorCode::FENCED_LEADER_EPOCH),
        }
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;
    use crate::fixture::*;

    /// Node 1, after `leader` was elected in epoch 5.
    pub fn replica(leader: i32, isr: &[i32]) -> Replica {
        let mut replica = Replica::new(NodeId(1), RULES);
        let election = Election { leader: NodeId(leader), epoch: LeaderEpoch(5), assignment: assignment(isr, 0) };
        replica.on_election(election, || Offset(10), at(0));
        replica
    }

    #[test]
    fn a_role_begins_anew_with_each_epoch_and_only_then() {
        let mut replica = Replica::new(NodeId(1), RULES);
        let mut begun = 0;
        let elections = [(2, 0), (2, 0), (-1, 1), (1, 2), (1, 2), (1, 3), (3, 4)];
        let transitions = elections.map(|(leader, epoch)| {
            let election =
                Election { leader: NodeId(leader), epoch: LeaderEpoch(epoch), assignment: assignment(&[1, 2], 0) };
            let begin_epoch = || {
                begun += 1;
                Offset(10)
            };
            let transition = replica.on_election(election, begin_epoch, at(0));
            assert_eq!(replica.epoch(), LeaderEpoch(epoch));
            assert_eq!(replica.leader().is_ok(), leader == 1);
            transition
        });
        use Transition::*;
        let expected =
            [BeganFollowing, StillFollows, BeganFollowing, BeganLeading, StillLeads, BeganLeading, BeganFollowing];
        assert_eq!(transitions, expected);
        assert_eq!(begun, 2);
    }

    #[test]
    fn new_rules_hold_for_the_present_leader_and_for_the_next() {
        let mut replica = replica(1, &[1, 2]);
        replica.set_rules(Rules { min_isr: 3, ..RULES });
        assert!(replica.leader().unwrap().is_under_min_isr());
        let election = Election { leader: NodeId(1), epoch: LeaderEpoch(6), assignment: assignment(&[1, 2], 1) };
        replica.on_election(election, || Offset(10), at(1));
        assert!(replica.leader().unwrap().is_under_min_isr());
    }

    #[test]
    fn a_request_for_another_epoch_is_told_who_is_behind() {
        let verdicts = [-1, 4, 5, 6].map(|epoch| replica(2, &[1, 2]).check_epoch(LeaderEpoch(epoch)).err());
        assert_eq!(verdicts, [None, Some(ErrorCode::FENCED_LEADER_EPOCH), None, Some(ErrorCode::UNKNOWN_LEADER_EPOCH)]);
    }

    #[test]
    fn a_fetcher_reaches_only_the_follower_of_its_own_epoch() {
        let follows = |leader, epoch| replica(leader, &[1, 2]).follower_in(LeaderEpoch(epoch)).is_ok();
        assert_eq!([follows(2, 5), follows(2, 4), follows(1, 5)], [true, false, false]);
    }
}
