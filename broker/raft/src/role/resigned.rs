//! A leader that has stepped down tells the voters, so that they need not wait out a timeout to replace it.

use std::collections::BTreeSet;

use kraftd_wire::{Instant, NodeId, Now};

use super::Role;
use crate::calls::Purpose;
use crate::{Raft, ReplicaKey};

pub(crate) struct Resigned {
    pub deadline: Instant,
    /// The other voters, the most up to date first.
    successors: Vec<ReplicaKey>,
    pub untold: BTreeSet<NodeId>,
}

impl Raft {
    pub(super) fn become_resigned(&mut self, successors: Vec<ReplicaKey>, now: Now) {
        let untold = successors.iter().map(|key| key.id).collect();
        let deadline = self.election_deadline(now);
        self.enter(Role::Resigned(Resigned { deadline, successors, untold }));
    }

    pub(super) fn announce_resignation(&mut self) {
        let Role::Resigned(resigned) = &self.role else { return };
        let (untold, successors) = (resigned.untold.clone(), resigned.successors.clone());
        for voter in untold {
            if let Some(endpoint) = self.endpoint_of(voter) {
                self.call(endpoint, Purpose::EndEpoch(voter), |raft| raft.end_epoch_question(&successors));
            }
        }
    }
}
