//! A member of a consumer group, and its steps towards its target.
//!
//! A member gives partitions up before it moves to a new epoch, and gets one only when no other member holds it.
//! So no partition has two owners.

use std::collections::{BTreeMap, BTreeSet};

use kraftd_wire::{ErrorCode, Uuid};

use crate::group::assignor::{PartitionId, Partitions};
use crate::group::embedded::Protocol;
use crate::group::tally::Topics;

/// What a member has said of itself.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct Profile {
    pub instance_id: Option<String>,
    pub rack_id: Option<String>,
    pub client_id: String,
    pub client_host: String,
    pub topics: Topics,
    /// Empty for none.
    pub regex: String,
    pub rebalance_timeout_ms: i32,
    pub assignor: Option<String>,
    /// For a member that speaks the classic protocol.
    pub classic: Option<ClassicProfile>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct ClassicProfile {
    pub session_timeout_ms: i32,
    pub protocols: Vec<Protocol>,
}

/// The numbers are those of the stored record.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum MemberState {
    #[default]
    Stable = 0,
    /// It has been told to give partitions up, and has not confirmed that.
    Revoking = 1,
    /// Others still hold partitions of its target.
    Waiting = 2,
}

/// Partitions, each with the member epoch at which the member got it.
pub(super) type Holdings = BTreeMap<PartitionId, i32>;

/// How far a member has come.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct Progress {
    pub epoch: i32,
    /// Still accepted in a heartbeat, since the answer with the new epoch may have been lost.
    pub previous_epoch: i32,
    pub state: MemberState,
    pub assigned: Holdings,
    pub revoking: Holdings,
}

impl Progress {
    pub fn has_reached(&self, assignment_epoch: i32) -> bool {
        self.state == MemberState::Stable && self.epoch == assignment_epoch
    }

    pub fn held(&self) -> impl Iterator<Item = PartitionId> {
        self.assigned.keys().chain(self.revoking.keys()).copied()
    }

    pub fn held_since(&self, partition: PartitionId) -> Option<i32> {
        self.assigned.get(&partition).or_else(|| self.revoking.get(&partition)).copied()
    }
}

#[derive(Debug, Clone, Default)]
pub(super) struct Member {
    pub profile: Profile,
    pub progress: Progress,
    pub target: Partitions,
}

impl Member {
    pub fn is_classic(&self) -> bool {
        self.profile.classic.is_some()
    }

    /// The error for a wrong epoch, in the member's own protocol.
    pub fn stale_epoch(&self) -> ErrorCode {
        if self.is_classic() { ErrorCode::ILLEGAL_GENERATION } else { ErrorCode::STALE_MEMBER_EPOCH }
    }

    /// The member's next step. `topics` is its subscription, which the target may not have caught up with; `owned` is
    /// what it says that it has; `held` is what all members hold.
    pub fn next_progress(
        &self,
        assignment_epoch: i32,
        topics: &BTreeSet<Uuid>,
        owned: Option<&Partitions>,
        held: &Partitions,
    ) -> Progress {
        let current = &self.progress;
        // A member that does not say what it has is taken to have all that it had.
        let still_owns = |holdings: &Holdings| holdings.keys().any(|it| owned.is_none_or(|owned| owned.contains(it)));
        let split = |keeps: &dyn Fn(&PartitionId) -> bool| -> (Holdings, Holdings) {
            current.assigned.iter().map(|(partition, since)| (*partition, *since)).partition(|(it, _)| keeps(it))
        };
        let is_subscribed = |partition: &PartitionId| topics.contains(&partition.0);

        if still_owns(&current.revoking) {
            let (assigned, mut revoking) = split(&is_subscribed);
            revoking.extend(&current.revoking);
            return Progress { assigned, revoking, ..*current };
        }
        let (mut assigned, revoking) = split(&|partition| is_subscribed(partition) && self.target.contains(partition));
        let previous_epoch = current.epoch;
        if still_owns(&revoking) {
            return Progress { epoch: current.epoch, previous_epoch, state: MemberState::Revoking, assigned, revoking };
        }
        let mut state = MemberState::Stable;
        for &partition in self.target.iter().filter(|partition| is_subscribed(partition)) {
            if current.held_since(partition).is_some() || !held.contains(&partition) {
                assigned.entry(partition).or_insert(assignment_epoch);
            } else {
                state = MemberState::Waiting;
            }
        }
        Progress { epoch: assignment_epoch, previous_epoch, state, assigned, revoking: Holdings::new() }
    }
}
