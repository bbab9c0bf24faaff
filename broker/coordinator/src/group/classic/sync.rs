//! The second half of a rebalance: storing the leader's assignment and handing it out.

use std::collections::BTreeMap;

use bytes::Bytes;
use kraftd_protocol::{SyncGroupRequest, SyncGroupResponse};
use kraftd_wire::ErrorCode;

use crate::group::step::{Step, Waiter};
use crate::runtime::Round;

use super::{ClassicGroup, State, Timeout};

/// An assignment that waits for its record to be committed.
pub(super) struct Assignment {
    round: Round,
    by_member: BTreeMap<String, Bytes>,
}

pub(in crate::group) fn refused_sync(error_code: ErrorCode) -> SyncGroupResponse {
    SyncGroupResponse { error_code, ..Default::default() }
}

impl ClassicGroup {
    pub fn sync(&mut self, request: &SyncGroupRequest, mut waiter: Waiter<SyncGroupResponse>, step: &mut Step) {
        if let Err(code) = self.check_sync(request) {
            return waiter.answer(refused_sync(code));
        }
        let member_id = &request.member_id;
        self.unsynced.remove(member_id);
        if self.unsynced.is_empty() {
            self.timers.set(Timeout::Sync, None);
        }
        if self.state == State::Stable {
            return waiter.answer(self.sync_response(member_id));
        }
        let is_leader = self.leader.as_ref() == Some(member_id);
        if is_leader {
            waiter.mark_timed();
        }
        if let Some(superseded) = self.members.get_mut(member_id).and_then(|member| member.syncing.replace(waiter)) {
            superseded.answer(refused_sync(ErrorCode::REBALANCE_IN_PROGRESS));
        }
        if is_leader && self.assignment.is_none() {
            self.store_assignment(request, step);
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

    fn store_assignment(&mut self, request: &SyncGroupRequest, step: &mut Step) {
        let of_members = request.assignments.iter().filter(|it| self.members.contains_key(&it.member_id));
        let by_member: BTreeMap<_, _> =
            of_members.map(|it| (it.member_id.clone(), Bytes::copy_from_slice(&it.assignment))).collect();
        let record = self.record_with(step.group_id, |id, _| by_member.get(id).cloned().unwrap_or_default());
        if !step.cluster.fits(record.size()) {
            tracing::warn!(
                group = step.group_id,
                bytes = record.size(),
                "the group's subscriptions and assignments do not fit a record; raise max.message.bytes of __consumer_offsets"
            );
            return self.give_up_assignment(ErrorCode::UNKNOWN_SERVER_ERROR, step);
        }
        let round = self.store(record, Timeout::Assignment, step);
        self.assignment = Some(Assignment { round, by_member });
    }

    /// Makes the group stable, if its assignment is committed.
    pub(super) fn hand_out_assignment(&mut self, step: &Step) {
        let Some(Assignment { mut by_member, .. }) = self.assignment.take_if(|it| step.log.is_committed(it.round))
        else {
            return;
        };
        self.timers.set(Timeout::Assignment, None);
        for (member_id, member) in &mut self.members {
            member.seat.assignment = by_member.remove(member_id).unwrap_or_default();
        }
        self.enter(State::Stable, step);
        tracing::info!(
            group = step.group_id,
            generation = self.generation,
            members = self.len(),
            "the group is stable"
        );
        for (member_id, waiter) in self.take_syncing(step) {
            waiter.answer(self.sync_response(&member_id));
        }
    }

    pub(super) fn give_up_assignment(&mut self, code: ErrorCode, step: &mut Step) {
        self.abandon_sync(code, step);
        self.rebalance(step, "its assignment could not be stored");
    }

    /// Gives the generation up before its assignment is out.
    pub(super) fn abandon_sync(&mut self, code: ErrorCode, step: &Step) {
        self.assignment = None;
        self.timers.set(Timeout::Assignment, None);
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
