//! The requests of members: each finds its group, and goes to the protocol that the group runs.

use kraftd_config::broker;
use kraftd_protocol::leave_group_request::MemberIdentity;
use kraftd_protocol::leave_group_response::MemberResponse;
use kraftd_protocol::{
    ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse, HeartbeatRequest, JoinGroupRequest,
    JoinGroupResponse, LeaveGroupRequest, LeaveGroupResponse, SyncGroupRequest, SyncGroupResponse,
};
use kraftd_wire::{ApiError, ErrorCode, Now};

use super::classic::{ClassicGroup, refused_join, refused_sync};
use super::membership::Membership;
use super::{Caller, GroupShard, Waiter};

/// From this version LeaveGroup names any number of members.
const BATCHED_LEAVE_VERSION: i16 = 3;

impl GroupShard {
    /// JoinGroup. The waiter is answered when the group has gathered its members.
    pub fn join(&mut self, request: &JoinGroupRequest, caller: &Caller, waiter: Waiter<JoinGroupResponse>, now: Now) {
        if let Err(code) = self.check_join(request) {
            return waiter.answer(refused_join(&request.member_id, code));
        }
        let is_new = self.ensure_group(&request.group_id);
        self.with_group(&request.group_id, now, |group, step| {
            let is_vacated = matches!(group.membership, Membership::Consumer(_) | Membership::Streams(_))
                && group.membership.is_empty();
            if is_vacated {
                group.membership.erase(step);
            }
            if is_new || is_vacated {
                let classic = ClassicGroup::new(step);
                step.write(classic.record(step.group_id));
                group.membership = Membership::Classic(classic);
            }
            match &mut group.membership {
                Membership::Classic(group) => group.join(request, caller, waiter, step),
                Membership::Consumer(group) => match group.classic_join(request, caller, step) {
                    Ok(response) if response.error_code.is_ok() => step.answer_once_committed(waiter, response),
                    refusal => waiter.answer(refusal.unwrap_or_else(|code| refused_join("", code))),
                },
                Membership::Share(_) | Membership::Streams(_) => {
                    waiter.answer(refused_join("", ErrorCode::INCONSISTENT_GROUP_PROTOCOL))
                }
            }
        });
    }

    fn check_join(&self, request: &JoinGroupRequest) -> Result<(), ErrorCode> {
        let config = &self.cluster.config;
        let sessions =
            config.get(broker::GROUP_MIN_SESSION_TIMEOUT_MS)..=config.get(broker::GROUP_MAX_SESSION_TIMEOUT_MS);
        if !sessions.contains(&request.session_timeout_ms) {
            return Err(ErrorCode::INVALID_SESSION_TIMEOUT);
        }
        let has_ids = match self.groups.get(&request.group_id).map(|group| &group.membership) {
            Some(Membership::Classic(_) | Membership::Share(_)) => true,
            Some(Membership::Consumer(group)) => !group.is_empty(),
            Some(Membership::Streams(group)) => !group.is_empty(),
            None => false,
        };
        if has_ids || request.member_id.is_empty() { Ok(()) } else { Err(ErrorCode::UNKNOWN_MEMBER_ID) }
    }

    /// SyncGroup. The waiter is answered when the leader has sent the assignment.
    pub fn sync(&mut self, request: &SyncGroupRequest, waiter: Waiter<SyncGroupResponse>, now: Now) {
        if self.groups.get(&request.group_id).is_none_or(|group| group.membership.is_empty()) {
            return waiter.answer(refused_sync(ErrorCode::UNKNOWN_MEMBER_ID));
        }
        self.with_group(&request.group_id, now, |group, step| match &mut group.membership {
            Membership::Classic(group) => group.sync(request, waiter, step),
            Membership::Consumer(group) => match group.classic_sync(request, step) {
                Ok(response) => step.answer_once_committed(waiter, response),
                Err(code) => waiter.answer(refused_sync(code)),
            },
            Membership::Share(_) | Membership::Streams(_) => waiter.answer(refused_sync(ErrorCode::UNKNOWN_MEMBER_ID)),
        });
    }

    /// Heartbeat, of the classic protocol.
    pub fn heartbeat(&mut self, request: &HeartbeatRequest, now: Now) -> Result<(), ErrorCode> {
        self.with_group(&request.group_id, now, |group, step| match &mut group.membership {
            Membership::Classic(group) => group.heartbeat(request, step),
            Membership::Consumer(group) => group.classic_heartbeat(request, step),
            Membership::Share(_) | Membership::Streams(_) => Err(ErrorCode::UNKNOWN_MEMBER_ID),
        })
        .unwrap_or(Err(ErrorCode::UNKNOWN_MEMBER_ID))
    }

    /// LeaveGroup.
    pub fn leave(&mut self, request: &LeaveGroupRequest, version: i16, now: Now) -> LeaveGroupResponse {
        let single = [MemberIdentity { member_id: request.member_id.clone(), ..Default::default() }];
        let leavers = if version < BATCHED_LEAVE_VERSION { &single[..] } else { &request.members };
        let codes = self
            .with_group(&request.group_id, now, |group, step| match &mut group.membership {
                Membership::Classic(group) => group.leave(leavers, step),
                Membership::Consumer(group) => group.classic_leave(leavers, step),
                Membership::Share(_) | Membership::Streams(_) => vec![ErrorCode::UNKNOWN_MEMBER_ID; leavers.len()],
            })
            .unwrap_or_else(|| vec![ErrorCode::UNKNOWN_MEMBER_ID; leavers.len()]);
        if version < BATCHED_LEAVE_VERSION {
            return LeaveGroupResponse { error_code: codes.first().copied().unwrap_or_default(), ..Default::default() };
        }
        let members = leavers.iter().zip(codes).map(|(leaver, error_code)| MemberResponse {
            member_id: leaver.member_id.clone(),
            group_instance_id: leaver.group_instance_id.clone(),
            error_code,
            ..Default::default()
        });
        LeaveGroupResponse { members: members.collect(), ..Default::default() }
    }

    /// ConsumerGroupHeartbeat, for a request that has passed [`validate_heartbeat`](super::validate_heartbeat).
    pub fn consumer_heartbeat(
        &mut self,
        request: &ConsumerGroupHeartbeatRequest,
        caller: &Caller,
        now: Now,
    ) -> Result<ConsumerGroupHeartbeatResponse, ApiError> {
        let group_id = &request.group_id;
        let names = request.subscribed_topic_names.iter().flatten();
        if !self.cluster.fits(names.map(|name| name.len() + 1).sum()) {
            let message = "The subscription is larger than max.message.bytes of __consumer_offsets. Use a regex.";
            return Err(ErrorCode::UNKNOWN_SERVER_ERROR.with(message));
        }
        let is_joining = request.member_epoch == 0;
        if is_joining {
            self.ensure_group(group_id);
        }
        self.with_group(group_id, now, |group, step| {
            if is_joining {
                group.membership.upgrade(step)?;
            }
            match &mut group.membership {
                Membership::Consumer(group) => group.heartbeat(request, caller, step),
                _ => Err(wrong_type(group_id, "consumer")),
            }
        })
        .unwrap_or_else(|| Err(not_found(group_id)))
    }
}

pub(super) fn not_found(group_id: &str) -> ApiError {
    ErrorCode::GROUP_ID_NOT_FOUND.with(format!("Group {group_id} not found."))
}

pub(super) fn wrong_type(group_id: &str, expected: &str) -> ApiError {
    ErrorCode::GROUP_ID_NOT_FOUND.with(format!("Group {group_id} is not a {expected} group."))
}
