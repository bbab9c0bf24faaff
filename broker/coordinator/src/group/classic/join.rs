//! The first half of a rebalance: gathering the members of the next generation.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use kraftd_config::broker;
use kraftd_protocol::join_group_response::JoinGroupResponseMember;
use kraftd_protocol::{JoinGroupRequest, JoinGroupResponse};
use kraftd_wire::{ErrorCode, millis};

use crate::group::embedded::Protocol;
use crate::group::step::{Caller, Step, Waiter, size_limit};

use super::{ClassicGroup, Member, Seat, State, Timeout};

/// From this version a dynamic member first asks for its id, so that a retried join leaves no ghost (KIP-394).
pub(in crate::group) const MEMBER_ID_REQUIRED_VERSION: i16 = 4;
/// How long a member's first join is held at most. Its client may be gone, and nothing else would show that.
const FIRST_JOIN_TIMEOUT: Duration = Duration::from_secs(300);

pub(in crate::group) fn refused_join(member_id: &str, error_code: ErrorCode) -> JoinGroupResponse {
    JoinGroupResponse { error_code, member_id: member_id.to_owned(), protocol_name: None, ..Default::default() }
}

impl Seat {
    pub fn requested(request: &JoinGroupRequest, caller: &Caller) -> Self {
        Self {
            instance_id: request.group_instance_id.clone(),
            client_id: caller.client_id.clone(),
            client_host: caller.client_host.clone(),
            session_timeout_ms: request.session_timeout_ms,
            // Version 0 has no rebalance timeout: the session timeout stands in.
            rebalance_timeout_ms: if caller.version == 0 {
                request.session_timeout_ms
            } else {
                request.rebalance_timeout_ms
            },
            protocols: Protocol::offered(&request.protocols),
            assignment: Bytes::new(),
        }
    }
}

/// `prefix`, then a UUID as Java writes it.
fn new_member_id(prefix: &str, rng: &mut fastrand::Rng) -> String {
    let hex = format!("{:032x}", rng.u128(..));
    let suffix = format!("-{}-{}-{}-{}-{}", &hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]);
    // The whole must remain a string that the protocol can carry.
    let end = prefix.floor_char_boundary(i16::MAX as usize - suffix.len());
    [&prefix[..end], &suffix].concat()
}

impl ClassicGroup {
    pub fn join(
        &mut self,
        request: &JoinGroupRequest,
        caller: &Caller,
        waiter: Waiter<JoinGroupResponse>,
        step: &mut Step,
    ) {
        let member_id = request.member_id.as_str();
        let seat = Seat::requested(request, caller);
        if !self.has_room_for(request, step) {
            self.remove(member_id, ErrorCode::GROUP_MAX_SIZE_REACHED);
            waiter.answer(refused_join("", ErrorCode::GROUP_MAX_SIZE_REACHED));
            return self.end_join_if_all_joined(step);
        }
        if !self.accepts(&request.protocol_type, &seat.protocols) {
            return waiter.answer(refused_join(member_id, ErrorCode::INCONSISTENT_GROUP_PROTOCOL));
        }
        if member_id.is_empty() {
            let new_id = new_member_id(seat.instance_id.as_ref().unwrap_or(&caller.client_id), step.rng);
            match seat.instance_id.as_ref().map(|id| self.instances.get(id).cloned()) {
                Some(Some(old_id)) => self.replace(&old_id, new_id, seat, caller.version, waiter, step),
                None if caller.version >= MEMBER_ID_REQUIRED_VERSION => self.invite(new_id, &seat, waiter, step),
                _ => self.admit(new_id, seat, &request.protocol_type, waiter, step),
            }
        } else if seat.instance_id.is_none() && self.invited.remove(member_id) {
            self.admit(member_id.to_owned(), seat, &request.protocol_type, waiter, step);
        } else {
            match self.check_member(member_id, seat.instance_id.as_deref()) {
                Ok(()) => self.rejoin(member_id, seat, waiter, step),
                Err(code) => waiter.answer(refused_join(member_id, code)),
            }
        }
    }

    /// During a rebalance only those who have joined count, so a group over the limit sheds its latecomers.
    fn has_room_for(&self, request: &JoinGroupRequest, step: &Step) -> bool {
        let limit = size_limit(step.cluster.config.get(broker::GROUP_MAX_SIZE));
        let counts = |member: &&Member| !self.is_rebalancing() || member.joining.is_some();
        let holder = request.group_instance_id.as_ref().and_then(|id| self.instances.get(id));
        self.len() < limit
            || self.members.get(holder.unwrap_or(&request.member_id)).filter(counts).is_some()
            || (self.is_rebalancing() && self.joined < limit)
    }

    fn accepts(&self, protocol_type: &str, offer: &[Protocol]) -> bool {
        let is_same_type =
            if self.is_empty() { !protocol_type.is_empty() } else { protocol_type == self.protocol_type };
        is_same_type && self.offers.shared_with(offer).is_some()
    }

    fn invite(&mut self, member_id: String, seat: &Seat, waiter: Waiter<JoinGroupResponse>, step: &Step) {
        waiter.answer(refused_join(&member_id, ErrorCode::MEMBER_ID_REQUIRED));
        self.timers.set(Timeout::Session(member_id.clone()), step.after(millis(seat.session_timeout_ms)));
        self.invited.insert(member_id);
    }

    fn admit(
        &mut self,
        member_id: String,
        seat: Seat,
        protocol_type: &str,
        waiter: Waiter<JoinGroupResponse>,
        step: &mut Step,
    ) {
        protocol_type.clone_into(&mut self.protocol_type);
        if let State::Gathering { has_grown, .. } = &mut self.state {
            *has_grown = true;
        }
        self.timers.set(Timeout::Session(member_id.clone()), step.after(FIRST_JOIN_TIMEOUT));
        self.insert(member_id.clone(), Member { is_new: true, ..seat.into() });
        self.hold_join(&member_id, waiter);
        self.rebalance(step, "a member joined");
    }

    fn rejoin(&mut self, member_id: &str, offered: Seat, waiter: Waiter<JoinGroupResponse>, step: &mut Step) {
        let is_leader = self.leader.as_deref() == Some(member_id);
        let Some(member) = self.members.get_mut(member_id) else { return };
        // A member that missed its answer gets it again. The leader of a stable group joins to have a rebalance.
        let is_repeat = self.state == State::Syncing || (self.state == State::Stable && !is_leader);
        if is_repeat && member.seat.protocols == offered.protocols {
            return waiter.answer(self.join_response(member_id));
        }
        member.seat.session_timeout_ms = offered.session_timeout_ms;
        member.seat.rebalance_timeout_ms = offered.rebalance_timeout_ms;
        self.offers.add(&offered.protocols);
        self.offers.remove(&std::mem::replace(&mut member.seat.protocols, offered.protocols));
        if let Some(superseded) = self.hold_join(member_id, waiter) {
            superseded.answer(refused_join(member_id, ErrorCode::REBALANCE_IN_PROGRESS));
        }
        self.rebalance(step, "a member joined again");
    }

    /// Starts a rebalance, or moves the one under way along.
    pub fn rebalance(&mut self, step: &mut Step, reason: &str) {
        if !self.is_rebalancing() {
            tracing::info!(group = step.group_id, generation = self.generation, "rebalancing, because {reason}");
            if self.state == State::Syncing {
                self.abandon_sync(ErrorCode::REBALANCE_IN_PROGRESS, step);
            }
            self.unsynced.clear();
            self.timers.set(Timeout::Sync, None);
            let (state, wait) = match self.state {
                State::Empty => {
                    let until = step.now.instant + self.rebalance_timeout();
                    (State::Gathering { until, has_grown: false }, initial_delay(step))
                }
                _ => (State::Joining, self.rebalance_timeout()),
            };
            self.enter(state, step);
            self.timers.set(Timeout::Join, step.after(wait));
        }
        self.end_join_if_all_joined(step);
    }

    pub(super) fn end_join_if_all_joined(&mut self, step: &mut Step) {
        if self.state == State::Joining && self.invited.is_empty() && self.joined == self.members.len() {
            self.end_join(step);
        }
    }

    pub(super) fn expire_join(&mut self, step: &mut Step) {
        match self.state {
            State::Gathering { until, has_grown: true } if step.now.instant < until => {
                self.state = State::Gathering { until, has_grown: false };
                self.timers.set(Timeout::Join, step.after(initial_delay(step)).min(Some(until)));
            }
            _ => self.end_join(step),
        }
    }

    /// Starts the next generation with those who have joined, and with static members whose sessions last.
    fn end_join(&mut self, step: &mut Step) {
        let absent =
            self.members.iter().filter(|(_, member)| member.joining.is_none() && member.seat.instance_id.is_none());
        for member_id in absent.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            tracing::info!(group = step.group_id, member = member_id, "the member did not join in time");
            self.remove(&member_id, ErrorCode::UNKNOWN_MEMBER_ID);
        }
        let has_joined = |id: &&String| self.members.get(*id).is_some_and(|member| member.joining.is_some());
        let leader = self.leader.iter().chain(self.members.keys()).find(has_joined).cloned();
        if leader.is_none() && !self.members.is_empty() {
            // No one could assign. The wait has a floor, since a member may name a timeout of zero.
            let wait = self.rebalance_timeout().max(Duration::from_secs(1));
            return self.timers.set(Timeout::Join, step.after(wait));
        }
        self.timers.set(Timeout::Join, None);
        self.leader = leader;
        self.generation = self.generation.checked_add(1).unwrap_or(1);
        self.protocol = self.vote();
        if self.members.is_empty() {
            self.enter(State::Empty, step);
            return step.write(self.record(step.group_id));
        }
        self.enter(State::Syncing, step);
        self.unsynced = self.members.keys().cloned().collect();
        self.timers.set(Timeout::Sync, step.after(self.rebalance_timeout()));
        for member_id in self.unsynced.clone() {
            self.renew_session(&member_id, step);
            let Some(member) = self.members.get_mut(&member_id) else { continue };
            member.is_new = false;
            if let Some(waiter) = self.take_joining(&member_id) {
                waiter.answer(self.join_response(&member_id));
            }
        }
    }

    /// The protocol that most members like best, of those that all have.
    pub(super) fn vote(&self) -> Option<String> {
        let mut votes = BTreeMap::<&str, usize>::new();
        for favourite in self.seats().filter_map(|(_, seat)| self.offers.shared_with(&seat.protocols)) {
            *votes.entry(favourite).or_default() += 1;
        }
        votes.into_iter().max_by_key(|&(name, count)| (count, Reverse(name))).map(|(name, _)| name.to_owned())
    }

    fn rebalance_timeout(&self) -> Duration {
        millis(self.seats().map(|(_, seat)| seat.rebalance_timeout_ms).max().unwrap_or(0))
    }

    pub(super) fn join_response(&self, member_id: &str) -> JoinGroupResponse {
        let is_leader = self.leader.as_deref() == Some(member_id);
        let members = self.seats().take_while(|_| is_leader).map(|(id, seat)| JoinGroupResponseMember {
            member_id: id.clone(),
            group_instance_id: seat.instance_id.clone(),
            metadata: seat.metadata(self.protocol.as_deref()),
            ..Default::default()
        });
        JoinGroupResponse {
            generation_id: self.generation,
            protocol_type: Some(self.protocol_type.clone()),
            protocol_name: self.protocol.clone(),
            leader: self.leader.clone().unwrap_or_default(),
            member_id: member_id.to_owned(),
            members: members.collect(),
            ..Default::default()
        }
    }
}

fn initial_delay(step: &Step) -> Duration {
    millis(step.cluster.config.get(broker::GROUP_INITIAL_REBALANCE_DELAY_MS))
}
