//! A leader announces itself, commits what a majority has, and steps down when it cannot hear one.

use std::collections::{BTreeMap, BTreeSet};

use kraftd_protocol::{LeaderChangeMessage, Message, leader_change_message};
use kraftd_wire::batch::ControlType;
use kraftd_wire::{Instant, NodeId, Now, Offset};
use tracing::info;

use super::Role;
use super::progress::Replicas;
use crate::calls::Purpose;
use crate::error::Result;
use crate::quorum_state::QuorumState;
use crate::rpc::{ParkedFetch, VoterChange};
use crate::{Raft, ReplicaKey, Voter, record};

pub(crate) struct Leader {
    since: Instant,
    /// The offset of this epoch's first record.
    epoch_start: Offset,
    /// Unknown until a record of this epoch is committed: an earlier leader may have committed more than this one knows.
    pub high_watermark: Option<Offset>,
    pub replicas: Replicas,
    /// The voters that are to be sent BeginQuorumEpoch until they answer.
    pub unaware: BTreeSet<NodeId>,
    next_roll_call: Instant,
    pub parked: Vec<ParkedFetch>,
    pub change: Option<VoterChange>,
    /// What the voters of a static quorum have said of themselves. The upgrade to `kraft.version` 1 stores it.
    pub introduced: BTreeMap<NodeId, Voter>,
}

impl Leader {
    pub fn next_deadline(&self) -> Instant {
        let waiters = self.parked.iter().map(|fetch| fetch.deadline);
        waiters.chain(self.change.as_ref().map(|change| change.deadline)).fold(self.next_roll_call, Instant::min)
    }
}

impl Raft {
    pub(super) fn become_leader(&mut self, granted: &BTreeSet<NodeId>, now: Now) -> Result<()> {
        self.remember(QuorumState { leader: Some(self.config.local.id), ..self.state })?;
        self.leader_listeners = self.config.listeners.clone();
        self.witness = None;
        info!("Leading the quorum in epoch {}, from offset {}", self.state.epoch, self.end_offset());
        self.enter(Role::Leader(Box::new(Leader {
            since: now.instant,
            epoch_start: self.end_offset(),
            high_watermark: None,
            replicas: Replicas::default(),
            unaware: BTreeSet::new(),
            next_roll_call: now.instant,
            parked: Vec::new(),
            change: None,
            introduced: BTreeMap::new(),
        })));
        self.append_leader_change(granted, now)
    }

    fn append_leader_change(&mut self, granted: &BTreeSet<NodeId>, now: Now) -> Result<()> {
        let listed = |voter_id| leader_change_message::Voter { voter_id, ..Default::default() };
        let change = LeaderChangeMessage {
            leader_id: self.config.local.id,
            voters: self.voters().ids().map(listed).collect(),
            granting_voters: granted.iter().copied().map(listed).collect(),
            ..Default::default()
        };
        let voters = if self.is_voter() { self.voters().with(self.local_voter()) } else { self.voters().clone() };
        // The bootstrap snapshot is never replicated, so the first leader copies its voters into the log.
        let restate = self.store.voters.changed_at().is_some_and(|at| at == Offset(0) || voters != *self.voters());
        self.append_batch(now, |batch| {
            batch.push_control(now.unix_ms, ControlType::LeaderChange, &change.encode(0));
            if restate {
                record::push_version_and_voters(batch, &voters, now.unix_ms);
            }
        })
    }

    pub(super) fn lead(&mut self, now: Now) -> Result<()> {
        self.advance_high_watermark();
        self.answer_parked_fetches(now)?;
        self.advance_voter_change(now);
        self.call_roll(now);
        let removed = !self.is_voter() && self.store.voters.changed_at() <= Some(self.high_watermark());
        if matches!(&self.role, Role::Leader(leader) if removed && leader.high_watermark.is_some()) {
            self.resign("this node is no longer a voter", now);
        }
        Ok(())
    }

    /// The whole log must be durable, since the leader counts itself as having all of it.
    fn advance_high_watermark(&mut self) {
        let (local, end) = (self.config.local, self.end_offset());
        let Role::Leader(leader) = &mut self.role else { return };
        let reached = |voter: &Voter| match voter.key.names(local) {
            true => Some(end),
            false => leader.replicas.of(voter.key)?.end_offset,
        };
        let majority = self.store.voters.latest().reached_by_majority(reached).flatten();
        // A record of an earlier epoch can be lost even though a majority has it (section 5.4.2 of the Raft paper).
        if let Some(offset) = majority.filter(|offset| *offset > leader.epoch_start) {
            self.store.commit(offset);
            leader.high_watermark = Some(self.store.high_watermark());
            self.quorum_high_watermark = self.quorum_high_watermark.max(leader.high_watermark);
        }
    }

    /// Twice in a fetch timeout, tells the voters that do not fetch who leads.
    fn call_roll(&mut self, now: Now) {
        let others = self.other_voters();
        let Role::Leader(leader) = &mut self.role else { return };
        if leader.next_roll_call <= now.instant {
            let interval = self.config.timeouts.fetch / 2;
            leader.next_roll_call = now.instant + interval;
            leader.replicas.forget_silent_observers(self.store.voters.latest(), now);
            let silent = |key: &&ReplicaKey| {
                leader.replicas.of(**key).is_none_or(|progress| now.instant - progress.last_fetch.instant >= interval)
            };
            leader.unaware = others.iter().filter(silent).map(|key| key.id).collect();
        }
        let unaware: Vec<_> = others.into_iter().filter(|key| leader.unaware.contains(&key.id)).collect();
        for voter in unaware {
            if let Some(endpoint) = self.endpoint_of(voter.id) {
                self.call(endpoint, Purpose::BeginEpoch(voter.id), |raft| raft.begin_epoch_question(voter));
            }
        }
    }

    /// When a majority will have been silent for so long that it may have elected another leader.
    pub(super) fn quorum_deadline(&self, leader: &Leader) -> Instant {
        let heard = |voter: &Voter| match voter.key.names(self.config.local) {
            true => Instant::NEVER,
            false => leader.replicas.of(voter.key).map_or(leader.since, |progress| progress.last_fetch.instant),
        };
        let fetch_timeout = self.config.timeouts.fetch;
        self.voters().reached_by_majority(heard).unwrap_or(leader.since) + fetch_timeout + fetch_timeout / 2
    }

    pub(crate) fn resign(&mut self, reason: &str, now: Now) {
        let Role::Leader(leader) = &self.role else { return };
        info!("Resigning as the quorum's leader in epoch {}: {reason}", self.state.epoch);
        let mut successors = self.other_voters();
        successors.sort_by_key(|key| {
            std::cmp::Reverse(
                leader.replicas.of(*key).map(|progress| (progress.end_offset, progress.last_fetch.instant)),
            )
        });
        self.become_resigned(successors, now);
    }

    /// Answers all who were waiting on a leader that is one no more.
    pub(super) fn release_waiters(&mut self, leader: Leader) {
        for fetch in leader.parked {
            self.refuse_parked_fetch(&fetch);
        }
        if let Some(change) = leader.change {
            self.abandon_voter_change(change);
        }
    }
}
