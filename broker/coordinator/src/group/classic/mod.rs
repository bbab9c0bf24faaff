//! The classic protocol: members gather with JoinGroup, one of them assigns, and SyncGroup hands the result out.
//!
//! Eager and cooperative rebalancing differ only in the clients.

mod join;
mod record;
mod returning;
mod sync;

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use kraftd_config::broker;
use kraftd_protocol::leave_group_request::MemberIdentity;
use kraftd_protocol::{ConsumerProtocolSubscription, HeartbeatRequest, JoinGroupResponse, SyncGroupResponse};
use kraftd_wire::{ErrorCode, Instant, millis};

use crate::runtime::{Record, Round, Timers};

use super::embedded::{self, CONSUMER, Offers, Protocol};
use super::membership::Subscribed;
use super::offsets::{Committer, Retention};
use super::step::{Step, Waiter, size_limit};

pub(super) use join::{MEMBER_ID_REQUIRED_VERSION, refused_join};
pub(super) use sync::refused_sync;

use returning::Return;
use sync::Assignment;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
enum State {
    #[default]
    Empty,
    /// The first rebalance of a group that was empty. It waits a while for more members, up to `until`.
    Gathering {
        until: Instant,
        has_grown: bool,
    },
    /// Waits for every member to join again.
    Joining,
    /// Waits for the leader's assignment, and then for the log to commit it.
    Syncing,
    Stable,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Timeout {
    Join,
    Sync,
    Session(String),
    /// The log has not committed the leader's assignment.
    Assignment,
    /// The log has not committed this new id of a static member.
    Return(String),
}

/// What lasts of a member: it is stored, and carried over when the group changes its protocol.
#[derive(Debug, Clone)]
pub(super) struct Seat {
    pub instance_id: Option<String>,
    pub client_id: String,
    pub client_host: String,
    pub session_timeout_ms: i32,
    pub rebalance_timeout_ms: i32,
    /// By preference.
    pub protocols: Vec<Protocol>,
    pub assignment: Bytes,
}

impl Seat {
    fn metadata(&self, protocol: Option<&str>) -> Bytes {
        let offer = self.protocols.iter().find(|offer| Some(offer.name.as_str()) == protocol);
        offer.map(|offer| offer.metadata.clone()).unwrap_or_default()
    }
}

struct Member {
    seat: Seat,
    /// It has not been part of a generation yet.
    is_new: bool,
    joining: Option<Waiter<JoinGroupResponse>>,
    syncing: Option<Waiter<SyncGroupResponse>>,
}

impl From<Seat> for Member {
    fn from(seat: Seat) -> Self {
        Self { seat, is_new: false, joining: None, syncing: None }
    }
}

#[derive(Default)]
pub(super) struct ClassicGroup {
    /// The round of the record that it was made with, or loaded from.
    founded: Round,
    state: State,
    state_since_ms: Option<i64>,
    generation: i32,
    /// Empty for a group that has only stored offsets.
    protocol_type: String,
    protocol: Option<String>,
    leader: Option<String>,
    members: BTreeMap<String, Member>,
    offers: Offers,
    /// How many members have a join that is held.
    joined: usize,
    /// Member ids by instance id (KIP-345).
    instances: BTreeMap<String, String>,
    /// Ids that were handed out and have not yet come back in a join (KIP-394).
    invited: BTreeSet<String>,
    /// Members of this generation that have not sent SyncGroup.
    unsynced: BTreeSet<String>,
    /// The leader's assignment, while its record is not yet committed.
    assignment: Option<Assignment>,
    /// By new id, the static members whose records are not yet committed.
    returns: BTreeMap<String, Return>,
    timers: Timers<Timeout>,
}

impl ClassicGroup {
    pub fn new(step: &Step) -> Self {
        Self { founded: step.log.open, state_since_ms: Some(step.now.unix_ms), ..Self::default() }
    }

    pub fn founded(&self) -> Round {
        self.founded
    }

    pub fn is_empty(&self) -> bool {
        self.state == State::Empty
    }

    pub fn len(&self) -> usize {
        self.members.len()
    }

    pub fn generation(&self) -> i32 {
        self.generation
    }

    pub fn protocol_type(&self) -> &str {
        &self.protocol_type
    }

    pub fn has_consumers(&self) -> bool {
        self.protocol_type == CONSUMER
    }

    pub fn seats(&self) -> impl Iterator<Item = (&String, &Seat)> {
        self.members.iter().map(|(id, member)| (id, &member.seat))
    }

    pub fn state_name(&self) -> &'static str {
        match self.state {
            State::Empty => "Empty",
            State::Gathering { .. } | State::Joining => "PreparingRebalance",
            State::Syncing => "CompletingRebalance",
            State::Stable => "Stable",
        }
    }

    pub fn subscribed(&self) -> Subscribed {
        let mut topics = BTreeSet::new();
        for (_, seat) in self.seats().filter(|_| self.has_consumers()) {
            match embedded::decode::<ConsumerProtocolSubscription>(&seat.metadata(self.protocol.as_deref()), 0) {
                Ok((subscription, _)) => topics.extend(subscription.topics),
                Err(_) => return Subscribed::Unknown,
            }
        }
        Subscribed::Topics(topics)
    }

    /// From when the offsets of topics that no member reads are kept (KIP-211, KIP-496).
    pub fn retention(&self) -> Retention {
        match self.state {
            _ if self.protocol_type.is_empty() => Retention::SinceCommit,
            State::Empty => self.state_since_ms.map_or(Retention::SinceCommit, Retention::Since),
            State::Stable if self.has_consumers() => Retention::SinceCommit,
            _ => Retention::Forever,
        }
    }

    pub fn activate(&mut self, step: &mut Step) {
        for member_id in self.members.keys().cloned().collect::<Vec<_>>() {
            self.renew_session(&member_id, step);
        }
        if self.len() > size_limit(step.cluster.config.get(broker::GROUP_MAX_SIZE)) {
            self.rebalance(step, "it has more members than group.max.size");
        }
    }

    pub fn heartbeat(&mut self, request: &HeartbeatRequest, step: &Step) -> Result<(), ErrorCode> {
        self.check_generation(&request.member_id, request.group_instance_id.as_deref(), request.generation_id)?;
        self.renew_session(&request.member_id, step);
        if self.is_rebalancing() { Err(ErrorCode::REBALANCE_IN_PROGRESS) } else { Ok(()) }
    }

    /// Whether `committer` may commit offsets. A commit counts as a heartbeat.
    pub fn check_commit(&mut self, committer: &Committer, step: &Step) -> Result<(), ErrorCode> {
        if committer.generation < 0 && self.is_empty() {
            return Ok(());
        }
        if committer.generation >= 0 || !committer.member_id.is_empty() || committer.instance_id.is_some() {
            self.check_generation(&committer.member_id, committer.instance_id.as_deref(), committer.generation)?;
        } else if !committer.is_transactional {
            return Err(ErrorCode::UNKNOWN_MEMBER_ID);
        }
        if !committer.is_transactional {
            if self.state == State::Syncing {
                return Err(ErrorCode::REBALANCE_IN_PROGRESS);
            }
            self.renew_session(&committer.member_id, step);
        }
        Ok(())
    }

    pub fn leave(&mut self, leavers: &[MemberIdentity], step: &mut Step) -> Vec<ErrorCode> {
        let codes: Vec<_> = leavers.iter().map(|leaver| self.let_go(leaver).err().unwrap_or_default()).collect();
        if codes.contains(&ErrorCode::NONE) && !self.is_empty() {
            self.rebalance(step, "a member left");
        }
        codes
    }

    fn let_go(&mut self, leaver: &MemberIdentity) -> Result<(), ErrorCode> {
        let instance_id = leaver.group_instance_id.as_deref();
        let member_id = if leaver.member_id.is_empty() {
            // An administrator removes a static member by its instance id alone.
            instance_id.and_then(|id| self.instances.get(id)).ok_or(ErrorCode::UNKNOWN_MEMBER_ID)?.clone()
        } else {
            leaver.member_id.clone()
        };
        if !self.invited.contains(&member_id) {
            self.check_member(&member_id, instance_id)?;
        }
        self.remove(&member_id, ErrorCode::UNKNOWN_MEMBER_ID);
        Ok(())
    }

    /// Whether it waits for [`Self::on_commit`].
    pub fn is_storing(&self) -> bool {
        self.assignment.is_some() || !self.returns.is_empty()
    }

    /// Gives the answers whose records are now committed.
    pub fn on_commit(&mut self, step: &Step) {
        self.hand_out_assignment(step);
        self.confirm_returns(step);
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.timers.next()
    }

    pub fn expire(&mut self, step: &mut Step) {
        while let Some(timeout) = self.timers.pop_due(step.now.instant) {
            match timeout {
                Timeout::Join => self.expire_join(step),
                Timeout::Sync => self.expire_sync(step),
                Timeout::Session(member_id) => self.expire_session(&member_id, step),
                Timeout::Assignment => self.give_up_assignment(ErrorCode::COORDINATOR_NOT_AVAILABLE, step),
                Timeout::Return(member_id) => self.revoke_return(&member_id, step),
            }
        }
    }

    fn expire_session(&mut self, member_id: &str, step: &mut Step) {
        let Some(member) = self.members.get(member_id) else {
            self.invited.remove(member_id);
            return self.end_join_if_all_joined(step);
        };
        // A member cannot send heartbeats while its request is held. The answer starts its session anew.
        if member.is_new || (member.joining.is_none() && member.syncing.is_none()) {
            tracing::info!(group = step.group_id, member = member_id, "the member's session has expired");
            self.remove(member_id, ErrorCode::UNKNOWN_MEMBER_ID);
            self.rebalance(step, "a member's session expired");
        }
    }

    fn is_rebalancing(&self) -> bool {
        matches!(self.state, State::Gathering { .. } | State::Joining)
    }

    fn enter(&mut self, state: State, step: &Step) {
        self.state = state;
        self.state_since_ms = Some(step.now.unix_ms);
    }

    fn check_member(&self, member_id: &str, instance_id: Option<&str>) -> Result<(), ErrorCode> {
        match instance_id.map(|id| self.instances.get(id)) {
            Some(Some(holder)) if holder != member_id => Err(ErrorCode::FENCED_INSTANCE_ID),
            Some(Some(_)) | None if self.members.contains_key(member_id) => Ok(()),
            _ => Err(ErrorCode::UNKNOWN_MEMBER_ID),
        }
    }

    fn check_generation(&self, member_id: &str, instance_id: Option<&str>, generation: i32) -> Result<(), ErrorCode> {
        self.check_member(member_id, instance_id)?;
        if generation == self.generation { Ok(()) } else { Err(ErrorCode::ILLEGAL_GENERATION) }
    }

    fn renew_session(&mut self, member_id: &str, step: &Step) {
        if let Some(member) = self.members.get(member_id) {
            let deadline = step.after(millis(member.seat.session_timeout_ms));
            self.timers.set(Timeout::Session(member_id.to_owned()), deadline);
        }
    }

    /// Writes `record`, and has `timeout` strike if the log is slow to commit it. The record stays in the log even
    /// then, so a later coordinator goes on from it.
    fn store(&mut self, record: Record, timeout: Timeout, step: &mut Step) -> Round {
        step.write(record);
        self.timers.set(timeout, step.after(millis(step.cluster.config.get(broker::OFFSETS_COMMIT_TIMEOUT_MS))));
        step.log.open
    }

    fn insert(&mut self, member_id: String, member: Member) {
        if let Some(instance_id) = &member.seat.instance_id {
            self.instances.insert(instance_id.clone(), member_id.clone());
        }
        self.leader.get_or_insert_with(|| member_id.clone());
        self.offers.add(&member.seat.protocols);
        // Only a damaged record names a member twice.
        if let Some(twin) = self.members.insert(member_id, member) {
            self.offers.remove(&twin.seat.protocols);
        }
    }

    /// Holds a member's join, and gives the one that it replaces.
    fn hold_join(&mut self, member_id: &str, waiter: Waiter<JoinGroupResponse>) -> Option<Waiter<JoinGroupResponse>> {
        let superseded = self.members.get_mut(member_id)?.joining.replace(waiter);
        self.joined += usize::from(superseded.is_none());
        superseded
    }

    fn take_joining(&mut self, member_id: &str) -> Option<Waiter<JoinGroupResponse>> {
        self.members.get_mut(member_id)?.joining.take().inspect(|_| self.joined -= 1)
    }

    /// Removes a member or an invitation. The member's held requests get `code`.
    fn remove(&mut self, member_id: &str, code: ErrorCode) -> Option<Member> {
        self.timers.set(Timeout::Session(member_id.to_owned()), None);
        self.invited.remove(member_id);
        self.unsynced.remove(member_id);
        if self.returns.remove(member_id).is_some() {
            self.timers.set(Timeout::Return(member_id.to_owned()), None);
        }
        let joining = self.take_joining(member_id);
        let mut member = self.members.remove(member_id)?;
        self.offers.remove(&member.seat.protocols);
        if let Some(instance_id) = &member.seat.instance_id {
            self.instances.remove(instance_id);
        }
        if self.leader.as_deref() == Some(member_id) {
            self.leader = self.members.keys().next().cloned();
        }
        if let Some(waiter) = joining {
            let shown_id = if code == ErrorCode::UNKNOWN_MEMBER_ID { "" } else { member_id };
            waiter.answer(refused_join(shown_id, code));
        }
        if let Some(waiter) = member.syncing.take() {
            waiter.answer(refused_sync(code));
        }
        Some(member)
    }
}
