//! A follower fetches from the leader, and gives it up after silence or at once when its port refuses.

use std::time::Duration;

use kraftd_wire::{Instant, Now};
use tracing::info;

use super::Role;
use crate::calls::Purpose;
use crate::error::Result;
use crate::rpc::Verdict;
use crate::snapshot::PartFile;
use crate::{Failure, Raft};

/// How long a Fetch waits at the leader for something to happen.
const FETCH_WAIT: Duration = Duration::from_millis(500);

pub(crate) struct Follower {
    /// When the leader is given up.
    pub deadline: Instant,
    /// Whether the leader has answered a fetch and is not known to have gone. While so, nobody gets a pre-vote.
    pub in_touch: bool,
    /// Whether the leader has said that its epoch is over.
    dismissed: bool,
    pub download: Option<PartFile>,
    /// When to look again whether the leader has this node's entry among the voters right.
    pub check_membership_at: Instant,
}

impl Raft {
    pub(super) fn become_follower(&mut self, now: Now) {
        self.enter(Role::Follower(Follower {
            deadline: now.instant + self.config.timeouts.fetch,
            in_touch: false,
            dismissed: false,
            download: None,
            check_membership_at: now.instant,
        }));
    }

    pub(super) fn follow(&mut self, now: Now) {
        let (Role::Follower(follower), Some(leader)) = (&self.role, self.leader_endpoint().cloned()) else { return };
        let download = follower.download.as_ref().map(|file| (file.id, file.size));
        if follower.in_touch && follower.check_membership_at <= now.instant {
            self.tend_membership(&leader);
        }
        let timeouts = self.config.timeouts;
        self.call(leader, Purpose::Fetch, |raft| match download {
            Some((id, position)) => raft.fetch_snapshot_question(id, position),
            None => raft.fetch_question(FETCH_WAIT.min(timeouts.fetch.min(timeouts.request) / 4)),
        });
    }

    /// Notes that the leader has answered as the leader.
    pub(crate) fn heard_from_leader(&mut self, now: Now) {
        let Role::Follower(follower) = &mut self.role else { return };
        if follower.dismissed {
            return;
        }
        follower.deadline = now.instant + self.config.timeouts.fetch;
        if let (false, Some(leader)) = (std::mem::replace(&mut follower.in_touch, true), self.state.leader) {
            info!("Following node {leader}, the quorum's leader in epoch {}", self.state.epoch);
        }
    }

    /// Gives the leader up after `wait`, whatever it still answers.
    pub(crate) fn dismiss_leader(&mut self, wait: Duration, now: Now) {
        if let Role::Follower(follower) = &mut self.role {
            (follower.in_touch, follower.dismissed) = (false, true);
            follower.deadline = follower.deadline.min(now.instant + wait);
        }
    }

    /// The leader has answered that it is not the leader. A voter is about to be told its turn to stand.
    pub(crate) fn leader_stepped_down(&mut self, now: Now) {
        let wait = if self.may_stand() { self.config.timeouts.election_backoff_max } else { Duration::ZERO };
        self.dismiss_leader(wait, now);
    }

    pub(crate) fn on_fetch_failure(&mut self, failure: Failure, now: Now) -> Result<Verdict> {
        let Role::Follower(follower) = &self.role else { return Ok(Verdict::Pause) };
        if failure == Failure::Refused && follower.in_touch {
            info!("The port of the quorum's leader in epoch {} refuses connections", self.state.epoch);
            self.stand_or_search(now)?;
        } else if failure == Failure::Refused && !self.may_stand() {
            self.become_unattached(now);
        }
        Ok(Verdict::Pause)
    }
}
