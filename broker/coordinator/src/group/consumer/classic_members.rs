//! Members that speak the classic protocol inside a consumer group, while an application changes over.
//!
//! The coordinator assigns for them. Their generation is their member epoch, a join is their report of what they own,
//! and REBALANCE_IN_PROGRESS calls them in whenever they have a step to take.

use kraftd_metadata::Image;
use kraftd_protocol::leave_group_request::MemberIdentity;
use kraftd_protocol::{
    ConsumerProtocolAssignment, ConsumerProtocolSubscription, HeartbeatRequest, JoinGroupRequest, JoinGroupResponse,
    Message, SyncGroupRequest, SyncGroupResponse,
};
use kraftd_wire::{ErrorCode, Uuid, millis};

use crate::group::assignor::Partitions;
use crate::group::classic::{MEMBER_ID_REQUIRED_VERSION, Seat, refused_join};
use crate::group::embedded::{self, CONSUMER, Protocol};
use crate::group::membership::MigrationPolicy;
use crate::group::step::{Caller, Step};
use crate::group::tally::Topics;

use super::member::{ClassicProfile, Member, MemberState, Profile, Progress};
use super::{ConsumerGroup, Duty};

const MALFORMED: &str = "a member's subscription or assignment is malformed";

/// A member's subscription with its version. All of its protocols name the same topics.
fn subscription(protocols: &[Protocol]) -> Option<(ConsumerProtocolSubscription, i16)> {
    embedded::decode(&protocols.first()?.metadata, ConsumerProtocolSubscription::VERSIONS.max).ok()
}

fn profile(seat: Seat, subscription: &ConsumerProtocolSubscription) -> Profile {
    Profile {
        instance_id: seat.instance_id,
        rack_id: subscription.rack_id.clone().filter(|rack| !rack.is_empty()),
        client_id: seat.client_id,
        client_host: seat.client_host,
        topics: Topics::new(subscription.topics.iter().cloned().collect()),
        rebalance_timeout_ms: seat.rebalance_timeout_ms,
        classic: Some(ClassicProfile { session_timeout_ms: seat.session_timeout_ms, protocols: seat.protocols }),
        ..Profile::default()
    }
}

fn assigned_partitions(seat: &Seat, image: &Image) -> Result<Partitions, &'static str> {
    if seat.assignment.is_empty() {
        return Ok(Partitions::new());
    }
    let (assignment, _): (ConsumerProtocolAssignment, _) =
        embedded::decode(&seat.assignment, ConsumerProtocolAssignment::VERSIONS.max).map_err(|_| MALFORMED)?;
    if assignment.user_data.is_some_and(|data| !data.is_empty()) {
        return Err("its assignor passes data of its own to the members; switch to a standard assignor first");
    }
    let topics = assignment.assigned_partitions.iter().map(|it| (it.topic.as_str(), it.partitions.as_slice()));
    Ok(embedded::partitions_by_id(topics, image))
}

impl ClassicProfile {
    /// In the version of the member's subscription, which it must understand.
    fn encode(&self, partitions: &Partitions, image: &Image) -> bytes::Bytes {
        embedded::encode_assignment(partitions, subscription(&self.protocols).map_or(0, |(_, version)| version), image)
    }
}

impl ConsumerGroup {
    /// A group in which the members of a classic one have what they had, or the reason why there can be none.
    pub fn from_classic<'a>(
        generation: i32,
        seats: impl Iterator<Item = (&'a String, &'a Seat)>,
        image: &Image,
    ) -> Result<Self, &'static str> {
        let epoch = generation.max(1);
        let mut group = Self { epoch, assignment_epoch: epoch, ..Self::default() };
        for (member_id, seat) in seats {
            let (subscription, _) = subscription(&seat.protocols).ok_or(MALFORMED)?;
            // A leader may have given a partition twice. Here it can have one owner only.
            let target = &assigned_partitions(seat, image)? - &group.held;
            let assigned = target.iter().map(|partition| (*partition, generation)).collect();
            let progress = Progress { epoch: generation, previous_epoch: generation, assigned, ..Progress::default() };
            group.insert(member_id.clone(), Member { profile: profile(seat.clone(), &subscription), progress, target });
        }
        Ok(group)
    }

    pub fn has_only_classic_members(&self) -> bool {
        !self.is_empty() && self.census.offers.members() == self.len()
    }

    /// The classic members, each with its target as its assignment.
    pub fn seats(&self, image: &Image) -> impl Iterator<Item = (String, Seat)> {
        self.members.iter().filter_map(|(member_id, Member { profile, target, .. })| {
            let classic = profile.classic.as_ref()?;
            let seat = Seat {
                instance_id: profile.instance_id.clone(),
                client_id: profile.client_id.clone(),
                client_host: profile.client_host.clone(),
                session_timeout_ms: classic.session_timeout_ms,
                rebalance_timeout_ms: profile.rebalance_timeout_ms,
                protocols: classic.protocols.clone(),
                assignment: classic.encode(target, image),
            };
            Some((member_id.clone(), seat))
        })
    }

    pub fn classic_join(
        &mut self,
        request: &JoinGroupRequest,
        caller: &Caller,
        step: &mut Step,
    ) -> Result<JoinGroupResponse, ErrorCode> {
        let seat = Seat::requested(request, caller);
        let instance_id = request.group_instance_id.as_deref();
        let is_new = request.member_id.is_empty();
        let member_id = if is_new { Uuid::random(step.rng).to_string() } else { request.member_id.clone() };
        self.check_room(&member_id, instance_id, step).map_err(|error| error.code)?;
        self.check_offer(&request.protocol_type, &seat.protocols, step)?;
        if is_new && instance_id.is_none() && caller.version >= MEMBER_ID_REQUIRED_VERSION {
            return Ok(refused_join(&member_id, ErrorCode::MEMBER_ID_REQUIRED));
        }
        if !is_new && instance_id.is_some() {
            self.member(&member_id, instance_id)?;
        }
        let (subscription, _) = subscription(&seat.protocols).ok_or(ErrorCode::UNKNOWN_SERVER_ERROR)?;
        if let Some(holder_id) = instance_id.filter(|_| is_new).and_then(|id| self.instances.get(id)).cloned() {
            self.hand_over(&holder_id, &member_id, step);
        }

        let owned = subscription.owned_partitions.iter().map(|it| (it.topic.as_str(), it.partitions.as_slice()));
        let owned = embedded::partitions_by_id(owned, &step.cluster.image);
        let protocol_name = seat.protocols.first().map(|protocol| protocol.name.clone());
        self.timers.set((member_id.clone(), Duty::Revoke), None);
        self.timers.set((member_id.clone(), Duty::Sync), step.after(millis(seat.rebalance_timeout_ms)));
        self.advance(&member_id, profile(seat, &subscription), Some(&owned), caller, step);
        Ok(JoinGroupResponse {
            generation_id: self.member(&member_id, None)?.progress.epoch,
            protocol_type: Some(CONSUMER.to_owned()),
            protocol_name,
            member_id,
            ..Default::default()
        })
    }

    fn check_offer(&self, protocol_type: &str, offer: &[Protocol], step: &Step) -> Result<(), ErrorCode> {
        let policy = MigrationPolicy::of(step);
        let agrees = self.census.offers.shared_with(offer).is_some();
        if !(policy.upgrade || policy.downgrade) || protocol_type != CONSUMER || !agrees {
            return Err(ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
        }
        let bytes = offer.iter().map(|protocol| protocol.name.len() + protocol.metadata.len()).sum();
        if step.cluster.fits(bytes) { Ok(()) } else { Err(ErrorCode::UNKNOWN_SERVER_ERROR) }
    }

    pub fn classic_sync(&mut self, request: &SyncGroupRequest, step: &Step) -> Result<SyncGroupResponse, ErrorCode> {
        let member_id = &request.member_id;
        let (member, classic) =
            self.classic_member(member_id, request.group_instance_id.as_deref(), request.generation_id)?;
        let own_name = classic.protocols.first().map(|protocol| &protocol.name);
        if request.protocol_type.as_ref().is_some_and(|named| named != CONSUMER)
            || request.protocol_name.as_ref().is_some_and(|named| Some(named) != own_name)
        {
            return Err(ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
        }
        // A member that must revoke stays at its old epoch, and learns here what to give up.
        if member.progress.epoch < self.assignment_epoch && member.progress.state != MemberState::Revoking {
            return Err(self.call_in(member_id, step));
        }
        let assignment = classic.encode(&member.progress.assigned.keys().copied().collect(), &step.cluster.image);
        self.timers.set((member_id.clone(), Duty::Sync), None);
        self.renew_session(member_id, step);
        Ok(SyncGroupResponse {
            protocol_type: request.protocol_type.clone(),
            protocol_name: request.protocol_name.clone(),
            assignment,
            ..Default::default()
        })
    }

    pub fn classic_heartbeat(&mut self, request: &HeartbeatRequest, step: &mut Step) -> Result<(), ErrorCode> {
        let member_id = &request.member_id;
        self.classic_member(member_id, request.group_instance_id.as_deref(), request.generation_id)?;
        self.renew_session(member_id, step);
        // The group may have no member whose own heartbeats would bring it up to date.
        self.refresh_epoch(false, step);
        self.refresh_targets(step);

        let Member { progress, target, .. } = self.member(member_id, None)?;
        let is_blocked = || target.iter().any(|it| !progress.assigned.contains_key(it) && self.held.contains(it));
        let has_step_to_take = progress.epoch < self.assignment_epoch
            || progress.state == MemberState::Revoking
            || (progress.state == MemberState::Waiting && !is_blocked());
        if has_step_to_take { Err(self.call_in(member_id, step)) } else { Ok(()) }
    }

    pub fn classic_leave(&mut self, leavers: &[MemberIdentity], step: &mut Step) -> Vec<ErrorCode> {
        let mut let_go = |leaver: &MemberIdentity| {
            let instance_id = leaver.group_instance_id.as_deref();
            let holder = instance_id.filter(|_| leaver.member_id.is_empty()).and_then(|id| self.instances.get(id));
            let member_id = holder.unwrap_or(&leaver.member_id).clone();
            self.member(&member_id, instance_id)?;
            self.remove(&member_id, step);
            Ok(())
        };
        let codes: Vec<ErrorCode> = leavers.iter().map(|leaver| let_go(leaver).err().unwrap_or_default()).collect();
        if codes.contains(&ErrorCode::NONE) {
            self.advance_after_removal(step);
        }
        codes
    }

    fn classic_member(
        &self,
        member_id: &str,
        instance_id: Option<&str>,
        generation: i32,
    ) -> Result<(&Member, &ClassicProfile), ErrorCode> {
        let member = self.member(member_id, instance_id)?;
        let classic = member.profile.classic.as_ref().ok_or(ErrorCode::UNKNOWN_MEMBER_ID)?;
        if generation == member.progress.epoch { Ok((member, classic)) } else { Err(ErrorCode::ILLEGAL_GENERATION) }
    }

    /// Tells a member to join again, within its rebalance timeout from the first time that it is told.
    fn call_in(&mut self, member_id: &str, step: &Step) -> ErrorCode {
        let duty = (member_id.to_owned(), Duty::Revoke);
        if let Some(member) = self.members.get(member_id).filter(|_| !self.timers.contains(&duty)) {
            self.timers.set(duty, step.after(millis(member.profile.rebalance_timeout_ms)));
        }
        ErrorCode::REBALANCE_IN_PROGRESS
    }
}
