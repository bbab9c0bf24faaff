//! The second half of a rebalance: storing the leader's assignment and handing it out.

use std::collections::BTreeMap;

use bytes::Bytes;
use kraftd_protocol::{SyncGroupRequest, SyncGroupResponse};
use kraftd_wire::ErrorCode;

use crate::group::step::{Step, Waiter};

use super::{ClassicGroup, State, Timeout};

pub(in crate::group) fn refused_sync(error_code: ErrorCode) -> SyncGroupResponse {
    SyncGroupResponse { error_code, ..Default::default() }
}

impl ClassicGroup {
    pub fn sync(&mut self, request: &SyncGroupRequest, waiter: Waiter<SyncGroupResponse>, step: &mut Step) {
        if let Err(code) = self.check_sync(request) {
            return waiter.answer(refused_sync(code));
        }
        let member_id = &request.member_id;
        self.unsynced.remove(member_id);
        if self.unsynced.is_empty() {
            self.timers.set(Timeout::Sync, None);
        }
        if self.state == State::Stable {
            return step.answer_once_committed(waiter, self.sync_response(member_id));
        }
        if let Some(superseded) = self.members.get_mut(member_id).and_then(|member| member.syncing.replace(waiter)) {
            superseded.answer(refused_sync(ErrorCode::REBALANCE_IN_PROGRESS));
        }
        if self.leader.as_ref() == Some(member_id) {
            self.assign(request, step);
        }
    }

    fn check_sync(&self, request: &SyncGroupRequest) -> Result<(), ErrorCode> {
        self.check_generation(&request.member_id, request.group_instance_id.as_deref(), request.generation_id)?;
        let differs =
            |named: &Option<String>, own: Option<&String>| named.as_ref().zip(own).is_some_and(|(a, b)| a != b);
        if differs(&request.protocol_type, Some(&self.protocol_type))
            || differs(&request.protocol_name, self.protocol.as_ref())
        {
            return Err(ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
        }
        if self.is_rebalancing() { Err(ErrorCode::REBALANCE_IN_PROGRESS) } else { Ok(()) }
    }

    fn assign(&mut self, request: &SyncGroupRequest, step: &mut Step) {
        let assignments: BTreeMap<_, _> =
            request.assignments.iter().map(|it| (&it.member_id, &it.assignment)).collect();
        for (member_id, member) in &mut self.members {
            member.seat.assignment =
                assignments.get(member_id).map_or_else(Bytes::new, |it| Bytes::copy_from_slice(it));
        }
        self.enter(State::Stable, step);
        let record = self.record(step.group_id);
        if !step.cluster.fits(record.size()) {
            tracing::warn!(
                group = step.group_id,
                bytes = record.size(),
                "the group's subscriptions and assignments do not fit a record; raise max.message.bytes of __consumer_offsets"
            );
            self.abandon_sync(ErrorCode::UNKNOWN_SERVER_ERROR, step);
            return self.rebalance(step, "its assignment could not be stored");
        }
        step.write(record);
        tracing::info!(
            group = step.group_id,
            generation = self.generation,
            members = self.len(),
            "the group is stable"
        );
        for (member_id, waiter) in self.take_syncing(step) {
            step.answer_once_committed(waiter, self.sync_response(&member_id));
        }
    }

    /// Gives the generation up before its assignment is out.
    pub(super) fn abandon_sync(&mut self, code: ErrorCode, step: &Step) {
        self.members.values_mut().for_each(|member| member.seat.assignment = Bytes::new());
        for (_, waiter) in self.take_syncing(step) {
            waiter.answer(refused_sync(code));
        }
    }

    /// The held SyncGroup requests. Their members' sessions start anew.
    fn take_syncing(&mut self, step: &Step) -> Vec<(String, Waiter<SyncGroupResponse>)> {
        let held = self.members.iter_mut().filter_map(|(id, member)| Some((id.clone(), member.syncing.take()?)));
        let held: Vec<_> = held.collect();
        held.iter().for_each(|(member_id, _)| self.renew_session(member_id, step));
        held
    }

    /// Heartbeats alone do not keep a member that never takes its assignment.
    pub(super) fn expire_sync(&mut self, step: &mut Step) {
        let unsynced = std::mem::take(&mut self.unsynced);
        for member_id in &unsynced {
            self.remove(member_id, ErrorCode::UNKNOWN_MEMBER_ID);
        }
        if !unsynced.is_empty() {
            self.rebalance(step, "a member did not send SyncGroup in time");
        }
    }

    fn sync_response(&self, member_id: &str) -> SyncGroupResponse {
        SyncGroupResponse {
            protocol_type: Some(self.protocol_type.clone()),
            protocol_name: self.protocol.clone(),
            assignment: self.members.get(member_id).map(|member| member.seat.assignment.clone()).unwrap_or_default(),
            ..Default::default()
        }
    }
}
