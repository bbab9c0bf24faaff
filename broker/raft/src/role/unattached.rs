//! A replica without a leader asks around for one, and a voter stands for election if none turns up.

use std::collections::BTreeSet;
use std::time::Duration;

use kraftd_wire::{Endpoint, Instant, Now};

use super::Role;
use crate::Raft;
use crate::calls::Purpose;

impl Raft {
    pub(crate) fn become_unattached(&mut self, now: Now) {
        let stand_at = match self.role {
            // Otherwise a candidate that cannot win could put off for ever, epoch by epoch, one that can.
            Role::Unattached { stand_at } if stand_at != Instant::NEVER => stand_at,
            _ => self.election_deadline(now),
        };
        self.enter(Role::Unattached { stand_at });
    }

    /// Any answer to a Fetch names the leader, if its sender knows one.
    pub(super) fn search(&mut self) {
        for peer in self.peers() {
            self.call(peer, Purpose::Fetch, |raft| raft.fetch_question(Duration::ZERO));
        }
    }

    /// The addresses at which others of the quorum may be found.
    pub fn peers(&self) -> BTreeSet<Endpoint> {
        let voters = self.other_voters().into_iter().filter_map(|voter| self.endpoint_of(voter.id));
        let mut peers: BTreeSet<Endpoint> = voters.chain(self.config.bootstrap_servers.iter().cloned()).collect();
        peers.retain(|peer| !self.config.listeners.values().any(|own| own == peer));
        peers
    }
}
